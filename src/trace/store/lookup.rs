//! Values by key, as one sorted list: smaller than a hash map, and built on all threads.

use rayon::prelude::*;

/// A map in which a key may have many values. The values of a key are kept sorted.
pub(crate) struct Lookup<K, V>(Vec<(K, V)>);

impl<K, V> Default for Lookup<K, V> {
    fn default() -> Self {
        Self(Vec::new())
    }
}

impl<K: Copy + Ord + Send + Sync, V: Copy + Ord + Send + Sync> Lookup<K, V> {
    pub fn new(mut entries: Vec<(K, V)>) -> Self {
        entries.par_sort_unstable();
        Self(entries)
    }

    /// All pairs, sorted by key and then by value.
    pub fn entries(&self) -> &[(K, V)] {
        &self.0
    }

    /// One slice for each key, with all of its entries.
    pub fn groups(&self) -> impl ParallelIterator<Item = &[(K, V)]> {
        self.0.par_chunk_by(|a, b| a.0 == b.0)
    }

    /// The values of `key`, from the least.
    pub fn all(&self, key: K) -> impl Iterator<Item = V> {
        let rest = &self.0[self.position(key, |_| false)..];
        rest.iter()
            .take_while(move |(other, _)| *other == key)
            .map(|&(_, value)| value)
    }

    /// The least value of `key`.
    pub fn first(&self, key: K) -> Option<V> {
        self.first_unless(key, |_| false)
    }

    /// The greatest value of `key`.
    pub fn last(&self, key: K) -> Option<V> {
        self.last_while(key, |_| true)
    }

    /// The least value of `key` that is above `limit`.
    pub fn first_after(&self, key: K, limit: V) -> Option<V> {
        self.first_unless(key, |value| value <= limit)
    }

    /// The greatest value of `key` that is below `limit`.
    pub fn last_before(&self, key: K, limit: V) -> Option<V> {
        self.last_while(key, |value| value < limit)
    }

    fn first_unless(&self, key: K, is_early: impl Fn(V) -> bool) -> Option<V> {
        self.value_at(self.position(key, is_early), key)
    }

    fn last_while(&self, key: K, is_early: impl Fn(V) -> bool) -> Option<V> {
        self.value_at(self.position(key, is_early).checked_sub(1)?, key)
    }

    /// Where the values of `key` stop being early. The early values must all come first.
    fn position(&self, key: K, is_early: impl Fn(V) -> bool) -> usize {
        self.0
            .partition_point(|&(other, value)| other < key || (other == key && is_early(value)))
    }

    /// The value at `position`, unless it belongs to another key.
    fn value_at(&self, position: usize, key: K) -> Option<V> {
        self.0
            .get(position)
            .filter(|entry| entry.0 == key)
            .map(|entry| entry.1)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_search_stays_within_its_key() {
        let lookup = Lookup::new(vec![('b', 7), ('c', 1), ('b', 3), ('a', 9), ('b', 5)]);
        assert_eq!(
            [lookup.first('b'), lookup.last('b'), lookup.first('d')],
            [Some(3), Some(7), None]
        );
        assert_eq!(
            [lookup.first_after('b', 5), lookup.first_after('b', 7)],
            [Some(7), None]
        );
        assert_eq!(
            [lookup.last_before('b', 5), lookup.last_before('b', 3)],
            [Some(3), None]
        );
    }
}
