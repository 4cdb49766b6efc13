//! Walks the critical path of a simulation: backwards from the end, from each node to the source
//! that it waits for. All times are in nanoseconds.

use super::graph::Place;
use super::nodes::Node;
use super::simulation::{Scenario, Simulation};

/// A node on the critical path.
#[derive(Clone, Copy)]
pub(crate) struct Segment {
    /// An index into [`Graph::ranks`](super::Graph::ranks).
    pub rank: usize,
    pub node: Node,
    /// The part of the node's own time that is on the path.
    pub own_time: f64,
    /// The part of the gap before the node that is on the path.
    pub gap: f64,
}

impl<S: Scenario> Simulation<'_, S> {
    /// The critical path, from its end backwards.
    ///
    /// The path is cut where its segments add up to the span. It falls short of the span if it
    /// leads to a rank that began to record later.
    pub fn path(&self) -> impl Iterator<Item = Segment> {
        let end = self.longest_rank().map(|rank| Place {
            rank: rank as u32,
            node: self.graph.ranks[rank].selection.end,
        });
        let walk = PathWalk {
            simulation: self,
            next: end,
            time_left: self.span(),
            overlap: 0.0,
        };
        // Collectives that were matched wrongly can close a cycle, which must not be walked
        // forever.
        walk.take(self.graph.node_count())
    }

    /// What lies of the critical path in a selected part. For whole steps, that is all of it.
    pub fn selected_path(&self) -> impl Iterator<Item = Segment> {
        self.path().filter_map(|mut segment| {
            let share = self.graph.ranks[segment.rank].selected_share(&segment.node);
            segment.own_time *= share;
            segment.gap *= share;
            (share > 0.0).then_some(segment)
        })
    }
}

struct PathWalk<'a, S> {
    simulation: &'a Simulation<'a, S>,
    next: Option<Place>,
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
        let place = self.next?;
        let rank = place.rank as usize;
        let (node, tie) = simulation.graph.node_at(place);
        let source = simulation.latest_source(place, &node, tie);
        self.next = source.map(|source| source.place);

        let own_time = self.walk_over(simulation.own_time(rank, &node));
        let gap = self.walk_over(source.map_or(0.0, |source| source.gap));
        Some(Segment {
            rank,
            node,
            own_time,
            gap,
        })
    }
}
