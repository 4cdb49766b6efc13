//! A tensor's size and lifetime, and the most memory that many tensors hold at once.

use crate::trace::OpId;
use rayon::slice::ParallelSliceMut;

/// The time at which an allocation from before the recording was made.
pub(super) const BEFORE_RECORDING: i64 = i64::MIN;
/// The time at which an allocation that outlives the trace is freed.
pub(super) const NEVER: i64 = i64::MAX;
/// No one tensor is larger than this (4 TiB). Sizes from shapes are capped here, so that their sums
/// cannot overflow.
pub(super) const MAX_TENSOR_BYTES: u64 = 1 << 42;

/// One block of memory, from its allocation to its release. Times are on the host's clock.
#[derive(Clone, Copy)]
pub(super) struct Allocation {
    pub bytes: i64,
    /// When it was allocated, or [`BEFORE_RECORDING`].
    pub made: i64,
    /// When it was released, or [`NEVER`].
    pub freed: i64,
    /// The innermost operator that was running when it was allocated.
    pub op: Option<OpId>,
}

/// Memory that is gained or lost at one moment.
///
/// Changes sort by their fields in turn. So among changes with equal `time` and `order`, releases
/// come first, and a tensor that replaces another is not counted beside it.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Change {
    pub time: i64,
    /// Orders the changes within one nanosecond. It is 0 unless they must keep an order.
    pub order: i64,
    /// Negative for a release.
    pub bytes: i64,
}

impl Allocation {
    /// The allocation and its release.
    pub fn changes(&self) -> [Change; 2] {
        let allocation = Change {
            time: self.made,
            order: 0,
            bytes: self.bytes,
        };
        let release = Change {
            time: self.freed,
            // A tensor that lives for no measurable time is still allocated before it is released.
            order: if self.freed == self.made { 1 } else { 0 },
            bytes: -self.bytes,
        };
        [allocation, release]
    }
}

/// The most memory that is held at once, and the first time at which it is.
pub(super) struct Peak {
    pub bytes: i64,
    pub time: i64,
}

/// Finds the highest running total of the changes, which may come in any order.
pub(super) fn peak(mut changes: Vec<Change>) -> Peak {
    changes.par_sort_unstable();
    let mut peak = Peak {
        bytes: 0,
        time: BEFORE_RECORDING,
    };
    let mut total: i64 = 0;
    for change in changes {
        total = total.saturating_add(change.bytes);
        if total > peak.bytes {
            peak = Peak {
                bytes: total,
                time: change.time,
            };
        }
    }
    peak
}

#[cfg(test)]
mod tests {
    use super::*;

    fn tensor(bytes: i64, made: i64, freed: i64) -> Allocation {
        Allocation {
            bytes,
            made,
            freed,
            op: None,
        }
    }

    fn peak_of(tensors: &[Allocation]) -> Peak {
        peak(tensors.iter().flat_map(Allocation::changes).collect())
    }

    #[test]
    fn a_tensor_is_not_counted_beside_the_one_that_it_replaces() {
        let peak = peak_of(&[tensor(100, 0, 10), tensor(70, 10, 20)]);
        assert_eq!(peak.bytes, 100);
        assert_eq!(peak.time, 0);
    }

    #[test]
    fn a_tensor_without_a_duration_still_counts() {
        let peak = peak_of(&[tensor(100, 0, NEVER), tensor(70, 5, 5)]);
        assert_eq!(peak.bytes, 170);
        assert_eq!(peak.time, 5);
    }
}
