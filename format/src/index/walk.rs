//! Steps over the fragments in blocks as they are written, and works out what a reader would make of them.

use super::part::{Event, SeekPoint, ThreadState};
use crate::api::Role;
use crate::codec::visit;
use crate::file::packet::{Fragment, PacketKind, Tag};
use crate::journal::UPLOAD_BYTES;
use crate::limits;
use crate::note::Note;
use crate::read::ticks_to_ns;
use crate::schema::{Definition, Schema};
use crate::summary::{Totals, is_submit};
use foldhash::HashMap;

/// How much of a packet is looked at. A create names its device and its pool before its shader code or cache data.
const KEPT_BYTES: usize = 256 << 10;

pub enum Found {
    Event(Event),
    Note(u32, Note),
}

/// Something that waits for a watermark, since only then is its place among other threads' packets known.
struct Pending {
    /// A reader gives packets in the order of this: their time, and then their thread.
    turn: (u64, u32),
    found: Found,
}

#[derive(Default)]
struct Thread {
    state: ThreadState,
    /// The size of the packet in progress, and its start if it is of interest.
    length: usize,
    kept: Vec<u8>,
    /// Whether that packet began before the latest mark.
    straddles_mark: bool,
}

#[derive(Default)]
pub struct Walk {
    schema: Schema,
    /// By command: whether its calls need only be counted.
    is_plain: Vec<bool>,
    threads: HashMap<u32, Thread>,
    pending: Vec<Pending>,
    /// Of whole packets, but without the duration and the notes that are pending.
    pub totals: Totals,
    pub watermark: u64,
    /// The latest time of any fragment, and that at which a reader gives any whole packet.
    pub latest_time: u64,
    last_given: u64,
    pub uploads: u64,
    /// The bytes of packets since the latest mark.
    pub unindexed: u64,
}

impl Walk {
    pub fn define(&mut self, definition: Definition) -> Option<()> {
        if let Definition::Command(id, command) = &definition
            && Tag::input(*id).kind() == Some(PacketKind::Input)
        {
            self.is_plain.resize(self.is_plain.len().max(usize::from(*id) + 1), false);
            self.is_plain[usize::from(*id)] = command.role == Role::Plain && !is_submit(&command.canonical);
        }
        self.schema.define(definition)
    }

    /// `None` if a reader might not agree on what the bytes mean, or there are too many threads to remember.
    pub fn block(&mut self, number: u32, position: u64, mut bytes: &[u8]) -> Option<()> {
        let mut thread = self.threads.remove(&number).unwrap_or_default();
        (thread.state.position == position).then_some(())?;
        thread.state.position += bytes.len() as u64;
        self.unindexed += bytes.len() as u64;
        let (calls, mut has_ended) = (self.totals.calls, false);
        while !bytes.is_empty() {
            if thread.state.open_call.is_none() && thread.state.open_packet.is_none() {
                bytes = self.count_plain_calls(&mut thread.state.time, bytes);
                if bytes.is_empty() {
                    break;
                }
            }
            let (fragment, payload);
            (fragment, payload, bytes) = split(bytes)?;
            self.fragment(number, &mut thread, fragment, payload)?;
            has_ended = fragment.tag == Tag::THREAD_END;
        }
        if self.totals.calls > calls {
            self.totals.threads.entry(number).or_default();
        }
        self.latest_time = self.latest_time.max(thread.state.time);
        if !has_ended {
            self.threads.insert(number, thread);
        }
        (self.threads.len().max(self.totals.threads.len()) <= limits::PENDING_THREADS).then_some(())
    }

