//! The graph's nodes and edges. The [parent module](super) explains own time, gaps and slack.
//!
//! There are two or three nodes for each kernel, so both tables are bit-packed. All times are in
//! nanoseconds.

use crate::run::{Chore, SyncOrigin};
use crate::trace::{Ids, Packed, Packer, WorkId, ids, row};

ids!(NodeId, CollectiveId);

/// What a node's own time goes into.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Activity {
    /// Any work of the host that no other variant names, such as Python, dispatch and launch calls.
    Host,
    /// Such work between two launches that one CUDA graph could hold.
    Capturable,
    /// The host is inside the data loader.
    DataLoading,
    /// The host compiles or loads code, or sets a library up.
    ColdStart,
    /// The host compiles or loads code although the program is past its start.
    Recompilation,
    /// Python collects garbage.
    GarbageCollection,
    /// The host does the profiler's own work.
    Profiler,
    /// The host is in a call of the driver that allocates or frees memory.
    Allocation,
    Chore(Chore),
    /// The host returns from waiting for the device. A wait without an origin is one for room in the
    /// launch queue, for a collective on a CPU, or in a loop of queries.
    Sync(Option<SyncOrigin>),
    /// A point at which edges meet. It takes no time.
    Junction,
    /// A kernel or a copy within one device. On a CPU, an operator.
    Compute,
    /// A copy between host and device, or between devices.
    Transfer,
    /// A collective moves its data. The wait for other ranks is not included.
    Communication,
}

row!(Activity, |activity| activity.code(), |code| {
    Activity::from_code(code)
});

/// The activities that have no further detail. Their codes are their positions.
const SIMPLE_ACTIVITIES: [Activity; 13] = [
    Activity::Host,
    Activity::Capturable,
    Activity::Compute,
    Activity::Junction,
    Activity::Transfer,
    Activity::Communication,
    Activity::DataLoading,
    Activity::ColdStart,
    Activity::Recompilation,
    Activity::GarbageCollection,
    Activity::Profiler,
    Activity::Allocation,
    Activity::Sync(None),
];
const FIRST_SYNC_CODE: usize = SIMPLE_ACTIVITIES.len();
const FIRST_CHORE_CODE: usize = FIRST_SYNC_CODE + SyncOrigin::ALL.len();

impl Activity {
    /// The number by which a packed table stores the activity.
    fn code(self) -> u64 {
        let code = match self {
            Self::Sync(Some(origin)) => FIRST_SYNC_CODE + origin as usize,
            Self::Chore(chore) => FIRST_CHORE_CODE + chore as usize,
            _ => SIMPLE_ACTIVITIES
                .iter()
                .take_while(|&&other| other != self)
                .count(),
        };
        code as u64
    }

    #[inline(always)]
    fn from_code(code: u64) -> Self {
        let code = code as usize;
        if code < FIRST_SYNC_CODE {
            SIMPLE_ACTIVITIES[code]
        } else if code < FIRST_CHORE_CODE {
            Self::Sync(Some(SyncOrigin::ALL[code - FIRST_SYNC_CODE]))
        } else {
            Self::Chore(Chore::ALL[code - FIRST_CHORE_CODE])
        }
    }

    /// Whether this is Python, dispatch or launching that has no special name.
    pub fn is_plain_work(self) -> bool {
        matches!(self, Self::Host | Self::Capturable)
    }

    /// Whether this is Python and dispatch, with a name or without, which the profiler slows down.
    pub fn is_python_or_dispatch(self) -> bool {
        matches!(self, Self::Host | Self::Capturable | Self::Chore(_))
    }

    /// Whether this is the work itself, as opposed to the host's time around the work.
    pub fn is_work(self) -> bool {
        matches!(self, Self::Compute | Self::Transfer | Self::Communication)
    }

    /// Whether this is the host's time around the work.
    pub fn is_host_time(self) -> bool {
        !self.is_work() && self != Self::Junction
    }
}

/// A piece of time in which the host or a device does one thing.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Node {
    pub activity: Activity,
    /// The work that the node stands for. On the host, the work that the node leads up to.
    pub work: Option<WorkId>,
    /// For the transfer of a collective, the collective's index among those of its rank.
    pub collective: Option<CollectiveId>,
    /// When the node began, on its rank's clock.
    pub start: i64,
    /// The time that the node itself took, without any waiting.
    pub own_time: i64,
    /// The time from the end of `waited_for` to the node's start. It is negative if they overlap.
    pub gap: i64,
    /// The source that was ready last.
    pub(super) waited_for: Option<NodeId>,
    /// Where the edges from the other sources begin in the table of edges.
    first_edge: u32,
    edge_count: u32,
}
row!(Node {
    activity,
    work,
    collective,
    start,
    own_time,
    gap,
    waited_for,
    first_edge,
    edge_count
});

/// An edge, as the node to which it leads stores it.
#[derive(Clone, Copy)]
pub(super) struct Edge {
    pub source: NodeId,
    /// How much later the source could have ended without delaying the node.
    pub slack: i64,
    /// The time from the source's end to the node's start, once the slack is used up.
    pub latency: i64,
}
row!(Edge {
    source,
    slack,
    latency
});

/// A node, and when it ended on its rank's clock. The code that builds the graph passes these
/// around.
#[derive(Clone, Copy, PartialEq)]
pub(super) struct NodeEnd {
    pub node: NodeId,
    pub time: i64,
}

/// Something that had to end before a new node could start.
#[derive(Clone, Copy)]
pub(super) struct Source {
    pub end: NodeEnd,
    /// The least time that passes between the source's end and the new node's start.
    pub latency: i64,
}

