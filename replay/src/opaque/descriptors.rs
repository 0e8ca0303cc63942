//! The descriptors whose bytes differ between the capture and the replay, and the search for them.

use foldhash::HashMap;

const WORD: usize = 4;

/// A descriptor up to its last byte that differs. Some programs store the rest apart.
#[derive(PartialEq, Eq)]
struct Pattern {
    captured: Box<[u8]>,
    live: Box<[u8]>,
    /// The bytes that the driver writes. The others hold whatever the program had there.
    is_written: Box<[bool]>,
    /// Where its first word that differs is.
    key_at: usize,
}

pub struct Match {
    pub at: usize,
    pub live: Box<[u8]>,
    /// Whether the bytes could as well be another descriptor, or are too few to be sure of.
    pub is_ambiguous: bool,
}

#[derive(Default)]
pub struct Descriptors {
    /// By the captured value of their first word that differs.
    patterns: HashMap<[u8; WORD], Vec<Pattern>>,
    pub longest: usize,
}

impl Pattern {
    fn matches(&self, bytes: &[u8]) -> bool {
        bytes.len() >= self.captured.len()
            && (0..self.captured.len()).all(|at| !self.is_written[at] || bytes[at] == self.captured[at])
    }
}

impl Descriptors {
    pub fn is_empty(&self) -> bool {
        self.patterns.is_empty()
    }

    /// Takes a descriptor that has come out as it was captured. Says whether its bytes had stood for another.
    pub fn learn_unchanged(&mut self, descriptor: &[u8]) -> bool {
        let mut replaced = false;
        for (index, word) in descriptor.as_chunks::<WORD>().0.iter().enumerate() {
            for old in self.patterns.get_mut(word).into_iter().flatten() {
                if old.key_at == index * WORD && old.matches(descriptor) && old.live != old.captured {
                    (old.live, replaced) = (old.captured.clone(), true);
                }
            }
        }
        replaced
    }

    /// Takes a captured descriptor, and the live one as written over zeros and over ones.
    /// Says whether the captured bytes had stood for another live descriptor until now.
    pub fn learn(&mut self, captured: &[u8], over_zeros: &[u8], over_ones: &[u8]) -> bool {
        let size = captured.len().min(over_zeros.len()).min(over_ones.len()) / WORD * WORD;
        let is_written = |at: usize| over_zeros[at] == over_ones[at];
        let differs = |at: &usize| is_written(*at) && captured[*at] != over_zeros[*at];
        let (Some(first), Some(last)) = ((0..size).find(differs), (0..size).rfind(differs)) else {
            return self.learn_unchanged(captured);
        };
        let (key_at, end) = (first / WORD * WORD, (last + 1).next_multiple_of(2 * WORD).min(size));
        let pattern = Pattern {
            captured: captured[..end].into(),
            live: over_zeros[..end].into(),
            is_written: (0..end).map(is_written).collect(),
            key_at,
        };
        self.longest = self.longest.max(end);
        let alike = self.patterns.entry(captured[key_at..][..WORD].try_into().unwrap_or_default()).or_default();
        let replaced = alike
            .extract_if(.., |old| old.key_at == key_at && old.matches(captured))
            .any(|old| old.live != pattern.live);
        alike.push(pattern);
        replaced
    }

    /// The captured descriptors in `bytes`, which start on a word. No two matches overlap.
    pub fn find(&self, bytes: &[u8]) -> Vec<Match> {
        let (mut found, mut free_from) = (Vec::new(), 0);
        for (index, word) in bytes.as_chunks::<WORD>().0.iter().enumerate() {
            let candidates = self.patterns.get(word).into_iter().flatten().rev();
            let mut matching = candidates.filter_map(|pattern| {
                let at = (index * WORD)
                    .checked_sub(pattern.key_at)
                    .filter(|&at| at >= free_from && pattern.matches(&bytes[at..]))?;
                let live = (0..pattern.live.len())
                    .map(|byte| if pattern.is_written[byte] { pattern.live[byte] } else { bytes[at + byte] });
                Some((at, live.collect::<Box<[u8]>>()))
            });
            if let Some((at, live)) = matching.next() {
                let is_ambiguous = live.len() < 2 * WORD || matching.any(|other| other.0 != at || other.1 != live);
                free_from = at + live.len();
                found.push(Match { at, live, is_ambiguous });
            }
        }
        found
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_descriptor_is_found_by_its_written_bytes_alone() {
        let mut known = Descriptors::default();
        let (captured, zeros, ones) =
            (*b"samejunkcaptured", *b"same\0\0\0\0replayed", *b"same\xff\xff\xff\xffreplayed");
        assert!(!known.learn(&captured, &zeros, &ones));
        let found = known.find(b"....sameJUNKcaptureddiffJUNKcaptured");
        assert_eq!(found.len(), 1);
        assert_eq!((found[0].at, &*found[0].live, found[0].is_ambiguous), (4, &b"sameJUNKreplayed"[..], false));
    }

    #[test]
    fn captured_bytes_that_come_again_stand_for_the_newest_descriptor() {
        let mut known = Descriptors::default();
        known.learn(b"captured", b"earliest", b"earliest");
        assert!(known.learn(b"captured", b"newest!!", b"newest!!"));
        assert_eq!(&*known.find(b"captured")[0].live, b"newest!!");
    }

    #[test]
    fn a_descriptor_that_comes_out_as_captured_is_no_longer_replaced_by_an_older_one() {
        let mut known = Descriptors::default();
        known.learn(b"captured", b"earliest", b"earliest");
        assert!(known.learn(b"captured", b"captured", b"captured"));
        assert_eq!(&*known.find(b"captured")[0].live, b"captured");
    }
}
