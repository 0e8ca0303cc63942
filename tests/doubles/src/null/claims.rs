//! With the effect `capture-replay`, the null driver has descriptor buffers and the features that repeat descriptors.
//!
//! An object's opaque data is its first handle, in whichever process that was. It logs `{event: "claim", call, claim}`
//! for each object or allocation that is made with the flag for this: that data, or the address of the allocation.

use crate::call::{Call, enumerate, extension, link};
use ash::vk::{self, StructureType as Type};
use parking_lot::Mutex;
use std::collections::HashMap;
use vktape_format::api::abi::{Args, Ptr};
use vktape_format::api::args::*;
use vktape_format::api::find_in_chain;

#[derive(Default)]
pub struct Claims(Mutex<HashMap<u64, u64>>);

/// The chain of the struct at this pointer.
unsafe fn chain_of(pointer: Ptr) -> *const std::ffi::c_void {
    // SAFETY: the caller passes a struct that starts with sType and pNext.
    unsafe { pointer.get::<vk::BaseInStructure>().p_next.cast() }
}

unsafe fn describe_device(call: Call) -> Option<()> {
    // SAFETY: each arm uses its command's pointers as the specification types them.
    unsafe {
        if call.id() == vkGetPhysicalDeviceFeatures2::ID {
            let chain = chain_of(call.get::<vkGetPhysicalDeviceFeatures2>().pFeatures);
            for kind in [
                Type::PHYSICAL_DEVICE_BUFFER_DEVICE_ADDRESS_FEATURES,
                Type::PHYSICAL_DEVICE_DESCRIPTOR_BUFFER_FEATURES_EXT,
                Type::PHYSICAL_DEVICE_ACCELERATION_STRUCTURE_FEATURES_KHR,
            ] {
                // Each starts with its feature, and then that feature's capture-replay one.
                link::<[vk::Bool32; 6]>(chain, kind).into_iter().for_each(|words| words[4..].fill(vk::TRUE));
            }
        } else if call.id() == vkGetPhysicalDeviceProperties2::ID {
            let chain = chain_of(call.get::<vkGetPhysicalDeviceProperties2>().pProperties);
            let limits: &mut vk::PhysicalDeviceDescriptorBufferPropertiesEXT =
                link(chain, Type::PHYSICAL_DEVICE_DESCRIPTOR_BUFFER_PROPERTIES_EXT)?;
            *limits = limits
                .buffer_capture_replay_descriptor_data_size(8)
                .image_capture_replay_descriptor_data_size(8)
                .image_view_capture_replay_descriptor_data_size(8)
                .sampler_capture_replay_descriptor_data_size(8)
                .acceleration_structure_capture_replay_descriptor_data_size(8);
        }
    }
    Some(())
}

impl Claims {
    /// Gives the claim of what the call has made, if it has the flag.
    ///
    /// # Safety
    /// `call` is in progress, and its new handles are written.
    pub unsafe fn made(&self, call: Call) -> Option<u64> {
        macro_rules! object {
            ($command:ident.$made:ident, $info:ident.$flags:ident, $flag:ident) => {{
                let given: $command = call.get();
                let info: &vk::$info = given.pCreateInfo.get();
                info.$flags.contains(vk::$flag::DESCRIPTOR_BUFFER_CAPTURE_REPLAY_EXT).then_some(())?;
                let data = find_in_chain::<vk::OpaqueCaptureDescriptorDataCreateInfoEXT>(info.p_next);
                (*given.$made.get(), data.map(|data| *data.opaque_capture_descriptor_data.cast()))
            }};
        }
        // SAFETY: each arm uses its command's pointers as the specification types them.
        let (handle, claim): (u64, Option<u64>) = unsafe {
            match call.id() {
                vkCreateBuffer::ID => object!(vkCreateBuffer.pBuffer, BufferCreateInfo.flags, BufferCreateFlags),
                vkCreateImage::ID => object!(vkCreateImage.pImage, ImageCreateInfo.flags, ImageCreateFlags),
                vkCreateImageView::ID => {
                    object!(vkCreateImageView.pView, ImageViewCreateInfo.flags, ImageViewCreateFlags)
                }
                vkCreateSampler::ID => object!(vkCreateSampler.pSampler, SamplerCreateInfo.flags, SamplerCreateFlags),
                vkCreateAccelerationStructureKHR::ID => object!(
                    vkCreateAccelerationStructureKHR.pAccelerationStructure,
                    AccelerationStructureCreateInfoKHR.create_flags,
                    AccelerationStructureCreateFlagsKHR
                ),
                vkAllocateMemory::ID => {
                    use vk::MemoryAllocateFlags as Flags;
                    let given: vkAllocateMemory = call.get();
                    let chain = chain_of(given.pAllocateInfo);
                    find_in_chain::<vk::MemoryAllocateFlagsInfo>(chain).filter(|own| {
                        own.flags.contains(Flags::DEVICE_ADDRESS | Flags::DEVICE_ADDRESS_CAPTURE_REPLAY)
                    })?;
                    let address = find_in_chain::<vk::MemoryOpaqueCaptureAddressAllocateInfo>(chain);
                    (*given.pMemory.get(), address.map(|own| own.opaque_capture_address))
                }
                _ => return None,
            }
        };
        self.0.lock().insert(handle, claim.unwrap_or(handle));
        claim.or(Some(handle))
    }

    /// Gives the result, if this is a query that only it answers.
    ///
    /// # Safety
    /// `call` is in progress.
    pub unsafe fn answer(&self, call: Call) -> Option<u64> {
        // SAFETY: each arm uses its command's pointers as the specification types them. The commands that get opaque
        // data are laid out alike, and every info has the object after its pNext.
        unsafe {
            let claim = |info: Ptr| *self.0.lock().get(&*info.cast::<u64>().add(2)).expect("it was made with the flag");
            match call.id() {
                vkEnumerateDeviceExtensionProperties::ID => {
                    use ash::khr::{acceleration_structure, deferred_host_operations};
                    let names = [
                        ash::ext::descriptor_buffer::NAME,
                        acceleration_structure::NAME,
                        deferred_host_operations::NAME,
                    ];
                    let given: vkEnumerateDeviceExtensionProperties = call.get();
                    Some(enumerate(&names.map(extension), given.pPropertyCount, given.pProperties))
                }
                vkGetDeviceMemoryOpaqueCaptureAddress::ID => {
                    Some(claim(call.get::<vkGetDeviceMemoryOpaqueCaptureAddress>().pInfo))
                }
                _ if call.name.command().name.ends_with("OpaqueCaptureDescriptorDataEXT") => {
                    let given: vkGetBufferOpaqueCaptureDescriptorDataEXT = *call.args.cast();
                    given.pData.cast::<u64>().write_unaligned(claim(given.pInfo));
                    Some(0)
                }
                _ => describe_device(call).and(None),
            }
        }
    }
}
