//! What each fix is likely to save: the gain of a replay in which its work takes its attainable time.

use super::collectives::kinds_of_collectives;
use super::gaps::{LONG_DELAY_NS, LONG_GAP_NS};
use super::{Finding, FindingKind};
use crate::link::Collective;
use crate::run::dependencies::{Activity, Graph, Node, Scenario, Segment};
use crate::run::{CallId, Price, View};
use crate::trace::{Id, WorkId, ids};
use crate::units::{micros, ratio};
use rayon::prelude::*;
use rustc_hash::{FxHashMap, FxHashSet};
use std::borrow::Cow;

/// The others keep what the critical path alone says, which can only be more.
const MOST_REPLAYS: usize = 8;
/// Between the kernels of a graph.
const LEAST_GAP_NS: i64 = 1_000;
/// Of the span: what two fixes must gain together, beyond what each does alone, to be worth a word.
const NOTABLE_SHARE: f64 = 0.03;

ids!(FindingId);

/// The calls that a fix changes, and what their times are multiplied by.
#[derive(Clone, Debug, Default)]
pub(crate) struct Remedy {
    pub calls: Vec<CallId>,
    pub on_device: f64,
    /// For the time that leads up to their launches.
    pub on_host: f64,
}

impl Remedy {
    /// For a fix to some of the kernels of these calls.
    pub fn of_parts(view: &View, calls: Vec<CallId>, saves_us: f64) -> Self {
        let whole_us = micros(calls.iter().map(|&call| view.call(call).time).sum());
        Self {
            calls,
            on_device: ratio(whole_us - saves_us, whole_us).unwrap_or(1.0),
            on_host: 1.0,
        }
    }
}

/// One rank, and for each of its calls the finding that covers it.
struct Covered<'a> {
    view: &'a View,
    findings: Cow<'a, [Option<FindingId>]>,
    has_host_work: bool,
    /// For each collective: the kind of finding that has it, and the nanoseconds that it takes once that is fixed.
    collectives: Vec<(FindingKind, f64)>,
}

impl<'a> Covered<'a> {
    /// The findings are `shown`'s. On another rank, and in other steps, they cover the same operators with the same inputs.
    fn new(
        view: &'a View,
        shown: &View,
        of_shown: &'a [Option<FindingId>],
        findings: &[Finding],
    ) -> Self {
        let of_call = match view.has_same_calls(shown) {
            true => Cow::Borrowed(of_shown),
            false => Cow::Owned(carried_over(of_shown, shown, view)),
        };
        let device = view.device();
        let fixed = |(call, kind): (&Collective, FindingKind)| {
            let attainable = device.and_then(|device| device.attainable_collective(&call.what));
            (
                kind,
                attainable
                    .filter(|_| kind == FindingKind::ExposedCommunication)
                    .unwrap_or(0.0),
            )
        };
        let collectives = view
            .collectives()
            .iter()
            .zip(kinds_of_collectives(view))
            .map(fixed)
            .collect();
        let has_host_work = findings
            .iter()
            .any(|finding| finding.kind == FindingKind::HostWork);
        Self {
            view,
            has_host_work,
            findings: of_call,
            collectives,
        }
    }

    fn finding_of(&self, work: Option<WorkId>) -> Option<usize> {
        Some(self.findings[self.view.work(work?).call?.index()]?.index())
    }
}

/// For each of `view`'s calls, the finding of the same call in `shown`, or else of one like it.
fn carried_over(
    of_shown: &[Option<FindingId>],
    shown: &View,
    view: &View,
) -> Vec<Option<FindingId>> {
    let key = |view: &View, price| {
        let Price {
            name, signature, ..
        } = *view.price(price);
        (
            view.trace.name(name).to_owned(),
            view.trace.symbols.signatures[signature].shapes(),
        )
    };
    let covered = shown.calls().zip(of_shown);
    let by_price: FxHashSet<_> = covered
        .filter_map(|(call, &finding)| Some((call.price, finding?)))
        .collect();
    let mut by_key: FxHashMap<_, FindingId> = FxHashMap::default();
    for (price, index) in by_price {
        by_key
            .entry(key(shown, price))
            .and_modify(|first| *first = index.min(*first))
            .or_insert(index);
    }
    let of_price: Vec<_> = view
        .prices()
        .entries()
        .map(|(id, _)| by_key.get(&key(view, id)).copied())
        .collect();
    let mut of_call: Vec<_> = view
        .calls()
        .map(|call| of_price[call.price.index()])
        .collect();
    if view.is_of_same_run(shown) {
        let same = view
            .all_work()
            .zip(shown.all_work())
            .filter_map(|(own, other)| own.call.zip(other.call));
        same.for_each(|(own, other)| of_call[own.index()] = of_shown[other.index()]);
    }
    of_call
}

