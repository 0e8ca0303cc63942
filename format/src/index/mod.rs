//! What lets a reader answer without reading a whole trace: seek points, and the totals of a closed trace.
//!
//! Whoever writes a trace shows its blocks to an [`Indexer`], which steps over their fragments and looks only into
//! notes and the calls that make or end objects.

mod part;
#[cfg(test)]
mod scramble;
#[cfg(test)]
mod tests;
mod walk;

pub(crate) use part::{Event, NO_POINT, Part, SeekPoint, ThreadState};

use crate::file::header::Word;
use crate::file::output::OutputFile;
use crate::file::record::{Batch, RecordKind};
use crate::limits;
use crate::schema::Definition;
use crate::summary::Totals;
use std::io;
use walk::{Found, Walk};

/// The bytes of packets from one seek point to the next, at first.
pub const SEEK_INTERVAL: u64 = 16 << 20;
/// The interval grows by its first value after this many points, so that a trace of any length has few of them.
const POINTS_PER_STEP: u64 = 1024;
/// An Index record is written once it has this many handles and events.
const PART_WEIGHT: usize = 1 << 15;

/// A watermark at which a reader could start, and the first moment from which it would be right.
struct Candidate {
    point: SeekPoint,
    /// The latest time in the blocks before that watermark.
    horizon: u64,
}

pub(crate) struct Indexer {
    /// `None` once the blocks have stopped making sense. The seek points before that hold.
    walk: Option<Walk>,
    ns_per_tick: f64,
    pub interval: u64,
    schema_records: Vec<u64>,
    part: Part,
    weight: usize,
    candidate: Option<Candidate>,
    points: u64,
    /// The offset of the latest Index record, or 0.
    latest: u64,
    is_closed: bool,
}

impl Indexer {
    pub fn new(ns_per_tick: f64) -> Self {
        Self {
            walk: Some(Walk::default()),
            ns_per_tick,
            interval: SEEK_INTERVAL,
            schema_records: Vec::new(),
            part: Part::default(),
            weight: 0,
            candidate: None,
            points: 0,
            latest: 0,
            is_closed: false,
        }
    }

    /// One that writes no index and no totals.
    pub fn off() -> Self {
        Self { walk: None, ..Self::new(1.0) }
    }

    /// Takes note of the Schema record at `offset`, before any block that needs it.
    pub fn define(&mut self, offset: u64, definitions: Vec<Definition>) {
        self.schema_records.push(offset);
        self.walk.take_if(|walk| definitions.into_iter().try_for_each(|one| walk.define(one)).is_none());
    }

    /// Must see every block, in the order of the file.
    pub fn block(&mut self, thread: u32, position: u64, bytes: &[u8]) {
        self.walk.take_if(|walk| walk.block(thread, position, bytes).is_none());
    }

    /// From now on [`Self::append`] ends the file with its totals, and no Index record is written.
    pub fn close(&mut self) {
        self.is_closed = true;
    }

    pub fn is_closed(&self) -> bool {
        self.is_closed
    }

    /// The calls in the blocks so far.
    pub fn calls(&self) -> u64 {
        self.walk.as_ref().map_or(0, |walk| walk.totals_now(self.ns_per_tick).calls)
    }

    pub fn has_records(&self) -> bool {
        self.latest != 0
    }

    /// Adds a watermark and the Index records that are due to the batch, and appends it.
    /// `uploads` is how many Upload and Repeat records come before it.
    pub fn watermark(&mut self, batch: &mut Batch, file: &mut OutputFile, time: u64, uploads: u64) -> io::Result<()> {
        let (offset, latest) = (file.offset_after(batch), self.latest);
        batch.add(RecordKind::Watermark, 0, time, &[]);
        if let Some(mut walk) = self.walk.take() {
            for found in walk.pass(time) {
                match found {
                    Found::Note(thread, note) => walk.totals.add_note(thread, note),
                    Found::Event(_) if self.is_closed => {}
                    Found::Event(event) => self.log(event, batch, file),
                }
            }
            if !self.is_closed {
                self.settle(&walk, batch, file);
                // A reader that starts here must not need an earlier upload, or an earlier watermark.
                if walk.uploads == uploads && walk.watermark == time {
                    self.propose(&mut walk, offset);
                }
            }
            self.walk = Some(walk);
        }
        self.append(batch, file)?;
        if self.latest == latest { Ok(()) } else { file.set(Word::Index(self.latest)) }
    }

    /// Appends the batch and empties it.
    pub fn append(&self, batch: &mut Batch, file: &mut OutputFile) -> io::Result<()> {
        let totals = self.walk.as_ref().filter(|_| self.is_closed).map(|walk| walk.totals_now(self.ns_per_tick));
        totals.iter().for_each(|totals| add_totals(batch, totals));
        let appended = file.append(batch.bytes());
        batch.clear();
        appended
    }

    fn log(&mut self, event: Event, batch: &mut Batch, file: &OutputFile) {
        self.weight += event.weight();
        self.part.events.push(event);
        if self.weight >= PART_WEIGHT {
            self.add_part(NO_POINT, batch, file);
        }
    }

    fn propose(&mut self, walk: &mut Walk, offset: u64) {
        if self.candidate.is_none() && walk.unindexed >= self.interval * (1 + self.points / POINTS_PER_STEP) {
            self.candidate = Some(Candidate { point: walk.mark(offset), horizon: walk.latest_time });
        }
    }

    /// Makes the candidate a seek point once every packet that began before it lies behind a watermark.
    fn settle(&mut self, walk: &Walk, batch: &mut Batch, file: &OutputFile) {
        self.candidate.iter_mut().for_each(|candidate| candidate.point.watermarks += 1);
        let is_settled = |candidate: &mut Candidate| candidate.horizon <= walk.watermark && !walk.straddles_mark();
        let Some(Candidate { mut point, .. }) = self.candidate.take_if(is_settled) else { return };
        point.landmarks = self.schema_records.iter().copied().chain(file.journal_offsets()).collect();
        point.landmarks.retain(|&offset| offset < point.offset);
        point.landmarks.sort_unstable();
        self.part.point = Some(point);
        self.points += 1;
        self.add_part(walk.totals.frames.try_into().unwrap_or(NO_POINT), batch, file);
    }

    fn add_part(&mut self, frames: u32, batch: &mut Batch, file: &OutputFile) {
        let previous = std::mem::replace(&mut self.latest, file.offset_after(batch));
        let bytes = postcard::to_stdvec(&std::mem::take(&mut self.part)).unwrap_or_default();
        batch.add(RecordKind::Index, frames, previous, &bytes);
        self.weight = 0;
    }
}

fn add_totals(batch: &mut Batch, totals: &Totals) {
    if let Some(bytes) = postcard::to_stdvec(totals).ok().filter(|bytes| bytes.len() <= limits::RECORD_BYTES) {
        let start = batch.bytes().len();
        batch.add(RecordKind::Totals, 0, 0, &bytes);
        batch.add(RecordKind::Trailer, 0, (batch.bytes().len() - start) as u64, &[]);
    }
}
