//! Everything on the first screen: the verdict, the fixes, and how far to trust them.
//!
//! This file defines the [`Summary`] and puts one rank's together. `verdict` judges what limits the
//! run, `mix` divides its computing by kind of work, and `operators` picks from the operator table.
//! `job` extends one rank's summary to its whole job, and `archive` reduces a summary to one row.

#[cfg(feature = "charts")]
pub(crate) mod archive;
mod job;
#[cfg(feature = "charts")]
pub(crate) mod job_row;
pub(crate) mod mix;
mod operators;
pub(crate) mod slow_step;
pub(crate) mod verdict;
pub(crate) mod warm;

use super::diagnostics::summary_diagnostics;
use super::diff::WarmFigures;
use super::diff::metrics::DEFINITIONS;
use super::host::HostOutline;
use super::memory::recorded_peak;
use super::ops::Layers;
use super::predict::path::Causes;
use super::steps::kinds::{StepKind, step_kinds};
use super::steps::mean_step::{WorkloadMean, workload_means};
use super::steps::step_average;
use super::{
    Coverage, Finding, Network, OpRow, RankSummary, StepAverage, StepRow, Straggler, Tally,
    Timeline, Totals,
};
use crate::advice::{PlannedChange, rank_and_plan};
use crate::cost::Convention;
use crate::device::{Device, Unit};
use crate::diagnostic::Diagnostic;
use crate::parallel;
use crate::run::View;
use crate::run::dependencies::Graph;
use crate::units::micros;
use serde::Serialize;
use slow_step::SlowStep;
use verdict::{Limit, Verdict, verdict};
use warm::WarmSteps;

/// The verdict, the fixes, and how far to trust them.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Summary {
    /// The path of the trace.
    pub path: String,
    /// The rank that recorded the trace, as its metadata gives it.
    pub rank: Option<u64>,
    /// The number of ranks in the job, as the trace's metadata gives it.
    pub world_size: Option<u64>,
    /// Where the work was timed: `gpu`, or `cpu` for a trace without GPU events.
    pub timed_on: &'static str,
    /// How FLOPs are counted.
    pub convention: Convention,
    /// The model and peaks of the busiest GPU, or `None` if the device is unknown.
    pub device: Option<Device>,
    /// Kernels, time, FLOPs and bytes, summed over all GPUs and ranks.
    pub totals: Totals,
    /// How much of the time has a known cost, summed over all GPUs and ranks.
    pub coverage: Coverage,
    /// How the busiest GPU's time divides.
    pub timeline: Timeline,
    /// The mean step of the busiest GPU, or `None` if no work lies in any step.
    pub per_step: Option<StepAverage>,
    /// What limits the busiest GPU.
    pub verdict: Verdict,
    /// What could be made faster, and how. The largest likely saving comes first. A finding without
    /// a prediction is ranked by half of what its bound would gain.
    pub findings: Vec<Finding>,
    /// The changes to make, in order. After a cold start, it describes the warm steps.
    pub plan: Vec<PlannedChange>,
    /// The time of the step that the plan starts from, in microseconds: without any cold start, and
    /// without what is known to be the profiler's. It is `None` without a plan.
    pub step_before_plan_us: Option<f64>,
    /// The ten longest rows of the operator table by shape, which also lists kernels that have no
    /// operator.
    pub top_ops: Vec<OpRow>,
    /// The ten operators with the most time whose cost is unknown.
    pub unmodeled_ops: Vec<OpRow>,
    /// What was repaired, assumed or left out. Warnings come before notes.
    pub diagnostics: Vec<Diagnostic>,
    /// Each GPU that has recorded work.
    pub gpus: Vec<Gpu>,
    /// The time in which the busiest GPU was not idle although the trace shows no work, in
    /// microseconds. Spans leave this time out.
    pub unrecorded_us: f64,
    /// Each rank of a job; the list is empty for a single trace. In the summary of a job, the
    /// timeline, verdict and operators are those of the rank that `rank` names.
    pub ranks: Vec<RankSummary>,
    /// The number of batches that are worked on at once: a job's data-parallel replicas, or 1 for
    /// a single trace. It is `None` if the traces do not tell.
    pub replicas: Option<u64>,
    /// The version of the definitions of spans and steps that the figures follow.
    pub definitions: u32,
    /// The number of layers in one pass through the model. It is `None` unless the layers form one
    /// even stack.
    pub layers: Option<u64>,
    /// The name of the model whose configuration gives the costs, if one was used.
    pub model: Option<String>,
    /// Figures for each kind of step. The commonest kind comes first.
    pub step_kinds: Vec<StepKind>,
    /// What the collectives say about the network, or `None` if there are none.
    pub network: Option<Network>,
    /// The rank, or the link, that holds the other ranks of a job up, if there is one.
    pub straggler: Option<Straggler>,
    /// The peak of allocated memory in bytes, if the allocator's events were recorded. For a job,
    /// it is the highest peak of any rank.
    pub peak_memory_bytes: Option<u64>,
    /// The time of a step without the profiler, in microseconds, if rooftrace's recorder measured it
    /// in the warm-up.
    pub unprofiled_step_us: Option<f64>,
    /// The selected module, range, phase, stream and time window in words, or `None` for whole steps.
    /// The plan's times are then still those of whole steps.
    pub selection: Option<String>,
    /// Whether a time window is selected, which may cut steps anywhere.
    #[serde(skip)]
    pub(crate) has_time_window: bool,
    /// Where the host's time goes, if the host is the limit.
    #[serde(skip)]
    pub(crate) host: Option<HostOutline>,
    /// The span that the plan starts from.
    #[serde(skip)]
    pub(crate) span_before_plan_us: f64,
    /// The summary of the warm steps alone, which the first screen shows after a cold start.
    #[serde(skip)]
    pub(crate) warm: Option<Box<WarmSteps>>,
    /// A serving engine's mean iteration of each kind and size, so that `diff` can compare like
    /// with like.
    pub(crate) workloads: Vec<WorkloadMean>,
    /// The mean warm step of each rank, which `diff` compares. It is `None` if all steps are warm.
    pub(crate) warm_steps: Option<WarmFigures>,
    /// The rows of the model's median layers. The list is empty without a model's configuration.
    #[serde(skip)]
    pub(crate) layer_rows: Vec<OpRow>,
    /// The arithmetic unit on which the matmuls spend most time.
    #[serde(skip)]
    pub(crate) main_matmul_unit: Option<Unit>,
    /// A step that takes far longer than the others, and so distorts the mean.
    #[serde(skip)]
    pub(crate) slow_step: Option<SlowStep>,
    /// The numbers of the busiest GPU's steps, if they have numbers.
    #[serde(skip)]
    pub(crate) step_numbers: Vec<u64>,
}

