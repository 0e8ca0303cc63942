//! The three kinds of queue submission in one form.

use ash::vk::{self, Handle, PipelineStageFlags2 as Stage};
use std::ffi::c_void;
use vktape_format::api::abi::Args;
use vktape_format::api::{args, find_in_chain, slice};

/// A wait or a signal. The value means nothing for a binary semaphore.
#[derive(Clone, Copy, Debug)]
pub struct SemaphoreUse {
    pub semaphore: u64,
    pub value: u64,
    /// Whether it covers every stage of the work.
    pub is_whole: bool,
}

#[derive(Default)]
pub struct Batch {
    pub waits: Vec<SemaphoreUse>,
    pub command_buffers: Vec<u64>,
    pub signals: Vec<SemaphoreUse>,
    /// Whether it carries a mark of `VK_EXT_frame_boundary` that ends a frame.
    pub ends_frame: bool,
}

pub struct Submit {
    pub queue: u64,
    pub fence: u64,
    pub batches: Vec<Batch>,
    pub is_sparse: bool,
}

/// The family and the handle of the queue that a call has fetched.
///
/// # Safety
/// `call` points at the arguments of `command`, vkGetDeviceQueue or vkGetDeviceQueue2, which has returned.
pub unsafe fn fetched_queue(command: u16, call: *const u8) -> (u32, u64) {
    // SAFETY: the caller's promise.
    unsafe {
        if command == args::vkGetDeviceQueue::ID {
            let given: args::vkGetDeviceQueue = *call.cast();
            return (given.queueFamilyIndex, *given.pQueue.get());
        }
        let given: args::vkGetDeviceQueue2 = *call.cast();
        (given.pQueueInfo.get::<vk::DeviceQueueInfo2>().queue_family_index, *given.pQueue.get())
    }
}

unsafe fn ends_frame(chain: *const c_void) -> bool {
    // SAFETY: the chain is valid.
    let mark = unsafe { find_in_chain::<vk::FrameBoundaryEXT>(chain) };
    mark.is_some_and(|mark| mark.flags.contains(vk::FrameBoundaryFlagsEXT::FRAME_END))
}

/// For the older structs, whose timeline values are in a chained one.
unsafe fn with_chained_values(chain: *const c_void, waits: &[vk::Semaphore], signals: &[vk::Semaphore]) -> Batch {
    let uses = |semaphores: &[vk::Semaphore], values: &[u64]| {
        let values = values.iter().copied().chain(std::iter::repeat(0));
        semaphores
            .iter()
            .zip(values)
            .map(|(one, value)| SemaphoreUse { semaphore: one.as_raw(), value, is_whole: true })
            .collect()
    };
    // SAFETY: the chain is valid.
    unsafe {
        let values = find_in_chain::<vk::TimelineSemaphoreSubmitInfo>(chain).copied().unwrap_or_default();
        Batch {
            waits: uses(waits, slice(values.p_wait_semaphore_values, values.wait_semaphore_value_count)),
            command_buffers: Vec::new(),
            signals: uses(signals, slice(values.p_signal_semaphore_values, values.signal_semaphore_value_count)),
            ends_frame: ends_frame(chain),
        }
    }
}

impl Submit {
    /// # Safety
    /// `call` points at valid arguments of `command`: vkQueueSubmit, vkQueueSubmit2 or vkQueueBindSparse.
    pub unsafe fn of(command: u16, call: *const u8) -> Self {
        // SAFETY: the caller's promise. The three commands' arguments are laid out alike.
        unsafe {
            let args::vkQueueSubmit { queue, submitCount: count, fence, pSubmits: infos } = *call.cast();
            macro_rules! older {
                ($info:expr) => {
                    with_chained_values(
                        $info.p_next,
                        slice($info.p_wait_semaphores, $info.wait_semaphore_count),
                        slice($info.p_signal_semaphores, $info.signal_semaphore_count),
                    )
                };
            }
            let first = |info: &vk::SubmitInfo| Batch {
                command_buffers: slice(info.p_command_buffers.cast(), info.command_buffer_count).into(),
                ..older!(info)
            };
            let one = |info: &vk::SemaphoreSubmitInfo| SemaphoreUse {
                semaphore: info.semaphore.as_raw(),
                value: info.value,
                is_whole: info.stage_mask.intersects(Stage::ALL_COMMANDS | Stage::BOTTOM_OF_PIPE),
            };
            let second = |info: &vk::SubmitInfo2| Batch {
                waits: slice(info.p_wait_semaphore_infos, info.wait_semaphore_info_count).iter().map(one).collect(),
                command_buffers: (slice(info.p_command_buffer_infos, info.command_buffer_info_count).iter())
                    .map(|info| info.command_buffer.as_raw())
                    .collect(),
                signals: slice(info.p_signal_semaphore_infos, info.signal_semaphore_info_count)
                    .iter()
                    .map(one)
                    .collect(),
                ends_frame: ends_frame(info.p_next),
            };
            let batches = match command {
                args::vkQueueSubmit::ID => infos.slice(count).iter().map(first).collect(),
                args::vkQueueSubmit2::ID => infos.slice(count).iter().map(second).collect(),
                _ => infos.slice::<vk::BindSparseInfo>(count).iter().map(|info| older!(info)).collect(),
            };
            Self { queue, fence, batches, is_sparse: command == args::vkQueueBindSparse::ID }
        }
    }

    pub fn command_buffers(&self) -> impl Iterator<Item = u64> {
        self.batches.iter().flat_map(|batch| &batch.command_buffers).copied()
    }
}
