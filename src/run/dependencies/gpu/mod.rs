//! The nodes of a rank with GPU work, added in the order in which the host asked for the work.
//!
//! The builder goes through the host's calls in order of time, and keeps track of what is queued on
//! each stream. A launch extends the host's chain, and adds a node for each of its GPU events. That
//! node follows the launch, the previous event of its stream, and whatever the stream was told to
//! wait for. A call that blocks adds an edge the other way, from the GPU to the host.
//!
//! ```text
//! host       launch A ---> launch B ---> cudaStreamSynchronize ---> launch C
//!               |             |             ^                          |
//!               v             v             |                          v
//! stream        A ----------> B ------------+------------------------> C
//! ```
//!
//! | File | Its job |
//! |---|---|
//! | `launch_order.rs` | Sorts the work by launch, and finds the threads that launch most of it |
//! | `calls.rs` | Picks the calls that launch nothing, and yet decide what follows what |
//! | `recorded_waits.rs` | Looks up what the profiler recorded about such calls |
//! | `waits.rs` | Turns those calls into waits of the host or of a stream |
//! | `branches.rs` | Orders the branches of a CUDA graph as one launch |
//! | `capture.rs` | Tells which of the host's time a CUDA graph would remove |
//! | `streams.rs` | Keeps each stream's work, and infers the waits that were not recorded |

mod branches;
mod calls;
mod capture;
mod launch_order;
mod recorded_waits;
mod streams;
mod waits;

use super::host::HostChain;
use super::nodes::{Activity, CollectiveId, CollectiveNodes, NodeBuilder, NodeEnd, Source};
use super::rank::AddedNodes;
use crate::names::Tag;
use crate::run::timeline::gaps::MAX_QUEUED_GAP_NS;
use crate::run::{Bucket, Chore, SyncOrigin, View};
use crate::trace::{Id, IdVec, Ids, Lookup, NameId, Span, WorkId};
use calls::{CallKind, ordering_calls};
use capture::Series;
use launch_order::{LaunchOrder, LaunchedWork, MainThreads};
use recorded_waits::RecordedWaits;
use streams::{StreamKey, Streams};

/// The time from the return of a launch call to the start of its kernel, on an idle GPU.
const LAUNCH_LATENCY_NS: i64 = 4_000;
/// The time between a kernel and one that was queued behind it.
const KERNEL_GAP_NS: i64 = 1_500;

struct Builder<'a> {
    nodes: &'a mut NodeBuilder,
    view: &'a View,
    host: HostChain<'a>,
    /// The last node of the host's chain before its latest wait.
    host_before_wait: NodeEnd,
    streams: Streams,
    series: Series,
    main_threads: MainThreads,
    recorded_waits: RecordedWaits<'a>,
    call_kinds: IdVec<NameId, CallKind>,
    /// Whether a GPU event's name is that of a copy from or to pageable memory.
    is_pageable_copy: IdVec<NameId, bool>,
    collective_by_first_kernel: Lookup<WorkId, CollectiveId>,
    /// The nodes of each of the rank's collectives, once it has been added.
    collectives: Vec<Option<CollectiveNodes>>,
    /// The GPU work that the event being added follows. The buffer is reused for each event.
    gpu_sources: Vec<NodeEnd>,
}

