//! A device as the tool itself uses it, and the objects that the tool makes on it.

use crate::{Functions, Physical};
use ash::prelude::VkResult;
use ash::vk::{self, Handle, MemoryPropertyFlags as Memory};
use std::ffi::c_void;
use std::sync::Arc;
use vktape_format::api::abi::Ptr;
use vktape_format::api::{MemcpySize, args, slice};

/// Makes a queue or command buffer that a layer got for itself usable by the layers below.
pub type SetLoaderData = unsafe extern "system" fn(vk::Device, *mut c_void) -> vk::Result;

/// Whoever destroys the device first drops every [`HostBuffer`] and [`Job`] of it.
pub struct Gpu {
    pub physical: Physical,
    pub device: ash::Device,
    pub functions: Functions,
    pub set_loader_data: Option<SetLoaderData>,
}

impl Gpu {
    pub fn handle(&self) -> u64 {
        self.device.handle().as_raw()
    }

    /// # Safety
    /// `object` is a queue or command buffer of this device that the tool has just got.
    pub unsafe fn adopt<T: Handle + Copy>(&self, object: T) -> T {
        if let Some(set_loader_data) = self.set_loader_data {
            // SAFETY: the caller's promise.
            let _ = unsafe { set_loader_data(self.device.handle(), object.as_raw() as *mut c_void) };
        }
        object
    }

    /// Each queue that the program asked for, with its family.
    ///
    /// # Safety
    /// The device was made with at least the queues of `info`.
    pub unsafe fn queues(&self, info: &vk::DeviceCreateInfo) -> Vec<(vk::Queue, u32)> {
        // SAFETY: the caller's promise.
        unsafe {
            let get = |asked: &vk::DeviceQueueCreateInfo, index| {
                let family = asked.queue_family_index;
                let which = vk::DeviceQueueInfo2::default().flags(asked.flags).queue_family_index(family);
                let queue = match asked.flags.is_empty() {
                    true => self.device.get_device_queue(family, index),
                    false => self.device.get_device_queue2(&which.queue_index(index)),
                };
                (self.adopt(queue), family)
            };
            let asked = slice(info.p_queue_create_infos, info.queue_create_info_count).iter();
            asked.flat_map(|asked| (0..asked.queue_count).map(move |index| get(asked, index))).collect()
        }
    }

    /// # Safety
    /// `memory` is host-visible and not mapped.
    pub unsafe fn map(&self, memory: vk::DeviceMemory) -> VkResult<*mut u8> {
        // SAFETY: the caller's promise.
        unsafe {
            self.device.map_memory(memory, 0, vk::WHOLE_SIZE, vk::MemoryMapFlags::empty()).map(<*mut c_void>::cast)
        }
    }

    /// Makes host writes to the mapped `memory` visible, for a type that needs it.
    ///
    /// # Safety
    /// All of `memory` is mapped.
    pub unsafe fn flush(&self, memory: vk::DeviceMemory, flags: Memory) {
        if !flags.contains(Memory::HOST_COHERENT) {
            let all = vk::MappedMemoryRange::default().memory(memory).size(vk::WHOLE_SIZE);
            // SAFETY: the caller's promise.
            let _ = unsafe { self.device.flush_mapped_memory_ranges(&[all]) };
        }
    }

    /// Makes device writes to the mapped `memory` visible, for a type that needs it.
    ///
    /// # Safety
    /// All of `memory` is mapped.
    pub unsafe fn invalidate(&self, memory: vk::DeviceMemory, flags: Memory) {
        if !flags.contains(Memory::HOST_COHERENT) {
            let all = vk::MappedMemoryRange::default().memory(memory).size(vk::WHOLE_SIZE);
            // SAFETY: the caller's promise.
            let _ = unsafe { self.device.invalidate_mapped_memory_ranges(&[all]) };
        }
    }

    /// What [`vktape_format::api::Facts`] asks in order to size a host image copy.
    pub fn memcpy_size(self: &Arc<Self>) -> MemcpySize {
        let gpu = self.clone();
        Box::new(move |image, image_subresource| {
            let part = vk::ImageSubresource2KHR { image_subresource, ..Default::default() };
            let mut size = vk::SubresourceHostMemcpySizeEXT::default();
            let mut layout = vk::SubresourceLayout2KHR::default().push_next(&mut size);
            let (part, layout) = (Ptr::to(&part), Ptr::to(&raw mut layout));
            let ask = args::vkGetImageSubresourceLayout2 {
                device: gpu.handle(),
                image: image.as_raw(),
                pSubresource: part,
                pLayout: layout,
            };
            // SAFETY: the facts ask only about live images.
            unsafe { gpu.functions.call(ask) };
            size.size
        })
    }

    /// Zeroes a new allocation if it is host-visible, so that capture and replay start from the same bytes.
    ///
    /// # Safety
    /// `memory` has just been allocated with `info`, and nothing else uses it yet.
    pub unsafe fn clear(&self, memory: vk::DeviceMemory, info: &vk::MemoryAllocateInfo) -> VkResult<()> {
        let flags = self.physical.memory_flags(info.memory_type_index);
        if flags.contains(Memory::HOST_VISIBLE) {
            // SAFETY: the caller's promise.
            unsafe {
                vktape_format::memory::clear(
                    self.map(memory)?,
                    info.allocation_size as usize,
                    self.physical.is_software(),
                );
                self.flush(memory, flags);
                self.device.unmap_memory(memory);
            }
        }
        Ok(())
    }
}

