//! What the programs are made from.

mod buffer;
mod commands;
mod device;
mod image;
mod kernel;
mod painter;
mod tally;

pub use buffer::Buffer;
pub use commands::barrier;
pub use device::{ENTRY, Gpu, Setup};
pub use image::{COLOR, Image, WHOLE, transition};
pub use kernel::{Kernel, mixed};
pub use painter::{Painter, dynamic};

/// Most data is one square picture's worth of words.
pub const SIDE: u32 = 128;
pub const WORDS: usize = (SIDE * SIDE) as usize;
pub const BYTES: u64 = 4 * WORDS as u64;

pub fn noise(seed: u64) -> Vec<u32> {
    let mut random = fastrand::Rng::with_seed(seed);
    (0..WORDS).map(|_| random.u32(..)).collect()
}

/// The program's argument at this index after its name, if it has one.
pub fn argument(index: usize) -> Option<u64> {
    std::env::args().nth(2 + index).map(|text| text.parse().expect("a number"))
}

/// Runs `work` on this many threads at once, giving each its index.
pub fn on_threads(count: usize, work: impl Fn(usize) + Sync) {
    let work = &work;
    std::thread::scope(|scope| (0..count).for_each(|index| drop(scope.spawn(move || work(index)))));
}

/// An empty file with no name.
pub unsafe fn memory_file() -> std::fs::File {
    std::os::fd::FromRawFd::from_raw_fd(libc::memfd_create(c"data".as_ptr(), 0))
}

pub fn bytes(words: &[u32]) -> Vec<u8> {
    words.iter().flat_map(|word| word.to_le_bytes()).collect()
}

pub fn leak<'a, T>(value: T) -> &'a mut T {
    Box::leak(Box::new(value))
}

/// Zeroed pages that are never freed.
pub unsafe fn pages(count: usize) -> *mut u8 {
    let (access, kind) = (libc::PROT_READ | libc::PROT_WRITE, libc::MAP_PRIVATE | libc::MAP_ANONYMOUS);
    libc::mmap(std::ptr::null_mut(), count * vktape_format::memory::page_size(), access, kind, -1, 0).cast()
}

/// A handle that names nothing, and faults when it is followed.
pub unsafe fn junk<H: ash::vk::Handle>() -> H {
    H::from_raw(unreadable::<u8>() as u64)
}

/// A pointer that faults when it is followed.
pub unsafe fn unreadable<T>() -> *mut T {
    let page = pages(1);
    libc::mprotect(page.cast(), 1, libc::PROT_NONE);
    page.cast()
}

/// Leaves the picture that a replay must export, as rows of RGB, in the file `$VKTAPE_TEST_PICTURE`.
pub fn leave_picture(pixels: impl Iterator<Item = [u8; 3]>) {
    if let Some(path) = std::env::var_os("VKTAPE_TEST_PICTURE") {
        std::fs::write(path, pixels.flatten().collect::<Vec<_>>()).unwrap();
    }
}

/// Ends a program that this driver cannot run.
pub fn unsupported(what: impl std::fmt::Debug) -> ! {
    eprintln!("this driver lacks {what:?}");
    std::process::exit(77)
}
