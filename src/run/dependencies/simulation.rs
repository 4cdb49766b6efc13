//! Simulates the graph with other durations.
//!
//! The [parent module](super) explains shifts, with a worked example. All times are in nanoseconds.

use super::graph::{Graph, Place, TieId};
use super::nodes::{Activity, Edge, Node};
use super::period::Period;
use crate::run::SyncOrigin;
use crate::trace::{Id, IdVec};
use std::ops::RangeInclusive;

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

    /// Whether the host goes on without waiting in the syncs with this origin.
    fn drops_sync(&self, _origin: SyncOrigin) -> bool {
        false
    }

    /// The least and the most that the change multiplies any time by. The range must include 1.
    /// The default suits a change that only makes things quicker.
    fn factors(&self) -> RangeInclusive<f64> {
        0.0..=1.0
    }
}

/// The scenario that changes nothing.
pub(crate) struct AsRecorded;

impl Scenario for AsRecorded {
    fn own_time(&self, _: usize, node: &Node) -> f64 {
        node.own_time as f64
    }
}

/// The result of simulating a graph under a scenario.
pub(crate) struct Simulation<'a, S> {
    pub(super) graph: &'a Graph,
    pub(super) scenario: &'a S,
    /// For each rank, how much later each node ends than in the recording. It is empty if nothing
    /// changed.
    shifts: Vec<Vec<f64>>,
    /// The least share of any rank's plain host work that is kept; 1 in the run as recorded.
    least_host_share: f64,
    /// The last rank to arrive at each tie, once the simulation has got there.
    last_arrivals: IdVec<TieId, Option<LatestSource>>,
}

/// The source that a node waits for in a simulation.
#[derive(Clone, Copy)]
pub(super) struct LatestSource {
    pub place: Place,
    /// The time from the source's end to the start of the waiting node.
    pub gap: f64,
    /// How much later than in the recording this source lets the waiting node start.
    start_shift: f64,
}

impl Graph {
    /// How many simulations of this graph may run side by side without taking much memory.
    pub fn simulations_at_once(&self) -> usize {
        (MAX_CONCURRENT_SHIFTS / self.node_count().max(1)).max(1)
    }

    /// The run as it was recorded. Nothing is computed until its path is walked.
    pub fn as_recorded(&self) -> Simulation<'_, AsRecorded> {
        Simulation {
            graph: self,
            scenario: &AsRecorded,
            shifts: Vec::new(),
            least_host_share: 1.0,
            last_arrivals: IdVec::filled(None, self.ties.len()),
        }
    }

    /// Whether the recorder measured that the profiler slows some rank's host.
    pub fn knows_profilers_share(&self) -> bool {
        self.ranks
            .iter()
            .any(|rank| rank.unprofiled_host_share < 1.0)
    }

    /// The run that predictions are compared with: as recorded, less any measured time of the
    /// profiler's.
    pub fn baseline(&self) -> Simulation<'_, AsRecorded> {
        if self.knows_profilers_share() {
            self.simulate(&AsRecorded)
        } else {
            self.as_recorded()
        }
    }

    /// Works out how every node moves under the scenario, in one pass over the nodes. Any measured
    /// time of the profiler's is left out, so that no change seems to save it.
    pub fn simulate<'a, S: Scenario>(&'a self, scenario: &'a S) -> Simulation<'a, S> {
        let node_counts = self.ranks.iter().map(|rank| rank.nodes.len());
        let mut simulation = Simulation {
            graph: self,
            scenario,
            shifts: node_counts.map(|count| vec![0.0; count]).collect(),
            least_host_share: self
                .ranks
                .iter()
                .map(|rank| rank.unprofiled_host_share)
                .fold(1.0, f64::min),
            last_arrivals: IdVec::filled(None, self.ties.len()),
        };
        if self.order.is_empty() {
            self.places().for_each(|place| simulation.visit(place));
        } else {
            self.order.iter().for_each(|place| simulation.visit(place));
        }
        simulation
    }
}

