//! Finds the first calls at which two traces differ, thread by thread, whatever their handles and times.

mod align;
mod digest;
mod leaves;

use crate::{Reader, TraceError};
use digest::{Detail, Digest, Known};
use foldhash::{HashMap, HashSet};
use std::path::Path;

/// How many bytes are shown from where two arrays part.
const SHOWN_BYTES: usize = 8;

/// A call in one of the traces.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Side {
    pub id: u64,
    pub command: String,
    pub frame: u64,
    pub thread: u32,
}

/// A value that differs. A trace that lacks it has no text.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Change {
    pub path: String,
    pub texts: [Option<String>; 2],
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Difference {
    /// One is missing if only the other trace has the call.
    pub sides: [Option<Side>; 2],
    /// Whether it lies in the host's writes to memory before the call, and not in the call.
    pub is_in_writes: bool,
    pub changes: Vec<Change>,
}

pub struct Comparison {
    pub calls: [u64; 2],
    pub differences: Vec<Difference>,
}

#[derive(Debug, thiserror::Error)]
#[error("{}: {what}", path.display())]
pub struct CompareError {
    path: std::path::PathBuf,
    what: String,
}

fn digest(path: &Path, wanted: &HashSet<u64>, progress: &mut dyn FnMut(u64, u64)) -> Result<Digest, CompareError> {
    let fail = |what: String| CompareError { path: path.into(), what };
    let mut reader = Reader::open(path).map_err(|error: TraceError| fail(error.to_string()))?;
    Digest::of(&mut reader, wanted, progress).map_err(|damage| fail(damage.to_string()))
}

fn change(a: &Known, b: &Known) -> Change {
    match a.bytes.iter().zip(&b.bytes).position(|(a, b)| a != b) {
        Some(at) => {
            let hex = |bytes: &[u8]| bytes[at..].iter().take(SHOWN_BYTES).map(|byte| format!("{byte:02x}")).collect();
            Change { path: format!("{}, from byte {at}", a.path), texts: [Some(hex(&a.bytes)), Some(hex(&b.bytes))] }
        }
        None if a.text == b.text => {
            Change { path: a.path.clone(), texts: [Some(a.text.clone()), Some(format!("{}, made otherwise", b.text))] }
        }
        None => Change { path: a.path.clone(), texts: [Some(a.text.clone()), Some(b.text.clone())] },
    }
}

fn changes(a: &Detail, b: &Detail, is_in_writes: bool) -> Vec<Change> {
    // The path of a write holds an object's id, which need not be the same in both.
    let words = |detail: &Detail| detail.values.iter().filter(|_| is_in_writes).map(|value| value.word).collect();
    let (in_a, in_b): (HashSet<u64>, HashSet<u64>) = (words(a), words(b));
    let rest = || b.values.iter().filter(|value| !in_a.contains(&value.word));
    let mut others: HashMap<&str, &Known> = rest().map(|value| (&*value.path, value)).collect();
    let mut found = Vec::new();
    for own in a.values.iter().filter(|value| !in_b.contains(&value.word)) {
        match others.remove(&*own.path) {
            Some(other) => found.extend((other.word != own.word).then(|| change(own, other))),
            None => found.push(Change { path: own.path.clone(), texts: [Some(own.text.clone()), None] }),
        }
    }
    let only_b = rest().filter(|value| others.contains_key(&*value.path));
    found.extend(only_b.map(|value| Change { path: value.path.clone(), texts: [None, Some(value.text.clone())] }));
    found
}

/// Gives at most `most` differences. Each trace is read once, and again as far as its last difference.
pub fn compare(paths: [&Path; 2], most: usize, progress: &mut dyn FnMut(u64, u64)) -> Result<Comparison, CompareError> {
    let none = HashSet::default();
    let (a, b) = (digest(paths[0], &none, progress)?, digest(paths[1], &none, progress)?);
    let (calls, pairs) = ([a.calls, b.calls], align::first_differences(a.threads(), b.threads(), most));
    drop((a, b));
    let mut details = |side: usize| {
        let wanted: HashSet<_> = pairs.iter().filter_map(|pair| pair[side]).collect();
        if wanted.is_empty() { Ok(HashMap::default()) } else { Ok(digest(paths[side], &wanted, progress)?.details) }
    };
    let details = [details(0)?, details(1)?];
    let difference = |pair: &align::Pair| {
        let found = [0, 1].map(|side| pair[side].and_then(|place| Some((place, details[side].get(&place)?))));
        let is_in_writes = pair.iter().flatten().any(|place| place % 2 == 1);
        let side = |(place, detail): (u64, &Detail)| Side {
            id: place / 2,
            command: detail.command.clone(),
            frame: detail.frame,
            thread: detail.thread,
        };
        let changes = found[0].zip(found[1]).map(|(a, b)| changes(a.1, b.1, is_in_writes)).unwrap_or_default();
        Difference { sides: found.map(|found| found.map(side)), is_in_writes, changes }
    };
    Ok(Comparison { calls, differences: pairs.iter().map(difference).collect() })
}
