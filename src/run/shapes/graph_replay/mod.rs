//! Gives the kernels of a replayed CUDA graph the operators that were captured.
//!
//! A replay is one launch call that runs many kernels, with no operators and so no shapes. The
//! graph's capture has the operators, and launched the same kernels in the same order. The two are
//! therefore lined up by position:
//!
//! ```text
//! capture   aten::mm [8,64] × [64,64]        aten::gelu [8,64]
//!           launch 0     launch 1            launch 2
//!              │            │                   │
//! replay    gemm         split-K reduce      gelu kernel
//!           └── one call of aten::mm ──┘     one call of aten::gelu
//! ```
//!
//! [`candidates`] finds the captures that a replay could be of. If there are several, the size of
//! the replay's batch picks one. A graph that does not match, kernel for kernel, stays without
//! shapes.

mod candidates;

use super::captured_graph::CapturedGraph;
use super::inferred::{CaseId, CostSource, InferredCall, InferredCosts};
use crate::link::{Links, replays};
use crate::names::RequestBatch;
use crate::run::Settings;
use crate::run::ledger::ownership::Ownership;
use crate::run::ledger::pricing::{Case, NamedInputs, batch_annotation};
use crate::trace::{GpuKind, Interner, LaunchId, Lookup, Trace, WorkId};
use candidates::{Candidates, KernelKey};
use rayon::prelude::*;
use rustc_hash::FxHashMap;

/// Matches every graph launch of the trace to a capture. The trace gains the names and signatures
/// of the captured operators.
pub(crate) fn match_replays(
    trace: &mut Trace,
    links: &Links,
    ownership: &Ownership,
    settings: &Settings,
) -> InferredCosts {
    let mut inferred = InferredCosts::default();
    let replays = replays(trace, links);
    if replays.is_empty() {
        return inferred;
    }
    let kernels_of_replays: Vec<Vec<KernelKey>> = replays
        .par_iter()
        .map(|(_, events)| kernels_among(trace, events))
        .collect();
    let candidates = Candidates::find(trace, links, ownership, settings, &kernels_of_replays);

    // A graph is replayed many times. Replays with the same kernels and batch share one plan.
    let mut plans = FxHashMap::default();
    let mut sources = Vec::new();
    for ((launch, events), kernels) in replays.iter().zip(&kernels_of_replays) {
        let batch = batch_of_launch(trace, links, *launch);
        let graphs = candidates.for_kernels(kernels);
        let plan = plans
            .entry((kernels, batch))
            .or_insert_with(|| Plan::new(trace, graphs, kernels, batch, &mut inferred.cases));

        let counts = &mut inferred.counts;
        let is_opaque = events
            .iter()
            .any(|&id| trace.events.gpu.get(id).kind == GpuKind::Graph);
        match plan {
            Some(_) => counts.matched += 1,
            None if is_opaque => counts.opaque += 1,
            None if !graphs.is_empty() => counts.ambiguous += 1,
            None if candidates.has_capture => counts.mismatched += 1,
            None => counts.without_capture += 1,
        }
        for (position, &event) in events.iter().enumerate() {
            let source = match plan {
                Some(plan) => plan.source_of(position, events),
                None => CostSource::UnmatchedReplay,
            };
            sources.push((event, source));
        }
    }
    inferred.events = Lookup::new(sources);
    inferred
}

/// The kernels among the events, in order. Copies and memsets are left out.
fn kernels_among(trace: &Trace, events: &[WorkId]) -> Vec<KernelKey> {
    let mut kernels = Vec::new();
    for &id in events {
        let event = trace.events.gpu.get(id);
        if event.kind == GpuKind::Kernel {
            kernels.push(KernelKey {
                name: event.name,
                grid: trace.grid_of(id),
            });
        }
    }
    kernels
}

/// The annotation around a launch in which a serving engine describes its batch.
fn batch_of_launch(trace: &Trace, links: &Links, launch: LaunchId) -> Option<NamedInputs> {
    let innermost = links.launches.get(launch).annotation;
    let annotation = batch_annotation(trace, links, innermost)?;
    Some(NamedInputs::of(trace, annotation))
}