/// Some findings, fixed together on every rank.
struct Fixed<'a> {
    ranks: &'a [Covered<'a>],
    findings: &'a [Finding],
    chosen: Vec<usize>,
    kinds: [bool; FindingKind::ALL.len()],
    changes_calls: bool,
    /// Long work that the GPU mostly hides leaves only a short gap, and has no finding of its own.
    tells_long_work_apart: bool,
}

impl<'a> Fixed<'a> {
    fn new(ranks: &'a [Covered<'a>], findings: &'a [Finding], chosen: Vec<usize>) -> Self {
        let kinds =
            FindingKind::ALL.map(|kind| chosen.iter().any(|&index| findings[index].kind == kind));
        let changes_calls = chosen
            .iter()
            .any(|&index| !findings[index].remedy.calls.is_empty());
        Self {
            ranks,
            findings,
            chosen,
            kinds,
            changes_calls,
            tells_long_work_apart: ranks[0].has_host_work,
        }
    }

    fn has(&self, kind: FindingKind) -> bool {
        self.kinds[kind as usize]
    }
}

impl Scenario for Fixed<'_> {
    fn own(&self, rank: usize, node: &Node) -> f64 {
        let rank = &self.ranks[rank];
        let own = node.own as f64;
        let is_long = !rank.view.on_gpu() || (node.own > LONG_GAP_NS && self.tells_long_work_apart);
        if node.activity == Activity::Communication {
            let fixed = node
                .collective
                .map(|id| rank.collectives[id.index()])
                .filter(|&(kind, _)| self.has(kind));
            return fixed.map_or(own, |(_, least)| least.min(own));
        }
        let cause = match node.activity {
            Activity::Host if is_long => Some(FindingKind::HostWork),
            Activity::ColdStart if self.has(FindingKind::Recompilation) => {
                Some(FindingKind::Recompilation)
            }
            Activity::Host => Some(FindingKind::LaunchOverhead),
            Activity::DataLoading => Some(FindingKind::DataLoading),
            Activity::ColdStart => Some(FindingKind::ColdStart),
            Activity::Profiler => Some(FindingKind::ProfilerOverhead),
            Activity::Allocation => Some(FindingKind::Allocation),
            Activity::Transfer => Some(FindingKind::Transfer),
            _ => None,
        };
        if cause.is_some_and(|kind| self.has(kind)) {
            return 0.0;
        }
        let covering = self
            .changes_calls
            .then(|| rank.finding_of(node.work))
            .flatten();
        match (
            covering
                .filter(|index| self.chosen.contains(index))
                .map(|index| &self.findings[index].remedy),
            node.activity,
        ) {
            (Some(remedy), Activity::Compute) => own * remedy.on_device,
            (Some(remedy), Activity::Host) if node.own <= LONG_GAP_NS => own * remedy.on_host,
            _ => own,
        }
    }

    fn gap(&self, node: &Node) -> f64 {
        let kind = if node.gap > LONG_DELAY_NS {
            FindingKind::StreamWait
        } else {
            FindingKind::KernelGaps
        };
        (if self.has(kind) {
            node.gap.min(LEAST_GAP_NS)
        } else {
            node.gap
        }) as f64
    }

    fn drops_syncs(&self) -> bool {
        self.has(FindingKind::Synchronisation)
    }
}

