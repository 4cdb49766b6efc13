//! What holds a run's memory: the peak, each module's parameters and activations, and a plan for
//! activation checkpointing.
//!
//! Everything here follows from two lists:
//!
//! - The **allocations** give each tensor's size and lifetime. They are [`recorded`] if the trace
//!   has `[memory]` events, and otherwise [`estimated`] from shapes.
//! - The **[`visits`]** are the forward calls of the modules.
//!
//! A module's activations are the allocations that are made during a visit and outlive it.
//! [`modules`] reports them beside the parameters, [`over_time`] follows memory through the run,
//! and [`checkpoint`] chooses which activations to recompute.

mod allocations;
mod checkpoint;
mod estimated;
mod kinds;
mod modules;
mod over_time;
mod recorded;
mod tied_weights;
mod usage;
mod visits;

pub(crate) use checkpoint::Plan;
pub(crate) use modules::MemoryRow;
pub(crate) use over_time::MemorySample;
pub(crate) use recorded::recorded_peak;

use crate::analysis::ops::module_path;
use crate::diagnostic::{Code, Diagnostic};
use crate::error::{Error, Result};
use crate::link::AutogradPass;
use crate::names::Tag;
use crate::run::View;
use crate::trace::OpId;
use allocations::{Allocation, peak};
use kinds::{KindClassifier, MemoryKind};
use modules::ModuleTable;
use over_time::History;
use serde::Serialize;
use usage::Usage;
use visits::Visits;

/// The answer of `rooftrace memory`.
#[derive(Serialize)]
pub(crate) struct Memory {
    /// True if the trace has no `[memory]` events. Every forward output is then taken to stay
    /// alive.
    pub estimated: bool,
    /// The most that all tensors hold at once. An estimate counts only parameters and activations.
    pub peak_bytes: u64,
    /// The operator that was running at the peak.
    pub peak_op: Option<String>,
    /// The modules around `peak_op`, outermost first and joined by `/`.
    pub peak_module: Option<String>,
    /// The phase of `peak_op`, or `recompute` if it recomputes an activation.
    pub peak_phase: Option<&'static str>,
    /// The number of the step in which `peak_op` ran.
    pub peak_step: Option<u64>,
    /// The most that the tensors made by the forward pass, or by its recomputation, hold at once.
    pub activation_peak_bytes: u64,
    /// The size of all parameters that this rank holds, if the trace tells.
    pub parameter_bytes: Option<u64>,
    /// The modules, in the order of their tree.
    pub rows: Vec<MemoryRow>,
    /// The plan for checkpointing, if one was asked for.
    pub checkpoint: Option<Plan>,
    /// Whether the peak counts what was allocated before recording began.
    pub includes_earlier: bool,
    pub diagnostics: Vec<Diagnostic>,
    /// Samples of memory through the run. An estimate has none.
    pub over_time: Vec<MemorySample>,
    /// Whether the head may share its weight with the embedding, so that `parameter_bytes` counts
    /// that weight twice.
    pub parameter_bytes_is_upper_bound: bool,
    /// Whether the peak leaves out the weights and all else that was allocated before recording.
    pub peak_bytes_is_lower_bound: bool,
}

/// Measures or estimates the view's memory.
///
/// If `checkpoint` is `Some`, the result also plans which blocks to recompute. The inner value is
/// the budget for activations in bytes, if the user gave one.
///
/// The result's diagnostics are only those about memory. The caller adds those about the input.
pub(crate) fn memory(view: &View, checkpoint: Option<Option<u64>>) -> Result<Memory> {
    let Some(contents) = Contents::of(view) else {
        let problem = "it has no memory events, and too few operators with known outputs for an \
            estimate; record with PyTorch's profiler and profile_memory=True";
        return Err(Error::input(&view.origin.name, problem));
    };
    let Contents {
        visits,
        usage,
        by_module,
        parameter_bytes,
    } = contents;

    let mut peak_bytes = usage.peak_bytes;
    if usage.is_estimated {
        // The estimated allocations are only the activations.
        peak_bytes = peak_bytes.saturating_add(parameter_bytes.unwrap_or(0));
    }
    let peak_op = usage.peak_op.map(|op| outermost_aten_op(view, op));
    let peak_module = peak_op.and_then(|op| view.links.stacks.module(op));

    let plan = match checkpoint {
        Some(budget) => Some(
            checkpoint::plan(view, &visits, &usage, peak_bytes, budget)
                .map_err(|problem| Error::input(&view.origin.name, problem))?,
        ),
        None => None,
    };
    let classifier = KindClassifier::new(view);
    let history = match view.part() {
        Some(part) => history_of_part(view, &part.surroundings),
        None => over_time::history(view, view, &usage, &classifier, parameter_bytes),
    };

    Ok(Memory {
        estimated: usage.is_estimated,
        peak_bytes,
        peak_op: peak_op.map(|op| view.trace.op_name(op).to_owned()),
        peak_module: peak_module.map(|module| module_path(view, Some(module)).join("/")),
        peak_phase: peak_op.map(|op| phase_name(view, op)),
        peak_step: peak_op.and_then(|op| view.links.steps.number_at(view.trace.op(op).span.start)),
        activation_peak_bytes: activation_peak_bytes(view, &visits, &usage, &classifier),
        parameter_bytes,
        rows: by_module.rows,
        checkpoint: plan,
        includes_earlier: usage.includes_earlier,
        parameter_bytes_is_upper_bound: by_module.may_count_tied_weight_twice,
        peak_bytes_is_lower_bound: misses_earlier_memory(&usage, &history),
        diagnostics: diagnostics(&usage, &history),
        over_time: history.samples,
    })
}

