//! The draws, dispatches and ray traces of a trace, in the order in which its submits run them.

use crate::crash::{BRIEF, call_line, name, quoted, recorded_members};
use crate::dump::DumpError;
use crate::writer::{Json, document};
use std::io::Write;
use vktape_format::actions::is_action;
use vktape_format::calls::Calls;
use vktape_format::filter::Selection;
use vktape_format::objects::Mention;
use vktape_format::recording::{Execution, Executions, Recorded};
use vktape_format::schema::Schema;
use vktape_format::{Damage, Packet, PacketKind, Reader};

fn text(out: &mut Vec<u8>, execution: &Execution, recorded: &Recorded) {
    let schema = execution.step.schema;
    let call = call_line(&recorded.call, schema, BRIEF);
    let mut parts = vec![call.splitn(3, ' ').last().unwrap_or_default().to_owned()];
    parts.extend(recorded.pass_begun_by.map(|pass| match execution.subpass {
        0 => format!("pass {pass}"),
        subpass => format!("pass {pass} subpass {subpass}"),
    }));
    let objects = recorded.shaders.iter().filter_map(|shader| shader.object.as_ref());
    parts.extend(
        recorded.pipeline.iter().chain(objects.filter(|_| recorded.pipeline.is_none())).map(|own| name(own, schema)),
    );
    let labels: Vec<_> = recorded.labels.iter().map(|label| quoted(label)).collect();
    parts.extend((!labels.is_empty()).then(|| labels.join(" > ")));
    let _ = writeln!(out, "{:>9} {}", execution.run, crate::printable(parts.join("  ")));
}

/// The action as a JSON object on a line.
fn json(out: &mut Json, submit: &Packet, execution: &Execution, mut recorded: Recorded) {
    let label = |id: u64| format!("VkCommandBuffer#{id}");
    recorded.call.frame = submit.frame;
    out.object(|out| {
        out.key("run").word(&execution.run.to_string());
        out.key("submit").number(submit.id);
        out.key("command_buffer").word(&label(recorded.command_buffer.id));
        out.key("primary").word(&label(execution.primary));
        out.key("subpass").optional(recorded.pass_begun_by.map(|_| execution.subpass), Json::number);
        recorded_members(out, &recorded, submit.schema);
    });
    out.buffer.push(b'\n');
}

/// The filter sees the action as if it had been called at its submit, and as naming its pipeline and shaders too.
fn is_selected(selection: &mut Selection, submit: &Packet, execution: &Execution, recorded: &Recorded) -> bool {
    let (mut action, call) = (*submit, execution.call);
    (action.id, action.thread, action.tag.0) = (call.id, call.thread, call.command);
    action.command = submit.schema.command(call.command);
    let bound = recorded.pipeline.iter().chain(recorded.shaders.iter().flat_map(|shader| &shader.object));
    let bound = bound.map(|own| Mention { kind: own.kind, handle: 0, id: Some(own.id) });
    selection.selects(&action, &call.input.mentions.iter().copied().chain(bound).collect::<Vec<_>>());
    action.kind = PacketKind::Output;
    selection.selects(&action, &[])
}

/// Writes a line for each action that is selected, under a line for its submit unless `is_json`. An action's frame is
/// that of its submit.
pub fn draws(
    reader: &mut Reader,
    mut selection: Selection,
    is_json: bool,
    sink: &mut dyn Write,
    progress: &mut dyn FnMut(u64, u64),
) -> Result<(), DumpError> {
    let (mut calls, mut executions, mut out) = (Calls::default(), Executions::default(), Json::new(sink));
    let outcome = reader.while_each(progress, |packet| {
        let Some(step) = calls.observe(packet)? else { return Ok(true) };
        let mut has_heading = is_json;
        executions.observe(&step, &mut |execution| {
            let is_wanted = is_action(execution.step.canonical) && !out.has_failed();
            let Some(recorded) = is_wanted.then(|| execution.describe()).flatten() else { return };
            if !is_selected(&mut selection, packet, execution, &recorded) {
                return;
            }
            if !std::mem::replace(&mut has_heading, true) {
                let _ = writeln!(out.buffer, "--- frame {}, submit {}", packet.frame, packet.id);
            }
            if is_json {
                json(&mut out, packet, execution, recorded)
            } else {
                text(&mut out.buffer, execution, &recorded)
            }
            out.spill();
        });
        Ok::<_, Damage>(!out.has_failed() && !selection.is_over(packet))
    });
    out.finish()?;
    Ok(outcome?)
}

/// A recorded command with its arguments, labels, pipeline and shaders.
pub fn recorded_json(recorded: &Recorded, schema: &Schema) -> serde_json::Value {
    let mut text = Vec::new();
    let written = document(&mut text, |json| recorded_members(json, recorded, schema));
    written.ok().and_then(|()| serde_json::from_slice(&text).ok()).unwrap_or_default()
}
