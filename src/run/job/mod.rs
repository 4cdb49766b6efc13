//! The ranks of one job: which they are, how their clocks differ, and which of their collectives are the same.

mod align;
mod join;
mod membership;
pub(crate) mod purposes;
mod rank;
pub(crate) mod replicas;

pub(crate) use join::JointCall;
pub(crate) use membership::JobTraits;
pub(crate) use rank::Rank;

use crate::diagnostic::Diagnostic;

pub(crate) struct Job {
    /// By their numbers.
    pub ranks: Vec<Rank>,
    /// In order of time.
    pub calls: Vec<JointCall>,
    /// How far each rank's clock is ahead of the first's; `None` when nothing ties it to the others'.
    pub offsets: Vec<Option<i64>>,
    /// About the traces that were left out, and the calls that found no match.
    pub diagnostics: Vec<Diagnostic>,
}

impl Job {
    /// What moves the clock of the rank at `index` to that of the one at `onto`.
    pub fn shift(&self, index: usize, onto: usize) -> i64 {
        let to_job = |index: usize| {
            self.ranks[index]
                .to_wall
                .saturating_sub(self.offsets[index].unwrap_or(0))
        };
        to_job(index).saturating_sub(to_job(onto))
    }

    /// Of the largest set of `candidates` that were recorded together.
    pub fn new(candidates: Vec<Rank>) -> Self {
        let mut diagnostics = Vec::new();
        let ranks = membership::one_job(candidates, &mut diagnostics);
        let join::Joint { calls, offsets } = join::join(&ranks, &mut diagnostics);
        Self {
            ranks,
            calls,
            offsets,
            diagnostics,
        }
    }

    pub fn of_one(view: &super::View) -> Self {
        Self::new(vec![Rank::of(view)])
    }
}
