//! The crash-proof way into a trace. Threads append to slots of a shared mapping of the file through a [`Stream`];
//! a background thread turns slots into blocks, and frees a slot only once its block is written.

pub mod clock;
mod partial;
mod slots;
mod stream;
mod uploads;

pub use crate::file::ring::is_full;
pub use partial::{Holding, Keeping, Moment};
pub use stream::Stream;
pub use uploads::UPLOAD_BYTES;

use crate::api::{NAMES, Name, STRUCTS};
use crate::file::header::{Closing, Word};
use crate::file::output::OutputFile;
use crate::file::record::{Batch, RecordKind};
use crate::file::ring::Ring;
use crate::file::{Start, slot};
use crate::index::Indexer;
use crate::schema::{Definition, Describer};
use crate::settings::{Compression, FrameEnd};
use clock::{Clock, Source};
use partial::Partial;
use slots::{SLOTS_PER_WRITE, Slot, Slots};
use std::io;
use std::path::Path;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicI32, AtomicU8, AtomicU32, AtomicU64};
use std::sync::{Condvar, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant, SystemTime};

/// A watermark is written this often, or after this many bytes, whichever comes first.
const WATERMARK_INTERVAL: Duration = Duration::from_millis(100);
const WATERMARK_BYTES: usize = 4 << 20;
/// A trace up to this size is rewritten without its journal at a clean end. A larger one gets holes there.
const COMPACT_UP_TO: u64 = 8 << 20;

const LIVE: u8 = 0;
/// The process is exiting, so each packet goes straight to a block.
const CLOSED: u8 = 1;
const STOPPED: u8 = 2;

/// What the thread that turns slots into blocks needs.
struct Drain {
    batch: Batch,
    indexer: Indexer,
    partial: Option<Partial>,
    /// The bytes in blocks since the last watermark, and before it since the one before.
    fresh: usize,
    earlier: usize,
}

struct Definer {
    describer: Describer,
    batch: Batch,
    /// The Schema records that the indexer has not seen, with their offsets.
    unindexed: Vec<(u64, Vec<Definition>)>,
}

