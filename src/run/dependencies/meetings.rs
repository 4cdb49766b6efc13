//! Ties ranks together: a collective ends one transfer time after its last rank began.

use super::{Activity, CollectiveId, Ended, Graph, Meeting, NodeId, Nodes};
use crate::run::job::JointCall;
use crate::trace::{Id, WorkId};
use rustc_hash::FxHashMap;

impl Nodes {
    /// Until it is joined with other ranks', all of its duration is transfer.
    pub(super) fn add_meeting(
        &mut self,
        work: Option<WorkId>,
        collective: Option<CollectiveId>,
        start: i64,
        duration: i64,
        sources: impl IntoIterator<Item = (Ended, i64)>,
    ) -> (Meeting, Ended) {
        let arrival = self.add(Activity::Junction, work, start, 0, sources);
        let ended = self.add_transfer(arrival, collective, duration);
        (
            Meeting {
                arrival: arrival.node,
                transfer: ended.node,
                duration,
            },
            ended,
        )
    }
}

impl Graph {
    /// `places` gives each of the job's ranks its place among the graph's.
    pub(super) fn join(&mut self, calls: &[JointCall], places: &[Option<usize>]) {
        let mut transfers = FxHashMap::default();
        for call in calls {
            let meeting = |&(rank, call): &(u32, u32)| {
                *self.ranks[places[rank as usize]?]
                    .meetings
                    .get(call as usize)?
            };
            let members: Vec<Meeting> = call.members.iter().filter_map(meeting).collect();
            let Some(transfer) = members
                .iter()
                .map(|member| member.duration)
                .min()
                .filter(|_| members.len() > 1)
            else {
                continue;
            };
            // They end together, so each arrived as much before the last as it took longer.
            let arrivals = members.iter().map(|member| {
                (
                    Ended {
                        node: member.arrival,
                        time: transfer - member.duration,
                    },
                    0,
                )
            });
            let junction = self
                .nodes
                .add(Activity::Junction, None, 0, 0, arrivals)
                .node;
            transfers.extend(
                members
                    .iter()
                    .map(|member| (member.transfer, (junction, transfer))),
            );
            self.lone_collectives = self.lone_collectives.saturating_sub(members.len());
        }
        if !transfers.is_empty() {
            self.nodes.redirect(|id| transfers.get(&id).copied());
            self.order = self.sources_first();
        }
    }

    /// Collectives that were matched wrongly can close a circle, whose last edge then has no effect.
    fn sources_first(&self) -> Vec<NodeId> {
        let mut order = Vec::with_capacity(self.nodes.len());
        let mut is_seen = vec![false; self.nodes.len()];
        let mut open = Vec::new();
        let mut opened = |id: NodeId| {
            let is_new = !std::mem::replace(&mut is_seen[id.index()], true);
            is_new.then(|| (id, self.nodes.sources_of(&self.nodes.get(id))))
        };
        for root in self.nodes.ids().iter() {
            open.extend(opened(root));
            while let Some((node, sources)) = open.last_mut() {
                match sources.next() {
                    Some(edge) => open.extend(opened(edge.source)),
                    None => {
                        order.push(*node);
                        open.pop();
                    }
                }
            }
        }
        order
    }
}
