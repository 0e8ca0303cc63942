//! What lies below the fault layer, for each instance and device.

use super::{differences, disguise, execution};
use crate::call::{self, Call};
use ash::vk;
use parking_lot::RwLock;
use std::collections::BTreeMap;
use std::ffi::{CStr, CString, c_void};
use std::sync::Arc;
use vktape_format::api::abi::{Args, Ptr};
use vktape_format::api::{Name, args, chain, slice};

type ProcAddress = unsafe extern "system" fn(u64, Ptr) -> u64;

/// `VkLayerInstanceLink`, or `VkLayerDeviceLink`, which alone has the last member.
#[repr(C)]
struct Link {
    next: *mut Link,
    instance_proc_address: ProcAddress,
    device_proc_address: ProcAddress,
}

/// `VkLayerInstanceCreateInfo` or `VkLayerDeviceCreateInfo`.
#[repr(C)]
struct LoaderNode {
    header: [u64; 2],
    function: i32,
    link: *mut Link,
}

pub struct Next {
    /// The instance or device.
    pub handle: u64,
    functions: Vec<u64>,
    pub execution: execution::State,
    pub differences: differences::State,
    pub disguise: disguise::State,
}

/// By dispatch key. An entry stays until its key is used again.
static ALL: RwLock<BTreeMap<u64, Arc<Next>>> = RwLock::new(BTreeMap::new());

impl Next {
    /// # Safety
    /// `object` is a live dispatchable handle.
    pub unsafe fn of(object: u64) -> Arc<Self> {
        // SAFETY: the caller's promise.
        ALL.read()[unsafe { &*(object as *const u64) }].clone()
    }

    unsafe fn add(handle: u64, proc_address: ProcAddress) {
        // SAFETY: the handle has just been made. Asked any later, the loader would answer with the top of the chain.
        unsafe {
            let function = |name: Name| {
                let text = CString::new(name.text()).expect("a name has no NUL");
                proc_address(handle, Ptr::to(text.as_ptr()))
            };
            let (functions, (execution, differences, disguise)) =
                (Name::all().map(function).collect(), Default::default());
            ALL.write()
                .insert(*(handle as *const u64), Self { handle, functions, execution, differences, disguise }.into());
        }
    }

    pub fn has(&self, name: Name) -> bool {
        self.functions[usize::from(name.0)] != 0
    }

    /// # Safety
    /// `call` is in progress.
    pub unsafe fn pass(&self, call: Call) -> u64 {
        // SAFETY: the function is the one for these arguments.
        unsafe { (call.name.command().call)(self.functions[usize::from(call.name.0)] as *const c_void, call.args) }
    }

    /// Makes a call of the layer's own.
    ///
    /// # Safety
    /// The arguments are valid.
    pub unsafe fn call<A: Args>(&self, mut args: A) -> vk::Result {
        let name = Name::of_command(A::ID).find(|&name| self.has(name)).expect("the driver has the command");
        // SAFETY: the caller's promise.
        vk::Result::from_raw(unsafe { self.pass(Call { name, args: (&raw mut args).cast() }) } as i32)
    }
}

/// Takes this layer's link out of a create info's chain.
unsafe fn take_link(next: *const c_void, s_type: vk::StructureType) -> *const Link {
    // SAFETY: the loader put such a node in the chain, for each layer to advance.
    unsafe {
        let mut nodes =
            chain(next).filter(|node| node.s_type == s_type).map(|node| &raw const *node as usize as *mut LoaderNode);
        let node = nodes.find(|&node| (*node).function == 0).expect("the loader's link");
        let own = (*node).link;
        (*node).link = (*own).next;
        own
    }
}

/// # Safety
/// `call` is a vkCreateInstance from the loader.
pub unsafe fn create_instance(call: Call) -> u64 {
    let args::vkCreateInstance { pCreateInfo, pInstance, .. } = call.get();
    // SAFETY: the caller's promise.
    unsafe {
        let chain = pCreateInfo.get::<vk::InstanceCreateInfo>().p_next;
        let proc_address = (*take_link(chain, vk::StructureType::LOADER_INSTANCE_CREATE_INFO)).instance_proc_address;
        let result = (call.name.command().call)(proc_address(0, Ptr::to(c"vkCreateInstance".as_ptr())) as _, call.args);
        if result == 0 {
            Next::add(*pInstance.get(), proc_address);
        }
        result
    }
}

/// # Safety
/// `call` is a vkCreateDevice from the loader.
pub unsafe fn create_device(call: Call) -> u64 {
    let mut own: args::vkCreateDevice = call.get();
    // SAFETY: the caller's promise.
    unsafe {
        let info = *own.pCreateInfo.get::<vk::DeviceCreateInfo>();
        let link = &*take_link(info.p_next, vk::StructureType::LOADER_DEVICE_CREATE_INFO);
        let mut extensions = slice(info.pp_enabled_extension_names, info.enabled_extension_count).to_vec();
        extensions.retain(|&name| CStr::from_ptr(name) != ash::ext::device_fault::NAME);
        let mut info = info.enabled_extension_names(&extensions);
        disguise::device(&mut info);
        own.pCreateInfo = Ptr::to(&info);
        let instance = Next::of(own.physicalDevice).handle;
        let create = (link.instance_proc_address)(instance, Ptr::to(c"vkCreateDevice".as_ptr()));
        // The driver would refuse the feature, so it is off for the length of the call.
        let mut absent = vk::PhysicalDeviceFaultFeaturesEXT::default();
        let fault = call::link(info.p_next, absent.s_type).unwrap_or(&mut absent);
        let wanted = std::mem::take(&mut fault.device_fault);
        let result = (call.name.command().call)(create as _, (&raw const own).cast());
        fault.device_fault = wanted;
        if result == 0 {
            Next::add(*own.pDevice.get(), link.device_proc_address);
        }
        result
    }
}
