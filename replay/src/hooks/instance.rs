//! Instances, and the choice of a live physical device for each captured one.

use super::Next;
use super::run::handles_in;
use crate::call::Call;
use crate::report::{Result, Stop};
use crate::world::{Instance, Owner, World};
use crate::{loader, supervisor, validation};
use ash::vk::{self, Handle};
use std::ffi::{CStr, c_char};
use std::sync::Arc;
use vktape_driver::Physical;
use vktape_format::Packet;
use vktape_format::api::{args, slice};
use vktape_format::note::Gpu;

fn load_loader(world: &mut World) -> Result<ash::Entry> {
    let entry = world.entry.take().map_or_else(loader::load, Ok)?;
    Ok(world.entry.insert(entry).clone())
}

/// The program's layers and their settings are left out, and so are extensions that this loader lacks: an instance
/// extension does nothing that changes what a device computes.
pub unsafe fn create(world: &mut World, call: &mut Call, _: Option<&Packet>) -> Result<Next> {
    let (given, entry) = (call.args::<args::vkCreateInstance>(), load_loader(world)?);
    // SAFETY: a hook's arguments are decoded.
    unsafe {
        let mut info: vk::InstanceCreateInfo = *given.pCreateInfo.get();
        let mut names: Vec<*const c_char> = slice(info.pp_enabled_extension_names, info.enabled_extension_count).into();
        let has_surfaces = names.iter().any(|&name| CStr::from_ptr(name) == ash::khr::surface::NAME);
        let for_windows = (has_surfaces && !world.options.headless).then(|| world.windows.connect()).flatten();
        let (layers, messenger) = ([validation::LAYER.as_ptr()], validation::messenger(world.listener));
        (info.p_next, info.enabled_layer_count) = (std::ptr::null(), 0);
        let mut offered = entry.enumerate_instance_extension_properties(None).unwrap_or_default();
        if world.options.validate {
            let missing = |_| Stop::bad("--validate needs the Khronos validation layer, which is not installed");
            offered.extend(entry.enumerate_instance_extension_properties(Some(validation::LAYER)).map_err(missing)?);
            names.push(ash::ext::debug_utils::NAME.as_ptr());
            info = info.enabled_layer_names(&layers);
        }
        let is_offered =
            |name: &*const c_char| offered.iter().any(|has| has.extension_name_as_c_str() == Ok(CStr::from_ptr(*name)));
        let for_windows = for_windows.filter(|needed| needed.iter().all(is_offered));
        names.extend(for_windows.unwrap_or_default());
        names.extend(
            [ash::khr::get_physical_device_properties2::NAME, ash::khr::external_memory_capabilities::NAME]
                .map(CStr::as_ptr),
        );
        names.retain(|name| is_offered(name) && CStr::from_ptr(*name) != ash::lunarg::direct_driver_loading::NAME);
        names.sort_by_key(|&name| CStr::from_ptr(name));
        names.dedup_by_key(|name| CStr::from_ptr(*name));
        if !is_offered(&ash::khr::portability_enumeration::NAME.as_ptr()) {
            info.flags &= !vk::InstanceCreateFlags::ENUMERATE_PORTABILITY_KHR;
        }
        let info = info.enabled_extension_names(&names);
        let ash = entry.create_instance(&info, None).map_err(|error| match error {
            vk::Result::ERROR_INCOMPATIBLE_DRIVER => Stop::unsupported("there is no usable Vulkan driver"),
            other => other.into(),
        })?;
        let functions = loader::instance_functions(&entry, &ash);
        let own = Arc::new(Physical::own_functions(&info, &functions));
        let gpus = ash
            .enumerate_physical_devices()
            .unwrap_or_default()
            .into_iter()
            .map(|gpu| Physical::new(&ash, &own, gpu))
            .collect();
        let listen =
            || ash::ext::debug_utils::Instance::new(&entry, &ash).create_debug_utils_messenger(&messenger, None);
        let messenger = world.options.validate.then(listen).transpose()?.unwrap_or_default();
        call.produced = Some(vec![ash.handle().as_raw()]);
        let api_version = info.p_application_info.as_ref().map_or(0, |program| program.api_version);
        let instance = Instance {
            entry,
            ash,
            functions,
            gpus,
            messenger,
            can_show: for_windows.is_some(),
            api_version,
            chosen: Vec::new(),
            substitutes: Vec::new(),
        };
        world.owners.push(Owner::Instance(Box::new(instance)));
    }
    supervisor::catch_faults();
    Ok(Next::Did(vk::Result::SUCCESS))
}

pub unsafe fn destroy(world: &mut World, call: &mut Call, _: Option<&Packet>) -> Result<Next> {
    end(world, call.resolved.owner.unwrap_or_default());
    Ok(Next::Skip)
}

