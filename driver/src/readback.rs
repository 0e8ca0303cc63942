//! Gets what the device has drawn or written to the host.

use crate::{Gpu, HostBuffer, Job};
use ash::prelude::VkResult;
use ash::vk::{self, AccessFlags as Access, PipelineStageFlags as Stage};
use std::ops::Range;
use std::sync::Arc;
use vktape_format::api::abi::Ptr;
use vktape_format::api::{Facts, args, format_info, host_copy_bytes, slice};

/// One layer and level of a colour image with one sample.
#[derive(Clone, Copy, Debug)]
pub struct Picture {
    pub image: vk::Image,
    pub format: vk::Format,
    pub extent: vk::Extent2D,
    pub level: u32,
    pub layer: u32,
    /// The layout that it is in, and is left in.
    pub layout: vk::ImageLayout,
}

/// The layout in which a swapchain's images are presented.
pub fn presented_layout(info: &vk::SwapchainCreateInfoKHR) -> vk::ImageLayout {
    match info.present_mode {
        vk::PresentModeKHR::SHARED_DEMAND_REFRESH | vk::PresentModeKHR::SHARED_CONTINUOUS_REFRESH => {
            vk::ImageLayout::SHARED_PRESENT_KHR
        }
        _ => vk::ImageLayout::PRESENT_SRC_KHR,
    }
}

/// Orders everything before it against everything after it, the host's reads included.
///
/// # Safety
/// `commands` is recording, outside a render pass.
pub unsafe fn full_barrier(device: &ash::Device, commands: vk::CommandBuffer) {
    let after = Access::MEMORY_READ | Access::MEMORY_WRITE | Access::HOST_READ;
    let all = vk::MemoryBarrier::default().src_access_mask(Access::MEMORY_WRITE).dst_access_mask(after);
    let (from, to) = (Stage::ALL_COMMANDS, Stage::ALL_COMMANDS | Stage::HOST);
    // SAFETY: the caller's promise.
    unsafe { device.cmd_pipeline_barrier(commands, from, to, vk::DependencyFlags::empty(), &[all], &[], &[]) };
}

impl Picture {
    /// The size of its texels, side by side.
    pub fn bytes(&self) -> usize {
        let texel = format_info(self.format.as_raw()).map_or(16, |info| usize::from(info.block_size));
        self.extent.width as usize * self.extent.height as usize * texel
    }

    pub fn layers(&self) -> vk::ImageSubresourceLayers {
        let (mip_level, base_array_layer) = (self.level, self.layer);
        vk::ImageSubresourceLayers {
            aspect_mask: vk::ImageAspectFlags::COLOR,
            mip_level,
            base_array_layer,
            layer_count: 1,
        }
    }

    /// # Safety
    /// `commands` is recording, outside a render pass.
    pub unsafe fn transition(
        &self,
        device: &ash::Device,
        commands: vk::CommandBuffer,
        from: vk::ImageLayout,
        to: vk::ImageLayout,
    ) {
        let part = vk::ImageSubresourceRange::default().aspect_mask(vk::ImageAspectFlags::COLOR);
        let barrier = vk::ImageMemoryBarrier::default()
            .src_access_mask(Access::MEMORY_WRITE)
            .dst_access_mask(Access::MEMORY_READ | Access::MEMORY_WRITE)
            .old_layout(from)
            .new_layout(to)
            .src_queue_family_index(vk::QUEUE_FAMILY_IGNORED)
            .dst_queue_family_index(vk::QUEUE_FAMILY_IGNORED)
            .image(self.image)
            .subresource_range(
                part.base_mip_level(self.level).level_count(1).base_array_layer(self.layer).layer_count(1),
            );
        let all = Stage::ALL_COMMANDS;
        // SAFETY: the caller's promise.
        unsafe { device.cmd_pipeline_barrier(commands, all, all, vk::DependencyFlags::empty(), &[], &[], &[barrier]) };
    }

    /// Records `read` with the picture in the layout for transfers from it.
    ///
    /// # Safety
    /// As for [`Self::transition`], and the image allows transfers from it.
    pub unsafe fn while_readable(
        &self,
        device: &ash::Device,
        commands: vk::CommandBuffer,
        read: impl FnOnce(vk::ImageLayout),
    ) {
        let is_shared = self.layout == vk::ImageLayout::SHARED_PRESENT_KHR;
        let readable = if is_shared { self.layout } else { vk::ImageLayout::TRANSFER_SRC_OPTIMAL };
        // SAFETY: the caller's promise.
        unsafe {
            self.transition(device, commands, self.layout, readable);
            read(readable);
            self.transition(device, commands, readable, self.layout);
        }
    }

    /// # Safety
    /// As for [`Self::while_readable`], and `target` has room for [`Self::bytes`].
    pub unsafe fn copy_to(&self, device: &ash::Device, commands: vk::CommandBuffer, target: vk::Buffer) {
        let region = vk::BufferImageCopy::default().image_subresource(self.layers()).image_extent(self.extent.into());
        // SAFETY: the caller's promise.
        unsafe {
            self.while_readable(device, commands, |layout| {
                device.cmd_copy_image_to_buffer(commands, self.image, layout, target, &[region]);
            });
        }
    }
}

/// A job and the buffer that it copies to.
pub struct Readback {
    pub job: Job,
    pub buffer: HostBuffer,
}

impl Readback {
    /// One of `spare` that fits, or a new one.
    pub fn reuse(spare: &mut Vec<Self>, gpu: &Arc<Gpu>, family: u32, size: usize) -> VkResult<Self> {
        spare.retain(|old| old.job.family == family && old.buffer.size == size);
        spare.pop().map_or_else(|| Ok(Self { job: Job::new(gpu, family)?, buffer: HostBuffer::new(gpu, size)? }), Ok)
    }

    pub fn hash(&self) -> u64 {
        xxhash_rust::xxh3::xxh3_64(self.buffer.bytes())
    }
}

/// The checksum of some ranges of an allocation whose bytes start at `base`.
///
/// # Safety
/// The ranges are readable.
pub unsafe fn hash_ranges(base: *const u8, ranges: impl Iterator<Item = Range<u64>>) -> u64 {
    let mut hasher = xxhash_rust::xxh3::Xxh3Default::new();
    for range in ranges {
        // SAFETY: the caller's promise.
        hasher.update(unsafe {
            std::slice::from_raw_parts(base.add(range.start as usize), (range.end - range.start) as usize)
        });
    }
    hasher.digest()
}

/// The checksum of what a host image copy reads. The copy is made again into zeroed memory, since the caller's has
/// padding that could hold anything.
///
/// # Safety
/// `info` is valid.
pub unsafe fn hash_host_copy(gpu: &Gpu, facts: &Facts, info: &vk::CopyImageToMemoryInfoEXT) -> VkResult<u64> {
    let mut hasher = xxhash_rust::xxh3::Xxh3Default::new();
    // SAFETY: the caller's promise. Regions are laid out alike in both directions.
    unsafe {
        for region in slice(info.p_regions, info.region_count) {
            let size = host_copy_bytes(facts, info.src_image, info.flags, &*std::ptr::from_ref(region).cast());
            let mut bytes = vec![0u8; size.ok_or(vk::Result::ERROR_UNKNOWN)? as usize];
            let own = [region.host_pointer(bytes.as_mut_ptr().cast())];
            gpu.functions.run(args::vkCopyImageToMemory {
                device: gpu.handle(),
                pCopyImageToMemoryInfo: Ptr::to(&info.regions(&own)),
            })?;
            hasher.update(&bytes);
        }
    }
    Ok(hasher.digest())
}
