//! A series of kernel launches with the operators that made them, free of the trace they came from.
//!
//! While a CUDA graph is captured, the operators run as usual and record their shapes, but their
//! launches only add nodes to the graph. A [`CapturedGraph`] has one node for each launch:
//!
//! ```text
//! nodes   0: gemm   1: split-K reduce      2: gelu kernel
//!             └────────┬────────┘               │
//! ops     0: aten::mm [8,64] × [64,64]     1: aten::gelu [8,64]
//! ```
//!
//! The launches of an eager run are kept in the same form.

use crate::cost::{CostModel, Event, Needs};
use crate::link::{CapturedLaunch, Links};
use crate::names::{Tag, list_element_dtype};
use crate::run::ledger::ownership::Ownership;
use crate::run::ledger::pricing::{Basis, Case, FormulaContext, NamedInputs, related_events};
use crate::trace::{NameId, OpId, Signature, Trace};
use rustc_hash::FxHashMap;
use std::sync::Arc;

/// A short series of kernels can occur in every layer and step of a long capture. Each match is
/// copied, so the search stops after this many.
const MAX_MATCHES_PER_GRAPH: usize = 64;

/// The name and arguments of an operator or annotation. It holds them as text and values, because
/// the ids of one trace mean nothing in another.
#[derive(Clone, PartialEq)]
pub(super) struct CapturedEvent {
    pub name: Arc<str>,
    pub signature: Arc<Signature>,
}

impl CapturedEvent {
    fn new(trace: &Trace, op: OpId) -> Self {
        let op = trace.op(op);
        Self {
            name: Arc::clone(&trace.symbols.names[op.name]),
            signature: Arc::clone(&trace.symbols.signatures[op.signature]),
        }
    }

    /// The name and arguments as a formula reads them.
    pub fn as_event(&self) -> Event<'_> {
        Event {
            name: &self.name,
            signature: &self.signature,
        }
    }

    /// Adds the name and signature to the symbols of `trace`, and returns their ids there.
    fn import_into(&self, trace: &mut Trace) -> NamedInputs {
        let symbols = &mut trace.symbols;
        NamedInputs {
            name: symbols.names.intern(Arc::clone(&self.name)),
            signature: symbols.signatures.intern(Arc::clone(&self.signature)),
        }
    }
}

/// An operator with all that its formula needs.
#[derive(Clone)]
pub(super) struct CapturedOp {
    pub event: CapturedEvent,
    /// Which other events the formula asks for.
    pub needs: Needs,
    /// The events that `needs` asks for, as they were in the operator's own trace.
    pub related: Vec<CapturedEvent>,
}

impl CapturedOp {
    fn new(trace: &Trace, links: &Links, ownership: &Ownership, op: OpId) -> Self {
        let needs = ownership.rules[trace.op(op).name].map_or(Needs::Nothing, |rule| rule.needs);
        let related = related_events(trace, links, op, needs)
            .into_iter()
            .map(|other| CapturedEvent::new(trace, other))
            .collect();
        Self {
            event: CapturedEvent::new(trace, op),
            needs,
            related,
        }
    }

    /// The case by which to price this operator where it runs as `kernel` in `trace`. The trace
    /// gains the operator's names and signatures.
    ///
    /// `batch` is the annotation, in `trace`, that describes a serving engine's current batch.
    pub fn import_case(
        &self,
        trace: &mut Trace,
        kernel: NameId,
        batch: Option<NamedInputs>,
    ) -> Case {
        let kernel_dtype = if self.needs.is_over_lists() {
            list_element_dtype(trace.name(kernel))
        } else {
            None
        };
        let NamedInputs { name, signature } = self.event.import_into(trace);
        let related = if self.needs == Needs::RequestBatch {
            // Sequence lengths change in every step, so those of the capture are of no use.
            Vec::from_iter(batch)
        } else {
            let events = self.related.iter();
            events.map(|event| event.import_into(trace)).collect()
        };
        Case {
            name,
            signature,
            basis: Basis::Formula(FormulaContext {
                related,
                kernel_dtype,
                has_shapes_from_elsewhere: true,
            }),
        }
    }
}

