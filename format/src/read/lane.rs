//! One thread's stream on the reader's side: chunks go in, whole packets with their times come out.

use super::source::{Chunk, Shared, Spares, Stretch};
use crate::file::packet::{Fragment, Tag};
use crate::index::ThreadState;
use crate::limits;
use crate::memory::LONGEST_START;
use std::collections::VecDeque;
use std::ops::Range;
use std::sync::Arc;

/// The packet at the front of a lane.
#[derive(Clone)]
pub(super) struct Head {
    pub tag: Tag,
    pub time: u64,
    pub torn: bool,
    /// Its payload in the current chunk, or `None` if it was put together from fragments.
    range: Option<Range<usize>>,
}

#[derive(Clone)]
pub(super) struct Lane {
    pub thread: u32,
    pub head: Option<Head>,
    /// The id and the command of the thread's unfinished call.
    pub open_call: Option<(u64, u16)>,
    /// The address that the layer was reading when the last packet was torn.
    pub following: u64,
    pub ended: bool,
    pub calls: u64,
    /// What `first_other_time` last found, until more comes in.
    first_other: u64,
    chunk: Arc<Shared>,
    at: usize,
    waiting: VecDeque<Vec<u8>>,
    waiting_bytes: usize,
    /// How much of the stream has come in.
    received: u64,
    time: u64,
    assembly: Vec<u8>,
    /// Where the payload starts in `assembly`.
    assembly_start: usize,
    assembling: Option<Tag>,
    uploads: VecDeque<Vec<u8>>,
    spares: Spares,
}

impl Lane {
    pub fn new(thread: u32, spares: Spares) -> Self {
        Self {
            thread,
            head: None,
            open_call: None,
            following: 0,
            ended: false,
            calls: 0,
            first_other: 0,
            chunk: Arc::new(Shared(Vec::new(), spares.clone())),
            at: 0,
            waiting: VecDeque::new(),
            waiting_bytes: 0,
            received: 0,
            time: 0,
            assembly: Vec::new(),
            assembly_start: 0,
            assembling: None,
            uploads: VecDeque::new(),
            spares,
        }
    }

    /// Starts in the middle of the stream. A packet that is unfinished there comes out without its start.
    pub fn resume(&mut self, state: ThreadState) {
        (self.received, self.time) = (state.position, state.time);
        (self.open_call, self.assembling) = (state.open_call.map(|command| (0, command)), state.open_packet.map(Tag));
    }

    pub fn received(&self) -> u64 {
        self.received
    }

    /// Takes fragments that are no part of the thread's stream.
    pub fn receive_carried(&mut self, bytes: Vec<u8>) {
        self.first_other = 0;
        self.waiting_bytes += bytes.len();
        self.waiting.extend((!bytes.is_empty()).then_some(bytes));
    }

    /// Shows `each` the fragments that would bring a new lane to this one's time, with the same packets to come.
    pub fn carry<E>(&self, mut each: impl FnMut(&[u8]) -> Result<(), E>) -> Result<(), E> {
        each(&Fragment::clock(self.time))?;
        let begun = self.assembling.map(|tag| (tag, &self.assembly[..], true));
        for (tag, payload, is_torn) in self.head.iter().map(|head| (head.tag, self.payload(), false)).chain(begun) {
            Fragment::split(tag, 0, payload, is_torn).try_for_each(|(header, part)| each(&[&header, part].concat()))?;
        }
        [&self.chunk[self.at..]].into_iter().chain(self.waiting.iter().map(Vec::as_slice)).try_for_each(each)
    }

    pub fn receive_upload(&mut self, upload: Vec<u8>) {
        self.waiting_bytes += upload.len();
        self.uploads.push_back(upload);
    }

    pub fn held_bytes(&self) -> usize {
        self.chunk.len() + self.waiting_bytes + self.assembly.len()
    }

