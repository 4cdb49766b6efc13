//! Sums over calls. A rate is total work over total time, never a mean of rates.

use crate::analysis::Bound;
use crate::cost::Unmodeled;
use crate::parallel::Merge;
use crate::run::{Call, Roof, Share, View};
use crate::units::ratio;

#[derive(Clone, Debug, Default)]
pub(crate) struct Tally {
    pub calls: u64,
    pub time: i64,
    flops: Option<u128>,
    /// The time of the calls whose FLOPs are known.
    flops_time: i64,
    /// The bytes of those calls.
    flops_bytes: u128,
    matmul_flops: u128,
    /// Some product has no cost.
    misses_product: bool,
    /// Of calls without a cost that are not PyTorch's own, and so could be anything.
    opaque_time: i64,
    bytes: Option<u128>,
    pub modeled_time: i64,
    pub largest_call_bytes: u64,
    /// A lower bound for calls without a cost.
    least_bytes: Option<u128>,
    /// In nanoseconds, for the calls that have a roof.
    pub floor: Option<f64>,
    pub compute_floor: f64,
    /// What good library kernels would take for those; it can exceed their time.
    pub attainable: Option<f64>,
    /// What running each of those at its roof would save.
    pub above_floor: f64,
    pub roofed_time: i64,
    pub compute_bound_time: i64,
    pub inferred_time: i64,
    pub is_inferred: bool,
}

impl Merge for Tally {
    fn merge(&mut self, later: Self) {
        self.calls += later.calls;
        self.time += later.time;
        self.flops.merge(later.flops);
        self.flops_time += later.flops_time;
        self.flops_bytes += later.flops_bytes;
        self.matmul_flops += later.matmul_flops;
        self.misses_product |= later.misses_product;
        self.opaque_time += later.opaque_time;
        self.bytes.merge(later.bytes);
        self.modeled_time += later.modeled_time;
        self.largest_call_bytes = self.largest_call_bytes.max(later.largest_call_bytes);
        self.least_bytes.merge(later.least_bytes);
        self.floor.merge(later.floor);
        self.compute_floor += later.compute_floor;
        self.attainable.merge(later.attainable);
        self.above_floor += later.above_floor;
        self.roofed_time += later.roofed_time;
        self.compute_bound_time += later.compute_bound_time;
        self.inferred_time += later.inferred_time;
        self.is_inferred |= later.is_inferred;
    }
}

impl Tally {
    pub fn sum<'a>(parts: impl Iterator<Item = &'a Self>) -> Self {
        let mut all = Self::default();
        parts.for_each(|part| all.merge(part.clone()));
        all
    }

    pub fn add(&mut self, view: &View, call: &Call) {
        self.add_part(
            view,
            Some(call),
            call.time,
            view.cost(call).map(Share::whole).unwrap_or_default(),
        );
    }

    /// One GPU event, with its share of its call's cost.
    pub fn add_part(&mut self, view: &View, call: Option<&Call>, time: i64, share: Share) {
        self.calls += 1;
        self.time += time;
        if let Some(price) = call
            .map(|call| view.price(call.price))
            .filter(|price| price.cost.is_err())
        {
            self.misses_product |=
                price.family.is_product() && !matches!(price.cost, Err(Unmodeled::Wrapper));
            self.opaque_time += if price.is_aten { 0 } else { time };
        }
        if let Some(call) = call.filter(|call| call.least_bytes > 0 && call.time == time) {
            *self.least_bytes.get_or_insert(0) += u128::from(call.least_bytes);
        }
        let Some((call, cost)) = call.and_then(|call| Some((call, view.cost(call)?))) else {
            return;
        };
        if cost.flops.is_some() {
            *self.flops.get_or_insert(0) += u128::from(share.flops);
            self.flops_time += time;
            self.flops_bytes += u128::from(share.bytes);
        }
        self.matmul_flops += u128::from(share.matmul_flops);
        *self.bytes.get_or_insert(0) += u128::from(share.bytes);
        self.modeled_time += time;
        self.largest_call_bytes = self.largest_call_bytes.max(cost.byte_count());
        if !cost.assumptions.is_empty() {
            self.is_inferred = true;
            self.inferred_time += time;
        }
        if let Some(roof) = view.roof_of(call, share.flops, share.bytes) {
            self.add_roof(roof, time);
            // The bytes are divided by time. Following them keeps each part above its own floor.
            let part = ratio(share.bytes as f64, cost.byte_count() as f64)
                .or(ratio(time as f64, call.time as f64));
            self.attainable.merge(
                view.attainable(call)
                    .map(|whole| whole * part.unwrap_or(1.0)),
            );
        }
    }

    fn add_roof(&mut self, roof: Roof, time: i64) {
        *self.floor.get_or_insert(0.0) += roof.floor();
        self.compute_floor += roof.compute;
        self.above_floor += (time as f64 - roof.floor()).max(0.0);
        self.roofed_time += time;
        self.compute_bound_time += if roof.is_compute_bound() { time } else { 0 };
    }

    /// `None` also for a sum past 63 bits, which no output could hold.
    fn fitting(sum: Option<u128>) -> Option<u64> {
        sum.filter(|&sum| sum <= i64::MAX as u128)
            .map(|sum| sum as u64)
    }

    pub fn flops(&self) -> Option<u64> {
        Self::fitting(self.flops)
    }

    /// Finding no products says nothing if the calls without a cost could well hold some.
    pub fn matmul_flops(&self) -> Option<u64> {
        let is_open = self.misses_product || self.opaque_time > self.time / 2;
        Self::fitting(self.bytes.and(Some(self.matmul_flops)))
            .filter(|&flops| flops > 0 || !is_open)
    }

    pub fn bytes(&self) -> Option<u64> {
        Self::fitting(self.bytes)
    }

    pub fn least_bytes(&self) -> Option<u64> {
        Self::fitting(self.least_bytes)
    }

    pub fn least_gb_s(&self) -> Option<f64> {
        ratio(
            self.least_bytes? as f64,
            (self.time - self.modeled_time) as f64,
        )
    }

    pub fn flop_per_byte(&self) -> Option<f64> {
        ratio(self.flops? as f64, self.flops_bytes as f64)
    }

    pub fn tflop_s(&self) -> Option<f64> {
        ratio(self.flops? as f64, self.flops_time as f64 * 1e3)
    }

    pub fn gb_s(&self) -> Option<f64> {
        ratio(self.bytes? as f64, self.modeled_time as f64)
    }

    pub fn roof_fraction(&self) -> Option<f64> {
        ratio(self.floor?, self.roofed_time as f64)
    }

    /// What limits the calls that take most of the time.
    pub fn bound(&self) -> Option<Bound> {
        let is_compute = if self.roofed_time > 0 {
            self.compute_bound_time * 2 > self.roofed_time
        } else {
            Some(self.compute_floor) == self.floor
        };
        self.floor.map(|_| {
            if is_compute {
                Bound::Compute
            } else {
                Bound::Memory
            }
        })
    }
}
