//! Device addresses, which must be the captured ones: the program may have stored them anywhere, in any form.

use super::{Context, Next};
use crate::call::Stage;
use crate::device::Device;
use crate::report::{Result, Stop};
use ash::vk;
use vktape_format::api::args;
use vktape_format::note::AddressMethod;

pub fn of_memory(device: &Device) -> bool {
    device.addressing.method != AddressMethod::None
}

pub fn of_buffers(device: &Device) -> bool {
    device.addressing.method == AddressMethod::Features
}

pub fn of_structures(device: &Device) -> bool {
    device.addressing.structures
}

pub fn of_groups(device: &Device) -> bool {
    device.addressing.groups
}

pub unsafe fn create_buffer(context: &mut Context) -> Result<Next> {
    let call = &*context.call;
    // SAFETY: a hook's arguments are decoded, and writable.
    unsafe {
        context.device.addressing.buffer(
            call.args::<args::vkCreateBuffer>().pCreateInfo.get_mut(),
            &call.editor,
            call.claimed_address(),
        )
    };
    Ok(Next::Driver)
}

pub unsafe fn create_structure(context: &mut Context) -> Result<Next> {
    if let Some(address) = context.call.claimed_address().filter(|_| context.device.addressing.structures) {
        // SAFETY: a hook's arguments are decoded, and writable.
        let info: &mut vk::AccelerationStructureCreateInfoKHR =
            unsafe { context.call.args::<args::vkCreateAccelerationStructureKHR>().pCreateInfo.get_mut() };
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
