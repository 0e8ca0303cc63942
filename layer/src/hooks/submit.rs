//! The calls after which the device may read what the host has written.

use crate::call::{Call, succeeded};
use crate::dispatch::Device;
use crate::memory::{self, Seen};
use ash::vk::{self, Handle};
use vktape_driver::readback::hash_host_copy;
use vktape_driver::submits::Submit;
use vktape_format::api::{args, slice};
use vktape_format::note::{Claim, Note};

/// Sparse resources can move, so the device may write the memory that they are bound to at any time.
unsafe fn pin_sparse_memory(given: args::vkQueueBindSparse, device: &Device) {
    let mut resources = device.resources.lock();
    let mut pin = |binds: &[vk::SparseMemoryBind], is_image| {
        binds.iter().for_each(|bind| {
            resources.pin(
                bind.memory.as_raw(),
                bind.memory_offset..bind.memory_offset.saturating_add(bind.size),
                is_image,
            )
        });
    };
    // SAFETY: the caller passes valid arguments.
    unsafe {
        for info in given.pBindInfo.slice::<vk::BindSparseInfo>(given.bindInfoCount) {
            slice(info.p_buffer_binds, info.buffer_bind_count)
                .iter()
                .for_each(|list| pin(slice(list.p_binds, list.bind_count), false));
            slice(info.p_image_opaque_binds, info.image_opaque_bind_count)
                .iter()
                .for_each(|list| pin(slice(list.p_binds, list.bind_count), true));
            for bind in slice(info.p_image_binds, info.image_bind_count)
                .iter()
                .flat_map(|list| slice(list.p_binds, list.bind_count))
            {
                pin(
                    &[vk::SparseMemoryBind::default()
                        .memory(bind.memory)
                        .memory_offset(bind.memory_offset)
                        .size(u64::MAX)],
                    true,
                );
            }
        }
    }
}

pub unsafe fn submit(call: &mut Call, device: &Device) -> u64 {
    memory::collect_shared(&device.memory, call.log);
    // SAFETY: a hook's arguments are valid.
    unsafe {
        // One hold of the lock, so that no checksum comes between the Input and the layer's knowing of the work.
        let mut memory = device.memory.lock();
        memory.collect(call.log);
        call.input();
        let submit = Submit::of(call.name.command_id(), call.raw_args());
        if submit.is_sparse {
            pin_sparse_memory(call.args(), device);
        }
        memory.submit(&submit);
        drop(memory);
        device.session.iter().for_each(|session| session.frames.begin_work());
        device.breadcrumbs.iter().for_each(|breadcrumbs| breadcrumbs.lock().submit(&submit));
        device.session.iter().filter(|session| session.settings.fsync).for_each(|session| session.journal.sync());
        let result = call.down();
        let is_marked = device.present_ends_frame && submit.batches.iter().any(|batch| batch.ends_frame);
        call.ends_frame = succeeded(result) && (is_marked || (device.submit_ends_frame && !submit.is_sparse));
        result
    }
}

pub unsafe fn signal(call: &mut Call, device: &Device) -> u64 {
    memory::collect_shared(&device.memory, call.log);
    device.memory.lock().collect(call.log);
    // SAFETY: a hook's arguments are valid.
    unsafe {
        call.input();
        call.down()
    }
}

/// The driver reads and writes image memory during these calls.
pub unsafe fn host_copy(call: &mut Call, device: &Device) -> u64 {
    // SAFETY: a hook's arguments are valid.
    unsafe {
        let result = signal(call, device);
        if call.is::<args::vkCopyImageToMemory>()
            && succeeded(result)
            && device.session.is_some_and(|session| session.settings.checksums)
        {
            let hash = hash_host_copy(
                &device.gpu,
                &device.facts,
                call.args::<args::vkCopyImageToMemory>().pCopyImageToMemoryInfo.get(),
            );
            hash.into_iter().for_each(|hash| call.log.note(&Note::Claim(Claim::Checksum(hash))));
        }
        call.output(result);
        device.memory.lock().observe(Seen::HostCopy, call.log);
        result
    }
}
