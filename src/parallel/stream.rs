//! A parallel map over a stream that keeps order and bounds the work in flight.

use super::lock;
use std::collections::BTreeMap;
use std::sync::{Condvar, Mutex, PoisonError};

/// How many results for each thread may wait for an earlier one before their threads pause.
const MAX_WAITING_PER_THREAD: usize = 4;

/// Hands results to the sink in the order of their inputs, whatever order they are ready in.
struct Delivery<Out, Sink, E> {
    /// The turn whose result the sink needs next. Turns number the inputs from 0.
    next: usize,
    /// Results that were ready early, by turn.
    waiting: BTreeMap<usize, Out>,
    sink: Sink,
    error: Option<E>,
    /// The sink failed or a thread panicked, so all threads stop.
    abandoned: bool,
}

impl<Out, Sink: FnMut(Out) -> Result<(), E>, E> Delivery<Out, Sink, E> {
    /// Takes the result of one turn, and passes on all results that are now due.
    fn deliver(&mut self, turn: usize, output: Out) {
        self.waiting.insert(turn, output);
        while !self.abandoned
            && let Some(output) = self.waiting.remove(&self.next)
        {
            self.next += 1;
            if let Err(error) = (self.sink)(output) {
                self.error = Some(error);
                self.abandoned = true;
            }
        }
    }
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

/// Runs `work` on every item of `source`, with one `State` for each thread.
///
/// Each thread of the pool takes its turn at `source` and then works on what it got, so that
/// freshly inflated bytes are parsed from the cache of the core that inflated them. `sink` sees
/// results in the order of `source`; its first error ends the run. None of the closures may start
/// parallel work, or its thread could take a turn that waits for its own.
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
            guard.deliver(turn, output);
            delivered.notify_all();
            // A thread that is far ahead of the sink pauses, which bounds the memory.
            let guard = delivered.wait_while(guard, |delivery| {
                !delivery.abandoned && turn > delivery.next + MAX_WAITING_PER_THREAD * jobs
            });
            if guard.unwrap_or_else(PoisonError::into_inner).abandoned {
                return;
            }
        }
    };
    rayon::in_place_scope(|scope| {
        for _ in 1..jobs {
            scope.spawn(|_| worker());
        }
        worker();
    });
    lock(&delivery).error.take().map_or(Ok(()), Err)
}
