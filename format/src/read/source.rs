//! Reads a file's records in order, checks and decompresses them, and at the end adds what the journal holds.

use crate::file::Start;
use crate::file::header::{self, Closing, Header};
use crate::file::packet::Fragment;
use crate::file::record::{self, RecordHeader, RecordKind};
use crate::file::slot::{self, SlotState};
use crate::schema::Definition;
use crate::{Damage, TraceError, limits};
use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;

pub(super) enum Bytes {
    File(File),
    Memory(Vec<u8>),
}

impl Bytes {
    /// Up to `length` bytes; fewer where the file ends.
    fn read(&self, offset: u64, length: usize) -> io::Result<Vec<u8>> {
        match self {
            Self::Memory(bytes) => Ok(bytes.iter().skip(offset as usize).take(length).copied().collect()),
            Self::File(file) => {
                let (mut bytes, mut filled) = (vec![0; length], 0);
                while filled < length {
                    match file.read_at(&mut bytes[filled..], offset + filled as u64) {
                        Ok(0) => break,
                        Ok(count) => filled += count,
                        Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
                        Err(error) => return Err(error),
                    }
                }
                bytes.truncate(filled);
                Ok(bytes)
            }
        }
    }
}

/// A stretch of one thread's stream.
pub(super) struct Chunk {
    pub thread: u32,
    pub position: u64,
    pub bytes: Vec<u8>,
    /// A journal slot may repeat what a block has given. If it ends in a torn packet, this is the address that
    /// was being read.
    pub from_journal: bool,
    pub following: u64,
}

pub(super) enum Item {
    Schema(Vec<Definition>),
    Chunk(Chunk),
    Watermark(u64),
    /// There is no more. Unless the trace is still growing, what is after the last watermark counts too.
    End {
        growing: bool,
    },
    Damage(String),
}

pub(super) struct Source {
    bytes: Bytes,
    /// `None` if it is damaged.
    pub header: Option<Header>,
    pub offset: u64,
    schema_bytes: usize,
    slots: Vec<u64>,
    /// Once the records are used up: the journal's slots that are still to give, last first.
    journal: Option<Vec<(u64, SlotState)>>,
}

impl Source {
    pub fn open(bytes: Bytes) -> Result<(Self, Start), TraceError> {
        let header = Header::parse(&bytes.read(0, header::SIZE as usize)?)?;
        let mut source =
            Self { bytes, header, offset: header::SIZE, schema_bytes: 0, slots: Vec::new(), journal: None };
        let start = source.record().and_then(|(record, raw)| {
            let start = postcard::from_bytes::<Start>(&raw).ok().filter(|_| record.kind == RecordKind::Start);
            start
                .filter(|start| start.ns_per_tick > 0.0 && start.ns_per_tick < 1e6)
                .ok_or("the first record is malformed".into())
        });
        let start = start.map_err(|what| Damage { offset: header::SIZE, after_call: 0, what })?;
        Ok((source, start))
    }

    fn exactly(&self, offset: u64, length: usize) -> Result<Vec<u8>, String> {
        let bytes = self.bytes.read(offset, length).map_err(|error| error.to_string())?;
        if bytes.len() == length { Ok(bytes) } else { Err("the file is cut short".into()) }
    }

    fn record(&mut self) -> Result<(RecordHeader, Vec<u8>), String> {
        let bytes: [u8; record::HEADER_SIZE] =
            self.exactly(self.offset, record::HEADER_SIZE)?.try_into().unwrap_or_default();
        let record = RecordHeader::parse(&bytes).ok_or("a record's header is malformed")?;
        let payload_at = self.offset + record::HEADER_SIZE as u64;
        let covered = if record.kind == RecordKind::Journal { 0 } else { record.stored_size as usize };
        let stored = self.exactly(payload_at, covered)?;
        if record::checksum(&bytes, &stored) != bytes[24..] {
            return Err("a record's checksum is wrong".into());
        }
        let raw = record.decompress(stored).ok_or("a record does not decompress")?;
        let end = payload_at + u64::from(record.stored_size);
        if record.kind == RecordKind::Journal {
            self.exactly(end - 1, 1)?;
            let starts = (slot::first_at(self.offset)..end).step_by(slot::SIZE);
            self.slots.extend(starts.filter(|start| start + slot::SIZE as u64 <= end));
        }
        self.offset = end;
        Ok((record, raw))
    }

