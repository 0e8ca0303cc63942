//! The three copies of a mapped allocation, and the two ways in which bytes move among them.
//!
//! The program uses `host`, the device uses `real`, and `reference` holds what the two last agreed on. So a byte of
//! `host` that differs from the reference is a host write, and one of `real` is a device write, whatever else is going
//! on in the same page.

use super::diff::next_run;
use super::pool::Pair;
use crate::threads::Log;
use std::ops::Range;
use vktape_driver::Intervals;
use vktape_format::memory::{FULL_PACKET, WritesBuilder};

#[derive(Clone, Copy)]
pub struct View {
    /// The pair's shadow; or host memory that the program imported; or `real` itself, for memory that others share.
    pub host: usize,
    pub real: usize,
    pub pair: Pair,
}

/// Memory packets on their way to the trace.
#[derive(Default)]
pub struct Packets {
    builder: WritesBuilder,
    target: (u64, u64),
}

impl Packets {
    pub fn start(&mut self, device: u64, memory: u64) {
        self.target = (device, memory);
        self.builder.restart(device, memory);
    }

    fn add(&mut self, offset: usize, bytes: &[u8], log: &mut Log) {
        self.builder.add(offset as u64, bytes);
        if self.builder.payload().len() >= FULL_PACKET {
            self.send(log);
        }
    }

    pub fn send(&mut self, log: &mut Log) {
        if !self.builder.is_empty() {
            log.memory(self.builder.payload());
            self.builder.restart(self.target.0, self.target.1);
        }
    }
}

/// Other threads and the device may write these bytes meanwhile. Each byte that matters is read once, and what
/// changes later is found the next time.
unsafe fn bytes<'a>(start: usize, range: &Range<usize>) -> &'a mut [u8] {
    // SAFETY: the caller passes a range of one of a view's copies.
    unsafe { std::slice::from_raw_parts_mut((start + range.start) as *mut u8, range.len()) }
}

impl View {
    pub fn is_shared(&self) -> bool {
        self.host == self.real
    }

    pub fn is_watched(&self) -> bool {
        self.pair.is_watched && self.host == self.pair.shadow
    }

    /// Takes the host's writes in `range` to the device and the trace. Says whether there were any.
    ///
    /// # Safety
    /// The view's copies are mapped, and reach the end of `range`.
    pub unsafe fn push(&self, range: Range<usize>, packets: &mut Packets, log: &mut Log) -> bool {
        // Small enough to stay in the cache from the comparison to the last copy.
        const STEP: usize = 16 << 10;
        let mut found = false;
        for start in range.clone().step_by(STEP) {
            let (part, mut at) = (start..range.end.min(start + STEP), 0);
            // SAFETY: the caller's promise.
            let (host, reference) = unsafe { (&*bytes(self.host, &part), bytes(self.pair.reference, &part)) };
            while let Some(run) = next_run(host, reference, &mut at) {
                reference[run.clone()].copy_from_slice(&host[run.clone()]);
                if !self.is_shared() {
                    // SAFETY: the caller's promise.
                    let real = unsafe { bytes(self.real, &part) };
                    real[run.clone()].copy_from_slice(&reference[run.clone()]);
                }
                packets.add(start + run.start, &reference[run], log);
                found = true;
            }
        }
        found
    }

    /// Takes the device's writes to the host, given the device's bytes from `offset` on. Adds the pages in which there
    /// were any to `changed`.
    ///
    /// # Safety
    /// The view's copies are mapped, and reach the end of those bytes.
    pub unsafe fn pull(&self, offset: usize, fresh: &[u8], changed: &mut Intervals) {
        const PAGE: usize = 4096;
        let (range, mut at, mut noted) = (offset..offset + fresh.len(), 0, 0);
        // SAFETY: the caller's promise.
        let reference = unsafe { bytes(self.pair.reference, &range) };
        if self.is_shared() {
            return reference.copy_from_slice(fresh);
        }
        // SAFETY: the caller's promise.
        let host = unsafe { bytes(self.host, &range) };
        while let Some(run) = next_run(fresh, reference, &mut at) {
            if offset + run.end > noted {
                noted = (offset + run.end).next_multiple_of(PAGE).min(range.end);
                changed.insert(((offset + run.start) / PAGE * PAGE).max(offset) as u64..noted as u64);
            }
            if host[run.clone()] == reference[run.clone()] {
                reference[run.clone()].copy_from_slice(&fresh[run.clone()]);
                host[run.clone()].copy_from_slice(&reference[run]);
                continue;
            }
            // A host write that has not been collected is the later one.
            for index in run {
                let old = std::mem::replace(&mut reference[index], fresh[index]);
                if host[index] == old && reference[index] != old {
                    host[index] = reference[index];
                }
            }
        }
    }
}
