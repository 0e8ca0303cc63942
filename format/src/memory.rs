//! Memory packets: the bytes that the host wrote to one allocation.
//!
//! Host-visible memory is all zeros when it is allocated, at capture and at replay, so only changes are stored.

use crate::codec::{CodecError, Cursor, varint};
use std::ops::Range;

/// A packet of more than this should be sent, so that most fit in a journal slot and need no reassembly.
pub const FULL_PACKET: usize = 30 << 10;

/// Builds a Memory packet's payload from runs in rising order.
#[derive(Default)]
pub struct WritesBuilder {
    payload: Vec<u8>,
    end: u64,
}

impl WritesBuilder {
    const PREFIX: usize = 16;

    pub fn restart(&mut self, device: u64, memory: u64) {
        self.payload.clear();
        self.payload.extend(device.to_le_bytes().into_iter().chain(memory.to_le_bytes()));
        self.end = 0;
    }

    #[inline]
    pub fn add(&mut self, offset: u64, bytes: &[u8]) {
        let gap = offset - std::mem::replace(&mut self.end, offset + bytes.len() as u64);
        varint(gap, |byte| self.payload.push(byte));
        varint(bytes.len() as u64, |byte| self.payload.push(byte));
        self.payload.extend_from_slice(bytes);
    }

    /// Adds some of these runs of `bytes`, which start at `offset`, and gives the rest. It is quick with runs of up to
    /// a word, which come by the thousand in lengths that no branch could foresee.
    pub fn add_some<'r>(&mut self, offset: u64, bytes: &[u8], runs: &'r [Range<usize>]) -> &'r [Range<usize>] {
        let Some((first, mut rest)) = runs.split_first() else { return runs };
        self.add(offset + first.start as u64, &bytes[first.clone()]);
        let (mut short, mut used, mut end) = ([0; 512], 0, first.end);
        while let Some((run, after)) = rest.split_first()
            && let (gap @ 0..0x80, length @ 1..=4) = (run.start - end, run.len())
            && let Some(word) = bytes[run.start..].first_chunk::<4>()
            && let Some(room) = short[used..].first_chunk_mut::<6>()
        {
            room[..2].copy_from_slice(&[gap as u8, length as u8]);
            room[2..].copy_from_slice(word);
            (used, end, rest) = (used + 2 + length, run.end, after);
        }
        self.payload.extend_from_slice(&short[..used]);
        self.end = offset + end as u64;
        rest
    }

    pub fn is_empty(&self) -> bool {
        self.payload.len() <= Self::PREFIX
    }

    pub fn payload(&self) -> &[u8] {
        &self.payload
    }
}

/// No payload has more than this before the bytes of its first run.
pub(crate) const LONGEST_START: usize = WritesBuilder::PREFIX + 20;

/// The payload of a Memory packet with one run, up to the run's bytes.
pub(crate) fn start_of_upload(device: u64, memory: u64, offset: u64, length: usize) -> Vec<u8> {
    let mut start = [device.to_le_bytes(), memory.to_le_bytes()].concat();
    [offset, length as u64].into_iter().for_each(|number| varint(number, |byte| start.push(byte)));
    start
}

/// A Memory packet being read. It yields each run's offset in the allocation, and its bytes.
pub struct Writes<'a> {
    pub device: u64,
    pub memory: u64,
    runs: Cursor<'a>,
    end: u64,
}

impl<'a> Writes<'a> {
    pub fn parse(payload: &'a [u8]) -> Result<Self, CodecError> {
        let mut runs = Cursor(payload);
        Ok(Self { device: u64::from_le_bytes(runs.array()?), memory: u64::from_le_bytes(runs.array()?), runs, end: 0 })
    }

    #[inline]
    pub fn next_run(&mut self) -> Result<Option<(u64, &'a [u8])>, CodecError> {
        if self.runs.0.is_empty() {
            return Ok(None);
        }
        let (gap, length) = (self.runs.varint()?, self.runs.varint()?);
        let end = self.end.checked_add(gap).and_then(|start| start.checked_add(length));
        self.end = end.ok_or(CodecError::Limit("offsets"))?;
        Ok(Some((self.end - length, self.runs.take(length as usize)?)))
    }
}

/// Zeroes a new allocation. For a software driver's memory it drops whole pages instead of touching them.
///
/// # Safety
/// `start` is writable for `length` bytes, which nothing else is using.
pub unsafe fn clear(start: *mut u8, length: usize, is_ordinary_memory: bool) {
    let page = page_size();
    let lead = start.align_offset(page).min(length);
    let whole = (length - lead) / page * page;
    // SAFETY: the caller's promise. MADV_REMOVE zeroes shared memory; where it is invalid the memory is
    // anonymous and private, which MADV_DONTNEED zeroes.
    unsafe {
        let advise = |advice| libc::madvise(start.add(lead).cast(), whole, advice) == 0;
        let is_private = || std::io::Error::last_os_error().raw_os_error() == Some(libc::EINVAL);
        if is_ordinary_memory
            && whole >= 16 * page
            && (advise(libc::MADV_REMOVE) || (is_private() && advise(libc::MADV_DONTNEED)))
        {
            start.write_bytes(0, lead);
            start.add(lead + whole).write_bytes(0, length - lead - whole);
        } else {
            start.write_bytes(0, length);
        }
    }
}

pub fn page_size() -> usize {
    // SAFETY: a query with no arguments to get wrong.
    unsafe { libc::sysconf(libc::_SC_PAGESIZE) as usize }
}

/// Starts to load the cache line at this address, which need not be valid.
#[inline(always)]
pub fn prefetch(_address: *const u8) {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: a prefetch never faults.
    unsafe {
        std::arch::x86_64::_mm_prefetch(_address.cast(), std::arch::x86_64::_MM_HINT_T0);
    }
}

/// The same for a line that is about to be written.
#[inline(always)]
pub(crate) fn prefetch_to_write(_address: *const u8) {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: a prefetch never faults, and a processor that lacks this one passes over it.
    unsafe {
        std::arch::asm!("prefetchw [{}]", in(reg) _address, options(nostack, readonly, preserves_flags));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn runs_added_together_give_the_payload_of_runs_added_one_by_one() {
        let mut random = fastrand::Rng::with_seed(1);
        for (most_gap, most_length) in [(9, 4), (140, 5), (300, 200)].repeat(20) {
            let mut end = 0;
            let runs = std::iter::repeat_with(|| {
                let start = end + random.usize(..most_gap);
                end = start + random.usize(1..=most_length);
                start..end
            });
            let runs: Vec<_> = runs.take(400).collect();
            let bytes: Vec<u8> = std::iter::repeat_with(|| random.u8(..)).take(end).collect();
            let (mut single, mut together, mut rest) = (WritesBuilder::default(), WritesBuilder::default(), &runs[..]);
            runs.iter().for_each(|run| single.add(77 + run.start as u64, &bytes[run.clone()]));
            while !rest.is_empty() {
                rest = together.add_some(77, &bytes, rest);
            }
            assert_eq!(single.payload(), together.payload());
        }
    }
}
