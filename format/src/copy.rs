//! Copies a trace packet by packet. The copy of a ring has only what the ring still keeps, and no unused space.

use crate::file::header::Closing;
use crate::file::packet::Tag;
use crate::note::Note;
use crate::snapshot::Reason;
use crate::{Damage, Reader, Writer};
use std::io;

#[derive(Debug, thiserror::Error)]
pub enum CopyError {
    #[error(transparent)]
    Damaged(#[from] Damage),
    #[error(transparent)]
    Write(#[from] io::Error),
}

/// Writes the rest of the reader's packets. The caller finishes the writer.
pub fn packets(reader: &mut Reader, writer: &mut Writer, progress: &mut dyn FnMut(u64, u64)) -> Result<(), CopyError> {
    reader.for_each(progress, |packet| {
        writer.define_all(packet.schema);
        Ok(writer.copy(packet, packet.tag)?)
    })
}

/// The same, and gives the copy the ending of the trace.
pub fn whole(reader: &mut Reader, mut writer: Writer, progress: &mut dyn FnMut(u64, u64)) -> Result<(), CopyError> {
    packets(reader, &mut writer, progress)?;
    let (closing, exit) = reader.header().map_or((Closing::Open, None), |header| (header.closing, header.exit));
    Ok(writer.finish(closing, exit)?)
}

/// Copies what a running program has written so far, as a closed trace that says that the program went on.
pub fn so_far(reader: &mut Reader, mut writer: Writer, progress: &mut dyn FnMut(u64, u64)) -> Result<(), CopyError> {
    packets(reader, &mut writer, progress)?;
    if reader.gap().is_none() {
        writer.packet(0, Tag::CUT, 0, &Note::Gap { reason: Reason::Saved }.to_bytes(), false)?;
    }
    Ok(writer.finish(Closing::Closed, None)?)
}
