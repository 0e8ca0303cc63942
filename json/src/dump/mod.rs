//! Streams a trace's packets through a filter to a printer.

mod jsonl;
mod text;

use crate::writer::Json;
use std::io::{self, Write};
use vktape_format::codec::CodecError;
use vktape_format::filter::Selection;
use vktape_format::objects::Mention;
use vktape_format::{Damage, Packet, Reader};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Format {
    /// A line a call, for people.
    Text,
    /// A JSON object a packet.
    JsonLines,
}

#[derive(Debug, thiserror::Error)]
pub enum DumpError {
    /// Everything before the damage has been written.
    #[error(transparent)]
    Damaged(#[from] Damage),
    #[error(transparent)]
    Write(#[from] io::Error),
}

trait Printer {
    fn packet(&mut self, out: &mut Json, packet: &Packet, mentions: &[Mention]) -> Result<(), CodecError>;

    fn finish(&mut self, _out: &mut Vec<u8>) {}
}

/// Writes the selected packets, telling `progress` now and then how many bytes are done, and of how many.
pub fn dump(
    reader: &mut Reader,
    selection: Selection,
    format: Format,
    sink: &mut dyn Write,
    progress: &mut dyn FnMut(u64, u64),
) -> Result<(), DumpError> {
    match format {
        Format::Text => print(reader, selection, text::Text::default(), sink, progress),
        Format::JsonLines => print(reader, selection, jsonl::JsonLines, sink, progress),
    }
}

fn print(
    reader: &mut Reader,
    mut selection: Selection,
    mut printer: impl Printer,
    sink: &mut dyn Write,
    progress: &mut dyn FnMut(u64, u64),
) -> Result<(), DumpError> {
    let (mut tracker, mut out) = (reader.skip_towards(selection.first_frame())?, Json::new(sink));
    let outcome = reader.while_each(progress, |packet| {
        // A line cannot be taken back, but the tracker reads each packet through before it is printed.
        let mentions = tracker.observe(packet)?;
        if selection.selects(packet, mentions) {
            printer.packet(&mut out, packet, mentions).map_err(|error| packet.damage(error))?;
            out.spill();
        }
        Ok::<_, Damage>(!out.has_failed() && !selection.is_over(packet))
    });
    printer.finish(&mut out.buffer);
    out.finish()?;
    Ok(outcome?)
}
