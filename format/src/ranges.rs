//! Sets of frames as users type them: `10`, `10-20`, `10-`, and lists of those.

use std::ops::RangeInclusive;
use std::str::FromStr;

/// A range without an end reaches `u64::MAX`. A parsed set is never empty.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Ranges(pub Vec<RangeInclusive<u64>>);

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum RangeError {
    #[error("expected frames such as 10, 10-20, 10- or 1,5-7")]
    Malformed,
    #[error("frames count from 1")]
    Zero,
    #[error("the range {0}-{1} ends before it starts")]
    Backwards(u64, u64),
}

impl Ranges {
    pub fn contains(&self, frame: u64) -> bool {
        self.0.iter().any(|range| range.contains(&frame))
    }

    pub fn first(&self) -> u64 {
        self.0.iter().map(|range| *range.start()).min().unwrap_or(0)
    }

    pub fn last(&self) -> u64 {
        self.0.iter().map(|range| *range.end()).max().unwrap_or(0)
    }

    /// The same frames in order, with no two ranges that overlap or touch.
    pub fn merged(&self) -> Self {
        let (mut sorted, mut merged) = (self.0.clone(), Vec::<RangeInclusive<u64>>::new());
        sorted.sort_by_key(|range| *range.start());
        for range in sorted {
            let earlier = merged.pop_if(|earlier| earlier.end().saturating_add(1) >= *range.start());
            merged.push(earlier.map_or(range.clone(), |earlier| *earlier.start()..=*earlier.end().max(range.end())));
        }
        Self(merged)
    }

    /// The lowest of the `missing` frames that a range with an end asks for. One without takes what there is.
    pub fn first_among(&self, missing: &[RangeInclusive<u64>]) -> Option<u64> {
        let closed = self.0.iter().filter(|range| *range.end() != u64::MAX);
        let pairs = closed.flat_map(|own| missing.iter().map(move |other| (own, other)));
        let common = pairs.map(|(own, other)| *own.start().max(other.start())..=*own.end().min(other.end()));
        common.filter(|range| !range.is_empty()).map(|range| *range.start()).min()
    }

    /// The highest frame that was written out, and which a trace must therefore have.
    pub fn last_named(&self) -> u64 {
        let named = |range: &RangeInclusive<u64>| if *range.end() == u64::MAX { *range.start() } else { *range.end() };
        self.0.iter().map(named).max().unwrap_or(0)
    }
}

/// The frames from 1 to `last` that are not among these, which are in order.
pub fn all_but(ranges: &[RangeInclusive<u64>], last: u64) -> Vec<RangeInclusive<u64>> {
    let starts = [0].into_iter().chain(ranges.iter().map(|range| *range.end()));
    let ends = ranges.iter().map(|range| range.start().saturating_sub(1)).chain([last]);
    starts.zip(ends).map(|(before, last)| before.saturating_add(1)..=last).filter(|range| !range.is_empty()).collect()
}

impl std::fmt::Display for Ranges {
    fn fmt(&self, out: &mut std::fmt::Formatter) -> std::fmt::Result {
        let text = |range: &RangeInclusive<u64>| match (*range.start(), *range.end()) {
            (first, u64::MAX) => format!("{first}-"),
            (first, last) if first == last => first.to_string(),
            (first, last) => format!("{first}-{last}"),
        };
        out.write_str(&self.0.iter().map(text).collect::<Vec<_>>().join(", "))
    }
}

impl FromStr for Ranges {
    type Err = RangeError;

    fn from_str(text: &str) -> Result<Self, RangeError> {
        let number = |text: &str| match text.parse() {
            Ok(0) => Err(RangeError::Zero),
            parsed => parsed.map_err(|_| RangeError::Malformed),
        };
        let mut ranges = Vec::new();
        for item in text.split(',') {
            let tight = item.split(['-', '–']).map(str::trim).collect::<Vec<_>>().join("-");
            for word in tight.split_whitespace() {
                let (first, last) = word.split_once('-').unwrap_or((word, word));
                let (first, last) = (number(first)?, if last.is_empty() { u64::MAX } else { number(last)? });
                if last < first {
                    return Err(RangeError::Backwards(first, last));
                }
                ranges.push(first..=last);
            }
        }
        if ranges.is_empty() { Err(RangeError::Malformed) } else { Ok(Self(ranges)) }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn frames_are_read_as_people_type_them() {
        assert_eq!("10".parse(), Ok(Ranges(vec![10..=10])));
        assert_eq!("10-".parse(), Ok(Ranges(vec![10..=u64::MAX])));
        assert_eq!(" 1, 5 - 7  9,".parse(), Ok(Ranges(vec![1..=1, 5..=7, 9..=9])));
    }

    #[test]
    fn ranges_that_touch_are_merged() {
        assert_eq!("9-, 3-4, 1, 5, 4, 12".parse::<Ranges>().unwrap().merged().to_string(), "1, 3-5, 9-");
    }

    #[test]
    fn a_bad_range_says_what_is_wrong() {
        assert_eq!("0-3".parse::<Ranges>(), Err(RangeError::Zero));
        assert_eq!("7-5".parse::<Ranges>(), Err(RangeError::Backwards(7, 5)));
        for text in ["", ",", "-4", "1-2-3", "ten"] {
            assert_eq!(text.parse::<Ranges>(), Err(RangeError::Malformed), "{text:?}");
        }
    }
}
