//! What the page needs before it can draw, and the crash report.

use super::{Explorer, Process, key, shown, tiles};
use crate::notes::heading;
use crate::writer::Json;
use crate::{crash, info};
use std::os::unix::ffi::OsStrExt;
use vktape_format::Reader;
use vktape_format::crash::Report;
use vktape_format::note::Note;
use vktape_format::read::Ending;
use vktape_format::spans::{Class, Outcome, SpanId};

pub(super) fn members(json: &mut Json, explorer: &Explorer) {
    json.key("rootLevel").number(tiles::root_level(explorer.end_ns()));
    json.key("processes").objects(&explorer.processes, process_members);
}

fn process_members(json: &mut Json, process: &Process) {
    let (timeline, frames) = (&process.timeline, &process.timeline.frames);
    let first = timeline.calls().next().map_or(timeline.time_ns.start, |call| call.start_ns);
    let last_calls = timeline.threads.values().filter_map(|thread| thread.calls.last());
    let ends =
        last_calls.map(|&index| timeline.call(index as usize).end_ns()).chain(frames.last().map(|own| own.end_ns));
    let notices =
        timeline.notices.iter().filter(|own| matches!(own.note, Note::Mark { .. })).map(|own| own.time_ns.end);
    shown(json.key("file"), process.path.file_name().unwrap_or_default().as_bytes());
    shown(json.key("program"), &timeline.start.program);
    json.key("start").number(process.clock(frames.first().map_or(first, |frame| frame.start_ns.min(first))));
    json.key("end").number(process.clock(ends.chain(notices).max().unwrap_or(first)));
    json.key("calls").number(timeline.call_count() as u64);
    json.key("hasCrashed").boolean(has_crashed(process));
    json.key("fatal")
        .optional(has_crashed(process).then(|| likely_fatal(process)).flatten(), |json, id| json.word(&key(id)));
    json.key("facts").list(info::rows(&process.info), |json, (title, value)| json.list([title, &value], shown));
    json.key("statistics").optional(process.info.statistics.as_ref(), crate::statistics::json);
    json.key("names").list(&timeline.names, |json, (class, name)| json.list([class.keyword().as_bytes(), name], shown));
    json.key("threads").objects(&timeline.threads, |json, (&number, thread)| {
        json.key("number").number(number);
        shown(json.key("name"), &thread.name);
        json.key("calls").number(thread.calls.len() as u64);
        json.key("groupRows").number(process.layouts.rows(number).len() as u64);
    });
    json.key("frames").object(|json| {
        json.key("numbers").list(frames, |json, frame| json.number(frame.number));
        json.key("starts").list(frames, |json, frame| json.number(process.clock(frame.start_ns)));
        json.key("ends").list(frames, |json, frame| json.number(process.clock(frame.end_ns)));
        json.key("calls").list(frames, |json, frame| json.number(frame.calls));
        json.key("partial")
            .list(frames.iter().filter(|own| own.outcome != Outcome::Finished), |json, own| json.number(own.number));
    });
    json.key("notices").objects(&timeline.notices, |json, notice| {
        let (kind, name) = match &notice.note {
            Note::Mark { text, .. } => ("mark", &text[..]),
            Note::Gap { reason } => ("gap", reason.text()),
            _ => ("snapshot", "snapshot"),
        };
        json.key("kind").word(kind);
        shown(json.key("name"), name);
        shown(json.key("text"), heading(&notice.note, notice.frame).unwrap_or_default());
        json.key("start").number(process.clock(notice.time_ns.start));
        json.key("end").number(process.clock(notice.time_ns.end));
    });
}

pub(super) fn has_crashed(process: &Process) -> bool {
    matches!(process.info.summary.ending, Ending::Signal(_) | Ending::Vanished)
        || process.timeline.device_lost.is_some()
}

/// A guess that takes no reading, to be shown until the report has been made.
fn likely_fatal(process: &Process) -> Option<SpanId> {
    let timeline = &process.timeline;
    let unfinished = timeline.unfinished.iter().filter_map(|&id| timeline.span(SpanId::Call(id)));
    let lost = timeline.device_lost.and_then(|id| timeline.span(SpanId::Call(id)));
    let last = timeline.calls().next_back().filter(|last| last.id == SpanId::Call(process.info.summary.calls));
    lost.or(unfinished.max_by_key(|span| span.class != Class::Wait)).or(last).map(|span| span.id)
}

pub(super) fn crash(json: &mut Json, process: &Process) {
    match Report::of(|| Reader::open(&process.path), &mut |_, _| {}) {
        Ok(report) => {
            let stalls = report.loss.iter().flat_map(|loss| &loss.stalls);
            let running = stalls.filter_map(|stall| Some(stall.first_unfinished.as_ref()?.call.id));
            let suspects = report.suspects.iter().rev().copied().filter(|_| report.loss.is_none());
            let fatal = running.chain(suspects).map(SpanId::Call).find(|&id| process.timeline.index_of(id).is_some());
            json.key("fatal").optional(fatal, |json, id| json.word(&key(id)));
            shown(json.key("verdict"), crash::verdict(&report));
            json.key("lines").list(crash::text(&report).lines(), shown);
        }
        Err(error) => {
            json.key("fatal").null();
            json.key("verdict").text(format!("The trace cannot be read again: {error}"));
            json.key("lines").list([""], shown);
        }
    }
}
