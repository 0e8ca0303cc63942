//! Streams a trace's packets in order, by merging its threads up to each watermark in turn.

mod ahead;
mod ending;
mod fed;
mod lane;
mod preload;
mod ring;
mod runs;
mod seek;
pub(crate) mod source;

pub use ending::{Ending, signal_name, stop_reason};
pub use runs::{Calls, calls_in};
pub use source::Stretch;

use crate::file::Start;
use crate::file::header::Header;
use crate::file::packet::{PacketKind, Tag};
use crate::index::ThreadState;
use crate::note::Note;
use crate::schema::{CommandDef, Schema};
use crate::snapshot::Reason;
use crate::{Damage, TraceError, limits};
use ahead::Ahead;
use foldhash::{HashMap, HashSet};
use lane::Lane;
use preload::Preloaded;
use source::{Bytes, Item, Source, Spares};
use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::ops::RangeInclusive;
use std::os::fd::AsRawFd;
use std::path::{Path, PathBuf};

/// A file larger than this is decompressed ahead, on other threads.
const READ_AHEAD_FROM: u64 = 1 << 20;

#[derive(Clone, Copy)]
pub struct Packet<'a> {
    pub kind: PacketKind,
    pub tag: Tag,
    /// Threads count from 1, in the order of their first calls.
    pub thread: u32,
    pub time_ns: u64,
    /// Calls count from 1, in the order of their Inputs. Other packets have the id of the next call.
    pub id: u64,
    /// Frames count from 1.
    pub frame: u64,
    /// For an Input or an Output.
    pub command: Option<&'a CommandDef>,
    pub payload: &'a [u8],
    /// For an Input that the program died in the middle of: the address that the layer was reading.
    pub torn: Option<u64>,
    /// For an Input, how long the call took, if that was short enough for its Output to be at hand.
    pub duration_ns: Option<u64>,
    pub schema: &'a Schema,
    offset: u64,
}

impl Packet<'_> {
    pub fn ends_frame(&self) -> bool {
        self.tag == Tag::FRAME_OUTPUT
    }

    /// The number of the latest frame that has ended once this packet is over.
    #[inline]
    pub fn frames_ended(&self) -> u64 {
        self.frame - u64::from(!self.ends_frame())
    }

    /// Reports that this packet's payload makes no sense.
    pub fn damage(&self, what: impl std::fmt::Display) -> Damage {
        let what = self.command.map_or_else(|| what.to_string(), |command| format!("in {}, {what}", command.name));
        Damage { offset: self.offset, after_call: self.id.saturating_sub(1), what }
    }
}

enum Items {
    Unread(Box<Source>),
    Here(Box<Source>),
    Ahead(Ahead),
    /// Moved to another variant, or to another reader.
    Away,
}

impl Items {
    fn next(&mut self, read_ahead: bool) -> Option<(u64, Item)> {
        match self {
            Self::Here(source) => Some(source.next()),
            Self::Ahead(ahead) => ahead.next(),
            Self::Away => None,
            Self::Unread(_) => {
                let Self::Unread(source) = std::mem::replace(self, Self::Away) else { return None };
                *self = if read_ahead { Self::Ahead(Ahead::start(source)) } else { Self::Here(source) };
                self.next(read_ahead)
            }
        }
    }
}

#[inline]
pub(crate) fn ticks_to_ns(ticks: u64, ns_per_tick: f64) -> u64 {
    (ticks as i64 as f64 * ns_per_tick) as u64
}

/// A lane's place in the merge: its head's time, its thread, and its index.
type Turn = (u64, u32, usize);

pub struct Reader {
    path: Option<PathBuf>,
    start: Start,
    header: Option<Header>,
    ending: Ending,
    schema: Schema,
    items: Items,
    preloaded: Preloaded,
    read_ahead: bool,
    offset: u64,
    lanes: Vec<Lane>,
    spares: Spares,
    lane_of_thread: HashMap<u32, usize>,
    ended_threads: HashSet<u32>,
    /// The lane whose head was given out last, and the others that have one.
    current: Option<usize>,
    turns: BinaryHeap<Reverse<Turn>>,
    /// Whether the current lane's head has only been looked at.
    is_put_back: bool,
    /// A packet that became whole after a watermark counts as being at that watermark, whatever its stamp.
    /// That moment is still between the call and the driver, so the order stays true.
    floor: u64,
    watermark: u64,
    /// Whether there is nothing beyond the watermark: `Some(true)` if the whole trace is there.
    finished: Option<bool>,
    calls: u64,
    frames: u64,
    size: u64,
    /// The frames that snapshots have passed over.
    missing: Vec<RangeInclusive<u64>>,
    gap: Option<Reason>,
}

