//! Everything on the first screen.

pub(crate) mod archive;
pub(crate) mod cold_start;
pub(crate) mod diagnostics;
pub(crate) mod mix;
pub(crate) mod tokens;
pub(crate) mod verdict;

use super::diff::metrics::DEFINITIONS;
use super::ops::{Group, Layers, ops, row};
use super::predict::path::Causes;
use super::steps::kinds::{StepKind, step_kinds};
use super::steps::mean_step::{WorkloadMean, workload_means};
use super::steps::step_average;
use super::{
    Finding, GroupBy, Network, OpRow, RankSummary, StepAverage, StepRow, Straggler, Tally,
    Timeline, Verdict,
};
use crate::advice::{findings, rank_by_likely_saving};
use crate::analysis::summary::diagnostics::diagnostics;
use crate::analysis::summary::verdict::verdict;
use crate::cost::Convention;
use crate::device::{Device, Unit};
use crate::diagnostic::Diagnostic;
use crate::parallel::Merge;
use crate::run::dependencies::Graph;
use crate::run::{Bucket, ProcessorId, View};
use crate::trace::{FastIndexMap, GpuKind};
use crate::units::{micros, ratio};
use serde::Serialize;
use std::collections::BTreeMap;

const TOP_ROWS: usize = 10;

/// The verdict, the fixes, and how far to trust them.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Summary {
    /// The input's path.
    pub path: String,
    /// From the trace's own metadata.
    pub rank: Option<u64>,
    /// From the trace's own metadata.
    pub world_size: Option<u64>,
    /// `gpu`, or `cpu` for a trace without GPU events.
    pub timed_on: &'static str,
    /// How FLOPs are counted.
    pub convention: Convention,
    /// That of the busiest GPU; `None` when unknown.
    pub device: Option<Device>,
    /// Over all GPUs and ranks.
    pub totals: Totals,
    /// Over all GPUs and ranks.
    pub coverage: Coverage,
    /// That of the busiest GPU.
    pub timeline: Timeline,
    /// `None` when no work lies in any step.
    pub per_step: Option<StepAverage>,
    /// What bounds the busiest GPU.
    pub verdict: Verdict,
    /// Largest likely saving first.
    pub findings: Vec<Finding>,
    /// The longest operators by shape, and kernels that have no operator.
    pub top_ops: Vec<OpRow>,
    /// The operators with the most unmodeled time.
    pub unmodeled_ops: Vec<OpRow>,
    /// Warnings first.
    pub diagnostics: Vec<Diagnostic>,
    /// Each GPU with recorded work.
    pub gpus: Vec<Gpu>,
    /// On the busiest GPU: time that spans leave out, since it was not idle but the trace shows no work.
    pub unrecorded_us: f64,
    /// For a job; the timeline, verdict and operators are then those of `rank`.
    pub ranks: Vec<RankSummary>,
    /// How many batches are worked on at once: a job's data-parallel replicas, or 1 for a single trace. `None` if the
    /// traces do not tell.
    pub replicas: Option<u64>,
    /// Which definitions of spans and steps the figures follow.
    pub definitions: u32,
    /// How many layers a pass of the model has; `None` unless it is one even stack of them.
    pub layers: Option<u64>,
    /// The model whose configuration gives costs.
    pub model: Option<String>,
    /// The commonest first.
    pub step_kinds: Vec<StepKind>,
    /// `None` without collectives.
    pub network: Option<Network>,
    /// For a job in which one rank, or one link, holds the others up.
    pub straggler: Option<Straggler>,
    /// Of the allocator's events, where they were recorded; for a job, the highest rank's.
    pub peak_memory_bytes: Option<u64>,
    /// For an engine: the mean iteration of each kind and size, so that `diff` can compare like with like.
    pub(crate) workloads: Vec<WorkloadMean>,
    /// With a model's configuration: its median layers.
    #[serde(skip)]
    pub(crate) layer_rows: Vec<OpRow>,
    /// The unit that does most of the products.
    #[serde(skip)]
    pub(crate) main_unit: Option<Unit>,
    /// Those of the busiest GPU's steps, if the trace numbers them.
    #[serde(skip)]
    pub(crate) step_numbers: Vec<u64>,
}

