//! Which bytes of host-visible memory the device can write, going by what the program has told it.
//!
//! Transfers name their ranges. A buffer is *exposed* once shaders can reach it, through a storage descriptor, its
//! address or transform feedback, and any submit may then write all of it. Usage flags alone would expose far more.

use ash::vk::{self, BufferUsageFlags2KHR as Usage, ImageUsageFlags};
use foldhash::{HashMap, HashSet};
use std::ops::Range;
use std::sync::Arc;
use vktape_driver::Intervals;

#[derive(Clone)]
pub struct Span {
    pub memory: u64,
    pub range: Range<u64>,
}

#[derive(Clone)]
pub struct Write {
    pub span: Span,
    /// Whether the command writes every byte of the span.
    pub is_whole: bool,
}

/// What a transfer writes.
pub enum Source {
    Constant,
    Buffer(u64, u64),
    /// Repeatable values with gaps between them.
    Image,
    /// Values that differ from run to run, such as timestamps.
    Opaque,
}

#[derive(Default)]
struct Object {
    size: u64,
    /// 0 until it is bound, and for a sparse one.
    memory: u64,
    offset: u64,
    is_exposed: bool,
    /// For an image: whether the device can write it.
    is_writable: bool,
    /// For a buffer: whether it can have an address, whether the program has asked for it, and its opaque bytes.
    is_addressable: bool,
    is_asked: bool,
    /// Whether what is copied to it may be descriptors or shader group handles.
    holds_opaque: bool,
    opaque: Intervals,
}

/// A host-visible allocation.
#[derive(Default)]
pub struct Visible {
    size: u64,
    buffers: HashSet<u64>,
    images: HashSet<u64>,
    pub exposed: Intervals,
    /// Like `exposed`, but for good, and perhaps written through another mapping.
    pub pinned: Intervals,
    /// Everything that the device can ever have written.
    ever: Arc<Intervals>,
    /// The bytes that checksums leave out.
    pub opaque: Intervals,
    /// Whether `exposed` still has the range of an object that is gone.
    is_outdated: bool,
}

#[derive(Default)]
pub struct Resources {
    buffers: HashMap<u64, Object>,
    images: HashMap<u64, Object>,
    visible: HashMap<u64, Visible>,
    pub buffer_views: HashMap<u64, u64>,
    pub repeatable_queries: HashSet<u64>,
    /// The images that were made so that their descriptors can be had again.
    pub described_images: HashSet<u64>,
    pub command_pools: HashMap<u64, HashSet<u64>>,
    /// The transfers of each command buffer into host-visible memory.
    pub recordings: HashMap<u64, Vec<Write>>,
}

/// The usages that let the device only read, or whose writes the layer sees coming.
const FOLLOWED_USAGES: [Usage; 19] = [
    Usage::TRANSFER_SRC,
    Usage::TRANSFER_DST,
    Usage::UNIFORM_TEXEL_BUFFER,
    Usage::STORAGE_TEXEL_BUFFER,
    Usage::UNIFORM_BUFFER,
    Usage::STORAGE_BUFFER,
    Usage::INDEX_BUFFER,
    Usage::VERTEX_BUFFER,
    Usage::INDIRECT_BUFFER,
    Usage::CONDITIONAL_RENDERING_EXT,
    Usage::SHADER_BINDING_TABLE,
    Usage::TRANSFORM_FEEDBACK_BUFFER_EXT,
    Usage::TRANSFORM_FEEDBACK_COUNTER_BUFFER_EXT,
    Usage::SHADER_DEVICE_ADDRESS,
    Usage::ACCELERATION_STRUCTURE_BUILD_INPUT_READ_ONLY,
    Usage::SAMPLER_DESCRIPTOR_BUFFER_EXT,
    Usage::RESOURCE_DESCRIPTOR_BUFFER_EXT,
    Usage::PUSH_DESCRIPTORS_DESCRIPTOR_BUFFER_EXT,
    Usage::MICROMAP_BUILD_INPUT_READ_ONLY_EXT,
];

impl Object {
    /// Where a part of it lies in an allocation of this size.
    fn place(&self, part: Range<u64>, memory_size: u64) -> Range<u64> {
        let at = |offset: u64| self.offset.saturating_add(offset.min(self.size)).min(memory_size);
        at(part.start)..at(part.end)
    }

    fn whole(&self, memory_size: u64) -> Range<u64> {
        self.place(0..u64::MAX, memory_size)
    }

