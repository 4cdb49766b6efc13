//! What the rules judge by. Whatever several rules need is computed once, and kept in [`Evidence`].
//!
//! The files here measure and classify, and give no advice. They describe the busiest device.

mod chains;
mod collectives;
mod fused_traffic;
mod gaps;
mod in_use;
mod inner_syncs;
mod lost_lead;
mod neighbours;
mod other_ranks;
mod roofless_kernels;
mod slow_rows;
mod whereabouts;

pub(super) use crate::run::job::CollectiveCause;
pub(super) use chains::{ChainFinder, ChainKey};
pub(super) use collectives::ExposedCollectives;
pub(super) use fused_traffic::{least_traffic, period_of};
pub(super) use gaps::{GapCause, Gaps, MAX_LAUNCH_GAP_NS, fold_gaps};
pub(super) use in_use::{Framework, InUse};
pub(super) use neighbours::{BetweenMatmuls, between_matmuls, up_to_matmuls};
pub(super) use roofless_kernels::RooflessKernels;
pub(super) use slow_rows::{Misalignment, NEAR_ROOF, SlowRow};
pub(super) use whereabouts::{Whereabouts, location_of_sync, name_of_work, sync_in_words};

use super::location::Location;
use crate::analysis::{Network, StepRow, Timeline};
use crate::names::{CollectiveKind, Tag};
use crate::run::dependencies::{Balance, Graph};
use crate::run::host::HostSweep;
use crate::run::{Call, CallId, Engine, Pass, PriceId, View};
use crate::trace::{FastIndexMap, IdVec, Intervals, Marks, WorkId};
use crate::units::micros;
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
    /// The calls of the findings that are large enough to show.
    pub in_findings: Marks<CallId>,
    /// The job's graph, and how its work is spread over the ranks.
    pub balance: Option<(&'a Graph, Balance)>,
    slow_rows: OnceLock<Vec<SlowRow>>,
    launch_gaps_explained: OnceLock<()>,
    sweep: OnceLock<HostSweep<'a>>,
    syncs_inside_steps: OnceLock<Option<(usize, Location)>>,
}

