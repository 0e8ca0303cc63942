//! A trace as a timeline: a span for each call, and for the recordings, labels, passes and frames that hold calls.
//!
//! A [`Timeline`] is quick to read and takes about 40 bytes a call. [`Details`] adds the arguments, the lives of the
//! objects and the links between spans, from a second reading.

mod archive;
mod build;
mod class;
mod details;
mod nesting;
mod signals;

pub use build::Builder;
pub(crate) use class::{ByCommand, Sort};
pub use class::{Class, Outcome};
pub use details::{Details, Life, Link, LinkKind};

use crate::file::Start;
use crate::filter::Selection;
use crate::note::Note;
use crate::{Damage, Reader};
use std::collections::BTreeMap;
use std::ops::Range;

/// The index of no group.
const NONE: u32 = u32::MAX;

/// It is the same in every reading of a trace, under any filter.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum SpanId {
    Call(u64),
    /// A recording, a label or a render pass, by the id of the call that began it.
    Group(u64),
    Frame(u64),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Span {
    pub id: SpanId,
    pub start_ns: u64,
    /// An unfinished span lasts to the end of the trace.
    pub duration_ns: u64,
    /// The process id.
    pub process: u32,
    /// A frame has none. A group has the thread that began the outermost group around it.
    pub thread: Option<u32>,
    pub class: Class,
    pub outcome: Outcome,
    /// Its index in [`Timeline::names`].
    pub name: u32,
    /// The index of the group that holds it.
    group: u32,
}

impl Span {
    pub fn end_ns(&self) -> u64 {
        self.start_ns + self.duration_ns
    }
}

/// What a call's span and a group's have alike.
#[derive(Clone, Copy, Debug)]
struct Row {
    start_ns: u64,
    end_ns: u64,
    thread: u32,
    group: u32,
    name: u32,
    class: Class,
    outcome: Outcome,
}

/// A recording, a label or a render pass.
#[derive(Clone, Copy, Debug)]
pub struct Group {
    row: Row,
    pub begun_by: u64,
    /// The id of its command buffer or queue, or 0.
    pub object: u64,
    /// How many of the timeline's calls lie in it, at any depth.
    pub calls: u64,
    /// A thread's recordings can overlap. Those in one lane do not, and a group is in the lane of the one around it.
    pub lane: u32,
    /// How many groups are around it.
    pub depth: u32,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Frame {
    pub number: u64,
    pub start_ns: u64,
    pub end_ns: u64,
    /// The id of the first call that began in it, and how many did.
    pub first_call: u64,
    pub calls: u64,
    pub outcome: Outcome,
}

#[derive(Clone, Debug, Default)]
pub struct Thread {
    pub name: String,
    /// The system's id for it.
    pub tid: u32,
    /// For [`Timeline::call`], in order. They do not overlap.
    pub calls: Vec<u32>,
    /// For [`Timeline::group`], in the order of their starts.
    pub groups: Vec<u32>,
}

/// A mark, a snapshot or a gap. Only a gap takes time.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Notice {
    pub time_ns: Range<u64>,
    pub frame: u64,
    pub note: Note,
}

#[derive(Default)]
pub struct Timeline {
    pub start: Start,
    /// From the first call to the last packet that was read.
    pub time_ns: Range<u64>,
    /// The spans' names, each with the class of the spans that have it. A label need not be UTF-8.
    pub names: Vec<(Class, Vec<u8>)>,
    pub threads: BTreeMap<u32, Thread>,
    /// In the order of the calls that began them.
    pub groups: Vec<Group>,
    pub frames: Vec<Frame>,
    pub notices: Vec<Notice>,
    /// The ids of the calls that have not returned, oldest first.
    pub unfinished: Vec<u64>,
    /// The first call that returned `VK_ERROR_DEVICE_LOST`.
    pub device_lost: Option<u64>,
    /// The spans are those that precede it.
    pub damage: Option<Damage>,
    rows: Vec<Row>,
    /// The index and the id at which each run of consecutive ids starts.
    runs: Vec<(u32, u64)>,
    frame_name: u32,
    /// How many packets were read, since a growing trace has more by the next reading.
    packets: u64,
}

/// For traces of one run: what to add to the times of each, to put them all on the clock of the earliest.
pub fn offsets_ns(starts: &[&Start]) -> Vec<u64> {
    let earliest = starts.iter().map(|start| start.monotonic_ns).min().unwrap_or(0);
    starts.iter().map(|start| start.monotonic_ns - earliest).collect()
}

