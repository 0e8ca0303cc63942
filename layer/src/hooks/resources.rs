//! Buffers and images: where they lie, and which of them shaders can write.

use super::addresses::note_descriptor_data;
use crate::call::{Call, SUCCESS, succeeded};
use crate::dispatch::Device;
use ash::vk::{self, DescriptorType as Kind, Handle};
use vktape_driver::Editor;
use vktape_driver::addresses::{Described, buffer_usage};
use vktape_driver::contents::{make_buffer_movable, make_image_movable};
use vktape_format::api::abi::{Args, Ptr};
use vktape_format::api::{args, slice};
use vktape_format::note::{Claim, Note};

pub unsafe fn create_buffer(call: &mut Call, device: &Device) -> u64 {
    let (given, editor) = (call.args::<args::vkCreateBuffer>(), Editor::default());
    // SAFETY: a hook's arguments are valid.
    unsafe {
        let mut info: vk::BufferCreateInfo = *given.pCreateInfo.get();
        if device.has_snapshots() {
            make_buffer_movable(&mut info, &editor);
        }
        let has_claim = device.addressing.buffer(&mut info, &editor, None);
        let is_described = device.addressing.describes_buffer(&info);
        if is_described {
            info.mark();
        }
        let result = call.down_with(args::vkCreateBuffer { pCreateInfo: Ptr::to(&info), ..given });
        if result != SUCCESS {
            return result;
        }
        let buffer: vk::Buffer = *given.pBuffer.get();
        if is_described {
            note_descriptor_data::<vk::BufferCreateInfo>(call, device, buffer.as_raw());
        }
        if has_claim {
            let which = vk::BufferDeviceAddressInfo::default().buffer(buffer);
            let address = device
                .gpu
                .functions
                .call(args::vkGetBufferOpaqueCaptureAddress { device: given.device, pInfo: Ptr::to(&which) });
            address.into_iter().for_each(|address| call.log.note(&Note::Claim(Claim::Address(address))));
        }
        device.resources.lock().add_buffer(buffer.as_raw(), info.size, buffer_usage(&info));
        result
    }
}

pub unsafe fn create_image(call: &mut Call, device: &Device) -> u64 {
    let (given, editor) = (call.args::<args::vkCreateImage>(), Editor::default());
    // SAFETY: a hook's arguments are valid.
    unsafe {
        let mut info: vk::ImageCreateInfo = *given.pCreateInfo.get();
        if device.has_snapshots() {
            make_image_movable(&mut info, &editor);
        }
        device.addressing.image(&mut info, &editor);
        let is_described = device.addressing.describes_image(&info);
        if is_described {
            info.mark();
        }
        let result = call.down_with(args::vkCreateImage { pCreateInfo: Ptr::to(&info), ..given });
        if result == SUCCESS {
            let image: vk::Image = *given.pImage.get();
            if is_described {
                note_descriptor_data::<vk::ImageCreateInfo>(call, device, image.as_raw());
                device.resources.lock().described_images.insert(image.as_raw());
            }
            let footprint = device.gpu.footprint(image, &info);
            let size = footprint.as_ref().map_or(u64::MAX, |footprint| footprint.size);
            footprint.into_iter().for_each(|footprint| call.log.note(&Note::Claim(Claim::Footprint(footprint))));
            device.resources.lock().add_image(image.as_raw(), size, &info);
        }
        result
    }
}

pub unsafe fn create_buffer_view(call: &mut Call, device: &Device) -> u64 {
    let given: args::vkCreateBufferView = call.args();
    // SAFETY: a hook's arguments are valid.
    unsafe {
        let result = call.down();
        if result == SUCCESS {
            let buffer = given.pCreateInfo.get::<vk::BufferViewCreateInfo>().buffer.as_raw();
            device.resources.lock().buffer_views.insert(*given.pView.get(), buffer);
        }
        result
    }
}

