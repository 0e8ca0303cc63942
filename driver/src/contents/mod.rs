//! Moves the contents of buffers and images between a device and the host, many pieces to a submit.
//!
//! An image is in the general layout while it is read or written.

mod kit;
mod queries;
mod samples;

#[rustfmt::skip]
mod generated {
    pub mod shaders;
}

use crate::readback::full_barrier;
use crate::{Editor, Gpu, HostBuffer, Job};
use ash::prelude::VkResult;
use ash::vk::{self, AccessFlags as Access, ImageAspectFlags as Aspect, ImageLayout as Layout};
use kit::Kit;
use std::ops::Range;
use std::sync::Arc;
use vktape_format::api::find_in_chain;
use vktape_format::snapshot::{ImagePart, ImageShape, LayoutRun, usage_for_contents};

const STAGING_BYTES: u64 = 8 << 20;
/// A multiple of the size of every texel block.
const ALIGNMENT: u64 = 96;
const MOST_STEPS: usize = 2048;

/// An image, and the layouts of those of its subresources that have one.
#[derive(Clone, Copy)]
pub struct LaidOut<'a> {
    pub image: vk::Image,
    pub shape: ImageShape,
    pub layouts: &'a [LayoutRun],
}

#[derive(Clone)]
pub enum Piece<'a> {
    Bytes(vk::Buffer, Range<u64>),
    Texels(LaidOut<'a>, ImagePart),
}

impl Piece<'_> {
    /// `None` if it is no part of its image, or too large to be a piece.
    pub fn size(&self) -> Option<u64> {
        let size = match self {
            Self::Bytes(_, range) => range.end.checked_sub(range.start),
            Self::Texels(own, part) if own.shape.samples > 1 && part.slices.len() != 1 => None,
            Self::Texels(own, part) => own.shape.bytes_of(part),
        };
        size.filter(|size| (1..=STAGING_BYTES).contains(size))
    }
}

/// Gives a buffer the usage that moving its contents takes.
///
/// # Safety
/// `info` is valid.
pub unsafe fn make_buffer_movable(info: &mut vk::BufferCreateInfo, editor: &Editor) {
    let both = vk::BufferUsageFlags::TRANSFER_SRC | vk::BufferUsageFlags::TRANSFER_DST;
    // SAFETY: the caller's promise.
    match unsafe { editor.chained::<vk::BufferUsageFlags2CreateInfoKHR>(&mut info.p_next) } {
        Some(wide) => wide.usage |= vk::BufferUsageFlags2KHR::from_raw(both.as_raw().into()),
        None => info.usage |= both,
    }
}

/// The same for an image, if it can have that usage.
///
/// # Safety
/// `info` is valid, and as the program gave it.
pub unsafe fn make_image_movable(info: &mut vk::ImageCreateInfo, editor: &Editor) {
    // SAFETY: the caller's promise.
    unsafe {
        let shared = find_in_chain::<vk::ExternalMemoryImageCreateInfo>(info.p_next);
        let of_swapchain = find_in_chain::<vk::ImageSwapchainCreateInfoKHR>(info.p_next);
        let is_external = shared.is_some_and(|own| !own.handle_types.is_empty())
            || of_swapchain.is_some_and(|own| own.swapchain != vk::SwapchainKHR::null());
        let Some(usage) = usage_for_contents(info.usage, info.samples.as_raw(), is_external) else { return };
        info.usage = usage;
        if let Some(stencil) = editor.chained::<vk::ImageStencilUsageCreateInfo>(&mut info.p_next) {
            let needed = usage_for_contents(stencil.stencil_usage, info.samples.as_raw(), is_external);
            stencil.stencil_usage = needed.unwrap_or(stencil.stencil_usage);
        }
    }
}

/// The most capable of a device's queues, each given with its family.
pub fn best_queue(gpu: &Gpu, queues: impl Iterator<Item = (vk::Queue, u32)>) -> Option<(vk::Queue, u32)> {
    let flags = |family: u32| gpu.physical.families.get(family as usize).map(|own| own.queue_flags).unwrap_or_default();
    let wanted = [vk::QueueFlags::GRAPHICS, vk::QueueFlags::COMPUTE, vk::QueueFlags::TRANSFER];
    queues.min_by_key(|&(_, family)| wanted.map(|flag| !flags(family).contains(flag)))
}

type Step = Box<dyn FnOnce(&ash::Device, vk::CommandBuffer)>;

/// Whoever has one has the use of its queue, and passes it only live resources that no other work is using.
pub struct Mover {
    gpu: Arc<Gpu>,
    queue: vk::Queue,
    job: Job,
    staging: HostBuffer,
    used: u64,
    steps: Vec<Step>,
    kit: Kit,
}

