//! `info` and `dump` say what a trace leaves out, and print its notes in words.

use super::forged::{DEVICE, Forge, QUEUES};
use super::packets;
use serde_json::json;
use vktape_format::file::packet::Tag;
use vktape_format::note::Note;
use vktape_format::snapshot::{Reason, Restore};
use vktape_tests::Rig;

/// Holds frames 1, 10 and 11. Frame 11 has a mark.
pub fn with_gaps(rig: &Rig, mark: &str) {
    let mut forge = Forge::new(rig);
    let present = |forge: &mut Forge| forge.call("vkQueuePresentKHR", json!({ "queue": QUEUES[0] }));
    present(&mut forge);
    forge.packet(Tag::CUT, &Note::Gap { reason: Reason::Paused }.to_bytes());
    forge.packet(Tag::CUT, &Note::Snapshot { frames: 9, calls: 500, reason: Reason::Paused }.to_bytes());
    forge.make("vkCreateDevice", json!({}), json!({ "pDevice": DEVICE }));
    forge.make("vkCreateFence", json!({}), json!({ "pFence": 0xf0 }));
    forge.note(Note::Restore { device: DEVICE, what: Restore::Fence { fence: 0xf0, is_signalled: true } });
    forge.note(Note::SnapshotEnd { pause_ns: 2_500_000 });
    present(&mut forge);
    forge.note(Note::Mark { text: mark.into(), offset_ns: 1_250_000 });
    present(&mut forge);
    forge.packet(Tag::CUT, &Note::Gap { reason: Reason::Full }.to_bytes());
    forge.exit();
}

#[test]
fn info_says_which_frames_a_trace_holds_and_why_it_dropped_the_others() {
    let rig = Rig::null();
    with_gaps(&rig, "");
    let rows = "\
Frames       3 (frames 1, 10-11)
Dropped      frames 2-9: capture was paused
             frames from 12 on: the trace was full
";
    let info = rig.run("vktape info trace --json").exits(0).json();
    rig.run("vktape info trace").exits(0).says(rows);
    assert_eq!(info["held_frames"], json!([{ "first": 1, "last": 1 }, { "first": 10, "last": 11 }]));
    let paused = json!({ "first": 2, "last": 9, "reason": "paused", "text": "capture was paused" });
    let full = json!({ "first": 12, "last": null, "reason": "full", "text": "the trace was full" });
    assert_eq!(info["dropped"], json!([paused, full]));
}

#[test]
fn dump_shows_gaps_snapshots_and_marks() {
    let rig = Rig::null();
    with_gaps(&rig, "door\nopens");
    let text = rig.run("vktape dump trace").exits(0).stdout;
    let expected = [
        "--- frame 1",
        "--- gap from frame 2: capture was paused",
        "--- frame 10",
        "--- snapshot of the objects after the program's 9 frames and 500 calls; before it: capture was paused",
        "        t1 note: restore VkFence#5 as signalled",
        "--- end of the snapshot, which took 2.500 ms",
        "--- frame 11",
        r#"--- mark "door\nopens", 1.250 ms into frame 11"#,
        "--- gap from frame 12: the trace was full",
    ];
    assert_eq!(text.lines().filter(|line| !line.contains(" t1 vk")).collect::<Vec<_>>(), expected);
    let mark = json!({ "Mark": { "text": "door\nopens", "offset_ns": 1_250_000 } });
    assert_eq!(packets(&rig, "--frames 11")[0]["note"], mark);
}

#[test]
fn dump_refuses_frames_that_were_dropped() {
    let rig = Rig::null();
    with_gaps(&rig, "");
    rig.run("vktape dump trace --frames 3-5").exits(2).says("there is no frame 3; the trace leaves out frames 2-9");
    rig.run("vktape dump trace --frames 12").exits(2).says("the trace leaves out frames from 12 on");
    rig.run("vktape dump trace --frames 3-10").exits(0).says("--- frame 10");
}
