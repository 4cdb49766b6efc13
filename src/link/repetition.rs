//! The stretches of a series that repeat exactly.

use crate::trace::FastIndexMap;
use std::hash::Hash;

/// Each costs one pass over the series.
const MOST_CANDIDATES: usize = 24;

/// `count` equal stretches in a row.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Repetition {
    pub start: usize,
    pub period: usize,
    pub count: usize,
}

impl Repetition {
    pub fn end(self) -> usize {
        self.start + self.period * self.count
    }

    /// Where each stretch begins, and then where the last ends.
    pub fn edges(self) -> impl Iterator<Item = usize> {
        (0..=self.count).map(move |index| self.start + index * self.period)
    }
}

/// Those that cover at least half of the series. An item that occurs once in each stretch gives the period away,
/// so the rarest items are tried first, and the outermost repetition comes first.
pub(crate) fn repetitions<T: Copy + Eq + Hash>(series: &[T]) -> impl Iterator<Item = Repetition> {
    let mut places: FastIndexMap<T, Vec<u32>> = FastIndexMap::default();
    series
        .iter()
        .zip(0..)
        .for_each(|(&item, place)| places.entry(item).or_default().push(place));
    let middle_pair = |places: Vec<u32>| {
        let later = places.len() / 2;
        let earlier = places[later.checked_sub(1)?];
        Some((
            places.len(),
            std::cmp::Reverse((places[later] - earlier) as usize),
            earlier as usize,
        ))
    };
    let mut candidates: Vec<_> = places.into_values().filter_map(middle_pair).collect();
    candidates.sort_unstable();
    candidates.dedup_by_key(|&mut (count, period, _)| (count, period));
    candidates
        .into_iter()
        .take(MOST_CANDIDATES)
        .filter_map(move |(_, period, place)| around(series, place, period.0))
}

fn around<T: Eq>(series: &[T], place: usize, period: usize) -> Option<Repetition> {
    let repeats = |&at: &usize| series[at] == series[at + period];
    let first = (0..=place).rev().take_while(repeats).last()?;
    let end = (place..series.len() - period).take_while(repeats).last()? + period + 1;
    let count = (end - first) / period;
    // After a different beginning, the end of the series says where the stretches divide.
    let start = if first > 0 && end == series.len() {
        end - count * period
    } else {
        first
    };
    (count >= 2 && count * period * 2 >= series.len()).then_some(Repetition {
        start,
        period,
        count,
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn outermost(series: &str) -> Option<(usize, usize, usize)> {
        repetitions(series.as_bytes())
            .next()
            .map(|found| (found.start, found.period, found.count))
    }

    #[test]
    fn the_outermost_repetition_comes_first() {
        assert_eq!(outermost("EabababHEabababHEabababH"), Some((0, 8, 3)));
        assert_eq!(outermost("EabababH"), Some((1, 2, 3)));
        assert_eq!(outermost("xxHEabHEabHEabH"), Some((3, 4, 3)));
    }

    #[test]
    fn a_little_repetition_is_none() {
        assert_eq!(["", "a", "abcdefgababhijklmn"].map(outermost), [None; 3]);
    }
}
