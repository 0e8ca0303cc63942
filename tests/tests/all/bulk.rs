//! The fast paths give what the slow ones give: runs of recording calls in both orders, and uploads.

use crate::faithful::holds;
use serde_json::Value;
use std::collections::{HashMap, HashSet};
use vktape_tests::Rig;

hold!(Rig::both_lavapipes() => large_upload_around_device_writes);

#[test]
fn an_upload_that_comes_again_is_stored_once() {
    for method in ["watch", "compare"] {
        let rig = Rig::lavapipe().env("VKTAPE_MEMORY", method);
        holds(&rig, "large-uploads");
        let info = rig.run("vktape info trace --json").exits(0).json();
        assert!(info["memory_bytes"].as_u64() > Some(12 << 20), "{info}");
        assert!(((4 << 20)..(5 << 20)).contains(&info["file_bytes"].as_u64().unwrap()), "{info}");
    }
}

#[test]
fn uploads_are_whole_in_the_trace_of_a_program_that_died() {
    let rig = Rig::lavapipe();
    rig.capture("--checksums", "programs large-uploads 1").exits(128 + libc::SIGABRT);
    let info = rig.run("vktape info trace --json").exits(0).json();
    assert!(info["damage"].is_null() && info["memory_bytes"].as_u64() > Some(12 << 20), "{info}");
    rig.replay("").0.exits(0).says("did not happen again");
}

/// What each command buffer was given, in order, with its ends as `u64::MAX`.
fn recordings(log: &[Value]) -> Vec<Vec<u64>> {
    let mut by_buffer = HashMap::<String, Vec<u64>>::new();
    for line in log.iter().filter(|line| line["event"] == "enter") {
        if line["call"] == "vkCmdSetStencilReference" || line["call"] == "vkEndCommandBuffer" {
            let own = by_buffer.entry(line["args"]["commandBuffer"].to_string()).or_default();
            own.push(line["args"]["reference"].as_u64().unwrap_or(u64::MAX));
        }
    }
    let rounds = by_buffer.values().flat_map(|calls| calls.split_inclusive(|&call| call == u64::MAX));
    let mut rounds: Vec<_> = rounds.map(<[u64]>::to_vec).collect();
    rounds.sort();
    rounds
}

#[test]
fn each_command_buffer_gets_its_commands_in_order_in_both_orders() {
    let rig = Rig::null();
    let (finished, log) = rig.logged(rig.job("vktape capture -o trace -- programs record-on-threads"));
    finished.exits(0);
    let captured = recordings(&log);
    assert_eq!(captured.iter().filter(|round| round.len() == 2001).count(), 40);
    for flags in ["--threads 4", "--threads 3 --order relaxed", "--order relaxed --measurement-file times.json"] {
        let (finished, log) = rig.logged(rig.job(&format!("vktape replay trace {flags}")));
        finished.exits(0);
        assert!(recordings(&log) == captured, "{flags}");
    }
}

fn id_of_recording(rig: &Rig, reference: u32) -> u64 {
    let dump = rig.run("vktape dump trace --call vkCmdSetStencilReference").exits(0).stdout;
    let line = dump.lines().find(|line| line.contains(&format!("reference: {reference})"))).unwrap();
    line.split_whitespace().next().unwrap().parse().unwrap()
}

/// A relaxed replay that has two cores, however many the machine has.
fn relaxed_on_two_cores() -> String {
    let status = std::fs::read_to_string("/proc/self/status").unwrap();
    let allowed = status.lines().find_map(|line| line.strip_prefix("Cpus_allowed_list:")).unwrap().trim();
    let cores: Vec<u32> = (allowed.split(',').map(|range| range.split_once('-').unwrap_or((range, range))))
        .flat_map(|(first, last)| first.parse::<u32>().unwrap()..=last.parse().unwrap())
        .collect();
    assert!(cores.len() > 1, "this test needs two cores");
    format!("taskset -c {},{} vktape replay trace --order relaxed --threads 2", cores[0], cores[1])
}

#[test]
fn on_two_cores_the_dispatcher_is_one_of_two_recorders() {
    for program in ["record-on-threads", "long-recordings"] {
        let rig = Rig::null();
        let (finished, captured) = rig.logged(rig.job(&format!("vktape capture -o trace -- programs {program}")));
        finished.exits(0);
        let (finished, log) = rig.logged(rig.job(&relaxed_on_two_cores()));
        finished.exits(0);
        assert!(recordings(&log) == recordings(&captured), "{program}");
        let recorded = log.iter().filter(|line| line["call"] == "vkCmdSetStencilReference");
        let threads: HashSet<_> = recorded.map(|line| &line["thread"]).collect();
        assert!(threads.len() == 2 && threads.contains(&log[0]["thread"]), "{program}: {threads:?}");
    }
}

#[test]
fn on_two_cores_a_crash_of_either_recorder_names_its_call() {
    let mut rig = Rig::null();
    rig.capture("", "programs long-recordings").exits(0);
    for reference in [1500, 1 << 28 | 1500] {
        let id = id_of_recording(&rig, reference);
        rig = rig.env("VKTAPE_NULL", format!("crash:vkCmdSetStencilReference,reference={reference}"));
        rig.run(&relaxed_on_two_cores()).exits(3).says(&format!("call {id}"));
    }
}

#[test]
fn a_crash_in_a_run_of_recording_calls_has_the_id_that_dump_gives() {
    let (rig, reference) = (Rig::null(), 2 << 28 | 11_500);
    rig.capture("", "programs record-on-threads").exits(0);
    let id = id_of_recording(&rig, reference);
    let rig = rig.env("VKTAPE_NULL", format!("crash:vkCmdSetStencilReference,reference={reference}"));
    for flags in ["--threads 1", "--threads 4", "--threads 4 --order relaxed"] {
        let (finished, report) = rig.replay(flags);
        finished.exits(3);
        assert_eq!(report["call"]["id"], id, "{flags}");
    }
}

#[test]
fn a_recording_that_fails_to_end_is_reported_in_both_orders() {
    let rig = Rig::null();
    rig.capture("", "programs record-on-threads").exits(0);
    let rig = rig.env("VKTAPE_NULL", "fail=-1:vkEndCommandBuffer,nth=17");
    for order in ["strict", "relaxed"] {
        let (finished, report) = rig.replay(&format!("--threads 4 --order {order}"));
        finished.exits(1).says("VK_ERROR_OUT_OF_HOST_MEMORY");
        assert_eq!(report["call"]["call"], "vkEndCommandBuffer", "{order}");
    }
}

#[test]
fn real_results_are_the_same_in_relaxed_order() {
    let rig = Rig::lavapipe();
    for program in ["handle-reuse", "secondary-command-buffers"] {
        rig.capture("--checksums", &format!("programs {program}")).exits(0);
        rig.replays_picture("--order relaxed --threads 4 --verify");
    }
}
