//! The order in which the host launched a rank's GPU work, and the threads that launched most of
//! it.

use crate::run::View;
use crate::trace::{IdVec, Launch, LaunchId, ThreadId, Trace, WorkId};
use rayon::prelude::*;

/// A main thread makes more than one launch for every this many of the busiest thread's.
const MAX_MAIN_THREAD_RATIO: usize = 4;

/// A GPU event, and the call that launched it if that call was recorded.
#[derive(Clone, Copy)]
pub(super) struct LaunchedWork {
    pub launch: Option<LaunchId>,
    pub id: WorkId,
}

/// The GPU events on a rank's timeline, in the order of their launch.
pub(super) struct LaunchOrder(Box<[LaunchedWork]>);

/// Events are sorted by these fields, in this order.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct SortKey {
    launched: i64,
    launch: Option<LaunchId>,
    start: i64,
    id: WorkId,
}

impl LaunchOrder {
    pub fn new(view: &View) -> Self {
        let mut keys = view.work_ids().select(|id| {
            let work = view.work(id);
            if !work.is_on_timeline() {
                return None;
            }
            Some(SortKey {
                launched: work.launched,
                launch: view.links.gpu.get(id).launch,
                start: work.span.start,
                id,
            })
        });
        keys.par_sort_unstable();
        // The times are dropped here, to free their memory before the graph grows.
        let work = keys.into_iter().map(|key| LaunchedWork {
            launch: key.launch,
            id: key.id,
        });
        Self(work.collect())
    }

    /// The events of one launch call after another. An event without a recorded call stands alone.
    pub fn by_launch(&self) -> impl Iterator<Item = &[LaunchedWork]> {
        self.0
            .chunk_by(|a, b| a.launch.is_some() && a.launch == b.launch)
    }

    /// The recorded calls that launched work, in order.
    fn calls(&self, trace: &Trace) -> impl Iterator<Item = Launch> {
        let ids = self.by_launch().filter_map(|work| work[0].launch);
        ids.map(|id| trace.events.launches.get(id))
    }
}

/// The threads that launch most of the work, such as Python's and autograd's.
///
/// The others are side threads. One that prefetches, for example, launches little, and does so
/// while the main threads wait. Its launches are therefore no sign that the host is not blocked.
pub(super) struct MainThreads {
    /// When a main thread began to launch work, in order.
    launch_times: Vec<i64>,
}

impl MainThreads {
    pub fn new(trace: &Trace, launch_order: &LaunchOrder) -> Self {
        let mut counts: IdVec<ThreadId, usize> = IdVec::filled(0, trace.symbols.threads.len());
        for call in launch_order.calls(trace) {
            counts[call.thread] += 1;
        }
        let highest_count = counts.iter().copied().max().unwrap_or(0);
        let is_main: IdVec<ThreadId, bool> = counts
            .iter()
            .map(|count| count * MAX_MAIN_THREAD_RATIO > highest_count)
            .collect();
        let launch_times = launch_order
            .calls(trace)
            .filter(|call| is_main[call.thread])
            .map(|call| call.span.start)
            .collect();
        Self { launch_times }
    }

    /// The start of a main thread's first launch at or after `time`, or `i64::MAX` if none follows.
    pub fn next_launch(&self, time: i64) -> i64 {
        let next = self.launch_times.partition_point(|&start| start < time);
        self.launch_times.get(next).copied().unwrap_or(i64::MAX)
    }
}
