//! The calls from which the program learns that the device has done something.

use crate::call::{Call, SUCCESS, succeeded};
use crate::dispatch::Device;
use crate::memory::Seen;
use ash::vk;
use vktape_format::api::abi::Args;
use vktape_format::api::{args, find_in_chain, slice};

pub unsafe fn create_semaphore(call: &mut Call, device: &Device) -> u64 {
    let given: args::vkCreateSemaphore = call.args();
    // SAFETY: a hook's arguments are valid.
    unsafe {
        let result = call.down();
        let kind =
            find_in_chain::<vk::SemaphoreTypeCreateInfo>(given.pCreateInfo.get::<vk::SemaphoreCreateInfo>().p_next);
        if let Some(timeline) =
            kind.filter(|kind| result == SUCCESS && kind.semaphore_type == vk::SemaphoreType::TIMELINE)
        {
            device.memory.lock().progress.add_timeline(*given.pSemaphore.get(), timeline.initial_value);
        }
        result
    }
}

pub unsafe fn forget(call: &mut Call, device: &Device) -> u64 {
    // SAFETY: a hook's arguments are valid.
    unsafe {
        let mut memory = device.memory.lock();
        match call.name.command_id() {
            args::vkDestroySemaphore::ID => {
                memory.progress.forget_semaphore(call.args::<args::vkDestroySemaphore>().semaphore)
            }
            args::vkDestroyFence::ID => memory.progress.forget_fence(call.args::<args::vkDestroyFence>().fence),
            args::vkDestroyEvent::ID => memory.progress.forget_event(call.args::<args::vkDestroyEvent>().event),
            _ => {
                let given: args::vkResetFences = call.args();
                given.pFences.slice(given.fenceCount).iter().for_each(|&fence| memory.progress.forget_fence(fence));
            }
        }
        drop(memory);
        call.down()
    }
}

pub unsafe fn share_semaphore(call: &mut Call, device: &Device) -> u64 {
    device.memory.lock().shares_semaphores = true;
    // SAFETY: a hook's arguments are valid.
    unsafe { call.down() }
}

/// What a call that returned `result` has told the program.
unsafe fn seen<'a>(call: &Call, result: u64) -> Option<Seen<'a>> {
    // SAFETY: the caller passes a call with valid arguments that has not failed.
    unsafe {
        Some(match call.name.command_id() {
            args::vkGetEventStatus::ID => Seen::Event(call.args::<args::vkGetEventStatus>().event, result),
            args::vkGetQueryPoolResults::ID => {
                let flags = vk::QueryResultFlags::from_raw(call.args::<args::vkGetQueryPoolResults>().flags);
                (result == SUCCESS || flags.contains(vk::QueryResultFlags::WITH_AVAILABILITY))
                    .then_some(Seen::Something)?
            }
            _ if result != SUCCESS => return None,
            args::vkGetFenceStatus::ID => Seen::Fence(call.args::<args::vkGetFenceStatus>().fence),
            args::vkWaitForFences::ID => match call.args() {
                args::vkWaitForFences { waitAll: 0, fenceCount: 2.., .. } => Seen::Something,
                given => Seen::Fences(given.pFences.slice(given.fenceCount)),
            },
            args::vkWaitSemaphores::ID => {
                let info: &vk::SemaphoreWaitInfo = call.args::<args::vkWaitSemaphores>().pWaitInfo.get();
                match info.semaphore_count {
                    2.. if info.flags.contains(vk::SemaphoreWaitFlags::ANY) => Seen::Something,
                    count => Seen::AtLeast(slice(info.p_semaphores.cast(), count), slice(info.p_values, count)),
                }
            }
            args::vkGetSemaphoreCounterValue::ID => {
                let given: args::vkGetSemaphoreCounterValue = call.args();
                Seen::Counter(given.semaphore, *given.pValue.get())
            }
            args::vkQueueWaitIdle::ID => Seen::QueueIdle(call.args::<args::vkQueueWaitIdle>().queue),
            args::vkDeviceWaitIdle::ID => Seen::DeviceIdle,
            _ => Seen::Something,
        })
    }
}

/// The device's writes reach the program's mappings before the call returns to it. Checksums follow the Output, where
/// the replay has waited too.
pub unsafe fn wait(call: &mut Call, device: &Device) -> u64 {
    // SAFETY: a hook's arguments are valid.
    unsafe {
        let idling = call.is::<args::vkDeviceWaitIdle>().then_some(&device.memory);
        idling.iter().for_each(|memory| memory.lock().idle_waits += 1);
        let result = call.down();
        idling.iter().for_each(|memory| memory.lock().idle_waits -= 1);
        call.output(result);
        if let Some(seen) = succeeded(result).then(|| seen(call, result)).flatten() {
            device.frames.iter().for_each(|frames| frames.lock().harvest(call.log));
            device.memory.lock().observe(seen, call.log);
        }
        result
    }
}
