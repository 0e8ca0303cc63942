//! Pipelines, which must come out as in the capture whatever the caches hold now.

use super::run::handles_in;
use super::{Context, Next};
use crate::call::Call;
use crate::report::Result;
use ash::vk::{self, Handle, PipelineCreateFlags as Flags};
use std::ffi::c_void;
use vktape_format::api::abi::{Args, Ptr};
use vktape_format::api::args;

/// How every kind of pipeline create info starts.
#[repr(C)]
struct Head {
    s_type: vk::StructureType,
    next: *const c_void,
    flags: Flags,
}

/// The create infos, the size of each, their number, and the pipelines.
fn parts(call: &Call) -> (Ptr, usize, u32, Ptr) {
    macro_rules! parts {
        ($command:ident, $info:ident) => {{
            let given: args::$command = call.args();
            (given.pCreateInfos, size_of::<vk::$info>(), given.createInfoCount, given.pPipelines)
        }};
    }
    match call.command() {
        args::vkCreateGraphicsPipelines::ID => parts!(vkCreateGraphicsPipelines, GraphicsPipelineCreateInfo),
        args::vkCreateComputePipelines::ID => parts!(vkCreateComputePipelines, ComputePipelineCreateInfo),
        args::vkCreateRayTracingPipelinesNV::ID => {
            parts!(vkCreateRayTracingPipelinesNV, RayTracingPipelineCreateInfoNV)
        }
        _ => parts!(vkCreateRayTracingPipelinesKHR, RayTracingPipelineCreateInfoKHR),
    }
}

unsafe fn claim_group_handles(context: &mut Context) {
    let (given, addressing) = (context.call.args::<args::vkCreateRayTracingPipelinesKHR>(), context.device.addressing);
    context.call.set_args(args::vkCreateRayTracingPipelinesKHR { deferredOperation: 0, ..given });
    let Some(handles) = context.call.claimed_data.as_ref().filter(|_| addressing.groups) else { return };
    let size = context.device.gpu.physical.group_replay_handle_size;
    // SAFETY: the caller passes decoded arguments, and the call keeps its claim until it is done.
    unsafe {
        for (index, handles) in handles.iter().enumerate().take(given.createInfoCount as usize) {
            let info = &mut *given.pCreateInfos.cast::<vk::RayTracingPipelineCreateInfoKHR>().add(index);
            addressing.ray_pipeline(info, &context.call.editor);
            if handles.len() == size * info.group_count as usize {
                for (group, handle) in handles.chunks(size.max(1)).enumerate() {
                    (*info.p_groups.cast_mut().add(group)).p_shader_group_capture_replay_handle =
                        handle.as_ptr().cast();
                }
            }
        }
    }
}

pub unsafe fn create(context: &mut Context) -> Result<Next> {
    let (infos, size, count, pipelines) = parts(context.call);
    let made = context.output.map(|output| handles_in(output, output.payload)).transpose()?;
    if made.is_some_and(|made| count > 0 && made.iter().all(|pipeline| pipeline.1 == 0))
        || (pipelines.is_null() && count > 0)
    {
        return Ok(Next::Skip);
    }
    // SAFETY: a hook's arguments are decoded, and writable.
    unsafe {
        for index in 0..count as usize {
            let has_render_pass = context.call.is::<args::vkCreateGraphicsPipelines>()
                && !(*infos.cast::<vk::GraphicsPipelineCreateInfo>().add(index)).render_pass.is_null();
            let head = &mut *infos.cast::<u8>().add(index * size).cast::<Head>();
            head.flags &= !Flags::FAIL_ON_PIPELINE_COMPILE_REQUIRED;
            // Beside a render pass the trace lacks these formats, and an old validation layer reads them even so.
            if context.world.options.validate && has_render_pass {
                context.call.editor.remove(&mut head.next, vk::StructureType::PIPELINE_RENDERING_CREATE_INFO);
            }
            if let Some(wide) = context.call.editor.chained::<vk::PipelineCreateFlags2CreateInfoKHR>(&mut head.next) {
                wide.flags &= !vk::PipelineCreateFlags2KHR::FAIL_ON_PIPELINE_COMPILE_REQUIRED;
            }
        }
        if context.call.is::<args::vkCreateRayTracingPipelinesKHR>() {
            claim_group_handles(context);
        }
    }
    Ok(Next::Driver)
}

/// The program will never destroy a pipeline that it did not get.
pub unsafe fn created(context: &mut Context) -> Result<()> {
    let ((_, _, count, pipelines), Some(output)) = (parts(context.call), context.output) else { return Ok(()) };
    // SAFETY: a hook's arguments are decoded, and each pipeline is null or new.
    unsafe {
        for (pipeline, (_, captured)) in
            pipelines.slice::<vk::Pipeline>(count).iter().zip(handles_in(output, output.payload)?)
        {
            if captured == 0 && !pipeline.is_null() {
                context.device.gpu.device.destroy_pipeline(*pipeline, None);
            }
        }
    }
    Ok(())
}
