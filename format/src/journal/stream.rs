//! One thread's way into the journal. Within a slot it takes no lock, allocates nothing and makes no system call.

use super::clock::Clock;
use super::slots::Slot;
use super::uploads::{UPLOAD_BYTES, UPLOADS_AT_ONCE};
use super::{CLOSED, Journal};
use crate::api::{Facts, Name};
use crate::codec::encode::{self, Sink};
use crate::codec::{CallPlan, copy_bytes};
use crate::file::packet::{Fragment, Tag};
use crate::file::record::Batch;
use crate::file::slot::{CAPACITY, SlotHeader};
use crate::limits;
use crate::note::Note;
use std::sync::atomic::Ordering::{Relaxed, Release};

/// A clock packet, a header and a little payload: with less room than this a packet starts in a new slot.
const ROOM_TO_START: usize = 64;

/// Memory that takes the place of a slot once the trace has stopped.
#[repr(C)]
struct Discard {
    header: SlotHeader,
    data: [u8; CAPACITY],
}

pub struct Stream {
    journal: &'static Journal,
    header: *const SlotHeader,
    data: *mut u8,
    /// How much of `data` is written, and where the fragment in progress starts.
    used: usize,
    fragment_at: usize,
    /// That fragment's tag. Read back in 16 bits, it would wait for every store before it, the driver's too.
    tag: u32,
    time: u64,
    /// The payload in the earlier fragments of the packet in progress.
    spilled: usize,
    slot: Option<Slot>,
    discard: Option<Box<Discard>>,
    batch: Option<Batch>,
    thread: u32,
    /// The place in the thread's stream of the slot's first byte.
    position: u64,
    /// The unknown sTypes that this thread has met, and how many of them it has written a note about.
    unknown: Vec<i32>,
    noted: usize,
}

impl Stream {
    /// Starts the calling thread's stream.
    pub fn new(journal: &'static Journal) -> Self {
        let mut stream = Self {
            journal,
            header: std::ptr::null(),
            data: std::ptr::null_mut(),
            used: 0,
            fragment_at: 0,
            tag: 0,
            time: 0,
            spilled: 0,
            slot: None,
            discard: None,
            batch: None,
            thread: journal.threads.fetch_add(1, Relaxed) + 1,
            position: 0,
            unknown: Vec::new(),
            noted: 0,
        };
        stream.next_slot();
        let mut name = [0u8; 16];
        // SAFETY: PR_GET_NAME writes at most 16 bytes.
        let tid = unsafe {
            libc::prctl(libc::PR_GET_NAME, name.as_mut_ptr());
            libc::syscall(libc::SYS_gettid) as u32
        };
        stream.note(&Note::Thread { tid, name: String::from_utf8_lossy(&name).trim_end_matches('\0').into() });
        stream
    }

