//! What a snapshot has to read from the devices.

use super::resources::{Resource, is_in_use};
use super::usage::Fate;
use super::{Selection, State};
use crate::intervals::Intervals;
use crate::snapshot::{ImagePart, ImageShape, LayoutRun};
use ash::vk::{self, ImageAspectFlags as Aspect};
use std::collections::BTreeMap;

/// An allocation, or a buffer.
pub struct MemoryContents {
    pub id: u64,
    pub handle: u64,
    /// The bytes to store, and those that may have changed since the latest snapshot.
    pub ranges: Intervals,
    pub changed: Intervals,
    /// For a buffer, the handle of its allocation if the host can map that.
    pub visible_in: Option<u64>,
}

pub struct ImageContents {
    pub id: u64,
    pub handle: u64,
    pub shape: ImageShape,
    pub layouts: Vec<LayoutRun>,
    pub is_preinitialized: bool,
    /// Whether the window system has it, and not the program.
    pub is_presented: bool,
    /// Whether it holds texels that cannot be read.
    pub is_lost: bool,
    pub has_changed: bool,
    pub parts: Vec<ImagePart>,
    written: u64,
}

pub struct PoolContents {
    pub handle: u64,
    pub kind: vk::QueryType,
    /// How many numbers each query gives.
    pub values: u32,
    /// The queries that may be asked about.
    pub reset: Intervals,
}

/// One device's, in the order in which they are to be put back.
#[derive(Default)]
pub struct Contents {
    /// The host-visible allocations, less their images with optimal tiling.
    pub memories: Vec<MemoryContents>,
    pub buffers: Vec<MemoryContents>,
    pub images: Vec<ImageContents>,
    pub pools: Vec<PoolContents>,
}

fn total(ranges: &Intervals) -> u64 {
    ranges.iter().map(|range| range.end - range.start).sum()
}

impl State {
    /// What must be read for a snapshot of the selection, by the handle of each device.
    pub fn contents(&self, selection: &Selection) -> BTreeMap<u64, Contents> {
        let (mut devices, ids) = (BTreeMap::<u64, Contents>::new(), self.selected(selection));
        let mut memories = BTreeMap::new();
        for (&id, memory) in ids.iter().filter_map(|id| Some((id, self.resources.memories.get(id)?))) {
            let mut ranges = Intervals::new();
            match selection.usage {
                Some(usage) => {
                    ranges.extend(usage.memories.get(&id).iter().flat_map(|own| own.read.within(0..memory.size)))
                }
                None => ranges.insert(0..memory.size),
            }
            let (handle, changed) = (self.kept.handle(id), memory.changed.clone());
            memories.insert(id, MemoryContents { id, handle, ranges, changed, visible_in: None });
        }
        let resources = || ids.iter().filter_map(|&id| Some((id, self.resources.all.get(&id)?)));
        for (memory, span) in resources().filter(|(_, own)| own.is_exposed).filter_map(|(_, own)| own.span()) {
            memories.entry(memory).and_modify(|own| own.changed.insert(span));
        }
        let is_visible = |id: &u64| self.resources.memories[id].flags.contains(vk::MemoryPropertyFlags::HOST_VISIBLE);
        for (id, resource) in resources() {
            let device = devices.entry(self.kept.objects[&id].device).or_default();
            let place = resource.span().and_then(|(memory, span)| Some((memories.get(&memory)?, span)));
            if resource.image.is_some() {
                let is_read = place.as_ref().is_some_and(|(memory, span)| memory.ranges.overlaps(span.clone()));
                let has_changed = place.is_none_or(|(memory, span)| memory.changed.overlaps(span));
                device.images.extend(self.image_contents(id, resource, selection, is_read, has_changed));
                continue;
            }
            let (handle, mut ranges, mut changed) = (self.kept.handle(id), Intervals::new(), Intervals::new());
            if let Some((memory, span)) = &place {
                let own = |range: std::ops::Range<u64>| range.start - span.start..range.end - span.start;
                ranges.extend(memory.ranges.within(span.clone()).map(own));
                changed.extend(memory.changed.within(span.clone()).map(own));
            } else if resource.is_sparse {
                [&mut ranges, &mut changed].into_iter().for_each(|all| all.insert(0..resource.size.unwrap_or(0)));
            }
            let visible_in = place.filter(|(memory, _)| is_visible(&memory.id)).map(|(memory, _)| memory.handle);
            device.buffers.push(MemoryContents { id, handle, ranges, changed, visible_in });
        }
        self.leave_out_images(&mut memories);
        for memory in memories.into_values().filter(|memory| is_visible(&memory.id)) {
            devices.entry(self.kept.objects[&memory.id].device).or_default().memories.push(memory);
        }
        for (id, pool) in ids.iter().filter_map(|id| Some((id, self.signals.pools.get(id)?))) {
            let (object, reset) = (&self.kept.objects[id], pool.reset.clone());
            let pool = PoolContents { handle: object.handle, kind: pool.kind, values: pool.values, reset };
            devices.entry(object.device).or_default().pools.push(pool);
        }
        devices.values_mut().for_each(|device| device.images.sort_by_key(|image| image.written));
        devices
    }

