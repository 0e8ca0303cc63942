//! Stand-in swapchains. The program renders to ordinary images, so their order, number and size are the captured ones.

use super::present::Presenter;
use super::{Context, Next};
use crate::device::Device;
use crate::report::{Result, Stop};
use ash::vk::{self, Handle, ImageUsageFlags as Usage};
use foldhash::HashMap;
use std::sync::Arc;
use vktape_driver::readback::{Picture, presented_layout};
use vktape_driver::submits::SemaphoreUse;
use vktape_driver::{Editor, Gpu};
use vktape_format::api::{ImageFacts, args, find_in_chain, slice};

/// No driver gives a swapchain anything like this many.
const MOST_IMAGES: usize = 256;

pub struct Swapchain {
    gpu: Arc<Gpu>,
    /// The captured surface.
    pub surface: u64,
    /// What the images are made with, and what that points at.
    info: vk::ImageCreateInfo<'static>,
    _pointees: Editor,
    layout: vk::ImageLayout,
    images: Vec<(vk::Image, vk::DeviceMemory)>,
    pub presenter: Presenter,
}

#[derive(Default)]
pub struct Swapchains {
    /// By captured handle.
    pub all: HashMap<u64, Swapchain>,
    pub has_had_any: bool,
}

impl Swapchain {
    unsafe fn new(gpu: &Arc<Gpu>, from: &vk::SwapchainCreateInfoKHR, added: Usage) -> Self {
        let editor = Editor::default();
        let mut info = vk::ImageCreateInfo::default()
            .image_type(vk::ImageType::TYPE_2D)
            .format(from.image_format)
            .extent(from.image_extent.into())
            .mip_levels(1)
            .array_layers(from.image_array_layers)
            .samples(vk::SampleCountFlags::TYPE_1)
            .usage(from.image_usage | Usage::TRANSFER_SRC | added)
            .sharing_mode(from.image_sharing_mode);
        if from.flags.contains(vk::SwapchainCreateFlagsKHR::MUTABLE_FORMAT) {
            info.flags |= vk::ImageCreateFlags::MUTABLE_FORMAT | vk::ImageCreateFlags::EXTENDED_USAGE;
        }
        // SAFETY: the caller passes a decoded create info.
        unsafe {
            let families = slice(from.p_queue_family_indices, from.queue_family_index_count);
            (info.p_queue_family_indices, info.queue_family_index_count) =
                (editor.keep(families), families.len() as u32);
            if let Some(&(mut list)) = find_in_chain::<vk::ImageFormatListCreateInfo>(from.p_next) {
                list.p_view_formats = editor.keep(slice(list.p_view_formats, list.view_format_count));
                editor.push(&mut info.p_next, list);
            }
        }
        let (surface, layout) = (from.surface.as_raw(), presented_layout(from));
        Self {
            gpu: gpu.clone(),
            surface,
            info,
            _pointees: editor,
            layout,
            images: Vec::new(),
            presenter: Presenter::default(),
        }
    }

    /// Images are made when they are first needed, since a program can acquire one before it lists them.
    fn image(&mut self, index: u32) -> Result<(vk::Image, vk::DeviceMemory)> {
        let device = &self.gpu.device;
        while self.images.len() <= (index as usize).min(MOST_IMAGES - 1) {
            // SAFETY: the device is alive, and `self` destroys what has been made.
            unsafe {
                let image = device.create_image(&self.info, None)?;
                let (needs, own) = (
                    device.get_image_memory_requirements(image),
                    self.images.push_mut((image, vk::DeviceMemory::null())),
                );
                let with = |flags| self.gpu.physical.memory_type(needs.memory_type_bits, flags);
                let index =
                    with(vk::MemoryPropertyFlags::DEVICE_LOCAL).or(with(vk::MemoryPropertyFlags::empty())).unwrap_or(0);
                let allocation = vk::MemoryAllocateInfo::default().allocation_size(needs.size).memory_type_index(index);
                own.1 = device.allocate_memory(&allocation, None)?;
                self.gpu.clear(own.1, &allocation)?;
                device.bind_image_memory(image, own.1, 0)?;
            }
        }
        self.images
            .get(index as usize)
            .copied()
            .ok_or_else(|| Stop::bad(format_args!("a swapchain has no image {index}")))
    }

