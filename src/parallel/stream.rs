//! A parallel map over a stream that keeps order and bounds the work in flight.

use super::lock;
use std::collections::BTreeMap;
use std::sync::{Condvar, Mutex, PoisonError};

struct Delivery<Out, Sink, E> {
    next: usize,
    waiting: BTreeMap<usize, Out>,
    sink: Sink,
    error: Option<E>,
    abandoned: bool,
}

/// Runs a closure if its thread unwinds, so that the others stop waiting for it.
struct OnPanic<F: Fn()>(F);

impl<F: Fn()> Drop for OnPanic<F> {
    fn drop(&mut self) {
        if std::thread::panicking() {
            self.0();
        }
    }
}

/// Each thread of the pool takes its turn at `source` and then works on what it got, so that
/// freshly inflated bytes are parsed from the cache of the core that inflated them.
/// `sink` sees results in the order of `source`; its first error ends the run.
/// None of the closures may start parallel work, or its thread could take a turn that waits for its own.
pub(crate) fn ordered_map<In, Out: Send, State, E: Send>(
    source: impl FnMut() -> Option<In> + Send,
    new_state: impl Fn() -> State + Sync,
    work: impl Fn(&mut State, In) -> Out + Sync,
    sink: impl FnMut(Out) -> Result<(), E> + Send,
) -> Result<(), E> {
    let jobs = rayon::current_num_threads();
    let source = Mutex::new((0, source));
    let waiting = BTreeMap::new();
    let delivery = Mutex::new(Delivery {
        next: 0,
        waiting,
        sink,
        error: None,
        abandoned: false,
    });
    let delivered = Condvar::new();
    let worker = || {
        let _release = OnPanic(|| {
            lock(&delivery).abandoned = true;
            delivered.notify_all();
        });
        let mut state = new_state();
        loop {
            let (turn, input) = {
                let (taken, source) = &mut *lock(&source);
                let Some(input) = source() else { return };
                *taken += 1;
                (*taken - 1, input)
            };
            let output = work(&mut state, input);
            let mut guard = lock(&delivery);
            let shared = &mut *guard;
            shared.waiting.insert(turn, output);
            while !shared.abandoned
                && let Some(output) = shared.waiting.remove(&shared.next)
            {
                shared.next += 1;
                shared.error = (shared.sink)(output).err();
                shared.abandoned = shared.error.is_some();
            }
            delivered.notify_all();
            let too_far_ahead =
                |d: &mut Delivery<_, _, _>| !d.abandoned && turn > d.next + 4 * jobs;
            let guard = delivered.wait_while(guard, too_far_ahead);
            if guard.unwrap_or_else(PoisonError::into_inner).abandoned {
                return;
            }
        }
    };
    rayon::in_place_scope(|scope| {
        (1..jobs).for_each(|_| scope.spawn(|_| worker()));
        worker();
    });
    lock(&delivery).error.take().map_or(Ok(()), Err)
}
