//! The file of a capture that leaves frames out. Its records form a chain through extents, so that the oldest can be
//! dropped and their space used again.
//!
//! Space is free only once the header no longer leads to it, so the file is readable after every step.

use super::header::Word;
use super::output::OutputFile;
use super::packet::{Fragment, Tag};
use super::record::{self, Batch, RecordKind};
use crate::intervals::Intervals;
use crate::note::Note;
use crate::settings::Compression;
use crate::snapshot::Reason;
use foldhash::HashMap;
use serde::{Deserialize, Serialize};
use std::collections::VecDeque;
use std::io;
use std::ops::Range;

const EXTENT_BYTES: u64 = 64 << 10;
/// Every extent keeps room for the Jump that ends it.
const JUMP_BYTES: u64 = record::HEADER_SIZE as u64;
/// What is kept clear of the limit, for the records that cannot be refused.
const RESERVE: u64 = 256 << 10;

/// A record outside the chain, and its checksum, which tells it from a later one in its place.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Reference {
    pub offset: u64,
    pub checksum: [u8; 8],
}

/// A place in the chain at which a reader can start.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Cut {
    /// The tick of the watermark that it follows.
    pub time: u64,
    /// The offsets of the Schema and Journal records so far.
    pub landmarks: Vec<u64>,
    /// How much of each thread's stream is behind it.
    pub threads: Vec<(u32, u64)>,
    /// The Carried records of its snapshot, in order.
    pub records: Vec<Reference>,
}

/// The chain from one place at which the header can start it to the next.
#[derive(Default)]
struct Stretch {
    offset: u64,
    extents: Vec<Range<u64>>,
    records: Vec<Reference>,
    /// The frames that ended before it, and by its end.
    frames: Range<u64>,
}

pub struct Ring {
    free: Intervals,
    /// Dropped while a reader had the file open.
    held: Vec<Range<u64>>,
    size: u64,
    limit: u64,
    /// Whether the oldest stretch may make way when the limit is reached.
    drops_oldest: bool,
    /// What is left of the latest extent.
    room: Range<u64>,
    stretches: VecDeque<Stretch>,
    landmarks: Vec<u64>,
    /// The length of each Carried record, and how many snapshots use it.
    shared: HashMap<u64, (u64, u32)>,
    /// Why nothing is being kept now, if so.
    pub gap: Option<Reason>,
    /// The frames that the chain has behind it, kept or not.
    pub passed: u64,
}

/// Whether the error is that of a ring with no room.
pub fn is_full(error: &io::Error) -> bool {
    error.kind() == io::ErrorKind::FileTooLarge && error.raw_os_error().is_none()
}

fn record(kind: RecordKind, position: u64, raw: &[u8]) -> Batch {
    let mut batch = Batch::new(Compression::Lz4);
    batch.add(kind, 0, position, raw);
    batch
}

fn gap_record(reason: Reason) -> Batch {
    let mut bytes = Vec::new();
    Fragment::append(&mut bytes, Tag::CUT, &Note::Gap { reason }.to_bytes());
    record(RecordKind::Gap, 0, &bytes)
}

impl Ring {
    /// For a file that has only its Start record. It begins with a gap, or else with the program's first call.
    pub fn new(file: &OutputFile, limit: u64, drops_oldest: bool, gap: Option<Reason>) -> io::Result<Self> {
        let end = file.length();
        let mut ring = Self {
            free: Intervals::new(),
            held: Vec::new(),
            size: end + JUMP_BYTES,
            limit: limit.saturating_sub(RESERVE),
            drops_oldest,
            room: end..end + JUMP_BYTES,
            stretches: [Stretch { offset: end, ..Stretch::default() }].into(),
            landmarks: Vec::new(),
            shared: HashMap::default(),
            gap,
            passed: 0,
        };
        match gap {
            Some(reason) => ring.link(file, gap_record(reason).bytes(), true)?,
            None => ring.cut(file, Cut::default(), 0)?,
        }
        Ok(ring)
    }

    pub fn size(&self) -> u64 {
        self.size
    }

    /// The bytes of the chain since the latest cut.
    pub fn latest_bytes(&self) -> u64 {
        self.stretches.back().iter().flat_map(|own| &own.extents).map(|range| range.end - range.start).sum()
    }

    /// For each stretch, the frames that had ended at its start and at its end.
    pub fn frames(&self) -> impl Iterator<Item = Range<u64>> {
        self.stretches.iter().map(|own| own.frames.clone())
    }

    /// Takes note that the chain has this many frames behind it, and drops what the `last` of them do not need.
    pub fn pass(&mut self, file: &OutputFile, frames: u64, last: Option<u64>) -> io::Result<()> {
        self.passed = frames;
        self.stretches.back_mut().into_iter().filter(|_| self.gap.is_none()).for_each(|own| own.frames.end = frames);
        let later = |ring: &Self| ring.frames().skip(1).map(|range| range.end - range.start).sum::<u64>();
        while self.drops_oldest && last.is_some_and(|last| later(self) >= last) && self.drop_oldest(file)? {}
        Ok(())
    }

    fn drop_oldest(&mut self, file: &OutputFile) -> io::Result<bool> {
        let Some(next) = self.stretches.get(1) else { return Ok(false) };
        file.set(Word::Index(next.offset))?;
        let oldest = self.stretches.pop_front().unwrap_or_default();
        self.held.extend(oldest.extents);
        self.release(&oldest.records);
        Ok(true)
    }