    /// The next item, and the place in the file that it came from. `End` and `Damage` are the last.
    pub fn next(&mut self) -> (u64, Item) {
        let offset = self.offset;
        (offset, self.item().unwrap_or_else(Item::Damage))
    }

    fn item(&mut self) -> Result<Item, String> {
        while self.header.is_none_or(|header| self.offset < header.length) {
            let (record, raw) = self
                .record()
                .map_err(|what| if self.header.is_some() { what } else { "the file header is damaged".into() })?;
            match record.kind {
                RecordKind::Start => return Err("a second start record".into()),
                RecordKind::Journal => {}
                RecordKind::Watermark => return Ok(Item::Watermark(record.position)),
                RecordKind::Block => {
                    let RecordHeader { thread, position, .. } = record;
                    return Ok(Item::Chunk(Chunk { thread, position, bytes: raw, from_journal: false, following: 0 }));
                }
                RecordKind::Schema => {
                    self.schema_bytes += raw.len();
                    let definitions =
                        (self.schema_bytes <= limits::SCHEMA_BYTES).then(|| postcard::from_bytes(&raw).ok());
                    return Ok(Item::Schema(definitions.flatten().ok_or("the schema is malformed or too large")?));
                }
            }
        }
        if self.header.is_some_and(|header| header.closing == Closing::Closed) {
            return Ok(Item::End { growing: false });
        }
        self.journal_item()
    }

    fn slot_states(&self) -> Result<Vec<(u64, SlotState)>, String> {
        let state =
            |&at| Ok((at, SlotState::parse(&self.exactly(at, slot::HEADER_SIZE)?.try_into().unwrap_or([0; _]))));
        self.slots.iter().map(state).collect()
    }

    fn has_grown(&self) -> Result<bool, String> {
        let now = Header::parse(&self.exactly(0, header::SIZE as usize)?).ok().flatten();
        Ok(now.map(|header| header.length) != self.header.map(|header| header.length))
    }

    /// A slot is freed only after the file has grown, so the journal of a file that has not is sound.
    fn journal_item(&mut self) -> Result<Item, String> {
        if self.journal.is_none() {
            let mut states = self.slot_states()?;
            // The same cursors twice running are one moment of all threads.
            if states != self.slot_states()? {
                return Ok(Item::End { growing: true });
            }
            states.retain(|(_, state)| state.thread != 0);
            states.sort_by_key(|(_, state)| std::cmp::Reverse((state.thread, state.position)));
            self.journal = Some(states);
        }
        let next = self.journal.as_mut().and_then(Vec::pop);
        let chunk = next.map(|(at, state)| self.slot_chunk(at, state));
        if self.has_grown()? {
            return Ok(Item::End { growing: true });
        }
        chunk.map_or(Ok(Item::End { growing: false }), |chunk| chunk.map(Item::Chunk))
    }

    fn slot_chunk(&self, at: u64, state: SlotState) -> Result<Chunk, String> {
        let SlotState { thread, committed, partial, position, following } = state;
        let is_torn = partial >= committed + Fragment::SIZE;
        let length = if is_torn { partial } else { committed };
        if length > slot::CAPACITY {
            return Err("a journal slot is malformed".into());
        }
        let mut bytes = self.exactly(at + slot::HEADER_SIZE as u64, length)?;
        if let Some(fragment) = Fragment::parse(&bytes[committed..]) {
            let length = (partial - committed - Fragment::SIZE) as u16;
            bytes[committed..][..Fragment::SIZE].copy_from_slice(&Fragment { length, more: true, ..fragment }.encode());
        }
        Ok(Chunk { thread, position, bytes, from_journal: true, following })
    }
}
