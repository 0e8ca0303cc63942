//! The program's devices, as a snapshot reads them.

use crate::dispatch::{self, Device, Owner};
use crate::memory::MappedMemory;
use crate::threads::Log;
use ash::prelude::VkResult;
use ash::vk::{self, ObjectType};
use parking_lot::MutexGuard;
use std::sync::Arc;
use std::time::Duration;
use vktape_driver::Gpu;
use vktape_driver::contents::best_queue;
use vktape_driver::snapshot::Devices;

/// How long to wait for work that nothing is known to hold up, and for work that another process may.
const PATIENCE: Duration = Duration::from_secs(60);
const PATIENCE_WITH_OTHERS: Duration = Duration::from_secs(2);

/// # Safety
/// The devices are alive, and the gate is closed so that they stay so.
pub unsafe fn of<'a>(handles: &[u64]) -> Vec<&'a Device> {
    // SAFETY: the caller's promise.
    let owners = handles.iter().filter_map(|&handle| unsafe { dispatch::owner(handle) });
    owners.filter_map(|owner| if let Owner::Device(device) = owner { Some(device) } else { None }).collect()
}

/// Waits for all submitted work, and notes the checksums of the frames that it has drawn.
///
/// # Safety
/// No other thread is using a queue.
pub unsafe fn idle(device: &Device, log: &mut Log) -> VkResult<()> {
    let patience = if device.memory.lock().shares_semaphores { PATIENCE_WITH_OTHERS } else { PATIENCE };
    let driver = &device.gpu.device;
    for &(queue, _) in &device.queues {
        // SAFETY: the caller's promise. A fence that is still in use is left alive.
        unsafe {
            let marker = driver.create_fence(&vk::FenceCreateInfo::default(), None)?;
            driver.queue_submit(queue, &[], marker)?;
            driver.wait_for_fences(&[marker], true, patience.as_nanos() as u64)?;
            driver.destroy_fence(marker, None);
        }
    }
    device.frames.iter().for_each(|frames| frames.lock().harvest(log));
    Ok(())
}

/// Idle devices, whose mapped memory nothing else touches meanwhile.
pub struct Held<'a>(Vec<(&'a Device, MutexGuard<'a, MappedMemory>)>);

impl<'a> Held<'a> {
    pub fn new(devices: &[&'a Device]) -> Self {
        Self(devices.iter().map(|&device| (device, device.memory.lock())).collect())
    }

    fn find(&self, handle: u64) -> Option<&(&'a Device, MutexGuard<'a, MappedMemory>)> {
        self.0.iter().find(|own| own.0.gpu.handle() == handle)
    }
}

impl Devices for Held<'_> {
    fn device(&mut self, device: u64) -> Option<(Arc<Gpu>, (vk::Queue, u32))> {
        let (device, _) = self.find(device)?;
        Some((device.gpu.clone(), best_queue(&device.gpu, device.queues.iter().copied())?))
    }

    fn live(&self, _: u64, _: ObjectType, handle: u64) -> u64 {
        handle
    }

    fn shows_device_writes(&self, device: u64, memory: u64) -> bool {
        self.find(device).is_some_and(|own| own.1.is_quick_to_read(memory))
    }

    fn read_memory(&mut self, device: u64, memory: u64, offset: u64, bytes: &mut [u8]) -> VkResult<()> {
        self.find(device).map_or(Ok(()), |own| own.1.read(memory, offset, bytes))
    }

    /// The specification does not allow it, and on a GPU the display may be using the image.
    fn can_read_presented(&self, gpu: &Gpu) -> bool {
        gpu.physical.is_software()
    }
}
