//! Questions: functions from a view of a run, or a job, to typed rows. Nothing here opens a file or prints.

pub(crate) mod archive;
mod cold;
pub(crate) mod comms;
mod diagnostics;
pub(crate) mod diff;
pub(crate) mod explain;
mod findings;
pub(crate) mod job;
pub(crate) mod kernels;
mod kinds;
pub(crate) mod lanes;
mod lateness;
mod launch;
pub(crate) mod mean_step;
pub(crate) mod memory;
pub(crate) mod metrics;
mod mix;
mod ops;
pub(crate) mod path;
mod phases;
mod steps;
mod summary;
mod tally;
mod timeline;
pub(crate) mod tokens;
mod verdict;
pub(crate) mod whatif;

pub use comms::{Network, ProcessGroupUse};
pub(crate) use diagnostics::input_diagnostics;
pub use findings::Finding;
pub(crate) use findings::FindingKind;
pub use job::RankSummary;
pub use kinds::StepKind;
pub use lateness::Straggler;
pub use launch::LaunchGeometry;
pub use mix::WorkShare;
pub(crate) use ops::{
    AboveRoof, Matches, Query, RowFinder, SortKey, StackWeight, condensed_by_shape, module_tree,
    ops, rows_by_shape, stacks, why_above_roof,
};
pub use ops::{GroupBy, OpRow};
pub use phases::PhaseRow;
pub(crate) use phases::phases;
pub use steps::{StepAverage, StepRow};
pub(crate) use steps::{main_steps, steps};
pub use summary::{Coverage, Gpu, Summary, Totals};
pub(crate) use summary::{Groundwork, summary};
pub(crate) use tally::Tally;
pub use timeline::Timeline;
pub use verdict::Verdict;
pub(crate) use verdict::{Bound, Limit};
