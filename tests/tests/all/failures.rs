//! A replay meets the crash, hang or lost device that the program met, and says where.

use serde_json::Value;
use vktape_tests::Rig;

const DISPATCH: &str = "vkCmdDispatch,groupCountX=23";

/// Captures `programs dispatches` with nothing wrong, and puts this fault under its replays.
fn faulty_at_replay(orders: &str) -> Rig {
    let rig = Rig::lavapipe();
    rig.capture("", "programs dispatches").exits(0);
    rig.fault(orders)
}

/// The id of the nth call of this command whose arguments pass `is_it`.
fn id_of(rig: &Rig, command: &str, nth: usize, is_it: impl Fn(&Value) -> bool) -> Value {
    let dump = rig.run(&format!("vktape dump trace --format jsonl --call {command}")).exits(0).stdout;
    let lines = dump.lines().map(|line| serde_json::from_str::<Value>(line).unwrap());
    lines.filter(|line| line["packet"] == "input" && is_it(&line["args"])).nth(nth - 1).unwrap()["id"].take()
}

#[track_caller]
fn ends_in(rig: &Rig, flags: &str, outcome: &str) -> Value {
    let (finished, report) = rig.replay(flags);
    assert_eq!(report["outcome"], outcome, "{finished}");
    finished.exits(3);
    report
}

#[track_caller]
fn assert_narrowed(rig: &Rig, report: &Value) {
    assert_eq!(report["submit"]["id"], id_of(rig, "vkQueueSubmit", 2, |_| true), "{report}");
    assert_eq!(report["command"]["id"], id_of(rig, "vkCmdDispatch", 1, |args| args["groupCountX"] == 23), "{report}");
}

#[test]
fn a_real_driver_crashes_again_in_the_same_call() {
    for rig in Rig::both_lavapipes() {
        rig.capture("", "programs bind-null-buffer").exits(139);
        let report = ends_in(&rig, "--verify", "crash");
        assert_eq!((&report["call"]["call"], &report["signal"]), (&"vkBindBufferMemory".into(), &"SIGSEGV".into()));
        assert!(report["backtrace"][0]["module"].as_str().unwrap().contains("libvulkan_lvp"), "{report}");
        assert!(!report["backtrace"].to_string().contains("args::vk"), "it may name another command: {report}");
    }
}

#[test]
fn a_crash_in_a_call_names_it_on_any_number_of_threads() {
    for (effect, signal) in [("crash", "SIGSEGV"), ("abort", "SIGABRT")] {
        let rig = faulty_at_replay(&format!("{effect}:{DISPATCH}"));
        for threads in [1, 4] {
            let report = ends_in(&rig, &format!("--threads {threads}"), "crash");
            assert_eq!(report["call"]["id"], id_of(&rig, "vkCmdDispatch", 8, |_| true));
            assert_eq!(report["signal"], signal);
        }
    }
}

#[test]
fn a_crash_on_the_drivers_thread_blames_no_call_and_is_narrowed() {
    let rig = Rig::lavapipe().fault(&format!("crash-on-thread:{DISPATCH}"));
    rig.capture("", "programs dispatches").exits(139);
    let report = ends_in(&rig, "", "crash");
    assert_eq!(report["call"], Value::Null);
    assert_narrowed(&rig, &report);
    assert_eq!(ends_in(&rig, "--no-narrow", "crash")["command"], Value::Null);
}

#[test]
fn a_crash_inside_a_submit_is_narrowed() {
    let rig = faulty_at_replay(&format!("crash-in-submit:{DISPATCH}"));
    let report = ends_in(&rig, "", "crash");
    assert_eq!(report["call"]["call"], "vkQueueSubmit");
    assert_narrowed(&rig, &report);
}

#[test]
fn a_lost_device_is_narrowed() {
    let rig = Rig::lavapipe().fault(&format!("lose-device:{DISPATCH}"));
    rig.capture("", "programs dispatches").exits(9);
    assert_narrowed(&rig, &ends_in(&rig, "--verify", "device-lost"));
}

#[test]
fn a_hung_queue_is_narrowed() {
    let rig = faulty_at_replay(&format!("hang:{DISPATCH}"));
    let report = ends_in(&rig, "--watchdog 2", "hang");
    assert_eq!(report["call"]["call"], "vkWaitForFences");
    assert_narrowed(&rig, &report);
}

#[test]
fn a_call_that_never_returns_is_named() {
    let report = ends_in(&faulty_at_replay("block:vkCreateComputePipelines"), "--watchdog 2", "hang");
    assert_eq!(report["call"]["call"], "vkCreateComputePipelines");
}

#[test]
fn a_captured_fault_that_does_not_recur_fails_only_verification() {
    for (effect, status) in [("crash", 139), ("crash-on-thread", 139), ("lose-device", 9)] {
        let rig = Rig::lavapipe().fault(&format!("{effect}:{DISPATCH}"));
        rig.capture("--checksums", "programs dispatches").exits(status);
        let rig = rig.fault("");
        rig.run("vktape replay trace").exits(0);
        rig.run("vktape replay trace --verify").exits(1);
    }
}

#[test]
fn a_torn_call_is_not_run() {
    let rig = Rig::null();
    rig.capture("", "programs unreadable-shader").exits(139);
    let (finished, log) = rig.logged(rig.job("vktape replay trace"));
    finished.exits(0);
    let has = |call: &str| log.iter().any(|line| line["call"] == call);
    assert!(has("vkCreateDevice") && !has("vkCreateShaderModule"));
}

#[test]
fn a_wait_that_nothing_will_end_is_not_run() {
    let rig = Rig::null();
    let mut program = rig
        .job("vktape capture -o trace -- programs wait-for-ever")
        .env("VKTAPE_NULL_LOG", rig.write("null.log", ""))
        .start();
    program.wait_until(|| rig.null_log().iter().any(|line| line["call"] == "vkWaitSemaphores"));
    program.signal(libc::SIGTERM);
    program.finish().exits(128 + libc::SIGTERM);
    rig.run("vktape replay trace --threads 1").exits(0).says("SIGTERM");
}
