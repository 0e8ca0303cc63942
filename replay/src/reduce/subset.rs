//! Writes the trace that has only some of another's calls and Memory packets.

use super::graph::Unit;
use foldhash::{HashMap, HashSet};
use std::io;
use std::path::Path;
use vktape_format::file::header::Closing;
use vktape_format::file::packet::Tag;
use vktape_format::note::Note;
use vktape_format::objects::Tracker;
use vktape_format::schema::Definition;
use vktape_format::{PacketKind, Reader, Writer};

/// `kept` is in order, and `reader` at the start of its trace. Call and object ids are counted anew.
pub fn write(mut reader: Reader, definitions: &[Definition], kept: &[Unit], path: &Path) -> io::Result<()> {
    let mut writer = Writer::create(path, reader.start())?;
    writer.define(definitions);
    let (mut units, mut due) = (0.., kept.iter().copied().peekable());
    // The threads that are in a kept call, and the names of those that have had none yet.
    let (mut open, mut names) = (HashSet::default(), HashMap::default());
    let mut tracker = Tracker::default();
    while (due.peek().is_some() || !open.is_empty())
        && let Ok(Some(packet)) = reader.next_packet()
    {
        let is_kept = match packet.kind {
            PacketKind::Input | PacketKind::Memory => units.next().is_some_and(|unit| due.next_if_eq(&unit).is_some()),
            PacketKind::Output => open.remove(&packet.thread),
            PacketKind::Note => match Note::from_bytes(packet.payload) {
                Some(Note::Thread { .. }) => {
                    names.insert(packet.thread, packet.payload.to_vec());
                    false
                }
                Some(Note::Gpu(_) | Note::GpuUsed { .. } | Note::MovableResources | Note::SnapshotEnd { .. }) => true,
                Some(Note::Snapshot { .. } | Note::Gap { .. }) => {
                    open.clear();
                    true
                }
                Some(Note::Restore { device, what }) => {
                    let (kind, handle) = what.object();
                    tracker.objects.find(device, kind.as_raw(), handle).is_some()
                }
                // These tell of the whole run, and would be false of a part of it.
                Some(
                    Note::DeviceLost { .. }
                    | Note::Breadcrumbs { .. }
                    | Note::BufferAddress { .. }
                    | Note::HasChecksums
                    | Note::MemoryChecksum { .. }
                    | Note::FrameChecksum { .. },
                ) => false,
                _ => open.contains(&packet.thread),
            },
        };
        if !is_kept {
            continue;
        }
        // What the reader has let through can still be malformed, and the replay will say so.
        let _ = tracker.observe(&packet);
        if let Some(name) = names.remove(&packet.thread) {
            writer.packet(packet.thread, Tag::NOTE, packet.time_ns, &name, false)?;
        }
        if packet.kind == PacketKind::Input {
            open.insert(packet.thread);
        }
        writer.packet(packet.thread, packet.tag, packet.time_ns, packet.payload, packet.torn.is_some())?;
    }
    let header = reader.header();
    let is_closed = header.is_some_and(|header| header.closing == Closing::Closed);
    writer.finish(if is_closed { Closing::Closed } else { Closing::Open }, header.and_then(|header| header.exit))
}
