//! A cache for each thread, in front of something that they share.

use super::lock;
use rustc_hash::FxHashMap;
use std::hash::Hash;
use std::sync::Mutex;

/// Dynamic shapes make new keys without end, and every thread would keep them all.
const MAX_ENTRIES: usize = 1 << 13;

/// One thread's cache. The alignment keeps it off the cache lines of the other threads.
#[repr(align(128))]
struct Slot<K, V>(Mutex<FxHashMap<K, V>>);

/// Remembers the results of a function for each thread, so that threads do not wait for one lock.
pub(crate) struct Memo<K, V>(Vec<Slot<K, V>>);

impl<K: Hash + Eq, V: Clone> Memo<K, V> {
    pub fn new() -> Self {
        Self(
            (0..rayon::current_num_threads())
                .map(|_| Slot(Mutex::default()))
                .collect(),
        )
    }

    /// The value of `key`, which `make` computes unless this thread has it cached.
    /// `make` runs under this thread's lock, so it must start no parallel work.
    pub fn get(&self, key: K, make: impl FnOnce(&K) -> V) -> V {
        let thread = rayon::current_thread_index().unwrap_or(0);
        let Slot(cache) = &self.0[thread % self.0.len()];
        let mut cache = lock(cache);
        if cache.len() >= MAX_ENTRIES {
            cache.clear();
        }
        cache.entry(key).or_insert_with_key(make).clone()
    }
}
