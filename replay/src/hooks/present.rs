//! Presents: a stand-in image goes to a window, a screenshot, the exported picture and the checksums, as asked.

use super::{Context, Next, external, swapchain};
use crate::call::Call;
use crate::device::Device;
use crate::pictures::Texels;
use crate::report::{Outcome, Result, Stop};
use crate::sync::Signals;
use crate::window::{Screen, Target};
use crate::world::{Owner, World};
use ash::vk::{self, Handle};
use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;
use vktape_driver::Gpu;
use vktape_driver::readback::{Picture, Readback};
use vktape_format::api::{args, find_in_chain, slice};

/// The replay waits rather than get further ahead of the device than this many presents.
const IN_FLIGHT: usize = 4;
/// A checksum comes within a few presents, or never.
const HASHES_KEPT: usize = 1024;
/// How long to wait for a copy while some work waits for the host.
const PATIENCE_NS: u64 = 2_000_000_000;

struct Copy {
    work: Readback,
    picture: Picture,
    index: u32,
    present: u64,
    frame: u64,
    /// Its place among the images of its present, if it is to be a screenshot.
    screenshot: Option<usize>,
    /// Whether it goes to the host, and not only to a window.
    is_read: bool,
}

#[derive(Default)]
pub struct Presenter {
    /// The queue of the latest present.
    pub queue: u64,
    pub presents: u64,
    copies: VecDeque<Copy>,
    spare: Vec<Readback>,
    /// The frame and the hash of each present.
    hashes: BTreeMap<u64, (u64, u64)>,
    screen: Option<Screen>,
    is_retired: bool,
}

impl Presenter {
    pub fn is_showing(&self) -> bool {
        self.screen.is_some()
    }

    /// Gives up the window for good.
    pub fn retire(&mut self) {
        (self.screen, self.is_retired) = (None, true);
    }

    pub fn wait_for_image(&self, index: u32, is_gated: bool) -> Result<()> {
        for copy in self.copies.iter().filter(|copy| copy.index == index) {
            copy.work.job.is_done_within(if is_gated { PATIENCE_NS } else { u64::MAX })?;
        }
        Ok(())
    }

    /// Deals with the copies that are done, after waiting this long for each up to the present `through`.
    fn harvest(&mut self, world: &mut World, through: u64, timeout: u64) -> Result<()> {
        while let Some(copy) = self.copies.front() {
            if !copy.work.job.is_done_within(if copy.present <= through { timeout } else { 0 })? {
                break;
            }
            let Some(Copy { work, picture, present, frame, screenshot, is_read, .. }) = self.copies.pop_front() else {
                break;
            };
            if is_read && world.verifies_checksums() {
                self.hashes.insert(present, (frame, work.hash()));
                if self.hashes.len() > HASHES_KEPT {
                    self.hashes.pop_first();
                }
            }
            if is_read && world.options.wants_pictures() {
                let texels = Texels::new(&picture, work.buffer.bytes());
                screenshot.map(|nth| texels.write_screenshot(&world.options, frame, nth)).transpose()?;
                if frame >= world.pictures.last_presented.as_ref().map_or(0, |last| last.0) {
                    world.pictures.last_presented = Some((frame, texels));
                }
            }
            self.spare.push(work);
        }
        Ok(())
    }

    pub fn finish(&mut self, world: &mut World, signals: &mut Signals) -> Result<()> {
        self.harvest(world, u64::MAX, if signals.is_gated() { PATIENCE_NS } else { u64::MAX })?;
        self.copies.drain(..).for_each(std::mem::forget);
        Ok(())
    }

