//! Mapped memory. The program is given a shadow of each allocation: its writes go from there to the device and the
//! trace at a submit or signal, and the device's come back when a wait shows that they are done.

mod allocation;
mod busy;
mod contents;
mod diff;
mod fetch;
mod pool;
mod prefault;
mod progress;
mod resources;
mod view;

pub use allocation::Origin;
pub use fetch::{Fetcher, slow_to_read};
pub use progress::Seen;
pub use resources::{Resources, Source};

use crate::session::Session;
use crate::threads::Log;
use allocation::Allocation;
use ash::prelude::VkResult;
use ash::vk::{self, Handle};
use foldhash::{HashMap, HashSet};
use parking_lot::Mutex;
use pool::Pool;
use prefault::Prefault;
use progress::Progress;
use resources::Span;
use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};
use view::{Packets, View};
use vktape_driver::addresses::Placement;
use vktape_driver::readback::hash_ranges;
use vktape_driver::submits::Submit;
use vktape_driver::{Gpu, Watch};
use vktape_format::journal::{UPLOAD_BYTES, spawn_without_signals};
use vktape_format::note::Note;

/// The devices that have mapped memory which another device can read.
static SHARING: Mutex<Vec<Weak<Mutex<MappedMemory>>>> = Mutex::new(Vec::new());
static ANY_SHARING: AtomicBool = AtomicBool::new(false);

pub struct MappedMemory {
    this: Weak<Mutex<Self>>,
    gpu: Arc<Gpu>,
    session: Option<&'static Session>,
    resources: Arc<Mutex<Resources>>,
    fetcher: Option<Fetcher>,
    pool: Pool,
    busy: busy::Busy,
    allocations: HashMap<u64, Allocation>,
    /// The allocations with a watched shadow, by its address.
    watched: BTreeMap<usize, u64>,
    /// The others in which the host may have written.
    compared: HashSet<u64>,
    mapped: HashSet<u64>,
    /// The mapped ones with device writes that no checksum covers.
    unchecked: HashSet<u64>,
    pub progress: Progress,
    /// How often the program has learnt that commands ran.
    runs: u64,
    packets: Packets,
    has_follower: bool,
    pub shares_semaphores: bool,
    /// The calls of vkDeviceWaitIdle that are under way. They have the use of every queue, the fetcher's too.
    pub idle_waits: usize,
}

/// Collects the writes of the other devices that share memory.
pub fn collect_shared(own: &Arc<Mutex<MappedMemory>>, log: &mut Log) {
    if ANY_SHARING.load(Ordering::Acquire) {
        let others: Vec<_> =
            SHARING.lock().iter().filter_map(Weak::upgrade).filter(|other| !Arc::ptr_eq(other, own)).collect();
        let is_current = |memory: &MappedMemory| {
            memory.session.zip(crate::session::current()).is_some_and(|(a, b)| std::ptr::eq(a, b))
        };
        others
            .iter()
            .map(|other| other.lock())
            .filter(|other| is_current(other))
            .for_each(|mut other| other.collect(log));
    }
}

/// Some programs spin on mapped memory without a call. This keeps them going, in at most a twentieth of the time.
fn follow_device(memory: Weak<Mutex<MappedMemory>>, session: &Session) {
    const INTERVAL: Duration = Duration::from_millis(20);
    let (mut pause, mut runs) = (INTERVAL, 0);
    loop {
        std::thread::sleep(pause);
        let Some(memory) = memory.upgrade().filter(|_| !session.journal.is_closed()) else { return };
        let (mut memory, start) = (memory.lock(), Instant::now());
        if memory.runs == runs && memory.idle_waits == 0 {
            memory.learn(Seen::Something);
        }
        (pause, runs) = (INTERVAL.max(start.elapsed() * 20), memory.runs);
    }
}

