//! The commands that cannot simply be passed to the driver.
//!
//! Hooks run on the dispatcher's thread: one `before` the call, which may stand in for it, and one `after` it, at its
//! Output. Every hook is `unsafe` for one reason: it may be run only for its own commands, with decoded arguments.

mod addresses;
mod attachments;
mod descriptors;
mod device;
mod external;
mod instance;
mod memory;
mod notes;
mod opaque;
mod pipelines;
mod polls;
mod present;
pub mod restore;
mod run;
mod submit;
mod swapchain;
mod teardown;
mod waits;

pub use attachments::Attachments;
pub use descriptors::DescriptorPools;
pub use memory::{Allocation, read_memory, write_memory};
pub use notes::take_note;
pub use polls::QueryPool;
pub use present::{end_frame, end_replay};
pub use run::{Context, Next, Step, admit, after, before, is_dispensable, lacks_command};
pub use swapchain::Swapchains;
pub use teardown::end_all;

use crate::Order;
use crate::call::Call;
use crate::portability::Adapter;
use crate::report::{Result, Stop};
use crate::world::World;
use ash::vk::ObjectType;
use vktape_driver::{dispatched_on, is_device_level};
use vktape_format::Packet;
use vktape_format::api::abi::Args;
use vktape_format::api::{Name, Role, args};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum When {
    /// At its Input, on a worker if it overlapped another call.
    #[default]
    Input,
    /// At its Input, on the dispatcher.
    Inline,
    /// At its Output: it can block, or it needs what the Output says.
    Output,
}

#[derive(Clone, Copy, Default)]
enum Before {
    #[default]
    Nothing,
    Skip,
    World(unsafe fn(&mut World, &mut Call, Option<&Packet>) -> Result<Next>),
    Device(unsafe fn(&mut Context) -> Result<Next>),
}

#[derive(Clone, Copy, Default)]
pub struct Hook {
    pub when: When,
    /// Whether it may take long although it was brief in the capture, where a cache may have had the answer.
    pub compiles: bool,
    /// Whether it concerns one command pool alone, and has nothing to do after the driver or with it. In relaxed order
    /// it is then made by that pool's recorder.
    pub is_of_pool: bool,
    /// Whether it runs at its Output on a device that makes addresses repeatable in this way.
    claims: Option<fn(&crate::device::Device) -> bool>,
    before: Before,
    after: Option<unsafe fn(&mut Context) -> Result<()>>,
    /// Comes first, on a device that is not the captured one.
    adapter: Adapter,
}

impl Hook {
    pub fn is_none(&self) -> bool {
        matches!(self.before, Before::Nothing) && self.after.is_none() && self.adapter.is_none()
    }

    /// Whether its calls never reach the driver.
    pub fn is_left_out(&self) -> bool {
        matches!(self.before, Before::Skip)
    }

    fn before(self, run: unsafe fn(&mut Context) -> Result<Next>) -> Self {
        Self { before: Before::Device(run), ..self }
    }

    fn world(self, run: unsafe fn(&mut World, &mut Call, Option<&Packet>) -> Result<Next>) -> Self {
        Self { before: Before::World(run), ..self }
    }

    fn after(self, run: unsafe fn(&mut Context) -> Result<()>) -> Self {
        Self { after: Some(run), ..self }
    }

    fn claims(self, applies: fn(&crate::device::Device) -> bool) -> Self {
        Self { claims: Some(applies), ..self }
    }
}

unsafe fn refuse_host_command(_: &mut Context) -> Result<Next> {
    Err(Stop::unsupported("builds and copies on the host read the program's own memory, which is not in the trace"))
}

macro_rules! hooks {
    ($command:expr; $($($name:ident)|+ $(if $condition:expr)? => $hook:expr,)*) => {
        match $command {
            $($(args::$name::ID)|+ $(if $condition)? => Some($hook),)*
            _ => None,
        }
    };
}

pub fn of(name: Name, world: &World) -> Hook {
    let hook = for_any_device(name, world);
    if !world.portability.is_active {
        return hook;
    }
    // Nothing reads the answer, and the question may be about something that this driver lacks.
    if hook.is_none() && name.text().starts_with("vkGet") && name.command().role == Role::Plain {
        return Hook { before: Before::Skip, ..hook };
    }
    let is_serial = world.portability.shares_queues && dispatched_on(name) == ObjectType::QUEUE;
    let when = if is_serial && hook.when == When::Input { When::Inline } else { hook.when };
    Hook { when, adapter: Adapter::of(name), ..hook }
}

