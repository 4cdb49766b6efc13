//! Chooses which iterations of two serving engines' runs are compared.
//!
//! A prefill may take ten times as long as a decode, so a mean over both mostly measures how many
//! of each were recorded. Only the workload that both runs have most of is compared. Iterations of
//! one size compare best, so they are chosen unless there are too few of them.
//!
//! ```text
//! workload                base    new    in both
//! prefill of any size        4      2          2
//! decode of any size        40     60         40
//! decode of 32 tokens       30     12         12    chosen, as 12 is at least a quarter of 40
//! ```

use super::figures::RunFigures;
use crate::analysis::steps::mean_step::Workload;
use crate::diagnostic::{Code, Diagnostic};
use std::collections::BTreeMap;

/// Iterations of one size are chosen if they number at least one in this many of the most common
/// kind. Otherwise all iterations of that kind are compared, whatever their sizes.
const SAME_SIZE_ONE_IN: u64 = 4;

pub(super) const NOTHING_SHARED: &str =
    "the runs share no kind of iteration, so their steps do not compare; record the same requests";

type IterationCounts<'a> = BTreeMap<&'a Workload, u64>;

/// Which steps two runs have in common.
pub(super) enum Overlap {
    /// At least one run is not a serving engine, so all steps are compared.
    NotEngines,
    /// Both runs are engines, but they share no kind of iteration.
    Nothing,
    /// Both runs are engines, and only this workload's iterations are compared.
    Shared(Workload),
}

/// A workload that both runs have. Candidates are ordered by their count, and then by workload.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Candidate<'a> {
    /// The iterations in whichever run has fewer.
    count: u64,
    workload: &'a Workload,
}

impl Overlap {
    pub fn of(runs: &[&RunFigures]) -> Self {
        let counts: Vec<IterationCounts> = runs.iter().map(|run| iteration_counts(run)).collect();
        if counts.iter().any(BTreeMap::is_empty) {
            return Self::NotEngines;
        }
        Self::choose(&counts)
    }

    /// Chooses a workload, given how many iterations of each the engines ran.
    fn choose(counts: &[IterationCounts]) -> Self {
        let mut best_of_one_size: Option<Candidate> = None;
        let mut best_of_any_size: Option<Candidate> = None;
        for &workload in counts.iter().take(1).flat_map(BTreeMap::keys) {
            // `None`, of a run that lacks the workload, is less than any count.
            let Some(Some(&count)) = counts.iter().map(|run| run.get(workload)).min() else {
                continue;
            };
            let candidate = Some(Candidate { count, workload });
            if workload.tokens.is_some() {
                best_of_one_size = best_of_one_size.max(candidate);
            } else {
                best_of_any_size = best_of_any_size.max(candidate);
            }
        }

        let Some(any_size) = best_of_any_size else {
            return Self::Nothing;
        };
        if let Some(one_size) = best_of_one_size
            && one_size.count.saturating_mul(SAME_SIZE_ONE_IN) >= any_size.count
        {
            return Self::Shared(one_size.workload.clone());
        }
        Self::Shared(any_size.workload.clone())
    }

    /// The workload to compare, or `None` to compare all steps.
    pub fn workload(&self) -> Option<&Workload> {
        match self {
            Self::Shared(workload) => Some(workload),
            Self::NotEngines | Self::Nothing => None,
        }
    }

    /// Tells the user which iterations are compared, unless all are compared and have one size.
    pub fn diagnostic(&self, runs: &[&RunFigures]) -> Option<Diagnostic> {
        let workload = match self {
            Self::NotEngines => return None,
            Self::Nothing => {
                return Some(Diagnostic::warning(Code::KindsCompared, 1, NOTHING_SHARED));
            }
            Self::Shared(workload) => workload,
        };
        let left_out = runs
            .iter()
            .map(|run| steps_outside(run, workload))
            .fold(0, u64::saturating_add);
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

/// How many iterations of each workload the ranks have together. A workload that some rank lacks
/// counts as zero, since the job has no figures for it.
fn iteration_counts(run: &RunFigures) -> IterationCounts<'_> {
    let mut by_rank: BTreeMap<&Workload, Vec<u64>> = BTreeMap::new();
    for mean in run.ranks.iter().flat_map(|rank| &rank.workloads) {
        by_rank
            .entry(&mean.workload)
            .or_default()
            .push(mean.per_step.steps);
    }
    let mut counts = BTreeMap::new();
    for (workload, rank_counts) in by_rank {
        let is_on_every_rank = rank_counts.len() >= run.ranks.len();
        let count = if is_on_every_rank {
            rank_counts.into_iter().fold(0, u64::saturating_add)
        } else {
            0
        };
        counts.insert(workload, count);
    }
    counts
}

/// How many steps of all ranks are left out when only `workload` is compared.
fn steps_outside(run: &RunFigures, workload: &Workload) -> u64 {
    let mut outside: u64 = 0;
    for rank in &run.ranks {
        let total = rank.mean_step(None).map_or(0, |mean| mean.steps);
        let inside = rank.mean_step(Some(workload)).map_or(0, |mean| mean.steps);
        outside = outside.saturating_add(total.saturating_sub(inside));
    }
    outside
}

#[cfg(test)]
mod tests {
    use super::*;

    fn decodes(tokens: Option<u64>) -> Workload {
        let kind = "decode".to_owned();
        Workload { kind, tokens }
    }

    #[test]
    fn one_size_is_chosen_while_it_is_a_quarter_of_its_kind() {
        let any_size = decodes(None);
        let one_size = decodes(Some(32));
        let base = BTreeMap::from([(&any_size, 40), (&one_size, 30)]);
        for (count, expected) in [(10, &one_size), (9, &any_size)] {
            let new = BTreeMap::from([(&any_size, 60), (&one_size, count)]);
            assert_eq!(
                Overlap::choose(&[base.clone(), new]).workload(),
                Some(expected)
            );
        }
    }
}
