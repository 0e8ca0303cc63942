//! A crash report as lines of text.

use super::verdict::{ending, title, unreadable, verdict};
use crate::call::Half;
use crate::info::gpu_text;
use crate::words::{count, seconds};
use crate::{escape, printable};
use ash::vk::ObjectType;
use vktape_format::api::enum_name;
use vktape_format::calls::Call;
use vktape_format::crash::{BufferMatch, Cause, Involved, Loss, Report, Stall, Submit};
use vktape_format::note::BreadcrumbMethod;
use vktape_format::objects::Mention;
use vktape_format::recording::{Named, Recorded, Shader};
use vktape_format::schema::Schema;

/// How much of a call is shown: of each array, and of the text of its Input and of its Output.
#[derive(Clone, Copy)]
pub(crate) struct Detail {
    elements: usize,
    bytes: usize,
}

const FULL: Detail = Detail { elements: 64, bytes: usize::MAX };
pub(crate) const BRIEF: Detail = Detail { elements: 4, bytes: 280 };

/// How many calls, submits or command buffers a list shows, in the whole report and in the short one.
const LISTED: usize = 16;
const LISTED_IN_SHORT: usize = 4;

type Lines = Vec<String>;

fn indented(lines: impl IntoIterator<Item = String>) -> impl Iterator<Item = String> {
    lines.into_iter().map(|line| format!("  {line}"))
}

fn under(heading: String, lines: impl IntoIterator<Item = String>) -> Lines {
    [heading].into_iter().chain(indented(lines)).collect()
}

/// The lines of the first items, and how many more there are.
fn some_of<T>(items: &[T], most: usize, lines: impl Fn(&T) -> Lines) -> Lines {
    let more = (items.len() > most).then(|| format!("and {} more, which --json lists", items.len() - most));
    items.iter().take(most).flat_map(lines).chain(more).collect()
}

/// The whole report.
pub fn text(report: &Report) -> String {
    let Report { summary, schema, .. } = report;
    let mut lines = vec![format!("{} (process {}): {}.", summary.start.program, summary.start.pid, ending(report))];
    lines.extend(summary.gpus.iter().map(|gpu| format!("Device: {}", gpu_text(gpu))));
    lines.extend(summary.damage.iter().map(|damage| format!("The trace is {damage}.")));
    lines.extend([String::new(), verdict(report)]);
    let mut section = |heading: &str, body: Lines| {
        if !body.is_empty() {
            lines.push(String::new());
            lines.extend(under(heading.into(), body));
        }
    };
    section("Device loss", report.loss.iter().flat_map(|loss| loss_lines(report, loss)).collect());
    let heading = if report.cause == Cause::Unknown { "Calls open where the trace ends" } else { "Unfinished calls" };
    section(heading, some_of(&report.unfinished, 4 * LISTED, |call| unfinished_lines(report, call)));
    let mut submits = some_of(&report.in_flight, LISTED, |submit| submit_lines(report, submit));
    submits.extend(report.has_older_in_flight.then(|| "and older ones that the program never saw finish".into()));
    section("Submits in flight", submits);
    section("Objects", report.objects.iter().flat_map(|object| object_lines(object, schema)).collect());
    let thread_lines = |calls: &Vec<Call>| {
        let heading = calls.first().map(|call| thread(report, call.thread)).unwrap_or_default();
        under(heading, calls.iter().map(|call| call_line(call, schema, BRIEF)))
    };
    section("Last finished calls", some_of(&report.recent, LISTED, thread_lines));
    lines.iter().map(|line| printable(line) + "\n").collect()
}

/// The few lines to show when a program has just died.
pub fn short(report: &Report) -> Lines {
    let schema = &report.schema;
    let first_stall = report.loss.iter().flat_map(|loss| loss.stalls.first());
    let running = first_stall.flat_map(|stall| &stall.first_unfinished).flat_map(|first| recorded_lines(first, schema));
    let calls = some_of(&report.unfinished, LISTED_IN_SHORT, |call| vec![call_line(call, schema, BRIEF)]);
    let misused = report.objects.iter().filter_map(|object| misuse(object, schema)).take(LISTED_IN_SHORT);
    [format!("{}: {}.", report.summary.start.program, ending(report)), verdict(report)]
        .into_iter()
        .chain(indented(running.chain(calls).chain(misused)))
        .collect()
}