    fn overlaps(&self, other: &Self) -> bool {
        self.offset < other.offset.saturating_add(other.size) && other.offset < self.offset.saturating_add(self.size)
    }
}

impl Visible {
    fn add_written(&mut self, range: Range<u64>) {
        Arc::make_mut(&mut self.ever).insert(range);
    }

    fn expose(&mut self, object: &mut Object) {
        object.is_exposed = true;
        self.exposed.insert(object.whole(self.size));
        self.add_written(object.whole(self.size));
    }
}

impl Resources {
    pub fn add_memory(&mut self, memory: u64, size: u64) {
        self.visible.insert(memory, Visible { size, ..Visible::default() });
    }

    pub fn remove_memory(&mut self, memory: u64) {
        let Some(gone) = self.visible.remove(&memory) else { return };
        for (members, objects) in [(gone.buffers, &mut self.buffers), (gone.images, &mut self.images)] {
            members.into_iter().for_each(|handle| _ = objects.entry(handle).and_modify(|object| object.memory = 0));
        }
    }

    pub fn visible(&mut self, memory: u64) -> Option<&Visible> {
        let visible = self.visible.get_mut(&memory)?;
        if std::mem::take(&mut visible.is_outdated) {
            let buffers = visible.buffers.iter().filter_map(|buffer| self.buffers.get(buffer));
            let objects = buffers.chain(visible.images.iter().filter_map(|image| self.images.get(image)));
            visible.exposed = Intervals::new();
            visible.exposed.extend(objects.filter(|object| object.is_exposed).map(|object| object.whole(visible.size)));
        }
        Some(visible)
    }

    pub fn ever_written(&self, memory: u64) -> Arc<Intervals> {
        self.visible.get(&memory).map(|visible| visible.ever.clone()).unwrap_or_default()
    }

    pub fn add_buffer(&mut self, buffer: u64, size: u64, usage: Usage) {
        let is_exposed = FOLLOWED_USAGES.iter().fold(usage, |rest, &followed| rest & !followed) != Usage::empty();
        let is_addressable = usage.contains(Usage::SHADER_DEVICE_ADDRESS);
        let holds_opaque =
            vktape_driver::addresses::holds_descriptors(usage) || usage.contains(Usage::SHADER_BINDING_TABLE);
        self.buffers.insert(buffer, Object { size, is_exposed, is_addressable, holds_opaque, ..Object::default() });
    }

    /// The host cannot read an image with optimal tiling, so that is not exposed unless a buffer aliases it.
    pub fn add_image(&mut self, image: u64, size: u64, info: &vk::ImageCreateInfo) {
        let is_optimal = info.tiling == vk::ImageTiling::OPTIMAL;
        let is_writable =
            is_optimal || !(ImageUsageFlags::SAMPLED | ImageUsageFlags::TRANSFER_SRC).contains(info.usage);
        let opaque = if is_optimal { (0..size).into() } else { Intervals::new() };
        self.images.insert(
            image,
            Object { size, is_writable, is_exposed: is_writable && !is_optimal, opaque, ..Object::default() },
        );
    }

    pub fn bind_buffer(&mut self, handle: u64, memory: u64, offset: u64) {
        let Some(buffer) = self.buffers.get_mut(&handle) else { return };
        (buffer.memory, buffer.offset) = (memory, offset);
        let Some(visible) = self.visible.get_mut(&memory) else { return };
        visible.buffers.insert(handle);
        if buffer.is_exposed {
            visible.expose(buffer);
        }
        let is_aliased =
            |image: &u64| self.images.get(image).is_some_and(|image| image.is_writable && image.overlaps(buffer));
        for image in visible.images.iter().copied().filter(is_aliased).collect::<Vec<_>>() {
            self.expose_image(image);
        }
    }

    pub fn bind_image(&mut self, handle: u64, memory: u64, offset: u64) {
        let (Some(image), Some(visible)) = (self.images.get_mut(&handle), self.visible.get_mut(&memory)) else {
            return;
        };
        // The planes of a disjoint image are bound one by one, and the layer does not know their sizes.
        if image.size == u64::MAX {
            return self.pin(memory, offset..u64::MAX, true);
        }
        (image.memory, image.offset) = (memory, offset);
        visible.images.insert(handle);
        if image.is_writable {
            visible.add_written(image.whole(visible.size));
        }
        let mut buffers = visible.buffers.iter().filter_map(|buffer| self.buffers.get(buffer));
        if image.is_exposed || (image.is_writable && buffers.any(|buffer| buffer.overlaps(image))) {
            self.expose_image(handle);
        }
    }

