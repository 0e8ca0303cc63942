//! Allocating and mapping device memory.

use crate::call::{Call, SUCCESS};
use crate::dispatch::Device;
use crate::memory::{Origin, slow_to_read};
use ash::vk::{self, Handle};
use parking_lot::Mutex;
use vktape_driver::Editor;
use vktape_driver::addresses::is_external;
use vktape_format::api::abi::{Ptr, Word};
use vktape_format::api::{args, find_in_chain};
use vktape_format::note::{AddressMethod, Claim, Note};

/// The descriptors of memory that this process has exported and not yet imported.
static EXPORTED: Mutex<Vec<i32>> = Mutex::new(Vec::new());

/// The program keeps host memory that it imports, and the driver gets memory of its own in its place. So the
/// program's memory is the shadow, and the replay, which has nothing to import, allocates the same.
unsafe fn origin(device: &Device, info: &mut vk::MemoryAllocateInfo, editor: &Editor) -> Origin {
    // SAFETY: the caller passes a valid allocate info.
    unsafe {
        let host = find_in_chain::<vk::ImportMemoryHostPointerInfoEXT>(info.p_next)
            .filter(|import| !import.handle_type.is_empty());
        if let Some(host) = host.map(|import| import.p_host_pointer as usize) {
            let is_visible = device
                .gpu
                .physical
                .memory_flags(info.memory_type_index)
                .contains(vk::MemoryPropertyFlags::HOST_VISIBLE);
            let is_first = !device.memory.lock().has_import_within(host..host + info.allocation_size as usize);
            let is_replaced = is_visible
                && is_first
                && editor.remove(&mut info.p_next, vk::StructureType::IMPORT_MEMORY_HOST_POINTER_INFO_EXT);
            return if is_replaced { Origin::Host(host) } else { Origin::Foreign };
        }
        match find_in_chain::<vk::ImportMemoryFdInfoKHR>(info.p_next).filter(|import| !import.handle_type.is_empty()) {
            Some(import) if EXPORTED.lock().extract_if(.., |fd| *fd == import.fd).count() > 0 => Origin::Reimported,
            Some(_) => Origin::Foreign,
            None if is_external(info) => Origin::Exported,
            None => Origin::Own,
        }
    }
}

pub unsafe fn allocate(call: &mut Call, device: &Device) -> u64 {
    let (given, editor, gpu) = (call.args::<args::vkAllocateMemory>(), Editor::default(), &device.gpu);
    // SAFETY: a hook's arguments are valid.
    unsafe {
        let mut info: vk::MemoryAllocateInfo = *given.pAllocateInfo.get();
        let (size, flags) = (info.allocation_size, gpu.physical.memory_flags(info.memory_type_index));
        let replayed_at = device.addressing.placed_by_replay(&info);
        let origin = if replayed_at.is_some() { Origin::Own } else { origin(device, &mut info, &editor) };
        let is_private = matches!(origin, Origin::Own | Origin::Host(_));
        if is_private && slow_to_read(&gpu.physical, flags) {
            // The layer reads it through a buffer of its own, which a dedicated allocation does not allow.
            editor.remove(&mut info.p_next, vk::StructureType::MEMORY_DEDICATED_ALLOCATE_INFO);
        }
        let is_addressed = device.addressing.covers(&info);
        let placement =
            is_addressed.then(|| device.addressing.memory(&mut info, &editor, None).ok()).flatten().flatten();
        let result = call.down_with(args::vkAllocateMemory { pAllocateInfo: Ptr::to(&info), ..given });
        if result != SUCCESS {
            return result;
        }
        let memory: vk::DeviceMemory = *given.pMemory.get();
        let address = placement.as_ref().map(|placement| placement.address).or(replayed_at);
        if let Some(address) = address {
            call.log.note(&Note::Claim(Claim::Address(address)));
        } else if is_addressed && device.addressing.method == AddressMethod::Features {
            let which = vk::DeviceMemoryOpaqueCaptureAddressInfo::default().memory(memory);
            let address = gpu
                .functions
                .call(args::vkGetDeviceMemoryOpaqueCaptureAddress { device: given.device, pInfo: Ptr::to(&which) });
            address.into_iter().for_each(|address| call.log.note(&Note::Claim(Claim::Address(address))));
        }
        if origin == Origin::Foreign {
            call.log.inexact("the program imports memory from outside; of what others write there, the trace has only what is host-visible");
        } else if origin != Origin::Reimported && address.is_none() && gpu.clear(memory, &info).is_err() {
            call.log.inexact("an allocation could not be mapped to be cleared");
        }
        // No Memory packet may come before the Output.
        call.output(result);
        if flags.contains(vk::MemoryPropertyFlags::HOST_VISIBLE) {
            device.resources.lock().add_memory(memory.as_raw(), size);
        }
        device.memory.lock().add(
            memory,
            &vk::MemoryAllocateInfo { allocation_size: size, ..info },
            origin,
            placement,
            call.log,
        );
        result
    }
}

pub unsafe fn free(call: &mut Call, device: &Device) -> u64 {
    let memory = call.args::<args::vkFreeMemory>().memory;
    let _placement = device.memory.lock().remove(memory);
    device.resources.lock().remove_memory(memory);
    // SAFETY: a hook's arguments are valid.
    unsafe {
        call.input();
        call.down()
    }
}

/// The layer maps the whole allocation once, and serves every map from that.
pub unsafe fn map(call: &mut Call, device: &Device) -> u64 {
    // SAFETY: a hook's arguments are valid.
    unsafe {
        let (memory, offset, target) = if call.is::<args::vkMapMemory>() {
            let given: args::vkMapMemory = call.args();
            (given.memory, given.offset, given.ppData)
        } else {
            let given: args::vkMapMemory2 = call.args();
            let info: &vk::MemoryMapInfoKHR = given.pMemoryMapInfo.get();
            (info.memory.as_raw(), info.offset, given.ppData)
        };
        let mapped = device.memory.lock().map(memory, call.log);
        match mapped {
            Some(Ok(start)) => *target.get_mut() = start.wrapping_add(offset as usize),
            Some(Err(error)) => return error.into_word(),
            None => return call.down(),
        }
        SUCCESS
    }
}

pub unsafe fn unmap(call: &mut Call, device: &Device) -> u64 {
    device.memory.lock().collect_if_gated_from_outside(call.log);
    // SAFETY: a hook's arguments are valid.
    unsafe {
        call.input();
        let memory = match call.is::<args::vkUnmapMemory>() {
            true => call.args::<args::vkUnmapMemory>().memory,
            false => {
                call.args::<args::vkUnmapMemory2>().pMemoryUnmapInfo.get::<vk::MemoryUnmapInfoKHR>().memory.as_raw()
            }
        };
        if device.memory.lock().unmap(memory) { SUCCESS } else { call.down() }
    }
}

pub unsafe fn flush(call: &mut Call, device: &Device) -> u64 {
    device.memory.lock().collect_if_gated_from_outside(call.log);
    // SAFETY: a hook's arguments are valid.
    unsafe {
        call.input();
        call.down()
    }
}

pub unsafe fn export(call: &mut Call, _: &Device) -> u64 {
    // SAFETY: a hook's arguments are valid.
    unsafe {
        let result = call.down();
        if result == SUCCESS {
            let (fd, mut exported) = (*call.args::<args::vkGetMemoryFdKHR>().pFd.get(), EXPORTED.lock());
            if !exported.contains(&fd) {
                exported.push(fd);
            }
        }
        result
    }
}
