//! Pairs the threads of two traces, and then their calls.

use super::digest::{Entry, Place};

/// How far past a difference two threads are searched for the place where they agree again.
const REACH: usize = 1024;
/// How many entries in a row must agree there.
const AGREEING: usize = 3;

/// A place in each trace, or in the one that has it.
pub type Pair = [Option<Place>; 2];

fn common(a: &[Entry], b: &[Entry]) -> usize {
    a.iter().zip(b).take_while(|(a, b)| a.hash == b.hash).count()
}

/// The fewest entries to pass over on each side.
fn gap(a: &[Entry], b: &[Entry]) -> (usize, usize) {
    let agrees = |&(x, y): &(usize, usize)| {
        let [Some(a), Some(b)] =
            [a.get(x..), b.get(y..)].map(|rest| rest.map(|rest| &rest[..rest.len().min(AGREEING)]))
        else {
            return false;
        };
        a.len() == b.len() && common(a, b) == a.len()
    };
    let mut gaps = (1..=REACH).flat_map(|sum| (0..=sum).map(move |x| (x, sum - x)));
    gaps.find(agrees).unwrap_or((a.len().min(REACH), b.len().min(REACH)))
}

fn differences(mut a: &[Entry], mut b: &[Entry], most: usize) -> Vec<Pair> {
    let mut found = Vec::new();
    while found.len() < most && !(a.is_empty() && b.is_empty()) {
        let same = common(a, b);
        let (x, y) = gap(&a[same..], &b[same..]);
        let ((mut left, rest_a), (mut right, rest_b)) = (a[same..].split_at(x), b[same..].split_at(y));
        while !(left.is_empty() && right.is_empty()) {
            let takes = match (left.first(), right.first()) {
                (Some(one), Some(other)) if one.is_like(other) => [true, true],
                (Some(one), _) if left.len() > right.len() || !right.iter().any(|other| one.is_like(other)) => {
                    [true, false]
                }
                _ => [false, true],
            };
            let pair = [(takes[0], &mut left), (takes[1], &mut right)]
                .map(|(takes, side)| if takes { side.split_off_first() } else { None });
            if pair[0].zip(pair[1]).is_none_or(|(one, other)| one.hash != other.hash) {
                found.push(pair.map(|entry| entry.map(|entry| entry.place)));
            }
        }
        (a, b) = (rest_a, rest_b);
    }
    found
}

/// The first differences, in the order of the traces. Threads start in any order, so each is paired with its equal, or
/// else with the one that begins most like it.
pub fn first_differences<'a>(mut a: Vec<&'a [Entry]>, mut b: Vec<&'a [Entry]>, most: usize) -> Vec<Pair> {
    a.retain(|own| {
        let twin = b.iter().position(|other| other.len() == own.len() && common(own, other) == own.len());
        twin.map(|index| b.remove(index)).is_none()
    });
    let mut found = Vec::new();
    for own in a {
        let likest = (0..b.len()).rev().max_by_key(|&index| common(own, b[index]));
        found.push(differences(own, likest.map_or(&[], |index| b.remove(index)), most));
    }
    found.extend(b.into_iter().map(|other| differences(&[], other, most)));
    // Each thread's own order is kept, since the places of two traces drift apart.
    let mut first = Vec::new();
    let place = |pairs: &Vec<Pair>| pairs.first().and_then(|pair| pair[0].or(pair[1])).map(|place| place ^ 1);
    while first.len() < most
        && let Some(pairs) = found.iter_mut().filter(|pairs| !pairs.is_empty()).min_by_key(|pairs| place(pairs))
    {
        first.push(pairs.remove(0));
    }
    first
}

#[cfg(test)]
mod tests {
    use super::*;

    /// A letter is a command, and its case its arguments.
    fn thread(calls: &str) -> Vec<Entry> {
        let hash = |letter: u8| u64::from(letter) << 16 | u64::from(letter.to_ascii_lowercase());
        (1..).zip(calls.bytes()).map(|(place, letter)| Entry { hash: hash(letter), place }).collect()
    }

    #[test]
    fn an_inserted_call_is_one_difference_and_so_is_a_changed_one() {
        let found = differences(&thread("abcdefghij"), &thread("abxcdefGhi"), 9);
        assert_eq!(found, [[None, Some(3)], [Some(7), Some(8)], [Some(10), None]]);
    }

    #[test]
    fn threads_are_paired_by_what_they_do() {
        let [one, two, changed] = ["abcd", "efgh", "efGh"].map(thread);
        assert!(first_differences(vec![&one, &two], vec![&two, &one], 9).is_empty());
        assert_eq!(first_differences(vec![&one, &two], vec![&changed, &one], 9), [[Some(3), Some(3)]]);
    }
}
