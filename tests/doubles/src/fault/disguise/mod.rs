//! Makes the driver look like another one, which aborts when a call is not valid for what it has reported.
//!
//! | Effect | The driver |
//! |---|---|
//! | `other-memory` | Has a graphics card's four memory types. Optimal images need the one that cannot be mapped. |
//! | `discrete` | Says that it is a graphics card, whose presents need not wait for the work. |
//! | `alignment=N`, `granularity=N` | Has this alignment for every resource, or this `bufferImageGranularity`. |
//! | `image-padding=N`, `row-padding=N` | Needs N more bytes for an image, or N more texels for a row of a linear one. |
//! | `families=N` | Has families for graphics, transfers and compute, in that order from index N round. |
//! | `lone-submits` | Takes a while over each submit, and lets no two threads into one queue. |
//! | `lean` | Lacks `VK_KHR_push_descriptor`, `VK_EXT_external_memory_host`, `samplerAnisotropy`, `shaderInt64`, |
//! | | images of `VK_FORMAT_R16G16B16A16_UNORM`, and storage buffers at offsets that 256 does not divide. |

mod memory;
mod queues;

use super::ORDERS;
use super::next::Next;
use crate::call::{Call, enumerate};
use ash::vk;
use std::ffi::CStr;
use vktape_format::api::abi::{Args, Ptr, Word};
use vktape_format::api::args::*;
use vktape_format::api::{find_in_chain, slice};

pub const EFFECTS: [&str; 9] = [
    "other-memory",
    "discrete",
    "alignment",
    "granularity",
    "image-padding",
    "row-padding",
    "families",
    "lone-submits",
    "lean",
];
const LACKED: [&CStr; 2] = [ash::khr::push_descriptor::NAME, ash::ext::external_memory_host::NAME];

#[derive(Default)]
pub struct State {
    memory: memory::State,
    queues: queues::State,
}

fn setting(effect: &str) -> Option<u64> {
    ORDERS.setting(effect).map(|number| number as u64)
}

fn is_worn() -> bool {
    EFFECTS.into_iter().any(|effect| setting(effect).is_some())
}

fn require(is_valid: bool, rule: &str) {
    if !is_valid {
        eprintln!("fault layer: {rule}");
        std::process::abort();
    }
}

/// Passes on a query that fills a `T`, which its `2` form has after sType and pNext, and gives that.
unsafe fn filled<'a, T>(next: &Next, call: Call, output: Ptr, is_chained: bool) -> &'a mut T {
    // SAFETY: the caller passes that query's output.
    unsafe {
        next.pass(call);
        &mut *output.cast::<u8>().add(if is_chained { 16 } else { 0 }).cast()
    }
}

/// Gives the result, unless the call is simply to be passed on.
///
/// # Safety
/// `call` is in progress.
pub unsafe fn answer(next: &Next, call: Call) -> Option<u64> {
    is_worn().then_some(())?;
    // SAFETY: the caller's promise.
    unsafe { abilities(next, call).or_else(|| memory::answer(next, call)).or_else(|| queues::answer(next, call)) }
}

unsafe fn abilities(next: &Next, call: Call) -> Option<u64> {
    let (id, is_lean) = (call.id(), setting("lean").is_some());
    // SAFETY: each arm uses its command's pointers as the specification types them. A query and its `2` form are laid
    // out alike.
    unsafe {
        let output = || (*call.args.cast::<vkGetPhysicalDeviceProperties>()).pProperties;
        match id {
            vkGetPhysicalDeviceProperties::ID | vkGetPhysicalDeviceProperties2::ID => {
                let own: &mut vk::PhysicalDeviceProperties =
                    filled(next, call, output(), id == vkGetPhysicalDeviceProperties2::ID);
                own.driver_version += 1;
                if setting("discrete").is_some() {
                    own.device_type = vk::PhysicalDeviceType::DISCRETE_GPU;
                }
                own.limits.buffer_image_granularity =
                    setting("granularity").unwrap_or(own.limits.buffer_image_granularity);
                if is_lean {
                    own.limits.min_storage_buffer_offset_alignment = 256;
                }
            }
            vkGetPhysicalDeviceFeatures::ID | vkGetPhysicalDeviceFeatures2::ID if is_lean => {
                let own: &mut vk::PhysicalDeviceFeatures =
                    filled(next, call, output(), id == vkGetPhysicalDeviceFeatures2::ID);
                (own.sampler_anisotropy, own.shader_int64) = (vk::FALSE, vk::FALSE);
            }
            vkGetPhysicalDeviceImageFormatProperties::ID if is_lean => {
                let format = call.get::<vkGetPhysicalDeviceImageFormatProperties>().format;
                let is_lacked = format == vk::Format::R16G16B16A16_UNORM.as_raw();
                return is_lacked.then(|| vk::Result::ERROR_FORMAT_NOT_SUPPORTED.into_word());
            }
            vkEnumerateDeviceExtensionProperties::ID if is_lean => {
                let own: vkEnumerateDeviceExtensionProperties = call.get();
                let mut all = super::execution::driver_extensions(next, own)?;
                all.retain(|known| !LACKED.contains(&known.extension_name_as_c_str().unwrap_or_default()));
                return Some(enumerate(&all, own.pPropertyCount, own.pProperties));
            }
            _ => return None,
        }
    }
    Some(0)
}

/// Checks what a device is asked to have, and leaves the one queue that the real driver has.
///
/// # Safety
/// `info` is valid.
pub unsafe fn device(info: &mut vk::DeviceCreateInfo) {
    if !is_worn() {
        return;
    }
    // SAFETY: the caller's promise.
    unsafe {
        if setting("lean").is_some() {
            let chained = find_in_chain::<vk::PhysicalDeviceFeatures2>(info.p_next).map(|all| &all.features);
            let features = chained.or(info.p_enabled_features.as_ref()).copied().unwrap_or_default();
            require(features.sampler_anisotropy | features.shader_int64 == 0, "a missing feature is enabled");
            let names = slice(info.pp_enabled_extension_names, info.enabled_extension_count);
            require(
                names.iter().all(|&name| !LACKED.contains(&CStr::from_ptr(name))),
                "a missing extension is enabled",
            );
        }
        queues::device(info);
    }
}
