//! Follows the chain of records in a ring, and opens the snapshot at which the trace starts or goes on after a gap.

use super::source::{Fetched, Item, Source};
use crate::file::record::{self, RecordKind};
use crate::file::ring::{Cut, Reference};
use crate::limits;
use std::collections::VecDeque;

enum Due {
    Item(Item),
    Landmark(u64),
    Carried(Reference),
}

pub(super) struct Tour {
    file_bytes: u64,
    /// How much more of the chain, and of the current snapshot, the file has room for. It ends a chain that loops.
    chain_left: u64,
    snapshot_left: u64,
    landmarks_read: usize,
    is_in_gap: bool,
    due: VecDeque<Due>,
}

impl Tour {
    pub fn new(file_bytes: u64) -> Self {
        Self {
            file_bytes,
            chain_left: file_bytes,
            snapshot_left: 0,
            landmarks_read: 0,
            is_in_gap: true,
            due: VecDeque::new(),
        }
    }

    /// Whether the journal's slots go on from the chain.
    pub fn is_keeping(&self) -> bool {
        !self.is_in_gap
    }

    /// `None` at the end of the chain.
    pub fn next(&mut self, source: &mut Source) -> Result<Option<Fetched>, String> {
        let end = source.header.ok_or("the file header is damaged")?.length;
        loop {
            let fetched = match self.due.pop_front() {
                Some(Due::Item(item)) => Some(Fetched::Ready(item)),
                Some(Due::Landmark(offset)) => self.landmark(source, offset)?,
                Some(Due::Carried(reference)) => Some(self.carried(source, reference)?),
                None if source.offset == end => return Ok(None),
                None => self.link(source)?,
            };
            if fetched.is_some() {
                return Ok(fetched);
            }
        }
    }

    fn spend(left: &mut u64, stored_size: u32) -> Result<(), &'static str> {
        *left = left
            .checked_sub(record::HEADER_SIZE as u64 + u64::from(stored_size))
            .ok_or("its records go round in a circle")?;
        Ok(())
    }

    fn landmark(&mut self, source: &mut Source, offset: u64) -> Result<Option<Fetched>, String> {
        let header =
            source.unchecked_header(offset).filter(|own| matches!(own.kind, RecordKind::Schema | RecordKind::Journal));
        Self::spend(&mut self.chain_left, header.ok_or("a link leads to no schema or journal")?.stored_size)?;
        let back = std::mem::replace(&mut source.offset, offset);
        let fetched = source.next_record();
        (source.offset, self.landmarks_read) = (back, self.landmarks_read + 1);
        fetched
    }

    /// A watermark follows each, so that its packets come before those of the next, whatever their threads.
    fn carried(&mut self, source: &Source, Reference { offset, checksum }: Reference) -> Result<Fetched, String> {
        let packed = source.packed_at(offset)?;
        if packed.record.kind != RecordKind::Carried || packed.checksum != checksum {
            return Err("part of a snapshot has been overwritten".into());
        }
        Self::spend(&mut self.snapshot_left, packed.record.stored_size)?;
        self.due.push_front(Due::Item(Item::Watermark(0)));
        Ok(Fetched::Packed(packed))
    }

    fn link(&mut self, source: &mut Source) -> Result<Option<Fetched>, String> {
        let kind = source.unchecked_header(source.offset).map(|header| (header.kind, header.stored_size));
        Self::spend(&mut self.chain_left, kind.map_or(0, |own| own.1))?;
        match kind.map(|own| own.0) {
            Some(RecordKind::Jump) => source.offset = source.record()?.0.position,
            Some(RecordKind::Link) => self.due.push_back(Due::Landmark(source.record()?.0.position)),
            Some(RecordKind::Gap) => {
                let start = Item::Cut { time: 0, threads: Vec::new() };
                self.due.extend([start, Item::Carried(0, source.record()?.1), Item::Watermark(0)].map(Due::Item));
                self.is_in_gap = true;
            }
            Some(RecordKind::Cut) => {
                let raw = source.record()?.1;
                if std::mem::take(&mut self.is_in_gap) {
                    let cut = postcard::from_bytes::<Cut>(&raw)
                        .ok()
                        .filter(|cut| cut.threads.len() <= limits::PENDING_THREADS);
                    let Cut { time, landmarks, threads, records } = cut.ok_or("a cut is malformed")?;
                    self.due.extend(landmarks.into_iter().skip(self.landmarks_read).map(Due::Landmark));
                    self.due.push_back(Due::Item(Item::Cut { time, threads }));
                    self.due.extend(records.into_iter().map(Due::Carried));
                    self.snapshot_left = self.file_bytes;
                }
            }
            _ => return source.next_record(),
        }
        Ok(None)
    }
}
