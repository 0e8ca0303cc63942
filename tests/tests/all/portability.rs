//! Replay on a driver that is not the captured one. The fault layer plays that driver, and aborts on a call that
//! breaks its rules.

use vktape_tests::{Finished, Picture, Rig};

const CARD: &str = "other-memory alignment=256 granularity=1024 image-padding=4096 row-padding=32 families=2";

/// Takes the trace and the picture that the program left to another rig.
fn carry(from: &Rig, to: Rig) -> Rig {
    for name in ["trace", "expected.rgb"] {
        _ = std::fs::copy(from.path(name), to.path(name));
    }
    to
}

/// Asserts that the picture and every readback are the captured ones, and gives what the replay said.
#[track_caller]
fn replays_exactly(rig: &Rig, flags: &str) -> Finished {
    let (finished, report) = rig.replay(&format!("{flags} --verify --export-png replayed.png"));
    let finished = finished.exits(0);
    assert!(Picture::of_png(&rig.path("replayed.png")).pixels == std::fs::read(rig.path("expected.rgb")).unwrap());
    assert!(report["checked"]["readbacks"].as_u64() > Some(0));
    assert_eq!(report["validation_errors"], serde_json::json!([]), "{finished}");
    finished
}

fn captured(rig: Rig, program: &str) -> Rig {
    rig.capture("--checksums", &format!("programs {program}")).exits(0);
    rig
}

#[test]
fn nothing_is_adapted_on_the_captured_driver() {
    for rig in Rig::both_lavapipes() {
        let finished = replays_exactly(&captured(rig, "packed"), "");
        assert!(!finished.stderr.contains("adapted"), "{finished}");
    }
}

#[test]
fn resources_that_do_not_fit_move_and_keep_their_bytes_and_aliases() {
    let source = captured(Rig::lavapipe(), "packed");
    for (orders, need) in [
        ("other-memory", "memory type"),
        ("alignment=256", "alignment"),
        ("granularity=1024", "granularity"),
        ("image-padding=4096", "size"),
        ("row-padding=32", "row pitch"),
        (CARD, "alignment"),
    ] {
        let finished = replays_exactly(&carry(&source, Rig::lavapipe().fault(orders)), "");
        assert!(!finished.stderr.contains("inexact"), "{finished}");
        finished.says(&format!("adapted: resources that need another {need} have memory of their own"));
    }
}

#[test]
fn a_trace_from_a_card_replays_on_one_memory_type_and_narrower_rows() {
    let source =
        captured(Rig::lavapipe().fault("other-memory alignment=256 image-padding=4096 row-padding=32"), "packed");
    for rig in Rig::both_lavapipes() {
        replays_exactly(&carry(&source, rig), "").says("adapted: memory type 1 is 0 here").says("row pitch");
    }
}

#[test]
fn aliasing_that_cannot_be_kept_is_said() {
    let source = captured(Rig::lavapipe(), "split-aliases");
    let rig = carry(&source, Rig::lavapipe().fault("alignment=256"));
    replays_exactly(&rig, "").says("the replay may be inexact").says("cannot share its memory");
}

#[test]
fn families_are_chosen_by_what_they_can_do() {
    let source = captured(Rig::lavapipe().fault("families=0"), "all-families");
    let finished = replays_exactly(&carry(&source, Rig::lavapipe().fault("families=1")), "");
    assert!(!finished.stderr.contains("one queue"), "{finished}");
    finished.says("adapted: queue family 0 is 1, 1 is 2, 2 is 0 here");
}

#[test]
fn queues_that_become_one_take_turns_and_change_a_layout_once() {
    let source = captured(Rig::lavapipe().fault("families=0 sleep=3000:vkQueueSubmit"), "all-families");
    let rig = carry(&source, Rig::lavapipe().fault("lone-submits"));
    replays_exactly(&rig, "--threads 4").says("several of the program's queues are one queue here");
    if let Some(rig) = Rig::new_lavapipe() {
        replays_exactly(&carry(&source, rig), "--validate");
    }
}

#[test]
fn what_is_missing_and_unused_is_left_out() {
    replays_exactly(&captured(Rig::lavapipe(), "optional-parts").fault("lean"), "")
        .says("lacks extensions that the trace shows no need of: VK_KHR_push_descriptor\n")
        .says("lacks features that the trace shows no need of: samplerAnisotropy, shaderInt64\n");
}

#[test]
fn what_is_missing_and_used_is_listed_before_the_device_is_made() {
    let rig = captured(Rig::lavapipe(), "optional-parts 1").fault("lean crash:vkCreateDevice");
    let (finished, report) = rig.replay("");
    assert_eq!(report["call"]["call"], "vkCreateDevice");
    finished
        .exits(125)
        .says("VK_KHR_push_descriptor (VK_DESCRIPTOR_SET_LAYOUT_CREATE_PUSH_DESCRIPTOR_BIT, call ")
        .says("samplerAnisotropy (anisotropyEnable, call ")
        .says("shaderInt64 (SPIR-V capability Int64, call ")
        .says("VK_FORMAT_R16G16B16A16_UNORM images for ")
        .says("a minStorageBufferOffsetAlignment of 16: it has 256")
        .says("the captured device addresses (a shader's buffer pointers, call ");
    // The frames before the first use need none of it.
    rig.fault("lean").replay("--quit-after-frame 1").0.exits(0);
}

#[test]
fn addresses_that_are_used_are_kept_where_the_other_driver_can() {
    let rig = captured(Rig::lavapipe(), "optional-parts 1");
    replays_exactly(&rig.fault("image-padding=64"), "").says("adapted");
}

#[test]
fn traces_go_both_ways_between_the_two_lavapipes() {
    for program in ["packed", "all-families"] {
        let (Some(new), Some(other_new)) = (Rig::new_lavapipe(), Rig::new_lavapipe()) else { return };
        replays_exactly(&carry(&captured(Rig::lavapipe(), program), new), "--validate");
        replays_exactly(&carry(&captured(other_new, program), Rig::lavapipe()), "");
    }
}

#[test]
fn vkcube_draws_the_same_frames_on_a_card() {
    let source = Rig::lavapipe().display();
    source.capture("--checksums", "vkcube --c 5").exits(0);
    // Padded rows would change how this layer's linear texture is sampled.
    let rig = carry(&source, Rig::lavapipe().fault(&CARD.replace("row-padding=32", "discrete")));
    let (finished, report) = rig.replay("--verify");
    finished.exits(0).says("adapted: memory type 0 is 2 here").says("adapted: queue family 0 is 2 here");
    assert_eq!(report["checked"]["frames"], 5);
}

/// On lavapipe, vkcube rewrites a frame's uniforms as soon as its present returns. The replay's wait is an empty
/// submit, so failing the fifth shows where it is made.
#[test]
fn a_software_drivers_presents_wait_for_their_frames_on_a_card_too() {
    let source = Rig::lavapipe().display();
    source.capture("", "vkcube --c 5").exits(0);
    let rig = carry(&source, Rig::lavapipe().fault("discrete fail=-4:vkQueueSubmit,submitCount=0,nth=5"));
    rig.replay("--no-narrow").0.exits(3).says("vkQueuePresentKHR: the driver returned VK_ERROR_DEVICE_LOST");
}
