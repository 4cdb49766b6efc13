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

use crate::link::Links;
use crate::names::Tag;
use crate::parallel::Merge;
use crate::run::Ledger;
use crate::trace::{FastIndexMap, Intervals, LaunchId, Lookup, Span, Trace, WorkId};
use rustc_hash::FxHashMap;

/// A call that waits for less than this is taken to be merely slow.
const MIN_BLOCKED_LAUNCH_NS: i64 = 50_000;
/// The launch queue counts as full from this many unfinished GPU events on.
const MIN_FULL_QUEUE_LENGTH: usize = 256;
/// The launches of one graph vary by less than this factor, unless they wait.
const MAX_GRAPH_LAUNCH_SPREAD: i64 = 3;

/// The GPU events of one launch call.
#[derive(Clone, Copy)]
struct Launched {
    count: usize,
    /// When the first of the events started, and its id.
    first: (i64, WorkId),
}

impl Merge for Launched {
    fn merge(&mut self, later: Self) {
        self.count += later.count;
        self.first = self.first.min(later.first);
    }
}

/// For each launch call that waited for room, the part of it that did.
pub(super) fn waits_for_room(
    trace: &Trace,
    links: &Links,
    ledger: &Ledger,
) -> Lookup<LaunchId, Span> {
    let calls = &trace.events.launches;
    let is_graph_launch = Tag::GraphLaunch.among(trace);
    let is_kernel_launch = Tag::KernelLaunch.among(trace);
    let candidates =
        links
            .gpu
            .ids()
            .fold(|found: &mut FastIndexMap<_, Option<Launched>>, event| {
                if let Some(id) = links.gpu.get(event).launch
                    && (calls.get(id).span.length() > MIN_BLOCKED_LAUNCH_NS
                        || is_graph_launch[calls.get(id).name])
                {
                    let first = (trace.events.gpu.get(event).span.start, event);
                    found
                        .entry(id)
                        .or_default()
                        .merge(Some(Launched { count: 1, first }));
                }
            });
    let candidates = candidates
        .iter()
        .filter_map(|(&id, &launched)| Some((id, launched?)));

    // Graphs with equally many events are taken to be one graph.
    let mut quickest_graph_launches: FxHashMap<usize, i64> = FxHashMap::default();
    for (id, launched) in candidates.clone() {
        let call = calls.get(id);
        if is_graph_launch[call.name] {
            let quickest = quickest_graph_launches
                .entry(launched.count)
                .or_insert(i64::MAX);
            *quickest = call.span.length().min(*quickest);
        }
    }

    let recorded = recorded_waits(trace);
    let mut waits = Vec::new();
    for (id, launched) in candidates {
        let call = calls.get(id);
        let wait = if recorded.within(call.span) > MIN_BLOCKED_LAUNCH_NS {
            recorded.parts_in(call.span).reduce(Span::hull)
        } else if is_graph_launch[call.name] {
            inferred_wait(
                ledger,
                call.span,
                quickest_graph_launches[&launched.count],
                launched,
            )
        } else if is_kernel_launch[call.name] {
            inferred_wait(ledger, call.span, 0, launched)
        } else {
            None
        };
        waits.extend(wait.map(|wait| (id, wait)));
    }
    Lookup::new(waits)
}

/// When the profiler says that the command buffer was full.
fn recorded_waits(trace: &Trace) -> Intervals {
    let is_full_queue = Tag::BackPressure.among(trace);
    let records = trace.events.overheads.iter();
    let waits = records.filter(|record| is_full_queue[record.name]);
    Intervals::union(waits.map(|record| record.span).collect())
}

/// The part of a `call` beyond its `needed_time`, if that is long and the queue was full.
fn inferred_wait(
    ledger: &Ledger,
    call: Span,
    needed_time: i64,
    launched: Launched,
) -> Option<Span> {
    let longest_without_wait = needed_time
        .saturating_mul(MAX_GRAPH_LAUNCH_SPREAD)
        .saturating_add(MIN_BLOCKED_LAUNCH_NS);
    if call.length() <= longest_without_wait {
        return None;
    }
    // The queue held the work that started between the call's start and that of its own work.
    let (own_start, own_event) = launched.first;
    let positions = ledger.processors[ledger.work.get(own_event).processor].work;
    let (_, since_call) =
        positions.partition(|position| ledger.timeline_work(position).span.start < call.start);
    let (queued, _) =
        since_call.partition(|position| ledger.timeline_work(position).span.start < own_start);
    // One more piece of work was running when the call began.
    if queued.len() + 1 < MIN_FULL_QUEUE_LENGTH {
        return None;
    }
    Some(Span {
        start: call.start + needed_time,
        end: call.end,
    })
}
