//! The fast paths give what the slow ones give: runs of recording calls in both orders, and uploads.

use crate::faithful::holds;
use serde_json::Value;
use std::collections::HashMap;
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

#[test]
fn a_crash_in_a_run_of_recording_calls_has_the_id_that_dump_gives() {
    let (rig, reference) = (Rig::null(), 2 << 28 | 11_500);
    rig.capture("", "programs record-on-threads").exits(0);
    let dump = rig.run("vktape dump trace --call vkCmdSetStencilReference").exits(0).stdout;
    let line = dump.lines().find(|line| line.contains(&format!("reference: {reference})"))).unwrap();
    let id: u64 = line.split_whitespace().next().unwrap().parse().unwrap();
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
