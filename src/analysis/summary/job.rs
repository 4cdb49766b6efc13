//! Extends the summary of one rank to its whole job.
//!
//! The timeline, verdict and operators stay those of the rank that is shown. Totals, coverage, peak
//! memory and tokens per second become the job's, and the ranks and any straggler are added.

use crate::analysis::job::Ranks;
use crate::analysis::job::straggler_cause::straggler;
use crate::analysis::{Limit, StepKind, Summary};
use crate::run::View;
use std::collections::HashSet;

impl Ranks {
    /// Turns the `summary` of the rank that is `shown` into the summary of the job.
    pub fn complete(&self, summary: &mut Summary, shown: &View) {
        for other in self.others(shown) {
            summary.totals.add(&other.totals);
            summary.coverage.add(&other.coverage);
        }
        summary.peak_memory_bytes = self.peak_memory_bytes();
        summary.ranks = self
            .results
            .iter()
            .map(|rank| rank.summary.clone())
            .collect();
        summary.straggler = straggler(&summary.ranks, &self.comms, shown.on_gpu());
        if summary.verdict.limit == Some(Limit::Communication.name())
            && let Some(missing) = &self.job.missing_ranks
        {
            summary.verdict.message +=
                &format!(" The input lacks {missing}, and a missing rank may be the slow one.");
        }
        self.complete_tokens(summary, shown);
        self.add_diagnostics(shown, &mut summary.diagnostics);
    }

    /// Makes the tokens per second those of the job. The tokens in a step stay those of the rank
    /// that is shown.
    fn complete_tokens(&self, summary: &mut Summary, shown: &View) {
        summary.replicas = self.replicas();
        if let Some(per_step) = &mut summary.per_step {
            per_step.tokens_per_s = self.tokens_per_s(|_| true);
        }

        let is_only_kind = summary.step_kinds.len() == 1;
        for kind in &mut summary.step_kinds {
            kind.tokens_per_s = self.tokens_per_s_of_kind(kind, is_only_kind, shown);
            if let Some(rate) = kind.most_tokens_per_s {
                kind.most_tokens_per_s = summary.replicas.map(|replicas| rate * replicas as f64);
            }
        }
    }

    /// The job's tokens per second in one of the shown rank's kinds of step.
    fn tokens_per_s_of_kind(
        &self,
        kind: &StepKind,
        is_only_kind: bool,
        shown: &View,
    ) -> Option<f64> {
        // An engine's kinds, such as `decode`, have the same name on every rank.
        if kind.is_engine_kind() {
            return self.tokens_per_s(|step| step.kind == kind.kind);
        }
        if is_only_kind {
            return self.tokens_per_s(|_| true);
        }
        // Each rank gives its own letters to its kinds, so the steps are matched by their numbers.
        let shown_steps = &self.results[self.index_of(shown)].steps;
        let numbers: HashSet<Option<u64>> = shown_steps
            .iter()
            .filter(|step| step.kind == kind.kind)
            .map(|step| step.step)
            .collect();
        self.tokens_per_s(|step| numbers.contains(&step.step))
    }
}
