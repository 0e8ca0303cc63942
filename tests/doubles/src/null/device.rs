//! What the null driver says of its device, and its memory, which is real.

use crate::call::{Call, enumerate, extension};
use ash::vk::{self, MemoryPropertyFlags as Memory};
use parking_lot::Mutex;
use std::collections::HashMap;
use std::ffi::CString;
use vktape_format::api::EXTENSIONS;
use vktape_format::api::abi::{Args, Ptr, Word};
use vktape_format::api::args::*;

const HEAP_BYTES: u64 = 1 << 30;
/// What an image, or anything else but a buffer, needs.
const OTHER_BYTES: u64 = 4096;

fn properties() -> vk::PhysicalDeviceProperties {
    let limits = vk::PhysicalDeviceLimits {
        max_memory_allocation_count: u32::MAX,
        min_memory_map_alignment: 4096,
        non_coherent_atom_size: 64,
        buffer_image_granularity: 1,
        ..Default::default()
    };
    let properties = vk::PhysicalDeviceProperties::default().api_version(vk::make_api_version(0, 1, 4, 0));
    properties.limits(limits).device_name(c"vktape null driver").expect("the name is short")
}

fn memory_properties() -> vk::PhysicalDeviceMemoryProperties {
    let types = [Memory::DEVICE_LOCAL, Memory::HOST_VISIBLE | Memory::HOST_COHERENT | Memory::HOST_CACHED];
    vk::PhysicalDeviceMemoryProperties::default()
        .memory_types(&types.map(|property_flags| vk::MemoryType { property_flags, heap_index: 0 }))
        .memory_heaps(&[vk::MemoryHeap { size: HEAP_BYTES, flags: vk::MemoryHeapFlags::DEVICE_LOCAL }])
}

fn queue_family() -> vk::QueueFamilyProperties {
    let flags = vk::QueueFlags::GRAPHICS | vk::QueueFlags::COMPUTE | vk::QueueFlags::TRANSFER;
    vk::QueueFamilyProperties::default().queue_flags(flags | vk::QueueFlags::SPARSE_BINDING).queue_count(4)
}

fn requirements(size: u64) -> vk::MemoryRequirements {
    vk::MemoryRequirements { size, alignment: 64, memory_type_bits: 0b11 }
}

/// Writes an output, which lies after the sType and pNext if it is `chained`.
unsafe fn answer<T>(output: Ptr, chained: bool, value: T) {
    // SAFETY: the caller passes the output for this value.
    unsafe { output.cast::<T>().byte_add(if chained { 16 } else { 0 }).write(value) }
}

/// # Safety
/// `call` is a `vkEnumerateDeviceExtensionProperties` in progress.
pub unsafe fn all_extensions(call: Call) -> u64 {
    let given: vkEnumerateDeviceExtensionProperties = call.get();
    let all: Vec<_> =
        EXTENSIONS.iter().map(|&(name, _)| extension(&CString::new(name).expect("a name has no NUL"))).collect();
    // SAFETY: the caller's promise.
    unsafe { enumerate(&all, given.pPropertyCount, given.pProperties) }
}

#[derive(Default)]
pub struct Resources {
    buffer_sizes: Mutex<HashMap<u64, u64>>,
    /// The address and size of each allocation.
    allocations: Mutex<HashMap<u64, (u64, u64)>>,
}

