//! Shapes for kernels whose own operators record none.
//!
//! A call's cost comes from the shapes of its operator's tensors. A trace lacks them if it was
//! recorded without `record_shapes`, and the kernels of a replayed CUDA graph have no operators at
//! all. There are three other places to get shapes from:
//!
//! | Source | It is matched to the kernels by | Module |
//! |---|---|---|
//! | The capture of a CUDA graph | The order of the graph's kernels | [`graph_replay`] |
//! | Another trace of the same program | The kernels before and after each one | [`other_trace`] |
//! | A transformer's `config.json` | Each kernel's place in its layer | [`model`] |
//!
//! All three write to one [`InferredCosts`](inferred::InferredCosts), which the ledger reads when
//! it groups kernels into calls. Every cost from here is marked as inferred.
//!
//! The other modules serve these three. [`capture`] holds the traces that were given as sources of
//! shapes, [`captured_graph`] holds their operators, and [`passes`] finds a model's layers among
//! the kernels.

pub(crate) mod capture;
mod captured_graph;
pub(crate) mod graph_replay;
pub(crate) mod inferred;
pub(crate) mod model;
pub(crate) mod other_trace;
pub(crate) mod passes;