impl MappedMemory {
    pub fn new(
        gpu: &Arc<Gpu>,
        session: Option<&'static Session>,
        resources: &Arc<Mutex<Resources>>,
        fetcher: Option<Fetcher>,
    ) -> Arc<Mutex<Self>> {
        Arc::new_cyclic(|this| {
            Mutex::new(Self {
                this: this.clone(),
                gpu: gpu.clone(),
                session,
                resources: resources.clone(),
                fetcher,
                pool: Pool::new(session.and_then(|session| session.watch.as_ref())),
                busy: Default::default(),
                allocations: HashMap::default(),
                watched: BTreeMap::new(),
                compared: HashSet::default(),
                mapped: HashSet::default(),
                unchecked: HashSet::default(),
                progress: Progress::default(),
                runs: 0,
                packets: Packets::default(),
                has_follower: false,
                shares_semaphores: false,
                idle_waits: 0,
            })
        })
    }

    /// The watch, if it can see the device's writes too.
    fn device_watch(&self) -> Option<&'static Watch> {
        self.session?.watch.as_ref().filter(|_| self.gpu.physical.is_software())
    }

    pub fn add(
        &mut self,
        handle: vk::DeviceMemory,
        info: &vk::MemoryAllocateInfo,
        origin: Origin,
        placement: Option<Placement>,
        log: &mut Log,
    ) {
        self.allocations.insert(handle.as_raw(), Allocation::new(&self.gpu, handle, info, origin, placement));
        // Others write these without a map.
        if matches!(origin, Origin::Host(_) | Origin::Foreign) {
            self.map(handle.as_raw(), log);
        }
    }

    /// Gives what the driver's memory was imported from, to be dropped once that is freed.
    pub fn remove(&mut self, memory: u64) -> Option<Placement> {
        let mut allocation = self.allocations.remove(&memory)?;
        allocation.release(&self.gpu, self.device_watch());
        for set in [&mut self.compared, &mut self.mapped, &mut self.unchecked] {
            set.remove(&memory);
        }
        if let Some(view) = allocation.view {
            self.watched.remove(&view.pair.shadow);
            self.pool.give_back(view.pair);
        }
        allocation.placement
    }

    /// For a device that is about to be destroyed.
    pub fn close(&mut self) -> Vec<Placement> {
        (self.fetcher, self.progress) = (None, Progress::default());
        SHARING.lock().retain(|other| !other.ptr_eq(&self.this));
        self.allocations
            .keys()
            .copied()
            .collect::<Vec<_>>()
            .into_iter()
            .filter_map(|memory| self.remove(memory))
            .collect()
    }

    pub fn has_import_within(&self, range: Range<usize>) -> bool {
        let overlaps = |own: &Allocation| matches!(own.origin, Origin::Host(start) if start < range.end && range.start < start + own.size as usize);
        self.compared.iter().filter_map(|memory| self.allocations.get(memory)).any(overlaps)
    }

    /// The program's address of the allocation's first byte; `None` leaves the map to the driver.
    pub fn map(&mut self, memory: u64, log: &mut Log) -> Option<VkResult<*mut u8>> {
        let allocation =
            self.allocations.get(&memory).filter(|own| own.flags.contains(vk::MemoryPropertyFlags::HOST_VISIBLE))?;
        let view = match allocation.view.map_or_else(|| self.make_view(memory, log), |view| Some(Ok(view)))? {
            Ok(view) => view,
            Err(error) => return Some(Err(error)),
        };
        self.allocations.get_mut(&memory)?.is_mapped = true;
        self.mapped.insert(memory);
        if !view.is_watched() {
            self.compared.insert(memory);
        }
        self.refresh(memory);
        self.write_checksums(log);
        Some(Ok(view.host as *mut u8))
    }

    fn make_view(&mut self, memory: u64, log: &mut Log) -> Option<VkResult<View>> {
        let (allocation, session) = (self.allocations.get_mut(&memory)?, self.session?);
        let Some(pair) = self.pool.take(allocation.size as usize) else {
            session.journal.stop(&std::io::Error::from_raw_os_error(libc::ENOMEM));
            return None;
        };
        // SAFETY: the memory is host-visible, and only the layer maps it.
        let real = match unsafe { self.gpu.map(allocation.handle) } {
            Ok(real) => real as usize,
            Err(error) => {
                self.pool.give_back(pair);
                return Some(Err(error));
            }
        };
        if allocation.origin == Origin::Own {
            let ordinary = self.gpu.physical.is_software().then_some(real);
            ordinary.iter().for_each(|&real| pool::prefer_huge_pages(real, allocation.size as usize));
            let copies = ordinary.into_iter().chain([pair.reference]).collect();
            allocation.prefault = Prefault::start(pair.shadow, copies, allocation.size as usize);
        }
        let host = match allocation.origin {
            Origin::Own => pair.shadow,
            Origin::Host(host) => host,
            Origin::Exported | Origin::Reimported | Origin::Foreign => {
                log.inexact("the program maps memory that it shares; what shaders and others write there is recorded as its own writes");
                let mut sharing = SHARING.lock();
                sharing.retain(|other| !other.ptr_eq(&self.this));
                sharing.push(self.this.clone());
                ANY_SHARING.store(true, Ordering::Release);
                real
            }
        };
        let view = *allocation.view.insert(View { host, real, pair });
        if view.is_watched() {
            self.watched.insert(host, memory);
        }
        if !std::mem::replace(&mut self.has_follower, true) {
            let this = self.this.clone();
            let _ = spawn_without_signals("vktape-memory", move || follow_device(this, session));
        }
        Some(Ok(view))
    }

    /// Says whether the layer served the map.
    pub fn unmap(&mut self, memory: u64) -> bool {
        let Some(allocation) = self.allocations.get_mut(&memory).filter(|own| own.view.is_some()) else { return false };
        if allocation.origin == Origin::Own {
            allocation.is_mapped = false;
            self.mapped.remove(&memory);
            self.unchecked.remove(&memory);
        }
        true
    }

    /// Takes all host writes so far to the device and the trace.
    pub fn collect(&mut self, log: &mut Log) {
        let mut pages = Vec::new();
        self.pool.take_written(&mut pages);
        let mut parts: Vec<(u64, Range<usize>)> = self.compared.iter().map(|&memory| (memory, 0..usize::MAX)).collect();
        for range in pages {
            let first = self.watched.range(..=range.start).next_back().map_or(range.start, |(&start, _)| start);
            parts.extend(
                self.watched
                    .range(first..range.end)
                    .map(|(&start, &memory)| (memory, range.start.saturating_sub(start)..range.end - start)),
            );
        }
        for group in parts.chunk_by(|a, b| a.0 == b.0) {
            let memory = group[0].0;
            let Some(allocation @ &Allocation { view: Some(view), .. }) = self.allocations.get(&memory) else {
                continue;
            };
            self.packets.start(self.gpu.handle(), memory);
            let device_written = self.resources.lock().ever_written(memory);
            // SAFETY: the allocation is alive and mapped, and each range is cut to its size.
            unsafe {
                let mut push = |range: &Range<usize>| {
                    view.push(
                        range.start..range.end.min(allocation.size as usize),
                        &device_written,
                        &mut self.packets,
                        log,
                    )
                };
                let mut has_writes = false;
                for (index, (_, range)) in group.iter().enumerate() {
                    group.get(index + 1).iter().for_each(|(_, next)| view.prefetch(next.start));
                    has_writes |= push(range);
                }
                let uploads = view.push_uploads(&mut self.packets, log);
                if has_writes {
                    self.gpu.flush(allocation.handle, allocation.flags);
                }
                if view.is_watched() {
                    self.pool.expect_writes(
                        uploads
                            .iter()
                            .map(|&offset| view.host + offset as usize..view.host + offset as usize + UPLOAD_BYTES),
                    );
                }
            }
            self.packets.send(log);
        }
        self.pool.expect_writes(self.busy.after_scan(self.packets.dense.drain(..)).into_iter());
        self.compared.retain(|memory| self.mapped.contains(memory));
    }

    /// Work that waits for another process or API starts with no call of this one's.
    pub fn collect_if_gated_from_outside(&mut self, log: &mut Log) {
        if self.shares_semaphores && self.progress.is_running_commands() {
            self.collect(log);
        }
    }

    pub fn submit(&mut self, submit: &Submit) {
        let resources = self.resources.lock();
        self.progress.submit(submit, |batch| {
            batch
                .command_buffers
                .iter()
                .filter_map(|commands| resources.recordings.get(commands))
                .flatten()
                .cloned()
                .collect()
        });
    }

    /// Brings whatever the program may now read to its mappings.
    pub fn observe(&mut self, seen: Seen, log: &mut Log) {
        if self.learn(seen) {
            self.write_checksums(log);
        }
    }

    /// [`Self::observe`] without checksums. Says whether anything has run.
    pub fn learn(&mut self, seen: Seen) -> bool {
        let learnt = self.progress.observe(seen);
        if !learnt.has_run {
            return false;
        }
        self.runs += 1;
        for write in learnt.writes {
            let Some(allocation) = self.allocations.get_mut(&write.span.memory) else { continue };
            allocation.unchecked.extend(write.is_whole.then(|| write.span.range.clone()));
            allocation.stale.insert(write.span.range);
        }
        self.mapped.iter().copied().collect::<Vec<_>>().into_iter().for_each(|memory| self.refresh(memory));
        true
    }

    /// For the place of an object that is gone, which the host may use next.
    pub fn absorb(&mut self, span: Span) {
        let Some(allocation) = self.allocations.get_mut(&span.memory) else { return };
        allocation.stale.insert(span.range.clone());
        allocation.abandoned.insert(span.range);
        if allocation.is_mapped {
            self.refresh(span.memory);
        }
    }

    fn refresh(&mut self, memory: u64) {
        let watch = self.device_watch();
        let Some(allocation) = self.allocations.get_mut(&memory) else { return };
        let is_shared = allocation.view.is_some_and(|view| view.is_shared());
        if std::mem::replace(&mut allocation.runs_seen, self.runs) != self.runs
            && let Some(visible) = self.resources.lock().visible(memory).filter(|_| !is_shared)
        {
            visible.exposed.iter().for_each(|range| allocation.suspect(range, watch));
            allocation.stale.extend(visible.pinned.iter());
        }
        allocation.refresh(&self.gpu, self.fetcher.as_mut().filter(|_| self.idle_waits == 0));
        std::mem::take(&mut allocation.abandoned).iter().for_each(|range| allocation.unchecked.remove(range));
        if is_shared || self.session.is_none_or(|session| !session.settings.checksums) {
            allocation.unchecked = Default::default();
        } else if !allocation.unchecked.is_empty() {
            self.unchecked.insert(memory);
        }
    }

    /// Covers the device's writes that no unfinished work can change.
    fn write_checksums(&mut self, log: &mut Log) {
        if self.unchecked.is_empty() {
            return;
        }
        let (mut resources, is_running) = (self.resources.lock(), self.progress.is_running_commands());
        self.unchecked.retain(|&memory| {
            let (Some(allocation), Some(visible)) = (self.allocations.get_mut(&memory), resources.visible(memory))
            else {
                return false;
            };
            visible
                .opaque
                .iter()
                .chain(std::iter::once(allocation.size..u64::MAX))
                .for_each(|range| allocation.unchecked.remove(range));
            let mut settled = allocation.unchecked.clone();
            let written = self
                .progress
                .unfinished_writes()
                .filter(|write| write.span.memory == memory)
                .map(|write| write.span.range.clone());
            let exposed = visible.exposed.iter().chain(visible.pinned.iter()).filter(|_| is_running);
            written.chain(exposed).for_each(|range| settled.remove(range));
            if let Some(view) = allocation.view.filter(|_| !settled.is_empty()) {
                // SAFETY: the ranges lie in the allocation, and the reference has what the device has.
                let hash = unsafe { hash_ranges(view.pair.reference as *const u8, settled.iter()) };
                let ranges = settled.iter().map(|range| (range.start, range.end)).collect();
                log.note(&Note::MemoryChecksum { device: self.gpu.handle(), memory, ranges, hash });
            }
            settled.iter().for_each(|range| allocation.unchecked.remove(range));
            !allocation.unchecked.is_empty()
        });
    }
}
