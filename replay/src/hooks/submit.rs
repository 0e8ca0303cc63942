//! Submits and host signals, and the promises that they make.

use super::{Context, Next};
use crate::opaque;
use crate::report::Result;
use crate::sync::{Signal, Stopgaps};
use ash::vk::{self, Handle};
use vktape_driver::submits::Submit;
use vktape_format::api::abi::Args;
use vktape_format::api::{args, find_in_chain, slice};

pub unsafe fn submit(context: &mut Context) -> Result<Next> {
    let device = &mut *context.device;
    // SAFETY: a hook's arguments are decoded, and this call has the use of its queue.
    unsafe {
        let (submit, mut stopgaps) =
            (Submit::of(context.call.command(), context.call.decoded.args), Stopgaps::default());
        if device.opaque.has_work() {
            opaque::prepare(context.world, device, submit.command_buffers())?;
        }
        submit.batches.iter().for_each(|batch| device.signals.submit(submit.queue, batch, &mut stopgaps));
        for commands in submit.command_buffers() {
            device.signals.submit_commands(commands);
            device.attachments.submit(commands);
        }
        if submit.fence != 0 {
            device.signals.fence(submit.fence).raise(1);
        }
        if !stopgaps.waits.is_empty() || !stopgaps.signals.is_empty() {
            device.pass(submit.queue, &stopgaps.waits, &stopgaps.signals, vk::Fence::null())?;
        }
        device.use_queue(submit.queue)?;
    }
    context.world.submits += 1;
    Ok(Next::Driver)
}

pub unsafe fn submit_and_idle(context: &mut Context) -> Result<Next> {
    // SAFETY: a hook's arguments are decoded, and no submit goes to a worker under this option.
    unsafe {
        submit(context)?;
        let result = context.call_driver()?;
        if result == vk::Result::SUCCESS && !context.device.signals.is_gated() {
            context.device.catch_up()?;
        }
        Ok(Next::Did(result))
    }
}

pub unsafe fn begin(context: &mut Context) -> Result<Next> {
    context.device.signals.host_waits.remove(&context.call.subject());
    context.device.opaque.recordings.remove(&context.call.subject());
    context.device.attachments.begin(context.call.subject());
    Ok(Next::Driver)
}

pub unsafe fn execute(context: &mut Context) -> Result<Next> {
    let (given, waits) = (context.call.args::<args::vkCmdExecuteCommands>(), &mut context.device.signals.host_waits);
    // SAFETY: a hook's arguments are decoded.
    for &secondary in unsafe { given.pCommandBuffers.slice::<u64>(given.commandBufferCount) } {
        if let Some(events) = waits.get(&secondary).cloned() {
            waits.entry(given.commandBuffer).or_default().extend(events);
        }
        if let Some(uses) = context.device.opaque.recordings.get(&secondary).cloned() {
            context.device.opaque.recordings.entry(given.commandBuffer).or_default().extend(uses);
        }
        context.device.attachments.execute(given.commandBuffer, secondary);
    }
    Ok(Next::Driver)
}

pub unsafe fn wait_events(context: &mut Context) -> Result<Next> {
    let call = &*context.call;
    // SAFETY: a hook's arguments are decoded.
    let events: Vec<u64> = unsafe {
        if call.is::<args::vkCmdWaitEvents>() {
            let given: args::vkCmdWaitEvents = call.args();
            let is_from_host =
                vk::PipelineStageFlags::from_raw(given.srcStageMask).contains(vk::PipelineStageFlags::HOST);
            given.pEvents.slice(if is_from_host { given.eventCount } else { 0 }).into()
        } else {
            let given: args::vkCmdWaitEvents2 = call.args();
            let is_from_host = |info: &vk::DependencyInfo| {
                let memory = slice(info.p_memory_barriers, info.memory_barrier_count)
                    .iter()
                    .map(|barrier| barrier.src_stage_mask);
                let buffers = slice(info.p_buffer_memory_barriers, info.buffer_memory_barrier_count)
                    .iter()
                    .map(|barrier| barrier.src_stage_mask);
                let images = slice(info.p_image_memory_barriers, info.image_memory_barrier_count)
                    .iter()
                    .map(|barrier| barrier.src_stage_mask);
                memory.chain(buffers).chain(images).any(|stages| stages.contains(vk::PipelineStageFlags2::HOST))
            };
            let pairs =
                given.pEvents.slice::<u64>(given.eventCount).iter().zip(given.pDependencyInfos.slice(given.eventCount));
            pairs.filter(|(_, info)| is_from_host(info)).map(|(&event, _)| event).collect()
        }
    };
    if !events.is_empty() {
        context.device.signals.host_waits.entry(call.subject()).or_default().extend(events);
    }
    Ok(Next::Driver)
}

