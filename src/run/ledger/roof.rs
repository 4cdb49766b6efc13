//! The least time a call could take, on the unit that really ran it, and the time that a good kernel takes.

use crate::cost::{Cost, Count, Family};
use crate::device::Unit;
use crate::run::{Call, Ledger};
use crate::trace::Dtype;
use rustc_hash::FxHashSet;

/// Cards run above their rated clocks, but nothing makes a kernel this much faster than its roof.
pub(crate) const IMPOSSIBLE_SHARE: f64 = 1.3;

/// In nanoseconds.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Roof {
    pub compute: f64,
    pub memory: f64,
}

impl Roof {
    pub fn floor(self) -> f64 {
        self.compute.max(self.memory)
    }

    pub fn is_compute_bound(self) -> bool {
        self.compute > self.memory
    }
}

pub(crate) fn unit_for(cost: &Cost, kernel_is_tf32: bool) -> Unit {
    match (cost.matmul_flops > Count::ZERO, cost.dtype) {
        (false, Dtype::Fp64 | Dtype::Complex128) => Unit::Fp64Vector,
        (true, Dtype::Fp64 | Dtype::Complex128) => Unit::Fp64Matrix,
        (true, Dtype::Fp32 | Dtype::Complex64) if kernel_is_tf32 => Unit::Tf32,
        (true, Dtype::Fp32 | Dtype::Complex64) => Unit::Fp32Matrix,
        (true, Dtype::Fp16 | Dtype::Complex32) => Unit::Fp16,
        (true, Dtype::Bf16) => Unit::Bf16,
        (true, Dtype::Fp8) => Unit::Fp8,
        (true, Dtype::Fp4x2) => Unit::Fp4,
        (true, Dtype::I8 | Dtype::U8) => Unit::Int8,
        // Narrower types are widened to fp32 on the vector units.
        _ => Unit::Fp32Vector,
    }
}

impl Ledger {
    /// A rate that only the TF32 units could reach says that they ran, whatever the kernel is called.
    pub(crate) fn correct_units(&mut self) {
        let is_fp32_product = |call: &Call| {
            // A convolution can also do less arithmetic than it is charged.
            self.prices[call.price].family != Family::Convolution
                && call.unit != Unit::Tf32
                && self
                    .cost(call)
                    .is_some_and(|cost| cost.dtype == Dtype::Fp32 && cost.matmul_flop_count() > 0)
        };
        let is_too_fast = |call: &Call| {
            let has_tf32 = self.processors[call.processor]
                .device
                .as_ref()
                .is_ok_and(|it| it.peak_tflop_s(Unit::Tf32).is_some());
            has_tf32
                && call.time > 0
                && self
                    .roof(call)
                    .is_some_and(|roof| roof.compute > IMPOSSIBLE_SHARE * call.time as f64)
        };
        let candidates = self
            .calls
            .ids()
            .select(|id| is_fp32_product(&self.calls.get(id)).then_some(id));
        let calls = candidates.iter().map(|&id| self.calls.get(id));
        let kernels: FxHashSet<_> = calls.filter(is_too_fast).map(|call| call.kernel).collect();
        if !kernels.is_empty() {
            let ran_as_tf32 = |id, call: &Call| {
                kernels.contains(&call.kernel) && candidates.binary_search(&id).is_ok()
            };
            self.calls.update(|id, call| {
                if ran_as_tf32(id, &call) {
                    Call {
                        unit: Unit::Tf32,
                        ..call
                    }
                } else {
                    call
                }
            });
        }
    }

    pub fn roof(&self, call: &Call) -> Option<Roof> {
        let cost = self.cost(call)?;
        self.roof_of(call, cost.flop_count().unwrap_or(0), cost.byte_count())
    }

    /// What a good library kernel takes for the call, in nanoseconds. Never below its floor; `None` without a roof.
    pub fn attainable(&self, call: &Call) -> Option<f64> {
        let (cost, Roof { compute, memory }) = (self.cost(call)?, self.roof(call)?);
        let model = &self.processors[call.processor]
            .device
            .as_ref()
            .ok()?
            .attainable;
        Some(match self.prices[call.price].family {
            _ if cost.matmul_flops == Count::ZERO => model.streaming(compute, memory),
            Family::Attention => model.attention(compute, memory),
            _ => model.matmul(compute, memory, cost.depth),
        })
    }

    /// For a part of a call's work. A product on a unit with no known peak has no roof.
    pub fn roof_of(&self, call: &Call, flops: u64, bytes: u64) -> Option<Roof> {
        let device = self.processors[call.processor]
            .device
            .as_ref()
            .ok()
            .filter(|_| self.times_are_work)?;
        let compute = match device.peak_tflop_s(call.unit) {
            Some(peak) => flops as f64 / (peak * 1e3),
            None if self.cost(call)?.matmul_flops == Count::ZERO => 0.0,
            None => return None,
        };
        Some(Roof {
            compute,
            memory: bytes as f64 / device.memory_gb_s,
        })
    }
}