    /// An image of the window, if there is to be one and it has one to give.
    unsafe fn target(
        &mut self,
        world: &mut World,
        gpu: &Arc<Gpu>,
        instance: usize,
        surface: u64,
        family: u32,
        picture: &Picture,
    ) -> Option<Target> {
        let Owner::Instance(instance) = &world.owners[instance] else { return None };
        if self.screen.is_none() && instance.can_show && !self.is_retired {
            let window = world.windows.window(surface, picture.extent);
            // SAFETY: the instance has the extensions for windows, and any other swapchain of the surface is retired.
            match window.map_or(Err(vk::Result::ERROR_SURFACE_LOST_KHR), |window| unsafe {
                Screen::new(instance, gpu, window, family, picture)
            }) {
                Ok(screen) => self.screen = Some(screen),
                Err(vk::Result::ERROR_OUT_OF_DATE_KHR) => {}
                Err(error) => {
                    self.is_retired = true;
                    world.say_once(format_args!("cannot show a window ({error:?}); the replay goes on without one"));
                }
            }
        }
        let screen = self.screen.as_ref().filter(|screen| world.windows.is_open(&screen.window))?;
        let acquired = screen.acquire();
        if acquired.is_err_and(|error| error != vk::Result::TIMEOUT) {
            // SAFETY: no worker is using a queue, and no work waits for the host.
            let _ = unsafe { gpu.device.device_wait_idle() };
            self.screen = None;
        }
        acquired.ok()
    }
}

/// Says whether it has submitted anything, and with it the waits.
unsafe fn present_one(
    context: &mut Context,
    queue: u64,
    swapchain: u64,
    index: u32,
    nth: usize,
    waits: &[vk::Semaphore],
) -> Result<bool> {
    let (frame, world, device) =
        (context.output.map(|output| (output.frame, output.ends_frame())), &mut *context.world, &mut *context.device);
    let (is_gated, gpu, instance) = (device.signals.is_gated(), device.gpu.clone(), device.instance);
    let (handle, family) = device.use_queue(queue).map(|queue| (queue.handle, queue.family))?;
    let own = swapchain::find(device, swapchain)?;
    let (picture, surface, presenter) = (own.picture(index)?, own.surface, &mut own.presenter);
    (presenter.queue, presenter.presents) = (queue, presenter.presents + 1);
    let screenshot =
        frame.is_some_and(|(frame, ends)| ends && world.options.screenshots.contains(frame)).then_some(nth);
    // Where submits end the frames, any present may be the last before a screenshot.
    let is_kept =
        world.options.export_png.is_some() || (world.options.wants_pictures() && frame.is_some_and(|(_, ends)| !ends));
    let is_read = screenshot.is_some() || is_kept || world.verifies_checksums();
    // SAFETY: the caller has the use of the queue, and the image is ready to be presented.
    unsafe {
        // A real present can block until its image is drawn.
        let target = (!is_gated).then(|| presenter.target(world, &gpu, instance, surface, family, &picture)).flatten();
        if !is_read && target.is_none() {
            return Ok(false);
        }
        let mut work = Readback::reuse(&mut presenter.spare, &gpu, family, if is_read { picture.bytes() } else { 4 })?;
        work.job.submit(handle, waits, target.map(|target| target.drawn).as_slice(), |commands| {
            target.iter().for_each(|target| target.draw(&gpu.device, commands, &picture));
            if is_read {
                picture.copy_to(&gpu.device, commands, work.buffer.buffer);
            }
        })?;
        presenter.screen.iter().zip(target).for_each(|(screen, target)| _ = screen.present(handle, target));
        let (present, frame) = (presenter.presents, frame.map_or(u64::MAX, |(frame, _)| frame));
        presenter.copies.push_back(Copy { work, picture, index, present, frame, screenshot, is_read });
        presenter.harvest(world, present.saturating_sub(IN_FLIGHT as u64), if is_gated { 0 } else { u64::MAX })?;
    }
    Ok(true)
}