/// A mapped buffer that the host reads quickly.
pub struct HostBuffer {
    gpu: Arc<Gpu>,
    pub buffer: vk::Buffer,
    memory: vk::DeviceMemory,
    address: usize,
    pub size: usize,
}

impl HostBuffer {
    pub fn new(gpu: &Arc<Gpu>, size: usize) -> VkResult<Self> {
        use vk::BufferUsageFlags as Usage;
        let usage = Usage::TRANSFER_SRC | Usage::TRANSFER_DST | Usage::STORAGE_BUFFER;
        let info = vk::BufferCreateInfo::default().size(size as u64).usage(usage);
        // SAFETY: the device is alive, and `own` destroys whatever has been made when a step fails.
        unsafe {
            let buffer = gpu.device.create_buffer(&info, None)?;
            let mut own = Self { gpu: gpu.clone(), buffer, memory: vk::DeviceMemory::null(), address: 0, size };
            let needs = gpu.device.get_buffer_memory_requirements(buffer);
            let with = |flags| {
                gpu.physical.memory_type(needs.memory_type_bits, Memory::HOST_VISIBLE | Memory::HOST_COHERENT | flags)
            };
            let index =
                with(Memory::HOST_CACHED).or(with(Memory::empty())).ok_or(vk::Result::ERROR_FEATURE_NOT_PRESENT)?;
            let allocation = vk::MemoryAllocateInfo::default().allocation_size(needs.size).memory_type_index(index);
            own.memory = gpu.device.allocate_memory(&allocation, None)?;
            gpu.device.bind_buffer_memory(buffer, own.memory, 0)?;
            own.address = gpu.map(own.memory)? as usize;
            Ok(own)
        }
    }

    pub fn pointer(&self) -> *mut u8 {
        self.address as *mut u8
    }

    /// What the device has written so far.
    pub fn bytes(&self) -> &[u8] {
        // SAFETY: the mapping has this size and lasts as long as `self`.
        unsafe { std::slice::from_raw_parts(self.pointer(), self.size) }
    }
}

impl Drop for HostBuffer {
    fn drop(&mut self) {
        // SAFETY: the objects are this one's own.
        unsafe {
            self.gpu.device.destroy_buffer(self.buffer, None);
            self.gpu.device.free_memory(self.memory, None);
        }
    }
}

/// A command buffer and its fence, for work of the tool's own.
pub struct Job {
    gpu: Arc<Gpu>,
    pub family: u32,
    pool: vk::CommandPool,
    commands: vk::CommandBuffer,
    fence: vk::Fence,
    is_submitted: bool,
}

impl Job {
    pub fn new(gpu: &Arc<Gpu>, family: u32) -> VkResult<Self> {
        // SAFETY: the device is alive, and `job` destroys whatever has been made when a step fails.
        unsafe {
            let pool = gpu
                .device
                .create_command_pool(&vk::CommandPoolCreateInfo::default().queue_family_index(family), None)?;
            let (commands, fence) = (vk::CommandBuffer::null(), vk::Fence::null());
            let mut job = Self { gpu: gpu.clone(), family, pool, commands, fence, is_submitted: false };
            let one = vk::CommandBufferAllocateInfo::default().command_pool(pool).command_buffer_count(1);
            job.commands = gpu.adopt(gpu.device.allocate_command_buffers(&one)?[0]);
            job.fence = gpu.device.create_fence(&vk::FenceCreateInfo::default(), None)?;
            Ok(job)
        }
    }

    /// Records with `record` and submits. Earlier work on the queue comes first, and the host can read the results.
    ///
    /// # Safety
    /// The job is done, the caller has the use of `queue`, and `record` records valid commands.
    pub unsafe fn submit(
        &mut self,
        queue: vk::Queue,
        waits: &[vk::Semaphore],
        signals: &[vk::Semaphore],
        record: impl FnOnce(vk::CommandBuffer),
    ) -> VkResult<()> {
        let (device, commands) = (&self.gpu.device, [self.commands]);
        let stages = vec![vk::PipelineStageFlags::ALL_COMMANDS; waits.len()];
        let batch = vk::SubmitInfo::default().wait_semaphores(waits).wait_dst_stage_mask(&stages);
        // SAFETY: the caller's promise.
        unsafe {
            self.is_submitted = false;
            device.reset_fences(&[self.fence])?;
            device.reset_command_pool(self.pool, vk::CommandPoolResetFlags::empty())?;
            device.begin_command_buffer(self.commands, &vk::CommandBufferBeginInfo::default())?;
            crate::readback::full_barrier(device, self.commands);
            record(self.commands);
            crate::readback::full_barrier(device, self.commands);
            device.end_command_buffer(self.commands)?;
            device.queue_submit(queue, &[batch.command_buffers(&commands).signal_semaphores(signals)], self.fence)?;
        }
        self.is_submitted = true;
        Ok(())
    }

    /// Whether the work is done within this many nanoseconds.
    pub fn is_done_within(&self, timeout: u64) -> VkResult<bool> {
        // SAFETY: the fence is this one's own.
        match self.is_submitted.then(|| unsafe { self.gpu.device.wait_for_fences(&[self.fence], true, timeout) }) {
            Some(Err(vk::Result::TIMEOUT)) => Ok(false),
            Some(Err(error)) => Err(error),
            _ => Ok(true),
        }
    }
}

impl Drop for Job {
    fn drop(&mut self) {
        // SAFETY: the objects are this one's own.
        unsafe {
            self.gpu.device.destroy_fence(self.fence, None);
            self.gpu.device.destroy_command_pool(self.pool, None);
        }
    }
}
