//! One allocation's state, and the bringing of its device writes to the host.

use super::fetch::{Fetcher, slow_to_read};
use super::prefault::Prefault;
use super::view::View;
use ash::vk;
use std::ops::Range;
use vktape_driver::addresses::Placement;
use vktape_driver::{Gpu, Intervals, Watch};
use vktape_format::memory::page_size;

/// On a software driver, an exposed range of this size is worth watching for the device's writes.
const WATCH_FROM: u64 = 256 << 10;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Origin {
    Own,
    /// It stands in for the program's own memory at this address.
    Host(usize),
    Exported,
    /// Imported from an export of this process.
    Reimported,
    Foreign,
}

pub struct Allocation {
    pub handle: vk::DeviceMemory,
    pub size: u64,
    pub memory_type: u32,
    pub flags: vk::MemoryPropertyFlags,
    pub origin: Origin,
    pub placement: Option<Placement>,
    /// From its first map on.
    pub view: Option<View>,
    pub prefault: Option<Prefault>,
    /// Whether the program can reach it now.
    pub is_mapped: bool,
    /// What the device may have written since the view had it.
    pub stale: Intervals,
    /// The value of the device's counter of runs when the view last had the exposed ranges.
    pub runs_seen: u64,
    /// What the device has written, and no checksum covers yet.
    pub unchecked: Intervals,
    /// The stale places of objects that are gone, whose bytes mean nothing.
    pub abandoned: Intervals,
    /// The driver's own pages, if they are watched.
    watched: Option<Range<usize>>,
    /// A buffer for the fetcher, and its size.
    cover: Option<(vk::Buffer, u64)>,
}

impl Allocation {
    pub fn new(
        gpu: &Gpu,
        handle: vk::DeviceMemory,
        info: &vk::MemoryAllocateInfo,
        origin: Origin,
        placement: Option<Placement>,
    ) -> Self {
        Self {
            handle,
            size: info.allocation_size,
            memory_type: info.memory_type_index,
            flags: gpu.physical.memory_flags(info.memory_type_index),
            origin,
            placement,
            view: None,
            prefault: None,
            is_mapped: false,
            stale: Intervals::new(),
            runs_seen: 0,
            unchecked: Intervals::new(),
            abandoned: Intervals::new(),
            watched: None,
            cover: None,
        }
    }

    /// Marks exposed bytes as stale: on a software driver, only the pages that have been written.
    pub fn suspect(&mut self, range: Range<u64>, watch: Option<&Watch>) {
        let (Some(watch), Some(View { real, .. })) =
            (watch.filter(|_| range.end - range.start >= WATCH_FROM), self.view)
        else {
            return self.stale.insert(range);
        };
        let page = page_size();
        let pages = |range: Range<u64>| {
            (real + range.start as usize).next_multiple_of(page)..(real + range.end as usize) / page * page
        };
        if self.watched.is_none() && watch.register(pages(0..self.size)) {
            self.watched = Some(pages(0..self.size));
        }
        let inner = pages(range.clone());
        let mut written = vec![real + range.start as usize..inner.start, inner.end..real + range.end as usize];
        watch.take_written(inner, &mut written);
        self.stale.extend(written.into_iter().map(|part| (part.start - real) as u64..(part.end - real) as u64));
    }

    /// Brings the stale ranges to the view.
    pub fn refresh(&mut self, gpu: &Gpu, fetcher: Option<&mut Fetcher>) {
        let Some(view) = self.view.filter(|_| !self.stale.is_empty()) else { return };
        let mut stale = std::mem::take(&mut self.stale);
        stale.remove(self.size..u64::MAX);
        let is_worth = slow_to_read(&gpu.physical, self.flags)
            && stale.iter().map(|range| range.end - range.start).sum::<u64>() >= Fetcher::WORTH_FROM;
        // SAFETY: the allocation is alive and mapped, and the ranges lie in it.
        unsafe {
            if let Some(fetcher) = fetcher.filter(|_| is_worth && !view.is_shared()) {
                self.cover = self.cover.or_else(|| fetcher.cover(self.handle, self.size, self.memory_type));
                if let Some((buffer, length)) = self.cover {
                    let ranges: Vec<_> = stale.within(0..length).collect();
                    if fetcher
                        .fetch(buffer, &ranges, |offset, fresh| view.pull(offset as usize, fresh, &mut self.unchecked))
                        .is_ok()
                    {
                        stale.remove(0..length);
                    }
                }
            }
            gpu.invalidate(self.handle, self.flags);
            for range in stale.iter() {
                let fresh = std::slice::from_raw_parts(
                    (view.real + range.start as usize) as *const u8,
                    (range.end - range.start) as usize,
                );
                view.pull(range.start as usize, fresh, &mut self.unchecked);
            }
        }
    }

    /// Undoes what the layer has done to the driver's memory.
    pub fn release(&mut self, gpu: &Gpu, watch: Option<&Watch>) {
        watch.zip(self.watched.take()).into_iter().for_each(|(watch, pages)| watch.unregister(pages));
        // SAFETY: the buffer is the layer's own, and no fetch is under way.
        self.cover.take().into_iter().for_each(|(buffer, _)| unsafe { gpu.device.destroy_buffer(buffer, None) });
    }
}
