//! Divides a call's cost among its GPU events by duration, so that the parts add up exactly.

use crate::cost::Cost;
use crate::run::{Call, Ledger};
use crate::trace::{GpuKind, Id, Ids, Trace, WorkId, row};
use std::cmp::Reverse;

/// One GPU event's part of its call.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Share {
    pub flops: u64,
    pub matmul_flops: u64,
    pub bytes: u64,
}

impl Share {
    pub fn whole(cost: &Cost) -> Self {
        Self {
            flops: cost.flop_count().unwrap_or(0),
            matmul_flops: cost.matmul_flop_count(),
            bytes: cost.byte_count(),
        }
    }

    pub fn part(self, time: i64, of: i64) -> Self {
        let part = |whole: u64| {
            (u128::from(whole) * time as u128)
                .checked_div(of as u128)
                .unwrap_or(0) as u64
        };
        Self {
            flops: part(self.flops),
            matmul_flops: part(self.matmul_flops),
            bytes: part(self.bytes),
        }
    }

    fn less(self, part: Self) -> Self {
        Self {
            flops: self.flops - part.flops,
            matmul_flops: self.matmul_flops - part.matmul_flops,
            bytes: self.bytes - part.bytes,
        }
    }
}

/// Empty for a call with one event.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Division {
    /// Where its events begin among those of all calls.
    place: u32,
    /// The time of the events that are no helpers.
    weight: u64,
    /// The longest of those, which takes the remainder.
    main: Option<WorkId>,
}
row!(Division {
    place,
    weight,
    main
});

impl Ledger {
    fn events_at(&self, place: u32, count: usize) -> impl Iterator<Item = WorkId> + Clone {
        Ids::new(place.index()..place.index() + count)
            .iter()
            .map(|place| self.events_of_calls.get(place))
    }

    /// `None` for a helper.
    fn working_time(&self, trace: &Trace, id: WorkId, is_product: bool) -> Option<i64> {
        let event = trace.events.gpu.get(id);
        let is_helper =
            event.kind == GpuKind::Memset || (is_product && self.is_layout_kernel[event.name]);
        (!is_helper).then(|| event.span.length())
    }

    pub(crate) fn division(
        &self,
        trace: &Trace,
        place: u32,
        count: usize,
        is_product: bool,
    ) -> Division {
        if count < 2 {
            return Division::default();
        }
        let events = self.events_at(place, count);
        let time = |id| self.working_time(trace, id, is_product);
        let main = events
            .clone()
            .min_by_key(|&id| Reverse((time(id), trace.events.gpu.get(id).span.length())));
        Division {
            place,
            weight: events.filter_map(time).sum::<i64>() as u64,
            main,
        }
    }

    /// `event` is one of the call's.
    pub fn share(&self, trace: &Trace, call: &Call, event: WorkId) -> Share {
        let (
            whole,
            Division {
                place,
                weight,
                main,
            },
        ) = (self.cost(call).map(Share::whole), call.division);
        let (Some(whole), Some(main)) = (whole, main) else {
            return whole.unwrap_or_default();
        };
        let is_product = self.prices[call.price].family.is_product();
        let part = |id| {
            whole.part(
                self.working_time(trace, id, is_product).unwrap_or(0),
                weight as i64,
            )
        };
        if event != main {
            return part(event);
        }
        self.events_at(place, call.events as usize)
            .filter(|&id| id != main)
            .map(part)
            .fold(whole, Share::less)
    }
}
