//! Quantities in words.

use std::ops::RangeInclusive;

/// `1 call`, `2 calls`.
pub fn count(number: u64, noun: &str) -> String {
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}

pub fn bytes(number: u64) -> String {
    match number {
        ..1_000 => count(number, "byte"),
        1_000..1_000_000 => format!("{:.1} kB", number as f64 / 1e3),
        1_000_000..1_000_000_000 => format!("{:.1} MB", number as f64 / 1e6),
        _ => format!("{:.2} GB", number as f64 / 1e9),
    }
}

pub fn seconds(nanoseconds: u64) -> String {
    format!("{:.3} s", nanoseconds as f64 / 1e9)
}

/// A short time, in the unit that suits it.
pub fn duration(nanoseconds: u64) -> String {
    match nanoseconds {
        ..1_000 => format!("{nanoseconds} ns"),
        1_000..1_000_000 => format!("{:.1} µs", nanoseconds as f64 / 1e3),
        1_000_000..1_000_000_000 => format!("{:.3} ms", nanoseconds as f64 / 1e6),
        _ => seconds(nanoseconds),
    }
}

/// `frame 3`, `frames 3-5, 9` or `frames from 12 on`.
pub fn frames(ranges: &[RangeInclusive<u64>]) -> String {
    let one = |range: &RangeInclusive<u64>| match (*range.start(), *range.end()) {
        (first, u64::MAX) => format!("from {first} on"),
        (first, last) if first == last => first.to_string(),
        (first, last) => format!("{first}-{last}"),
    };
    let noun = if matches!(ranges, [only] if only.start() == only.end()) { "frame" } else { "frames" };
    format!("{noun} {}", ranges.iter().map(one).collect::<Vec<_>>().join(", "))
}

/// A packed Vulkan version, such as `1.3.230`.
pub fn version(packed: u32) -> String {
    format!("{}.{}.{}", packed >> 22 & 0x7f, packed >> 12 & 0x3ff, packed & 0xfff)
}