    pub fn picture(&mut self, index: u32) -> Result<Picture> {
        let extent = vk::Extent2D { width: self.info.extent.width, height: self.info.extent.height };
        Ok(Picture {
            image: self.image(index)?.0,
            format: self.info.format,
            extent,
            level: 0,
            layer: 0,
            layout: self.layout,
        })
    }
}

impl Drop for Swapchain {
    fn drop(&mut self) {
        for &(image, memory) in &self.images {
            // SAFETY: the objects are this one's own, and the device is done with them.
            unsafe {
                self.gpu.device.destroy_image(image, None);
                self.gpu.device.free_memory(memory, None);
            }
        }
    }
}

pub fn find(device: &mut Device, swapchain: u64) -> Result<&mut Swapchain> {
    device.swapchains.all.get_mut(&swapchain).ok_or_else(|| Stop::bad("it names a swapchain that does not exist"))
}

pub unsafe fn create(context: &mut Context) -> Result<Next> {
    let Some(output) = context.output else { return Ok(Next::Skip) };
    // SAFETY: a hook's arguments are decoded, and this call runs where no worker is using a queue.
    unsafe {
        let infos: &[vk::SwapchainCreateInfoKHR] = if context.call.is::<args::vkCreateSwapchainKHR>() {
            context.call.args::<args::vkCreateSwapchainKHR>().pCreateInfo.slice(1)
        } else {
            let given: args::vkCreateSharedSwapchainsKHR = context.call.args();
            given.pCreateInfos.slice(given.swapchainCount)
        };
        let usage = if context.world.moves_contents { Usage::TRANSFER_DST } else { Usage::empty() };
        for (info, (_, captured)) in infos.iter().zip(super::run::handles_in(output, output.payload)?) {
            // A window has one swapchain at a time.
            let device = &mut *context.device;
            if device
                .swapchains
                .all
                .values()
                .any(|old| old.surface == info.surface.as_raw() && old.presenter.is_showing())
            {
                device.catch_up()?;
            }
            device
                .swapchains
                .all
                .values_mut()
                .filter(|old| old.surface == info.surface.as_raw())
                .for_each(|old| old.presenter.retire());
            device.swapchains.all.insert(captured, Swapchain::new(&device.gpu, info, usage));
            device.swapchains.has_had_any = true;
        }
    }
    Ok(Next::Skip)
}

pub unsafe fn destroy(context: &mut Context) -> Result<Next> {
    let swapchain = context.call.args::<args::vkDestroySwapchainKHR>().swapchain;
    if let Some(mut gone) = context.device.swapchains.all.remove(&swapchain) {
        gone.presenter.finish(context.world, &mut context.device.signals)?;
        // SAFETY: this call runs at its Output, where no worker is using a queue.
        if gone.presenter.is_showing() && !unsafe { context.device.catch_up() }? {
            std::mem::forget(gone);
        }
    }
    Ok(Next::Skip)
}

pub unsafe fn list_images(context: &mut Context) -> Result<Next> {
    let (swapchain, mut produced) = (context.call.args::<args::vkGetSwapchainImagesKHR>().swapchain, Vec::new());
    for index in 0..context.captured_outputs()["pSwapchainImages"].items().len() {
        let own = find(context.device, swapchain)?;
        let (image, facts) = (
            own.image(index as u32)?.0.as_raw(),
            ImageFacts { format: own.info.format, layers: own.info.array_layers },
        );
        context.device.facts.add_image(image, facts);
        produced.push(image);
    }
    context.call.produced = Some(produced);
    Ok(Next::Skip)
}

