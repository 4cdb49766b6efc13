//! Carries out the [`Effect`]s of some findings on the dependency graph: it gives each node the
//! time that the node would take once those findings are fixed.
//!
//! The findings describe one view, but a fix is a change to the program, so it is made on every
//! rank and in every step. If a finding halves `aten::mm` with 4096×4096 inputs in step 3 of
//! rank 0, the scenario halves every `aten::mm` with such inputs on every rank.

use super::evidence::MAX_LAUNCH_GAP_NS;
use super::finding::Finding;
use super::rule::Effect;
use super::waste::Remedy;
use crate::run::dependencies::{
    Activity, Balance, Graph, Node, OperatorId, OperatorKey, RankGraph, Scenario,
};
use crate::run::timeline::gaps::MAX_START_DELAY_NS;
use crate::run::{PriceId, SyncOrigin, View};
use crate::trace::{Id, IdVec, WorkId, ids};
use rayon::prelude::*;
use rustc_hash::{FxHashMap, FxHashSet};

/// The gap between the kernels of a CUDA graph. No fix makes a gap shorter.
const MIN_KERNEL_GAP_NS: i64 = 1_000;

/// The host's time before a launch is that operator's own only up to this length.
const MAX_HOST_TIME_OF_OPERATOR_NS: f64 = 50_000.0;

// An index into the findings. An `Option` of it takes four bytes, and there is one for each call.
ids!(FindingId);

/// Simulates a job with any choice of its findings fixed. Findings are named by their indices.
pub(super) struct Simulator<'a> {
    pub graph: &'a Graph,
    pub findings: &'a [Finding],
    /// For each rank, the finding that covers each piece of its work. Every simulation needs this.
    findings_of_work: Vec<Vec<Option<FindingId>>>,
    /// The span without any fix, in nanoseconds.
    baseline_span: f64,
    /// How the work is spread over the ranks, if a finding is about that.
    balance: Option<Balance>,
}

impl<'a> Simulator<'a> {
    /// The calls of the findings' remedies are those of `shown`.
    pub fn new(graph: &'a Graph, shown: &View, findings: &'a [Finding]) -> Self {
        let mut findings_of_shown_calls = vec![None; shown.call_count()];
        for (index, finding) in findings.iter().enumerate() {
            for call in &finding.remedy.calls {
                findings_of_shown_calls[call.index()] = Some(FindingId::from_index(index));
            }
        }
        let by_key = findings_by_operator(shown, &findings_of_shown_calls);
        let shown_rank = graph.index_of(shown);
        let mut findings_of_work = Vec::new();
        for (index, rank) in graph.ranks.iter().enumerate() {
            // An operator's finding stands in for the calls that the shown view does not have.
            let of_operators = findings_of_operators(rank, &by_key);
            let finding_of = |work: WorkId| {
                if Some(index) == shown_rank
                    && let Some(call) = shown.work(work).call
                {
                    return findings_of_shown_calls[call.index()];
                }
                of_operators[rank.labels.of(work).operator?]
            };
            findings_of_work.push(rank.labels.work_ids().par_iter().map(finding_of).collect());
        }
        let mut balance = None;
        if findings
            .iter()
            .any(|finding| finding.effects.contains(&Effect::EvensOutRanks))
        {
            balance = Balance::of(graph);
        }
        Self {
            graph,
            findings,
            findings_of_work,
            baseline_span: graph.baseline().span(),
            balance,
        }
    }

    /// How much shorter the run gets when the `chosen` findings are fixed together.
    pub fn gain_us(&self, chosen: &[usize]) -> f64 {
        let scenario = self.scenario(chosen);
        let gain_ns = self.baseline_span - self.graph.simulate(&scenario).span();
        gain_ns.round() / 1e3
    }

    /// The span and the mean step, in nanoseconds, when the `chosen` findings are fixed together.
    pub fn span_and_step(&self, chosen: &[usize]) -> (f64, f64) {
        if chosen.is_empty() {
            let baseline = self.graph.baseline();
            return (baseline.span(), baseline.step());
        }
        let scenario = self.scenario(chosen);
        let simulation = self.graph.simulate(&scenario);
        (simulation.span(), simulation.step())
    }

    pub fn scenario(&self, chosen: &[usize]) -> Fixes<'_> {
        let mut effects = Vec::new();
        let mut with_calls = Vec::new();
        for &index in chosen {
            let finding = &self.findings[index];
            for effect in &finding.effects {
                if !effects.contains(effect) {
                    effects.push(*effect);
                }
            }
            if finding.effects.contains(&Effect::SpeedsUpCalls) && !finding.remedy.calls.is_empty()
            {
                with_calls.push(index);
            }
        }
        with_calls.sort_unstable();
        let mut removed_activities = Vec::new();
        for &effect in &effects {
            if let Effect::Removes(activity) = effect {
                removed_activities.push(activity);
            }
        }
        Fixes {
            simulator: self,
            removed_activities,
            removes_long_host_work: effects.contains(&Effect::RemovesLongHostWork),
            removes_short_host_work: effects.contains(&Effect::RemovesShortHostWork),
            closes_stream_waits: effects.contains(&Effect::ClosesStreamWaits),
            closes_kernel_gaps: effects.contains(&Effect::ClosesKernelGaps),
            effects,
            with_calls,
        }
    }

    /// The finding that covers the call which the node runs or, on the host, leads up to.
    #[inline(always)]
    pub fn finding_of(&self, rank: usize, node: &Node) -> Option<usize> {
        Some(self.findings_of_work[rank][node.work?.index()]?.index())
    }
}

