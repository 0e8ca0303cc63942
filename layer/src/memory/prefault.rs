//! Faults in the other copies of a large allocation on another core, while the program fills its shadow for the first
//! time. The next submit would otherwise wait for those pages.

use std::sync::Arc;
use std::time::Duration;
use vktape_format::journal::spawn_without_signals;
use vktape_format::memory::page_size;

const FROM: usize = 32 << 20;
const PIECE: usize = 2 << 20;
/// It gives up on a program that has not filled the next piece after this many pauses.
const PATIENCE: usize = 50;
const PAUSE: Duration = Duration::from_millis(2);

/// The work stops soon after this is dropped.
pub struct Prefault {
    _wanted: Arc<()>,
}

fn is_resident(page: usize) -> bool {
    let mut state = 0u8;
    // SAFETY: one page has one byte of state. An address that is no longer mapped only fails.
    unsafe { libc::mincore(page as _, page_size(), &mut state) == 0 && state & 1 != 0 }
}

impl Prefault {
    /// `copies` are in ordinary memory. Only what the program has filled is followed, so unused memory stays free.
    pub fn start(shadow: usize, copies: Vec<usize>, length: usize) -> Option<Self> {
        let wanted = (length >= FROM).then(|| Arc::new(()))?;
        let (owner, page) = (Arc::downgrade(&wanted), page_size());
        let follow = move || {
            for offset in (0..length / PIECE).map(|piece| piece * PIECE) {
                let is_filled = || is_resident(shadow + offset) && is_resident(shadow + offset + PIECE - page);
                let waits = (0..PATIENCE).take_while(|_| !is_filled()).map(|_| std::thread::sleep(PAUSE)).count();
                if waits == PATIENCE || owner.strong_count() == 0 {
                    return;
                }
                for start in copies.iter().map(|copy| (copy + offset) / page * page) {
                    // SAFETY: this advice changes no byte, even of memory that has been freed meanwhile.
                    unsafe { libc::madvise(start as _, PIECE, libc::MADV_POPULATE_WRITE) };
                }
            }
        };
        spawn_without_signals("vktape-prefault", follow).ok().map(|()| Self { _wanted: wanted })
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use memmap2::{Advice, MmapMut};

    #[test]
    fn the_copy_follows_as_far_as_the_shadow_is_filled_and_keeps_its_bytes() {
        let [mut shadow, mut copy] = [0; 2].map(|_| MmapMut::map_anon(FROM).unwrap());
        [&shadow, &copy].map(|map| map.advise(Advice::NoHugePage)).into_iter().for_each(drop);
        shadow[..3 * PIECE + 1].fill(1);
        copy[5] = 7;
        let start = copy.as_ptr() as usize;
        let prefault = Prefault::start(shadow.as_ptr() as usize, vec![start], FROM).unwrap();
        while Arc::weak_count(&prefault._wanted) > 0 {
            std::thread::sleep(PAUSE);
        }
        let resident = (0..FROM).step_by(page_size()).filter(|offset| is_resident(start + offset)).count();
        assert_eq!((resident * page_size(), &copy[4..7]), (3 * PIECE, &[0, 7, 0][..]));
    }
}
