//! The plan: the best change, then the best change given that one, and so on.
//!
//! One bottleneck can hide another: faster kernels gain nothing while the loader is slow. So each
//! change is simulated on top of those before it.
//!
//! ```text
//! The host loads data for 10 ms a step, while the GPU computes for 8 ms, of which 4 ms could go.
//!
//! change            alone       in the plan
//! load in workers   10 → 8 ms   first:  10 → 8 ms
//! quicker kernels   no gain     second:  8 → 4 ms
//! ```

use super::finding::Finding;
use super::scenario::{Fixes, Simulator};
use crate::analysis::predict::causes::rounded_micros;
use crate::analysis::predict::path::Causes;
use crate::parallel::mapped;
use crate::trace::FastIndexMap;
use serde::Serialize;

/// The plan ends when the next change gains less than this share of the time that remains.
const MIN_GAIN_SHARE: f64 = 0.02;
/// For a selected part, that time is the part's. But a small part counts as this share of the run,
/// since a smaller gain would not show in a step's time.
const MIN_SHARE_OF_PART: f64 = 0.25;
/// A longer plan would rest on too many predictions.
const MAX_ENTRIES: usize = 5;
/// A simulation visits every event, so only this many changes are tried, by the size of their bounds.
const MAX_CANDIDATES: usize = 8;

/// One entry of the plan. Its times are those with this change and all the earlier ones.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct PlannedChange {
    /// What to do, in a few words.
    pub change: String,
    /// The numbers of the findings that the change resolves, counted from 1.
    pub findings: Vec<usize>,
    /// The predicted span of the steps that the plan describes, in microseconds.
    pub predicted_span_us: f64,
    /// The predicted time of one step, in microseconds.
    pub predicted_step_us: f64,
    /// What would then limit the run. The values are those of the verdict's `limit`.
    pub predicted_limit: Option<&'static str>,
}

/// The changes in order, and the run that they start from.
#[derive(Clone, Debug, Default)]
pub(crate) struct Plan {
    pub entries: Vec<PlannedChange>,
    /// The span without any cold start, and without what is known to be the profiler's.
    pub span_before_us: f64,
    pub step_before_us: f64,
    /// The indices of all the findings that are gone at the end of the plan.
    pub(super) chosen: Vec<usize>,
}

/// The findings that one change resolves.
struct Candidate<'a> {
    title: &'a str,
    /// Indices into the findings.
    findings: Vec<usize>,
    /// The most that the change could gain, in nanoseconds.
    bound: f64,
}

/// Plans from the simulator's findings. The entries name them by their indices.
pub(super) fn plan(simulator: &Simulator) -> Plan {
    let findings = simulator.findings;
    // Warming up makes no program faster, so the plan starts from a warm run.
    let mut chosen: Vec<usize> = (0..findings.len())
        .filter(|&index| findings[index].is_about_recording())
        .collect();
    let (mut span, step) = simulator.span_and_step(&chosen);
    let mut plan = Plan {
        entries: Vec::new(),
        span_before_us: rounded_micros(span),
        step_before_us: rounded_micros(step),
        chosen: Vec::new(),
    };

    let mut candidates = candidates(findings);
    while plan.entries.len() < MAX_ENTRIES {
        let Some((best, outcome)) = best_candidate(simulator, &candidates, &chosen, span) else {
            break;
        };
        let candidate = candidates.remove(best);
        chosen.extend(&candidate.findings);
        span = outcome.span;
        plan.entries.push(PlannedChange {
            change: candidate.title.to_owned(),
            findings: candidate.findings,
            predicted_span_us: rounded_micros(span),
            predicted_step_us: rounded_micros(outcome.step),
            predicted_limit: outcome.limit,
        });
    }
    plan.chosen = chosen;
    plan
}

/// The changes that can be predicted, with the largest bound first.
fn candidates(findings: &[Finding]) -> Vec<Candidate<'_>> {
    let mut by_title: FastIndexMap<&str, Candidate> = FastIndexMap::default();
    for (index, finding) in findings.iter().enumerate() {
        if let Some(title) = &finding.change
            && finding.is_predicted
        {
            let candidate = by_title.entry(title).or_insert(Candidate {
                title,
                findings: Vec::new(),
                bound: 0.0,
            });
            candidate.findings.push(index);
            candidate.bound += finding.saves_us * 1e3;
        }
    }
    let mut candidates: Vec<Candidate> = by_title.into_values().collect();
    candidates.sort_by(|a, b| b.bound.total_cmp(&a.bound));
    candidates.truncate(MAX_CANDIDATES);
    candidates
}

/// What a plan needs of a simulation, which itself takes much memory. Times are in nanoseconds.
struct Outcome {
    span: f64,
    step: f64,
    limit: Option<&'static str>,
}

/// The index and the outcome of the candidate that gains most on top of the `chosen` findings, with
/// which the run takes `span`. It is `None` if none gains enough.
fn best_candidate(
    simulator: &Simulator,
    candidates: &[Candidate],
    chosen: &[usize],
    span: f64,
) -> Option<(usize, Outcome)> {
    /// A change can gain more than its findings take, by letting other things overlap. It gets credit
    /// for at most this many times their time, so that the change which names the cause goes first.
    const MAX_CREDIT_OVER_BOUND: f64 = 1.5;

    let graph = simulator.graph;
    let scenarios: Vec<Fixes> = candidates
        .iter()
        .map(|candidate| simulator.scenario(&[chosen, &candidate.findings].concat()))
        .collect();
    let share_of_run = graph.share_of_part().unwrap_or(1.0);
    let mut best = None;
    let mut best_gain = MIN_GAIN_SHARE * span * share_of_run.max(MIN_SHARE_OF_PART);
    let indices: Vec<usize> = (0..candidates.len()).collect();
    let at_once = graph
        .simulations_at_once()
        .min(rayon::current_num_threads());
    for next in indices.chunks(at_once) {
        // The candidates come in order of their bounds, so those that cannot win come last.
        let can_win = |&index: &usize| MAX_CREDIT_OVER_BOUND * candidates[index].bound > best_gain;
        let together = &next[..next.partition_point(can_win)];
        let simulations = mapped(together, &|&index| graph.simulate(&scenarios[index]));
        for (&index, simulation) in together.iter().zip(simulations) {
            let gain =
                (span - simulation.span()).min(MAX_CREDIT_OVER_BOUND * candidates[index].bound);
            if gain > best_gain {
                best_gain = gain;
                let outcome = Outcome {
                    span: simulation.span(),
                    step: simulation.step(),
                    limit: Causes::of(&simulation).limit_name(graph),
                };
                best = Some((index, outcome));
            }
        }
    }
    best
}
