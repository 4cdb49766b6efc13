//! Simulates the graph with other durations, and walks the critical path of the result.
//!
//! The [parent module](super) explains shifts, with a worked example. All times are in nanoseconds.

use super::nodes::{Activity, Edge, Node, NodeId};
use super::{Graph, RankGraph};
use crate::trace::Id;

/// Simulations that run side by side hold at most this many shifts together, which is 16 MiB.
const MAX_CONCURRENT_SHIFTS: usize = 1 << 21;

/// A change whose effect is to be simulated, such as "matmuls take half as long".
pub(crate) trait Scenario {
    /// The node's own time after the change. `rank` is an index into [`Graph::ranks`].
    fn own_time(&self, rank: usize, node: &Node) -> f64;

    /// The gap before the node after the change.
    fn gap(&self, node: &Node) -> f64 {
        node.gap as f64
    }

    /// Whether the host goes on without waiting for the device.
    fn drops_syncs(&self) -> bool {
        false
    }
}

/// The scenario that changes nothing.
pub(crate) struct AsRecorded;

impl Scenario for AsRecorded {
    fn own_time(&self, _: usize, node: &Node) -> f64 {
        node.own_time as f64
    }
}

/// A node on the critical path.
#[derive(Clone, Copy)]
pub(crate) struct Segment {
    /// An index into [`Graph::ranks`].
    pub rank: usize,
    pub node: Node,
    /// The part of the node's own time that is on the path.
    pub own_time: f64,
    /// The part of the gap before the node that is on the path.
    pub gap: f64,
}

/// The result of simulating a graph under a scenario.
pub(crate) struct Simulation<'a, S> {
    graph: &'a Graph,
    scenario: &'a S,
    /// How much later each node ends than in the recording. It is empty if nothing changed.
    shifts: Vec<f64>,
}

/// The source that a node waits for in a simulation.
#[derive(Clone, Copy)]
struct LatestSource {
    node: NodeId,
    /// How much later than in the recording this source lets the waiting node start.
    start_shift: f64,
}

impl Graph {
    /// How many simulations of this graph may run side by side without taking much memory.
    pub fn simulations_at_once(&self) -> usize {
        (MAX_CONCURRENT_SHIFTS / self.nodes.len().max(1)).max(1)
    }

    /// The run as it was recorded. Nothing is computed until its path is walked.
    pub fn as_recorded(&self) -> Simulation<'_, AsRecorded> {
        Simulation {
            graph: self,
            scenario: &AsRecorded,
            shifts: Vec::new(),
        }
    }

    /// Works out how every node moves under the scenario, in one pass over the nodes.
    pub fn simulate<'a, S: Scenario>(&'a self, scenario: &'a S) -> Simulation<'a, S> {
        let mut simulation = Simulation {
            graph: self,
            scenario,
            shifts: vec![0.0; self.nodes.len()],
        };
        if self.order.is_empty() {
            simulation.compute_shifts(self.nodes.ids().iter());
        } else {
            simulation.compute_shifts(self.order.iter().copied());
        }
        simulation
    }
}

impl<S: Scenario> Simulation<'_, S> {
    pub fn graph(&self) -> &Graph {
        self.graph
    }

    /// The simulated length of the selected steps. A job is as long as its longest rank.
    pub fn span(&self) -> f64 {
        self.longest_rank()
            .map_or(0.0, |rank| self.span_of(rank).max(0.0))
    }

    /// The critical path, from its end backwards.
    ///
    /// The path is cut where its segments add up to the span. It falls short of the span if it
    /// leads to a rank that began to record later.
    pub fn path(&self) -> impl Iterator<Item = Segment> {
        let walk = PathWalk {
            simulation: self,
            next_node: self.longest_rank().map(|rank| rank.end),
            time_left: self.span(),
            overlap: 0.0,
        };
        // Collectives that were matched wrongly can close a cycle, which must not be walked
        // forever.
        walk.take(self.graph.nodes.len())
    }

    /// Fills in the shifts. `order` must give each node after its sources.
    fn compute_shifts(&mut self, order: impl Iterator<Item = NodeId>) {
        for id in order {
            let node = &self.graph.nodes.get(id);
            let start_shift = self
                .latest_source(node)
                .map_or(0.0, |source| source.start_shift);
            let new_own_time = self.scenario.own_time(self.graph.rank_of(id), node);
            self.shifts[id.index()] = start_shift + new_own_time - node.own_time as f64;
        }
    }

    fn shift(&self, node: NodeId) -> f64 {
        self.shifts.get(node.index()).copied().unwrap_or(0.0)
    }

    /// The source that the node waits for under the scenario, or `None` if it has no source.
    #[inline(always)]
    fn latest_source(&self, node: &Node) -> Option<LatestSource> {
        let nodes = &self.graph.nodes;
        if node.activity == Activity::Sync && self.scenario.drops_syncs() {
            // The host no longer waits for the device, so it only follows its own previous node.
            let from_host = nodes
                .all_edges(node)
                .find(|edge| !nodes.get(edge.source).activity.is_work())?;
            return Some(self.source_of(from_host));
        }

        let waited_for = node.waited_for?;
        let mut latest = LatestSource {
            node: waited_for,
            start_shift: self.shift(waited_for) + self.scenario.gap(node) - node.gap as f64,
        };
        if self.shifts.is_empty() {
            // Nothing has moved, so no other source can have become the latest.
            return Some(latest);
        }
        for edge in nodes.other_edges(node) {
            let other = self.source_of(edge);
            if other.start_shift > latest.start_shift {
                latest = other;
            }
        }
        Some(latest)
    }

    /// The edge's source, with the start that it allows: the slack absorbs part of its shift.
    #[inline(always)]
    fn source_of(&self, edge: Edge) -> LatestSource {
        LatestSource {
            node: edge.source,
            start_shift: self.shift(edge.source) - edge.slack as f64,
        }
    }

    /// The simulated length of one rank's selected steps.
    fn span_of(&self, rank: &RankGraph) -> f64 {
        let start_shift = rank.start.map_or(0.0, |start| self.shift(start));
        let growth = self.shift(rank.end) - start_shift;
        rank.span as f64 + growth
    }

    /// The rank with the longest simulated span, or the first such rank in a tie.
    fn longest_rank(&self) -> Option<&RankGraph> {
        let ranks = self.graph.ranks.iter().rev();
        ranks.max_by(|a, b| self.span_of(a).total_cmp(&self.span_of(b)))
    }
}

