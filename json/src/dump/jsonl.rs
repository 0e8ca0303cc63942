//! JSON Lines: an object for each packet.

use super::Printer;
use crate::call::Half;
use crate::writer::Json;
use vktape_format::codec::CodecError;
use vktape_format::memory::Writes;
use vktape_format::note::Note;
use vktape_format::objects::Mention;
use vktape_format::{Packet, PacketKind};

pub struct JsonLines;

impl Printer for JsonLines {
    fn packet(&mut self, out: &mut Json, packet: &Packet, mentions: &[Mention]) -> Result<(), CodecError> {
        out.object(|json| members(json, packet, mentions))?;
        out.buffer.push(b'\n');
        Ok(())
    }
}

fn members(json: &mut Json, packet: &Packet, mentions: &[Mention]) -> Result<(), CodecError> {
    json.key("packet").word(match packet.kind {
        PacketKind::Input => "input",
        PacketKind::Output => "output",
        PacketKind::Memory => "memory",
        PacketKind::Note => "note",
    });
    json.key("id").number(packet.id);
    json.key("thread").number(packet.thread);
    json.key("time_ns").number(packet.time_ns);
    json.key("frame").number(packet.frame);
    match (packet.kind, packet.command) {
        (PacketKind::Input, Some(command)) => {
            json.key("call").word(&command.name);
            Half::of(packet, command, mentions).input_json(json.key("args"))?;
            if let Some(address) = packet.torn {
                json.key("torn").address(address);
            }
        }
        (_, Some(command)) => {
            json.key("call").word(&command.name);
            Half::of(packet, command, mentions).output_json(json, "args")?;
        }
        (PacketKind::Memory, None) => {
            json.key("memory").optional(mentions.first(), |json, memory| json.word(&memory.label(packet.schema)));
            let mut writes = Writes::parse(packet.payload)?;
            json.key("writes").next().push(b'[');
            while let Some((offset, bytes)) = writes.next_run()? {
                json.object(|json| {
                    json.key("offset").number(offset);
                    json.key("size").number(bytes.len() as u64);
                    json.key("data").bytes(bytes);
                });
            }
            json.buffer.push(b']');
        }
        (_, None) => json.key("note").optional(Note::from_bytes(packet.payload), |json, note| json.serialized(&note)),
    }
    Ok(())
}
