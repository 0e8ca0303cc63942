//! Answers from a trace's index: its totals, and a way to a frame that passes over the blocks before it.

use super::source::{Fetched, Item, Source};
use super::{Items, Reader};
use crate::Damage;
use crate::file::header::Closing;
use crate::file::record::{self, RecordKind};
use crate::index::{Event, NO_POINT, Part, SeekPoint};
use crate::limits;
use crate::objects::Tracker;
use crate::schema::Schema;
use crate::summary::Totals;
use foldhash::HashSet;

/// No count or position in a seek point is this large, so adding to one cannot overflow.
const MOST: u64 = 1 << 62;

/// What a reader would know if it had read up to a seek point.
struct Arrival {
    point: SeekPoint,
    schema: Schema,
    tracker: Tracker,
    ended_threads: HashSet<u32>,
}

impl Reader {
    /// The totals that a closed trace ends with, if this reader is new. No block is checked.
    pub(crate) fn stored_totals(&mut self) -> Option<Totals> {
        let Items::Unread(source) = &self.items else { return None };
        let end = self.header.filter(|header| header.closing == Closing::Closed && !self.start.is_ring)?.length;
        let trailer_at = end.checked_sub(record::HEADER_SIZE as u64)?;
        let (trailer, _) = source.record_at(trailer_at).ok().filter(|read| read.0.kind == RecordKind::Trailer)?;
        let (record, raw) = source.record_at(trailer_at.checked_sub(trailer.position)?).ok()?;
        postcard::from_bytes(&raw).ok().filter(|_| record.kind == RecordKind::Totals)
    }

    /// Moves a new reader on to some place before this frame, and gives the objects that are alive there.
    /// Without a sound index, or once a packet has been read, the reader stays where it is.
    ///
    /// What follows is exactly what a full read gives, except that the Output of a skipped Input has id 0, and its
    /// handles may name nothing. Damage in what is skipped goes unseen.
    pub fn skip_towards(&mut self, frame: u64) -> Result<Tracker, Damage> {
        let (Items::Unread(source), false) = (&mut self.items, self.start.is_ring) else {
            return Ok(Tracker::default());
        };
        let start = source.offset;
        let Some(Arrival { point, schema, tracker, ended_threads }) = arrive(source, frame) else {
            source.rewind(start);
            return Ok(Tracker::default());
        };
        (self.offset, self.calls, self.frames) = (point.offset, point.calls, point.frames);
        (self.schema, self.ended_threads) = (schema, ended_threads);
        self.get_in_step(&point).map_err(|what| self.give_up(what))?;
        Ok(tracker)
    }

    fn get_in_step(&mut self, point: &SeekPoint) -> Result<(), String> {
        for &(thread, state) in &point.threads {
            self.lane_for(thread, 0, &mut 0)?.resume(state);
        }
        for _ in 0..=point.watermarks {
            self.read_to_next_watermark()?;
            if self.finished.is_some() {
                return Err("a seek point lies beyond the last watermark".into());
            }
            // This holds the merge at the watermark.
            self.finished = Some(false);
            while self.next_packet().map_err(|damage| damage.what)?.is_some() {}
            self.finished = None;
        }
        self.lanes.iter_mut().filter_map(|lane| lane.open_call.as_mut()).for_each(|call| call.0 = 0);
        Ok(())
    }
}

/// The offsets of the Index records up to the last one whose seek point is before this frame, last first.
fn chain(source: &Source, frame: u64) -> Option<Vec<u64>> {
    let header = source.header?;
    let (mut offsets, mut offset, mut later) = (Vec::new(), header.index, header.length);
    while offset != 0 {
        let record = source.unchecked_header(offset).filter(|_| offset < later)?;
        if !offsets.is_empty() || record.thread != NO_POINT && u64::from(record.thread) + 1 < frame {
            offsets.push(offset);
        }
        (later, offset) = (offset, record.position);
    }
    Some(offsets)
}

fn part_at(source: &Source, offset: u64) -> Option<Part> {
    let (record, raw) = source.record_at(offset).ok()?;
    postcard::from_bytes(&raw).ok().filter(|_| record.kind == RecordKind::Index)
}

/// Leaves the source at the seek point, or anywhere if there is none.
fn arrive(source: &mut Source, frame: u64) -> Option<Arrival> {
    let offsets = chain(source, frame)?;
    let point = part_at(source, *offsets.first()?)?.point?;
    let mut numbers = point.threads.iter().map(|thread| thread.1.position).chain([point.calls, point.frames]);
    (numbers.all(|number| number < MOST) && point.threads.len() <= limits::PENDING_THREADS).then_some(())?;

    let mut schema = Schema::default();
    for &landmark in &point.landmarks {
        source.skip_to(landmark)?;
        match source.next_record().ok()? {
            Some(Fetched::Ready(Item::Schema(definitions))) => {
                definitions.into_iter().try_for_each(|one| schema.define(one))?
            }
            Some(_) => return None,
            None => {}
        }
    }
    source.skip_to(point.offset)?;

    let (mut tracker, mut ended_threads) = (Tracker::default(), HashSet::default());
    for &offset in offsets.iter().rev() {
        for event in part_at(source, offset)?.events {
            match event {
                Event::Input { thread, role, handles } => tracker.recall_input(thread, role, &handles),
                Event::Output { thread, handles } => tracker.recall_output(&schema, thread, &handles),
                Event::ThreadEnd(thread) => drop(ended_threads.insert(thread)),
            }
        }
    }
    Some(Arrival { point, schema, tracker, ended_threads })
}