    #[inline]
    pub fn journal(&self) -> &'static Journal {
        self.journal
    }

    /// Writes a call's Input. `facts` is asked only if the call cannot be read without them.
    ///
    /// # Safety
    /// `args` points at the arguments of `name`. A bad pointer among them kills the program and leaves a torn Input.
    #[inline(always)]
    pub unsafe fn input<'f>(&mut self, name: Name, plan: &CallPlan, args: *const u8, facts: impl Fn() -> &'f Facts) {
        self.journal.define_command(name);
        // The background thread's core has had the slot last.
        [384, 448]
            .into_iter()
            .for_each(|ahead| crate::memory::prefetch_to_write(self.data.wrapping_add(self.used + ahead)));
        self.begin(Tag::input(name.0), Clock::now);
        let (header, start) = (self.header(), self.used);
        let following = |length, address| header.publish(start + length, address);
        // SAFETY: the caller's promise, and the slot has that room.
        unsafe {
            let payload = self.data.add(start);
            match plan.flat.as_ref().and_then(|flat| flat.encode(args, payload, CAPACITY - start, following)) {
                Some(length) => self.used += length,
                None => self.walk(facts, |sink| encode::input(plan, args, sink)),
            }
        }
        self.finish();
    }

    /// Writes the Output of the latest Input.
    ///
    /// # Safety
    /// `args` points at the arguments of that call, which has just returned `result`.
    #[inline(always)]
    pub unsafe fn output<'f>(
        &mut self,
        plan: &CallPlan,
        args: *const u8,
        result: u64,
        ends_frame: bool,
        facts: impl Fn() -> &'f Facts,
    ) {
        let tag = if ends_frame { Tag::FRAME_OUTPUT } else { Tag::OUTPUT };
        if plan.is_silent() {
            // A call that gives nothing back has waited for no other, so an early stamp cannot put it before one.
            self.begin(tag, Clock::roughly_now);
            self.finish();
        } else {
            self.begin(tag, Clock::now);
            // SAFETY: the caller's promise.
            self.walk(facts, |sink| unsafe { encode::output(plan, args, result, sink) });
            self.finish();
        }
        if self.noted < self.unknown.len() {
            self.note_unknown_structs();
        }
    }

    /// Keeps the general encoder out of the code of a flat call.
    #[inline(never)]
    fn walk<'f, F: Fn() -> &'f Facts>(&mut self, facts: F, encode: impl FnOnce(&mut CallSink<'_, 'f, F>)) {
        encode(&mut CallSink { stream: self, facts });
    }

    pub fn note(&mut self, note: &Note) {
        self.packet(Tag::NOTE, &note.to_bytes());
    }

    /// Writes a Memory packet. Its stamp is taken now, so the bytes must have been copied already.
    pub fn memory(&mut self, payload: &[u8]) {
        if self.journal.is_keeping() {
            self.packet(Tag::MEMORY, payload);
        }
    }

    /// Writes Memory packets of [`UPLOAD_BYTES`] each, at these offsets. `fill` is called once for each offset, on any
    /// thread, and gives the bytes, which must not change until this returns.
    pub fn uploads<'a>(&mut self, device: u64, memory: u64, offsets: &[u64], fill: &(dyn Fn(u64) -> &'a [u8] + Sync)) {
        // A ring could drop the record that a later upload refers to.
        if self.journal.is_ring {
            for (&offset, bytes) in offsets.iter().map(|offset| (offset, fill(*offset))) {
                if self.journal.is_keeping() {
                    self.memory(
                        &[&crate::memory::start_of_upload(device, memory, offset, UPLOAD_BYTES), bytes].concat(),
                    );
                }
            }
            return;
        }
        for offsets in offsets.chunks(UPLOADS_AT_ONCE) {
            for index in self.journal.store_uploads(self.thread, offsets.len(), &|index| fill(offsets[index])) {
                self.packet(Tag::UPLOAD, &crate::memory::start_of_upload(device, memory, offsets[index], UPLOAD_BYTES));
            }
            self.journal.pass_uploads(offsets.len() * UPLOAD_BYTES);
        }
    }

    fn packet(&mut self, tag: Tag, payload: &[u8]) {
        self.begin(tag, Clock::now);
        // SAFETY: a slice is readable.
        unsafe { self.put(payload.as_ptr(), payload.len()) };
        self.finish();
    }

    #[cold]
    fn note_unknown_structs(&mut self) {
        for index in std::mem::replace(&mut self.noted, self.unknown.len())..self.unknown.len() {
            self.note(&Note::UnknownStruct { s_type: self.unknown[index] });
        }
    }

    #[inline]
    fn header(&self) -> &SlotHeader {
        // SAFETY: it points into a slot, or into `discard`.
        unsafe { &*self.header }
    }

    #[inline(always)]
    fn begin(&mut self, tag: Tag, read: impl FnOnce(&Clock) -> u64) {
        if CAPACITY - self.used < ROOM_TO_START {
            self.next_slot();
        }
        let now = read(&self.journal.clock).max(self.time);
        let step = u16::try_from(now - self.time).unwrap_or_else(|_| self.set_clock(now));
        self.time = now;
        self.open_fragment(tag, step);
    }

    #[cold]
    fn set_clock(&mut self, now: u64) -> u16 {
        let packet = Fragment::clock(now);
        // SAFETY: `begin` made room.
        unsafe { self.put(packet.as_ptr(), packet.len()) };
        self.header().committed.store(self.used as u32, Release);
        0
    }

    /// The header says that more follows until the packet is finished, so that a torn packet reads as one.
    #[inline]
    fn open_fragment(&mut self, tag: Tag, step: u16) {
        (self.tag, self.fragment_at) = (tag.0.into(), self.used);
        // SAFETY: the fragment starts inside the slot, with room for its header.
        unsafe {
            self.data
                .add(self.used)
                .cast::<[u8; Fragment::SIZE]>()
                .write(Fragment { length: 0, tag, more: true, step }.encode())
        };
        self.used += Fragment::SIZE;
    }

    #[inline]
    fn fragment_length(&self) -> usize {
        self.used - self.fragment_at - Fragment::SIZE
    }

    #[inline]
    fn commit_fragment(&mut self, more: bool) {
        let [start @ .., _, _] =
            Fragment { length: self.fragment_length() as u16, tag: Tag(self.tag as u16), more, step: 0 }.encode();
        // SAFETY: this is the fragment's header, up to its step.
        unsafe { self.data.add(self.fragment_at).cast::<[u8; 4]>().write(start) };
        self.header().committed.store(self.used as u32, Release);
    }

    #[inline(always)]
    fn finish(&mut self) {
        self.commit_fragment(false);
        self.spilled = 0;
        if self.journal.state.load(Relaxed) == CLOSED {
            self.journal.drain(true);
        }
    }

    #[inline]
    unsafe fn put(&mut self, bytes: *const u8, length: usize) {
        // SAFETY: the caller vouches for `bytes`, and the slot has room.
        unsafe {
            if length > CAPACITY - self.used {
                return self.put_across_slots(bytes, length);
            }
            copy_bytes(bytes, self.data.add(self.used), length);
        }
        self.used += length;
    }

    #[cold]
    unsafe fn put_across_slots(&mut self, mut bytes: *const u8, mut length: usize) {
        while length > CAPACITY - self.used {
            let part = CAPACITY - self.used;
            // SAFETY: the caller vouches for `bytes`, and `part` fills the slot.
            unsafe { self.put(bytes, part) };
            (bytes, length) = (bytes.wrapping_add(part), length - part);
            self.commit_fragment(true);
            self.spilled += self.fragment_length();
            if self.spilled + length.min(CAPACITY) > limits::PACKET_BYTES {
                self.journal.stop(&std::io::Error::from_raw_os_error(libc::EMSGSIZE));
            }
            self.next_slot();
            self.open_fragment(Tag(self.tag as u16), 0);
            self.header().publish(self.used, bytes);
            if self.slot.is_none() {
                return;
            }
        }
        // SAFETY: the rest fits.
        unsafe { self.put(bytes, length) };
    }

    #[cold]
    fn next_slot(&mut self) {
        if let Some(slot) = self.slot {
            self.journal.seal(slot, &mut self.batch);
        }
        self.position += std::mem::take(&mut self.used) as u64;
        self.slot = self.journal.take_slot(self.thread, self.position);
        (self.header, self.data) = match self.slot {
            Some(slot) => (slot.header(), slot.data()),
            None => {
                let discard = self
                    .discard
                    .get_or_insert_with(|| Box::new(Discard { header: SlotHeader::default(), data: [0; _] }));
                (&discard.header, discard.data.as_mut_ptr())
            }
        };
    }
}

