//! The dependency graph: what waited for what, in one rank or in a whole job.
//!
//! The graph answers two questions. Which chain of events sets the length of the run (its critical
//! path)? And how long would the run take if some events were faster (a simulation)?
//!
//! # Nodes and edges
//!
//! A **node** is a piece of time in which something is done: a kernel, a copy, the transfer of a
//! collective, or the host's work between two launches. It holds its *own* time. Waiting is never
//! part of a node's own time, because a wait shrinks when the awaited work gets faster.
//!
//! An **edge** leads to a node from a *source*, which is a node that had to end first. A kernel's
//! sources are its launch, the previous kernel of its stream, and any work that its stream was told
//! to wait for. The source that was ready last is the one that the node really waited for, and the
//! node keeps the *gap* between that source's end and its own start. Every other edge keeps its
//! *slack*: how much later its source could have ended without delaying the node.
//!
//! # A worked example
//!
//! The host works for 10 µs and launches kernel A, then works for 10 µs more and launches kernel B.
//! A launch takes 4 µs to reach an idle GPU.
//!
//! ```text
//! µs    0       10       20                        64 66             96
//! host  [ host 1 ][ host 2 ]
//! GPU               [               A               ] [       B       ]
//!                   14
//!
//! node     own time   waited for      other sources
//! host 1   10
//! host 2   10         host 1, gap 0
//! A        50         host 1, gap 4
//! B        30         A, gap 2        host 2, slack 66 - 20 - 4 = 42
//! ```
//!
//! The critical path follows "waited for" back from the end: B, A, host 1. With the gaps, it adds
//! up to the span: 30 + 2 + 50 + 4 + 10 = 96 µs. Host 2 is not on the path.
//!
//! # Simulation
//!
//! A [`Scenario`] gives nodes other own times. The simulation visits every node after its sources,
//! and computes its *shift*: how much later the node ends than it did in the recording.
//!
//! ```text
//! shift(node) = max over its sources of (shift(source) - slack) + new own time - recorded own time
//! ```
//!
//! If A takes half as long, its shift is -25. B's shift is max(-25, 0 - 42) = -25, so the span
//! falls to 71 µs. If A takes no time at all, B's shift is max(-50, 0 - 42) = -42: B now waits for
//! its launch, and saving 50 µs of kernel time gains only 42.
//!
//! Shifts are differences, so a simulation never compares the clocks of two ranks.
//!
//! # Where to look
//!
//! | File | Its job |
//! |---|---|
//! | `nodes.rs` | Stores nodes and edges, and works out gaps and slack |
//! | `build.rs` | Adds one rank after another, and marks where the selected steps start and end |
//! | `clock.rs`, `host.rs` | A rank's clock, and its host as one chain of nodes |
//! | `gpu/`, `cpu.rs` | What waited for what in a rank with GPU work, and in a rank without |
//! | `collectives.rs` | Ties the ranks together at their collectives |
//! | `simulation.rs` | Simulates a scenario, and walks the critical path |

mod build;
mod clock;
mod collectives;
mod cpu;
mod gpu;
mod host;
mod nodes;
pub(crate) mod simulation;

pub(crate) use nodes::{Activity, Node};
pub(crate) use simulation::{Scenario, Segment, Simulation};

use super::View;
use crate::trace::{Id, Ids};
use collectives::CollectiveNodes;
use nodes::{NodeEnd, NodeId, Nodes};

/// The dependency graph of one rank or of a job.
#[derive(Default)]
pub(crate) struct Graph {
    /// The ranks that time some work. Scenarios and segments name a rank by its index here.
    pub ranks: Vec<RankGraph>,
    /// How many waits of one stream for another were inferred, because the profiler did not record
    /// them.
    pub inferred_waits: usize,
    /// How many collectives have no counterpart on another rank. Their waiting cannot be told from
    /// their transfer, so all of their time counts as transfer.
    pub lone_collectives: usize,
    nodes: Nodes,
    /// All nodes, each after its sources. It is empty if the order of the ids already is such an
    /// order, which holds until ranks are tied together.
    order: Vec<NodeId>,
}

/// One rank's part of the graph. Times are in nanoseconds.
pub(crate) struct RankGraph {
    /// The rank with all of its steps, even if only some are selected. The host runs ahead of the
    /// GPU, and a change to the earlier steps can use up that lead before the selected ones begin.
    pub view: View,
    /// The recorded length of the selected steps.
    pub span: i64,
    /// The number of selected steps.
    pub steps: usize,
    nodes: Ids<NodeId>,
    /// The junction at which the work before the selected steps ends, if there is such work.
    start: Option<NodeId>,
    /// The junction at which the work of the selected steps ends.
    end: NodeId,
    /// The nodes of each collective of the selected steps, or `None` for one without nodes.
    collectives: Vec<Option<CollectiveNodes>>,
}

/// What adding the nodes of a rank, with all of its steps, leaves behind.
struct AddedNodes {
    /// The nodes with which the rank may end, such as the last kernel of each stream.
    last_nodes: Vec<NodeEnd>,
    /// The nodes of each of the rank's collectives, or `None` for one without nodes.
    collectives: Vec<Option<CollectiveNodes>>,
    inferred_waits: usize,
}

impl Graph {
    /// The recorded length of the selected steps in nanoseconds. A job is as long as its longest
    /// rank.
    pub fn span(&self) -> i64 {
        self.ranks.iter().map(|rank| rank.span).max().unwrap_or(0)
    }

    /// The index of the node's rank. The junctions between ranks count with the last rank.
    fn rank_of(&self, node: NodeId) -> usize {
        let last_rank = self.ranks.len().saturating_sub(1);
        self.ranks
            .partition_point(|rank| rank.nodes.end <= node.index())
            .min(last_rank)
    }
}
