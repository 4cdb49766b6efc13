//! Roofline analysis of PyTorch profiler traces.
//!
//! Open a trace, get typed rows, and write it again with costs on its events:
//!
//! ```
//! use rooftrace::{Analysis, GroupBy, Options};
//!
//! let options = Options::default().device("testdata/sample-cpu.toml")?;
//! let analysis = Analysis::open("testdata/sample.json.gz", &options)?;
//! println!("{}", analysis.summary().verdict.message);
//! let longest = &analysis.ops(GroupBy::Name)[0];
//! assert!(longest.time_us > 0.0);
//! # Ok::<(), rooftrace::Error>(())
//! ```
//!
//! [`Analysis`] and [`Options`] are the way in. [`Analysis::answer`] takes any [`Question`] that
//! the command takes, and gives text, JSON and columns.

#![cfg_attr(
    not(feature = "cli"),
    allow(
        dead_code,
        reason = "only the command uses some parts, and its build checks them"
    )
)]
#![cfg_attr(not(feature = "cli"), allow(unused_imports, reason = "likewise"))]

// A trace passes through the modules in this order. `docs/architecture.md` describes each.
//
//     read -> trace -> names -> link -> cost -> run -> analysis -> advice -> output
//
// `api` drives them, for `cli`, `batch` and the Python package.

mod advice;
mod analysis;
mod api;
#[cfg(feature = "cli")]
mod batch;
#[cfg(feature = "cli")]
mod cli;
mod control;
mod cost;
mod device;
mod diagnostic;
mod disk;
mod error;
#[cfg(feature = "unstable-internals")]
#[doc(hidden)]
pub mod internals;
mod limits;
mod link;
mod model;
mod names;
mod output;
mod parallel;
mod read;
mod run;
mod settings_file;
mod table;
mod trace;
mod units;
mod vocabulary;

pub use analysis::{
    Coverage, Finding, Gpu, GroupBy, HostGroupBy, LaunchGeometry, Network, OpRow, PhaseRow,
    PlannedChange, ProcessGroupUse, RankSummary, StepAverage, StepKind, StepRow, Straggler,
    Summary, Timeline, Totals, Verdict, WorkShare,
};
#[cfg(feature = "cli")]
#[doc(hidden)]
pub use api::Compared;
pub use api::{Analysis, Answer, Options, Question};
#[cfg(feature = "cli")]
#[doc(hidden)]
pub use cli::{run as run_cli, run_with as run_cli_with};
pub use cost::Convention;
pub use device::Device;
pub use diagnostic::{Diagnostic, Severity};
pub use error::{Error, ErrorKind};
pub use model::Deployment;
#[doc(hidden)]
pub use model::used_fields as used_model_fields;
#[cfg(feature = "charts")]
pub use output::chart::{Chart, ChartKind};
pub use output::columns::{Column, Values};

/// The configuration of a property test, with a fixed seed so that every run meets the same cases.
#[cfg(test)]
fn seeded(cases: u32) -> proptest::test_runner::Config {
    use proptest::test_runner::{Config, RngSeed};
    Config {
        cases,
        rng_seed: RngSeed::Fixed(7),
        failure_persistence: None,
        ..Config::default()
    }
}
