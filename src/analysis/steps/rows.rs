//! The table of steps: one row for each step on each GPU.
//!
//! Work belongs to the step in which it was launched. The utilisation figures all compare a time at
//! the roof (the least time in which the hardware could do the work) with the step's span. For
//! example, take a step of 100 ms whose matmuls would need 50 ms at their dtypes' peaks, of which
//! 10 ms is recomputation, and whose bytes would need 30 ms at the memory's full bandwidth:
//!
//! ```text
//! HFU = 50 / 100        = 50%
//! MFU = (50 - 10) / 100 = 40%
//! MBU = 30 / 100        = 30%
//! ```

use super::compiled_recomputation::{self, Recomputation};
use super::description::{StepDescription, describe_steps};
use super::outliers::find_outliers;
use crate::analysis::{Tally, Timeline};
use crate::cost::Assumption;
use crate::link::{AutogradPass, StepId};
use crate::parallel::Merge;
use crate::run::{Call, Processor, ProcessorId, View};
use crate::table::table_row;
use crate::trace::{FastIndexMap, Span};
use crate::units::{micros, ratio};
use serde::Serialize;

/// A step's figures are marked as lower bounds when more than this percentage of its operators'
/// time has no cost.
const MAX_UNMODELED_PERCENT: i64 = 5;
/// They are also marked as bounds when more than this share of the matmuls' FLOPs is in doubt, and
/// can only be wrong in one direction.
const MAX_DOUBTFUL_FLOP_SHARE: f64 = 0.05;

table_row! {
    /// The work that was launched in one step, on one device.
    #[derive(Clone, Debug, Serialize)]
    #[non_exhaustive]
    pub struct StepRow {
        /// The profiler's number for the step, or a count from 1 for inferred steps. It is `None`
        /// if no steps were found, so that the whole trace is one step.
        pub step: Option<u64>,
        /// The GPU's number in the trace, or `None` for a trace that is timed on the CPU.
        pub gpu: Option<i32>,
        /// How the step's span divides. The span runs from the end of the previous step's last
        /// work to the end of this step's last work.
        #[serde(flatten)]
        pub timeline: Timeline,
        /// The time of operators whose cost is unknown, in microseconds.
        pub unmodeled_us: f64,
        /// The time of operators that activation checkpointing ran again, in microseconds.
        pub recompute_us: f64,
        /// The FLOPs of all modeled operators, or `None` if the matmuls' FLOPs are unknown.
        pub flops: Option<u64>,
        /// The FLOPs of matmuls, convolutions, attention and recurrent layers, with recomputation.
        pub matmul_flops: Option<u64>,
        /// The part of `matmul_flops` that is recomputation.
        pub recompute_matmul_flops: Option<u64>,
        /// Model FLOPs utilisation: the time that the matmuls need at their dtypes' peaks, without
        /// recomputation, as a fraction of the span.
        pub mfu: Option<f64>,
        /// Hardware FLOPs utilisation: like `mfu`, but recomputation counts too.
        pub hfu: Option<f64>,
        /// Whether the true FLOPs, MFU, HFU and MBU may be higher, because over 5% of the
        /// operators' time has no cost, records were lost, or the costs are the least possible.
        pub is_lower_bound: bool,
        /// Whether the step's span is far from the spans of the other steps.
        pub is_outlier: bool,
        /// The time in which the GPU was not idle although the trace shows no work, in
        /// microseconds. The span leaves this time out.
        pub unrecorded_us: f64,
        /// Whether some of the step's work is missing from the trace.
        pub has_lost_records: bool,
        /// The rank that recorded the step, as the trace's metadata gives it.
        pub rank: Option<u64>,
        /// Whether the trace marks no steps, so that this step was found from the work it runs.
        pub inferred: bool,
        /// The kind of step. For a serving engine it is `prefill`, `decode`, `mixed` or `draft`.
        /// Otherwise it is a letter, which steps share if they run the same operators.
        pub kind: String,
        /// The number of requests in a serving engine's batch.
        pub requests: Option<u64>,
        /// The number of tokens that the step runs through the model.
        pub tokens: Option<u64>,
        /// The step's tokens divided by its span, in tokens per second. It leaves out the
        /// `speculative_tokens`, and is then a lower bound.
        pub tokens_per_s: Option<f64>,
        /// Memory bandwidth utilisation: the time that the step's bytes need at
        /// the device's full bandwidth, as a fraction of the span.
        pub mbu: Option<f64>,
        /// For a serving engine, the idle time between the previous iteration's last matmul and
        /// this iteration's first, in microseconds.
        pub bubble_us: Option<f64>,
        /// Whether the true MFU may be lower, because over 5% of the matmuls' FLOPs may be
        /// recomputation, or are counted at the most that they could be.
        pub is_upper_bound: bool,
        /// The part of `tokens` that speculative decoding only guessed. The trace does not say how
        /// many of them were accepted. It is `None` without speculative decoding.
        pub speculative_tokens: Option<u64>,
        /// The time that the modeled work would take at the roof, in microseconds. It is `None`
        /// unless most of the step's work is modeled.
        #[serde(skip)]
        pub(crate) floor_us: Option<f64>,
        #[serde(skip)]
        pub(crate) id: StepId,
    }
}