/// The finding that covers the shown calls of each operator and shape. Where several findings do,
/// the first gets the operator.
fn findings_by_operator(
    shown: &View,
    findings_of_shown_calls: &[Option<FindingId>],
) -> FxHashMap<OperatorKey, FindingId> {
    let covered_prices: FxHashSet<(PriceId, FindingId)> = shown
        .calls()
        .zip(findings_of_shown_calls)
        .filter_map(|(call, &finding)| Some((call.price, finding?)))
        .collect();
    let mut by_key = FxHashMap::default();
    for (price, finding) in covered_prices {
        let key = OperatorKey::of(shown, shown.price(price));
        let first = by_key.entry(key).or_insert(finding);
        *first = finding.min(*first);
    }
    by_key
}

fn findings_of_operators(
    rank: &RankGraph,
    by_key: &FxHashMap<OperatorKey, FindingId>,
) -> IdVec<OperatorId, Option<FindingId>> {
    let operators = rank.labels.operators().iter();
    operators
        .map(|operator| by_key.get(&operator.key).copied())
        .collect()
}

/// The scenario in which some findings are fixed together.
pub(super) struct Fixes<'a> {
    simulator: &'a Simulator<'a>,
    /// The effects of all the chosen findings' rules.
    effects: Vec<Effect>,
    /// The chosen findings that speed up some calls, in order.
    with_calls: Vec<usize>,
    // These are among the effects. They are looked up only once, since they concern every node.
    removed_activities: Vec<Activity>,
    removes_long_host_work: bool,
    removes_short_host_work: bool,
    closes_stream_waits: bool,
    closes_kernel_gaps: bool,
}

impl Fixes<'_> {
    pub fn changes_calls(&self) -> bool {
        !self.with_calls.is_empty()
    }

    fn has(&self, effect: Effect) -> bool {
        self.effects.contains(&effect)
    }

    /// The new time of a collective's transfer, in nanoseconds.
    fn communication_time(&self, rank: usize, node: &Node) -> f64 {
        let recorded = node.own_time as f64;
        let Some(id) = node.collective else {
            return recorded;
        };
        let collective = &self.simulator.graph.ranks[rank].collectives[id.index()];
        if self.has(Effect::RemovesCollectives(collective.cause)) {
            0.0
        } else if self.has(Effect::SpeedsUpCollectives(collective.cause)) {
            collective.attainable_time.min(recorded)
        } else {
            recorded
        }
    }

    /// Whether a node that is no collective takes no time.
    #[inline(always)]
    fn removes(&self, node: &Node) -> bool {
        if self.removed_activities.contains(&node.activity) {
            return true;
        }
        if !node.activity.is_plain_work() {
            return false;
        }
        if node.own_time > MAX_LAUNCH_GAP_NS {
            self.removes_long_host_work
        } else {
            self.removes_short_host_work
        }
    }

    /// The factor by which evening out the ranks multiplies a node's time.
    #[inline(always)]
    fn evening_factor(&self, rank: usize, node: &Node) -> f64 {
        match &self.simulator.balance {
            Some(balance)
                if node.activity == Activity::Compute && self.has(Effect::EvensOutRanks) =>
            {
                balance.evening_factor(self.simulator.graph, rank, node)
            }
            _ => 1.0,
        }
    }

    /// The remedy of the chosen finding that covers the node's call, if there is one.
    #[inline(always)]
    fn remedy_for(&self, rank: usize, node: &Node) -> Option<&Remedy> {
        if !self.changes_calls() {
            return None;
        }
        let index = self.simulator.finding_of(rank, node)?;
        if self.with_calls.binary_search(&index).is_err() {
            return None;
        }
        Some(&self.simulator.findings[index].remedy)
    }
}

impl Scenario for Fixes<'_> {
    #[inline(always)]
    fn own_time(&self, rank: usize, node: &Node) -> f64 {
        if node.activity == Activity::Communication {
            return self.communication_time(rank, node);
        }
        if self.removes(node) {
            return 0.0;
        }
        let recorded = node.own_time as f64 * self.evening_factor(rank, node);
        let Some(remedy) = self.remedy_for(rank, node) else {
            return recorded;
        };
        if node.activity == Activity::Compute {
            recorded * remedy.on_device
        } else if node.activity.is_plain_work() {
            // Fewer kernels need fewer launches, but the host's other work stays.
            recorded - recorded.min(MAX_HOST_TIME_OF_OPERATOR_NS) * (1.0 - remedy.on_host)
        } else {
            recorded
        }
    }

    #[inline(always)]
    fn gap(&self, node: &Node) -> f64 {
        let is_closed = if node.gap > MAX_START_DELAY_NS {
            self.closes_stream_waits
        } else {
            self.closes_kernel_gaps
        };
        if is_closed {
            node.gap.min(MIN_KERNEL_GAP_NS) as f64
        } else {
            node.gap as f64
        }
    }

    fn drops_sync(&self, origin: SyncOrigin) -> bool {
        self.has(Effect::DropsSyncs(origin))
    }
}