/// Adds the nodes of all of a rank's GPU events, and of the host's time between their launches.
pub(super) fn add_nodes<'a>(
    nodes: &'a mut NodeBuilder,
    view: &'a View,
    host: HostChain<'a>,
) -> AddedNodes {
    let launch_order = LaunchOrder::new(view);
    let call_kinds = view.trace.by_name(CallKind::from_name);
    let mut builder = Builder {
        nodes,
        view,
        host_before_wait: host.last,
        host,
        streams: Streams::default(),
        series: Series::new(view),
        main_threads: MainThreads::new(&view.trace, &launch_order),
        recorded_waits: RecordedWaits::new(view),
        call_kinds,
        is_pageable_copy: Tag::PageableCopy.among(&view.trace),
        collective_by_first_kernel: collectives_by_first_kernel(view),
        collectives: vec![None; view.collectives().len()],
        gpu_sources: Vec::new(),
    };

    // Launches and ordering calls are both in order of time, and are merged here.
    let calls = ordering_calls(view, &builder.call_kinds);
    let mut calls = calls.into_iter().peekable();
    for work in launch_order.by_launch() {
        let launched = view.work(work[0].id).launched;
        while let Some(call) = calls.next_if(|call| call.span.start <= launched) {
            builder.add_ordering_call(call);
        }
        builder
            .streams
            .forget_idle_streams(builder.host.clock.at(launched));
        builder.add_launch(work);
    }

    // The host may go on after its last launch, and wait for the GPU meanwhile.
    let run_end = view
        .processor(view.main_processor())
        .window
        .map_or(0, |window| window.end);
    for call in calls.take_while(|call| call.span.start < run_end) {
        builder.add_ordering_call(call);
    }
    builder.host.finish_steps(builder.nodes);
    let mut last_nodes: Vec<NodeEnd> = builder.streams.last_of_each().collect();
    if !view.host.has_launch_calls {
        last_nodes.extend(builder.add_unrecorded_launch(run_end, None));
    }

    AddedNodes {
        last_nodes,
        host_at_step_edges: builder.host.at_step_edges,
        collectives: builder.collectives,
        inferred_waits: builder.streams.inferred_waits,
    }
}

fn collectives_by_first_kernel(view: &View) -> Lookup<WorkId, CollectiveId> {
    let collectives = view.collectives();
    Lookup::new(Ids::below(collectives.len()).select(|id: CollectiveId| {
        let kernel = collectives[id.index()].first_kernel()?;
        Some((kernel, id))
    }))
}

