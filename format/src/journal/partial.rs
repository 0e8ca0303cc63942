//! A capture that leaves frames out. The background thread merges the slots as a reader would and shows every packet
//! to a [`State`], whether or not it goes to the file, so that a snapshot can be taken at any watermark.

use super::slots::Undrained;
use super::{Journal, lock};
use crate::copy::{self, CopyError};
use crate::file::output::OutputFile;
use crate::file::packet::{Fragment, Tag};
use crate::file::record::{Batch, RecordKind};
use crate::file::ring::{Cut, Reference};
use crate::note::Note;
use crate::schema::Definition;
use crate::snapshot::{PIECE_BYTES, Reason, Sink};
use crate::state::State;
use crate::{Damage, Reader, Writer};
use foldhash::HashMap;
use std::io;
use std::ops::RangeInclusive;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Instant;
use xxhash_rust::xxh3::xxh3_128_with_seed;

/// What a capture keeps.
#[derive(Clone, Copy, Debug)]
pub struct Keeping {
    /// Why it keeps nothing at first, if so.
    pub gap: Option<Reason>,
    /// At least this many of the latest frames.
    pub last: Option<u64>,
    pub max_bytes: u64,
    pub drops_oldest: bool,
}

/// The records of a snapshot, by the key of a piece and by the hash of their bytes.
#[derive(Default)]
struct Stored {
    by_key: HashMap<[u64; 2], Option<(u128, Reference)>>,
    by_hash: HashMap<u128, Reference>,
}

pub(super) struct Partial {
    keeping: Keeping,
    reader: Reader,
    state: State,
    /// The latest snapshot, which the ring never drops by itself.
    previous: Stored,
}

impl Partial {
    pub fn new(keeping: Keeping, reader: Reader) -> Self {
        Self { keeping, reader, state: State::default(), previous: Stored::default() }
    }

    pub fn calls(&self) -> u64 {
        self.state.calls
    }

    pub fn define(&mut self, definitions: &[Definition]) {
        self.reader.feed_definitions(definitions);
    }

    pub fn feed(&mut self, part: &Undrained) -> Result<(), Damage> {
        self.reader.feed(part.thread(), part.position(), part.bytes())
    }

    /// Replaces a closed ring that has nothing more to keep with a plain copy, which has no unused space.
    pub fn compact(file: &OutputFile) -> Result<(), CopyError> {
        let (path, beside) = file.paths()?;
        let mut reader = Reader::open(path).map_err(io::Error::other)?;
        let writer = Writer::create(&beside, reader.start())?;
        let copied =
            copy::whole(&mut reader, writer, &mut |_, _| {}).and_then(|()| Ok(std::fs::rename(&beside, path)?));
        copied.inspect_err(|_| drop(std::fs::remove_file(&beside)))
    }

    /// Call once the watermark is in the file.
    pub fn pass(&mut self, journal: &Journal, watermark: u64) -> Result<(), Damage> {
        self.reader.feed_watermark(watermark)?;
        while let Some(packet) = self.reader.next_packet()? {
            self.state.observe(&packet)?;
        }
        journal.attempt(|file| file.with_ring(|ring, file| ring.pass(file, self.state.frames, self.keeping.last)));
        journal.is_keeping.store(lock(&journal.file).ring.as_ref().is_some_and(|ring| ring.gap.is_none()), Relaxed);
        Ok(())
    }
}

/// What a partial trace holds.
#[derive(Clone, Debug, Default)]
pub struct Holding {
    pub frames: Vec<RangeInclusive<u64>>,
    pub gap: Option<Reason>,
    /// The frames of the run as of the latest watermark.
    pub passed: u64,
    /// The bytes of calls since the latest snapshot.
    pub latest_bytes: u64,
}

/// A moment at which every finished packet has been merged, and no more will be.
pub struct Moment<'a> {
    journal: &'a Journal,
    partial: &'a mut Partial,
}

impl Journal {
    /// Whether the trace has the calls that are being made now. One that leaves no frames out always does.
    #[inline]
    pub fn is_keeping(&self) -> bool {
        self.is_keeping.load(Relaxed)
    }

    /// `None` unless the capture leaves frames out.
    pub fn holding(&self) -> Option<Holding> {
        let file = lock(&self.file);
        let (ring, mut frames) = (file.ring.as_ref()?, Vec::<RangeInclusive<u64>>::new());
        for range in ring.frames().filter(|range| !range.is_empty()) {
            let earlier = frames.pop_if(|earlier| *earlier.end() == range.start);
            frames.push(earlier.map_or(range.start + 1, |earlier| *earlier.start())..=range.end);
        }
        Some(Holding { frames, gap: ring.gap, passed: ring.passed, latest_bytes: ring.latest_bytes() })
    }

    /// Looks at the state as of the latest watermark, unless the background thread is busy with it.
    pub fn glance<T>(&self, look: impl FnOnce(&State) -> T) -> Option<T> {
        self.drain.try_lock().ok()?.partial.as_ref().map(|partial| look(&partial.state))
    }

    /// `None` unless the capture leaves frames out, and is going on. `work` must write no packet.
    pub fn at_moment<T>(&self, work: impl FnOnce(&mut Moment) -> T) -> Option<T> {
        let drain = &mut *lock(&self.drain);
        self.drain_locked(drain, true);
        let partial = drain.partial.as_mut().filter(|_| self.is_recording())?;
        Some(work(&mut Moment { journal: self, partial }))
    }
}

