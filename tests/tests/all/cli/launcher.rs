//! `vktape capture` is transparent to its program and careful with files; `vktape install` does without it.

use std::os::unix::fs::PermissionsExt;
use vktape_tests::{Finished, Rig};

fn capture_script(rig: &Rig, script: &str) -> Finished {
    rig.job("vktape capture -o trace -- sh -c").arg(script).run()
}

/// The names in the rig's folder that start with this.
fn files(rig: &Rig, start: &str) -> Vec<String> {
    let names = std::fs::read_dir(rig.path("")).unwrap().map(|entry| entry.unwrap().file_name().into_string().unwrap());
    names.filter(|name| name.starts_with(start)).collect()
}

fn info(rig: &Rig, name: &str) -> serde_json::Value {
    rig.run(&format!("vktape info --json {name}")).exits(0).json()
}

#[test]
fn streams_and_status_pass_through() {
    let rig = Rig::lavapipe();
    let script = "echo in | vktape capture -o trace -- sh -c 'cat; echo err >&2; programs instance-only; exit 7'";
    let finished = rig.job("sh -c").arg(script).run().exits(7).says("err\nvktape: wrote trace (");
    assert_eq!(finished.stdout, "in\n");
    assert_eq!(std::fs::metadata(rig.path("trace")).unwrap().permissions().mode() & 0o777, 0o600);
    assert_eq!(files(&rig, "vktape-"), [""; 0], "the launcher's folder is gone");
    rig.run("vktape capture -- no-such-program").exits(127).says("cannot run no-such-program");
}

#[test]
fn a_signal_to_the_launcher_ends_the_program_and_is_in_the_trace() {
    let rig = Rig::lavapipe();
    let mut running = rig.job("vktape capture -o trace -- programs wait-for-ever").start();
    running.wait_until(|| rig.run("vktape crash trace").stdout.contains("424242"));
    assert_eq!(super::report(&rig)["ending"]["kind"], "running");
    running.signal(libc::SIGTERM);
    running.finish().exits(128 + libc::SIGTERM).says("killed by SIGTERM").says("vkWaitSemaphores on t1");
    assert_eq!(super::report(&rig)["ending"]["signal"], "SIGTERM");
}

#[test]
fn the_program_has_the_signal_mask_that_it_would_have_had() {
    let (rig, line) = (Rig::null(), "grep -E ^Sig(Blk|Ign) /proc/self/status");
    assert_eq!(rig.capture("", line).stdout, rig.run(line).exits(0).stdout);
}

#[test]
fn an_old_trace_goes_only_when_a_new_one_has_appeared() {
    let rig = Rig::lavapipe();
    rig.write("trace", "old");
    rig.capture("", "true").exits(2).says("no trace appeared");
    rig.capture("", "false").exits(1).says("no trace appeared");
    rig.capture("", "no-such-program").exits(127);
    rig.job("vktape capture -o trace programs instance-only")
        .env("VKTAPE_DISABLE", "1")
        .run()
        .exits(2)
        .says("DISABLE is set");
    assert_eq!(std::fs::read(rig.path("trace")).unwrap(), b"old");
    rig.capture("", "programs instance-only").exits(0);
    assert_eq!(info(&rig, "trace")["complete"], true);
    assert_eq!(files(&rig, "trace"), ["trace"]);
}

#[test]
fn without_a_name_no_trace_is_replaced() {
    let rig = Rig::lavapipe();
    rig.run("vktape capture programs instance-only").exits(0).says("wrote programs.vktape");
    rig.run("vktape capture programs instance-only").exits(0).says("wrote programs-");
    assert_eq!(files(&rig, "programs").len(), 2);
}

#[test]
fn a_trace_that_is_still_being_written_is_left_alone() {
    let rig = Rig::lavapipe();
    let mut first = rig.job("vktape capture -o trace -- programs wait-for-ever").start();
    first.wait_until(|| rig.run("vktape crash trace").stdout.contains("424242"));
    rig.capture("", "programs instance-only").exits(0).says("still writing").says("wrote trace-");
    assert_eq!(info(&rig, "trace")["ending"]["kind"], "running");
}

#[test]
fn the_name_goes_to_the_trace_that_died_in_a_call_else_to_the_busiest() {
    let rig = Rig::lavapipe();
    let finished = capture_script(&rig, "programs instance-only; programs dispatches; programs instance-only").exits(0);
    assert_eq!((finished.stderr.matches("vktape: wrote trace").count(), files(&rig, "trace").len()), (3, 3));
    assert_eq!(info(&rig, "trace")["submits"], 3);
    capture_script(&rig, "programs dispatches; programs unreadable-shader; true").exits(0).says("pCreateInfo.pCode");
    assert_eq!((info(&rig, "trace")["unfinished"].as_u64(), files(&rig, "trace").len()), (Some(1), 4));
}

#[test]
fn an_unwritable_path_is_reported_and_the_program_still_runs() {
    let rig = Rig::lavapipe();
    rig.write("folder/file", "kept");
    for (path, words) in
        [("missing/trace", "No such file"), ("folder/file/trace", "Not a directory"), ("folder", "not a regular")]
    {
        let script = "programs dispatches && echo ran";
        let finished = rig.job(&format!("vktape capture -o {path} -- sh -c")).arg(script).run().exits(2).says(words);
        assert_eq!(finished.stdout, "ran\n");
    }
    assert_eq!(std::fs::read(rig.path("folder/file")).unwrap(), b"kept");
}

#[test]
fn the_users_layers_and_layer_path_stay_in_force() {
    for rig in Rig::both_lavapipes().map(|rig| rig.fault("abort:vkCmdDispatch")) {
        let only = rig.path("layers");
        let rig = rig.env("VK_LAYER_PATH", only);
        rig.capture("", "programs dispatches").exits(128 + libc::SIGABRT);
        assert_eq!(super::report(&rig)["unfinished"][0]["call"], "vkCmdDispatch");
    }
}

#[test]
fn an_installed_layer_captures_only_when_it_is_switched_on() {
    for rig in Rig::both_lavapipes().map(|rig| rig.env("VKTAPE_FILE", "trace")) {
        let captures = |variables: &str| {
            rig.run(&format!("env {variables} programs instance-only")).exits(0);
            std::fs::remove_file(rig.path("trace")).is_ok()
        };
        let by_name = "VK_INSTANCE_LAYERS=VK_LAYER_VKTAPE_capture";
        let both = format!("{by_name} VKTAPE_CAPTURE=1");
        let switches = ["", by_name, "VKTAPE_CAPTURE=1", &both, &format!("{both} VKTAPE_DISABLE=1")];
        rig.run("vktape install").exits(0);
        assert_eq!(switches.map(captures), [false, true, true, true, false]);
        rig.run("vktape uninstall").exits(0);
        assert_eq!(switches.map(captures), [false; 5]);
    }
}
