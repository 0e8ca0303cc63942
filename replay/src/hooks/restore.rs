//! Puts back what a snapshot holds beyond calls: contents, layouts, and the states of fences, semaphores, events and
//! queries. No call is running meanwhile.

use crate::device::Device;
use crate::report::{Result, Stop};
use crate::world::World;
use ash::vk::{self, Handle};
use foldhash::HashMap;
use vktape_driver::contents::{LaidOut, Mover, Piece};
use vktape_format::Packet;
use vktape_format::note::Note;
use vktape_format::snapshot::{ImageShape, LayoutRun, Restore};

/// The work on one device's contents.
pub struct Restoring {
    mover: Mover,
    /// The images that are open for writing, by live handle.
    images: HashMap<u64, (ImageShape, Vec<LayoutRun>)>,
}

fn restoring(device: &mut Device) -> Result<&mut Restoring> {
    if device.restoring.is_none() {
        let queue = device.best_queue().ok_or_else(|| Stop::bad("the device has no queue"))?;
        // SAFETY: no call runs until `finish` has dropped it.
        let mover = unsafe { Mover::new(&device.gpu, queue) }?;
        device.restoring = Some(Restoring { mover, images: HashMap::default() });
    }
    device.restoring.as_mut().ok_or_else(|| Stop::bad("the device has no queue"))
}

pub fn take(world: &mut World, device: u64, what: Restore, packet: &Packet) -> Result<()> {
    let (kind, handle) = what.object();
    // The driver may have refused to make it.
    let Some(live) = world.objects.find(device, kind.as_raw(), handle).map(|object| object.data) else { return Ok(()) };
    let bytes = Note::with_contents(packet.payload).map_or(&[][..], |(_, bytes)| bytes);
    world.is_restoring = true;
    // SAFETY: the handle is that of a live object of the kind that the note names.
    let put_back =
        |world: &mut World, device: &mut Device| unsafe { put_back(world, device, live.handle, what, bytes) };
    match world.with_device(live.owner as usize, put_back) {
        Some(Ok(false)) => Err(packet.damage("a snapshot has contents that do not fit their resource").into()),
        outcome => outcome.transpose().map(drop),
    }
}

/// Says whether the contents fit.
unsafe fn put_back(world: &mut World, device: &mut Device, live: u64, what: Restore, bytes: &[u8]) -> Result<bool> {
    let write = |mover: &mut Mover, piece: Piece| {
        let fits = piece.size() == Some(bytes.len() as u64);
        Ok(fits.then(|| mover.write(&piece, bytes)).transpose()?.is_some())
    };
    match what {
        Restore::Image { shape, layouts, is_preinitialized, .. } => {
            let Restoring { mover, images } = restoring(device)?;
            mover.begin_image(vk::Image::from_raw(live), &shape, is_preinitialized);
            images.insert(live, (shape, layouts));
        }
        Restore::Texels { part, .. } => {
            let Restoring { mover, images } = restoring(device)?;
            let Some((shape, layouts)) = images.get(&live) else { return Ok(false) };
            return write(
                mover,
                Piece::Texels(LaidOut { image: vk::Image::from_raw(live), shape: *shape, layouts }, part),
            );
        }
        Restore::Bytes { offset, .. } => {
            let piece = Piece::Bytes(vk::Buffer::from_raw(live), offset..offset.saturating_add(bytes.len() as u64));
            return write(&mut restoring(device)?.mover, piece);
        }
        Restore::SetEvent { .. } => {
            device.signals.note_event(live, true);
            restoring(device)?.mover.set_event(vk::Event::from_raw(live));
        }
        Restore::Queries { kind, states, .. } => {
            let (kind, control) = (vk::QueryType::from_raw(kind), device.occlusion_control);
            if !states.available.is_empty() && ![vk::QueryType::OCCLUSION, vk::QueryType::TIMESTAMP].contains(&kind) {
                device.query_pools.entry(live).and_modify(|pool| pool.lose_results(Mover::can_restore(kind)));
                world.say_once(format_args!("a snapshot cannot put back the results of {kind:?} queries"));
            }
            restoring(device)?.mover.write_queries(vk::QueryPool::from_raw(live), kind, states, control)?;
        }
        Restore::Swapchain { presents, .. } => {
            device.swapchains.all.entry(live).and_modify(|own| own.presenter.presents = presents.min(1 << 62));
        }
        // SAFETY: the caller's promise.
        Restore::Fence { is_signalled, .. } => unsafe { set_fence(device, live, is_signalled) }?,
        // SAFETY: the caller's promise.
        Restore::Semaphore { value, .. } => unsafe { signal_semaphore(device, live, value) }?,
    }
    Ok(true)
}

unsafe fn set_fence(device: &mut Device, fence: u64, is_signalled: bool) -> Result<()> {
    let (own, handle) = (device.signals.fence(fence), vk::Fence::from_raw(fence));
    // SAFETY: the fence is alive, and no work uses it.
    unsafe {
        match (own.promise.get() != 0, is_signalled) {
            (false, true) => {
                own.raise(1);
                device.pass(0, &[], &[], handle)
            }
            (true, false) => {
                own.reset();
                Ok(device.gpu.device.reset_fences(&[handle])?)
            }
            _ => Ok(()),
        }
    }
}

/// Does nothing to one that has got that far.
unsafe fn signal_semaphore(device: &mut Device, semaphore: u64, value: u64) -> Result<()> {
    let own = device.signals.semaphore(semaphore);
    // SAFETY: the semaphore is alive, and no call is running.
    unsafe {
        match (own.is_timeline, own.promise.get()) {
            (true, reached) if reached < value => device.signal(semaphore, value),
            (false, 0) => {
                own.raise(1);
                own.is_borrowed = true;
                device.pass(0, &[], &[vk::Semaphore::from_raw(semaphore)], vk::Fence::null())
            }
            _ => Ok(()),
        }
    }
}

/// For before the host writes memory, which a new image's first transition could spoil if that came later.
pub fn flush(world: &mut World) -> Result<()> {
    world.each_device(|_, device| Ok(device.restoring.iter_mut().try_for_each(|own| own.mover.flush())?))
}

/// Gives the images their layouts, and waits for all that has been put back.
pub fn finish(world: &mut World) -> Result<()> {
    world.is_restoring = false;
    world.each_device(|_, device| {
        if let Some(Restoring { mut mover, images }) = device.restoring.take() {
            for (&image, (shape, layouts)) in &images {
                mover.end_image(LaidOut { image: vk::Image::from_raw(image), shape: *shape, layouts });
            }
            mover.flush()?;
        }
        // SAFETY: no call is running.
        unsafe { device.catch_up() }.map(drop)
    })
}
