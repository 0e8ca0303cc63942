//! A set of offsets, kept as ranges.

use std::collections::BTreeMap;
use std::ops::Range;

/// The ends of ranges by their starts. No two touch.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Intervals(BTreeMap<u64, u64>);

impl Intervals {
    pub const fn new() -> Self {
        Self(BTreeMap::new())
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn iter(&self) -> impl Iterator<Item = Range<u64>> {
        self.0.iter().map(|(&start, &end)| start..end)
    }

    /// The parts that lie in `range`.
    pub fn within(&self, range: Range<u64>) -> impl Iterator<Item = Range<u64>> {
        let first = self.0.range(..=range.start).next_back().map_or(range.start, |(&start, _)| start);
        let parts = self.0.range(first..range.end.max(first));
        parts.map(move |(&start, &end)| start.max(range.start)..end.min(range.end)).filter(|part| !part.is_empty())
    }

    pub fn overlaps(&self, range: Range<u64>) -> bool {
        self.within(range).next().is_some()
    }

    pub fn insert(&mut self, mut range: Range<u64>) {
        if range.is_empty() {
            return;
        }
        while let Some((&start, &end)) = self.0.range(..=range.end).next_back().filter(|(_, end)| **end >= range.start)
        {
            self.0.remove(&start);
            range = range.start.min(start)..range.end.max(end);
        }
        self.0.insert(range.start, range.end);
    }

    pub fn remove(&mut self, range: Range<u64>) {
        if range.is_empty() {
            return;
        }
        while let Some((&start, &end)) = self.0.range(..range.end).next_back().filter(|(_, end)| **end > range.start) {
            self.0.remove(&start);
            self.0.extend([(start, range.start), (range.end, end)].into_iter().filter(|(start, end)| start < end));
        }
    }

    /// Removes the first stretch of this length, and gives its start.
    pub fn take(&mut self, length: u64) -> Option<u64> {
        let start = self.iter().find(|range| range.end - range.start >= length)?.start;
        self.remove(start..start + length);
        Some(start)
    }
}

impl Extend<Range<u64>> for Intervals {
    fn extend<I: IntoIterator<Item = Range<u64>>>(&mut self, ranges: I) {
        ranges.into_iter().for_each(|range| self.insert(range));
    }
}

impl From<Range<u64>> for Intervals {
    fn from(range: Range<u64>) -> Self {
        let mut set = Self::new();
        set.insert(range);
        set
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_agrees_with_a_plain_set_of_offsets() {
        let mut random = fastrand::Rng::with_seed(7);
        let (mut set, mut plain) = (Intervals::new(), [false; 64]);
        for _ in 0..5000 {
            let (range, inserts) = (random.u64(..64)..random.u64(..=64), random.bool());
            if inserts {
                set.insert(range.clone())
            } else {
                set.remove(range.clone())
            }
            range.for_each(|offset| plain[offset as usize] = inserts);
            let window = random.u64(..64)..random.u64(..=64);
            assert!(set.within(window.clone()).flatten().eq(window.filter(|&offset| plain[offset as usize])));
            assert!(set.iter().zip(set.iter().skip(1)).all(|(before, after)| before.end < after.start));
        }
    }
}
