//! Parameter and activation bytes by module, and the peak.

mod allocations;
mod checkpoint;
mod modules;
mod over_time;
mod visits;
mod weights;

pub(crate) use allocations::recorded_peak;
pub(crate) use checkpoint::Plan;
pub(crate) use modules::MemoryRow;
pub(crate) use over_time::MemorySample;

use crate::analysis::ops::module_path;
use crate::diagnostic::{Code, Diagnostic};
use crate::error::{Error, Result};
use crate::link::AutogradPass;
use crate::names::Tag;
use crate::run::View;
use allocations::{Allocation, Usage, peak};
use modules::by_module;
use serde::Serialize;
use visits::Visits;

#[derive(Serialize)]
pub(crate) struct Memory {
    /// True without `[memory]` events: every forward output is then taken to stay alive.
    pub estimated: bool,
    /// Of all tensors where recorded; else of parameters and activations.
    pub peak_bytes: u64,
    /// What was running then.
    pub peak_op: Option<String>,
    pub peak_module: Option<String>,
    pub peak_phase: Option<&'static str>,
    pub peak_step: Option<u64>,
    /// The most that tensors made by the forward pass, or its recomputation, hold at once.
    pub activation_peak_bytes: u64,
    pub parameter_bytes: Option<u64>,
    pub rows: Vec<MemoryRow>,
    pub checkpoint: Option<Plan>,
    /// Whether the peak counts what was allocated before recording began.
    pub includes_earlier: bool,
    pub diagnostics: Vec<Diagnostic>,
    /// Empty for an estimate.
    pub over_time: Vec<MemorySample>,
}

/// With `checkpoint`, also plans which blocks to recompute, within a budget in bytes if given.
/// Its diagnostics are only those about memory; the caller adds those about the input.
pub(crate) fn memory(view: &View, checkpoint: Option<Option<u64>>) -> Result<Memory> {
    let fail = |problem: &str| Error::input(&view.origin.name, problem);
    let mut visits = Visits::new(view);
    let usage = Usage::new(view, &visits).ok_or_else(|| {
        fail(
            "it has no memory events, and too few operators with known outputs for an estimate; record with \
             profile_memory=True",
        )
    })?;
    visits.charge(view, &usage.allocations);
    let (rows, parameter_bytes) = by_module(view, &visits);
    let kinds = over_time::Kinds::new(view);
    let is_kept = |allocation: &&Allocation| {
        usage.is_estimated || kinds.of(allocation) == over_time::Kind::Activations
    };
    let activations = usage
        .allocations
        .iter()
        .filter(|allocation| is_activation(view, allocation, &visits))
        .filter(is_kept);
    let activation_peak = peak(activations.flat_map(Allocation::changes)).0;
    let peak_bytes = usage.peak_bytes.saturating_add(if usage.is_estimated {
        parameter_bytes.unwrap_or(0)
    } else {
        0
    });
    let plan = checkpoint.map(|budget| checkpoint::plan(view, &visits, &usage, peak_bytes, budget));
    // An allocation happens in a helper such as `empty`, deep inside the operator that asked.
    let peak_op = usage.peak_op.map(|op| {
        view.links
            .tree
            .lineage(Some(op))
            .take_while(|&outer| Tag::Aten.fits(view.trace.op_name(outer)))
            .last()
            .unwrap_or(op)
    });
    let mut diagnostics = Vec::new();
    let (over_time, is_divided) = over_time::samples(view, &usage, &kinds, parameter_bytes);
    if is_divided {
        let message = "weights and optimizer state were there before recording, so their sizes are inferred from the operators' arguments";
        diagnostics.push(Diagnostic::note(Code::MemoryInferred, 1, message));
    }
    if !usage.is_estimated
        && !usage.includes_earlier
        && over_time.iter().all(|sample| sample.parameter_bytes == 0)
    {
        let message = "the peak leaves out what was allocated before recording began, such as weights and optimizer state";
        diagnostics.push(Diagnostic::note(Code::PeakSinceStart, 1, message));
    }
    Ok(Memory {
        estimated: usage.is_estimated,
        peak_bytes,
        peak_op: peak_op.map(|op| view.trace.op_name(op).to_owned()),
        peak_module: peak_op
            .and_then(|op| view.links.stacks.module(op))
            .map(|module| module_path(view, Some(module)).join("/")),
        peak_phase: peak_op.map(|op| match view.links.autograd.phase(op) {
            AutogradPass::Forward => view.stage(Some(op), view.trace.op(op).span.start).name(),
            AutogradPass::Backward => "backward",
            AutogradPass::Recompute => "recompute",
        }),
        peak_step: peak_op.and_then(|op| view.links.steps.number_at(view.trace.op(op).span.start)),
        activation_peak_bytes: activation_peak as u64,
        parameter_bytes,
        rows,
        checkpoint: plan.transpose().map_err(fail)?,
        includes_earlier: usage.includes_earlier,
        diagnostics,
        over_time,
    })
}

/// Without modules, anything that an operator allocates outside the backward pass counts.
fn is_activation(view: &View, allocation: &Allocation, visits: &Visits) -> bool {
    allocation
        .op
        .filter(|&op| !visits.is_sharding(view, op))
        .is_some_and(|op| match view.links.autograd.phase(op) {
            AutogradPass::Forward => visits.is_in_model(view, op) || visits.is_between_modules(op),
            phase => phase == AutogradPass::Recompute,
        })
}
