//! The nodes of a rank that runs on a CPU: one chain of operators, with collectives beside it.
//!
//! Operators are nodes of the host's own chain. Collectives run on worker threads, and the trace
//! does not say when the main thread waits for one. So a long pause between operators, during which
//! a collective ends, is taken to be a wait for that collective.
//!
//! ```text
//! main thread   [ op 1 ][ op 2 ]      pause      [ op 3 ]
//! worker                [       all-reduce      ]
//! ```
//!
//! Here the all-reduce follows op 1, and op 3 follows both op 2 and the all-reduce.

use super::host::HostChain;
use super::nodes::{Activity, CollectiveId, CollectiveNodes, NodeBuilder, NodeEnd, Source};
use super::rank::AddedNodes;
use crate::names::{CollectiveKind, Tag};
use crate::run::{Bucket, View, Work};
use crate::trace::{Id, IdVec, NameId, Span, WorkId};
use std::collections::BTreeMap;

/// A pause must last longer than this until a collective ends, to count as a wait for it. A shorter
/// pause is the host's own work between two operators.
const MIN_WAIT_NS: i64 = 100_000;

struct Builder<'a> {
    nodes: &'a mut NodeBuilder,
    view: &'a View,
    host: HostChain<'a>,
    /// The nodes of the collectives that have begun. Its length is the index of the next
    /// collective.
    collectives: Vec<Option<CollectiveNodes>>,
    /// The collectives that are still running, by their end in the trace's time and their index.
    running: BTreeMap<(i64, usize), NodeEnd>,
}

/// Adds the nodes of all of a rank's operators and collectives, in order of time.
pub(super) fn add_nodes<'a>(
    nodes: &'a mut NodeBuilder,
    view: &'a View,
    host: HostChain<'a>,
) -> AddedNodes {
    let mut builder = Builder {
        nodes,
        view,
        host,
        collectives: Vec::new(),
        running: BTreeMap::new(),
    };
    let is_worker_range = view.trace.by_name(is_range_of_gloo_worker);
    for id in view.ledger.work_in_time.iter() {
        let work = view.work(id);
        let is_beside_chain = work.bucket == Bucket::Communication
            || work.span.end <= builder.host.now
            || is_inside_range(view, work, &is_worker_range);
        if !is_beside_chain {
            builder.add_operator(id, work.span);
        }
    }
    let window = view.processor(view.main_processor()).window;
    builder.pause_until(window.map_or(0, |window| window.end));
    builder.host.finish_steps(builder.nodes);

    let mut last_nodes: Vec<NodeEnd> = builder.running.into_values().collect();
    last_nodes.push(builder.host.last);
    AddedNodes {
        last_nodes,
        host_at_step_edges: builder.host.at_step_edges,
        collectives: builder.collectives,
        inferred_waits: 0,
    }
}

/// Whether the name is that of a collective on one of Gloo's worker threads. The operators in such
/// a range are the worker's own copies. A send is the exception: its range is on the main thread,
/// and holds the operators that follow the send.
fn is_range_of_gloo_worker(name: &str) -> bool {
    Tag::GlooRange.fits(name) && CollectiveKind::from_name(name) != Some(CollectiveKind::Send)
}

/// Whether the range around the work's operator has one of the wanted names.
fn is_inside_range(view: &View, work: Work, is_wanted: &IdVec<NameId, bool>) -> bool {
    let Some(op) = work.call.and_then(|call| view.call(call).op) else {
        return false;
    };
    let range = view.links.tree.annotation(op);
    range.is_some_and(|range| is_wanted[view.trace.op(range).name])
}

impl Builder<'_> {
    /// Adds one piece of an operator's own time to the chain, after the pause before it.
    fn add_operator(&mut self, id: WorkId, span: Span) {
        self.pause_until(span.start);
        self.host.work_until(self.nodes, span.start, Some(id));
        let activity = if self.view.phases.data.has(span.start) {
            Activity::DataLoading
        } else {
            Activity::Compute
        };
        self.host.compute_until(self.nodes, span.end, activity, id);
    }

    /// Handles a pause, in which no operator computes, from the chain's last node until `end`. It
    /// adds the collectives that have begun by then, and the waits for those that end.
    fn pause_until(&mut self, end: i64) {
        while let Some(next) = self.view.collectives().get(self.collectives.len())
            && next.span.start <= end
        {
            self.wait_for_collectives_ended_by(next.span.start);
            self.add_collective(next.span);
        }
        self.wait_for_collectives_ended_by(end);
    }

    /// Adds the next collective, which follows the chain's last node.
    fn add_collective(&mut self, span: Span) {
        // While another collective runs, the pause so far may yet turn out to be a wait for it.
        if self.running.is_empty() {
            self.host.work_until(self.nodes, span.start, None);
        }
        let index = self.collectives.len();
        let start = self.host.clock.at(span.start);
        let duration = self.host.clock.at(span.end) - start;
        let (nodes, end) = self.nodes.add_collective(
            None,
            Some(CollectiveId::from_index(index)),
            start,
            duration,
            [Source::immediate(self.host.last)],
        );
        self.running.insert((span.end, index), end);
        self.collectives.push(Some(nodes));
    }

    /// Retires the collectives that have ended by `time`. The host waited for them if it had been
    /// pausing for long when the last of them ended.
    fn wait_for_collectives_ended_by(&mut self, time: i64) {
        let still_running = self.running.split_off(&(time, usize::MAX));
        let ended = std::mem::replace(&mut self.running, still_running);
        let Some(&(last_end, _)) = ended.keys().next_back() else {
            return;
        };
        let pause = Span {
            start: self.host.now,
            end: last_end,
        };
        if pause.length() > MIN_WAIT_NS {
            let awaited: Vec<NodeEnd> = ended.into_values().collect();
            self.host.wait(self.nodes, pause, &awaited);
        }
    }
}
