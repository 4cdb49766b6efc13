//! Joins the results of two neighbouring pieces of work.

use indexmap::IndexMap;
use indexmap::map::Entry;
use std::hash::{BuildHasher, Hash};

/// A result that threads can compute in pieces. Numbers add up, lists are appended, and pairs,
/// arrays and maps merge entry by entry.
pub(crate) trait Merge {
    /// Takes in the result of the piece that follows this one.
    fn merge(&mut self, later: Self);
}

macro_rules! sums {
    ($($number:ty),*) => {$(
        impl Merge for $number {
            fn merge(&mut self, later: Self) {
                *self += later;
            }
        }
    )*};
}
sums!(i64, u64, usize, u128, f64);

impl<T> Merge for Vec<T> {
    fn merge(&mut self, later: Self) {
        self.extend(later);
    }
}

impl<T: Merge> Merge for Option<T> {
    fn merge(&mut self, later: Self) {
        match (self.as_mut(), later) {
            (Some(earlier), Some(later)) => earlier.merge(later),
            (None, later) => *self = later,
            (_, None) => {}
        }
    }
}

impl<A: Merge, B: Merge> Merge for (A, B) {
    fn merge(&mut self, later: Self) {
        self.0.merge(later.0);
        self.1.merge(later.1);
    }
}

impl<T: Merge, const N: usize> Merge for [T; N] {
    fn merge(&mut self, later: Self) {
        for (earlier, later) in self.iter_mut().zip(later) {
            earlier.merge(later);
        }
    }
}

/// Keys stay in the order in which they were first met.
impl<K: Hash + Eq, V: Merge, S: BuildHasher> Merge for IndexMap<K, V, S> {
    fn merge(&mut self, later: Self) {
        for (key, value) in later {
            match self.entry(key) {
                Entry::Occupied(mut earlier) => earlier.get_mut().merge(value),
                Entry::Vacant(slot) => {
                    slot.insert(value);
                }
            }
        }
    }
}
