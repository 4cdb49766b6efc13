//! Divides a call's cost among its GPU events, so that the parts add up exactly.
//!
//! A formula gives the cost of a whole call, but tables by kernel and annotated traces need a cost
//! for each event. Each event gets a share in proportion to its duration. *Helpers* get nothing:
//! these are memsets, and kernels that only prepare or finish a matmul or convolution. The
//! longest event takes what rounding leaves over. For a matmul of 1000 FLOPs:
//!
//! ```text
//! memset             5 µs   a helper                       0 FLOPs
//! gemm              60 µs   the longest: 1000 - 333  =   667 FLOPs
//! second gemm       30 µs   1000 · 30/90             =   333 FLOPs
//! ```

use crate::cost::Cost;
use crate::names::Role;
use crate::run::{Call, Ledger};
use crate::trace::{GpuKind, Id, Ids, Trace, WorkId, row};
use std::cmp::Reverse;

/// A part of a call's cost, such as the part of one GPU event.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) struct Share {
    pub flops: u64,
    /// The part of `flops` that is in matmuls.
    pub matmul_flops: u64,
    pub bytes: u64,
}

impl Share {
    /// The share that is all of `cost`.
    pub fn whole(cost: &Cost) -> Self {
        Self {
            flops: cost.flop_count().unwrap_or(0),
            matmul_flops: cost.matmul_flop_count(),
            bytes: cost.byte_count(),
        }
    }

    /// The fraction `time / total_time` of this share, rounded down. It is empty if `total_time`
    /// is 0.
    pub fn part(self, time: i64, total_time: i64) -> Self {
        Self {
            flops: scaled(self.flops, time, total_time),
            matmul_flops: scaled(self.matmul_flops, time, total_time),
            bytes: scaled(self.bytes, time, total_time),
        }
    }

    fn minus(self, part: Self) -> Self {
        Self {
            flops: self.flops - part.flops,
            matmul_flops: self.matmul_flops - part.matmul_flops,
            bytes: self.bytes - part.bytes,
        }
    }
}

/// `count · time / total_time`, in 128 bits because FLOPs times nanoseconds overflow 64.
fn scaled(count: u64, time: i64, total_time: i64) -> u64 {
    if total_time == 0 {
        return 0;
    }
    (u128::from(count) * time as u128 / total_time as u128) as u64
}

/// What a call must remember to divide its cost among its events.
///
/// Most calls have one event, and nothing to divide. They keep the default, which takes no room in
/// a packed table.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Division {
    /// Where the call's events begin in the ledger's `events_of_calls`.
    start: u32,
    /// The total time of the events that are no helpers, in nanoseconds.
    working_time: u64,
    /// The event that takes the remainder: the longest that is no helper, or else the longest.
    main_event: Option<WorkId>,
}
row!(Division {
    start,
    working_time,
    main_event
});

impl Call {
    /// This call with nothing to divide, for a call that is to have only one piece of work.
    pub(crate) fn without_division(self) -> Self {
        Self {
            division: Division::default(),
            ..self
        }
    }
}

impl Ledger {
    /// Prepares the division of a call whose events begin at `start` in `events_of_calls`.
    pub(super) fn division(
        &self,
        trace: &Trace,
        start: u32,
        event_count: usize,
        is_matmul_like: bool,
    ) -> Division {
        if event_count < 2 {
            return Division::default();
        }
        let events = self.events_from(start, event_count);
        let main_event = events.clone().min_by_key(|&event| {
            // A helper's `None` sorts below every working time.
            let working_time = self.working_time(trace, event, is_matmul_like);
            Reverse((working_time, trace.events.gpu.get(event).span.length()))
        });
        let working_time: i64 = events
            .filter_map(|event| self.working_time(trace, event, is_matmul_like))
            .sum();
        Division {
            start,
            working_time: working_time as u64,
            main_event,
        }
    }

    /// The part of the call's cost that falls to `event`, which is one of the call's GPU events.
    pub fn share(&self, trace: &Trace, call: &Call, event: WorkId) -> Share {
        let Some(cost) = self.cost(call) else {
            return Share::default();
        };
        let whole = Share::whole(cost);
        let Some(main_event) = call.division.main_event else {
            return whole;
        };
        if event != main_event {
            return self.share_by_time(trace, call, whole, event);
        }
        let mut remainder = whole;
        for other in self.events_from(call.division.start, call.events as usize) {
            if other != main_event {
                remainder = remainder.minus(self.share_by_time(trace, call, whole, other));
            }
        }
        remainder
    }

    /// The part of `whole` that is in proportion to the event's working time.
    fn share_by_time(&self, trace: &Trace, call: &Call, whole: Share, event: WorkId) -> Share {
        let is_matmul_like = self.prices[call.price].family.is_matmul_like();
        let time = self.working_time(trace, event, is_matmul_like).unwrap_or(0);
        whole.part(time, call.division.working_time as i64)
    }

    fn events_from(&self, start: u32, count: usize) -> impl Iterator<Item = WorkId> + Clone {
        Ids::new(start.index()..start.index() + count)
            .iter()
            .map(|position| self.events_of_calls.get(position))
    }

    /// The duration of an event, or `None` if the event is only a helper of its call.
    fn working_time(&self, trace: &Trace, id: WorkId, is_matmul_like: bool) -> Option<i64> {
        let event = trace.events.gpu.get(id);
        let rearranges_operands = is_matmul_like && self.is_layout_kernel[event.name];
        let role = self.kernels.facts(event.name).and_then(|facts| facts.role);
        let only_assists = is_matmul_like && role == Some(Role::Helper);
        if event.kind == GpuKind::Memset || rearranges_operands || only_assists {
            return None;
        }
        Some(event.span.length())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_part_is_rounded_down() {
        assert_eq!(scaled(1000, 30, 90), 333);
    }

    #[test]
    fn a_part_of_no_time_is_empty() {
        assert_eq!(scaled(1000, 0, 0), 0);
    }

    #[test]
    fn large_counts_and_long_times_do_not_overflow() {
        assert_eq!(scaled(1 << 60, 1 << 30, 1 << 32), 1 << 58);
    }
}
