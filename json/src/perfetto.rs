//! A timeline as a Perfetto trace: track events in protocol buffers, with flows for the links.

use crate::call::Half;
use crate::dump::DumpError;
use crate::notes::heading;
use crate::printable;
use std::collections::{BTreeSet, HashSet};
use std::hash::BuildHasher;
use std::io::{self, BufWriter, Write};
use vktape_format::Reader;
use vktape_format::calls::Call;
use vktape_format::filter::Selection;
use vktape_format::note::Note;
use vktape_format::spans::{Class, Details, Link, LinkKind, Outcome, Span, SpanId, Timeline};

/// How many elements of an array the arguments show.
const MOST: usize = 16;
const CALLS_AT_ONCE: usize = 4096;

/// The numbers of the fields that are used, from `perfetto_trace.proto`.
mod field {
    pub const PACKET: u64 = 1;
    pub mod packet {
        pub const TIMESTAMP: u64 = 8;
        pub const SEQUENCE: u64 = 10;
        pub const EVENT: u64 = 11;
        pub const INTERNED: u64 = 12;
        pub const FLAGS: u64 = 13;
        pub const TRACK: u64 = 60;
    }
    pub mod event {
        pub const CATEGORY: u64 = 3;
        pub const ANNOTATION: u64 = 4;
        pub const TYPE: u64 = 9;
        pub const NAME_ID: u64 = 10;
        pub const TRACK: u64 = 11;
        pub const NAME: u64 = 23;
        pub const FLOW: u64 = 47;
    }
    pub mod track {
        pub const UUID: u64 = 1;
        pub const NAME: u64 = 2;
        pub const PROCESS: u64 = 3;
        pub const THREAD: u64 = 4;
        pub const PARENT: u64 = 5;
        pub const PID: u64 = 1;
        pub const TID: u64 = 2;
        pub const THREAD_NAME: u64 = 5;
        pub const PROCESS_NAME: u64 = 6;
    }
    pub mod interned {
        pub const CATEGORIES: u64 = 1;
        pub const NAMES: u64 = 2;
        pub const KEYS: u64 = 3;
        pub const ID: u64 = 1;
        pub const TEXT: u64 = 2;
    }
    pub mod annotation {
        pub const KEY: u64 = 1;
        pub const NUMBER: u64 = 3;
        pub const TEXT: u64 = 6;
    }
}

/// A packet's flags: it starts the interned names, or it needs them.
const STARTS_STATE: u64 = 1;
const NEEDS_STATE: u64 = 2;

#[derive(Clone, Copy)]
enum Event {
    Begin = 1,
    End = 2,
    Instant = 3,
}

/// The annotations, in the order of [`KEY_NAMES`].
#[derive(Clone, Copy)]
enum Key {
    Id = 1,
    Frame,
    Outcome,
    Arguments,
    Returned,
}

const KEY_NAMES: [&str; 5] = ["id", "frame", "outcome", "arguments", "returned"];

const PROCESS_TRACK: u64 = 1;
const FRAME_TRACK: u64 = 2;
const NOTICE_TRACK: u64 = 3;

/// Lane 0 has the thread's calls, and the others its groups.
fn thread_track(thread: u32, lane: u32) -> u64 {
    (u64::from(thread) << 32 | u64::from(lane)).wrapping_add(NOTICE_TRACK + 1)
}

#[derive(Default)]
struct Message(Vec<u8>);

impl Message {
    fn varint(&mut self, mut value: u64) -> &mut Self {
        while value >= 0x80 {
            self.0.push(value as u8 | 0x80);
            value >>= 7;
        }
        self.0.push(value as u8);
        self
    }

    fn number(&mut self, field: u64, value: u64) -> &mut Self {
        self.varint(field << 3).varint(value)
    }

    fn fixed(&mut self, field: u64, value: u64) {
        self.varint(field << 3 | 1).0.extend(value.to_le_bytes());
    }

