//! Opens a trace and asks it for calls, statistics and spans. Start here.

use crate::calls::{Call, Calls};
use crate::codec::tree::Node;
use crate::filter::{Filter, Selection};
use crate::schema::Schema;
use crate::spans::{Details, Timeline};
use crate::statistics::Statistics;
use crate::summary::Summary;
use crate::{Damage, PacketKind, Reader, TraceError};
use foldhash::{HashMap, HashSet};
use std::ops::{ControlFlow, Range, RangeInclusive};
use std::path::{Path, PathBuf};

#[derive(Debug, thiserror::Error)]
pub enum QueryError {
    #[error(transparent)]
    Open(#[from] TraceError),
    /// What precedes the damage has been given.
    #[error(transparent)]
    Damaged(#[from] Damage),
}

/// Which calls are wanted. A call must meet each kind of condition that is given, and meets one by matching any of
/// its values. The default has no condition.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Query {
    filter: Filter,
    times: Vec<Range<u64>>,
}

impl Query {
    /// Calls that began in these frames, which count from 1.
    pub fn frames(mut self, frames: RangeInclusive<u64>) -> Self {
        self.filter.frames.get_or_insert_default().0.push(frames);
        self
    }

    /// Threads count from 1, in the order of their first calls.
    pub fn thread(mut self, thread: u32) -> Self {
        self.filter.threads.push(thread);
        self
    }

    /// Calls of the commands that match a pattern with `*` and `?`, and of their aliases.
    pub fn command(mut self, pattern: &str) -> Self {
        self.filter.calls.push(pattern.into());
        self
    }

    /// Calls that make or name the object with this id.
    pub fn object(mut self, id: u64) -> Self {
        self.filter.objects.push(id);
        self
    }

    /// Calls that were going on at some moment of this time.
    pub fn time_ns(mut self, time: Range<u64>) -> Self {
        self.times.push(time);
        self
    }

    fn has_time(&self, start_ns: u64, end_ns: u64) -> bool {
        self.times.is_empty() || self.times.iter().any(|time| start_ns < time.end && end_ns >= time.start)
    }
}

/// A call that a query has found. It has the members of a [`Call`] too.
#[derive(Clone, Copy)]
pub struct Found<'a> {
    pub call: &'a Call,
    pub schema: &'a Schema,
    /// `None` if it has not returned.
    pub end_ns: Option<u64>,
}

impl std::ops::Deref for Found<'_> {
    type Target = Call;

    fn deref(&self) -> &Call {
        self.call
    }
}

impl<'a> Found<'a> {
    /// Its command's name, as the program called it.
    pub fn name(&self) -> &'a str {
        self.call.name(self.schema)
    }

    pub fn duration_ns(&self) -> Option<u64> {
        self.end_ns.map(|end_ns| end_ns.saturating_sub(self.time_ns))
    }

    /// Index it by the names in the specification, as in `arguments["pCreateInfo"]["size"]`. Handles are object ids.
    pub fn arguments(&self) -> Node {
        self.call.arguments(self.schema)
    }

    /// Its output parameters, in the same form.
    pub fn outputs(&self) -> Node {
        self.call.outputs(self.schema)
    }

    /// What it returned, if that is a `VkResult`.
    pub fn status(&self) -> Option<ash::vk::Result> {
        self.call.status(self.schema)
    }
}

/// A trace file, which may still be growing. Each method reads what it holds at that moment.
#[derive(Clone, Debug)]
pub struct Trace {
    path: PathBuf,
}

/// Where a reading ended.
struct End {
    /// No call of an earlier frame can return later.
    first_open_frame: u64,
    is_growing: bool,
}

impl Trace {
    pub fn open(path: impl AsRef<Path>) -> Result<Self, TraceError> {
        let trace = Self { path: path.as_ref().into() };
        trace.reader().map(|_| trace)
    }

    /// For the packets themselves.
    pub fn reader(&self) -> Result<Reader, TraceError> {
        Reader::open(&self.path)
    }

    /// The program, the devices, the counts and the ending. It is quick for a trace of any size that was closed.
    pub fn summary(&self) -> Result<Summary, TraceError> {
        Ok(Summary::quick(&mut self.reader()?, &mut |_, _| {}))
    }

    /// Reads the whole trace.
    pub fn statistics(&self) -> Result<Statistics, QueryError> {
        let (summary, statistics) = Statistics::read(&mut self.reader()?, &mut |_, _| {});
        summary.damage.map_or(Ok(statistics), |damage| Err(damage.into()))
    }