/// The semaphore is signalled behind the swapchain's last present. The fence is only taken as signalled, since that
/// queue may be held up by work that the program has yet to release.
pub unsafe fn acquire(context: &mut Context) -> Result<Next> {
    if !matches!(context.captured(), Some(vk::Result::SUCCESS | vk::Result::SUBOPTIMAL_KHR)) {
        return Ok(Next::Skip);
    }
    // SAFETY: a hook's arguments are decoded, and this call runs where no worker is using a queue.
    unsafe {
        let (swapchain, semaphore, fence) = if context.call.is::<args::vkAcquireNextImageKHR>() {
            let given: args::vkAcquireNextImageKHR = context.call.args();
            (given.swapchain, given.semaphore, given.fence)
        } else {
            let info: &vk::AcquireNextImageInfoKHR =
                context.call.args::<args::vkAcquireNextImage2KHR>().pAcquireInfo.get();
            (info.swapchain.as_raw(), info.semaphore.as_raw(), info.fence.as_raw())
        };
        let (index, device) = (context.captured_outputs()["pImageIndex"].number() as u32, &mut *context.device);
        let (is_gated, presenter) = (device.signals.is_gated(), &find(device, swapchain)?.presenter);
        let queue = presenter.queue;
        if fence != 0 {
            presenter.wait_for_image(index, is_gated)?;
            device.signals.fence(fence).is_pretended = true;
        }
        if semaphore != 0 {
            device.signals.submit_signal(SemaphoreUse { semaphore, value: 0, is_whole: true }, &mut Default::default());
            device.signals.semaphore(semaphore).is_borrowed = true;
            device.pass(queue, &[], &[vk::Semaphore::from_raw(semaphore)], vk::Fence::null())?;
        }
    }
    Ok(Next::Skip)
}

pub unsafe fn create_image(context: &mut Context) -> Result<Next> {
    let (editor, device) = (&context.call.editor, &mut *context.device);
    // SAFETY: a hook's arguments are decoded, and writable.
    unsafe {
        let info: &mut vk::ImageCreateInfo = context.call.args::<args::vkCreateImage>().pCreateInfo.get_mut();
        if context.world.moves_contents {
            vktape_driver::contents::make_image_movable(info, editor);
        }
        let is_for_swapchain =
            find_in_chain::<vk::ImageSwapchainCreateInfoKHR>(info.p_next).is_some_and(|own| !own.swapchain.is_null());
        let is_drawn =
            info.usage.contains(Usage::COLOR_ATTACHMENT) && !info.usage.contains(Usage::TRANSIENT_ATTACHMENT);
        if is_for_swapchain || (is_drawn && context.world.options.wants_pictures() && !device.swapchains.has_had_any) {
            info.usage |= Usage::TRANSFER_SRC;
        }
        if is_for_swapchain {
            editor.remove(&mut info.p_next, vk::StructureType::IMAGE_SWAPCHAIN_CREATE_INFO_KHR);
        } else {
            device.addressing.image(info, editor);
            super::addresses::claim_descriptors(context.call, device, info);
        }
    }
    Ok(Next::Driver)
}

/// An image that the program binds to a swapchain's memory gets that of the stand-in.
pub unsafe fn bind_images(context: &mut Context) -> Result<Next> {
    let given: args::vkBindImageMemory2 = context.call.args();
    for index in 0..given.bindInfoCount as usize {
        // SAFETY: a hook's arguments are decoded, and writable.
        unsafe {
            let info = &mut *given.pBindInfos.cast::<vk::BindImageMemoryInfo>().add(index);
            if let Some(&own) =
                find_in_chain::<vk::BindImageMemorySwapchainInfoKHR>(info.p_next).filter(|own| !own.swapchain.is_null())
            {
                (info.memory, info.memory_offset) =
                    (find(context.device, own.swapchain.as_raw())?.image(own.image_index)?.1, 0);
                context.call.editor.remove(&mut info.p_next, vk::StructureType::BIND_IMAGE_MEMORY_SWAPCHAIN_INFO_KHR);
            }
        }
    }
    Ok(Next::Driver)
}
