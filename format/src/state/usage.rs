//! What a stretch of a trace needs of the state before it: the objects that it names, and the contents that it may
//! read before it has overwritten them.

use super::State;
use super::commands::Effect;
use super::descriptors::Sets;
use super::resources::{Resources, Subresources};
use crate::intervals::Intervals;
use foldhash::{HashMap, HashSet};
use std::ops::Range;

/// What happened first to a subresource.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(super) enum Fate {
    #[default]
    Untouched,
    Read,
    Discarded,
}

#[derive(Default)]
pub(super) struct Bytes {
    pub read: Intervals,
    overwritten: Intervals,
}

#[derive(Default)]
pub struct Usage {
    pub(super) objects: HashSet<u64>,
    pub(super) images: HashMap<u64, Vec<[Fate; 2]>>,
    pub(super) memories: HashMap<u64, Bytes>,
    /// When each set had last been updated when its descriptors were gone through.
    sets: HashMap<u64, u64>,
}

impl State {
    /// Starts to note what the packets from here on use.
    pub fn begin_usage(&mut self) {
        let mut usage = Usage::default();
        usage.objects.extend(self.open.values().flat_map(|open| open.ids()));
        self.resources.reachable.iter().for_each(|&id| usage.read(id, &self.resources));
        self.usage = Some(usage);
    }

    pub fn end_usage(&mut self) -> Usage {
        self.usage.take().unwrap_or_default()
    }
}

impl Usage {
    pub(super) fn apply(&mut self, effect: &Effect, resources: &Resources, sets: &Sets) {
        match *effect {
            Effect::Discard { image, ref part } => drop(self.settle(image, part, Fate::Discarded, resources)),
            Effect::Attach { image, ref part } => self.read_part(image, part, resources),
            Effect::Overwrite { buffer, ref range } => {
                let Some((memory, span)) = resources.all.get(&buffer).and_then(|own| own.span()) else { return };
                // A fill to the end stops at the last whole word.
                let at = |offset: u64| span.start + offset.min((span.end - span.start) / 4 * 4);
                self.memories.entry(memory).or_default().overwritten.insert(at(range.start)..at(range.end));
            }
            Effect::Use { id, .. } => match sets.all.get(&id) {
                Some(set) if self.sets.insert(id, set.updated) != Some(set.updated) => {
                    set.descriptors.values().flat_map(|own| own.objects).for_each(|id| self.read(id, resources))
                }
                _ => self.read(id, resources),
            },
            _ => {}
        }
    }

    /// For a resource or a view.
    pub(super) fn read(&mut self, id: u64, resources: &Resources) {
        let (resource, part) = resources.under(id);
        self.objects.insert(id);
        self.read_part(resource, part, resources);
    }

    fn read_part(&mut self, id: u64, part: &Subresources, resources: &Resources) {
        let Some(resource) = resources.all.get(&id) else { return };
        if (resource.image.is_none() || self.settle(id, part, Fate::Read, resources))
            && let Some((memory, span)) = resource.span()
        {
            self.read_bytes(memory, span);
        }
    }

    /// Says whether this was the first thing to happen to any of the subresources.
    fn settle(&mut self, id: u64, part: &Subresources, fate: Fate, resources: &Resources) -> bool {
        let Some(image) = resources.all.get(&id).and_then(|own| own.image.as_ref()) else { return false };
        let fates = self.images.entry(id).or_insert_with(|| vec![Default::default(); image.layouts.len()]);
        let has =
            |stencil| image.shape.aspects().iter().any(|&own| (own == ash::vk::ImageAspectFlags::STENCIL) == stencil);
        let (has, mut is_first) = ([has(false), has(true)], false);
        for (index, aspect) in part.indices(&image.shape) {
            if has[aspect] && fates[index][aspect] == Fate::Untouched {
                (fates[index][aspect], is_first) = (fate, true);
            }
        }
        is_first
    }

    fn read_bytes(&mut self, memory: u64, range: Range<u64>) {
        let Bytes { read, overwritten } = self.memories.entry(memory).or_default();
        let mut fresh = Intervals::from(range.clone());
        overwritten.within(range).for_each(|range| fresh.remove(range));
        read.extend(fresh.iter());
        self.objects.insert(memory);
    }

    /// For the ranges that a checksum covers.
    pub(super) fn check(&mut self, memory: u64, ranges: &[(u64, u64)]) {
        ranges.iter().for_each(|&(start, end)| self.read_bytes(memory, start..end.max(start)));
    }
}
