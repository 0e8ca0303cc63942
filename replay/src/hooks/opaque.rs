//! The calls that make descriptors and shader group handles, or say where in memory they are.

use super::{Context, Next};
use crate::call::Stage;
use crate::device::Device;
use crate::opaque::{Buffer, Opaque, Source, Use};
use crate::report::Result;
use ash::vk::{self, Handle};
use vktape_driver::addresses::{buffer_usage, holds_descriptors};
use vktape_format::api::abi::Args;
use vktape_format::api::{args, slice};

pub unsafe fn follow_buffer(context: &mut Context) -> Result<()> {
    let (call, opaque) = (&*context.call, &mut context.device.opaque);
    if !opaque.is_followed || !call.has_succeeded() {
        return Ok(());
    }
    let bind = |opaque: &mut Opaque, buffer, memory, offset| {
        _ = opaque.buffers.entry(buffer).and_modify(|own| (own.memory, own.offset) = (memory, offset))
    };
    // SAFETY: a hook's arguments are decoded.
    unsafe {
        match (call.command(), call.stage) {
            (args::vkCreateBuffer::ID, _) => {
                let given: args::vkCreateBuffer = call.args();
                let (info, handle) = (given.pCreateInfo.get::<vk::BufferCreateInfo>(), *given.pBuffer.get());
                let holds_descriptors = holds_descriptors(buffer_usage(info));
                opaque.buffers.insert(handle, Buffer { size: info.size, holds_descriptors, ..Buffer::default() });
                opaque.descriptor_buffers.extend(holds_descriptors.then_some(handle));
            }
            (args::vkBindBufferMemory::ID, _) => {
                let given: args::vkBindBufferMemory = call.args();
                bind(opaque, given.buffer, given.memory, given.memoryOffset);
            }
            (args::vkBindBufferMemory2::ID, _) => {
                let given: args::vkBindBufferMemory2 = call.args();
                let infos: &[vk::BindBufferMemoryInfo] = given.pBindInfos.slice(given.bindInfoCount);
                infos
                    .iter()
                    .for_each(|info| bind(opaque, info.buffer.as_raw(), info.memory.as_raw(), info.memory_offset));
            }
            (args::vkGetBufferDeviceAddress::ID, Stage::Done(Some(address))) => {
                let info: &vk::BufferDeviceAddressInfo = call.args::<args::vkGetBufferDeviceAddress>().pInfo.get();
                opaque.buffers.entry(info.buffer.as_raw()).and_modify(|own| own.address = address);
                opaque.buffers_by_address.insert(address, info.buffer.as_raw());
            }
            _ => {}
        }
    }
    Ok(())
}

pub unsafe fn forget_buffer(context: &mut Context) -> Result<Next> {
    let (handle, opaque) = (context.call.args::<args::vkDestroyBuffer>().buffer, &mut context.device.opaque);
    if let Some(gone) = opaque.buffers.remove(&handle) {
        if opaque.buffers_by_address.get(&gone.address) == Some(&handle) {
            opaque.buffers_by_address.remove(&gone.address);
        }
        if gone.holds_descriptors {
            opaque.descriptor_buffers.retain(|&other| other != handle);
        }
    }
    Ok(Next::Driver)
}

