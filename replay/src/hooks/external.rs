//! File descriptors. What the program exported and imported again is shared in the replay too. What came from outside
//! is stood in for: memory by a plain allocation, and signals when they are needed.

use super::{Context, Next};
use crate::report::Result;
use crate::sync::{Export, Promise, Signal, Signals, Stopgaps};
use ash::vk::{self, Handle};
use std::cell::Cell;
use std::os::fd::{AsRawFd, FromRawFd, IntoRawFd, OwnedFd};
use std::rc::Rc;
use vktape_driver::submits::SemaphoreUse;
use vktape_format::api::abi::{Args, Ptr};
use vktape_format::api::args;

fn signal_of(signals: &mut Signals, is_fence: bool, handle: u64) -> &mut Signal {
    if is_fence { signals.fence(handle) } else { signals.semaphore(handle) }
}

pub unsafe fn export(context: &mut Context) -> Result<Next> {
    let (is_fence, is_memory) =
        (context.call.is::<args::vkGetFenceFdKHR>(), context.call.is::<args::vkGetMemoryFdKHR>());
    let captured = context.captured_outputs()["pFd"].number();
    context.world.exports.remove(&captured);
    // SAFETY: a hook's arguments are decoded. The three commands, and their structs, are laid out alike.
    unsafe {
        let given: args::vkGetSemaphoreFdKHR = *context.call.decoded.args.cast();
        let info: &vk::SemaphoreGetFdInfoKHR = given.pGetFdInfo.get();
        let mut promise = Promise::default();
        if !is_memory {
            let signal = signal_of(&mut context.device.signals, is_fence, info.semaphore.as_raw());
            let sync_fd = if is_fence {
                vk::ExternalFenceHandleTypeFlags::SYNC_FD.as_raw()
            } else {
                vk::ExternalSemaphoreHandleTypeFlags::SYNC_FD.as_raw()
            };
            if info.handle_type.as_raw() == sync_fd {
                let will_signal = signal.promise.get() != 0 && !signal.is_pretended;
                signal.reset();
                promise = Rc::new(Cell::new(1));
                if !will_signal {
                    return Ok(Next::Skip);
                }
            } else {
                (signal.is_external, promise) = (true, signal.promise.clone());
            }
        }
        let result = context.call_driver()?;
        if let (vk::Result::SUCCESS, fd @ 0..) = (result, *given.pFd.get::<i32>()) {
            let fd =
                (fd > libc::STDERR_FILENO && libc::fcntl(fd, libc::F_GETFD) >= 0).then(|| OwnedFd::from_raw_fd(fd));
            context.world.exports.extend(fd.map(|fd| (captured, Export { fd, promise })));
        }
        Ok(Next::Did(result))
    }
}

/// Puts back the import that the decoder has left out, if it was of the program's own export.
pub fn import_memory(context: &mut Context, info: &mut vk::MemoryAllocateInfo) {
    let import = context.call.captured["pAllocateInfo"].chained("VkImportMemoryFdInfoKHR");
    let kind = vk::ExternalMemoryHandleTypeFlags::from_raw(import["handleType"].number() as u32);
    if let Some(export) = (!kind.is_empty()).then(|| context.world.exports.remove(&import["fd"].number())).flatten() {
        context
            .call
            .editor
            .push(&mut info.p_next, vk::ImportMemoryFdInfoKHR::default().handle_type(kind).fd(export.fd.into_raw_fd()));
    }
}

pub unsafe fn import(context: &mut Context) -> Result<Next> {
    let is_fence = context.call.command() == args::vkImportFenceFdKHR::ID;
    let captured =
        context.call.captured[if is_fence { "pImportFenceFdInfo" } else { "pImportSemaphoreFdInfo" }]["fd"].number();
    // SAFETY: a hook's arguments are decoded, and writable. The two commands, and their structs, are laid out alike.
    unsafe {
        let pointer: Ptr = (*context.call.decoded.args.cast::<args::vkImportSemaphoreFdKHR>()).pImportSemaphoreFdInfo;
        let info: &mut vk::ImportSemaphoreFdInfoKHR = pointer.get_mut();
        let signal = signal_of(&mut context.device.signals, is_fence, info.semaphore.as_raw());
        let Some(Export { fd, promise }) = context.world.exports.remove(&captured) else {
            (signal.is_external, signal.is_pretended) = (true, is_fence);
            context.world.say_once("the program waits for something outside it; the replay takes that as done");
            return Ok(Next::Skip);
        };
        let own = std::mem::replace(&mut signal.promise, promise);
        if info.flags.contains(vk::SemaphoreImportFlags::TEMPORARY) {
            signal.permanent.get_or_insert(own);
        }
        info.fd = fd.as_raw_fd();
        let result = context.call_driver()?;
        if result == vk::Result::SUCCESS {
            std::mem::forget(fd);
        }
        Ok(Next::Did(result))
    }
}

/// A fence for an event of a display. Nothing promises it, so waits for it are left out.
pub unsafe fn outside_fence(context: &mut Context) -> Result<Next> {
    // SAFETY: the device is alive.
    let fence = unsafe { context.device.gpu.device.create_fence(&vk::FenceCreateInfo::default(), None) }?.as_raw();
    context.device.signals.fences.insert(fence, Signal { is_pretended: true, ..Signal::default() });
    context.call.produced = Some(vec![fence]);
    Ok(Next::Skip)
}

/// Notes the waits of a present, and signals those that something outside would have.
pub unsafe fn take_waits(context: &mut Context, queue: u64, waits: &[vk::Semaphore]) -> Result<()> {
    let (signals, mut stopgaps) = (&mut context.device.signals, Stopgaps::default());
    for semaphore in waits.iter().map(|semaphore| semaphore.as_raw()) {
        signals.submit_wait(SemaphoreUse { semaphore, value: 0, is_whole: true }, &mut stopgaps);
        signals.semaphore(semaphore).is_borrowed = true;
    }
    if stopgaps.signals.is_empty() {
        return Ok(());
    }
    // SAFETY: the caller has the use of the queue.
    unsafe { context.device.pass(queue, &[], &stopgaps.signals, vk::Fence::null()) }
}