fn all_aspects(shape: &ImageShape) -> Aspect {
    let all = shape.aspects().iter().fold(Aspect::empty(), |all, &one| all | one);
    if all.contains(Aspect::PLANE_0) { Aspect::COLOR } else { all }
}

impl Mover {
    /// # Safety
    /// See the type.
    pub unsafe fn new(gpu: &Arc<Gpu>, (queue, family): (vk::Queue, u32)) -> VkResult<Self> {
        let (job, staging) = (Job::new(gpu, family)?, HostBuffer::new(gpu, STAGING_BYTES as usize)?);
        Ok(Self { gpu: gpu.clone(), queue, job, staging, used: 0, steps: Vec::new(), kit: Kit::new(gpu) })
    }

    /// Runs all that has been asked for, and waits for it.
    pub fn flush(&mut self) -> VkResult<()> {
        let (device, steps) = (&self.gpu.device, std::mem::take(&mut self.steps));
        if !steps.is_empty() {
            let record = |commands| steps.into_iter().for_each(|step| step(device, commands));
            // SAFETY: the job is done, and the steps name live objects.
            unsafe { self.job.submit(self.queue, &[], &[], record) }?;
            self.job.is_done_within(u64::MAX)?;
        }
        self.used = 0;
        self.kit.clear();
        Ok(())
    }

    fn has_room(&self, size: u64) -> bool {
        self.used + size <= STAGING_BYTES && self.steps.len() < MOST_STEPS
    }

    fn transitions(&mut self, image: vk::Image, parts: Vec<(vk::ImageSubresourceRange, Layout, Layout)>) {
        let barrier = |(part, from, to)| {
            vk::ImageMemoryBarrier::default()
                .src_access_mask(Access::MEMORY_WRITE)
                .dst_access_mask(Access::MEMORY_READ | Access::MEMORY_WRITE)
                .old_layout(from)
                .new_layout(to)
                .src_queue_family_index(vk::QUEUE_FAMILY_IGNORED)
                .dst_queue_family_index(vk::QUEUE_FAMILY_IGNORED)
                .image(image)
                .subresource_range(part)
        };
        let (barriers, all): (Vec<_>, _) =
            (parts.into_iter().map(barrier).collect(), vk::PipelineStageFlags::ALL_COMMANDS);
        // SAFETY: the command buffer is recording, and the image is alive.
        self.steps.push(Box::new(move |device, commands| unsafe {
            device.cmd_pipeline_barrier(commands, all, all, Default::default(), &[], &[], &barriers)
        }));
    }

    /// From an image's layouts to the general one, or back.
    fn turn(&mut self, own: LaidOut, is_back: bool) {
        let mut parts = Vec::new();
        for run in own.layouts {
            let range = vk::ImageSubresourceRange::default().base_mip_level(run.level).level_count(1);
            let range = range.base_array_layer(run.layers.start).layer_count(run.layers.len() as u32);
            let aspects = match run.layouts.map(Layout::from_raw) {
                [both, stencil] if both == stencil => vec![(all_aspects(&own.shape), both)],
                [depth, stencil] => vec![(Aspect::DEPTH, depth), (Aspect::STENCIL, stencil)],
            };
            for (aspect, layout) in aspects.into_iter().filter(|own| own.1 != Layout::UNDEFINED) {
                let (from, to) = if is_back { (Layout::GENERAL, layout) } else { (layout, Layout::GENERAL) };
                parts.push((range.aspect_mask(aspect), from, to));
            }
        }
        self.transitions(own.image, parts);
    }

    /// Makes a new image ready to be written.
    pub fn begin_image(&mut self, image: vk::Image, shape: &ImageShape, is_preinitialized: bool) {
        let all = vk::ImageSubresourceRange::default().aspect_mask(all_aspects(shape));
        let all = all.level_count(vk::REMAINING_MIP_LEVELS).layer_count(vk::REMAINING_ARRAY_LAYERS);
        let from = if is_preinitialized { Layout::PREINITIALIZED } else { Layout::UNDEFINED };
        self.transitions(image, vec![(all, from, Layout::GENERAL)]);
    }

    /// Gives it its layouts.
    pub fn end_image(&mut self, own: LaidOut) {
        self.turn(own, true);
    }

