//! Reads and decompresses a stretch of the trace beforehand, so that going through it costs neither.

use super::source::Item;
use super::{Items, Reader};
use std::collections::VecDeque;

/// The items that a reader takes before any more from its source.
#[derive(Default)]
pub(super) struct Preloaded {
    items: VecDeque<(u64, Item)>,
    /// Copies of the items that have been taken, in a reader that only goes ahead of another.
    copies: Option<VecDeque<(u64, Item)>>,
}

impl Reader {
    /// Loads everything up to the end of this frame, or of the trace, and gives the last frame that ends in it.
    /// The reader stays where it is, and reports any damage when it gets there.
    pub fn preload(&mut self, last_frame: u64) -> u64 {
        let mut scout = Self {
            path: None,
            start: self.start.clone(),
            schema: self.schema.clone(),
            items: std::mem::replace(&mut self.items, Items::Away),
            preloaded: Preloaded { items: std::mem::take(&mut self.preloaded.items), copies: Some(VecDeque::new()) },
            lanes: self.lanes.clone(),
            spares: self.spares.clone(),
            lane_of_thread: self.lane_of_thread.clone(),
            ended_threads: self.ended_threads.clone(),
            turns: self.turns.clone(),
            missing: Vec::new(),
            ..*self
        };
        while scout.frames < last_frame && matches!(scout.next_packet(), Ok(Some(_))) {}
        let Preloaded { items: untaken, copies } = scout.preloaded;
        (self.items, self.preloaded.items) = (scout.items, copies.into_iter().flatten().chain(untaken).collect());
        scout.frames
    }

    pub(super) fn next_item(&mut self) -> Option<(u64, Item)> {
        let next = self.preloaded.items.pop_front().or_else(|| self.items.next(self.read_ahead))?;
        self.preloaded.copies.iter_mut().for_each(|copies| copies.push_back(next.clone()));
        Some(next)
    }
}
