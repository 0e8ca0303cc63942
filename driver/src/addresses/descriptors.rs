//! `descriptorBufferCaptureReplay`: an object that is made with another's opaque data gets the same descriptors.

use super::Addressing;
use crate::{Editor, Gpu};
use ash::vk::{self, Handle, ImageUsageFlags as Usage};
use std::ffi::c_void;
use vktape_format::api::abi::Ptr;
use vktape_format::api::{args, find_in_chain};

type Limits = vk::PhysicalDeviceDescriptorBufferPropertiesEXT<'static>;

/// The create info of an object that descriptors can name.
pub trait Described {
    /// Sets the flag that asks for repeatable descriptors, and gives the chain.
    fn mark(&mut self) -> &mut *const c_void;

    fn data_size(limits: &Limits) -> usize;

    /// # Safety
    /// The object was made with the mark, and `data` has room.
    unsafe fn fetch(gpu: &Gpu, object: u64, data: Ptr) -> bool;
}

macro_rules! described {
    ($($info:ident.$flags:ident: $flag:ident, $size:ident, $command:ident($which:ident.$object:ident);)*) => {$(
        impl Described for vk::$info<'_> {
            fn mark(&mut self) -> &mut *const c_void {
                self.$flags |= vk::$flag::DESCRIPTOR_BUFFER_CAPTURE_REPLAY_EXT;
                &mut self.p_next
            }

            fn data_size(limits: &Limits) -> usize {
                limits.$size
            }

            unsafe fn fetch(gpu: &Gpu, object: u64, data: Ptr) -> bool {
                let (device, which) = (gpu.device.handle().as_raw(), vk::$which::default().$object(Handle::from_raw(object)));
                // SAFETY: the caller's promise.
                unsafe { gpu.functions.run(args::$command { device, pInfo: Ptr::to(&which), pData: data }) }.is_ok()
            }
        }
    )*};
}

described! {
    BufferCreateInfo.flags: BufferCreateFlags, buffer_capture_replay_descriptor_data_size,
        vkGetBufferOpaqueCaptureDescriptorDataEXT(BufferCaptureDescriptorDataInfoEXT.buffer);
    ImageCreateInfo.flags: ImageCreateFlags, image_capture_replay_descriptor_data_size,
        vkGetImageOpaqueCaptureDescriptorDataEXT(ImageCaptureDescriptorDataInfoEXT.image);
    ImageViewCreateInfo.flags: ImageViewCreateFlags, image_view_capture_replay_descriptor_data_size,
        vkGetImageViewOpaqueCaptureDescriptorDataEXT(ImageViewCaptureDescriptorDataInfoEXT.image_view);
    SamplerCreateInfo.flags: SamplerCreateFlags, sampler_capture_replay_descriptor_data_size,
        vkGetSamplerOpaqueCaptureDescriptorDataEXT(SamplerCaptureDescriptorDataInfoEXT.sampler);
    AccelerationStructureCreateInfoKHR.create_flags: AccelerationStructureCreateFlagsKHR,
        acceleration_structure_capture_replay_descriptor_data_size,
        vkGetAccelerationStructureOpaqueCaptureDescriptorDataEXT(
            AccelerationStructureCaptureDescriptorDataInfoEXT.acceleration_structure);
}

/// The opaque data of an object.
///
/// # Safety
/// The object is alive, and was made from a `T` with the mark.
pub unsafe fn descriptor_data<T: Described>(gpu: &Gpu, object: u64) -> Option<Vec<u8>> {
    let mut data = vec![0u8; T::data_size(&gpu.physical.more_properties())];
    // SAFETY: the caller's promise, and the data has the size that the driver states.
    (data.is_empty() || unsafe { T::fetch(gpu, object, Ptr::to(data.as_mut_ptr())) }).then_some(data)
}

impl Addressing {
    /// Whether a buffer is to be marked. Its memory must then have a claimed address, which shared memory cannot.
    ///
    /// # Safety
    /// `info` is valid, and [`Self::buffer`] has changed it.
    pub unsafe fn describes_buffer(self, info: &vk::BufferCreateInfo) -> bool {
        // SAFETY: the caller's promise.
        let shared = unsafe { find_in_chain::<vk::ExternalMemoryBufferCreateInfo>(info.p_next) };
        self.descriptors
            && info.flags.contains(vk::BufferCreateFlags::DEVICE_ADDRESS_CAPTURE_REPLAY)
            && shared.is_none_or(|shared| shared.handle_types.is_empty())
    }

    /// The same for an image, and so for its views.
    ///
    /// # Safety
    /// `info` is valid.
    pub unsafe fn describes_image(self, info: &vk::ImageCreateInfo) -> bool {
        // SAFETY: the caller's promise.
        unsafe {
            self.descriptors
                && info.usage.intersects(Usage::SAMPLED | Usage::STORAGE | Usage::INPUT_ATTACHMENT)
                && find_in_chain::<vk::ImageSwapchainCreateInfoKHR>(info.p_next)
                    .is_none_or(|own| own.swapchain.is_null())
                && find_in_chain::<vk::ExternalMemoryImageCreateInfo>(info.p_next)
                    .is_none_or(|shared| shared.handle_types.is_empty())
        }
    }

    /// Asks for the descriptors of the object that had this data. Data of another size is another driver's.
    pub fn claim_descriptors<T: Described>(self, gpu: &Gpu, info: &mut T, editor: &Editor, data: &[u8]) {
        if self.descriptors && data.len() == T::data_size(&gpu.physical.more_properties()) {
            let chain = info.mark();
            if !data.is_empty() {
                // Whole words, since drivers read it as a struct.
                let kept = editor.keep(&vec![0u64; data.len().div_ceil(8)]);
                // SAFETY: those words have room for the data.
                unsafe { kept.cast::<u8>().copy_from(data.as_ptr(), data.len()) };
                let node = vk::OpaqueCaptureDescriptorDataCreateInfoEXT::default();
                editor.push(
                    chain,
                    vk::OpaqueCaptureDescriptorDataCreateInfoEXT {
                        opaque_capture_descriptor_data: kept.cast(),
                        ..node
                    },
                );
            }
        }
    }
}