impl Resources {
    /// Gives the result, if this is a command about the device or its memory.
    ///
    /// # Safety
    /// `call` is in progress, and its new handles are written.
    pub unsafe fn answer(&self, call: Call) -> Option<u64> {
        let buffer = |buffer| requirements(self.buffer_sizes.lock().get(&buffer).copied().unwrap_or(OTHER_BYTES));
        let address =
            |memory, offset: u64| self.allocations.lock().get(&memory).map_or(0, |a| a.0.wrapping_add(offset));
        let features = [vk::TRUE; size_of::<vk::PhysicalDeviceFeatures>() / 4];
        // SAFETY: each arm uses its command's pointers as the specification types them.
        unsafe {
            // Queries of one thing have its place as their last argument.
            let last = call.name.command().parameters.last()?;
            let output = || call.args.add(last.offset.into()).cast::<Ptr>().read_unaligned();
            let chained = call.name.command().name.ends_with('2');
            match call.id() {
                vkEnumerateInstanceVersion::ID => answer(output(), false, properties().api_version),
                vkEnumerateInstanceExtensionProperties::ID => {
                    let count = call.get::<vkEnumerateInstanceExtensionProperties>().pPropertyCount;
                    let names = [ash::ext::debug_utils::NAME, ash::nv::external_memory_capabilities::NAME];
                    return Some(enumerate(&names.map(extension), count, output()));
                }
                vkEnumerateDeviceExtensionProperties::ID => {
                    let count = call.get::<vkEnumerateDeviceExtensionProperties>().pPropertyCount;
                    return Some(enumerate(&[extension(ash::ext::debug_marker::NAME)], count, output()));
                }
                vkGetPhysicalDeviceProperties::ID | vkGetPhysicalDeviceProperties2::ID => {
                    answer(output(), chained, properties());
                }
                vkGetPhysicalDeviceFeatures::ID | vkGetPhysicalDeviceFeatures2::ID => {
                    answer(output(), chained, features)
                }
                vkGetPhysicalDeviceMemoryProperties::ID | vkGetPhysicalDeviceMemoryProperties2::ID => {
                    answer(output(), chained, memory_properties());
                }
                vkGetPhysicalDeviceQueueFamilyProperties::ID | vkGetPhysicalDeviceQueueFamilyProperties2::ID => {
                    let count =
                        (*call.args.cast::<vkGetPhysicalDeviceQueueFamilyProperties>()).pQueueFamilyPropertyCount;
                    if !output().is_null() && *count.get::<u32>() > 0 {
                        answer(output(), chained, queue_family());
                    }
                    *count.get_mut::<u32>() = u32::from(output().is_null() || *count.get::<u32>() > 0);
                }
                vkCreateBuffer::ID => {
                    let size = call.get::<vkCreateBuffer>().pCreateInfo.get::<vk::BufferCreateInfo>().size;
                    self.buffer_sizes.lock().insert(*output().get(), size);
                }
                vkGetBufferMemoryRequirements::ID => {
                    answer(output(), false, buffer(call.get::<vkGetBufferMemoryRequirements>().buffer));
                }
                vkGetBufferMemoryRequirements2::ID => {
                    let info = call.get::<vkGetBufferMemoryRequirements2>().pInfo;
                    answer(output(), true, buffer(*info.cast::<u64>().add(2)));
                }
                vkGetImageMemoryRequirements::ID | vkGetImageMemoryRequirements2::ID => {
                    answer(output(), chained, requirements(OTHER_BYTES));
                }
                vkAllocateMemory::ID => {
                    let info = call.get::<vkAllocateMemory>().pAllocateInfo.get::<vk::MemoryAllocateInfo>();
                    return Some(self.allocate(*output().get(), info.allocation_size).into_word());
                }
                vkFreeMemory::ID => {
                    let (address, size) = self.allocations.lock().remove(&{ call.get::<vkFreeMemory>().memory })?;
                    libc::munmap(address as _, size as usize);
                }
                vkMapMemory::ID => {
                    let vkMapMemory { memory, offset, .. } = call.get();
                    answer(output(), false, address(memory, offset));
                }
                vkMapMemory2::ID => {
                    let info = call.get::<vkMapMemory2>().pMemoryMapInfo.get::<vk::MemoryMapInfoKHR>();
                    answer(output(), false, address(vk::Handle::as_raw(info.memory), info.offset));
                }
                vkGetMemoryFdKHR::ID | vkGetSemaphoreFdKHR::ID | vkGetFenceFdKHR::ID => {
                    answer(output(), false, libc::eventfd(0, libc::EFD_CLOEXEC));
                }
                _ => return None,
            }
        }
        Some(0)
    }

    fn allocate(&self, memory: u64, size: u64) -> vk::Result {
        if !(1..=HEAP_BYTES).contains(&size) {
            return vk::Result::ERROR_OUT_OF_DEVICE_MEMORY;
        }
        let (access, kind) = (libc::PROT_READ | libc::PROT_WRITE, libc::MAP_PRIVATE | libc::MAP_ANONYMOUS);
        // SAFETY: a new mapping at an address of the kernel's choice.
        let address = unsafe { libc::mmap(std::ptr::null_mut(), size as usize, access, kind, -1, 0) };
        assert_ne!(address, libc::MAP_FAILED);
        self.allocations.lock().insert(memory, (address as u64, size));
        vk::Result::SUCCESS
    }
}