    /// Adds the copy between a piece and the staging buffer, and gives its place there.
    fn copy(&mut self, piece: &Piece, size: u64, is_write: bool) -> VkResult<Range<usize>> {
        let (offset, staging) = (self.used, self.staging.buffer);
        self.used = (offset + size).next_multiple_of(ALIGNMENT);
        let step: Step = match piece.clone() {
            // SAFETY: the command buffer is recording, and both buffers have the range.
            Piece::Bytes(buffer, range) => Box::new(move |device, commands| unsafe {
                let (from, to) = ((buffer, range.start), (staging, offset));
                let (from, to) = if is_write { (to, from) } else { (from, to) };
                device.cmd_copy_buffer(
                    commands,
                    from.0,
                    to.0,
                    &[vk::BufferCopy { src_offset: from.1, dst_offset: to.1, size }],
                )
            }),
            Piece::Texels(own, part) if own.shape.samples > 1 => {
                samples::step(&mut self.kit, own, &part, (staging, offset), is_write)?
            }
            Piece::Texels(LaidOut { image, shape, .. }, part) => {
                let regions =
                    [region(&shape, &part).ok_or(vk::Result::ERROR_FORMAT_NOT_SUPPORTED)?.buffer_offset(offset)];
                // SAFETY: as above, and the image is in the general layout.
                Box::new(move |device, commands| unsafe {
                    match is_write {
                        true => device.cmd_copy_buffer_to_image(commands, staging, image, Layout::GENERAL, &regions),
                        false => device.cmd_copy_image_to_buffer(commands, image, Layout::GENERAL, staging, &regions),
                    }
                })
            }
        };
        self.steps.push(step);
        Ok(offset as usize..(offset + size) as usize)
    }

    /// Shows the bytes of each piece to `each`, in order. Every image is left as it was.
    pub fn read<E: From<vk::Result>>(
        &mut self,
        pieces: &[Piece],
        mut each: impl FnMut(&[u8]) -> Result<(), E>,
    ) -> Result<(), E> {
        let mut pieces = pieces.iter().peekable();
        while pieces.peek().is_some() {
            let (mut places, mut images) = (Vec::new(), Vec::<LaidOut>::new());
            while let Some(piece) =
                pieces.next_if(|piece| places.is_empty() || self.has_room(piece.size().unwrap_or(0)))
            {
                if let Piece::Texels(own, _) = *piece
                    && images.iter().rev().all(|turned| turned.image != own.image)
                {
                    self.turn(own, false);
                    images.push(own);
                }
                places.push(self.copy(piece, piece.size().ok_or(vk::Result::ERROR_FORMAT_NOT_SUPPORTED)?, false)?);
            }
            images.into_iter().for_each(|own| self.turn(own, true));
            self.flush()?;
            places.into_iter().try_for_each(|place| each(&self.staging.bytes()[place]))?;
        }
        Ok(())
    }

    /// An image must be between [`Self::begin_image`] and [`Self::end_image`].
    pub fn write(&mut self, piece: &Piece, bytes: &[u8]) -> VkResult<()> {
        let size =
            piece.size().filter(|&size| size == bytes.len() as u64).ok_or(vk::Result::ERROR_FORMAT_NOT_SUPPORTED)?;
        if !self.has_room(size) {
            self.flush()?;
        }
        // SAFETY: the command buffer is recording. Resources that share memory are written one after the other.
        self.steps.push(Box::new(|device, commands| unsafe { full_barrier(device, commands) }));
        let place = self.copy(piece, size, true)?;
        // SAFETY: the place lies in the mapping, which the device is not using.
        unsafe { self.staging.pointer().add(place.start).copy_from_nonoverlapping(bytes.as_ptr(), bytes.len()) };
        Ok(())
    }
}

fn region(shape: &ImageShape, part: &ImagePart) -> Option<vk::BufferImageCopy> {
    let aspect_mask = Aspect::from_raw(part.aspect);
    let plane = shape.plane(aspect_mask, part.level)?;
    let texels = |blocks: &Range<u32>, axis: usize| {
        let at = |block: u32| block.saturating_mul(plane.block[axis]).min(plane.extent[axis]);
        (at(blocks.start) as i32, at(blocks.end) - at(blocks.start))
    };
    let ((y, height), (z, depth)) = (texels(&part.rows, 1), texels(&part.slices, 2));
    let (mip_level, base_array_layer) = (part.level, part.layer);
    Some(vk::BufferImageCopy {
        image_subresource: vk::ImageSubresourceLayers { aspect_mask, mip_level, base_array_layer, layer_count: 1 },
        image_offset: vk::Offset3D { x: 0, y, z },
        image_extent: vk::Extent3D { width: plane.extent[0], height, depth },
        ..Default::default()
    })
}