/// Walks the critical path backwards, from each node to the source that it waits for.
struct PathWalk<'a, S> {
    simulation: &'a Simulation<'a, S>,
    next_node: Option<NodeId>,
    /// The part of the span that no segment holds yet.
    time_left: f64,
    /// How far the segments so far reach back into the time that comes next. Work that starts
    /// before its source has ended has a negative gap, and covers the end of that source.
    overlap: f64,
}

impl<S> PathWalk<'_, S> {
    /// Walks back over a node's own time or gap, and returns the part of it that is on the path.
    fn walk_over(&mut self, time: f64) -> f64 {
        let on_path = (time - self.overlap).clamp(0.0, self.time_left);
        self.overlap = (self.overlap - time).max(0.0);
        self.time_left -= on_path;
        on_path
    }
}

impl<S: Scenario> Iterator for PathWalk<'_, S> {
    type Item = Segment;

    fn next(&mut self) -> Option<Segment> {
        if self.time_left <= 0.0 {
            return None;
        }
        let simulation = self.simulation;
        let id = self.next_node?;
        let node = simulation.graph.nodes.get(id);
        let rank = simulation.graph.rank_of(id);
        self.next_node = simulation.latest_source(&node).map(|source| source.node);

        let own_time = self.walk_over(simulation.scenario.own_time(rank, &node));
        let gap = self.walk_over(simulation.scenario.gap(&node));
        Some(Segment {
            rank,
            node,
            own_time,
            gap,
        })
    }
}

#[cfg(test)]
mod tests {
    use super::super::nodes::Source;
    use super::*;

    /// Kernel A of the worked example, the only node that takes 50, takes this time instead.
    struct KernelATakes(f64);

    impl Scenario for KernelATakes {
        fn own_time(&self, _: usize, node: &Node) -> f64 {
            if node.own_time == 50 {
                self.0
            } else {
                node.own_time as f64
            }
        }
    }

    /// The worked example of the parent module, and the node of its kernel B.
    fn worked_example() -> (Graph, NodeId) {
        let mut graph = Graph::default();
        let nodes = &mut graph.nodes;
        let launch = |end| Source { end, latency: 4 };
        let host_1 = nodes.add(Activity::Host, None, 0, 10, []);
        let a = nodes.add(Activity::Compute, None, 14, 50, [launch(host_1)]);
        let host_2 = nodes.add(Activity::Host, None, 10, 10, [Source::immediate(host_1)]);
        let b = nodes.add(
            Activity::Compute,
            None,
            66,
            30,
            [Source::immediate(a), launch(host_2)],
        );
        (graph, b.node)
    }

    #[test]
    fn a_saving_within_the_slack_is_gained_in_full() {
        let (graph, b) = worked_example();
        assert_eq!(graph.simulate(&KernelATakes(25.0)).shift(b), 25.0 - 50.0);
    }

    #[test]
    fn a_kernel_cannot_move_before_its_launch() {
        let (graph, b) = worked_example();
        let earliest_start = 20.0 + 4.0;
        assert_eq!(
            graph.simulate(&KernelATakes(0.0)).shift(b),
            earliest_start - 66.0
        );
    }
}
