//! Picks packets by frame, thread, command and object. A call's Input and Output are picked together.

use crate::file::packet::Tag;
use crate::objects::{Mention, Tracker};
use crate::ranges::Ranges;
use crate::{Damage, Packet, PacketKind, Reader};
use foldhash::{HashMap, HashSet};
use wildmatch::WildMatch;

/// A packet must meet every condition that is given, and meets one by matching any of its values.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Filter {
    pub frames: Option<Ranges>,
    pub threads: Vec<u32>,
    /// Patterns with `*` and `?`, for a command's name or the name that it is an alias of.
    pub calls: Vec<String>,
    pub objects: Vec<u64>,
}

/// A filter at work on one reading of a trace.
#[derive(Default)]
pub struct Selection {
    filter: Filter,
    /// Whether the filter has any condition.
    is_narrow: bool,
    patterns: Vec<WildMatch>,
    /// Whether the command with each tag matches a pattern.
    commands: HashMap<u16, bool>,
    /// The calls whose Outputs name one of the objects.
    producers: HashSet<u64>,
    /// The picked calls that have not returned.
    open: HashSet<u64>,
}

/// Reads an object id, as `12`, `#12` or `VkBuffer#12`.
pub fn parse_object(text: &str) -> Result<u64, &'static str> {
    let number = text.rsplit_once('#').map_or(text, |(_, number)| number);
    number.trim().parse().ok().filter(|&id| id > 0).ok_or("expected an object such as 12 or VkBuffer#12")
}

impl Selection {
    /// A call that makes an object shows that only in its Output, so for a filter by object this reads the trace
    /// that `open` gives, until the objects have ended.
    pub fn new<E>(
        filter: Filter,
        open: impl FnOnce() -> Result<Reader, E>,
        progress: &mut dyn FnMut(u64, u64),
    ) -> Result<Self, E> {
        let (mut producers, mut tracker) = (HashSet::default(), Tracker::default());
        let mut awaited: HashSet<u64> = filter.objects.iter().copied().collect();
        if !awaited.is_empty() {
            // The reading that is filtered meets the same damage, and reports it.
            let _: Result<(), Damage> = open()?.while_each(progress, |packet| {
                let mentions = tracker.observe(packet)?;
                if packet.kind == PacketKind::Output && filter.has_object(mentions) {
                    producers.insert(packet.id);
                }
                for object in &tracker.objects.ended {
                    awaited.remove(&object.id);
                }
                Ok(!awaited.is_empty())
            });
        }
        let patterns = filter.calls.iter().map(|pattern| WildMatch::new(pattern)).collect();
        Ok(Self { is_narrow: filter != Filter::default(), filter, patterns, producers, ..Self::default() })
    }

    /// Must see every packet, in order, with what [`Tracker::observe`] gave for it.
    #[inline]
    pub fn selects(&mut self, packet: &Packet, mentions: &[Mention]) -> bool {
        if !self.is_narrow {
            return true;
        }
        if packet.kind == PacketKind::Output {
            return self.open.remove(&packet.id);
        }
        if packet.tag == Tag::CUT {
            self.open.clear();
        }
        let Filter { threads, objects, .. } = &self.filter;
        let is_call = packet.kind == PacketKind::Input;
        let is_selected = self.has_frame(packet.frame)
            && (threads.is_empty() || threads.contains(&packet.thread))
            && (objects.is_empty()
                || self.filter.has_object(mentions)
                || is_call && self.producers.contains(&packet.id))
            && (self.patterns.is_empty() || self.has_command(packet));
        if is_selected && is_call {
            self.open.insert(packet.id);
        }
        is_selected
    }

    /// Whether [`Self::selects`] looks at the mentions.
    pub(crate) fn needs_objects(&self) -> bool {
        !self.filter.objects.is_empty()
    }

    pub(crate) fn has_frame(&self, frame: u64) -> bool {
        self.filter.frames.as_ref().is_none_or(|frames| frames.contains(frame))
    }

    /// No packet of an earlier frame is picked.
    pub fn first_frame(&self) -> u64 {
        self.filter.frames.as_ref().map_or(1, Ranges::first)
    }

    /// Whether nothing after this packet can be picked.
    #[inline]
    pub fn is_over(&self, packet: &Packet) -> bool {
        self.filter.frames.as_ref().is_some_and(|frames| packet.frame > frames.last()) && self.open.is_empty()
    }

    fn has_command(&mut self, packet: &Packet) -> bool {
        packet.command.is_some_and(|command| {
            let matches = |pattern: &WildMatch| pattern.matches(&command.name) || pattern.matches(&command.canonical);
            *self.commands.entry(packet.tag.0).or_insert_with(|| self.patterns.iter().any(matches))
        })
    }
}

impl Filter {
    fn has_object(&self, mentions: &[Mention]) -> bool {
        mentions.iter().any(|mention| mention.id.is_some_and(|id| self.objects.contains(&id)))
    }
}