impl<'a> Evidence<'a> {
    pub fn new(
        view: &'a View,
        steps: &'a [StepRow],
        network: Option<&'a Network>,
        graph: Option<&'a Graph>,
    ) -> Self {
        let processor = view.main_processor();
        let timeline = view.processor(processor).timeline().unwrap_or_default();
        let mut gaps = gaps::gaps_by_cause(view);
        let mut collectives = collectives::exposed_by_cause(view, timeline.exposed_comm_us);
        let mut balance = None;
        if let Some(graph) = graph {
            // The waiting that other ranks explain is no longer communication.
            let exposed_us = &mut collectives[&CollectiveCause::Other].exposed_us;
            let exposed = (*exposed_us * 1e3) as i64;
            *exposed_us -= micros(other_ranks::add_waits_for_other_ranks(
                view, graph, &mut gaps, exposed,
            ));
            balance = uneven_balance(view, network, graph).map(|balance| (graph, balance));
            if let Some((_, balance)) = &balance {
                *exposed_us =
                    (*exposed_us - balance.excess_by_rank.iter().sum::<f64>() / 1e3).max(0.0);
            }
        }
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
            collectives,
            passes,
            claimed: Marks::new(view.call_count()),
            in_findings: Marks::new(view.call_count()),
            balance,
            slow_rows: OnceLock::new(),
            launch_gaps_explained: OnceLock::new(),
            sweep: OnceLock::new(),
            syncs_inside_steps: OnceLock::new(),
        }
    }

    /// Takes the short gaps before launches for a rule that knows their cause. Only one rule can.
    pub fn explain_launch_gaps(&self) -> Option<&Gaps> {
        self.launch_gaps_explained.set(()).ok()?;
        self.gaps.get(&GapCause::Launching)
    }

    pub fn are_launch_gaps_explained(&self) -> bool {
        self.launch_gaps_explained.get().is_some()
    }

    pub fn sweep(&self) -> &HostSweep<'a> {
        self.sweep.get_or_init(|| HostSweep::new(self.view))
    }

    /// Where the host was during some gaps. It is `None` for gaps too short to be worth the search.
    pub fn whereabouts<'g>(&self, gaps: &'g Gaps) -> Option<&'g Whereabouts> {
        /// Far less than the share of the span from which a finding is shown.
        const MIN_SHARE: f64 = 1e-4;

        if micros(gaps.time) < MIN_SHARE * self.timeline.span_us {
            return None;
        }
        let found = gaps.whereabouts.get_or_init(|| {
            let spans: Vec<_> = Intervals::union(gaps.samples.clone()).iter().collect();
            Whereabouts::of(self.view, self.sweep(), &spans)
        });
        found.as_ref()
    }

    /// How many syncs lie between the kernels of the last step, and where the commonest is made.
    pub fn syncs_inside_steps(&self) -> Option<(usize, &Location)> {
        let found = self
            .syncs_inside_steps
            .get_or_init(|| inner_syncs::in_last_step(self.view, self.sweep()));
        found.as_ref().map(|(count, location)| (*count, location))
    }

    /// The unclaimed calls of the busiest device that pass a test.
    pub fn unclaimed_calls_where(&self, is_wanted: impl Fn(&Call) -> bool + Sync) -> Vec<CallId> {
        let processor = self.view.main_processor();
        self.view.call_ids().select(|id| {
            let call = self.view.call(id);
            let fits = call.processor == processor && !self.claimed.has(id) && is_wanted(&call);
            fits.then_some(id)
        })
    }

    /// The unclaimed calls of the busiest device whose operators began, or mostly ran, during `time`.
    pub fn unclaimed_calls_during(&self, time: &Intervals) -> Vec<CallId> {
        if time.hull().is_none() {
            return Vec::new();
        }
        let trace = &self.view.trace;
        self.unclaimed_calls_where(|call| {
            let span = call.op.map(|op| trace.op(op).span);
            span.is_some_and(|span| time.has(span.start) || 2 * time.within(span) > span.length())
        })
    }

    /// The unclaimed calls of the busiest device that run a kernel with this tag.
    pub fn unclaimed_calls_with_kernel(&self, tag: Tag) -> Vec<CallId> {
        let view = self.view;
        let is_wanted = tag.among(&view.trace);
        if !view.on_gpu() || !is_wanted.contains(&true) {
            return Vec::new();
        }
        let mut calls = view.work_ids().select(|id| {
            let work = view.work(id);
            let fits = is_wanted[view.trace.events.gpu.get(id).name]
                && work.processor == view.main_processor();
            work.call.filter(|&call| fits && !self.claimed.has(call))
        });
        calls.sort_unstable();
        calls.dedup();
        calls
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
        self.unclaimed_calls_where(|call| is_wanted[call.price])
    }

    /// Whether the GPU event is part of a call that no rule has claimed. A helper kernel of a matmul
    /// does not count, since claiming it would claim the whole matmul.
    pub fn is_unclaimed(&self, event: WorkId) -> bool {
        match self.view.work(event).call {
            Some(call) => {
                !self.claimed.has(call) && !self.view.family(&self.view.call(call)).is_matmul_like()
            }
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

/// How the job's work is spread, unless any unevenness is by design or is only noise.
fn uneven_balance(view: &View, network: Option<&Network>, graph: &Graph) -> Option<Balance> {
    // A pipeline's stages take turns.
    if network.is_some_and(|network| network.bubble_fraction.is_some()) {
        return None;
    }
    let balance = Balance::of(graph)?;
    let is_noise = has_equal_work(view, &balance) && balance.straggler().is_none();
    (!is_noise).then_some(balance)
}

/// Whether the ranks are known to have the same work, even where their times differ. Around an
/// all-to-all, equal shapes can hide unequal numbers of tokens.
pub(super) fn has_equal_work(view: &View, balance: &Balance) -> bool {
    balance.has_same_calls && view.trace.has_shapes() && !has_all_to_all(view)
}

pub(super) fn has_all_to_all(view: &View) -> bool {
    let mut collectives = view.collectives().iter();
    collectives.any(|call| call.description.kind == CollectiveKind::AllToAll)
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