    /// What is not UTF-8, or would not print, is escaped.
    fn text(&mut self, field: u64, text: impl AsRef<[u8]>) -> &mut Self {
        self.nested(field, |own| own.0.extend_from_slice(printable(text).as_bytes()))
    }

    fn nested<T>(&mut self, field: u64, fill: impl FnOnce(&mut Self) -> T) -> &mut Self {
        let start = self.varint(field << 3 | 2).0.len();
        fill(self);
        let end = self.0.len();
        let digits = self.varint((end - start) as u64).0.len() - end;
        self.0[start..].rotate_right(digits);
        self
    }

    fn annotate(&mut self, key: Key, value: impl FnOnce(&mut Self) -> &mut Self) {
        self.nested(field::event::ANNOTATION, |own| _ = value(own.number(field::annotation::KEY, key as u64)));
    }
}

struct Export<'a> {
    timeline: &'a Timeline,
    details: &'a Details,
    sink: BufWriter<&'a mut dyn Write>,
    message: Message,
}

/// Writes the selected calls, from two new readers of a trace. It tells `progress` how much is done, and of how much.
pub fn dump(
    reader: &mut Reader,
    second: Reader,
    selection: Selection,
    sink: &mut dyn Write,
    progress: &mut dyn FnMut(u64, u64),
) -> Result<(), DumpError> {
    let mut third =
        |part: u64, done: u64, total: u64| progress(1000 * part + done.saturating_mul(1000) / total.max(1), 3000);
    let timeline = Timeline::read(reader, selection, &mut |done, total| third(0, done, total));
    let details = Details::read(second, &timeline, &mut |done, total| third(1, done, total));
    write(&timeline, &details, sink, &mut |done, total| third(2, done, total))?;
    details.damage.or(timeline.damage).map_or(Ok(()), |damage| Err(damage.into()))
}

fn write(
    timeline: &Timeline,
    details: &Details,
    sink: &mut dyn Write,
    progress: &mut dyn FnMut(u64, u64),
) -> io::Result<()> {
    let mut export =
        Export { timeline, details, sink: BufWriter::with_capacity(64 << 10, sink), message: Message::default() };
    export.names()?;
    export.tracks()?;
    export.frames_and_notices()?;
    export.groups()?;
    for first in (0..timeline.call_count()).step_by(CALLS_AT_ONCE) {
        let indices = first..timeline.call_count().min(first + CALLS_AT_ONCE);
        let mut calls = details.calls(timeline, indices.clone()).into_iter().peekable();
        for span in indices.map(|index| timeline.call(index)) {
            let track = thread_track(span.thread.unwrap_or(0), 0);
            export.begin(&span, track, calls.next_if(|call| SpanId::Call(call.id) == span.id).as_ref())?;
            export.end(&span, track)?;
        }
        progress(first as u64, timeline.call_count() as u64);
    }
    export.sink.flush()
}

