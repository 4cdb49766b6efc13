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

use super::lost_lead::periods_without_lead;
use super::whereabouts::Whereabouts;
use crate::names::Tag;
use crate::parallel::Merge;
use crate::run::dependencies::Activity;
use crate::run::timeline::gaps::{Gap as IdleGap, MAX_START_DELAY_NS};
use crate::run::{Chore, View};
use crate::trace::{FastIndexMap, Intervals, Span, WorkId};
use std::sync::OnceLock;

/// Launching one kernel takes microseconds. In a longer gap, the host is doing something else.
pub(crate) const MAX_LAUNCH_GAP_NS: i64 = 1_000_000;
/// A launch call explains a long delay if it fills over half of it, which no shorter call can do.
const MIN_SLOW_LAUNCH_NS: i64 = MAX_START_DELAY_NS / 2 + 1;

/// The host's place is worked out from at most this many gaps of one cause.
const MAX_SAMPLES: usize = 4096;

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
    Chore(Chore),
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
    /// The cause that stands for some of the host's named work.
    pub fn of_activity(activity: Activity) -> Option<Self> {
        match activity {
            Activity::ColdStart => Some(Self::ColdStart),
            Activity::Recompilation => Some(Self::Recompilation),
            Activity::GarbageCollection => Some(Self::GarbageCollection),
            Activity::Profiler => Some(Self::Profiler),
            Activity::DataLoading => Some(Self::DataLoading),
            Activity::Allocation => Some(Self::Allocation),
            Activity::Chore(chore) => Some(Self::Chore(chore)),
            _ => None,
        }
    }

    /// Whether the cause holds the GPU up even if its next work is queued.
    fn stalls_gpu(self) -> bool {
        matches!(
            self,
            Self::ColdStart | Self::Recompilation | Self::GarbageCollection | Self::Profiler
        )
    }
}

/// One gap, with the events around it that can name it.
#[derive(Clone, Copy, Default)]
pub(crate) struct Gap {
    pub span: Span,
    /// The sync that the gap follows from, as an index into those of the host's account.
    pub sync: Option<usize>,
    /// The work that ends the gap.
    pub next: Option<WorkId>,
}

/// The part of a gap that has one cause.
pub(crate) struct GapPart {
    pub cause: GapCause,
    /// Its length is exact. A part that is made of several pieces begins where the first one does.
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
    /// The part of `time` in which this rank waited, in a collective, for other ranks with this cause.
    pub time_of_other_ranks: i64,
    /// The first parts, in order. They stand for all in finding where the host was.
    pub samples: Vec<Span>,
    pub whereabouts: OnceLock<Option<Whereabouts>>,
}

impl Gaps {
    pub fn add(&mut self, part: &GapPart) {
        self.count += 1;
        self.time += part.span.length();
        if part.gap.span.length() > self.longest.span.length() {
            self.longest = part.gap;
        }
        if self.samples.len() < MAX_SAMPLES {
            self.samples.push(part.span);
        }
    }
}

impl Merge for Gaps {
    fn merge(&mut self, later: Self) {
        self.count += later.count;
        self.time += later.time;
        let room = MAX_SAMPLES.saturating_sub(self.samples.len());
        self.samples.extend(later.samples.into_iter().take(room));
        if later.longest.span.length() > self.longest.span.length() {
            self.longest = later.longest;
        }
    }
}

