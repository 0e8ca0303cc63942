//! The layer's entry in the list of `VK_EXT_tooling_info`.

use crate::call::{Call, SUCCESS};
use crate::dispatch::Instance;
use ash::vk;
use std::ffi::c_char;
use vktape_format::api::abi::Word;
use vktape_format::api::args;
use vktape_format::settings::LAYER_NAME;

/// For a driver that lacks the extension.
pub fn extension() -> vk::ExtensionProperties {
    let mut own = vk::ExtensionProperties::default().spec_version(ash::ext::tooling_info::SPEC_VERSION);
    fill(&mut own.extension_name, &ash::ext::tooling_info::NAME.to_string_lossy());
    own
}

fn fill(field: &mut [c_char], text: &str) {
    field.fill(0);
    field.iter_mut().zip(text.bytes()).for_each(|(letter, byte)| *letter = byte as c_char);
}

/// The tools below this one, and then this one.
pub unsafe fn list(call: &mut Call, _: &Instance) -> u64 {
    let args::vkGetPhysicalDeviceToolProperties { pToolCount, pToolProperties, .. } = call.args();
    // SAFETY: a hook's arguments are valid, and the entry that is written lies within the caller's room.
    unsafe {
        let room: u32 = if pToolProperties.is_null() { u32::MAX } else { *pToolCount.get() };
        if call.next.is_null() {
            *pToolCount.get_mut() = 0u32;
        } else if let result @ 1.. = call.down() {
            return result;
        }
        let count: &mut u32 = pToolCount.get_mut();
        if *count >= room {
            return vk::Result::INCOMPLETE.into_word();
        }
        if !pToolProperties.is_null() {
            let own = &mut *pToolProperties.cast::<vk::PhysicalDeviceToolProperties>().add(*count as usize);
            fill(&mut own.name, "vktape");
            fill(&mut own.version, env!("CARGO_PKG_VERSION"));
            fill(&mut own.description, "Records Vulkan calls to a trace");
            fill(&mut own.layer, LAYER_NAME);
            own.purposes = vk::ToolPurposeFlags::TRACING;
        }
        *count += 1;
        SUCCESS
    }
}
