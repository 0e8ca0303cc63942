//! The kernel's write watch: `userfaultfd` in asynchronous write-protect mode, read with `PAGEMAP_SCAN`.
//! It needs Linux 6.7 and no privilege, raises no signal, and sees the kernel's own writes too.

use std::ops::Range;
use std::os::fd::{AsRawFd, FromRawFd, OwnedFd};

const USER_MODE_ONLY: i32 = 1;
const FEATURES: u64 = 1 << 12 | 1 << 13 | 1 << 15; // Shared memory, untouched pages, asynchronous.
const API: u64 = 0xc018_aa3f;
const REGISTER: u64 = 0xc020_aa00;
const UNREGISTER: u64 = 0x8010_aa01;
const WRITE_PROTECT: u64 = 0xc018_aa06;
const PAGEMAP_SCAN: u64 = 0xc060_6610;

#[repr(C)]
#[derive(Default)]
struct Scan {
    size: u64,
    flags: u64,
    start: u64,
    end: u64,
    walk_end: u64,
    regions: u64,
    region_count: u64,
    max_pages: u64,
    inverted: u64,
    required: u64,
    any_of: u64,
    returned: u64,
}

pub struct Watch {
    faults: OwnedFd,
    pagemap: OwnedFd,
}

/// Ranges are whole pages.
impl Watch {
    /// `None` where the kernel or a sandbox lacks it.
    pub fn open() -> Option<Self> {
        // SAFETY: the call makes a new descriptor, or fails.
        let faults = unsafe {
            let faults = libc::syscall(libc::SYS_userfaultfd, libc::O_CLOEXEC | libc::O_NONBLOCK | USER_MODE_ONLY);
            (faults >= 0).then(|| OwnedFd::from_raw_fd(faults as i32))?
        };
        let watch = Self { faults, pagemap: std::fs::File::open("/proc/self/pagemap").ok()?.into() };
        (watch.control(API, [0xaa, FEATURES, 0]) && watch.works()).then_some(watch)
    }

    fn works(&self) -> bool {
        let page = vktape_format::memory::page_size();
        let Ok(mut memory) = memmap2::MmapMut::map_anon(2 * page) else { return false };
        let (start, mut written) = (memory.as_ptr() as usize, Vec::new());
        if self.register(start..start + 2 * page) && self.protect(start..start + 2 * page) {
            memory[page] = 1;
            self.take_written(start..start + 2 * page, &mut written);
        }
        written.len() == 1 && written[0] == (start + page..start + 2 * page)
    }

    fn control<const N: usize>(&self, request: u64, mut argument: [u64; N]) -> bool {
        // SAFETY: each request's argument is that many words.
        unsafe { libc::ioctl(self.faults.as_raw_fd(), request as _, argument.as_mut_ptr()) == 0 }
    }

    /// Until pages are protected or taken, they count as written.
    pub fn register(&self, range: Range<usize>) -> bool {
        self.control(REGISTER, [range.start as u64, range.len() as u64, 2, 0])
    }

    pub fn unregister(&self, range: Range<usize>) {
        self.control(UNREGISTER, [range.start as u64, range.len() as u64]);
    }

    pub fn protect(&self, range: Range<usize>) -> bool {
        self.control(WRITE_PROTECT, [range.start as u64, range.len() as u64, 1])
    }

    pub fn unprotect(&self, range: Range<usize>) {
        self.control(WRITE_PROTECT, [range.start as u64, range.len() as u64, 0]);
    }

    /// Adds the pages that were written since they were last taken, and protects them again. If the kernel will not
    /// say, as after the program has closed the watch's descriptors, that is all of them.
    pub fn take_written(&self, range: Range<usize>, written: &mut Vec<Range<usize>>) {
        const PROTECT_AND_CHECK: u64 = 3;
        const WRITTEN: u64 = 2;
        let (mut regions, mut start, end) = ([[0u64; 3]; 256], range.start as u64, range.end as u64);
        while start < end {
            let mut scan = Scan {
                size: size_of::<Scan>() as u64,
                flags: PROTECT_AND_CHECK,
                start,
                end,
                regions: regions.as_mut_ptr() as u64,
                region_count: regions.len() as u64,
                required: WRITTEN,
                returned: WRITTEN,
                ..Scan::default()
            };
            // SAFETY: the kernel writes at most `region_count` regions.
            let count = unsafe { libc::ioctl(self.pagemap.as_raw_fd(), PAGEMAP_SCAN as _, &mut scan) };
            if count < 0 || scan.walk_end <= start {
                return written.push(start as usize..range.end);
            }
            written.extend(regions[..count as usize].iter().map(|region| region[0] as usize..region[1] as usize));
            start = scan.walk_end;
        }
    }

    /// For a forked child, whose scans would take the parent's pages. The watch is never used or dropped afterwards.
    pub fn abandon(&self) {
        // SAFETY: see above.
        unsafe {
            libc::close(self.faults.as_raw_fd());
            libc::close(self.pagemap.as_raw_fd());
        }
    }
}
