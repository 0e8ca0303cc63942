//! Values that a driver chooses and a program stores: device addresses, descriptors and shader group handles.

pub mod addresses;
pub mod descriptor_buffers;
pub mod descriptor_heaps;
pub mod generated;
pub mod rays;

mod courier;
mod region;
mod sampling;
mod structures;

use crate::kit::{Gpu, Setup, unsupported};
use ash::vk;
use std::ffi::{CStr, c_void};

fn with_addresses() -> Setup {
    Setup { device_addresses: true, ..Setup::default() }
}

/// With the wide flags that the newest extensions need.
fn with_wide_flags() -> Setup {
    let features = vk::PhysicalDeviceMaintenance5FeaturesKHR::default().maintenance5(true);
    with_addresses().extension(ash::khr::maintenance5::NAME).feature(features)
}

unsafe fn properties<T: vk::ExtendsPhysicalDeviceProperties2 + Default>(gpu: &Gpu) -> T {
    let mut own = T::default();
    let mut all = vk::PhysicalDeviceProperties2::default().push_next(&mut own);
    gpu.instance.get_physical_device_properties2(gpu.physical, &mut all);
    own
}

/// A struct that `ash` lacks: its type, its chain, and then the members of `T`.
#[repr(C)]
#[derive(Clone, Copy)]
struct Tagged<T> {
    s_type: i32,
    next: *const c_void,
    body: T,
}

impl<T> Tagged<T> {
    /// The struct at this offset in the extension of this number.
    fn new(extension: i32, offset: i32, body: T) -> Self {
        Self { s_type: 1_000_000_000 + 1000 * (extension - 1) + offset, next: std::ptr::null(), body }
    }
}

// SAFETY: it starts as every chained struct does, and only feature structs are chained there.
unsafe impl<T> vk::ExtendsDeviceCreateInfo for Tagged<T> {}

/// Fills in a struct of properties that `ash` lacks.
unsafe fn new_properties<T: Default>(gpu: &Gpu, extension: i32, offset: i32) -> T {
    let mut own = Tagged::new(extension, offset, T::default());
    let mut all = vk::PhysicalDeviceProperties2 { p_next: (&raw mut own).cast(), ..Default::default() };
    gpu.instance.get_physical_device_properties2(gpu.physical, &mut all);
    own.body
}

/// A command that `ash` lacks. `F` is its function pointer type.
unsafe fn command<F>(gpu: &Gpu, name: &CStr) -> F {
    let found = gpu.instance.get_device_proc_addr(gpu.handle(), name.as_ptr());
    std::mem::transmute_copy(&found.unwrap_or_else(|| unsupported(name)))
}

/// Sets a shader's one constant.
fn specialized(value: u32) -> &'static vk::SpecializationInfo<'static> {
    const ENTRY: [vk::SpecializationMapEntry; 1] = [vk::SpecializationMapEntry { constant_id: 0, offset: 0, size: 4 }];
    let data = crate::kit::leak(value.to_le_bytes());
    crate::kit::leak(vk::SpecializationInfo::default().map_entries(&ENTRY).data(data))
}
