//! The totals of a run, and how much of its time the cost formulas cover.
//!
//! Both are made for each rank, and add up over the ranks of a job.

use crate::analysis::Tally;
use crate::parallel::Merge;
use crate::run::{Bucket, View};
use crate::trace::GpuKind;
use crate::units::{micros, ratio};
use serde::Serialize;

/// Assumptions are not mentioned while they affect less than this share of the operators' time.
const MIN_MENTIONED_ASSUMED_SHARE: f64 = 0.005;

/// Sums over the whole trace, or over the chosen steps.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Totals {
    /// The number of kernels, including those that were launched before recording began.
    pub kernels: u64,
    /// The sum of the kernels' durations, in microseconds.
    pub kernel_time_us: f64,
    /// The sum of the durations of kernels, copies and memsets, in microseconds.
    pub gpu_time_us: f64,
    /// The FLOPs of the modeled operators. It is `None` if they are unknown, as when no shapes
    /// were recorded.
    pub flops: Option<u64>,
    /// The part of `flops` that is in matmuls, convolutions, attention and recurrent layers.
    pub matmul_flops: Option<u64>,
    /// The bytes that the modeled operators read and write.
    pub bytes: Option<u64>,
}

impl Totals {
    /// Makes the totals of a view. `calls` is the sum over all of its calls.
    pub(crate) fn of(view: &View, calls: &Tally) -> Self {
        let events = sum_gpu_events(view);
        let nothing_ran = view.trace.has_shapes() && calls.calls == 0;
        let matmuls_are_unknown = calls.matmul_flops().is_none();
        Self {
            kernels: events.kernels,
            kernel_time_us: micros(events.kernel_time),
            gpu_time_us: micros(events.time),
            flops: trusted_total(calls.flops(), nothing_ran, matmuls_are_unknown),
            matmul_flops: trusted_total(calls.matmul_flops(), nothing_ran, matmuls_are_unknown),
            bytes: trusted_total(calls.bytes(), nothing_ran, matmuls_are_unknown),
        }
    }

    /// Adds the totals of another rank. A count that either rank does not know becomes unknown.
    pub(crate) fn add(&mut self, other: &Self) {
        self.kernels += other.kernels;
        self.kernel_time_us += other.kernel_time_us;
        self.gpu_time_us += other.gpu_time_us;
        self.flops = sum_if_known(self.flops, other.flops);
        self.matmul_flops = sum_if_known(self.matmul_flops, other.matmul_flops);
        self.bytes = sum_if_known(self.bytes, other.bytes);
    }
}

/// Tells a true zero from an unknown total.
fn trusted_total(sum: Option<u64>, nothing_ran: bool, matmuls_are_unknown: bool) -> Option<u64> {
    match sum {
        // A trace with shapes and no work at all has a true zero.
        None | Some(0) if nothing_ran => Some(0),
        // A zero says nothing if the work without a cost could well hold matmuls.
        Some(0) if matmuls_are_unknown => None,
        sum => sum,
    }
}

fn sum_if_known(first: Option<u64>, second: Option<u64>) -> Option<u64> {
    first?.checked_add(second?)
}

/// Sums over GPU events. Times are in nanoseconds.
#[derive(Default)]
struct GpuEventSums {
    time: i64,
    kernels: u64,
    kernel_time: i64,
}

impl Merge for GpuEventSums {
    fn merge(&mut self, later: Self) {
        self.time += later.time;
        self.kernels += later.kernels;
        self.kernel_time += later.kernel_time;
    }
}

fn sum_gpu_events(view: &View) -> GpuEventSums {
    let events = &view.trace.events.gpu;
    events.ids().fold(|sums: &mut GpuEventSums, id| {
        if view.work(id).bucket == Bucket::Excluded {
            return;
        }
        let event = events.get(id);
        sums.time += event.span.length();
        if event.kind == GpuKind::Kernel {
            sums.kernels += 1;
            sums.kernel_time += event.span.length();
        }
    })
}

/// How much of the recorded time has a known cost.
///
/// The first five fields add up to the GPU time or, in a trace without GPU events, to the time of
/// the CPU's work.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Coverage {
    /// The time of operators whose cost is known, in microseconds.
    pub modeled_us: f64,
    /// The time of collectives, in microseconds.
    pub communication_us: f64,
    /// The time of copies between host and device, or between devices, in microseconds.
    pub transfer_us: f64,
    /// The time of work whose cost is unknown, in microseconds.
    pub unmodeled_us: f64,
    /// The time of work that was launched before recording began, in microseconds. Every other
    /// figure leaves this work out.
    pub before_recording_us: f64,
    /// The part of `modeled_us` whose cost rests on an assumption, in microseconds.
    pub inferred_us: f64,
    /// `modeled_us` as a fraction of `modeled_us + unmodeled_us`, or `None` if both are zero.
    pub modeled_fraction: Option<f64>,
}

impl Coverage {
    /// Makes the coverage of a view. `calls` is the sum over all of its calls.
    pub(crate) fn of(view: &View, calls: &Tally) -> Self {
        let modeled_us = micros(view.time_in(Bucket::Modeled));
        let unmodeled_us = micros(view.time_in(Bucket::Unmodeled));
        Self {
            modeled_us,
            communication_us: micros(view.time_in(Bucket::Communication)),
            transfer_us: micros(view.time_in(Bucket::Transfer)),
            unmodeled_us,
            before_recording_us: micros(view.time_in(Bucket::BeforeRecording)),
            inferred_us: micros(calls.inferred_time),
            modeled_fraction: ratio(modeled_us, modeled_us + unmodeled_us),
        }
    }

    /// Adds the coverage of another rank.
    pub(crate) fn add(&mut self, other: &Self) {
        self.modeled_us += other.modeled_us;
        self.communication_us += other.communication_us;
        self.transfer_us += other.transfer_us;
        self.unmodeled_us += other.unmodeled_us;
        self.before_recording_us += other.before_recording_us;
        self.inferred_us += other.inferred_us;
        self.modeled_fraction = ratio(self.modeled_us, self.modeled_us + self.unmodeled_us);
    }

    /// The share of the operators' time whose cost rests on an assumption, if it is large enough
    /// to mention.
    pub(crate) fn assumed_share(&self) -> Option<f64> {
        let share = ratio(self.inferred_us, self.modeled_us + self.unmodeled_us);
        share.filter(|&share| share >= MIN_MENTIONED_ASSUMED_SHARE)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_work_at_all_is_a_true_zero() {
        assert_eq!(trusted_total(None, true, true), Some(0));
    }

    #[test]
    fn a_zero_beside_unknown_matmuls_is_unknown() {
        assert_eq!(trusted_total(Some(0), false, true), None);
        assert_eq!(trusted_total(Some(0), false, false), Some(0));
        assert_eq!(trusted_total(Some(7), false, true), Some(7));
    }
}
