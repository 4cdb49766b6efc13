//! What is kept of each rank of a job, and the questions that span the ranks.
//!
//! A large job's traces do not fit in memory together, so each rank is reduced to a [`RankResults`]
//! as soon as it has been read. [`Ranks`] holds the results of all ranks and answers for the job.
//! `comms` measures the collectives and finds a straggler, and `straggler_cause` says why that rank is
//! slow.

pub(crate) mod comms;
mod diagnostics;
mod rank_results;
mod ranks;
pub(crate) mod straggler_cause;

pub(crate) use rank_results::RankResults;
pub use rank_results::RankSummary;
pub(crate) use ranks::Ranks;
