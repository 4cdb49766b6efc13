//! What a comparison knows of a run apart from its operators. A trace and its saved summary give the same.

use crate::analysis::diff::metrics::{DEFINITIONS, Metrics};
use crate::analysis::job::Ranks;
use crate::analysis::memory::recorded_peak;
use crate::analysis::steps::mean_step::{MeanStep, Workload, WorkloadMean, workload_means};
use crate::analysis::steps::step_average;
use crate::analysis::summary::timed_on;
use crate::analysis::{RankSummary, StepRow};
use crate::diagnostic::{Code, Diagnostic};
use crate::run::View;
use serde::Deserialize;

#[derive(Clone)]
pub(crate) struct RunFigures {
    /// The file or folder that the user named.
    pub(super) input: String,
    /// That of the rank that is shown, or of the saved summary.
    pub(super) path: String,
    pub(super) device: Option<String>,
    pub(super) timed_on: String,
    pub(super) world_size: Option<u64>,
    /// `None` leaves the tokens per second unknown.
    pub(super) replicas: Option<u64>,
    pub(super) definitions: u32,
    pub(super) peak_memory_bytes: Option<u64>,
    /// A trace that stands alone is one rank.
    pub(super) ranks: Vec<RankFigures>,
    pub(super) diagnostics: Vec<Diagnostic>,
}

/// The fields have the names that they have in a summary.
#[derive(Clone, Deserialize)]
pub(super) struct RankFigures {
    pub rank: Option<u64>,
    /// It may be null, but an entry without the field is no rank.
    #[serde(deserialize_with = "Option::deserialize")]
    pub per_step: Option<MeanStep>,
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

    /// Over all steps, or over the iterations of one workload.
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
    /// `steps` are those of the busiest device of each rank.
    pub fn of_trace(
        input: String,
        view: &View,
        job: Option<&Ranks>,
        steps: &[StepRow],
        diagnostics: Vec<Diagnostic>,
    ) -> Self {
        let ranks = match job {
            Some(job) => job
                .digests
                .iter()
                .map(|digest| RankFigures::of(&digest.summary))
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
            replicas: self.replicas,
            each_step: Vec::new(),
        }
    }

    /// The first diagnostic that has one of these codes.
    pub(super) fn diagnostic(&self, codes: &[Code]) -> Option<&Diagnostic> {
        self.diagnostics
            .iter()
            .find(|found| codes.iter().any(|&code| found.code == code))
    }
}
