//! Builds the graph: adds the nodes of one rank after another, and then ties the ranks together.
//!
//! A rank always gets nodes for all of its steps. If only some steps are selected, two junctions
//! mark where the earlier work ends and where the selected work ends, and a simulation measures the
//! distance between the two.

use super::clock::RankClock;
use super::collectives::CollectiveNodes;
use super::host::HostChain;
use super::nodes::{Activity, NodeEnd, NodeId, Source};
use super::{Graph, RankGraph, cpu, gpu};
use crate::run::View;
use crate::run::job::JointCall;
use crate::trace::Ids;
use std::cmp::Reverse;

/// The junction at the edge of the selected steps follows this many of the last pieces of work,
/// which is enough to include the last piece of each busy stream.
const MAX_LAST_WORK: usize = 256;

impl Graph {
    /// The graph of a single rank.
    pub fn of_one(view: &View) -> Self {
        Self::new(&[Some(view)], &[])
    }

    /// The graph of a job whose matched collectives are `calls`. `views` has an entry for each rank
    /// of the job, which is `None` if the rank's trace was not kept.
    pub fn new(views: &[Option<&View>], calls: &[JointCall]) -> Self {
        let mut graph = Self::default();
        let mut indices_in_graph = Vec::new();
        for view in views {
            indices_in_graph.push(view.and_then(|view| graph.add_rank(view)));
        }
        // Every collective is lone until it is tied to another rank's.
        for rank in &graph.ranks {
            graph.lone_collectives += rank.collectives.iter().flatten().count();
        }
        graph.tie_ranks_together(calls, &indices_in_graph);
        graph
    }

    /// Adds a rank and returns its index, or returns `None` if the rank times no work.
    fn add_rank(&mut self, selected: &View) -> Option<usize> {
        if !selected.times_measure_real_work() {
            return None;
        }
        let processor = selected.busiest()?;
        let whole = selected.with_all_steps();
        let clock = RankClock {
            start: whole.processor(processor).window?.start,
            left_out: &whole.processor(processor).unrecorded_time.left_out,
        };
        let selected_window = selected.processor(processor).window?;

        let first_node = self.nodes.len();
        let host = HostChain::new(&mut self.nodes, &whole, clock);
        let added = if whole.on_gpu() {
            gpu::add_nodes(&mut self.nodes, &whole, host)
        } else {
            cpu::add_nodes(&mut self.nodes, &whole, host)
        };
        self.inferred_waits += added.inferred_waits;

        let mut start = None;
        let mut last_nodes = added.last_nodes;
        let mut collectives = added.collectives;
        if selected.selection.steps.is_some() {
            let nodes = Ids::new(first_node..self.nodes.len());
            let earlier_work = self.last_work_by(selected_window.start, &whole, nodes, clock);
            if !earlier_work.is_empty() {
                start = Some(self.add_junction_after(earlier_work, i64::MAX));
            }
            last_nodes = self.last_work_by(selected_window.end, &whole, nodes, clock);
            collectives = selected_collectives(selected, &whole, &collectives);
        }
        let end_time = clock.at(selected_window.end);
        let end = self.add_junction_after(last_nodes, end_time);
        let span = end_time - clock.at(selected_window.start);

        self.ranks.push(RankGraph {
            view: whole,
            span,
            steps: selected.processor(processor).steps.len(),
            nodes: Ids::new(first_node..self.nodes.len()),
            start,
            end,
            collectives,
        });
        Some(self.ranks.len() - 1)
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

    /// The last pieces of work among `nodes` that have ended by `trace_time`, latest first.
    fn last_work_by(
        &self,
        trace_time: i64,
        view: &View,
        nodes: Ids<NodeId>,
        clock: RankClock,
    ) -> Vec<NodeEnd> {
        let mut ends = Vec::new();
        for id in nodes.iter() {
            let node = self.nodes.get(id);
            if let Some(work) = node.work
                && node.activity.is_work()
            {
                let end = view.work(work).span.end;
                if end <= trace_time {
                    ends.push(NodeEnd {
                        node: id,
                        time: clock.at(end),
                    });
                }
            }
        }
        ends.sort_by_key(|end| Reverse(end.time));
        ends.truncate(MAX_LAST_WORK);
        ends
    }
}

/// Picks the nodes of the selected collectives from `nodes`, which has an entry for each collective
/// of the `whole` run.
fn selected_collectives(
    selected: &View,
    whole: &View,
    nodes: &[Option<CollectiveNodes>],
) -> Vec<Option<CollectiveNodes>> {
    let mut picked = Vec::new();
    for collective in selected.collectives() {
        let position = whole
            .collectives()
            .binary_search_by_key(&(collective.span, &collective.events), |other| {
                (other.span, &other.events)
            });
        picked.push(match position {
            Ok(index) => nodes.get(index).copied().flatten(),
            Err(_) => None,
        });
    }
    picked
}
