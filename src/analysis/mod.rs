//! The questions that can be asked of a run: functions from a view of one rank, or from a job, to
//! typed rows. Nothing here opens a file or prints.
//!
//! | Module | Question |
//! |---|---|
//! | `summary` | What limits the run, and what should be fixed first? |
//! | `ops` | Which operators and kernels take the time, and how close to the roof are they? |
//! | `steps` | What does each step, and each phase of a step, take? |
//! | `host` | Where does the CPU's time go, and why is the GPU idle? |
//! | `timeline` | How does a device's time divide, and what ran when? |
//! | `job` | How do the ranks communicate, and does one hold the others up? |
//! | `predict` | What is on the critical path, and what would a change save? |
//! | `memory` | What fills the memory, and what would checkpointing free? |
//! | `diff` | What changed between two runs? |
//! | `totals` | How much work is there, and how much of it has a known cost? |
//! | `diagnostics` | What must a reader know before trusting these answers? |

pub(crate) mod diagnostics;
pub(crate) mod diff;
pub(crate) mod host;
pub(crate) mod job;
pub(crate) mod memory;
pub(crate) mod ops;
pub(crate) mod predict;
pub(crate) mod steps;
pub(crate) mod summary;
pub(crate) mod timeline;
mod totals;

pub(crate) use crate::advice::FindingKind;
pub use crate::advice::{Finding, PlannedChange};
pub(crate) use diagnostics::input_diagnostics;
pub use host::HostGroupBy;
pub use job::RankSummary;
pub use job::comms::{Network, ProcessGroupUse};
pub use job::straggler_cause::Straggler;
pub use ops::launch::LaunchGeometry;
pub(crate) use ops::tally::Tally;
pub(crate) use ops::{AboveRoof, Matches, Query, SortKey, condensed_by_shape, ops, why_above_roof};
pub use ops::{GroupBy, OpRow};
#[cfg(feature = "charts")]
pub(crate) use ops::{RowFinder, module_tree, rows_by_shape};
pub(crate) use ops::{StackWeight, stacks};
pub use steps::kinds::StepKind;
pub use steps::phases::PhaseRow;
pub(crate) use steps::phases::phases;
pub use steps::{StepAverage, StepRow};
pub(crate) use steps::{steps, steps_on_busiest_device};
pub use summary::mix::WorkShare;
pub use summary::verdict::Verdict;
pub(crate) use summary::verdict::{Bound, Limit};
pub use summary::{Gpu, Summary};
pub(crate) use summary::{Groundwork, summary};
pub use timeline::Timeline;
pub use totals::{Coverage, Totals};
