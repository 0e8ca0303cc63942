//! Finds where two stretches of memory differ.

use std::ops::Range;

const WORD: usize = 4;
const BLOCK: usize = 64;

/// Written without early exits, so that it becomes vector code.
#[inline]
fn count_equal_words(a: &[u8; BLOCK], b: &[u8; BLOCK]) -> usize {
    let word = |bytes: &[u8; WORD]| u32::from_ne_bytes(*bytes);
    a.as_chunks().0.iter().zip(b.as_chunks().0).map(|(a, b)| u32::from(word(a) == word(b))).sum::<u32>() as usize
}

/// From `at`, a multiple of the word size, the end of the words that are all equal or all different.
#[inline]
fn end_of_stretch(a: &[u8], b: &[u8], mut at: usize, equal: bool) -> usize {
    let wanted = if equal { BLOCK / WORD } else { 0 };
    let blocks = a[at..].as_chunks().0.iter().zip(b[at..].as_chunks().0);
    at += BLOCK * blocks.take_while(|(a, b)| count_equal_words(a, b) == wanted).count();
    let words = a[at..].as_chunks::<WORD>().0.iter().zip(b[at..].as_chunks::<WORD>().0);
    at += WORD * words.take_while(|(a, b)| (a == b) == equal).count();
    if a.len() - at < WORD && (a[at..] == b[at..]) == equal { a.len() } else { at }
}

/// Where the first word that differs starts, or else the end.
pub fn end_of_equal(a: &[u8], b: &[u8]) -> usize {
    end_of_stretch(a, b, 0, true)
}

pub fn is_all_different(a: &[u8], b: &[u8]) -> bool {
    end_of_stretch(a, b, 0, false) == a.len()
}

/// Whether at least half of the words differ, going by a sample.
pub fn is_mostly_different(a: &[u8], b: &[u8]) -> bool {
    // Odd, so that it does not keep step with a program's structs.
    const EVERY: usize = 61;
    let blocks = a.as_chunks().0.iter().zip(b.as_chunks().0).step_by(EVERY);
    blocks.clone().map(|(a, b)| count_equal_words(a, b)).sum::<usize>() * 2 <= blocks.count() * BLOCK / WORD
}

/// The next run of 32-bit words that differ, less the equal bytes at its two ends, so that a neighbour's bytes are
/// never taken for part of it. `at` starts at 0, and moves past the run.
#[inline]
pub fn next_run(a: &[u8], b: &[u8], at: &mut usize) -> Option<Range<usize>> {
    while *at < a.len() {
        let mut start = end_of_stretch(a, b, *at, true);
        let mut end = end_of_stretch(a, b, start, false);
        *at = end;
        while start < end && a[start] == b[start] {
            start += 1;
        }
        while start < end && a[end - 1] == b[end - 1] {
            end -= 1;
        }
        if start < end {
            return Some(start..end);
        }
    }
    None
}

/// The runs of [`next_run`], found in one pass that also brings `old` up to date. `new` may change meanwhile: then
/// `old` still changes only inside the runs.
pub fn take_runs(new: &[u8], old: &mut [u8], runs: &mut Vec<Range<usize>>) {
    #[derive(Clone, Copy)]
    #[repr(C, packed)]
    struct Unaligned(u32);
    // SAFETY: a reference is readable.
    let read_once = |word: &[u8; WORD]| unsafe { word.as_ptr().cast::<Unaligned>().read_volatile().0.to_ne_bytes() };
    // The latest run, and the word that would lengthen it.
    let (mut run, mut next) = (0..0, usize::MAX);
    let mut take = |at: usize, new: [u8; WORD], old: &mut [u8; WORD]| {
        let changed = u32::from_le_bytes(new) ^ u32::from_le_bytes(std::mem::replace(old, new));
        if changed != 0 {
            if at != next {
                runs.extend((!run.is_empty()).then(|| run.clone()));
                run.start = at + changed.trailing_zeros() as usize / 8;
            }
            (run.end, next) = (at + WORD - changed.leading_zeros() as usize / 8, at + WORD);
        }
    };
    let (mut at, words) = (0, new.len() / WORD * WORD);
    while at < words {
        let blocks = new[at..].as_chunks().0.iter().zip(old[at..].as_chunks().0);
        at += BLOCK * blocks.take_while(|(new, old)| count_equal_words(new, old) == BLOCK / WORD).count();
        let block = at..words.min(at + BLOCK);
        for (new, old) in new[block.clone()].as_chunks().0.iter().zip(old[block].as_chunks_mut().0) {
            take(at, read_once(new), old);
            at += WORD;
        }
    }
    let [last_new, mut last_old] =
        [&new[words..], &old[words..]].map(|rest| std::array::from_fn(|index| rest.get(index).copied().unwrap_or(0)));
    take(words, read_once(&last_new), &mut last_old);
    old[words..].copy_from_slice(&last_old[..new.len() - words]);
    runs.extend((!run.is_empty()).then_some(run));
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn runs_cover_every_change_and_start_and_end_on_one() {
        let mut random = fastrand::Rng::with_seed(3);
        for _ in 0..2000 {
            let old: Vec<u8> = (0..random.usize(..700)).map(|_| random.u8(..)).collect();
            let mut new = old.clone();
            for _ in 0..random.usize(..5) {
                let start = random.usize(..=new.len());
                let changed = new.iter_mut().skip(start).take(random.usize(..200)).step_by(random.usize(1..12));
                changed.for_each(|byte| *byte = random.u8(..));
            }
            let (mut patched, mut at, mut runs) = (old.clone(), 0, Vec::new());
            while let Some(run) = next_run(&new, &old, &mut at) {
                assert!(new[run.start] != old[run.start] && new[run.end - 1] != old[run.end - 1]);
                assert!(run.clone().step_by(WORD).all(|byte| {
                    let word = byte / WORD * WORD..(byte / WORD * WORD + WORD).min(old.len());
                    new[word.clone()] != old[word]
                }));
                patched[run.clone()].copy_from_slice(&new[run.clone()]);
                runs.push(run);
            }
            assert_eq!(patched, new);
            let (mut updated, mut taken) = (old, Vec::new());
            take_runs(&new, &mut updated, &mut taken);
            assert_eq!((updated, taken), (new, runs));
        }
    }
}
