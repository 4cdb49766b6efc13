//! The ranks of one job: which they are, how their clocks differ, and which of their collectives
//! are the same one.
//!
//! | File | Its job |
//! |---|---|
//! | `rank.rs` | Reduces a rank's trace to the little that a job needs |
//! | `membership.rs` | Picks the traces that are ranks of one job |
//! | `join.rs` | Joins one rank after another, and reports those that do not fit |
//! | `matcher.rs` | Lines one rank up with those joined so far, and matches its calls to theirs |
//! | `align.rs` | Finds the offset between two clocks |
//! | `call_key.rs` | What two calls must have in common to match |
//! | `joint_call.rs` | The result: one collective, as all of its ranks saw it |
//! | `purposes.rs`, `replicas.rs` | What each group is for, and how many batches run at once |
//! | `causes.rs`, `reductions.rs` | Why each collective runs, and which reductions are repeated |
//!
//! A *call* here is one rank's side of a collective. Times are in nanoseconds.

mod align;
mod call_key;
mod causes;
mod join;
mod joint_call;
mod matcher;
mod membership;
pub(crate) mod purposes;
mod rank;
mod reductions;
pub(crate) mod replicas;

pub(crate) use causes::{CollectiveCause, causes_of_collectives};
pub(crate) use joint_call::JointCall;
pub(crate) use membership::JobTraits;
pub(crate) use rank::Rank;

use super::View;
use crate::diagnostic::Diagnostic;

/// Ranks that were recorded together, with their collectives matched.
pub(crate) struct Job {
    /// The ranks, in order of their numbers.
    pub ranks: Vec<Rank>,
    /// The collectives of all ranks, in order of time.
    pub calls: Vec<JointCall>,
    /// How far each rank's clock is ahead of the first rank's. It is `None` for a rank that nothing
    /// ties to the others.
    pub offsets: Vec<Option<i64>>,
    /// Names the ranks of the job whose traces are not here, as in `rank 3` or `ranks 4-7`. It is
    /// `None` if all are here, and for a single trace.
    pub missing_ranks: Option<String>,
    /// Warnings about the traces that were left out, and the calls that found no match.
    pub diagnostics: Vec<Diagnostic>,
}

/// Matches the collectives of ranks that are known to be one job.
pub(crate) fn joint_calls(ranks: &[Rank]) -> Vec<JointCall> {
    join::join(ranks, &mut Vec::new()).calls
}

impl Job {
    /// The job of the largest set of `candidates` that were recorded together.
    pub fn new(candidates: Vec<Rank>) -> Self {
        let mut diagnostics = Vec::new();
        let ranks = membership::ranks_of_one_job(candidates, &mut diagnostics);
        let joined = join::join(&ranks, &mut diagnostics);
        Self {
            missing_ranks: membership::missing_ranks(&ranks),
            ranks,
            calls: joined.calls,
            offsets: joined.offsets,
            diagnostics,
        }
    }

    /// A job that consists of a single rank.
    pub fn of_one(view: &View) -> Self {
        Self::new(vec![Rank::of(view)])
    }

    /// What to add to a time in the trace of the rank at `index`, to get the same moment in the
    /// trace of the rank at `onto`.
    pub fn shift(&self, index: usize, onto: usize) -> i64 {
        self.shift_to_job_clock(index)
            .saturating_sub(self.shift_to_job_clock(onto))
    }

    /// What to add to a time in a rank's trace, to get the time on the first rank's wall clock.
    fn shift_to_job_clock(&self, index: usize) -> i64 {
        let offset = self.offsets[index].unwrap_or(0);
        self.ranks[index].to_wall.saturating_sub(offset)
    }
}
