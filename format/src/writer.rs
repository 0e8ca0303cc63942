//! Writes a trace from packets that are already in order, for tools that make one trace out of another.

use crate::file::Start;
use crate::file::header::{Closing, Exit, Word};
use crate::file::output::OutputFile;
use crate::file::packet::{Fragment, Tag};
use crate::file::record::{Batch, RecordKind};
use crate::index::Indexer;
use crate::schema::Definition;
use std::collections::BTreeMap;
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
}

impl Writer {
    /// Makes a new file; it never replaces one.
    pub fn create(path: &Path, start: &Start) -> io::Result<Self> {
        let file = OutputFile::create(path, &Start { ns_per_tick: 1.0, ..start.clone() })?;
        Ok(Self {
            file,
            batch: Batch::new(start.compression),
            indexer: Indexer::new(1.0),
            threads: BTreeMap::new(),
            time: 0,
            since_watermark: 0,
        })
    }

    /// Puts seek points at the watermarks that are this many bytes of packets apart, instead of 16 MiB.
    pub fn set_seek_interval(&mut self, bytes: u32) {
        self.indexer.interval = bytes.into();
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
        let mut step = u16::try_from(self.time - stream.time).unwrap_or_else(|_| {
            stream.bytes.extend(Fragment::clock(self.time));
            0
        });
        stream.time = self.time;
        let mut rest = payload;
        loop {
            let (part, after) = rest.split_at(rest.len().min(u16::MAX.into()));
            let more = torn || !after.is_empty();
            stream.bytes.extend(Fragment { length: part.len() as u16, tag, more, step }.encode());
            stream.bytes.extend_from_slice(part);
            if stream.bytes.len() >= BLOCK_BYTES {
                stream.flush(thread, &mut self.indexer, &mut self.batch);
            }
            (rest, step) = (after, 0);
            if rest.is_empty() {
                break;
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
        self.file.set(Word::Exit(exit))?;
        self.file.set(Word::Closing(closing))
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
