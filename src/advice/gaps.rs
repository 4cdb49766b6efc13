//! The gaps in a device's work, by what the host was doing.

use crate::names::Tag;
use crate::parallel::{Merge, merged};
use crate::run::{Stalls, View};
use crate::trace::{FastIndexMap, Ids, Intervals, LaunchId, Span, WorkId};
use rayon::prelude::*;

/// Launching one kernel takes microseconds. A longer gap is the host doing something else.
pub(super) const LONG_GAP_NS: i64 = 1_000_000;

/// A queued kernel starts within microseconds, unless it waits for something.
pub(super) const LONG_DELAY_NS: i64 = 100_000;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) enum GapCause {
    ColdStart,
    Profiler,
    DataLoading,
    Allocation,
    Sync,
    HostWork,
    Launching,
    /// The next kernel was already queued.
    Queued,
    /// It was queued, and still took long to start.
    Blocked,
}

#[derive(Default)]
pub(super) struct Gaps {
    pub count: u64,
    pub time: i64,
    pub longest: Span,
    /// Of this cause's part of the first gap. The parts of a gap lie one after the other.
    pub start: i64,
    /// The synchronising call before the longest gap.
    pub sync: Option<LaunchId>,
    /// The work that ends it.
    pub next: Option<WorkId>,
}

impl Merge for Gaps {
    fn merge(&mut self, later: Self) {
        self.count += later.count;
        self.time += later.time;
        if later.longest.length() > self.longest.length() {
            (self.longest, self.sync, self.next) = (later.longest, later.sync, later.next);
        }
    }
}

/// When the host did what can hold a device up.
struct Host<'a> {
    loading: &'a Intervals,
    allocating: Intervals,
    launching_slowly: Intervals,
    /// By their ends.
    syncs: Vec<(i64, LaunchId)>,
}

impl<'a> Host<'a> {
    fn new(view: &'a View) -> Self {
        let trace = &view.trace;
        let launches = &view.trace.events.launches;
        let is_sync = Tag::SyncCall.among(trace);
        let mut syncs = launches
            .ids()
            .select(|id| is_sync[launches.get(id).name].then(|| (launches.get(id).span.end, id)));
        syncs.par_sort_unstable();
        let allocates =
            trace.by_name(|name| Tag::DriverAllocation.fits(name) || Tag::CodeLoading.fits(name));
        Self {
            loading: &view.phases.data,
            allocating: trace.time_in_calls(&allocates, 0),
            launching_slowly: trace.time_in_calls(&Tag::Launch.among(trace), LONG_DELAY_NS / 2 + 1),
            syncs,
        }
    }

    /// Divides a gap among its causes. The `next` work, which ends it, was `launched` then.
    fn blame(&self, gap: Span, next: WorkId, launched: i64, add: &mut impl FnMut(GapCause, Gaps)) {
        let next_sync = self
            .syncs
            .get(self.syncs.partition_point(|&(end, _)| end < gap.start));
        let sync = next_sync
            .filter(|&&(end, _)| end <= launched)
            .map(|&(_, id)| id);
        let delay = gap.end - launched.clamp(gap.start, gap.end);
        // A graph launch, or one that loads a module, is itself the wait.
        let delay_is_launch = || {
            self.launching_slowly.within(Span {
                start: gap.end - delay,
                ..gap
            }) > delay / 2
        };
        let blocked = if delay > LONG_DELAY_NS && !delay_is_launch() {
            delay
        } else {
            0
        };
        let on_host = Span {
            end: if launched <= gap.start {
                gap.start
            } else {
                gap.end - blocked
            },
            ..gap
        };
        let loaded = self.loading.within(on_host);
        let allocated = self
            .allocating
            .within(on_host)
            .min(on_host.length() - loaded);
        let rest = gap.length() - blocked - loaded - allocated;
        let cause = match sync {
            _ if launched <= gap.start => GapCause::Queued,
            _ if rest > LONG_GAP_NS => GapCause::HostWork,
            Some(_) => GapCause::Sync,
            None => GapCause::Launching,
        };
        let parts = [
            (GapCause::DataLoading, loaded),
            (GapCause::Allocation, allocated),
            (cause, rest),
            (GapCause::Blocked, blocked),
        ];
        let mut start = gap.start;
        for (cause, time) in parts.into_iter().filter(|&(_, time)| time > 0) {
            add(
                cause,
                Gaps {
                    count: 1,
                    time,
                    longest: gap,
                    start,
                    sync,
                    next: Some(next),
                },
            );
            start += time;
        }
    }
}

