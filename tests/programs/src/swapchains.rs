//! Programs that present noise to X windows. Each leaves its last frame as the expected picture.

use crate::kit::*;
use ash::khr::{surface, swapchain, xcb_surface};
use ash::vk::{self, ImageLayout as Layout};
use std::sync::LazyLock;
use std::sync::atomic::{AtomicBool, Ordering};
use x11rb::connection::Connection;
use x11rb::protocol::xproto::{ConfigureWindowAux, ConnectionExt, WindowClass};
use x11rb::xcb_ffi::XCBConnection;

programs![frames, resize, two_windows, acquire_before_listing, hold_two_images, present_before_signal];

static SERVER: LazyLock<XCBConnection> = LazyLock::new(|| XCBConnection::connect(None).expect("a display").0);
static LISTS_LATE: AtomicBool = AtomicBool::new(false);

unsafe fn open() -> Gpu {
    let instance_extensions = vec![surface::NAME, xcb_surface::NAME];
    Setup { instance_extensions, ..Setup::default() }.extension(swapchain::NAME).open()
}

struct Window<'a> {
    gpu: &'a Gpu,
    surfaces: surface::Instance,
    swapchains: swapchain::Device,
    id: u32,
    surface: vk::SurfaceKHR,
    swapchain: vk::SwapchainKHR,
    extent: vk::Extent2D,
}

/// An image that has been acquired and drawn, and the semaphore that says when.
struct Frame {
    index: u32,
    drawn: vk::Semaphore,
}

impl<'a> Window<'a> {
    unsafe fn new(gpu: &'a Gpu, width: u16, height: u16) -> Self {
        let (id, root) = (SERVER.generate_id().unwrap(), SERVER.setup().roots[0].root);
        SERVER
            .create_window(0, id, root, 0, 0, width, height, 0, WindowClass::INPUT_OUTPUT, 0, &Default::default())
            .unwrap();
        SERVER.map_window(id).unwrap().check().unwrap();
        let info = vk::XcbSurfaceCreateInfoKHR::default().connection(SERVER.get_raw_xcb_connection()).window(id);
        let surface = xcb_surface::Instance::new(&ENTRY, &gpu.instance).create_xcb_surface(&info, None).unwrap();
        let (surfaces, swapchains) =
            (surface::Instance::new(&ENTRY, &gpu.instance), swapchain::Device::new(&gpu.instance, gpu));
        let (swapchain, extent) = Default::default();
        let mut window = Self { gpu, surfaces, swapchains, id, surface, swapchain, extent };
        window.replace_swapchain();
        window
    }

    unsafe fn replace_swapchain(&mut self) {
        let limits = self.surfaces.get_physical_device_surface_capabilities(self.gpu.physical, self.surface).unwrap();
        let info = vk::SwapchainCreateInfoKHR::default()
            .surface(self.surface)
            .min_image_count(limits.min_image_count + 1)
            .image_format(vk::Format::B8G8R8A8_UNORM)
            .image_extent(limits.current_extent)
            .image_array_layers(1)
            .image_usage(vk::ImageUsageFlags::TRANSFER_DST)
            .pre_transform(limits.current_transform)
            .composite_alpha(vk::CompositeAlphaFlagsKHR::OPAQUE)
            .present_mode(vk::PresentModeKHR::FIFO)
            .old_swapchain(self.swapchain);
        // Indices mean nothing where images are not shared.
        let info =
            vk::SwapchainCreateInfoKHR { queue_family_index_count: 9, p_queue_family_indices: unreadable(), ..info };
        self.gpu.device_wait_idle().unwrap();
        (self.swapchain, self.extent) = (self.swapchains.create_swapchain(&info, None).unwrap(), info.image_extent);
        self.swapchains.destroy_swapchain(info.old_swapchain, None);
        if !LISTS_LATE.load(Ordering::Relaxed) {
            self.swapchains.get_swapchain_images(self.swapchain).unwrap();
        }
    }

