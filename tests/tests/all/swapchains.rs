//! Swapchains that differ between capture and replay, and windows that change.

use crate::faithful::{captures, replays};
use vktape_tests::{Picture, Rig};

fn rigs() -> impl Iterator<Item = Rig> {
    Rig::both_lavapipes().map(Rig::display)
}

/// The X server gets the same frames from a replay as from the program.
#[track_caller]
fn shows_the_same_frames(rig: Rig, program: &str, at_capture: &str, at_replay: &str) {
    let rig = rig.fault(at_capture);
    rig.tapped(rig.job(&format!("vktape capture --checksums -o trace -- programs {program}"))).run().exits(0);
    let (own, rig) = (Picture::tapped(&rig.path("tap")), rig.fault(at_replay));
    rig.tapped(rig.job("vktape replay trace --verify")).run().exits(0);
    Picture::assert_same_frames(&own, &Picture::tapped(&rig.path("tap")));
}

hold!(rigs() => frames, resize, two_windows, acquire_before_listing, hold_two_images);

/// The specification forbids it, so it is not validated, but programs do it.
#[test]
fn present_before_signal() {
    for rig in rigs() {
        captures(&rig, "present-before-signal");
        replays(&rig, "");
        rig.replays_picture("--threads 1");
    }
}

#[test]
fn windows_show_what_the_program_showed() {
    for program in ["frames", "hold-two-images"] {
        rigs().for_each(|rig| shows_the_same_frames(rig, program, "", ""));
    }
}

#[test]
fn a_replay_in_a_window_is_valid() {
    for rig in rigs() {
        captures(&rig, "resize");
        assert_eq!(rig.replays_picture("--validate")["validation_errors"], serde_json::json!([]));
    }
}

#[test]
fn images_differ_in_order_or_number() {
    for difference in ["reverse-images", "more-images=3"] {
        shows_the_same_frames(Rig::lavapipe().display(), "frames", difference, "");
        shows_the_same_frames(Rig::lavapipe().display(), "frames", "", difference);
    }
}

#[test]
fn a_swapchain_is_out_of_date_or_suboptimal_on_one_side_only() {
    let orders = [
        "fail=-1000001004:vkAcquireNextImageKHR,nth=4",
        "report=-1000001004:vkQueuePresentKHR,nth=4",
        "report=1000001003:vkQueuePresentKHR,nth=4",
    ];
    for order in orders {
        for (at_capture, at_replay) in [(order, ""), ("", order)] {
            let rig = Rig::lavapipe().display().fault(at_capture);
            captures(&rig, "frames");
            assert_eq!(rig.fault(at_replay).replays_picture("--verify")["frames"], 10, "{at_capture}/{at_replay}");
        }
    }
}
