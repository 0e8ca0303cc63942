//! What replay is to do with each call. Rules over the API tables settle most, and the rest are listed with reasons.

use super::file::{is_unrecorded, name_of};
use ash::vk::{ImageUsageFlags, ObjectType};
use serde_json::{Value, json};
use vktape_arguments::describe;
use vktape_format::api::Name;

/// From the least that reaches the driver to the most.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Class {
    Unrecorded,
    LeftOut,
    StoodIn,
    Changed,
    Equal,
}

pub enum Fate {
    /// The driver gets nothing.
    LeftOut,
    /// The driver does not get the call, and gets these in this order. Each gives only some of its arguments.
    StoodIn(Vec<(&'static str, Value)>),
    /// The driver gets the call with these arguments.
    Passed(Value),
}

/// Stands for an argument that only the replay knows.
pub const ANY: &str = "any";

/// Parts of the names of commands that are left out whatever their arguments, and why.
const LEFT_OUT: &[(&[&str], &str)] = &[
    (&["vkGetDeviceGroupPresentCapabilities"], "replay has its own window"),
    (&["vkGetPhysicalDeviceDisplay", "vkGetDisplayPlane", "vkGetDrmDisplay", "vkGetWinrtDisplay"], "and no display"),
    (&["vkEnumerateDevice", "vkGetPhysicalDeviceToolProperties"], "they list the program's layers"),
    (&["vkGetDeviceFault", "vkGetQueueCheckpointData"], "they are valid only on a lost device"),
    (&["vkConvertCooperativeVectorMatrix"], "it works on the program's own memory"),
    (&["vkMapMemory", "vkUnmapMemory", "MappedMemoryRanges"], "replay maps each allocation once by itself"),
    (&["DeferredOperationJoin", "vkGetDeferredOperation"], "replay defers nothing"),
    (&["vkAntiLagUpdate"], "replay presents at its own pace"),
];

/// The objects that replay does not make.
const NOT_MADE: [ObjectType; 4] =
    [ObjectType::SURFACE_KHR, ObjectType::SWAPCHAIN_KHR, ObjectType::DISPLAY_KHR, ObjectType::DISPLAY_MODE_KHR];

/// Builds and copies on the host read memory that is not in the trace. Each has a twin that is recorded.
pub fn is_refused(name: Name) -> bool {
    let info = name.command();
    info.parameters.iter().any(|parameter| parameter.name == "deferredOperation")
        && Name::find(&info.name.replacen("vk", "vkCmd", 1)).is_some()
}

pub fn is_not_made(handle: &str) -> bool {
    NOT_MADE.iter().any(|kind| handle.starts_with(&format!("@{}:", kind.as_raw())))
}

fn names_what_is_not_made(description: &Value) -> bool {
    match description {
        Value::Array(items) => items.iter().any(names_what_is_not_made),
        Value::Object(fields) => fields.values().any(names_what_is_not_made),
        _ => description.as_str().is_some_and(is_not_made),
    }
}

/// Takes the struct of this name out of a struct's chain, if it names a swapchain.
fn unchain(holder: &mut Value, name: &str) -> bool {
    let links = holder["pNext"].as_array_mut().unwrap();
    links.extract_if(.., |link| !link[name]["swapchain"].is_null()).count() > 0
}

/// The image that stands in for one of a swapchain.
fn image_of(swapchain: &Value) -> (&'static str, Value) {
    let info = json!({
        "format": swapchain["imageFormat"],
        "extent": swapchain["imageExtent"],
        "arrayLayers": swapchain["imageArrayLayers"],
        "usage": readable(&swapchain["imageUsage"]),
    });
    ("vkCreateImage", json!({ "pCreateInfo": info }))
}

fn readable(usage: &Value) -> u64 {
    usage.as_u64().unwrap() | u64::from(ImageUsageFlags::TRANSFER_SRC.as_raw())
}

fn submit(batch: Value) -> (&'static str, Value) {
    ("vkQueueSubmit", json!({ "pSubmits": [batch] }))
}

/// `args` are the call's with live handles. `swapchain` gives the create info of a swapchain.
pub fn of(call: &Value, mut args: Value, swapchain: &dyn Fn(&Value) -> Value) -> Fate {
    let (name, forever) = (name_of(call), u64::MAX);
    let first = name.command().parameters[0].name;
    match name.text() {
        // The program's layers, callbacks and drivers are in the chain, and the loader acts on the flags.
        "vkCreateInstance" => {
            args["pCreateInfo"]["pNext"] = json!([]);
            args["pCreateInfo"]["flags"] = 0.into();
        }
        "vkCreateDevice" | "vkDestroyInstance" => {}
        // Surfaces and callbacks are the program's own, and replay lists the devices once for each instance.
        _ if first == "instance" || is_unrecorded(name) => return Fate::LeftOut,
        text if LEFT_OUT.iter().flat_map(|row| row.0).any(|part| text.contains(part)) => return Fate::LeftOut,

        // A wait or poll that succeeded must succeed again.
        "vkWaitForFences" | "vkWaitSemaphores" => args["timeout"] = forever.into(),
        "vkGetFenceStatus" => {
            return Fate::StoodIn(vec![("vkWaitForFences", json!({ "pFences": [args["fence"]], "timeout": forever }))]);
        }
        "vkGetSemaphoreCounterValue" => {
            let info = json!({ "pSemaphores": [args["semaphore"]], "pValues": [call["outputs"]["pValue"]] });
            return Fate::StoodIn(vec![("vkWaitSemaphores", json!({ "pWaitInfo": info, "timeout": forever }))]);
        }
        "vkCreateRayTracingPipelinesKHR" => args["deferredOperation"] = Value::Null,
        "vkRegisterDeviceEventEXT" | "vkRegisterDisplayEventEXT" => {
            return Fate::StoodIn(vec![("vkCreateFence", json!({ "pCreateInfo": { "flags": 0 } }))]);
        }
        "vkImportFenceFdKHR" | "vkImportSemaphoreFdKHR" => {
            let info = name.command().parameters[1].name;
            if call["args"][info]["fd"] == format!("host:{}", u32::MAX) {
                return Fate::LeftOut;
            }
            args[info]["fd"] = ANY.into();
        }

        // Ordinary images stand in for a swapchain's, and empty submits for what it does to semaphores and fences.
        "vkGetSwapchainImagesKHR" if !args["pSwapchainImages"].is_null() => {
            return Fate::StoodIn(vec![image_of(&swapchain(&args["swapchain"]))]);
        }
        "vkAcquireNextImageKHR" | "vkAcquireNextImage2KHR" => {
            let semaphore = &args.get("pAcquireInfo").unwrap_or(&args)["semaphore"];
            return Fate::StoodIn(vec![submit(json!({ "pSignalSemaphores": [semaphore] }))]);
        }
        "vkQueuePresentKHR" => {
            let info = &args["pPresentInfo"];
            let waits = submit(json!({ "pWaitSemaphores": info["pWaitSemaphores"] }));
            return Fate::StoodIn(vec![image_of(&swapchain(&info["pSwapchains"][0])), waits]);
        }
        // A fence behind the submitted work.
        "vkWaitForPresentKHR" | "vkWaitForPresent2KHR" => {
            return Fate::StoodIn(vec![("vkQueueSubmit", json!({ "submitCount": 0 })), ("vkWaitForFences", json!({}))]);
        }
        "vkCreateImage" => {
            let info = &mut args["pCreateInfo"];
            if unchain(info, "VkImageSwapchainCreateInfoKHR") {
                info["usage"] = readable(&info["usage"]).into();
            }
        }
        "vkBindImageMemory2" => {
            for info in args["pBindInfos"].as_array_mut().unwrap() {
                if unchain(info, "VkBindImageMemorySwapchainInfoKHR") {
                    (info["memory"], info["memoryOffset"]) = (ANY.into(), 0.into());
                }
            }
        }
        _ if names_what_is_not_made(&args) || describe::needs_host(&args) => return Fate::LeftOut,
        _ => {}
    }
    Fate::Passed(args)
}
