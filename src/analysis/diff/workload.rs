//! Which iterations of two engines' runs are compared.
//!
//! A prefill may take ten times as long as a decode, so a mean over both mostly measures how many of each were
//! recorded. Only the workload that both runs have most of is compared.

use super::figures::RunFigures;
use crate::analysis::steps::mean_step::Workload;
use crate::diagnostic::{Code, Diagnostic};
use std::collections::BTreeMap;

/// Iterations of one size are preferred to all of their kind while they are at least one in this many.
const SAME_SIZE_ONE_IN: u64 = 4;

pub(super) const NOTHING_SHARED: &str =
    "the runs share no kind of iteration, so their steps do not compare; record the same requests";

pub(super) enum Overlap {
    /// At least one run is no engine's, so all steps are compared.
    NotEngines,
    Nothing,
    Shared(Workload),
}

impl Overlap {
    pub fn of(base: &RunFigures, new: &RunFigures) -> Self {
        let base_counts = iteration_counts(base);
        let new_counts = iteration_counts(new);
        if base_counts.is_empty() || new_counts.is_empty() {
            return Self::NotEngines;
        }
        let mut of_one_size = None;
        let mut of_any_size = None;
        for (workload, base_count) in base_counts {
            let Some(&new_count) = new_counts.get(workload) else {
                continue;
            };
            let best = if workload.tokens.is_some() {
                &mut of_one_size
            } else {
                &mut of_any_size
            };
            *best = Some((base_count.min(new_count), workload)).max(*best);
        }
        match (of_one_size, of_any_size) {
            (Some((count, workload)), Some((most, _)))
                if count.saturating_mul(SAME_SIZE_ONE_IN) >= most =>
            {
                Self::Shared(workload.clone())
            }
            (_, Some((_, workload))) => Self::Shared(workload.clone()),
            (_, None) => Self::Nothing,
        }
    }

    pub fn workload(&self) -> Option<&Workload> {
        match self {
            Self::Shared(workload) => Some(workload),
            Self::NotEngines | Self::Nothing => None,
        }
    }

    /// Says what is compared, unless that is all steps and they are alike.
    pub fn diagnostic(&self, base: &RunFigures, new: &RunFigures) -> Option<Diagnostic> {
        let workload = match self {
            Self::NotEngines => return None,
            Self::Nothing => {
                return Some(Diagnostic::warning(Code::KindsCompared, 1, NOTHING_SHARED));
            }
            Self::Shared(workload) => workload,
        };
        let left_out = steps_outside(base, workload).saturating_add(steps_outside(new, workload));
        let sizes = match workload.tokens {
            Some(_) if left_out == 0 => return None,
            Some(tokens) => format!(" of {tokens} tokens"),
            None => ", whose tokens differ".to_owned(),
        };
        let message = format!(
            "only {} iterations{sizes} are compared; {left_out} others are left out",
            workload.kind
        );
        Some(Diagnostic::note(
            Code::KindsCompared,
            left_out.max(1) as usize,
            message,
        ))
    }
}

/// How many iterations of each workload the ranks have together. One that some rank lacks counts as none, since the
/// job has no figures for it.
fn iteration_counts(run: &RunFigures) -> BTreeMap<&Workload, u64> {
    let mut by_rank: BTreeMap<&Workload, Vec<u64>> = BTreeMap::new();
    for mean in run.ranks.iter().flat_map(|rank| &rank.workloads) {
        by_rank
            .entry(&mean.workload)
            .or_default()
            .push(mean.per_step.steps);
    }
    let mut counts = BTreeMap::new();
    for (workload, of_ranks) in by_rank {
        let is_on_every_rank = of_ranks.len() >= run.ranks.len();
        let count = if is_on_every_rank {
            of_ranks.into_iter().fold(0, u64::saturating_add)
        } else {
            0
        };
        counts.insert(workload, count);
    }
    counts
}

fn steps_outside(run: &RunFigures, workload: &Workload) -> u64 {
    let mut outside: u64 = 0;
    for rank in &run.ranks {
        let all = rank.mean_step(None).map_or(0, |mean| mean.steps);
        let inside = rank.mean_step(Some(workload)).map_or(0, |mean| mean.steps);
        outside = outside.saturating_add(all.saturating_sub(inside));
    }
    outside
}
