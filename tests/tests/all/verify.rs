//! `--verify` and `--validate` can fail.

use crate::edit::rewrite;
use crate::faithful::captures;
use vktape_format::PacketKind;
use vktape_tests::Rig;

/// Flips one bit of the nth upload, in a colour channel if it is a picture's. An `nth` of 0 changes nothing.
fn change_upload(rig: &Rig, nth: usize) {
    let mut uploads = 0;
    let change = |packet: &vktape_format::Packet, payload: &mut Vec<u8>| {
        if packet.kind == PacketKind::Memory {
            uploads += 1;
            if uploads == nth {
                let second_last = payload.len() - 2;
                payload[second_last] ^= 1;
            }
        }
        true
    };
    rewrite(rig, "trace", change, |_| {});
}

#[track_caller]
fn catches_a_changed_upload(rig: Rig, program: &str, nth: usize, named: &str) {
    captures(&rig, program);
    change_upload(&rig, 0);
    rig.run("vktape replay trace --headless --verify").exits(0);
    change_upload(&rig, nth);
    rig.run("vktape replay trace --headless --verify").exits(1).says(named);
    rig.run("vktape replay trace --headless").exits(0);
}

#[test]
fn a_changed_upload_is_caught_in_a_windowed_program() {
    Rig::both_lavapipes().for_each(|rig| catches_a_changed_upload(rig.display(), "frames", 4, "frame 4"));
}

#[test]
fn a_changed_upload_is_caught_in_a_compute_program() {
    Rig::both_lavapipes().for_each(|rig| catches_a_changed_upload(rig, "read-back", 1, "vkWaitForFences"));
}

#[test]
fn another_result_code_is_caught() {
    let rig = Rig::lavapipe();
    captures(&rig, "upload");
    rig.fault("report=-13:vkEndCommandBuffer,nth=2")
        .run("vktape replay trace --verify")
        .exits(1)
        .says("vkEndCommandBuffer");
}

#[test]
fn a_trace_with_no_submit_does_not_verify() {
    let rig = Rig::lavapipe();
    rig.capture("--checksums", "vulkaninfo --summary").exits(0);
    rig.run("vktape replay trace").exits(0);
    let finished = rig.run("vktape replay trace --verify").says("submit");
    assert_ne!(finished.status, 0, "{finished}");
}

#[test]
fn without_checksums_it_says_how_little_it_checked() {
    let rig = Rig::lavapipe();
    rig.capture("", "programs upload").exits(0);
    let (finished, report) = rig.replay("--verify");
    finished.exits(0).says("--checksums");
    assert!(report["checked"]["readbacks"] == 0 && report["checked"]["results"].as_u64() > Some(0), "{report}");
}

#[test]
fn a_frame_that_is_not_there_is_an_error() {
    let rig = Rig::lavapipe().display();
    captures(&rig, "frames");
    rig.run("vktape replay trace --headless --screenshots 10").exits(0);
    rig.run("vktape replay trace --headless --screenshots 11").exits(2);
}

#[test]
fn validation_finds_the_programs_own_error() {
    for rig in Rig::both_lavapipes() {
        captures(&rig, "use-without-usage");
        let errors = rig.replay("--validate").1["validation_errors"].to_string();
        assert!(errors.contains("VUID-vkCmdFillBuffer-dstBuffer-00029"), "{errors}");
    }
}