impl Summary {
    /// The span of the run, in microseconds. For a job, it is the longest span of any rank.
    pub(crate) fn span_us(&self) -> f64 {
        self.ranks
            .iter()
            .map(|rank| rank.timeline.span_us)
            .fold(self.timeline.span_us, f64::max)
    }

    /// The summary that a screen describes: that of the warm steps, if the run began cold.
    pub(crate) fn described(&self) -> &Self {
        match &self.warm {
            Some(warm) => &warm.summary,
            None => self,
        }
    }
}

/// One GPU of a trace.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Gpu {
    /// The GPU's number in the trace.
    pub gpu: i32,
    /// The GPU's model and peaks, or `None` if the device is unknown.
    pub device: Option<Device>,
    /// How the GPU's time divides.
    pub timeline: Timeline,
}

/// The costly results that a summary shares with other questions. The caller makes them once and
/// keeps them.
pub(crate) struct Groundwork<'a> {
    /// The graph of what waited for what, in the rank or in its whole job.
    pub graph: &'a Graph,
    /// The findings, which are not ranked yet.
    pub findings: Vec<Finding>,
    /// The operator table by shape, with small rows merged.
    pub by_shape: &'a [OpRow],
    /// The rank's steps, on all of its GPUs.
    pub steps: &'a [StepRow],
    /// Gives the view of a job's rank by its number. It is `None` for a single trace.
    pub view_of_rank: Option<&'a (dyn Fn(u64) -> Option<View> + Sync)>,
}