pub unsafe fn present(context: &mut Context) -> Result<Next> {
    let given: args::vkQueuePresentKHR = context.call.args();
    // SAFETY: a hook's arguments are decoded, and this call runs where no worker is using a queue.
    unsafe {
        let info: &vk::PresentInfoKHR = given.pPresentInfo.get();
        let mut waits = slice(info.p_wait_semaphores, info.wait_semaphore_count);
        external::take_waits(context, given.queue, waits)?;
        let images = slice(info.p_swapchains, info.swapchain_count)
            .iter()
            .zip(slice(info.p_image_indices, info.swapchain_count));
        for (nth, (swapchain, &index)) in images.enumerate() {
            if present_one(context, given.queue, swapchain.as_raw(), index, nth, waits)? {
                waits = &[];
            }
        }
        let device = &mut *context.device;
        if !waits.is_empty() {
            device.pass(given.queue, waits, &[], vk::Fence::null())?;
        }
        let fences = find_in_chain::<vk::SwapchainPresentFenceInfoEXT>(info.p_next)
            .map_or(&[][..], |own| slice(own.p_fences, own.swapchain_count));
        for &fence in fences.iter().filter(|fence| !fence.is_null()) {
            device.signals.fence(fence.as_raw()).raise(1);
            device.pass(given.queue, &[], &[], fence)?;
        }
        // A software driver's present returns when the image is drawn, and programs come to rely on that.
        let was_software = device.port.as_ref().is_some_and(|port| port.was_software);
        if (was_software || device.gpu.physical.is_software() || context.output.is_none()) && !device.signals.is_gated()
        {
            device.catch_up()?;
        }
    }
    Ok(Next::Skip)
}

/// The program may take a finished present to mean that its frame's work is done.
pub unsafe fn wait(context: &mut Context) -> Result<Next> {
    if context.captured() == Some(vk::Result::SUCCESS) {
        // SAFETY: this call runs at its Output, where no worker is using a queue.
        unsafe { context.device.catch_up() }?;
    }
    Ok(Next::Skip)
}

pub fn check_frame(world: &mut World, device: &mut Device, swapchain: u64, present: u64, hash: u64) -> Result<()> {
    let Some(own) = device.swapchains.all.get_mut(&swapchain) else { return Ok(()) };
    own.presenter.harvest(world, present, u64::MAX)?;
    match own.presenter.hashes.remove(&present) {
        Some((frame, live)) if live != hash => {
            return Err(Stop::new(Outcome::Differs, format_args!("frame {frame} differs from the captured one")));
        }
        found => world.checked.frames += u64::from(found.is_some()),
    }
    Ok(())
}

/// Waits for a device's work and takes its last pictures. Says whether it is idle.
///
/// # Safety
/// No worker is using a queue.
pub unsafe fn finish_device(world: &mut World, device: &mut Device) -> Result<bool> {
    // SAFETY: the caller's promise.
    let is_idle = unsafe { device.catch_up() }?;
    device.swapchains.all.values_mut().try_for_each(|own| own.presenter.finish(world, &mut device.signals))?;
    if let Some(texels) = device.attachments.latest().filter(|_| is_idle) {
        world.pictures.last_attachment = Some(texels);
    }
    Ok(is_idle)
}

/// Takes the screenshot of a frame that a submit has ended. No worker is using a queue.
pub fn end_frame(world: &mut World, call: &Call, frame: u64) -> Result<()> {
    let shoot = |world: &mut World, device: &mut Device| {
        // SAFETY: the caller has seen to that.
        let is_drawn = unsafe { finish_device(world, device) }? || world.pictures.last_presented.is_some();
        match world.pictures.latest().filter(|_| is_drawn) {
            Some(texels) => texels.write_screenshot(&world.options, frame, 0),
            None if world.options.probe.is_some() => Ok(()),
            None if !is_drawn => Err(Stop::bad(format_args!(
                "frame {frame} has no picture: at its end, submitted work still waits for a later call"
            ))),
            None => Err(Stop::bad(format_args!(
                "frame {frame} has no picture: nothing was presented or drawn up to its end"
            ))),
        }
    };
    call.resolved
        .owner
        .filter(|_| !call.is::<args::vkQueuePresentKHR>())
        .and_then(|owner| world.with_device(owner, shoot))
        .unwrap_or(Ok(()))
}

/// Lets the submitted work run to its end, which is where a crash on a driver's thread shows. No worker is busy.
pub fn end_replay(world: &mut World) -> Result<()> {
    // SAFETY: the caller has seen to that.
    world.each_device(|world, device| unsafe { finish_device(world, device) }.map(drop))
}
