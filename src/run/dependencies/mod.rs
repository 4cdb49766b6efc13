//! What waited for what, in one rank or a job.
//!
//! A node holds the time that it took itself, and each edge how much earlier than needed its source was ready. Waiting
//! is never a duration, so a change can shorten it; and a replay works with shifts alone, so no clocks are compared.

mod cpu;
mod gpu;
mod host;
mod meetings;
mod nodes;
pub(crate) mod simulation;
mod streams;

pub(crate) use nodes::{Activity, Node};
pub(crate) use simulation::{Scenario, Segment, Simulation};

use super::View;
use super::job::JointCall;
use crate::link::Collective;
use crate::trace::{Id, Ids};
use nodes::{CollectiveId, Edge, Ended, NodeId, Nodes};

/// The two nodes of a collective, and the duration that its rank recorded.
#[derive(Clone, Copy)]
struct Meeting {
    arrival: NodeId,
    transfer: NodeId,
    duration: i64,
}

pub(crate) struct RankGraph {
    /// With all of its steps, since a change to the earlier ones uses up the host's lead.
    pub view: View,
    /// These two are of the chosen steps.
    pub span: i64,
    pub steps: usize,
    nodes: Ids<NodeId>,
    /// The end of the work before the chosen steps, and of theirs.
    start: Option<NodeId>,
    end: NodeId,
    /// For each of the chosen steps' collectives.
    meetings: Vec<Option<Meeting>>,
}

#[derive(Default)]
pub(crate) struct Graph {
    pub ranks: Vec<RankGraph>,
    /// Waits of one stream for another that the profiler did not record.
    pub inferred_waits: usize,
    /// Those with no other rank's to compare, so that all of their time counts as transfer.
    pub lone_collectives: usize,
    nodes: Nodes,
    /// Sources first. Empty where the nodes' own order is such.
    order: Vec<NodeId>,
}

impl Graph {
    pub fn of_one(view: &View) -> Self {
        Self::new(&[Some(view)], &[])
    }

    /// `views` has a place for each rank that `calls` refer to.
    pub fn new(views: &[Option<&View>], calls: &[JointCall]) -> Self {
        let mut graph = Self::default();
        let places: Vec<Option<usize>> =
            views.iter().map(|view| graph.add_rank((*view)?)).collect();
        graph.lone_collectives = graph
            .ranks
            .iter()
            .map(|rank| rank.meetings.iter().flatten().count())
            .sum();
        graph.join(calls, &places);
        graph
    }

    /// Gives its place among the ranks; `None` if it times no work.
    fn add_rank(&mut self, chosen: &View) -> Option<usize> {
        let view = &chosen.with_all_steps();
        let id = chosen
            .ledger
            .busiest()
            .filter(|_| chosen.ledger.times_are_work)?;
        let processor = &view.ledger.processors[id];
        let own = &chosen.ledger.processors[id];
        let window = processor.window?;
        let part = own.window?;
        let first = self.nodes.len();
        let clock = |time| host::clock(&processor.holes.left_out, window, time);
        let host = host::Host::new(&mut self.nodes, view, processor, window);
        let (mut ends, mut meetings) = if view.ledger.on_gpu {
            gpu::add(self, view, host)
        } else {
            cpu::add(&mut self.nodes, view, host)
        };
        let mut start = None;
        if chosen.selection.steps.is_some() {
            let ended_by =
                |time: i64| self.last_work(view, Ids::new(first..self.nodes.len()), time, clock);
            let earlier = ended_by(part.start);
            ends = ended_by(part.end);
            start = (!earlier.is_empty()).then(|| self.add_end(earlier, i64::MAX));
            let all = &view.ledger.collectives;
            let place = |call: &Collective| {
                all.binary_search_by_key(&(call.span, &call.events), |it| (it.span, &it.events))
            };
            meetings = chosen
                .ledger
                .collectives
                .iter()
                .map(|call| *meetings.get(place(call).ok()?)?)
                .collect();
        }
        let end = self.add_end(ends, clock(part.end));
        let span = clock(part.end) - clock(part.start);
        let nodes = Ids::new(first..self.nodes.len());
        self.ranks.push(RankGraph {
            view: view.clone(),
            span,
            steps: own.steps.len(),
            nodes,
            start,
            end,
            meetings,
        });
        Some(self.ranks.len() - 1)
    }

    /// Another GPU's work that ends after the `latest` counts as ending with it.
    fn add_end(&mut self, mut ends: Vec<Ended>, latest: i64) -> NodeId {
        ends.sort_by_key(|ended| ended.time > latest);
        ends.iter_mut()
            .for_each(|ended| ended.time = ended.time.min(latest));
        let last = ends.iter().map(|ended| ended.time).max().unwrap_or(0);
        self.nodes
            .add(
                Activity::Junction,
                None,
                last,
                0,
                ends.into_iter().map(|ended| (ended, 0)),
            )
            .node
    }

    /// The last few of `nodes` to end by `time`, among which is the last of each busy stream.
    fn last_work(
        &self,
        view: &View,
        nodes: Ids<NodeId>,
        time: i64,
        clock: impl Fn(i64) -> i64,
    ) -> Vec<Ended> {
        const ENOUGH: usize = 256;
        let ended = |node: NodeId| {
            let work = self
                .nodes
                .get(node)
                .work
                .filter(|_| self.nodes.get(node).activity.is_work())?;
            Some(view.ledger.work.get(work).span.end)
                .filter(|&end| end <= time)
                .map(|end| Ended {
                    node,
                    time: clock(end),
                })
        };
        let mut found: Vec<Ended> = nodes.iter().filter_map(ended).collect();
        found.sort_by_key(|ended| std::cmp::Reverse(ended.time));
        found.truncate(ENOUGH);
        found
    }

    /// The junctions between ranks count with the last.
    fn rank_of(&self, node: NodeId) -> usize {
        self.ranks
            .partition_point(|rank| rank.nodes.end <= node.index())
            .min(self.ranks.len() - 1)
    }

    /// For a job, the longest rank's.
    pub fn span(&self) -> i64 {
        self.ranks.iter().map(|rank| rank.span).max().unwrap_or(0)
    }
}