/// Makes the summary of one rank. For a job, `Ranks::complete` then adds the other ranks.
pub(crate) fn summary(view: &View, network: Option<Network>, groundwork: Groundwork) -> Summary {
    let Groundwork {
        graph,
        mut findings,
        by_shape,
        steps,
        view_of_rank,
    } = groundwork;
    let main_processor = view.processor(view.main_processor());
    let timeline = main_processor.timeline().unwrap_or_default();
    let unrecorded_time = match main_processor.window {
        Some(window) => main_processor.unrecorded_time.unrecorded.within(window),
        None => 0,
    };
    let main_steps = steps.iter().filter(|row| row.gpu == main_processor.gpu);
    let all_calls = Tally::sum(by_shape.iter().map(|row| &row.group.tally));

    // Simulations leave a thread free much of the time, so the rest is done beside them.
    let (plan, (causes, layers, diagnostics)) = parallel::join(
        || rank_and_plan(graph, view, &mut findings),
        || {
            (
                Causes::of_selection(graph),
                Layers::of(view, steps),
                summary_diagnostics(view, by_shape),
            )
        },
    );
    let mut host = None;
    // Python frames can also say where inside the loader the time goes.
    let is_loader_bound = matches!(causes.limit(view.on_gpu()), Some((Limit::DataLoading, _)));
    let has_frames = !view.trace.events.frames.is_empty();
    if causes.is_bound_by_overhead(view.on_gpu()) || (is_loader_bound && has_frames) {
        // In a job, the host to explain is the one that the others wait for.
        host = match (view_of_rank, graph.ranks[causes.main_host].number) {
            (Some(view_of_rank), Some(rank)) => {
                view_of_rank(rank).and_then(|view| HostOutline::of(&view, Some(rank)))
            }
            _ => HostOutline::of(view, None),
        };
    }
    let verdict = verdict(view, timeline, by_shape, &findings, causes, host.as_ref());
    let layer_rows = match &layers {
        Some(layers) if view.fit.model_name.is_some() => layers.rows(view),
        _ => Vec::new(),
    };

    Summary {
        path: view.origin.name.clone(),
        rank: view.trace.metadata.rank,
        world_size: view.trace.metadata.world_size,
        timed_on: timed_on(view),
        convention: view.costs.convention,
        device: view.device().cloned(),
        totals: Totals::of(view, &all_calls),
        coverage: Coverage::of(view, &all_calls),
        timeline,
        per_step: step_average(view, steps),
        verdict,
        findings,
        top_ops: operators::longest(view, by_shape),
        unmodeled_ops: operators::most_unmodeled(view, by_shape),
        diagnostics,
        gpus: gpus_with_work(view),
        unrecorded_us: micros(unrecorded_time),
        ranks: Vec::new(),
        replicas: Some(1),
        definitions: DEFINITIONS,
        layers: layers.as_ref().and_then(Layers::count),
        model: view.fit.model_name.clone(),
        step_kinds: step_kinds(main_steps.clone()),
        network,
        straggler: None,
        peak_memory_bytes: recorded_peak(view),
        unprofiled_step_us: view
            .trace
            .metadata
            .recording
            .unprofiled_step_ns()
            .map(|time| time / 1e3),
        selection: view.selection.part_in_words(),
        has_time_window: view.selection.time.is_some(),
        host,
        step_before_plan_us: (!plan.entries.is_empty()).then_some(plan.step_before_us),
        span_before_plan_us: plan.span_before_us,
        plan: plan.entries,
        warm: None,
        warm_steps: None,
        workloads: workload_means(main_steps.clone()),
        layer_rows,
        main_matmul_unit: operators::main_matmul_unit(view, by_shape),
        slow_step: SlowStep::among(main_steps.clone()),
        step_numbers: main_steps.filter_map(|row| row.step).collect(),
    }
}

/// The value of [`Summary::timed_on`].
pub(super) fn timed_on(view: &View) -> &'static str {
    if view.on_gpu() { "gpu" } else { "cpu" }
}

fn gpus_with_work(view: &View) -> Vec<Gpu> {
    let mut gpus = Vec::new();
    for processor in view.processors().iter() {
        if let Some(gpu) = processor.gpu
            && let Some(timeline) = processor.timeline()
        {
            gpus.push(Gpu {
                gpu,
                // The `unknown_device` diagnostic tells the user why a device is not known.
                device: processor.device.clone().ok(),
                timeline,
            });
        }
    }
    gpus
}
