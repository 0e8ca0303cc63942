//! What lies behind a timeline's spans: their arguments, the lives of the objects, and the links between them.

use super::archive::Archive;
use super::signals::Signals;
use super::{SpanId, Timeline};
use crate::api::ObjectKind;
use crate::calls::{Call, Calls, Step};
use crate::file::packet::Tag;
use crate::note::Note;
use crate::recording::naming;
use crate::schema::Schema;
use crate::snapshot::Restore;
use crate::{Damage, Packet, PacketKind, Reader};
use ash::vk::ObjectType as Kind;
use foldhash::HashMap;
use std::ops::Range;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum LinkKind {
    /// From a recording to a submit of it, or to the `vkCmdExecuteCommands` that runs it.
    Submit,
    /// From the call that signals a fence, a semaphore or an event to one that waits for that, and from a queue's last
    /// submit to a wait for it to be idle.
    Signal,
    /// From the call that made an object to the one that ended it.
    Destroy,
    /// From the call that made an object to one that names it. Being called on a device, a queue or a command buffer
    /// does not count.
    Use,
}

impl LinkKind {
    /// One word, for programs to read.
    pub fn keyword(self) -> &'static str {
        match self {
            Self::Submit => "submit",
            Self::Signal => "signal",
            Self::Destroy => "destroy",
            Self::Use => "use",
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Link {
    pub from: SpanId,
    pub kind: LinkKind,
    pub to: SpanId,
    /// The id of the object that the two have in common.
    pub object: u64,
}

/// An object from its birth to its end. The calls are given by id, and need not be in the timeline.
#[derive(Clone, Debug)]
pub struct Life {
    pub kind: ObjectKind,
    pub handle: u64,
    /// Its last debug name, which need not be UTF-8, or nothing.
    pub name: Vec<u8>,
    pub made_by: u64,
    pub destroyed_by: Option<u64>,
    /// The indices of the calls in the timeline that use it.
    uses: Vec<u32>,
}

/// Its methods take the timeline that it was read for. A link is there only if the timeline has both of its ends.
#[derive(Default)]
pub struct Details {
    /// What the calls are read by.
    pub schema: Schema,
    /// The object with id N is at N - 1.
    pub objects: Vec<Life>,
    /// The calls from here on have no details.
    pub damage: Option<Damage>,
    archive: Archive,
    /// The ids of the objects that each call made.
    made: HashMap<u64, Range<u64>>,
    /// The objects that calls use, and where those of each call end.
    used: Vec<u32>,
    used_ends: Vec<usize>,
    /// All but the uses, in order, and their indices in the order of their targets.
    links: Vec<Link>,
    by_target: Vec<usize>,
}

impl Details {
    /// The reader must be a new one, of the trace that the timeline is of.
    pub fn read(mut reader: Reader, timeline: &Timeline, progress: &mut dyn FnMut(u64, u64)) -> Self {
        let (mut details, mut calls, mut signals) = (Self::default(), Calls::default(), Signals::default());
        let mut left = timeline.packets;
        let mut each = |packet: &Packet| {
            if packet.tag == Tag::CUT {
                calls.unfinished().for_each(|call| details.keep(timeline, call));
            }
            if let Some(step) = calls.observe(packet)? {
                signals.observe(&step);
                if step.call.has_returned {
                    details.output(timeline, &step)
                } else {
                    details.input(timeline, packet, &step)?
                }
            } else if packet.kind == PacketKind::Note
                && let Some(Note::Restore { device, what: Restore::Semaphore { semaphore, value } }) =
                    Note::from_bytes(packet.payload)
                && let Some(object) = calls.tracker.objects.find(device, Kind::SEMAPHORE.as_raw(), semaphore)
            {
                signals.restore(object.id, value);
            }
            left -= 1;
            Ok(left > 0)
        };
        details.damage = if timeline.packets > 0 { reader.while_each(progress, &mut each).err() } else { None };
        calls.unfinished().for_each(|call| details.keep(timeline, call));
        details.schema = reader.into_schema();
        let links = &mut details.links;
        links.extend(signals.into_links());
        links.retain(|link| timeline.index_of(link.from).and(timeline.index_of(link.to)).is_some());
        links.sort_unstable();
        links.dedup();
        details.by_target = (0..links.len()).collect();
        details.by_target.sort_by_key(|&index| (links[index].to, links[index].kind));
        details
    }

    fn life_mut(&mut self, id: u64) -> Option<&mut Life> {
        self.objects.get_mut((id as usize).wrapping_sub(1))
    }

    fn input(&mut self, timeline: &Timeline, packet: &Packet, step: &Step) -> Result<(), Damage> {
        let call = SpanId::Call(step.call.id);
        for object in step.ended {
            let Some(life) = self.life_mut(object.id) else { continue };
            life.destroyed_by = Some(step.call.id);
            let link = Link { from: SpanId::Call(life.made_by), to: call, kind: LinkKind::Destroy, object: object.id };
            self.links.push(link);
        }
        if let Some((id, name)) = naming(step)
            && let Some(life) = self.life_mut(id)
        {
            life.name = name;
        }
        let Some(index) = timeline.index_of(call) else { return Ok(()) };
        if timeline.rows[index].start_ns != step.call.time_ns {
            return Err(packet.damage("the trace has changed since it was first read"));
        }
        let mentions = &step.call.input.mentions;
        let dispatchable = Kind::INSTANCE.as_raw()..=Kind::QUEUE.as_raw();
        let is_subject = mentions.first().is_some_and(|first| {
            dispatchable.contains(&first.kind)
                || first.kind == Kind::COMMAND_BUFFER.as_raw() && step.canonical != "vkBeginCommandBuffer"
        });
        for id in mentions.iter().skip(is_subject.into()).filter_map(|one| u32::try_from(one.id?).ok()) {
            let is_new = |life: &&mut Life| life.destroyed_by.is_none() && life.uses.last() != Some(&(index as u32));
            if let Some(life) = self.life_mut(id.into()).filter(is_new) {
                life.uses.push(index as u32);
                self.used.push(id);
            }
        }
        self.used_ends.push(self.used.len());
        Ok(())
    }

    fn output(&mut self, timeline: &Timeline, step: &Step) {
        let (first, made_by) = (self.objects.len() as u64 + 1, step.call.id);
        for mention in &step.call.output.mentions {
            if mention.id == Some(self.objects.len() as u64 + 1) {
                let (kind, handle) = (mention.kind, mention.handle);
                self.objects.push(Life {
                    kind,
                    handle,
                    name: Vec::new(),
                    made_by,
                    destroyed_by: None,
                    uses: Vec::new(),
                });
                self.made.insert(made_by, first..self.objects.len() as u64 + 1);
            }
        }
        self.keep(timeline, step.call);
    }

    fn keep(&mut self, timeline: &Timeline, call: &Call) {
        timeline.index_of(SpanId::Call(call.id)).into_iter().for_each(|index| self.archive.add(index, call));
    }

    /// The calls at these indices of the timeline, with their arguments. Many cost little more than one.
    pub fn calls(&self, timeline: &Timeline, indices: Range<usize>) -> Vec<Call> {
        let whole = |(index, call): (usize, Call)| {
            let (id, row) = (timeline.id_at(index), &timeline.rows[index]);
            let frame = timeline.frame_of(SpanId::Call(id)).map_or(0, |frame| frame.number);
            Call { id, thread: row.thread, frame, time_ns: row.start_ns, ..call }
        };
        self.archive.calls(indices).into_iter().map(whole).collect()
    }

    pub fn life(&self, object: u64) -> Option<&Life> {
        self.objects.get((object as usize).wrapping_sub(1))
    }

    /// The calls that use an object, in order.
    pub fn uses(
        &self,
        timeline: &Timeline,
        object: u64,
    ) -> impl DoubleEndedIterator<Item = SpanId> + ExactSizeIterator {
        let uses = self.life(object).map_or(&[][..], |life| &life.uses);
        uses.iter().map(|&index| SpanId::Call(timeline.id_at(index as usize)))
    }

    /// The objects that a span made.
    pub fn made_by(&self, span: SpanId) -> Range<u64> {
        let SpanId::Call(call) = span else { return 0..0 };
        self.made.get(&call).cloned().unwrap_or_default()
    }

    /// The objects that a span uses.
    pub fn used_by(&self, timeline: &Timeline, span: SpanId) -> impl Iterator<Item = u64> {
        let index =
            timeline.index_of(span).filter(|&index| matches!(span, SpanId::Call(_)) && index < self.used_ends.len());
        let range =
            index.map_or(0..0, |index| self.used_ends[..index].last().map_or(0, |&end| end)..self.used_ends[index]);
        self.used[range].iter().map(|&id| id.into())
    }

    /// The links that end at a span, with the uses last.
    pub fn incoming(&self, timeline: &Timeline, to: SpanId) -> impl Iterator<Item = Link> {
        let first = self.by_target.partition_point(|&index| self.links[index].to < to);
        let stored =
            self.by_target[first..].iter().map(|&index| self.links[index]).take_while(move |link| link.to == to);
        stored.chain(self.used_by(timeline, to).filter_map(move |object| {
            let from = SpanId::Call(self.life(object)?.made_by);
            timeline.index_of(from).map(|_| Link { from, to, kind: LinkKind::Use, object })
        }))
    }

    /// The links that start at a span, with the uses last. There can be millions.
    pub fn outgoing(&self, timeline: &Timeline, from: SpanId) -> impl Iterator<Item = Link> {
        let first = self.links.partition_point(|link| link.from < from);
        let stored = self.links[first..].iter().copied().take_while(move |link| link.from == from);
        let made = self.made_by(from).filter(move |_| timeline.index_of(from).is_some());
        stored.chain(made.flat_map(move |object| {
            self.uses(timeline, object).map(move |to| Link { from, to, kind: LinkKind::Use, object })
        }))
    }
}
