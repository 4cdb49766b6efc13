//! Divides the idle time of the busiest device among its causes.
//!
//! Each gap between two pieces of work is cut into parts. A cold start and the profiler's own
//! stalls come off first. What remains depends on when the work that ends the gap was queued, which
//! is when its launch call returned. Until then the GPU waits for the host, so the host's activity
//! is the cause. A long delay after that is a wait for another stream or process.
//!
//! ```text
//! µs      0               800    830                 1100
//! host    | data loader   | launch |
//! GPU   ##|                                           |## next kernel
//! cause   | DataLoading   |Launching| Blocked         |
//! ```

use crate::names::Tag;
use crate::parallel::{Merge, merged};
use crate::run::View;
use crate::trace::{FastIndexMap, IdVec, Ids, Intervals, LaunchId, NameId, Span, WorkId};
use rayon::prelude::*;

/// Launching one kernel takes microseconds. In a longer gap, the host is doing something else.
pub(crate) const MAX_LAUNCH_GAP_NS: i64 = 1_000_000;
/// A queued kernel starts within microseconds. After a longer delay, it has waited for something.
pub(crate) const MAX_START_DELAY_NS: i64 = 100_000;
/// A launch call explains a long delay if it fills over half of it, which no shorter call can do.
const MIN_SLOW_LAUNCH_NS: i64 = MAX_START_DELAY_NS / 2 + 1;

/// Why the device is idle.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) enum GapCause {
    /// The host loads, compiles or sets up something.
    ColdStart,
    /// The profiler holds the host up.
    Profiler,
    /// The host is inside the data loader.
    DataLoading,
    /// The driver allocates or frees memory, or loads code.
    Allocation,
    /// The host had waited for the device, and so had nothing queued.
    Sync,
    /// The host does something else for longer than launching takes.
    HostWork,
    /// The host is on its way to the next launch.
    Launching,
    /// The next kernel was already queued.
    Queued,
    /// The next kernel was queued, and still took long to start.
    Blocked,
}

impl GapCause {
    /// Whether the cause has a meaning in a trace without a GPU, where nothing is launched.
    pub fn exists_on_cpu(self) -> bool {
        matches!(self, Self::ColdStart | Self::Profiler | Self::DataLoading)
    }
}

/// One gap, with the events around it that can name it.
#[derive(Clone, Copy, Default)]
pub(crate) struct Gap {
    pub span: Span,
    /// A synchronising call that returned between the gap's start and the next launch.
    pub sync: Option<LaunchId>,
    /// The work that ends the gap.
    pub next: Option<WorkId>,
}

/// The part of a gap that has one cause.
pub(crate) struct GapPart {
    pub cause: GapCause,
    /// Its length is exact. Its position is not, since a gap's parts are laid end to end.
    pub span: Span,
    pub gap: Gap,
}

/// All idle time with one cause.
#[derive(Default)]
pub(crate) struct Gaps {
    /// How many gaps have a part with the cause.
    pub count: u64,
    /// The summed length of those parts, in nanoseconds.
    pub time: i64,
    /// The longest of the gaps, which serves as an example.
    pub longest: Gap,
}

impl Merge for Gaps {
    fn merge(&mut self, later: Self) {
        self.count += later.count;
        self.time += later.time;
        if later.longest.span.length() > self.longest.span.length() {
            self.longest = later.longest;
        }
    }
}

/// The idle time of the busiest device, in the order of [`GapCause`].
pub(super) fn gaps_by_cause(view: &View) -> FastIndexMap<GapCause, Gaps> {
    let mut by_cause = fold_gaps(view, |by_cause: &mut FastIndexMap<_, Gaps>, part| {
        by_cause.entry(part.cause).or_default().merge(Gaps {
            count: 1,
            time: part.span.length(),
            longest: part.gap,
        });
    });
    if !view.on_gpu() {
        by_cause.retain(|cause, _| cause.exists_on_cpu());
    }
    by_cause.sort_unstable_keys();
    by_cause
}

/// Calls `add` for each part of each gap of the busiest device. The sweep runs on all threads.
pub(crate) fn fold_gaps<Sum: Merge + Default + Send>(
    view: &View,
    add: impl Fn(&mut Sum, GapPart) + Sync,
) -> Sum {
    let divider = GapDivider::new(view);
    let processor = view.processor(view.main_processor());
    let window_start = processor.window.map_or(0, |window| window.start);
    // Work of other steps may run between that of the chosen steps, and its time is not idle.
    let no_work = Intervals::default();
    let other_work = if view.selection.steps.is_some() {
        &processor.busy
    } else {
        &no_work
    };

    let pieces = processor
        .work
        .pieces_with_reach(|position| Some(view.work(view.work_at(position)).span.end));
    merged(&pieces, &|(piece, end_of_earlier_work): (Ids<u32>, i64)| {
        let mut sum = Sum::default();
        let mut busy_until = end_of_earlier_work.max(window_start);
        for position in piece.iter() {
            let id = view.work_at(position);
            let span = view.work(id).span;
            if span.start > busy_until {
                let between = Span {
                    start: busy_until,
                    end: span.start,
                };
                for without_work in other_work.gaps_in(between) {
                    // Unrecorded time is not idle either.
                    for gap in processor.unrecorded_time.left_out.gaps_in(without_work) {
                        divider.divide(gap, id, &mut |part| add(&mut sum, part));
                    }
                }
            }
            busy_until = busy_until.max(span.end);
        }
        sum
    })
}

