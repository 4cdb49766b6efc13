//! Sums the time, FLOPs and bytes of many calls, and derives their rates.
//!
//! A rate is total work over total time, and never a mean of rates. Unknown work is not zero work,
//! so each rate is taken only over the calls for which its work is known:
//!
//! ```text
//! call     time   FLOPs
//! first    1 ms   6 GFLOP
//! second   3 ms   2 GFLOP
//! third    4 ms   unknown
//! tally    8 ms   8 GFLOP in 4 ms = 2 TFLOP/s
//! ```
//!
//! A call's floor is its time at the roof: `max(FLOPs / peak, bytes / bandwidth)`.

use crate::analysis::Bound;
use crate::cost::{Cost, Unmodeled};
use crate::parallel::Merge;
use crate::run::{Call, Price, Roof, Share, View};
use crate::units::ratio;

/// Running sums over calls, or over parts of calls. All times are in nanoseconds. An optional sum
/// is `None` until a call has added to it.
#[derive(Clone, Debug, Default)]
pub(crate) struct Tally {
    /// How many calls, or parts of calls, were added.
    pub calls: u64,
    /// The time of everything that was added.
    pub time: i64,

    // The calls that have a cost.
    /// The time of the calls that have a cost.
    pub modeled_time: i64,
    bytes: Option<u128>,
    /// The bytes of the largest call, all of them even if only a part of that call was added.
    pub largest_call_bytes: u64,
    /// A call with a cost always has known bytes, but may have unknown FLOPs.
    flops: Option<u128>,
    /// The time of the calls whose FLOPs are known.
    time_with_flops: i64,
    /// The bytes of the calls whose FLOPs are known.
    bytes_with_flops: u128,
    matmul_flops: u128,
    /// Whether any call's cost rests on an assumption.
    pub is_inferred: bool,
    /// The time of the calls whose cost rests on an assumption.
    pub inferred_time: i64,

    // The calls that have no cost.
    /// Whether a call is known to be a matmul, but its FLOPs are not.
    has_unmodeled_matmul: bool,
    /// The time of the unmodeled calls that are not PyTorch's own, and so could be anything.
    opaque_time: i64,
    /// A lower bound of the traffic of the unmodeled calls.
    least_bytes: Option<u128>,

    // The calls that have a roof, which takes a cost and a known device.
    /// The measured time of the calls that have a roof.
    pub time_with_roof: i64,
    /// The part of `time_with_roof` in calls whose roof is set by arithmetic, not by memory
    /// traffic.
    pub compute_bound_time: i64,
    /// The sum of the calls' floors.
    pub floor: Option<f64>,
    /// The time that the calls' FLOPs alone take at the peak.
    pub compute_floor: f64,
    /// The time that running each call at its roof would save.
    pub time_saved_at_roof: f64,
    /// The time that good library kernels would take. It can exceed `time_with_roof`.
    pub attainable: Option<f64>,
}

impl Merge for Tally {
    fn merge(&mut self, later: Self) {
        self.calls += later.calls;
        self.time += later.time;

        self.modeled_time += later.modeled_time;
        self.bytes.merge(later.bytes);
        self.largest_call_bytes = self.largest_call_bytes.max(later.largest_call_bytes);
        self.flops.merge(later.flops);
        self.time_with_flops += later.time_with_flops;
        self.bytes_with_flops += later.bytes_with_flops;
        self.matmul_flops += later.matmul_flops;
        self.is_inferred |= later.is_inferred;
        self.inferred_time += later.inferred_time;

        self.has_unmodeled_matmul |= later.has_unmodeled_matmul;
        self.opaque_time += later.opaque_time;
        self.least_bytes.merge(later.least_bytes);

        self.time_with_roof += later.time_with_roof;
        self.compute_bound_time += later.compute_bound_time;
        self.floor.merge(later.floor);
        self.compute_floor += later.compute_floor;
        self.time_saved_at_roof += later.time_saved_at_roof;
        self.attainable.merge(later.attainable);
    }
}