    /// For records that a snapshot no longer uses.
    pub fn release(&mut self, records: &[Reference]) {
        for &Reference { offset, .. } in records {
            let Some((length, users)) = self.shared.get_mut(&offset) else { continue };
            *users -= 1;
            if *users == 0 {
                self.held.push(offset..offset + *length);
                self.shared.remove(&offset);
            }
        }
    }

    /// A reader keeps what it may still come to, for as long as the limit allows.
    fn allocate(&mut self, file: &OutputFile, length: u64, is_forced: bool) -> io::Result<u64> {
        loop {
            let tail = self.free.within(0..self.size).last().filter(|range| range.end == self.size);
            let start = tail.map_or(self.size, |range| range.start);
            let has_room = start + length <= self.limit;
            if !self.held.is_empty() && (!has_room || !file.has_readers()) {
                self.free.extend(self.held.drain(..));
            } else if let Some(offset) = self.free.take(length) {
                return Ok(offset);
            } else if has_room || !(self.drops_oldest && self.drop_oldest(file)?) {
                (has_room || is_forced).then_some(()).ok_or(io::ErrorKind::FileTooLarge)?;
                self.free.remove(start..self.size);
                self.size = start + length;
                return Ok(start);
            }
        }
    }

    /// The records are part of the trace once this returns. With `next`, they start that stretch.
    fn chain(&mut self, file: &OutputFile, records: &[u8], is_forced: bool, next: Option<Stretch>) -> io::Result<()> {
        let length = records.len() as u64;
        if next.is_some() || self.room.start + length + JUMP_BYTES > self.room.end {
            let size = EXTENT_BYTES.max(length + JUMP_BYTES);
            let offset = self.allocate(file, size, is_forced)?;
            file.write_at(record(RecordKind::Jump, offset, &[]).bytes(), self.room.start)?;
            let left = std::mem::replace(&mut self.room, offset..offset + size);
            if let Some(latest) = self.stretches.back_mut().and_then(|own| own.extents.last_mut()) {
                latest.end = left.start + JUMP_BYTES;
                self.free.insert(latest.end..left.end);
            }
            self.stretches.extend(next.map(|own| Stretch { offset, ..own }));
            self.stretches.back_mut().into_iter().for_each(|own| own.extents.push(self.room.clone()));
        }
        file.write_at(records, self.room.start)?;
        self.room.start += length;
        file.set(Word::Length(self.room.start))
    }

    fn link(&mut self, file: &OutputFile, records: &[u8], is_forced: bool) -> io::Result<()> {
        self.chain(file, records, is_forced, None)
    }

    /// Adds blocks and watermarks, unless there is a gap. If they do not fit, one starts.
    pub fn append(&mut self, file: &OutputFile, records: &[u8]) -> io::Result<()> {
        match (self.gap.is_none() && !records.is_empty()).then(|| self.link(file, records, false)) {
            Some(Err(error)) if is_full(&error) => self.stop(file, Reason::Full),
            outcome => outcome.unwrap_or(Ok(())),
        }
    }

    /// Makes room for a record that is never dropped. [`Self::announce`] must follow once it is written.
    pub fn place_landmark(&mut self, file: &OutputFile, length: u64) -> io::Result<u64> {
        self.allocate(file, length, true)
    }

    pub fn announce(&mut self, file: &OutputFile, offset: u64) -> io::Result<()> {
        self.landmarks.push(offset);
        self.link(file, record(RecordKind::Link, offset, &[]).bytes(), true)
    }

    /// Starts a gap after the latest watermark.
    pub fn stop(&mut self, file: &OutputFile, reason: Reason) -> io::Result<()> {
        if self.gap.replace(reason).is_none() { self.link(file, gap_record(reason).bytes(), true) } else { Ok(()) }
    }

    /// Drops everything, and starts a gap.
    pub fn clear(&mut self, file: &OutputFile, reason: Reason) -> io::Result<()> {
        self.gap = Some(reason);
        self.chain(file, gap_record(reason).bytes(), true, Some(Stretch::default()))?;
        while self.drop_oldest(file)? {}
        Ok(())
    }

    /// Stores one Carried record, for one user.
    pub fn store(&mut self, file: &OutputFile, record: &[u8]) -> io::Result<Reference> {
        let offset = self.allocate(file, record.len() as u64, false)?;
        file.write_at(record, offset)?;
        self.shared.insert(offset, (record.len() as u64, 1));
        let checksum = record.first_chunk::<{ record::HEADER_SIZE }>().and_then(|header| header.last_chunk().copied());
        Ok(Reference { offset, checksum: checksum.unwrap_or_default() })
    }

    /// Adds a user to a stored record.
    pub fn share(&mut self, record: Reference) {
        self.shared.entry(record.offset).and_modify(|own| own.1 += 1);
    }

    /// Adds a place to start at, after this many frames, and ends any gap. It becomes the user of its records.
    pub fn cut(&mut self, file: &OutputFile, cut: Cut, frames: u64) -> io::Result<()> {
        let cut = Cut { landmarks: self.landmarks.clone(), ..cut };
        let raw = postcard::to_stdvec(&cut).ok().filter(|raw| raw.len() <= crate::limits::RECORD_BYTES);
        let stretch = Stretch { records: cut.records, frames: frames..frames, ..Stretch::default() };
        let batch = record(RecordKind::Cut, 0, &raw.ok_or(io::ErrorKind::FileTooLarge)?);
        self.chain(file, batch.bytes(), false, Some(stretch))?;
        self.gap = None;
        Ok(())
    }
}
