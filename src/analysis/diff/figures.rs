//! What a comparison knows of a run apart from its operators and single steps.
//!
//! A trace and the summary saved from it give equal [`RunFigures`], so a gate can keep a small JSON
//! file as its baseline. This file reads them from a trace, and `saved.rs` from a summary.

use super::metrics::{DEFINITIONS, Metrics};
use crate::analysis::job::Ranks;
use crate::analysis::memory::recorded_peak;
use crate::analysis::steps::mean_step::{MeanStep, Workload, WorkloadMean, workload_means};
use crate::analysis::steps::step_average;
use crate::analysis::summary::timed_on;
use crate::analysis::{RankSummary, StepRow};
use crate::diagnostic::{Code, Diagnostic};
use crate::run::View;
use serde::Deserialize;

/// A run's mean steps, and the facts that decide whether they compare with another run's.
#[derive(Clone)]
pub(crate) struct RunFigures {
    /// The file or folder that the user named.
    pub(super) input: String,
    /// The file of the rank that is shown, or the saved summary.
    pub(super) path: String,
    pub(super) device: Option<String>,
    /// Whose times the figures are, as a summary spells it. See [`Self::is_timed_on_gpu`].
    pub(super) timed_on: String,
    /// How many ranks the job had, if the trace states it. `ranks` may hold fewer.
    pub(super) world_size: Option<u64>,
    /// The number of data-parallel replicas. Without it, the tokens per second are unknown.
    pub(super) replicas: Option<u64>,
    /// The version of [`DEFINITIONS`] by which the figures were measured.
    pub(super) definitions: u32,
    /// The selected part in words, or `None` for whole steps.
    pub(super) selection: Option<String>,
    pub(super) peak_memory_bytes: Option<u64>,
    /// The ranks that were read. A trace that stands alone is one rank.
    pub(super) ranks: Vec<RankFigures>,
    pub(super) diagnostics: Vec<Diagnostic>,
}

/// One rank's mean steps. The fields are named as in a summary, from which they can be read.
#[derive(Clone, Deserialize)]
pub(super) struct RankFigures {
    pub rank: Option<u64>,
    /// The mean of all steps. In a summary it may be null, but it must be there: an entry without
    /// the field is not a rank.
    #[serde(deserialize_with = "Option::deserialize")]
    pub per_step: Option<MeanStep>,
    /// A serving engine's mean iteration of each kind and size. It is empty for other runs.
    #[serde(default)]
    pub workloads: Vec<WorkloadMean>,
}

impl RankFigures {
    fn of(rank: &RankSummary) -> Self {
        Self {
            rank: rank.rank,
            per_step: rank.per_step.as_ref().map(MeanStep::from),
            workloads: rank.workloads.clone(),
        }
    }

    /// The mean of all steps, or of the iterations of one workload.
    pub fn mean_step(&self, workload: Option<&Workload>) -> Option<MeanStep> {
        let Some(workload) = workload else {
            return self.per_step.clone();
        };
        let mean = self
            .workloads
            .iter()
            .find(|mean| mean.workload == *workload)?;
        Some(mean.per_step.clone())
    }
}

impl RunFigures {
    /// The figures of a trace, or of the job whose shown rank is `view`. `steps` are the steps of
    /// the busiest device of each rank.
    pub fn of_trace(
        input: String,
        view: &View,
        job: Option<&Ranks>,
        steps: &[StepRow],
        diagnostics: Vec<Diagnostic>,
    ) -> Self {
        let ranks = match job {
            Some(job) => job
                .results
                .iter()
                .map(|rank| RankFigures::of(&rank.summary))
                .collect(),
            None => vec![RankFigures {
                rank: view.trace.metadata.rank,
                per_step: step_average(view, steps).as_ref().map(MeanStep::from),
                workloads: workload_means(steps.iter()),
            }],
        };
        Self {
            input,
            path: view.origin.name.clone(),
            device: view.device().map(|device| device.id.clone()),
            timed_on: timed_on(view).to_owned(),
            world_size: view.trace.metadata.world_size,
            replicas: job.map_or(Some(1), Ranks::replicas),
            definitions: DEFINITIONS,
            selection: view.selection.part_in_words(),
            peak_memory_bytes: job.map_or_else(|| recorded_peak(view), Ranks::peak_memory_bytes),
            ranks,
            diagnostics,
        }
    }

    /// The headline figures over all steps, or over an engine's iterations of one workload.
    pub(super) fn metrics(&self, workload: Option<&Workload>) -> Metrics {
        let ranks: Vec<Option<MeanStep>> = self
            .ranks
            .iter()
            .map(|rank| rank.mean_step(workload))
            .collect();
        let mean = MeanStep::of_job(&ranks, self.replicas);
        Metrics {
            path: self.path.clone(),
            device: self.device.clone(),
            steps: mean.steps,
            span_us: mean.span_us,
            busy_us: mean.busy_us,
            exposed_comm_us: mean.exposed_comm_us,
            idle_us: mean.idle_us,
            mfu: mean.mfu,
            tokens_per_s: mean.tokens_per_s,
            peak_memory_bytes: self.peak_memory_bytes,
            is_lower_bound: mean.is_lower_bound,
            is_upper_bound: mean.is_upper_bound,
            replicas: self.replicas,
            each_step: Vec::new(),
        }
    }

    /// Whether the times are those of GPU kernels, as opposed to operators on the CPU.
    pub(super) fn is_timed_on_gpu(&self) -> bool {
        self.timed_on == "gpu"
    }

    /// The first diagnostic that has one of these codes.
    pub(super) fn diagnostic(&self, codes: &[Code]) -> Option<&Diagnostic> {
        self.diagnostics
            .iter()
            .find(|diagnostic| codes.iter().any(|&code| diagnostic.code == code))
    }
}