/// Fills in each likely saving, and puts the largest first. The findings are those of `shown`.
pub(crate) fn rank_by_likely_saving(graph: &Graph, shown: &View, findings: &mut [Finding]) {
    if findings.is_empty() || graph.ranks.is_empty() {
        return;
    }
    let mut of_shown = vec![None; shown.call_count()];
    for (index, finding) in findings.iter().enumerate() {
        finding
            .remedy
            .calls
            .iter()
            .for_each(|call| of_shown[call.index()] = Some(FindingId::from_index(index)));
    }
    let ranks: Vec<Covered> = graph
        .ranks
        .par_iter()
        .map(|rank| Covered::new(&rank.view, shown, &of_shown, findings))
        .collect();
    let fixed = |chosen: Vec<usize>| Fixed::new(&ranks, findings, chosen);
    let gain_us = |chosen: Vec<usize>| {
        (graph.span() as f64 - graph.simulate(&fixed(chosen)).span()).round() / 1e3
    };

    let mut likely = on_path(graph, &ranks, findings);
    let mut order: Vec<usize> = (0..findings.len())
        .filter(|&index| likely[index] > 0.0)
        .collect();
    order.sort_by(|&a, &b| likely[b].total_cmp(&likely[a]));
    order.truncate(MOST_REPLAYS);
    let side_by_side = |some: &[usize]| -> Vec<f64> {
        some.par_iter().map(|&index| gain_us(vec![index])).collect()
    };
    let gains: Vec<f64> = order
        .chunks(graph.simulations_at_once())
        .flat_map(side_by_side)
        .collect();
    order
        .iter()
        .zip(&gains)
        .for_each(|(&index, gain)| likely[index] = gain.clamp(0.0, findings[index].saves_us));

    // The best fix, and the one that it hides most of.
    let hidden = |index: usize| findings[index].saves_us - likely[index];
    let best = order
        .iter()
        .copied()
        .max_by(|&a, &b| likely[a].total_cmp(&likely[b]));
    let pair = best.and_then(|best| {
        let others = (0..findings.len()).filter(|&index| index != best);
        let other = others.max_by(|&a, &b| hidden(a).total_cmp(&hidden(b)))?;
        let least = NOTABLE_SHARE * graph.span() as f64 / 1e3;
        let most = findings[best].saves_us + findings[other].saves_us;
        let together = (hidden(other) > least).then(|| gain_us(vec![best, other]).min(most))?;
        (together - likely[best] - likely[other] > least)
            .then(|| (other, findings[best].place.clone(), together))
    });
    if let Some((other, best, together)) = pair {
        (findings[other].pays_with, findings[other].together_saves_us) =
            (Some(best), Some(together));
    }
    for (finding, likely) in findings.iter_mut().zip(likely) {
        finding.likely_saves_us = likely;
    }
    findings.sort_by(|a, b| b.likely_saves_us.total_cmp(&a.likely_saves_us));
}

/// For each finding, in microseconds: how much of the critical path it removes.
fn on_path(graph: &Graph, ranks: &[Covered], findings: &[Finding]) -> Vec<f64> {
    let alone: Vec<Fixed> = (0..findings.len())
        .map(|index| Fixed::new(ranks, findings, vec![index]))
        .collect();
    let by_kind: Vec<usize> = (0..findings.len())
        .filter(|&index| !alone[index].changes_calls)
        .collect();
    let mut removed = vec![0.0; findings.len()];
    for Segment { rank, node, .. } in graph.as_recorded().path() {
        for index in by_kind
            .iter()
            .copied()
            .chain(ranks[rank].finding_of(node.work))
        {
            removed[index] += node.own as f64 + node.gap as f64
                - alone[index].own(rank, &node)
                - alone[index].gap(&node);
        }
    }
    let bound = |((removed, fixed), finding): ((f64, &Fixed), &Finding)| match fixed.drops_syncs() {
        true => finding.saves_us,
        false => (removed.round() / 1e3).clamp(0.0, finding.saves_us),
    };
    removed
        .into_iter()
        .zip(&alone)
        .zip(findings)
        .map(bound)
        .collect()
}
