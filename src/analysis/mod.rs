//! Questions: functions from a view of a run, or a job, to typed rows. Nothing here opens a file or prints.

pub(crate) mod diff;
pub(crate) mod job;
pub(crate) mod memory;
pub(crate) mod ops;
pub(crate) mod predict;
pub(crate) mod steps;
pub(crate) mod summary;
pub(crate) mod timeline;

pub use crate::advice::Finding;
pub(crate) use crate::advice::FindingKind;
pub use job::RankSummary;
pub use job::comms::{Network, ProcessGroupUse};
pub use job::lateness::Straggler;
pub use ops::launch::LaunchGeometry;
pub(crate) use ops::tally::Tally;
pub(crate) use ops::{
    AboveRoof, Matches, Query, RowFinder, SortKey, StackWeight, condensed_by_shape, module_tree,
    ops, rows_by_shape, stacks, why_above_roof,
};
pub use ops::{GroupBy, OpRow};
pub use steps::kinds::StepKind;
pub use steps::phases::PhaseRow;
pub(crate) use steps::phases::phases;
pub use steps::{StepAverage, StepRow};
pub(crate) use steps::{main_steps, steps};
pub(crate) use summary::diagnostics::input_diagnostics;
pub use summary::mix::WorkShare;
pub use summary::verdict::Verdict;
pub(crate) use summary::verdict::{Bound, Limit};
pub use summary::{Coverage, Gpu, Summary, Totals};
pub(crate) use summary::{Groundwork, summary};
pub use timeline::Timeline;
