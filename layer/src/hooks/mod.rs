//! The commands that need more than an Input and an Output.
//!
//! A hook's Input is written before it runs and its Output afterwards, unless it writes them itself. Every hook is
//! `unsafe` for one reason: it may be run only for its own commands, with valid arguments.

mod addresses;
mod allocation;
mod device;
mod instance;
mod loss;
mod recording;
mod resources;
mod submit;
mod swapchain;
mod tools;
mod waits;

pub use loss::report_loss;

use crate::call::Call;
use crate::dispatch::{Device, Instance};
use crate::recorder::Recorder;
use crate::settings::Settings;
use vktape_format::actions::is_action;
use vktape_format::api::abi::Args;
use vktape_format::api::{COMMANDS, Facts, args};

#[derive(Clone, Copy)]
pub enum Hook {
    /// Makes or ends an instance or device, so it runs whether or not anything is captured.
    Lifetime(unsafe fn(&mut Call) -> u64),
    Instance(unsafe fn(&mut Call, &Instance) -> u64),
    Device(unsafe fn(&mut Call, &Device) -> u64),
    /// Has something to put before the Input, which it therefore writes itself.
    BeforeInput(unsafe fn(&mut Call, &Device) -> u64),
}

macro_rules! hooks {
    ($command:expr; $($($name:ident)|+ => $kind:ident($hook:path),)*) => {
        match $command {
            $($(args::$name::ID)|+ => Some(Hook::$kind($hook)),)*
            _ => None,
        }
    };
}

pub fn of_lifetime(command: u16) -> Option<Hook> {
    hooks! { command;
        vkCreateInstance => Lifetime(instance::create),
        vkDestroyInstance => Lifetime(instance::destroy),
        vkCreateDevice => Lifetime(device::create),
        vkDestroyDevice => Lifetime(device::destroy),
    }
}

fn of_capture(command: u16) -> Option<Hook> {
    hooks! { command;
        vkEnumeratePhysicalDevices | vkEnumeratePhysicalDeviceGroups => Instance(instance::enumerate_gpus),
        vkEnumerateDeviceExtensionProperties => Instance(instance::enumerate_extensions),
        vkGetPhysicalDeviceToolProperties => Instance(tools::list),

        vkAllocateMemory => Device(allocation::allocate),
        vkFreeMemory => BeforeInput(allocation::free),
        vkMapMemory | vkMapMemory2 => Device(allocation::map),
        vkUnmapMemory | vkUnmapMemory2 => BeforeInput(allocation::unmap),
        vkFlushMappedMemoryRanges => BeforeInput(allocation::flush),
        vkGetMemoryFdKHR => Device(allocation::export),

        vkCreateBuffer => Device(resources::create_buffer),
        vkCreateImage => Device(resources::create_image),
        vkCreateBufferView => Device(resources::create_buffer_view),
        vkDestroyBuffer | vkDestroyImage | vkDestroyBufferView => Device(resources::destroy),
        vkBindBufferMemory | vkBindBufferMemory2 | vkBindImageMemory | vkBindImageMemory2 => Device(resources::bind),
        vkBindTensorMemoryARM | vkBindAccelerationStructureMemoryNV => Device(resources::bind_opaque),
        vkUpdateDescriptorSets | vkCmdPushDescriptorSet | vkCmdPushDescriptorSet2 => Device(resources::write_descriptors),
        vkUpdateDescriptorSetWithTemplate | vkCmdPushDescriptorSetWithTemplate | vkCmdPushDescriptorSetWithTemplate2
            => Device(resources::write_template),
        vkCmdBindTransformFeedbackBuffersEXT | vkCmdEndTransformFeedbackEXT => Device(resources::feed_back),
        vkCreateQueryPool => Device(resources::create_query_pool),

        vkGetBufferDeviceAddress => Device(addresses::buffer_address),
        vkCreateImageView => Device(addresses::create_view),
        vkCreateSampler => Device(addresses::create_sampler),
        vkCreateAccelerationStructureKHR => Device(addresses::create_structure),
        vkCreateRayTracingPipelinesKHR => Device(addresses::create_ray_pipelines),

        vkAllocateCommandBuffers => Device(recording::allocate),
        vkFreeCommandBuffers | vkDestroyCommandPool => Device(recording::free),
        vkBeginCommandBuffer => Device(recording::begin),
        vkCmdExecuteCommands => Device(recording::execute),
        vkCmdCopyBuffer | vkCmdCopyBuffer2 | vkCmdCopyImageToBuffer | vkCmdCopyImageToBuffer2 | vkCmdFillBuffer
            | vkCmdUpdateBuffer | vkCmdCopyQueryPoolResults | vkCmdWriteBufferMarkerAMD | vkCmdWriteBufferMarker2AMD
            => Device(recording::write_buffer),

        vkQueueSubmit | vkQueueSubmit2 | vkQueueBindSparse => BeforeInput(submit::submit),
        vkSignalSemaphore | vkSetEvent => BeforeInput(submit::signal),
        vkCopyMemoryToImage | vkCopyImageToMemory | vkCopyImageToImage | vkTransitionImageLayout
            => BeforeInput(submit::host_copy),

        vkCreateSemaphore => Device(waits::create_semaphore),
        vkDestroySemaphore | vkDestroyFence | vkDestroyEvent | vkResetFences => Device(waits::forget),
        vkImportSemaphoreFdKHR | vkGetSemaphoreFdKHR => Device(waits::share_semaphore),
        vkWaitForFences | vkGetFenceStatus | vkWaitSemaphores | vkGetSemaphoreCounterValue | vkQueueWaitIdle
            | vkDeviceWaitIdle | vkGetEventStatus | vkGetQueryPoolResults | vkWaitForPresentKHR | vkWaitForPresent2KHR
            => Device(waits::wait),

        vkCreateSwapchainKHR => Device(swapchain::create),
        vkDestroySwapchainKHR => BeforeInput(swapchain::destroy),
        vkQueuePresentKHR => BeforeInput(swapchain::present),
        vkGetDeviceQueue | vkGetDeviceQueue2 => Device(swapchain::get_queue),
    }
}

fn of_breadcrumbs(command: u16) -> Option<Hook> {
    let action = is_action(COMMANDS[usize::from(command)].name).then_some(Hook::Device(recording::action));
    action.or(hooks! { command;
        vkCmdBeginRenderPass | vkCmdBeginRenderPass2 | vkCmdBeginRendering => Device(recording::begin_pass),
        vkCmdEndRenderPass | vkCmdEndRenderPass2 | vkCmdEndRendering | vkCmdEndRendering2KHR
            => Device(recording::end_pass),
    })
}

/// For a command that needs only what every hooked one gets: its facts, or a pass through the gate.
unsafe fn pass_down(call: &mut Call, _: &Device) -> u64 {
    // SAFETY: see the module's note.
    unsafe { call.down() }
}

/// Each command's hook.
pub fn table(settings: &Settings, recorder: Option<&Recorder>) -> Box<[Option<Hook>]> {
    let is_gated = |command| recorder.is_some_and(|recorder| recorder.is_gated(command));
    let hook = |command| {
        (of_lifetime(command).or(of_capture(command)))
            .or(of_breadcrumbs(command).filter(|_| settings.breadcrumbs))
            .or((Facts::follows(command) || is_gated(command)).then_some(Hook::Device(pass_down)))
    };
    (0..COMMANDS.len() as u16).map(hook).collect()
}
