//! What the layer keeps for each instance and device, found from any of their dispatchable handles without a lock.

use crate::breadcrumbs::Breadcrumbs;
use crate::frames::Frames;
use crate::loader::GetProcAddr;
use crate::memory::{MappedMemory, Resources};
use crate::session::Session;
use foldhash::HashSet;
use parking_lot::Mutex;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicPtr, AtomicUsize};
use std::sync::{Arc, LazyLock};
use vktape_driver::addresses::Addressing;
use vktape_driver::{Functions, Gpu};
use vktape_format::api::Facts;

pub struct Instance {
    pub session: Option<&'static Session>,
    pub next: ash::Instance,
    pub next_proc_addr: GetProcAddr,
    pub next_physical_proc_addr: Option<GetProcAddr>,
    pub functions: Arc<Functions>,
    /// The functions that the layer's own queries may use.
    pub own_functions: Arc<Functions>,
    /// What has been written in a note already.
    pub noted: Mutex<HashSet<String>>,
}

/// Locks are taken in the order of the fields, and none is held across a call of the program's.
pub struct Device {
    pub session: Option<&'static Session>,
    pub gpu: Arc<Gpu>,
    /// The program's, with their families. Only a capture that takes snapshots lists them.
    pub queues: Vec<(ash::vk::Queue, u32)>,
    pub next_proc_addr: GetProcAddr,
    pub facts: Facts,
    pub addressing: Addressing,
    pub submit_ends_frame: bool,
    pub present_ends_frame: bool,
    pub has_fault_info: bool,
    pub is_lost: AtomicBool,
    pub frames: Option<Mutex<Frames>>,
    pub memory: Arc<Mutex<MappedMemory>>,
    pub resources: Arc<Mutex<Resources>>,
    pub breadcrumbs: Option<Mutex<Breadcrumbs>>,
}

impl Device {
    /// Whether snapshots may read its buffers and images.
    pub fn has_snapshots(&self) -> bool {
        self.session.is_some_and(|session| session.recorder.is_some())
    }
}

#[allow(clippy::large_enum_variant)]
pub enum Owner {
    Instance(Instance),
    Device(Device),
}

impl Owner {
    #[inline]
    pub fn functions(&self) -> &Functions {
        match self {
            Self::Instance(instance) => &instance.functions,
            Self::Device(device) => &device.gpu.functions,
        }
    }

    /// Whether its calls are captured. They are not if there is no trace, or it belongs to the parent process.
    pub fn is_captured(&self) -> bool {
        let (Self::Instance(Instance { session, .. }) | Self::Device(Device { session, .. })) = self;
        session.zip(crate::session::current()).is_some_and(|(own, current)| std::ptr::eq(own, current))
    }
}

struct Entry {
    key: AtomicUsize,
    owner: AtomicPtr<Owner>,
}

/// Far more instances and devices than drivers allow at once.
static ENTRIES: [Entry; 4096] =
    [const { Entry { key: AtomicUsize::new(0), owner: AtomicPtr::new(std::ptr::null_mut()) } }; _];
static USED: AtomicUsize = AtomicUsize::new(0);

/// # Safety
/// `handle` is a dispatchable handle. One that is not kills the program, as it would in the loader.
#[inline]
unsafe fn key(handle: u64) -> usize {
    // SAFETY: the caller's promise.
    unsafe { (handle as *const usize).read_volatile() }
}

#[inline]
fn entry(key: usize) -> Option<&'static Entry> {
    ENTRIES[..USED.load(Acquire)].iter().find(|entry| entry.key.load(Acquire) == key)
}

/// # Safety
/// `handle` is a dispatchable handle whose instance or device outlives `'a`.
#[inline]
pub unsafe fn owner<'a>(handle: u64) -> Option<&'a Owner> {
    // SAFETY: the caller's promise.
    unsafe { entry(key(handle))?.owner.load(Acquire).as_ref() }
}

/// # Safety
/// As for [`owner`].
pub unsafe fn facts<'a>(handle: u64) -> &'a Facts {
    static NONE: LazyLock<Facts> = LazyLock::new(Facts::default);
    // SAFETY: the caller's promise.
    if let Some(Owner::Device(device)) = unsafe { (handle != 0).then(|| owner(handle)) }.flatten() {
        &device.facts
    } else {
        &NONE
    }
}

/// # Safety
/// `handle` is the new instance or device.
pub unsafe fn register(handle: u64, owner: Owner) {
    let owner = Box::into_raw(Box::new(owner));
    let is_claimed = |entry: &Entry| entry.owner.compare_exchange(std::ptr::null_mut(), owner, AcqRel, Relaxed).is_ok();
    if let Some(index) = ENTRIES.iter().position(is_claimed) {
        // SAFETY: the caller's promise.
        ENTRIES[index].key.store(unsafe { key(handle) }, Release);
        USED.fetch_max(index + 1, AcqRel);
    }
}

/// Call before the destroy goes down, after which its key can be given out again.
///
/// # Safety
/// `handle` is an instance or device that no other thread is using.
pub unsafe fn unregister(handle: u64) -> Option<Box<Owner>> {
    // SAFETY: the caller's promise; the pointer came from `register`.
    unsafe {
        let entry = entry(key(handle))?;
        entry.key.store(0, Release);
        Some(Box::from_raw(entry.owner.swap(std::ptr::null_mut(), AcqRel)))
    }
}
