//! Device memory, and the host's writes to it and reads from it.

use super::{Context, Next, external};
use crate::device::Device;
use crate::report::{Outcome, Result, Stop};
use crate::world::World;
use ash::vk::{self, Handle};
use std::ops::Range;
use vktape_driver::addresses::Placement;
use vktape_driver::readback::{hash_host_copy, hash_ranges};
use vktape_format::Packet;
use vktape_format::api::{args, find_in_chain};
use vktape_format::memory::Writes;
use vktape_format::note::Claim;
use vktape_format::objects::DEVICE_MEMORY;

pub struct Allocation {
    size: u64,
    flags: vk::MemoryPropertyFlags,
    /// Null until the trace first writes or checks it.
    mapping: *mut u8,
    _placement: Option<Placement>,
}

pub unsafe fn allocate(context: &mut Context) -> Result<Next> {
    let given: args::vkAllocateMemory = context.call.args();
    // SAFETY: a hook's arguments are decoded, and writable.
    unsafe {
        let info: &mut vk::MemoryAllocateInfo = given.pAllocateInfo.get_mut();
        if info.memory_type_index >= context.device.gpu.physical.memory.memory_type_count {
            return Err(Stop::unsupported(format_args!("this device has no memory type {}", {
                info.memory_type_index
            })));
        }
        external::import_memory(context, info);
        let (addressing, size) = (context.device.addressing, info.allocation_size);
        let Some(address) = context.call.claimed_address().filter(|_| addressing.covers(info)) else {
            return Ok(Next::Driver);
        };
        let occupied = |_| {
            Stop::unsupported(format_args!(
                "device address {address:#x} cannot be had again: something else is mapped there"
            ))
        };
        let placement = addressing.memory(info, &context.call.editor, Some(address)).map_err(occupied)?;
        let result = context.call_driver()?;
        if result == vk::Result::SUCCESS && placement.is_some() {
            add(context.device, *given.pMemory.get(), size, info.memory_type_index, placement);
        }
        Ok(Next::Did(result))
    }
}

fn add(device: &mut Device, memory: u64, size: u64, memory_type: u32, placement: Option<Placement>) {
    let flags = device.gpu.physical.memory_flags(memory_type);
    device.allocations.insert(memory, Allocation { size, flags, mapping: std::ptr::null_mut(), _placement: placement });
}

pub unsafe fn allocated(context: &mut Context) -> Result<()> {
    let given: args::vkAllocateMemory = context.call.args();
    // SAFETY: a hook's arguments are decoded, and nothing has the new memory yet.
    unsafe {
        let (info, memory): (&vk::MemoryAllocateInfo, vk::DeviceMemory) =
            (given.pAllocateInfo.get(), *given.pMemory.get());
        if context.call.has_succeeded() && !context.device.allocations.contains_key(&memory.as_raw()) {
            if find_in_chain::<vk::ImportMemoryFdInfoKHR>(info.p_next).is_none() {
                context.device.gpu.clear(memory, info)?;
            }
            add(context.device, memory.as_raw(), info.allocation_size, info.memory_type_index, None);
        }
    }
    Ok(())
}

/// An overlapping allocation may claim the address before this call's Output.
pub unsafe fn free(context: &mut Context) -> Result<Next> {
    let _allocation = context.device.allocations.remove(&{ context.call.args::<args::vkFreeMemory>().memory });
    // SAFETY: a hook's arguments are decoded.
    unsafe { context.call_driver().map(Next::Did) }
}

/// An allocation as the host sees it.
struct Mapped {
    start: *mut u8,
    size: u64,
}

impl Mapped {
    fn check(&self, range: &Range<u64>) -> Result<()> {
        if range.start <= range.end && range.end <= self.size {
            Ok(())
        } else {
            Err(Stop::bad("the trace reaches beyond the end of an allocation"))
        }
    }
}

/// Runs `work` on an allocation that is named by its captured handles.
fn with_mapping(
    world: &mut World,
    device: u64,
    memory: u64,
    writes: bool,
    work: impl FnOnce(Mapped) -> Result<()>,
) -> Result<()> {
    let unknown = || Stop::bad("the trace has host access to memory that does not exist or cannot be mapped");
    let live = world.objects.find(device, DEVICE_MEMORY, memory).ok_or_else(unknown)?.data;
    let access = |_: &mut World, device: &mut Device| {
        let (gpu, handle) = (&device.gpu, vk::DeviceMemory::from_raw(live.handle));
        let is_visible = |own: &&mut Allocation| own.flags.contains(vk::MemoryPropertyFlags::HOST_VISIBLE);
        let allocation = device.allocations.get_mut(&live.handle).filter(is_visible).ok_or_else(unknown)?;
        // SAFETY: the memory is host-visible, and only this maps it.
        unsafe {
            if allocation.mapping.is_null() {
                allocation.mapping = gpu.map(handle)?;
            }
            if !writes {
                gpu.invalidate(handle, allocation.flags);
            }
            work(Mapped { start: allocation.mapping, size: allocation.size })?;
            if writes {
                gpu.flush(handle, allocation.flags);
            }
        }
        Ok(())
    };
    world.with_device(live.owner as usize, access).unwrap_or_else(|| Err(unknown()))
}

pub fn write_memory(world: &mut World, packet: &Packet) -> Result<()> {
    let mut writes = Writes::parse(packet.payload).map_err(|error| packet.damage(error))?;
    with_mapping(world, writes.device, writes.memory, true, |mapped| {
        while let Some((offset, bytes)) = writes.next_run().map_err(|error| packet.damage(error))? {
            mapped.check(&(offset..offset + bytes.len() as u64))?;
            // SAFETY: the run lies in the mapping.
            unsafe { mapped.start.add(offset as usize).copy_from_nonoverlapping(bytes.as_ptr(), bytes.len()) };
        }
        Ok(())
    })
}

/// Whether these ranges hold what they held in the capture.
pub fn has_checksum(world: &mut World, device: u64, memory: u64, ranges: &[(u64, u64)], hash: u64) -> Result<bool> {
    let mut is_equal = false;
    with_mapping(world, device, memory, false, |mapped| {
        let ranges = ranges.iter().map(|&(start, end)| start..end);
        ranges.clone().try_for_each(|range| mapped.check(&range))?;
        // SAFETY: the ranges lie in the mapping.
        is_equal = unsafe { hash_ranges(mapped.start, ranges) } == hash;
        Ok(())
    })?;
    Ok(is_equal)
}

pub unsafe fn copy_image_to_memory(context: &mut Context) -> Result<Next> {
    if let Some(Claim::Checksum(captured)) = context.call.claim.take().filter(|_| context.world.options.verify) {
        let info = context.call.args::<args::vkCopyImageToMemory>().pCopyImageToMemoryInfo;
        // SAFETY: a hook's arguments are decoded.
        if unsafe { hash_host_copy(&context.device.gpu, &context.device.facts, info.get()) }? != captured {
            return Err(Stop::new(Outcome::Differs, "the texels that it reads differ from the captured ones"));
        }
        context.world.checked.readbacks += 1;
    }
    Ok(Next::Driver)
}
