//! Records: the checksummed, and mostly compressed, units that follow the file header.

use super::slot;
use crate::limits;
use crate::settings::Compression;
use xxhash_rust::xxh3::{xxh3_64, xxh3_64_with_seed};

pub const HEADER_SIZE: usize = 32;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum RecordKind {
    Start = 1,
    Schema,
    /// Whole fragments of `thread`'s stream, from byte `position` of that stream on.
    Block,
    /// Every packet that was whole by tick `position` is in an earlier block.
    Watermark,
    /// Slots that the layer maps. Only the record's header is checksummed.
    Journal,
    /// The bytes of one of `thread`'s upload packets. It is in the file before that packet is.
    Upload,
    /// Stands for the bytes of the upload at `position`, which is an offset that does not count journal records.
    Repeat,
    /// Part of the index. `position` is the offset of the one before, or 0. If it has a seek point, `thread` is at
    /// least the count of frames that have ended there.
    Index,
    /// What the trace adds up to, if nothing but a trailer follows.
    Totals,
    /// Follows a Totals record that is `position` bytes long.
    Trailer,
    /// The chain of a ring goes on at `position`.
    Jump,
    /// Stands for the Schema or Journal record at `position`, which is outside the chain.
    Link,
    /// A place in the chain at which a reader can start.
    Cut,
    /// Packets of a snapshot, on `thread`. They are no part of its stream.
    Carried,
    /// Nothing after the latest watermark is kept, up to the next Cut. It holds the packet that says so.
    Gap,
}

#[derive(Clone, Copy, Debug)]
pub struct RecordHeader {
    pub kind: RecordKind,
    pub compression: Compression,
    pub thread: u32,
    pub position: u64,
    pub stored_size: u32,
    pub raw_size: u32,
}

impl RecordHeader {
    /// `stored` is what the checksum covers besides the header.
    pub(crate) fn encode(&self, stored: &[u8]) -> [u8; HEADER_SIZE] {
        let mut bytes = [0; HEADER_SIZE];
        bytes[0] = self.kind as u8;
        bytes[1] = self.compression as u8;
        bytes[4..8].copy_from_slice(&self.thread.to_le_bytes());
        bytes[8..16].copy_from_slice(&self.position.to_le_bytes());
        bytes[16..20].copy_from_slice(&self.stored_size.to_le_bytes());
        bytes[20..24].copy_from_slice(&self.raw_size.to_le_bytes());
        let checksum = checksum(&bytes, stored);
        bytes[24..].copy_from_slice(&checksum);
        bytes
    }

    pub fn parse(bytes: &[u8; HEADER_SIZE]) -> Option<Self> {
        use RecordKind::*;
        let number = |at: usize| u32::from_le_bytes([bytes[at], bytes[at + 1], bytes[at + 2], bytes[at + 3]]);
        let header = Self {
            kind: *[
                Start, Schema, Block, Watermark, Journal, Upload, Repeat, Index, Totals, Trailer, Jump, Link, Cut,
                Carried, Gap,
            ]
            .get(usize::from(bytes[0]).checked_sub(1)?)?,
            compression: *[Compression::None, Compression::Lz4, Compression::Zstd].get(usize::from(bytes[1]))?,
            thread: number(4),
            position: u64::from(number(8)) | u64::from(number(12)) << 32,
            stored_size: number(16),
            raw_size: number(20),
        };
        (header.stored_size.max(header.raw_size) as usize <= limits::RECORD_BYTES).then_some(header)
    }

    /// `raw` has the record's raw size.
    pub(crate) fn decompress(&self, stored: &[u8], raw: &mut [u8]) -> Option<()> {
        let size = match self.compression {
            Compression::None => {
                (stored.len() == raw.len()).then(|| raw.copy_from_slice(stored)).map(|()| raw.len())?
            }
            Compression::Lz4 => lz4::block::decompress_to_buffer(stored, Some(raw.len() as i32), raw).ok()?,
            Compression::Zstd => zstd::bulk::decompress_to_buffer(stored, raw).ok()?,
        };
        (size == raw.len()).then_some(())
    }
}

