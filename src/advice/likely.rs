//! What each fix is likely to save: the gain of a simulation in which the fix has been made.
//!
//! A finding's `saves_us` is only an upper bound. Quicker kernels gain nothing while the GPU waits
//! for the data loader, for example. So the findings are ranked in two steps:
//!
//! 1. One walk along the critical path says how much of the path each fix removes.
//! 2. The fixes that remove most are simulated, since another path may then become critical.

use super::finding::Finding;
use super::plan::{Plan, plan};
use super::rule::Effect;
use super::scenario::Simulator;
use crate::parallel;
use crate::run::View;
use crate::run::dependencies::{Graph, Scenario, Segment};
use rayon::prelude::*;

/// A simulation visits every event, so only this many findings get one. The rest are ranked by
/// their time on the critical path, which can overstate a saving but never understates it.
const MAX_SIMULATED_FINDINGS: usize = 8;
/// A hidden finding is simulated after the plan only if its bound is over this share of the run.
const MIN_SHARE_OF_HIDDEN_FINDING: f64 = 0.1;

/// Fills in each likely saving, puts the largest first, and makes the plan. The findings were made
/// for `shown`, while the graph holds every rank of the job.
pub(crate) fn rank_and_plan(graph: &Graph, shown: &View, findings: &mut [Finding]) -> Plan {
    if findings.is_empty() || graph.ranks.is_empty() {
        return Plan::default();
    }
    let simulator = Simulator::new(graph, shown, findings);
    let (gains_us, mut plan) = if graph.simulations_at_once() > 1 {
        parallel::join(|| simulated_gains(&simulator), || plan(&simulator))
    } else {
        // Two simulations of so large a graph would set the peak of memory.
        (simulated_gains(&simulator), plan(&simulator))
    };

    for (index, (finding, gain_us)) in findings.iter_mut().zip(gains_us).enumerate() {
        finding.set_simulated_gain(gain_us);
        finding.number = index;
    }
    simulate_hidden_findings(graph, shown, findings, &plan);
    findings.sort_by(|a, b| b.worth_us().total_cmp(&a.worth_us()));

    // Until here, the plan has named the findings by their indices before the ranking.
    let mut numbers = vec![0; findings.len()];
    for (finding, number) in findings.iter_mut().zip(1..) {
        numbers[finding.number] = number;
        finding.number = number;
    }
    for entry in &mut plan.entries {
        for finding in &mut entry.findings {
            *finding = numbers[*finding];
        }
        entry.findings.sort_unstable();
    }
    plan
}

/// A cold start or a slow loader can hide a large finding that has no prediction, and so no place in
/// the plan. This works out what such a finding could gain once the plan has been carried out.
fn simulate_hidden_findings(graph: &Graph, shown: &View, findings: &mut [Finding], plan: &Plan) {
    let mut hidden: Vec<usize> = (0..findings.len())
        .filter(|&index| {
            let finding = &findings[index];
            finding.is_hidden_and_uncertain()
                && finding.saves_us > MIN_SHARE_OF_HIDDEN_FINDING * plan.span_before_us
        })
        .collect();
    hidden.truncate(MAX_SIMULATED_FINDINGS);
    if hidden.is_empty() {
        return;
    }
    let simulator = Simulator::new(graph, shown, findings);
    let span_after_plan = simulator.span_and_step(&plan.chosen).0;
    let mut gains_us = Vec::new();
    for &index in &hidden {
        let (span, _) = simulator.span_and_step(&[&plan.chosen[..], &[index]].concat());
        gains_us.push((span_after_plan - span) / 1e3);
    }
    for (index, gain_us) in hidden.into_iter().zip(gains_us) {
        findings[index].simulated_after_plan_us = gain_us.clamp(0.0, findings[index].saves_us);
    }
}

/// For each finding, how many microseconds its change gains on its own.
fn simulated_gains(simulator: &Simulator) -> Vec<f64> {
    let mut gains_us = savings_on_path(simulator);
    for together in most_promising(&gains_us).chunks(simulator.graph.simulations_at_once()) {
        let simulated_us: Vec<f64> = together
            .par_iter()
            .map(|&index| simulator.gain_us(&[index]))
            .collect();
        for (&index, gain_us) in together.iter().zip(simulated_us) {
            gains_us[index] = gain_us.clamp(0.0, simulator.findings[index].saves_us);
        }
    }
    gains_us
}

/// For each finding, how many microseconds its fix takes off the recorded critical path.
fn savings_on_path(simulator: &Simulator) -> Vec<f64> {
    let findings = simulator.findings;
    let scenarios: Vec<_> = (0..findings.len())
        .map(|index| simulator.scenario(&[index]))
        .collect();
    // There can be thousands of findings about calls, but a node has at most one of them. Only the
    // few other findings have to be tried on every node.
    let without_calls: Vec<usize> = (0..findings.len())
        .filter(|&index| {
            findings[index]
                .effects
                .iter()
                .any(|&effect| effect != Effect::SpeedsUpCalls)
        })
        .collect();

    let mut removed_ns = vec![0.0; findings.len()];
    for Segment { rank, node, .. } in simulator.graph.as_recorded().selected_path() {
        let with_this_call = simulator
            .finding_of(rank, &node)
            .filter(|index| !without_calls.contains(index));
        for &index in without_calls.iter().chain(&with_this_call) {
            let fixed = &scenarios[index];
            let recorded = node.own_time as f64 + node.gap as f64;
            let mut removed = recorded - fixed.own_time(rank, &node) - fixed.gap(&node);
            if node.activity.is_python_or_dispatch() {
                removed *= simulator.graph.ranks[rank].unprofiled_host_share;
            }
            removed_ns[index] += removed;
        }
    }

    let mut savings_us = Vec::new();
    for (finding, removed_ns) in findings.iter().zip(removed_ns) {
        // Dropping a sync shortens no node, so only a simulation can lower its bound.
        if finding
            .effects
            .iter()
            .any(|effect| matches!(effect, Effect::DropsSyncs(_)))
        {
            savings_us.push(finding.saves_us);
        } else {
            savings_us.push((removed_ns.round() / 1e3).clamp(0.0, finding.saves_us));
        }
    }
    savings_us
}

/// The indices of the findings that are worth a simulation, the largest saving first.
fn most_promising(savings_us: &[f64]) -> Vec<usize> {
    let mut indices: Vec<usize> = (0..savings_us.len())
        .filter(|&index| savings_us[index] > 0.0)
        .collect();
    indices.sort_by(|&a, &b| savings_us[b].total_cmp(&savings_us[a]));
    indices.truncate(MAX_SIMULATED_FINDINGS);
    indices
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_largest_savings_on_the_path_are_simulated() {
        assert_eq!(most_promising(&[1.0, 0.0, 3.0, 1.0]), [2, 0, 3]);
        assert_eq!(most_promising(&[1.0; 20]).len(), MAX_SIMULATED_FINDINGS);
    }
}
