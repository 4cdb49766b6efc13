//! What the rules judge by. Whatever several rules need is computed once, and kept in [`Evidence`].
//!
//! The files here measure and classify, and give no advice. They describe the busiest device.

mod chains;
mod collectives;
mod fused_traffic;
mod gaps;
mod in_use;
mod neighbours;
mod roofless_kernels;
mod slow_rows;
mod whereabouts;

pub(super) use crate::run::job::CollectiveCause;
pub(super) use chains::{ChainFinder, ChainKey};
pub(super) use collectives::ExposedCollectives;
pub(super) use fused_traffic::{least_traffic, period_of};
#[cfg(feature = "charts")]
pub(super) use gaps::fold_gaps;
pub(super) use gaps::{GapCause, Gaps, MAX_LAUNCH_GAP_NS};
pub(super) use in_use::InUse;
pub(super) use neighbours::{BetweenMatmuls, between_matmuls, up_to_matmuls};
pub(super) use roofless_kernels::RooflessKernels;
pub(super) use slow_rows::{Misalignment, NEAR_ROOF, SlowRow};
pub(super) use whereabouts::{caller_of, host_activity, name_of_work, with_example};

use crate::analysis::{Network, StepRow, Timeline};
use crate::names::Tag;
use crate::run::{CallId, Engine, Pass, PriceId, View};
use crate::trace::{FastIndexMap, IdVec, Marks, WorkId};
use std::ops::Range;
use std::sync::OnceLock;

/// Everything that a rule may look at.
pub(super) struct Evidence<'a> {
    pub view: &'a View,
    pub steps: &'a [StepRow],
    /// What the job's collectives show about its network, if the caller knows.
    pub network: Option<&'a Network>,
    pub timeline: Timeline,
    /// The serving engine that made the trace, or `None` for plain PyTorch.
    pub engine: Option<Engine>,
    pub in_use: InUse,
    /// The idle time by cause. A cause without idle time has no entry.
    pub gaps: FastIndexMap<GapCause, Gaps>,
    /// The exposed communication by cause. Every cause has an entry.
    pub collectives: FastIndexMap<CollectiveCause, ExposedCollectives>,
    /// A serving engine's passes through its model. It is empty without an engine or a GPU.
    pub passes: Vec<Pass>,
    /// The calls whose time an earlier rule has counted.
    pub claimed: Marks<CallId>,
    slow_rows: OnceLock<Vec<SlowRow>>,
}

impl<'a> Evidence<'a> {
    pub fn new(view: &'a View, steps: &'a [StepRow], network: Option<&'a Network>) -> Self {
        let processor = view.main_processor();
        let timeline = view.processor(processor).timeline().unwrap_or_default();
        let gaps = gaps::gaps_by_cause(view);
        let engine = view.iterations.engine;
        let passes = if engine.is_some() && view.on_gpu() {
            view.pass_finder().passes(processor, |_| true)
        } else {
            Vec::new()
        };
        Self {
            view,
            steps,
            network,
            timeline,
            engine,
            in_use: InUse::of(view),
            gaps,
            collectives: collectives::exposed_by_cause(view, timeline.exposed_comm_us),
            passes,
            claimed: Marks::new(view.call_count()),
            slow_rows: OnceLock::new(),
        }
    }

    /// The rows of unclaimed calls that are far below their roof, longest first. They are found
    /// when a rule first asks, so such a rule comes after all those that claim calls.
    pub fn slow_rows(&self) -> &[SlowRow] {
        self.slow_rows
            .get_or_init(|| slow_rows::slow_rows(self.view, &self.claimed))
    }

    /// The unclaimed calls of the busiest device that have one of the wanted prices.
    pub fn unclaimed_calls(&self, is_wanted: &IdVec<PriceId, bool>) -> Vec<CallId> {
        if !is_wanted.contains(&true) {
            return Vec::new();
        }
        let processor = self.view.main_processor();
        self.view.call_ids().select(|id| {
            let call = self.view.call(id);
            let fits = is_wanted[call.price] && call.processor == processor;
            (fits && !self.claimed.has(id)).then_some(id)
        })
    }

    /// Whether the GPU event is part of a call that no rule has claimed.
    pub fn is_unclaimed(&self, event: WorkId) -> bool {
        match self.view.work(event).call {
            Some(call) => !self.claimed.has(call),
            None => false,
        }
    }

    /// Claims those of the calls that are still unclaimed, and returns each of them once, in order.
    pub fn claim(&self, mut calls: Vec<CallId>) -> Vec<CallId> {
        calls.sort_unstable();
        calls.dedup();
        calls.retain(|&call| !self.claimed.has(call));
        for &call in &calls {
            self.claimed.set(call);
        }
        calls
    }

    /// Claims the calls that these GPU events are part of, and returns each of them once, in order.
    pub fn claim_calls_of(&self, events: &[WorkId]) -> Vec<CallId> {
        let mut calls: Vec<CallId> = events
            .iter()
            .filter_map(|&event| self.view.work(event).call)
            .collect();
        calls.sort_unstable();
        calls.dedup();
        for &call in &calls {
            self.claimed.set(call);
        }
        calls
    }
}

/// For each price, whether the name of its operator or kernel has the tag.
pub(super) fn prices_with(view: &View, tag: Tag) -> IdVec<PriceId, bool> {
    view.prices()
        .iter()
        .map(|price| tag.fits(view.trace.name(price.name)))
        .collect()
}

/// The summed time of the calls, in nanoseconds.
pub(super) fn time_of_calls(view: &View, calls: &[CallId]) -> i64 {
    calls.iter().map(|&call| view.call(call).time).sum()
}

/// The summed time of the GPU events, in nanoseconds.
pub(super) fn time_of_events(view: &View, events: &[WorkId]) -> i64 {
    events
        .iter()
        .map(|&event| view.work(event).span.length())
        .sum()
}

/// The units of a pass from its first layer to its last, and so without the embedding and the head.
pub(super) fn units_in_layers(pass: &Pass) -> Range<usize> {
    let first = &pass.layers[0];
    let last = &pass.layers[pass.layers.len() - 1];
    first.units.start..last.units.end
}
