//! The child's end of a probe: it runs a submit's commands up to each stop, and reads the device there.

use super::content::Content;
use super::segments::{Segments, is_state};
use super::{Message, Observation, Request};
use crate::Options;
use crate::call::Call;
use crate::report::{Result, Stop};
use crate::supervisor::KNOWN;
use crate::world::World;
use ash::vk::{self, Handle, ImageAspectFlags as Aspect};
use foldhash::HashMap;
use vktape_driver::contents::{LaidOut, Mover, Piece, make_buffer_movable, make_image_movable};
use vktape_format::Packet;
use vktape_format::actions::is_action;
use vktape_format::api::abi::Args;
use vktape_format::api::args;
use vktape_format::snapshot::{ImagePart, PIECE_BYTES};
use vktape_format::state::inspect::{Inspector, Layouts, Place, Plan, Target};

pub struct Probe {
    /// Missing if only the driver's name is asked for.
    inspector: Option<Inspector>,
    /// For a submit that has not started.
    plan: Option<Plan>,
}

impl Probe {
    pub fn of(options: &Options) -> Option<Box<Self>> {
        let inspector = match options.probe.as_ref()? {
            Request::Frames(_) => return None,
            Request::Driver => None,
            Request::Stops(question) => Some(Inspector::new(question.clone())),
        };
        Some(Box::new(Self { inspector, plan: None }))
    }

    /// Must see every packet, before it is replayed.
    pub fn observe(&mut self, packet: &Packet) -> Result<()> {
        let known = || KNOWN.lock().clone().unwrap_or_default();
        if self.plan.is_none() && self.inspector.as_ref().map_or_else(|| known().driver.is_some(), Inspector::is_over) {
            Message::Done(known().validation_errors).send();
        }
        if let Some(inspector) = &mut self.inspector {
            self.plan = inspector.observe(packet)?.or(self.plan.take());
        }
        Ok(())
    }
}

/// For a call that is about to go to the driver.
///
/// # Safety
/// Its arguments are decoded, and no worker is busy.
pub unsafe fn intercept(world: &mut World, call: &mut Call) -> Result<()> {
    // SAFETY: the caller's promise. Decoded arguments are writable.
    unsafe {
        match call.command() {
            args::vkCreateBuffer::ID => {
                make_buffer_movable(call.args::<args::vkCreateBuffer>().pCreateInfo.get_mut(), &call.editor)
            }
            args::vkCreateImage::ID => {
                let info: &mut vk::ImageCreateInfo = call.args::<args::vkCreateImage>().pCreateInfo.get_mut();
                info.usage &= !vk::ImageUsageFlags::TRANSIENT_ATTACHMENT;
                make_image_movable(info, &call.editor);
            }
            _ => {}
        }
        let plan = world.probe.as_mut().and_then(|probe| probe.plan.take_if(|plan| plan.submit == call.id));
        let Some(plan) = plan else { return Ok(()) };
        run(world, call, &plan)?;
        // What is left for the submit itself is to wait and to signal.
        let given: args::vkQueueSubmit = *call.decoded.args.cast();
        if call.is::<args::vkQueueSubmit>() {
            let batches = given.pSubmits.slice_mut::<vk::SubmitInfo>(given.submitCount);
            batches.iter_mut().for_each(|batch| batch.command_buffer_count = 0);
        } else {
            let batches = given.pSubmits.slice_mut::<vk::SubmitInfo2>(given.submitCount);
            batches.iter_mut().for_each(|batch| batch.command_buffer_info_count = 0);
        }
    }
    Ok(())
}