    /// Nearly all of a trace's fragments go through this loop. Gives the bytes at which it stops.
    fn count_plain_calls<'a>(&mut self, time: &mut u64, mut bytes: &'a [u8]) -> &'a [u8] {
        let (mut calls, mut ticks) = (0, 0);
        while let Some((input, _, rest)) = split(bytes)
            && let Some((output, _, rest)) = split(rest)
            && self.is_plain.get(usize::from(input.tag.0)) == Some(&true)
            && output.tag == Tag::OUTPUT
            && !(input.more || output.more)
        {
            (calls, ticks, bytes) = (calls + 1, ticks + u64::from(input.step) + u64::from(output.step), rest);
        }
        if calls > 0 {
            *time = time.saturating_add(ticks);
            self.totals.calls += calls;
            self.give(*time);
        }
        bytes
    }

    /// The time at which a reader gives a packet with this stamp that becomes whole now.
    fn give(&mut self, time: u64) -> u64 {
        let time = time.max(self.watermark);
        self.last_given = self.last_given.max(time);
        time
    }

    fn fragment(&mut self, number: u32, thread: &mut Thread, fragment: Fragment, payload: &[u8]) -> Option<()> {
        let Fragment { tag, more, step, .. } = fragment;
        let state = &mut thread.state;
        state.open_packet.is_none_or(|started| started == tag.0).then_some(())?;
        state.time = state.time.saturating_add(step.into());
        let found = match tag {
            Tag::CLOCK => {
                state.time = state.time.max(u64::from_le_bytes(payload.try_into().ok()?));
                None
            }
            // A trace that leaves frames out has no index.
            Tag::CUT => return None,
            Tag::THREAD_END => Some(Found::Event(Event::ThreadEnd(number))),
            Tag::UPLOAD => {
                self.give(state.time);
                self.uploads += 1;
                self.unindexed += UPLOAD_BYTES as u64;
                self.totals.memory_bytes += (payload.len() + UPLOAD_BYTES) as u64;
                None
            }
            _ => {
                let kind = tag.kind()?;
                let is_split = more || state.open_packet.is_some();
                if is_split && kind != PacketKind::Memory {
                    thread.kept.extend_from_slice(&payload[..payload.len().min(KEPT_BYTES - thread.kept.len())]);
                }
                thread.length += payload.len();
                state.open_packet = more.then_some(tag.0);
                if more {
                    return Some(());
                }
                self.give(state.time);
                let (kept, length) = (std::mem::take(&mut thread.kept), std::mem::take(&mut thread.length));
                thread.straddles_mark = false;
                self.packet(number, state, tag, if is_split { &kept } else { payload }, length)?
            }
        };
        let turn = (thread.state.time.max(self.watermark), number);
        self.pending.extend(found.map(|found| Pending { turn, found }));
        Some(())
    }

    /// `payload` is the start of a whole packet of this `length`.
    fn packet(
        &mut self,
        thread: u32,
        state: &mut ThreadState,
        tag: Tag,
        payload: &[u8],
        length: usize,
    ) -> Option<Option<Found>> {
        let (schema, is_cut, mut handles) = (&self.schema, payload.len() < length, Vec::new());
        let makes_objects = |role| matches!(role, Role::Create(_) | Role::Fetch(_));
        Some(match tag.kind()? {
            PacketKind::Input => {
                let command = schema.command(tag.0)?;
                state.open_call.replace(tag.0).is_none().then_some(())?;
                self.totals.add_input(command);
                if command.role == Role::Plain {
                    return Some(None);
                }
                (!is_cut || makes_objects(command.role)).then_some(())?;
                visit::input(schema, command, payload, is_cut, &mut handles).ok()?;
                Some(Found::Event(Event::Input { thread, role: command.role, handles }))
            }
            PacketKind::Output => {
                let command = schema.command(state.open_call.take()?)?;
                self.totals.add_output(tag);
                if !makes_objects(command.role) {
                    return Some(None);
                }
                visit::outputs(schema, command, payload, &mut handles).ok().filter(|()| !is_cut)?;
                Some(Found::Event(Event::Output { thread, handles }))
            }
            PacketKind::Memory => {
                self.totals.memory_bytes += length as u64;
                None
            }
            PacketKind::Note => Note::from_bytes(payload).map(|note| Found::Note(thread, note)),
        })
    }

    /// What a reader meets up to a new watermark, in its order.
    pub fn pass(&mut self, watermark: u64) -> impl Iterator<Item = Found> + use<> {
        self.watermark = self.watermark.max(watermark);
        self.pending.sort_by_key(|pending| pending.turn);
        let later = self.pending.split_off(self.pending.partition_point(|pending| pending.turn.0 <= self.watermark));
        std::mem::replace(&mut self.pending, later).into_iter().map(|pending| pending.found)
    }

    /// The state of all threads at the watermark that has just been passed, whose record is at `offset`.
    pub fn mark(&mut self, offset: u64) -> SeekPoint {
        self.unindexed = 0;
        self.threads.values_mut().for_each(|thread| thread.straddles_mark = thread.state.open_packet.is_some());
        let mut threads: Vec<_> = self.threads.iter().map(|(&number, thread)| (number, thread.state)).collect();
        threads.sort_unstable_by_key(|thread| thread.0);
        let Totals { calls, frames, .. } = self.totals;
        SeekPoint { offset, watermarks: 0, landmarks: Vec::new(), calls, frames, threads }
    }

    pub fn straddles_mark(&self) -> bool {
        self.threads.values().any(|thread| thread.straddles_mark)
    }

    /// The totals of a trace that ends here.
    pub fn totals_now(&self, ns_per_tick: f64) -> Totals {
        let (mut totals, mut last_given) = (self.totals.clone(), self.last_given);
        let mut pending: Vec<_> = self.pending.iter().collect();
        pending.sort_by_key(|pending| pending.turn);
        for pending in pending {
            if let Found::Note(thread, note) = &pending.found {
                totals.add_note(*thread, note.clone());
            }
        }
        for (&number, Thread { state, .. }) in &self.threads {
            if let Some(torn) = state.open_packet.and_then(|tag| self.schema.command(tag)) {
                totals.add_input(torn);
                totals.threads.entry(number).or_default();
                last_given = last_given.max(state.time).max(self.watermark);
            }
        }
        totals.duration_ns = ticks_to_ns(last_given, ns_per_tick);
        totals
    }
}

/// The first fragment, its payload, and the bytes after it.
#[inline]
fn split(bytes: &[u8]) -> Option<(Fragment, &[u8], &[u8])> {
    let fragment = Fragment::parse(bytes)?;
    let (payload, rest) = bytes[Fragment::SIZE..].split_at_checked(fragment.length.into())?;
    Some((fragment, payload, rest))
}
