//! Command pools, and the barriers that pass a resource from one queue family to another.

use super::{Port, lacks};
use crate::hooks::Context;
use crate::report::Result;
use ash::vk::{self, Handle};
use foldhash::HashMap;
use vktape_format::api::abi::{Args, Ptr};
use vktape_format::api::args;

#[derive(Default)]
pub struct Ownership {
    /// The captured family of each pool, and of each that is being made, by its call's id.
    pools: HashMap<u64, u32>,
    pending: HashMap<u64, u32>,
    pool_of_buffer: HashMap<u64, u64>,
}

pub unsafe fn create_pool(context: &mut Context, port: &mut Port) -> Result<()> {
    // SAFETY: an adapter's arguments are decoded, and writable.
    let info: &mut vk::CommandPoolCreateInfo =
        unsafe { context.call.args::<args::vkCreateCommandPool>().pCreateInfo.get_mut() };
    let captured = info.queue_family_index;
    port.ownership.pending.insert(context.call.id, captured);
    // Nothing from a pool can be submitted if the device has no queue of its family, so any family will do.
    let live = port.queues.family(captured).or(port.queues.families.values().next().copied());
    info.queue_family_index = live.ok_or_else(|| lacks("a queue for the command pool"))?;
    Ok(())
}

pub unsafe fn created(context: &mut Context, port: &mut Port) -> Result<()> {
    let (call, own) = (&*context.call, &mut port.ownership);
    // SAFETY: an adapter's arguments are decoded, and the driver has written the handles.
    unsafe {
        match own.pending.remove(&call.id) {
            _ if !call.has_succeeded() => {}
            Some(family) => _ = own.pools.insert(*call.args::<args::vkCreateCommandPool>().pCommandPool.get(), family),
            None => {
                let given: args::vkAllocateCommandBuffers = call.args();
                let info: &vk::CommandBufferAllocateInfo = given.pAllocateInfo.get();
                let made = given.pCommandBuffers.slice::<u64>(info.command_buffer_count);
                own.pool_of_buffer.extend(made.iter().map(|&buffer| (buffer, info.command_pool.as_raw())));
            }
        }
    }
    Ok(())
}

pub unsafe fn destroy(context: &mut Context, port: &mut Port) -> Result<()> {
    let (call, own) = (&*context.call, &mut port.ownership);
    if call.is::<args::vkDestroyCommandPool>() {
        let pool = call.args::<args::vkDestroyCommandPool>().commandPool;
        own.pools.remove(&pool);
        own.pool_of_buffer.retain(|_, owner| *owner != pool);
    } else {
        let given: args::vkFreeCommandBuffers = call.args();
        // SAFETY: an adapter's arguments are decoded.
        for buffer in unsafe { given.pCommandBuffers.slice::<u64>(given.commandBufferCount) } {
            own.pool_of_buffer.remove(buffer);
        }
    }
    Ok(())
}

/// Puts the live families in a barrier. Says whether it is the second half of a transfer between two that are one
/// here: both halves are then ordinary barriers, and the first has changed the layout already.
fn translate(port: &Port, commands: u64, from: &mut u32, to: &mut u32) -> bool {
    let captured = (*from, *to);
    let own = &port.ownership;
    let is_acquire = || own.pool_of_buffer.get(&commands).and_then(|pool| own.pools.get(pool)) == Some(&captured.1);
    // Equal indices transfer nothing, and need not name a family that has a queue.
    let unknown = |index| {
        if captured.0 == captured.1 && index < vk::QUEUE_FAMILY_FOREIGN_EXT { vk::QUEUE_FAMILY_IGNORED } else { index }
    };
    [*from, *to] = [*from, *to].map(|index| port.queues.family(index).unwrap_or_else(|| unknown(index)));
    captured.0 != captured.1 && from == to && is_acquire()
}

macro_rules! translate {
    ($port:expr, $commands:expr, $buffers:expr, $images:expr) => {{
        for one in $buffers {
            translate($port, $commands, &mut one.src_queue_family_index, &mut one.dst_queue_family_index);
        }
        for one in $images {
            if translate($port, $commands, &mut one.src_queue_family_index, &mut one.dst_queue_family_index) {
                one.old_layout = one.new_layout;
            }
        }
    }};
}

pub unsafe fn barriers(context: &mut Context, port: &mut Port) -> Result<()> {
    let call = &*context.call;
    macro_rules! of {
        ($args:ty) => {{
            let given: $args = call.args();
            let buffers =
                given.pBufferMemoryBarriers.slice_mut::<vk::BufferMemoryBarrier>(given.bufferMemoryBarrierCount);
            let images = given.pImageMemoryBarriers.slice_mut::<vk::ImageMemoryBarrier>(given.imageMemoryBarrierCount);
            translate!(port, call.subject(), buffers, images)
        }};
    }
    // SAFETY: an adapter's arguments are decoded, and writable.
    unsafe {
        if call.is::<args::vkCmdWaitEvents>() { of!(args::vkCmdWaitEvents) } else { of!(args::vkCmdPipelineBarrier) }
    };
    Ok(())
}

pub unsafe fn dependencies(context: &mut Context, port: &mut Port) -> Result<()> {
    let call = &*context.call;
    let (infos, count) = match call.command() {
        args::vkCmdPipelineBarrier2::ID => (call.args::<args::vkCmdPipelineBarrier2>().pDependencyInfo, 1),
        args::vkCmdSetEvent2::ID => (call.args::<args::vkCmdSetEvent2>().pDependencyInfo, 1),
        _ => {
            let given: args::vkCmdWaitEvents2 = call.args();
            (given.pDependencyInfos, given.eventCount)
        }
    };
    // SAFETY: an adapter's arguments are decoded, and writable.
    unsafe {
        for info in infos.slice::<vk::DependencyInfo>(count) {
            let buffers = Ptr::to(info.p_buffer_memory_barriers)
                .slice_mut::<vk::BufferMemoryBarrier2>(info.buffer_memory_barrier_count);
            let images = Ptr::to(info.p_image_memory_barriers)
                .slice_mut::<vk::ImageMemoryBarrier2>(info.image_memory_barrier_count);
            translate!(port, call.subject(), buffers, images);
        }
    }
    Ok(())
}
