//! Makes a trace of some frames of another.
//!
//! The [`plan`] says what each part uses. A replay up to the part then gives a snapshot of just that. Where the calls
//! before a part take less room than its snapshot, or cannot be replayed here, they stand in its place.

mod copy;
mod devices;
mod plan;

use crate::dispatcher::Dispatcher;
use crate::report::{Report, Stop};
use crate::{Listener, Options, hooks};
use copy::Copy;
use plan::Part;
use std::fs::File;
use std::io;
use std::path::Path;
use vktape_driver::snapshot::{self, SnapshotError};
use vktape_format::file::header::Closing;
use vktape_format::file::packet::Tag;
use vktape_format::note::Note;
use vktape_format::ranges::Ranges;
use vktape_format::snapshot::{Reason, Sink};
use vktape_format::state::State;
use vktape_format::{Damage, Packet, PacketKind, Reader, TraceError};

/// What to keep, and how.
pub struct Request {
    pub frames: Ranges,
    /// Whether to keep snapshots that make the result much larger than the source, or else fail.
    pub insists_on_snapshots: bool,
}

#[derive(Debug, thiserror::Error)]
pub enum TrimError {
    #[error(transparent)]
    Open(#[from] TraceError),
    #[error("the trace is {0}")]
    Damaged(#[from] Damage),
    #[error("there is no frame {0}: the trace has {held}", held = if .1.0.is_empty() { "none".into() } else { .1.to_string() })]
    NoFrame(u64, Ranges),
    #[error(transparent)]
    Write(#[from] io::Error),
    #[error("there can be no snapshot: {0}")]
    Replay(String),
}

impl From<Stop> for TrimError {
    fn from(stop: Stop) -> Self {
        Self::Replay(stop.0.message)
    }
}

/// Writes the wanted frames into `out`, and gives those that it has. Like [`crate::replay`], it can be used once.
pub fn trim(
    path: &Path,
    request: &Request,
    out: &File,
    options: &Options,
    listener: &'static dyn Listener,
    progress: &mut dyn FnMut(u64, u64),
) -> Result<Ranges, TrimError> {
    let (mut parts, reader) = (plan::parts(path, &request.frames, progress)?, Reader::open(path)?);
    let (size, mut dispatcher) = (reader.progress().1, crate::begin(&reader, options, listener));
    dispatcher.world.moves_contents = true;
    let mut replay = Replay { dispatcher, reader };
    let outcome = write(path, &parts, out, Some(&mut replay), progress);
    crate::end(replay.dispatcher, Report::default());
    let limit = if parts.len() == 1 { size + size / 4 } else { 2 * size };
    match outcome {
        _ if request.insists_on_snapshots => return outcome,
        Ok(held) if out.metadata()?.len() <= limit => return Ok(held),
        Ok(_) => {
            listener.say("keeping the earlier calls, which take less room than a snapshot (see --always-snapshot)")
        }
        Err(TrimError::Replay(why)) => {
            listener.say(&format!("keeping the earlier calls in place of a snapshot: {why}"))
        }
        Err(error) => return Err(error),
    }
    while let Some(index) = (1..parts.len()).find(|&index| parts[index].origin == parts[index - 1].origin) {
        plan::join_with_earlier(&mut parts, index);
    }
    write(path, &parts, out, None, progress)
}

struct Replay {
    dispatcher: Dispatcher,
    reader: Reader,
}

impl Replay {
    /// `state` is at the part's base.
    fn snapshot(
        &mut self,
        state: &State,
        part: &Part,
        copy: &mut Copy,
        progress: &mut dyn FnMut(u64, u64),
    ) -> Result<(), TrimError> {
        let Self { dispatcher, reader } = self;
        dispatcher.run_through(reader, part.base, 0, progress)?;
        dispatcher.come_to_rest()?;
        dispatcher.on_own_account(hooks::end_replay)?;
        copy.follow(reader.schema());
        copy.note(Tag::NOTE, &Note::MovableResources)?;
        // SAFETY: the replay has come as far as the state, and its devices are idle.
        match unsafe { snapshot::take(state, &state.select(Some(&part.usage)), &mut dispatcher.world, copy) } {
            Err(SnapshotError::Write(error)) => Err(error.into()),
            outcome => outcome.map_err(|error| TrimError::Replay(error.to_string())),
        }
    }
}

/// The source, and its state.
struct Source {
    reader: Reader,
    state: State,
}

impl Source {
    /// Shows packets to `each` until this many frames have ended and no snapshot is open, or until it answers false.
    fn pass(&mut self, frames: u64, mut each: impl FnMut(&Packet) -> io::Result<bool>) -> Result<(), TrimError> {
        while (self.state.frames < frames || self.state.is_in_snapshot())
            && let Some(packet) = self.reader.next_packet()?
        {
            self.state.observe(&packet)?;
            if !each(&packet)? {
                break;
            }
        }
        Ok(())
    }
}

fn write(
    path: &Path,
    parts: &[Part],
    out: &File,
    mut replay: Option<&mut Replay>,
    progress: &mut dyn FnMut(u64, u64),
) -> Result<Ranges, TrimError> {
    let mut source = Source { reader: Reader::open(path)?, state: State::default() };
    let (mut copy, mut held) = (Copy::new(out, source.reader.start())?, Vec::new());
    for part in parts {
        let (before, last) = (part.frames.start() - 1, *part.frames.end());
        let start = |calls| Note::Snapshot { frames: before, calls, reason: Reason::Trimmed };
        if let Some(replay) = replay.as_mut().filter(|_| part.base > 0) {
            source.pass(part.base, |_| Ok(true))?;
            copy.note(Tag::CUT, &start(source.state.calls))?;
            replay.snapshot(&source.state, part, &mut copy, progress)?;
        } else if before > 0 {
            source.pass(part.origin, |packet| Ok(packet.frames_ended() < part.origin))?;
            copy.note(Tag::CUT, &start(source.state.calls))?;
        }
        let is_end = |packet: &Packet| {
            packet.kind == PacketKind::Note
                && matches!(Note::from_bytes(packet.payload), Some(Note::SnapshotEnd { .. }))
        };
        source.pass(before, |packet| if is_end(packet) { Ok(()) } else { copy.add(packet, false) }.map(|()| true))?;
        if before > 0 {
            copy.note(Tag::NOTE, &Note::SnapshotEnd { pause_ns: 0 })?;
        }
        source.pass(
            last,
            |packet| if packet.tag == Tag::CUT { Ok(false) } else { copy.add(packet, true).map(|()| true) },
        )?;
        held.push(before + 1..=source.state.frames.max(before + 1));
        part.late_checksums.iter().try_for_each(|note| copy.packet(0, Tag::NOTE, note))?;
        if last != u64::MAX || source.reader.gap().is_some() {
            let reason = source.reader.gap().unwrap_or(Reason::Trimmed);
            copy.note(Tag::CUT, &Note::Gap { reason })?;
        }
    }
    let has_end = parts.last().is_some_and(|part| *part.frames.end() == u64::MAX);
    let header = source.reader.header().filter(|_| has_end);
    let (closing, exit) = header.map_or((Closing::Closed, None), |header| (header.closing, header.exit));
    copy.writer.finish(closing, exit)?;
    Ok(Ranges(held))
}
