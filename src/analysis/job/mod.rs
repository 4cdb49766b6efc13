//! What is kept of each rank of a job, and the questions that span the ranks.
//!
//! A large job's traces do not fit in memory together, so each rank is reduced to a [`Digest`] as
//! soon as it has been read. [`Ranks`] holds the digests and answers for the job. `comms` measures
//! the collectives and finds a straggler, and `lateness` says why that rank is late.

pub(crate) mod comms;
mod diagnostics;
mod digest;
pub(crate) mod lateness;
mod ranks;

pub(crate) use digest::Digest;
pub use digest::RankSummary;
pub(crate) use ranks::Ranks;
