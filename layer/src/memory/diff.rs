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

/// Copies a block, reading each byte once, and gives a bit for each byte that has changed.
#[cfg(target_arch = "x86_64")]
#[inline(always)]
fn take_block(new: &[u8; BLOCK], old: &mut [u8; BLOCK]) -> u64 {
    use std::arch::x86_64::{__m128i, _mm_cmpeq_epi8, _mm_movemask_epi8};
    #[derive(Clone, Copy)]
    #[repr(C, packed)]
    struct Unaligned(__m128i);
    let (new, old) = (new.as_ptr().cast::<Unaligned>(), old.as_mut_ptr().cast::<Unaligned>());
    // SAFETY: a block is four of these, and every x86-64 processor has the instructions.
    let equal = |quarter: usize| unsafe {
        let bytes = new.add(quarter).read_volatile();
        (_mm_movemask_epi8(_mm_cmpeq_epi8(bytes.0, old.add(quarter).replace(bytes).0)) as u64) << (16 * quarter)
    };
    !(equal(0) | equal(1) | equal(2) | equal(3))
}

#[cfg(not(target_arch = "x86_64"))]
fn take_block(new: &[u8; BLOCK], old: &mut [u8; BLOCK]) -> u64 {
    take_bytes(new, old)
}

/// The same for up to a block.
fn take_bytes(new: &[u8], old: &mut [u8]) -> u64 {
    new.iter().zip(old).enumerate().fold(0, |changed, (index, (new, old))| {
        // SAFETY: a reference is readable.
        let byte = unsafe { std::ptr::read_volatile(new) };
        changed | u64::from(std::mem::replace(old, byte) != byte) << index
    })
}

/// Adds the runs of the block at `at`, given its changed bytes.
#[inline(always)]
fn add_runs(at: usize, changed: u64, runs: &mut Vec<Range<usize>>) {
    let pairs = changed | changed >> 1;
    let mut words = ((pairs | pairs >> 2) & 0x1111_1111_1111_1111) * 0xf;
    let goes_on = runs.pop_if(|last| words & 1 != 0 && last.end + WORD > at);
    let (first, count) = (runs.len(), (words & !(words << 1)).count_ones());
    runs.extend((0..count).map(|_| {
        // The carry clears the lowest run.
        let rest = words & words.wrapping_add(words & words.wrapping_neg());
        let bytes = changed & (std::mem::replace(&mut words, rest) ^ rest);
        at + bytes.trailing_zeros() as usize..at + BLOCK - bytes.leading_zeros() as usize
    }));
    goes_on.into_iter().for_each(|last| runs[first].start = last.start);
}

/// The runs of [`next_run`], found in one pass that also brings `old` up to date. `new` may change meanwhile: then
/// `old` still changes only inside the runs.
pub fn take_runs(new: &[u8], old: &mut [u8], runs: &mut Vec<Range<usize>>) {
    runs.clear();
    let ((new_blocks, new_rest), (old_blocks, old_rest)) = (new.as_chunks(), old.as_chunks_mut());
    for (index, (new, old)) in new_blocks.iter().zip(old_blocks).enumerate() {
        // A page that has not changed is not written, and so may take no memory.
        if count_equal_words(new, old) != BLOCK / WORD {
            add_runs(index * BLOCK, take_block(new, old), runs);
        }
    }
    add_runs(new.len() - new_rest.len(), take_bytes(new_rest, old_rest), runs);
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
