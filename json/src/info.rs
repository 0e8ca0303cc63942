//! A trace's summary, as text and as JSON.

use crate::writer::{Json, document};
use crate::{printable, statistics, words};
use std::io::{self, Write};
use vktape_format::Reader;
use vktape_format::note::Gpu;
use vktape_format::read::{Ending, signal_name};
use vktape_format::settings::Choice;
use vktape_format::statistics::{Requests, Statistics};
use vktape_format::summary::Summary;

/// How many threads the text names.
const THREADS_NAMED: usize = 12;

/// All that `info` says.
pub struct Info {
    pub summary: Summary,
    pub requests: Requests,
    /// `None` unless the whole trace was read.
    pub statistics: Option<Statistics>,
}

impl Info {
    /// Reads a whole trace if `is_thorough`, and otherwise unless it is large and has stored its totals.
    pub fn read(reader: &mut Reader, is_thorough: bool, progress: &mut dyn FnMut(u64, u64)) -> Self {
        match Summary::stored_if_large(reader).filter(|_| !is_thorough) {
            Some(summary) => Self { summary, requests: Requests::at_start(reader), statistics: None },
            None => {
                let (summary, statistics) = Statistics::read(reader, progress);
                Self::full(summary, statistics)
            }
        }
    }

    pub fn full(summary: Summary, statistics: Statistics) -> Self {
        Self { summary, requests: statistics.requests.clone(), statistics: Some(statistics) }
    }
}

pub fn text(info: &Info) -> String {
    let mut last = "";
    let line = |(title, value): (&'static str, String)| {
        let is_repeat = std::mem::replace(&mut last, title) == title;
        format!("{:13}{}\n", if is_repeat { "" } else { title }, printable(value))
    };
    rows(info).into_iter().map(line).chain(info.statistics.iter().map(statistics::command_table)).collect()
}

/// Titles and their texts, which may hold control characters from the trace.
pub(crate) fn rows(info: &Info) -> Vec<(&'static str, String)> {
    let summary = &info.summary;
    let Summary { start, .. } = summary;
    let mut rows = vec![("Program", format!("{} (process {})", start.program, start.pid))];
    rows.extend(summary.gpus.iter().map(|gpu| ("Device", gpu_text(gpu))));
    rows.extend(statistics::request_rows(&info.requests));
    let unfinished =
        if summary.unfinished > 0 { format!(", {} unfinished", summary.unfinished) } else { String::new() };
    let (file, memory) = (words::bytes(summary.file_bytes), words::bytes(summary.memory_bytes));
    rows.extend([("Calls", format!("{}{unfinished}", summary.calls)), ("Frames", frames_text(summary))]);
    let dropped =
        summary.dropped.iter().map(|own| format!("{}: {}", words::frames(&[own.frames()]), own.reason.text()));
    rows.extend(dropped.map(|what| ("Dropped", what)));
    rows.extend([
        ("Submits", summary.submits.to_string()),
        ("Threads", threads_text(summary)),
        ("Duration", words::seconds(summary.duration_ns)),
    ]);
    rows.extend(info.statistics.as_ref().map_or(vec![("Host writes", memory)], statistics::rows));
    rows.extend([
        ("File", format!("{file}, compression {}, by vktape {}", start.compression.name(), start.tool_version)),
        ("Ending", summary.ending.to_string()),
        ("Complete", if summary.is_complete() { "yes" } else { "no" }.into()),
    ]);
    rows.extend(
        (!summary.is_checked)
            .then(|| ("Checked", "no; `vktape info --check` reads every block, and adds statistics".into())),
    );
    rows.extend(summary.damage.iter().map(|damage| ("Damage", damage.to_string())));
    rows.extend(summary.hidden_extensions.iter().map(|(name, reason)| ("Hidden", format!("{name}: {reason}"))));
    let structs = summary.unknown_structs.iter().map(|s_type| format!("a chained struct with sType {s_type}"));
    let commands = summary.unknown_commands.iter().map(|name| format!("the command {name}"));
    rows.extend(structs.chain(commands).map(|what| ("Not captured", what)));
    rows.extend(summary.inexact.iter().map(|reason| ("Inexact", reason.clone())));

    rows
}

