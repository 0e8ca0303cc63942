//! Command buffers: the buffer ranges that their transfers write, and their breadcrumbs.

use crate::call::{Call, SUCCESS};
use crate::dispatch::Device;
use crate::memory::{Resources, Source};
use ash::vk::{self, Handle};
use vktape_format::api::abi::Args;
use vktape_format::api::{args, format_info, slice};

fn command_buffer(call: &Call) -> u64 {
    // SAFETY: every recording command starts with its command buffer.
    unsafe { call.raw_args().cast::<u64>().read_unaligned() }
}

pub unsafe fn allocate(call: &mut Call, device: &Device) -> u64 {
    let given: args::vkAllocateCommandBuffers = call.args();
    // SAFETY: a hook's arguments are valid.
    unsafe {
        let result = call.down();
        if result == SUCCESS {
            let info: &vk::CommandBufferAllocateInfo = given.pAllocateInfo.get();
            let pools = &mut device.resources.lock().command_pools;
            pools
                .entry(info.command_pool.as_raw())
                .or_default()
                .extend(given.pCommandBuffers.slice::<u64>(info.command_buffer_count));
        }
        result
    }
}

pub unsafe fn free(call: &mut Call, device: &Device) -> u64 {
    // SAFETY: a hook's arguments are valid.
    unsafe {
        let mut resources = device.resources.lock();
        let freed: Vec<u64> = if call.is::<args::vkFreeCommandBuffers>() {
            let given: args::vkFreeCommandBuffers = call.args();
            let (freed, pool) = (
                given.pCommandBuffers.slice(given.commandBufferCount),
                resources.command_pools.entry(given.commandPool).or_default(),
            );
            freed.iter().copied().filter(|buffer| pool.remove(buffer)).collect()
        } else {
            resources
                .command_pools
                .remove(&{ call.args::<args::vkDestroyCommandPool>().commandPool })
                .into_iter()
                .flatten()
                .collect()
        };
        for buffer in freed {
            resources.recordings.remove(&buffer);
            device.breadcrumbs.iter().for_each(|breadcrumbs| breadcrumbs.lock().forget(buffer));
        }
        drop(resources);
        call.down()
    }
}

pub unsafe fn begin(call: &mut Call, device: &Device) -> u64 {
    let given: args::vkBeginCommandBuffer = call.args();
    device.resources.lock().recordings.remove(&{ given.commandBuffer });
    // SAFETY: a hook's arguments are valid.
    unsafe {
        if let Some(breadcrumbs) = &device.breadcrumbs {
            let continues = given
                .pBeginInfo
                .get::<vk::CommandBufferBeginInfo>()
                .flags
                .contains(vk::CommandBufferUsageFlags::RENDER_PASS_CONTINUE);
            breadcrumbs.lock().begin(given.commandBuffer, continues && device.facts.is_secondary(given.commandBuffer));
        }
        call.down()
    }
}

pub unsafe fn execute(call: &mut Call, device: &Device) -> u64 {
    let given: args::vkCmdExecuteCommands = call.args();
    // SAFETY: a hook's arguments are valid.
    unsafe {
        let secondaries: &[u64] = given.pCommandBuffers.slice(given.commandBufferCount);
        {
            let recordings = &mut device.resources.lock().recordings;
            let writes: Vec<_> =
                secondaries.iter().filter_map(|buffer| recordings.get(buffer)).flatten().cloned().collect();
            recordings.entry(given.commandBuffer).or_default().extend(writes);
        }
        device.breadcrumbs.iter().for_each(|breadcrumbs| breadcrumbs.lock().execute(given.commandBuffer, secondaries));
        call.down()
    }
}

/// At least the bytes that a copy from an image writes.
fn image_bytes(device: &Device, image: u64, region: &vk::BufferImageCopy2) -> u64 {
    let (facts, extent) = (device.facts.image(vk::Image::from_raw(image)), region.image_extent);
    let format = facts.and_then(|facts| format_info(facts.format.as_raw()));
    let (texel, block) =
        format.map_or((16, [1; 3]), |format| (format.block_size.next_power_of_two(), format.block_extent));
    let blocks = |texels: u32, axis: usize| u64::from(texels.div_ceil(block[axis].into()));
    let layers = region.image_subresource.layer_count.min(facts.map_or(u32::MAX, |facts| facts.layers));
    let row = blocks(region.buffer_row_length.max(extent.width), 0) * u64::from(texel);
    row.saturating_mul(blocks(region.buffer_image_height.max(extent.height), 1))
        .saturating_mul(u64::from(extent.depth) * u64::from(layers))
}

