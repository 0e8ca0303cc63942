//! Device memory, and the host's writes to it and reads from it.

use super::{Context, Next, external};
use crate::device::Device;
use crate::opaque::Opaque;
use crate::portability::Block;
use crate::report::{Outcome, Result, Stop};
use crate::world::World;
use ash::vk::{self, Handle};
use std::ops::Range;
use vktape_driver::Gpu;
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
    context.device.opaque.memories.remove(&{ context.call.args::<args::vkFreeMemory>().memory });
    let _allocation = context.device.allocations.remove(&{ context.call.args::<args::vkFreeMemory>().memory });
    // SAFETY: a hook's arguments are decoded.
    unsafe { context.call_driver().map(Next::Did) }
}

impl Allocation {
    /// Shows its bytes to `work`, which may change them. Says whether it is host-visible.
    pub fn edit(&mut self, gpu: &Gpu, memory: u64, work: impl FnOnce(&mut [u8])) -> Result<bool> {
        let (handle, is_visible) =
            (vk::DeviceMemory::from_raw(memory), self.flags.contains(vk::MemoryPropertyFlags::HOST_VISIBLE));
        if is_visible {
            // SAFETY: the memory is host-visible, and only this maps it.
            unsafe {
                if self.mapping.is_null() {
                    self.mapping = gpu.map(handle)?;
                }
                gpu.invalidate(handle, self.flags);
                work(std::slice::from_raw_parts_mut(self.mapping, self.size as usize));
                gpu.flush(handle, self.flags);
            }
        }
        Ok(is_visible)
    }
}

fn part(bytes: &mut [u8], range: Range<u64>) -> Result<&mut [u8]> {
    bytes
        .get_mut(range.start as usize..range.end as usize)
        .ok_or_else(|| Stop::bad("the trace reaches beyond the end of an allocation"))
}

/// Runs `work` on the live handle and the bytes of an allocation that is named by its captured handles. On another
/// driver it also gets the block, which knows the resources that have moved out.
fn with_bytes<T: Default>(
    world: &mut World,
    device: u64,
    memory: u64,
    work: impl FnOnce(&mut Opaque, u64, &mut [u8], Option<&Block>) -> Result<T>,
) -> Result<T> {
    let unknown = || Stop::bad("the trace has host access to memory that does not exist or cannot be mapped");
    let live = world.objects.find(device, DEVICE_MEMORY, memory).ok_or_else(unknown)?.data;
    let access = |_: &mut World, device: &mut Device| {
        let (allocation, mut outcome) = (device.allocations.get_mut(&live.handle).ok_or_else(unknown)?, None);
        let block = device.port.as_ref().and_then(|port| port.memory.blocks.get(&live.handle));
        if block.is_some_and(|block| block.is_opaque) {
            return Ok(T::default());
        }
        allocation.edit(&device.gpu, live.handle, |bytes| {
            outcome = Some(work(&mut device.opaque, live.handle, bytes, block))
        })?;
        outcome.ok_or_else(unknown)?
    };
    world.with_device(live.owner as usize, access).ok_or_else(unknown)?
}

pub fn write_memory(world: &mut World, packet: &Packet) -> Result<()> {
    let mut writes = Writes::parse(packet.payload).map_err(|error| packet.damage(error))?;
    with_bytes(world, writes.device, writes.memory, |opaque, memory, bytes, block| {
        while let Some((offset, run)) = writes.next_run().map_err(|error| packet.damage(error))? {
            let range = offset..offset + run.len() as u64;
            if opaque.is_followed {
                part(bytes, range.clone())?;
                opaque.before_write(memory, bytes, range.clone());
            }
            part(bytes, range)?.copy_from_slice(run);
            block.iter().for_each(|block| block.mirror(offset, run));
        }
        Ok(())
    })
}

/// Fills `out` with an allocation's bytes as the program would have seen them.
pub fn read_memory(world: &mut World, device: u64, memory: u64, offset: u64, out: &mut [u8]) -> Result<()> {
    let range = offset..offset + out.len() as u64;
    with_bytes(world, device, memory, |opaque, memory, bytes, block| {
        part(bytes, range.clone())?;
        block.iter().for_each(|block| block.gather(bytes, range.clone()));
        opaque.memories.get_mut(&memory).into_iter().for_each(|patches| patches.undo(bytes, range.clone()));
        out.copy_from_slice(part(bytes, range)?);
        Ok(())
    })
}

/// More usage than the captured image had can take more memory than the program has set aside.
pub unsafe fn made_image(context: &mut Context) -> Result<()> {
    let (world, given) = (&context.world, context.call.args::<args::vkCreateImage>());
    // SAFETY: a hook's arguments are decoded, and the driver has made the image.
    unsafe {
        if let Some(Claim::Footprint(captured)) = &context.call.claim
            && (world.moves_contents && !world.were_movable && context.device.port.is_none())
            && context.call.has_succeeded()
            && context
                .device
                .gpu
                .footprint(*given.pImage.get(), given.pCreateInfo.get())
                .is_some_and(|own| own.size > captured.size)
        {
            return Err(Stop::unsupported("an image takes more memory once its contents can be read"));
        }
        super::attachments::made(context)
    }
}

/// Whether these ranges hold what they held in the capture.
pub fn has_checksum(world: &mut World, device: u64, memory: u64, ranges: &[(u64, u64)], hash: u64) -> Result<bool> {
    let differs = with_bytes(world, device, memory, |_, _, bytes, block| {
        let ranges = ranges.iter().map(|&(start, end)| start..end);
        ranges.clone().try_for_each(|range| part(bytes, range).map(drop))?;
        block.iter().for_each(|block| ranges.clone().for_each(|range| block.gather(bytes, range)));
        // SAFETY: the ranges lie in the mapping.
        Ok(unsafe { hash_ranges(bytes.as_ptr(), ranges) } != hash)
    });
    Ok(!differs?)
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