pub unsafe fn record(context: &mut Context) -> Result<Next> {
    let (call, opaque) = (&*context.call, &mut context.device.opaque);
    if !opaque.is_followed {
        return Ok(Next::Driver);
    }
    let holds_descriptors = |buffer| opaque.buffers.get(&buffer).is_some_and(|own| own.holds_descriptors);
    let copy = |from: (u64, u64), buffer: u64, offset: u64, size: u64| {
        let from = opaque.span(from.0, from.1, size).map_or(Source::Unknown, Source::Memory);
        Some(Use::Copy { from, to: opaque.span(buffer, offset, size)?, is_to_descriptors: holds_descriptors(buffer) })
    };
    // SAFETY: a hook's arguments are decoded, and writable.
    let uses: Vec<Use> = unsafe {
        match call.command() {
            args::vkCmdCopyBuffer::ID => {
                let given: args::vkCmdCopyBuffer = call.args();
                let regions = given.pRegions.slice::<vk::BufferCopy>(given.regionCount).iter();
                regions
                    .filter_map(|part| {
                        copy((given.srcBuffer, part.src_offset), given.dstBuffer, part.dst_offset, part.size)
                    })
                    .collect()
            }
            args::vkCmdCopyBuffer2::ID => {
                let info: &vk::CopyBufferInfo2 = call.args::<args::vkCmdCopyBuffer2>().pCopyBufferInfo.get();
                let (from, to, regions) =
                    (info.src_buffer.as_raw(), info.dst_buffer.as_raw(), slice(info.p_regions, info.region_count));
                regions
                    .iter()
                    .filter_map(|part| copy((from, part.src_offset), to, part.dst_offset, part.size))
                    .collect()
            }
            _ => {
                let given: args::vkCmdUpdateBuffer = call.args();
                let to = opaque.span(given.dstBuffer, given.dstOffset, given.dataSize);
                let Some(to) = to.filter(|_| !given.pData.is_null()) else { return Ok(Next::Driver) };
                let data = std::slice::from_raw_parts_mut(given.pData.cast(), given.dataSize as usize);
                let is_to_descriptors = holds_descriptors(given.dstBuffer);
                let patches = if is_to_descriptors { opaque.replace_in(context.world, data, &to) } else { Vec::new() };
                let from = if opaque.groups.is_empty() { Source::Unknown } else { Source::Data((&*data).into()) };
                [Use::Copy { from, to, is_to_descriptors }].into_iter().chain(patches).collect()
            }
        }
    };
    opaque.recordings.entry(call.subject()).or_default().extend(uses);
    Ok(Next::Driver)
}

pub unsafe fn trace_rays(context: &mut Context) -> Result<Next> {
    macro_rules! tables {
        ($command:ident) => {{
            let given: args::$command = context.call.args();
            [
                given.pRaygenShaderBindingTable,
                given.pMissShaderBindingTable,
                given.pHitShaderBindingTable,
                given.pCallableShaderBindingTable,
            ]
        }};
    }
    let (commands, device) = (context.call.subject(), &mut *context.device);
    let tables = match context.call.command() {
        args::vkCmdTraceRaysKHR::ID => tables!(vkCmdTraceRaysKHR),
        args::vkCmdTraceRaysIndirectKHR::ID => tables!(vkCmdTraceRaysIndirectKHR),
        _ => {
            let address = context.call.args::<args::vkCmdTraceRaysIndirect2KHR>().indirectDeviceAddress;
            device.opaque.recordings.entry(commands).or_default().push(Use::IndirectRecords(address));
            return Ok(Next::Driver);
        }
    };
    // SAFETY: a hook's arguments are decoded, and this call has the use of its command buffer, outside a render pass.
    unsafe {
        for &table in tables.iter().flat_map(|table| table.slice::<vk::StridedDeviceAddressRegionKHR>(1)) {
            repair_table(device, commands, table);
            device.opaque.recordings.entry(commands).or_default().push(Use::Records(table));
        }
    }
    Ok(Next::Driver)
}

