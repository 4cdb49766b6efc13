//! Ways to share work among threads, none of which lets the number of threads change a result.

mod memo;
mod merge;
mod pool;
mod stream;

pub(crate) use memo::Memo;
pub(crate) use merge::Merge;
pub(crate) use pool::Pool;
pub(crate) use stream::ordered_map;

use rayon::prelude::*;
use std::sync::{Mutex, MutexGuard, PoisonError};

/// How many pieces a wave holds for each thread.
const PIECES_PER_THREAD: usize = 4;

/// Takes a lock. A panic elsewhere already ends the run, so poisoning adds nothing.
pub(crate) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Takes the value out of a mutex, poisoned or not.
pub(crate) fn unlocked<T>(mutex: Mutex<T>) -> T {
    mutex.into_inner().unwrap_or_else(PoisonError::into_inner)
}

/// Maps `pieces` in parallel, one wave of a few pieces for each thread at a time, so that only one
/// wave's results are held at once. Results keep the order of their pieces.
pub(crate) fn waves<P: Copy + Sync, R: Send>(
    pieces: &[P],
    make: impl Fn(P) -> R + Sync,
) -> impl Iterator<Item = Vec<R>> {
    let length = PIECES_PER_THREAD * rayon::current_num_threads();
    pieces.chunks(length).map(move |wave| {
        wave.par_iter()
            .with_max_len(1)
            .map(|&piece| make(piece))
            .collect()
    })
}

/// Makes each piece's items in parallel, and joins them in the order of the pieces.
pub(crate) fn concatenated<P: Copy + Sync, T: Send>(
    pieces: &[P],
    items: impl Fn(P) -> Vec<T> + Sync,
) -> Vec<T> {
    let mut joined = Vec::new();
    for mut piece_items in waves(pieces, items).flatten() {
        joined.append(&mut piece_items);
    }
    joined
}

/// Merges the pieces' results in a tree whose shape depends only on their number, so that sums of
/// floats come out the same at any number of threads.
pub(crate) fn merged<P: Copy + Sync, A: Merge + Default + Send>(
    pieces: &[P],
    make: &(impl Fn(P) -> A + Sync),
) -> A {
    match *pieces {
        [] => A::default(),
        [only] => make(only),
        _ => {
            let (earlier, later) = pieces.split_at(pieces.len() / 2);
            let (mut total, later) = rayon::join(|| merged(earlier, make), || merged(later, make));
            total.merge(later);
            total
        }
    }
}
