//! From paths to linked and costed runs: one file, or the ranks of a job.

mod file;
mod job;
mod left_out;
mod member;
mod name;
#[cfg(feature = "charts")]
mod title;

pub(crate) use file::File;
pub(super) use job::{OpenJob, load_rank, no_such_rank};
pub(super) use member::Member;
#[cfg(feature = "charts")]
pub(crate) use name::short_name;
#[cfg(feature = "charts")]
pub(super) use title::title;
