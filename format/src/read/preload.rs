//! Packets kept in memory, so that going through them later costs no reading.

use super::{Packet, Reader};
use crate::Damage;
use crate::file::packet::{PacketKind, Tag};

struct Kept {
    kind: PacketKind,
    tag: Tag,
    command: Option<u16>,
    thread: u32,
    time_ns: u64,
    id: u64,
    frame: u64,
    torn: Option<u64>,
    duration_ns: Option<u64>,
    end: usize,
}

#[derive(Default)]
pub struct Preloaded {
    packets: Vec<Kept>,
    payloads: Vec<u8>,
}

impl Reader {
    /// Reads on to the end of this frame, or of the trace.
    pub fn preload(&mut self, last_frame: u64) -> Result<Preloaded, Damage> {
        let mut all = Preloaded::default();
        while self.frames < last_frame
            && let Some(packet) = self.next_packet()?
        {
            let Packet { kind, tag, thread, time_ns, id, frame, torn, duration_ns, command_id: command, .. } = packet;
            all.payloads.extend_from_slice(packet.payload);
            all.packets.push(Kept {
                kind,
                tag,
                command,
                thread,
                time_ns,
                id,
                frame,
                torn,
                duration_ns,
                end: all.payloads.len(),
            });
        }
        Ok(all)
    }
}

impl Preloaded {
    /// `reader` is the one that they came from.
    pub fn packets<'a>(&'a self, reader: &'a Reader) -> impl Iterator<Item = Packet<'a>> {
        let (schema, offset, mut start) = (&reader.schema, reader.offset, 0);
        self.packets.iter().map(
            move |&Kept { kind, tag, command: command_id, thread, time_ns, id, frame, torn, duration_ns, end }| {
                let (command, payload) = (
                    command_id.and_then(|id| schema.command(id)),
                    &self.payloads[std::mem::replace(&mut start, end)..end],
                );
                Packet {
                    kind,
                    tag,
                    thread,
                    time_ns,
                    id,
                    frame,
                    command,
                    payload,
                    torn,
                    duration_ns,
                    schema,
                    offset,
                    command_id,
                }
            },
        )
    }
}
