//! A trace's statistics, as the later part of `info`.

use crate::printable;
use crate::words::{bytes, count, duration};
use crate::writer::Json;
use vktape_format::statistics::{Overlap, Requests, Statistics};

/// How many commands the text lists.
const COMMANDS_LISTED: usize = 15;
/// A list of extensions goes on in the next line beyond this width.
const LIST_WIDTH: usize = 100;

type Rows = Vec<(&'static str, String)>;

pub(crate) fn request_rows(requests: &Requests) -> Rows {
    let named = [("Application", &requests.application), ("Engine", &requests.engine)];
    let mut rows: Rows = named.iter().filter(|own| !own.1.is_empty()).map(|own| (own.0, printable(own.1))).collect();
    for (level, names) in [("instance:", &requests.instance_extensions), ("device:", &requests.device_extensions)] {
        for (index, name) in names.iter().map(printable).enumerate() {
            match rows.last_mut().filter(|row| index > 0 && row.1.len() + name.len() < LIST_WIDTH) {
                Some(row) => row.1 += &format!(" {name}"),
                None => rows.push(("Extensions", format!("{:9} {name}", if index == 0 { level } else { "" }))),
            }
        }
    }
    rows
}

fn percent(part: u64, whole: u64) -> String {
    format!("{:.1}%", 100.0 * part as f64 / whole.max(1) as f64)
}

fn overlap_text(overlap: &Overlap) -> String {
    if overlap.most_threads < 2 {
        return format!("none in {} of work", duration(overlap.work_ns));
    }
    format!(
        "2 to {} threads at once for {} of {} of work; threads could replay it {:.2} times as fast",
        overlap.most_threads,
        percent(overlap.overlapped_ns, overlap.busy_ns),
        duration(overlap.busy_ns),
        overlap.speedup()
    )
    .replacen("2 to 2 ", "2 ", 1)
}

pub(crate) fn rows(statistics: &Statistics) -> Rows {
    let mut rows = Rows::from_iter(statistics.frame_times.map(|times| {
        let [median, slow, longest] = [times.median_ns, times.percentile_99_ns, times.longest_ns].map(duration);
        (
            "Frame times",
            format!("median {median}, 99th percentile {slow}, longest {longest} (frame {})", times.longest_frame),
        )
    }));
    let own = statistics.bytes;
    let [inputs, outputs, memory, notes] = [own.inputs, own.outputs, own.memory, own.notes].map(bytes);
    rows.push((
        "Bytes",
        format!("inputs {inputs}, outputs {outputs}, host writes {memory}, notes and snapshots {notes}"),
    ));
    rows.push(("Overlap", overlap_text(&statistics.overlap)));
    rows
}

/// The commands that took most time, after an empty line.
pub(crate) fn command_table(statistics: &Statistics) -> String {
    let (listed, rest) = statistics.commands.split_at(statistics.commands.len().min(COMMANDS_LISTED));
    let Some(width) = listed.iter().map(|command| command.name.len()).max() else { return String::new() };
    let all_ns = statistics.commands.iter().fold(0u64, |sum, command| sum.saturating_add(command.total_ns));
    let line = |[name, calls, total, share, mean, longest, call]: [&str; 7]| {
        format!("{name:width$} {calls:>10} {total:>12} {share:>6} {mean:>12} {longest:>12} {call:>10}\n")
    };
    let mut table = "\n".to_owned() + &line(["Command", "Calls", "Time", "Share", "Mean", "Longest", "in call"]);
    for own in listed {
        let [total, mean, longest] = [own.total_ns, own.total_ns / own.calls.max(1), own.longest_ns].map(duration);
        let [calls, call] = [own.calls, own.longest_call].map(|number| number.to_string());
        table += &line([&own.name, &calls, &total, &percent(own.total_ns, all_ns), &mean, &longest, &call]);
    }
    table.extend(
        (!rest.is_empty()).then(|| format!("and {}, which --json lists\n", count(rest.len() as u64, "more command"))),
    );
    table
}

pub(crate) fn request_members(json: &mut Json, requests: &Requests) {
    for (key, name) in [("application", &requests.application), ("engine", &requests.engine)] {
        json.key(key).optional(Some(name).filter(|name| !name.is_empty()), Json::text);
    }
    json.key("instance_extensions").list(&requests.instance_extensions, Json::text);
    json.key("device_extensions").list(&requests.device_extensions, Json::text);
}

fn numbers<const N: usize>(json: &mut Json, members: [(&str, u64); N]) {
    members.into_iter().for_each(|(key, number)| json.key(key).number(number));
}

pub(crate) fn json(json: &mut Json, statistics: &Statistics) {
    let Statistics { bytes, overlap, .. } = statistics;
    json.object(|json| {
        json.key("commands").objects(&statistics.commands, |json, own| {
            json.key("call").word(&own.name);
            json.key("class").word(own.class.keyword());
            numbers(json, [("calls", own.calls), ("failed", own.failed), ("total_ns", own.total_ns)]);
            numbers(json, [("longest_ns", own.longest_ns), ("longest_call", own.longest_call)]);
        });
        json.key("threads").objects(&statistics.threads, |json, (&thread, own)| {
            numbers(json, [("thread", thread.into()), ("calls", own.calls)]);
            numbers(json, [("working_ns", own.working_ns), ("waiting_ns", own.waiting_ns)]);
        });
        json.key("bytes").object(|json| {
            numbers(
                json,
                [
                    ("inputs", bytes.inputs),
                    ("outputs", bytes.outputs),
                    ("memory", bytes.memory),
                    ("notes", bytes.notes),
                ],
            );
        });
        json.key("overlap").object(|json| {
            numbers(json, [("work_ns", overlap.work_ns), ("busy_ns", overlap.busy_ns), ("chain_ns", overlap.chain_ns)]);
            numbers(json, [("overlapped_ns", overlap.overlapped_ns), ("most_threads", overlap.most_threads.into())]);
            json.key("speedup").serialized(&overlap.speedup());
        });
        json.key("frame_times").optional(statistics.frame_times, |json, own| {
            json.object(|json| {
                numbers(json, [("shortest_ns", own.shortest_ns), ("median_ns", own.median_ns)]);
                numbers(json, [("percentile_99_ns", own.percentile_99_ns), ("longest_ns", own.longest_ns)]);
                numbers(json, [("longest_frame", own.longest_frame)]);
            });
        });
    });
}