impl Timeline {
    /// Reads the selected calls, and the groups around them. The reader must have given no packet.
    pub fn read(reader: &mut Reader, selection: Selection, progress: &mut dyn FnMut(u64, u64)) -> Self {
        let (mut builder, mut is_over) = (Builder::new(reader.start(), selection), false);
        let outcome = reader.while_each(progress, |packet| {
            is_over = builder.is_over(packet);
            if is_over { Ok(false) } else { builder.observe(packet).map(|()| true) }
        });
        builder.finish(if is_over { Outcome::CutOff } else { Outcome::Unfinished }, outcome.err())
    }

    pub fn call_count(&self) -> usize {
        self.rows.len()
    }

    #[inline]
    fn span_of(&self, id: SpanId, row: &Row) -> Span {
        let Row { start_ns, end_ns, thread, group, name, class, outcome } = *row;
        let (duration_ns, process) = (end_ns.saturating_sub(start_ns), self.start.pid);
        Span { id, start_ns, duration_ns, process, thread: Some(thread), class, outcome, name, group }
    }

    /// The span of the call at this index. Calls are in the order of their ids, and so of their starts.
    #[inline]
    pub fn call(&self, index: usize) -> Span {
        self.span_of(SpanId::Call(self.id_at(index)), &self.rows[index])
    }

    /// The span of the group at this index.
    pub fn group(&self, index: usize) -> Span {
        self.span_of(SpanId::Group(self.groups[index].begun_by), &self.groups[index].row)
    }

    /// The span of the frame at this index.
    pub fn frame(&self, index: usize) -> Span {
        let Frame { number, start_ns, end_ns, outcome, .. } = self.frames[index];
        let row = Row { start_ns, end_ns, thread: 0, group: NONE, name: self.frame_name, class: Class::Frame, outcome };
        Span { thread: None, ..self.span_of(SpanId::Frame(number), &row) }
    }

    pub fn calls(&self) -> impl DoubleEndedIterator<Item = Span> {
        (0..self.rows.len()).map(|index| self.call(index))
    }

    #[inline]
    fn id_at(&self, index: usize) -> u64 {
        let (first, id) = self.runs[self.runs.partition_point(|run| run.0 as usize <= index) - 1];
        id + (index - first as usize) as u64
    }

    /// The index of the first call whose id is at least this.
    fn index_from(&self, id: u64) -> usize {
        let next = self.runs.partition_point(|run| run.1 <= id);
        let end = self.runs.get(next).map_or(self.rows.len(), |run| run.0 as usize);
        let within = |&(first, first_id): &(u32, u64)| (first as usize).saturating_add((id - first_id) as usize);
        self.runs[..next].last().map_or(0, within).min(end)
    }

    /// The indices of the calls with these ids.
    pub fn indices(&self, ids: Range<u64>) -> Range<usize> {
        self.index_from(ids.start)..self.index_from(ids.end)
    }

    /// The span's index among the calls, the groups or the frames, if the timeline has it.
    pub fn index_of(&self, id: SpanId) -> Option<usize> {
        match id {
            SpanId::Call(id) => self.indices(id..id.saturating_add(1)).next(),
            SpanId::Group(id) => self.groups.binary_search_by_key(&id, |group| group.begun_by).ok(),
            SpanId::Frame(number) => self.frames.binary_search_by_key(&number, |frame| frame.number).ok(),
        }
    }

    pub fn span(&self, id: SpanId) -> Option<Span> {
        self.index_of(id).map(|index| match id {
            SpanId::Call(_) => self.call(index),
            SpanId::Group(_) => self.group(index),
            SpanId::Frame(_) => self.frame(index),
        })
    }

    pub fn name(&self, span: &Span) -> &[u8] {
        &self.names[span.name as usize].1
    }

    /// The frame in which a span began.
    pub fn frame_of(&self, id: SpanId) -> Option<&Frame> {
        let (SpanId::Call(call) | SpanId::Group(call)) = id else { return self.frames.get(self.index_of(id)?) };
        let frame = self.frames[..self.frames.partition_point(|frame| frame.first_call <= call)].last();
        frame.filter(|frame| call - frame.first_call < frame.calls)
    }

    /// The innermost group around a span, or else the frame in which it began.
    pub fn parent(&self, span: &Span) -> Option<SpanId> {
        match (span.id, self.groups.get(span.group as usize)) {
            (SpanId::Frame(_), _) => None,
            (_, Some(group)) => Some(SpanId::Group(group.begun_by)),
            (id, None) => self.frame_of(id).map(|frame| SpanId::Frame(frame.number)),
        }
    }
}
