//! Reads a file's records in order, checks and decompresses them, and at the end adds what the journal holds.

use super::ring::Tour;
use crate::file::Start;
use crate::file::header::{self, Closing, Header};
use crate::file::packet::Fragment;
use crate::file::record::{self, RecordHeader, RecordKind};
use crate::file::slot::{self, SlotState};
use crate::journal::UPLOAD_BYTES;
use crate::memory::LONGEST_START;
use crate::schema::Definition;
use crate::{Damage, TraceError, limits};
use std::fs::File;
use std::io;
use std::ops::{Deref, Range};
use std::os::unix::fs::FileExt;
use std::sync::Arc;

pub(crate) enum Bytes {
    File(File),
    Memory(Vec<u8>),
}

impl Bytes {
    fn size(&self) -> io::Result<u64> {
        match self {
            Self::File(file) => Ok(file.metadata()?.len()),
            Self::Memory(all) => Ok(all.len() as u64),
        }
    }

    /// Up to `length` bytes; fewer where the file ends.
    fn read(&self, offset: u64, length: usize) -> io::Result<Vec<u8>> {
        let mut bytes = vec![0; length];
        let filled = self.fill(offset, &mut bytes)?;
        bytes.truncate(filled);
        Ok(bytes)
    }

    /// Gives how many bytes there were.
    fn fill(&self, offset: u64, bytes: &mut [u8]) -> io::Result<usize> {
        let mut filled = 0;
        while filled < bytes.len() {
            let (at, rest) = (offset.saturating_add(filled as u64), &mut bytes[filled..]);
            let count = match self {
                Self::Memory(all) => io::Read::read(&mut all.get(at as usize..).unwrap_or_default(), rest),
                Self::File(file) => file.read_at(rest, at),
            };
            match count {
                Ok(0) => break,
                Ok(count) => filled += count,
                Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
                Err(error) => return Err(error),
            }
        }
        Ok(filled)
    }
}

/// Buffers that the reader is done with, for the source to fill again. Fresh ones would cost a fault for each page.
#[derive(Clone)]
pub(crate) struct Spares(crossbeam_channel::Sender<Vec<u8>>, crossbeam_channel::Receiver<Vec<u8>>);

impl Spares {
    const MOST: usize = 192;
    const LARGEST: usize = 160 << 10;

    pub fn new() -> Self {
        let (sender, receiver) = crossbeam_channel::bounded(Self::MOST);
        Self(sender, receiver)
    }

    pub fn give(&self, buffer: Vec<u8>) {
        if (Self::LARGEST / 4..=Self::LARGEST).contains(&buffer.capacity()) {
            let _ = self.0.try_send(buffer);
        }
    }

    pub fn copy_of(&self, bytes: &[u8]) -> Vec<u8> {
        let mut buffer = self.take(bytes.len());
        buffer.copy_from_slice(bytes);
        buffer
    }

    fn take(&self, length: usize) -> Vec<u8> {
        let mut buffer = (length >= Self::LARGEST / 4).then(|| self.1.try_recv().ok()).flatten().unwrap_or_default();
        buffer.reserve_exact(length.saturating_sub(buffer.len()));
        buffer.resize(length, 0);
        buffer
    }
}

/// A chunk that goes back to the spares when the lane and every [`Stretch`] of it are done with it.
pub(super) struct Shared(pub Vec<u8>, pub Spares);

impl Drop for Shared {
    fn drop(&mut self) {
        self.1.give(std::mem::take(&mut self.0));
    }
}

impl Deref for Shared {
    type Target = [u8];

    #[inline]
    fn deref(&self) -> &[u8] {
        &self.0
    }
}

/// Part of a thread's stream that another thread can read without a copy. It keeps its whole block in memory.
#[derive(Clone)]
pub struct Stretch(pub(super) Arc<Shared>, pub(super) Range<usize>);

impl Deref for Stretch {
    type Target = [u8];

    #[inline]
    fn deref(&self) -> &[u8] {
        &self.0[self.1.clone()]
    }
}

/// A stretch of one thread's stream.
#[derive(Clone)]
pub(crate) struct Chunk {
    pub thread: u32,
    pub position: u64,
    pub bytes: Vec<u8>,
    /// A journal slot may repeat what a block has given. If it ends in a torn packet, this is the address that
    /// was being read.
    pub from_journal: bool,
    pub following: u64,
}

#[derive(Clone)]
pub(crate) enum Item {
    Schema(Vec<Definition>),
    Chunk(Chunk),
    /// A thread, and the bytes of its next upload, after room for the start of their packet.
    Upload(u32, Vec<u8>),
    Watermark(u64),
    /// All that has not been merged is dropped, and these threads go on from these positions after this tick.
    Cut {
        time: u64,
        threads: Vec<(u32, u64)>,
    },
    /// A thread, and fragments of a snapshot.
    Carried(u32, Vec<u8>),
    /// There is no more. Unless the trace is still growing, what is after the last watermark counts too.
    End {
        growing: bool,
    },
    Damage(String),
}

