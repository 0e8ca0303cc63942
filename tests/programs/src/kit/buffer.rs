//! Buffers and their memory.

use super::{BYTES, Gpu, WORDS};
use ash::vk::{self, BufferUsageFlags as Usage, MemoryPropertyFlags as Memory};

#[derive(Clone, Copy)]
pub struct Buffer {
    pub handle: vk::Buffer,
    pub memory: vk::DeviceMemory,
    /// Null unless it is mapped.
    pub words: *mut u32,
    pub is_coherent: bool,
}

// SAFETY: the programs' threads keep to their own parts of a mapping.
unsafe impl Send for Buffer {}
// SAFETY: as above.
unsafe impl Sync for Buffer {}

impl Buffer {
    pub fn info<'a>(size: u64) -> vk::BufferCreateInfo<'a> {
        let usage = Usage::TRANSFER_SRC | Usage::TRANSFER_DST | Usage::STORAGE_BUFFER | Usage::UNIFORM_TEXEL_BUFFER;
        vk::BufferCreateInfo::default().size(size).usage(usage)
    }

    pub fn whole(self) -> vk::DescriptorBufferInfo {
        vk::DescriptorBufferInfo { buffer: self.handle, offset: 0, range: vk::WHOLE_SIZE }
    }

    /// A view of its words.
    pub unsafe fn texels(self, gpu: &Gpu) -> vk::BufferView {
        let info = vk::BufferViewCreateInfo::default().buffer(self.handle).format(vk::Format::R32_UINT).range(BYTES);
        gpu.own(gpu.create_buffer_view(&info, None))
    }

    fn range(self) -> [vk::MappedMemoryRange<'static>; 1] {
        [vk::MappedMemoryRange::default().memory(self.memory).size(vk::WHOLE_SIZE)]
    }

    /// Does nothing where the memory is coherent.
    pub unsafe fn flush(self, gpu: &Gpu) {
        if !self.is_coherent {
            gpu.flush_mapped_memory_ranges(&self.range()).unwrap();
        }
    }

    /// Writes from the word at index `first` on.
    pub unsafe fn write(self, gpu: &Gpu, first: usize, words: &[u32]) {
        self.words.add(first).copy_from(words.as_ptr(), words.len());
        self.flush(gpu);
    }

    pub unsafe fn read(self, gpu: &Gpu) -> Vec<u32> {
        if !self.is_coherent {
            gpu.invalidate_mapped_memory_ranges(&self.range()).unwrap();
        }
        std::slice::from_raw_parts(self.words, WORDS).to_vec()
    }

    pub unsafe fn map(self, gpu: &Gpu) -> Self {
        Self { words: gpu.map_memory(self.memory, 0, vk::WHOLE_SIZE, Default::default()).unwrap().cast(), ..self }
    }

    pub unsafe fn free(self, gpu: &Gpu) {
        gpu.destroy(self.handle);
        gpu.destroy(self.memory);
    }
}

impl Gpu {
    /// The memory types among `allowed` that have these properties.
    pub fn memory_types(&self, allowed: u32, wanted: Memory) -> Vec<u32> {
        let has = |index: u32| self.memory.memory_types[index as usize].property_flags.contains(wanted);
        (0..self.memory.memory_type_count).filter(|&index| allowed >> index & 1 == 1 && has(index)).collect()
    }

    pub fn host_memory_types(&self) -> Vec<u32> {
        self.memory_types(!0, Memory::HOST_VISIBLE)
    }

    /// Binds a buffer to an allocation made from `info`, which needs no size unless it is a special one.
    pub unsafe fn back(&self, handle: vk::Buffer, info: vk::MemoryAllocateInfo) -> Buffer {
        let size = info.allocation_size.max(self.get_buffer_memory_requirements(handle).size);
        let memory = self.own(self.allocate_memory(&info.allocation_size(size), None));
        self.bind_buffer_memory(handle, memory, 0).unwrap();
        let is_coherent = self.memory_types(!0, Memory::HOST_COHERENT).contains(&info.memory_type_index);
        Buffer { handle, memory, words: std::ptr::null_mut(), is_coherent }
    }

    /// An unmapped buffer in this type of memory.
    pub unsafe fn buffer_in(&self, memory_type: u32, size: u64) -> Buffer {
        let handle = self.own(self.create_buffer(&Buffer::info(size), None));
        self.back(handle, vk::MemoryAllocateInfo::default().memory_type_index(memory_type))
    }

    /// An unmapped buffer that has a device address.
    pub unsafe fn addressable_in(&self, memory_type: u32) -> Buffer {
        let info = Buffer::info(BYTES);
        let handle = self.own(self.create_buffer(&info.usage(info.usage | Usage::SHADER_DEVICE_ADDRESS), None));
        let mut flags = vk::MemoryAllocateFlagsInfo::default().flags(vk::MemoryAllocateFlags::DEVICE_ADDRESS);
        self.back(handle, vk::MemoryAllocateInfo::default().memory_type_index(memory_type).push_next(&mut flags))
    }

    /// A buffer that the host never maps.
    pub unsafe fn local(&self) -> Buffer {
        self.buffer_in(self.memory_types(!0, Memory::DEVICE_LOCAL)[0], BYTES)
    }

    pub unsafe fn mapped_in(&self, memory_type: u32) -> Buffer {
        self.buffer_in(memory_type, BYTES).map(self)
    }

    /// A coherent, mapped buffer that starts with these words.
    pub unsafe fn upload(&self, words: &[u32]) -> Buffer {
        let buffer = self.mapped_in(self.memory_types(!0, Memory::HOST_VISIBLE | Memory::HOST_COHERENT)[0]);
        buffer.write(self, 0, words);
        buffer
    }
}
