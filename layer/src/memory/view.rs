//! The three copies of a mapped allocation, and the two ways in which bytes move among them.
//!
//! The program uses `host`, the device uses `real`, and `reference` holds what the two last agreed on. So a byte of
//! `host` that differs from the reference is a host write, and one of `real` is a device write, whatever else is going
//! on in the same page.

use super::busy::BUSY_FROM;
use super::diff::{end_of_equal, is_all_different, is_mostly_different, next_run, take_runs};
use super::pool::Pair;
use crate::threads::Log;
use std::ops::Range;
use vktape_driver::Intervals;
use vktape_format::journal::UPLOAD_BYTES;
use vktape_format::memory::{FULL_PACKET, WritesBuilder, prefetch};

/// Runs that are nearer than this go to the device in one copy.
const BRIDGED_GAP: usize = 64;
const PAGE: usize = 4096;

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
    /// The offsets of large writes, which are taken all together.
    uploads: Vec<u64>,
    /// The addresses of long stretches of watched shadows that had a change in every page.
    pub dense: Vec<Range<usize>>,
    /// Room for the runs of one comparison.
    runs: Vec<Range<usize>>,
}

impl Packets {
    pub fn start(&mut self, device: u64, memory: u64) {
        self.target = (device, memory);
        self.builder.restart(device, memory);
    }

    fn add(&mut self, offset: usize, bytes: &[u8], mut runs: &[Range<usize>], log: &mut Log) {
        while !runs.is_empty() {
            runs = self.builder.add_some(offset as u64, bytes, runs);
            if self.builder.payload().len() >= FULL_PACKET {
                self.send(log);
            }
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

    /// Starts to load a page that is to be compared next. The processor by itself starts anew at every page.
    #[inline]
    pub fn prefetch(&self, offset: usize) {
        for line in (offset..offset + 4096).step_by(256) {
            [self.host, self.pair.reference].into_iter().for_each(|start| prefetch((start + line) as _));
        }
    }

    /// Takes the host's writes in `range` to the device and the trace. Says whether there were any.
    /// `device_written` is everything that the device can ever have written.
    ///
    /// # Safety
    /// The view's copies are mapped, and reach the end of `range`.
    pub unsafe fn push(
        &self,
        range: Range<usize>,
        device_written: &Intervals,
        packets: &mut Packets,
        log: &mut Log,
    ) -> bool {
        let (mut start, mut found) = (range.start, false);
        while start < range.end {
            let part = start..range.end.min(start + UPLOAD_BYTES);
            // SAFETY: the caller's promise.
            let (host, reference) = unsafe { (&*bytes(self.host, &part), bytes(self.pair.reference, &part)) };
            // An upload starts where its data does, so that it is found again wherever else it is sent.
            let (at, is_whole) = (end_of_equal(host, reference), part.len() == UPLOAD_BYTES);
            if at > 0 && start + at + UPLOAD_BYTES <= range.end {
                start += at;
                continue;
            }
            start = part.end;
            // Bytes that have not changed may go along only where they cannot be the device's.
            let is_hosts = || !device_written.overlaps(part.start as u64..part.end as u64);
            if is_whole
                && at == 0
                && is_mostly_different(host, reference)
                && (is_hosts() || is_all_different(host, reference))
            {
                packets.uploads.push(part.start as u64);
                found = true;
                continue;
            }
            let (offset, reference, mut runs) =
                (part.start + at, &mut reference[at..], std::mem::take(&mut packets.runs));
            take_runs(&host[at..], reference, &mut runs);
            let gap = if runs.len() > 1 && is_hosts() { BRIDGED_GAP } else { 0 };
            for stretch in runs.chunk_by(|a, b| b.start - a.end < PAGE) {
                let span = |runs: &[Range<usize>], start| start + runs[0].start..start + runs[runs.len() - 1].end;
                for near in stretch.chunk_by(|a, b| b.start - a.end < gap) {
                    // SAFETY: the caller's promise.
                    unsafe { self.pass_on(span(near, offset)) };
                }
                let addresses = span(stretch, self.host + offset);
                packets.dense.extend((self.is_watched() && addresses.len() >= BUSY_FROM).then_some(addresses));
            }
            found |= !runs.is_empty();
            packets.add(offset, reference, &runs, log);
            packets.runs = runs;
        }
        found
    }

    /// Takes the uploads that [`Self::push`] has found to the device and the trace, and gives their offsets.
    ///
    /// # Safety
    /// As for that.
    pub unsafe fn push_uploads(&self, packets: &mut Packets, log: &mut Log) -> Vec<u64> {
        let offsets = std::mem::take(&mut packets.uploads);
        // SAFETY: the caller's promise, and no two uploads overlap.
        let fill = |offset: u64| unsafe { self.take(offset as usize..offset as usize + UPLOAD_BYTES) };
        match &mut log.0 {
            Some(stream) => stream.uploads(packets.target.0, packets.target.1, &offsets, &fill),
            None => offsets.iter().for_each(|&offset| _ = fill(offset)),
        }
        offsets
    }

    /// Copies the host's bytes to the reference and on to the device, and gives them.
    #[inline]
    unsafe fn take<'a>(&self, range: Range<usize>) -> &'a [u8] {
        // SAFETY: the caller passes a range of the view.
        unsafe {
            bytes(self.pair.reference, &range).copy_from_slice(bytes(self.host, &range));
            self.pass_on(range.clone());
            bytes(self.pair.reference, &range)
        }
    }

    /// Copies the reference's bytes to the device.
    #[inline]
    unsafe fn pass_on(&self, range: Range<usize>) {
        if !self.is_shared() {
            // SAFETY: the caller passes a range of the view.
            unsafe { bytes(self.real, &range).copy_from_slice(bytes(self.pair.reference, &range)) };
        }
    }

    /// Takes the device's writes to the host, given the device's bytes from `offset` on. Adds the pages in which there
    /// were any to `changed`.
    ///
    /// # Safety
    /// The view's copies are mapped, and reach the end of those bytes.
    pub unsafe fn pull(&self, offset: usize, fresh: &[u8], changed: &mut Intervals) {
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