/// A record whose checksum is right.
pub(crate) struct Packed {
    pub record: RecordHeader,
    pub checksum: [u8; 8],
    stored: Vec<u8>,
}

impl Packed {
    /// The larger of its two sizes.
    pub fn size(&self) -> usize {
        self.stored.len().max(self.record.raw_size as usize)
    }

    /// The raw bytes of an upload follow room for the start of their packet.
    fn unpack(self, spares: &Spares) -> Result<(RecordHeader, Vec<u8>), String> {
        let Self { record, stored, .. } = self;
        let room = if record.kind == RecordKind::Upload { LONGEST_START } else { 0 };
        let mut raw = spares.take(room + record.raw_size as usize);
        record.decompress(&stored, &mut raw[room..]).ok_or("a record does not decompress")?;
        spares.give(stored);
        Ok((record, raw))
    }
}

/// An item, or a block or upload that any thread can turn into one.
pub(crate) enum Fetched {
    Ready(Item),
    Packed(Packed),
}

impl Fetched {
    pub fn unpack(self, spares: &Spares) -> Item {
        let packed = match self {
            Self::Ready(item) => return item,
            Self::Packed(packed) => packed,
        };
        match packed.unpack(spares) {
            Ok((RecordHeader { kind: RecordKind::Upload, thread, .. }, bytes)) => Item::Upload(thread, bytes),
            Ok((RecordHeader { kind: RecordKind::Carried, thread, .. }, bytes)) => Item::Carried(thread, bytes),
            Ok((RecordHeader { thread, position, .. }, bytes)) => {
                Item::Chunk(Chunk { thread, position, bytes, from_journal: false, following: 0 })
            }
            Err(what) => Item::Damage(what),
        }
    }
}

pub(crate) struct Source {
    bytes: Bytes,
    /// `None` if it is damaged.
    pub header: Option<Header>,
    pub offset: u64,
    schema_bytes: usize,
    slots: Vec<u64>,
    journal_records: Vec<Range<u64>>,
    pub spares: Spares,
    /// Once the records are used up: the journal's slots that are still to give, last first.
    journal: Option<Vec<(u64, SlotState)>>,
    /// Where the records end; for a ring, the size of the file.
    pub size: u64,
    tour: Option<Tour>,
}

impl Source {
    pub fn open(bytes: Bytes) -> Result<(Self, Start), TraceError> {
        let header = Header::parse(&bytes.read(0, header::SIZE as usize)?)?;
        let mut source = Self {
            bytes,
            header,
            offset: header::SIZE,
            schema_bytes: 0,
            slots: Vec::new(),
            journal_records: Vec::new(),
            spares: Spares::new(),
            journal: None,
            size: header.map_or(0, |header| header.length),
            tour: None,
        };
        let start = source.record().and_then(|(record, raw)| {
            let start = postcard::from_bytes::<Start>(&raw).ok().filter(|_| record.kind == RecordKind::Start);
            start
                .filter(|start| start.ns_per_tick > 0.0 && start.ns_per_tick < 1e6)
                .ok_or("the first record is malformed".into())
        });
        let start = start.map_err(|what| Damage { offset: header::SIZE, after_call: 0, what })?;
        if start.is_ring {
            source.size = source.bytes.size()?;
            source.tour = Some(Tour::new(source.size));
            source.offset = header.map(|header| header.index).filter(|&first| first != 0).unwrap_or(source.offset);
        }
        Ok((source, start))
    }

    fn exactly(&self, offset: u64, length: usize) -> Result<Vec<u8>, String> {
        let bytes = self.bytes.read(offset, length).map_err(|error| error.to_string())?;
        if bytes.len() == length { Ok(bytes) } else { Err("the file is cut short".into()) }
    }

    /// The header of the record at this offset, which only the whole record's checksum could vouch for.
    pub fn unchecked_header(&self, offset: u64) -> Option<RecordHeader> {
        RecordHeader::parse(self.exactly(offset, record::HEADER_SIZE).ok()?.first_chunk()?)
    }

    /// Goes on at this offset, if that is ahead and within the records.
    pub fn skip_to(&mut self, offset: u64) -> Option<()> {
        (self.offset..self.header?.length).contains(&offset).then(|| self.offset = offset)
    }

    /// Goes back to the offset of the second record.
    pub fn rewind(&mut self, offset: u64) {
        (self.offset, self.schema_bytes, self.slots, self.journal_records) = (offset, 0, Vec::new(), Vec::new());
    }

    /// The offset of the next record as a Repeat would give it.
    pub fn place(&self) -> u64 {
        self.offset - self.journal_records.iter().map(|range| range.end - range.start).sum::<u64>()
    }

