//! What a caller gives for each of the two runs in a comparison.

use super::figures::RunFigures;
use crate::analysis::steps::work_times::WorkTimes;
use crate::analysis::{PhaseRow, StepRow};
use crate::error::Result;
use crate::run::View;

/// One of the two runs: a trace, a job's traces, or a saved summary.
pub(crate) struct Side<'a> {
    pub figures: RunFigures,
    /// The run's operators and single steps, or `None` for a saved summary, which has neither.
    pub trace: Option<TraceSide<'a>>,
}

/// What a trace has beyond its summary: operators, and each single step.
pub(crate) struct TraceSide<'a> {
    /// The rank that is shown.
    pub view: &'a View,
    /// The steps of the busiest device of each rank, in the order of the ranks.
    pub steps: Vec<StepRow>,
    /// Whether the user chose the shown rank, so that rules on operators apply to it alone.
    pub is_one_rank_selected: bool,
    /// The job's other ranks. The iterator is lazy, because some may have to be read again.
    pub other_ranks: Box<dyn Iterator<Item = Result<OtherRank<'a>>> + 'a>,
}

/// What a comparison needs of a rank that is not shown.
pub(crate) struct OtherRank<'a> {
    pub number: Option<u64>,
    /// The phases of each of its steps.
    pub phases: &'a [PhaseRow],
    /// These have the time of every name that a rule measures.
    pub work_times: WorkTimes,
}
