//! Device addresses, which must be the captured ones: the program may have stored them anywhere, in any form.

use super::{Context, Next};
use crate::call::{Call, Stage};
use crate::device::Device;
use crate::report::{Result, Stop};
use ash::vk;
use vktape_driver::addresses::Described;
use vktape_format::api::args;
use vktape_format::note::AddressMethod;

pub fn of_memory(device: &Device) -> bool {
    device.addressing.method != AddressMethod::None
}

pub fn of_buffers(device: &Device) -> bool {
    device.addressing.method == AddressMethod::Features
}

pub fn of_structures(device: &Device) -> bool {
    device.addressing.structures || device.addressing.descriptors
}

pub fn of_descriptors(device: &Device) -> bool {
    device.addressing.descriptors
}

pub fn of_groups(device: &Device) -> bool {
    device.addressing.groups
}

/// Gives a new object the descriptors that the captured one had, if the trace has its data.
pub fn claim_descriptors(call: &Call, device: &Device, info: &mut impl Described) {
    if let Some([data]) = call.claimed_data.as_deref() {
        device.addressing.claim_descriptors(&device.gpu, info, &call.editor, data);
    }
}

pub unsafe fn create_view(context: &mut Context) -> Result<Next> {
    // SAFETY: a hook's arguments are decoded, and writable.
    let info: &mut vk::ImageViewCreateInfo =
        unsafe { context.call.args::<args::vkCreateImageView>().pCreateInfo.get_mut() };
    claim_descriptors(context.call, context.device, info);
    Ok(Next::Driver)
}

pub unsafe fn create_sampler(context: &mut Context) -> Result<Next> {
    // SAFETY: a hook's arguments are decoded, and writable.
    let info: &mut vk::SamplerCreateInfo =
        unsafe { context.call.args::<args::vkCreateSampler>().pCreateInfo.get_mut() };
    claim_descriptors(context.call, context.device, info);
    Ok(Next::Driver)
}

pub unsafe fn create_buffer(context: &mut Context) -> Result<Next> {
    let call = &*context.call;
    // SAFETY: a hook's arguments are decoded, and writable.
    unsafe {
        let info: &mut vk::BufferCreateInfo = call.args::<args::vkCreateBuffer>().pCreateInfo.get_mut();
        if context.world.moves_contents {
            vktape_driver::contents::make_buffer_movable(info, &call.editor);
        }
        context.device.addressing.buffer(info, &call.editor, call.claimed_address());
        claim_descriptors(call, context.device, info);
    }
    Ok(Next::Driver)
}

pub unsafe fn create_structure(context: &mut Context) -> Result<Next> {
    // SAFETY: a hook's arguments are decoded, and writable.
    let info: &mut vk::AccelerationStructureCreateInfoKHR =
        unsafe { context.call.args::<args::vkCreateAccelerationStructureKHR>().pCreateInfo.get_mut() };
    claim_descriptors(context.call, context.device, info);
    if let Some(address) = context.call.claimed_address().filter(|_| context.device.addressing.structures) {
        info.create_flags |= vk::AccelerationStructureCreateFlagsKHR::DEVICE_ADDRESS_CAPTURE_REPLAY;
        info.device_address = address;
    }
    Ok(Next::Driver)
}

pub unsafe fn compare(context: &mut Context) -> Result<()> {
    // SAFETY: a hook's arguments are decoded.
    unsafe { super::opaque::follow_buffer(context) }?;
    match (context.call.stage, context.captured_word()) {
        (Stage::Done(Some(live)), Some(captured)) if live != captured => Err(Stop::unsupported(format_args!(
            "device address {captured:#x} cannot be had again: this driver gives {live:#x}"
        ))),
        _ => Ok(()),
    }
}
