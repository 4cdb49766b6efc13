//! A set of ids that many threads add to.

use super::Id;
use std::marker::PhantomData;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

/// A flag for each id of a table. Flags are set through a shared reference, and never cleared.
pub(crate) struct Marks<I>(Vec<AtomicBool>, PhantomData<I>);

impl<I: Id> Marks<I> {
    /// No flag set, for a table of `length` rows.
    pub fn new(length: usize) -> Self {
        Self(
            (0..length).map(|_| AtomicBool::new(false)).collect(),
            PhantomData,
        )
    }

    pub fn set(&self, id: I) {
        // Reading first spares the other cores' caches.
        if !self.has(id) {
            self.0[id.index()].store(true, Relaxed);
        }
    }

    /// A copy that later calls of `set` on the original do not change.
    pub fn snapshot(&self) -> Self {
        Self(
            self.0
                .iter()
                .map(|mark| AtomicBool::new(mark.load(Relaxed)))
                .collect(),
            PhantomData,
        )
    }

    pub fn has(&self, id: I) -> bool {
        self.0[id.index()].load(Relaxed)
    }
}
