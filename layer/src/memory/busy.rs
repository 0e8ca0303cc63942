//! Finds the stretches of shadow pages that the program fills again and again, such as a mesh that it animates.
//!
//! A write fault costs as much as several needless comparisons of its page, so these are better left unprotected.

use std::collections::VecDeque;
use std::ops::Range;
use vktape_driver::Intervals;

/// Shorter stretches are not worth a system call.
pub const BUSY_FROM: usize = 32 << 10;
/// How many scans may lie between two writes of a busy stretch.
const SCANS: usize = 4;

/// For each of the latest scans: what was written, and the part of that which had been written shortly before.
#[derive(Default)]
pub struct Busy(VecDeque<[Intervals; 2]>);

impl Busy {
    /// Takes the long stretches in which one scan has found changes, and gives all that are busy now.
    pub fn after_scan(&mut self, changed: impl Iterator<Item = Range<usize>>) -> Vec<Range<usize>> {
        let [mut written, mut again] = [Intervals::new(), Intervals::new()];
        written.extend(changed.map(|range| range.start as u64..range.end as u64));
        for [earlier, _] in &self.0 {
            again.extend(written.iter().flat_map(|range| earlier.within(range)));
        }
        self.0.truncate(SCANS - 1);
        self.0.push_front([written, again]);
        let busy = self.0.iter().flat_map(|[_, again]| again.iter());
        busy.map(|range| range.start as usize..range.end as usize).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_stretch_is_busy_from_its_second_write_until_it_has_been_left_alone() {
        let mut busy = Busy::default();
        let mut scan = |changed: Option<Range<usize>>| busy.after_scan(changed.into_iter()).pop();
        assert_eq!([scan(Some(0..50)), scan(None)], [None, None]);
        assert_eq!(scan(Some(20..90)), Some(20..50));
        assert!((1..SCANS).all(|_| scan(None) == Some(20..50)));
        assert_eq!([scan(None), scan(Some(20..90))], [None, None]);
    }
}
