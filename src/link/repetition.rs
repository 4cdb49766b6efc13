//! Finds where a series repeats exactly, as kernels do from step to step and from layer to layer.
//!
//! Trying every period would take quadratic time. But an item that occurs once in each repeat gives
//! the period away: it is the distance between two occurrences of that item. So the rarest items
//! are tried first, and the outermost repetition is found first.
//!
//! ```text
//! E a b a b a b H  E a b a b a b H  E a b a b a b H
//! ```
//!
//! Here `E` occurs 3 times, 8 places apart, and `a` occurs 9 times. The period 8 is tried first,
//! and gives 3 repeats. Within one repeat, `a` gives 3 repeats of period 2.

use crate::trace::FastIndexMap;
use std::cmp::Reverse;
use std::hash::Hash;

/// Each candidate costs one pass over the series, so only this many are tried.
const MAX_CANDIDATES: usize = 24;

/// A part of a series that consists of `count` equal repeats in a row.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Repetition {
    /// The index at which the first repeat begins.
    pub start: usize,
    /// The number of items in one repeat.
    pub period: usize,
    pub count: usize,
}

impl Repetition {
    /// The index just after the last repeat.
    pub fn end(self) -> usize {
        self.start + self.period * self.count
    }

    /// The index at which each repeat begins, and then the one at which the last ends.
    pub fn edges(self) -> impl Iterator<Item = usize> {
        (0..=self.count).map(move |repeat| self.start + repeat * self.period)
    }

    /// The items of the first repeat.
    pub(super) fn first_repeat<T>(self, series: &[T]) -> &[T] {
        &series[self.start..self.start + self.period]
    }
}

/// A guess at a period, from two consecutive occurrences of one item.
struct Candidate {
    /// How often the item occurs in the whole series.
    occurrences: usize,
    /// The index of the earlier of the two occurrences.
    index: usize,
    /// The distance to the later one.
    period: usize,
}

impl Candidate {
    /// Takes the middle two of an item's occurrences, since the ends of a series are the likeliest
    /// to be irregular. An item that occurs only once gives no candidate.
    fn from_occurrences(indices: &[u32]) -> Option<Self> {
        if indices.len() < 2 {
            return None;
        }
        let middle = indices.len() / 2;
        let earlier = indices[middle - 1] as usize;
        let later = indices[middle] as usize;
        Some(Self {
            occurrences: indices.len(),
            index: earlier,
            period: later - earlier,
        })
    }
}

/// The repetitions that cover at least half of the series, outermost first. Each is worked out only
/// when the iterator gets to it.
pub(crate) fn repetitions<T: Copy + Eq + Hash>(series: &[T]) -> impl Iterator<Item = Repetition> {
    candidates(series)
        .into_iter()
        .take(MAX_CANDIDATES)
        .filter_map(move |candidate| repetition_around(series, &candidate))
}

/// The distinct guesses at a period: those of the rarest items first, and of them the longest.
fn candidates<T: Copy + Eq + Hash>(series: &[T]) -> Vec<Candidate> {
    let mut indices_by_item: FastIndexMap<T, Vec<u32>> = FastIndexMap::default();
    for (&item, index) in series.iter().zip(0..) {
        indices_by_item.entry(item).or_default().push(index);
    }
    let mut candidates: Vec<Candidate> = indices_by_item
        .into_values()
        .filter_map(|indices| Candidate::from_occurrences(&indices))
        .collect();
    candidates
        .sort_unstable_by_key(|guess| (guess.occurrences, Reverse(guess.period), guess.index));
    candidates.dedup_by_key(|guess| (guess.occurrences, guess.period));
    candidates
}

/// Extends a candidate in both directions, for as long as each item equals the one a period later.
/// The result is `None` unless at least two repeats cover at least half of the series.
fn repetition_around<T: Eq>(series: &[T], candidate: &Candidate) -> Option<Repetition> {
    let period = candidate.period;
    let mut first = candidate.index;
    while first > 0 && series[first - 1] == series[first - 1 + period] {
        first -= 1;
    }
    let mut end = candidate.index + period + 1;
    while end < series.len() && series[end] == series[end - period] {
        end += 1;
    }

    let count = (end - first) / period;
    let covered = count * period;
    if count < 2 || covered * 2 < series.len() {
        return None;
    }
    // If the series begins differently but repeats up to its end, the end shows where the repeats
    // divide, and the incomplete repeat is the first one.
    let start = if first > 0 && end == series.len() {
        end - covered
    } else {
        first
    };
    Some(Repetition {
        start,
        period,
        count,
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn outermost(series: &str) -> Option<Repetition> {
        repetitions(series.as_bytes()).next()
    }

    fn repetition(start: usize, period: usize, count: usize) -> Option<Repetition> {
        Some(Repetition {
            start,
            period,
            count,
        })
    }

    #[test]
    fn the_outermost_repetition_comes_first() {
        assert_eq!(outermost("EabababHEabababHEabababH"), repetition(0, 8, 3));
        assert_eq!(outermost("EabababH"), repetition(1, 2, 3));
    }

    #[test]
    fn after_a_different_beginning_the_repeats_are_counted_from_the_end() {
        assert_eq!(outermost("xxHEabHEabHEabH"), repetition(3, 4, 3));
    }

    #[test]
    fn a_repetition_must_cover_half_of_the_series() {
        assert_eq!(["", "a", "abcdefgababhijklmn"].map(outermost), [None; 3]);
    }
}
