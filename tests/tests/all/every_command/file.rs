//! The first half of the way: the program's calls are in the file, with their results and outputs.

use crate::codec::Unmapped;
use serde_json::{Value, json};
use vktape_arguments::{MARKER, describe};
use vktape_format::api::{Facts, Name};
use vktape_format::codec::decode::{self, Arena};
use vktape_format::codec::tree::Node;
use vktape_format::codec::{CallPlan, visit};
use vktape_format::{PacketKind, Reader};
use vktape_tests::{Rig, built};

pub fn is_marker(call: &Value) -> bool {
    call["call"] == "vkCmdSetStencilReference" && call["args"]["faceMask"] == MARKER
}

pub fn name_of(call: &Value) -> Name {
    Name::find(call["call"].as_str().unwrap()).unwrap()
}

/// Lookups, and the queries that come before there is an instance. The layer passes them on unrecorded.
pub fn is_unrecorded(name: Name) -> bool {
    name.text().ends_with("ProcAddr") || name.text().starts_with("vkEnumerateInstance")
}

/// The first place in which a tree from the file differs from a description.
fn mismatch(described: &Value, node: &Node) -> Option<String> {
    let inner = |step: &str, described, node| Some(format!("/{step}{}", mismatch(described, node)?));
    let is_equal = match (described, node) {
        (Value::Object(fields), Node::Struct(name, _)) => {
            let fields = fields.get(name).and_then(Value::as_object).unwrap_or(fields);
            return fields.iter().find_map(|(name, field)| inner(name, field, &node[name.as_str()]));
        }
        (Value::Array(items), Node::List(nodes)) if items.len() == nodes.len() => {
            return items.iter().zip(nodes).find_map(|(item, node)| inner("[]", item, node));
        }
        // The tree extends a sign.
        (Value::Number(bits), &Node::Number(own)) => {
            *bits == own.into() || (own as i64) < 0 && *bits == (own as u32).into()
        }
        (Value::String(text), Node::Number(own)) => text.split_once(':').is_some_and(|host| host.1 == own.to_string()),
        (_, &Node::Handle(kind, own)) => *described == describe::handle(kind, own),
        (Value::String(text), Node::Bytes(_)) => *text == node.text(),
        (Value::Array(_), Node::Bytes(own)) => *described == json!(own),
        (_, Node::Absent | Node::List(_) | Node::Bytes(_)) => {
            (described.is_null() || *described == json!([])) && node.items().is_empty() && node.bytes().is_empty()
        }
        _ => false,
    };
    (!is_equal).then(|| format!(": {:.300} became {:.300}", described.to_string(), format!("{node:?}")))
}

/// What is wrong with the file, given the program's lines.
fn faults(rig: &Rig, sent: &[Value]) -> Vec<String> {
    let (mut reader, facts, mut faults) = (Reader::open(&rig.path("trace")).unwrap(), Facts::default(), Vec::new());
    // The line whose marker came last, and how many Inputs and Outputs have followed that.
    let (mut lines, mut line, mut packets) = (sent.iter(), None::<&Value>, 0);
    while let Some(packet) = reader.next_packet().unwrap() {
        let Some((definition, name)) = packet.command.and_then(|command| Some((command, command.native?))) else {
            continue;
        };
        let mut blame = |what: &str, fault: Option<String>| {
            faults.extend(fault.map(|fault| format!("{} {what}{fault}", name.text())));
        };
        if let (PacketKind::Output, Some(line), 1..) = (packet.kind, line, packets) {
            packets += 1;
            let result = visit::result_word(packet.schema, definition, packet.payload).unwrap();
            let outputs = Node::of_outputs(packet.schema, definition, packet.payload).unwrap();
            blame("result", describe::difference(&line["result"], &result.into()));
            blame("outputs", mismatch(&line["outputs"], &outputs));
        }
        if packet.kind != PacketKind::Input {
            continue;
        }
        let (command, arena) = (name.command_id(), Arena::default());
        let args = decode::input(CallPlan::of(command), packet.payload, &arena, &mut Unmapped(&facts))
            .unwrap_or_else(|error| panic!("{}: {error}", name.text()))
            .args;
        // SAFETY: the decoder has made the arguments.
        let call = json!({ "call": name.command().name, "args": unsafe { describe::inputs(command, args, &facts) } });
        if is_marker(&call) {
            line.inspect(|line| {
                assert_eq!(packets, if is_unrecorded(name_of(line)) { 0 } else { 2 }, "{}", line["call"])
            });
            (line, packets) = (lines.next(), 0);
        } else if let Some(line) = line {
            packets += 1;
            assert_eq!(call["call"], line["call"]);
            let expected = describe::as_replayed(&line["args"], &|handle| handle.into());
            blame("inputs", describe::difference(&expected, &call["args"]));
            let made = line["made"].as_array().unwrap().iter().map(|handle| handle.as_str().unwrap());
            // SAFETY: the arguments have room for the outputs.
            unsafe {
                for ((_, place), handle) in describe::output_handles(command, args, &facts).into_iter().zip(made) {
                    *place = u64::from_str_radix(handle.split_once(":0x").unwrap().1, 16).unwrap();
                }
                facts.before(command, args);
                facts.after(command, args);
            }
        }
    }
    assert!(line.is_none() && lines.next().is_none(), "the file ends early");
    faults
}

/// Captures calls of the commands that pass `is_wanted`, checks them in the file, and gives the program's lines.
pub fn capture(rig: &Rig, is_wanted: impl Fn(Name) -> bool) -> Vec<Value> {
    let job = rig.job("vktape capture -o trace -- programs every-command");
    let job = job.arg(built().join("libvktape_layer.so")).arg(built().join("libvktape_doubles.so"));
    let job = Name::all().filter(|&name| is_wanted(name)).fold(job, |job, name| job.arg(name.text()));
    let sent: Vec<Value> = job.run().exits(0).stdout.lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    rig.run("vktape dump trace --format jsonl").exits(0);
    super::assert_none(faults(rig, &sent));
    sent
}