impl Source {
    /// A source that the new node can follow at once.
    pub fn immediate(end: NodeEnd) -> Self {
        Self { end, latency: 0 }
    }
}

/// The nodes of a collective on one rank.
#[derive(Clone, Copy)]
pub(super) struct CollectiveNodes {
    /// The junction at which the rank is ready. The transfer follows it.
    pub arrival: NodeId,
    /// The duration that the rank recorded, including its wait for other ranks.
    pub duration: i64,
}

/// The nodes and edges of one rank, while they are being added.
#[derive(Default)]
pub(super) struct NodeBuilder {
    nodes: Packer<NodeId, Node>,
    edges: Packer<u32, Edge>,
}

impl NodeBuilder {
    /// Adds a node that began at `start`, on its rank's clock, and took `own_time`.
    ///
    /// The node waited for the source with the least slack, or for the first such source in a tie.
    /// Every other source gets an edge.
    pub fn add(
        &mut self,
        activity: Activity,
        work: Option<WorkId>,
        start: i64,
        own_time: i64,
        sources: impl IntoIterator<Item = Source>,
    ) -> NodeEnd {
        let first_edge = self.edges.len() as u32;
        let mut tightest: Option<Edge> = None;
        let mut gap = 0;
        for source in sources {
            let since_end = start.saturating_sub(source.end.time);
            let edge = Edge {
                source: source.end.node,
                slack: since_end.saturating_sub(source.latency),
                latency: source.latency,
            };
            if tightest.is_none_or(|tightest| edge.slack < tightest.slack) {
                gap = since_end;
                if let Some(displaced) = tightest.replace(edge) {
                    self.push_edge(displaced);
                }
            } else {
                self.push_edge(edge);
            }
        }
        let node = self.nodes.push(Node {
            activity,
            work,
            collective: None,
            start,
            own_time,
            gap,
            waited_for: tightest.map(|edge| edge.source),
            first_edge,
            edge_count: self.edges.len() as u32 - first_edge,
        });
        NodeEnd {
            node,
            time: start.saturating_add(own_time),
        }
    }

    fn push_edge(&mut self, edge: Edge) {
        // Negative slack would delay the node in a simulation that changes nothing.
        self.edges.push(Edge {
            source: edge.source,
            slack: edge.slack.max(0),
            latency: edge.latency + edge.slack.min(0),
        });
    }

    /// Adds a collective, and returns its nodes and the end of its transfer. Unless it is tied to
    /// other ranks, all of its duration counts as transfer.
    pub fn add_collective(
        &mut self,
        work: Option<WorkId>,
        collective: Option<CollectiveId>,
        start: i64,
        duration: i64,
        sources: impl IntoIterator<Item = Source>,
    ) -> (CollectiveNodes, NodeEnd) {
        let arrival = self.add(Activity::Junction, work, start, 0, sources).node;
        let transfer = self.nodes.push(Node {
            activity: Activity::Communication,
            collective,
            own_time: duration,
            gap: 0,
            waited_for: Some(arrival),
            edge_count: 0,
            ..self.get(arrival)
        });
        let end = NodeEnd {
            node: transfer,
            time: start.saturating_add(duration),
        };
        (CollectiveNodes { arrival, duration }, end)
    }

    pub fn ids(&self) -> Ids<NodeId> {
        Ids::below(self.nodes.len())
    }

    #[inline(always)]
    pub fn get(&self, id: NodeId) -> Node {
        self.nodes.get(id)
    }

    pub fn finish(self) -> Nodes {
        Nodes {
            nodes: self.nodes.finish(),
            edges: self.edges.finish(),
        }
    }
}

/// The nodes and edges of one rank. Each node comes after its sources.
pub(super) struct Nodes {
    nodes: Packed<NodeId, Node>,
    edges: Packed<u32, Edge>,
}

impl Nodes {
    pub fn len(&self) -> usize {
        self.nodes.len()
    }

    pub fn ids(&self) -> Ids<NodeId> {
        self.nodes.ids()
    }

    #[inline(always)]
    pub fn get(&self, id: NodeId) -> Node {
        self.nodes.get(id)
    }

    /// The edges from all of the node's sources, except the source that it waited for.
    #[inline(always)]
    pub fn other_edges(&self, node: &Node) -> impl Iterator<Item = Edge> + use<'_> {
        (node.first_edge..node.first_edge + node.edge_count).map(|edge| self.edges.get(edge))
    }

    /// The edges from all of the node's sources. The source that it waited for comes first.
    pub fn all_edges(&self, node: &Node) -> impl Iterator<Item = Edge> + use<'_> {
        let waited_for = node.waited_for.map(|source| Edge {
            source,
            slack: 0,
            latency: node.gap,
        });
        waited_for.into_iter().chain(self.other_edges(node))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_node_waited_for_the_source_that_was_ready_last() {
        let mut nodes = NodeBuilder::default();
        let launch = nodes.add(Activity::Host, None, 0, 20, []);
        let previous = nodes.add(Activity::Compute, None, 14, 50, []);
        let sources = [
            Source {
                end: launch,
                latency: 4,
            },
            Source::immediate(previous),
        ];
        let kernel = nodes.add(Activity::Compute, None, 66, 30, sources);

        let nodes = nodes.finish();
        let node = nodes.get(kernel.node);
        assert_eq!(node.waited_for, Some(previous.node));
        assert_eq!(node.gap, 66 - (14 + 50));
        let slacks: Vec<i64> = nodes.other_edges(&node).map(|edge| edge.slack).collect();
        assert_eq!(slacks, [66 - 20 - 4]);
    }
}