impl Drop for Stream {
    fn drop(&mut self) {
        self.packet(Tag::THREAD_END, &[]);
        if let Some(slot) = self.slot {
            self.journal.seal(slot, &mut self.batch);
        }
    }
}

struct CallSink<'a, 'f, F: Fn() -> &'f Facts> {
    stream: &'a mut Stream,
    facts: F,
}

impl<'f, F: Fn() -> &'f Facts> Sink for CallSink<'_, 'f, F> {
    #[inline]
    unsafe fn put(&mut self, bytes: *const u8, length: usize) {
        // SAFETY: the caller's promise.
        unsafe { self.stream.put(bytes, length) }
    }

    #[inline]
    fn put_byte(&mut self, byte: u8) {
        // SAFETY: a local is readable.
        unsafe { self.stream.put(&byte, 1) }
    }

    #[inline]
    fn following(&mut self, address: *const u8) {
        self.stream.header().publish(self.stream.used, address);
    }

    #[inline]
    fn chained(&mut self, id: u16) {
        self.stream.journal.define_struct(id);
    }

    fn unknown(&mut self, s_type: i32) {
        if !self.stream.unknown.contains(&s_type) && self.stream.unknown.len() < limits::CHAIN_LENGTH {
            self.stream.unknown.push(s_type);
        }
    }

    fn facts(&self) -> &Facts {
        (self.facts)()
    }
}
