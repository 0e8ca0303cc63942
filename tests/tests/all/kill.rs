//! A program that is killed at any moment loses nothing that the driver saw.
//!
//! `VKTAPE_TEST_KILLS` sets the number of runs.

use std::collections::HashMap;
use std::time::Duration;
use vktape_format::codec::tree::Node;
use vktape_format::note::Note;
use vktape_format::{PacketKind, Reader};
use vktape_tests::Rig;

/// Commands that only the program calls, with an argument that tells one call from another.
const WATCHED: [(&str, &str); 6] = [
    ("vkCmdSetStencilReference", "reference"),
    ("vkCmdUpdateBuffer", "dataSize"),
    ("vkQueueSubmit", "submitCount"),
    ("vkWaitForFences", "fenceCount"),
    ("vkCreateCommandPool", ""),
    ("vkDestroyFence", ""),
];

/// The watched calls of each thread, by its id in the kernel.
type Calls = HashMap<u64, Vec<(&'static str, u64)>>;

fn watched(command: &str) -> Option<(&'static str, &'static str)> {
    WATCHED.into_iter().find(|row| row.0 == command)
}

fn seen_by_driver(log: &[serde_json::Value]) -> Calls {
    let mut calls = Calls::new();
    for line in log.iter().filter(|line| line["event"] == "enter") {
        if let Some((name, argument)) = watched(line["call"].as_str().unwrap()) {
            let call = (name, line["args"][argument].as_u64().unwrap_or(0));
            calls.entry(line["thread"].as_u64().unwrap()).or_default().push(call);
        }
    }
    calls
}

fn whole_in_trace(rig: &Rig) -> Calls {
    let (mut reader, mut calls, mut ids) = (Reader::open(&rig.path("trace")).unwrap(), Calls::new(), HashMap::new());
    while let Some(packet) = reader.next_packet().unwrap() {
        match (packet.kind, packet.command) {
            (PacketKind::Note, _) => {
                if let Some(Note::Thread { tid, .. }) = Note::from_bytes(packet.payload) {
                    ids.insert(packet.thread, u64::from(tid));
                }
            }
            (PacketKind::Input, Some(command)) if packet.torn.is_none() => {
                let Some((name, argument)) = watched(&command.name) else { continue };
                let arguments = Node::of_input(packet.schema, command, packet.payload, false).unwrap();
                calls.entry(ids[&packet.thread]).or_default().push((name, arguments[argument].number()));
            }
            _ => {}
        }
    }
    calls
}

#[test]
fn sigkill_loses_no_call_and_the_trace_replays() {
    let runs = std::env::var("VKTAPE_TEST_KILLS").map_or(12, |runs| runs.parse().unwrap());
    let (mut random, mut compared) = (fastrand::Rng::with_seed(9), 0);
    for run in 0..runs {
        let rig = Rig::null();
        rig.run("vktape install").exits(0);
        let job = rig.job("programs busy-threads").env("VKTAPE_CAPTURE", "1").env("VKTAPE_FILE", "trace");
        let job = job.env("VKTAPE_COMPRESSION", ["lz4", "zstd", "none"][run % 3]);
        let mut program = job.env("VKTAPE_NULL_LOG", rig.write("null.log", "")).start();
        program.wait_until(|| std::fs::read_to_string(rig.path("null.log")).unwrap().contains("vkCreateInstance"));
        let longest = if run % 4 == 0 { 10_000 } else { 200_000 };
        std::thread::sleep(Duration::from_micros(random.u64(..longest)));
        program.signal(libc::SIGKILL);
        program.finish().exits(128 + libc::SIGKILL);

        let recorded = whole_in_trace(&rig);
        for (thread, seen) in seen_by_driver(&rig.null_log()) {
            let own = &recorded[&thread];
            assert!(
                own.starts_with(&seen) && own.len() <= seen.len() + 1,
                "run {run}: {} of {}",
                own.len(),
                seen.len()
            );
            compared += seen.len();
        }
        assert_eq!(rig.run("vktape info trace --json").json()["complete"], false);
        rig.run("vktape crash trace").exits(0);
        rig.run("vktape replay trace").exits(0);
    }
    println!("{compared} calls compared in {runs} runs");
    assert!(compared > 10 * runs);
}
