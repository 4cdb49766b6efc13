//! What each fix is likely to save: the gain of a simulation in which the fix has been made.
//!
//! A finding's `saves_us` is only an upper bound. Quicker kernels gain nothing while the GPU waits
//! for the data loader, for example. So the findings are ranked in three steps:
//!
//! 1. One walk along the critical path says how much of the path each fix removes.
//! 2. The fixes that remove most are simulated, since another path may then become critical.
//! 3. The best fix is simulated together with the fix whose saving is most hidden.
//!
//! ```text
//! The host loads data for 10 ms a step, while the GPU computes for 8 ms, of which 4 ms could go.
//!
//! fix              step takes   likely saving
//! quicker kernels    10 ms          0 ms       the loader hides all of the 4 ms
//! no loading          8 ms          2 ms       now the GPU is the limit
//! both                4 ms          6 ms       so the kernels' finding `pays_with` the loader's
//! ```

use super::finding::Finding;
use super::rule::Effect;
use super::scenario::Simulator;
use crate::run::View;
use crate::run::dependencies::{Activity, Graph, Scenario, Segment};
use rayon::prelude::*;

/// A simulation visits every event, so only this many findings get one. The rest are ranked by
/// their time on the critical path, which can overstate a saving but never understates it.
const MAX_SIMULATED_FINDINGS: usize = 8;
/// Two fixes are mentioned as a pair if they gain this share of the span more together than apart.
const MIN_PAIR_GAIN_SHARE: f64 = 0.03;

/// Two findings, by their indices, of which the best one hides the other.
struct Pair {
    best: usize,
    hidden: usize,
    together_us: f64,
}

/// Fills in each likely saving, and puts the largest first. The findings were made for `shown`,
/// while the graph holds every rank of the job.
pub(crate) fn rank_by_likely_saving(graph: &Graph, shown: &View, findings: &mut [Finding]) {
    if findings.is_empty() || graph.ranks.is_empty() {
        return;
    }
    let simulator = Simulator::new(graph, shown, findings);
    let mut likely_us = savings_on_path(&simulator);

    let simulated = most_promising(&likely_us);
    for together in simulated.chunks(graph.simulations_at_once()) {
        let gains_us: Vec<f64> = together
            .par_iter()
            .map(|&index| simulator.gain_us(&[index]))
            .collect();
        for (&index, gain_us) in together.iter().zip(gains_us) {
            likely_us[index] = gain_us.clamp(0.0, findings[index].saves_us);
        }
    }

    if let Some(pair) = best_pair(&simulator, &simulated, &likely_us) {
        findings[pair.hidden].pays_with = Some(findings[pair.best].place.clone());
        findings[pair.hidden].together_saves_us = Some(pair.together_us);
    }
    for (finding, likely_us) in findings.iter_mut().zip(likely_us) {
        finding.likely_saves_us = likely_us;
    }
    findings.sort_by(|a, b| b.likely_saves_us.total_cmp(&a.likely_saves_us));
    for (finding, number) in findings.iter_mut().zip(1..) {
        finding.number = number;
    }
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
        .filter(|&index| !scenarios[index].changes_calls())
        .collect();

    let mut removed_ns = vec![0.0; findings.len()];
    for Segment { rank, node, .. } in simulator.graph.as_recorded().path() {
        let with_this_call = simulator.finding_of(rank, &node);
        for &index in without_calls.iter().chain(&with_this_call) {
            let fixed = &scenarios[index];
            let recorded = node.own_time as f64 + node.gap as f64;
            let mut removed = recorded - fixed.own_time(rank, &node) - fixed.gap(&node);
            if node.activity == Activity::Host {
                removed *= simulator.graph.ranks[rank].unprofiled_host_share;
            }
            removed_ns[index] += removed;
        }
    }

    let mut savings_us = Vec::new();
    for (finding, removed_ns) in findings.iter().zip(removed_ns) {
        // Dropping a sync shortens no node, so only a simulation can lower its bound.
        if finding.rule().effects.contains(&Effect::DropsSyncs) {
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

/// The best of the `simulated` fixes and the fix with the most hidden saving, if the two gain
/// notably more together than apart.
fn best_pair(simulator: &Simulator, simulated: &[usize], likely_us: &[f64]) -> Option<Pair> {
    let findings = simulator.findings;
    let hidden_us = |index: usize| findings[index].saves_us - likely_us[index];
    let best = simulated
        .iter()
        .copied()
        .max_by(|&a, &b| likely_us[a].total_cmp(&likely_us[b]))?;
    let hidden = (0..findings.len())
        .filter(|&index| index != best)
        .max_by(|&a, &b| hidden_us(a).total_cmp(&hidden_us(b)))?;

    let min_gain_us = MIN_PAIR_GAIN_SHARE * simulator.graph.span() as f64 / 1e3;
    if hidden_us(hidden) <= min_gain_us {
        return None;
    }
    let bound_us = findings[best].saves_us + findings[hidden].saves_us;
    let together_us = simulator.gain_us(&[best, hidden]).min(bound_us);
    if together_us - likely_us[best] - likely_us[hidden] <= min_gain_us {
        return None;
    }
    Some(Pair {
        best,
        hidden,
        together_us,
    })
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
