//! Time, FLOPs and utilisation for each step.

pub(crate) mod kinds;
pub(crate) mod mean_step;
pub(crate) mod phases;

use super::{Tally, Timeline};
use crate::analysis::steps::kinds::{Description, describe_steps};
use crate::link::{AutogradPass, StepId};
use crate::parallel::Merge;
use crate::run::{ProcessorId, View};
use crate::table::table_row;
use crate::trace::FastIndexMap;
use crate::units::{median, micros, ratio};
use serde::Serialize;

table_row! {
    /// The work launched in one profiler step, on one device.
    #[derive(Clone, Debug, Serialize)]
    #[non_exhaustive]
    pub struct StepRow {
        /// The profiler's number, or a count from 1 for inferred steps; `None` where no steps were found.
        pub step: Option<u64>,
        /// The GPU's number in the trace.
        pub gpu: Option<i32>,
        /// From the end of the previous step's last work to the end of this step's.
        #[serde(flatten)]
        pub timeline: Timeline,
        /// The time of operators without a cost.
        pub unmodeled_us: f64,
        /// The time of operators that activation checkpointing ran again.
        pub recompute_us: f64,
        /// All FLOPs.
        pub flops: Option<u64>,
        /// The FLOPs of products, recomputation included.
        pub matmul_flops: Option<u64>,
        /// The part of those that is recomputation.
        pub recompute_matmul_flops: Option<u64>,
        /// The time that the products, less recomputation, need at their dtype's peak, over the span.
        pub mfu: Option<f64>,
        /// The same with recomputation.
        pub hfu: Option<f64>,
        /// Over 5% of operator time has no cost, or records were lost, so the true FLOPs, MFU, HFU and MBU may be higher.
        pub is_lower_bound: bool,
        /// The span is far from that of the other steps.
        pub is_outlier: bool,
        /// Time that the span leaves out, since the GPU was not idle but the trace shows no work.
        pub unrecorded_us: f64,
        /// Some of its work is missing from the trace.
        pub has_lost_records: bool,
        /// From the trace's own metadata.
        pub rank: Option<u64>,
        /// The trace marks no steps, and this one was found from what it runs.
        pub inferred: bool,
        /// An engine's `prefill`, `decode`, `mixed` or `draft`; or else a letter that steps share if they run the same
        /// operators.
        pub kind: String,
        /// In an engine's batch.
        pub requests: Option<u64>,
        /// Those that it runs through the model.
        pub tokens: Option<u64>,
        /// Over its span.
        pub tokens_per_s: Option<f64>,
        /// The least bytes that it moves, over its span and the device's bandwidth.
        pub mbu: Option<f64>,
        /// For an engine: the idle time between the previous iteration's last product and this one's first.
        pub bubble_us: Option<f64>,
        /// The time of its modeled work at the roof, if that is most of it.
        #[serde(skip)]
        pub(crate) floor_us: Option<f64>,
        #[serde(skip)]
        pub(crate) id: StepId,
    }
}

/// The mean step of the busiest device.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct StepAverage {
    /// How many steps have work.
    pub steps: usize,
    /// The mean of their timelines.
    #[serde(flatten)]
    pub timeline: Timeline,
    /// Over all of them.
    pub mfu: Option<f64>,
    /// Over all of them.
    pub hfu: Option<f64>,
    /// As in [`StepRow`], for any of them.
    pub is_lower_bound: bool,
    /// Over all of them. In the summary of a job, it is the whole job's; in its list of ranks, each rank's own.
    pub tokens_per_s: Option<f64>,
}

#[derive(Default)]
struct StepSums {
    all: Tally,
    recomputed: Tally,
    /// The nanoseconds that products need at peak, without and with recomputation.
    model_floor: f64,
    hardware_floor: f64,
    lacks_peak: bool,
}

impl Merge for StepSums {
    fn merge(&mut self, later: Self) {
        self.all.merge(later.all);
        self.recomputed.merge(later.recomputed);
        self.model_floor += later.model_floor;
        self.hardware_floor += later.hardware_floor;
        self.lacks_peak |= later.lacks_peak;
    }
}

