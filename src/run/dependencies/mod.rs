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
//! | `rank.rs` | Builds one rank's graph, which then no longer needs its trace |
//! | `clock.rs`, `host.rs` | A rank's clock, and its host as one chain of nodes |
//! | `gpu/`, `cpu.rs` | What waited for what in a rank with GPU work, and in a rank without |
//! | `labels.rs` | The operator, family and phase of each piece of work |
//! | `period.rs` | Marks where the selected steps start and end |
//! | `part.rs` | Says how much of a node lies in a selected module, range or the like |
//! | `graph.rs` | Ties the ranks together at their collectives |
//! | `simulation.rs`, `critical_path.rs` | Simulates a scenario, and walks its critical path |

mod balance;
mod clock;
mod cpu;
mod critical_path;
mod gpu;
mod graph;
mod host;
mod labels;
mod nodes;
mod part;
mod period;
mod rank;
mod simulation;

pub(crate) use balance::Balance;
pub(crate) use critical_path::Segment;
pub(crate) use graph::Graph;
pub(crate) use labels::{OperatorId, OperatorKey, SharedOperators};
pub(crate) use nodes::{Activity, Node};
pub(crate) use part::HostTime;
pub(crate) use rank::RankGraph;
pub(crate) use simulation::{Scenario, Simulation};
