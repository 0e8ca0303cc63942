//! The memory of shadows and their reference copies. It comes in a few large mappings, which are quick to scan.

use memmap2::{MmapOptions, MmapRaw};
use std::ops::Range;
use vktape_driver::{Intervals, Watch};
use vktape_format::memory::page_size;

const CHUNK_BYTES: usize = 1 << 30;

/// For a large stretch of ordinary memory that the layer writes: huge pages are far cheaper to fault in.
pub fn prefer_huge_pages(start: usize, length: usize) {
    const HUGE_FROM: usize = 8 << 20;
    if length >= HUGE_FROM {
        let first = start.next_multiple_of(page_size());
        // SAFETY: this advice changes no byte.
        unsafe { libc::madvise(first as _, (start + length - first) / page_size() * page_size(), libc::MADV_HUGEPAGE) };
    }
}

struct Chunk {
    shadows: MmapRaw,
    references: MmapRaw,
    free: Intervals,
    /// Nothing beyond this has been given out.
    used: usize,
    is_watched: bool,
}

/// Two stretches of zeroed pages.
#[derive(Clone, Copy)]
pub struct Pair {
    pub shadow: usize,
    pub reference: usize,
    pub length: usize,
    pub is_watched: bool,
}

pub struct Pool {
    watch: Option<&'static Watch>,
    chunks: Vec<Chunk>,
}

impl Chunk {
    fn new(length: usize, watch: Option<&Watch>) -> Option<Self> {
        let map = || MmapOptions::new().len(length).no_reserve_swap().map_anon().ok().map(MmapRaw::from);
        let (shadows, references) = (map()?, map()?);
        let start = shadows.as_ptr() as usize;
        let is_watched = watch.is_some_and(|watch| watch.register(start..start + length));
        Some(Self { shadows, references, free: (0..length as u64).into(), used: 0, is_watched })
    }

    fn take(&mut self, length: usize) -> Option<Pair> {
        let offset = self.free.take(length as u64)? as usize;
        self.used = self.used.max(offset + length);
        let (shadow, reference) = (self.shadows.as_ptr() as usize + offset, self.references.as_ptr() as usize + offset);
        prefer_huge_pages(reference, length);
        Some(Pair { shadow, reference, length, is_watched: self.is_watched })
    }
}

impl Pool {
    pub fn new(watch: Option<&'static Watch>) -> Self {
        Self { watch, chunks: Vec::new() }
    }

    pub fn take(&mut self, size: usize) -> Option<Pair> {
        let length = size.checked_next_multiple_of(page_size())?;
        let pair = self.chunks.iter_mut().find_map(|chunk| chunk.take(length)).or_else(|| {
            self.chunks
                .push(Chunk::new(length.max(CHUNK_BYTES), self.watch).or_else(|| Chunk::new(length, self.watch))?);
            self.chunks.last_mut()?.take(length)
        })?;
        self.watch.iter().for_each(|watch| _ = watch.protect(pair.shadow..pair.shadow + length));
        Some(pair)
    }

    pub fn give_back(&mut self, pair: Pair) {
        for chunk in &mut self.chunks {
            let offset = pair.shadow.wrapping_sub(chunk.shadows.as_ptr() as usize);
            if offset < chunk.shadows.len() {
                for start in [pair.shadow, pair.reference] {
                    // SAFETY: the pair's owner is done with these pages.
                    unsafe { vktape_format::memory::clear(start as *mut u8, pair.length, true) };
                }
                chunk.free.insert(offset as u64..(offset + pair.length) as u64);
            }
        }
    }

    /// Staging memory is mostly filled again, and one needless comparison costs far less than a fault for each page.
    /// So these shadow pages count as written until the next scan.
    pub fn expect_writes(&self, ranges: impl Iterator<Item = Range<usize>>) {
        let (mut pages, page) = (Intervals::new(), page_size());
        pages.extend(ranges.map(|range| (range.start / page * page) as u64..range.end.next_multiple_of(page) as u64));
        pages
            .iter()
            .zip(self.watch.iter().cycle())
            .for_each(|(range, watch)| watch.unprotect(range.start as usize..range.end as usize));
    }

    /// Adds the addresses of the watched shadow pages that were written since the last time.
    pub fn take_written(&self, written: &mut Vec<Range<usize>>) {
        for (chunk, watch) in self.chunks.iter().filter(|chunk| chunk.is_watched).zip(self.watch.iter().cycle()) {
            let start = chunk.shadows.as_ptr() as usize;
            watch.take_written(start..start + chunk.used, written);
        }
    }
}
