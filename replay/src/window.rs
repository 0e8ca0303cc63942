//! Windows that show the stand-in images. Nothing that happens to a window can change the replay.

use crate::world::Instance;
use ash::prelude::VkResult;
use ash::vk;
use foldhash::HashMap;
use std::ffi::c_char;
use std::sync::Arc;
use std::time::Duration;
use vktape_driver::Gpu;
use vktape_driver::readback::Picture;
use winit::application::ApplicationHandler;
use winit::dpi::PhysicalSize;
use winit::event::WindowEvent;
use winit::event_loop::{ActiveEventLoop, EventLoop};
use winit::platform::pump_events::EventLoopExtPumpEvents;
use winit::raw_window_handle::{HasDisplayHandle, HasWindowHandle};
use winit::window::{Window, WindowId};

#[derive(Default)]
struct Events {
    wanted: Option<PhysicalSize<u32>>,
    made: Option<Window>,
    closed: Vec<WindowId>,
}

impl ApplicationHandler for Events {
    fn resumed(&mut self, _: &ActiveEventLoop) {}

    fn about_to_wait(&mut self, active: &ActiveEventLoop) {
        if let Some(size) = self.wanted.take() {
            self.made = active
                .create_window(Window::default_attributes().with_title("vktape replay").with_inner_size(size))
                .ok();
        }
    }

    fn window_event(&mut self, _: &ActiveEventLoop, window: WindowId, event: WindowEvent) {
        self.closed.extend((event == WindowEvent::CloseRequested).then_some(window));
    }
}

#[derive(Default)]
pub struct Windows {
    /// Once it has been tried.
    event_loop: Option<Option<EventLoop<()>>>,
    events: Events,
    /// By captured surface.
    open: HashMap<u64, Arc<Window>>,
}

impl Windows {
    /// The instance extensions that windows need, or `None` if there is no display.
    pub fn connect(&mut self) -> Option<&'static [*const c_char]> {
        let event_loop = self.event_loop.get_or_insert_with(|| {
            // winit panics when one of the libraries that it loads is missing.
            let hook = std::panic::take_hook();
            std::panic::set_hook(Box::new(|_| {}));
            let made = std::panic::catch_unwind(EventLoop::new);
            std::panic::set_hook(hook);
            made.ok()?.ok()
        });
        ash_window::enumerate_required_extensions(event_loop.as_ref()?.display_handle().ok()?.as_raw()).ok()
    }

    fn pump(&mut self) {
        self.event_loop
            .iter_mut()
            .flatten()
            .for_each(|event_loop| _ = event_loop.pump_app_events(Some(Duration::ZERO), &mut self.events));
    }

    /// The window for a captured surface, at this size if the window system agrees.
    pub fn window(&mut self, surface: u64, extent: vk::Extent2D) -> Option<Arc<Window>> {
        let size = PhysicalSize::new(extent.width, extent.height);
        if let Some(window) = self.open.get(&surface) {
            let _ = window.request_inner_size(size);
        } else {
            self.events.wanted = Some(size);
            self.pump();
            self.open.insert(surface, Arc::new(self.events.made.take()?));
        }
        self.open.get(&surface).cloned()
    }

    pub fn close(&mut self, surface: u64) {
        self.open.remove(&surface);
        self.pump();
    }

    /// Whether the user has left this window open.
    pub fn is_open(&mut self, window: &Window) -> bool {
        self.pump();
        let is_closed = self.events.closed.contains(&window.id());
        if is_closed {
            window.set_visible(false);
        }
        !is_closed
    }
}

/// A real swapchain on a window. The device is idle when it is dropped.
pub struct Screen {
    gpu: Arc<Gpu>,
    pub window: Arc<Window>,
    surfaces: ash::khr::surface::Instance,
    swapchains: ash::khr::swapchain::Device,
    surface: vk::SurfaceKHR,
    swapchain: vk::SwapchainKHR,
    acquired: vk::Fence,
    /// Each image, and the semaphore that its present waits for.
    images: Vec<(Picture, vk::Semaphore)>,
}

/// An image of a screen that is ready to be drawn on.
#[derive(Clone, Copy)]
pub struct Target {
    index: u32,
    picture: Picture,
    pub drawn: vk::Semaphore,
}