/// The idle time of the busiest device, in the order of [`GapCause`].
pub(super) fn gaps_by_cause(view: &View) -> FastIndexMap<GapCause, Gaps> {
    let mut by_cause = fold_gaps(view, |by_cause: &mut FastIndexMap<_, Gaps>, part| {
        by_cause.entry(part.cause).or_default().add(&part);
    });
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
    /// The host's named work, by the cause that it gives a gap.
    named_work: Vec<(&'a Intervals, GapCause)>,
    stalled_gpu: &'a Intervals,
    launching_slowly: Intervals,
    /// The periods whose idle time follows from a sync, each with the index of that sync.
    without_lead: Vec<(Span, usize)>,
}

impl<'a> GapDivider<'a> {
    fn new(view: &'a View) -> Self {
        let trace = &view.trace;
        let named_work = view.host.named_work.iter();
        Self {
            view,
            named_work: named_work
                .filter_map(|(activity, time)| Some((time, GapCause::of_activity(*activity)?)))
                .collect(),
            stalled_gpu: &view
                .processor(view.main_processor())
                .unrecorded_time
                .stalled,
            launching_slowly: trace.time_in_calls(&Tag::Launch.among(trace), MIN_SLOW_LAUNCH_NS),
            without_lead: periods_without_lead(view),
        }
    }

    /// Calls `add` for each part of a gap.
    fn divide(&self, gap: IdleGap, add: &mut impl FnMut(GapPart)) {
        let blocked = self.blocked_time(gap.span, gap.queued);
        let was_queued = gap.queued <= gap.span.start;
        let waiting_for_host = Span {
            start: gap.span.start,
            end: if was_queued {
                gap.span.start
            } else {
                gap.span.end - blocked
            },
        };
        let delay = Span {
            start: gap.span.end - blocked,
            end: gap.span.end,
        };
        let mut add_part = |cause, start: i64, time: i64, sync| {
            if time > 0 {
                let span = Span {
                    start,
                    end: start + time,
                };
                let gap = Gap {
                    span: gap.span,
                    sync,
                    next: gap.next,
                };
                add(GapPart { cause, span, gap });
            }
        };

        // The host's named work comes off first.
        let mut rest = gap.span.length() - blocked;
        let mut rest_of_delay = blocked;
        let mut rest_start = gap.span.start;
        for &(work, cause) in &self.named_work {
            let window = if cause.stalls_gpu() {
                gap.span
            } else {
                waiting_for_host
            };
            let Some(first) = work.parts_in(window).next() else {
                continue;
            };
            let time = work.within(window);
            let in_delay = if cause.stalls_gpu() {
                work.within(delay)
            } else {
                0
            };
            add_part(cause, first.start, time, None);
            rest -= time - in_delay;
            rest_of_delay -= in_delay;
            // Work that takes most of the gap is taken to come before the rest.
            if 2 * time > gap.span.length() && first.start - gap.span.start < rest {
                rest_start = (gap.span.end - blocked - rest).max(gap.span.start);
            }
        }
        add_part(
            self.cause_of_delay(gap.span, blocked),
            delay.start,
            rest_of_delay,
            None,
        );
        if was_queued {
            add_part(GapCause::Queued, rest_start, rest, None);
            return;
        }

        let is_long = rest > MAX_LAUNCH_GAP_NS;
        let rest_span = Span {
            start: rest_start,
            end: rest_start + rest,
        };
        let (after_sync, sync) = match self.first_sync_between(gap.span.start, gap.queued) {
            Some(sync) if !is_long => (rest, Some(sync)),
            _ => self.time_without_lead(rest_span),
        };
        add_part(GapCause::Sync, rest_start, after_sync, sync);
        let cause = if is_long {
            GapCause::HostWork
        } else {
            GapCause::Launching
        };
        add_part(cause, rest_start + after_sync, rest - after_sync, None);
    }

    /// How much of `span` is idle because a sync cost the host its lead, and which sync that was.
    fn time_without_lead(&self, span: Span) -> (i64, Option<usize>) {
        let earlier = self
            .without_lead
            .partition_point(|(period, _)| period.end <= span.start);
        match self.without_lead.get(earlier) {
            Some(&(period, sync)) if period.start < span.end => {
                (period.end.min(span.end) - span.start, Some(sync))
            }
            _ => (0, None),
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
    fn first_sync_between(&self, start: i64, end: i64) -> Option<usize> {
        let syncs = &self.view.host.syncs;
        let index = syncs.partition_point(|sync| sync.span.end < start);
        let sync = syncs.get(index)?;
        (sync.span.end <= end && sync.origin.is_own_finding()).then_some(index)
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
