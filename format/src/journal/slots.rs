//! The journal's slots in memory: which are free, which a thread is filling, and which wait to become blocks.

use crate::file::slot::{self, SlotHeader};
use memmap2::MmapRaw;
use std::ptr::NonNull;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

/// The background thread is woken once this many slots are full, and writes that many at a time.
pub const SLOTS_PER_WRITE: usize = 4;
/// With this many full slots waiting, it is behind.
const HELP_FROM: usize = 12;
/// How many it waits for when it must take a core from the program, and has only to write them.
const CROWDED_WAKE: usize = 16;

/// A slot's memory, which is never unmapped.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Slot {
    start: NonNull<u8>,
    /// Its place in the file, unless it is anonymous memory.
    pub file_offset: Option<u64>,
}

// SAFETY: the header is atomic, and other threads read only the data that the header has published.
unsafe impl Send for Slot {}

impl Slot {
    /// Takes over a zeroed mapping for good.
    pub fn split(mapping: MmapRaw, file_offset: Option<u64>) -> Vec<Self> {
        let mapping = std::mem::ManuallyDrop::new(mapping);
        let slot_at = |offset: usize| {
            let start = NonNull::new(mapping.as_mut_ptr().wrapping_add(offset))?;
            Some(Self { start, file_offset: file_offset.map(|first| first + offset as u64) })
        };
        (0..mapping.len()).step_by(slot::SIZE).rev().filter_map(slot_at).collect()
    }

    #[inline]
    pub fn header(self) -> &'static SlotHeader {
        // SAFETY: a slot starts with its header, on a cache line.
        unsafe { self.start.cast().as_ref() }
    }

    #[inline]
    pub fn data(self) -> *mut u8 {
        self.start.as_ptr().wrapping_add(slot::HEADER_SIZE)
    }
}

/// A block that is ready to be written, and the place in its stream where it starts.
pub type Record = (u64, std::sync::Arc<[u8]>);

/// A slot that has been given to a thread.
struct Taken {
    slot: Slot,
    /// How many had been given out before it.
    number: usize,
    /// How much of it is in blocks.
    drained: usize,
    /// Whether its thread has moved on.
    sealed: bool,
    record: Option<Record>,
}

/// Part of a slot that is not in a block yet.
pub struct Undrained {
    slot: Slot,
    range: std::ops::Range<usize>,
    sealed: bool,
    record: Option<Record>,
}

impl Taken {
    fn rest(&self) -> Undrained {
        let Self { slot, drained, sealed, .. } = *self;
        Undrained {
            slot,
            range: drained..slot.header().committed.load(Acquire) as usize,
            sealed,
            record: self.record.clone(),
        }
    }
}

impl Undrained {
    pub fn thread(&self) -> u32 {
        self.slot.header().thread.load(Relaxed)
    }

    pub fn position(&self) -> u64 {
        self.slot.header().position.load(Relaxed) + self.range.start as u64
    }

    /// The block of these bytes, if their thread has made it.
    pub fn record(&self) -> Option<&[u8]> {
        self.record.as_ref().filter(|record| record.0 == self.position()).map(|record| &*record.1)
    }

    pub fn bytes(&self) -> &[u8] {
        // SAFETY: the range is committed, so nothing writes it until the slot is freed, which consumes `self`.
        unsafe { std::slice::from_raw_parts(self.slot.data().add(self.range.start), self.range.len()) }
    }
}

#[derive(Default)]
pub struct Slots {
    pub free: Vec<Slot>,
    /// In the order in which they were taken, which is each thread's stream order.
    taken: Vec<Taken>,
    takes: usize,
    sealed: usize,
    cores: usize,
    /// Whether threads of the program are filling slots on every core.
    is_crowded: bool,
}

impl Slots {
    /// How many full slots may wait for the disk before the program has to.
    const BACKLOG: usize = 64;

    pub fn new(cores: usize) -> Self {
        Self { cores, ..Self::default() }
    }

    /// Whether a thread had better compress its own slot. With no core to spare that is cheaper: the bytes are in its
    /// cache, and no one thread falls behind the others.
    pub fn needs_help(&self) -> bool {
        self.is_crowded || self.sealed >= HELP_FROM
    }

    pub fn is_worth_waking(&self) -> bool {
        self.sealed >= if self.is_crowded { CROWDED_WAKE } else { SLOTS_PER_WRITE }
    }

    pub fn may_grow(&self) -> bool {
        self.sealed < Self::BACKLOG
    }

    pub fn take(&mut self, thread: u32, position: u64) -> Option<Slot> {
        let slot = self.free.pop()?;
        let header = slot.header();
        header.position.store(position, Relaxed);
        header.committed.store(0, Relaxed);
        header.partial.store(0, Relaxed);
        header.thread.store(thread, Release);
        self.taken.push(Taken { slot, number: self.takes, drained: 0, sealed: false, record: None });
        self.takes += 1;
        let recent = self.taken.iter().rev().take_while(|taken| self.takes - taken.number <= 4 * self.cores);
        self.is_crowded = recent.filter(|taken| !taken.sealed).count() >= self.cores;
        Some(slot)
    }

    /// What is not in a block yet of a slot that its thread has not sealed.
    pub fn rest_of(&self, slot: Slot) -> Option<Undrained> {
        self.taken.iter().rfind(|taken| taken.slot == slot).map(Taken::rest)
    }

    pub fn seal(&mut self, slot: Slot, record: Option<Record>) {
        if let Some(taken) = self.taken.iter_mut().rfind(|taken| taken.slot == slot) {
            (taken.sealed, taken.record) = (true, record);
            self.sealed += 1;
        }
    }

    /// What the sealed slots hold and, with `all`, what the others do.
    pub fn undrained(&self, all: bool) -> Vec<Undrained> {
        let parts = self.taken.iter().filter(|taken| all || taken.sealed).map(Taken::rest);
        parts.filter(|part| part.sealed || !part.range.is_empty()).collect()
    }

    /// How much of the stream of each thread that has a slot is in blocks. The last of a thread's counts.
    pub fn drained_positions(&self) -> impl Iterator<Item = (u32, u64)> {
        self.taken.iter().rev().map(Taken::rest).map(|rest| (rest.thread(), rest.position()))
    }

    /// Call once the part's block is in the file.
    pub fn drained(&mut self, part: Undrained) {
        let Some(index) = self.taken.iter().position(|taken| taken.slot == part.slot) else { return };
        self.taken[index].drained = part.range.end;
        if part.sealed {
            self.taken.remove(index);
            self.sealed -= 1;
            part.slot.header().thread.store(0, Release);
            self.free.push(part.slot);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn threads_compress_their_own_slots_only_while_they_fill_every_core() {
        let mut slots = Slots { free: crate::journal::anonymous_slots(8).unwrap(), ..Slots::new(2) };
        let mut own = [1, 2].map(|thread| slots.take(thread, 0).unwrap());
        let mut needs_help_after = |turns: [usize; 2]| {
            for index in turns.repeat(8) {
                slots.seal(own[index], None);
                slots.undrained(false).into_iter().for_each(|part| slots.drained(part));
                own[index] = slots.take(index as u32 + 1, 0).unwrap();
            }
            slots.needs_help()
        };
        assert_eq!([[0, 0], [0, 1], [1, 1]].map(&mut needs_help_after), [false, true, false]);
    }
}
