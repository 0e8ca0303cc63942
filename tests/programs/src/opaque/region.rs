//! Parts of buffers that have device addresses.

use crate::kit::*;
use ash::vk::{self, BufferUsageFlags as Usage, MemoryPropertyFlags as Memory};

pub const HOST: Memory = Memory::from_raw(Memory::HOST_VISIBLE.as_raw() | Memory::HOST_COHERENT.as_raw());
pub const LOCAL: Memory = Memory::DEVICE_LOCAL;

#[derive(Clone, Copy)]
pub struct Region {
    pub buffer: Buffer,
    /// In the buffer.
    pub offset: u64,
    pub address: u64,
    pub size: u64,
}

impl Region {
    pub fn info<'a>(usage: Usage, size: u64) -> vk::BufferCreateInfo<'a> {
        let always = Usage::SHADER_DEVICE_ADDRESS | Usage::TRANSFER_SRC | Usage::TRANSFER_DST;
        vk::BufferCreateInfo::default().size(size).usage(usage | always)
    }

    /// The first `size` bytes of a buffer that is bound.
    pub unsafe fn of(gpu: &Gpu, buffer: Buffer, size: u64) -> Self {
        let address = gpu.get_buffer_device_address(&vk::BufferDeviceAddressInfo::default().buffer(buffer.handle));
        Self { buffer, offset: 0, address, size }
    }

    /// A new buffer in one of the `allowed` memory types. It is mapped if `wanted` is [`HOST`].
    pub unsafe fn create(gpu: &Gpu, info: &vk::BufferCreateInfo, allowed: u32, wanted: Memory) -> Self {
        let handle = gpu.own(gpu.create_buffer(info, None));
        let allowed = allowed & gpu.get_buffer_memory_requirements(handle).memory_type_bits;
        let buffer = gpu.back(handle, allocation(gpu, allowed, wanted));
        Self::of(gpu, if wanted == HOST { buffer.map(gpu) } else { buffer }, info.size)
    }

    /// A picture's worth of words.
    pub unsafe fn words(gpu: &Gpu, wanted: Memory) -> Self {
        Self::create(gpu, &Self::info(Usage::STORAGE_BUFFER | Usage::UNIFORM_TEXEL_BUFFER, BYTES), !0, wanted)
    }

    pub unsafe fn holding(gpu: &Gpu, words: &[u32]) -> Self {
        let own = Self::words(gpu, HOST);
        own.write(words);
        own
    }

    /// It never starts where its buffer does, so that nothing can rely on that.
    pub unsafe fn aligned(gpu: &Gpu, usage: Usage, size: u64, alignment: u64, wanted: Memory) -> Self {
        let alignment = alignment.max(4);
        Self::create(gpu, &Self::info(usage, size + alignment), !0, wanted).align(alignment)
    }

    /// Gives up `alignment` bytes, at least one of them at the start.
    pub fn align(self, alignment: u64) -> Self {
        self.part(alignment - self.address % alignment, self.size - alignment)
    }

    pub fn part(self, offset: u64, size: u64) -> Self {
        assert!(offset + size <= self.size);
        Self { offset: self.offset + offset, address: self.address + offset, size, ..self }
    }

    pub unsafe fn host(self) -> *mut u8 {
        assert!(!self.buffer.words.is_null());
        self.buffer.words.cast::<u8>().add(self.offset as usize)
    }

    pub unsafe fn write<T>(self, values: &[T]) {
        assert!(size_of_val(values) as u64 <= self.size);
        self.host().copy_from(values.as_ptr().cast(), size_of_val(values));
    }
}

/// How to allocate memory that has an address. It lacks the size.
pub fn allocation(gpu: &Gpu, allowed: u32, wanted: Memory) -> vk::MemoryAllocateInfo<'static> {
    let memory_type = *gpu.memory_types(allowed, wanted).first().unwrap_or_else(|| unsupported(wanted));
    let flags = leak(vk::MemoryAllocateFlagsInfo::default().flags(vk::MemoryAllocateFlags::DEVICE_ADDRESS));
    vk::MemoryAllocateInfo::default().memory_type_index(memory_type).push_next(flags)
}
