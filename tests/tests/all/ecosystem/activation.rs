//! The ways to turn the layer on and off without the launcher, on an old loader and a new one.

use crate::faithful::replays;
use vktape_tests::Rig;

fn installed() -> impl Iterator<Item = Rig> {
    let install = |rig: &Rig| _ = rig.run("vktape install").exits(0);
    Rig::both_lavapipes().inspect(install).map(|rig| rig.env("VKTAPE_FILE", "trace").env("VKTAPE_CHECKSUMS", "1"))
}

#[test]
fn either_variable_captures() {
    for (name, value) in [("VK_INSTANCE_LAYERS", "VK_LAYER_VKTAPE_capture"), ("VKTAPE_CAPTURE", "1")] {
        for rig in installed() {
            rig.job("programs upload").env(name, value).run().exits(0);
            replays(&rig, "");
        }
    }
}

#[test]
fn nothing_is_captured_unasked_or_when_disabled() {
    for rig in installed() {
        rig.run("programs upload").exits(0);
        for (name, value) in [("VK_INSTANCE_LAYERS", "VK_LAYER_VKTAPE_capture"), ("VKTAPE_CAPTURE", "1")] {
            rig.job("programs upload").env(name, value).env("VKTAPE_DISABLE", "1").run().exits(0);
        }
        assert!(!rig.path("trace").exists());
    }
}

#[test]
fn a_trace_is_named_for_its_program_and_is_never_overwritten() {
    let rig = Rig::lavapipe().env("VKTAPE_CAPTURE", "1");
    rig.run("vktape install").exits(0);
    rig.run("programs bind-null-buffer").exits(139);
    let first = std::fs::read(rig.path("programs.vktape")).unwrap();
    let second = rig.job("programs upload").start();
    let name = format!("programs-{}.vktape", second.pid());
    second.finish().exits(0);
    assert!(std::fs::read(rig.path("programs.vktape")).unwrap() == first);
    assert_eq!(rig.run(&format!("vktape info {name} --json")).json()["complete"], true);
}

#[test]
fn the_launcher_says_when_no_trace_appeared() {
    let rig = Rig::lavapipe();
    rig.capture("", "true").says("no trace");
    rig.env("VKTAPE_DISABLE", "1").capture("", "programs upload").says("no trace").says("VKTAPE_DISABLE");
}

#[test]
fn each_compression_replays() {
    let rig = Rig::lavapipe();
    let sizes = ["none", "lz4", "zstd"].map(|method| {
        rig.capture(&format!("--checksums --compression {method}"), "programs wait-before-signal").exits(0);
        replays(&rig, "");
        std::fs::metadata(rig.path("trace")).unwrap().len()
    });
    assert!(sizes[0] > sizes[1] && sizes[1] > sizes[2], "{sizes:?}");
}
