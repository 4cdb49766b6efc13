//! The results of one rank that are kept after its trace has been dropped from memory.

use crate::analysis::memory::recorded_peak;
use crate::analysis::steps::mean_step::{WorkloadMean, workload_means};
use crate::analysis::steps::phases::{PhaseRow, mean_phases, phases};
use crate::analysis::steps::work_times::WorkTimes;
use crate::analysis::steps::{StepAverage, StepRow, step_average, steps};
use crate::analysis::{Coverage, Tally, Timeline, Totals, input_diagnostics};
use crate::diagnostic::Diagnostic;
use crate::run::View;
use crate::run::dependencies::{RankGraph, SharedOperators};
use crate::run::job::Rank;
use serde::Serialize;
use std::sync::Arc;

/// One rank of a job.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct RankSummary {
    /// The rank's number, as its trace's metadata gives it.
    pub rank: Option<u64>,
    /// The path of the rank's trace.
    pub path: String,
    /// How the time of the rank's busiest GPU divides.
    pub timeline: Timeline,
    /// The rank's mean step, or `None` if no work lies in any step.
    pub per_step: Option<StepAverage>,
    /// The phases of the rank's mean step, and then the ranges that the user marked.
    pub phases: Vec<PhaseRow>,
    /// A serving engine's mean iteration of each kind and size, on this rank.
    pub(crate) workloads: Vec<WorkloadMean>,
}

/// Everything that the questions about a job need to know of one rank.
pub(crate) struct RankResults {
    pub summary: RankSummary,
    pub totals: Totals,
    pub coverage: Coverage,
    /// The rank's steps, on all of its GPUs.
    pub steps: Vec<StepRow>,
    /// The phases of each step, on the rank's busiest device.
    pub phases: Vec<PhaseRow>,
    pub work_times: WorkTimes,
    /// Whether the rank's trace has GPU events.
    pub(super) on_gpu: bool,
    /// The number of data-parallel replicas in the job, as this rank's process groups show it.
    pub(super) replicas: Option<u64>,
    pub(super) peak_memory_bytes: Option<u64>,
    pub(super) diagnostics: Vec<Diagnostic>,
    /// The number of the rank's busiest GPU.
    main_gpu: Option<i32>,
    /// What waited for what within the rank. It is `None` if the rank times no work.
    pub(super) graph: Option<Arc<RankGraph>>,
    /// The rank with the collectives of all its steps, if less is selected. A
    /// simulation covers the whole run, and so has to match them all.
    pub(super) with_all_steps: Option<Rank>,
    /// The whole rank, if it is kept in memory. Of a large job, only the first ranks are.
    pub view: Option<View>,
}

impl RankResults {
    /// Reduces a rank to its results. The caller sets `view` if it keeps the rank whole.
    /// `timed_names` are the names that a comparison is going to ask about.
    pub fn of(view: &View, shared_operators: &SharedOperators, timed_names: &[String]) -> Self {
        let main_processor = view.processor(view.main_processor());
        let main_gpu = main_processor.gpu;
        let all_calls = view.fold_calls(|tally: &mut Tally, _, call| tally.add(view, call));
        let steps = steps(view);
        let phases = phases(view);
        let summary = RankSummary {
            rank: view.trace.metadata.rank,
            path: view.origin.name.clone(),
            timeline: main_processor.timeline().unwrap_or_default(),
            per_step: step_average(view, &steps),
            phases: mean_phases(&phases, main_processor.steps.len()),
            workloads: workload_means(steps.iter().filter(|row| row.gpu == main_gpu)),
        };
        let mut graph = RankGraph::new(view);
        if let Some(graph) = &mut graph {
            graph.share_operators(shared_operators);
        }
        let mut with_all_steps = None;
        if view.selection.steps.is_some() || view.part().is_some() {
            with_all_steps = Some(Rank::of(&view.whole_run()));
        }
        Self {
            summary,
            totals: Totals::of(view, &all_calls),
            coverage: Coverage::of(view, &all_calls),
            steps,
            phases,
            work_times: WorkTimes::of(view, timed_names),
            on_gpu: view.on_gpu(),
            replicas: view.replicas(),
            peak_memory_bytes: recorded_peak(view),
            diagnostics: input_diagnostics(view),
            main_gpu,
            graph: graph.map(Arc::new),
            with_all_steps,
            view: None,
        }
    }

    /// The steps on the rank's busiest device.
    pub(super) fn steps_on_busiest_device(&self) -> impl Iterator<Item = &StepRow> {
        self.steps.iter().filter(|row| row.gpu == self.main_gpu)
    }
}
