//! A journal slot as it lies in the file: a header, then a stretch of one thread's stream.

use std::mem::offset_of;
use std::sync::atomic::Ordering::{Relaxed, Release, SeqCst};
use std::sync::atomic::{AtomicU32, AtomicU64, compiler_fence};

pub const SIZE: usize = 64 << 10;
pub const HEADER_SIZE: usize = 64;
pub const CAPACITY: usize = SIZE - HEADER_SIZE;
pub const PER_RECORD: usize = 8;

/// Where the slots of the journal record at `record` start: on a cache line.
pub fn first_at(record: u64) -> u64 {
    (record + super::record::HEADER_SIZE as u64).next_multiple_of(64)
}

#[repr(C, align(64))]
#[derive(Default)]
pub struct SlotHeader {
    /// 0 while the slot is free.
    pub thread: AtomicU32,
    /// Where the last whole fragment ends.
    pub committed: AtomicU32,
    /// If it is beyond `committed`, how far the unfinished fragment is written.
    pub partial: AtomicU32,
    /// The place in the thread's stream of the slot's first byte.
    pub position: AtomicU64,
    /// The address that the unfinished fragment was about to be copied from.
    pub following: AtomicU64,
}

impl SlotHeader {
    /// Makes the unfinished packet visible up to `written`, before the address `following` is read.
    #[inline]
    pub(crate) fn publish(&self, written: usize, following: *const u8) {
        self.following.store(following as u64, Relaxed);
        self.partial.store(written as u32, Release);
        compiler_fence(SeqCst);
    }
}

/// A copy of a [`SlotHeader`].
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct SlotState {
    pub thread: u32,
    pub committed: usize,
    pub partial: usize,
    pub position: u64,
    pub following: u64,
}

impl SlotState {
    pub fn encode(self) -> [u8; HEADER_SIZE] {
        let mut bytes = [0; HEADER_SIZE];
        let mut put = |at: usize, number: &[u8]| bytes[at..at + number.len()].copy_from_slice(number);
        put(offset_of!(SlotHeader, thread), &self.thread.to_le_bytes());
        put(offset_of!(SlotHeader, committed), &(self.committed as u32).to_le_bytes());
        put(offset_of!(SlotHeader, partial), &(self.partial as u32).to_le_bytes());
        put(offset_of!(SlotHeader, position), &self.position.to_le_bytes());
        put(offset_of!(SlotHeader, following), &self.following.to_le_bytes());
        bytes
    }

    pub fn parse(bytes: &[u8; HEADER_SIZE]) -> Self {
        let number =
            |at: usize, size: usize| bytes[at..at + size].iter().rev().fold(0, |n, &byte| n << 8 | u64::from(byte));
        Self {
            thread: number(offset_of!(SlotHeader, thread), 4) as u32,
            committed: number(offset_of!(SlotHeader, committed), 4) as usize,
            partial: number(offset_of!(SlotHeader, partial), 4) as usize,
            position: number(offset_of!(SlotHeader, position), 8),
            following: number(offset_of!(SlotHeader, following), 8),
        }
    }
}
