//! Ways in which a replay may find other opaque values than its capture had.
//!
//! | Effect | The driver |
//! |---|---|
//! | `reverse-pipelines` | Makes the ray tracing pipelines of one call from the last to the first. |
//! | `extra-pipeline` | Makes and destroys a ray tracing pipeline of its own before each call that makes some. |
//! | `occupy=ADDRESS` | Has the first page of the file `occupant` mapped there, shared, so that a write shows in it. |

use super::ORDERS;
use super::next::Next;
use crate::call::Call;
use ash::vk;
use std::os::fd::AsRawFd;
use std::sync::Once;
use vktape_format::api::abi::{Args, Ptr, Word};
use vktape_format::api::args::{vkCreateRayTracingPipelinesKHR, vkDestroyPipeline};
use vktape_format::memory::page_size;

pub const EFFECTS: [&str; 3] = ["reverse-pipelines", "extra-pipeline", "occupy"];

/// Gives the result, unless the call is simply to be passed on.
///
/// # Safety
/// `call` is in progress.
pub unsafe fn answer(next: &Next, call: Call) -> Option<u64> {
    static FIRST_CALL: Once = Once::new();
    FIRST_CALL.call_once(occupy);
    if call.id() != vkCreateRayTracingPipelinesKHR::ID {
        return None;
    }
    let own: vkCreateRayTracingPipelinesKHR = call.get();
    // SAFETY: each call below is a part of the one in progress, or destroys what such a part made.
    unsafe {
        let create = |index, made: *mut u64| {
            let info = own.pCreateInfos.cast::<vk::RayTracingPipelineCreateInfoKHR>().add(index);
            let (pCreateInfos, pPipelines) = (Ptr::to(info), Ptr::to(made));
            next.call(vkCreateRayTracingPipelinesKHR { createInfoCount: 1, pCreateInfos, pPipelines, ..own })
        };
        if ORDERS.setting("extra-pipeline").is_some() {
            let mut pipeline = 0;
            _ = create(0, &raw mut pipeline);
            _ = next.call(vkDestroyPipeline { device: own.device, pipeline, pAllocator: own.pAllocator });
        }
        ORDERS.setting("reverse-pipelines")?;
        let backwards = (0..own.createInfoCount as usize).rev();
        let results = backwards.map(|index| create(index, own.pPipelines.cast::<u64>().add(index)));
        results.min().map(Word::into_word)
    }
}

fn occupy() {
    let Some(address) = ORDERS.setting("occupy") else { return };
    let page = (address as usize / page_size() * page_size()) as *mut libc::c_void;
    let file = std::fs::File::options().read(true).write(true).open("occupant").expect("the test has made it");
    let (access, kind) = (libc::PROT_READ | libc::PROT_WRITE, libc::MAP_SHARED | libc::MAP_FIXED_NOREPLACE);
    // SAFETY: this kind of mapping replaces nothing.
    assert_eq!(unsafe { libc::mmap(page, page_size(), access, kind, file.as_raw_fd(), 0) }, page);
}
