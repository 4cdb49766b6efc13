//! The steps of one rank that take part in a comparison.

use super::noise::{PeerGroup, peer_groups};
use crate::analysis::StepRow;
use crate::analysis::steps::phases::{PhaseRow, mean_phases, phases};
use crate::link::StepId;
use crate::names::NamePattern;
use crate::run::View;
use crate::trace::FastIndexMap;
use rustc_hash::FxHashSet;

/// One rank's trace, with the steps of it that are compared.
pub(super) struct RankSteps<'a> {
    pub view: &'a View,
    /// The compared steps, each with the group of steps that should take as long as it does.
    pub steps: FastIndexMap<StepId, PeerGroup>,
    /// The mean of each phase and named range over the compared steps.
    pub phases: Vec<PhaseRow>,
}

impl<'a> RankSteps<'a> {
    /// Picks the steps of `view`'s rank out of `job_steps`, which are sorted by rank.
    pub fn new(view: &'a View, job_steps: &[StepRow]) -> Self {
        let rank = view.trace.metadata.rank;
        let first = job_steps.partition_point(|row| row.rank < rank);
        let end = job_steps.partition_point(|row| row.rank <= rank);
        let rank_steps = &job_steps[first..end];

        let step_numbers: FxHashSet<_> = rank_steps.iter().map(|row| row.step).collect();
        let mut phase_rows = phases(view);
        phase_rows.retain(|row| step_numbers.contains(&row.step));

        let step_ids = rank_steps.iter().map(|row| row.id);
        Self {
            view,
            steps: step_ids.zip(peer_groups(rank_steps)).collect(),
            phases: mean_phases(&phase_rows, rank_steps.len()),
        }
    }

    /// Whether `step` is among the compared steps. Work outside every step is never compared.
    #[inline]
    pub fn includes(&self, step: Option<StepId>) -> bool {
        step.is_some_and(|step| self.steps.contains_key(&step))
    }

    /// The time per step of a phase or named range: the longer of its CPU time and its computing
    /// time. A pattern that matches several gives their sum.
    pub fn phase_time_us(&self, name: &str) -> Option<f64> {
        let pattern = NamePattern::new(name);
        let rows = self.phases.iter().filter(|row| pattern.is(&row.phase));
        rows.map(|row| row.host_us.max(row.time_us))
            .reduce(|a, b| a + b)
    }
}