pub(crate) fn gpu_text(gpu: &Gpu) -> String {
    format!("{}, {}, Vulkan {}", gpu.name, gpu.driver, words::version(gpu.api_version))
}

fn frames_text(summary: &Summary) -> String {
    match summary.frames {
        1.. if !summary.dropped.is_empty() => format!("{} ({})", summary.frames, words::frames(&summary.held_frames())),
        frames => frames.to_string(),
    }
}

fn threads_text(summary: &Summary) -> String {
    let named = summary.threads.iter().filter(|(_, name)| !name.is_empty());
    let mut names: Vec<_> = named.map(|(number, name)| format!("t{number} {name}")).collect();
    if names.len() > THREADS_NAMED {
        names.splice(THREADS_NAMED.., ["...".into()]);
    }
    let count = summary.threads.len();
    if names.is_empty() { count.to_string() } else { format!("{count} ({})", names.join(", ")) }
}

pub fn json(info: &Info, sink: &mut dyn Write) -> io::Result<()> {
    let summary = &info.summary;
    document(sink, |json| {
        outline_json(json, summary);
        json.key("checked").boolean(summary.is_checked);
        json.key("held_frames").objects(summary.held_frames(), |json, frames| {
            json.key("first").number(*frames.start());
            json.key("last").number(*frames.end());
        });
        json.key("dropped").objects(&summary.dropped, |json, dropped| {
            json.key("first").number(dropped.first_frame);
            json.key("last").optional(dropped.last_frame, Json::number);
            json.key("reason").word(dropped.reason.keyword());
            json.key("text").text(dropped.reason.text());
        });
        json.key("submits").number(summary.submits);
        json.key("unfinished").number(summary.unfinished);
        json.key("duration_ns").number(summary.duration_ns);
        json.key("memory_bytes").number(summary.memory_bytes);
        json.key("file_bytes").number(summary.file_bytes);
        json.key("compression").word(summary.start.compression.name());
        json.key("frame_end").word(summary.start.frame_end.name());
        json.key("tool_version").text(&summary.start.tool_version);
        json.key("thread_names").objects(&summary.threads, |json, (&thread, name)| {
            json.key("thread").number(thread);
            json.key("name").text(name);
        });
        json.key("hidden_extensions").objects(&summary.hidden_extensions, |json, (name, reason)| {
            json.key("name").text(name);
            json.key("reason").text(reason);
        });
        json.key("unknown_structs").list(&summary.unknown_structs, |json, &s_type| json.signed(s_type.into()));
        json.key("unknown_commands").list(&summary.unknown_commands, Json::text);
        json.key("inexact").list(&summary.inexact, Json::text);
        statistics::request_members(json, &info.requests);
        json.key("statistics").optional(info.statistics.as_ref(), statistics::json);
    })
}

/// The members that every report on a whole trace starts with.
pub(crate) fn outline_json(json: &mut Json, summary: &Summary) {
    json.key("program").text(&summary.start.program);
    json.key("pid").number(summary.start.pid);
    json.key("devices").objects(&summary.gpus, |json, gpu| {
        json.key("name").text(&gpu.name);
        json.key("driver").text(&gpu.driver);
        json.key("vendor_id").number(gpu.vendor_id);
        json.key("device_id").number(gpu.device_id);
        json.key("api_version").word(&words::version(gpu.api_version));
    });
    json.key("calls").number(summary.calls);
    json.key("threads").number(summary.threads.len() as u64);
    json.key("frames").number(summary.frames);
    json.key("complete").boolean(summary.is_complete());
    json.key("ending").object(|json| {
        json.key("kind").word(summary.ending.keyword());
        match summary.ending {
            Ending::Exited(Some(status)) => json.key("status").number(status),
            Ending::Signal(signal) => json.key("signal").text(signal_name(signal.into())),
            _ => {}
        }
        json.key("text").text(summary.ending.to_string());
    });
    json.key("damage").optional(summary.damage.as_ref(), |json, damage| {
        json.object(|json| {
            json.key("offset").number(damage.offset);
            json.key("after_call").number(damage.after_call);
            json.key("what").text(&damage.what);
        });
    });
}
