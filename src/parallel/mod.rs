//! Ways to share work among threads, none of which lets the number of threads change a result.
//!
//! Rayon's code is compiled again for each closure that it is given, which makes a build
//! much slower. So the functions here hand it trait objects, at the cost of one call for each piece.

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

/// Runs both closures, side by side if a thread is free.
pub(crate) fn join<A: Send, B: Send>(
    first: impl FnOnce() -> A + Send,
    second: impl FnOnce() -> B + Send,
) -> (A, B) {
    fn run_both(first: &mut (dyn FnMut() + Send), second: &mut (dyn FnMut() + Send)) {
        rayon::join(first, second);
    }

    let (mut first, mut second) = (Some(first), Some(second));
    let (mut of_first, mut of_second) = (None, None);
    run_both(
        &mut || of_first = first.take().map(|run| run()),
        &mut || of_second = second.take().map(|run| run()),
    );
    of_first.zip(of_second).expect("both closures have run")
}

/// Calls `work` for each index below `count`, on all threads.
pub(crate) fn for_each_index(count: usize, work: &(dyn Fn(usize) + Sync)) {
    (0..count).into_par_iter().with_max_len(1).for_each(work);
}

/// Maps the pieces on all threads. The results keep the order of their pieces.
pub(crate) fn mapped<P: Sync, R: Send>(pieces: &[P], make: &(dyn Fn(&P) -> R + Sync)) -> Vec<R> {
    let results: Vec<Mutex<Option<R>>> = pieces.iter().map(|_| Mutex::new(None)).collect();
    for_each_index(pieces.len(), &|index| {
        let result = make(&pieces[index]);
        *lock(&results[index]) = Some(result);
    });
    results.into_iter().filter_map(unlocked).collect()
}

/// Cuts the pieces into waves of a few for each thread, so that a caller need hold the results of
/// only one wave at a time.
pub(crate) fn waves<P>(pieces: &[P]) -> impl Iterator<Item = &[P]> {
    pieces.chunks(PIECES_PER_THREAD * rayon::current_num_threads())
}

/// Makes each piece's items in parallel, and joins them in the order of the pieces.
pub(crate) fn concatenated<P: Copy + Sync, T: Send>(
    pieces: &[P],
    items: impl Fn(P) -> Vec<T> + Sync,
) -> Vec<T> {
    let mut joined = Vec::new();
    for wave in waves(pieces) {
        for mut piece_items in mapped(wave, &|&piece| items(piece)) {
            joined.append(&mut piece_items);
        }
    }
    joined
}

/// Merges the pieces' results in a tree whose shape depends only on their number, so that sums of
/// floats come out the same at any number of threads.
pub(crate) fn merged<P: Copy + Sync, A: Merge + Default + Send>(
    pieces: &[P],
    make: &(dyn Fn(P) -> A + Sync),
) -> A {
    match *pieces {
        [] => A::default(),
        [only] => make(only),
        _ => {
            let (earlier, later) = pieces.split_at(pieces.len() / 2);
            let (mut total, later) = join(|| merged(earlier, make), || merged(later, make));
            total.merge(later);
            total
        }
    }
}
