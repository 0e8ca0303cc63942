//! When the flight recorder takes a snapshot, and whether that reads everything or only what has changed.

use std::collections::VecDeque;
use std::time::{Duration, Instant};
use vktape_format::journal::Keeping;

/// Snapshots take no more than one part in this many of the program's time, unless room runs out.
const SHARE: u32 = 25;
/// A guess for before the first snapshot: a millisecond, and a nanosecond for each byte.
const LEAST_COST: Duration = Duration::from_millis(1);
/// A pause can be long for reasons of its own, so the shortest of a few counts.
const PAUSES_KEPT: usize = 4;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Depth {
    Changes,
    Full,
}

/// How things stand at the end of a frame.
#[derive(Clone, Copy)]
pub struct Standing {
    pub frames: u64,
    /// The bytes of calls since the latest snapshot.
    pub call_bytes: u64,
    /// The bytes of contents, and those that may have changed since the latest snapshot.
    pub bytes: u64,
    pub changed: u64,
}

pub struct Pace {
    /// When the latest snapshot ended or the capture began, and the frames by then.
    since: (Instant, u64),
    /// How long the latest ones took, and how many bytes each had to read.
    costs: VecDeque<(Duration, u64)>,
    pub snapshots: u64,
    pub longest_pause: Duration,
}

/// Only what lies before a snapshot can be dropped, so one is needed before the calls fill the file.
fn is_urgent(keeping: &Keeping, call_bytes: u64) -> bool {
    call_bytes >= keeping.max_bytes / 4
}

impl Pace {
    pub fn new() -> Self {
        Self { since: (Instant::now(), 0), costs: VecDeque::new(), snapshots: 0, longest_pause: Duration::ZERO }
    }

    pub fn note_snapshot(&mut self, frames: u64, pause: Duration, bytes: u64) {
        self.since = (Instant::now(), frames);
        self.costs.truncate(PAUSES_KEPT - 1);
        self.costs.push_front((pause, bytes));
        (self.snapshots, self.longest_pause) = (self.snapshots + 1, self.longest_pause.max(pause));
    }

    /// Whether one would let older frames go.
    pub fn has_use_for_one(&self, keeping: &Keeping, frames: u64, call_bytes: u64) -> bool {
        is_urgent(keeping, call_bytes) || keeping.last.is_some_and(|last| frames.saturating_sub(self.since.1) >= last)
    }

    pub fn decide(&self, keeping: &Keeping, standing: Standing, now: Instant) -> Option<Depth> {
        let Standing { frames, call_bytes, bytes, changed } = standing;
        let depth = if self.snapshots == 0 || changed > bytes - bytes / 4 { Depth::Full } else { Depth::Changes };
        let to_read = if depth == Depth::Full { bytes } else { changed };
        let guess = |&(pause, read): &(Duration, u64)| pause + Duration::from_nanos(to_read.saturating_sub(read));
        let cost = self.costs.iter().map(guess).min().unwrap_or(guess(&(LEAST_COST, 0)));
        let is_affordable = now.saturating_duration_since(self.since.0) / SHARE >= cost;
        let is_due =
            (is_affordable || is_urgent(keeping, call_bytes)) && self.has_use_for_one(keeping, frames, call_bytes);
        is_due.then_some(depth)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const MIB: u64 = 1 << 20;
    const KEEPING: Keeping = Keeping { gap: None, last: Some(10), max_bytes: 400 * MIB, drops_oldest: true };

    /// After a snapshot at frame 100 that took 10 ms to read 8 MiB.
    fn decision(frames: u64, call_bytes: u64, changed: u64, elapsed_ms: u64) -> Option<Depth> {
        let mut pace = Pace::new();
        pace.note_snapshot(100, Duration::from_millis(10), 8 * MIB);
        let now = pace.since.0 + Duration::from_millis(elapsed_ms);
        pace.decide(&KEEPING, Standing { frames, call_bytes, bytes: 100 * MIB, changed }, now)
    }

    #[test]
    fn a_snapshot_waits_until_it_is_of_use_and_its_cost_is_earned() {
        assert_eq!(decision(109, MIB, MIB, 9000), None);
        assert_eq!(decision(110, MIB, MIB, 200), None);
        assert_eq!(decision(110, MIB, MIB, 300), Some(Depth::Changes));
        assert_eq!(decision(110, MIB, 90 * MIB, 300), None);
        assert_eq!(decision(110, MIB, 90 * MIB, 9000), Some(Depth::Full));
    }

    #[test]
    fn one_is_taken_at_any_cost_before_the_calls_fill_the_file() {
        assert_eq!(decision(101, 100 * MIB, MIB, 1), Some(Depth::Changes));
    }
}
