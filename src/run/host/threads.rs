//! Finds the threads that drive the program: Python's main thread, and its workers.
//!
//! A worker is autograd's thread, or one that launches much of the GPU's work. All others are
//! *side threads*, such as NCCL's watchdog or one that writes a checkpoint. The program does not
//! wait for those, so their time is not the host's.

use crate::names::Tag;
use crate::trace::{Id, IdVec, Ids, OpKind, ThreadId, Trace};
use std::cmp::Reverse;

/// The threads are judged by at most this many operators and as many API calls, evenly spread.
const MAX_SAMPLES: usize = 8191;
/// A worker makes more than one launch for every this many of the busiest thread's.
const MAX_LAUNCH_RATIO: usize = 4;
/// No more threads than this are followed.
const MAX_DRIVING_THREADS: usize = 16;

pub(super) struct HostThreads {
    /// For each driving thread, its position among them. The main thread's is 0.
    positions: IdVec<ThreadId, Option<u8>>,
    count: usize,
}

/// How many of the sampled events are on one thread.
#[derive(Clone, Copy, Default)]
struct Activity {
    operators: usize,
    backward_nodes: usize,
    launches: usize,
    frames: usize,
    /// In a trace without operators, the length of the thread's longest range.
    longest_range: i64,
}

impl HostThreads {
    pub fn new(trace: &Trace) -> Self {
        let activities = sample_activities(trace);
        let most_launches = activities
            .iter()
            .map(|thread| thread.launches)
            .max()
            .unwrap_or(0);

        // With a GPU, autograd has a thread of its own, which may well be the busiest.
        let main = activities.entries().min_by_key(|&(id, thread)| {
            let has_gpu = thread.launches > 0;
            let is_autograds = has_gpu && thread.backward_nodes > 0;
            let work = (
                thread.operators,
                thread.longest_range,
                thread.launches,
                thread.frames,
            );
            (
                !has_gpu,
                is_autograds,
                Reverse(work),
                trace.symbols.threads[id],
            )
        });
        let mut driving = Vec::from_iter(main.map(|(id, _)| id));
        let mut workers = Vec::new();
        for (id, thread) in activities.entries() {
            let launches_much = thread.launches * MAX_LAUNCH_RATIO > most_launches;
            if (launches_much || thread.backward_nodes > 0) && !driving.contains(&id) {
                workers.push(id);
            }
        }
        workers.sort_by_key(|&id| (Reverse(activities[id].launches), trace.symbols.threads[id]));
        driving.extend(workers);
        driving.truncate(MAX_DRIVING_THREADS);

        let mut positions = IdVec::filled(None, activities.len());
        for (&thread, position) in driving.iter().zip(0..) {
            positions[thread] = Some(position);
        }
        Self {
            positions,
            count: driving.len(),
        }
    }

    /// The first of the driving threads, if there are any.
    pub fn main(&self) -> Option<ThreadId> {
        let (thread, _) = self
            .positions
            .entries()
            .find(|&(_, &position)| position == Some(0))?;
        Some(thread)
    }

    /// The number of driving threads.
    pub fn count(&self) -> usize {
        self.count
    }

    /// The thread's position among the driving threads, or `None` for a side thread.
    #[inline]
    pub fn position(&self, thread: ThreadId) -> Option<usize> {
        self.positions[thread].map(usize::from)
    }

    #[inline]
    pub fn drives(&self, thread: ThreadId) -> bool {
        self.positions[thread].is_some()
    }
}

fn sample_activities(trace: &Trace) -> IdVec<ThreadId, Activity> {
    let events = &trace.events;
    let mut activities: IdVec<ThreadId, Activity> =
        IdVec::filled(Activity::default(), trace.symbols.threads.len());
    for id in sample(events.operators) {
        let op = trace.op(id);
        activities[op.thread].operators += 1;
        activities[op.thread].backward_nodes += usize::from(op.kind == OpKind::BackwardNode);
    }
    let launches_work = Tag::WorkCall.among(trace);
    for id in sample(events.launches.ids()) {
        let call = events.launches.get(id);
        activities[call.thread].launches += usize::from(launches_work[call.name]);
    }
    for id in sample(events.frames.ids()) {
        activities[events.frames.get(id).thread].frames += 1;
    }
    // A trace with nothing but ranges is driven by the thread of its ranges.
    if events.operators.len() == 0 {
        for id in sample(events.annotations) {
            let range = trace.op(id);
            activities[range.thread].operators +=
                usize::from(Tag::StepMarker.fits(trace.name(range.name)));
            let longest = &mut activities[range.thread].longest_range;
            *longest = range.span.length().max(*longest);
        }
    }
    activities
}

fn sample<I: Id>(ids: Ids<I>) -> impl Iterator<Item = I> {
    let count = ids.len().min(MAX_SAMPLES);
    (0..count).map(move |index| I::from_index(ids.start + index * ids.len() / count))
}
