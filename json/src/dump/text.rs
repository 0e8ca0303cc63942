//! Text: a line for each call, or two if something came between its Input and its Output.

use super::Printer;
use crate::call::Half;
use crate::notes::{Setting, heading};
use crate::printable;
use crate::writer::{Json, decimal};
use std::io::Write;
use vktape_format::codec::CodecError;
use vktape_format::memory::Writes;
use vktape_format::note::Note;
use vktape_format::objects::Mention;
use vktape_format::schema::Schema;
use vktape_format::{Packet, PacketKind};

/// How many elements of an array are shown.
const MOST: usize = 16;

#[derive(Default)]
pub struct Text {
    /// The call whose Input is at the end of the output, with its line still open.
    open: Option<u64>,
    frame: u64,
}

impl Printer for Text {
    fn packet(&mut self, json: &mut Json, packet: &Packet, mentions: &[Mention]) -> Result<(), CodecError> {
        let out = &mut json.buffer;
        let continues_line = packet.kind == PacketKind::Output && self.open == Some(packet.id);
        if !continues_line {
            self.start_line(out, packet);
        }
        match (packet.kind, packet.command) {
            (PacketKind::Input, Some(command)) => {
                Half::of(packet, command, mentions).input_text(out, MOST)?;
                self.open = Some(packet.id);
                return Ok(());
            }
            (_, Some(command)) => {
                if !continues_line {
                    out.extend(b"... ".iter().chain(command.name.as_bytes()));
                }
                Half::of(packet, command, mentions).output_text(out, MOST)?;
            }
            (_, None) => memory(out, packet, mentions)?,
        }
        self.open = None;
        json.buffer.push(b'\n');
        Ok(())
    }

    fn note(&mut self, json: &mut Json, setting: &Setting) -> Result<(), CodecError> {
        let (out, packet) = (&mut json.buffer, setting.packet);
        let note = Note::from_bytes(packet.payload);
        let lead = if note.as_ref().is_some_and(|note| heading(note, packet.frame).is_some()) {
            self.end_line(out);
            // The frame at which a gap starts is not there.
            if !matches!(note, Some(Note::Gap { .. })) {
                self.start_frame(out, packet.frame);
            }
            "---"
        } else {
            self.start_line(out, packet);
            "note:"
        };
        let text = note.map_or_else(|| "of a kind that only a newer vktape knows".into(), |note| setting.text(&note));
        let _ = writeln!(out, "{lead} {}", printable(text));
        self.open = None;
        Ok(())
    }

    fn finish(&mut self, json: &mut Json, _: &Schema) {
        self.end_line(&mut json.buffer);
    }
}

impl Text {
    fn end_line(&self, out: &mut Vec<u8>) {
        if self.open.is_some() {
            out.extend_from_slice(b" ...\n");
        }
    }

    fn start_frame(&mut self, out: &mut Vec<u8>, frame: u64) {
        if std::mem::replace(&mut self.frame, frame) != frame {
            let _ = writeln!(out, "--- frame {frame}");
        }
    }

    fn start_line(&mut self, out: &mut Vec<u8>, packet: &Packet) {
        self.end_line(out);
        self.start_frame(out, packet.frame);
        let mut digits = itoa::Buffer::new();
        let id = if packet.command.is_some() { digits.format(packet.id) } else { "" };
        out.extend(std::iter::repeat_n(b' ', 7usize.saturating_sub(id.len())).chain(id.bytes()).chain(*b" t"));
        decimal(out, packet.thread);
        out.push(b' ');
    }
}

fn memory(out: &mut Vec<u8>, packet: &Packet, mentions: &[Mention]) -> Result<(), CodecError> {
    let mut writes = Writes::parse(packet.payload)?;
    let (mut runs, mut total, mut start, mut end) = (0, 0, None, 0);
    while let Some((offset, bytes)) = writes.next_run()? {
        (runs, total, start, end) =
            (runs + 1, total + bytes.len(), start.or(Some(offset)), offset + bytes.len() as u64);
    }
    let memory = mentions.first().map(|memory| memory.label(packet.schema)).unwrap_or_default();
    let runs = crate::words::count(runs, "run");
    let _ = write!(out, "host writes to {memory}: {total} bytes in {runs}, within {}..{end}", start.unwrap_or(0));
    Ok(())
}
