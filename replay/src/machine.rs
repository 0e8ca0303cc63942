//! What this machine has for capture and replay.

use crate::report::Result;
use crate::window::Windows;
use crate::{loader, validation};
use ash::vk;
use serde::{Deserialize, Serialize};
use std::ffi::CStr;
use std::sync::Arc;
use vktape_driver::{Physical, Watch};
use vktape_format::note::Gpu;

#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Machine {
    /// The loader's version and file, if there is one.
    pub loader: Option<(u32, String)>,
    pub gpus: Vec<Gpu>,
    pub has_validation: bool,
    /// The surface extension that a window would need, and whether a driver has it.
    pub display: Option<(String, bool)>,
}

/// Whether the kernel can tell the layer which pages a program writes.
pub fn has_write_watch() -> bool {
    Watch::open().is_some()
}

/// # Safety
/// `entry` is the loader's.
unsafe fn gpus(entry: &ash::Entry, api_version: u32) -> Result<Vec<Gpu>> {
    let program = vk::ApplicationInfo::default().api_version(api_version);
    let info = vk::InstanceCreateInfo::default().application_info(&program);
    // SAFETY: the instance outlives its use.
    unsafe {
        let instance = entry.create_instance(&info, None)?;
        let own = Arc::new(Physical::own_functions(&info, &loader::instance_functions(entry, &instance)));
        let handles = instance.enumerate_physical_devices().unwrap_or_default();
        let gpus = handles.into_iter().map(|gpu| Physical::new(&instance, &own, gpu).describe()).collect();
        instance.destroy_instance(None);
        Ok(gpus)
    }
}

impl Machine {
    /// Loads every driver, and a bad one can crash. A process can do this once, on its main thread.
    pub fn inspect() -> Self {
        let Ok(entry) = loader::load() else { return Self::default() };
        // SAFETY: these are the loader's queries, and extension names are strings.
        unsafe {
            let version = entry.try_enumerate_instance_version().ok().flatten().unwrap_or(vk::API_VERSION_1_0);
            let layers = entry.enumerate_instance_layer_properties().unwrap_or_default();
            let offered = entry.enumerate_instance_extension_properties(None).unwrap_or_default();
            let surface = Windows::default().connect().and_then(<[_]>::last).map(|&name| CStr::from_ptr(name));
            let is_offered = |name| offered.iter().any(|has| has.extension_name_as_c_str() == Ok(name));
            Self {
                loader: Some((version, loader::file(&entry))),
                gpus: gpus(&entry, version).unwrap_or_default(),
                has_validation: layers.iter().any(|layer| layer.layer_name_as_c_str() == Ok(validation::LAYER)),
                display: surface.map(|name| (name.to_string_lossy().into(), is_offered(name))),
            }
        }
    }
}
