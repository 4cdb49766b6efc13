//! The graph's nodes and edges, packed: there are two or three for each kernel.

use crate::trace::{Ids, Packer, WorkId, ids, row};

ids!(NodeId, CollectiveId);

/// What a node's own time goes into.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Activity {
    Host,
    DataLoading,
    ColdStart,
    Profiler,
    Allocation,
    /// The host returns from waiting for the device.
    Sync,
    /// Others meet here, and it takes no time.
    Junction,
    Compute,
    Transfer,
    Communication,
}

row!(Activity[Host, DataLoading, ColdStart, Profiler, Allocation, Sync, Junction, Compute, Transfer, Communication]);

impl Activity {
    /// As opposed to the host's time around it.
    pub fn is_work(self) -> bool {
        matches!(self, Self::Compute | Self::Transfer | Self::Communication)
    }
}

/// Times are in nanoseconds.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Node {
    pub activity: Activity,
    /// The work that it is or, on the host, that it leads up to.
    pub work: Option<WorkId>,
    /// For a transfer, its place among its rank's collectives.
    pub collective: Option<CollectiveId>,
    pub own: i64,
    /// From the end of `source` to its start.
    pub gap: i64,
    /// The one that it waited for.
    pub(super) source: Option<NodeId>,
    /// To the sources that were ready earlier.
    first_edge: u32,
    edges: u32,
}
row!(Node {
    activity,
    work,
    collective,
    own,
    gap,
    source,
    first_edge,
    edges
});

#[derive(Clone, Copy)]
pub(super) struct Edge {
    pub source: NodeId,
    pub slack: i64,
}
row!(Edge { source, slack });

/// A node, and when it ended on its rank's clock.
#[derive(Clone, Copy, PartialEq)]
pub(super) struct Ended {
    pub node: NodeId,
    pub time: i64,
}

#[derive(Default)]
pub(super) struct Nodes {
    nodes: Packer<NodeId, Node>,
    edges: Packer<u32, Edge>,
}

impl Nodes {
    /// Each source comes with the least time that passes between its end and this node's start.
    pub fn add(
        &mut self,
        activity: Activity,
        work: Option<WorkId>,
        start: i64,
        own: i64,
        sources: impl IntoIterator<Item = (Ended, i64)>,
    ) -> Ended {
        let first_edge = self.edges.len() as u32;
        let (mut latest, mut gap): (Option<Edge>, _) = (None, 0);
        for (source, latency) in sources {
            let since_end = start.saturating_sub(source.time);
            let mut edge = Some(Edge {
                source: source.node,
                slack: since_end.saturating_sub(latency),
            });
            if latest
                .zip(edge)
                .is_none_or(|(latest, edge)| edge.slack < latest.slack)
            {
                (latest, edge, gap) = (edge, latest, since_end);
            }
            if let Some(earlier) = edge {
                self.edges.push(Edge {
                    slack: earlier.slack.max(0),
                    ..earlier
                });
            }
        }
        let source = latest.map(|edge| edge.source);
        let edges = self.edges.len() as u32 - first_edge;
        let node = self.nodes.push(Node {
            activity,
            work,
            collective: None,
            own,
            gap,
            source,
            first_edge,
            edges,
        });
        Ended {
            node,
            time: start.saturating_add(own),
        }
    }

    /// What follows at once on a rank's `arrival` at a collective.
    pub fn add_transfer(
        &mut self,
        arrival: Ended,
        collective: Option<CollectiveId>,
        own: i64,
    ) -> Ended {
        let activity = Activity::Communication;
        let source = Some(arrival.node);
        let node = self.nodes.push(Node {
            activity,
            collective,
            own,
            gap: 0,
            source,
            edges: 0,
            ..self.get(arrival.node)
        });
        Ended {
            node,
            time: arrival.time.saturating_add(own),
        }
    }

    /// `change` gives some nodes another source and own time.
    pub fn redirect(&mut self, change: impl Fn(NodeId) -> Option<(NodeId, i64)> + Sync) {
        self.nodes.update(|id, node| {
            change(id).map_or(node, |(source, own)| Node {
                source: Some(source),
                own,
                ..node
            })
        });
    }

    pub fn len(&self) -> usize {
        self.nodes.len()
    }

    pub fn ids(&self) -> Ids<NodeId> {
        Ids::below(self.len())
    }

    #[inline(always)]
    pub fn get(&self, id: NodeId) -> Node {
        self.nodes.get(id)
    }

    /// To all sources but the one that it waited for.
    #[inline(always)]
    pub fn edges_of(&self, node: &Node) -> impl Iterator<Item = Edge> + use<'_> {
        (node.first_edge..node.first_edge + node.edges).map(|edge| self.edges.get(edge))
    }

    /// The one that it waited for comes first.
    pub fn sources_of(&self, node: &Node) -> impl Iterator<Item = Edge> + use<'_> {
        node.source
            .map(|source| Edge { source, slack: 0 })
            .into_iter()
            .chain(self.edges_of(node))
    }
}