    fn expose_image(&mut self, image: u64) {
        let Some(image) = self.images.get_mut(&image) else { return };
        let Some(visible) = self.visible.get_mut(&image.memory) else { return };
        visible.expose(image);
        visible.opaque.extend(image.opaque.iter().map(|part| image.place(part, visible.size)));
    }

    /// Gives the span if the device may have left bytes in it that the layer has not seen.
    pub fn remove_buffer(&mut self, buffer: u64) -> Option<Span> {
        let object = self.buffers.remove(&buffer)?;
        self.visible.get_mut(&object.memory)?.buffers.remove(&buffer);
        self.leave(&object)
    }

    pub fn remove_image(&mut self, image: u64) -> Option<Span> {
        self.described_images.remove(&image);
        let object = self.images.remove(&image)?;
        let visible = self.visible.get_mut(&object.memory)?;
        visible.images.remove(&image);
        self.leave(&object)
    }

    fn leave(&mut self, object: &Object) -> Option<Span> {
        let visible = self.visible.get_mut(&object.memory)?;
        visible.is_outdated |= object.is_exposed;
        (object.is_exposed || object.is_writable)
            .then(|| Span { memory: object.memory, range: object.whole(visible.size) })
    }

    pub fn expose(&mut self, buffer: u64) {
        let Some(buffer) = self.buffers.get_mut(&buffer).filter(|buffer| !buffer.is_exposed) else { return };
        buffer.is_exposed = true;
        self.visible.get_mut(&buffer.memory).into_iter().for_each(|visible| visible.expose(buffer));
    }

    /// Gives the buffer's memory the first time that the program asks for its address.
    pub fn give_address(&mut self, buffer: u64) -> Option<u64> {
        self.expose(buffer);
        let buffer = self.buffers.get_mut(&buffer)?;
        (!std::mem::replace(&mut buffer.is_asked, true)).then_some(buffer.memory)
    }

    pub fn buffers_with_unasked_addresses(&self) -> impl Iterator<Item = u64> {
        let is_wanted = |buffer: &Object| buffer.is_addressable && !buffer.is_asked && buffer.memory != 0;
        self.buffers.iter().filter(move |(_, buffer)| is_wanted(buffer)).map(|(&handle, _)| handle)
    }

    pub fn pin(&mut self, memory: u64, range: Range<u64>, is_opaque: bool) {
        let Some(visible) = self.visible.get_mut(&memory) else { return };
        let range = range.start..range.end.min(visible.size);
        visible.opaque.extend(is_opaque.then(|| range.clone()));
        visible.add_written(range.clone());
        visible.pinned.insert(range);
    }

    pub fn mark_opaque(&mut self, buffer: u64, part: Range<u64>) {
        let Some(buffer) = self.buffers.get_mut(&buffer) else { return };
        buffer.opaque.insert(part.clone());
        self.visible
            .get_mut(&buffer.memory)
            .into_iter()
            .for_each(|visible| visible.opaque.insert(buffer.place(part.clone(), visible.size)));
    }

    /// Notes that a command buffer has a transfer into a buffer.
    pub fn record(&mut self, commands: u64, buffer: u64, offset: u64, size: u64, source: Source) {
        let part = offset..offset.saturating_add(size);
        match source {
            _ if self.buffers.get(&buffer).is_some_and(|target| target.holds_opaque) => {
                self.mark_opaque(buffer, part.clone())
            }
            Source::Opaque => self.mark_opaque(buffer, part.clone()),
            Source::Buffer(from, start) => {
                let opaque = self
                    .buffers
                    .get(&from)
                    .into_iter()
                    .flat_map(|from| from.opaque.within(start..start.saturating_add(size)));
                for copied in opaque.collect::<Vec<_>>() {
                    self.mark_opaque(buffer, offset + (copied.start - start)..offset + (copied.end - start));
                }
            }
            Source::Constant | Source::Image => {}
        }
        let Some(target) = self.buffers.get(&buffer) else { return };
        let Some(visible) = self.visible.get_mut(&target.memory) else { return };
        let span = Span { memory: target.memory, range: target.place(part, visible.size) };
        visible.add_written(span.range.clone());
        self.recordings
            .entry(commands)
            .or_default()
            .push(Write { span, is_whole: matches!(source, Source::Constant | Source::Buffer(..)) });
    }
}
