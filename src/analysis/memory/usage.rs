//! A run's allocations and their peak, taken from the best source that its trace has.

use super::allocations::{Allocation, peak};
use super::estimated::estimated_allocations;
use super::recorded::{is_gpu, recorded_device, recorded_memory};
use super::visits::Visits;
use crate::run::View;
use crate::trace::OpId;

/// How one device's memory was used in the chosen steps.
pub(super) struct Usage {
    /// Whether the allocations are estimated from shapes. They are then only the activations.
    pub is_estimated: bool,
    /// Whether `peak_bytes` counts all that was allocated before recording began.
    pub includes_earlier: bool,
    pub allocations: Vec<Allocation>,
    pub peak_bytes: u64,
    /// The innermost operator around the allocation that reached the peak.
    pub peak_op: Option<OpId>,
}

impl Usage {
    /// Returns `None` if the trace has neither memory events nor enough shapes for an estimate.
    pub fn new(view: &View, visits: &Visits) -> Option<Self> {
        match recorded_device(view) {
            Some(device) => Some(Self::recorded(view, device)),
            None => Some(Self {
                is_estimated: true,
                ..Self::with_counted_peak(estimated_allocations(view, visits)?)
            }),
        }
    }

    fn recorded(view: &View, device: i32) -> Self {
        let recorded = recorded_memory(view, device);
        let Some(allocator_peak) = recorded.allocator_peak else {
            return Self::with_counted_peak(recorded.allocations);
        };
        Self {
            is_estimated: false,
            // Only a GPU allocator's total includes what was allocated before recording began.
            includes_earlier: is_gpu(device),
            allocations: recorded.allocations,
            peak_bytes: allocator_peak.bytes,
            peak_op: allocator_peak.op,
        }
    }

    /// Finds the peak by adding up the allocations, for want of the allocator's own total.
    fn with_counted_peak(allocations: Vec<Allocation>) -> Self {
        let peak = peak(allocations.iter().flat_map(Allocation::changes).collect());
        let peak_op = allocations
            .iter()
            .find(|allocation| allocation.made == peak.time)
            .and_then(|allocation| allocation.op);
        Self {
            is_estimated: false,
            includes_earlier: false,
            allocations,
            peak_bytes: peak.bytes as u64,
            peak_op,
        }
    }
}
