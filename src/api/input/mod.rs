//! From paths to linked and costed runs: one file, or the ranks of a job.

mod file;
mod job;
mod left_out;
mod member;
mod name;
mod title;
mod unnumbered;

pub(crate) use file::File;
pub(super) use job::{OpenJob, load_rank, no_such_rank};
pub(super) use member::Member;
pub(crate) use name::short_name;
pub(super) use title::title;
