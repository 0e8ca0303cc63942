//! Quick ways through runs of calls whose Outputs are of no interest.

use super::source::Stretch;
use super::{Packet, Reader};
use crate::Damage;
use crate::file::packet::{Fragment, Tag};
use std::cmp::Reverse;

/// A call of one thread, and perhaps more like it.
pub struct Calls<'a> {
    pub thread: u32,
    pub tag: Tag,
    pub payload: &'a [u8],
    /// The calls right after it that have the same first handle, for [`calls_in`].
    pub following: Option<Stretch>,
}

impl<'a> From<&Packet<'a>> for Calls<'a> {
    fn from(input: &Packet<'a>) -> Self {
        Self { thread: input.thread, tag: input.tag, payload: input.payload, following: None }
    }
}

/// The tag and the payload of each call in [`Calls::following`].
#[inline]
pub fn calls_in(mut following: &[u8]) -> impl Iterator<Item = (Tag, &[u8])> {
    std::iter::from_fn(move || {
        let Fragment { length, tag, .. } = Fragment::parse(following)?;
        let (payload, rest) = following[Fragment::SIZE..].split_at_checked(length.into())?;
        following = rest.get(Fragment::SIZE..)?;
        crate::memory::prefetch(rest.as_ptr().wrapping_add(512));
        Some((tag, payload))
    })
}

impl Reader {
    /// Offers `each` the id, thread, tag and payload of the next calls, for as long as their commands are marked in
    /// `wanted` by their tags and it takes them. The Outputs of such calls are passed over.
    #[inline(always)]
    pub fn take_in_order(
        &mut self,
        wanted: &[bool],
        mut each: impl FnMut(u64, u32, Tag, &[u8]) -> bool,
    ) -> Result<(), Damage> {
        // Enough for the caller to show progress now and then.
        const MOST: u64 = 1 << 20;
        let is_wanted = |tag: u16| wanted.get(usize::from(tag)) == Some(&true);
        let enough = self.calls + MOST;
        while self.calls < enough {
            let Some(index) = self.next_lane().map_err(|what| self.give_up(what))? else { break };
            let lane = &mut self.lanes[index];
            match lane.head.as_ref().filter(|head| !head.torn).map(|head| head.tag) {
                Some(Tag::OUTPUT) if lane.open_call.is_some_and(|call| is_wanted(call.1)) => lane.open_call = None,
                Some(tag) if is_wanted(tag.0) && each(self.calls + 1, lane.thread, tag, lane.payload()) => {
                    self.calls += 1;
                    lane.calls += 1;
                    lane.open_call = (!lane.skip_empty_output()).then_some((self.calls, tag.0));
                    // Until another thread has its turn, there is nothing to merge.
                    let limit = self.turns.peek().map_or(self.watermark, |next| next.0.0);
                    if lane.open_call.is_none() && limit > self.floor {
                        let (first, thread) = (self.calls + 1, lane.thread);
                        let count = lane
                            .pass_calls(wanted, limit, |count, tag, payload| each(first + count, thread, tag, payload));
                        self.calls += count;
                        lane.calls += count;
                    }
                }
                _ => {
                    self.is_put_back = true;
                    break;
                }
            }
        }
        Ok(())
    }

    /// Shows `each` the calls whose commands are marked in `wanted`, up to the next packet of another sort. It goes
    /// thread by thread, which saves merging them. Ids depend on the merge, so `each` is given the first call's place
    /// among those of its thread, from 1. A mark may be added between two uses, but not taken away.
    #[inline]
    pub fn take_unmerged<E: From<Damage>>(
        &mut self,
        wanted: &[bool],
        mut each: impl FnMut(u64, Calls) -> Result<(), E>,
    ) -> Result<(), E> {
        let is_end = self.finished == Some(true);
        if let Some(Err(what)) = self.current.take().map(|index| self.lanes[index].advance(is_end)) {
            return Err(self.give_up(what.into()).into());
        }
        let first_other = self.lanes.iter_mut().map(|lane| lane.first_other_time(wanted)).min().unwrap_or(0);
        let limit = first_other.min(self.watermark.saturating_add(1));
        for index in (0..self.lanes.len()).filter(|_| limit > self.floor) {
            let lane = &mut self.lanes[index];
            while let Some(tag) = lane.head.as_ref().filter(|head| head.time < limit && !head.torn).map(|head| head.tag)
            {
                if tag == Tag::OUTPUT {
                    lane.open_call = None;
                } else {
                    let has_returned = lane.skip_empty_output();
                    let (count, following) =
                        if has_returned { lane.pass_calls_like_head(wanted, limit) } else { (0, None) };
                    each(lane.calls + 1, Calls { thread: lane.thread, tag, payload: lane.payload(), following })?;
                    self.calls += 1 + count;
                    lane.calls += 1 + count;
                    lane.open_call = (!has_returned).then_some((self.calls, tag.0));
                }
                if let Err(what) = lane.advance(is_end) {
                    return Err(self.give_up(what.into()).into());
                }
            }
        }
        self.turns.clear();
        for index in 0..self.lanes.len() {
            self.turns.extend(self.turn_of(index).map(Reverse));
        }
        Ok(())
    }

    /// Reads on to a thread's call with this number, and gives its id.
    pub fn id_of(&mut self, thread: u32, number: u64) -> Option<u64> {
        let mut seen = 0;
        while let Some(packet) = self.next_packet().ok()? {
            seen += u64::from(packet.kind == crate::PacketKind::Input && packet.thread == thread);
            if seen == number {
                return Some(packet.id);
            }
        }
        None
    }
}
