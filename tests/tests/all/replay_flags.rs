//! What `vktape replay` does with its flags, and with files that are bad.

use serde_json::Value;
use vktape_tests::Rig;

/// Each of its submits ends a frame.
fn captured() -> (Rig, u64) {
    let rig = Rig::lavapipe();
    rig.capture("--checksums", "programs upload").exits(0);
    let frames = rig.run("vktape info trace --json").json()["frames"].as_u64().unwrap();
    assert!(frames > 3);
    (rig, frames)
}

#[test]
fn a_measurement_has_the_frames_that_were_asked_for() {
    let (rig, frames) = captured();
    for (flags, first, last) in [("--measurement-frame-range 2-3", 2, 3), ("", 1, frames)] {
        rig.replays_picture(&format!("--verify --measurement-file times.json {flags}"));
        let times: Value = serde_json::from_slice(&std::fs::read(rig.path("times.json")).unwrap()).unwrap();
        assert_eq!((&times["first_frame"], &times["last_frame"]), (&first.into(), &last.into()), "{times}");
        assert_eq!(times["frame_durations_ns"].as_array().unwrap().len() as u64, last - first + 1);
        assert!(times["calls"].as_u64() > Some(0) && times["fps"].as_f64() > Some(0.0), "{times}");
    }
}

#[test]
fn a_replay_stops_where_it_is_told() {
    let (rig, _) = captured();
    assert_eq!(rig.replay("--quit-after-frame 2").1["frames"], 2);
    assert_eq!(rig.replay("--quit-after-call 20").1["calls"], 20);
}

#[test]
fn asking_for_what_is_not_there_is_an_error() {
    let (rig, _) = captured();
    for (flags, words) in [
        ("--quit-after-frame 999", "there is no frame 999"),
        ("--measurement-frame-range 2-999 --measurement-file times.json", "there is no frame 999"),
        ("--quit-after-call 99999", "there is no call 99999"),
        ("--gpu 9", "there is no GPU 9: 0 is llvmpipe"),
        ("--driver missing.json", "cannot read the driver manifest missing.json"),
        ("--export-png trace/below.png", "cannot write trace/below.png"),
        ("--screenshots 5-2", "ends before it starts"),
        ("--threads 0", "--threads"),
    ] {
        rig.run(&format!("vktape replay trace {flags}")).exits(2).says(words);
    }
    assert!(!rig.path("times.json").exists());
    rig.write("none.json", "{}");
    rig.run("vktape replay trace --driver none.json").exits(125).says("no usable Vulkan driver");
}

#[test]
fn a_file_that_is_no_trace_gets_one_line() {
    let rig = Rig::null();
    rig.write("empty", "");
    rig.write("text", "not a trace");
    for name in ["missing", "empty", "text"] {
        let finished = rig.run(&format!("vktape replay {name}")).exits(2).says(&format!("vktape: {name}: "));
        assert_eq!(finished.stderr.lines().count(), 1, "{finished}");
    }
}

/// `VKTAPE_TEST_FULL` tries every length and every byte.
#[test]
fn a_trace_that_is_cut_or_has_a_byte_changed_never_replays_as_good() {
    let rig = Rig::null();
    rig.capture("--compression zstd", "programs instance-only").exits(0);
    rig.run("vktape replay trace").exits(0);
    let (whole, mut random) = (std::fs::read(rig.path("trace")).unwrap(), fastrand::Rng::with_seed(9));
    let step = if std::env::var_os("VKTAPE_TEST_FULL").is_some() { 1 } else { whole.len() / 60 };
    for at in (0..40).step_by(step.min(4)).chain((40..whole.len()).step_by(step)) {
        let mut changed = whole.clone();
        changed[at] ^= random.u8(1..);
        for bytes in [&whole[..at], &changed] {
            rig.write("bad", bytes);
            rig.run("vktape replay bad").exits(2);
        }
    }
}

#[test]
fn a_frame_whose_work_has_not_been_released_is_not_given_an_earlier_frames_screenshot() {
    let rig = Rig::lavapipe();
    rig.capture("", "programs released-late 4").exits(0);
    rig.run("vktape replay trace --screenshots 4").exits(2).says("still waits for a later call");
    assert!(!rig.path("frame-4.png").exists());
}