/// Adds the parts of a gap that are a cold start's or the profiler's, and gives the others.
fn beside_stalls<'a, Add: FnMut(GapCause, Gaps)>(
    stalls: &'a Stalls,
    gap: Span,
    add: &mut Add,
) -> impl Iterator<Item = Span> + use<'a, Add> {
    for (cause, during) in [
        (GapCause::ColdStart, &stalls.cold),
        (GapCause::Profiler, &stalls.profiler),
    ] {
        if let time @ 1.. = during.within(gap) {
            let start = during.parts_in(gap).next().unwrap_or(gap).start;
            add(
                cause,
                Gaps {
                    count: 1,
                    time,
                    longest: gap,
                    start,
                    ..Gaps::default()
                },
            );
        }
    }
    stalls
        .cold
        .gaps_in(gap)
        .flat_map(|rest| stalls.profiler.gaps_in(rest))
}

/// Those of the busiest device, in the order of [`GapCause`].
pub(super) fn gaps_by_cause(view: &View) -> FastIndexMap<GapCause, Gaps> {
    let mut causes = fold_gaps(view, |causes: &mut FastIndexMap<_, Gaps>, cause, gap| {
        causes.entry(cause).or_default().merge(gap)
    });
    causes.sort_unstable_keys();
    causes
}

/// `add` gets each cause's part of each gap.
pub(super) fn fold_gaps<Sum: Merge + Default + Send>(
    view: &View,
    add: impl Fn(&mut Sum, GapCause, Gaps) + Sync,
) -> Sum {
    let host = Host::new(view);
    let processor = view.processor(view.main_processor());
    let start = processor.window.map_or(0, |window| window.start);
    let id = |place| view.work_at(place);
    let is_pageable = Tag::PageableCopy.among(&view.trace);
    // Other steps' work may run between that of the chosen ones.
    let no_work = Intervals::default();
    let other_work = if view.selection.steps.is_some() {
        &processor.busy
    } else {
        &no_work
    };
    let pieces = processor
        .work
        .pieces_with_reach(|place| Some(view.work(id(place)).span.end));
    merged(&pieces, &|(piece, reach): (Ids<u32>, i64)| {
        let mut sum = Sum::default();
        let mut busy_until = reach.max(start);
        let mut add = |cause, gap| add(&mut sum, cause, gap);
        for place in piece.iter() {
            let work = view.work(id(place));
            if work.span.start > busy_until {
                let queued = view.on_gpu().then(|| {
                    match is_pageable[view.trace.events.gpu.get(id(place)).name] {
                        // The host stages such a copy until it starts.
                        true => Some(work.span.start),
                        false => view.links.queued(&view.trace, id(place)),
                    }
                });
                let between = other_work.gaps_in(Span {
                    start: busy_until,
                    end: work.span.start,
                });
                for gap in between.flat_map(|part| processor.holes.left_out.gaps_in(part)) {
                    for rest in beside_stalls(&view.stalls, gap, &mut add) {
                        host.blame(
                            rest,
                            id(place),
                            queued.flatten().unwrap_or(work.launched),
                            &mut add,
                        );
                    }
                }
            }
            busy_until = busy_until.max(work.span.end);
        }
        sum
    })
}
