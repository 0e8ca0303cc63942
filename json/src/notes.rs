//! What the layer had to say between calls, as a line of text each.

use crate::crash::{method, quoted};
use crate::info::gpu_text;
use crate::words::{self, count, duration};
use ash::vk::ObjectType as Kind;
use vktape_format::Packet;
use vktape_format::api::enum_name;
use vktape_format::note::{AddressMethod, Claim, Note};
use vktape_format::objects::{Mention, Objects};
use vktape_format::snapshot::Restore;

/// The text of a note that is about the run as a whole, and not about what its thread is doing.
pub(crate) fn heading(note: &Note, frame: u64) -> Option<String> {
    Some(match note {
        Note::Snapshot { frames, calls, reason } => format!(
            "snapshot of the objects after the program's {} and {}; before it: {}",
            count(*frames, "frame"),
            count(*calls, "call"),
            reason.text()
        ),
        Note::SnapshotEnd { pause_ns } => format!("end of the snapshot, which took {}", duration(*pause_ns)),
        Note::Gap { reason } => format!("gap from frame {frame}: {}", reason.text()),
        Note::Mark { text, offset_ns } => {
            format!("mark {}, {} into frame {frame}", quoted(text.as_bytes()), duration(*offset_ns))
        }
        _ => return None,
    })
}

/// A Note packet, and the objects that are alive at it.
pub(crate) struct Setting<'a> {
    pub packet: &'a Packet<'a>,
    pub objects: &'a Objects<()>,
}

impl Setting<'_> {
    fn label(&self, device: u64, kind: Kind, handle: u64) -> String {
        let id = self.objects.find(device, kind.as_raw(), handle).map(|object| object.id);
        Mention { kind: kind.as_raw(), handle, id }.label(self.packet.schema)
    }

    /// It may hold control characters from the trace.
    pub fn text(&self, note: &Note) -> String {
        let device = |&handle: &u64| self.label(0, Kind::DEVICE, handle);
        match note {
            Note::Thread { tid, name } => format!("thread {} starts, with system id {tid}", quoted(name.as_bytes())),
            Note::Gpu(gpu) => format!("physical device {:#x} is {}", gpu.handle, gpu_text(gpu)),
            Note::GpuUsed { handle } => format!("the program uses {}", self.label(0, Kind::PHYSICAL_DEVICE, *handle)),
            Note::UnknownStruct { s_type } => format!("a chained struct with sType {s_type} is not captured"),
            Note::UnknownCommand { name } => format!("calls of {name} are not captured"),
            Note::HiddenExtension { name, reason } => format!("{name} is hidden from the program: {reason}"),
            Note::Inexact { reason } => format!("the trace may be inexact: {reason}"),
            Note::DeviceLost { device: lost, fault: None } => format!("{} is lost", device(lost)),
            Note::DeviceLost { device: lost, fault: Some(fault) } => {
                let places = fault.addresses.iter().map(|at| format!(", at {:#x}", at.address));
                format!("{} is lost: {}{}", device(lost), fault.description, places.collect::<String>())
            }
            Note::Breadcrumbs { device, method: how, unfinished } => {
                let crumbs = unfinished.iter().map(|crumb| {
                    let buffer = self.label(*device, Kind::COMMAND_BUFFER, crumb.command_buffer);
                    format!(
                        "; {buffer} started {} and finished {}",
                        count(crumb.started.into(), "action"),
                        crumb.finished
                    )
                });
                format!("breadcrumbs by {}{}", method(*how), crumbs.collect::<String>())
            }
            Note::HasChecksums => "the trace has checksums".into(),
            Note::MovableResources => "buffers and images can be read for snapshots".into(),
            Note::MemoryChecksum { device, memory, ranges, hash } => {
                let bytes =
                    ranges.iter().fold(0u64, |sum, (start, end)| sum.saturating_add(end.saturating_sub(*start)));
                let memory = self.label(*device, Kind::DEVICE_MEMORY, *memory);
                format!("checksum {hash:016x} of {} that the device wrote to {memory}", count(bytes, "byte"))
            }
            Note::FrameChecksum { device, swapchain, present, hash } => {
                let swapchain = self.label(*device, Kind::SWAPCHAIN_KHR, *swapchain);
                format!("checksum {hash:016x} of present {present} of {swapchain}")
            }
            Note::Claim(claim) => claim_text(claim),
            Note::BufferAddress { device, buffer, address } => {
                format!("{} lies at {address:#x}", self.label(*device, Kind::BUFFER, *buffer))
            }
            Note::Traits(traits) => format!(
                "the device is {}, with {} and queue families of {:?} queues",
                traits.name,
                count(traits.memory_types.len() as u64, "memory type"),
                traits.families.iter().map(|family| family.1).collect::<Vec<_>>()
            ),
            Note::Restore { device, what } => format!("restore {}", self.restored(*device, what)),
            Note::Snapshot { .. } | Note::SnapshotEnd { .. } | Note::Gap { .. } | Note::Mark { .. } => {
                heading(note, self.packet.frame).unwrap_or_default()
            }
        }
    }

    fn restored(&self, device: u64, what: &Restore) -> String {
        let label = |kind, handle: &u64| self.label(device, kind, *handle);
        let size = || words::bytes(Note::with_contents(self.packet.payload).map_or(0, |note| note.1.len() as u64));
        match what {
            Restore::Image { image, shape, has_texels, .. } => {
                let ([width, height, depth], image) = (shape.extent, label(Kind::IMAGE, image));
                let format = enum_name("VkFormat", shape.format).unwrap_or("an unknown format");
                let texels = if *has_texels { " and texels" } else { "" };
                format!("the layouts{texels} of {image}, {width}x{height}x{depth} of {format}")
            }
            Restore::Texels { image, part } => {
                let (image, level, layer, rows) = (label(Kind::IMAGE, image), part.level, part.layer, &part.rows);
                format!("{} of {image}: level {level}, layer {layer}, slices {:?}, rows {rows:?}", size(), part.slices)
            }
            Restore::Bytes { buffer, offset } => format!("{} of {} at {offset}", size(), label(Kind::BUFFER, buffer)),
            Restore::Fence { fence, is_signalled } => {
                format!("{} as {}signalled", label(Kind::FENCE, fence), if *is_signalled { "" } else { "un" })
            }
            Restore::Semaphore { semaphore, value } => format!("{} to {value}", label(Kind::SEMAPHORE, semaphore)),
            Restore::SetEvent { event } => format!("{} as set", label(Kind::EVENT, event)),
            Restore::Queries { pool, states, .. } => {
                format!("{} with {} available", label(Kind::QUERY_POOL, pool), states.available.len())
            }
            Restore::Swapchain { swapchain, presents } => {
                format!("{} after {}", label(Kind::SWAPCHAIN_KHR, swapchain), count(*presents, "present"))
            }
        }
    }
}

fn claim_text(claim: &Claim) -> String {
    match claim {
        Claim::Addresses(AddressMethod::None) => "the device's addresses cannot be repeated".into(),
        Claim::Addresses(AddressMethod::Features) => "the driver's capture-replay features repeat its addresses".into(),
        Claim::Addresses(AddressMethod::Arena) => {
            "memory at fixed host addresses repeats the device's addresses".into()
        }
        Claim::Address(address) => format!("the call claims the address {address:#x}"),
        Claim::Data(parts) => format!("the call has opaque capture data for {}", count(parts.len() as u64, "part")),
        Claim::Checksum(hash) => format!("checksum {hash:016x} of what the call reads"),
        Claim::Footprint(footprint) => format!("the image takes {}", count(footprint.size, "byte")),
    }
}