pub unsafe fn create_query_pool(call: &mut Call, device: &Device) -> u64 {
    let given: args::vkCreateQueryPool = call.args();
    // SAFETY: a hook's arguments are valid.
    unsafe {
        let result = call.down();
        if result == SUCCESS {
            let (pool, kind) = (*given.pQueryPool.get(), given.pCreateInfo.get::<vk::QueryPoolCreateInfo>().query_type);
            let pools = &mut device.resources.lock().repeatable_queries;
            let _ = if vktape_driver::is_repeatable(kind) { pools.insert(pool) } else { pools.remove(&pool) };
        }
        result
    }
}

pub unsafe fn destroy(call: &mut Call, device: &Device) -> u64 {
    let mut resources = device.resources.lock();
    let written = match call.name.command_id() {
        args::vkDestroyBuffer::ID => resources.remove_buffer(call.args::<args::vkDestroyBuffer>().buffer),
        args::vkDestroyImage::ID => resources.remove_image(call.args::<args::vkDestroyImage>().image),
        _ => resources.buffer_views.remove(&{ call.args::<args::vkDestroyBufferView>().bufferView }).and(None),
    };
    drop(resources);
    written.into_iter().for_each(|span| device.memory.lock().absorb(span));
    // SAFETY: a hook's arguments are valid.
    unsafe { call.down() }
}

pub unsafe fn bind(call: &mut Call, device: &Device) -> u64 {
    // SAFETY: a hook's arguments are valid.
    unsafe {
        let result = call.down();
        let mut resources = device.resources.lock();
        match call.name.command_id() {
            _ if !succeeded(result) => {}
            args::vkBindBufferMemory::ID => {
                let given: args::vkBindBufferMemory = call.args();
                resources.bind_buffer(given.buffer, given.memory, given.memoryOffset);
            }
            args::vkBindImageMemory::ID => {
                let given: args::vkBindImageMemory = call.args();
                resources.bind_image(given.image, given.memory, given.memoryOffset);
            }
            args::vkBindBufferMemory2::ID => {
                let given: args::vkBindBufferMemory2 = call.args();
                for info in given.pBindInfos.slice::<vk::BindBufferMemoryInfo>(given.bindInfoCount) {
                    resources.bind_buffer(info.buffer.as_raw(), info.memory.as_raw(), info.memory_offset);
                }
            }
            _ => {
                let given: args::vkBindImageMemory2 = call.args();
                for info in given.pBindInfos.slice::<vk::BindImageMemoryInfo>(given.bindInfoCount) {
                    resources.bind_image(info.image.as_raw(), info.memory.as_raw(), info.memory_offset);
                }
            }
        }
        result
    }
}

/// Objects whose size and use the layer does not follow: the device may write anything from their offset on.
pub unsafe fn bind_opaque(call: &mut Call, device: &Device) -> u64 {
    let pin = |memory: vk::DeviceMemory, offset| device.resources.lock().pin(memory.as_raw(), offset..u64::MAX, true);
    // SAFETY: a hook's arguments are valid, and VkBindTensorMemoryInfoARM is laid out like the struct for buffers.
    unsafe {
        if call.is::<args::vkBindTensorMemoryARM>() {
            let given: args::vkBindTensorMemoryARM = call.args();
            given
                .pBindInfos
                .slice(given.bindInfoCount)
                .iter()
                .for_each(|info: &vk::BindBufferMemoryInfo| pin(info.memory, info.memory_offset));
        } else {
            let given: args::vkBindAccelerationStructureMemoryNV = call.args();
            let infos: &[vk::BindAccelerationStructureMemoryInfoNV] = given.pBindInfos.slice(given.bindInfoCount);
            infos.iter().for_each(|info| pin(info.memory, info.memory_offset));
        }
        call.down()
    }
}

