//! `vktape doctor` finds what is wrong, and its fix mends it.

use serde_json::Value;
use vktape_tests::{Job, Rig};

/// The finding on a topic, from a run that exits with `status`.
#[track_caller]
fn finding(job: Job, status: i32, topic: &str) -> Value {
    let all = job.run().exits(status).json();
    assert_eq!(all["ok"], status == 0);
    let found = all["findings"].as_array().unwrap().iter().find(|one| one["topic"] == topic);
    found.unwrap_or_else(|| panic!("no {topic} in {all}")).clone()
}

fn doctor(rig: &Rig) -> Job {
    rig.job("vktape doctor --json")
}

#[track_caller]
fn has(finding: &Value, status: &str, part: &str) {
    assert!(finding["status"] == status && finding.to_string().contains(part), "{finding}");
}

#[test]
fn a_healthy_machine_is_described_and_left_as_it_was() {
    for rig in Rig::both_lavapipes().map(Rig::display) {
        rig.run("vktape install").exits(0);
        let finished = rig.job("vktape doctor").env("VKTAPE_CAPTURE", "1").env("VKTAPE_FILE", "trace").run().exits(0);
        let parts = ["libvulkan.so", "GPU 0: llvmpipe", "trial capture works", "registered by", "X11", "clock"];
        parts.into_iter().fold(finished, vktape_tests::Finished::says);
        assert!(!rig.path("trace").exists());
    }
}

#[test]
fn each_fault_has_its_fix() {
    let rig = Rig::lavapipe();
    has(&finding(doctor(&rig).env("VK_DRIVER_FILES", "none.json"), 1, "driver"), "problem", "unset VK_DRIVER_FILES");
    has(&finding(doctor(&rig).env("VKTAPE_DISABLE", "1"), 1, "layer"), "problem", "unset VKTAPE_DISABLE");
    has(&finding(doctor(&rig).env("VKTAPE_COMPRESSION", "gzip"), 0, "layer"), "note", "gzip");
    has(&finding(doctor(&rig).env("VKTAPE_MEMORY", "compare"), 0, "memory"), "note", "unset VKTAPE_MEMORY");
    has(&finding(doctor(&rig), 0, "display"), "note", "set DISPLAY");
    has(&finding(doctor(&rig).env("WAYLAND_DISPLAY", "none"), 0, "display"), "note", "WAYLAND_DISPLAY is set");
    rig.write("lib/libvulkan.so.1", "");
    has(&finding(doctor(&rig).env("LD_LIBRARY_PATH", rig.path("lib")), 1, "loader"), "problem", "libvulkan1");

    rig.run("vktape install").exits(0);
    let library = rig.write(".local/share/vktape/libvktape_layer.so", "old");
    has(&finding(doctor(&rig), 1, "install"), "problem", "another vktape");
    std::fs::remove_file(library).unwrap();
    has(&finding(doctor(&rig), 1, "install"), "problem", "gone");
    rig.run("vktape install").exits(0);
    has(&finding(doctor(&rig), 0, "install"), "ok", "registered");
}

#[test]
fn a_driver_that_crashes_is_a_finding() {
    let rig = Rig::null().env("VKTAPE_NULL", "crash:vkGetPhysicalDeviceProperties");
    has(&finding(doctor(&rig), 1, "driver"), "problem", "SIGSEGV");
}
