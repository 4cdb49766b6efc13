//! Divides the idle time of the busiest device among its causes.
//!
//! Each gap between two pieces of work is cut into parts. The stalls in the host's account, such
//! as a cold start, come off first. What remains depends on when the work that ends the gap was queued, which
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
use crate::parallel::Merge;
use crate::run::timeline::gaps::{Gap as IdleGap, MAX_START_DELAY_NS};
use crate::run::{HostCause, View};
use crate::trace::{FastIndexMap, Intervals, LaunchId, Span, WorkId};
use rayon::prelude::*;

/// Launching one kernel takes microseconds. In a longer gap, the host is doing something else.
pub(crate) const MAX_LAUNCH_GAP_NS: i64 = 1_000_000;
/// A launch call explains a long delay if it fills over half of it, which no shorter call can do.
const MIN_SLOW_LAUNCH_NS: i64 = MAX_START_DELAY_NS / 2 + 1;

/// The causes of the host's account that hold the GPU up even if its next work is queued.
const STALLS: [(HostCause, GapCause); 4] = [
    (HostCause::ColdStart, GapCause::ColdStart),
    (HostCause::Recompilation, GapCause::Recompilation),
    (HostCause::Profiler, GapCause::Profiler),
    (HostCause::GarbageCollection, GapCause::GarbageCollection),
];

/// Why the device is idle.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) enum GapCause {
    /// The host loads, compiles or sets up something.
    ColdStart,
    /// The host compiles or loads code although the program is past its start.
    Recompilation,
    GarbageCollection,
    /// The profiler holds the host up.
    Profiler,
    /// The host is inside the data loader.
    DataLoading,
    /// The driver allocates or frees memory.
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
    /// The next kernel was queued, and the GPU left it waiting, as it does again and again.
    Stalled,
}

impl GapCause {
    /// Whether the cause has a meaning in a trace without a GPU, where nothing is launched.
    pub fn exists_on_cpu(self) -> bool {
        self == Self::DataLoading || STALLS.iter().any(|&(_, cause)| cause == self)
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
    view.fold_gaps(|sum, gap| divider.divide(gap, &mut |part| add(sum, part)))
}

/// Knows when the host did the things that can hold a device up.
struct GapDivider<'a> {
    view: &'a View,
    /// Those of the [`STALLS`] that the run has.
    stalls: Vec<(&'a Intervals, GapCause)>,
    stalled_gpu: &'a Intervals,
    launching_slowly: Intervals,
    /// The synchronising calls, each after the time at which it returned, in order.
    syncs: Vec<(i64, LaunchId)>,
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
        let mut stalls =
            Vec::from(STALLS.map(|(cause, of_gaps)| (view.host.time_in(cause), of_gaps)));
        stalls.retain(|(intervals, _)| intervals.hull().is_some());
        Self {
            view,
            stalls,
            stalled_gpu: &view
                .processor(view.main_processor())
                .unrecorded_time
                .stalled,
            launching_slowly: trace.time_in_calls(&Tag::Launch.among(trace), MIN_SLOW_LAUNCH_NS),
            syncs,
        }
    }

    /// Calls `add` for each part of a gap.
    fn divide(&self, gap: IdleGap, add: &mut impl FnMut(GapPart)) {
        let mut stalled = Vec::new();
        for &(stalls, cause) in &self.stalls {
            let earlier_stalls = stalled.len();
            stalled.extend(stalls.parts_in(gap.span));
            add_stall(cause, &stalled[earlier_stalls..], gap.span, add);
        }
        stalled.sort_unstable();
        let mut start = gap.span.start;
        for stall in stalled.into_iter().chain([Span::at(gap.span.end)]) {
            if stall.start > start {
                self.divide_without_stalls(
                    Span {
                        start,
                        end: stall.start,
                    },
                    gap.next,
                    gap.queued,
                    add,
                );
            }
            start = stall.end;
        }
    }

    fn divide_without_stalls(
        &self,
        gap: Span,
        next: Option<WorkId>,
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
        let account = &self.view.host;
        let loading = account
            .time_in(HostCause::DataLoading)
            .within(waiting_for_host);
        let allocating = account
            .time_in(HostCause::Allocation)
            .within(waiting_for_host);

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
            (self.cause_of_delay(gap, blocked), blocked),
        ] {
            if time > 0 {
                let end = start + time;
                add(GapPart {
                    cause,
                    span: Span { start, end },
                    gap: Gap {
                        span: gap,
                        sync,
                        next,
                    },
                });
                start = end;
            }
        }
    }

    /// Why the queued work that ends a gap waited for the `blocked` time.
    fn cause_of_delay(&self, gap: Span, blocked: i64) -> GapCause {
        if blocked > 0 && self.stalled_gpu.within(gap) > 0 {
            GapCause::Stalled
        } else {
            GapCause::Blocked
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

/// Adds the `stalls` within a gap, if there are any, as one part.
fn add_stall(cause: GapCause, stalls: &[Span], gap: Span, add: &mut impl FnMut(GapPart)) {
    let Some(&Span { start, .. }) = stalls.first() else {
        return;
    };
    let time: i64 = stalls.iter().map(|stall| stall.length()).sum();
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