pub unsafe fn write_buffer(call: &mut Call, device: &Device) -> u64 {
    let (commands, mut resources) = (command_buffer(call), device.resources.lock());
    let from_image = |resources: &mut Resources, image, buffer, region: &vk::BufferImageCopy2| {
        resources.record(commands, buffer, region.buffer_offset, image_bytes(device, image, region), Source::Image);
    };
    // SAFETY: a hook's arguments are valid.
    unsafe {
        match call.name.command_id() {
            args::vkCmdCopyBuffer::ID => {
                let copy: args::vkCmdCopyBuffer = call.args();
                for region in copy.pRegions.slice::<vk::BufferCopy>(copy.regionCount) {
                    resources.record(
                        commands,
                        copy.dstBuffer,
                        region.dst_offset,
                        region.size,
                        Source::Buffer(copy.srcBuffer, region.src_offset),
                    );
                }
            }
            args::vkCmdCopyBuffer2::ID => {
                let copy: &vk::CopyBufferInfo2 = call.args::<args::vkCmdCopyBuffer2>().pCopyBufferInfo.get();
                for region in slice(copy.p_regions, copy.region_count) {
                    let source = Source::Buffer(copy.src_buffer.as_raw(), region.src_offset);
                    resources.record(commands, copy.dst_buffer.as_raw(), region.dst_offset, region.size, source);
                }
            }
            args::vkCmdCopyImageToBuffer::ID => {
                let copy: args::vkCmdCopyImageToBuffer = call.args();
                for region in copy.pRegions.slice::<vk::BufferImageCopy>(copy.regionCount) {
                    let vk::BufferImageCopy {
                        buffer_offset,
                        buffer_row_length,
                        buffer_image_height,
                        image_subresource,
                        image_extent,
                        ..
                    } = *region;
                    let region = vk::BufferImageCopy2 {
                        buffer_offset,
                        buffer_row_length,
                        buffer_image_height,
                        image_subresource,
                        image_extent,
                        ..Default::default()
                    };
                    from_image(&mut resources, copy.srcImage, copy.dstBuffer, &region);
                }
            }
            args::vkCmdCopyImageToBuffer2::ID => {
                let copy: &vk::CopyImageToBufferInfo2 =
                    call.args::<args::vkCmdCopyImageToBuffer2>().pCopyImageToBufferInfo.get();
                for region in slice(copy.p_regions, copy.region_count) {
                    from_image(&mut resources, copy.src_image.as_raw(), copy.dst_buffer.as_raw(), region);
                }
            }
            args::vkCmdFillBuffer::ID => {
                let fill: args::vkCmdFillBuffer = call.args();
                resources.record(commands, fill.dstBuffer, fill.dstOffset, fill.size, Source::Constant);
            }
            args::vkCmdUpdateBuffer::ID => {
                let update: args::vkCmdUpdateBuffer = call.args();
                resources.record(commands, update.dstBuffer, update.dstOffset, update.dataSize, Source::Constant);
            }
            args::vkCmdWriteBufferMarkerAMD::ID => {
                let marker: args::vkCmdWriteBufferMarkerAMD = call.args();
                resources.record(commands, marker.dstBuffer, marker.dstOffset, 4, Source::Constant);
            }
            args::vkCmdWriteBufferMarker2AMD::ID => {
                let marker: args::vkCmdWriteBufferMarker2AMD = call.args();
                resources.record(commands, marker.dstBuffer, marker.dstOffset, 4, Source::Constant);
            }
            _ => {
                // The stride of a single query is ignored, and no query has more counters than this.
                const LARGEST_RESULT: u64 = 256;
                let copy: args::vkCmdCopyQueryPoolResults = call.args();
                let size =
                    copy.stride.saturating_mul(copy.queryCount.saturating_sub(1).into()).saturating_add(LARGEST_RESULT);
                let waits = vk::QueryResultFlags::from_raw(copy.flags).contains(vk::QueryResultFlags::WAIT);
                let is_repeatable = waits && resources.repeatable_queries.contains(&{ copy.queryPool });
                resources.record(
                    commands,
                    copy.dstBuffer,
                    copy.dstOffset,
                    size,
                    if is_repeatable { Source::Image } else { Source::Opaque },
                );
            }
        }
        drop(resources);
        call.down()
    }
}

pub unsafe fn action(call: &mut Call, device: &Device) -> u64 {
    let commands = command_buffer(call);
    // SAFETY: a hook's arguments are valid, so the command buffer is recording.
    unsafe {
        device.breadcrumbs.iter().for_each(|breadcrumbs| breadcrumbs.lock().before_action(commands));
        let result = call.down();
        device.breadcrumbs.iter().for_each(|breadcrumbs| breadcrumbs.lock().after_action(commands));
        result
    }
}

pub unsafe fn begin_pass(call: &mut Call, device: &Device) -> u64 {
    // SAFETY: a hook's arguments are valid, so the command buffer is recording.
    unsafe {
        let rendering =
            call.is::<args::vkCmdBeginRendering>().then(|| call.args::<args::vkCmdBeginRendering>().pRenderingInfo);
        let flags = rendering.map(|info| info.get::<vk::RenderingInfo>().flags).unwrap_or_default();
        device.breadcrumbs.iter().for_each(|breadcrumbs| breadcrumbs.lock().before_pass(command_buffer(call), flags));
        call.down()
    }
}

pub unsafe fn end_pass(call: &mut Call, device: &Device) -> u64 {
    // SAFETY: a hook's arguments are valid, so the command buffer is recording.
    unsafe {
        let result = call.down();
        device.breadcrumbs.iter().for_each(|breadcrumbs| breadcrumbs.lock().after_pass(command_buffer(call)));
        result
    }
}