/// One kernel launch of a captured graph.
#[derive(PartialEq)]
pub(super) struct Node {
    /// The kernel's name. AMD's captures and all eager runs record it, and NVIDIA's captures do
    /// not.
    kernel: Option<Arc<str>>,
    /// The kernel's grid. Only a kernel that really ran records it.
    grid: Option<[u32; 3]>,
    /// The operator that is charged for the kernel, as an index into [`CapturedGraph::ops`].
    pub op: Option<usize>,
}

/// A node's kernel and the name of its operator, without any shapes.
#[derive(PartialEq, Eq, Hash)]
pub(super) struct NodeNames<'a> {
    kernel: Option<&'a str>,
    grid: Option<[u32; 3]>,
    op: Option<&'a str>,
}

/// A kernel of a replay. One kernel runs many shapes, and its grid tells most of them apart.
#[derive(Clone, Copy)]
pub(super) struct ReplayedKernel<'a> {
    pub name: &'a str,
    pub grid: Option<[u32; 3]>,
}

/// The kernel launches of one capture or eager run, in order, and their operators.
#[derive(Default)]
pub(super) struct CapturedGraph {
    pub nodes: Vec<Node>,
    pub ops: Vec<CapturedOp>,
    /// For a [`section`](Self::section), the batch size in tokens that it was captured for.
    pub tokens: Option<u64>,
}

impl CapturedGraph {
    pub fn new(
        trace: &Trace,
        links: &Links,
        ownership: &Ownership,
        launches: &[CapturedLaunch],
    ) -> Self {
        let mut graph = Self::default();
        let mut index_of_op = FxHashMap::default();
        for launch in launches {
            let mut node = Node {
                kernel: launch
                    .kernel
                    .map(|name| Arc::clone(&trace.symbols.names[name])),
                grid: launch.event.and_then(|event| trace.grid_of(event)),
                op: None,
            };
            if let Some(op) = launch.op {
                let payer = ownership.owner(op).unwrap_or(op);
                let index = index_of_op.entry(payer).or_insert_with(|| {
                    graph.add_op(CapturedOp::new(trace, links, ownership, payer))
                });
                node.op = Some(*index);
            }
            graph.nodes.push(node);
        }
        graph
    }

    /// Appends an operator, and returns its index.
    fn add_op(&mut self, op: CapturedOp) -> usize {
        self.ops.push(op);
        self.ops.len() - 1
    }

    fn op_name(&self, node: &Node) -> Option<&str> {
        Some(&self.ops[node.op?].event.name)
    }