/// The checksum that belongs at the end of this header.
pub fn checksum(header: &[u8; HEADER_SIZE], stored: &[u8]) -> [u8; 8] {
    // Under a fuzzer every checksum is right, or it would never get past them.
    if cfg!(fuzzing) {
        return header[24..].try_into().unwrap_or_default();
    }
    xxh3_64_with_seed(stored, xxh3_64(&header[..24])).to_le_bytes()
}

/// Records that are ready to be appended together.
pub(crate) struct Batch {
    bytes: Vec<u8>,
    compression: Compression,
    level: i32,
    zstd: Option<zstd::bulk::Compressor<'static>>,
    scratch: Vec<u8>,
}

impl Batch {
    /// It compresses at the fastest level.
    pub fn new(compression: Compression) -> Self {
        Self { bytes: Vec::new(), compression, level: 1, zstd: None, scratch: Vec::new() }
    }

    pub fn at_level(self, level: i32) -> Self {
        Self { level, ..self }
    }

    /// Stores `raw` as it is if compression does not shrink it.
    pub fn add(&mut self, kind: RecordKind, thread: u32, position: u64, raw: &[u8]) {
        let (compression, stored) = match self.compress(raw).filter(|&size| size < raw.len()) {
            Some(size) => (self.compression, &self.scratch[..size]),
            None => (Compression::None, raw),
        };
        let (stored_size, raw_size) = (stored.len() as u32, raw.len() as u32);
        self.bytes.extend(RecordHeader { kind, compression, thread, position, stored_size, raw_size }.encode(stored));
        self.bytes.extend_from_slice(stored);
    }

    /// Adds records from another batch.
    pub fn add_encoded(&mut self, records: &[u8]) {
        self.bytes.extend_from_slice(records);
    }

    pub fn add_serialized(&mut self, kind: RecordKind, value: &impl serde::Serialize) {
        self.add(kind, 0, 0, &postcard::to_stdvec(value).unwrap_or_default());
    }

    fn compress(&mut self, raw: &[u8]) -> Option<usize> {
        self.scratch.resize(self.scratch.len().max(lz4::block::compress_bound(raw.len()).ok()?), 0);
        match self.compression {
            Compression::None => None,
            Compression::Lz4 if self.level <= 1 && raw.len() <= slot::SIZE => self.compress_as_stream(raw),
            Compression::Lz4 => {
                let mode = (self.level > 1).then_some(lz4::block::CompressionMode::HIGHCOMPRESSION(self.level));
                lz4::block::compress_to_buffer(raw, mode, false, &mut self.scratch).ok()
            }
            Compression::Zstd => {
                if self.zstd.is_none() {
                    self.zstd = zstd::bulk::Compressor::new(self.level).ok();
                }
                self.zstd.as_mut()?.compress_to_buffer(raw, &mut self.scratch[..]).ok()
            }
        }
    }

    /// LZ4 looks for matches of four bytes in a small block, but of five in a stream, whose first block is an ordinary
    /// one. Four bytes lie between two time stamps, and are not worth a match: calls come out a fifth smaller without.
    fn compress_as_stream(&mut self, raw: &[u8]) -> Option<usize> {
        use lz4::liblz4::{LZ4_compress_continue, LZ4_createStream, LZ4_freeStream};
        // SAFETY: the stream is used only if it was made, and `compress` has made room for the worst case.
        unsafe {
            let stream = std::ptr::NonNull::new(LZ4_createStream())?.as_ptr();
            let size = LZ4_compress_continue(stream, raw.as_ptr(), self.scratch.as_mut_ptr(), raw.len() as i32);
            LZ4_freeStream(stream);
            (size > 0).then_some(size as usize)
        }
    }

    pub fn bytes(&self) -> &[u8] {
        &self.bytes
    }

    pub fn clear(&mut self) {
        self.bytes.clear();
    }
}
