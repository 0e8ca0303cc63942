//! What a physical device is and has.

use crate::Functions;
use ash::vk::{self, Handle, TaggedStructure};
use std::ffi::{CStr, c_void};
use std::sync::Arc;
use vktape_format::api::abi::Ptr;
use vktape_format::api::{args, slice};
use vktape_format::note;

#[derive(Clone)]
pub struct Physical {
    pub handle: vk::PhysicalDevice,
    pub properties: vk::PhysicalDeviceProperties,
    pub memory: vk::PhysicalDeviceMemoryProperties,
    pub families: Vec<vk::QueueFamilyProperties>,
    pub extensions: Vec<vk::ExtensionProperties>,
    /// The sizes of a shader group's handle, and of its capture-replay handle; 0 without ray-tracing pipelines.
    pub group_handle_size: usize,
    pub group_replay_handle_size: usize,
    /// The instance's functions. They must lack the `2` queries unless the instance may use those.
    functions: Arc<Functions>,
}

/// Whether the device is being created with this extension.
///
/// # Safety
/// `info` is valid.
pub unsafe fn enables(info: &vk::DeviceCreateInfo, extension: &CStr) -> bool {
    // SAFETY: the caller's promise.
    unsafe {
        slice(info.pp_enabled_extension_names, info.enabled_extension_count)
            .iter()
            .any(|&name| CStr::from_ptr(name) == extension)
    }
}

fn text(name: Result<&CStr, impl Sized>) -> String {
    name.unwrap_or_default().to_string_lossy().into_owned()
}

impl Physical {
    /// # Safety
    /// `handle` belongs to `instance`, whose functions are `functions`, and outlives the result.
    pub unsafe fn new(instance: &ash::Instance, functions: &Arc<Functions>, handle: vk::PhysicalDevice) -> Self {
        // SAFETY: the caller's promise.
        let mut physical = unsafe {
            Self {
                handle,
                properties: instance.get_physical_device_properties(handle),
                memory: instance.get_physical_device_memory_properties(handle),
                families: instance.get_physical_device_queue_family_properties(handle),
                extensions: instance.enumerate_device_extension_properties(handle).unwrap_or_default(),
                group_handle_size: 0,
                group_replay_handle_size: 0,
                functions: functions.clone(),
            }
        };
        if physical.has(ash::khr::ray_tracing_pipeline::NAME) {
            let rays: vk::PhysicalDeviceRayTracingPipelinePropertiesKHR = physical.more_properties();
            physical.group_handle_size = rays.shader_group_handle_size as usize;
            physical.group_replay_handle_size = rays.shader_group_handle_capture_replay_size as usize;
        }
        physical
    }

    pub fn has(&self, extension: &CStr) -> bool {
        self.extensions.iter().any(|known| known.extension_name_as_c_str() == Ok(extension))
    }

    /// Whether the device is the processor, so that its memory is ordinary memory.
    pub fn is_software(&self) -> bool {
        self.properties.device_type == vk::PhysicalDeviceType::CPU
    }

    /// Empty for a type that does not exist.
    pub fn memory_flags(&self, memory_type: u32) -> vk::MemoryPropertyFlags {
        self.memory.memory_types_as_slice().get(memory_type as usize).map(|ty| ty.property_flags).unwrap_or_default()
    }

    /// The first of the `allowed` memory types that has these properties.
    pub fn memory_type(&self, allowed: u32, wanted: vk::MemoryPropertyFlags) -> Option<u32> {
        (0..self.memory.memory_type_count)
            .find(|&index| allowed >> index & 1 != 0 && self.memory_flags(index).contains(wanted))
    }

