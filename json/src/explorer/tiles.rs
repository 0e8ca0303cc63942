//! Cuts a track into tiles, each of which has a bounded number of things to draw.
//!
//! A tile of level L has [`BINS`] bins of 4^L ns, and four tiles of level L - 1 lie in it. One with few spans is a
//! *leaf*: it has them all, and serves for any closer zoom. In another, the spans that start in one bin and have the
//! same name and class are one record, which stands for the longest of them. So filters work on a tile as it is.
//!
//! A tile is 32-bit words: 1 if it is a leaf, then the records as [`Record::words`] gives them.

use super::{LATEST_NS, Process};
use foldhash::HashMap;
use std::ops::Range;
use vktape_format::spans::{Class, Outcome, Span, SpanId, Timeline};

const BINS: u64 = 1024;
const LEAF_SPANS: usize = 2048;
/// The rows that a thread has for its groups. Those that would lie deeper are not drawn.
const GROUP_ROWS: u32 = 24;
/// There are only so many commands, but any number of labels. Beyond this many in a bin they share a record.
const GROUPS_IN_BIN: u32 = 16;
/// A time is split here, since shaders have 32-bit numbers.
const LOW_BITS: u32 = 24;

/// The level of the one tile that holds everything, with room to see that an unfinished call goes on.
pub(super) fn root_level(end_ns: u64) -> u32 {
    (0..).find(|level| BINS << (2 * level) > 2 * end_ns).unwrap_or(0)
}

/// Where each thread's groups are drawn: the indices of those in each row.
pub(super) struct Layouts {
    rows: HashMap<u32, Vec<Vec<u32>>>,
    /// By a group's index: its row, from 1, or 0 if it has none.
    row_of: Vec<u8>,
}

impl Layouts {
    pub fn of(timeline: &Timeline) -> Self {
        let mut layouts = Self { rows: HashMap::default(), row_of: vec![0; timeline.groups.len()] };
        for (&number, thread) in &timeline.threads {
            let groups = || thread.groups.iter().map(|&index| (index, &timeline.groups[index as usize]));
            let mut depths = [0; GROUP_ROWS as usize];
            for (_, group) in groups().filter(|own| own.1.lane < GROUP_ROWS) {
                depths[group.lane as usize] = depths[group.lane as usize].max(group.depth + 1);
            }
            let mut rows = vec![Vec::new(); depths.iter().sum::<u32>().min(GROUP_ROWS) as usize];
            for (index, group) in groups() {
                let row = depths.iter().take(group.lane as usize).sum::<u32>() + group.depth;
                if let Some(indices) = rows.get_mut(row as usize) {
                    indices.push(index);
                    layouts.row_of[index as usize] = row as u8 + 1;
                }
            }
            layouts.rows.insert(number, rows);
        }
        layouts
    }

    pub fn rows(&self, thread: u32) -> &[Vec<u32>] {
        self.rows.get(&thread).map_or(&[], |rows| rows)
    }

    /// Calls and frames are in row 0.
    pub fn row(&self, timeline: &Timeline, id: SpanId) -> Option<u8> {
        let SpanId::Group(_) = id else { return Some(0) };
        Some(self.row_of[timeline.index_of(id)?]).filter(|&row| row > 0)
    }
}

#[derive(Clone, Copy)]
struct Record {
    time: [u64; 2],
    /// The sum of its spans' durations, and their number.
    busy_ns: u64,
    count: u32,
    row: u8,
    /// The longest of its spans.
    span: Span,
}

/// A call that failed or is unfinished is drawn in a class of its own, after those of [`Class::ALL`].
fn shown_class(span: &Span) -> u32 {
    match (span.id, span.outcome) {
        (SpanId::Call(_), Outcome::Failed) => Class::ALL.len() as u32,
        (SpanId::Call(_), Outcome::Unfinished) => Class::ALL.len() as u32 + 1,
        _ => span.class as u32,
    }
}

impl Record {
    fn words(&self) -> [u32; 10] {
        let [[start_high, start_low], [end_high, end_low]] =
            self.time.map(|time| [(time >> LOW_BITS) as u32, time as u32 & ((1 << LOW_BITS) - 1)]);
        let [longest, busy] = [self.span.duration_ns, self.busy_ns].map(|time| (time as f32).to_bits());
        let (SpanId::Call(id) | SpanId::Group(id) | SpanId::Frame(id)) = self.span.id;
        let packed = u32::from(self.row) | shown_class(&self.span) << 8 | ((id >> 32) as u32) << 16;
        [start_high, start_low, end_high, end_low, longest, busy, self.span.name, packed, id as u32, self.count]
    }
}

