//! The gaps in which the busiest device is idle, and the part of each for which it waits for the
//! host.
//!
//! The work that ends a gap is queued when its launch call returns. Until then the GPU waits for the
//! host. A gap after the last work of a step is the host's too.
//!
//! ```text
//! µs      0               800    830                 1100
//! host    | data loader   | launch |
//! GPU   ##|                                           |## next kernel
//!         |<--- waits for host --->|<--- queued ----->|
//! ```

use crate::names::Tag;
use crate::parallel::{Merge, merged};
use crate::run::{ProcessorId, View};
use crate::trace::{IdVec, Ids, Intervals, NameId, Span, WorkId};

/// Work that was already queued follows the work before it within this time.
pub(crate) const MAX_QUEUED_GAP_NS: i64 = 5_000;
/// A queued kernel starts within microseconds. After a longer delay, it has waited for something.
pub(crate) const MAX_START_DELAY_NS: i64 = 100_000;

/// A span in which the device is idle.
#[derive(Clone, Copy, Default)]
pub(crate) struct Gap {
    pub span: Span,
    /// The work that ends the gap, or `None` at the end of the run.
    pub next: Option<WorkId>,
    /// When the host had done its part, so that the next work could start. This may be long before
    /// the gap.
    pub queued: i64,
}

impl Gap {
    /// The part of the gap before its next work was queued. It may have no length.
    pub fn waiting_for_host(&self) -> Span {
        Span {
            start: self.span.start,
            end: self.queued.clamp(self.span.start, self.span.end),
        }
    }
}

impl View {
    /// Calls `add` for each gap of the busiest device, on all threads. The gaps add up to its idle
    /// time.
    pub fn fold_gaps<Sum: Merge + Default + Send>(
        &self,
        add: impl Fn(&mut Sum, Gap) + Sync,
    ) -> Sum {
        let id = self.main_processor();
        let Some(part) = self.part() else {
            return self.fold_gaps_of(id, add);
        };
        let left_out = &self.processor(id).unrecorded_time.left_out;
        part.surroundings.fold_gaps_of(id, |sum, gap| {
            for span in left_out.gaps_in(gap.span) {
                add(sum, Gap { span, ..gap });
            }
        })
    }

    /// Like [`fold_gaps`](Self::fold_gaps), for any processor of a view of whole steps.
    pub(crate) fn fold_gaps_of<Sum: Merge + Default + Send>(
        &self,
        processor: ProcessorId,
        add: impl Fn(&mut Sum, Gap) + Sync,
    ) -> Sum {
        let processor = self.processor(processor);
        let Some(window) = processor.window else {
            return Sum::default();
        };
        // Work of other steps may run between that of the chosen steps, and its time is not idle.
        let no_work = Intervals::default();
        let other_work = if self.selection.steps.is_some() {
            &processor.busy
        } else {
            &no_work
        };
        let is_pageable_copy = Tag::PageableCopy.among(&self.trace);
        let add_gaps_in = |sum: &mut Sum, between: Span, next: Option<WorkId>| {
            let queued = match next {
                Some(work) => self.time_of_queueing(work, between, &is_pageable_copy),
                None => between.end,
            };
            for without_work in other_work.gaps_in(between.clipped(window)) {
                // Unrecorded time is not idle either.
                for span in processor.unrecorded_time.left_out.gaps_in(without_work) {
                    add(sum, Gap { span, next, queued });
                }
            }
        };

        let span_at = |position| self.work(self.work_at(position)).span;
        let pieces = processor
            .work
            .pieces_with_reach(|position| Some(span_at(position).end));
        merged(&pieces, &|(piece, end_of_earlier_work): (Ids<u32>, i64)| {
            let mut sum = Sum::default();
            let mut busy_until = end_of_earlier_work.max(window.start);
            for position in piece.iter() {
                let span = span_at(position);
                if span.start > busy_until {
                    let between = Span {
                        start: busy_until,
                        end: span.start,
                    };
                    add_gaps_in(&mut sum, between, Some(self.work_at(position)));
                }
                busy_until = busy_until.max(span.end);
            }
            if piece.end == processor.work.end && window.end > busy_until {
                add_gaps_in(
                    &mut sum,
                    Span {
                        start: busy_until,
                        end: window.end,
                    },
                    None,
                );
            }
            sum
        })
    }

    /// The spans in which the busiest device waits for the host, in order.
    pub fn idle_for_host(&self) -> Vec<Span> {
        self.fold_gaps(|spans: &mut Vec<Span>, gap| {
            let span = gap.waiting_for_host();
            if span.length() > 0 {
                spans.push(span);
            }
        })
    }

    fn time_of_queueing(
        &self,
        id: WorkId,
        gap: Span,
        is_pageable_copy: &IdVec<NameId, bool>,
    ) -> i64 {
        if !self.on_gpu() {
            return gap.end;
        }
        // Without launch calls, only the length of a gap tells whether its work was queued.
        if !self.host.has_launch_calls {
            return if gap.length() > MAX_QUEUED_GAP_NS {
                gap.end
            } else {
                gap.start
            };
        }
        // The host stages a copy of pageable memory until the copy starts, unless the GPU stalls.
        if is_pageable_copy[self.trace.events.gpu.get(id).name] {
            let processor = self.processor(self.main_processor());
            let first_stall = processor.unrecorded_time.stalled.parts_in(gap).next();
            return first_stall.map_or(gap.end, |stall| stall.start);
        }
        self.links
            .queued(&self.trace, id)
            .unwrap_or(self.work(id).launched)
    }
}