/// Records updates that put live handles over those that the command buffer has written.
unsafe fn repair_table(device: &mut Device, command_buffer: u64, table: vk::StridedDeviceAddressRegionKHR) {
    use vk::AccessFlags as Access;
    let repairs = device.opaque.repairs(command_buffer, table);
    if repairs.is_empty() {
        return;
    }
    let (driver, commands) = (&device.gpu.device, vk::CommandBuffer::from_raw(command_buffer));
    let (stages, access) = (vk::PipelineStageFlags::ALL_COMMANDS, Access::MEMORY_READ | Access::MEMORY_WRITE);
    let all = [vk::MemoryBarrier::default().src_access_mask(Access::MEMORY_WRITE).dst_access_mask(access)];
    // SAFETY: the caller is recording, and each place has just been the target of a transfer.
    unsafe {
        let barrier = || driver.cmd_pipeline_barrier(commands, stages, stages, Default::default(), &all, &[], &[]);
        barrier();
        for repair in &repairs {
            driver.cmd_update_buffer(commands, vk::Buffer::from_raw(repair.buffer), repair.offset, &repair.patch.live);
        }
        barrier();
    }
    let patches = repairs.into_iter().map(|own| Use::Patch {
        memory: own.place.memory,
        at: own.place.range.start,
        patch: own.patch,
    });
    device.opaque.recordings.entry(command_buffer).or_default().extend(patches);
}

pub unsafe fn start_descriptors(context: &mut Context) -> Result<Next> {
    context.device.opaque.descriptor_calls += 1;
    Ok(Next::Driver)
}

/// The descriptors are made a second time, over other bytes, to see which of them the driver writes.
pub unsafe fn learn_descriptors(context: &mut Context) -> Result<()> {
    let outputs = context.captured_outputs();
    context.device.opaque.descriptor_calls = context.device.opaque.descriptor_calls.saturating_sub(1);
    // SAFETY: a hook's arguments are decoded, and writable. The two commands for heaps are laid out alike.
    unsafe {
        let (captured, places): (Vec<&[u8]>, Vec<(*mut u8, usize)>) = if context.call.is::<args::vkGetDescriptorEXT>() {
            let given: args::vkGetDescriptorEXT = context.call.args();
            (vec![outputs["pDescriptor"].bytes()], vec![(given.pDescriptor.cast(), given.dataSize as usize)])
        } else {
            let given: args::vkWriteSamplerDescriptorsEXT = *context.call.decoded.args.cast();
            let places = given
                .pDescriptors
                .slice::<[usize; 2]>(given.samplerCount)
                .iter()
                .map(|&[start, size]| (start as *mut u8, size));
            (outputs["pDescriptors"].items().iter().map(|range| range["address"].bytes()).collect(), places.collect())
        };
        let read =
            || places.iter().map(|&(start, size)| slice(start.cast_const(), size as u32).to_vec()).collect::<Vec<_>>();
        let over_zeros = read();
        if !context.call.has_succeeded() {
            return Ok(());
        }
        if captured.iter().zip(&over_zeros).all(|(captured, live)| captured == live) {
            let opaque = &mut context.device.opaque;
            captured.iter().for_each(|same| opaque.has_renewed_descriptors |= opaque.descriptors.learn_unchanged(same));
            return Ok(());
        }
        places.iter().filter(|place| !place.0.is_null()).for_each(|&(start, size)| start.write_bytes(0xff, size));
        let _ = context.call_driver()?;
        let opaque = &mut context.device.opaque;
        for ((captured, over_zeros), over_ones) in captured.iter().zip(&over_zeros).zip(read()) {
            opaque.has_renewed_descriptors |= opaque.descriptors.learn(captured, over_zeros, &over_ones);
        }
    }
    Ok(())
}

pub unsafe fn learn_groups(context: &mut Context) -> Result<()> {
    let (given, outputs) =
        (context.call.args::<args::vkGetRayTracingShaderGroupHandlesKHR>(), context.captured_outputs());
    let size = context.device.gpu.physical.group_handle_size;
    if size == 0 || !context.call.has_succeeded() {
        return Ok(());
    }
    // SAFETY: a hook's arguments are decoded, so the data has the size that the call states.
    let live = unsafe { given.pData.slice::<u8>(given.dataSize as u32) };
    let groups = &mut context.device.opaque.groups;
    for (captured, live) in
        outputs["pData"].bytes().chunks_exact(size).zip(live.chunks_exact(size)).take(given.groupCount as usize)
    {
        groups.remove(captured);
        groups.extend((captured != live).then(|| (captured.into(), live.into())));
    }
    Ok(())
}
