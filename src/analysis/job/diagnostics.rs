//! The diagnostics of an answer about a job. An answer shows one rank, but a problem on any rank
//! can bear on it.

use super::ranks::Ranks;
use crate::analysis::diagnostics::tokens::{job_note, one_rank_note};
use crate::control::Control;
use crate::diagnostic::{Code, Diagnostic, Severity};
use crate::run::View;

impl Ranks {
    /// Extends `found`, the diagnostics of the rank that is shown, to the whole job.
    ///
    /// It adds the job's own diagnostics and, once for each code, the warnings that only other
    /// ranks have. Warnings then come first.
    pub fn add_diagnostics(&self, shown: &View, found: &mut Vec<Diagnostic>) {
        // The user named a folder, and has to be told which of its files is damaged.
        for diagnostic in found.iter_mut() {
            if diagnostic.is_of_damage() {
                *diagnostic = diagnostic.clone().about(&shown.origin.name);
            }
        }
        found.extend(self.job.diagnostics.iter().cloned());
        for other in self.others(shown) {
            for diagnostic in &other.diagnostics {
                let is_new = found.iter().all(|known| known.code != diagnostic.code);
                if diagnostic.severity == Severity::Warning && is_new {
                    found.push(diagnostic.clone().about(&other.summary.path));
                }
            }
        }
        found.sort_by_key(|diagnostic| diagnostic.severity);
    }

    /// Notes that an answer describes only one of several ranks, and how to choose another.
    pub fn one_rank_shown_note(&self, shown: &View) -> Option<Diagnostic> {
        let rank = shown.trace.metadata.rank?;
        let rank_count = self.results.len();
        if rank_count <= 1 {
            return None;
        }
        let message = format!(
            "this is rank {rank} of the job's {rank_count}; choose another with {}",
            Control::Rank
        );
        Some(Diagnostic::note(Code::OneRankShown, 1, message))
    }

    /// Notes whose tokens per second an answer gives, if it has any.
    pub fn tokens_note(&self, shown: &View) -> Option<Diagnostic> {
        if self.results.len() == 1 {
            return one_rank_note(shown);
        }
        let mut steps = self.results.iter().flat_map(|rank| &rank.steps);
        if steps.all(|step| step.tokens.is_none()) {
            return None;
        }
        Some(job_note(self.replicas(), self.results.len()))
    }
}