pub unsafe fn signal(context: &mut Context) -> Result<Next> {
    if context.device.opaque.has_work() && context.device.signals.is_gated() {
        // SAFETY: on such a device no call on a queue goes to a worker.
        unsafe { opaque::prepare(context.world, context.device, std::iter::empty()) }?;
    }
    let (call, signals) = (&*context.call, &mut context.device.signals);
    // SAFETY: a hook's arguments are decoded.
    unsafe {
        match call.command() {
            args::vkSetEvent::ID => _ = signals.note_event(call.args::<args::vkSetEvent>().event, true),
            args::vkResetEvent::ID => _ = signals.note_event(call.args::<args::vkResetEvent>().event, false),
            args::vkResetFences::ID => {
                let given: args::vkResetFences = call.args();
                given.pFences.slice(given.fenceCount).iter().for_each(|&fence| signals.fence(fence).reset());
            }
            _ => {
                let info: &vk::SemaphoreSignalInfo = call.args::<args::vkSignalSemaphore>().pSignalInfo.get();
                signals.signal_now(info.semaphore.as_raw(), info.value);
            }
        }
    }
    Ok(Next::Driver)
}

pub unsafe fn created(context: &mut Context) -> Result<()> {
    let (call, signals, mut made) = (&*context.call, &mut context.device.signals, Signal::default());
    // SAFETY: a hook's arguments are decoded.
    unsafe {
        match call.command() {
            _ if !call.has_succeeded() => {}
            args::vkCreateEvent::ID => {
                signals.note_event(*call.args::<args::vkCreateEvent>().pEvent.get(), false);
            }
            args::vkCreateFence::ID => {
                let given: args::vkCreateFence = call.args();
                made.promise.set(
                    given
                        .pCreateInfo
                        .get::<vk::FenceCreateInfo>()
                        .flags
                        .contains(vk::FenceCreateFlags::SIGNALED)
                        .into(),
                );
                signals.fences.insert(*given.pFence.get(), made);
            }
            _ => {
                let given: args::vkCreateSemaphore = call.args();
                let kind = find_in_chain::<vk::SemaphoreTypeCreateInfo>(
                    given.pCreateInfo.get::<vk::SemaphoreCreateInfo>().p_next,
                );
                if let Some(timeline) = kind.filter(|kind| kind.semaphore_type == vk::SemaphoreType::TIMELINE) {
                    made.is_timeline = true;
                    made.raise(timeline.initial_value);
                    signals.backlog.add_timeline(*given.pSemaphore.get(), timeline.initial_value);
                }
                signals.semaphores.insert(*given.pSemaphore.get(), made);
            }
        }
    }
    Ok(())
}

pub unsafe fn destroy(context: &mut Context) -> Result<Next> {
    let (call, signals) = (&*context.call, &mut context.device.signals);
    if call.is::<args::vkDestroyFence>() {
        signals.fences.remove(&{ call.args::<args::vkDestroyFence>().fence });
        return Ok(Next::Driver);
    }
    let semaphore = call.args::<args::vkDestroySemaphore>().semaphore;
    signals.backlog.forget(semaphore);
    if signals.semaphores.remove(&semaphore).is_some_and(|gone| gone.is_borrowed) {
        // SAFETY: this call runs at its Output, where no worker is using a queue.
        unsafe { context.device.catch_up() }?;
    }
    Ok(Next::Driver)
}