/// Locks are taken in the order of the fields.
pub struct Journal {
    drain: Mutex<Drain>,
    slots: Mutex<Slots>,
    definer: Mutex<Definer>,
    file: Mutex<OutputFile>,
    uploads: Mutex<uploads::Uploads>,
    /// How many Upload and Repeat records the file has. It changes only while the file is locked.
    uploads_stored: AtomicU64,
    slot_sealed: Condvar,
    slot_freed: Condvar,
    state: AtomicU8,
    is_ring: bool,
    is_keeping: AtomicBool,
    clock: Clock,
    compression: Compression,
    threads: AtomicU32,
    descriptor: AtomicI32,
    /// Which commands and chained structs the file's schema has.
    has_command: [AtomicBool; NAMES.len()],
    has_struct: [AtomicBool; STRUCTS.len()],
    on_stop: Box<dyn Fn(&io::Error) + Send + Sync>,
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Journal {
    /// Starts a new trace, which lives as long as the process. With `keeping`, it can leave frames out. `on_stop` hears
    /// once if it cannot go on.
    pub fn create(
        path: &Path,
        compression: Compression,
        frame_end: FrameEnd,
        keeping: Option<Keeping>,
        on_stop: impl Fn(&io::Error) + Send + Sync + 'static,
    ) -> io::Result<&'static Self> {
        let since_1970 = SystemTime::now().duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default();
        let clock = Clock::new(Source::best());
        let start = Start {
            tool_version: env!("CARGO_PKG_VERSION").into(),
            program: std::env::current_exe().unwrap_or_default().to_string_lossy().into(),
            pid: std::process::id(),
            unix_ns: since_1970.as_nanos() as u64,
            monotonic_ns: clock.origin_ns,
            ns_per_tick: clock.ns_per_tick,
            compression,
            frame_end,
            is_ring: keeping.is_some(),
        };
        let mut file = OutputFile::create(path, &start)?;
        file.ring = keeping.map(|own| Ring::new(&file, own.max_bytes, own.drops_oldest, own.gap)).transpose()?;
        let cores = std::thread::available_parallelism().map_or(1, usize::from);
        let journal: &'static Self = Box::leak(Box::new(Self {
            drain: Mutex::new(Drain {
                batch: Batch::new(compression),
                indexer: if start.is_ring { Indexer::off() } else { Indexer::new(clock.ns_per_tick) },
                partial: keeping.map(|keeping| Partial::new(keeping, crate::Reader::fed(start.clone()))),
                fresh: 0,
                earlier: 0,
            }),
            slots: Mutex::new(Slots::new(cores)),
            definer: Mutex::new(Definer {
                describer: Describer::default(),
                batch: Batch::new(compression),
                unindexed: Vec::new(),
            }),
            descriptor: AtomicI32::new(file.descriptor()),
            file: Mutex::new(file),
            uploads: Mutex::new(uploads::Uploads::new(compression, cores)),
            uploads_stored: AtomicU64::new(0),
            slot_sealed: Condvar::new(),
            slot_freed: Condvar::new(),
            state: AtomicU8::new(LIVE),
            is_ring: start.is_ring,
            is_keeping: AtomicBool::new(keeping.is_none_or(|own| own.gap.is_none())),
            clock,
            compression,
            threads: AtomicU32::new(0),
            has_command: [const { AtomicBool::new(false) }; _],
            has_struct: [const { AtomicBool::new(false) }; _],
            on_stop: Box::new(on_stop),
        }));
        let synthetic = crate::state::SYNTHETIC.into_iter().filter(|_| start.is_ring).filter_map(Name::find);
        synthetic.for_each(|name| journal.define_command(name));
        if let Err(error) = spawn_without_signals("vktape-writer", || journal.run_writer()) {
            journal.stop(&error);
        }
        Ok(journal)
    }

    #[inline]
    pub fn is_recording(&self) -> bool {
        self.state.load(Relaxed) != STOPPED
    }

    /// Whether the process is exiting.
    pub fn is_closed(&self) -> bool {
        self.state.load(Relaxed) == CLOSED
    }

    /// Puts everything written so far on the disk.
    pub fn sync(&self) {
        self.drain(true);
        self.attempt(|file| file.sync());
    }

    /// Puts every finished call where a reader of the growing file finds it. Gives the calls of the run so far, and
    /// the size of the file.
    pub fn catch_up(&self) -> (u64, u64) {
        let drain = &mut *lock(&self.drain);
        self.drain_locked(drain, true);
        let calls = drain.partial.as_ref().map_or_else(|| drain.indexer.calls(), Partial::calls);
        let file = lock(&self.file);
        (calls, file.ring.as_ref().map_or(file.length(), Ring::size))
    }

    /// The number under which the process has the file open.
    pub fn descriptor(&self) -> i32 {
        self.descriptor.load(Relaxed)
    }

    /// Ends the trace in good order. Calls that come even later are still recorded, more slowly.
    pub fn close(&self) {
        if self.state.compare_exchange(LIVE, CLOSED, SeqCst, SeqCst).is_err() {
            return;
        }
        self.drain(true);
        // An index has offsets, which a rewrite would move.
        let is_indexed = lock(&self.drain).indexer.has_records();
        let mut slots = lock(&self.slots);
        self.attempt(|file| {
            file.set(Word::Closing(Closing::Closed))?;
            let is_compacted = match &file.ring {
                Some(ring) => ring.gap.is_some() && ring.size() <= 8 * COMPACT_UP_TO && Partial::compact(file).is_ok(),
                None => !is_indexed && file.size_of_records() <= COMPACT_UP_TO && file.compact().is_ok(),
            };
            if !is_compacted {
                file.punch_slots(slots.free.drain(..).filter_map(|slot| slot.file_offset));
            }
            self.descriptor.store(file.descriptor(), Relaxed);
            Ok(())
        });
    }

    /// Gives up on the trace, says so once, and marks the file.
    pub fn stop(&self, error: &io::Error) {
        if self.state.swap(STOPPED, SeqCst) != STOPPED {
            let errno = error.raw_os_error().unwrap_or(libc::EIO);
            let _ = lock(&self.file).set(Word::Closing(Closing::Stopped(errno)));
            (self.on_stop)(error);
        }
    }

    /// Lets go of the parent's trace in a forked child, which has neither the mappings nor the background thread.
    /// It takes no lock, and the child must not use a [`Stream`] of this journal again.
    pub fn abandon(&self) {
        self.state.store(STOPPED, SeqCst);
        // SAFETY: a stopped journal never uses its descriptor, and a journal is never dropped.
        unsafe { libc::close(self.descriptor.swap(-1, Relaxed)) };
    }

    /// Runs a step on the file, unless the trace has stopped. A failure stops it.
    fn attempt<T>(&self, step: impl FnOnce(&mut OutputFile) -> io::Result<T>) -> Option<T> {
        let outcome = self.is_recording().then(|| step(&mut lock(&self.file)))?;
        outcome.inspect_err(|error| self.stop(error)).ok()
    }

    #[inline]
    fn define_command(&self, name: Name) {
        let defined = &self.has_command[usize::from(name.0)];
        if !defined.load(Acquire) {
            self.define(defined, |describer| describer.command(name));
        }
    }

    #[inline]
    fn define_struct(&self, id: u16) {
        let defined = &self.has_struct[usize::from(id)];
        if !defined.load(Acquire) {
            self.define(defined, |describer| describer.chained(id));
        }
    }

    /// Schema goes straight to the file, so that it is there before any packet that needs it.
    #[cold]
    fn define(&self, defined: &AtomicBool, describe: impl FnOnce(&mut Describer) -> Vec<Definition>) {
        let Definer { describer, batch, unindexed } = &mut *lock(&self.definer);
        let definitions = describe(describer);
        if !definitions.is_empty() {
            batch.clear();
            batch.add_serialized(RecordKind::Schema, &definitions);
            self.attempt(|file| {
                unindexed.push((file.length(), definitions));
                file.append_schema(batch.bytes())
            });
        }
        defined.store(true, Release);
    }

    /// While the background thread needs help, each thread compresses its own slots, into its `batch`.
    fn seal(&self, slot: Slot, batch: &mut Option<Batch>) {
        let mut slots = lock(&self.slots);
        let mut record = None;
        if let Some(part) = slots.rest_of(slot).filter(|_| slots.needs_help()) {
            drop(slots);
            let batch = batch.get_or_insert_with(|| Batch::new(self.compression));
            batch.clear();
            batch.add(RecordKind::Block, part.thread(), part.position(), part.bytes());
            record = Some((part.position(), batch.bytes().into()));
            slots = lock(&self.slots);
        }
        slots.seal(slot, record);
        if slots.is_worth_waking() {
            self.slot_sealed.notify_one();
        }
    }

    /// A free slot, after a wait if the disk is behind. `None` once the trace has stopped.
    fn take_slot(&self, thread: u32, position: u64) -> Option<Slot> {
        let mut slots = lock(&self.slots);
        while self.is_recording() {
            if let Some(slot) = slots.take(thread, position) {
                return Some(slot);
            }
            if !slots.may_grow() {
                slots =
                    self.slot_freed.wait_timeout(slots, WATERMARK_INTERVAL).unwrap_or_else(PoisonError::into_inner).0;
            } else if self.state.load(Relaxed) == CLOSED {
                slots.free = self.attempt(|_| anonymous_slots(slot::PER_RECORD))?;
            } else {
                let (offset, mapping) = self.attempt(OutputFile::add_journal)?;
                slots.free = Slot::split(mapping, Some(offset));
            }
        }
        None
    }

    fn run_writer(&self) {
        let mut deadline = Instant::now() + WATERMARK_INTERVAL;
        let mut is_due = false;
        while self.is_recording() {
            let timeout = deadline.saturating_duration_since(Instant::now());
            drop(self.slot_sealed.wait_timeout_while(lock(&self.slots), timeout, |slots| !slots.is_worth_waking()));
            let all = is_due || Instant::now() >= deadline;
            is_due = self.drain(all) >= WATERMARK_BYTES;
            if all {
                deadline = Instant::now() + WATERMARK_INTERVAL;
            }
        }
    }

    /// Writes the full slots as blocks or, with `all`, every slot and then a watermark.
    /// Gives the bytes that have gone into blocks since the last watermark.
    fn drain(&self, all: bool) -> usize {
        self.drain_locked(&mut lock(&self.drain), all)
    }

    fn drain_locked(&self, Drain { batch, indexer, partial, fresh, earlier }: &mut Drain, all: bool) -> usize {
        let is_keeping = self.is_keeping();
        let check = |followed: Result<(), crate::Damage>| {
            followed.unwrap_or_else(|_| self.stop(&io::Error::from_raw_os_error(libc::ENOTRECOVERABLE)))
        };
        // Whatever was published before this moment is in the list that is taken after it.
        let watermark = self.clock.now_before_loads();
        let mut parts = lock(&self.slots).undrained(all).into_iter();
        let schema_records = std::mem::take(&mut lock(&self.definer).unindexed);
        for (offset, definitions) in schema_records {
            partial.iter_mut().for_each(|partial| partial.define(&definitions));
            indexer.define(offset, definitions);
        }
        if self.is_closed() && !indexer.is_closed() {
            indexer.close();
            // Even an idle trace needs its totals.
            *fresh += 1;
        }
        while parts.len() > 0 {
            let group: Vec<_> = parts.by_ref().take(SLOTS_PER_WRITE).collect();
            for part in group.iter().filter(|part| !part.bytes().is_empty()) {
                partial.iter_mut().for_each(|partial| check(partial.feed(part)));
                match part.record() {
                    _ if !is_keeping => {}
                    Some(record) => batch.add_encoded(record),
                    None => batch.add(RecordKind::Block, part.thread(), part.position(), part.bytes()),
                }
                indexer.block(part.thread(), part.position(), part.bytes());
                *fresh += part.bytes().len();
            }
            if self.attempt(|file| indexer.append(batch, file)).is_none() {
                batch.clear();
                return 0;
            }
            let mut slots = lock(&self.slots);
            group.into_iter().for_each(|part| slots.drained(part));
            self.slot_freed.notify_all();
        }
        // The blocks before the previous watermark can hold packets newer than it, so an idle trace gets one more.
        if all && *fresh + *earlier > 0 {
            self.attempt(|file| indexer.watermark(batch, file, watermark, self.uploads_stored.load(Relaxed)));
            *earlier = std::mem::take(fresh);
        }
        partial.iter_mut().filter(|_| all).for_each(|partial| check(partial.pass(self, watermark)));
        *fresh
    }
}

fn anonymous_slots(count: usize) -> io::Result<Vec<Slot>> {
    Ok(Slot::split(memmap2::MmapMut::map_anon(count * slot::SIZE)?.into(), None))
}

/// A thread of the tool's own must not be chosen to run the program's signal handlers, so it is made in here.
fn without_signals<T>(spawn: impl FnOnce() -> T) -> T {
    // SAFETY: the sets are plain data, and the calling thread's mask is put back.
    unsafe {
        let (mut all, mut before) = (std::mem::zeroed(), std::mem::zeroed());
        libc::sigfillset(&mut all);
        libc::pthread_sigmask(libc::SIG_SETMASK, &all, &mut before);
        let spawned = spawn();
        libc::pthread_sigmask(libc::SIG_SETMASK, &before, std::ptr::null_mut());
        spawned
    }
}

pub fn spawn_without_signals(name: &str, work: impl FnOnce() + Send + 'static) -> io::Result<()> {
    without_signals(|| std::thread::Builder::new().name(name.into()).spawn(work)).map(drop)
}
