//! Copies a trace record by record with another compression, so that a reader finds the same packets in the copy.

use crate::copy::{self, CopyError};
use crate::file::Start;
use crate::file::header::{Closing, Word};
use crate::file::output::OutputFile;
use crate::file::record::{Batch, RecordKind};
use crate::file::slot::SlotState;
use crate::index::Indexer;
use crate::memory;
use crate::read::source::{Chunk, Item, Source};
use crate::read::{Ending, Reader};
use crate::settings::Compression;
use crate::{Damage, Writer};
use std::fs::File;
use std::io;
use std::ops::RangeInclusive;

/// The copy is written in pieces of about this size.
const WRITE_BYTES: usize = 1 << 20;

#[derive(Debug, thiserror::Error)]
pub enum CompressError {
    #[error("its program is still writing it")]
    Running,
    #[error("damaged near byte {offset}: {what}")]
    Damaged { offset: u64, what: String },
    #[error(transparent)]
    Write(#[from] io::Error),
}

/// The levels that a compression has, and the one that [`compress`] uses if it is given none.
pub fn levels(compression: Compression) -> Option<(RangeInclusive<i32>, i32)> {
    match compression {
        Compression::None => None,
        Compression::Lz4 => Some((1..=12, 1)),
        Compression::Zstd => Some((1..=22, 6)),
    }
}

struct Copy {
    file: OutputFile,
    batch: Batch,
    indexer: Indexer,
    /// Where each Upload record was, as a Repeat counts it, and where it is now.
    uploads: Vec<(u64, u64)>,
    repeats: u64,
}

/// Writes the trace of a reader that has given no packet to the empty file `output`.
/// It tells `progress` now and then how many bytes are done, and of how many.
pub fn compress(
    mut reader: Reader,
    output: File,
    compression: Compression,
    level: Option<i32>,
    progress: &mut dyn FnMut(u64, u64),
) -> Result<(), CompressError> {
    let (start, ending) = (Start { compression, ..reader.start().clone() }, reader.ending());
    let level = level.or(levels(compression).map(|levels| levels.1)).unwrap_or_default();
    if start.is_ring && ending != Ending::Running {
        let writer = Writer::start_in(output.try_clone()?, &start)?.at_level(level);
        return match copy::whole(&mut reader, writer, progress) {
            Ok(()) => Ok(output.sync_data()?),
            Err(CopyError::Damaged(Damage { offset, what, .. })) => Err(CompressError::Damaged { offset, what }),
            Err(CopyError::Write(error)) => Err(error.into()),
        };
    }
    let mut source = reader.into_source().ok_or_else(|| io::Error::from(io::ErrorKind::InvalidInput))?;
    let damaged = |offset| move |what| CompressError::Damaged { offset, what };
    let header = source.header.ok_or_else(|| "the file header is damaged".into()).map_err(damaged(0))?;
    if ending == Ending::Running {
        return Err(CompressError::Running);
    }
    let mut copy = Copy {
        file: OutputFile::start_in(output, &start)?,
        batch: Batch::new(compression).at_level(level),
        indexer: Indexer::new(start.ns_per_tick),
        uploads: Vec::new(),
        repeats: 0,
    };
    while source.offset < header.length {
        copy.record(&mut source)?;
        progress(source.offset, header.length);
    }
    if header.closing == Closing::Closed {
        copy.indexer.close();
    }
    copy.indexer.append(&mut copy.batch, &mut copy.file)?;
    loop {
        match source.next() {
            (_, Item::Chunk(chunk)) => copy.slot(&chunk)?,
            (_, Item::End { growing: false }) => break,
            (offset, Item::Damage(what)) => return Err(damaged(offset)(what)),
            _ => return Err(CompressError::Running),
        }
    }
    copy.file.set(Word::Exit(header.exit))?;
    copy.file.set(Word::Closing(header.closing))?;
    Ok(copy.file.sync()?)
}

impl Copy {
    fn record(&mut self, source: &mut Source) -> Result<(), CompressError> {
        let Self { file, batch, indexer, uploads, repeats } = self;
        let (offset, place, new_offset) = (source.offset, source.place(), file.offset_after(batch));
        let damaged = |what| CompressError::Damaged { offset, what };
        let (record, raw) = source.record().map_err(damaged)?;
        match record.kind {
            RecordKind::Block => {
                indexer.block(record.thread, record.position, &raw);
                batch.add(record.kind, record.thread, record.position, &raw);
            }
            RecordKind::Watermark => {
                indexer.watermark(batch, file, record.position, uploads.len() as u64 + *repeats)?
            }
            RecordKind::Schema => {
                indexer.define(new_offset, source.definitions(&raw).map_err(damaged)?);
                batch.add(record.kind, 0, 0, &raw);
            }
            RecordKind::Upload => {
                uploads.push((place, new_offset));
                batch.add(record.kind, record.thread, 0, &raw[memory::LONGEST_START..]);
            }
            RecordKind::Repeat => {
                let found = uploads.binary_search_by_key(&record.position, |upload| upload.0);
                let index = found.map_err(|_| damaged("a repeated upload refers to no upload".into()))?;
                *repeats += 1;
                batch.add(record.kind, record.thread, uploads[index].1, &[]);
            }
            RecordKind::Start => return Err(damaged("a second start record".into())),
            RecordKind::Jump | RecordKind::Link | RecordKind::Cut | RecordKind::Carried | RecordKind::Gap => {
                return Err(damaged("a record of a ring is out of place".into()));
            }
            RecordKind::Journal | RecordKind::Index | RecordKind::Totals | RecordKind::Trailer => {}
        }
        source.spares.give(raw);
        if batch.bytes().len() >= WRITE_BYTES {
            indexer.append(batch, file)?;
        }
        Ok(())
    }

    /// A slot stays one: it may repeat a block, and only a slot has the address at which a call was torn.
    fn slot(&mut self, &Chunk { thread, position, ref bytes, following, .. }: &Chunk) -> io::Result<()> {
        self.file.add_slot(SlotState { thread, committed: bytes.len(), partial: 0, position, following }, bytes)
    }
}
