//! A live device, and what the replay keeps about its objects, by their live handles.

use crate::hooks::restore::Restoring;
use crate::hooks::{Allocation, Attachments, DescriptorPools, QueryPool, Swapchains};
use crate::opaque::Opaque;
use crate::portability::Port;
use crate::report::{Result, Stop};
use crate::sync::Signals;
use ash::vk::{self, Handle};
use foldhash::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};
use vktape_driver::Gpu;
use vktape_driver::addresses::Addressing;
use vktape_format::api::abi::Ptr;
use vktape_format::api::{Facts, args, find_in_chain};

pub struct Queue {
    pub handle: vk::Queue,
    pub family: u32,
    /// Whether anything has been submitted to it since it was last known to be idle.
    is_used: bool,
    /// Fences behind what had been submitted, the latest last.
    markers: Vec<vk::Fence>,
}

pub struct Device {
    pub gpu: Arc<Gpu>,
    /// Its instance, among the world's owners.
    pub instance: usize,
    pub facts: Facts,
    pub addressing: Addressing,
    pub queues: Vec<Queue>,
    pub signals: Signals,
    pub allocations: HashMap<u64, Allocation>,
    pub opaque: Opaque,
    /// For a device that is not the captured one.
    pub port: Option<Box<Port>>,
    pub swapchains: Swapchains,
    pub attachments: Attachments,
    pub descriptor_pools: DescriptorPools,
    pub query_pools: HashMap<u64, QueryPool>,
    /// The most exact way to count samples that is enabled.
    pub occlusion_control: vk::QueryControlFlags,
    pub restoring: Option<Restoring>,
}

impl Device {
    /// # Safety
    /// The device has just been made with `info`.
    pub unsafe fn new(gpu: Arc<Gpu>, instance: usize, info: &vk::DeviceCreateInfo, addressing: Addressing) -> Self {
        let queue = |(handle, family)| Queue { handle, family, is_used: false, markers: Vec::new() };
        // SAFETY: the caller's promise.
        unsafe {
            let queues = gpu.queues(info).into_iter().map(queue).collect();
            let chained = find_in_chain::<vk::PhysicalDeviceFeatures2>(info.p_next).map(|own| &own.features);
            let is_precise =
                chained.or(info.p_enabled_features.as_ref()).is_some_and(|own| own.occlusion_query_precise != 0);
            Self {
                facts: Facts::new(info, Some(gpu.memcpy_size())),
                gpu,
                instance,
                addressing,
                queues,
                signals: Signals::default(),
                allocations: HashMap::default(),
                opaque: Opaque::new(info),
                port: None,
                swapchains: Swapchains::default(),
                attachments: Attachments::default(),
                descriptor_pools: DescriptorPools::default(),
                query_pools: HashMap::default(),
                occlusion_control: if is_precise { vk::QueryControlFlags::PRECISE } else { Default::default() },
                restoring: None,
            }
        }
    }

    /// A queue that is about to be given work: the one with this handle, or else the first.
    pub fn use_queue(&mut self, handle: u64) -> Result<&Queue> {
        let index = self.queues.iter().position(|queue| queue.handle.as_raw() == handle).unwrap_or(0);
        let queue = self.queues.get_mut(index).ok_or_else(|| Stop::bad("the device has no queue"))?;
        queue.is_used = true;
        Ok(queue)
    }

    /// The queue for moving contents, and its family.
    pub fn best_queue(&self) -> Option<(vk::Queue, u32)> {
        vktape_driver::contents::best_queue(&self.gpu, self.queues.iter().map(|queue| (queue.handle, queue.family)))
    }

    /// Submits a batch without commands.
    ///
    /// # Safety
    /// No worker is using the queue, and the semaphores and the fence are in the right states.
    pub unsafe fn pass(
        &mut self,
        queue: u64,
        waits: &[vk::Semaphore],
        signals: &[vk::Semaphore],
        fence: vk::Fence,
    ) -> Result<()> {
        let (queue, stages) = (self.use_queue(queue)?.handle, vec![vk::PipelineStageFlags::ALL_COMMANDS; waits.len()]);
        let batch =
            vk::SubmitInfo::default().wait_semaphores(waits).wait_dst_stage_mask(&stages).signal_semaphores(signals);
        // SAFETY: the caller's promise.
        Ok(unsafe { self.gpu.device.queue_submit(queue, &[batch], fence) }?)
    }

    /// Signals a timeline semaphore from the host.
    ///
    /// # Safety
    /// It is alive and below the value, and no pending signal is.
    pub unsafe fn signal(&mut self, semaphore: u64, value: u64) -> Result<()> {
        self.signals.signal_now(semaphore, value);
        let info = vk::SemaphoreSignalInfo::default().semaphore(vk::Semaphore::from_raw(semaphore)).value(value);
        let signal = args::vkSignalSemaphore { device: self.gpu.handle(), pSignalInfo: Ptr::to(&info) };
        // SAFETY: the caller's promise.
        Ok(unsafe { self.gpu.functions.run(signal) }?)
    }

    /// For a device that the program has waited for.
    pub fn note_idle(&mut self) {
        self.queues.iter_mut().for_each(|queue| queue.is_used = false);
        self.signals.note_idle();
    }

    /// Waits for all submitted work, but not for long if some of it waits for the host. Says whether it is done.
    ///
    /// # Safety
    /// No worker is using a queue.
    pub unsafe fn catch_up(&mut self) -> Result<bool> {
        const PATIENCE: Duration = Duration::from_millis(200);
        let time = if self.signals.is_gated() { PATIENCE } else { Duration::MAX };
        // SAFETY: the caller's promise.
        unsafe { self.is_idle_within(time) }
    }

    /// # Safety
    /// No worker is using a queue.
    pub unsafe fn is_idle_within(&mut self, time: Duration) -> Result<bool> {
        let (device, start) = (&self.gpu.device, Instant::now());
        // SAFETY: the caller's promise, and the fences are the replayer's own.
        unsafe {
            for queue in self.queues.iter_mut().filter(|queue| queue.is_used) {
                let marker = device.create_fence(&vk::FenceCreateInfo::default(), None)?;
                queue.markers.push(marker);
                queue.is_used = false;
                device.queue_submit(queue.handle, &[], marker)?;
            }
            for queue in self.queues.iter_mut().filter(|queue| !queue.markers.is_empty()) {
                let left = u64::try_from(time.saturating_sub(start.elapsed()).as_nanos()).unwrap_or(u64::MAX);
                match device.wait_for_fences(&queue.markers, true, left) {
                    Err(vk::Result::TIMEOUT) => return Ok(false),
                    outcome => outcome?,
                }
                queue.markers.drain(..).for_each(|marker| device.destroy_fence(marker, None));
            }
        }
        self.signals.note_idle();
        Ok(true)
    }
}
