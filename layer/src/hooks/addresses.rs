//! Device addresses, descriptors and shader group handles, which the replay must be able to have again.

use crate::call::{Call, SUCCESS, succeeded};
use crate::dispatch::Device;
use ash::vk::{self, Handle};
use vktape_driver::Editor;
use vktape_driver::addresses::{Described, descriptor_data};
use vktape_format::api::abi::Ptr;
use vktape_format::api::args;
use vktape_format::note::{AddressMethod, Claim, Note};

pub unsafe fn buffer_address(call: &mut Call, device: &Device) -> u64 {
    // SAFETY: a hook's arguments are valid.
    unsafe {
        let address = call.down();
        let buffer =
            call.args::<args::vkGetBufferDeviceAddress>().pInfo.get::<vk::BufferDeviceAddressInfo>().buffer.as_raw();
        if let Some(memory) = device.resources.lock().give_address(buffer) {
            match device.addressing.method {
                AddressMethod::None => {
                    call.log.inexact("this driver cannot give a buffer the same device address again")
                }
                AddressMethod::Arena if memory == 0 => {
                    call.log.inexact("a sparse buffer's device address cannot be had again on this driver")
                }
                _ => {}
            }
        }
        address
    }
}

/// For an object that has just been made from a marked `T`.
pub unsafe fn note_descriptor_data<T: Described>(call: &mut Call, device: &Device, object: u64) {
    // SAFETY: the caller's promise.
    match unsafe { descriptor_data::<T>(&device.gpu, object) } {
        Some(data) => call.log.note(&Note::Claim(Claim::Data(vec![data]))),
        None => call.log.inexact("the driver did not give the data that repeats an object's descriptors"),
    }
}

pub unsafe fn create_view(call: &mut Call, device: &Device) -> u64 {
    let given: args::vkCreateImageView = call.args();
    // SAFETY: a hook's arguments are valid.
    unsafe {
        let mut info: vk::ImageViewCreateInfo = *given.pCreateInfo.get();
        if !device.addressing.descriptors || !device.resources.lock().described_images.contains(&info.image.as_raw()) {
            return call.down();
        }
        info.mark();
        let result = call.down_with(args::vkCreateImageView { pCreateInfo: Ptr::to(&info), ..given });
        if result == SUCCESS {
            note_descriptor_data::<vk::ImageViewCreateInfo>(call, device, *given.pView.get());
        }
        result
    }
}

pub unsafe fn create_sampler(call: &mut Call, device: &Device) -> u64 {
    let given: args::vkCreateSampler = call.args();
    // SAFETY: a hook's arguments are valid.
    unsafe {
        if !device.addressing.descriptors {
            return call.down();
        }
        let mut info: vk::SamplerCreateInfo = *given.pCreateInfo.get();
        info.mark();
        let result = call.down_with(args::vkCreateSampler { pCreateInfo: Ptr::to(&info), ..given });
        if result == SUCCESS {
            note_descriptor_data::<vk::SamplerCreateInfo>(call, device, *given.pSampler.get());
        }
        result
    }
}

pub unsafe fn create_structure(call: &mut Call, device: &Device) -> u64 {
    let given: args::vkCreateAccelerationStructureKHR = call.args();
    // SAFETY: a hook's arguments are valid.
    unsafe {
        let mut info: vk::AccelerationStructureCreateInfoKHR = *given.pCreateInfo.get();
        device.resources.lock().mark_opaque(info.buffer.as_raw(), info.offset..info.offset.saturating_add(info.size));
        if device.addressing.structures {
            info.create_flags |= vk::AccelerationStructureCreateFlagsKHR::DEVICE_ADDRESS_CAPTURE_REPLAY;
        }
        if device.addressing.descriptors {
            info.mark();
        }
        let result = call.down_with(args::vkCreateAccelerationStructureKHR { pCreateInfo: Ptr::to(&info), ..given });
        if result == SUCCESS && device.addressing.descriptors {
            note_descriptor_data::<vk::AccelerationStructureCreateInfoKHR>(
                call,
                device,
                *given.pAccelerationStructure.get(),
            );
        }
        if result == SUCCESS && device.addressing.structures {
            let which = vk::AccelerationStructureDeviceAddressInfoKHR::default()
                .acceleration_structure(*given.pAccelerationStructure.get());
            let address = device.gpu.functions.call(args::vkGetAccelerationStructureDeviceAddressKHR {
                device: given.device,
                pInfo: Ptr::to(&which),
            });
            address.into_iter().for_each(|address| call.log.note(&Note::Claim(Claim::Address(address))));
        }
        result
    }
}

/// A deferred create is run at once, so that its pipelines exist at its Output. A driver is free to do the same.
pub unsafe fn create_ray_pipelines(call: &mut Call, device: &Device) -> u64 {
    let (given, editor) = (call.args::<args::vkCreateRayTracingPipelinesKHR>(), Editor::default());
    // SAFETY: a hook's arguments are valid.
    unsafe {
        let mut infos: Vec<vk::RayTracingPipelineCreateInfoKHR> =
            given.pCreateInfos.slice(given.createInfoCount).into();
        if device.addressing.groups {
            infos.iter_mut().for_each(|info| device.addressing.ray_pipeline(info, &editor));
        }
        let result = call.down_with(args::vkCreateRayTracingPipelinesKHR {
            pCreateInfos: Ptr::to(infos.as_ptr()),
            deferredOperation: 0,
            ..given
        });
        if device.addressing.groups && succeeded(result) {
            let size = device.gpu.physical.group_replay_handle_size;
            let handles =
                infos.iter().zip(given.pPipelines.slice::<u64>(given.createInfoCount)).map(|(info, &pipeline)| {
                    let mut data = vec![0u8; info.group_count as usize * size];
                    let ask = args::vkGetRayTracingCaptureReplayShaderGroupHandlesKHR {
                        device: given.device,
                        pipeline,
                        firstGroup: 0,
                        groupCount: info.group_count,
                        dataSize: data.len() as u64,
                        pData: Ptr::to(data.as_mut_ptr()),
                    };
                    if pipeline != 0 && !data.is_empty() && device.gpu.functions.run(ask).is_ok() {
                        data
                    } else {
                        Vec::new()
                    }
                });
            call.log.note(&Note::Claim(Claim::Data(handles.collect())));
        }
        vktape_driver::as_not_deferred(result, given.deferredOperation)
    }
}
