//! Everything on the first screen.

use super::group::Group;
use super::model::{Bucket, ProcessorId};
use super::{Analysis, Finding, GroupBy, OpRow, StepAverage, Tally, Timeline, Verdict};
use crate::cost::Convention;
use crate::device::{Device, Unit};
use crate::diagnostic::Diagnostic;
use crate::parallel::Merge;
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
    /// Over all GPUs.
    pub totals: Totals,
    /// Over all GPUs.
    pub coverage: Coverage,
    /// That of the busiest GPU.
    pub timeline: Timeline,
    /// `None` when no work lies in any step.
    pub per_step: Option<StepAverage>,
    /// What bounds the busiest GPU.
    pub verdict: Verdict,
    /// Largest saving first.
    pub findings: Vec<Finding>,
    /// The longest operators by shape; for a trace without shapes, its longest kernels.
    pub top_ops: Vec<OpRow>,
    /// The operators with the most unmodeled time.
    pub unmodeled_ops: Vec<OpRow>,
    /// Warnings first.
    pub diagnostics: Vec<Diagnostic>,
    /// Each GPU with recorded work.
    pub gpus: Vec<Gpu>,
    /// The unit that does most of the products.
    #[serde(skip)]
    pub(crate) main_unit: Option<Unit>,
    /// Those of the steps with work, if the trace numbers them.
    #[serde(skip)]
    pub(crate) step_numbers: Vec<u64>,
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

impl Analysis {
    /// The verdict, the fixes, and how far to trust them.
    pub fn summary(&self) -> Summary {
        self.in_pool(|| self.summarise())
    }

    fn summarise(&self) -> Summary {
        let model = &self.model;
        let timeline = model.processors[self.main_processor()].timeline().unwrap_or_default();
        let tables = || (self.ops(GroupBy::Shape), self.steps());
        let ((by_shape, steps), findings) = rayon::join(tables, || self.findings(timeline));
        let all = Tally::sum(by_shape.iter().map(|row| &row.group.tally));
        let coverage = self.coverage(&all);
        let diagnostics = self.diagnostics(&by_shape, &coverage);
        let verdict = self.verdict(timeline, &by_shape, &findings);
        let (unmodeled_ops, main_unit) = (self.most_unmodeled(&by_shape), main_unit(&by_shape));
        let mut top_ops = if all.bytes().is_some() { by_shape } else { self.ops(GroupBy::Kernel) };
        top_ops.truncate(TOP_ROWS);
        let gpus = model.processors.iter().filter_map(|processor| {
            Some(Gpu { gpu: processor.gpu?, device: processor.device.clone().ok(), timeline: processor.timeline()? })
        });
        Summary {
            path: self.source.name().to_owned(),
            rank: self.trace.metadata.rank,
            world_size: self.trace.metadata.world_size,
            timed_on: if model.on_gpu { "gpu" } else { "cpu" },
            convention: self.options.costs.convention,
            device: model.device().cloned(),
            totals: self.totals(&all),
            coverage,
            timeline,
            per_step: self.step_average(&steps),
            verdict,
            findings,
            top_ops,
            unmodeled_ops,
            diagnostics,
            gpus: gpus.collect(),
            main_unit,
            step_numbers: steps.iter().filter_map(|row| row.step).collect(),
        }
    }

    fn most_unmodeled(&self, by_shape: &[OpRow]) -> Vec<OpRow> {
        let mut groups: FastIndexMap<(ProcessorId, &str), Group> = FastIndexMap::default();
        for (row, call) in by_shape.iter().filter_map(|row| Some((row, row.group.longest(self)?))) {
            groups.entry((call.processor, &row.name)).or_default().merge(row.group.clone());
        }
        let total = self.model.call_time();
        let rows =
            groups.into_iter().map(|((processor, name), group)| self.row(name.to_owned(), processor, group, total));
        let mut rows: Vec<OpRow> = rows.filter(|row| row.unmodeled_us > 0.0).collect();
        rows.sort_by(|a, b| b.unmodeled_us.total_cmp(&a.unmodeled_us).then_with(|| a.table_order(b)));
        rows.truncate(TOP_ROWS);
        rows
    }

    fn totals(&self, all: &Tally) -> Totals {
        let gpu = &self.trace.events.gpu;
        let (gpu_time, (kernels, kernel_time)) = gpu.ids().sum(|id| {
            let (time, is_kernel) = (gpu.get(id).span.length(), gpu.get(id).kind == GpuKind::Kernel);
            (self.model.work.get(id).bucket != Bucket::Excluded)
                .then_some((time, if is_kernel { (1, time) } else { (0, 0) }))
        });
        // Shapes and no work at all is a true zero. Work of which none is modeled is unknown.
        let nothing_ran = self.trace.has_shapes() && all.calls == 0;
        let is_open = all.matmul_flops().is_none();
        let or_zero =
            |sum: Option<u64>| sum.or(nothing_ran.then_some(0)).filter(|&sum| sum > 0 || nothing_ran || !is_open);
        Totals {
            kernels,
            kernel_time_us: micros(kernel_time),
            gpu_time_us: micros(gpu_time),
            flops: or_zero(all.flops()),
            matmul_flops: or_zero(all.matmul_flops()),
            bytes: or_zero(all.bytes()),
        }
    }

    fn coverage(&self, all: &Tally) -> Coverage {
        let time = |bucket: Bucket| micros(self.model.time_in(bucket));
        Coverage {
            modeled_us: time(Bucket::Modeled),
            communication_us: time(Bucket::Communication),
            transfer_us: time(Bucket::Transfer),
            unmodeled_us: time(Bucket::Unmodeled),
            before_recording_us: time(Bucket::BeforeRecording),
            inferred_us: micros(all.inferred_time),
            modeled_fraction: ratio(time(Bucket::Modeled), time(Bucket::Modeled) + time(Bucket::Unmodeled)),
        }
    }
}

fn main_unit(by_shape: &[OpRow]) -> Option<Unit> {
    let mut times: BTreeMap<Unit, i64> = BTreeMap::new();
    for row in by_shape.iter().filter(|row| row.matmul_flops > Some(0)) {
        *times.entry(row.unit?).or_default() += row.group.tally.time;
    }
    times.into_iter().max_by_key(|&(_, time)| time).map(|(unit, _)| unit)
}
