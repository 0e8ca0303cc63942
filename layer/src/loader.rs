//! The interface between the Vulkan loader and a layer: negotiation, the chain, and function lookup.

use crate::call::Capture;
use crate::dispatch::{self, Owner};
use crate::threads;
use ash::vk::{self, ObjectType};
use std::ffi::{CStr, c_char, c_void};
use std::ptr::null;
use vktape_driver::{SetLoaderData, dispatched_on};
use vktape_format::api::abi::Args;
use vktape_format::api::{Name, args, chain};
use vktape_format::note::Note;

pub type GetProcAddr = unsafe extern "system" fn(u64, *const c_char) -> *const c_void;

#[repr(C)]
pub struct Negotiation {
    s_type: i32,
    next: *mut c_void,
    version: u32,
    instance_proc_addr: GetProcAddr,
    device_proc_addr: GetProcAddr,
    physical_proc_addr: GetProcAddr,
}

/// The next layer. `second` finds physical-device functions in an instance's chain, and device functions in a device's.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct Link {
    next: *const Link,
    pub instance_proc_addr: GetProcAddr,
    pub second: Option<GetProcAddr>,
}

/// The start of `VkLayerInstanceCreateInfo` and of `VkLayerDeviceCreateInfo`.
#[repr(C)]
struct LoaderNode {
    base: vk::BaseInStructure<'static>,
    function: u32,
    value: *const c_void,
}

const LINK_INFO: u32 = 0;
const DATA_CALLBACK: u32 = 1;

unsafe fn loader_node(next: *const c_void, s_type: vk::StructureType, function: u32) -> Option<*mut LoaderNode> {
    // SAFETY: the caller passes a valid chain, and the sType says what a node is.
    unsafe {
        let nodes = chain(next).filter(|node| node.s_type == s_type);
        nodes
            .map(|node| std::ptr::from_ref(node).cast::<LoaderNode>().cast_mut())
            .find(|&node| (*node).function == function)
    }
}

/// Takes this layer's link and leaves the next one in its place.
///
/// # Safety
/// `next` is the chain of a create info from the loader, whose nodes have this sType.
pub unsafe fn take_link(next: *const c_void, s_type: vk::StructureType) -> Option<Link> {
    // SAFETY: the caller's promise; the loader's nodes are there to be changed.
    unsafe {
        let node = loader_node(next, s_type, LINK_INFO)?;
        loop {
            let link = *(*node).value.cast::<Link>().as_ref()?;
            (&raw mut (*node).value).write_volatile(link.next.cast());
            // The same library under a second name would otherwise call itself for ever.
            if !std::ptr::fn_addr_eq(link.instance_proc_addr, instance_proc_addr as GetProcAddr) {
                return Some(link);
            }
        }
    }
}

/// # Safety
/// `next` is the chain of a device create info from the loader.
pub unsafe fn set_loader_data(next: *const c_void) -> Option<SetLoaderData> {
    // SAFETY: the caller's promise; such a node holds that function.
    unsafe {
        let node = loader_node(next, vk::StructureType::LOADER_DEVICE_CREATE_INFO, DATA_CALLBACK)?;
        std::mem::transmute::<*const c_void, Option<SetLoaderData>>((*node).value)
    }
}

/// # Safety
/// Only the loader calls this.
#[unsafe(no_mangle)]
pub unsafe extern "system" fn vkNegotiateLoaderLayerInterfaceVersion(negotiation: *mut Negotiation) -> vk::Result {
    // SAFETY: the loader passes a writable struct.
    unsafe {
        if (*negotiation).version < 2 {
            return vk::Result::ERROR_INITIALIZATION_FAILED;
        }
        (*negotiation).version = 2;
        (&raw mut (*negotiation).instance_proc_addr).write(instance_proc_addr);
        (&raw mut (*negotiation).device_proc_addr).write(device_proc_addr);
        (&raw mut (*negotiation).physical_proc_addr).write(physical_proc_addr);
    }
    vk::Result::SUCCESS
}

/// What to answer for a function for which the next layer answered `next`.
fn own_or_next(owner: &Owner, text: &str, next: *const c_void) -> *const c_void {
    let Some(name) = Name::find(text) else {
        if !next.is_null() && owner.is_captured() && !text.starts_with("vk_") {
            threads::with_log(|log| log.note(&Note::UnknownCommand { name: text.into() }));
        }
        return next;
    };
    let is_needed =
        matches!(name.command_id(), args::vkCreateDevice::ID | args::vkDestroyDevice::ID | args::vkDestroyInstance::ID);
    let is_wanted = owner.is_captured() && dispatched_on(name) != ObjectType::UNKNOWN;
    let is_there = !next.is_null() || name.command_id() == args::vkGetPhysicalDeviceToolProperties::ID;
    if is_there && (is_needed || is_wanted) { args::entry_point::<Capture>(name) } else { next }
}

unsafe extern "system" fn instance_proc_addr(instance: u64, name: *const c_char) -> *const c_void {
    // SAFETY: the loader passes a string, and null or a live instance.
    unsafe {
        match CStr::from_ptr(name).to_str().unwrap_or("") {
            "vkGetInstanceProcAddr" => instance_proc_addr as _,
            "vkGetDeviceProcAddr" => device_proc_addr as _,
            "vk_layerGetPhysicalDeviceProcAddr" => physical_proc_addr as _,
            text @ ("vkCreateInstance" | "vkCreateDevice") => {
                Name::find(text).map_or(null(), args::entry_point::<Capture>)
            }
            text => match (instance != 0).then(|| dispatch::owner(instance)).flatten() {
                Some(owner @ Owner::Instance(own)) => own_or_next(owner, text, (own.next_proc_addr)(instance, name)),
                _ => null(),
            },
        }
    }
}

unsafe extern "system" fn physical_proc_addr(instance: u64, name: *const c_char) -> *const c_void {
    // SAFETY: the loader passes a string and a live instance.
    unsafe {
        let text = CStr::from_ptr(name).to_str().unwrap_or("");
        let Some(owner @ Owner::Instance(own)) = dispatch::owner(instance) else { return null() };
        let next = own.next_physical_proc_addr.map_or(null(), |next| next(instance, name));
        match Name::find(text) {
            Some(known) if dispatched_on(known) != ObjectType::PHYSICAL_DEVICE => null(),
            _ => own_or_next(owner, text, next),
        }
    }
}

unsafe extern "system" fn device_proc_addr(device: u64, name: *const c_char) -> *const c_void {
    // SAFETY: the loader passes a string and a live device.
    unsafe {
        match (CStr::from_ptr(name).to_str().unwrap_or(""), dispatch::owner(device)) {
            ("vkGetDeviceProcAddr", _) => device_proc_addr as _,
            (text, Some(owner @ Owner::Device(own))) => own_or_next(owner, text, (own.next_proc_addr)(device, name)),
            _ => null(),
        }
    }
}
