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
const LEFT_OUT: Exceptions = &[
    (&["vkGetPhysicalDevice", "vkGetDeviceGroupPresentCapabilities"], "a query changes nothing"),
    (&["vkGetDeviceFault", "vkGetQueueCheckpointData"], "they are valid only on a lost device"),
    (&["vkConvertCooperativeVectorMatrix"], "it works on the program's own memory"),
    (&["vkMapMemory", "vkUnmapMemory", "MappedMemoryRanges"], "replay maps each allocation once by itself"),
    (&["DeferredOperationJoin", "vkGetDeferredOperation"], "replay defers nothing"),
    (&["vkGetFenceStatus", "vkGetSemaphoreCounterValue"], "a poll becomes a wait"),
    (&["vkWaitSemaphores"], "nothing signals these; `order` checks waits that something does end"),
    (&["vkWaitForPresent", "vkAntiLagUpdate"], "replay presents at its own pace"),
    (&["vkRegisterDeviceEvent"], "a plain fence stands in"),
];

/// These too, in a trace of their own.
const REFUSED: Exceptions = &[(
    &["vkBuildAcc", "vkCopyAcc", "vkCopyMemoryToAcc", "vkBuildMicro", "vkCopyMicro", "vkCopyMemoryToMicro"],
    "builds and copies on the host read memory that is not in the trace",
)];

/// A command, the parameter in which replay may differ, and why.
const CHANGED: &[(&str, &str, &str)] = &[
    ("vkCreateRayTracingPipelinesKHR", "deferredOperation", "replay defers nothing"),
    ("vkWaitForFences", "timeout", "a wait that succeeded must succeed again"),
];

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
            .unwrap_or_else(|error| panic!("{}: {error}", name.text()))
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

/// What is wrong with the call in `segment` that stands for `sent`.
fn fault(sent: &Value, segment: &[Value], map: impl Fn(&str) -> Value, changed: &[&str]) -> Option<String> {
    let trimmed = |mut description: Value| {
        changed.iter().for_each(|&parameter| description[parameter] = Value::Null);
        description
    };
    let expected = trimmed(alike(&sent["args"], map));
    let differences = segment
        .iter()
        .filter(|call| call["call"] == sent["call"])
        .map(|call| describe::difference(&expected, &trimmed(alike(&call["args"], |handle| handle.into()))));
    differences.min().unwrap_or(Some(" is missing".into()))
}

/// Captures calls of the commands that pass `is_wanted`, checks them in the file, and gives the program's lines.
fn capture(rig: &Rig, is_wanted: impl Fn(&str) -> bool) -> Vec<Value> {
    let names: Vec<_> = Name::all().filter(|name| !name.command().hidden && is_wanted(name.text())).collect();
    let line = names.iter().fold(String::from("programs every-command"), |line, name| line + " " + name.text());
    let output = rig.capture("", &line).exits(0).stdout;
    let sent: Vec<Value> = output.lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    rig.run("vktape dump trace --format jsonl").exits(0);
    let in_file = decoded(rig, &sent);
    assert_eq!(in_file.len(), sent.len());
    for (call, segment) in sent.iter().zip(&in_file) {
        assert_eq!(fault(call, segment, |handle| handle.into(), &[]), None, "{} in the file", call["call"]);
    }
    for name in names {
        assert!(sent.iter().any(|call| call["call"] == name.command().name), "{} was not called", name.text());
    }
    sent
}

fn rig() -> Rig {
    Rig::null().env("VKTAPE_NULL", "never-wait")
}

#[test]
fn the_driver_receives_what_the_program_sent() {
    let rig = rig();
    let sent = capture(&rig, |name| !is_listed(NOT_CALLED, name) && !is_listed(REFUSED, name));
    let (replay, log) = rig.logged(rig.job("vktape replay trace --threads 1"));
    replay.exits(0);
    let in_driver = received(log);
    assert_eq!(in_driver.len(), sent.len());

    let (mut faults, mut live) = (BTreeSet::new(), HashMap::<&str, &Value>::new());
    let (mut replayed, mut chained) = (BTreeSet::new(), BTreeSet::new());
    for (call, in_driver) in sent.iter().zip(&in_driver) {
        let (name, expected) = (call["call"].as_str().unwrap(), alike(&call["args"], |handle| handle.into()));
        // A call that needs a file descriptor or an address of the program's cannot be made as it was.
        if !is_listed(LEFT_OUT, name) && !describe::needs_host(&expected) {
            let changed: Vec<_> = CHANGED.iter().filter(|row| row.0 == name).map(|row| row.1).collect();
            let map = |handle: &str| live.get(handle).map_or(Value::Null, |&live| live.clone());
            faults.extend(fault(call, in_driver, map, &changed).map(|fault| format!("{name}{fault}")));
            replayed.insert(name);
            chained.extend(describe::chained(&expected).into_iter().map(str::to_owned));
        }
        let twin = in_driver.iter().find(|twin| twin["call"] == name);
        for (index, made) in call["made"].as_array().unwrap().iter().enumerate() {
            live.insert(made.as_str().unwrap(), twin.map_or(&Value::Null, |twin| &twin["made"][index]));
        }
    }
    assert!(faults.is_empty(), "{}", Vec::from_iter(faults).join("\n"));
    let called: BTreeSet<_> = sent.iter().map(|call| call["call"].as_str()).collect();
    let recorded: BTreeSet<_> = sent.iter().flat_map(|call| describe::chained(&call["args"])).collect();
    println!("commands: {} captured, {} replayed", called.len(), replayed.len());
    println!("chained structs: {} captured, {} replayed", recorded.len(), chained.len());
    assert!(replayed.len() > 450 && chained.len() > 400);
}

#[test]
fn commands_that_replay_refuses_are_in_the_file() {
    let rig = rig();
    capture(&rig, |name| is_listed(REFUSED, name));
    rig.run("vktape replay trace").exits(125).says("on the host");
}
