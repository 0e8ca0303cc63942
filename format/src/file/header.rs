//! The file header. Its four words change while a trace is written, so each carries its own check.

use super::VERSION;
use crate::TraceError;
use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;

pub const MAGIC: [u8; 8] = *b"\x89VKTAPE\n";
pub const SIZE: u64 = 48;

/// Whether the layer is done with the file.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Closing {
    /// The program is running, or it died: the journal holds the last packets.
    Open,
    /// The program exited in good order, and every packet is in a block.
    Closed,
    /// The layer could not go on, for the reason in this `errno`. The program went on without it.
    Stopped(i32),
}

/// How the process ended, if the launcher saw it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Exit {
    Code(u8),
    Signal(u8),
}

/// A word of the header.
#[derive(Clone, Copy)]
pub(crate) enum Word {
    /// Where the last whole record ends.
    Length(u64),
    Closing(Closing),
    Exit(Option<Exit>),
    /// The offset of the latest Index record, or 0. In a ring, where the chain starts, unless that is at the second record.
    Index(u64),
}

/// 56 bits of value, and a byte that differs whenever one other byte does.
fn check(value: u64) -> u8 {
    value.to_le_bytes()[..7].iter().fold(0x5a, |sum: u8, &byte| sum.rotate_left(1) ^ byte)
}

impl Word {
    /// Replaces the word with one write.
    pub fn write(self, file: &File) -> io::Result<()> {
        let (at, bytes) = self.encode();
        file.write_all_at(&bytes, at as u64)
    }

    fn encode(self) -> (usize, [u8; 8]) {
        let (at, value) = match self {
            Self::Length(length) => (16, length),
            Self::Closing(Closing::Open) => (24, 0),
            Self::Closing(Closing::Closed) => (24, 1),
            Self::Closing(Closing::Stopped(errno)) => (24, 2 | u64::from(errno as u16) << 8),
            Self::Exit(None) => (32, 0),
            Self::Exit(Some(Exit::Code(code))) => (32, 1 | u64::from(code) << 8),
            Self::Exit(Some(Exit::Signal(signal))) => (32, 2 | u64::from(signal) << 8),
            Self::Index(offset) => (40, offset),
        };
        (at, (value | u64::from(check(value)) << 56).to_le_bytes())
    }
}

/// Notes in a trace how its process ended.
pub fn record_exit(file: &File, exit: Exit) -> io::Result<()> {
    Word::Exit(Some(exit)).write(file)
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Header {
    pub length: u64,
    pub closing: Closing,
    pub exit: Option<Exit>,
    pub(crate) index: u64,
}

impl Header {
    pub(crate) fn encode(self) -> [u8; SIZE as usize] {
        let mut bytes = [0; SIZE as usize];
        bytes[..8].copy_from_slice(&MAGIC);
        bytes[8..12].copy_from_slice(&VERSION.to_le_bytes());
        bytes[12..16].copy_from_slice(&(!VERSION).to_le_bytes());
        for word in
            [Word::Length(self.length), Word::Closing(self.closing), Word::Exit(self.exit), Word::Index(self.index)]
        {
            let (at, encoded) = word.encode();
            bytes[at..at + 8].copy_from_slice(&encoded);
        }
        bytes
    }

    /// Reads the start of a file. `Ok(None)` is a trace whose header is cut or damaged.
    pub(crate) fn parse(bytes: &[u8]) -> Result<Option<Self>, TraceError> {
        if bytes.is_empty() {
            return Err(TraceError::Empty);
        }
        if !bytes.starts_with(&MAGIC) {
            return Err(TraceError::NotATrace);
        }
        let number = |at: usize| Some(u32::from_le_bytes(*bytes.get(at..)?.first_chunk()?));
        if let Some(version) = number(8).filter(|&version| version > VERSION) {
            return Err(TraceError::Newer(version));
        }
        let word = |at: usize| {
            let word = u64::from_le_bytes(*bytes.get(at..)?.first_chunk()?);
            (word >> 56 == check(word).into()).then_some(word << 8 >> 8)
        };
        let parse = || {
            (number(8)? == VERSION && number(12)? == !VERSION).then_some(())?;
            let closing = match word(24)? {
                0 => Closing::Open,
                1 => Closing::Closed,
                stopped => Closing::Stopped((stopped >> 8) as i32),
            };
            let exit = word(32)?.to_le_bytes();
            let exit = match exit[0] {
                0 => None,
                1 => Some(Exit::Code(exit[1])),
                _ => Some(Exit::Signal(exit[1])),
            };
            Some(Self { length: word(16)?, closing, exit, index: word(40)? })
        };
        Ok(parse())
    }
}
