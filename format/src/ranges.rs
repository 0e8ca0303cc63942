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

    /// The highest frame that was written out, and which a trace must therefore have.
    pub fn last_named(&self) -> u64 {
        let named = |range: &RangeInclusive<u64>| if *range.end() == u64::MAX { *range.start() } else { *range.end() };
        self.0.iter().map(named).max().unwrap_or(0)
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
    fn a_bad_range_says_what_is_wrong() {
        assert_eq!("0-3".parse::<Ranges>(), Err(RangeError::Zero));
        assert_eq!("7-5".parse::<Ranges>(), Err(RangeError::Backwards(7, 5)));
        for text in ["", ",", "-4", "1-2-3", "ten"] {
            assert_eq!(text.parse::<Ranges>(), Err(RangeError::Malformed), "{text:?}");
        }
    }
}
