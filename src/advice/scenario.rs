//! Carries out the [`Effect`]s of some findings on the dependency graph: it gives each node the
//! time that the node would take once those findings are fixed.
//!
//! The findings describe one view, but a fix is a change to the program, so it is made on every
//! rank and in every step. If a finding halves `aten::mm` with 4096×4096 inputs in step 3 of
//! rank 0, the scenario halves every `aten::mm` with such inputs on every rank.

use super::evidence::{
    CollectiveCause, MAX_LAUNCH_GAP_NS, MAX_START_DELAY_NS, causes_of_collectives,
};
use super::finding::Finding;
use super::rule::Effect;
use super::waste::Remedy;
use crate::run::dependencies::{Activity, Graph, Node, Scenario};
use crate::run::{PriceId, View};
use crate::trace::{Id, ids};
use rayon::prelude::*;
use rustc_hash::{FxHashMap, FxHashSet};

/// The gap between the kernels of a CUDA graph. No fix makes a gap shorter.
const MIN_KERNEL_GAP_NS: i64 = 1_000;

// An index into the findings. An `Option` of it takes four bytes, and there is one for each call.
ids!(FindingId);

/// Simulates a job with any choice of its findings fixed. Findings are named by their indices.
pub(super) struct Simulator<'a> {
    pub graph: &'a Graph,
    pub findings: &'a [Finding],
    /// For each call of the shown view, the finding whose remedy holds it.
    findings_of_shown_calls: Vec<Option<FindingId>>,
    ranks: Vec<Rank<'a>>,
    /// Whether any finding, chosen or not, is about the host's long periods of work.
    has_host_work_finding: bool,
}

/// What the scenarios need to know about one rank.
struct Rank<'a> {
    view: &'a View,
    /// For each call, the finding that covers it. `None` if the calls are the shown view's.
    findings_of_calls: Option<Vec<Option<FindingId>>>,
    /// In the order of [`View::collectives`].
    collectives: Vec<FixableCollective>,
}

struct FixableCollective {
    cause: CollectiveCause,
    /// In nanoseconds, or 0 if it is unknown.
    attainable: f64,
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
        let ranks = graph
            .ranks
            .par_iter()
            .map(|rank| Rank::new(&rank.view, shown, &findings_of_shown_calls))
            .collect();
        let has_host_work_finding = findings
            .iter()
            .any(|finding| finding.rule().effects.contains(&Effect::RemovesHostWork));
        Self {
            graph,
            findings,
            findings_of_shown_calls,
            ranks,
            has_host_work_finding,
        }
    }

    /// How much shorter the run gets when the `chosen` findings are fixed together.
    pub fn gain_us(&self, chosen: &[usize]) -> f64 {
        let scenario = self.scenario(chosen);
        let gain_ns = self.graph.span() as f64 - self.graph.simulate(&scenario).span();
        gain_ns.round() / 1e3
    }

    pub fn scenario(&self, chosen: &[usize]) -> Fixes<'_> {
        let mut effects = Vec::new();
        let mut with_calls = Vec::new();
        for &index in chosen {
            let finding = &self.findings[index];
            let rule = finding.rule();
            effects.extend_from_slice(rule.effects);
            if rule.effects.contains(&Effect::SpeedsUpCalls) && !finding.remedy.calls.is_empty() {
                with_calls.push(index);
            }
        }
        Fixes {
            simulator: self,
            effects,
            with_calls,
        }
    }

    /// The finding that covers the call which the node runs or, on the host, leads up to.
    pub fn finding_of(&self, rank: usize, node: &Node) -> Option<usize> {
        let rank = &self.ranks[rank];
        let call = rank.view.work(node.work?).call?;
        let findings_of_calls = match &rank.findings_of_calls {
            Some(carried_over) => carried_over,
            None => &self.findings_of_shown_calls,
        };
        Some(findings_of_calls[call.index()]?.index())
    }
}

impl<'a> Rank<'a> {
    fn new(view: &'a View, shown: &View, findings_of_shown_calls: &[Option<FindingId>]) -> Self {
        let findings_of_calls = if view.has_same_calls(shown) {
            None
        } else {
            Some(carry_over(findings_of_shown_calls, shown, view))
        };
        let device = view.device();
        let mut collectives = Vec::new();
        for (call, cause) in view.collectives().iter().zip(causes_of_collectives(view)) {
            let attainable =
                device.and_then(|device| device.attainable_collective(&call.description));
            collectives.push(FixableCollective {
                cause,
                attainable: attainable.unwrap_or(0.0),
            });
        }
        Self {
            view,
            findings_of_calls,
            collectives,
        }
    }
}

