//! Waits. One that succeeded in the capture lasts until it succeeds again, as far as anything will make it; one that
//! timed out is left out. One in which the program ended is run if what has been submitted can end it.

use super::{Context, Next};
use crate::device::Device;
use crate::report::Result;
use ash::vk::{self, Handle};
use vktape_format::api::abi::Ptr;
use vktape_format::api::{args, slice};

/// Does for a timeline semaphore what another process or API did.
unsafe fn signal_from_outside(device: &mut Device, semaphore: u64, value: u64) -> Result<()> {
    const PATIENCE_NS: u64 = 1_000_000_000;
    let (handle, own) = (device.gpu.handle(), device.signals.semaphore(semaphore));
    if own.is_external && own.promise.get() < value {
        let (semaphores, promised) = ([vk::Semaphore::from_raw(semaphore)], [own.promise.get()]);
        let earlier = vk::SemaphoreWaitInfo::default().semaphores(&semaphores).values(&promised);
        // SAFETY: the semaphore is a live timeline, and the value must not overtake one that is pending.
        unsafe {
            device.gpu.functions.call(args::vkWaitSemaphores {
                device: handle,
                timeout: PATIENCE_NS,
                pWaitInfo: Ptr::to(&earlier),
            });
            device.signal(semaphore, value)?;
        }
    }
    Ok(())
}

/// Whether to wait at all. If so, submitted work no longer waits for anything outside the trace.
pub unsafe fn should_wait(context: &mut Context) -> Result<bool> {
    match context.captured() {
        Some(vk::Result::TIMEOUT | vk::Result::NOT_READY) => return Ok(false),
        None | Some(vk::Result::ERROR_DEVICE_LOST) => return Ok(!context.device.signals.is_gated()),
        Some(_) => {}
    }
    for (semaphore, value) in context.device.signals.dangling.clone() {
        // SAFETY: a dangling wait is for a timeline semaphore.
        unsafe { signal_from_outside(context.device, semaphore, value) }?;
    }
    Ok(true)
}

pub unsafe fn fences(context: &mut Context) -> Result<Next> {
    // SAFETY: a hook's arguments are decoded.
    unsafe {
        let (fences, all): (Vec<u64>, _) = if context.call.is::<args::vkGetFenceStatus>() {
            (vec![context.call.args::<args::vkGetFenceStatus>().fence], true)
        } else {
            let given: args::vkWaitForFences = context.call.args();
            (given.pFences.slice(given.fenceCount).into(), given.waitAll != 0)
        };
        let known = || {
            fences
                .iter()
                .filter_map(|fence| Some((vk::Fence::from_raw(*fence), context.device.signals.fences.get(fence)?)))
        };
        let promised: Vec<_> =
            known().filter(|(_, own)| own.promise.get() != 0 && !own.is_pretended).map(|(fence, _)| fence).collect();
        let is_met = promised.is_empty() || (!all && known().any(|(_, own)| own.is_pretended));
        if is_met || !should_wait(context)? {
            return Ok(Next::Skip);
        }
        Ok(Next::Did(context.device.gpu.device.wait_for_fences(&promised, all, u64::MAX).err().unwrap_or_default()))
    }
}

pub unsafe fn semaphores(context: &mut Context) -> Result<Next> {
    // SAFETY: a hook's arguments are decoded.
    unsafe {
        let (mut wanted, flags): (Vec<(u64, u64)>, _) = if context.call.is::<args::vkGetSemaphoreCounterValue>() {
            let semaphore = context.call.args::<args::vkGetSemaphoreCounterValue>().semaphore;
            let is_lost = context.captured() == Some(vk::Result::ERROR_DEVICE_LOST);
            let value = if is_lost {
                context.device.signals.promised(semaphore)
            } else {
                context.captured_outputs()["pValue"].number()
            };
            (vec![(semaphore, value)], vk::SemaphoreWaitFlags::empty())
        } else {
            let info: &vk::SemaphoreWaitInfo = context.call.args::<args::vkWaitSemaphores>().pWaitInfo.get();
            let semaphores = slice(info.p_semaphores, info.semaphore_count).iter().map(|semaphore| semaphore.as_raw());
            (semaphores.zip(slice(info.p_values, info.semaphore_count).iter().copied()).collect(), info.flags)
        };
        if !should_wait(context)? {
            return Ok(Next::Skip);
        }
        let (device, is_any) = (&mut *context.device, flags.contains(vk::SemaphoreWaitFlags::ANY));
        wanted.retain(|(semaphore, _)| device.signals.semaphores.get(semaphore).is_some_and(|own| own.is_timeline));
        let is_promised =
            |device: &Device, &(semaphore, value): &(u64, u64)| device.signals.promised(semaphore) >= value;
        if is_any || context.output.is_none() {
            let can_end = if is_any {
                wanted.iter().any(|one| is_promised(device, one))
            } else {
                wanted.iter().all(|one| is_promised(device, one))
            };
            wanted.retain(|one| can_end && is_promised(device, one));
        }
        for (semaphore, value) in &mut wanted {
            signal_from_outside(device, *semaphore, *value)?;
            *value = device.signals.promised(*semaphore).min(*value);
        }
        if wanted.is_empty() {
            return Ok(Next::Skip);
        }
        let (semaphores, values): (Vec<_>, Vec<_>) =
            wanted.into_iter().map(|(semaphore, value)| (vk::Semaphore::from_raw(semaphore), value)).unzip();
        let info = vk::SemaphoreWaitInfo::default().flags(flags).semaphores(&semaphores).values(&values);
        let wait = args::vkWaitSemaphores { device: device.gpu.handle(), timeout: u64::MAX, pWaitInfo: Ptr::to(&info) };
        Ok(Next::Did(device.gpu.functions.run(wait).err().unwrap_or_default()))
    }
}

pub unsafe fn idle(context: &mut Context) -> Result<Next> {
    // SAFETY: a hook's arguments are decoded.
    unsafe {
        if !should_wait(context)? {
            return Ok(Next::Skip);
        }
        let result = context.call_driver()?;
        if context.call.is::<args::vkDeviceWaitIdle>() {
            context.device.note_idle();
        }
        Ok(Next::Did(result))
    }
}
