//! Streams a trace's packets through a filter to a printer.

mod batches;
mod jsonl;
mod text;

use crate::notes::Setting;
use crate::words;
use crate::writer::Json;
use std::io::{self, Write};
use std::ops::RangeInclusive;
use vktape_format::codec::CodecError;
use vktape_format::filter::Selection;
use vktape_format::objects::Mention;
use vktape_format::ranges::Ranges;
use vktape_format::schema::Schema;
use vktape_format::{Damage, Packet, PacketKind, Reader};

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

    fn note(&mut self, out: &mut Json, setting: &Setting) -> Result<(), CodecError> {
        self.packet(out, setting.packet, &[])
    }

    fn finish(&mut self, out: &mut Json, schema: &Schema);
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
        Format::JsonLines => print(reader, selection, batches::JsonLines::default(), sink, progress),
    }
}

/// Why a reader that has gone past these frames, or to its end, has met none of them.
pub fn lack(reader: &Reader, wanted: &Ranges) -> Option<String> {
    let mut missing = reader.missing_frames().to_vec();
    // The calls after the last finished frame are a frame too.
    let beyond = reader.frames() + if reader.gap().is_some() { 1 } else { 2 };
    let is_lacked = |range: &RangeInclusive<u64>| {
        *range.start() >= beyond || missing.iter().any(|own| own.contains(range.start()) && own.contains(range.end()))
    };
    wanted.0.iter().all(is_lacked).then_some(())?;
    missing.extend(reader.gap().map(|_| beyond..=u64::MAX));
    let first = wanted.first();
    Some(match missing.into_iter().find(|own| own.contains(&first)) {
        Some(left_out) => format!("there is no frame {first}; the trace leaves out {}", words::frames(&[left_out])),
        None if reader.missing_frames().is_empty() => {
            format!("there is no frame {first}; the trace has {}", words::count(reader.frames(), "frame"))
        }
        None => format!("there is no frame {first}; the trace ends with frame {}", reader.frames()),
    })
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
            let printed = match packet.kind {
                PacketKind::Note => printer.note(&mut out, &Setting { packet, objects: &tracker.objects }),
                _ => printer.packet(&mut out, packet, mentions),
            };
            printed.map_err(|error| packet.damage(error))?;
            out.spill();
        }
        Ok::<_, Damage>(!out.has_failed() && !selection.is_over(packet))
    });
    printer.finish(&mut out, reader.schema());
    out.finish()?;
    Ok(outcome?)
}
