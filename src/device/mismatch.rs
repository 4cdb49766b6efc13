//! Tells when the device that the user chose is not the one that ran the trace.
//!
//! Another GPU's peaks make every kernel look far below its roof, or above it. A built-in device
//! must have the peaks of the GPU that the trace names. A device file holds the user's own figures,
//! often measured ones, and is at odds only if they are far from that GPU's datasheet.

use super::{Device, Unit, table};
use std::ops::RangeInclusive;

/// Measured peaks of a GPU lie within these multiples of its datasheet's. A card with a low power
/// limit is at the lower end, and one that runs above its rated clock at the upper.
const MEASURED_OVER_DATASHEET: RangeInclusive<f64> = 0.4..=1.3;

impl Device {
    /// Whether this is a row of the built-in table, all of which are GPUs.
    pub(crate) fn is_built_in(&self) -> bool {
        table::with_id(&self.id) == Some(self)
    }

    /// Whether these cannot be the peaks of `actual`, which is a built-in device.
    pub(crate) fn is_at_odds_with(&self, actual: &Self) -> bool {
        if self.is_built_in() {
            return self.tflop_s != actual.tflop_s || self.memory_gb_s != actual.memory_gb_s;
        }
        let mut ratios = vec![self.memory_gb_s / actual.memory_gb_s];
        for unit in [Unit::Fp16, Unit::Bf16] {
            if let Some(given) = self.peak_tflop_s(unit)
                && let Some(datasheet) = actual.peak_tflop_s(unit)
            {
                ratios.push(given / datasheet);
            }
        }
        !ratios
            .iter()
            .all(|ratio| MEASURED_OVER_DATASHEET.contains(ratio))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn measured_peaks_fit_their_own_gpu_and_no_other() {
        let h100 = Device::named("h100-sxm").unwrap();
        let rtx_3090 = Device::named("rtx-3090").unwrap();
        let measured = Device {
            id: "mine".to_owned(),
            memory_gb_s: 0.9 * h100.memory_gb_s,
            ..h100.clone()
        };
        assert!(!h100.is_at_odds_with(&h100) && !measured.is_at_odds_with(&h100));
        assert!(h100.is_at_odds_with(&rtx_3090) && measured.is_at_odds_with(&rtx_3090));
    }
}
