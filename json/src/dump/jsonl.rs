//! JSON Lines: an object for each packet.

use crate::call::Half;
use crate::writer::Json;
use vktape_format::codec::CodecError;
use vktape_format::memory::Writes;
use vktape_format::note::Note;
use vktape_format::objects::Mention;
use vktape_format::schema::Schema;
use vktape_format::{Packet, PacketKind};

/// What a line says of its packet, beside the payload.
#[derive(Clone, Copy)]
pub(super) struct Head {
    kind: PacketKind,
    command: Option<u16>,
    id: u64,
    thread: u32,
    time_ns: u64,
    frame: u64,
    torn: Option<u64>,
}

impl Head {
    /// `command` is the id in the schema of the packet's command, if it has one.
    pub fn of(packet: &Packet, command: Option<u16>) -> Self {
        let &Packet { kind, id, thread, time_ns, frame, torn, .. } = packet;
        Self { kind, command, id, thread, time_ns, frame, torn }
    }
}

pub(super) fn line(
    json: &mut Json,
    schema: &Schema,
    head: &Head,
    payload: &[u8],
    mentions: &[Mention],
) -> Result<(), CodecError> {
    json.next().extend_from_slice(match head.kind {
        PacketKind::Input => br#"{"packet":"input","id":"#,
        PacketKind::Output => br#"{"packet":"output","id":"#,
        PacketKind::Memory => br#"{"packet":"memory","id":"#,
        PacketKind::Note => br#"{"packet":"note","id":"#,
    });
    json.number(head.id);
    json.buffer.extend_from_slice(br#","thread":"#);
    json.number(head.thread);
    json.buffer.extend_from_slice(br#","time_ns":"#);
    json.number(head.time_ns);
    json.buffer.extend_from_slice(br#","frame":"#);
    json.number(head.frame);
    let half = |command| Half { schema, command, payload, mentions, is_torn: head.torn.is_some() };
    match (head.kind, head.command.and_then(|id| schema.command(id))) {
        (PacketKind::Input, Some(command)) => {
            json.key("call").word(&command.name);
            half(command).input_json(json.key("args"))?;
            if let Some(address) = head.torn {
                json.key("torn").address(address);
            }
        }
        (_, Some(command)) => {
            json.key("call").word(&command.name);
            half(command).output_json(json, "args")?;
        }
        (PacketKind::Memory, None) => {
            json.key("memory").optional(mentions.first(), |json, memory| json.word(&memory.label(schema)));
            let mut writes = Writes::parse(payload)?;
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
        (_, None) => json.key("note").optional(Note::from_bytes(payload), |json, note| json.serialized(&note)),
    }
    json.buffer.extend_from_slice(b"}\n");
    Ok(())
}
