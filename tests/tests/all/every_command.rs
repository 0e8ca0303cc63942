//! Seeded arguments for every command go through the layer, the file and the replayer to the null driver, which must
//! receive equal values. The tables here give each exception and its reason.

use crate::codec::Unmapped;
use serde_json::Value;
use std::collections::{BTreeSet, HashMap};
use vktape_arguments::{MARKER, describe};
use vktape_format::api::{Facts, Name};
use vktape_format::codec::CallPlan;
use vktape_format::codec::decode::{self, Arena};
use vktape_format::{PacketKind, Reader};
use vktape_tests::Rig;

/// Parts of commands' names, and a reason.
type Exceptions = &'static [(&'static [&'static str], &'static str)];

/// These, like the commands of hidden extensions, are checked only through the codec, by [`crate::codec`].
const NOT_CALLED: Exceptions = &[
    (&["Instance", "ProcAddr", "vkDestroyDevice"], "they begin and end every run, and the loader acts on them"),
    (
        &[
            "Surface",
            "Swapchain",
            "Display",
            "PresentationSupport",
            "AcquireNextImage",
            "vkQueuePresent",
            "PresentRect",
        ],
        "they need a window system",
    ),
    (&["DebugReport", "DebugUtilsMess"], "the loader would call a made-up callback"),
    (&["vkEnumerate", "ToolProperties"], "the loader answers them itself"),
];

/// These are checked as far as the file and the decoder.
const LEFT_OUT: Exceptions = &[(&["vkGetPhysicalDevice"], "a query changes nothing")];

/// A command, the member of its arguments in which replay may differ, and why.
const CHANGED: &[(&str, &str, &str)] = &[];

fn is_listed(exceptions: Exceptions, command: &str) -> bool {
    exceptions.iter().any(|(parts, _)| parts.iter().any(|part| command.contains(part)))
}

fn is_marker(call: &Value) -> bool {
    call["call"] == "vkCmdSetStencilReference" && call["args"]["faceMask"] == MARKER
}

/// For each line of the program, the calls that came after its marker, in the form of those lines.
fn segments(calls: impl Iterator<Item = Value>) -> Vec<Vec<Value>> {
    let mut segments: Vec<Vec<Value>> = Vec::new();
    for call in calls {
        match segments.last_mut() {
            Some(segment) if !is_marker(&call) => segment.push(call),
            _ => segments.extend(is_marker(&call).then(Vec::new)),
        }
    }
    segments
}

/// On one thread, each call leaves before the next enters.
fn received(log: Vec<Value>) -> Vec<Vec<Value>> {
    segments(log.chunks_exact(2).map(|pair| {
        let mut call = pair[0].clone();
        call["made"] = pair[1]["made"].clone();
        call
    }))
}

fn decoded(rig: &Rig, sent: &[Value]) -> Vec<Vec<Value>> {
    let (mut reader, facts, mut calls) = (Reader::open(&rig.path("trace")).unwrap(), Facts::default(), Vec::new());
    let (mut lines, mut made) = (sent.iter(), &Value::Null);
    while let Some(packet) = reader.next_packet().unwrap() {
        let (PacketKind::Input, Some(name)) = (packet.kind, packet.command.and_then(|command| command.native)) else {
            continue;
        };
        let (command, arena) = (name.command_id(), Arena::default());
        let args = decode::input(CallPlan::of(command), packet.payload, &arena, &mut Unmapped(&facts))
            .expect(name.text())
            .args;
        // SAFETY: the decoder has made the arguments, with room for the outputs.
        let call = unsafe {
            let call =
                serde_json::json!({ "call": name.command().name, "args": describe::inputs(command, args, &facts) });
            let handles = made
                .as_array()
                .into_iter()
                .flatten()
                .map(|handle| handle.as_str().unwrap().split_once(":0x").unwrap().1);
            for ((_, place), handle) in describe::output_handles(command, args, &facts).into_iter().zip(handles) {
                *place = u64::from_str_radix(handle, 16).unwrap();
            }
            facts.before(command, args);
            facts.after(command, args);
            call
        };
        if is_marker(&call) {
            made = &lines.next().unwrap()["made"];
        }
        calls.push(call);
    }
    segments(calls.into_iter())
}

