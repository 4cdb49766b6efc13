//! Sorts ids by time.

use super::{Id, Packed};
use rayon::prelude::*;

/// Sorts by its fields, in their order.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Timed<I> {
    pub group: u32,
    pub time: i64,
    pub id: I,
}

impl<I> Timed<I> {
    pub fn new(time: i64, id: I) -> Self {
        Self { group: 0, time, id }
    }
}

/// `settle` reorders the entries of one group and time, which come in the order of their ids.
pub(crate) fn in_order<Place: Id, I: Id>(
    mut entries: Vec<Timed<I>>,
    settle: impl Fn(&mut [Timed<I>]) + Sync,
) -> Packed<Place, I> {
    entries.par_sort_unstable();
    let ties = entries.par_chunk_by_mut(|a, b| (a.group, a.time) == (b.group, b.time));
    ties.filter(|tied| tied.len() > 1).for_each(&settle);
    Packed::from_fn(entries.len(), |place: Place| entries[place.index()].id)
}
