//! Marks the part of a run whose length a simulation reports.
//!
//! Two junctions mark where the earlier work ends and where the period's own work ends. The
//! simulated length is the recorded one, plus how much further the two move apart.
//!
//! ```text
//! GPU      [ warm-up ]   [ step 1 ][ step 2 ][ step 3 ]   [ evaluation ]
//! steps                  ^ start                      ^ end
//! --step 2                         ^ start   ^ end
//! ```

use super::clock::RankClock;
use super::nodes::{Activity, Node, NodeBuilder, NodeEnd, NodeId, Source};
use super::rank::AddedNodes;
use crate::run::View;
use crate::trace::{Id, Span};
use std::cmp::Reverse;

/// The junction at the edge of a period follows this many of the last pieces of work, which is
/// enough to include the last piece of each busy stream.
const MAX_LAST_WORK: usize = 256;

/// A part of one rank's run.
#[derive(Clone, Copy)]
pub(crate) struct Period {
    /// The recorded length, in nanoseconds.
    pub length: i64,
    /// The junction at which the earlier work ends, if there is such work.
    pub(super) start: Option<NodeId>,
    /// The junction at which the period's work ends.
    pub(super) end: NodeId,
}

/// Adds the junctions of periods to a rank whose other nodes are complete.
pub(super) struct PeriodMarker<'a> {
    pub nodes: &'a mut NodeBuilder,
    /// The rank with all of its steps.
    pub view: &'a View,
    pub clock: RankClock<'a>,
    /// The time that the whole run covers, in the trace's time.
    pub whole_window: Span,
    /// When the host began the selected steps, and when it ended them.
    pub host_edges: [Option<i64>; 2],
    pub added: &'a AddedNodes,
}

impl PeriodMarker<'_> {
    /// Marks the period that covers `window`, which is in the trace's time.
    pub fn mark(&mut self, window: Span) -> Period {
        let start_time = self.clock.at(window.start);
        let end_time = self.clock.at(window.end);

        let [host_at_start, host_at_end] = self
            .host_edges
            .map(|edge| self.added.host_at_step_edges.get(&edge?).copied());

        let mut earlier = Vec::new();
        if window.start > self.whole_window.start {
            earlier = self.last_work_by(window.start);
            earlier.extend(host_at_start);
        }
        let mut start = None;
        if !earlier.is_empty() {
            start = Some(self.add_junction_after(earlier, start_time));
        }

        let mut last_nodes = if window.end < self.whole_window.end {
            self.last_work_by(window.end)
        } else {
            self.added.last_nodes.clone()
        };
        last_nodes.extend(host_at_end);
        Period {
            length: end_time - start_time,
            start,
            end: self.add_junction_after(last_nodes, end_time),
        }
    }

    /// Adds a junction that waits for all of `ends`. Another GPU's work may end after `deadline`,
    /// and then counts as ending at it.
    fn add_junction_after(&mut self, mut ends: Vec<NodeEnd>, deadline: i64) -> NodeId {
        // The first of several sources that end together is the one waited for, so the work that
        // really ended by the deadline goes first.
        ends.sort_by_key(|end| end.time > deadline);
        for end in &mut ends {
            end.time = end.time.min(deadline);
        }
        let time = ends.iter().map(|end| end.time).max().unwrap_or(0);
        let sources = ends.into_iter().map(Source::immediate);
        self.nodes
            .add(Activity::Junction, None, time, 0, sources)
            .node
    }

    /// The last pieces of work that have ended by `trace_time`, latest first.
    fn last_work_by(&self, trace_time: i64) -> Vec<NodeEnd> {
        let mut ends = Vec::new();
        for id in self.nodes.ids().iter() {
            if let Some(end) = self.end_of_work(&self.nodes.get(id))
                && end <= trace_time
            {
                ends.push(NodeEnd {
                    node: id,
                    time: self.clock.at(end),
                });
            }
            // A run has millions of nodes, so the list is cut back as it grows.
            if ends.len() == 16 * MAX_LAST_WORK {
                keep_latest(&mut ends);
            }
        }
        keep_latest(&mut ends);
        ends
    }

    /// When the node's work ended, in the trace's time. It is `None` for a node that is no work.
    fn end_of_work(&self, node: &Node) -> Option<i64> {
        if !node.activity.is_work() {
            return None;
        }
        match node.work {
            Some(work) => Some(self.view.work(work).span.end),
            // A collective on a CPU has no single piece of work.
            None => Some(self.view.collectives()[node.collective?.index()].span.end),
        }
    }
}

fn keep_latest(ends: &mut Vec<NodeEnd>) {
    ends.sort_by_key(|end| Reverse(end.time));
    ends.truncate(MAX_LAST_WORK);
}
