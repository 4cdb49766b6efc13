//! Chooses the warm steps of a run, which are the ones that are compared.
//!
//! The steps of a cold start are left out. So are first steps that stand far above all later ones
//! although they do the same work, even if the trace does not show why. A slow step that comes back
//! later belongs to the program, and stays.
//!
//! ```text
//! spans (ms)                    compared
//! 170  123  123  119  120       all but the first
//! 170  123  123  168  120       all
//! ```

use super::figures::RankFigures;
use crate::analysis::StepRow;
use crate::analysis::diagnostics::cold_start::ColdStart;
use crate::analysis::steps::mean_step::MeanStep;
use crate::run::View;
use serde::{Deserialize, Serialize};

/// A first step is slow if it takes this many times as long as the longest later step.
const MIN_RATIO_TO_LATER_STEPS: f64 = 1.1;
/// It takes this many later steps to tell what is usual.
const MIN_LATER_STEPS: usize = 2;
/// No more first steps than this are left out for being slow.
const MAX_SLOW_FIRST_STEPS: usize = 3;

/// The figures of a run's warm steps, which its summary keeps for `diff`.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct WarmFigures {
    /// The number of the first warm step.
    pub first_step: u64,
    pub(super) ranks: Vec<RankFigures>,
}

impl WarmFigures {
    /// The mean warm step of each rank.
    pub fn mean_steps(&self) -> Vec<Option<MeanStep>> {
        self.ranks
            .iter()
            .map(|rank| rank.per_step.clone())
            .collect()
    }

    /// Returns `None` if all steps are warm, or none is. `steps` are those of the busiest device of
    /// each rank, in the order of the ranks, and `view` is the rank that is shown.
    pub fn of(view: &View, steps: &[StepRow], rank_count: usize) -> Option<Self> {
        let mut shown: Vec<&StepRow> = steps
            .iter()
            .filter(|step| step.rank == view.trace.metadata.rank)
            .collect();
        let very_first_step = shown.first()?.step?;
        if let Some(cold) = ColdStart::of(view) {
            shown.retain(|step| step.step >= Some(*cold.warm_steps.start()));
        }
        let first_step = shown.get(count_slow_first_steps(&shown))?.step?;
        if first_step == very_first_step {
            return None;
        }

        let mut ranks = Vec::new();
        for of_rank in steps.chunk_by(|a, b| a.rank == b.rank) {
            let warm = of_rank.iter().filter(|step| step.step >= Some(first_step));
            // If some rank of a job lacks those steps, the whole run is compared.
            ranks.push(RankFigures::of_steps(&Vec::from_iter(warm))?);
        }
        (ranks.len() == rank_count).then_some(Self { first_step, ranks })
    }
}

fn count_slow_first_steps(steps: &[&StepRow]) -> usize {
    let most = MAX_SLOW_FIRST_STEPS.min(steps.len() / 2);
    let stand_out = |&count: &usize| {
        let (first, later) = steps.split_at(count);
        first.iter().all(|step| stands_far_above(step, later))
    };
    (1..=most).rev().find(stand_out).unwrap_or(0)
}

fn stands_far_above(step: &StepRow, later: &[&StepRow]) -> bool {
    let does_same_work = |other: &&&StepRow| {
        other.kind == step.kind
            && other.tokens == step.tokens
            && other.matmul_flops == step.matmul_flops
    };
    let peers: Vec<f64> = later
        .iter()
        .filter(does_same_work)
        .map(|other| other.timeline.span_us)
        .collect();
    let longest = peers.iter().copied().fold(0.0, f64::max);
    let shortest = peers.iter().copied().fold(longest, f64::min);
    let span = step.timeline.span_us;
    peers.len() >= MIN_LATER_STEPS
        && span >= MIN_RATIO_TO_LATER_STEPS * longest
        && span - longest > longest - shortest
}
