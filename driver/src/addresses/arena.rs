//! Host memory at addresses that another process can have again.

use crate::Intervals;
use parking_lot::Mutex;
use std::ops::Range;

/// Far from where Linux and the sanitizers put anything, and within 47 bits.
pub const ARENA: Range<u64> = 0x2a00_0000_0000..0x2b00_0000_0000;
/// Drivers want imported memory to be aligned to at most this.
pub const ALIGNMENT: u64 = 64 << 10;

static FREE: Mutex<Option<Intervals>> = Mutex::new(None);

/// Zeroed memory at a known address, which is unmapped when this is dropped.
pub struct Placement {
    pub address: u64,
    pub size: u64,
}

impl Placement {
    /// `None` if anything is mapped there already, which is left alone.
    pub fn at(address: u64, size: u64) -> Option<Self> {
        let flags = libc::MAP_PRIVATE | libc::MAP_ANONYMOUS | libc::MAP_NORESERVE | libc::MAP_FIXED_NOREPLACE;
        // SAFETY: this kind of mapping replaces nothing.
        let mapped =
            unsafe { libc::mmap(address as _, size as usize, libc::PROT_READ | libc::PROT_WRITE, flags, -1, 0) };
        // An old kernel takes the address as a hint.
        (mapped != libc::MAP_FAILED).then(|| Self { address: mapped as u64, size }).filter(|own| own.address == address)
    }

    /// Somewhere in the arena.
    pub fn anywhere(size: u64) -> Option<Self> {
        const SKIP: u64 = 1 << 30;
        for _ in 0..64 {
            let address = FREE.lock().get_or_insert_with(|| ARENA.into()).take(size)?;
            match Self::at(address, size) {
                // Something else lives there, such as the arena of a replay that is being captured.
                None if std::io::Error::last_os_error().raw_os_error() == Some(libc::EEXIST) => {
                    FREE.lock().as_mut()?.remove(address..address + SKIP);
                }
                placed => return placed,
            }
        }
        None
    }
}

impl Drop for Placement {
    fn drop(&mut self) {
        // SAFETY: the mapping is this one's own.
        unsafe { libc::munmap(self.address as _, self.size as usize) };
        if let Some(free) = FREE.lock().as_mut().filter(|_| ARENA.contains(&self.address)) {
            free.insert(self.address..self.address + self.size);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_occupied_address_is_refused_and_keeps_its_bytes() {
        let first = Placement::anywhere(ALIGNMENT).unwrap();
        // SAFETY: the placement is writable, and stays mapped.
        unsafe {
            (first.address as *mut u32).write(77);
            assert!(Placement::at(first.address, ALIGNMENT).is_none());
            assert_eq!((first.address as *const u32).read(), 77);
        }
    }
}
