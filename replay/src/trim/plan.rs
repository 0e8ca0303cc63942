//! The first reading of a trace that is to be trimmed: where each part starts, and what it uses.

use super::TrimError;
use std::ops::RangeInclusive;
use std::path::Path;
use vktape_format::file::packet::Tag;
use vktape_format::note::Note;
use vktape_format::ranges::Ranges;
use vktape_format::state::{State, Usage};
use vktape_format::{PacketKind, Reader};

/// A frame's checksum is noted within this many frames of its present.
const CHECKSUM_DELAY: u64 = 32;

/// Frames that follow each other.
pub struct Part {
    pub frames: RangeInclusive<u64>,
    /// The frames that have ended where its snapshot is taken. It is before the part if work was in progress there.
    pub base: u64,
    /// The frames that had ended at the trace's own start, or its latest snapshot, before the part.
    pub origin: u64,
    pub usage: Usage,
    /// The payloads of the notes with its frames' checksums that come after its end.
    pub late_checksums: Vec<Vec<u8>>,
}

/// Checks that the trace has the frames, and gives the ranges in which it has them without a gap.
fn held_of(
    path: &Path,
    wanted: &Ranges,
    progress: &mut dyn FnMut(u64, u64),
) -> Result<Vec<RangeInclusive<u64>>, TrimError> {
    let (mut reader, mut last) = (Reader::open(path)?, 0);
    // The frame in which the program ended counts, although nothing has ended it.
    reader.while_each(progress, |packet| {
        last = if packet.kind == PacketKind::Input { packet.frame } else { last };
        Ok::<_, TrimError>(last <= wanted.last())
    })?;
    let last = if reader.gap().is_some() { reader.frames() } else { last.max(reader.frames()) };
    let absent =
        wanted.first_among(reader.missing_frames()).or(Some(wanted.last_named()).filter(|&named| named > last));
    if let Some(frame) = absent {
        reader.for_each(progress, |_| Ok::<_, TrimError>(()))?;
        return Err(TrimError::NoFrame(frame, Ranges(reader.held_frames())));
    }
    let held = vktape_format::ranges::all_but(reader.missing_frames(), u64::MAX);
    let common = |own: RangeInclusive<u64>| {
        held.iter().map(move |has| *own.start().max(has.start())..=*own.end().min(has.end()))
    };
    let ranges = wanted.merged().0.into_iter().flat_map(common).filter(|range| !range.is_empty());
    // A range that ends with the unfinished frame takes the program's end too.
    Ok(ranges.map(|range| if *range.end() > reader.frames() { *range.start()..=u64::MAX } else { range }).collect())
}

pub fn parts(path: &Path, wanted: &Ranges, progress: &mut dyn FnMut(u64, u64)) -> Result<Vec<Part>, TrimError> {
    let part = |frames: RangeInclusive<u64>| Part {
        base: frames.start() - 1,
        frames,
        origin: 0,
        usage: Usage::default(),
        late_checksums: Vec::new(),
    };
    let mut parts: Vec<_> = held_of(path, wanted, progress)?.into_iter().map(part).collect();
    while !survey(path, &mut parts, progress)? {}
    Ok(parts)
}

/// Makes one part of this one and the one before it.
pub fn join_with_earlier(parts: &mut Vec<Part>, index: usize) {
    let (later, earlier) = (parts.remove(index), &mut parts[index - 1]);
    earlier.frames = *earlier.frames.start()..=*later.frames.end();
    earlier.late_checksums = later.late_checksums;
}

/// Fills in the parts. Says whether each could start at its base; those that could not have been given earlier ones.
fn survey(path: &Path, parts: &mut Vec<Part>, progress: &mut dyn FnMut(u64, u64)) -> Result<bool, TrimError> {
    let (mut reader, mut state) = (Reader::open(path)?, State::default());
    // The parts that have begun and ended, and the first whose checksums can still come.
    let (mut begun, mut ended, mut awaiting) = (usize::from(parts[0].base == 0), 0, 0);
    let (mut origin, mut restful, mut holds) = (0, 0, true);
    parts.iter_mut().for_each(|part| part.late_checksums.clear());
    if begun == 1 {
        state.begin_usage();
    }
    reader.while_each(progress, |packet| {
        let makes_swapchain = packet.command.is_some_and(|own| own.canonical.ends_with("SwapchainKHR"));
        if packet.tag == Tag::CUT && begun > ended {
            (parts[ended].usage, ended) = (state.end_usage(), ended + 1);
        }
        if packet.tag == Tag::CUT || (makes_swapchain && packet.kind == PacketKind::Output) {
            awaiting = ended;
        }
        let was_in_snapshot = state.is_in_snapshot();
        state.observe(packet)?;
        if packet.kind == PacketKind::Note
            && matches!(Note::from_bytes(packet.payload), Some(Note::FrameChecksum { .. }))
        {
            parts[awaiting..ended].iter_mut().for_each(|part| part.late_checksums.push(packet.payload.into()));
        }
        let ends_snapshot = was_in_snapshot && !state.is_in_snapshot();
        if packet.ends_frame() || ends_snapshot {
            origin = if ends_snapshot { state.frames } else { origin };
            restful =
                if ends_snapshot || !(state.is_gated() || state.has_open_work()) { state.frames } else { restful };
            if begun > ended && state.frames == *parts[ended].frames.end() {
                (parts[ended].usage, ended) = (state.end_usage(), ended + 1);
            }
            if let Some(part) = parts.get_mut(begun).filter(|part| part.base == state.frames) {
                holds &= restful == part.base;
                (part.base, part.origin, begun) = (restful, origin, begun + 1);
                state.begin_usage();
            }
            awaiting += parts[awaiting..ended]
                .iter()
                .filter(|part| part.frames.end().saturating_add(CHECKSUM_DELAY) < state.frames)
                .count();
        }
        Ok::<_, TrimError>(awaiting < parts.len())
    })?;
    if begun > ended {
        parts[ended].usage = state.end_usage();
    }
    while let Some(index) = (1..parts.len()).find(|&index| {
        parts[index].base <= *parts[index - 1].frames.end() && parts[index].origin <= *parts[index - 1].frames.end()
    }) {
        join_with_earlier(parts, index);
        holds = false;
    }
    Ok(holds)
}