/// What a view's memory holds, and whose it is.
struct Contents {
    visits: Visits,
    usage: Usage,
    by_module: ModuleTable,
    parameter_bytes: Option<u64>,
}

impl Contents {
    /// It is `None` if memory was not recorded, and cannot be estimated.
    fn of(view: &View) -> Option<Self> {
        let mut visits = Visits::new(view);
        let usage = Usage::new(view, &visits)?;
        visits.count_activations(view, &usage.allocations);
        let by_module = modules::by_module(view, &visits);
        Some(Self {
            parameter_bytes: modules::at_least_those_with_gradients(
                view,
                by_module.parameter_bytes,
            ),
            visits,
            usage,
            by_module,
        })
    }
}

/// While a part runs, the device still holds the memory of everything around it.
fn history_of_part(part: &View, whole: &View) -> History {
    let Some(contents) = Contents::of(whole) else {
        return History::default();
    };
    let classifier = KindClassifier::new(whole);
    over_time::history(
        whole,
        part,
        &contents.usage,
        &classifier,
        contents.parameter_bytes,
    )
}

fn activation_peak_bytes(
    view: &View,
    visits: &Visits,
    usage: &Usage,
    classifier: &KindClassifier,
) -> u64 {
    let changes = usage
        .allocations
        .iter()
        .filter(|allocation| visits.is_activation(view, allocation))
        // Recorded allocations outside the backward pass also hold weights, optimizer state and
        // communication buffers.
        .filter(|allocation| {
            usage.is_estimated || classifier.kind_of(allocation) == MemoryKind::Activations
        })
        .flat_map(Allocation::changes);
    peak(changes.collect()).bytes as u64
}

/// An allocation happens in a helper such as `aten::empty`, deep inside the operator that asked for
/// it. This climbs from the helper to that operator, which is the one that users know.
fn outermost_aten_op(view: &View, op: OpId) -> OpId {
    let innermost_first = view.links.tree.lineage(Some(op));
    innermost_first
        .take_while(|&outer| Tag::Aten.fits(view.trace.op_name(outer)))
        .last()
        .unwrap_or(op)
}

/// The operator's phase, with recomputation told apart from the rest of the backward pass.
fn phase_name(view: &View, op: OpId) -> &'static str {
    match view.links.autograd.pass(op) {
        AutogradPass::Forward => view.phase_at(Some(op), view.trace.op(op).span.start).name(),
        AutogradPass::Backward => "backward",
        AutogradPass::Recompute => "recompute",
    }
}

fn misses_earlier_memory(usage: &Usage, history: &History) -> bool {
    // If the recording saw the weights being made, it began early enough to miss nothing.
    let samples = &history.samples;
    let has_weights = samples.iter().any(|sample| sample.parameter_bytes > 0);
    !usage.is_estimated && !usage.includes_earlier && !has_weights
}

/// Tells the user how memory from before the recording was treated.
fn diagnostics(usage: &Usage, history: &History) -> Vec<Diagnostic> {
    let mut diagnostics = Vec::new();
    if history.has_inferred_weights {
        let message = "weights and optimizer state were there before recording, so their sizes \
            are inferred from the operators' arguments";
        diagnostics.push(Diagnostic::note(Code::MemoryInferred, 1, message));
    }
    if misses_earlier_memory(usage, history) {
        let message = "the peak leaves out what was allocated before recording began, such as \
            weights and optimizer state";
        diagnostics.push(Diagnostic::note(Code::PeakSinceStart, 1, message));
    }
    diagnostics
}