impl Summary {
    /// For a job, the longest rank's.
    pub(crate) fn span_us(&self) -> f64 {
        self.ranks
            .iter()
            .map(|rank| rank.timeline.span_us)
            .fold(self.timeline.span_us, f64::max)
    }
}

/// Sums over the trace, or the chosen steps.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Totals {
    /// Kernel events, those launched before recording began included.
    pub kernels: u64,
    /// Their durations, summed.
    pub kernel_time_us: f64,
    /// The same with copies and memsets.
    pub gpu_time_us: f64,
    /// Of the modeled operators; `None` when no shapes were recorded.
    pub flops: Option<u64>,
    /// The part of those in matrix, convolution, attention and recurrent products.
    pub matmul_flops: Option<u64>,
    /// The least traffic of the modeled operators.
    pub bytes: Option<u64>,
}

/// The first five add up to the GPU time or, without any, to the time of the CPU's work.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Coverage {
    /// Operators with a cost.
    pub modeled_us: f64,
    /// Collectives.
    pub communication_us: f64,
    /// Copies between host and device, or between devices.
    pub transfer_us: f64,
    /// Work without a cost.
    pub unmodeled_us: f64,
    /// Work launched before recording began, which every other figure leaves out.
    pub before_recording_us: f64,
    /// The part of the modeled time whose cost rests on an assumption.
    pub inferred_us: f64,
    /// Modeled over modeled and unmodeled.
    pub modeled_fraction: Option<f64>,
}

impl Coverage {
    /// Of the operators' time, where it is worth a word.
    pub(crate) fn assumed_share(&self) -> Option<f64> {
        ratio(self.inferred_us, self.modeled_us + self.unmodeled_us).filter(|&share| share >= 0.005)
    }
}

/// One GPU of a trace.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Gpu {
    /// Its number in the trace.
    pub gpu: i32,
    /// `None` when unknown.
    pub device: Option<Device>,
    /// How its time divides.
    pub timeline: Timeline,
}

/// What other questions need too, and so is made once.
pub(crate) struct Groundwork<'a> {
    /// Of the rank, or of its whole job.
    pub graph: &'a Graph,
    /// Condensed.
    pub by_shape: &'a [OpRow],
    pub steps: &'a [StepRow],
}

/// The verdict, the fixes, and how far to trust them.
pub(crate) fn summary(view: &View, network: Option<Network>, groundwork: Groundwork) -> Summary {
    let (
        view,
        Groundwork {
            graph,
            by_shape,
            steps,
        },
    ) = (view, groundwork);
    let main = view.processor(view.main_processor());
    let timeline = main.timeline().unwrap_or_default();
    let (mut findings, (causes, layers)) = rayon::join(
        || findings(view, steps, network.as_ref()),
        || (Causes::of(&graph.as_recorded()), Layers::of(view, steps)),
    );
    rank_by_likely_saving(graph, view, &mut findings);
    let main_steps = || steps.iter().filter(|row| row.gpu == main.gpu);
    let all = Tally::sum(by_shape.iter().map(|row| &row.group.tally));
    let coverage = coverage(view, &all);
    let diagnostics = diagnostics(view, by_shape, &coverage);
    let verdict = verdict(view, timeline, by_shape, &findings, causes);
    let unmodeled_ops = most_unmodeled(view, by_shape);
    let main_unit = main_unit(by_shape);
    let by_kernel = if by_shape.is_empty() {
        ops(view, GroupBy::Kernel)
    } else {
        Vec::new()
    };
    let top_ops = by_shape
        .iter()
        .chain(&by_kernel)
        .take(TOP_ROWS)
        .cloned()
        .collect();
    let gpus = view.processors().iter().filter_map(|processor| {
        Some(Gpu {
            gpu: processor.gpu?,
            device: processor.device.clone().ok(),
            timeline: processor.timeline()?,
        })
    });
    Summary {
        path: view.origin.name.clone(),
        rank: view.trace.metadata.rank,
        world_size: view.trace.metadata.world_size,
        timed_on: timed_on(view),
        convention: view.costs.convention,
        device: view.device().cloned(),
        totals: totals(view, &all),
        coverage,
        timeline,
        per_step: step_average(view, steps),
        verdict,
        findings,
        top_ops,
        unmodeled_ops,
        diagnostics,
        gpus: gpus.collect(),
        unrecorded_us: micros(
            main.window
                .map_or(0, |window| main.holes.unrecorded.within(window)),
        ),
        ranks: Vec::new(),
        replicas: Some(1),
        definitions: DEFINITIONS,
        layers: layers.as_ref().and_then(Layers::count),
        model: view.fit.model_name.clone(),
        step_kinds: step_kinds(main_steps()),
        layer_rows: layers
            .filter(|_| view.fit.model_name.is_some())
            .map(|it| it.rows(view))
            .unwrap_or_default(),
        network,
        straggler: None,
        peak_memory_bytes: super::memory::recorded_peak(view),
        workloads: workload_means(main_steps()),
        main_unit,
        step_numbers: main_steps().filter_map(|row| row.step).collect(),
    }
}