impl<S: Scenario> Simulation<'_, S> {
    pub fn graph(&self) -> &Graph {
        self.graph
    }

    /// The simulated length of what is selected. A job is as long as its longest rank.
    pub fn span(&self) -> f64 {
        match self.longest_rank() {
            Some(rank) => self.span_of(rank),
            None => 0.0,
        }
    }

    /// The simulated length of a mean step, on the rank where that is longest.
    pub fn step(&self) -> f64 {
        let mut longest = 0.0;
        for (index, rank) in self.graph.ranks.iter().enumerate() {
            let step = self.length_of(index, rank.steps) / rank.step_count as f64;
            longest = step.max(longest);
        }
        longest
    }

    /// The index of the rank with the longest simulated span, or of the first such rank in a tie.
    pub(super) fn longest_rank(&self) -> Option<usize> {
        let spans = (0..self.graph.ranks.len()).map(|rank| (rank, self.span_of(rank)));
        let (longest, _) = spans.rev().max_by(|(_, a), (_, b)| a.total_cmp(b))?;
        Some(longest)
    }

    fn span_of(&self, rank: usize) -> f64 {
        self.length_of(rank, self.graph.ranks[rank].selection)
    }

    /// The simulated length of one of a rank's periods.
    ///
    /// A change can move time from one step into its neighbour. If quicker kernels end a step 2 ms
    /// earlier, and the next step waits for its host as before, then that step grows by 2 ms. Such
    /// time is neither won nor lost, so no period changes by more than the scenario's factors.
    fn length_of(&self, rank: usize, period: Period) -> f64 {
        let end = Place {
            rank: rank as u32,
            node: period.end,
        };
        let mut growth = self.shift(end);
        if let Some(start) = period.start {
            growth -= self.shift(end.with_node(start));
        }
        let recorded = period.length as f64;
        let factors = self.scenario.factors();
        (recorded + growth)
            .min(recorded * factors.end())
            .max(recorded * factors.start() * self.least_host_share)
    }

    /// A node's own time in this simulation.
    #[inline(always)]
    pub(super) fn own_time(&self, rank: usize, node: &Node) -> f64 {
        let changed = self.scenario.own_time(rank, node);
        let own_time = self.within_selection(rank, node, node.own_time, changed);
        if self.least_host_share < 1.0 && node.activity.is_python_or_dispatch() {
            return own_time * self.graph.ranks[rank].unprofiled_host_share;
        }
        own_time
    }

    /// A change applies only to what is selected. This gives one of the node's times, which is
    /// `recorded` outside the selection and `changed` inside it.
    #[inline(always)]
    fn within_selection(&self, rank: usize, node: &Node, recorded: i64, changed: f64) -> f64 {
        let recorded = recorded as f64;
        match &self.graph.ranks[rank].part {
            Some(part) if changed != recorded => {
                recorded + part.share_of(node) * (changed - recorded)
            }
            _ => changed,
        }
    }

    /// Fills in the shift of a node whose sources have been visited.
    #[inline(always)]
    fn visit(&mut self, place: Place) {
        let (node, tie) = self.graph.node_at(place);
        let source = self.latest_source(place, &node, tie);
        if let Some(tie) = tie {
            self.last_arrivals[tie] = source;
        }
        let start_shift = source.map_or(0.0, |source| source.start_shift);
        let rank = place.rank as usize;
        let growth = self.own_time(rank, &node) - node.own_time as f64;
        self.shifts[rank][place.node.index()] = start_shift + growth;
    }

    #[inline(always)]
    fn shift(&self, place: Place) -> f64 {
        match self.shifts.get(place.rank as usize) {
            Some(shifts) => shifts[place.node.index()],
            None => 0.0,
        }
    }

    /// The source that the node at `place` waits for under the scenario, if it has any.
    #[inline(always)]
    pub(super) fn latest_source(
        &self,
        place: Place,
        node: &Node,
        tie: Option<TieId>,
    ) -> Option<LatestSource> {
        if let Some(tie) = tie {
            return self.last_arrivals[tie].or_else(|| self.last_arrival(tie));
        }
        let rank = place.rank as usize;
        let nodes = &self.graph.ranks[rank].nodes;
        if let Activity::Sync(Some(origin)) = node.activity
            && self.scenario.drops_sync(origin)
            && self.graph.ranks[rank].selected_share(node) > 0.0
        {
            // The host no longer waits for the device, so it only follows its own previous node.
            let from_host = nodes
                .all_edges(node)
                .find(|edge| nodes.get(edge.source).activity.is_host_time())?;
            return Some(self.source_of(place, from_host));
        }

        let waited_for = place.with_node(node.waited_for?);
        let gap = self.within_selection(rank, node, node.gap, self.scenario.gap(node));
        let mut latest = LatestSource {
            place: waited_for,
            gap,
            start_shift: self.shift(waited_for) + gap - node.gap as f64,
        };
        if self.shifts.is_empty() {
            // Nothing has moved, so no other source can have become the latest.
            return Some(latest);
        }
        for edge in nodes.other_edges(node) {
            let other = self.source_of(place, edge);
            if other.start_shift > latest.start_shift {
                latest = other;
            }
        }
        Some(latest)
    }

    /// The source of an edge to the node at `place`. The slack absorbs part of the source's shift.
    #[inline(always)]
    fn source_of(&self, place: Place, edge: Edge) -> LatestSource {
        let source = place.with_node(edge.source);
        LatestSource {
            place: source,
            gap: edge.latency as f64,
            start_shift: self.shift(source) - edge.slack as f64,
        }
    }

    /// The rank that arrives last at a collective, or the first such rank in a tie.
    fn last_arrival(&self, tie: TieId) -> Option<LatestSource> {
        let arrivals = self.graph.ties[tie].arrivals.iter();
        let sources = arrivals.map(|arrival| LatestSource {
            place: arrival.place,
            gap: 0.0,
            start_shift: self.shift(arrival.place) - arrival.slack as f64,
        });
        sources
            .rev()
            .max_by(|a, b| a.start_shift.total_cmp(&b.start_shift))
    }
}