/// One row for each step that has work, and each GPU.
pub(crate) fn steps(view: &View) -> Vec<StepRow> {
    let mut sums = step_sums(view);
    let mut rows = Vec::with_capacity(
        view.processors()
            .iter()
            .map(|processor| processor.steps.len())
            .sum(),
    );
    for (id, processor) in view
        .processors()
        .entries()
        .filter(|(_, processor)| processor.window.is_some())
    {
        let first = rows.len();
        let mut descriptions = describe_steps(view, id);
        for &(step, span) in &processor.steps {
            let sums = sums.swap_remove(&(id, Some(step))).unwrap_or_default();
            let unmodeled = sums.all.time - sums.all.modeled_time;
            let has_lost_records = view.lost.steps.contains(&Some(step));
            let matmul_flops = sums.all.matmul_flops();
            let is_known = matmul_flops.is_some()
                && !sums.lacks_peak
                && processor.device.is_ok()
                && view.times_are_work();
            let utilisation =
                |floor: f64| ratio(floor, processor.span_of(span) as f64).filter(|_| is_known);
            let Description {
                kind,
                requests,
                tokens,
                bubble_us,
            } = descriptions.remove(&step).unwrap_or_default();
            let device = processor
                .device
                .as_ref()
                .ok()
                .filter(|_| view.times_are_work() && unmodeled * 2 < sums.all.time);
            let memory_time = device
                .zip(sums.all.bytes())
                .map(|(device, bytes)| bytes as f64 / device.memory_gb_s);
            rows.push(StepRow {
                id: step,
                kind,
                requests,
                tokens,
                bubble_us,
                tokens_per_s: tokens
                    .and_then(|tokens| ratio(tokens as f64 * 1e9, processor.span_of(span) as f64)),
                mbu: memory_time.and_then(|time| ratio(time, processor.span_of(span) as f64)),
                floor_us: device.and(sums.all.floor).map(|floor| floor / 1e3),
                step: view.links.steps.all[step].number,
                gpu: processor.gpu,
                timeline: processor.timeline_of(span),
                unmodeled_us: micros(unmodeled),
                recompute_us: micros(sums.recomputed.time),
                flops: sums.all.flops().filter(|_| matmul_flops.is_some()),
                matmul_flops,
                recompute_matmul_flops: matmul_flops
                    .map(|_| sums.recomputed.matmul_flops().unwrap_or(0)),
                mfu: utilisation(sums.model_floor),
                hfu: utilisation(sums.hardware_floor),
                is_lower_bound: unmodeled > sums.all.time / 20 || has_lost_records,
                unrecorded_us: micros(processor.holes.unrecorded.within(span)),
                has_lost_records,
                rank: view.trace.metadata.rank,
                is_outlier: false,
                inferred: view.links.steps.evidence().is_some(),
            });
        }
        let mut alike: FastIndexMap<String, Vec<&mut StepRow>> = FastIndexMap::default();
        // An engine's prefills are no outliers among its decodes.
        for row in &mut rows[first..] {
            alike
                .entry(row.requests.map(|_| row.kind.clone()).unwrap_or_default())
                .or_default()
                .push(row);
        }
        alike.values_mut().for_each(|rows| mark_outliers(rows));
    }
    rows
}

/// Those of the busiest device.
pub(crate) fn main_steps(view: &View, mut rows: Vec<StepRow>) -> Vec<StepRow> {
    let gpu = view.processor(view.main_processor()).gpu;
    rows.retain(|row| row.gpu == gpu);
    rows
}

fn step_sums(view: &View) -> FastIndexMap<(ProcessorId, Option<StepId>), StepSums> {
    view.fold_calls(|sums: &mut FastIndexMap<_, StepSums>, _, call| {
        let step = sums.entry((call.processor, call.step)).or_default();
        let is_recomputed = view.phase(call) == AutogradPass::Recompute;
        step.all.add(view, call);
        if is_recomputed {
            step.recomputed.add(view, call);
        }
        if let Some(flops @ 1..) = view.cost(call).map(|cost| cost.matmul_flop_count()) {
            let floor = view.roof_of(call, flops, 0).map(|roof| roof.compute);
            step.lacks_peak |= floor.is_none();
            step.hardware_floor += floor.unwrap_or(0.0);
            step.model_floor += floor.filter(|_| !is_recomputed).unwrap_or(0.0);
        }
    })
}

/// A rate over several steps. One that ran no operator, only a copy for instance, adds time and no work.
pub(super) fn over_time<'a>(
    steps: impl Iterator<Item = &'a StepRow> + Clone,
    rate: fn(&StepRow) -> Option<f64>,
) -> Option<f64> {
    steps.clone().find_map(rate)?;
    let work = |step: &StepRow| {
        Some(
            rate(step).or((step.timeline.compute_us == 0.0).then_some(0.0))?
                * step.timeline.span_us,
        )
    };
    ratio(
        steps.clone().map(work).sum::<Option<f64>>()?,
        steps.map(|step| step.timeline.span_us).sum(),
    )
}

pub(super) fn step_average(view: &View, rows: &[StepRow]) -> Option<StepAverage> {
    let gpu = view.processor(view.busiest()?).gpu;
    let rows: Vec<&StepRow> = rows.iter().filter(|row| row.gpu == gpu).collect();
    StepAverage::of(&rows)
}

impl StepAverage {
    /// `None` without any step.
    pub(super) fn of(rows: &[&StepRow]) -> Option<Self> {
        if rows.is_empty() {
            return None;
        }
        let mean = |part: fn(&Timeline) -> f64| {
            rows.iter().map(|row| part(&row.timeline)).sum::<f64>() / rows.len() as f64
        };
        Some(Self {
            steps: rows.len(),
            timeline: Timeline {
                span_us: mean(|timeline| timeline.span_us),
                busy_us: mean(|timeline| timeline.busy_us),
                compute_us: mean(|timeline| timeline.compute_us),
                exposed_comm_us: mean(|timeline| timeline.exposed_comm_us),
                exposed_transfer_us: mean(|timeline| timeline.exposed_transfer_us),
                idle_us: mean(|timeline| timeline.idle_us),
            },
            mfu: over_time(rows.iter().copied(), |row| row.mfu),
            hfu: over_time(rows.iter().copied(), |row| row.hfu),
            tokens_per_s: over_time(rows.iter().copied(), |row| row.tokens_per_s),
            is_lower_bound: rows.iter().any(|row| row.is_lower_bound),
        })
    }
}

/// Over 20% from the median, and over five times the median deviation.
fn mark_outliers(rows: &mut [&mut StepRow]) {
    let Some(middle) =
        median(rows.iter().map(|row| row.timeline.span_us).collect()).filter(|_| rows.len() >= 3)
    else {
        return;
    };
    let deviation = |row: &StepRow| (row.timeline.span_us - middle).abs();
    let usual = median(rows.iter().map(|row| deviation(row)).collect()).unwrap_or(0.0);
    rows.iter_mut()
        .for_each(|row| row.is_outlier = deviation(row) > (0.2 * middle).max(5.0 * usual));
}