fn for_any_device(name: Name, world: &World) -> Hook {
    let at = |when| Hook { when, ..Hook::default() };
    let (input, inline, output) = (at(When::Input), at(When::Inline), at(When::Output));
    let (skip, compile) = (Hook { before: Before::Skip, ..inline }, Hook { compiles: true, ..input });
    let view = input.claims(addresses::of_descriptors).before(addresses::create_view);
    // In strict order the dispatcher has recorded the commands, and workers that freed them would fight over its heap.
    let recycle = if world.options.order == Order::Strict { inline } else { input };
    let of_pool = |hook| Hook { is_of_pool: true, ..hook };
    let pictures = world.options.wants_pictures();
    let listed = hooks! { name.command_id();
        vkCreateInstance => output.world(instance::create),
        vkDestroyInstance => output.world(instance::destroy),
        vkEnumeratePhysicalDevices | vkEnumeratePhysicalDeviceGroups => output.world(instance::enumerate_gpus),
        vkDestroySurfaceKHR => inline.world(instance::destroy_surface),
        // The program's layers, tools and displays are not the replay's.
        vkEnumerateDeviceExtensionProperties | vkEnumerateDeviceLayerProperties | vkGetPhysicalDeviceToolProperties
            | vkGetPhysicalDeviceDisplayPropertiesKHR | vkGetPhysicalDeviceDisplayProperties2KHR
            | vkGetPhysicalDeviceDisplayPlanePropertiesKHR | vkGetPhysicalDeviceDisplayPlaneProperties2KHR
            | vkGetDisplayModePropertiesKHR | vkGetDisplayModeProperties2KHR | vkGetDisplayPlaneCapabilitiesKHR
            | vkGetDisplayPlaneCapabilities2KHR | vkGetDisplayPlaneSupportedDisplaysKHR | vkGetDrmDisplayEXT
            | vkGetRandROutputDisplayEXT | vkAcquireDrmDisplayEXT | vkAcquireXlibDisplayEXT | vkReleaseDisplayEXT
            if name.command().role == Role::Plain => output.world(instance::query_if_fatal),
        vkCreateDevice => output.world(device::create),
        vkDestroyDevice => output.world(device::destroy),
        vkSetDebugUtilsObjectNameEXT | vkSetDebugUtilsObjectTagEXT | vkDebugMarkerSetObjectNameEXT
            | vkDebugMarkerSetObjectTagEXT | vkSetPrivateData | vkGetPrivateData => input.before(device::annotate),

        vkAllocateMemory => input.claims(addresses::of_memory).before(memory::allocate).after(memory::allocated),
        vkFreeMemory => inline.before(memory::free),
        vkMapMemory | vkMapMemory2 | vkUnmapMemory | vkUnmapMemory2 | vkFlushMappedMemoryRanges
            | vkInvalidateMappedMemoryRanges => skip,
        vkCopyImageToMemory => output.before(memory::copy_image_to_memory),
        vkCreateBuffer => input.claims(addresses::of_buffers).before(addresses::create_buffer).after(opaque::follow_buffer),
        vkBindBufferMemory | vkBindBufferMemory2 => input.after(opaque::follow_buffer),
        vkDestroyBuffer => input.before(opaque::forget_buffer),
        vkCreateImage => input.claims(addresses::of_descriptors).before(swapchain::create_image).after(memory::made_image),
        vkCreateImageView if pictures => view.after(attachments::made),
        vkCreateImageView => view,
        vkCreateSampler => input.claims(addresses::of_descriptors).before(addresses::create_sampler),
        vkBindImageMemory2 => input.before(swapchain::bind_images),
        vkCreateAccelerationStructureKHR => input.claims(addresses::of_structures).before(addresses::create_structure),
        vkGetBufferDeviceAddress | vkGetAccelerationStructureDeviceAddressKHR => input.after(addresses::compare),
        vkGetDescriptorEXT | vkWriteSamplerDescriptorsEXT | vkWriteResourceDescriptorsEXT
            => input.before(opaque::start_descriptors).after(opaque::learn_descriptors),
        vkGetRayTracingShaderGroupHandlesKHR => input.after(opaque::learn_groups),
        vkCmdCopyBuffer | vkCmdCopyBuffer2 | vkCmdUpdateBuffer => input.before(opaque::record),
        vkCmdTraceRaysKHR | vkCmdTraceRaysIndirectKHR | vkCmdTraceRaysIndirect2KHR => input.before(opaque::trace_rays),

        vkCreateGraphicsPipelines | vkCreateComputePipelines | vkCreateRayTracingPipelinesNV
            => compile.before(pipelines::create).after(pipelines::created),
        vkCreateRayTracingPipelinesKHR
            => compile.claims(addresses::of_groups).before(pipelines::create).after(pipelines::created),
        vkCreateShadersEXT => compile,
        vkDeferredOperationJoinKHR | vkGetDeferredOperationResultKHR | vkGetDeferredOperationMaxConcurrencyKHR => skip,
        vkBuildAccelerationStructuresKHR | vkCopyAccelerationStructureKHR | vkCopyAccelerationStructureToMemoryKHR
            | vkCopyMemoryToAccelerationStructureKHR | vkBuildMicromapsEXT | vkCopyMicromapEXT
            | vkCopyMicromapToMemoryEXT | vkCopyMemoryToMicromapEXT => inline.before(refuse_host_command),

        vkCreateDescriptorPool => input.after(descriptors::created_pool),
        vkAllocateDescriptorSets => input.after(descriptors::allocated),
        vkFreeDescriptorSets => input.before(descriptors::free),
        vkResetDescriptorPool | vkDestroyDescriptorPool => input.before(descriptors::empty_pool),

        vkQueueSubmit | vkQueueSubmit2 | vkQueueBindSparse if world.options.sync
            => inline.before(submit::submit_and_idle),
        vkQueueSubmit | vkQueueSubmit2 | vkQueueBindSparse => input.before(submit::submit),
        vkBeginCommandBuffer => of_pool(recycle).before(submit::begin),
        vkEndCommandBuffer => of_pool(input),
        vkResetCommandPool | vkResetCommandBuffer => of_pool(recycle),
        vkFreeCommandBuffers | vkDestroyCommandPool => recycle,
        vkCmdExecuteCommands => input.before(submit::execute),
        vkCmdWaitEvents | vkCmdWaitEvents2 => input.before(submit::wait_events),
        vkSignalSemaphore | vkSetEvent | vkResetEvent | vkResetFences => inline.before(submit::signal),
        vkCreateFence | vkCreateSemaphore | vkCreateEvent => input.after(submit::created),
        vkDestroyFence => input.before(submit::destroy),
        vkDestroySemaphore => output.before(submit::destroy),

        vkWaitForFences | vkGetFenceStatus => output.before(waits::fences),
        vkWaitSemaphores | vkGetSemaphoreCounterValue => output.before(waits::semaphores),
        vkQueueWaitIdle | vkDeviceWaitIdle => output.before(waits::idle),
        vkGetEventStatus => output.before(polls::event),
        vkCreateQueryPool => input.after(polls::created_query_pool),
        vkGetQueryPoolResults => output.before(polls::query_results),

        vkGetMemoryFdKHR | vkGetSemaphoreFdKHR | vkGetFenceFdKHR => output.before(external::export),
        vkImportSemaphoreFdKHR | vkImportFenceFdKHR => output.before(external::import),
        vkRegisterDeviceEventEXT | vkRegisterDisplayEventEXT => output.before(external::outside_fence),

        vkCreateSwapchainKHR | vkCreateSharedSwapchainsKHR => output.before(swapchain::create),
        vkDestroySwapchainKHR => output.before(swapchain::destroy),
        vkGetSwapchainImagesKHR => output.before(swapchain::list_images),
        vkAcquireNextImageKHR | vkAcquireNextImage2KHR => output.before(swapchain::acquire),
        vkQueuePresentKHR => output.before(present::present),
        vkWaitForPresentKHR | vkWaitForPresent2KHR => output.before(present::wait),

        vkCreateFramebuffer | vkCreateRenderPass | vkCreateRenderPass2 if pictures
            => input.after(attachments::made),
        vkCmdBeginRenderPass | vkCmdBeginRenderPass2 | vkCmdBeginRendering if pictures
            => input.before(attachments::begin_pass),
        vkCmdEndRenderPass | vkCmdEndRenderPass2 | vkCmdEndRendering | vkCmdEndRendering2KHR if pictures
            => input.after(attachments::end_pass),

        vkCmdSetCheckpointNV | vkGetQueueCheckpointDataNV | vkGetQueueCheckpointData2NV | vkGetDeviceFaultInfoEXT
            | vkGetDeviceFaultReportsKHR | vkGetDeviceFaultDebugInfoKHR | vkGetMemoryFdPropertiesKHR
            | vkGetMemoryHostPointerPropertiesEXT | vkConvertCooperativeVectorMatrixNV | vkAntiLagUpdateAMD
            | vkGetDeviceGroupPresentCapabilitiesKHR | vkGetDeviceProcAddr => skip,
    };
    listed.unwrap_or(match dispatched_on(name) {
        ObjectType::PHYSICAL_DEVICE if name.command().role == Role::Plain => output.world(instance::query),
        _ if is_device_level(name) => input,
        // Surfaces, displays and debug callbacks are the program's own.
        _ => skip,
    })
}