    pub fn packed_at(&self, offset: u64) -> Result<Packed, String> {
        let bytes: [u8; record::HEADER_SIZE] =
            self.exactly(offset, record::HEADER_SIZE)?.try_into().unwrap_or_default();
        let record = RecordHeader::parse(&bytes).ok_or("a record's header is malformed")?;
        let covered = if record.kind == RecordKind::Journal { 0 } else { record.stored_size as usize };
        let mut stored = self.spares.take(covered);
        let filled = self.bytes.fill(offset + record::HEADER_SIZE as u64, &mut stored);
        if filled.map_err(|error| error.to_string())? < covered {
            return Err("the file is cut short".into());
        }
        let checksum = record::checksum(&bytes, &stored);
        if checksum != bytes[24..] {
            return Err("a record's checksum is wrong".into());
        }
        Ok(Packed { record, checksum, stored })
    }

    /// A record and its raw bytes. Those of an upload follow room for the start of their packet.
    pub fn record_at(&self, offset: u64) -> Result<(RecordHeader, Vec<u8>), String> {
        self.packed_at(offset)?.unpack(&self.spares)
    }

    fn next_packed(&mut self) -> Result<Packed, String> {
        let packed = self.packed_at(self.offset)?;
        let end = self.offset + record::HEADER_SIZE as u64 + u64::from(packed.record.stored_size);
        if packed.record.kind == RecordKind::Journal {
            self.exactly(end - 1, 1)?;
            let starts = (slot::first_at(self.offset)..end).step_by(slot::SIZE);
            self.slots.extend(starts.filter(|start| start + slot::SIZE as u64 <= end));
            self.journal_records.push(self.offset..end);
        }
        self.offset = end;
        Ok(packed)
    }

    pub fn record(&mut self) -> Result<(RecordHeader, Vec<u8>), String> {
        self.next_packed()?.unpack(&self.spares)
    }

    /// The upload at `place`, as one of this thread's.
    fn repeated(&self, place: u64, thread: u32) -> Result<Packed, String> {
        let past = |offset: u64, journal: &Range<u64>| {
            if journal.start <= offset { offset.saturating_add(journal.end - journal.start) } else { offset }
        };
        let offset = self.journal_records.iter().fold(place, past);
        match (offset < self.offset).then(|| self.packed_at(offset)).transpose()? {
            Some(Packed { record, checksum, stored })
                if record.kind == RecordKind::Upload && record.raw_size as usize <= UPLOAD_BYTES =>
            {
                Ok(Packed { record: RecordHeader { thread, ..record }, checksum, stored })
            }
            _ => Err("a repeated upload refers to no upload".into()),
        }
    }

    /// The next item, and the place in the file that it came from. `End` and `Damage` are the last.
    pub fn next(&mut self) -> (u64, Item) {
        let (offset, fetched) = self.fetch();
        (offset, fetched.unpack(&self.spares))
    }

    /// The same, with most of the work left to do.
    pub fn fetch(&mut self) -> (u64, Fetched) {
        let offset = self.offset;
        (offset, self.fetch_item().unwrap_or_else(|what| Fetched::Ready(Item::Damage(what))))
    }

    pub fn definitions(&mut self, raw: &[u8]) -> Result<Vec<Definition>, String> {
        self.schema_bytes += raw.len();
        let definitions = (self.schema_bytes <= limits::SCHEMA_BYTES).then(|| postcard::from_bytes(raw).ok());
        Ok(definitions.flatten().ok_or("the schema is malformed or too large")?)
    }

    /// Reads one record, and gives its item if it is one.
    pub fn next_record(&mut self) -> Result<Option<Fetched>, String> {
        let packed = self
            .next_packed()
            .map_err(|what| if self.header.is_some() { what } else { "the file header is damaged".into() })?;
        let RecordHeader { kind, thread, position, .. } = packed.record;
        Ok(Some(match kind {
            RecordKind::Start => return Err("a second start record".into()),
            RecordKind::Jump | RecordKind::Link | RecordKind::Cut | RecordKind::Carried | RecordKind::Gap => {
                return Err("a record of a ring is out of place".into());
            }
            RecordKind::Journal | RecordKind::Index | RecordKind::Totals | RecordKind::Trailer => return Ok(None),
            RecordKind::Block | RecordKind::Upload => Fetched::Packed(packed),
            RecordKind::Repeat => Fetched::Packed(self.repeated(position, thread)?),
            RecordKind::Watermark => Fetched::Ready(Item::Watermark(position)),
            RecordKind::Schema => Fetched::Ready(Item::Schema(self.definitions(&packed.unpack(&self.spares)?.1)?)),
        }))
    }

    fn fetch_item(&mut self) -> Result<Fetched, String> {
        if let Some(mut tour) = self.tour.take() {
            let (fetched, is_keeping) = (tour.next(self), tour.is_keeping());
            self.tour = Some(tour);
            if let Some(fetched) = fetched?.or((!is_keeping).then_some(Fetched::Ready(Item::End { growing: false }))) {
                return Ok(fetched);
            }
        }
        while self.tour.is_none() && self.header.is_none_or(|header| self.offset < header.length) {
            if let Some(fetched) = self.next_record()? {
                return Ok(fetched);
            }
        }
        if self.header.is_some_and(|header| header.closing == Closing::Closed) {
            return Ok(Fetched::Ready(Item::End { growing: false }));
        }
        self.journal_item().map(Fetched::Ready)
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