impl Reader {
    /// Opens a trace, which may still be growing. The reader gives what is there now.
    pub fn open(path: &Path) -> Result<Self, TraceError> {
        use std::os::unix::fs::OpenOptionsExt;
        // Opening a named pipe would wait for a writer.
        let file = std::fs::File::options().read(true).custom_flags(libc::O_NONBLOCK).open(path)?;
        // SAFETY: the descriptor is open.
        let is_locked = unsafe {
            let refused = libc::flock(file.as_raw_fd(), libc::LOCK_SH | libc::LOCK_NB) != 0;
            let is_locked = refused && std::io::Error::last_os_error().kind() == std::io::ErrorKind::WouldBlock;
            libc::flock(file.as_raw_fd(), libc::LOCK_UN);
            is_locked
        };
        // A ring keeps what this reader may still come to, for as long as the lock is held.
        crate::file::output::readers_lock(&file, libc::F_OFD_SETLK, libc::F_RDLCK);
        let is_large = file.metadata()?.len() > READ_AHEAD_FROM;
        Ok(Self { path: Some(path.into()), ..Self::new(Bytes::File(file), is_locked, is_large)? })
    }

    pub fn from_bytes(bytes: Vec<u8>) -> Result<Self, TraceError> {
        Self::new(Bytes::Memory(bytes), false, false)
    }

    fn new(bytes: Bytes, is_locked: bool, read_ahead: bool) -> Result<Self, TraceError> {
        let (source, start) = Source::open(bytes)?;
        let (header, offset, size, spares) = (source.header, source.offset, source.size, source.spares.clone());
        let (ending, items) = (Ending::of(header, is_locked), Items::Unread(Box::new(source)));
        Ok(Self { header, ending, items, read_ahead, offset, size, spares, finished: None, ..Self::fed(start) })
    }

    /// One without a file.
    pub(crate) fn fed(start: Start) -> Self {
        Self {
            path: None,
            start,
            header: None,
            ending: Ending::Running,
            schema: Schema::default(),
            items: Items::Away,
            preloaded: Preloaded::default(),
            read_ahead: false,
            offset: 0,
            lanes: Vec::new(),
            spares: Spares::new(),
            lane_of_thread: HashMap::default(),
            ended_threads: HashSet::default(),
            current: None,
            turns: BinaryHeap::new(),
            is_put_back: false,
            floor: 0,
            watermark: 0,
            finished: Some(false),
            calls: 0,
            frames: 0,
            size: 0,
            missing: Vec::new(),
            gap: None,
        }
    }

    /// The file that it reads, unless it reads bytes in memory.
    pub fn path(&self) -> Option<&Path> {
        self.path.as_deref()
    }

    pub fn start(&self) -> &Start {
        &self.start
    }

    /// `None` if the header is damaged.
    pub fn header(&self) -> Option<Header> {
        self.header
    }

    pub fn ending(&self) -> Ending {
        self.ending
    }

    /// The definitions that have been read so far, which cover every packet given.
    pub fn schema(&self) -> &Schema {
        &self.schema
    }

    pub fn into_schema(self) -> Schema {
        self.schema
    }

    /// `None` once a packet has been read.
    pub(crate) fn into_source(self) -> Option<Source> {
        if let Items::Unread(source) = self.items { Some(*source) } else { None }
    }

    /// How many of the file's bytes have been read, and how many there are.
    pub fn progress(&self) -> (u64, u64) {
        (self.offset, self.size.max(self.offset))
    }

    /// The calls that have been given so far.
    pub fn calls(&self) -> u64 {
        self.calls
    }

    /// The number of the latest frame that has ended.
    pub fn frames(&self) -> u64 {
        self.frames
    }

    /// The frames before that one that the trace has left out.
    pub fn missing_frames(&self) -> &[RangeInclusive<u64>] {
        &self.missing
    }

    /// The number of the frame that the trace starts with. It looks into the file again.
    pub fn first_frame(&self) -> u64 {
        let (mut again, mut first) = (self.path().and_then(|path| Self::open(path).ok()), 1);
        while let Some(Ok(Some(packet))) = again.as_mut().map(Self::next_packet) {
            first = packet.frame;
            if packet.kind == PacketKind::Input {
                break;
            }
        }
        first
    }

