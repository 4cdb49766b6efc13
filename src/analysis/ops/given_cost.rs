//! Measures a kernel against its roof by the FLOPs and bytes that its author gives for one launch.
//!
//! The trace does not say which units a custom kernel uses. So its arithmetic is held against the
//! highest peak that the device has for its dtype, which for 16 bits or fewer is the Tensor Cores'.

use super::explain::{Explanation, PerCall};
use crate::analysis::Bound;
use crate::control::Control;
use crate::device::{Device, Unit};
use crate::run::ledger::roof::{compute_time, matmul_unit};
use crate::run::{Roof, View};
use crate::trace::Dtype;
use crate::units::{parse_bytes, ratio};

/// The work of one call or launch, as the user states it.
#[derive(Clone, Copy, Default)]
pub(crate) struct GivenCost {
    pub flops: Option<u64>,
    pub bytes: Option<u64>,
    /// The dtype of the arithmetic, if the user names it.
    pub dtype: Option<Dtype>,
}

impl GivenCost {
    pub fn is_given(self) -> bool {
        self.flops.is_some() || self.bytes.is_some()
    }

    /// Replaces all costs of an explanation, and all that follows from them.
    pub(super) fn apply_to(self, view: &View, explanation: &mut Explanation) {
        explanation.formula = Some("as given for one call".to_owned());
        explanation.assumptions = vec!["every call does the work that was given".to_owned()];
        let row = &mut explanation.row;
        let known_dtype = self.dtype.or(row.dtype.and_then(Dtype::from_name));
        if known_dtype.is_none() && self.flops.is_some() {
            let assumption = format!(
                "the arithmetic is in fp32; name another with {}",
                Control::Dtype
            );
            explanation.assumptions.push(assumption);
        }
        let dtype = known_dtype.unwrap_or(Dtype::Fp32);
        let processor = view
            .processors()
            .iter()
            .find(|processor| processor.gpu == row.gpu);
        let device = processor
            .and_then(|processor| processor.device.as_ref().ok())
            .filter(|_| view.times_measure_real_work());
        let uses_tf32 = row.unit == Some(Unit::Tf32) || row.uses_matrix_units == Some(true);
        let per_call = self.per_call(
            row.time_us / row.calls as f64,
            device,
            matmul_unit(dtype, uses_tf32),
        );

        let in_all_calls = |count: u64| count.saturating_mul(row.calls);
        row.flops = self.flops.map(in_all_calls);
        row.bytes = self.bytes.map(in_all_calls);
        row.tflop_s = row
            .flops
            .and_then(|flops| ratio(flops as f64 / 1e6, row.time_us));
        row.gb_s = row
            .bytes
            .and_then(|bytes| ratio(bytes as f64 / 1e3, row.time_us));
        row.flop_per_byte = self
            .flops
            .zip(self.bytes)
            .and_then(|(flops, bytes)| ratio(flops as f64, bytes as f64));
        row.forget_what_formulas_gave();
        row.dtype = Some(dtype.name());

        let lacks_peak = self.flops.is_some() && per_call.compute_floor_us.is_none();
        if device.is_some() && !lacks_peak {
            // The unit does not matter to a roof, so these are in microseconds.
            let roof = Roof {
                compute: per_call.compute_floor_us.unwrap_or(0.0),
                memory: per_call.memory_floor_us.unwrap_or(0.0),
            };
            let bound = if roof.is_compute_bound() {
                Bound::Compute
            } else {
                Bound::Memory
            };
            row.floor_us = Some(roof.floor() * row.calls as f64);
            row.roof_fraction = ratio(roof.floor(), per_call.time_us);
            // With only one of the two counts, the other might be the limit.
            row.bound = self.flops.and(self.bytes).map(|_| bound.name());
            if row.roof_fraction > Some(1.0) {
                row.above_roof = Some(super::AboveRoof::Assumption.name());
            }
        }
        explanation.per_call = Some(per_call);
    }

    fn per_call(self, time_us: f64, device: Option<&Device>, unit: Unit) -> PerCall {
        let unit = device.map_or(unit, |device| device.available(unit));
        let peak_tflop_s = device.and_then(|device| device.peak_tflop_s(unit));
        let memory_gb_s = device.map(|device| device.memory_gb_s);
        PerCall {
            time_us,
            flops: self.flops,
            bytes: self.bytes,
            unit: unit.name(),
            peak_tflop_s,
            memory_gb_s,
            compute_floor_us: self
                .flops
                .zip(peak_tflop_s)
                .map(|(flops, peak)| compute_time(flops, peak) / 1e3),
            memory_floor_us: self
                .bytes
                .zip(memory_gb_s)
                .map(|(bytes, gb_s)| bytes as f64 / gb_s / 1e3),
        }
    }

    /// Parses a count such as `2.1e9`, `4MB`, `1.5G` or `2*4096*4096*1024`.
    pub fn parse_count(text: &str) -> Result<u64, &'static str> {
        const FORM: &str = "give a number such as 2.1e9 or 4MB, or a product such as 2*4096*4096";

        let mut product = 1.0;
        for factor in text.split('*').map(str::trim) {
            product *= match factor.parse::<f64>() {
                Ok(number) if number >= 0.0 => number,
                _ => parse_bytes(factor).ok_or(FORM)? as f64,
            };
        }
        if product < i64::MAX as f64 {
            Ok(product.round() as u64)
        } else {
            Err(FORM)
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_count_may_have_a_prefix_or_be_a_product() {
        let counts = ["2.1e9", "4MB", "1.5G", "2 * 1024 * 0.5", "0"].map(GivenCost::parse_count);
        assert_eq!(
            counts,
            [
                Ok(2_100_000_000),
                Ok(4_000_000),
                Ok(1_500_000_000),
                Ok(1024),
                Ok(0)
            ]
        );
        for wrong in ["", "-1", "2**3", "1e30", "nan", "many"] {
            assert!(GivenCost::parse_count(wrong).is_err(), "{wrong}");
        }
    }
}
