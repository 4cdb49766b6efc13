//! Shapes for kernels whose own operators record none: from the capture of a CUDA graph, from
//! another trace, or from the model's configuration.

pub(crate) mod capture;
pub(crate) mod graph_replay;
pub(crate) mod inferred;
pub(crate) mod model;
pub(crate) mod other_trace;
pub(crate) mod passes;