    /// The frames up to that one that it has.
    pub fn held_frames(&self) -> Vec<RangeInclusive<u64>> {
        crate::ranges::all_but(&self.missing, self.frames)
    }

    /// Why the trace lacks what the program did next, if it does.
    pub fn gap(&self) -> Option<Reason> {
        self.gap
    }

    /// The next packet in trace order. After damage, which cuts the trace at the last good watermark, there is none.
    #[inline]
    pub fn next_packet(&mut self) -> Result<Option<Packet<'_>>, Damage> {
        let (index, tag, kind, call) = match self.next_head() {
            Ok(Some(found)) => found,
            Ok(None) => return Ok(None),
            Err(what) => return Err(self.give_up(what)),
        };
        let lane = &self.lanes[index];
        let to_ns = |ticks| ticks_to_ns(ticks, self.start.ns_per_tick);
        let (time, torn) = lane.head.as_ref().map_or((0, false), |head| (head.time.max(self.floor), head.torn));
        let frame = self.frames + 1;
        self.frames += u64::from(tag == Tag::FRAME_OUTPUT);
        Ok(Some(Packet {
            kind,
            tag,
            thread: lane.thread,
            time_ns: to_ns(time),
            id: call.map_or(self.calls + 1, |call| call.0),
            frame,
            command: call.and_then(|call| self.schema.command(call.1)),
            payload: lane.payload(),
            torn: torn.then_some(lane.following),
            duration_ns: lane.ticks_to_output().filter(|_| kind == PacketKind::Input).map(|ticks| to_ns(ticks.into())),
            schema: &self.schema,
            offset: self.offset,
        }))
    }

    /// Shows the remaining packets to `each`, and tells `progress` now and then how many bytes are done, of how many.
    pub fn for_each<E: From<Damage>>(
        &mut self,
        progress: &mut dyn FnMut(u64, u64),
        mut each: impl FnMut(&Packet) -> Result<(), E>,
    ) -> Result<(), E> {
        self.while_each(progress, |packet| each(packet).map(|()| true))
    }

    /// The same, for as long as `each` answers true.
    pub fn while_each<E: From<Damage>>(
        &mut self,
        progress: &mut dyn FnMut(u64, u64),
        mut each: impl FnMut(&Packet) -> Result<bool, E>,
    ) -> Result<(), E> {
        let mut told = 0;
        while let Some(packet) = self.next_packet()?
            && each(&packet)?
        {
            if self.offset != told {
                told = self.offset;
                progress(told, self.progress().1);
            }
        }
        Ok(())
    }

    #[cold]
    fn give_up(&mut self, what: String) -> Damage {
        (self.current, self.finished) = (None, Some(false));
        self.turns.clear();
        Damage { offset: self.offset, after_call: self.calls, what }
    }

    /// The lane whose head is next, with that packet's tag, kind, and call.
    #[inline]
    #[allow(clippy::type_complexity)]
    fn next_head(&mut self) -> Result<Option<(usize, Tag, PacketKind, Option<(u64, u16)>)>, String> {
        loop {
            let Some(index) = self.next_lane()? else { return Ok(None) };
            let lane = &mut self.lanes[index];
            let Some((tag, torn)) = lane.head.as_ref().map(|head| (head.tag, head.torn)) else { continue };
            let Some(kind) = tag.kind() else { continue };
            let call = match kind {
                PacketKind::Input => {
                    self.schema.command(tag.0).ok_or("a call's command is not in the schema")?;
                    self.calls += 1;
                    lane.calls += 1;
                    Some(*lane.open_call.insert((self.calls, tag.0)))
                }
                _ if torn => continue,
                PacketKind::Output => Some(lane.open_call.take().ok_or("an Output has no Input")?),
                PacketKind::Note if tag == Tag::CUT => self.pass_cut(index).map(|()| None)?,
                PacketKind::Memory | PacketKind::Note => None,
            };
            return Ok(Some((index, tag, kind, call)));
        }
    }

    #[cold]
    fn pass_cut(&mut self, lane: usize) -> Result<(), &'static str> {
        match Note::from_bytes(self.lanes[lane].payload()) {
            Some(Note::Gap { reason }) => self.gap = Some(reason),
            Some(Note::Snapshot { frames, .. }) if (self.frames..1 << 62).contains(&frames) => {
                self.missing.extend((frames > self.frames).then_some(self.frames + 1..=frames));
                (self.frames, self.gap) = (frames, None);
            }
            _ => return Err("a snapshot's start is malformed"),
        }
        self.lanes.iter_mut().for_each(|lane| lane.open_call = None);
        Ok(())
    }

    #[inline]
    fn turn_of(&self, index: usize) -> Option<Turn> {
        let lane = &self.lanes[index];
        let time = lane.head.as_ref()?.time.max(self.floor);
        (time <= self.watermark).then_some((time, lane.thread, index))
    }

    #[inline(always)]
    fn next_lane(&mut self) -> Result<Option<usize>, String> {
        if std::mem::take(&mut self.is_put_back) {
            return Ok(self.current);
        }
        if let Some(index) = self.current {
            self.lanes[index].advance(self.finished == Some(true))?;
            if let Some(turn) = self.turn_of(index) {
                if let Some(mut first) = self.turns.peek_mut().filter(|first| first.0 < turn) {
                    self.current = Some(std::mem::replace(&mut first.0, turn).2);
                }
                return Ok(self.current);
            }
        }
        while self.turns.is_empty() && self.finished.is_none() {
            self.read_to_next_watermark()?;
        }
        self.current = self.turns.pop().map(|first| first.0.2);
        Ok(self.current)
    }

    #[cold]
    fn read_to_next_watermark(&mut self) -> Result<(), String> {
        self.drop_ended_lanes();
        let mut held: usize = self.lanes.iter().map(Lane::held_bytes).sum();
        let watermark = loop {
            let item;
            (self.offset, item) = self.next_item().ok_or("the reading thread failed")?;
            match item {
                Item::Damage(what) => return Err(what),
                Item::Watermark(time) => break time.max(self.watermark),
                Item::End { growing } => {
                    self.finished = Some(!growing);
                    if growing {
                        return Ok(());
                    }
                    break u64::MAX;
                }
                Item::Schema(definitions) => {
                    definitions
                        .into_iter()
                        .try_for_each(|entry| self.schema.define(entry))
                        .ok_or("the schema is malformed")?;
                }
                Item::Chunk(chunk) if self.ended_threads.contains(&chunk.thread) && chunk.from_journal => {}
                Item::Chunk(chunk) => self.lane_for(chunk.thread, chunk.bytes.len(), &mut held)?.receive(chunk)?,
                Item::Upload(thread, bytes) => self.lane_for(thread, bytes.len(), &mut held)?.receive_upload(bytes),
                Item::Carried(thread, bytes) => self.lane_for(thread, bytes.len(), &mut held)?.receive_carried(bytes),
                Item::Cut { time, threads } => {
                    (self.lanes, self.lane_of_thread, held) = Default::default();
                    self.watermark = time.max(self.watermark);
                    for (thread, position) in threads.into_iter().filter(|own| own.1 < 1 << 62) {
                        self.lane_for(thread, 0, &mut held)?.resume(ThreadState { position, ..ThreadState::default() });
                    }
                }
            }
        };
        self.open_up_to(watermark)
    }

    fn open_up_to(&mut self, watermark: u64) -> Result<(), String> {
        self.floor = std::mem::replace(&mut self.watermark, watermark);
        for index in 0..self.lanes.len() {
            if self.lanes[index].head.is_none() {
                self.lanes[index].advance(self.finished == Some(true))?;
            }
            self.turns.extend(self.turn_of(index).map(Reverse));
        }
        Ok(())
    }

    /// The lane that is about to be given this many bytes, on top of those that are `held`.
    fn lane_for(&mut self, thread: u32, bytes: usize, held: &mut usize) -> Result<&mut Lane, &'static str> {
        *held += bytes + size_of::<Lane>();
        if *held > limits::PENDING_BYTES || self.lanes.len() > limits::PENDING_THREADS {
            return Err("too much lies between two watermarks");
        }
        let index = *self.lane_of_thread.entry(thread).or_insert_with(|| {
            self.lanes.push(Lane::new(thread, self.spares.clone()));
            self.lanes.len() - 1
        });
        Ok(&mut self.lanes[index])
    }

    fn drop_ended_lanes(&mut self) {
        let is_over = |lane: &Lane| lane.ended && lane.head.is_none();
        if self.lanes.iter().any(is_over) {
            self.ended_threads.extend(self.lanes.extract_if(.., |lane| is_over(lane)).map(|lane| lane.thread));
            self.lane_of_thread = self.lanes.iter().enumerate().map(|(index, lane)| (lane.thread, index)).collect();
        }
    }
}
