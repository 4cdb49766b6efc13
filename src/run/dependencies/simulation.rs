//! Runs a graph again with other durations, and follows the chain that sets its length.

use super::{Activity, Edge, Graph, Node, NodeId, RankGraph};
use crate::trace::{Id, Ids};

/// `rank` is a place among the graph's ranks.
pub(crate) trait Scenario {
    /// The node's new own time.
    fn own(&self, rank: usize, node: &Node) -> f64;

    fn gap(&self, node: &Node) -> f64 {
        node.gap as f64
    }

    /// Whether the host goes on without waiting for the device.
    fn drops_syncs(&self) -> bool {
        false
    }
}

pub(crate) struct AsRecorded;

impl Scenario for AsRecorded {
    fn own(&self, _: usize, node: &Node) -> f64 {
        node.own as f64
    }
}

/// A node on the critical path, with the parts of its own time and of the gap before it that the path holds.
#[derive(Clone, Copy)]
pub(crate) struct Segment {
    pub rank: usize,
    pub node: Node,
    pub own: f64,
    pub gap: f64,
}

pub(crate) struct Simulation<'a, C> {
    graph: &'a Graph,
    scenario: &'a C,
    /// How much later each node ends. Empty if nothing changed.
    shifts: Vec<f64>,
}

/// Replays that run side by side hold at most so many shifts together.
const MOST_SHIFTS: usize = 1 << 21;

impl Graph {
    pub fn simulations_at_once(&self) -> usize {
        (MOST_SHIFTS / self.nodes.len().max(1)).max(1)
    }

    pub fn as_recorded(&self) -> Simulation<'_, AsRecorded> {
        Simulation {
            graph: self,
            scenario: &AsRecorded,
            shifts: Vec::new(),
        }
    }

    pub fn simulate<'a, C: Scenario>(&'a self, scenario: &'a C) -> Simulation<'a, C> {
        let mut replay = Simulation {
            graph: self,
            scenario,
            shifts: vec![0.0; self.nodes.len()],
        };
        let in_own_order = Ids::below(if self.order.is_empty() {
            self.nodes.len()
        } else {
            0
        });
        for id in in_own_order.iter().chain(self.order.iter().copied()) {
            let node = &self.nodes.get(id);
            let start = replay.latest_source(node).map_or(0.0, |(_, shift)| shift);
            replay.shifts[id.index()] =
                start + scenario.own(self.rank_of(id), node) - node.own as f64;
        }
        replay
    }
}

impl<C: Scenario> Simulation<'_, C> {
    fn shift(&self, node: NodeId) -> f64 {
        self.shifts.get(node.index()).copied().unwrap_or(0.0)
    }

    /// With how much later it lets the node start.
    #[inline(always)]
    fn latest_source(&self, node: &Node) -> Option<(NodeId, f64)> {
        let nodes = &self.graph.nodes;
        let shift = |edge: Edge| (edge.source, self.shift(edge.source) - edge.slack as f64);
        if node.activity == Activity::Sync && self.scenario.drops_syncs() {
            return nodes
                .sources_of(node)
                .find(|edge| !nodes.get(edge.source).activity.is_work())
                .map(shift);
        }
        let recorded = (
            node.source?,
            self.shift(node.source?) + self.scenario.gap(node) - node.gap as f64,
        );
        let later =
            |latest: (_, f64), other: (_, f64)| if other.1 > latest.1 { other } else { latest };
        Some(if self.shifts.is_empty() {
            recorded
        } else {
            nodes.edges_of(node).map(shift).fold(recorded, later)
        })
    }

    /// The longest rank's end, and its span.
    fn end(&self) -> Option<(NodeId, f64)> {
        let growth = |rank: &RankGraph| {
            self.shift(rank.end) - rank.start.map_or(0.0, |start| self.shift(start))
        };
        let ends = self
            .graph
            .ranks
            .iter()
            .map(|rank| (rank.end, rank.span as f64 + growth(rank)));
        ends.rev().max_by(|a, b| a.1.total_cmp(&b.1))
    }

    pub fn graph(&self) -> &Graph {
        self.graph
    }

    /// In nanoseconds.
    pub fn span(&self) -> f64 {
        self.end().map_or(0.0, |(_, span)| span.max(0.0))
    }

    /// From the end backwards. It is cut where it reaches the span, and falls short of that if it leads to a rank that
    /// began to record later.
    pub fn path(&self) -> impl Iterator<Item = Segment> {
        let mut left = self.span();
        let mut overlap = 0.0;
        let mut next = self.end().map(|(end, _)| end);
        (0..self.graph.nodes.len()).map_while(move |_| {
            let node = self.graph.nodes.get(next?);
            let rank = self.graph.rank_of(next?);
            next = self.latest_source(&node).map(|(source, _)| source);
            let was_left = left;
            // Work that starts before its source has ended covers part of that.
            let [own, gap] =
                [self.scenario.own(rank, &node), self.scenario.gap(&node)].map(|time| {
                    let part = (time - overlap).clamp(0.0, left);
                    (overlap, left) = ((overlap - time).max(0.0), left - part);
                    part
                });
            (was_left > 0.0).then_some(Segment {
                rank,
                node,
                own,
                gap,
            })
        })
    }
}
