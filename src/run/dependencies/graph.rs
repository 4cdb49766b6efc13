//! Ties the ranks of a job together: a collective ends one transfer time after its last rank began.
//!
//! On each rank, a collective is two nodes: the rank's *arrival*, which takes no time, and the
//! *transfer*. The ranks of a collective end together, so the shortest of their durations is the
//! transfer time, and the rest of each duration is a wait for the last rank. A *tie* makes each
//! transfer follow the arrivals of all ranks.
//!
//! ```text
//! rank 0   [   waits 7 ms   | transfer 3 ms ]      arrival 0 --slack 7--+     +--> transfer 0
//!                                                                       + tie +
//! rank 1                    [ transfer 3 ms ]      arrival 1 -----------+     +--> transfer 1
//! ```
//!
//! Here, a faster rank 0 gains nothing, while a faster rank 1 gains up to 7 ms for both ranks.

use super::nodes::{Node, NodeId};
use super::rank::RankGraph;
use crate::run::View;
use crate::run::job::JointCall;
use crate::trace::{Id, IdVec, Packed, Packer, ids, row};
use std::sync::Arc;

ids!(TieId);

/// The dependency graph of one rank or of a job.
pub(crate) struct Graph {
    /// The ranks that time some work. Scenarios and segments name a rank by its index here.
    pub ranks: Vec<Arc<RankGraph>>,
    pub(super) ties: IdVec<TieId, Tie>,
    /// For each rank, the tie of each of its collectives.
    ties_of_ranks: Vec<Vec<Option<TieId>>>,
    /// All nodes, each after its sources. It is empty without ties, since each rank's nodes are
    /// already in such an order.
    pub(super) order: Packed<u32, Place>,
}

/// Identifies a node among those of all ranks.
#[derive(Clone, Copy)]
pub(super) struct Place {
    /// An index into [`Graph::ranks`].
    pub rank: u32,
    pub node: NodeId,
}
row!(Place { rank, node });

impl Place {
    /// Another node of the same rank.
    pub fn with_node(self, node: NodeId) -> Self {
        Self { node, ..self }
    }
}

/// One collective that at least two ranks recorded.
pub(super) struct Tie {
    pub arrivals: Box<[Arrival]>,
    /// The shortest duration on any rank, in nanoseconds.
    transfer_time: i64,
}

/// One rank's arrival at a collective.
pub(super) struct Arrival {
    pub place: Place,
    /// How much earlier than the last rank this rank arrived. It comes from durations, so no two
    /// clocks are compared.
    pub slack: i64,
}

impl Graph {
    /// The graph of a single rank.
    pub fn of_one(view: &View) -> Self {
        Self::new(&[RankGraph::new(view).map(Arc::new)], &[])
    }

    /// The graph of a job. `ranks` has an entry for each of its ranks, which is `None` if the rank
    /// times no work. `calls` are the matched collectives of all steps, selected or not.
    pub fn new(ranks: &[Option<Arc<RankGraph>>], calls: &[JointCall]) -> Self {
        let mut graph = Self {
            ranks: Vec::new(),
            ties: IdVec::default(),
            ties_of_ranks: Vec::new(),
            order: Packed::default(),
        };
        let mut indices_in_graph = vec![None; ranks.len()];
        for (index_in_job, rank) in ranks.iter().enumerate() {
            if let Some(rank) = rank {
                indices_in_graph[index_in_job] = Some(graph.ranks.len());
                graph.ranks.push(Arc::clone(rank));
                graph.ties_of_ranks.push(vec![None; rank.collectives.len()]);
            }
        }
        for call in calls {
            graph.add_tie(call, &indices_in_graph);
        }
        if !graph.ties.is_empty() {
            graph.order = graph.topological_order();
        }
        graph
    }

    /// The recorded length of what is selected, in nanoseconds. A job is as long as its longest
    /// rank.
    pub fn span(&self) -> i64 {
        let spans = self.ranks.iter().map(|rank| rank.selection.length);
        spans.max().unwrap_or(0)
    }

    /// The share of the span that a selected part takes. It is `None` for whole steps.
    pub fn share_of_part(&self) -> Option<f64> {
        let parts = self.ranks.iter().filter_map(|rank| rank.part.as_ref());
        let longest = parts.map(|part| part.length).max()?;
        Some(longest as f64 / self.span().max(1) as f64)
    }

    /// Whether any rank has GPU work.
    pub fn is_on_gpu(&self) -> bool {
        self.ranks.iter().any(|rank| rank.on_gpu)
    }

    /// The index of the rank that `view` is of, unless that rank times no work.
    pub fn index_of(&self, view: &View) -> Option<usize> {
        let number = view.trace.metadata.rank;
        self.ranks.iter().position(|rank| rank.number == number)
    }