unsafe fn run(world: &mut World, call: &Call, plan: &Plan) -> Result<()> {
    let prepared = world.with_device(call.resolved.owner.unwrap_or(usize::MAX), |_, device| {
        if device.signals.is_gated() {
            return Err(Stop::bad("the replay cannot stop inside this submit: submitted work waits for a later call"));
        }
        // SAFETY: no worker is busy.
        unsafe { device.catch_up() }?;
        let queue = device.use_queue(call.subject()).map(|queue| (queue.handle, queue.family))?;
        Ok((device.gpu.clone(), queue))
    });
    let Some((gpu, queue)) = prepared.transpose()? else { return Ok(()) };
    // SAFETY: the device is idle, and stays so but for these two, which wait for their own work.
    let (mut segments, mut mover) = unsafe { (Segments::new(&gpu, queue, plan), Mover::new(&gpu, queue)?) };
    let mut latest = HashMap::<(u64, Place), Vec<u8>>::default();
    for unit in &plan.units {
        let key = |target: &Target| (target.id, target.place.clone());
        let is_current = plan.commands[segments.done()..unit.span.start].iter().all(is_state)
            && unit.targets.iter().all(|target| latest.contains_key(&key(target)));
        let before = match () {
            _ if unit.span.is_empty() => vec![Vec::new(); unit.targets.len()],
            _ if is_current => unit.targets.iter().map(|own| latest.remove(&key(own)).unwrap_or_default()).collect(),
            _ => {
                segments.run_to(world, unit.span.start)?;
                read(world, &mut mover, plan.device, &unit.targets, &unit.layouts[0])?
            }
        };
        segments.run_to(world, unit.span.end)?;
        let after = read(world, &mut mover, plan.device, &unit.targets, &unit.layouts[1])?;
        latest = unit.targets.iter().map(key).zip(after.iter().cloned()).collect();
        let contents = unit.targets.iter().zip(before).zip(after);
        let contents = contents.map(|((target, before), after)| Content::new(target.clone(), before, after)).collect();
        let actions = plan.commands[unit.span.clone()].iter().filter(|own| is_action(own.name.command().name));
        let (command, actions) = (&plan.commands[unit.command], actions.map(|own| own.run).collect());
        let (run, call, span) = (command.run, command.name.text().into(), unit.span.clone());
        Message::Stop(Observation { run, call, submit: plan.submit, frame: plan.frame, span, actions, contents })
            .send();
    }
    let is_over = world.probe.as_ref().and_then(|probe| probe.inspector.as_ref()).is_some_and(Inspector::is_over);
    if is_over { Ok(()) } else { segments.run_to(world, plan.commands.len()) }
}

fn pieces<'a>(live: u64, target: &Target, layouts: &'a Layouts) -> Option<Vec<Piece<'a>>> {
    match &target.place {
        Place::Given(_) => None,
        Place::Bytes(range) => {
            let piece = |start: u64| Piece::Bytes(Handle::from_raw(live), start..range.end.min(start + PIECE_BYTES));
            Some(range.clone().step_by(PIECE_BYTES as usize).map(piece).collect())
        }
        Place::Texels(own) => {
            let (shape, layouts, aspect) = (target.shape?, layouts.get(&target.id)?, Aspect::from_raw(own.aspect));
            let run = layouts.iter().find(|run| run.level == own.level && run.layers.contains(&own.layer))?;
            if run.layouts[usize::from(aspect == Aspect::STENCIL)] == vk::ImageLayout::UNDEFINED.as_raw() {
                return None;
            }
            let mut parts = shape.parts(aspect, own.level, own.layer);
            if let Some(row) = own.row {
                parts.retain(|part| part.rows.contains(&row));
                parts.iter_mut().for_each(|part: &mut ImagePart| part.rows = row..row + 1);
            }
            let image = LaidOut { image: Handle::from_raw(live), shape, layouts };
            Some(parts.into_iter().map(|part| Piece::Texels(image, part)).collect())
        }
    }
}

/// An image whose layout is undefined has no bytes.
fn read(world: &World, mover: &mut Mover, device: u64, targets: &[Target], layouts: &Layouts) -> Result<Vec<Vec<u8>>> {
    let (mut all, mut owners, mut contents) = (Vec::new(), Vec::new(), Vec::new());
    for (index, target) in targets.iter().enumerate() {
        let live = world.objects.find(device, target.kind(), target.handle).map(|object| object.data.handle);
        all.extend(live.and_then(|live| pieces(live, target, layouts)).into_iter().flatten());
        owners.resize(all.len(), index);
        contents.push(if let Place::Given(bytes) = &target.place { bytes.clone() } else { Vec::new() });
    }
    let mut owners = owners.into_iter();
    mover.read(&all, |bytes| {
        contents[owners.next().unwrap_or(0)].extend_from_slice(bytes);
        Ok::<_, Stop>(())
    })?;
    Ok(contents)
}