    /// The graph without its shapes. Graphs with equal outlines match the same kernels.
    pub fn outline(&self) -> Vec<NodeNames<'_>> {
        self.nodes
            .iter()
            .map(|node| NodeNames {
                kernel: node.kernel.as_deref(),
                grid: node.grid,
                op: self.op_name(node),
            })
            .collect()
    }

    /// The index of each node from which on the graph could have run `kernels`, one for one.
    pub fn match_starts(&self, kernels: &[ReplayedKernel], costs: &CostModel) -> Vec<usize> {
        // Without the kernels' names, only the whole of a capture is evidence enough.
        let has_kernel_names = self.nodes.iter().all(|node| node.kernel.is_some());
        if !has_kernel_names && self.nodes.len() != kernels.len() {
            return Vec::new();
        }
        self.nodes
            .windows(kernels.len().max(1))
            .enumerate()
            .filter(|(_, nodes)| self.could_run(nodes, kernels, costs))
            .map(|(start, _)| start)
            .take(MAX_MATCHES_PER_GRAPH)
            .collect()
    }

    /// Whether each of the nodes could be the kernel at the same position.
    fn could_run(&self, nodes: &[Node], kernels: &[ReplayedKernel], costs: &CostModel) -> bool {
        nodes.iter().zip(kernels).all(|(node, kernel)| {
            if let (Some(earlier), Some(replayed)) = (node.grid, kernel.grid)
                && earlier != replayed
            {
                return false;
            }
            match &node.kernel {
                Some(name) => **name == *kernel.name,
                None => self
                    .op_name(node)
                    .is_none_or(|op| could_launch(op, kernel.name, costs)),
            }
        })
    }

    /// A graph of only the `length` nodes from `start` on, and of their operators. It has been
    /// matched already, so it leaves out the kernels' names.
    pub fn section(&self, start: usize, length: usize) -> Self {
        let mut section = Self::default();
        let mut new_indices = FxHashMap::default();
        for node in &self.nodes[start..start + length.max(1)] {
            let op = node.op.map(|old_index| {
                *new_indices
                    .entry(old_index)
                    .or_insert_with(|| section.add_op(self.ops[old_index].clone()))
            });
            section.nodes.push(Node {
                kernel: None,
                grid: None,
                op,
            });
        }
        section.tokens = section.commonest_leading_dim();
        section
    }

    /// Whether both graphs run the same operators on the same arguments, in the same kernels.
    pub fn does_same_work(&self, other: &Self) -> bool {
        let events = self.ops.iter().map(|op| &op.event);
        let other_events = other.ops.iter().map(|op| &op.event);
        self.nodes == other.nodes && events.eq(other_events)
    }

    /// The commonest number of rows among the operators' first matrices. In a transformer that is
    /// the number of tokens.
    fn commonest_leading_dim(&self) -> Option<u64> {
        let mut leading_dims = Vec::new();
        for op in &self.ops {
            let mut tensors = op.event.signature.tensors();
            if let Some(matrix) = tensors.find(|tensor| tensor.dims.len() > 1) {
                leading_dims.push(matrix.dims[0]);
            }
        }
        leading_dims.sort_unstable();
        leading_dims
            .chunk_by(|a, b| a == b)
            .max_by_key(|equal_dims| equal_dims.len())
            .map(|equal_dims| equal_dims[0])
    }
}

/// Whether it makes sense that the operator launched the kernel. NVIDIA's launch calls do not name
/// their kernel, so this is the only check of a match that there can be.
fn could_launch(op: &str, kernel: &str, costs: &CostModel) -> bool {
    // `torch.compile` names the operator of a generated kernel after the kernel.
    if Tag::Generated.fits(op) || Tag::Generated.fits(kernel) {
        return op.starts_with(kernel) || kernel.starts_with(op);
    }
    match costs.rule(op) {
        Some(rule) if rule.family.is_matmul_like() => !Tag::ElementwiseKernel.fits(kernel),
        Some(_) => !Tag::MatmulKernel.fits(kernel),
        None => true,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn replayed(name: &str) -> ReplayedKernel<'_> {
        ReplayedKernel { name, grid: None }
    }

    fn graph_of(kernels: &[Option<&str>]) -> CapturedGraph {
        let nodes = kernels.iter().map(|kernel| Node {
            kernel: kernel.map(Arc::from),
            grid: None,
            op: None,
        });
        CapturedGraph {
            nodes: nodes.collect(),
            ..CapturedGraph::default()
        }
    }

    #[test]
    fn named_kernels_match_wherever_they_occur() {
        let graph = graph_of(&["a", "b", "c", "a", "b"].map(Some));
        let starts = graph.match_starts(&["a", "b"].map(replayed), &CostModel::default());
        assert_eq!(starts, [0, 3]);
    }

    #[test]
    fn unnamed_kernels_match_only_as_a_whole() {
        let graph = graph_of(&[None; 3]);
        let costs = CostModel::default();
        assert_eq!(
            graph.match_starts(&["a", "b", "c"].map(replayed), &costs),
            [0]
        );
        assert!(
            graph
                .match_starts(&["a", "b"].map(replayed), &costs)
                .is_empty()
        );
    }

    #[test]
    fn only_a_matmul_launches_a_gemm() {
        let costs = CostModel::default();
        assert!(could_launch("aten::mm", "ampere_sgemm_128x64_nn", &costs));
        assert!(!could_launch("aten::add", "ampere_sgemm_128x64_nn", &costs));
    }
}