/// `at` gives the address of each descriptor, whose first member is its buffer or buffer view.
unsafe fn expose_descriptors(device: &Device, kind: Kind, count: u32, at: impl Fn(usize) -> *const u8) {
    if matches!(kind, Kind::STORAGE_BUFFER | Kind::STORAGE_BUFFER_DYNAMIC | Kind::STORAGE_TEXEL_BUFFER) {
        let mut resources = device.resources.lock();
        for index in 0..count as usize {
            // SAFETY: the caller passes the addresses of descriptors of this kind.
            let handle = unsafe { at(index).cast::<u64>().read_unaligned() };
            let buffer = if kind == Kind::STORAGE_TEXEL_BUFFER {
                resources.buffer_views.get(&handle).copied()
            } else {
                Some(handle)
            };
            buffer.into_iter().for_each(|buffer| resources.expose(buffer));
        }
    }
}

pub unsafe fn write_descriptors(call: &mut Call, device: &Device) -> u64 {
    // SAFETY: a hook's arguments are valid.
    unsafe {
        let writes: &[vk::WriteDescriptorSet] = match call.name.command_id() {
            args::vkUpdateDescriptorSets::ID => {
                let given: args::vkUpdateDescriptorSets = call.args();
                given.pDescriptorWrites.slice(given.descriptorWriteCount)
            }
            args::vkCmdPushDescriptorSet::ID => {
                let given: args::vkCmdPushDescriptorSet = call.args();
                given.pDescriptorWrites.slice(given.descriptorWriteCount)
            }
            _ => {
                let info: &vk::PushDescriptorSetInfoKHR =
                    call.args::<args::vkCmdPushDescriptorSet2>().pPushDescriptorSetInfo.get();
                slice(info.p_descriptor_writes, info.descriptor_write_count)
            }
        };
        for write in writes {
            expose_descriptors(device, write.descriptor_type, write.descriptor_count, |index| {
                match write.descriptor_type {
                    Kind::STORAGE_TEXEL_BUFFER => write.p_texel_buffer_view.add(index).cast(),
                    _ => write.p_buffer_info.add(index).cast(),
                }
            });
        }
        call.down()
    }
}

pub unsafe fn write_template(call: &mut Call, device: &Device) -> u64 {
    // SAFETY: a hook's arguments are valid.
    unsafe {
        let (template, data) = match call.name.command_id() {
            args::vkUpdateDescriptorSetWithTemplate::ID => {
                let given: args::vkUpdateDescriptorSetWithTemplate = call.args();
                (given.descriptorUpdateTemplate, given.pData)
            }
            args::vkCmdPushDescriptorSetWithTemplate::ID => {
                let given: args::vkCmdPushDescriptorSetWithTemplate = call.args();
                (given.descriptorUpdateTemplate, given.pData)
            }
            _ => {
                let given: args::vkCmdPushDescriptorSetWithTemplate2 = call.args();
                let info: &vk::PushDescriptorSetWithTemplateInfoKHR = given.pPushDescriptorSetWithTemplateInfo.get();
                (info.descriptor_update_template.as_raw(), Ptr::to(info.p_data))
            }
        };
        for entry in device.facts.template(template).iter().flat_map(|entries| entries.iter()) {
            let at = |index: usize| data.cast::<u8>().wrapping_add(entry.offset + index * entry.stride).cast_const();
            expose_descriptors(device, entry.descriptor_type, entry.descriptor_count, at);
        }
        call.down()
    }
}

pub unsafe fn feed_back(call: &mut Call, device: &Device) -> u64 {
    // SAFETY: a hook's arguments are valid.
    unsafe {
        let buffers: &[u64] = if call.is::<args::vkCmdEndTransformFeedbackEXT>() {
            let given: args::vkCmdEndTransformFeedbackEXT = call.args();
            given.pCounterBuffers.slice(given.counterBufferCount)
        } else {
            let given: args::vkCmdBindTransformFeedbackBuffersEXT = call.args();
            given.pBuffers.slice(given.bindingCount)
        };
        buffers.iter().for_each(|&buffer| device.resources.lock().expose(buffer));
        call.down()
    }
}
