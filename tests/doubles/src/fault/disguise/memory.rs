//! Memory types and requirements. The real driver has one type, which will do for all.

use super::{filled, require, setting};
use crate::call::Call;
use crate::fault::next::Next;
use ash::vk::{self, Handle, MemoryPropertyFlags as Flags};
use parking_lot::Mutex;
use std::collections::HashMap;
use std::ops::Range;
use vktape_format::api::abi::{Args, Ptr, Word};
use vktape_format::api::args::*;
use vktape_format::api::find_in_chain;

#[derive(Default)]
pub struct State(Mutex<Objects>);

#[derive(Default)]
struct Objects {
    /// The type and the size of each allocation.
    allocations: HashMap<u64, (u32, u64)>,
    resources: HashMap<u64, Resource>,
}

#[derive(Default)]
struct Resource {
    is_image: bool,
    is_optimal: bool,
    needs: vk::MemoryRequirements,
    bound: Option<(u64, Range<u64>)>,
}

impl Objects {
    fn add(&mut self, handle: u64, mut own: Resource) {
        let needs = &mut own.needs;
        needs.alignment = setting("alignment").unwrap_or(needs.alignment);
        needs.size += setting("image-padding").filter(|_| own.is_image).unwrap_or(0);
        if setting("other-memory").is_some() {
            needs.memory_type_bits = if own.is_optimal { 0b1 } else { 0b1111 };
        }
        self.resources.insert(handle, own);
    }

    fn bind(&mut self, handle: u64, memory: u64, offset: u64) {
        let (Some(own), Some(&(memory_type, size))) = (self.resources.get(&handle), self.allocations.get(&memory))
        else {
            return;
        };
        let place = offset..offset + own.needs.size;
        require(own.needs.memory_type_bits >> memory_type & 1 == 1, "a resource is bound to the wrong type");
        require(offset.is_multiple_of(own.needs.alignment), "a resource is not aligned");
        require(place.end <= size, "a resource reaches beyond its allocation");
        for other in self.resources.values().filter(|other| other.is_image || own.is_image) {
            // The tests' images alias only what starts where they do.
            let Some((_, theirs)) = other.bound.as_ref().filter(|bound| bound.0 == memory && bound.1.start != offset)
            else {
                continue;
            };
            let page = setting("granularity").filter(|_| own.is_optimal != other.is_optimal).unwrap_or(1);
            let is_apart = (place.end - 1) / page < theirs.start / page || (theirs.end - 1) / page < offset / page;
            require(is_apart, "an image is too close to another resource");
        }
        self.resources.entry(handle).and_modify(|own| own.bound = Some((memory, place)));
    }
}

