//! The bytes that a chain of operators would still move if it were one fused kernel.
//!
//! A fused kernel reads the chain's inputs once and writes its last output once. A trace does not
//! name tensors, so sizes stand in for names: an input of the same size as an earlier input or
//! output is taken to be that tensor. A wrong guess can only lower the result, which so stays a
//! lower bound.
//!
//! ```text
//!                 reads          writes    a fused kernel
//! y = exp(x)      400 MB         400 MB    reads 400 MB
//! z = y * w       400 + 1 MB     400 MB    reads 1 MB, since a tensor of 400 MB is known
//! out = sum(z)    400 MB         2 MB      writes 2 MB, and so moves 403 MB in all
//! ```

use crate::names::optimizer_passes;
use crate::run::{Call, View};
use crate::trace::{FastIndexMap, NameId, Tensor};

/// Sizes are remembered for this many tensors back, which keeps the work on long chains linear.
const MAX_REMEMBERED_SIZES: usize = 64;
/// No longer period is looked for, for the same reason.
const MAX_PERIOD: usize = 64;
/// An operator of an optimizer writes the parameters or a state of their size if it writes more
/// than this share of what the largest writes. The others only write such things as step counters.
const MIN_SHARE_OF_LARGEST_WRITE: f64 = 1.0 / 8.0;

/// After how many operators a chain repeats itself, or its length if it does not. A chain that
/// repeats applies the same steps to several tensors in turn, and needs a fused kernel for each.
pub(crate) fn period_of<Name: PartialEq>(operators: &[Name]) -> usize {
    let length = operators.len();
    for period in 2..=length.min(MAX_PERIOD) {
        if length.is_multiple_of(period) && operators[period..] == operators[..length - period] {
            return period;
        }
    }
    length
}

/// The bytes that the fused kernels of a chain move, one kernel for each `period` calls.
/// `optimizer` is the name of the range of the optimizer's step, if the chain is inside one.
pub(crate) fn least_traffic(
    view: &View,
    chain: &[Call],
    period: usize,
    optimizer: Option<NameId>,
) -> f64 {
    let bytes: f64 = chain
        .chunks(period)
        .map(|calls| bytes_of_one_kernel(view, calls))
        .sum();
    let Some(range) = optimizer else {
        return bytes;
    };
    // An optimizer's states all have one size, so sizes alone would take them for one tensor.
    let passes = optimizer_passes(view.trace.name(range));
    bytes.max(passes as f64 * parameter_bytes(view, chain))
}

/// The size of the parameters that an optimizer's chain updates. Each of its operators passes over
/// the parameters at least once, so the operator that writes least bounds their size from above.
fn parameter_bytes(view: &View, chain: &[Call]) -> f64 {
    let mut written_by_operator: FastIndexMap<NameId, f64> = FastIndexMap::default();
    for call in chain {
        if let Some(cost) = view.cost(call) {
            let operator = view.price(call.price).name;
            *written_by_operator.entry(operator).or_default() +=
                cost.written.get().unwrap_or(0) as f64;
        }
    }
    let largest = written_by_operator.values().copied().fold(0.0, f64::max);
    written_by_operator
        .into_values()
        .filter(|&bytes| bytes > largest * MIN_SHARE_OF_LARGEST_WRITE)
        .fold(largest, f64::min)
}

fn bytes_of_one_kernel(view: &View, calls: &[Call]) -> f64 {
    let mut known_sizes: Vec<u64> = Vec::new();
    let mut bytes_read = 0.0;
    let mut last_written = 0;
    for (position, call) in calls.iter().enumerate() {
        let Some(cost) = view.cost(call) else {
            continue;
        };
        let read = cost.read.get().unwrap_or(0);
        let written = cost.written.get().unwrap_or(0);

        let mut new_input_bytes: u64 = 0;
        let signature = &view.trace.symbols.signatures[view.price(call.price).signature];
        for tensor in signature.tensors() {
            let size = tensor.byte_count().unwrap_or(0);
            // An operator that allocates no output writes into one of its arguments.
            let is_destination = !cost.allocates && size == written;
            if !is_destination && !is_known(tensor, size, &known_sizes) {
                new_input_bytes = new_input_bytes.saturating_add(size);
            }
            known_sizes.push(size);
        }

        if position == 0 {
            bytes_read += read as f64;
        } else {
            bytes_read += new_input_bytes.min(read) as f64;
        }
        known_sizes.push(written);
        last_written = written;
    }
    bytes_read + last_written as f64
}

/// Whether a tensor of `size` bytes could be a recent one, or a slice of a larger recent one.
fn is_known(tensor: &Tensor, size: u64, known_sizes: &[u64]) -> bool {
    let mut recent = known_sizes.iter().rev().take(MAX_REMEMBERED_SIZES);
    recent.any(|&known| known == size || (known > size && is_slice(tensor)))
}

/// Whether a tensor skips elements of its storage.
fn is_slice(tensor: &Tensor) -> bool {
    let offset_of_last_element: f64 = tensor
        .dims
        .iter()
        .zip(&tensor.strides)
        .map(|(&dim, &stride)| dim.saturating_sub(1) as f64 * stride as f64)
        .sum();
    let element_count: f64 = tensor.dims.iter().map(|&dim| dim as f64).product();
    offset_of_last_element + 1.0 > element_count
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_period_divides_the_chain_evenly() {
        assert_eq!(period_of(&["mul", "add", "mul", "add", "mul", "add"]), 2);
        assert_eq!(period_of(&["mul", "add", "mul", "add", "mul"]), 5);
        assert_eq!(period_of(&["exp", "neg", "sqrt"]), 3);
    }
}
