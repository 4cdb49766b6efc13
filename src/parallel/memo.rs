//! A cache for each thread, in front of something that they share.

use super::lock;
use rustc_hash::FxHashMap;
use std::hash::Hash;
use std::sync::Mutex;

/// Dynamic shapes make new keys without end, and every thread would keep them all.
const MAX_ENTRIES: usize = 1 << 13;

/// On cache lines of its own.
#[repr(align(128))]
struct Slot<K, V>(Mutex<FxHashMap<K, V>>);

pub(crate) struct Memo<K, V>(Vec<Slot<K, V>>);

impl<K: Hash + Eq, V: Clone> Memo<K, V> {
    pub fn new() -> Self {
        Self(
            (0..rayon::current_num_threads())
                .map(|_| Slot(Mutex::default()))
                .collect(),
        )
    }

    /// `make` runs under this thread's lock, so it must start no parallel work.
    pub fn get(&self, key: K, make: impl FnOnce(&K) -> V) -> V {
        let mut known = lock(&self.0[rayon::current_thread_index().unwrap_or(0) % self.0.len()].0);
        if known.len() >= MAX_ENTRIES {
            known.clear();
        }
        known.entry(key).or_insert_with_key(make).clone()
    }
}