    /// The spans of the calls that pass a filter, with their arguments and links. Each has its own `damage`.
    pub fn spans(&self, filter: Filter) -> Result<(Timeline, Details), TraceError> {
        let (mut first, second) = (self.reader()?, self.reader()?);
        let timeline = Timeline::read(&mut first, self.selection(filter)?, &mut |_, _| {});
        let details = Details::read(second, &timeline, &mut |_, _| {});
        Ok((timeline, details))
    }

    fn selection(&self, filter: Filter) -> Result<Selection, TraceError> {
        Selection::new(filter, || self.reader(), &mut |_, _| {})
    }

    /// Shows `each` the calls that a query asks for, in the order of their returns, and then those that have not
    /// returned. Memory does not grow with the trace, and frames before the first that is wanted are passed over.
    pub fn calls(&self, query: &Query, mut each: impl FnMut(Found)) -> Result<(), QueryError> {
        self.try_calls(query, |found| {
            each(found);
            ControlFlow::Continue(())
        })
    }

    /// The same, until `each` breaks.
    pub fn try_calls(&self, query: &Query, each: impl FnMut(Found) -> ControlFlow<()>) -> Result<(), QueryError> {
        self.read(query, 1, true, each).map(drop)
    }

    /// For a trace whose program is running.
    pub fn follow(&self, query: Query) -> Follower {
        Follower { trace: self.clone(), query, frame: 1, given: HashMap::default() }
    }

    fn read(
        &self,
        query: &Query,
        from_frame: u64,
        has_unfinished: bool,
        mut each: impl FnMut(Found) -> ControlFlow<()>,
    ) -> Result<End, QueryError> {
        let (mut selection, mut reader) = (self.selection(query.filter.clone())?, self.reader()?);
        let mut calls = Calls::default();
        calls.tracker = reader.skip_towards(selection.first_frame().max(from_frame))?;
        let last_ns = query.times.iter().map(|time| time.end).max().unwrap_or(u64::MAX);
        let (mut open, mut is_over) = (HashSet::default(), false);
        reader.while_each(&mut |_, _| {}, |packet| {
            let Some(step) = calls.observe(packet)? else { return Ok::<_, Damage>(true) };
            let is_selected = selection.selects(packet, &step.call.input.mentions);
            if packet.kind == PacketKind::Input {
                open.extend((is_selected && packet.time_ns < last_ns).then_some(packet.id));
            } else if open.remove(&packet.id) && query.has_time(step.call.time_ns, packet.time_ns) {
                is_over = each(Found { call: step.call, schema: step.schema, end_ns: Some(packet.time_ns) }).is_break();
            }
            is_over |= selection.is_over(packet) || packet.time_ns >= last_ns && open.is_empty();
            Ok(!is_over)
        })?;
        let mut unfinished = calls.into_unfinished();
        unfinished.retain(|call| !is_over && open.contains(&call.id) && query.has_time(call.time_ns, u64::MAX));
        let mut found = unfinished.iter().map(|call| Found { call, schema: reader.schema(), end_ns: None });
        let is_growing = !is_over && reader.ending() == crate::read::Ending::Running;
        if has_unfinished || !is_growing {
            let _ = found.try_for_each(each);
        }
        Ok(End { first_open_frame: unfinished.first().map_or(reader.frames() + 1, |call| call.frame), is_growing })
    }
}

/// Gives each call of a growing trace once.
pub struct Follower {
    trace: Trace,
    query: Query,
    frame: u64,
    /// For each thread, the end of the last call that was given, and how many ended then. Ids would not do, since
    /// they move when a flight recorder drops frames.
    given: HashMap<u32, (u64, u64)>,
}

impl Follower {
    /// Shows `each` the calls that have returned since the last time, and tells whether there can be more. When there
    /// cannot, it also shows the calls that never returned.
    pub fn poll(&mut self, mut each: impl FnMut(Found)) -> Result<bool, QueryError> {
        let mut met = HashMap::<u32, (u64, u64)>::default();
        let end = self.trace.read(&self.query, self.frame, false, |found| {
            let (end_ns, place) = (found.end_ns.unwrap_or(u64::MAX), met.entry(found.thread).or_default());
            *place = (end_ns, if place.0 == end_ns { place.1 + 1 } else { 1 });
            let given = self.given.entry(found.thread).or_default();
            if *place > *given {
                *given = *place;
                each(found);
            }
            ControlFlow::Continue(())
        })?;
        self.frame = end.first_open_frame;
        Ok(end.is_growing)
    }
}