/// Destroys the owner if it is an instance without devices.
pub fn end(world: &mut World, index: usize) {
    // A program may leave its devices alive, and the replay's own objects on them.
    let has_devices =
        world.owners.iter().any(|owner| matches!(owner, Owner::Device(device) if device.instance == index));
    if !has_devices
        && matches!(world.owners[index], Owner::Instance(_))
        && let Owner::Instance(instance) = std::mem::replace(&mut world.owners[index], Owner::Away)
    {
        // SAFETY: nothing of the instance is left but its messenger.
        unsafe {
            if !instance.messenger.is_null() {
                ash::ext::debug_utils::Instance::new(&instance.entry, &instance.ash)
                    .destroy_debug_utils_messenger(instance.messenger, None);
            }
            instance.ash.destroy_instance(None);
        }
    }
}

pub unsafe fn destroy_surface(world: &mut World, call: &mut Call, _: Option<&Packet>) -> Result<Next> {
    world.windows.close(call.args::<args::vkDestroySurfaceKHR>().surface);
    Ok(Next::Skip)
}

/// The same model and driver, else the same model, else the same maker, else a discrete one. Among equals, one that
/// does not stand for another captured device yet.
fn closest(instance: &Instance, captured: Option<&Gpu>) -> Option<usize> {
    let unlikeness = |&index: &usize| {
        let (physical, live) = (&instance.gpus[index], instance.gpus[index].describe());
        let differs = |same: fn(&Gpu, &Gpu) -> bool| !captured.is_some_and(|captured| same(captured, &live));
        (
            differs(|a, b| a.name == b.name),
            differs(|a, b| a.driver == b.driver),
            differs(|a, b| a.vendor_id == b.vendor_id),
            physical.properties.device_type != vk::PhysicalDeviceType::DISCRETE_GPU,
            instance.chosen.iter().any(|chosen| chosen.1 == index),
        )
    };
    (0..instance.gpus.len()).min_by_key(unlikeness)
}

pub unsafe fn enumerate_gpus(world: &mut World, call: &mut Call, output: Option<&Packet>) -> Result<Next> {
    let (Some(output), Some(Owner::Instance(instance))) =
        (output, call.resolved.owner.map(|owner| &mut world.owners[owner]))
    else {
        return Ok(Next::Skip);
    };
    let mut produced = Vec::new();
    for (_, captured) in handles_in(output, output.payload)? {
        let index = match world.options.gpu {
            Some(index) if index >= instance.gpus.len() => {
                let names: Vec<_> = instance
                    .gpus
                    .iter()
                    .enumerate()
                    .map(|(index, gpu)| format!("{index} is {}", gpu.describe().name))
                    .collect();
                return Err(Stop::bad(format_args!(
                    "there is no GPU {index}: {}",
                    if names.is_empty() { "there is none".into() } else { names.join(", ") }
                )));
            }
            Some(index) => index,
            None => (instance.chosen.iter().find(|chosen| chosen.0 == captured).map(|chosen| chosen.1))
                .or_else(|| closest(instance, world.captured_gpus.get(&captured)))
                .ok_or_else(|| Stop::unsupported("the Vulkan driver has no device"))?,
        };
        if !instance.chosen.contains(&(captured, index)) {
            instance.chosen.push((captured, index));
            let live = instance.gpus[index].describe();
            if !world.captured_gpus.get(&captured).is_some_and(|gpu| gpu.name == live.name && gpu.driver == live.driver)
            {
                instance.substitutes.push(instance.gpus[index].handle.as_raw());
            }
        }
        produced.push(instance.gpus[index].handle.as_raw());
    }
    call.produced = Some(produced);
    Ok(Next::Skip)
}

/// A query of a physical device. Only the captured driver is asked again, since another may not know the question. Nothing
/// reads the answer, so it is no result to compare.
pub unsafe fn query(world: &mut World, call: &mut Call, output: Option<&Packet>) -> Result<Next> {
    let name = call.rule.name;
    if let Some(instance) = asked(world, call).filter(|instance| !instance.substitutes.contains(&call.subject()))
        && output.is_some()
        && !instance.functions.get(name).is_null()
    {
        // SAFETY: the function is this command's, and the decoder has made its arguments.
        unsafe { (name.command().call)(instance.functions.get(name), call.decoded.args) };
    }
    // SAFETY: a hook's arguments are decoded.
    unsafe { query_if_fatal(world, call, output) }
}

/// Asks only if the program died in the query.
pub unsafe fn query_if_fatal(world: &mut World, call: &mut Call, output: Option<&Packet>) -> Result<Next> {
    Ok(if output.is_none() && asked(world, call).is_some() { Next::Driver } else { Next::Skip })
}

/// The instance of a query that names only what the replay has.
fn asked<'w>(world: &'w World, call: &Call) -> Option<&'w Instance> {
    let Owner::Instance(instance) = &world.owners[call.resolved.owner?] else { return None };
    (!call.decoded.needs_host && !call.resolved.names_stand_in && call.resolved.unknown.is_none()).then_some(instance)
}
