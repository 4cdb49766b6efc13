//! How fast a call could have been on its device.
//!
//! A call can finish no sooner than its FLOPs allow at the peak of the unit that ran it, and no
//! sooner than its bytes allow at the memory's bandwidth. The longer of these two times is the
//! call's time at the roof, which the code calls its *floor*. For a matmul of 2 GFLOP and 6 MB on a
//! device with 100 TFLOP/s and 1 TB/s:
//!
//! ```text
//! compute   2 GFLOP / 100 TFLOP/s = 20 µs    the floor: the call is compute-bound
//! memory    6 MB    / 1 TB/s      =  6 µs
//! ```
//!
//! If the call took 25 µs, it ran at 80% of its roof. No real kernel reaches the roof, so
//! [`Ledger::attainable`] also estimates what a good one takes.

use crate::cost::{Cost, Count, Family};
use crate::device::{Device, Unit};
use crate::run::{Call, Ledger};
use crate::trace::{Dtype, NameId};
use rustc_hash::FxHashSet;

/// Cards run above their rated clocks, but nothing makes a kernel this many times as fast as its
/// roof. A call that seems faster has the wrong cost or the wrong unit.
pub(crate) const MAX_POSSIBLE_SHARE_OF_ROOF: f64 = 1.3;

/// The least times that a call's arithmetic and its memory traffic need, in nanoseconds.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Roof {
    pub compute: f64,
    pub memory: f64,
}

impl Roof {
    /// The time at the roof, in nanoseconds. Arithmetic and traffic overlap, so it is the longer of
    /// the two times.
    pub fn floor(self) -> f64 {
        self.compute.max(self.memory)
    }

    pub fn is_compute_bound(self) -> bool {
        self.compute > self.memory
    }
}

/// The arithmetic unit that runs work of this cost, on a device that has every unit.
pub(crate) fn unit_for(cost: &Cost, kernel_uses_tf32: bool) -> Unit {
    let has_matmul = cost.matmul_flops > Count::ZERO;
    if !has_matmul {
        return match cost.dtype {
            Dtype::Fp64 | Dtype::Complex128 => Unit::Fp64Vector,
            // The vector units widen narrower types to fp32.
            _ => Unit::Fp32Vector,
        };
    }
    matmul_unit(cost.dtype, kernel_uses_tf32)
}

/// The unit that multiplies matrices of this dtype, on a device that has every unit.
pub(crate) fn matmul_unit(dtype: Dtype, kernel_uses_tf32: bool) -> Unit {
    match dtype {
        Dtype::Fp64 | Dtype::Complex128 => Unit::Fp64Matrix,
        Dtype::Fp32 | Dtype::Complex64 if kernel_uses_tf32 => Unit::Tf32,
        Dtype::Fp32 | Dtype::Complex64 => Unit::Fp32Matrix,
        Dtype::Fp16 | Dtype::Complex32 => Unit::Fp16,
        Dtype::Bf16 => Unit::Bf16,
        Dtype::Fp8 => Unit::Fp8,
        Dtype::Fp4x2 => Unit::Fp4,
        Dtype::I8 | Dtype::U8 => Unit::Int8,
        _ => Unit::Fp32Vector,
    }
}

/// The nanoseconds that `flops` take at a rate in TFLOP/s.
pub(crate) fn compute_time(flops: u64, tflop_s: f64) -> f64 {
    // One TFLOP/s is a thousand FLOPs per nanosecond.
    flops as f64 / (tflop_s * 1e3)
}

impl Ledger {
    /// The roof of a whole call. `None` if its cost, its device or its unit's peak is unknown.
    pub fn roof(&self, call: &Call) -> Option<Roof> {
        let cost = self.cost(call)?;
        self.roof_of(call, cost.flop_count().unwrap_or(0), cost.byte_count())
    }

    /// The roof for a part of a call's work, such as the share of one of its kernels.
    pub fn roof_of(&self, call: &Call, flops: u64, bytes: u64) -> Option<Roof> {
        if !self.times_measure_real_work {
            return None;
        }
        let device = self.device_of(call)?;
        let compute = match device.peak_tflop_s(call.unit) {
            Some(peak) => compute_time(flops, peak),
            // Without a known peak, memory traffic is still a fair roof for all but matmuls.
            None if self.cost(call)?.matmul_flops == Count::ZERO => 0.0,
            None => return None,
        };
        // One GB/s is one byte per nanosecond.
        let memory = bytes as f64 / device.memory_gb_s;
        Some(Roof { compute, memory })
    }

    /// What a good library kernel takes for the call, in nanoseconds. It is never below the time
    /// at the roof, and `None` for a call without a roof.
    pub fn attainable(&self, call: &Call) -> Option<f64> {
        let cost = self.cost(call)?;
        let Roof { compute, memory } = self.roof(call)?;
        let attainable = &self.device_of(call)?.attainable;
        let time = if cost.matmul_flops == Count::ZERO {
            attainable.streaming(compute, memory)
        } else if self.prices[call.price].family == Family::Attention {
            attainable.attention(compute, memory)
        } else {
            attainable.matmul(compute, memory, cost.depth)
        };
        Some(time)
    }

    /// The device that ran the call. If it is unknown, the processor keeps the reason for a
    /// warning.
    fn device_of(&self, call: &Call) -> Option<&Device> {
        self.processors[call.processor].device.as_ref().ok()
    }

    /// Moves fp32 matmuls to the TF32 unit where their speed shows that it ran them.
    ///
    /// Not every TF32 kernel says so in its name. If a single call of a kernel is too fast for the
    /// fp32 units, all fp32 matmuls in that kernel are taken to have used TF32.
    pub(super) fn detect_tf32_by_speed(&mut self) {
        let calls = &self.calls;
        let fp32_matmuls = calls
            .ids()
            .select(|id| self.is_fp32_matmul(&calls.get(id)).then_some(id));
        let tf32_kernels: FxHashSet<Option<NameId>> = fp32_matmuls
            .iter()
            .map(|&id| calls.get(id))
            .filter(|call| self.is_too_fast_without_tf32(call))
            .map(|call| call.kernel)
            .collect();
        if tf32_kernels.is_empty() {
            return;
        }
        self.calls.update(|id, mut call| {
            if tf32_kernels.contains(&call.kernel) && fp32_matmuls.binary_search(&id).is_ok() {
                call.unit = Unit::Tf32;
            }
            call
        });
    }

    /// Whether the call multiplies fp32 matrices, and is not yet known to use TF32.
    fn is_fp32_matmul(&self, call: &Call) -> bool {
        // A convolution's speed proves nothing: Winograd and FFT kernels do less arithmetic than
        // they are charged.
        if self.prices[call.price].family == Family::Convolution || call.unit == Unit::Tf32 {
            return false;
        }
        self.cost(call)
            .is_some_and(|cost| cost.dtype == Dtype::Fp32 && cost.matmul_flop_count() > 0)
    }

    fn is_too_fast_without_tf32(&self, call: &Call) -> bool {
        let has_tf32 = self
            .device_of(call)
            .is_some_and(|device| device.peak_tflop_s(Unit::Tf32).is_some());
        if !has_tf32 || call.time <= 0 {
            return false;
        }
        self.roof(call)
            .is_some_and(|roof| roof.compute > MAX_POSSIBLE_SHARE_OF_ROOF * call.time as f64)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_slower_of_arithmetic_and_traffic_sets_the_floor() {
        let roof = Roof {
            compute: compute_time(2_000_000_000, 100.0),
            memory: 6_000.0,
        };
        assert_eq!(roof.floor(), 20_000.0);
        assert!(roof.is_compute_bound());
    }
}
