//! The Vulkan loader, which is opened only when a driver is needed.

use crate::report::{Result, Stop};
use std::ffi::{CStr, c_void};
use vktape_driver::{Functions, is_instance_level};

pub fn load() -> Result<ash::Entry> {
    let missing = |_| Stop::unsupported("cannot load the Vulkan loader, libvulkan.so.1; install it");
    // SAFETY: that library is the Vulkan loader, and it is never unloaded.
    unsafe {
        let library = Box::leak(Box::new(libloading::Library::new("libvulkan.so.1").map_err(missing)?));
        let get_instance_proc_addr = *library.get(c"vkGetInstanceProcAddr").map_err(missing)?;
        Ok(ash::Entry::from_static_fn(ash::StaticFn { get_instance_proc_addr }))
    }
}

/// The file that it was loaded from.
pub fn file(entry: &ash::Entry) -> String {
    // SAFETY: the struct is plain data, and has a name once the call has succeeded.
    unsafe {
        let mut found: libc::Dl_info = std::mem::zeroed();
        match libc::dladdr(entry.static_fn().get_instance_proc_addr as *const c_void, &mut found) {
            0 => String::new(),
            _ => CStr::from_ptr(found.dli_fname).to_string_lossy().into(),
        }
    }
}

/// # Safety
/// `instance` is alive, and was made by `entry`.
pub unsafe fn instance_functions(entry: &ash::Entry, instance: &ash::Instance) -> Functions {
    Functions::load(|name, text| {
        // SAFETY: the caller's promise.
        let find = || unsafe { entry.get_instance_proc_addr(instance.handle(), text.as_ptr()) };
        is_instance_level(name).then(find).flatten().map_or(std::ptr::null(), |function| function as *const c_void)
    })
}
