//! The operators of a captured graph, and the kernels that could be a replay of them.

use super::other_trace::OtherTrace;
use crate::cost::{CostModel, Needs};
use crate::link::{CapturedLaunch, Links, captures, eager_launches};
use crate::names::Tag;
use crate::run::ledger::ownership::Ownership;
use crate::run::ledger::pricing::related;
use crate::trace::{OpId, Signature, Trace};
use rustc_hash::FxHashMap;
use std::sync::Arc;

pub(crate) type NamedInputs = (Arc<str>, Arc<Signature>);

/// An operator, free of the trace that it came from.
#[derive(Clone, PartialEq)]
pub(crate) struct CapturedOp {
    pub event: NamedInputs,
    pub needs: Needs,
    pub related: Vec<NamedInputs>,
}

#[derive(Default, PartialEq)]
pub(crate) struct CapturedGraph {
    /// For each kernel: its name, if recorded, and an index into `ops`.
    pub nodes: Vec<(Option<Arc<str>>, Option<usize>)>,
    pub ops: Vec<CapturedOp>,
    /// For a part: the batch size that it was captured for.
    pub tokens: Option<u64>,
}

/// The graphs of other traces, which recorded their capture.
#[derive(Default)]
pub(crate) struct Captures {
    pub(crate) graphs: Vec<CapturedGraph>,
    pub(crate) lender: OtherTrace,
    /// Of each trace that was read.
    pub checksums: Vec<u64>,
}

impl Captures {
    pub fn add(&mut self, mut trace: Trace, checksum: u64, costs: &CostModel) {
        let links = Links::new(&mut trace);
        let ownership = Ownership::new(&trace, &links, costs, true);
        let mut found = captures(&trace, &links);
        if found.is_empty() {
            // An eager run of the same code serves as well.
            found.push(eager_launches(&trace, &links));
        }
        let graphs = found
            .iter()
            .map(|launches| CapturedGraph::new(&trace, &links, &ownership, launches));
        self.graphs
            .extend(graphs.filter(|graph| !graph.ops.is_empty()));
        self.lender.add(&trace, &links, &ownership, costs);
        self.checksums.push(checksum);
    }

    pub fn is_empty(&self) -> bool {
        self.graphs.is_empty()
    }
}

impl CapturedGraph {
    pub fn new(
        trace: &Trace,
        links: &Links,
        ownership: &Ownership,
        launches: &[CapturedLaunch],
    ) -> Self {
        let event = |op: OpId| {
            (
                Arc::clone(&trace.symbols.names[trace.op(op).name]),
                Arc::clone(&trace.symbols.signatures[trace.op(op).signature]),
            )
        };
        let mut graph = Self::default();
        let mut known = FxHashMap::default();
        for launch in launches {
            let index = launch
                .op
                .map(|op| ownership.owner.get(op).unwrap_or(op))
                .map(|op| {
                    *known.entry(op).or_insert_with(|| {
                        let needs = ownership.rules[trace.op(op).name]
                            .map_or(Needs::Nothing, |rule| rule.needs);
                        graph.ops.push(CapturedOp {
                            event: event(op),
                            needs,
                            related: related(trace, links, op, needs)
                                .into_iter()
                                .map(event)
                                .collect(),
                        });
                        graph.ops.len() - 1
                    })
                });
            graph.nodes.push((
                launch
                    .kernel
                    .map(|name| Arc::clone(&trace.symbols.names[name])),
                index,
            ));
        }
        graph
    }

    /// Graphs that agree in this match the same kernels.
    pub fn outline(&self) -> Vec<(Option<&str>, Option<&str>)> {
        self.nodes
            .iter()
            .map(|(kernel, op)| (kernel.as_deref(), op.map(|op| &*self.ops[op].event.0)))
            .collect()
    }

    /// Where each stretch starts that the kernels could be a replay of.
    pub fn matches<'a>(
        &'a self,
        kernels: &'a [&str],
        costs: &'a CostModel,
    ) -> impl Iterator<Item = usize> + 'a {
        let is_named = self.nodes.iter().all(|(name, _)| name.is_some());
        let fits = move |window: &[(Option<Arc<str>>, Option<usize>)]| {
            window
                .iter()
                .zip(kernels)
                .all(|((name, op), kernel)| match name {
                    Some(name) => **name == **kernel,
                    None => op.is_none_or(|op| could_launch(&self.ops[op].event.0, kernel, costs)),
                })
        };
        // Without names, only the whole of a capture is evidence enough.
        let windows = self
            .nodes
            .windows(kernels.len().max(1))
            .filter(move |_| is_named || self.nodes.len() == kernels.len());
        windows
            .enumerate()
            .filter(move |(_, window)| fits(window))
            .map(|(start, _)| start)
            .take(64)
    }

    pub fn part(&self, start: usize, length: usize) -> Self {
        let mut part = Self::default();
        let mut known = FxHashMap::default();
        for (_, op) in &self.nodes[start..start + length.max(1)] {
            let index = op.map(|op| {
                *known.entry(op).or_insert_with(|| {
                    part.ops.push(self.ops[op].clone());
                    part.ops.len() - 1
                })
            });
            part.nodes.push((None, index));
        }
        Self {
            tokens: part.commonest_leading_dim(),
            ..part
        }
    }

    fn commonest_leading_dim(&self) -> Option<u64> {
        let mut leading: Vec<u64> = self
            .ops
            .iter()
            .filter_map(|op| op.event.1.tensors().find(|tensor| tensor.dims.len() > 1))
            .map(|tensor| tensor.dims[0])
            .collect();
        leading.sort_unstable();
        leading
            .chunk_by(|a, b| a == b)
            .max_by_key(|run| run.len())
            .map(|run| run[0])
    }
}

/// NVIDIA's launch calls do not name their kernel, so a match can only be checked for sense.
fn could_launch(op: &str, kernel: &str, costs: &CostModel) -> bool {
    if Tag::Generated.fits(op) || Tag::Generated.fits(kernel) {
        return op.starts_with(kernel) || kernel.starts_with(op);
    }
    match costs.rule(op) {
        Some(rule) if rule.family.is_product() => !Tag::ElementwiseKernel.fits(kernel),
        Some(_) => !Tag::ProductKernel.fits(kernel),
        None => true,
    }
}