impl Builder<'_> {
    /// Adds the work of one launch call, which for a CUDA graph is many events. If the call was not
    /// recorded, `work` is a single event.
    fn add_launch(&mut self, work: &[LaunchedWork]) {
        let first = work[0].id;
        let Some(launch) = work[0].launch else {
            let mut launch = None;
            if !self.view.host.has_launch_calls {
                launch = self.add_unrecorded_launch(self.view.work(first).span.start, Some(first));
            }
            self.add_gpu_event(first, launch);
            return;
        };
        let call = self.view.trace.events.launches.get(launch);
        if self.is_side_launch_during_wait(call.span) {
            self.add_events_of_call(work, self.host_before_wait);
            return;
        }

        let event = self.view.trace.events.gpu.get(first);
        let mut wait_for_room = self.view.host.wait_for_room(launch);
        // A large graph can fill the queue by itself, and then waits after its work has begun.
        if let Some(wait) = wait_for_room.take_if(|wait| wait.end <= event.span.start) {
            self.add_wait_for_room(wait);
        }

        let can_block = self.call_kinds[call.name] == CallKind::BlockingCopy
            || self.is_pageable_copy[event.name];
        let is_blocking_copy = can_block && event.span.start <= call.span.end;
        let issued = self.time_of_issue(call.span, event.span.start, is_blocking_copy);
        let issued = wait_for_room.map_or(issued, |wait| issued.min(wait.start));
        if self
            .series
            .continues_with(call, self.view.work(first), self.host.last_sync)
        {
            self.host.plain_activity = Activity::Capturable;
        } else if self.view.work(first).bucket == Bucket::Transfer
            && self.view.host.origin_of_next_sync(call.span.start)
                == Some(SyncOrigin::OptimizerStep)
        {
            self.host.plain_activity = Activity::Chore(Chore::ReadingStepCounts);
        }
        self.host.work_until(self.nodes, issued, Some(first));
        self.host.plain_activity = Activity::Host;

        let first_end = self.add_events_of_call(work, self.host.last);
        if let Some(wait) = wait_for_room {
            self.add_wait_for_room(wait);
        }
        if is_blocking_copy {
            self.host.wait(self.nodes, call.span, &[first_end]);
        }
    }

    /// Whether a side thread, such as one that prefetches, made the launch `call` while the host's
    /// chain was in its latest wait. The launch then does not follow that wait.
    fn is_side_launch_during_wait(&self, call: Span) -> bool {
        call.end < self.host.now
            && self.host_before_wait.time <= self.host.clock.at(call.start)
            && self.main_threads.next_launch(call.start) > call.start
    }

    /// In a trace without launch calls, gives the host the idle time before `work`, which begins at
    /// `start`. Returns the host's node, or `None` if the GPU was busy until then. What the host did
    /// while the GPU was busy is unknown, so it is taken to have waited.
    fn add_unrecorded_launch(&mut self, start: i64, work: Option<WorkId>) -> Option<NodeEnd> {
        let just_before = Span {
            start: start.saturating_sub(MAX_QUEUED_GAP_NS),
            end: start,
        };
        let busy = &self.view.processor(self.view.main_processor()).busy;
        if busy.within(just_before) > 0 || start <= self.host.now {
            return None;
        }
        let since_last_launch = Span {
            start: self.host.now,
            end: start,
        };
        if let Some(last_work) = busy.parts_in(since_last_launch).last()
            && let Some(awaited) = self
                .streams
                .last_ended_by(self.host.clock.at(last_work.end))
        {
            let wait = Span {
                start: self.host.now,
                end: last_work.end,
            };
            self.host.wait(self.nodes, wait, &[awaited]);
        }
        self.host.work_until(self.nodes, start, work);
        Some(self.host.last)
    }

    fn add_wait_for_room(&mut self, wait: Span) {
        if let Some(made_room) = self.work_that_unblocked(wait) {
            self.host.wait(self.nodes, wait, &[made_room]);
        }
    }

    fn stream_of(&self, event: WorkId) -> StreamKey {
        StreamKey {
            processor: self.view.work(event).processor,
            stream: self.view.trace.events.gpu.get(event).stream,
        }
    }

    /// The moment in a launch `call` at which the host has handed its first event to the GPU.
    fn time_of_issue(&self, call: Span, event_start: i64, is_blocking_copy: bool) -> i64 {
        // A blocking copy may wait inside its call for earlier work, which is no work of the host.
        let before_event = Span {
            start: call.start,
            end: event_start,
        };
        if is_blocking_copy && self.work_that_unblocked(before_event).is_some() {
            return call.start;
        }
        // This is usually the end of the call, but a CUDA graph's kernels start while its launch is
        // still running.
        event_start.clamp(call.start, call.end)
    }

    /// Adds the node of one GPU event. `launch` is the host's node that launched it, if known.
    fn add_gpu_event(&mut self, id: WorkId, mut launch: Option<NodeEnd>) -> NodeEnd {
        let work = self.view.work(id);
        let stream = self.stream_of(id);
        let is_collective = work.bucket == Bucket::Communication;
        let start = self.host.clock.at(work.span.start);
        let duration = self.host.clock.at(work.span.end) - start;

        self.gpu_sources.clear();
        self.streams
            .take_known_sources(stream, start, is_collective, &mut self.gpu_sources);
        if !self.recorded_waits.knows_any_event() || self.streams.unexplained_waits > 0 {
            self.streams.infer_waits_from_calls(
                stream,
                start,
                is_collective,
                &mut self.gpu_sources,
            );
        }
        if launch.is_none() && self.gpu_sources.is_empty() {
            // Without any source, the event would cut the critical path short.
            launch = Some(self.host.last);
        }
        let known_sources = self.gpu_sources.iter().chain(&launch);
        let ready = known_sources.map(|source| source.time).max().unwrap_or(0);
        if let Some(source) = self.streams.infer_wait_from_timing(ready, start) {
            self.gpu_sources.push(source);
        }

        let from_gpu = self.gpu_sources.iter().map(|&end| Source {
            end,
            latency: KERNEL_GAP_NS,
        });
        let from_host = launch.map(|end| Source {
            end,
            latency: LAUNCH_LATENCY_NS,
        });
        let sources = from_gpu.chain(from_host);
        let end = match work.bucket {
            Bucket::Communication => {
                let collective = self.collective_by_first_kernel.first(id);
                let (nodes, end) =
                    self.nodes
                        .add_collective(Some(id), collective, start, duration, sources);
                if let Some(collective) = collective {
                    self.collectives[collective.index()] = Some(nodes);
                }
                end
            }
            Bucket::Transfer => {
                self.nodes
                    .add(Activity::Transfer, Some(id), start, duration, sources)
            }
            _ => self
                .nodes
                .add(Activity::Compute, Some(id), start, duration, sources),
        };
        self.streams.push(stream, work.launched, end, is_collective);
        end
    }
}
