//! What is kept of the traces that only supply shapes.
//!
//! These are the files given with `--shapes-from`, and the captures that the recorder saves beside
//! a trace. Each is reduced to its operators and the order of their kernels, and is then dropped.

use super::captured_graph::CapturedGraph;
use super::other_trace::OtherTraces;
use crate::cost::CostModel;
use crate::link::{Links, captures, eager_launches};
use crate::run::ledger::ownership::Ownership;
use crate::trace::Trace;

/// The operators of other traces, arranged for the two ways in which kernels are matched to them.
#[derive(Default)]
pub(crate) struct Captures {
    /// The graphs that the kernels of a CUDA graph's replay are matched against.
    pub(super) graphs: Vec<CapturedGraph>,
    /// The index that kernels outside graphs are looked up in.
    pub other_traces: OtherTraces,
    /// The checksum of each trace that was added.
    pub checksums: Vec<u64>,
}

impl Captures {
    /// Keeps what is needed of `trace`. `checksum` is that of the trace's text.
    pub fn add(&mut self, mut trace: Trace, checksum: u64, costs: &CostModel) {
        let links = Links::new(&mut trace);
        // A capture has no GPU events, but its operators are meant for a GPU all the same.
        let on_gpu = true;
        let ownership = Ownership::new(&trace, &links, costs, on_gpu);

        let mut launches_of_graphs = captures(&trace, &links);
        if launches_of_graphs.is_empty() {
            // An eager run of the same code launches the same kernels, and so serves as well.
            launches_of_graphs.push(eager_launches(&trace, &links));
        }
        for launches in &launches_of_graphs {
            let graph = CapturedGraph::new(&trace, &links, &ownership, launches);
            if !graph.ops.is_empty() {
                self.graphs.push(graph);
            }
        }
        self.other_traces.add(&trace, &links, &ownership, costs);
        self.checksums.push(checksum);
    }

    /// Whether no added trace had an operator that launched a kernel.
    pub fn is_empty(&self) -> bool {
        self.graphs.is_empty()
    }
}
