//! Takes a snapshot: the state's prelude, and then what the devices hold. The layer reads the program's devices, and
//! `trim` those of a replay.

use crate::Gpu;
use crate::contents::{LaidOut, Mover, Piece};
use ash::prelude::VkResult;
use ash::vk::{self, Handle, ObjectType};
use std::io;
use std::ops::Range;
use std::sync::Arc;
use vktape_format::file::packet::Tag;
use vktape_format::memory::WritesBuilder;
use vktape_format::note::Note;
use vktape_format::snapshot::{PIECE_BYTES, Restore, Sink};
use vktape_format::state::{Contents, MemoryContents, Selection, State};

#[derive(Debug, thiserror::Error)]
pub enum SnapshotError {
    #[error("reading the device failed with {0:?}")]
    Device(#[from] vk::Result),
    #[error(transparent)]
    Write(#[from] io::Error),
}

/// The idle devices. Everything is named by its captured handle.
pub trait Devices {
    /// The device, and a queue of it with its family that nothing else is using.
    fn device(&mut self, device: u64) -> Option<(Arc<Gpu>, (vk::Queue, u32))>;

    /// The driver's handle for an object.
    fn live(&self, device: u64, kind: ObjectType, handle: u64) -> u64;

    /// Whether [`Self::read_memory`] gives what the device has written too.
    fn shows_device_writes(&self, device: u64, memory: u64) -> bool;

    /// Fills `bytes` from a host-visible allocation. They are zero beforehand.
    fn read_memory(&mut self, device: u64, memory: u64, offset: u64, bytes: &mut [u8]) -> VkResult<()>;

    /// Whether an image can be read while its swapchain has it.
    fn can_read_presented(&self, gpu: &Gpu) -> bool;
}

/// Pieces lie on a grid, so that each has the same key in every snapshot. Gives each one's key and ranges, and
/// whether it may have changed.
fn grid(own: &MemoryContents) -> impl Iterator<Item = ([u64; 2], Vec<Range<u64>>, bool)> {
    let mut cells: Vec<_> =
        own.ranges.iter().flat_map(|range| range.start / PIECE_BYTES..range.end.div_ceil(PIECE_BYTES)).collect();
    cells.dedup();
    cells.into_iter().map(|cell| {
        let span = cell * PIECE_BYTES..(cell + 1) * PIECE_BYTES;
        ([own.id, cell], own.ranges.within(span.clone()).collect(), own.changed.overlaps(span))
    })
}

/// Writes all of a snapshot but its first and last note.
///
/// # Safety
/// The devices are idle, and have the selected objects in the state that `state` says.
pub unsafe fn take(
    state: &State,
    selection: &Selection,
    devices: &mut dyn Devices,
    sink: &mut dyn Sink,
) -> Result<(), SnapshotError> {
    state.prelude(selection, |thread, tag, payload| sink.packet(thread, tag, payload))?;
    for (device, mut contents) in state.contents(selection) {
        let Some((gpu, queue)) = devices.device(device) else { continue };
        let mut note = |note: Note| sink.packet(0, Tag::NOTE, &note.to_bytes());
        if contents.images.iter().any(|image| image.is_lost) {
            note(Note::Inexact { reason: "a snapshot lacks the texels of a shared or protected image".into() })?;
        }
        for own in &mut contents.images {
            own.parts.retain(|_| !own.is_presented || devices.can_read_presented(&gpu));
            let (image, shape, layouts, has_texels) =
                (own.handle, own.shape, own.layouts.clone(), !own.parts.is_empty());
            let what = Restore::Image { image, shape, layouts, is_preinitialized: own.is_preinitialized, has_texels };
            note(Note::Restore { device, what })?;
        }
        // SAFETY: the caller's promise.
        let mut mover = unsafe { Mover::new(&gpu, queue) }?;
        for own in contents.pools.iter().filter(|own| !own.reset.is_empty()) {
            let live = vk::QueryPool::from_raw(devices.live(device, ObjectType::QUERY_POOL, own.handle));
            let states = mover.read_queries(live, own.values, &own.reset)?;
            note(Note::Restore {
                device,
                what: Restore::Queries { pool: own.handle, kind: own.kind.as_raw(), states },
            })?;
        }
        contents.memories.iter().try_for_each(|own| store_memory(device, own, devices, sink))?;
        store_resources(device, &contents, devices, &mut mover, sink)?;
    }
    Ok(())
}

/// Host-visible memory starts as zeros, so pages of zeros are left out.
fn store_memory(
    device: u64,
    own: &MemoryContents,
    devices: &mut dyn Devices,
    sink: &mut dyn Sink,
) -> Result<(), SnapshotError> {
    const PAGE: usize = 4096;
    let (mut writes, mut bytes) = (WritesBuilder::default(), Vec::new());
    for (key, ranges, has_changed) in grid(own) {
        if !has_changed && sink.has(key) {
            sink.repeat(key)?;
            continue;
        }
        writes.restart(device, own.handle);
        for range in ranges {
            bytes.clear();
            bytes.resize((range.end - range.start) as usize, 0);
            devices.read_memory(device, own.handle, range.start, &mut bytes)?;
            for (offset, page) in (range.start..).step_by(PAGE).zip(bytes.chunks(PAGE)) {
                if *page != [0; PAGE][..page.len()] {
                    writes.add(offset, page);
                }
            }
        }
        sink.piece(key, Tag::MEMORY, if writes.is_empty() { &[] } else { writes.payload() })?;
    }
    Ok(())
}

fn store_resources(
    device: u64,
    contents: &Contents,
    devices: &dyn Devices,
    mover: &mut Mover,
    sink: &mut dyn Sink,
) -> Result<(), SnapshotError> {
    // Each piece's key, and its note unless the sink has it as it is.
    let (mut order, mut pieces) = (Vec::new(), Vec::new());
    let mut add = |key, has_changed: bool, what, piece| {
        let is_fresh = has_changed || !sink.has(key);
        order.push((key, is_fresh.then_some(Note::Restore { device, what })));
        pieces.extend(is_fresh.then_some(piece));
    };
    for own in contents
        .buffers
        .iter()
        .filter(|own| own.visible_in.is_none_or(|memory| !devices.shows_device_writes(device, memory)))
    {
        let live = vk::Buffer::from_raw(devices.live(device, ObjectType::BUFFER, own.handle));
        for (_, ranges, has_changed) in grid(own).filter(|_| !live.is_null()) {
            for range in ranges {
                let what = Restore::Bytes { buffer: own.handle, offset: range.start };
                add([own.id, range.start], has_changed, what, Piece::Bytes(live, range));
            }
        }
    }
    for own in &contents.images {
        let image = vk::Image::from_raw(devices.live(device, ObjectType::IMAGE, own.handle));
        let laid_out = LaidOut { image, shape: own.shape, layouts: &own.layouts };
        for (index, part) in (0..).zip(&own.parts).filter(|_| !image.is_null()) {
            let what = Restore::Texels { image: own.handle, part: part.clone() };
            add([own.id, index], own.has_changed, what, Piece::Texels(laid_out, part.clone()));
        }
    }
    let mut order = order.into_iter();
    mover.read(&pieces, |bytes| {
        for (key, note) in order.by_ref() {
            match note {
                Some(note) => return Ok(sink.piece(key, Tag::NOTE, &[&note.to_bytes(), bytes].concat())?),
                None => sink.repeat(key)?,
            }
        }
        Ok::<_, SnapshotError>(())
    })?;
    Ok(order.try_for_each(|(key, _)| sink.repeat(key))?)
}