// Adding calls.
impl Tally {
    pub fn sum<'a>(tallies: impl Iterator<Item = &'a Self>) -> Self {
        let mut total = Self::default();
        for tally in tallies {
            total.merge(tally.clone());
        }
        total
    }

    /// Adds a whole call.
    pub fn add(&mut self, view: &View, call: &Call) {
        self.add_part(view, Some(call), call.time, whole_share(view, call));
    }

    /// Adds one piece of work, such as a GPU event, that ran for `time` and has `share` of its
    /// call's cost. Work without a call, such as a collective, adds only its time.
    pub fn add_part(&mut self, view: &View, call: Option<&Call>, time: i64, share: Share) {
        self.calls += 1;
        self.time += time;
        let Some(call) = call else {
            return;
        };
        // The lower bound holds for the whole call, and cannot be divided among its parts.
        if call.least_bytes > 0 && call.time == time {
            *self.least_bytes.get_or_insert(0) += u128::from(call.least_bytes);
        }

        let price = view.price(call.price);
        let Ok(cost) = &price.cost else {
            self.add_unmodeled(price, time);
            return;
        };
        self.add_cost(cost, time, share);
        let Some(roof) = view.roof_of(call, share.flops, share.bytes) else {
            return;
        };
        self.add_roof(roof, time);
        if let Some(attainable) = view.attainable(call) {
            let part = attainable * fraction_of_call(call, cost, time, share);
            self.attainable.merge(Some(part));
        }
    }

    fn add_unmodeled(&mut self, price: &Price, time: i64) {
        // A wrapper has no cost because the operators inside it do the work, so no FLOPs are lost.
        let is_wrapper = matches!(price.cost, Err(Unmodeled::Wrapper));
        if price.family.is_matmul_like() && !is_wrapper {
            self.has_unmodeled_matmul = true;
        }
        if !price.is_aten {
            self.opaque_time += time;
        }
    }

    fn add_cost(&mut self, cost: &Cost, time: i64, share: Share) {
        self.modeled_time += time;
        *self.bytes.get_or_insert(0) += u128::from(share.bytes);
        self.largest_call_bytes = self.largest_call_bytes.max(cost.byte_count());
        if cost.flops.is_some() {
            *self.flops.get_or_insert(0) += u128::from(share.flops);
            self.time_with_flops += time;
            self.bytes_with_flops += u128::from(share.bytes);
        }
        self.matmul_flops += u128::from(share.matmul_flops);
        if !cost.assumptions.is_empty() {
            self.is_inferred = true;
            self.inferred_time += time;
        }
    }

    fn add_roof(&mut self, roof: Roof, time: i64) {
        self.time_with_roof += time;
        if roof.is_compute_bound() {
            self.compute_bound_time += time;
        }
        *self.floor.get_or_insert(0.0) += roof.floor();
        self.compute_floor += roof.compute;
        self.time_saved_at_roof += (time as f64 - roof.floor()).max(0.0);
    }
}

// Reading the sums and rates. `None` means unknown.
impl Tally {
    pub fn flops(&self) -> Option<u64> {
        fit_for_output(self.flops?)
    }

    /// The FLOPs of the matmuls. A sum of 0 is unknown if the unmodeled calls could well hold
    /// matmuls: one is known to be a matmul, or most of the time is in calls that could be
    /// anything.
    pub fn matmul_flops(&self) -> Option<u64> {
        let has_modeled_calls = self.bytes.is_some();
        let may_hide_matmuls = self.has_unmodeled_matmul || self.opaque_time > self.time / 2;
        if !has_modeled_calls || (self.matmul_flops == 0 && may_hide_matmuls) {
            return None;
        }
        fit_for_output(self.matmul_flops)
    }

    /// The bytes that the calls with a cost read and write.
    pub fn bytes(&self) -> Option<u64> {
        fit_for_output(self.bytes?)
    }

    /// A lower bound of the memory traffic of the calls without a cost.
    pub fn least_bytes(&self) -> Option<u64> {
        fit_for_output(self.least_bytes?)
    }