/// A recorded command with its labels, pipeline and shaders.
pub fn recorded_lines(recorded: &Recorded, schema: &Schema) -> Lines {
    let action = recorded.action.map(|number| format!("action {number} ")).unwrap_or_default();
    let pass = recorded.pass_begun_by.map(|call| format!(", in the render pass of call {call}")).unwrap_or_default();
    let mut lines = vec![format!("{action}in {}{pass}", name(&recorded.command_buffer, schema))];
    let labels: Vec<_> = recorded.labels.iter().map(|label| quoted(label)).collect();
    lines.extend((!labels.is_empty()).then(|| format!("labels: {}", labels.join(" > "))));
    lines.extend(recorded.pipeline.iter().map(|pipeline| format!("pipeline: {}", name(pipeline, schema))));
    lines.extend(some_of(&recorded.shaders, LISTED, |shader| {
        let object = shader.object.as_ref().map(|object| format!(" of {}", name(object, schema))).unwrap_or_default();
        vec![format!(
            "{} shader: {}{object}, code in call {}",
            stage(shader),
            quoted(&shader.entry_point),
            shader.made_by
        )]
    }));
    under(call_line(&recorded.call, schema, BRIEF), lines)
}

/// `VK_SHADER_STAGE_CLOSEST_HIT_BIT_KHR` is `closest hit`.
pub(super) fn stage(shader: &Shader) -> String {
    let full = enum_name("VkShaderStageFlagBits", shader.stage as i32);
    let words = full.and_then(|full| full.strip_prefix("VK_SHADER_STAGE_")?.split("_BIT").next());
    words.map_or_else(|| format!("{:#x}", shader.stage), |words| words.to_lowercase().replace('_', " "))
}

/// `VK_DEVICE_FAULT_ADDRESS_TYPE_READ_INVALID_KHR` is `read invalid`.
pub(super) fn fault_kind(kind: i32) -> String {
    let full = enum_name("VkDeviceFaultAddressTypeKHR", kind);
    let words = full.and_then(|full| Some(full.strip_prefix("VK_DEVICE_FAULT_ADDRESS_TYPE_")?.rsplit_once('_')?.0));
    words.map_or_else(|| format!("fault of type {kind}"), |words| words.to_lowercase().replace('_', " "))
}

pub(crate) fn method(method: BreadcrumbMethod) -> &'static str {
    match method {
        BreadcrumbMethod::BufferMarkers => "buffer markers",
        BreadcrumbMethod::Checkpoints => "checkpoints",
        BreadcrumbMethod::Portable => "buffer fills",
    }
}

pub(crate) fn quoted(text: &[u8]) -> String {
    let mut out = Vec::new();
    escape::quoted(&mut out, text);
    String::from_utf8_lossy(&out).into_owned()
}

pub(super) fn label(named: &Named, schema: &Schema) -> String {
    Mention { kind: named.kind, handle: 0, id: Some(named.id).filter(|&id| id != 0) }.label(schema)
}

pub(crate) fn name(named: &Named, schema: &Schema) -> String {
    label(named, schema) + &named.name.as_ref().map(|name| format!(" {}", quoted(name))).unwrap_or_default()
}

fn object(report: &Report, kind: ObjectType, id: u64) -> String {
    name(&report.named(kind.as_raw(), id), &report.schema)
}

fn thread(report: &Report, number: u32) -> String {
    let name = report.summary.threads.get(&number).filter(|name| !name.is_empty());
    name.map_or_else(|| format!("t{number}"), |name| format!("t{number} {}", quoted(name.as_bytes())))
}

pub(crate) fn call_line(call: &Call, schema: &Schema, detail: Detail) -> String {
    let (mut input, mut output) = (Vec::new(), Vec::new());
    let is_whole = Half::input_of(call, schema)
        .is_some_and(|half| half.input_text(&mut input, detail.elements).is_ok())
        && Half::output_of(call, schema).is_none_or(|half| half.output_text(&mut output, detail.elements).is_ok());
    let cut = |text: &[u8], ending: &str| {
        let text = String::from_utf8_lossy(text);
        if text.len() <= detail.bytes {
            return text.into_owned();
        }
        let start = &text[..text.floor_char_boundary(detail.bytes)];
        format!("{}, {ending}", start.rsplit_once(", ").map_or(start, |(values, _)| values))
    };
    match is_whole {
        true => format!("call {} {}{}", call.id, cut(&input, "...)"), cut(&output, "...")),
        false => format!("{}(...)", title(call, schema)),
    }
}

fn unfinished_lines(report: &Report, call: &Call) -> Lines {
    let (when, before) = (seconds(call.time_ns), seconds(report.summary.duration_ns.saturating_sub(call.time_ns)));
    let heading =
        format!("{}, frame {}, at {when}, {before} before the last packet", thread(report, call.thread), call.frame);
    let torn = call.torn.map(|address| {
        let argument = unreadable(call, &report.schema).unwrap_or_else(|| "an argument".into());
        format!("It never reached the driver: the layer was reading {argument} at {address:#x}.")
    });
    under(heading, [call_line(call, &report.schema, FULL)].into_iter().chain(torn))
}