/// How the kernels of a replay form calls. It refers to kernels by their position in the replay, so
/// it serves every replay of the same graph.
struct Plan {
    /// The call of each kernel. `None` for a kernel that was captured outside any operator.
    calls: Vec<Option<PlannedCall>>,
}

#[derive(Clone, Copy)]
struct PlannedCall {
    /// The position of the call's first kernel in the replay.
    first_position: usize,
    case: CaseId,
}

impl Plan {
    /// Picks one of the candidate `graphs`, and adds the cases of its operators to `cases`. Returns
    /// `None` if no single graph fits.
    fn new(
        trace: &mut Trace,
        graphs: &[CapturedGraph],
        kernels: &[KernelKey],
        batch: Option<NamedInputs>,
        cases: &mut Interner<CaseId, Case>,
    ) -> Option<Self> {
        if kernels.is_empty() {
            return None;
        }
        let tokens = batch.and_then(|batch| RequestBatch::parse(trace.name(batch.name))?.tokens());
        let graph = choose_graph(graphs, tokens)?;

        let mut call_of_op = vec![None; graph.ops.len()];
        let mut calls = Vec::with_capacity(graph.nodes.len());
        for (position, node) in graph.nodes.iter().enumerate() {
            let Some(op) = node.op else {
                calls.push(None);
                continue;
            };
            if call_of_op[op].is_none() {
                let case = graph.ops[op].import_case(trace, kernels[position].name, batch);
                call_of_op[op] = Some(PlannedCall {
                    first_position: position,
                    case: cases.intern(case),
                });
            }
            calls.push(call_of_op[op]);
        }
        Some(Self { calls })
    }

    /// The source of the cost of the event at `position` among the `events` of one replay. Copies
    /// and memsets come after all kernels, and so lie beyond the plan.
    fn source_of(&self, position: usize, events: &[WorkId]) -> CostSource {
        match self.calls.get(position) {
            Some(Some(call)) => CostSource::Captured(InferredCall {
                first_kernel: events[call.first_position],
                case: call.case,
            }),
            _ => CostSource::UnmatchedReplay,
        }
    }
}

/// Picks the graph that ran a batch of `tokens`. Returns `None` if the choice is not clear.
///
/// A serving engine captures one graph for each of several batch sizes, and pads a batch up to the
/// next of these sizes.
fn choose_graph(graphs: &[CapturedGraph], tokens: Option<u64>) -> Option<&CapturedGraph> {
    if let [only] = graphs {
        return Some(only);
    }
    let tokens = tokens?;
    let padded_size = graphs
        .iter()
        .filter_map(|graph| graph.tokens)
        .filter(|&size| size >= tokens)
        .min()?;
    let mut of_padded_size = graphs
        .iter()
        .filter(|graph| graph.tokens == Some(padded_size));
    let chosen = of_padded_size.next();
    if of_padded_size.next().is_some() {
        return None;
    }
    chosen
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The size of the graph that is chosen, from graphs of the captured sizes.
    fn chosen_size(captured_sizes: &[u64], tokens: Option<u64>) -> Option<u64> {
        let graphs: Vec<CapturedGraph> = captured_sizes
            .iter()
            .map(|&size| CapturedGraph {
                tokens: Some(size),
                ..CapturedGraph::default()
            })
            .collect();
        choose_graph(&graphs, tokens)?.tokens
    }

    #[test]
    fn a_batch_is_padded_to_the_next_captured_size() {
        assert_eq!(chosen_size(&[16, 8, 4], Some(5)), Some(8));
        assert_eq!(chosen_size(&[16, 8, 4], Some(17)), None);
    }

    #[test]
    fn a_single_graph_needs_no_batch_size() {
        assert_eq!(chosen_size(&[8], None), Some(8));
        assert_eq!(chosen_size(&[8, 4], None), None);
    }

    #[test]
    fn two_graphs_of_one_size_are_ambiguous() {
        assert_eq!(chosen_size(&[8, 8], Some(8)), None);
    }
}