/// For each call of `view`, the finding of the same call in `shown`, or else of a call with the
/// same operator and input shapes.
fn carry_over(
    findings_of_shown_calls: &[Option<FindingId>],
    shown: &View,
    view: &View,
) -> Vec<Option<FindingId>> {
    let covered_prices: FxHashSet<(PriceId, FindingId)> = shown
        .calls()
        .zip(findings_of_shown_calls)
        .filter_map(|(call, &finding)| Some((call.price, finding?)))
        .collect();
    // Where several findings cover calls of one operator and shape, the first finding gets them.
    let mut by_operator: FxHashMap<_, FindingId> = FxHashMap::default();
    for (price, finding) in covered_prices {
        let first = by_operator
            .entry(operator_and_shapes(shown, price))
            .or_insert(finding);
        *first = finding.min(*first);
    }

    let by_price: Vec<Option<FindingId>> = view
        .prices()
        .entries()
        .map(|(price, _)| by_operator.get(&operator_and_shapes(view, price)).copied())
        .collect();
    let mut by_call: Vec<Option<FindingId>> = view
        .calls()
        .map(|call| by_price[call.price.index()])
        .collect();

    // Two views of one run share their work, so the shown calls can be matched exactly.
    if view.is_of_same_run(shown) {
        for (work, shown_work) in view.all_work().zip(shown.all_work()) {
            if let Some(call) = work.call
                && let Some(shown_call) = shown_work.call
            {
                by_call[call.index()] = findings_of_shown_calls[shown_call.index()];
            }
        }
    }
    by_call
}

/// Identifies like calls across ranks, whose ids for names and signatures differ.
fn operator_and_shapes(view: &View, price: PriceId) -> (String, String) {
    let price = view.price(price);
    let operator = view.trace.name(price.name).to_owned();
    let shapes = view.trace.symbols.signatures[price.signature].shapes();
    (operator, shapes)
}

/// The scenario in which some findings are fixed together.
pub(super) struct Fixes<'a> {
    simulator: &'a Simulator<'a>,
    /// The effects of all the chosen findings' rules.
    effects: Vec<Effect>,
    /// The chosen findings that speed up some calls.
    with_calls: Vec<usize>,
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
        let collective = &self.simulator.ranks[rank].collectives[id.index()];
        if self.has(Effect::RemovesCollectives(collective.cause)) {
            0.0
        } else if self.has(Effect::SpeedsUpCollectives(collective.cause)) {
            collective.attainable.min(recorded)
        } else {
            recorded
        }
    }

    /// The effect that would remove a node which is no collective.
    fn effect_that_removes(&self, rank: usize, node: &Node) -> Effect {
        if node.activity != Activity::Host {
            return Effect::Removes(node.activity);
        }
        // Long work that the GPU mostly hides leaves only a short gap, which counts as launch
        // overhead. Unless a finding is about long work, that work goes with the launches.
        let is_long_work =
            node.own_time > MAX_LAUNCH_GAP_NS && self.simulator.has_host_work_finding;
        if is_long_work || !self.simulator.ranks[rank].view.on_gpu() {
            Effect::RemovesHostWork
        } else {
            Effect::RemovesLaunchOverhead
        }
    }

    /// The remedy of the chosen finding that covers the node's call, if there is one.
    fn remedy_for(&self, rank: usize, node: &Node) -> Option<&Remedy> {
        if !self.changes_calls() {
            return None;
        }
        let index = self.simulator.finding_of(rank, node)?;
        if !self.with_calls.contains(&index) {
            return None;
        }
        Some(&self.simulator.findings[index].remedy)
    }
}

impl Scenario for Fixes<'_> {
    fn own_time(&self, rank: usize, node: &Node) -> f64 {
        if node.activity == Activity::Communication {
            return self.communication_time(rank, node);
        }
        if self.has(self.effect_that_removes(rank, node)) {
            return 0.0;
        }
        let recorded = node.own_time as f64;
        let Some(remedy) = self.remedy_for(rank, node) else {
            return recorded;
        };
        if node.activity == Activity::Compute {
            recorded * remedy.on_device
        } else if node.activity == Activity::Host && node.own_time <= MAX_LAUNCH_GAP_NS {
            // Fewer kernels need fewer launches, but the host's other work stays.
            recorded * remedy.on_host
        } else {
            recorded
        }
    }

    fn gap(&self, node: &Node) -> f64 {
        let effect_that_closes = if node.gap > MAX_START_DELAY_NS {
            Effect::ClosesStreamWaits
        } else {
            Effect::ClosesKernelGaps
        };
        if self.has(effect_that_closes) {
            node.gap.min(MIN_KERNEL_GAP_NS) as f64
        } else {
            node.gap as f64
        }
    }

    fn drops_syncs(&self) -> bool {
        self.has(Effect::DropsSyncs)
    }
}
