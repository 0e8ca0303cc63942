//! The traces of released formats open, print and replay as they did when they were made.

use serde_json::{Value, json};
use std::path::PathBuf;
use vktape_tests::{Rig, repository};

/// What every line of `dump --format jsonl` had in the first release. Later ones may add to it.
const MEMBERS: [&str; 12] =
    ["packet", "id", "thread", "time_ns", "frame", "call", "args", "result", "torn", "memory", "writes", "note"];

/// Each trace, with its entry in `expected.json`.
fn traces() -> Vec<(PathBuf, Value)> {
    let folder = repository().join("tests/golden");
    let mut expected: Value = serde_json::from_slice(&std::fs::read(folder.join("expected.json")).unwrap()).unwrap();
    let paths = std::fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
    let traces: Vec<_> = paths
        .filter(|path| path.extension().is_some_and(|extension| extension == "vktape"))
        .map(|path| (path.clone(), expected[path.file_stem().unwrap().to_str().unwrap()].take()))
        .collect();
    assert!(!traces.is_empty() && traces.len() == expected.as_object().unwrap().len());
    traces
}

/// What the readers make of the rig's `trace`.
fn reading(rig: &Rig) -> Value {
    let info = rig.run("vktape info trace --check --json").exits(0).json();
    let crash = rig.run("vktape crash trace --json").exits(0).json();
    let mut packets = xxhash_rust::xxh3::Xxh3::new();
    for line in rig.run("vktape dump trace --format jsonl").exits(0).stdout.lines() {
        let packet: Value = serde_json::from_str(line).unwrap();
        packets.update(json!(MEMBERS.map(|member| &packet[member])).to_string().as_bytes());
    }
    let unfinished: Vec<_> = crash["unfinished"].as_array().unwrap().iter().map(|call| &call["call"]).collect();
    json!({
        "calls": info["calls"],
        "threads": info["threads"],
        "frames": info["frames"],
        "complete": info["complete"],
        "unfinished": unfinished,
        "packets": format!("{:016x}", packets.digest()),
    })
}

#[test]
fn each_opens_and_prints_every_packet_as_it_did() {
    let rig = Rig::null();
    for (path, expected) in traces() {
        rig.write("trace", std::fs::read(&path).unwrap());
        let read = reading(&rig);
        assert!(read == expected["read"], "{} reads as {read}", path.display());
        rig.run("vktape dump trace").exits(0).says("vkCreateDevice(");
        rig.run("vktape view trace --html page.html").exits(0);
    }
}

#[test]
fn each_replays_to_its_checksums_or_its_crash() {
    for (is_new, rig) in [false, true].into_iter().zip(Rig::both_lavapipes()) {
        for (path, expected) in traces().into_iter().filter(|(_, expected)| is_new || expected["lavapipe"] == "22.3") {
            rig.write("trace", std::fs::read(&path).unwrap());
            let (finished, report) = rig.replay("--verify --threads 4 --no-narrow");
            let (checked, name) = (&report["checked"], path.display());
            let replayed =
                json!({ "status": finished.status, "frames": checked["frames"], "readbacks": checked["readbacks"] });
            assert!(replayed == expected["replayed"], "{name} replays as {replayed}: {finished}");
        }
    }
}

#[test]
fn the_index_leads_to_the_packets_of_a_full_read() {
    let rig = Rig::null();
    rig.write("trace", std::fs::read(repository().join("tests/golden/1-indexed.vktape")).unwrap());
    let mut reader = vktape_format::Reader::open(&rig.path("trace")).unwrap();
    reader.skip_towards(24).unwrap();
    assert!(reader.next_packet().unwrap().unwrap().id > 100, "it has not moved");
    let dump = |flags| rig.run(&format!("vktape dump trace --format jsonl --call vk* {flags}")).exits(0).stdout;
    let last = dump("--frames 24");
    assert!(last.contains("vkQueueSubmit") && dump("").contains(&last));
}