    /// The bytes of an image with optimal tiling mean something only to its driver, unless a buffer lies there too.
    fn leave_out_images(&self, memories: &mut BTreeMap<u64, MemoryContents>) {
        let mut opaque = BTreeMap::<u64, Intervals>::new();
        let is_opaque = |own: &&Resource| own.image.as_ref().is_some_and(|image| !image.is_linear);
        let (images, others): (Vec<_>, Vec<_>) = self.resources.all.values().partition(is_opaque);
        for (memory, span) in images.iter().filter(|own| own.size.is_some()).filter_map(|own| own.span()) {
            opaque.entry(memory).or_default().insert(span);
        }
        for (memory, span) in others.iter().filter_map(|own| own.span()) {
            opaque.entry(memory).and_modify(|ranges| ranges.remove(span));
        }
        for (id, ranges) in opaque {
            memories.entry(id).and_modify(|own| ranges.iter().for_each(|range| own.ranges.remove(range)));
        }
    }

    /// `is_read` says whether anything may read its memory.
    fn image_contents(
        &self,
        id: u64,
        resource: &Resource,
        selection: &Selection,
        is_read: bool,
        has_changed: bool,
    ) -> Option<ImageContents> {
        let image = resource.image.as_ref()?;
        let (shape, layouts, mut parts) = (image.shape, image.layout_runs(), Vec::new());
        let fates = selection.usage.map(|usage| usage.images.get(&id));
        for run in &layouts {
            for (layer, &aspect) in
                run.layers.clone().flat_map(|layer| shape.aspects().iter().map(move |own| (layer, own)))
            {
                let (index, side) =
                    ((run.level * shape.layers + layer) as usize, usize::from(aspect == Aspect::STENCIL));
                let is_needed = fates.is_none_or(|fates| fates.map_or(is_read, |own| own[index][side] == Fate::Read));
                if is_needed && is_in_use(vk::ImageLayout::from_raw(run.layouts[side])) {
                    parts.extend(shape.parts(aspect, run.level, layer));
                }
            }
        }
        let is_lost = !image.is_movable && !image.is_transient && !parts.is_empty();
        parts.retain(|_| image.is_movable);
        (!layouts.is_empty()).then(|| ImageContents {
            id,
            handle: self.kept.handle(id),
            shape,
            layouts,
            is_preinitialized: image.is_preinitialized,
            is_presented: image.is_acquired == Some(false),
            is_lost,
            has_changed,
            parts,
            written: resource.written,
        })
    }

    /// About how many bytes of contents there are, and how many of them may have changed since the latest snapshot.
    pub fn bytes_and_changed(&self) -> (u64, u64) {
        let memories = || self.resources.memories.values();
        let exposed = self.resources.all.values().filter(|own| own.is_exposed).filter_map(|own| own.size);
        let all: u64 = memories().map(|own| own.size).fold(0, u64::saturating_add);
        let changed =
            memories().map(|own| total(&own.changed).min(own.size)).chain(exposed).fold(0, u64::saturating_add);
        (all, changed.min(all))
    }

    /// For once a snapshot has been taken.
    pub fn forget_changes(&mut self) {
        self.resources.memories.values_mut().for_each(|memory| memory.changed = Intervals::new());
    }
}