pub unsafe fn answer(next: &Next, call: Call) -> Option<u64> {
    let (id, objects, is_card) = (call.id(), &next.disguise.memory.0, setting("other-memory").is_some());
    // SAFETY: each arm uses its command's pointers as the specification types them. Commands that share an arm are
    // laid out alike.
    unsafe {
        match id {
            vkGetPhysicalDeviceMemoryProperties::ID | vkGetPhysicalDeviceMemoryProperties2::ID if is_card => {
                let output = (*call.args.cast::<vkGetPhysicalDeviceMemoryProperties>()).pMemoryProperties;
                let own: &mut vk::PhysicalDeviceMemoryProperties =
                    filled(next, call, output, id == vkGetPhysicalDeviceMemoryProperties2::ID);
                let host = Flags::HOST_VISIBLE | Flags::HOST_COHERENT;
                let types = [Flags::DEVICE_LOCAL, host, host | Flags::HOST_CACHED, host | Flags::DEVICE_LOCAL];
                *own = own.memory_types(&types.map(|property_flags| vk::MemoryType { property_flags, heap_index: 0 }));
                Some(0)
            }
            vkAllocateMemory::ID => {
                let own: vkAllocateMemory = call.get();
                let info = *own.pAllocateInfo.get::<vk::MemoryAllocateInfo>();
                require(info.memory_type_index < if is_card { 4 } else { 1 }, "there is no such memory type");
                if let Some(owner) = find_in_chain::<vk::MemoryDedicatedAllocateInfo>(info.p_next) {
                    let size = objects
                        .lock()
                        .resources
                        .get(&(owner.image.as_raw() | owner.buffer.as_raw()))
                        .map(|own| own.needs.size);
                    require(
                        size.is_none_or(|size| size == info.allocation_size),
                        "a dedicated allocation has the wrong size",
                    );
                }
                let result = next.call(vkAllocateMemory { pAllocateInfo: Ptr::to(&info.memory_type_index(0)), ..own });
                objects.lock().allocations.insert(*own.pMemory.get(), (info.memory_type_index, info.allocation_size));
                Some(result.into_word())
            }
            vkMapMemory::ID if is_card => {
                require(
                    objects.lock().allocations[&{ call.get::<vkMapMemory>().memory }].0 != 0,
                    "that memory cannot be mapped",
                );
                None
            }
            vkFreeMemory::ID => {
                let memory = call.get::<vkFreeMemory>().memory;
                objects.lock().resources.values_mut().for_each(|own| _ = own.bound.take_if(|bound| bound.0 == memory));
                None
            }
            vkCreateBuffer::ID | vkCreateImage::ID => Some(create(next, call).into_word()),
            vkDestroyBuffer::ID | vkDestroyImage::ID => {
                objects.lock().resources.remove(&{ (*call.args.cast::<vkDestroyImage>()).image });
                None
            }
            vkGetBufferMemoryRequirements::ID | vkGetImageMemoryRequirements::ID => {
                let own = *call.args.cast::<vkGetImageMemoryRequirements>();
                *own.pMemoryRequirements.get_mut() = objects.lock().resources.get(&{ own.image })?.needs;
                Some(0)
            }
            vkGetBufferMemoryRequirements2::ID | vkGetImageMemoryRequirements2::ID => {
                let own = *call.args.cast::<vkGetImageMemoryRequirements2>();
                let handle = own.pInfo.get::<vk::ImageMemoryRequirementsInfo2>().image.as_raw();
                let needs = objects.lock().resources.get(&handle)?.needs;
                *filled(next, call, own.pMemoryRequirements, true) = needs;
                Some(0)
            }
            vkBindBufferMemory::ID | vkBindImageMemory::ID => {
                let own = *call.args.cast::<vkBindImageMemory>();
                objects.lock().bind(own.image, own.memory, own.memoryOffset);
                None
            }
            vkBindBufferMemory2::ID | vkBindImageMemory2::ID => {
                let own = *call.args.cast::<vkBindImageMemory2>();
                for info in own.pBindInfos.slice::<vk::BindImageMemoryInfo>(own.bindInfoCount) {
                    objects.lock().bind(info.image.as_raw(), info.memory.as_raw(), info.memory_offset);
                }
                None
            }
            _ => None,
        }
    }
}

/// A linear image's rows are padded by making it wider, which copies do not notice.
unsafe fn create(next: &Next, call: Call) -> vk::Result {
    let (mut made, device) =
        (Resource { is_image: call.id() == vkCreateImage::ID, ..Resource::default() }, call.object());
    let pMemoryRequirements = Ptr::to(&raw mut made.needs);
    // SAFETY: the call is in progress. The two commands are laid out alike.
    unsafe {
        let own = *call.args.cast::<vkCreateImage>();
        let result = if made.is_image {
            let mut info = *own.pCreateInfo.get::<vk::ImageCreateInfo>();
            made.is_optimal = info.tiling != vk::ImageTiling::LINEAR;
            info.extent.width += setting("row-padding").filter(|_| !made.is_optimal).unwrap_or(0) as u32;
            next.call(vkCreateImage { pCreateInfo: Ptr::to(&info), ..own })
        } else {
            next.call(call.get::<vkCreateBuffer>())
        };
        if result == vk::Result::SUCCESS {
            let handle = *own.pImage.get();
            _ = match made.is_image {
                true => next.call(vkGetImageMemoryRequirements { device, image: handle, pMemoryRequirements }),
                false => next.call(vkGetBufferMemoryRequirements { device, buffer: handle, pMemoryRequirements }),
            };
            next.disguise.memory.0.lock().add(handle, made);
        }
        result
    }
}
