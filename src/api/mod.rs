//! The library's front door: it opens traces, and answers questions about them.
//!
//! The command and the Python package only translate their arguments. Everything that decides
//! what a user gets is here, so the two cannot drift apart.
//!
//! ```text
//! paths + Options --input--> Analysis --questions--> a typed Reply --> cli prints one format
//!                                                                  \-> Answer, for Rust and Python
//! ```
//!
//! - `options` holds what a caller can choose before a trace is read.
//! - `input` reads one file, or the ranks of a job.
//! - `analysis` holds what was read, and keeps the results that several questions need.
//! - `diagnostics` chooses the warnings about the input that a result carries.
//! - `questions` has one file for each question, and says how to add another.
//! - `reply` has the two traits that those files implement, and `cut` keeps the first rows of any reply.
//! - `keywords` takes the arguments of Python's calls that are no questions.
//! - `answer` wraps any reply in one public type, which renders it on demand.

mod analysis;
mod answer;
pub(crate) mod cut;
mod diagnostics;
mod input;
#[cfg(feature = "cli")]
mod keywords;
mod options;
pub(crate) mod questions;
pub(crate) mod reply;
pub(crate) mod run_names;

pub use analysis::Analysis;
pub use answer::Answer;
pub(crate) use diagnostics::Scope;
pub(crate) use input::File;
#[cfg(feature = "cli")]
pub(crate) use input::short_name;
#[cfg(feature = "cli")]
pub use keywords::Compared;
pub use options::Options;
pub use questions::Question;

use std::sync::OnceLock;

/// Returns the value in `cell`, and computes it first if the cell is empty.
///
/// Unlike `OnceLock::get_or_init`, this runs `compute` outside the lock. A thread of the pool that
/// waited on the lock could be the very thread that `compute` needs. The price is that two threads
/// may both compute the value.
fn cached<T>(cell: &OnceLock<T>, compute: impl FnOnce() -> T) -> &T {
    if let Some(value) = cell.get() {
        return value;
    }
    let value = compute();
    cell.get_or_init(|| value)
}
