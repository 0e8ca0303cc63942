//! Queue families with two queues each, which all feed the real driver's one queue.

use super::{require, setting};
use crate::call::{Call, enumerate};
use crate::fault::next::Next;
use ash::vk::{self, Handle, QueueFlags as Flags};
use parking_lot::Mutex;
use std::collections::HashMap;
use std::sync::LazyLock;
use vktape_driver::submits::Submit;
use vktape_format::api::abi::{Args, Ptr, Word};
use vktape_format::api::args::*;
use vktape_format::api::slice;

const QUEUES: u32 = 2;

#[derive(Default)]
pub struct State {
    /// The family of each pool and command buffer.
    families: Mutex<HashMap<u64, u32>>,
    queues: Mutex<HashMap<(u32, u32), u64>>,
    in_real_queue: Mutex<()>,
}

/// A dispatchable handle.
#[repr(C)]
struct Queue {
    dispatch_key: u64,
    real: u64,
    family: u32,
}

fn families() -> Option<[Flags; 3]> {
    let mut all = [Flags::GRAPHICS | Flags::COMPUTE | Flags::TRANSFER, Flags::TRANSFER, Flags::COMPUTE];
    all.rotate_right(setting("families")? as usize);
    Some(all)
}

pub unsafe fn device(info: &mut vk::DeviceCreateInfo) {
    static REAL: LazyLock<vk::DeviceQueueCreateInfo> =
        LazyLock::new(|| vk::DeviceQueueCreateInfo::default().queue_priorities(&[1.0]));
    let (families, queues) = families().map_or((1, 1), |all| (all.len(), QUEUES));
    // SAFETY: the caller passes a valid create info.
    let asked = unsafe { slice(info.p_queue_create_infos, info.queue_create_info_count) };
    for (index, one) in asked.iter().enumerate() {
        let is_new = asked[..index].iter().all(|other| other.queue_family_index != one.queue_family_index);
        require(
            is_new && (one.queue_family_index as usize) < families && one.queue_count <= queues,
            "there is no such queue",
        );
    }
    (info.p_queue_create_infos, info.queue_create_info_count) = (&*REAL, 1);
}

pub unsafe fn answer(next: &Next, call: Call) -> Option<u64> {
    let (id, state) = (call.id(), &next.disguise.queues);
    // SAFETY: each arm uses its command's pointers as the specification types them, and every queue is a `Queue`.
    unsafe {
        if setting("lone-submits").is_some() && matches!(id, vkQueueSubmit::ID | vkQueueSubmit2::ID) {
            let inside = state.in_real_queue.try_lock();
            require(inside.is_some(), "two threads are in one queue");
            std::thread::sleep(std::time::Duration::from_millis(5));
            return Some(next.pass(call));
        }
        let all = families()?;
        let result = match id {
            vkGetPhysicalDeviceQueueFamilyProperties::ID => {
                let own: vkGetPhysicalDeviceQueueFamilyProperties = call.get();
                let min_image_transfer_granularity = vk::Extent3D { width: 1, height: 1, depth: 1 };
                let family = |queue_flags| vk::QueueFamilyProperties {
                    queue_flags,
                    queue_count: QUEUES,
                    timestamp_valid_bits: 64,
                    min_image_transfer_granularity,
                };
                return Some(enumerate(&all.map(family), own.pQueueFamilyPropertyCount, own.pQueueFamilyProperties));
            }
            vkGetDeviceQueue::ID => {
                let own: vkGetDeviceQueue = call.get();
                let family = own.queueFamilyIndex;
                _ = next.call(vkGetDeviceQueue { queueFamilyIndex: 0, queueIndex: 0, ..own });
                let queue = Queue { dispatch_key: *(own.device as *const u64), real: *own.pQueue.get(), family };
                let wrap = || Box::into_raw(Box::new(queue)) as u64;
                *own.pQueue.get_mut() = *state.queues.lock().entry((family, own.queueIndex)).or_insert_with(wrap);
                vk::Result::SUCCESS
            }
            vkCreateCommandPool::ID => {
                let own: vkCreateCommandPool = call.get();
                let info = *own.pCreateInfo.get::<vk::CommandPoolCreateInfo>();
                let result =
                    next.call(vkCreateCommandPool { pCreateInfo: Ptr::to(&info.queue_family_index(0)), ..own });
                state.families.lock().insert(*own.pCommandPool.get(), info.queue_family_index);
                result
            }
            vkAllocateCommandBuffers::ID => {
                let own: vkAllocateCommandBuffers = call.get();
                let (info, result) = (own.pAllocateInfo.get::<vk::CommandBufferAllocateInfo>(), next.call(own));
                let mut families = state.families.lock();
                let family = families[&info.command_pool.as_raw()];
                families.extend(
                    own.pCommandBuffers.slice::<u64>(info.command_buffer_count).iter().map(|&made| (made, family)),
                );
                result
            }
            vkCmdDispatch::ID | vkCmdBeginRendering::ID | vkCmdBeginRenderPass::ID => {
                let needed = if id == vkCmdDispatch::ID { Flags::COMPUTE } else { Flags::GRAPHICS };
                require(
                    all[state.families.lock()[&call.object()] as usize].contains(needed),
                    "that family cannot do this",
                );
                return None;
            }
            _ if call.name.text().starts_with("vkQueue") => {
                let queue = &*(call.object() as *const Queue);
                if matches!(id, vkQueueSubmit::ID | vkQueueSubmit2::ID) {
                    let is_own = |commands| state.families.lock()[&commands] == queue.family;
                    require(
                        Submit::of(id, call.args).command_buffers().all(is_own),
                        "the commands are for another family",
                    );
                }
                call.args.cast::<u64>().write_unaligned(queue.real);
                let _inside = state.in_real_queue.lock();
                return Some(next.pass(call));
            }
            _ => return None,
        };
        Some(result.into_word())
    }
}
