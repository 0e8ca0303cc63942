//! Instances, and what they tell the program about physical devices.

use crate::call::{Call, SUCCESS, succeeded};
use crate::dispatch::{self, Instance, Owner};
use crate::{loader, session};
use ash::vk::{self, Handle};
use std::ffi::CStr;
use std::ptr::null;
use std::sync::Arc;
use vktape_driver::{Functions, Physical, is_instance_level};
use vktape_format::api::abi::{Ptr, Word};
use vktape_format::api::{args, hidden_because, slice};
use vktape_format::note::Note;

pub unsafe fn create(call: &mut Call) -> u64 {
    let given: args::vkCreateInstance = call.args();
    // SAFETY: a hook's arguments are valid.
    unsafe {
        let info: vk::InstanceCreateInfo = *given.pCreateInfo.get();
        // The layer's own queries need this on Vulkan 1.0. The loader leaves it out for a driver that lacks it.
        let (queries, mut names) = (
            ash::khr::get_physical_device_properties2::NAME,
            slice(info.pp_enabled_extension_names, info.enabled_extension_count).to_vec(),
        );
        let is_first_version =
            info.p_application_info.as_ref().is_none_or(|program| program.api_version < vk::API_VERSION_1_1);
        if is_first_version
            && session::current().is_some()
            && !names.iter().any(|&name| CStr::from_ptr(name) == queries)
        {
            names.push(queries.as_ptr());
        }
        let info = &info.enabled_extension_names(&names);
        let Some(link) = loader::take_link(info.p_next, vk::StructureType::LOADER_INSTANCE_CREATE_INFO) else {
            return vk::Result::ERROR_INITIALIZATION_FAILED.into_word();
        };
        call.next = (link.instance_proc_addr)(0, c"vkCreateInstance".as_ptr());
        let result = call.down_with(args::vkCreateInstance { pCreateInfo: Ptr::to(info), ..given });
        if result != SUCCESS {
            return result;
        }
        // Later the end of the chain would answer with the start of it.
        let handle: u64 = *given.pInstance.get();
        let functions = Arc::new(Functions::load(|name, text| {
            if is_instance_level(name) || name.text().contains("DebugUtils") {
                (link.instance_proc_addr)(handle, text.as_ptr())
            } else {
                null()
            }
        }));
        let own_functions = Physical::own_functions(info, &functions);
        let instance = Instance {
            session: session::current(),
            next: ash::Instance::load_with(
                |name| (link.instance_proc_addr)(handle, name.as_ptr()),
                vk::Instance::from_raw(handle),
            ),
            next_proc_addr: link.instance_proc_addr,
            next_physical_proc_addr: link.second,
            functions,
            own_functions: Arc::new(own_functions),
            noted: Default::default(),
        };
        dispatch::register(handle, Owner::Instance(instance));
        result
    }
}

pub unsafe fn destroy(call: &mut Call) -> u64 {
    // SAFETY: a hook's arguments are valid.
    unsafe {
        let _owner = call.unregister();
        call.down()
    }
}

pub unsafe fn enumerate_gpus(call: &mut Call, instance: &Instance) -> u64 {
    // SAFETY: a hook's arguments are valid.
    unsafe {
        let result = call.down();
        let handles: Vec<vk::PhysicalDevice> = if !succeeded(result) {
            Vec::new()
        } else if call.is::<args::vkEnumeratePhysicalDevices>() {
            let list: args::vkEnumeratePhysicalDevices = call.args();
            list.pPhysicalDevices.slice(*list.pPhysicalDeviceCount.get()).into()
        } else {
            let list: args::vkEnumeratePhysicalDeviceGroups = call.args();
            let groups: &[vk::PhysicalDeviceGroupProperties] =
                list.pPhysicalDeviceGroupProperties.slice(*list.pPhysicalDeviceGroupCount.get());
            groups.iter().flat_map(|group| group.physical_devices_as_slice()).copied().collect()
        };
        for handle in handles {
            if instance.noted.lock().insert(format!("{handle:?}")) {
                call.log.note(&Note::Gpu(Physical::new(&instance.next, &instance.own_functions, handle).describe()));
            }
        }
        result
    }
}

/// Leaves out the extensions that cannot be captured, and adds the layer's own. The loader checks vkCreateDevice
/// against this list too.
pub unsafe fn enumerate_extensions(call: &mut Call, instance: &Instance) -> u64 {
    let args::vkEnumerateDeviceExtensionProperties { physicalDevice, pLayerName, pPropertyCount, pProperties } =
        call.args();
    // SAFETY: a hook's arguments are valid.
    unsafe {
        if !pLayerName.text().is_empty() {
            return call.down();
        }
        let mut all =
            match instance.next.enumerate_device_extension_properties(vk::PhysicalDevice::from_raw(physicalDevice)) {
                Ok(all) => all,
                Err(error) => return error.into_word(),
            };
        all.retain(|extension| {
            let name = extension.extension_name_as_c_str().unwrap_or_default().to_string_lossy();
            let Some(reason) = hidden_because(&name) else { return true };
            if instance.noted.lock().insert(name.to_string()) {
                call.log.note(&Note::HiddenExtension { name: name.into(), reason: reason.into() });
            }
            false
        });
        if !all.iter().any(|extension| extension.extension_name_as_c_str() == Ok(ash::ext::tooling_info::NAME)) {
            all.push(super::tools::extension());
        }
        let count: &mut u32 = pPropertyCount.get_mut();
        if pProperties.is_null() {
            *count = all.len() as u32;
            return SUCCESS;
        }
        *count = (*count).min(all.len() as u32);
        pProperties.cast::<vk::ExtensionProperties>().copy_from(all.as_ptr(), *count as usize);
        if (*count as usize) < all.len() { vk::Result::INCOMPLETE.into_word() } else { SUCCESS }
    }
}