    pub fn receive(&mut self, mut chunk: Chunk) -> Result<(), &'static str> {
        match self.received.checked_sub(chunk.position) {
            Some(0) => {}
            Some(repeated) if chunk.from_journal => drop(chunk.bytes.drain(..chunk.bytes.len().min(repeated as usize))),
            _ => return Err("part of a thread's packets is missing"),
        }
        (self.following, self.first_other) = (chunk.following, 0);
        if !chunk.bytes.is_empty() {
            self.received += chunk.bytes.len() as u64;
            self.waiting_bytes += chunk.bytes.len();
            self.waiting.push_back(chunk.bytes);
        }
        Ok(())
    }

    #[inline]
    pub fn payload(&self) -> &[u8] {
        match self.head.as_ref().and_then(|head| head.range.clone()) {
            Some(range) => &self.chunk[range],
            None => &self.assembly[self.assembly_start..],
        }
    }

    /// The ticks from the head to the Output right after it, if that is at hand.
    #[inline]
    pub fn ticks_to_output(&self) -> Option<u16> {
        let next = Fragment::parse(&self.chunk[self.at..])?;
        matches!(next.tag, Tag::OUTPUT | Tag::FRAME_OUTPUT).then_some(next.step)
    }

    /// Passes over the packet after the head, if that is an empty Output and at hand. Says whether it was.
    #[inline(always)]
    pub fn skip_empty_output(&mut self) -> bool {
        let Some(Fragment { length: 0, tag: Tag::OUTPUT, more: false, step }) = Fragment::parse(&self.chunk[self.at..])
        else {
            return false;
        };
        (self.at, self.time) = (self.at + Fragment::SIZE, self.time.saturating_add(step.into()));
        // Another core has decompressed these bytes.
        crate::memory::prefetch(self.chunk.as_ptr().wrapping_add(self.at + 512));
        true
    }

    /// Passes over the whole, `wanted` calls before the time `limit` that have empty Outputs, for as long as `each`
    /// takes them, and gives their number. `each` is given the number so far, the tag and the payload.
    #[inline(always)]
    pub fn pass_calls(&mut self, wanted: &[bool], limit: u64, mut each: impl FnMut(u64, Tag, &[u8]) -> bool) -> u64 {
        let (mut rest, mut time, mut count) = (&self.chunk[self.at..], self.time, 0);
        while let Some(input @ Fragment { more: false, .. }) = Fragment::parse(rest)
            && wanted.get(usize::from(input.tag.0)) == Some(&true)
            && time.saturating_add(input.step.into()) < limit
            && let Some((payload, after)) = rest[Fragment::SIZE..].split_at_checked(input.length.into())
            && let Some(Fragment { length: 0, tag: Tag::OUTPUT, more: false, step }) = Fragment::parse(after)
            && each(count, input.tag, payload)
        {
            crate::memory::prefetch(after.as_ptr().wrapping_add(1024));
            (rest, count) = (&after[Fragment::SIZE..], count + 1);
            time = time.saturating_add(u64::from(input.step) + u64::from(step));
        }
        (self.at, self.time) = (self.chunk.len() - rest.len(), time);
        count
    }

    /// [`Self::pass_calls`] for those that have the head's first handle. Gives them too, if there are any.
    pub fn pass_calls_like_head(&mut self, wanted: &[bool], limit: u64) -> (u64, Option<Stretch>) {
        let (handle, start) = (self.payload().first_chunk::<8>().copied(), self.at);
        let count = self.pass_calls(wanted, limit, |_, _, payload| payload.first_chunk() == handle.as_ref());
        (count, (count > 0).then(|| Stretch(self.chunk.clone(), start..self.at)))
    }

    /// The time of the first packet at hand that is not part of a call with one of the `wanted` tags.
    pub fn first_other_time(&mut self, wanted: &[bool]) -> u64 {
        let Some(head) = &self.head else { return u64::MAX };
        if head.time < self.first_other {
            return self.first_other;
        }
        let is_wanted = |tag: u16| wanted.get(usize::from(tag)) == Some(&true);
        let mut is_in_call = self.open_call.is_some_and(|call| is_wanted(call.1));
        let mut is_other = |tag: Tag| {
            let was_in_call = std::mem::replace(&mut is_in_call, tag != Tag::OUTPUT);
            if tag == Tag::OUTPUT { !was_in_call } else { !is_wanted(tag.0) }
        };
        let mut time = head.time;
        let mut found = is_other(head.tag);
        for mut bytes in std::iter::once(&self.chunk[self.at..]).chain(self.waiting.iter().map(Vec::as_slice)) {
            while !found && let Some(Fragment { length, tag, step, .. }) = Fragment::parse(bytes) {
                let (payload, rest) = bytes[Fragment::SIZE..].split_at_checked(length.into()).unwrap_or_default();
                crate::memory::prefetch(rest.as_ptr().wrapping_add(1024));
                (bytes, time) = (rest, time.saturating_add(step.into()));
                match tag {
                    Tag::CLOCK => time = time.max(payload.try_into().map_or(0, u64::from_le_bytes)),
                    _ => found = is_other(tag),
                }
            }
        }
        self.first_other = if found { time } else { u64::MAX };
        self.first_other
    }

    /// Moves the next packet to the head. At the `end` of the trace, that can be a torn one.
    #[inline(always)]
    pub fn advance(&mut self, end: bool) -> Result<(), &'static str> {
        if let Some(fragment) = Fragment::parse(&self.chunk[self.at..]) {
            let range = self.at + Fragment::SIZE..self.at + Fragment::SIZE + usize::from(fragment.length);
            if !fragment.more
                && fragment.tag.kind().is_some()
                && self.assembly.is_empty()
                && self.assembling.is_none()
                && range.end <= self.chunk.len()
            {
                self.at = range.end;
                self.time = self.time.saturating_add(fragment.step.into());
                self.head = Some(Head { tag: fragment.tag, time: self.time, torn: false, range: Some(range) });
                return Ok(());
            }
        }
        self.advance_slowly(end)
    }

    fn advance_slowly(&mut self, end: bool) -> Result<(), &'static str> {
        const MALFORMED: &str = "a packet's header is malformed";
        self.head = None;
        if self.assembling.is_none() {
            self.spares.give(std::mem::take(&mut self.assembly));
            self.assembly_start = 0;
        }
        loop {
            if self.at == self.chunk.len() {
                self.chunk = Arc::new(Shared(self.waiting.pop_front().unwrap_or_default(), self.spares.clone()));
                self.at = 0;
                self.waiting_bytes -= self.chunk.len();
            }
            if self.chunk.is_empty() {
                let torn = self.assembling.take_if(|_| end);
                self.head = torn.map(|tag| Head { tag, time: self.time, torn: true, range: None });
                return Ok(());
            }
            let Fragment { length, tag, more, step } = Fragment::parse(&self.chunk[self.at..]).ok_or(MALFORMED)?;
            let range = self.at + Fragment::SIZE..self.at + Fragment::SIZE + usize::from(length);
            let payload = self.chunk.get(range.clone()).ok_or(MALFORMED)?;
            self.at = range.end;
            self.time = self.time.saturating_add(step.into());
            match (tag, self.assembling) {
                (_, Some(started)) if started != tag => return Err(MALFORMED),
                (Tag::CLOCK, _) => {
                    self.time = self.time.max(u64::from_le_bytes(payload.try_into().map_err(|_| MALFORMED)?))
                }
                (Tag::UPLOAD, None) if !more && payload.len() <= LONGEST_START => {
                    self.assembly = self.uploads.pop_front().ok_or("an upload's bytes are missing")?;
                    self.waiting_bytes -= self.assembly.len();
                    self.assembly_start = LONGEST_START - payload.len();
                    self.assembly[self.assembly_start..LONGEST_START].copy_from_slice(payload);
                    self.head = Some(Head { tag: Tag::MEMORY, time: self.time, torn: false, range: None });
                    return Ok(());
                }
                (Tag::THREAD_END, _) => self.ended = true,
                _ if tag.kind().is_none() => return Err(MALFORMED),
                (_, None) if !more => {
                    self.head = Some(Head { tag, time: self.time, torn: false, range: Some(range) });
                    return Ok(());
                }
                _ if self.assembly.len() + payload.len() > limits::PACKET_BYTES => {
                    return Err("a packet is over the size limit");
                }
                _ => {
                    // Doubling could pass the limit by far.
                    if self.assembly.capacity() - self.assembly.len() < payload.len() {
                        self.assembly.reserve_exact(payload.len().max(self.assembly.len() / 4));
                    }
                    self.assembly.extend_from_slice(payload);
                    self.assembling = more.then_some(tag);
                    if !more {
                        self.head = Some(Head { tag, time: self.time, torn: false, range: None });
                        return Ok(());
                    }
                }
            }
        }
    }
}
