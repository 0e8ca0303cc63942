//! Writes a trace from packets that are already in order, for tools that make one trace out of another.

use crate::Packet;
use crate::file::Start;
use crate::file::header::{Closing, Exit, Word};
use crate::file::output::OutputFile;
use crate::file::packet::{Fragment, Tag};
use crate::file::record::{Batch, RecordKind};
use crate::file::slot::SlotState;
use crate::index::Indexer;
use crate::schema::{Definition, Schema};
use crate::snapshot::Sink;
use foldhash::HashSet;
use std::collections::BTreeMap;
use std::fs::File;
use std::io;
use std::path::Path;

const BLOCK_BYTES: usize = 256 << 10;

#[derive(Default)]
struct Thread {
    /// The bytes that are not in a block yet, and their place in the stream.
    bytes: Vec<u8>,
    position: u64,
    time: u64,
}

pub struct Writer {
    file: OutputFile,
    batch: Batch,
    indexer: Indexer,
    threads: BTreeMap<u32, Thread>,
    time: u64,
    since_watermark: usize,
    /// What [`Self::define_all`] has defined.
    defined: HashSet<(u8, i32)>,
    /// The address at which each torn call's Input stops.
    torn: Vec<(u32, u64)>,
}

impl Writer {
    /// Makes a new file; it never replaces one.
    pub fn create(path: &Path, start: &Start) -> io::Result<Self> {
        Self::new(start, |start| OutputFile::create(path, start))
    }

    /// Starts a trace in an empty file.
    pub fn start_in(file: File, start: &Start) -> io::Result<Self> {
        Self::new(start, |start| OutputFile::start_in(file, start))
    }

    fn new(start: &Start, open: impl FnOnce(&Start) -> io::Result<OutputFile>) -> io::Result<Self> {
        Ok(Self {
            file: open(&Start { ns_per_tick: 1.0, is_ring: false, ..start.clone() })?,
            batch: Batch::new(start.compression),
            indexer: Indexer::new(1.0),
            threads: BTreeMap::new(),
            time: 0,
            since_watermark: 0,
            defined: HashSet::default(),
            torn: Vec::new(),
        })
    }

    /// Compresses at this level, instead of the fastest.
    pub fn at_level(self, level: i32) -> Self {
        Self { batch: self.batch.at_level(level), ..self }
    }

    /// The size of the file as of the latest watermark.
    pub fn size(&self) -> u64 {
        self.file.length()
    }

    /// Defines what a growing schema has gained since the last time.
    pub fn define_all(&mut self, schema: &Schema) {
        if schema.size() > self.defined.len() {
            let mut definitions = schema.definitions();
            definitions.retain(|definition| {
                self.defined.insert(match *definition {
                    Definition::Handle(kind, _) => (0, kind),
                    Definition::Enum(id, _) => (1, id.into()),
                    Definition::Struct(id, _) => (2, id.into()),
                    Definition::Command(id, _) => (3, id.into()),
                })
            });
            self.define(&definitions);
        }
    }

    /// Adds another trace's packet, with this tag.
    pub fn copy(&mut self, packet: &Packet, tag: Tag) -> io::Result<()> {
        self.torn.extend(packet.torn.map(|address| (packet.thread, address)));
        self.packet(packet.thread, tag, packet.time_ns, packet.payload, packet.torn.is_some())
    }

    pub fn define(&mut self, definitions: &[Definition]) {
        for group in definitions.chunks(256) {
            self.indexer.define(self.file.offset_after(&self.batch), group.to_vec());
            self.batch.add_serialized(RecordKind::Schema, &group);
        }
    }

    /// Adds a packet after all earlier ones, moving its time on if need be. A `torn` one must be its thread's last.
    pub fn packet(&mut self, thread: u32, tag: Tag, time_ns: u64, payload: &[u8], torn: bool) -> io::Result<()> {
        self.time = time_ns.max(self.time + 1);
        let stream = self.threads.entry(thread).or_default();
        let step = u16::try_from(self.time - stream.time).unwrap_or_else(|_| {
            stream.bytes.extend(Fragment::clock(self.time));
            0
        });
        stream.time = self.time;
        for (header, part) in Fragment::split(tag, step, payload, torn) {
            stream.bytes.extend(header);
            stream.bytes.extend_from_slice(part);
            if stream.bytes.len() >= BLOCK_BYTES {
                stream.flush(thread, &mut self.indexer, &mut self.batch);
            }
        }
        self.since_watermark += payload.len() + Fragment::SIZE;
        if self.since_watermark >= 8 * BLOCK_BYTES { self.watermark() } else { Ok(()) }
    }

    /// Makes all packets so far safe from damage that comes later in the file.
    pub fn watermark(&mut self) -> io::Result<()> {
        self.threads.iter_mut().for_each(|(&thread, stream)| stream.flush(thread, &mut self.indexer, &mut self.batch));
        self.since_watermark = 0;
        self.indexer.watermark(&mut self.batch, &mut self.file, self.time, 0)
    }

    pub fn finish(mut self, closing: Closing, exit: Option<Exit>) -> io::Result<()> {
        if closing == Closing::Closed {
            self.indexer.close();
        }
        self.watermark()?;
        // Only a journal slot has such an address.
        for &(thread, following) in self.torn.iter().filter(|_| closing != Closing::Closed) {
            let position = self.threads[&thread].position;
            self.file.add_slot(SlotState { thread, committed: 0, partial: 0, position, following }, &[])?;
        }
        self.file.set(Word::Exit(exit))?;
        self.file.set(Word::Closing(closing))
    }
}

/// A snapshot takes no time.
impl Sink for Writer {
    fn packet(&mut self, thread: u32, tag: Tag, payload: &[u8]) -> io::Result<()> {
        self.packet(thread, tag, 0, payload, false)
    }
}

impl Thread {
    fn flush(&mut self, thread: u32, indexer: &mut Indexer, batch: &mut Batch) {
        if !self.bytes.is_empty() {
            batch.add(RecordKind::Block, thread, self.position, &self.bytes);
            indexer.block(thread, self.position, &self.bytes);
            self.position += std::mem::take(&mut self.bytes).len() as u64;
        }
    }
}
