//! Tells when a launch call waited for room in the GPU's queue.
//!
//! A host that runs far ahead fills the queue, and each launch then returns only as earlier work
//! ends. That time is a wait for the GPU, and shrinks when the kernels get faster. Newer profilers
//! record it as `Command Buffer Full`. Without that record, a call waited if much work was queued
//! and the call took far longer than it needs:
//!
//! ```text
//! call                 takes     queued events    waited
//! cudaLaunchKernel     900 µs        1,000        900 µs
//! cudaGraphLaunch      900 µs        1,000        none, if no launch of that graph is much quicker
//! cudaGraphLaunch      900 µs        1,000        800 µs, if another launch of it takes 100 µs
//! ```

use super::calls::CallKind;
use super::launch_order::LaunchOrder;
use crate::names::Tag;
use crate::trace::{IdVec, Intervals, Launch, NameId, Span, Trace};
use rustc_hash::FxHashMap;

/// A call that waits for less than this is taken to be merely slow.
const MIN_BLOCKED_LAUNCH_NS: i64 = 50_000;
/// The launch queue counts as full from this many unfinished GPU events on.
const MIN_FULL_QUEUE_LENGTH: usize = 256;
/// The launches of one graph vary by less than this factor, unless they wait.
const MAX_GRAPH_LAUNCH_SPREAD: i64 = 3;

pub(super) struct FullQueue {
    /// When the profiler says that the command buffer was full.
    recorded: Intervals,
    /// The quickest launch of the graphs with each number of GPU events, in nanoseconds.
    quickest_graph_launches: FxHashMap<usize, i64>,
}

impl FullQueue {
    pub fn new(trace: &Trace, order: &LaunchOrder, kinds: &IdVec<NameId, CallKind>) -> Self {
        let is_full_queue = Tag::BackPressure.among(trace);
        let records = trace.events.overheads.iter();
        let recorded = records
            .filter(|record| is_full_queue[record.name])
            .map(|record| record.span);

        let mut quickest_graph_launches = FxHashMap::default();
        if kinds.contains(&CallKind::LaunchesGraph) {
            for work in order.by_launch() {
                if let Some(call) = work[0].launch.map(|id| trace.events.launches.get(id))
                    && kinds[call.name] == CallKind::LaunchesGraph
                {
                    let quickest = quickest_graph_launches
                        .entry(work.len())
                        .or_insert(i64::MAX);
                    *quickest = call.span.length().min(*quickest);
                }
            }
        }
        Self {
            recorded: Intervals::union(recorded.collect()),
            quickest_graph_launches,
        }
    }

    /// The part of a `call` that waited for room, if any did. The call launches `event_count` GPU
    /// events, and `queue_length` counts those that were unfinished when it began.
    pub fn wait_in(
        &self,
        call: Launch,
        kind: CallKind,
        event_count: usize,
        queue_length: impl FnOnce() -> usize,
    ) -> Option<Span> {
        if call.span.length() <= MIN_BLOCKED_LAUNCH_NS {
            return None;
        }
        if self.recorded.within(call.span) > MIN_BLOCKED_LAUNCH_NS {
            return self.recorded.parts_in(call.span).reduce(Span::hull);
        }
        let needed_time = match kind {
            CallKind::LaunchesKernel => 0,
            CallKind::LaunchesGraph => *self.quickest_graph_launches.get(&event_count)?,
            _ => return None,
        };
        let longest_without_wait = needed_time
            .saturating_mul(MAX_GRAPH_LAUNCH_SPREAD)
            .saturating_add(MIN_BLOCKED_LAUNCH_NS);
        if call.span.length() <= longest_without_wait || queue_length() < MIN_FULL_QUEUE_LENGTH {
            return None;
        }
        Some(Span {
            start: call.span.start + needed_time,
            end: call.span.end,
        })
    }
}
