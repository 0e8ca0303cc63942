//! Memory of their own for resources that do not fit where the program put them.
//!
//! The program's allocation, a block, stays the one place that has the bytes in their captured layout. The host's
//! writes go to the block and to each home, and what the device wrote to a home is gathered when it is needed.

use super::resources::Kind;
use ash::prelude::VkResult;
use ash::vk;
use std::ops::Range;
use std::rc::Rc;
use std::sync::Arc;
use vktape_driver::Gpu;

/// Bytes that lie at `captured` in the block and at `live` in a home.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Piece {
    pub captured: u64,
    pub live: u64,
    pub length: u64,
}

pub struct Home {
    gpu: Arc<Gpu>,
    pub memory: vk::DeviceMemory,
    pub memory_type: u32,
    pub size: u64,
    pub kind: Kind,
    /// The part of the block that it stands for, and where that starts in it.
    pub span: Range<u64>,
    pub start: u64,
    /// In rising order, and inside the home. None unless the host can see the bytes.
    pieces: Vec<Piece>,
    mapping: *mut u8,
}

pub fn overlap(a: &Range<u64>, b: &Range<u64>) -> bool {
    a.start < b.end && b.start < a.end
}

impl Home {
    /// # Safety
    /// `info` is valid.
    pub unsafe fn new(
        gpu: &Arc<Gpu>,
        info: &vk::MemoryAllocateInfo,
        kind: Kind,
        span: Range<u64>,
        start: u64,
    ) -> VkResult<Self> {
        // SAFETY: the caller's promise, and `home` frees the memory if the next step fails.
        unsafe {
            let home = Self {
                gpu: gpu.clone(),
                memory: gpu.device.allocate_memory(info, None)?,
                memory_type: info.memory_type_index,
                size: info.allocation_size,
                kind,
                span,
                start,
                pieces: Vec::new(),
                mapping: std::ptr::null_mut(),
            };
            gpu.clear(home.memory, info)?;
            Ok(home)
        }
    }

    /// From now on these pieces follow the host's writes.
    ///
    /// # Safety
    /// The home is host-visible and coherent, and this is called once.
    pub unsafe fn map(&mut self, mut pieces: Vec<Piece>) -> VkResult<()> {
        pieces.iter_mut().for_each(|piece| piece.length = piece.length.min(self.size.saturating_sub(piece.live)));
        pieces.retain(|piece| piece.length > 0);
        pieces.sort_by_key(|piece| piece.captured);
        // SAFETY: the caller's promise.
        self.mapping = unsafe { self.gpu.map(self.memory) }?;
        self.pieces = pieces;
        Ok(())
    }

    /// The parts of `range` that it has, each with its address here.
    fn parts(&self, range: Range<u64>) -> impl Iterator<Item = (Range<usize>, *mut u8)> {
        let first = self.pieces.partition_point(|piece| piece.captured.saturating_add(piece.length) <= range.start);
        self.pieces[first..].iter().take_while(move |piece| piece.captured < range.end).filter_map(move |piece| {
            let part = piece.captured.max(range.start)..piece.captured.saturating_add(piece.length).min(range.end);
            let at = self.mapping.wrapping_add((piece.live + (part.start - piece.captured)) as usize);
            (part.start < part.end).then_some((part.start as usize..part.end as usize, at))
        })
    }

    /// Takes what it has of `run`, which lies at `offset` in the block.
    pub fn mirror(&self, offset: u64, run: &[u8]) {
        for (part, at) in self.parts(offset..offset + run.len() as u64) {
            let bytes = &run[part.start - offset as usize..][..part.len()];
            // SAFETY: every piece lies in the mapping.
            unsafe { at.copy_from_nonoverlapping(bytes.as_ptr(), bytes.len()) };
        }
    }

    pub fn gather(&self, block: &mut [u8], range: Range<u64>) {
        for (part, at) in self.parts(range.start..range.end.min(block.len() as u64)) {
            // SAFETY: every piece lies in the mapping, and the block's memory is not the home's.
            block[part.clone()].copy_from_slice(unsafe { std::slice::from_raw_parts(at, part.len()) });
        }
    }
}

impl Drop for Home {
    fn drop(&mut self) {
        // SAFETY: the memory is this one's own, and its resources or the program's allocation are gone.
        unsafe { self.gpu.device.free_memory(self.memory, None) };
    }
}

/// One of the program's allocations.
#[derive(Default)]
pub struct Block {
    pub(super) captured_size: u64,
    pub(super) captured_flags: vk::MemoryPropertyFlags,
    pub(super) size: u64,
    pub(super) memory_type: u32,
    pub(super) allocate_flags: vk::MemoryAllocateFlags,
    pub(super) is_external: bool,
    /// Whether it is dedicated to an image in the driver's own layout, so that captured bytes mean nothing in it.
    pub is_opaque: bool,
    /// Where buffers will overlap.
    pub(super) alias_spans: Vec<Range<u64>>,
    /// Each resource holds its home's ticket. A home outlives its resources, for the next that is bound there.
    pub(super) homes: Vec<(Home, Rc<()>)>,
    /// The buffers and linear images that are bound in place, with tickets of their own.
    pub(super) residents: Vec<(Range<u64>, Rc<()>)>,
}

pub fn is_held(ticket: &Rc<()>) -> bool {
    Rc::strong_count(ticket) > 1
}

impl Block {
    /// Passes on a write of the host's.
    pub fn mirror(&self, offset: u64, run: &[u8]) {
        self.homes.iter().for_each(|(home, _)| home.mirror(offset, run));
    }

    /// Brings a range of the block's own bytes up to date.
    pub fn gather(&self, bytes: &mut [u8], range: Range<u64>) {
        self.homes.iter().for_each(|(home, _)| home.gather(bytes, range.clone()));
    }
}
