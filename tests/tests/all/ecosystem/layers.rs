//! The layer beside the validation layer, and the replayer under vktape and gfxreconstruct.

use crate::faithful::{captures, replays};
use vktape_tests::{Picture, Rig};

const OWN: &str = "VK_LAYER_VKTAPE_capture";
const VALIDATION: &str = "VK_LAYER_KHRONOS_validation";

#[test]
fn the_layer_is_listed_as_a_tool() {
    for rig in Rig::both_lavapipes() {
        let listed = rig.capture("--checksums", "programs list-tools").exits(0).stdout;
        assert_eq!(listed, format!("\"vktape\" \"{OWN}\" TRACING\n").repeat(2));
        replays(&rig, "--validate");
    }
}

#[test]
fn it_works_above_and_below_the_validation_layer() {
    for order in [[OWN, VALIDATION], [VALIDATION, OWN]] {
        for rig in Rig::both_lavapipes() {
            let rig = rig.display().env("VK_INSTANCE_LAYERS", order.join(":"));
            let capture = |flags, line: &str| {
                let job = rig.job(&format!("vktape capture --checksums {flags} -o trace -- {line}"));
                let finished = job.env("VK_LOADER_DEBUG", "layer").run().exits(0);
                let stack = finished.stderr.split_once("layer callstack setup to").unwrap().1;
                assert!(stack.find(order[0]).unwrap() < stack.find(order[1]).unwrap(), "{stack}");
                rig.job("vktape replay trace --verify").env("VK_INSTANCE_LAYERS", "").run().exits(0);
                finished
            };
            capture("", "programs use-buffer-wrongly").says("VUID-VkBufferCreateInfo");
            for (flags, line) in [
                ("", "vkcube --c 5"),
                ("--frames 3-4 --breadcrumbs", "vkcube --c 5"),
                ("", "programs split-addresses"),
                ("", "programs share-a-page"),
            ] {
                let finished = capture(flags, line);
                // Older vkcubes use a present's semaphore again too soon.
                let is_ours =
                    |line: &&str| line.contains("Validation Error") && !line.contains("pSignalSemaphores-00067");
                assert_eq!(finished.stdout.lines().chain(finished.stderr.lines()).find(is_ours), None, "{finished}");
            }
        }
    }
}

#[test]
fn a_replay_is_captured_by_vktape() {
    for rig in Rig::both_lavapipes() {
        for program in ["upload", "wait-before-signal", "split-addresses"] {
            captures(&rig, program);
            std::fs::rename(rig.path("trace"), rig.path("first")).unwrap();
            rig.capture("--checksums", "vktape replay first --verify --threads 4").exits(0);
            rig.replays_picture("--verify --threads 4");
        }
    }
}

#[test]
fn a_replay_in_a_window_is_captured_by_vktape_and_by_gfxreconstruct() {
    let rig = Rig::lavapipe().display();
    let shown = |job| {
        rig.tapped(job).run().exits(0);
        Picture::tapped(&rig.path("tap"))
    };
    let own = shown(rig.job("vktape capture -o first -- vkcube --c 12"));
    rig.capture("--checksums", "vktape replay first").exits(0);
    Picture::assert_same_frames(&own, &shown(rig.job("vktape replay trace --verify")));

    if rig.job("sh -c").arg("command -v gfxrecon-replay").run().status != 0 {
        return vktape_tests::missing("gfxreconstruct");
    }
    let job = rig.job("vktape replay first").env("VK_INSTANCE_LAYERS", "VK_LAYER_LUNARG_gfxreconstruct");
    job.env("GFXRECON_CAPTURE_FILE", "peer.gfxr").env("GFXRECON_CAPTURE_FILE_TIMESTAMP", "false").run().exits(0);
    Picture::assert_same_frames(&own, &shown(rig.job("gfxrecon-replay peer.gfxr")));
}

#[test]
fn a_replay_does_not_capture_itself_by_accident() {
    let rig = Rig::lavapipe();
    captures(&rig, "upload");
    rig.run("vktape install").exits(0);
    let rig = rig.env("VKTAPE_CAPTURE", "1").env("VK_INSTANCE_LAYERS", OWN).env("VKTAPE_FILE", "again");
    rig.run("vktape replay trace").exits(0);
    assert!(!rig.path("again").exists());
}
