//! The differences between two traces, as text.

use crate::printable;
use crate::words::count;
use vktape_format::compare::{Change, Comparison, Difference, Side};

/// How many of a call's differing values are shown.
const SHOWN: usize = 8;

fn side(letter: char, side: &Side) -> String {
    format!("{letter}: call {} (frame {}, t{})", side.id, side.frame, side.thread)
}

fn change_line(Change { path, texts }: &Change) -> String {
    match texts {
        [Some(a), Some(b)] => format!("  {path}: {a} in A, {b} in B"),
        [Some(a), None] => format!("  {path}: {a} in A only"),
        [_, b] => format!("  {path}: {} in B only", b.as_deref().unwrap_or_default()),
    }
}

fn lines(Difference { sides, is_in_writes, changes }: &Difference) -> Vec<String> {
    let command = sides.iter().flatten().next().map_or("", |side| &side.command);
    let what = if *is_in_writes { format!("host writes before {command}") } else { command.into() };
    let mut lines = vec![match sides {
        [Some(a), Some(b)] => format!("{what}, {}, {}", side('A', a), side('B', b)),
        [Some(a), None] => format!("{what}, only in {}", side('A', a)),
        [_, b] => format!("{what}, only in {}", b.as_ref().map(|b| side('B', b)).unwrap_or_default()),
    }];
    lines.extend(changes.iter().take(SHOWN).map(change_line));
    lines.extend((changes.len() > SHOWN).then(|| format!("  and {} more", changes.len() - SHOWN)));
    lines
}

pub fn text(Comparison { calls, differences }: &Comparison) -> String {
    if differences.is_empty() {
        return format!("The traces do not differ: {} in A, {} in B.\n", count(calls[0], "call"), calls[1]);
    }
    differences.iter().flat_map(lines).map(|line| printable(line) + "\n").collect()
}
