//! A trace file that is being appended to. It is readable after every step.

use super::header::{self, Closing, Header, Word};
use super::record::{self, Batch, RecordHeader, RecordKind};
use super::ring::Ring;
use super::{Start, slot};
use crate::intervals::Intervals;
use crate::settings::Compression;
use memmap2::{Advice, MmapOptions, MmapRaw};
use std::fs::{self, File};
use std::io;
use std::ops::Range;
use std::os::fd::AsRawFd;
use std::os::unix::fs::{FileExt, MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

pub struct OutputFile {
    file: File,
    path: PathBuf,
    identity: (u64, u64),
    length: u64,
    journal_records: Vec<Range<u64>>,
    /// If there is one, it says where each record goes.
    pub ring: Option<Ring>,
}

/// Asks for or about a lock on the file's first byte, which readers of a ring hold. Gives the lock's type afterwards.
pub fn readers_lock(file: &File, command: i32, kind: i32) -> Option<i32> {
    let mut lock = libc::flock { l_type: kind as i16, l_whence: libc::SEEK_SET as i16, l_start: 0, l_len: 1, l_pid: 0 };
    // SAFETY: the descriptor is open, and `lock` is writable.
    (unsafe { libc::fcntl(file.as_raw_fd(), command, &mut lock) } == 0).then_some(lock.l_type.into())
}

fn identity(metadata: &fs::Metadata) -> (u64, u64) {
    (metadata.dev(), metadata.ino())
}

fn start_record(start: &Start) -> Batch {
    let mut batch = Batch::new(Compression::None);
    batch.add_serialized(RecordKind::Start, start);
    batch
}

/// The header of a journal record that takes up this range of the file.
fn journal_header(range: Range<u64>) -> [u8; record::HEADER_SIZE] {
    let stored_size = (range.end - range.start) as u32 - record::HEADER_SIZE as u32;
    let (kind, compression) = (RecordKind::Journal, Compression::None);
    RecordHeader { kind, compression, thread: 0, position: 0, stored_size, raw_size: 0 }.encode(&[])
}

impl OutputFile {
    /// Makes a new file that only its owner can read. It never replaces one.
    pub fn create(path: &Path, start: &Start) -> io::Result<Self> {
        Self::create_with(path, start_record(start).bytes(), Closing::Open)
    }

    /// Starts a trace in an empty file, whose name is the caller's concern.
    pub fn start_in(file: File, start: &Start) -> io::Result<Self> {
        Self::begin(file, PathBuf::new(), start_record(start).bytes(), Closing::Open)
    }

    fn create_with(path: &Path, records: &[u8], closing: Closing) -> io::Result<Self> {
        let path = std::path::absolute(path)?;
        let file = File::options().read(true).write(true).create_new(true).mode(0o600).open(&path)?;
        // Readers learn from this lock that the program still runs.
        // SAFETY: the descriptor is open.
        unsafe { libc::flock(file.as_raw_fd(), libc::LOCK_EX) };
        Self::begin(file, path.clone(), records, closing).inspect_err(|_| drop(fs::remove_file(&path)))
    }

    fn begin(file: File, path: PathBuf, records: &[u8], closing: Closing) -> io::Result<Self> {
        let length = header::SIZE + records.len() as u64;
        let (identity, journal_records) = (identity(&file.metadata()?), Vec::new());
        let output = Self { identity, file, path, length, journal_records, ring: None };
        output.may_grow_to(length)?;
        output.file.write_all_at(&[&Header { length, closing, exit: None, index: 0 }.encode(), records].concat(), 0)?;
        Ok(output)
    }

    pub fn length(&self) -> u64 {
        self.length
    }

    /// Where the batch's next record will lie, if nothing is appended before the batch.
    pub fn offset_after(&self, batch: &Batch) -> u64 {
        self.length + batch.bytes().len() as u64
    }

    pub fn journal_offsets(&self) -> impl Iterator<Item = u64> {
        self.journal_records.iter().map(|range| range.start)
    }

    pub fn descriptor(&self) -> i32 {
        self.file.as_raw_fd()
    }

    /// Refuses a write that would harm the program instead of failing.
    fn may_grow_to(&self, length: u64) -> io::Result<()> {
        // A program that closes all descriptors may have opened a file of its own under this one's number.
        if identity(&self.file.metadata()?) != self.identity {
            return Err(io::Error::from_raw_os_error(libc::EBADF));
        }
        let mut limit = libc::rlimit { rlim_cur: libc::RLIM_INFINITY, rlim_max: 0 };
        // SAFETY: `limit` is writable.
        unsafe { libc::getrlimit(libc::RLIMIT_FSIZE, &mut limit) };
        // Passing the limit raises SIGXFSZ.
        if length > limit.rlim_cur { Err(io::Error::from_raw_os_error(libc::EFBIG)) } else { Ok(()) }
    }

    pub(super) fn write_at(&self, bytes: &[u8], offset: u64) -> io::Result<()> {
        self.may_grow_to(offset + bytes.len() as u64)?;
        self.file.write_all_at(bytes, offset)
    }

    pub(super) fn has_readers(&self) -> bool {
        readers_lock(&self.file, libc::F_OFD_GETLK, libc::F_WRLCK).is_some_and(|kind| kind != libc::F_UNLCK)
    }

    pub fn with_ring<T>(&mut self, work: impl FnOnce(&mut Ring, &Self) -> io::Result<T>) -> io::Result<T> {
        let mut ring = self.ring.take().ok_or(io::ErrorKind::Unsupported)?;
        let outcome = work(&mut ring, self);
        self.ring = Some(ring);
        outcome
    }

    pub fn append(&mut self, records: &[u8]) -> io::Result<()> {
        if self.ring.is_some() {
            return self.with_ring(|ring, file| ring.append(file, records));
        }
        self.write_at(records, self.length)?;
        self.commit(self.length + records.len() as u64)
    }

    /// Appends a Schema record, which a ring never drops.
    pub fn append_schema(&mut self, record: &[u8]) -> io::Result<()> {
        if self.ring.is_none() {
            return self.append(record);
        }
        self.with_ring(|ring, file| {
            let offset = ring.place_landmark(file, record.len() as u64)?;
            file.write_at(record, offset)?;
            ring.announce(file, offset)
        })
    }

    fn commit(&mut self, length: u64) -> io::Result<()> {
        Word::Length(length).write(&self.file)?;
        self.length = length;
        Ok(())
    }

    pub fn set(&self, word: Word) -> io::Result<()> {
        self.may_grow_to(header::SIZE)?;
        word.write(&self.file)
    }

    pub fn sync(&self) -> io::Result<()> {
        self.file.sync_data()
    }

    /// Appends a journal record, and gives its slots' place in the file and their mapping.
    pub fn add_journal(&mut self) -> io::Result<(u64, MmapRaw)> {
        const SLOTS: u64 = (slot::PER_RECORD * slot::SIZE) as u64;
        let start = match self.ring {
            Some(_) => self.with_ring(|ring, file| ring.place_landmark(file, slot::first_at(64) + SLOTS))?,
            None => self.length,
        };
        let (first, end) = (slot::first_at(start), slot::first_at(start) + SLOTS);
        self.may_grow_to(end)?;
        // A store to a mapped page that has no room on the disk would be SIGBUS.
        // SAFETY: the descriptor is open.
        match unsafe { libc::posix_fallocate(self.descriptor(), start as i64, (end - start) as i64) } {
            0 => {}
            errno => return Err(io::Error::from_raw_os_error(errno)),
        }
        let mapping = MmapOptions::new().offset(first).len((end - first) as usize).map_raw(&self.file)?;
        mapping.advise(Advice::DontFork)?;
        self.file.write_all_at(&journal_header(start..end), start)?;
        if self.ring.is_some() {
            // The space may have been used before.
            (first..end).step_by(slot::SIZE).try_for_each(|slot| self.write_at(&[0; slot::HEADER_SIZE], slot))?;
            self.with_ring(|ring, file| ring.announce(file, start))?;
        } else {
            self.commit(end)?;
            self.journal_records.push(start..end);
        }
        Ok((first, mapping))
    }

    /// Appends a journal record with one slot, which is already filled.
    pub fn add_slot(&mut self, state: slot::SlotState, bytes: &[u8]) -> io::Result<()> {
        let (start, first) = (self.length, slot::first_at(self.length));
        let end = first + slot::SIZE as u64;
        let mut record = journal_header(start..end).to_vec();
        record.resize((first - start) as usize, 0);
        record.extend(state.encode().iter().chain(bytes));
        record.resize((end - start) as usize, 0);
        self.append(&record)?;
        self.journal_records.push(start..end);
        Ok(())
    }

    /// Gives the disk back the slots at these offsets, neighbours together, since each hole can wait for the disk.
    pub fn punch_slots(&self, offsets: impl Iterator<Item = u64>) {
        let (mode, mut holes) = (libc::FALLOC_FL_PUNCH_HOLE | libc::FALLOC_FL_KEEP_SIZE, Intervals::new());
        holes.extend(offsets.map(|offset| offset..offset + slot::SIZE as u64));
        for hole in holes.iter() {
            // SAFETY: the descriptor is open. A file system without holes keeps the space, which is harmless.
            unsafe { libc::fallocate(self.descriptor(), mode, hole.start as i64, (hole.end - hole.start) as i64) };
        }
    }

    /// The size of everything but the journal.
    pub fn size_of_records(&self) -> u64 {
        self.length - self.journal_records.iter().map(|range| range.end - range.start).sum::<u64>()
    }

    /// Its path, if it is still there, and a name beside that for a copy.
    pub fn paths(&self) -> io::Result<(&Path, PathBuf)> {
        if identity(&fs::symlink_metadata(&self.path)?) != self.identity {
            return Err(io::ErrorKind::NotFound.into());
        }
        Ok((&self.path, self.path.with_file_name(format!(".vktape-{}.tmp", std::process::id()))))
    }

    /// Replaces a closed file with a copy that has no journal, and goes on with that copy.
    pub fn compact(&mut self) -> io::Result<()> {
        let (_, beside) = self.paths()?;
        let mut records = vec![0; (self.size_of_records() - header::SIZE) as usize];
        let (mut rest, mut from) = (&mut records[..], header::SIZE);
        for skipped in self.journal_records.iter().cloned().chain(std::iter::once(self.length..self.length)) {
            let (part, after) = rest.split_at_mut((skipped.start - from) as usize);
            self.file.read_exact_at(part, from)?;
            (rest, from) = (after, skipped.end);
        }
        let mut copy = Self::create_with(&beside, &records, Closing::Closed)?;
        fs::rename(&beside, &self.path).inspect_err(|_| drop(fs::remove_file(&beside)))?;
        copy.path = std::mem::take(&mut self.path);
        *self = copy;
        Ok(())
    }
}
