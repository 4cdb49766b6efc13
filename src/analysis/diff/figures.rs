//! What a comparison knows of a run apart from its operators and single steps.
//!
//! A trace and the summary saved from it give equal [`RunFigures`], so a gate can keep a small JSON
//! file as its baseline. This file reads them from a trace, and `saved.rs` from a summary.

use super::metrics::{DEFINITIONS, Metrics};
use super::warm::WarmFigures;
use crate::analysis::job::Ranks;
use crate::analysis::memory::recorded_peak;
use crate::analysis::steps::mean_step::{MeanStep, Workload, WorkloadMean, workload_means};
use crate::analysis::steps::step_average;
use crate::analysis::summary::timed_on;
use crate::analysis::{RankSummary, StepAverage, StepRow};
use crate::diagnostic::{Code, Diagnostic};
use crate::run::View;
use serde::{Deserialize, Serialize};

/// A run's mean steps, and the facts that decide whether they compare with another run's.
#[derive(Clone)]
pub(crate) struct RunFigures {
    /// What the run is called in titles and tables.
    pub name: String,
    /// The file or folder that the user named.
    pub input: String,
    /// The file of the rank that is shown, or the saved summary.
    pub(super) path: String,
    pub(super) device: Option<String>,
    /// The name that the trace gives its GPU, which an unknown device has too.
    pub(super) recorded_device: Option<String>,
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
    /// The steps before this one are left out. It is `None` if all steps are compared.
    pub(super) first_warm_step: Option<u64>,
    /// The ranks that were read. A trace that stands alone is one rank.
    pub(super) ranks: Vec<RankFigures>,
    pub(super) diagnostics: Vec<Diagnostic>,
}

/// One rank's mean steps. The fields are named as in a summary, from which they can be read.
#[derive(Clone, Debug, Serialize, Deserialize)]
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

    /// The figures of some steps of one rank, or `None` if there are no steps.
    pub fn of_steps(steps: &[&StepRow]) -> Option<Self> {
        Some(Self {
            rank: steps.first()?.rank,
            per_step: StepAverage::of(steps).as_ref().map(MeanStep::from),
            workloads: workload_means(steps.iter().copied()),
        })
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
        name: String,
        input: String,
        view: &View,
        job: Option<&Ranks>,
        steps: &[StepRow],
        diagnostics: Vec<Diagnostic>,
    ) -> Self {
        let ranks: Vec<RankFigures> = match job {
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
        let warm = WarmFigures::of(view, steps, ranks.len());
        let whole_run = Self {
            name,
            input,
            first_warm_step: None,
            path: view.origin.name.clone(),
            device: view.device().map(|device| device.id.clone()),
            recorded_device: recorded_device(view),
            timed_on: timed_on(view).to_owned(),
            world_size: view.trace.metadata.world_size,
            replicas: job.map_or(Some(1), Ranks::replicas),
            definitions: DEFINITIONS,
            selection: view.selection.part_in_words(),
            peak_memory_bytes: job.map_or_else(|| recorded_peak(view), Ranks::peak_memory_bytes),
            ranks,
            diagnostics,
        };
        whole_run.narrowed_to(warm)
    }

    /// Keeps only the warm steps, if the run has others.
    pub(super) fn narrowed_to(mut self, warm: Option<WarmFigures>) -> Self {
        let Some(warm) = warm else {
            return self;
        };
        self.first_warm_step = Some(warm.first_step);
        self.ranks = warm.ranks;
        if self.diagnostic(&[Code::ColdStart]).is_some() {
            self.diagnostics
                .retain(|found| found.code != Code::ColdStart && found.code != Code::Compiling);
        }
        let message = format!(
            "the steps before step {} are not warm, and are left out",
            warm.first_step
        );
        self.diagnostics
            .push(Diagnostic::note(Code::ColdStart, 1, message));
        self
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
            name: self.name.clone(),
            input: self.input.clone(),
            path: self.path.clone(),
            ranks: self.ranks.len(),
            first_warm_step: self.first_warm_step,
            device: self.device.clone(),
            steps: mean.steps,
            span_us: mean.span_us,
            busy_us: mean.busy_us,
            exposed_comm_us: mean.exposed_comm_us,
            exposed_transfer_us: mean.exposed_transfer_us,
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

    /// The names of both runs' devices, if they are known to differ.
    pub(super) fn differing_devices<'a>(&'a self, other: &'a Self) -> Option<(&'a str, &'a str)> {
        // The recorded names come first, because the user may have named one device for both runs.
        let (ours, theirs) = if self.is_timed_on_gpu() != other.is_timed_on_gpu() {
            (&self.timed_on, &other.timed_on)
        } else if let (Some(ours), Some(theirs)) = (&self.recorded_device, &other.recorded_device) {
            (ours, theirs)
        } else {
            (self.device.as_ref()?, other.device.as_ref()?)
        };
        (ours != theirs).then_some((ours, theirs))
    }

    /// The first diagnostic that has one of these codes.
    pub(super) fn diagnostic(&self, codes: &[Code]) -> Option<&Diagnostic> {
        self.diagnostics
            .iter()
            .find(|diagnostic| codes.iter().any(|&code| diagnostic.code == code))
    }
}

fn recorded_device(view: &View) -> Option<String> {
    let gpu = view.processor(view.main_processor()).gpu?;
    let name = &view.trace.metadata.properties_of(gpu)?.name;
    (!name.is_empty()).then(|| name.clone())
}
