//! Traces that start mid-run: ranges, `trim`, `control`, the flight recorder and `--loop`.

mod control;
mod ranges;
mod recorder;

use serde_json::Value;
use std::collections::BTreeMap;
use std::ops::RangeInclusive;
use vktape_format::Reader;
use vktape_tests::{Picture, Rig};

type Frames = BTreeMap<u64, Picture>;

/// The frames that a trace holds.
fn held(rig: &Rig, trace: &str) -> Vec<RangeInclusive<u64>> {
    let mut reader = Reader::open(&rig.path(trace)).unwrap();
    while reader.next_packet().unwrap().is_some() {}
    reader.held_frames()
}

fn size(rig: &Rig, trace: &str) -> u64 {
    std::fs::metadata(rig.path(trace)).unwrap().len()
}

/// Replays a trace with every checksum right, and gives its report and the pictures of these frames.
#[track_caller]
fn replayed(rig: &Rig, trace: &str, frames: &str, flags: &str) -> (Value, Frames) {
    let line = format!("vktape replay {trace} --headless --verify --report report.json --screenshot-dir shots {flags}");
    rig.job(&line).arg("--screenshots").arg(frames).run().exits(0);
    let picture = |path: std::path::PathBuf| {
        (path.file_stem().unwrap().to_str().unwrap()["frame-".len()..].parse().unwrap(), Picture::of_png(&path))
    };
    let pictures = std::fs::read_dir(rig.path("shots")).unwrap().map(|entry| picture(entry.unwrap().path())).collect();
    std::fs::remove_dir_all(rig.path("shots")).unwrap();
    (serde_json::from_slice(&std::fs::read(rig.path("report.json")).unwrap()).unwrap(), pictures)
}

/// The pictures of the whole run, which must differ from frame to frame for a wrong start to show.
#[track_caller]
fn whole_run(rig: &Rig, program: &str, frames: &str) -> Frames {
    rig.run(&format!("vktape capture --checksums -o whole -- {program}")).exits(0);
    let pictures = replayed(rig, "whole", frames, "").1;
    assert!(pictures.values().zip(pictures.values().skip(1)).all(|(one, next)| one != next), "{pictures:?}");
    pictures
}