    /// Fills a chain of feature structs, and gives the core features.
    ///
    /// # Safety
    /// `chain` is null or a writable chain of feature structs.
    pub unsafe fn fill_features(&self, chain: *mut c_void) -> vk::PhysicalDeviceFeatures {
        let (physical, mut all) =
            (self.handle.as_raw(), vk::PhysicalDeviceFeatures2 { p_next: chain, ..Default::default() });
        // SAFETY: the caller's promise.
        unsafe {
            let chained =
                args::vkGetPhysicalDeviceFeatures2 { physicalDevice: physical, pFeatures: Ptr::to(&raw mut all) };
            let core = args::vkGetPhysicalDeviceFeatures {
                physicalDevice: physical,
                pFeatures: Ptr::to(&raw mut all.features),
            };
            self.functions.call(chained).or_else(|| self.functions.call(core));
        }
        all.features
    }

    pub fn features<T: TaggedStructure + vk::ExtendsPhysicalDeviceFeatures2 + Default>(&self) -> T {
        let mut features = T::default();
        // SAFETY: a default feature struct is a chain of one.
        let _ = unsafe { self.fill_features((&raw mut features).cast()) };
        features
    }

    pub fn more_properties<T: vk::ExtendsPhysicalDeviceProperties2 + Default>(&self) -> T {
        let mut more = T::default();
        let mut all = vk::PhysicalDeviceProperties2::default().push_next(&mut more);
        let query = args::vkGetPhysicalDeviceProperties2 {
            physicalDevice: self.handle.as_raw(),
            pProperties: Ptr::to(&raw mut all),
        };
        // SAFETY: the handle is alive, and the chain is writable.
        unsafe { self.functions.call(query) };
        more
    }

    pub fn describe(&self) -> note::Gpu {
        let vk::PhysicalDeviceProperties { vendor_id, device_id, api_version, driver_version, .. } = self.properties;
        let has_name = api_version >= vk::API_VERSION_1_2 || self.has(ash::khr::driver_properties::NAME);
        let named: vk::PhysicalDeviceDriverProperties =
            if has_name { self.more_properties() } else { Default::default() };
        let driver = format!("{} {}", text(named.driver_name_as_c_str()), text(named.driver_info_as_c_str()));
        let driver = if driver.trim().is_empty() { format!("driver version {driver_version:#x}") } else { driver };
        let name = text(self.properties.device_name_as_c_str());
        note::Gpu { handle: self.handle.as_raw(), name, driver, vendor_id, device_id, api_version }
    }

    pub fn traits(&self) -> note::Traits {
        let (all, limits) = (&self.properties, &self.properties.limits);
        note::Traits {
            name: text(all.device_name_as_c_str()),
            api_version: all.api_version,
            driver_version: all.driver_version,
            pipeline_cache_uuid: all.pipeline_cache_uuid,
            memory_types: self.memory.memory_types_as_slice().iter().map(|ty| ty.property_flags.as_raw()).collect(),
            families: self.families.iter().map(|family| (family.queue_flags.as_raw(), family.queue_count)).collect(),
            buffer_image_granularity: limits.buffer_image_granularity,
            uniform_alignment: limits.min_uniform_buffer_offset_alignment,
            storage_alignment: limits.min_storage_buffer_offset_alignment,
        }
    }

    /// Those of an instance's functions that the tool may use for its own queries. The loader has the `2` queries
    /// under both of their names, whatever the instance asked for.
    ///
    /// # Safety
    /// The instance was made with `info`.
    pub unsafe fn own_functions(info: &vk::InstanceCreateInfo, all: &Functions) -> Functions {
        // SAFETY: the caller's promise.
        let (has_core, has_extension) = unsafe {
            let names = slice(info.pp_enabled_extension_names, info.enabled_extension_count);
            (
                info.p_application_info.as_ref().is_some_and(|program| program.api_version >= vk::API_VERSION_1_1),
                names.iter().any(|&name| CStr::from_ptr(name) == ash::khr::get_physical_device_properties2::NAME),
            )
        };
        let is_allowed =
            |name: &str| if name.ends_with("2KHR") { has_extension } else { has_core || !name.ends_with('2') };
        Functions::load(|name, _| if is_allowed(name.text()) { all.get(name) } else { std::ptr::null() })
    }
}