impl StepRow {
    /// The kind of a serving engine's iteration, such as `decode`. It is `None` for any other step.
    pub(crate) fn engine_kind(&self) -> Option<&str> {
        if self.requests.is_some() {
            Some(&self.kind)
        } else {
            None
        }
    }
}

/// Returns one row for each step that has work, for one GPU after another.
pub(crate) fn steps(view: &View) -> Vec<StepRow> {
    let mut sums_by_step = sum_calls_by_step(view);
    for (step, recomputation) in compiled_recomputation::by_step(view) {
        sums_by_step.entry(step).or_default().compiled = recomputation;
    }
    let row_count = view
        .processors()
        .iter()
        .map(|processor| processor.steps.len())
        .sum();
    let mut rows = Vec::with_capacity(row_count);
    for (processor_id, processor) in view.processors().entries() {
        if processor.window.is_none() {
            continue;
        }
        let first_row = rows.len();
        let descriptions = describe_steps(view, processor_id);
        for (&(step, span), description) in processor.steps.iter().zip(descriptions) {
            let sums = sums_by_step
                .swap_remove(&(processor_id, Some(step)))
                .unwrap_or_default();
            rows.push(step_row(view, processor, step, span, &sums, description));
        }
        mark_outliers(&mut rows[first_row..]);
    }
    rows
}

/// Keeps the rows of the busiest device, which the headline figures describe.
pub(crate) fn steps_on_busiest_device(view: &View, mut rows: Vec<StepRow>) -> Vec<StepRow> {
    let main_gpu = view.processor(view.main_processor()).gpu;
    rows.retain(|row| row.gpu == main_gpu);
    rows
}

/// Sums over the calls of one step on one device.
#[derive(Default)]
struct StepSums {
    calls: Tally,
    /// The part of `calls` that activation checkpointing ran again.
    recomputed: Tally,
    /// The nanoseconds that the matmuls need at their peaks, without recomputation.
    model_time_at_peak: f64,
    /// The nanoseconds that the matmuls need at their peaks, with recomputation.
    hardware_time_at_peak: f64,
    /// Whether some matmul has no known peak, which leaves MFU and HFU unknown.
    lacks_peak: bool,
    /// The matmuls' FLOPs that an assumption can only have made too few, or too many.
    perhaps_understated_flops: f64,
    perhaps_overstated_flops: f64,
    /// The recomputation inside compiled graphs, which is found after the calls are summed.
    compiled: Recomputation,
}

impl Merge for StepSums {
    fn merge(&mut self, later: Self) {
        self.calls.merge(later.calls);
        self.recomputed.merge(later.recomputed);
        self.model_time_at_peak += later.model_time_at_peak;
        self.hardware_time_at_peak += later.hardware_time_at_peak;
        self.lacks_peak |= later.lacks_peak;
        self.perhaps_understated_flops += later.perhaps_understated_flops;
        self.perhaps_overstated_flops += later.perhaps_overstated_flops;
    }
}

impl StepSums {
    fn add(&mut self, view: &View, call: &Call) {
        let is_recomputed = view.autograd_pass(call) == AutogradPass::Recompute;
        self.calls.add(view, call);
        if is_recomputed {
            self.recomputed.add(view, call);
        }

        let Some(cost) = view.cost(call) else {
            return;
        };
        let matmul_flops = cost.matmul_flop_count();
        if matmul_flops == 0 {
            return;
        }
        if cost.assumptions.iter().any(Assumption::can_only_understate) {
            self.perhaps_understated_flops += matmul_flops as f64;
        }
        if cost.assumptions.iter().any(Assumption::can_only_overstate) {
            self.perhaps_overstated_flops += matmul_flops as f64;
        }
        // MFU and HFU are about arithmetic alone, so the roof is asked for without any bytes.
        let Some(roof) = view.roof_of(call, matmul_flops, 0) else {
            self.lacks_peak = true;
            return;
        };
        self.hardware_time_at_peak += roof.compute;
        if !is_recomputed {
            self.model_time_at_peak += roof.compute;
        }
    }
}

/// A device and a step. The step is `None` for calls that were launched outside any step.
type StepKey = (ProcessorId, Option<StepId>);

fn sum_calls_by_step(view: &View) -> FastIndexMap<StepKey, StepSums> {
    view.fold_calls(|sums: &mut FastIndexMap<StepKey, StepSums>, _, call| {
        let key = (call.processor, call.step);
        sums.entry(key).or_default().add(view, call);
    })
}

/// How close a step comes to the hardware's limits. The fields are those of [`StepRow`].
#[derive(Default)]
struct Utilisation {
    mfu: Option<f64>,
    hfu: Option<f64>,
    mbu: Option<f64>,
    floor_us: Option<f64>,
}

