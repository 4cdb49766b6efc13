//! A range of ids, and sweeps over it on all threads.

use super::Id;
use crate::parallel::{Merge, concatenated, merged};
use rayon::prelude::*;
use std::marker::PhantomData;
use std::ops::Range;

/// What one thread takes at a time. Unit tests cut even their small traces into many pieces.
const PIECE_LENGTH: usize = if cfg!(test) { 4 } else { 4096 };

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Ids<I> {
    pub start: usize,
    pub end: usize,
    kind: PhantomData<fn() -> I>,
}

impl<I> Default for Ids<I> {
    fn default() -> Self {
        Self {
            start: 0,
            end: 0,
            kind: PhantomData,
        }
    }
}

impl<I: Id> Ids<I> {
    pub fn new(Range { start, end }: Range<usize>) -> Self {
        Self {
            start,
            end,
            kind: PhantomData,
        }
    }

    pub fn below(length: usize) -> Self {
        Self::new(0..length)
    }

    pub fn len(self) -> usize {
        self.end - self.start
    }

    /// How many of these come before `id`.
    pub fn offset(self, id: I) -> usize {
        id.index() - self.start
    }

    pub fn iter(self) -> impl DoubleEndedIterator<Item = I> + ExactSizeIterator + Clone {
        (self.start..self.end).map(I::from_index)
    }

    pub fn par_iter(self) -> impl IndexedParallelIterator<Item = I> + Clone {
        (self.start..self.end)
            .into_par_iter()
            .with_min_len(PIECE_LENGTH)
            .map(I::from_index)
    }

    pub fn split(self, length: usize) -> Vec<Self> {
        (self.start..self.end)
            .step_by(length)
            .map(|start| Self::new(start..self.end.min(start + length)))
            .collect()
    }

    pub fn pieces(self) -> Vec<Self> {
        self.split(PIECE_LENGTH)
    }

    /// Each piece, with the latest `end` of any id before it.
    pub fn pieces_with_reach(self, end: impl Fn(I) -> Option<i64> + Sync) -> Vec<(Self, i64)> {
        let own = |piece: Self| {
            (
                piece,
                piece.iter().filter_map(&end).max().unwrap_or(i64::MIN),
            )
        };
        let mut pieces: Vec<(Self, i64)> = self.pieces().into_par_iter().map(own).collect();
        pieces.iter_mut().fold(i64::MIN, |before, (_, reach)| {
            std::mem::replace(reach, before).max(before)
        });
        pieces
    }

    /// The leading ids for which `is_before` holds, by bisection, and the rest.
    pub fn partition(self, is_before: impl Fn(I) -> bool) -> (Self, Self) {
        let mut low = self.start;
        let mut high = self.end;
        while low < high {
            let middle = low.midpoint(high);
            (low, high) = if is_before(I::from_index(middle)) {
                (middle + 1, high)
            } else {
                (low, middle)
            };
        }
        (Self::new(self.start..low), Self::new(low..self.end))
    }

    pub fn any(self, is_wanted: impl Fn(I) -> bool + Sync) -> bool {
        self.pieces()
            .into_par_iter()
            .any(|piece| piece.iter().any(&is_wanted))
    }

    /// `filter_map`, in order.
    pub fn select<T: Send>(self, pick: impl Fn(I) -> Option<T> + Sync) -> Vec<T> {
        concatenated(&self.pieces(), |piece| {
            piece.iter().filter_map(&pick).collect()
        })
    }

    pub fn fold<A: Merge + Default + Send>(self, add: impl Fn(&mut A, I) + Sync) -> A {
        // Longer pieces, since merging two tables can cost as much as filling one.
        merged(&self.split(4 * PIECE_LENGTH), &|piece: Self| {
            let mut sum = A::default();
            piece.iter().for_each(|id| add(&mut sum, id));
            sum
        })
    }

    pub fn sum<A: Merge + Default + Send>(self, term: impl Fn(I) -> Option<A> + Sync) -> A {
        self.fold(|sum: &mut A, id| term(id).into_iter().for_each(|term| sum.merge(term)))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn sweeps_agree_with_plain_loops() {
        let ids: Ids<u32> = Ids::new(3..103);
        assert_eq!(
            ids.select(|id| (id % 25 == 0).then_some(id)),
            [25, 50, 75, 100]
        );
        assert_eq!(ids.sum(|id| Some(u64::from(id))), (3 + 102) * 50);
        assert_eq!(
            ids.partition(|id| id < 40),
            (Ids::new(3..40), Ids::new(40..103))
        );
        let reach = Ids::<u32>::below(12)
            .pieces_with_reach(|id| Some(if id == 1 { 50 } else { id.into() }));
        assert!(reach.iter().map(|&(_, reach)| reach).eq([i64::MIN, 50, 50]));
    }
}
