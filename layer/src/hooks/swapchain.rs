//! Swapchains: the ends of frames, and their checksums.

use crate::call::{Call, SUCCESS};
use crate::dispatch::Device;
use ash::vk::{self, Handle};
use vktape_format::api::abi::Ptr;
use vktape_format::api::args;

pub unsafe fn get_queue(call: &mut Call, device: &Device) -> u64 {
    // SAFETY: a hook's arguments are valid.
    unsafe {
        let result = call.down();
        let (family, queue) = vktape_driver::submits::fetched_queue(call.name.command_id(), call.raw_args());
        device.frames.iter().for_each(|frames| frames.lock().add_queue(queue, family));
        result
    }
}

pub unsafe fn create(call: &mut Call, device: &Device) -> u64 {
    let given: args::vkCreateSwapchainKHR = call.args();
    // SAFETY: a hook's arguments are valid.
    unsafe {
        if device.frames.is_none() && !device.has_snapshots() {
            return call.down();
        }
        let mut info: vk::SwapchainCreateInfoKHR = *given.pCreateInfo.get();
        info.image_usage |= vk::ImageUsageFlags::TRANSFER_SRC;
        let result = call.down_with(args::vkCreateSwapchainKHR { pCreateInfo: Ptr::to(&info), ..given });
        if let Some(frames) = device.frames.as_ref().filter(|_| result == SUCCESS) {
            frames.lock().add_swapchain(*given.pSwapchain.get(), &info);
        }
        result
    }
}

pub unsafe fn destroy(call: &mut Call, device: &Device) -> u64 {
    let swapchain = call.args::<args::vkDestroySwapchainKHR>().swapchain;
    device.frames.iter().for_each(|frames| frames.lock().remove_swapchain(swapchain, call.log));
    // SAFETY: a hook's arguments are valid.
    unsafe {
        call.input();
        call.down()
    }
}

pub unsafe fn present(call: &mut Call, device: &Device) -> u64 {
    let given: args::vkQueuePresentKHR = call.args();
    call.ends_frame = device.present_ends_frame;
    // SAFETY: a hook's arguments are valid.
    unsafe {
        call.input();
        let Some(frames) = &device.frames else { return call.down() };
        let mut info: vk::PresentInfoKHR = *given.pPresentInfo.get();
        let copied = frames.lock().copy_presented(vk::Queue::from_raw(given.queue), &info);
        if let Some(semaphore) = &copied {
            (info.p_wait_semaphores, info.wait_semaphore_count) = (semaphore, 1);
        }
        let result = call.down_with(args::vkQueuePresentKHR { pPresentInfo: Ptr::to(&info), ..given });
        call.output(result);
        frames.lock().presented(&info, call.log);
        result
    }
}
