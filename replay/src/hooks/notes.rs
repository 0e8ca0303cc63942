//! What the layer has noted between the calls.

use super::{memory, restore};
use crate::report::{Outcome, Result, Stop};
use crate::world::World;
use ash::vk::ObjectType;
use vktape_format::Packet;
use vktape_format::note::Note;

pub fn take_note(world: &mut World, note: Note, packet: &Packet) -> Result<()> {
    match note {
        Note::Gpu(gpu) => drop(world.captured_gpus.insert(gpu.handle, gpu)),
        Note::Traits(traits) => drop(world.portability.noted.insert(packet.thread, traits)),
        Note::HasChecksums => world.checked.has_checksums = true,
        Note::MovableResources => (world.moves_contents, world.were_movable) = (true, true),
        Note::Restore { device, what } => restore::take(world, device, what, packet)?,
        Note::SnapshotEnd { .. } => {
            world.is_in_snapshot = false;
            restore::finish(world)?;
        }
        Note::Inexact { reason } => world.say_once(format_args!("the trace may be inexact: {reason}")),
        Note::UnknownCommand { name } => world.say_once(format_args!("the trace lacks any calls of {name}")),
        Note::UnknownStruct { s_type } => {
            world.say_once(format_args!("the trace lacks a chained struct with sType {s_type}"))
        }
        Note::MemoryChecksum { device, memory, ranges, hash } if world.options.verify => {
            if !memory::has_checksum(world, device, memory, &ranges, hash)? {
                let (start, end) =
                    (ranges.first().map_or(0, |range| range.0), ranges.last().map_or(0, |range| range.1));
                let what =
                    format!("what the program could read back differs, within bytes {start}..{end} of an allocation");
                let (id, name) = world.latest_calls.get(&packet.thread).copied().unwrap_or((packet.id - 1, "?"));
                return Err(Stop::new(Outcome::Differs, what).at(id, name));
            }
            world.checked.readbacks += 1;
        }
        Note::FrameChecksum { device, swapchain, present, hash } if world.options.verify => {
            let Some(owner) =
                world.objects.find(0, ObjectType::DEVICE.as_raw(), device).map(|device| device.data.owner)
            else {
                return Ok(());
            };
            let check = |world: &mut World, device: &mut _| {
                super::present::check_frame(world, device, swapchain, present, hash)
            };
            world.with_device(owner as usize, check).transpose()?;
        }
        _ => {}
    }
    Ok(())
}
