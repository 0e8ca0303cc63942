//! Passes on what the Khronos validation layer says.

use crate::Listener;
use crate::supervisor::KNOWN;
use ash::vk::{self, DebugUtilsMessageTypeFlagsEXT as Kind};
use std::ffi::{CStr, c_void};
use std::sync::OnceLock;

pub const LAYER: &CStr = c"VK_LAYER_KHRONOS_validation";

static LISTENER: OnceLock<&'static dyn Listener> = OnceLock::new();

/// Prints the first error of each kind.
unsafe extern "system" fn on_error(
    _: vk::DebugUtilsMessageSeverityFlagsEXT,
    _: Kind,
    data: *const vk::DebugUtilsMessengerCallbackDataEXT,
    _: *mut c_void,
) -> vk::Bool32 {
    // SAFETY: the layer passes a valid message.
    let (id, text) = unsafe { ((*data).message_id_name_as_c_str(), (*data).message_as_c_str()) };
    let id = id.unwrap_or(c"unnamed").to_string_lossy().into_owned();
    let mut known = KNOWN.lock();
    let errors = &mut known.get_or_insert_default().validation_errors;
    if let Some(listener) = LISTENER.get().filter(|_| !errors.contains(&id)) {
        let place = crate::supervisor::current_call().map(|call| format!(" in {call}")).unwrap_or_default();
        listener.say(&format!(
            "validation error{place}: {id}: {}",
            text.unwrap_or_default().to_string_lossy().replace('\n', " ")
        ));
        errors.push(id);
    }
    vk::FALSE
}

pub fn messenger(listener: &'static dyn Listener) -> vk::DebugUtilsMessengerCreateInfoEXT<'static> {
    LISTENER.get_or_init(|| listener);
    vk::DebugUtilsMessengerCreateInfoEXT::default()
        .message_severity(vk::DebugUtilsMessageSeverityFlagsEXT::ERROR)
        .message_type(Kind::VALIDATION)
        .pfn_user_callback(Some(on_error))
}