/// Spans that do not overlap, in order.
#[derive(Clone, Copy)]
enum Row<'a> {
    Frames,
    Calls(&'a [u32]),
    Groups(u8, &'a [u32]),
}

impl Row<'_> {
    /// The span at this place, and the time over which it is drawn.
    #[inline(always)]
    fn record(self, process: &Process, place: usize) -> Record {
        let (timeline, mut row) = (&process.timeline, 0);
        let span = match self {
            Self::Frames => timeline.frame(place),
            Self::Calls(indices) => timeline.call(indices[place] as usize),
            Self::Groups(own, indices) => {
                row = own;
                timeline.group(indices[place] as usize)
            }
        };
        let goes_on = span.outcome == Outcome::Unfinished && matches!(self, Self::Calls(_));
        let time = [process.clock(span.start_ns), if goes_on { 4 * LATEST_NS } else { process.clock(span.end_ns()) }];
        Record { time, busy_ns: span.duration_ns, count: 1, row, span }
    }

    /// The places of the spans that are drawn in this time.
    fn during(self, process: &Process, time: &Range<u64>) -> Range<usize> {
        let first_without = |has: &dyn Fn([u64; 2]) -> bool| match self {
            Self::Frames => (process.timeline.frames)
                .partition_point(|own| has([own.start_ns, own.end_ns].map(|own| process.clock(own)))),
            Self::Calls(indices) => indices.partition_point(|&index| has(Row::Calls(&[index]).record(process, 0).time)),
            Self::Groups(_, indices) => {
                indices.partition_point(|&index| has(Row::Groups(0, &[index]).record(process, 0).time))
            }
        };
        first_without(&|[_, end]| end < time.start)..first_without(&|[start, _]| start < time.end)
    }
}

/// The names of a process's tracks: its frames, the calls of all its threads, and each thread.
pub(super) fn tracks(process: &Process) -> impl Iterator<Item = String> {
    ["frames".into(), "all".into()].into_iter().chain(process.timeline.threads.keys().map(u32::to_string))
}

fn rows_of<'a>(process: &'a Process, track: &str) -> Option<Vec<Row<'a>>> {
    let threads = &process.timeline.threads;
    Some(match track {
        "frames" => vec![Row::Frames],
        "all" => threads.values().map(|thread| Row::Calls(&thread.calls)).collect(),
        _ => {
            let (&number, thread) = threads.get_key_value(&track.parse().ok()?)?;
            let groups = process.layouts.rows(number).iter().zip(1..).map(|(indices, row)| Row::Groups(row, indices));
            groups.chain([Row::Calls(&thread.calls)]).collect()
        }
    })
}

/// Makes one record of those with the same key.
struct Merger {
    records: Vec<Record>,
    places: HashMap<u64, usize>,
    /// Part of `places`, by the name's last bits. Nearly every search ends here.
    recent: [(u64, usize); 256],
}

impl Merger {
    /// Gives whether the key is new.
    #[inline(always)]
    fn add(&mut self, bin: u64, name: u32, record: Record) -> bool {
        let key =
            u64::from(name) << 32 | u64::from(record.row) << 24 | u64::from(shown_class(&record.span)) << 16 | bin;
        let recent = &mut self.recent[usize::from(name as u8)];
        if recent.0 != key {
            *recent = (key, *self.places.entry(key).or_insert(self.records.len()));
        }
        let Some(own) = self.records.get_mut(recent.1) else {
            self.records.push(record);
            return true;
        };
        own.time = [own.time[0].min(record.time[0]), own.time[1].max(record.time[1])];
        (own.busy_ns, own.count) = (own.busy_ns.saturating_add(record.busy_ns), own.count + 1);
        if record.span.duration_ns > own.span.duration_ns {
            own.span = record.span;
        }
        false
    }
}

pub(super) fn is_leaf(tile: &[u8]) -> bool {
    tile.first() == Some(&1)
}

/// `None` if there is no such track, or the tile lies beyond all time.
pub(super) fn tile(process: &Process, track: &str, level: u32, index: u64) -> Option<Vec<u8>> {
    let shift = 2 * Some(level).filter(|&level| level <= root_level(LATEST_NS))?;
    let start = index.checked_mul(BINS << shift).filter(|&start| start <= 4 * LATEST_NS)?;
    let time = start..start + (BINS << shift);
    let rows: Vec<_> = rows_of(process, track)?.into_iter().map(|row| (row, row.during(process, &time))).collect();
    let has_few = rows.iter().map(|row| row.1.len()).sum::<usize>() <= LEAF_SPANS;
    let mut merger = Merger { records: Vec::new(), places: HashMap::default(), recent: [(u64::MAX, 0); 256] };
    for (row, places) in rows {
        let (mut latest_bin, mut in_bin) = (0, 0);
        for record in places.map(|place| row.record(process, place)) {
            let bin = (record.time[0].saturating_sub(start) >> shift).min(BINS - 1);
            if has_few {
                merger.records.push(record);
            } else if record.row == 0 {
                merger.add(bin, record.span.name, record);
            } else {
                in_bin = if std::mem::replace(&mut latest_bin, bin) == bin { in_bin } else { 0 };
                in_bin += u32::from(merger.add(
                    bin,
                    if in_bin < GROUPS_IN_BIN { record.span.name } else { u32::MAX },
                    record,
                ));
            }
        }
    }
    // What is drawn last is seen, and picked: a failure, or else what took most time.
    let is_trouble = |record: &Record| shown_class(&record.span) >= Class::ALL.len() as u32;
    merger.records.sort_by_key(|record| (is_trouble(record), record.busy_ns));
    let words = [u32::from(has_few || level == 0)].into_iter().chain(merger.records.iter().flat_map(Record::words));
    Some(words.flat_map(u32::to_le_bytes).collect())
}
