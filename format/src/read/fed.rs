//! A reader that is given its blocks by the journal, and can say what it has been given and not merged yet.

use super::Reader;
use super::source::Chunk;
use crate::Damage;
use crate::schema::Definition;

impl Reader {
    pub(crate) fn feed_definitions(&mut self, definitions: &[Definition]) {
        definitions.iter().for_each(|definition| _ = self.schema.define(definition.clone()));
    }

    pub(crate) fn feed(&mut self, thread: u32, position: u64, bytes: &[u8]) -> Result<(), Damage> {
        let chunk = Chunk { thread, position, bytes: self.spares.copy_of(bytes), from_journal: false, following: 0 };
        let received = self.lane_for(thread, 0, &mut 0).and_then(|lane| lane.receive(chunk));
        received.map_err(|what| self.give_up(what.into()))
    }

    /// The packets up to this tick can be taken next.
    pub(crate) fn feed_watermark(&mut self, watermark: u64) -> Result<(), Damage> {
        self.drop_ended_lanes();
        self.ended_threads.clear();
        self.open_up_to(watermark.max(self.watermark)).map_err(|what| self.give_up(what))
    }

    pub(crate) fn watermark(&self) -> u64 {
        self.watermark
    }

    /// How much of each thread's stream it has been given.
    pub(crate) fn positions(&self) -> impl Iterator<Item = (u32, u64)> {
        self.lanes.iter().map(|lane| (lane.thread, lane.received()))
    }

    /// Shows `each` fragments that would bring a new reader's threads to where they are in this one.
    pub(crate) fn carry<E>(&self, mut each: impl FnMut(u32, &[u8]) -> Result<(), E>) -> Result<(), E> {
        self.lanes.iter().try_for_each(|lane| lane.carry(|fragments| each(lane.thread, fragments)))
    }
}