    /// How many selected collectives lack some of their ranks, counted on each rank that is here.
    /// A wait for a missing rank cannot be told from the transfer, and counts as transfer.
    pub fn incomplete_collectives(&self) -> usize {
        let mut count = 0;
        for (rank, ties) in self.ranks.iter().zip(&self.ties_of_ranks) {
            for (collective, tie) in rank.collectives.iter().zip(ties) {
                let ranks_seen = tie.map_or(1, |tie| self.ties[tie].arrivals.len());
                let lacks_ranks = ranks_seen < collective.member_count.unwrap_or(2) as usize;
                if collective.is_selected && collective.nodes.is_some() && lacks_ranks {
                    count += 1;
                }
            }
        }
        count
    }

    pub(super) fn node_count(&self) -> usize {
        self.ranks.iter().map(|rank| rank.nodes.len()).sum()
    }

    /// The node at a place, and its tie if it is the transfer of a tied collective. The own time of
    /// such a transfer is without the wait for other ranks.
    #[inline(always)]
    pub(super) fn node_at(&self, place: Place) -> (Node, Option<TieId>) {
        let rank = place.rank as usize;
        let mut node = self.ranks[rank].nodes.get(place.node);
        let tie = node
            .collective
            .and_then(|collective| self.ties_of_ranks[rank][collective.index()]);
        if let Some(tie) = tie {
            node.own_time = self.ties[tie].transfer_time;
        }
        (node, tie)
    }

    /// Ties the ranks of a matched collective together, if at least two of them have nodes for it.
    /// `indices_in_graph` gives, for each rank of the job, its index in [`Graph::ranks`].
    fn add_tie(&mut self, call: &JointCall, indices_in_graph: &[Option<usize>]) {
        let mut members = Vec::new();
        for &(rank_in_job, collective) in &call.members {
            if let Some(rank) = indices_in_graph[rank_in_job as usize]
                && let Some(nodes) = self.ranks[rank].collectives[collective as usize].nodes
            {
                members.push((rank, collective as usize, nodes));
            }
        }
        if members.len() < 2 {
            return;
        }

        let durations = members.iter().map(|(_, _, nodes)| nodes.duration);
        let transfer_time = durations.min().unwrap_or(0);
        let tie = TieId::from_index(self.ties.len());
        let mut arrivals = Vec::with_capacity(members.len());
        for (rank, collective, nodes) in members {
            self.ties_of_ranks[rank][collective] = Some(tie);
            arrivals.push(Arrival {
                place: Place {
                    rank: rank as u32,
                    node: nodes.arrival,
                },
                slack: nodes.duration - transfer_time,
            });
        }
        self.ties.push(Tie {
            arrivals: arrivals.into(),
            transfer_time,
        });
    }

    /// The places of all nodes, one rank after another.
    pub(super) fn places(&self) -> impl Iterator<Item = Place> {
        self.ranks.iter().zip(0..).flat_map(|(graph, rank)| {
            let nodes = graph.nodes.ids().iter();
            nodes.map(move |node| Place { rank, node })
        })
    }

    /// All nodes, each after its sources, by a depth-first search. Collectives that were matched
    /// wrongly can close a cycle, which is then broken at one of its edges.
    fn topological_order(&self) -> Packed<u32, Place> {
        enum Task {
            Visit(Place),
            Append(Place),
        }

        let mut order = Packer::default();
        let mut is_node_seen: Vec<Vec<bool>> = Vec::new();
        for rank in &self.ranks {
            is_node_seen.push(vec![false; rank.nodes.len()]);
        }
        let mut is_tie_seen = vec![false; self.ties.len()];
        let mut tasks = Vec::new();
        for root in self.places() {
            tasks.push(Task::Visit(root));
            while let Some(task) = tasks.pop() {
                let place = match task {
                    Task::Visit(place) => place,
                    Task::Append(place) => {
                        order.push(place);
                        continue;
                    }
                };
                let is_seen = &mut is_node_seen[place.rank as usize][place.node.index()];
                if *is_seen {
                    continue;
                }
                *is_seen = true;
                tasks.push(Task::Append(place));

                let (node, tie) = self.node_at(place);
                for edge in self.ranks[place.rank as usize].nodes.all_edges(&node) {
                    tasks.push(Task::Visit(place.with_node(edge.source)));
                }
                // The first of a tie's transfers visits the arrivals for all of them.
                if let Some(tie) = tie
                    && !is_tie_seen[tie.index()]
                {
                    is_tie_seen[tie.index()] = true;
                    for arrival in &self.ties[tie].arrivals {
                        tasks.push(Task::Visit(arrival.place));
                    }
                }
            }
        }
        order.finish()
    }
}
