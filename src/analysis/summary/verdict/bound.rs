//! Which part of a device's time is the largest: arithmetic, memory traffic, communication, copies
//! or idle time.
//!
//! An operator without a roof could be either compute-bound or memory-bound. If its time could put
//! either of those in the lead, the answer is unknown:
//!
//! ```text
//! compute-bound    memory-bound    without a roof    bound
//!     50 ms           30 ms            10 ms         compute, since 30 + 10 < 50
//!     50 ms           30 ms            25 ms         unknown, since 30 + 25 > 50
//! ```

use crate::analysis::{Tally, Timeline};
use crate::units::micros;
use crate::vocabulary::vocabulary;

vocabulary! {
    /// What bounds a device's time. A single operator is bound only by compute or by memory.
    pub(crate) enum Bound {
        Compute = "compute",
        Memory = "memory",
        Communication = "communication",
        Transfer = "transfer",
        Idle = "idle",
        Unknown = "unknown",
    }
}

/// The time of operators, divided by which roof is above them.
#[derive(Clone, Copy)]
pub(super) struct TimeByRoof {
    pub compute_bound_us: f64,
    pub memory_bound_us: f64,
    pub without_roof_us: f64,
}

impl TimeByRoof {
    pub fn of(calls: &Tally) -> Self {
        Self {
            compute_bound_us: micros(calls.compute_bound_time),
            memory_bound_us: micros(calls.time_with_roof - calls.compute_bound_time),
            without_roof_us: micros(calls.time - calls.time_with_roof),
        }
    }
}

/// Returns the largest part of the time. Of equal parts, the first that [`Bound`] lists wins.
pub(super) fn largest_part(operators: TimeByRoof, timeline: Timeline) -> Bound {
    let operator_parts = [
        (Bound::Compute, operators.compute_bound_us),
        (Bound::Memory, operators.memory_bound_us),
    ];
    let other_parts = [
        (Bound::Communication, timeline.exposed_comm_us),
        (Bound::Transfer, timeline.exposed_transfer_us),
        (Bound::Idle, timeline.idle_us),
    ];

    let mut largest = Bound::Unknown;
    let mut largest_us = 0.0;
    for (bound, time_us) in operator_parts.into_iter().chain(other_parts) {
        if time_us > largest_us {
            largest = bound;
            largest_us = time_us;
        }
    }

    for (bound, time_us) in operator_parts {
        let could_overtake = time_us + operators.without_roof_us > largest_us;
        if bound != largest && could_overtake {
            return Bound::Unknown;
        }
    }
    largest
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The bound of 50 µs of compute-bound and 30 µs of memory-bound operators, and other time.
    fn bound_with(without_roof_us: f64, idle_us: f64) -> Bound {
        let operators = TimeByRoof {
            compute_bound_us: 50.0,
            memory_bound_us: 30.0,
            without_roof_us,
        };
        let timeline = Timeline {
            idle_us,
            ..Timeline::default()
        };
        largest_part(operators, timeline)
    }

    #[test]
    fn the_largest_part_is_the_bound() {
        assert_eq!(bound_with(10.0, 0.0), Bound::Compute);
        assert_eq!(bound_with(10.0, 70.0), Bound::Idle);
    }

    #[test]
    fn time_without_a_roof_that_could_change_the_lead_leaves_it_unknown() {
        assert_eq!(bound_with(25.0, 0.0), Bound::Unknown);
        assert_eq!(bound_with(25.0, 70.0), Bound::Unknown);
    }
}