impl Export<'_> {
    fn packet<T>(&mut self, flags: u64, fill: impl FnOnce(&mut Message) -> T) -> io::Result<()> {
        self.message.0.clear();
        self.message.nested(field::PACKET, |own| {
            fill(own.number(field::packet::SEQUENCE, 1).number(field::packet::FLAGS, flags))
        });
        self.sink.write_all(&self.message.0)
    }

    fn names(&mut self) -> io::Result<()> {
        use field::interned::*;
        let names = self.timeline.names.iter().map(|name| &name.1[..]).zip(1..).map(|name| (NAMES, name));
        let classes = Class::ALL.map(|class| (CATEGORIES, (class.keyword().as_bytes(), class as u64 + 1)));
        let keys = KEY_NAMES.iter().map(|key| key.as_bytes()).zip(1..).map(|key| (KEYS, key));
        let mut flags = STARTS_STATE;
        keys.chain(classes).chain(names).try_for_each(|(table, (text, id))| {
            self.packet(std::mem::replace(&mut flags, NEEDS_STATE), |own| {
                own.nested(field::packet::INTERNED, |own| {
                    _ = own.nested(table, |own| _ = own.number(ID, id).text(TEXT, text))
                });
            })
        })
    }

    fn track(&mut self, uuid: u64, fill: impl FnOnce(&mut Message) -> &mut Message) -> io::Result<()> {
        self.packet(0, |own| _ = own.nested(field::packet::TRACK, |own| _ = fill(own.number(field::track::UUID, uuid))))
    }

    fn tracks(&mut self) -> io::Result<()> {
        use field::track::*;
        let (timeline, mut tids) = (self.timeline, HashSet::new());
        let (pid, program) = (timeline.start.pid.into(), &timeline.start.program);
        self.track(PROCESS_TRACK, |own| {
            own.nested(PROCESS, |own| _ = own.number(PID, pid).text(PROCESS_NAME, program))
        })?;
        self.track(FRAME_TRACK, |own| own.number(PARENT, PROCESS_TRACK).text(NAME, "Frames"))?;
        self.track(NOTICE_TRACK, |own| own.number(PARENT, PROCESS_TRACK).text(NAME, "Marks and gaps"))?;
        for (&number, thread) in &timeline.threads {
            let name = format!("t{number} {}", thread.name).trim_end().to_owned();
            // The system gives the id of a thread that has ended to another.
            self.track(thread_track(number, 0), |own| match thread.tid != 0 && tids.insert(thread.tid) {
                true => own.nested(THREAD, |own| {
                    _ = own.number(PID, pid).number(TID, thread.tid.into()).text(THREAD_NAME, &name)
                }),
                false => own.number(PARENT, PROCESS_TRACK).text(NAME, &name),
            })?;
            for lane in
                thread.groups.iter().map(|&index| timeline.groups[index as usize].lane + 1).collect::<BTreeSet<_>>()
            {
                self.track(thread_track(number, lane), |own| {
                    own.number(PARENT, thread_track(number, 0)).text(NAME, format!("t{number} recordings"))
                })?;
            }
        }
        Ok(())
    }

    fn event(&mut self, kind: Event, time_ns: u64, track: u64, fill: impl FnOnce(&mut Message)) -> io::Result<()> {
        self.packet(NEEDS_STATE, |own| {
            own.number(field::packet::TIMESTAMP, time_ns).nested(field::packet::EVENT, |own| {
                fill(own.number(field::event::TYPE, kind as u64).number(field::event::TRACK, track));
            });
        })
    }

    fn frames_and_notices(&mut self) -> io::Result<()> {
        let timeline = self.timeline;
        for span in (0..timeline.frames.len()).map(|index| timeline.frame(index)) {
            self.begin(&span, FRAME_TRACK, None)?;
            self.end(&span, FRAME_TRACK)?;
        }
        for notice in &timeline.notices {
            let text = heading(&notice.note, notice.frame).unwrap_or_default();
            let name = if let Note::Mark { text, .. } = &notice.note { text } else { &text };
            let kind = if notice.time_ns.is_empty() { Event::Instant } else { Event::Begin };
            self.event(kind, notice.time_ns.start, NOTICE_TRACK, |own| {
                own.text(field::event::NAME, name)
                    .annotate(Key::Frame, |own| own.number(field::annotation::NUMBER, notice.frame));
                own.annotate(Key::Arguments, |own| own.text(field::annotation::TEXT, &text));
            })?;
            if !notice.time_ns.is_empty() {
                self.event(Event::End, notice.time_ns.end, NOTICE_TRACK, |_| {})?;
            }
        }
        Ok(())
    }

    /// Perfetto sorts events by time and keeps the order of equal ones, so each lane's are written as they nest.
    fn groups(&mut self) -> io::Result<()> {
        let timeline = self.timeline;
        for (&number, thread) in &timeline.threads {
            let (mut indices, mut open) = (thread.groups.clone(), Vec::<(Span, u64)>::new());
            indices.sort_by_key(|&index| timeline.groups[index as usize].lane);
            for index in indices.into_iter().map(|index| index as usize) {
                let (span, track) = (timeline.group(index), thread_track(number, timeline.groups[index].lane + 1));
                while let Some((ended, track)) = open.pop_if(|open| Some(open.0.id) != timeline.parent(&span)) {
                    self.end(&ended, track)?;
                }
                self.begin(&span, track, None)?;
                open.push((span, track));
            }
            open.iter().rev().try_for_each(|(span, track)| self.end(span, *track))?;
        }
        Ok(())
    }

    /// Whether a link's flow must join its target at the end: a wait that began before its signal.
    fn is_late(&self, link: &Link, to: &Span) -> bool {
        let is_later = |from: Span| from.start_ns > to.start_ns;
        link.kind == LinkKind::Signal
            && to.outcome != Outcome::Unfinished
            && self.timeline.span(link.from).is_some_and(is_later)
    }

    fn begin(&mut self, span: &Span, track: u64, call: Option<&Call>) -> io::Result<()> {
        use field::annotation::{NUMBER, TEXT};
        let (timeline, details) = (self.timeline, self.details);
        let incoming = details.incoming(timeline, span.id).filter(|link| !self.is_late(link, span));
        let outgoing = details.outgoing(timeline, span.id).take_while(|link| link.kind <= LinkKind::Signal);
        let flows: BTreeSet<_> =
            incoming.chain(outgoing).map(flow).chain(details.made_by(span.id).map(object_flow)).collect();
        self.event(Event::Begin, span.start_ns, track, |own| {
            match span.id {
                SpanId::Frame(number) => _ = own.text(field::event::NAME, format!("Frame {number}")),
                SpanId::Call(id) | SpanId::Group(id) => {
                    own.number(field::event::NAME_ID, u64::from(span.name) + 1)
                        .annotate(Key::Id, |own| own.number(NUMBER, id));
                }
            }
            own.number(field::event::CATEGORY, span.class as u64 + 1);
            timeline
                .frame_of(span.id)
                .inspect(|frame| own.annotate(Key::Frame, |own| own.number(NUMBER, frame.number)));
            if span.outcome != Outcome::Finished {
                own.annotate(Key::Outcome, |own| own.text(TEXT, span.outcome.keyword()));
            }
            // A call is kept only once it has been read through, so reading it again cannot fail.
            let (mut input, mut output) = (Vec::new(), Vec::new());
            call.and_then(|call| Half::input_of(call, &details.schema)).map(|half| half.input_text(&mut input, MOST));
            call.and_then(|call| Half::output_of(call, &details.schema))
                .map(|half| half.output_text(&mut output, MOST));
            let (arguments, returned) = (input.splitn(2, |&byte| byte == b'(').nth(1), output.strip_prefix(b" -> "));
            for (key, text) in
                [(Key::Arguments, arguments.and_then(|own| own.strip_suffix(b")"))), (Key::Returned, returned)]
            {
                text.inspect(|text| own.annotate(key, |own| own.text(TEXT, text)));
            }
            flows.into_iter().for_each(|flow| own.fixed(field::event::FLOW, flow));
        })
    }

    /// Perfetto shows a slice without an end as one that did not end.
    fn end(&mut self, span: &Span, track: u64) -> io::Result<()> {
        if span.outcome == Outcome::Unfinished && matches!(span.id, SpanId::Call(_)) {
            return Ok(());
        }
        let signals = self.details.incoming(self.timeline, span.id).take_while(|link| link.kind <= LinkKind::Signal);
        let flows: BTreeSet<_> = signals.filter(|link| self.is_late(link, span)).map(flow).collect();
        self.event(Event::End, span.end_ns(), track, |own| {
            flows.into_iter().for_each(|flow| own.fixed(field::event::FLOW, flow))
        })
    }
}

/// One flow goes from an object's create through each of its uses to its destroy.
fn object_flow(object: u64) -> u64 {
    object << 1
}

fn flow(link: Link) -> u64 {
    match link.kind {
        LinkKind::Use | LinkKind::Destroy => object_flow(link.object),
        LinkKind::Submit | LinkKind::Signal => {
            foldhash::quality::FixedState::default().hash_one((link.from, link.to)) | 1
        }
    }
}
