//! Devices, and the names and data that programs attach to objects.

use super::{Context, Next, present};
use crate::call::Call;
use crate::device::Device;
use crate::portability;
use crate::report::Result;
use crate::supervisor::{self, KNOWN};
use crate::world::{Owner, World};
use ash::vk::{self, Handle};
use std::ffi::{CStr, c_void};
use std::sync::Arc;
use vktape_driver::addresses::{self, Addressing};
use vktape_driver::{Functions, Gpu, is_device_level};
use vktape_format::Packet;
use vktape_format::api::abi::Args;
use vktape_format::api::args;
use vktape_format::note::{AddressMethod, Claim};

pub unsafe fn create(world: &mut World, call: &mut Call, _: Option<&Packet>) -> Result<Next> {
    let (given, owner) = (call.args::<args::vkCreateDevice>(), call.resolved.owner.unwrap_or_default());
    let Owner::Instance(instance) = &world.owners[owner] else { return Ok(Next::Skip) };
    let Some(physical) = instance.gpus.iter().find(|gpu| gpu.handle.as_raw() == given.physicalDevice).cloned() else {
        return Ok(Next::Skip);
    };
    let (ash, described) = (instance.ash.clone(), physical.describe());
    let driver = format!("{}, driver {}", described.name, described.driver);
    world.say_once(format_args!("replaying on {driver}"));
    KNOWN.lock().get_or_insert_default().driver = Some(driver);
    // SAFETY: a hook's arguments are decoded.
    unsafe {
        let mut info: vk::DeviceCreateInfo = *given.pCreateInfo.get();
        #[allow(deprecated)]
        {
            info.enabled_layer_count = 0;
        }
        let captured = if let Some(Claim::Addresses(method)) = call.claim { method } else { AddressMethod::None };
        let port = portability::fit(world, owner, &physical, &mut info, call, captured)?;
        let is_kept = addresses::supports(&physical, captured) && port.as_ref().is_none_or(|port| port.keeps_addresses);
        let method = if is_kept { captured } else { AddressMethod::None };
        let addressing = Addressing::enable(method, &physical, &mut info, &call.editor);
        let device = ash.create_device(physical.handle, &info, None)?;
        let find = |text: &CStr| {
            ash.get_device_proc_addr(device.handle(), text.as_ptr())
                .map_or(std::ptr::null(), |function| function as *const c_void)
        };
        let functions = Functions::load(|name, text| if is_device_level(name) { find(text) } else { std::ptr::null() });
        call.produced = Some(vec![device.handle().as_raw()]);
        let gpu = Arc::new(Gpu { physical, device, functions, set_loader_data: None });
        world.owners.push(Owner::Device(Box::new(Device { port, ..Device::new(gpu, owner, &info, addressing) })));
    }
    supervisor::catch_faults();
    Ok(Next::Did(vk::Result::SUCCESS))
}

pub unsafe fn destroy(world: &mut World, call: &mut Call, _: Option<&Packet>) -> Result<Next> {
    // SAFETY: this call runs at its Output, where no worker is using a queue.
    unsafe { end(world, call.resolved.owner.unwrap_or_default()) }.map(|()| Next::Skip)
}

/// Destroys the owner if it is a device, unless its work cannot finish.
///
/// # Safety
/// No worker is using a queue.
pub unsafe fn end(world: &mut World, owner: usize) -> Result<()> {
    // SAFETY: the caller's promise.
    let is_idle =
        world.with_device(owner, |world, device| unsafe { present::finish_device(world, device) }).transpose()?;
    if is_idle == Some(true)
        && let Owner::Device(mut device) = std::mem::replace(&mut world.owners[owner], Owner::Away)
    {
        // The driver may use the memory that allocations are imported from until it is gone.
        let (gpu, _allocations) = (device.gpu.clone(), std::mem::take(&mut device.allocations));
        device.descriptor_pools.destroy_overflow(&gpu);
        drop(device);
        // SAFETY: the device is idle, and the replay's own objects on it are gone.
        unsafe { gpu.device.destroy_device(None) };
    }
    Ok(())
}

/// The driver must not hear of an object that it does not have.
pub unsafe fn annotate(context: &mut Context) -> Result<Next> {
    let call = &*context.call;
    // SAFETY: a hook's arguments are decoded. The four structs have their object in the same place.
    let object = unsafe {
        match call.command() {
            args::vkSetPrivateData::ID => call.args::<args::vkSetPrivateData>().objectHandle,
            args::vkGetPrivateData::ID => call.args::<args::vkGetPrivateData>().objectHandle,
            _ => {
                (*call.decoded.args.cast::<args::vkSetDebugUtilsObjectNameEXT>())
                    .pNameInfo
                    .get::<vk::DebugUtilsObjectNameInfoEXT>()
                    .object_handle
            }
        }
    };
    Ok(if object == 0 || call.resolved.names_stand_in { Next::Skip } else { Next::Driver })
}
