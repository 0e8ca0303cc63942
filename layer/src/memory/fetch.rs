//! Reads memory that is slow for the host to read, by a device copy on a queue of the layer's own.

use ash::prelude::VkResult;
use ash::vk::{self, MemoryPropertyFlags as Memory, QueueFlags};
use std::ops::Range;
use std::sync::Arc;
use vktape_driver::readback::Readback;
use vktape_driver::{Editor, Gpu, Physical};
use vktape_format::api::slice;

const STAGING_BYTES: u64 = 8 << 20;

/// Whether the host reads memory of this kind without a cache.
pub fn slow_to_read(physical: &Physical, flags: Memory) -> bool {
    flags.contains(Memory::HOST_VISIBLE) && !flags.contains(Memory::HOST_CACHED) && !physical.is_software()
}

/// Nothing of the program's is ever on its queue, so it cannot wait for anything that the program has yet to do.
pub struct Fetcher {
    gpu: Arc<Gpu>,
    family: u32,
    index: u32,
    made: Option<(vk::Queue, Readback)>,
}

impl Fetcher {
    /// Below this, the host is quicker by itself.
    pub const WORTH_FROM: u64 = 2 << 10;

    /// Asks for one more queue if the device has slow memory and a queue to spare, and gives its family and index.
    ///
    /// # Safety
    /// `info` is valid.
    pub unsafe fn add_queue(
        physical: &Physical,
        info: &mut vk::DeviceCreateInfo,
        editor: &Editor,
    ) -> Option<(u32, u32)> {
        physical.memory.memory_types_as_slice().iter().find(|ty| slow_to_read(physical, ty.property_flags))?;
        // SAFETY: the caller's promise.
        let mut asked: Vec<_> = unsafe { slice(info.p_queue_create_infos, info.queue_create_info_count) }.into();
        let taken = |family| {
            asked
                .iter()
                .filter(|queues| queues.queue_family_index == family)
                .map(|queues| queues.queue_count)
                .sum::<u32>()
        };
        let can_copy = QueueFlags::GRAPHICS | QueueFlags::COMPUTE | QueueFlags::TRANSFER;
        let spare = (0..)
            .zip(&physical.families)
            .filter(|(index, has)| has.queue_flags.intersects(can_copy) && taken(*index) < has.queue_count);
        // The fewer things a family does, the less its hardware is likely to be busy.
        let (family, _) = spare
            .min_by_key(|(_, has)| ((has.queue_flags & can_copy).as_raw().count_ones(), has.queue_flags.as_raw()))?;
        if !asked.iter().any(|queues| queues.queue_family_index == family && queues.flags.is_empty()) {
            asked.push(vk::DeviceQueueCreateInfo::default().queue_family_index(family));
        }
        let queues = asked.iter_mut().find(|queues| queues.queue_family_index == family && queues.flags.is_empty())?;
        let index = queues.queue_count;
        // SAFETY: the caller's promise.
        queues.p_queue_priorities = editor.keep(&[unsafe { slice(queues.p_queue_priorities, index) }, &[1.0]].concat());
        queues.queue_count += 1;
        (info.p_queue_create_infos, info.queue_create_info_count) = (editor.keep(&asked), asked.len() as u32);
        Some((family, index))
    }

    pub fn new(gpu: &Arc<Gpu>, family: u32, index: u32) -> Self {
        Self { gpu: gpu.clone(), family, index, made: None }
    }

    /// A buffer over all of an allocation, which the caller destroys.
    ///
    /// # Safety
    /// `memory` is alive, has this size and type, and is not dedicated.
    pub unsafe fn cover(&self, memory: vk::DeviceMemory, size: u64, memory_type: u32) -> Option<(vk::Buffer, u64)> {
        let device = &self.gpu.device;
        // SAFETY: the caller's promise.
        unsafe {
            // A buffer may need more than its size, and then ends short of the allocation.
            [size, size / 256 * 256].into_iter().filter(|&length| length > 0).find_map(|length| {
                let info = vk::BufferCreateInfo::default().size(length).usage(vk::BufferUsageFlags::TRANSFER_SRC);
                let buffer = device.create_buffer(&info, None).ok()?;
                let needs = device.get_buffer_memory_requirements(buffer);
                if needs.size <= size
                    && needs.memory_type_bits >> memory_type & 1 != 0
                    && device.bind_buffer_memory(buffer, memory, 0).is_ok()
                {
                    return Some((buffer, length));
                }
                device.destroy_buffer(buffer, None);
                None
            })
        }
    }

    /// Shows the bytes of each range to `each`, with their offset.
    ///
    /// # Safety
    /// `source` is from [`Self::cover`], and has the ranges.
    pub unsafe fn fetch(
        &mut self,
        source: vk::Buffer,
        ranges: &[Range<u64>],
        mut each: impl FnMut(u64, &[u8]),
    ) -> VkResult<()> {
        let gpu = &self.gpu;
        // SAFETY: the queue was added to the device for this, and only the lock's holder uses it.
        unsafe {
            let (queue, Readback { job, buffer }) = match &mut self.made {
                Some(made) => made,
                empty => {
                    let queue = gpu.adopt(gpu.device.get_device_queue(self.family, self.index));
                    empty.insert((queue, Readback::reuse(&mut Vec::new(), gpu, self.family, STAGING_BYTES as usize)?))
                }
            };
            let pieces = |range: &Range<u64>| {
                let end = range.end;
                range
                    .clone()
                    .step_by(STAGING_BYTES as usize)
                    .map(move |start| (start, (end - start).min(STAGING_BYTES)))
            };
            let mut pieces = ranges.iter().flat_map(pieces).peekable();
            while pieces.peek().is_some() {
                let (mut regions, mut used) = (Vec::new(), 0);
                while let Some((src_offset, size)) = pieces.next_if(|(_, size)| used + size <= STAGING_BYTES) {
                    regions.push(vk::BufferCopy { src_offset, dst_offset: used, size });
                    used = (used + size).next_multiple_of(64);
                }
                job.submit(*queue, &[], &[], |commands| {
                    gpu.device.cmd_copy_buffer(commands, source, buffer.buffer, &regions)
                })?;
                job.is_done_within(u64::MAX)?;
                for region in regions {
                    each(region.src_offset, &buffer.bytes()[region.dst_offset as usize..][..region.size as usize]);
                }
            }
        }
        Ok(())
    }
}