    /// Acquires an image and submits the drawing of it, after `waits`.
    unsafe fn draw(&mut self, seed: u64, waits: &[(vk::Semaphore, u64)]) -> Frame {
        let gpu = self.gpu;
        let [acquired, drawn] = [(); 2].map(|()| gpu.own(gpu.create_semaphore(&Default::default(), None)));
        let index = loop {
            match self.swapchains.acquire_next_image(self.swapchain, u64::MAX, acquired, vk::Fence::null()) {
                Err(vk::Result::ERROR_OUT_OF_DATE_KHR) => self.replace_swapchain(),
                result => break result.unwrap().0,
            }
        };
        let image = self.swapchains.get_swapchain_images(self.swapchain).unwrap()[index as usize];
        let words = &noise(seed)[..(self.extent.width * self.extent.height) as usize];
        let source = gpu.upload(words);
        let commands = gpu.record(|commands| {
            let (layout, region) = (Layout::TRANSFER_DST_OPTIMAL, Image::region(self.extent));
            transition(gpu, commands, image, Layout::UNDEFINED, layout);
            gpu.cmd_copy_buffer_to_image(commands, source.handle, image, layout, &region);
            transition(gpu, commands, image, layout, Layout::PRESENT_SRC_KHR);
        });
        gpu.submit_between(0, &[&[(acquired, 0)], waits].concat(), commands, &[(drawn, 0)]);
        leave_picture(words.iter().map(|word| word.to_le_bytes()).map(|[b, g, r, _]| [r, g, b]));
        Frame { index, drawn }
    }

    /// Presents to several windows in one call, and says whether they are still up to date.
    unsafe fn present(frames: &[(&Self, Frame)]) -> bool {
        let swapchains: Vec<_> = frames.iter().map(|(window, _)| window.swapchain).collect();
        let (indices, waits): (Vec<_>, Vec<_>) = frames.iter().map(|(_, frame)| (frame.index, frame.drawn)).unzip();
        let mut results = vec![vk::Result::ERROR_UNKNOWN; frames.len()];
        let info =
            vk::PresentInfoKHR::default().wait_semaphores(&waits).swapchains(&swapchains).image_indices(&indices);
        let first = frames[0].0;
        let outcome = first.swapchains.queue_present(*first.gpu.queues[0].lock(), &info.results(&mut results));
        assert!(!results.contains(&vk::Result::ERROR_UNKNOWN));
        outcome != Err(vk::Result::ERROR_OUT_OF_DATE_KHR) && !outcome.unwrap()
    }

    unsafe fn show(&mut self, seed: u64) {
        let frame = self.draw(seed, &[]);
        if !Self::present(&[(self, frame)]) {
            self.replace_swapchain();
        }
    }
}

impl Drop for Window<'_> {
    fn drop(&mut self) {
        // SAFETY: the device is idle, and they are not used again.
        unsafe {
            self.gpu.device_wait_idle().unwrap();
            self.swapchains.destroy_swapchain(self.swapchain, None);
            self.surfaces.destroy_surface(self.surface, None);
        }
    }
}

/// Ten frames. It makes a new swapchain whenever it is told that its own is out of date.
unsafe fn frames() {
    let gpu = open();
    let mut window = Window::new(&gpu, 96, 64);
    (1..=10).for_each(|seed| window.show(seed));
}

unsafe fn resize() {
    let gpu = open();
    let mut window = Window::new(&gpu, 64, 64);
    for (width, height) in [(128, 100), (33, 127), (90, 45)] {
        window.show(width.into());
        gpu.device_wait_idle().unwrap();
        SERVER
            .configure_window(window.id, &ConfigureWindowAux::new().width(width).height(height))
            .unwrap()
            .check()
            .unwrap();
        window.replace_swapchain();
        window.show(height.into());
    }
}

unsafe fn two_windows() {
    let gpu = open();
    let (mut left, mut right) = (Window::new(&gpu, 64, 48), Window::new(&gpu, 100, 120));
    for seed in 1..=4 {
        let frames = (left.draw(seed, &[]), right.draw(10 + seed, &[]));
        assert!(Window::present(&[(&left, frames.0), (&right, frames.1)]));
    }
    drop(right);
    left.show(20);
}

unsafe fn acquire_before_listing() {
    LISTS_LATE.store(true, Ordering::Relaxed);
    Window::new(&open(), 64, 64).show(1);
}

/// Images are presented in another order than they were acquired in.
unsafe fn hold_two_images() {
    let gpu = open();
    let mut window = Window::new(&gpu, 64, 64);
    for seed in 1..=4 {
        let [first, second] = [seed, 10 + seed].map(|seed| window.draw(seed, &[]));
        [second, first].into_iter().for_each(|frame| assert!(Window::present(&[(&window, frame)])));
    }
    window.show(20);
}

/// The present blocks on a software driver, until another thread lets the frame be drawn.
unsafe fn present_before_signal() {
    let gpu = open();
    let (mut window, gate) = (Window::new(&gpu, 64, 64), gpu.timeline());
    for round in 1..=3 {
        let frame = window.draw(round, &[(gate, round)]);
        std::thread::scope(|scope| {
            scope.spawn(|| {
                std::thread::sleep(std::time::Duration::from_millis(20));
                gpu.signal(gate, round);
            });
            assert!(Window::present(&[(&window, frame)]));
        });
    }
}
