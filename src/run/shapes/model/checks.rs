//! Catches a configuration that has the trace's structure, but belongs to a model of another size.
//!
//! Two models with the same number of layers run the same series of kernels, so the order of the
//! kernels cannot tell them apart. Two other things can:
//!
//! - **Shapes.** A matmul that records its shapes, or whose kernel has them in its name, must have
//!   the weights that the configuration says.
//! - **Speed.** No matmul can be much faster than its roof. If the configuration's weights need
//!   20 µs to be read and the kernel took 10 µs, the real weights are smaller.
//!
//! Without shapes, the configuration of a smaller model passes both checks, and
//! [`too_small`](super::too_small) looks for that. Each check returns the reason for the user as its
//! error.

use super::Fitter;
use crate::control::Control;
use crate::cost::{Cost, Part, PassSizes};
use crate::device::Device;
use crate::names::weights_of;
use crate::run::ProcessorId;
use crate::run::ledger::roof::{MAX_POSSIBLE_SHARE_OF_ROOF, compute_time, unit_for};
use crate::trace::{NameId, WorkId};
use crate::units::counted;

/// Libraries pad a dimension by less than this factor, so a larger size is that of another model.
const MAX_PADDING_FACTOR: f64 = 1.1;

impl Fitter<'_> {
    /// Checks the part's weights against the recorded shapes of its `first_kernel`, or else against
    /// any sizes in the name of its main kernel.
    pub(super) fn check_shapes(
        &self,
        sizes: &PassSizes,
        part: Part,
        kernel_name: NameId,
        first_kernel: WorkId,
    ) -> Result<(), String> {
        // The head may run on fewer rows than the layers, so its FLOPs do not give its weights.
        if part == Part::Head {
            return Ok(());
        }
        let Some(matrix) = sizes.matrix(part) else {
            return Ok(());
        };
        let expected_weights = matrix.elements().get().unwrap_or(u64::MAX);

        let recorded = self
            .recorded_cost(first_kernel)
            .filter(|cost| cost.matmul_flop_count() > 0);
        let seen_weights = match recorded {
            // A matmul does two FLOPs for each weight and each row.
            Some(cost) => Some(cost.matmul_flop_count() / 2 / sizes.rows),
            None => weights_of(self.trace.name(kernel_name)),
        };
        let seen_depth = recorded.and_then(|cost| cost.depth);
        if seen_weights.is_none_or(|weights| is_equal_or_padded(weights, expected_weights))
            && seen_depth.is_none_or(|depth| is_equal_or_padded(depth, matrix.k))
        {
            return Ok(());
        }

        let seen = match recorded.and_then(|cost| cost.label.as_deref()) {
            Some(label) => label.to_owned(),
            None => format!("{} weights", seen_weights.unwrap_or(0)),
        };
        Err(format!(
            "its {} has {}×{} weights on each of {}, but the trace shows {seen}; see also {}",
            part.name(),
            expected_weights / matrix.k.max(1),
            matrix.k,
            counted(sizes.tensor_parallel as usize, "rank"),
            Control::TensorParallel
        ))
    }

    /// Checks that the device could have done the work of `cost` in the time of the `kernels`.
    pub(super) fn check_speed(
        &self,
        processor: ProcessorId,
        part: Part,
        cost: &Cost,
        kernels: &[WorkId],
    ) -> Result<(), String> {
        // Only dense matmuls have a depth. Experts and attention are not checked, since uneven
        // routing and shared prefixes do make them faster than their cost suggests.
        if cost.depth.is_none() {
            return Ok(());
        }
        let Ok(device) = &self.ledger.processors[processor].device else {
            return Ok(());
        };
        let time = self.time_of(kernels);
        if time <= 0 {
            return Ok(());
        }

        // The kernels get the benefit of the doubt: a cache that is full of their data.
        let cached_bytes = device.cache_bytes.unwrap_or(0);
        let uncached_bytes = cost.byte_count().saturating_sub(cached_bytes);
        let least_memory_time = uncached_bytes as f64 / device.memory_gb_s;

        let share_of_roof = least_compute_time(device, cost).max(least_memory_time) / time as f64;
        if share_of_roof > MAX_POSSIBLE_SHARE_OF_ROOF {
            return Err(format!(
                "its {} would have run {share_of_roof:.1} times as fast as the device can; is the \
                 model smaller, or split further ({})?",
                part.name(),
                Control::TensorParallel
            ));
        }
        Ok(())
    }
}

/// The nanoseconds that a matmul's arithmetic needs at the peak, with TF32 if that could help. It
/// is 0 if the peak is unknown.
pub(super) fn least_compute_time(device: &Device, cost: &Cost) -> f64 {
    let may_use_tf32 = true;
    let unit = device.available(unit_for(cost, may_use_tf32));
    match device.peak_tflop_s(unit) {
        Some(peak) => compute_time(cost.matmul_flop_count(), peak),
        None => 0.0,
    }
}

/// Whether a size in the trace is the expected size, allowing for a library's padding.
fn is_equal_or_padded(seen: u64, expected: u64) -> bool {
    (1.0..=MAX_PADDING_FACTOR).contains(&(seen as f64 / expected as f64))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_size_may_be_a_little_larger_but_never_smaller() {
        assert!(is_equal_or_padded(2880, 2880));
        assert!(is_equal_or_padded(3072, 2880));
        assert!(!is_equal_or_padded(4096, 2880));
        assert!(!is_equal_or_padded(2879, 2880));
    }
}
