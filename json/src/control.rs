//! What `vktape control` says of a running capture.

use crate::{printable, words};
use std::ops::RangeInclusive;
use vktape_format::control::Status;
use vktape_format::ranges::Ranges;

/// One line on whether frames are being kept.
pub fn activity(status: &Status) -> String {
    match (status.gap, status.is_pending) {
        (None, false) => "keeping frames".into(),
        (None, true) => format!("keeping frames until the end of frame {}", status.frames + 1),
        (Some(_), true) => format!("will keep the frames after frame {}", status.frames + 1),
        (Some(reason), false) => format!("not keeping frames: {}", reason.text()),
    }
}

pub fn text(pid: u32, status: &Status) -> String {
    let frames = |ranges: Vec<_>| if ranges.is_empty() { "none".into() } else { Ranges(ranges).to_string() };
    let pause = match status.snapshots {
        0 => String::new(),
        _ => format!("; the longest paused the program for {}", words::seconds(status.longest_pause_ns)),
    };
    let rows = [
        ("process", pid.to_string()),
        ("trace", printable(String::from_utf8_lossy(&status.file).into_owned()).to_string()),
        ("state", activity(status)),
        ("frames", status.frames.to_string()),
        ("calls", status.calls.to_string()),
        ("size", words::bytes(status.file_bytes)),
        ("kept", frames(status.kept.clone())),
        ("dropped", frames(status.dropped())),
        ("snapshots", format!("{}{pause}", status.snapshots)),
    ];
    rows.map(|(name, value)| format!("{name:<10} {value}\n")).concat()
}

pub fn json(pid: u32, status: &Status) -> String {
    let pairs = |ranges: &[RangeInclusive<u64>]| Vec::from_iter(ranges.iter().map(|own| [*own.start(), *own.end()]));
    let value = serde_json::json!({
        "pid": pid,
        "file": String::from_utf8_lossy(&status.file),
        "keeping": status.gap.is_none(),
        "pending": status.is_pending,
        "frames": status.frames,
        "calls": status.calls,
        "bytes": status.file_bytes,
        "kept": pairs(&status.kept),
        "dropped": pairs(&status.dropped()),
        "snapshots": status.snapshots,
        "longest_pause_ns": status.longest_pause_ns,
    });
    format!("{value}\n")
}
