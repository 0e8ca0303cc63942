//! Ways in which another driver, or the same one on another day, may rightly differ.
//!
//! | Effect | The driver |
//! |---|---|
//! | `more-images=N` | Makes swapchains with N more images. |
//! | `reverse-images` | Numbers a swapchain's images from the other end. |
//! | `pool-sets=N` | Runs out of pool memory after N descriptor sets. |
//! | `cold-cache`, `warm-cache` | Never, or always, has a pipeline that it is asked not to compile. |
//! | `cache-padding=N` | Has N more bytes of pipeline cache data. |

use super::ORDERS;
use super::next::Next;
use crate::call::Call;
use ash::vk::{self, Handle};
use parking_lot::Mutex;
use std::collections::HashMap;
use vktape_format::api::abi::{Args, Ptr, Word};
use vktape_format::api::args::*;
use vktape_format::api::slice;

pub const EFFECTS: [&str; 6] =
    ["more-images", "reverse-images", "pool-sets", "cold-cache", "warm-cache", "cache-padding"];

#[derive(Default)]
pub struct State {
    sets_by_pool: Mutex<HashMap<u64, u32>>,
}

/// Gives the result, unless the call is simply to be passed on.
///
/// # Safety
/// `call` is in progress.
pub unsafe fn answer(next: &Next, call: Call) -> Option<u64> {
    // SAFETY: the caller's promise.
    let result = unsafe { swapchains(next, call).or_else(|| pools(next, call)).or_else(|| caches(next, call)) };
    result.map(Word::into_word)
}

unsafe fn swapchains(next: &Next, call: Call) -> Option<vk::Result> {
    // SAFETY: each arm uses its command's pointers as the specification types them.
    unsafe {
        if call.id() == vkCreateSwapchainKHR::ID {
            let own: vkCreateSwapchainKHR = call.get();
            let mut info = *own.pCreateInfo.get::<vk::SwapchainCreateInfoKHR>();
            info.min_image_count += ORDERS.setting("more-images")? as u32;
            return Some(next.call(vkCreateSwapchainKHR { pCreateInfo: Ptr::to(&info), ..own }));
        }
        ORDERS.setting("reverse-images")?;
        let reversed = |swapchain, index: u32| {
            let mut count = 0u32;
            let (device, pSwapchainImageCount) = (next.handle, Ptr::to(&raw mut count));
            _ = next.call(vkGetSwapchainImagesKHR {
                device,
                swapchain,
                pSwapchainImageCount,
                pSwapchainImages: Ptr::NULL,
            });
            (count - 1).wrapping_sub(index)
        };
        match call.id() {
            vkGetSwapchainImagesKHR::ID => {
                let own: vkGetSwapchainImagesKHR = call.get();
                let result = next.call(own);
                let count = *own.pSwapchainImageCount.get::<u32>() as usize;
                if !own.pSwapchainImages.is_null() {
                    std::slice::from_raw_parts_mut(own.pSwapchainImages.cast::<u64>(), count).reverse();
                }
                Some(result)
            }
            vkAcquireNextImageKHR::ID => {
                let own: vkAcquireNextImageKHR = call.get();
                let result = next.call(own);
                *own.pImageIndex.get_mut() = reversed(own.swapchain, *own.pImageIndex.get());
                Some(result)
            }
            vkQueuePresentKHR::ID => {
                let own: vkQueuePresentKHR = call.get();
                let info = *own.pPresentInfo.get::<vk::PresentInfoKHR>();
                let shown = slice(info.p_swapchains, info.swapchain_count).iter().enumerate();
                let indices: Vec<_> =
                    shown.map(|(i, one)| reversed(one.as_raw(), *info.p_image_indices.add(i))).collect();
                Some(next.call(vkQueuePresentKHR { pPresentInfo: Ptr::to(&info.image_indices(&indices)), ..own }))
            }
            _ => None,
        }
    }
}

unsafe fn pools(next: &Next, call: Call) -> Option<vk::Result> {
    let limit = ORDERS.setting("pool-sets")? as u32;
    let mut sets = next.differences.sets_by_pool.lock();
    match call.id() {
        vkAllocateDescriptorSets::ID => {
            // SAFETY: the call is in progress.
            let info =
                unsafe { call.get::<vkAllocateDescriptorSets>().pAllocateInfo.get::<vk::DescriptorSetAllocateInfo>() };
            let used = sets.entry(info.descriptor_pool.as_raw()).or_default();
            if *used + info.descriptor_set_count > limit {
                return Some(vk::Result::ERROR_OUT_OF_POOL_MEMORY);
            }
            *used += info.descriptor_set_count;
        }
        vkResetDescriptorPool::ID => _ = sets.remove(&{ call.get::<vkResetDescriptorPool>().descriptorPool }),
        vkDestroyDescriptorPool::ID => _ = sets.remove(&{ call.get::<vkDestroyDescriptorPool>().descriptorPool }),
        _ => {}
    }
    None
}

unsafe fn caches(next: &Next, call: Call) -> Option<vk::Result> {
    const NO_COMPILE: vk::PipelineCreateFlags = vk::PipelineCreateFlags::FAIL_ON_PIPELINE_COMPILE_REQUIRED;
    // SAFETY: each arm uses its command's pointers as the specification types them.
    unsafe {
        match call.id() {
            vkCreateComputePipelines::ID => {
                let own: vkCreateComputePipelines = call.get();
                let mut infos = own.pCreateInfos.slice::<vk::ComputePipelineCreateInfo>(own.createInfoCount).to_vec();
                if ORDERS.setting("cold-cache").is_some() && infos.iter().any(|info| info.flags.contains(NO_COMPILE)) {
                    own.pPipelines.cast::<u64>().write_bytes(0, infos.len());
                    return Some(vk::Result::PIPELINE_COMPILE_REQUIRED);
                }
                ORDERS.setting("warm-cache")?;
                infos.iter_mut().for_each(|info| info.flags &= !NO_COMPILE);
                Some(next.call(vkCreateComputePipelines { pCreateInfos: Ptr::to(infos.as_ptr()), ..own }))
            }
            vkGetPipelineCacheData::ID => {
                let (own, padding) = (call.get::<vkGetPipelineCacheData>(), ORDERS.setting("cache-padding")? as usize);
                let room = *own.pDataSize.get::<usize>();
                _ = next.call(vkGetPipelineCacheData { pData: Ptr::NULL, ..own });
                let size = own.pDataSize.cast::<usize>();
                if !own.pData.is_null() {
                    if room < *size + padding {
                        return Some(vk::Result::INCOMPLETE);
                    }
                    _ = next.call(own);
                    own.pData.cast::<u8>().add(*size).write_bytes(0, padding);
                }
                *size += padding;
                Some(vk::Result::SUCCESS)
            }
            _ => None,
        }
    }
}
