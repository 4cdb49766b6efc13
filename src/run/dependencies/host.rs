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
use crate::run::View;
use crate::trace::{Span, WorkId};
use std::collections::BTreeMap;
use std::iter::once;

/// The growing end of one rank's chain of host nodes. Its methods take times of the trace.
pub(super) struct HostChain<'a> {
    view: &'a View,
    pub clock: RankClock<'a>,
    /// The last node of the chain.
    pub last: NodeEnd,
    /// How far the chain has got, in the trace's time.
    pub now: i64,
    /// For each kind of the host's named work, a time until which the host is not in it.
    next_named_work: Vec<i64>,
    /// The activity that the host's plain work gets.
    pub plain_activity: Activity,
    /// When the host last returned from a sync.
    pub last_sync: i64,
    /// The edges of steps that the chain has yet to reach, the latest first.
    edges_ahead: Vec<i64>,
    /// The node that ends at each edge of a step that the chain has reached.
    pub at_step_edges: BTreeMap<i64, NodeEnd>,
}

impl<'a> HostChain<'a> {
    /// Starts a chain with an empty node at the start of the run. No node will reach across any of
    /// the `step_edges`.
    pub fn new(
        nodes: &mut NodeBuilder,
        view: &'a View,
        clock: RankClock<'a>,
        mut step_edges: Vec<i64>,
    ) -> Self {
        step_edges.sort_unstable_by(|a, b| b.cmp(a));
        Self {
            view,
            clock,
            last: nodes.add(Activity::Host, None, 0, 0, []),
            now: clock.start,
            next_named_work: vec![clock.start; view.host.named_work.len()],
            plain_activity: Activity::Host,
            last_sync: i64::MIN,
            edges_ahead: step_edges,
            at_step_edges: BTreeMap::new(),
        }
    }

    /// Adds the host's work from now until `time`, which leads up to launching `work`.
    pub fn work_until(&mut self, nodes: &mut NodeBuilder, time: i64, work: Option<WorkId>) {
        while let Some(edge) = self.edges_ahead.pop_if(|edge| *edge <= time) {
            self.work_within_step(nodes, edge, work);
            self.at_step_edges.insert(edge, self.last);
        }
        self.work_within_step(nodes, time, work);
    }

    /// Adds the host's work up to the end of its last step.
    pub fn finish_steps(&mut self, nodes: &mut NodeBuilder) {
        if let Some(&last_edge) = self.edges_ahead.first() {
            self.work_until(nodes, last_edge, None);
        }
    }

    fn work_within_step(&mut self, nodes: &mut NodeBuilder, time: i64, work: Option<WorkId>) {
        let span = Span {
            start: self.now,
            end: time.max(self.now),
        };
        let end = self.clock.at(span.end);
        let view = self.view;
        for (index, &(activity, ref time)) in view.host.named_work.iter().enumerate() {
            if span.end <= self.next_named_work[index] {
                continue;
            }
            // The clock stands still during unrecorded time, and may leave less than this.
            let own_time = time.within(span).min(end - self.last.time);
            if own_time > 0 {
                self.append(nodes, activity, work, own_time);
            }
            let next = time
                .parts_in(Span {
                    start: span.end,
                    end: i64::MAX,
                })
                .next();
            self.next_named_work[index] = next.map_or(i64::MAX, |part| part.start);
        }
        if end > self.last.time {
            self.append(nodes, self.plain_activity, work, end - self.last.time);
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

        // A cudaFree waits for the device too, and then frees. Such work is kept out of the call's
        // node, and gets a node of its own from `work_until`.
        let account = &self.view.host;
        let named_work = account.named_work.iter();
        let stalled: i64 = named_work.map(|(_, time)| time.within(rest_of_call)).sum();
        let origin = account.origin_of_sync_ending_at(call.end);
        if origin.is_some() {
            self.last_sync = returned;
        }
        let own_time = rest_of_call.length() - stalled;
        let sources = once(self.last)
            .chain(awaited.iter().copied())
            .map(Source::immediate);
        self.last = nodes.add(
            Activity::Sync(origin),
            None,
            resumed_on_clock,
            own_time,
            sources,
        );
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
