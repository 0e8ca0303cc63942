//! Devices, and the names and data that programs attach to objects.

use super::{Context, Next, present};
use crate::call::Call;
use crate::device::Device;
use crate::report::{Result, Stop};
use crate::supervisor::{self, KNOWN};
use crate::world::{Owner, World};
use ash::vk::{self, Handle};
use std::ffi::{CStr, c_char, c_void};
use std::sync::Arc;
use vktape_driver::addresses::{self, Addressing};
use vktape_driver::{Functions, Gpu, Physical, is_device_level};
use vktape_format::Packet;
use vktape_format::api::abi::Args;
use vktape_format::api::{args, slice};
use vktape_format::note::{AddressMethod, Claim};

/// Extensions that change nothing that a device computes, and that layers often supply.
const DISPENSABLE: [&CStr; 5] = [
    c"VK_EXT_debug_marker",
    c"VK_EXT_tooling_info",
    c"VK_EXT_frame_boundary",
    c"VK_EXT_device_fault",
    c"VK_EXT_validation_cache",
];

unsafe fn drop_missing_extensions(physical: &Physical, info: &mut vk::DeviceCreateInfo, call: &Call) -> Result<()> {
    // SAFETY: the caller passes a decoded create info.
    unsafe {
        let asked = slice(info.pp_enabled_extension_names, info.enabled_extension_count)
            .iter()
            .map(|&name| CStr::from_ptr(name));
        let (kept, missing): (Vec<_>, Vec<_>) = asked.partition(|name| physical.has(name));
        let needed: Vec<_> =
            missing.iter().filter(|name| !DISPENSABLE.contains(name)).map(|name| name.to_string_lossy()).collect();
        if !needed.is_empty() {
            return Err(Stop::unsupported(format_args!("this device lacks {}", needed.join(", "))));
        }
        let kept: Vec<*const c_char> = kept.into_iter().map(CStr::as_ptr).collect();
        (info.pp_enabled_extension_names, info.enabled_extension_count) = (call.editor.keep(&kept), kept.len() as u32);
    }
    Ok(())
}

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
        drop_missing_extensions(&physical, &mut info, call)?;
        let captured = if let Some(Claim::Addresses(method)) = call.claim { method } else { AddressMethod::None };
        let method = if addresses::supports(&physical, captured) { captured } else { AddressMethod::None };
        let addressing = Addressing::enable(method, &physical, &mut info, &call.editor);
        let device = ash.create_device(physical.handle, &info, None)?;
        let find = |text: &CStr| {
            ash.get_device_proc_addr(device.handle(), text.as_ptr())
                .map_or(std::ptr::null(), |function| function as *const c_void)
        };
        let functions = Functions::load(|name, text| if is_device_level(name) { find(text) } else { std::ptr::null() });
        call.produced = Some(vec![device.handle().as_raw()]);
        let gpu = Arc::new(Gpu { physical, device, functions, set_loader_data: None });
        world.owners.push(Owner::Device(Box::new(Device::new(gpu, owner, &info, addressing))));
    }
    supervisor::catch_faults();
    Ok(Next::Did(vk::Result::SUCCESS))
}

pub unsafe fn destroy(world: &mut World, call: &mut Call, _: Option<&Packet>) -> Result<Next> {
    let owner = call.resolved.owner.unwrap_or_default();
    // SAFETY: this call runs at its Output, where no worker is using a queue.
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
    Ok(Next::Skip)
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