fn submit_lines(report: &Report, submit: &Submit) -> Lines {
    let (call, queue) = (&submit.call, object(report, ObjectType::QUEUE, submit.queue));
    let heading = format!("{} to {queue}, on t{}, frame {}", title(call, &report.schema), call.thread, call.frame);
    let buffers = some_of(&submit.command_buffers, LISTED, |buffer| {
        let name = object(report, ObjectType::COMMAND_BUFFER, buffer.id);
        let actions = buffer.actions.map(|actions| format!(", with {}", count(actions, "action"))).unwrap_or_default();
        let rest = buffer.actions.filter(|&actions| actions > buffer.first_actions.len() as u64).map(|_| "...".into());
        let first = buffer.first_actions.iter().flat_map(|action| recorded_lines(action, &report.schema));
        under(format!("{name}, recorded from call {}{actions}", buffer.begun_by), first.chain(rest))
    });
    under(heading, buffers)
}

/// What is wrong with an object's lifetime, if anything.
fn misuse(object: &Involved, schema: &Schema) -> Option<String> {
    let destroyed =
        format!("{} was destroyed by {}", name(&object.named, schema), title(object.destroyed_by.as_ref()?, schema));
    match object.stale_handle {
        Some(handle) => Some(format!("{destroyed}, and its handle {handle:#x} was used afterwards")),
        None => object.is_used_in_flight.then(|| format!("{destroyed}, though a command buffer in flight names it")),
    }
}

fn object_lines(object: &Involved, schema: &Schema) -> Lines {
    let made = object.made_by.iter().map(|call| format!("made by {}", call_line(call, schema, BRIEF)));
    let destroyed = object.destroyed_by.as_ref().map(|call| format!("destroyed by {}", title(call, schema)));
    under(name(&object.named, schema), made.chain(misuse(object, schema).or(destroyed)))
}

fn loss_lines(report: &Report, loss: &Loss) -> Lines {
    let mut lines = vec![format!("Reported by {}", call_line(&loss.call, &report.schema, BRIEF))];
    lines.extend((!loss.description.is_empty()).then(|| format!("The driver says: {}", loss.description)));
    lines.extend(some_of(&loss.faults, LISTED, |fault| {
        let (kind, within) = (fault_kind(fault.at.kind), count(fault.at.precision.max(1), "byte"));
        let none = fault.buffers.is_empty().then(|| "in no buffer whose address is known".into());
        let buffers = fault.buffers.iter().map(|found| buffer_line(report, found));
        under(format!("Address {:#x}, to within {within}: {kind}", fault.at.address), buffers.chain(none))
    }));
    lines.extend(some_of(&loss.vendor, LISTED, |fault| {
        vec![format!("Vendor fault {:#x}, data {:#x}: {}", fault.code, fault.data, fault.description)]
    }));
    if let Some(breadcrumbs) = loss.breadcrumbs {
        let caveat =
            if breadcrumbs == BreadcrumbMethod::Portable { ", which treat a render pass as one step" } else { "" };
        let stalls = some_of(&loss.stalls, LISTED, |stall| stall_lines(report, stall));
        lines.extend(under(format!("Breadcrumbs, by {}{caveat}", method(breadcrumbs)), stalls));
    }
    lines
}

fn buffer_line(report: &Report, found: &BufferMatch) -> String {
    let buffer = format!(
        "{}, {} at {:#x}",
        object(report, ObjectType::BUFFER, found.buffer),
        count(found.size, "byte"),
        found.address
    );
    match found.offset.checked_sub(found.size) {
        _ if found.is_destroyed => format!("offset {} of the destroyed {buffer}", found.offset),
        Some(past) => format!("{} past the end of {buffer}", count(past, "byte")),
        None => format!("offset {} of {buffer}", found.offset),
    }
}

fn stall_lines(report: &Report, stall: &Stall) -> Lines {
    let buffer = object(report, ObjectType::COMMAND_BUFFER, stall.command_buffer);
    let marks = [
        ("last finished", &stall.last_finished),
        ("first unfinished", &stall.first_unfinished),
        ("last started", &stall.last_started),
    ];
    let lines = marks
        .into_iter()
        .filter_map(|(mark, action)| Some(under(mark.into(), recorded_lines(action.as_ref()?, &report.schema))));
    under(format!("{buffer}: {} started, {} finished", count(stall.started, "action"), stall.finished), lines.flatten())
}