    /// [`Self::least_bytes`] over the time of the calls without a cost, in GB/s.
    pub fn least_gb_s(&self) -> Option<f64> {
        let unmodeled_time = self.time - self.modeled_time;
        ratio(self.least_bytes? as f64, unmodeled_time as f64)
    }

    /// The arithmetic intensity of the calls whose FLOPs are known.
    pub fn flop_per_byte(&self) -> Option<f64> {
        ratio(self.flops? as f64, self.bytes_with_flops as f64)
    }

    pub fn tflop_s(&self) -> Option<f64> {
        // One TFLOP/s is a thousand FLOPs per nanosecond.
        ratio(self.flops? as f64, self.time_with_flops as f64 * 1e3)
    }

    pub fn gb_s(&self) -> Option<f64> {
        // One GB/s is one byte per nanosecond.
        ratio(self.bytes? as f64, self.modeled_time as f64)
    }

    /// The floor over the measured time, for the calls that have a roof. It is 1 at the roof.
    pub fn roof_fraction(&self) -> Option<f64> {
        ratio(self.floor?, self.time_with_roof as f64)
    }

    /// Whether arithmetic or memory traffic sets the roof for most of the time.
    pub fn bound(&self) -> Option<Bound> {
        let floor = self.floor?;
        let is_compute_bound = if self.time_with_roof > 0 {
            self.compute_bound_time * 2 > self.time_with_roof
        } else {
            // Calls without a duration cannot be weighed by time, so their floors decide.
            self.compute_floor == floor
        };
        if is_compute_bound {
            Some(Bound::Compute)
        } else {
            Some(Bound::Memory)
        }
    }
}

/// All of a call's cost, or nothing if it has none.
fn whole_share(view: &View, call: &Call) -> Share {
    view.cost(call).map(Share::whole).unwrap_or_default()
}

/// The part of a call's cost that falls to `time` of it, if the work is spread evenly over its
/// time.
pub(super) fn share_by_time(view: &View, call: &Call, time: i64) -> Share {
    whole_share(view, call).part(time, call.time)
}

/// How much of its call one part is, from 0 to 1. The part's floor comes from its share of the
/// cost, so the fraction follows the bytes too. That keeps each part's attainable time above its
/// floor.
fn fraction_of_call(call: &Call, cost: &Cost, time: i64, share: Share) -> f64 {
    let by_bytes = ratio(share.bytes as f64, cost.byte_count() as f64);
    let by_time = ratio(time as f64, call.time as f64);
    by_bytes.or(by_time).unwrap_or(1.0)
}

/// Returns `None` for a sum of over 63 bits, which no output could hold.
fn fit_for_output(sum: u128) -> Option<u64> {
    if sum > i64::MAX as u128 {
        return None;
    }
    Some(sum as u64)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_rate_leaves_out_the_time_of_unknown_work() {
        let tally = Tally {
            time: 8_000_000,
            flops: Some(8_000_000_000),
            time_with_flops: 4_000_000,
            ..Tally::default()
        };
        assert_eq!(tally.tflop_s(), Some(2.0));
    }

    #[test]
    fn no_matmul_flops_are_unknown_where_most_of_the_time_is_opaque() {
        let mut tally = Tally {
            time: 100,
            bytes: Some(1),
            opaque_time: 50,
            ..Tally::default()
        };
        assert_eq!(tally.matmul_flops(), Some(0));
        tally.opaque_time = 51;
        assert_eq!(tally.matmul_flops(), None);
        tally.matmul_flops = 8;
        assert_eq!(tally.matmul_flops(), Some(8));
    }

    #[test]
    fn the_bound_is_that_of_most_of_the_time() {
        let compute_bound = Roof {
            compute: 9.0,
            memory: 1.0,
        };
        let memory_bound = Roof {
            compute: 0.0,
            memory: 6.0,
        };
        let mut tally = Tally::default();
        tally.add_roof(compute_bound, 10);
        tally.add_roof(memory_bound, 20);
        assert_eq!(tally.bound(), Some(Bound::Memory));
        assert_eq!(tally.roof_fraction(), Some((9.0 + 6.0) / 30.0));
    }
}
