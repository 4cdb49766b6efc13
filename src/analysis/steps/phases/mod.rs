//! Each step's time by phase, and by the ranges that the user marked.
//!
//! The four phases (data, forward, backward and optimizer) hold all work exactly once. The user's
//! ranges overlap the phases, and may overlap each other. `parts` numbers the phases and ranges,
//! `measure` measures each of them in each step, and `row` holds the result and averages it.

mod measure;
mod parts;
mod row;

pub(crate) use measure::phases;
pub(crate) use parts::StepParts;
pub use row::PhaseRow;
pub(crate) use row::mean_phases;