/// The run has one instance, physical device, device and queue, whose values the loader may change.
fn alike(description: &Value, map: impl Fn(&str) -> Value) -> Value {
    describe::as_replayed(description, &|handle| match handle.split_once(':') {
        Some((kind @ ("@1" | "@2" | "@3" | "@4"), _)) => kind.into(),
        _ => map(handle),
    })
}

fn without(mut description: Value, member: &str) -> Value {
    match &mut description {
        Value::Array(items) => {
            items.retain(|item| item.get(member).is_none() || !member.starts_with("Vk"));
            items.iter_mut().for_each(|item| *item = without(item.take(), member));
        }
        Value::Object(fields) => {
            fields.shift_remove(member);
            fields.values_mut().for_each(|field| *field = without(field.take(), member));
        }
        _ => {}
    }
    description
}

/// What is wrong with the call in `segment` that stands for `sent`.
fn fault(sent: &Value, segment: &[Value], map: impl Fn(&str) -> Value, changed: &[&str]) -> Option<String> {
    let trimmed = |description| changed.iter().fold(description, |description, member| without(description, member));
    let expected = trimmed(alike(&sent["args"], map));
    let differences = segment
        .iter()
        .filter(|call| call["call"] == sent["call"])
        .map(|call| describe::difference(&expected, &trimmed(alike(&call["args"], |handle| handle.into()))));
    differences.min().unwrap_or(Some(" is missing".into()))
}

#[test]
fn the_driver_receives_what_the_program_sent() {
    let rig = Rig::null().env("VKTAPE_NULL", "never-wait");
    let is_called = |name: &Name| !name.command().hidden && !is_listed(NOT_CALLED, name.text());
    let names: Vec<_> = Name::all().filter(is_called).map(Name::text).collect();
    let capture = rig.capture("", &format!("programs every-command {}", names.join(" "))).exits(0);
    let sent: Vec<Value> = capture.stdout.lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    rig.run("vktape dump trace --format jsonl").exits(0);
    let (replay, log) = rig.logged(rig.job("vktape replay trace --threads 1"));
    let (in_file, in_driver) = (decoded(&rig, &sent), received(log));
    assert_eq!(in_file.len(), sent.len());
    assert_eq!(in_driver.len(), sent.len(), "{}", replay);
    replay.exits(0);

    let (mut faults, mut live) = (BTreeSet::new(), HashMap::<&str, &Value>::new());
    let (mut replayed, mut chained) = (BTreeSet::new(), BTreeSet::new());
    for ((call, in_file), in_driver) in sent.iter().zip(&in_file).zip(&in_driver) {
        let name = call["call"].as_str().unwrap();
        faults.extend(
            fault(call, in_file, |handle| handle.into(), &[]).map(|fault| format!("in the file, {name}{fault}")),
        );
        let expected = alike(&call["args"], |handle| handle.into());
        if !is_listed(LEFT_OUT, name) && !describe::needs_host(&expected) {
            let changed: Vec<_> = CHANGED.iter().filter(|row| row.0 == name).map(|row| row.1).collect();
            let map = |handle: &str| live.get(handle).map_or(Value::Null, |&live| live.clone());
            faults.extend(fault(call, in_driver, map, &changed).map(|fault| format!("at replay, {name}{fault}")));
            replayed.insert(name);
            chained.extend(describe::chained(&expected).into_iter().map(str::to_owned));
        }
        let twin = in_driver.iter().find(|twin| twin["call"] == name);
        for (index, made) in call["made"].as_array().unwrap().iter().enumerate() {
            live.insert(made.as_str().unwrap(), twin.map_or(&Value::Null, |twin| &twin["made"][index]));
        }
    }
    let called: BTreeSet<_> = sent.iter().map(|call| call["call"].as_str().unwrap()).collect();
    let wanted = Name::all().filter(is_called).map(|name| name.command().name);
    faults.extend(wanted.filter(|name| !called.contains(name)).map(|name| format!("{name} was not called")));
    assert!(faults.is_empty(), "{}", faults.into_iter().collect::<Vec<_>>().join("\n"));
    println!("{} commands captured; {} replayed, with {} chained structs", called.len(), replayed.len(), chained.len());
    assert!(replayed.len() > 450 && chained.len() > 400);
}