impl Screen {
    /// # Safety
    /// `gpu` belongs to `instance`, both have the extensions for windows, and the window has no other screen.
    pub unsafe fn new(
        instance: &Instance,
        gpu: &Arc<Gpu>,
        window: Arc<Window>,
        family: u32,
        like: &Picture,
    ) -> VkResult<Self> {
        const UNUSABLE: vk::Result = vk::Result::ERROR_SURFACE_LOST_KHR;
        let (display, native) =
            (window.display_handle().or(Err(UNUSABLE))?.as_raw(), window.window_handle().or(Err(UNUSABLE))?.as_raw());
        let (physical, device) = (gpu.physical.handle, &gpu.device);
        // SAFETY: the caller's promise; `own` destroys whatever has been made when a step fails.
        unsafe {
            let mut own = Self {
                gpu: gpu.clone(),
                surfaces: ash::khr::surface::Instance::new(&instance.entry, &instance.ash),
                swapchains: ash::khr::swapchain::Device::new(&instance.ash, device),
                surface: ash_window::create_surface(&instance.entry, &instance.ash, display, native, None)?,
                window,
                swapchain: vk::SwapchainKHR::null(),
                acquired: vk::Fence::null(),
                images: Vec::new(),
            };
            own.surfaces
                .get_physical_device_surface_support(physical, family, own.surface)?
                .then_some(())
                .ok_or(UNUSABLE)?;
            let can = own.surfaces.get_physical_device_surface_capabilities(physical, own.surface)?;
            let formats = own.surfaces.get_physical_device_surface_formats(physical, own.surface)?;
            let is_srgb = |format: vk::Format| format!("{format:?}").contains("SRGB");
            let format = formats
                .iter()
                .min_by_key(|has| (has.format != like.format, is_srgb(has.format) != is_srgb(like.format)))
                .ok_or(UNUSABLE)?;
            let modes = own.surfaces.get_physical_device_surface_present_modes(physical, own.surface)?;
            let unpaced = [vk::PresentModeKHR::IMMEDIATE, vk::PresentModeKHR::MAILBOX]
                .into_iter()
                .find(|mode| modes.contains(mode));
            let extent = if can.current_extent.width == u32::MAX { like.extent } else { can.current_extent };
            (extent.width > 0 && extent.height > 0).then_some(()).ok_or(vk::Result::ERROR_OUT_OF_DATE_KHR)?;
            let alphas = can.supported_composite_alpha.as_raw();
            let info = vk::SwapchainCreateInfoKHR::default()
                .surface(own.surface)
                .min_image_count(can.min_image_count)
                .image_format(format.format)
                .image_color_space(format.color_space)
                .image_extent(extent)
                .image_array_layers(1)
                .image_usage(vk::ImageUsageFlags::TRANSFER_DST)
                .pre_transform(can.current_transform)
                .composite_alpha(vk::CompositeAlphaFlagsKHR::from_raw(alphas & alphas.wrapping_neg()))
                .present_mode(unpaced.unwrap_or(vk::PresentModeKHR::FIFO));
            own.swapchain = own.swapchains.create_swapchain(&info, None)?;
            own.acquired = device.create_fence(&vk::FenceCreateInfo::default(), None)?;
            for image in own.swapchains.get_swapchain_images(own.swapchain)? {
                let picture = Picture {
                    image,
                    format: format.format,
                    extent,
                    level: 0,
                    layer: 0,
                    layout: vk::ImageLayout::PRESENT_SRC_KHR,
                };
                own.images.push((picture, device.create_semaphore(&vk::SemaphoreCreateInfo::default(), None)?));
            }
            Ok(own)
        }
    }

    pub fn acquire(&self) -> VkResult<Target> {
        const PATIENCE_NS: u64 = 1_000_000_000;
        // SAFETY: the objects are this one's own, and the fence is reset after each use.
        unsafe {
            let (index, _) = self.swapchains.acquire_next_image(
                self.swapchain,
                PATIENCE_NS,
                vk::Semaphore::null(),
                self.acquired,
            )?;
            self.gpu.device.wait_for_fences(&[self.acquired], true, u64::MAX)?;
            self.gpu.device.reset_fences(&[self.acquired])?;
            let (picture, drawn) = self.images[index as usize];
            Ok(Target { index, picture, drawn })
        }
    }

    /// # Safety
    /// The caller has the use of `queue`, and has submitted the target's drawing and the signal of its semaphore.
    pub unsafe fn present(&self, queue: vk::Queue, target: Target) -> VkResult<()> {
        let (drawn, swapchain, index) = ([target.drawn], [self.swapchain], [target.index]);
        let info = vk::PresentInfoKHR::default().wait_semaphores(&drawn).swapchains(&swapchain).image_indices(&index);
        // SAFETY: the caller's promise.
        unsafe { self.swapchains.queue_present(queue, &info).map(drop) }
    }
}

impl Target {
    /// # Safety
    /// `commands` is recording, outside a render pass.
    pub unsafe fn draw(&self, device: &ash::Device, commands: vk::CommandBuffer, source: &Picture) {
        const WRITABLE: vk::ImageLayout = vk::ImageLayout::TRANSFER_DST_OPTIMAL;
        let corners = |size: vk::Extent2D| {
            [vk::Offset3D::default(), vk::Offset3D { x: size.width as i32, y: size.height as i32, z: 1 }]
        };
        let (target, from, to) = (&self.picture, source.layers(), self.picture.layers());
        // SAFETY: the caller's promise.
        unsafe {
            target.transition(device, commands, vk::ImageLayout::UNDEFINED, WRITABLE);
            source.while_readable(device, commands, |layout| {
                if (source.format, source.extent) == (target.format, target.extent) {
                    let all =
                        vk::ImageCopy::default().src_subresource(from).dst_subresource(to).extent(source.extent.into());
                    device.cmd_copy_image(commands, source.image, layout, target.image, WRITABLE, &[all]);
                } else {
                    let all = vk::ImageBlit {
                        src_subresource: from,
                        src_offsets: corners(source.extent),
                        dst_subresource: to,
                        dst_offsets: corners(target.extent),
                    };
                    device.cmd_blit_image(
                        commands,
                        source.image,
                        layout,
                        target.image,
                        WRITABLE,
                        &[all],
                        vk::Filter::NEAREST,
                    );
                }
            });
            target.transition(device, commands, WRITABLE, target.layout);
        }
    }
}

impl Drop for Screen {
    fn drop(&mut self) {
        // SAFETY: the objects are this one's own.
        unsafe {
            self.swapchains.destroy_swapchain(self.swapchain, None);
            self.images.iter().for_each(|&(_, drawn)| self.gpu.device.destroy_semaphore(drawn, None));
            self.gpu.device.destroy_fence(self.acquired, None);
            self.surfaces.destroy_surface(self.surface, None);
        }
    }
}