pub(super) fn timed_on(view: &View) -> &'static str {
    if view.on_gpu() { "gpu" } else { "cpu" }
}

fn most_unmodeled(view: &View, by_shape: &[OpRow]) -> Vec<OpRow> {
    let mut groups: FastIndexMap<(ProcessorId, &str), Group> = FastIndexMap::default();
    for (row, call) in by_shape
        .iter()
        .filter_map(|row| Some((row, row.group.longest(view)?)))
    {
        groups
            .entry((call.processor, &row.name))
            .or_default()
            .merge(row.group.clone());
    }
    let total = view.call_time();
    let rows = groups
        .into_iter()
        .map(|((processor, name), group): (_, Group)| {
            let price = group
                .longest(view)
                .map(|call| view.price(call.price))
                .filter(|price| price.is_kernel);
            let label = price.map(|price| view.kernel_title(price.name).to_owned());
            OpRow {
                label,
                ..row(view, name.to_owned(), processor, group, total)
            }
        });
    let mut rows: Vec<OpRow> = rows.filter(|row| row.unmodeled_us > 0.0).collect();
    rows.sort_by(|a, b| {
        b.unmodeled_us
            .total_cmp(&a.unmodeled_us)
            .then_with(|| a.table_order(b))
    });
    rows.truncate(TOP_ROWS);
    rows
}

pub(super) fn totals(view: &View, all: &Tally) -> Totals {
    let gpu = &view.trace.events.gpu;
    let (gpu_time, (kernels, kernel_time)) = gpu.ids().sum(|id| {
        let time = gpu.get(id).span.length();
        let is_kernel = gpu.get(id).kind == GpuKind::Kernel;
        (view.work(id).bucket != Bucket::Excluded)
            .then_some((time, if is_kernel { (1, time) } else { (0, 0) }))
    });
    // Shapes and no work at all is a true zero. Work of which none is modeled is unknown.
    let nothing_ran = view.trace.has_shapes() && all.calls == 0;
    let is_open = all.matmul_flops().is_none();
    let or_zero = |sum: Option<u64>| {
        sum.or(nothing_ran.then_some(0))
            .filter(|&sum| sum > 0 || nothing_ran || !is_open)
    };
    Totals {
        kernels,
        kernel_time_us: micros(kernel_time),
        gpu_time_us: micros(gpu_time),
        flops: or_zero(all.flops()),
        matmul_flops: or_zero(all.matmul_flops()),
        bytes: or_zero(all.bytes()),
    }
}

pub(super) fn coverage(view: &View, all: &Tally) -> Coverage {
    let time = |bucket: Bucket| micros(view.time_in(bucket));
    Coverage {
        modeled_us: time(Bucket::Modeled),
        communication_us: time(Bucket::Communication),
        transfer_us: time(Bucket::Transfer),
        unmodeled_us: time(Bucket::Unmodeled),
        before_recording_us: time(Bucket::BeforeRecording),
        inferred_us: micros(all.inferred_time),
        modeled_fraction: ratio(
            time(Bucket::Modeled),
            time(Bucket::Modeled) + time(Bucket::Unmodeled),
        ),
    }
}

fn main_unit(by_shape: &[OpRow]) -> Option<Unit> {
    let mut times: BTreeMap<Unit, i64> = BTreeMap::new();
    for row in by_shape.iter().filter(|row| row.matmul_flops > Some(0)) {
        *times.entry(row.unit?).or_default() += row.group.tally.time;
    }
    times
        .into_iter()
        .max_by_key(|&(_, time)| time)
        .map(|(unit, _)| unit)
}