/// Knows when the host did the things that can hold a device up.
struct GapDivider<'a> {
    view: &'a View,
    allocating: Intervals,
    launching_slowly: Intervals,
    /// The synchronising calls, each after the time at which it returned, in order.
    syncs: Vec<(i64, LaunchId)>,
    is_pageable_copy: IdVec<NameId, bool>,
}

impl<'a> GapDivider<'a> {
    fn new(view: &'a View) -> Self {
        let trace = &view.trace;
        let launches = &trace.events.launches;
        let is_sync = Tag::SyncCall.among(trace);
        let mut syncs = launches.ids().select(|id| {
            let call = launches.get(id);
            is_sync[call.name].then_some((call.span.end, id))
        });
        syncs.par_sort_unstable();
        let allocates =
            trace.by_name(|name| Tag::DriverAllocation.fits(name) || Tag::CodeLoading.fits(name));
        Self {
            view,
            allocating: trace.time_in_calls(&allocates, 0),
            launching_slowly: trace.time_in_calls(&Tag::Launch.among(trace), MIN_SLOW_LAUNCH_NS),
            syncs,
            is_pageable_copy: Tag::PageableCopy.among(trace),
        }
    }

    /// Calls `add` for each part of a gap that the work `next` ends.
    fn divide(&self, gap: Span, next: WorkId, add: &mut impl FnMut(GapPart)) {
        let stalls = &self.view.stalls;
        add_stall(GapCause::ColdStart, &stalls.cold, gap, add);
        add_stall(GapCause::Profiler, &stalls.profiler, gap, add);

        let queued = self.time_of_queueing(next);
        for warm in stalls.cold.gaps_in(gap) {
            for without_stalls in stalls.profiler.gaps_in(warm) {
                self.divide_without_stalls(without_stalls, next, queued, add);
            }
        }
    }

    /// When the host had done its part, so that the work could start.
    fn time_of_queueing(&self, id: WorkId) -> i64 {
        let view = self.view;
        let work = view.work(id);
        if !view.on_gpu() {
            return work.launched;
        }
        // The host stages a copy of pageable memory until the copy starts.
        if self.is_pageable_copy[view.trace.events.gpu.get(id).name] {
            return work.span.start;
        }
        view.links.queued(&view.trace, id).unwrap_or(work.launched)
    }

    fn divide_without_stalls(
        &self,
        gap: Span,
        next: WorkId,
        queued: i64,
        add: &mut impl FnMut(GapPart),
    ) {
        let was_queued = queued <= gap.start;
        let sync = self.first_sync_between(gap.start, queued);
        let blocked = self.blocked_time(gap, queued);

        let waiting_for_host = Span {
            start: gap.start,
            end: if was_queued {
                gap.start
            } else {
                gap.end - blocked
            },
        };
        let loading = self.view.phases.data.within(waiting_for_host);
        let not_loading = waiting_for_host.length() - loading;
        let allocating = self.allocating.within(waiting_for_host).min(not_loading);

        let rest = gap.length() - blocked - loading - allocating;
        let cause_of_rest = if was_queued {
            GapCause::Queued
        } else if rest > MAX_LAUNCH_GAP_NS {
            GapCause::HostWork
        } else if sync.is_some() {
            GapCause::Sync
        } else {
            GapCause::Launching
        };

        let mut start = gap.start;
        for (cause, time) in [
            (GapCause::DataLoading, loading),
            (GapCause::Allocation, allocating),
            (cause_of_rest, rest),
            (GapCause::Blocked, blocked),
        ] {
            if time > 0 {
                let end = start + time;
                add(GapPart {
                    cause,
                    span: Span { start, end },
                    gap: Gap {
                        span: gap,
                        sync,
                        next: Some(next),
                    },
                });
                start = end;
            }
        }
    }

    /// The first synchronising call that returned from `start` to `end`, both included.
    fn first_sync_between(&self, start: i64, end: i64) -> Option<LaunchId> {
        let earlier = self.syncs.partition_point(|&(time, _)| time < start);
        let &(returned, call) = self.syncs.get(earlier)?;
        (returned <= end).then_some(call)
    }

    /// The nanoseconds at the end of a gap in which work that was `queued` waited for something.
    fn blocked_time(&self, gap: Span, queued: i64) -> i64 {
        let delay = Span {
            start: queued.clamp(gap.start, gap.end),
            end: gap.end,
        };
        if delay.length() <= MAX_START_DELAY_NS {
            return 0;
        }
        // A graph launch, or a launch that loads a module, is itself the wait.
        if self.launching_slowly.within(delay) > delay.length() / 2 {
            return 0;
        }
        delay.length()
    }
}

/// Adds the time of `stalls` within a gap, if there is any, as one part.
fn add_stall(cause: GapCause, stalls: &Intervals, gap: Span, add: &mut impl FnMut(GapPart)) {
    let time = stalls.within(gap);
    if time <= 0 {
        return;
    }
    let start = stalls.parts_in(gap).next().unwrap_or(gap).start;
    add(GapPart {
        cause,
        span: Span {
            start,
            end: start + time,
        },
        gap: Gap {
            span: gap,
            sync: None,
            next: None,
        },
    });
}
