//! A range of ids, and sweeps over it on all threads.
//!
//! A sweep cuts the range into pieces of a fixed length, gives each piece to a thread, and joins
//! the results in the order of the pieces. The number of threads therefore changes no result.
//! With `ids = Ids::<u32>::below(6)`:
//!
//! ```text
//! ids.select(|id| id.checked_sub(3))        gives [0, 1, 2]
//! ids.sum(|id| Some(u64::from(id)))         gives 15
//! ids.fold(|counts: &mut [u64; 2], id| counts[id as usize % 2] += 1)     gives [3, 3]
//! ids.partition(|id| id < 4)                gives the ids 0..4 and 4..6
//! ids.split(4)                              gives the ids 0..4 and 4..6
//! ```

use super::Id;
use crate::parallel::{Merge, concatenated, for_each_index, mapped, merged};
use rayon::prelude::*;
use std::marker::PhantomData;
use std::ops::Range;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

/// What one thread takes at a time. Unit tests cut even their small traces into many pieces.
const PIECE_LENGTH: usize = if cfg!(test) { 4 } else { 4096 };

/// The consecutive ids of type `I` whose indices lie in `start..end`.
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

    /// The ids of a table with `length` rows.
    pub fn below(length: usize) -> Self {
        Self::new(0..length)
    }

    pub fn len(self) -> usize {
        self.end - self.start
    }

    /// The position of `id` within this range.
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

    /// Cuts the range into ranges of `length` ids. The last may be shorter.
    pub fn split(self, length: usize) -> Vec<Self> {
        (self.start..self.end)
            .step_by(length)
            .map(|start| Self::new(start..self.end.min(start + length)))
            .collect()
    }

    /// Cuts the range into the pieces that threads take. Use it for a sweep that keeps state from
    /// one id to the next, and join the results with `concatenated` or `Packed::from_pieces`.
    pub fn pieces(self) -> Vec<Self> {
        self.split(PIECE_LENGTH)
    }

    /// Each piece with its reach: the latest `end` of any id in an earlier piece, or `i64::MIN`.
    /// A thread can so tell how much of its piece's time is already covered.
    pub fn pieces_with_reach(self, end: impl Fn(I) -> Option<i64> + Sync) -> Vec<(Self, i64)> {
        let pieces = self.pieces();
        let latest_ends = mapped(&pieces, &|piece| piece.iter().filter_map(&end).max());
        let mut reach = i64::MIN;
        let mut with_reach = Vec::with_capacity(pieces.len());
        for (piece, latest_end) in pieces.into_iter().zip(latest_ends) {
            with_reach.push((piece, reach));
            reach = reach.max(latest_end.unwrap_or(i64::MIN));
        }
        with_reach
    }

    /// The leading ids for which `is_before` holds, and the rest. It bisects, so `is_before` must
    /// hold for no id after one for which it fails.
    pub fn partition(self, is_before: impl Fn(I) -> bool) -> (Self, Self) {
        let mut low = self.start;
        let mut high = self.end;
        while low < high {
            let middle = low.midpoint(high);
            if is_before(I::from_index(middle)) {
                low = middle + 1;
            } else {
                high = middle;
            }
        }
        (Self::new(self.start..low), Self::new(low..self.end))
    }

    /// Whether any id is wanted. The search runs on all threads.
    pub fn any(self, is_wanted: impl Fn(I) -> bool + Sync) -> bool {
        let is_found = AtomicBool::new(false);
        let pieces = self.pieces();
        for_each_index(pieces.len(), &|index| {
            if !is_found.load(Relaxed) && pieces[index].iter().any(&is_wanted) {
                is_found.store(true, Relaxed);
            }
        });
        is_found.into_inner()
    }

    /// Visits every id, on all threads.
    pub fn for_each(self, visit: impl Fn(I) + Sync) {
        let pieces = self.pieces();
        for_each_index(pieces.len(), &|index| pieces[index].iter().for_each(&visit));
    }

    /// A `filter_map` on all threads: the values that `pick` gives, in the order of their ids.
    pub fn select<T: Send>(self, pick: impl Fn(I) -> Option<T> + Sync) -> Vec<T> {
        concatenated(&self.pieces(), |piece| {
            piece.iter().filter_map(&pick).collect()
        })
    }

    /// Accumulates on all threads. Each piece starts from `A::default()` and calls `add` for its
    /// ids in order; [`Merge`] then joins the pieces' results.
    pub fn fold<A: Merge + Default + Send>(self, add: impl Fn(&mut A, I) + Sync) -> A {
        // Longer pieces, since merging two tables can cost as much as filling one.
        merged(&self.split(4 * PIECE_LENGTH), &|piece: Self| {
            let mut sum = A::default();
            for id in piece.iter() {
                add(&mut sum, id);
            }
            sum
        })
    }

    /// Adds up the terms on all threads, and skips each `None`. Adding means [`Merge`], so a term
    /// may also be a pair or an array of numbers.
    pub fn sum<A: Merge + Default + Send>(self, term: impl Fn(I) -> Option<A> + Sync) -> A {
        self.fold(|sum: &mut A, id| {
            if let Some(term) = term(id) {
                sum.merge(term);
            }
        })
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
