//! The host's time, as one chain of nodes.
//!
//! One chain is enough for all threads: Python runs one thread at a time, and the main thread waits
//! while autograd's thread works. The chain grows in two ways. The host *works* up to some time,
//! which adds a node for each activity in that time. Or it *waits* for work on a device, which adds
//! a node whose own time is only what remains of the call after the awaited work has ended.
//!
//! For example, the host calls `cudaDeviceSynchronize` from 20 to 100 µs, and the last kernel ends
//! at 96 µs. The call's node follows that kernel and has 4 µs of its own. The other 76 µs are the
//! slack of the edge from the host's previous node.

use super::clock::RankClock;
use super::nodes::{Activity, NodeBuilder, NodeEnd, Source};
use crate::names::Tag;
use crate::run::View;
use crate::trace::{Intervals, Span, WorkId};
use std::iter::once;

/// The growing end of one rank's chain of host nodes. Its methods take times of the trace.
pub(super) struct HostChain<'a> {
    view: &'a View,
    pub clock: RankClock<'a>,
    /// When the host was in the driver's calls that allocate or free memory.
    allocating: Intervals,
    /// The last node of the chain.
    pub last: NodeEnd,
    /// How far the chain has got, in the trace's time.
    pub now: i64,
    /// When the first step's marker begins, until the chain has got that far.
    first_marker: Option<i64>,
    /// The node that ends at the first step's marker, once the chain has got that far.
    pub at_first_marker: Option<NodeEnd>,
}

impl<'a> HostChain<'a> {
    /// Starts a chain with an empty node at the start of the run.
    pub fn new(
        nodes: &mut NodeBuilder,
        view: &'a View,
        clock: RankClock<'a>,
        first_marker: Option<i64>,
    ) -> Self {
        let is_allocation = Tag::DriverAllocation.among(&view.trace);
        Self {
            view,
            clock,
            allocating: view.trace.time_in_calls(&is_allocation, 0),
            last: nodes.add(Activity::Host, None, 0, 0, []),
            now: clock.start,
            first_marker,
            at_first_marker: None,
        }
    }

    /// Adds the host's work from now until `time`, which leads up to launching `work`.
    pub fn work_until(&mut self, nodes: &mut NodeBuilder, time: i64, work: Option<WorkId>) {
        // The host's time before the first step must not share a node with its time in the step.
        if let Some(marker) = self.first_marker.take_if(|marker| *marker <= time) {
            self.work_until(nodes, marker, work);
            self.at_first_marker = Some(self.last);
        }
        let span = Span {
            start: self.now,
            end: time.max(self.now),
        };
        let stalls = &self.view.stalls;
        // Activities can overlap, so each gets at most the time that those before it leave. The
        // plain work of the host gets all the rest.
        let activities = [
            (Activity::ColdStart, stalls.cold.within(span)),
            (Activity::Profiler, stalls.profiler.within(span)),
            (Activity::DataLoading, self.view.phases.data.within(span)),
            (Activity::Allocation, self.allocating.within(span)),
            (Activity::Host, i64::MAX),
        ];
        let end = self.clock.at(span.end);
        for (activity, time_in_activity) in activities {
            let own_time = time_in_activity.min(end - self.last.time);
            if own_time > 0 {
                self.append(nodes, activity, work, own_time);
            }
        }
        self.now = span.end;
    }

    /// Adds one node for `work` that the host does itself, from now until `time`.
    pub fn compute_until(
        &mut self,
        nodes: &mut NodeBuilder,
        time: i64,
        activity: Activity,
        work: WorkId,
    ) {
        let own_time = self.clock.at(time) - self.last.time;
        self.append(nodes, activity, Some(work), own_time);
        self.now = time;
    }

    /// Adds a `call` in which the host is blocked until all of `awaited` have ended.
    pub fn wait(&mut self, nodes: &mut NodeBuilder, call: Span, awaited: &[NodeEnd]) {
        self.work_until(nodes, call.start, None);

        let returned = self.now.max(call.end);
        let returned_on_clock = self.clock.at(returned);
        let resumed_on_clock = awaited
            .iter()
            .map(|end| end.time)
            .fold(self.last.time, i64::max)
            .min(returned_on_clock);
        let rest_of_call = Span {
            start: returned - (returned_on_clock - resumed_on_clock),
            end: returned,
        };

        // A first cudaFree waits for the device too, and then sets a library up. Such a stall is
        // kept out of the call's node, and gets a node of its own from `work_until`.
        let stalls = &self.view.stalls;
        let stalled = stalls.cold.within(rest_of_call) + stalls.profiler.within(rest_of_call);
        let own_time = rest_of_call.length() - stalled;
        let sources = once(self.last)
            .chain(awaited.iter().copied())
            .map(Source::immediate);
        self.last = nodes.add(Activity::Sync, None, resumed_on_clock, own_time, sources);
        self.now = rest_of_call.start;
        self.work_until(nodes, returned, None);
    }

    /// Adds a node that follows at once on the last node of the chain.
    fn append(
        &mut self,
        nodes: &mut NodeBuilder,
        activity: Activity,
        work: Option<WorkId>,
        own_time: i64,
    ) {
        let previous = Source::immediate(self.last);
        self.last = nodes.add(activity, work, self.last.time, own_time, [previous]);
    }
}