impl Utilisation {
    fn of(view: &View, processor: &Processor, sums: &StepSums, span_ns: f64) -> Self {
        let mut utilisation = Self::default();
        // The `unknown_device` diagnostic tells the user why a device is not known.
        let Ok(device) = &processor.device else {
            return utilisation;
        };
        if !view.times_measure_real_work() {
            return utilisation;
        }

        if sums.calls.matmul_flops().is_some() && !sums.lacks_peak {
            utilisation.mfu = ratio(
                sums.model_time_at_peak - sums.compiled.time_at_peak,
                span_ns,
            );
            utilisation.hfu = ratio(sums.hardware_time_at_peak, span_ns);
        }

        let unmodeled_time = sums.calls.time - sums.calls.modeled_time;
        let is_mostly_modeled = unmodeled_time * 2 < sums.calls.time;
        if is_mostly_modeled {
            if let Some(bytes) = sums.calls.bytes() {
                // One GB/s is one byte per nanosecond.
                let time_at_full_bandwidth = bytes as f64 / device.memory_gb_s;
                utilisation.mbu = ratio(time_at_full_bandwidth, span_ns);
            }
            utilisation.floor_us = sums.calls.floor.map(|floor| floor / 1e3);
        }
        utilisation
    }
}

/// Makes the row of one step, which takes `span` on `processor`. Outliers are marked later.
fn step_row(
    view: &View,
    processor: &Processor,
    step: StepId,
    span: Span,
    sums: &StepSums,
    description: StepDescription,
) -> StepRow {
    let span_ns = processor.span_of(span) as f64;
    let utilisation = Utilisation::of(view, processor, sums, span_ns);
    let guessed_tokens = description.speculative_tokens.unwrap_or(0);
    // A part of a step finishes no tokens.
    let tokens_per_s = match description.tokens {
        Some(tokens) if view.part().is_none() => {
            ratio((tokens - guessed_tokens) as f64 * 1e9, span_ns)
        }
        _ => None,
    };

    let unmodeled_time = sums.calls.time - sums.calls.modeled_time;
    let is_much_unmodeled = unmodeled_time > sums.calls.time / (100 / MAX_UNMODELED_PERCENT);
    let has_lost_records = view.lost.steps.contains(&Some(step));

    // Matmuls hold nearly all FLOPs, so no total is given while theirs are unknown.
    let matmul_flops = sums.calls.matmul_flops();
    let mut flops = None;
    let mut recompute_matmul_flops = None;
    if matmul_flops.is_some() {
        flops = sums.calls.flops();
        let in_eager_code = sums.recomputed.matmul_flops().unwrap_or(0);
        recompute_matmul_flops = Some(in_eager_code.saturating_add(sums.compiled.matmul_flops));
    }
    let max_doubtful_flops = MAX_DOUBTFUL_FLOP_SHARE * matmul_flops.unwrap_or(0) as f64;
    let may_be_understated =
        sums.perhaps_understated_flops > max_doubtful_flops || view.fit.may_be_too_small;
    let perhaps_too_many =
        sums.perhaps_overstated_flops + sums.compiled.doubtful_matmul_flops as f64;

    StepRow {
        step: view.links.steps.all[step].number,
        gpu: processor.gpu,
        timeline: processor.timeline_of(span),
        unmodeled_us: micros(unmodeled_time),
        recompute_us: micros(sums.recomputed.time + sums.compiled.time),
        flops,
        matmul_flops,
        recompute_matmul_flops,
        mfu: utilisation.mfu,
        hfu: utilisation.hfu,
        is_lower_bound: is_much_unmodeled || has_lost_records || may_be_understated,
        is_upper_bound: perhaps_too_many > max_doubtful_flops,
        speculative_tokens: description.speculative_tokens,
        is_outlier: false,
        unrecorded_us: micros(processor.unrecorded_time.unrecorded.within(span)),
        has_lost_records,
        rank: view.trace.metadata.rank,
        inferred: view.links.steps.evidence().is_some(),
        kind: description.kind,
        requests: description.requests,
        tokens: description.tokens,
        tokens_per_s,
        mbu: utilisation.mbu,
        bubble_us: description.bubble_us,
        floor_us: utilisation.floor_us,
        id: step,
    }
}

/// Sets `is_outlier` in the rows of one device.
fn mark_outliers(rows: &mut [StepRow]) {
    // An engine's prefills are no outliers among its decodes, so each kind of iteration is judged
    // alone. All other steps are judged together, under the key `None`.
    let mut peer_groups: FastIndexMap<Option<String>, Vec<&mut StepRow>> = FastIndexMap::default();
    for row in rows {
        let engine_kind = row.engine_kind().map(str::to_owned);
        peer_groups.entry(engine_kind).or_default().push(row);
    }

    for peers in peer_groups.into_values() {
        let spans_us: Vec<f64> = peers.iter().map(|row| row.timeline.span_us).collect();
        for (row, is_outlier) in peers.into_iter().zip(find_outliers(&spans_us)) {
            row.is_outlier = is_outlier;
        }
    }
}
