//! Checksums of presented images. Each is copied on its way to the display, and hashed whenever the copy is done.

use crate::threads::Log;
use ash::prelude::VkResult;
use ash::vk::{self, Handle};
use foldhash::HashMap;
use std::sync::Arc;
use vktape_driver::Gpu;
use vktape_driver::readback::{Picture, Readback, presented_layout};
use vktape_format::api::abi::Ptr;
use vktape_format::api::{args, slice};
use vktape_format::note::Note;

struct Swapchain {
    /// Each image, and the semaphore that its present waits for.
    images: Vec<(Picture, vk::Semaphore)>,
    /// The presents that have their Output.
    presents: u64,
    copies: Vec<(u64, Readback)>,
    spare: Vec<Readback>,
}

pub struct Frames {
    gpu: Arc<Gpu>,
    families: HashMap<u64, u32>,
    swapchains: HashMap<u64, Swapchain>,
}

impl Frames {
    pub fn new(gpu: &Arc<Gpu>) -> Self {
        Self { gpu: gpu.clone(), families: HashMap::default(), swapchains: HashMap::default() }
    }

    pub fn add_queue(&mut self, queue: u64, family: u32) {
        self.families.insert(queue, family);
    }

    /// # Safety
    /// `swapchain` has just been made with `info`.
    pub unsafe fn add_swapchain(&mut self, swapchain: u64, info: &vk::SwapchainCreateInfoKHR) {
        let (gpu, mut count) = (&self.gpu, 0u32);
        let list = |count: &mut u32, images: *mut vk::Image| {
            let (count, images) = (Ptr::to(&raw mut *count), Ptr::to(images));
            let call = args::vkGetSwapchainImagesKHR {
                device: gpu.handle(),
                swapchain,
                pSwapchainImageCount: count,
                pSwapchainImages: images,
            };
            // SAFETY: the array is null or has `count` elements.
            let _ = unsafe { gpu.functions.run(call) };
        };
        list(&mut count, std::ptr::null_mut());
        let mut images = vec![vk::Image::null(); count as usize];
        list(&mut count, images.as_mut_ptr());
        let images = images.into_iter().map_while(|image| {
            let picture = Picture {
                image,
                format: info.image_format,
                extent: info.image_extent,
                level: 0,
                layer: 0,
                layout: presented_layout(info),
            };
            // SAFETY: the device is alive.
            Some((picture, unsafe { gpu.device.create_semaphore(&Default::default(), None) }.ok()?))
        });
        self.swapchains.insert(
            swapchain,
            Swapchain { images: images.collect(), presents: 0, copies: Vec::new(), spare: Vec::new() },
        );
    }

    pub fn remove_swapchain(&mut self, swapchain: u64, log: &mut Log) {
        // The program is done with the images, so the copies wait for nothing that it has yet to do.
        for (_, copy) in self.swapchains.get(&swapchain).iter().flat_map(|own| &own.copies) {
            let _ = copy.job.is_done_within(5_000_000_000);
        }
        self.harvest(log);
        self.release(swapchain);
    }

    fn release(&mut self, swapchain: u64) {
        for (_, semaphore) in self.swapchains.remove(&swapchain).into_iter().flat_map(|own| own.images) {
            // SAFETY: the semaphore is the layer's own, and the presents that used it are over.
            unsafe { self.gpu.device.destroy_semaphore(semaphore, None) };
        }
    }

    /// Submits the copies, and gives the semaphore that the present must wait for in place of the program's.
    ///
    /// # Safety
    /// The program is presenting `info` on `queue`.
    pub unsafe fn copy_presented(&mut self, queue: vk::Queue, info: &vk::PresentInfoKHR) -> Option<vk::Semaphore> {
        let mut last = None;
        // SAFETY: the caller's promise.
        unsafe {
            for (swapchain, &index) in slice(info.p_swapchains, info.swapchain_count)
                .iter()
                .zip(slice(info.p_image_indices, info.swapchain_count))
            {
                let waits = if last.is_some() {
                    last.as_slice()
                } else {
                    slice(info.p_wait_semaphores, info.wait_semaphore_count)
                };
                last = self.copy(queue, swapchain.as_raw(), index, waits).ok().or(last);
            }
        }
        last
    }

    unsafe fn copy(
        &mut self,
        queue: vk::Queue,
        swapchain: u64,
        index: u32,
        waits: &[vk::Semaphore],
    ) -> VkResult<vk::Semaphore> {
        const UNKNOWN: vk::Result = vk::Result::ERROR_UNKNOWN;
        let own = self.swapchains.get_mut(&swapchain).ok_or(UNKNOWN)?;
        let (picture, done) = *own.images.get(index as usize).ok_or(UNKNOWN)?;
        let mut copy = Readback::reuse(
            &mut own.spare,
            &self.gpu,
            *self.families.get(&queue.as_raw()).ok_or(UNKNOWN)?,
            picture.bytes(),
        )?;
        // SAFETY: the program holds the queue for its present, and the image is ready for one.
        unsafe {
            copy.job.submit(queue, waits, &[done], |commands| {
                picture.copy_to(&self.gpu.device, commands, copy.buffer.buffer)
            })
        }?;
        own.copies.push((own.presents + 1, copy));
        Ok(done)
    }

    /// # Safety
    /// `info` is valid, and its Output has been written.
    pub unsafe fn presented(&mut self, info: &vk::PresentInfoKHR, log: &mut Log) {
        // SAFETY: the caller's promise.
        for swapchain in unsafe { slice(info.p_swapchains, info.swapchain_count) } {
            self.swapchains.entry(swapchain.as_raw()).and_modify(|own| own.presents += 1);
        }
        self.harvest(log);
    }

    /// Notes the checksums of the copies that are done, without waiting for any.
    pub fn harvest(&mut self, log: &mut Log) {
        for (&swapchain, own) in &mut self.swapchains {
            let is_done = |(present, copy): &mut (u64, Readback)| {
                *present <= own.presents && copy.job.is_done_within(0) == Ok(true)
            };
            for (present, copy) in own.copies.extract_if(.., is_done) {
                log.note(&Note::FrameChecksum { device: self.gpu.handle(), swapchain, present, hash: copy.hash() });
                own.spare.push(copy);
            }
        }
    }
}

impl Drop for Frames {
    fn drop(&mut self) {
        self.swapchains.keys().copied().collect::<Vec<_>>().into_iter().for_each(|swapchain| self.release(swapchain));
    }
}