impl Moment<'_> {
    pub fn state(&self) -> &State {
        &self.partial.state
    }

    /// Keeps nothing more until the next snapshot.
    pub fn stop(&mut self, reason: Reason) {
        self.journal.is_keeping.store(false, Relaxed);
        self.journal.attempt(|file| file.with_ring(|ring, file| ring.stop(file, reason)));
    }

    /// The same, and forgets what has been kept.
    pub fn clear(&mut self, reason: Reason) {
        self.journal.is_keeping.store(false, Relaxed);
        self.partial.previous = Stored::default();
        self.journal.attempt(|file| file.with_ring(|ring, file| ring.clear(file, reason)));
    }

    /// Stores the snapshot that `take` writes, and keeps all that follows. With `changes_only`, contents that cannot
    /// have changed since the snapshot before are not read again. The program has been waiting since `paused`.
    ///
    /// No thread may write a Memory packet meanwhile. After an error the trace is as it was.
    pub fn snapshot<E: From<io::Error>>(
        &mut self,
        changes_only: bool,
        paused: Instant,
        take: impl FnOnce(&State, &mut dyn Sink) -> Result<(), E>,
    ) -> Result<(), E> {
        let (journal, Partial { reader, state, previous, .. }) = (self.journal, &mut *self.partial);
        let gap = journal.holding().and_then(|holding| holding.gap);
        // Memory packets are not even written during a gap.
        if gap.is_some() || !changes_only {
            previous.by_key.clear();
        }
        let mut threads: HashMap<_, _> = lock(&journal.slots).drained_positions().collect();
        threads.extend(reader.positions());
        state.retain_threads(|thread| threads.contains_key(&thread));
        let (batch, stored, records, bytes) =
            (Batch::new(journal.compression), Stored::default(), Vec::new(), Vec::new());
        let mut sink = RingSink { journal, batch, previous, stored, records, thread: 0, bytes };
        let write = || {
            let start =
                Note::Snapshot { frames: state.frames, calls: state.calls, reason: gap.unwrap_or(Reason::Oldest) };
            sink.packet(0, Tag::CUT, &start.to_bytes())?;
            sink.flush()?;
            take(state, &mut sink)?;
            sink.flush()?;
            sink.packet(0, Tag::NOTE, &Note::SnapshotEnd { pause_ns: paused.elapsed().as_nanos() as u64 }.to_bytes())?;
            reader.carry(|thread, fragments| sink.fragments(thread, &[fragments]))?;
            sink.flush()?;
            let (time, threads, records) = (reader.watermark(), threads.into_iter().collect(), sink.records.clone());
            let cut = Cut { time, threads, records, ..Cut::default() };
            Ok(lock(&journal.file).with_ring(|ring, file| ring.cut(file, cut, state.frames))?)
        };
        let outcome: Result<(), E> = { write }();
        let RingSink { stored, records, .. } = sink;
        if outcome.is_ok() {
            *previous = stored;
            state.forget_changes();
            journal.is_keeping.store(true, Relaxed);
        } else {
            lock(&journal.file).ring.iter_mut().for_each(|ring| ring.release(&records));
        }
        outcome
    }
}

/// Stores packets in Carried records, and refers to those that the snapshot before has too.
struct RingSink<'a> {
    journal: &'a Journal,
    batch: Batch,
    previous: &'a Stored,
    stored: Stored,
    records: Vec<Reference>,
    /// The record in progress.
    thread: u32,
    bytes: Vec<u8>,
}

impl RingSink<'_> {
    fn fragments(&mut self, thread: u32, parts: &[&[u8]]) -> io::Result<()> {
        if thread != self.thread || self.bytes.len() as u64 >= 2 * PIECE_BYTES {
            self.flush()?;
        }
        self.thread = thread;
        parts.iter().for_each(|part| self.bytes.extend_from_slice(part));
        Ok(())
    }

    fn refer(&mut self, hash: u128, record: Reference) {
        self.stored.by_hash.insert(hash, record);
        self.records.push(record);
    }

    fn share(&mut self, hash: u128, record: Reference) {
        lock(&self.journal.file).ring.iter_mut().for_each(|ring| ring.share(record));
        self.refer(hash, record);
    }

    fn flush(&mut self) -> io::Result<Option<(u128, Reference)>> {
        if self.bytes.is_empty() {
            return Ok(None);
        }
        let hash = xxh3_128_with_seed(&self.bytes, self.thread.into());
        if let Some(&record) = self.previous.by_hash.get(&hash) {
            self.share(hash, record);
        } else {
            self.batch.clear();
            self.batch.add(RecordKind::Carried, self.thread, 0, &self.bytes);
            let record = lock(&self.journal.file).with_ring(|ring, file| ring.store(file, self.batch.bytes()))?;
            self.refer(hash, record);
        }
        self.bytes.clear();
        Ok(self.records.last().map(|&record| (hash, record)))
    }
}

impl Sink for RingSink<'_> {
    fn packet(&mut self, thread: u32, tag: Tag, payload: &[u8]) -> io::Result<()> {
        Fragment::split(tag, 0, payload, false).try_for_each(|(header, part)| self.fragments(thread, &[&header, part]))
    }

    fn piece(&mut self, key: [u64; 2], tag: Tag, payload: &[u8]) -> io::Result<()> {
        self.flush()?;
        self.thread = 0;
        if !payload.is_empty() {
            Fragment::append(&mut self.bytes, tag, payload);
        }
        let record = self.flush()?;
        self.stored.by_key.insert(key, record);
        Ok(())
    }

    fn has(&self, key: [u64; 2]) -> bool {
        self.previous.by_key.contains_key(&key)
    }

    fn repeat(&mut self, key: [u64; 2]) -> io::Result<()> {
        self.flush()?;
        let record = *self.previous.by_key.get(&key).ok_or(io::ErrorKind::NotFound)?;
        record.into_iter().for_each(|(hash, record)| self.share(hash, record));
        self.stored.by_key.insert(key, record);
        Ok(())
    }
}
