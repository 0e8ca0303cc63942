//! The batches of a submit, in one form for both versions of the command.

use crate::call::Call;
use ash::vk::{self, Handle};
use vktape_format::api::abi::Args;
use vktape_format::api::args::{vkQueueSubmit, vkQueueSubmit2};
use vktape_format::api::{find_in_chain, slice};

#[derive(Default)]
pub struct Batch {
    /// Semaphores with their values, which mean nothing for binary ones.
    pub waits: Vec<(u64, u64)>,
    pub command_buffers: Vec<u64>,
    pub signals: Vec<(u64, u64)>,
}

/// The batches and the fence, if `call` is a submit.
///
/// # Safety
/// `call` is in progress.
pub unsafe fn of(call: Call) -> Option<(Vec<Batch>, u64)> {
    // SAFETY: the caller's promise.
    unsafe {
        match call.id() {
            vkQueueSubmit::ID => {
                let vkQueueSubmit { submitCount, pSubmits, fence, .. } = call.get();
                Some((pSubmits.slice(submitCount).iter().map(|info| first_version(info)).collect(), fence))
            }
            vkQueueSubmit2::ID => {
                let vkQueueSubmit2 { submitCount, pSubmits, fence, .. } = call.get();
                Some((pSubmits.slice(submitCount).iter().map(|info| second_version(info)).collect(), fence))
            }
            _ => None,
        }
    }
}

unsafe fn first_version(info: &vk::SubmitInfo) -> Batch {
    let pairs = |semaphores: &[vk::Semaphore], values: &[u64]| {
        let values = values.iter().copied().chain(std::iter::repeat(0));
        semaphores.iter().map(|semaphore| semaphore.as_raw()).zip(values).collect()
    };
    // SAFETY: the info is valid.
    unsafe {
        let values = find_in_chain::<vk::TimelineSemaphoreSubmitInfo>(info.p_next).copied().unwrap_or_default();
        Batch {
            waits: pairs(
                slice(info.p_wait_semaphores, info.wait_semaphore_count),
                slice(values.p_wait_semaphore_values, values.wait_semaphore_value_count),
            ),
            command_buffers: slice(info.p_command_buffers.cast(), info.command_buffer_count).to_vec(),
            signals: pairs(
                slice(info.p_signal_semaphores, info.signal_semaphore_count),
                slice(values.p_signal_semaphore_values, values.signal_semaphore_value_count),
            ),
        }
    }
}

unsafe fn second_version(info: &vk::SubmitInfo2) -> Batch {
    let pairs = |all: &[vk::SemaphoreSubmitInfo]| all.iter().map(|one| (one.semaphore.as_raw(), one.value)).collect();
    // SAFETY: the info is valid.
    unsafe {
        let buffers = slice(info.p_command_buffer_infos, info.command_buffer_info_count);
        Batch {
            waits: pairs(slice(info.p_wait_semaphore_infos, info.wait_semaphore_info_count)),
            command_buffers: buffers.iter().map(|one| one.command_buffer.as_raw()).collect(),
            signals: pairs(slice(info.p_signal_semaphore_infos, info.signal_semaphore_info_count)),
        }
    }
}
