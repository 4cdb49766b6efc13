//! Ties the ranks of a job together: a collective ends one transfer time after its last rank began.
//!
//! On each rank, a collective is two nodes: the rank's *arrival*, which takes no time, and the
//! *transfer*. The ranks of a collective end together, so the shortest of their durations is the
//! transfer time, and the rest of each duration is a wait for the last rank. Tying them adds a
//! junction after all arrivals, and makes each transfer follow that junction.
//!
//! ```text
//! rank 0   [   waits 7 ms   | transfer 3 ms ]      arrival 0 --slack 7--+          +--> transfer 0
//!                                                                       +- junction +
//! rank 1                    [ transfer 3 ms ]      arrival 1 -----------+          +--> transfer 1
//! ```
//!
//! Here, a faster rank 0 gains nothing, while a faster rank 1 gains up to 7 ms for both ranks.

use super::Graph;
use super::nodes::{Activity, CollectiveId, NodeEnd, NodeId, Nodes, Source};
use crate::run::job::JointCall;
use crate::trace::{Id, WorkId};
use rustc_hash::FxHashMap;

/// The two nodes of a collective on one rank.
#[derive(Clone, Copy)]
pub(super) struct CollectiveNodes {
    arrival: NodeId,
    transfer: NodeId,
    /// The duration that the rank recorded in nanoseconds, including its wait for other ranks.
    duration: i64,
}

/// What the ranks of one collective have in common once they are tied together.
#[derive(Clone, Copy)]
struct SharedTransfer {
    /// The junction at which the last rank arrives.
    junction: NodeId,
    duration: i64,
}

impl Nodes {
    /// Adds a collective on one rank, and returns its nodes and the end of its transfer. Until the
    /// ranks are tied together, all of its duration counts as transfer.
    pub(super) fn add_collective(
        &mut self,
        work: Option<WorkId>,
        collective: Option<CollectiveId>,
        start: i64,
        duration: i64,
        sources: impl IntoIterator<Item = Source>,
    ) -> (CollectiveNodes, NodeEnd) {
        let arrival = self.add(Activity::Junction, work, start, 0, sources);
        let transfer = self.add_transfer(arrival, collective, duration);
        let nodes = CollectiveNodes {
            arrival: arrival.node,
            transfer: transfer.node,
            duration,
        };
        (nodes, transfer)
    }
}

impl Graph {
    /// Ties the ranks together at each of the matched `calls`. `indices_in_graph` gives, for each
    /// rank of the job, its index in [`Graph::ranks`] if it has one.
    pub(super) fn tie_ranks_together(
        &mut self,
        calls: &[JointCall],
        indices_in_graph: &[Option<usize>],
    ) {
        let mut shared_transfers: FxHashMap<NodeId, SharedTransfer> = FxHashMap::default();
        for call in calls {
            let members = self.members_of(call, indices_in_graph);
            if members.len() < 2 {
                continue;
            }
            let shared = self.add_junction_of(&members);
            for member in &members {
                shared_transfers.insert(member.transfer, shared);
            }
            self.lone_collectives = self.lone_collectives.saturating_sub(members.len());
        }
        if shared_transfers.is_empty() {
            return;
        }
        self.nodes.update(|id, node| {
            if let Some(shared) = shared_transfers.get(&id) {
                node.waited_for = Some(shared.junction);
                node.own_time = shared.duration;
            }
        });
        // Transfers now follow junctions that were added after them.
        self.order = self.topological_order();
    }

    /// The nodes of a matched collective, on those of its ranks that are in the graph.
    fn members_of(
        &self,
        call: &JointCall,
        indices_in_graph: &[Option<usize>],
    ) -> Vec<CollectiveNodes> {
        let mut members = Vec::new();
        for &(rank_in_job, collective) in &call.members {
            if let Some(rank) = indices_in_graph[rank_in_job as usize]
                && let Some(Some(nodes)) = self.ranks[rank].collectives.get(collective as usize)
            {
                members.push(*nodes);
            }
        }
        members
    }

    /// Adds the junction that waits for the arrivals of all members of a collective.
    fn add_junction_of(&mut self, members: &[CollectiveNodes]) -> SharedTransfer {
        let shortest = members
            .iter()
            .map(|member| member.duration)
            .min()
            .unwrap_or(0);
        // Times count from the last arrival, so no two clocks are compared. The members end
        // together, so each arrived earlier than the last by as much as it took longer.
        let arrivals = members.iter().map(|member| {
            Source::immediate(NodeEnd {
                node: member.arrival,
                time: shortest - member.duration,
            })
        });
        let junction = self.nodes.add(Activity::Junction, None, 0, 0, arrivals);
        SharedTransfer {
            junction: junction.node,
            duration: shortest,
        }
    }

    /// All nodes, each after its sources, by a depth-first search. Collectives that were matched
    /// wrongly can close a cycle, whose last edge then has no effect.
    fn topological_order(&self) -> Vec<NodeId> {
        let nodes = &self.nodes;
        let mut order = Vec::with_capacity(nodes.len());
        let mut is_seen = vec![false; nodes.len()];
        // The nodes being searched, each with the edges that it has yet to follow.
        let mut stack = Vec::new();
        for root in nodes.ids().iter() {
            if is_seen[root.index()] {
                continue;
            }
            is_seen[root.index()] = true;
            stack.push((root, nodes.all_edges(&nodes.get(root))));

            while let Some((node, edges)) = stack.last_mut() {
                let Some(edge) = edges.next() else {
                    order.push(*node);
                    stack.pop();
                    continue;
                };
                if !is_seen[edge.source.index()] {
                    is_seen[edge.source.index()] = true;
                    stack.push((edge.source, nodes.all_edges(&nodes.get(edge.source))));
                }
            }
        }
        order
    }
}
