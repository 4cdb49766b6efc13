//! `rooftrace gaps`: each span in which the GPU is idle, with its cause, place and next kernel.
//!
//! A gap has one row. If its work waited long after it was queued, the cause is the GPU's own.
//! Otherwise it is what the host did for most of the time in which the GPU waited for it.

use super::table::{place_name, place_title};
use crate::parallel::Merge;
use crate::run::View;
use crate::run::host::{HostCause, HostSweep};
use crate::run::timeline::gaps::{Gap, MAX_START_DELAY_NS};
use crate::table::table_row;
use crate::trace::{FastIndexMap, NameId, Span};
use crate::units::micros;
use crate::vocabulary::vocabulary;
use serde::Serialize;

vocabulary! {
    /// Why the GPU is idle although its next work is queued.
    pub(crate) enum QueuedCause {
        /// The GPU goes from one kernel to the next.
        Queued = "queued",
        /// The work waits for an event of another stream.
        StreamWait = "stream_wait",
        /// The GPU repeatedly runs nothing of this process.
        GpuStall = "gpu_stall",
    }
}

table_row! {
    /// One span in which the busiest GPU is idle.
    #[derive(Clone, Serialize)]
    pub(crate) struct GapRow {
        /// When the gap begins, counted from the start of the run.
        pub start_us: f64,
        pub time_us: f64,
        /// One of the host's causes; or `queued`, `stream_wait` or `gpu_stall` if the next work had
        /// been launched.
        pub cause: &'static str,
        /// Where the host spent most of the gap. It is `None` if the gap is not the host's.
        pub place: Option<String>,
        /// The kernel or copy that ends the gap. It is `None` at the end of the run, and on a CPU.
        pub next_kernel: Option<String>,
        /// The step whose span holds the gap.
        pub step: Option<u64>,
        /// The place as people read it.
        #[serde(skip)]
        pub(crate) place_title: Option<String>,
        /// The kernel's short name.
        #[serde(skip)]
        pub(crate) kernel_title: Option<String>,
        /// The gap in the trace's time.
        #[serde(skip)]
        pub(crate) span: Span,
    }
}

/// The longest gaps, or all of them, longest first; and the number of all gaps.
pub(crate) fn gaps(view: &View, top: Option<usize>) -> (Vec<GapRow>, usize) {
    let top = top.unwrap_or(usize::MAX);
    let longest = view.fold_gaps(|longest: &mut LongestGaps, gap| longest.add(gap, top));
    let count = longest.count_of_all;
    let mut rows = gap_rows(view, &longest.in_order_of_time());
    rows.sort_by(|a, b| b.time_us.total_cmp(&a.time_us));
    (rows, count)
}

/// The `top` longest gaps that touch `window`, in order of time.
#[cfg(feature = "charts")]
pub(crate) fn longest_gaps_in(view: &View, window: Span, top: usize) -> Vec<GapRow> {
    let longest = view.fold_gaps(|longest: &mut LongestGaps, gap| {
        if gap.span.overlap(window) > 0 {
            longest.add(gap, top);
        }
    });
    gap_rows(view, &longest.in_order_of_time())
}

/// Collects the longest gaps. A run can have millions, so the others are dropped whenever two pieces
/// of the sweep are merged.
#[derive(Default)]
struct LongestGaps {
    gaps: Vec<Gap>,
    /// How many are wanted. A sweep makes its pieces with `default`, so this comes with the gaps.
    top: usize,
    count_of_all: usize,
}

impl LongestGaps {
    fn add(&mut self, gap: Gap, top: usize) {
        self.gaps.push(gap);
        self.top = top;
        self.count_of_all += 1;
    }

    /// Of gaps that are equally long, the earlier ones stay.
    fn drop_the_shorter(&mut self) {
        if self.top < self.gaps.len() {
            self.gaps
                .select_nth_unstable_by_key(self.top, |gap| (-gap.span.length(), gap.span.start));
            self.gaps.truncate(self.top);
        }
    }

    fn in_order_of_time(mut self) -> Vec<Gap> {
        self.drop_the_shorter();
        self.gaps.sort_unstable_by_key(|gap| gap.span);
        self.gaps
    }
}

impl Merge for LongestGaps {
    fn merge(&mut self, later: Self) {
        self.gaps.extend(later.gaps);
        self.top = self.top.max(later.top);
        self.count_of_all += later.count_of_all;
        self.drop_the_shorter();
    }
}

fn gap_rows(view: &View, gaps: &[Gap]) -> Vec<GapRow> {
    let run_start = view.run_start();
    let events = &view.trace.events.gpu;
    let first_stream = events.iter().next().map(|event| event.thread);
    let has_several_streams = events.any(|event| Some(event.thread) != first_stream);
    let mut rows = Vec::with_capacity(gaps.len());
    for (gap, doing) in gaps.iter().zip(what_host_did(view, gaps)) {
        let (cause, place) = match (queued_cause(view, gap, has_several_streams), doing) {
            (None, Some((cause, place))) => (cause.name(), Some(place)),
            (cause, _) => (cause.unwrap_or(QueuedCause::Queued).name(), None),
        };
        let next_kernel = gap
            .next
            .filter(|_| view.on_gpu())
            .map(|id| view.trace.events.gpu.get(id).name);
        rows.push(GapRow {
            start_us: micros(gap.span.start - run_start),
            time_us: micros(gap.span.length()),
            cause,
            place: place.map(|place| place_name(view, place).to_owned()),
            next_kernel: next_kernel.map(|name| view.trace.name(name).to_owned()),
            step: step_number_at(view, gap.span.start),
            place_title: place.map(|place| place_title(view, place, None)),
            kernel_title: next_kernel.map(|name| view.kernel_title(name).to_owned()),
            span: gap.span,
        });
    }
    rows
}

/// The cause of a gap that is mostly not the host's.
fn queued_cause(view: &View, gap: &Gap, has_several_streams: bool) -> Option<QueuedCause> {
    let for_host = gap.waiting_for_host().length();
    let delay = gap.span.length() - for_host;
    if delay <= MAX_START_DELAY_NS {
        return (for_host == 0).then_some(QueuedCause::Queued);
    }
    if delay < for_host {
        return None;
    }
    let stalled = &view
        .processor(view.main_processor())
        .unrecorded_time
        .stalled;
    if stalled.within(gap.span) > 0 {
        Some(QueuedCause::GpuStall)
    } else if has_several_streams {
        Some(QueuedCause::StreamWait)
    } else {
        Some(QueuedCause::Queued)
    }
}

/// For each gap, the cause of most of it, and the place with the most time of that cause.
fn what_host_did(view: &View, gaps: &[Gap]) -> Vec<Option<(HostCause, Option<NameId>)>> {
    type Times = FastIndexMap<(usize, Option<NameId>, HostCause), i64>;
    let watched: Vec<Span> = gaps.iter().map(Gap::waiting_for_host).collect();
    let times = HostSweep::new(view).fold_watched(&watched, |times: &mut Times, gap, slice| {
        *times
            .entry((gap, slice.doing.place, slice.doing.cause))
            .or_default() += slice.span.length();
    });

    // The entries are in order of time, so those of one gap lie together.
    let entries: Vec<_> = times.into_iter().collect();
    let mut found = vec![None; gaps.len()];
    for of_gap in entries.chunk_by(|((a, ..), _), ((b, ..), _)| a == b) {
        let ((gap, ..), _) = of_gap[0];
        let cause = largest(of_gap.iter().map(|&((_, _, cause), time)| (cause, time)));
        let with_cause = of_gap
            .iter()
            .filter(|((_, _, other), _)| Some(*other) == cause);
        let place = largest(with_cause.map(|&((_, place, _), time)| (place, time)));
        found[gap] = cause.zip(place);
    }
    found
}

/// The key whose times have the largest sum, or the first of them in a tie.
pub(crate) fn largest<Key: std::hash::Hash + Eq>(
    times: impl IntoIterator<Item = (Key, i64)>,
) -> Option<Key> {
    let mut sums: FastIndexMap<Key, i64> = FastIndexMap::default();
    for (key, time) in times {
        *sums.entry(key).or_default() += time;
    }
    sums.into_iter()
        .rev()
        .max_by_key(|&(_, time)| time)
        .map(|(key, _)| key)
}

/// The number of the step whose span on the busiest device holds `time`.
pub(crate) fn step_number_at(view: &View, time: i64) -> Option<u64> {
    let steps = &view.processor(view.main_processor()).steps;
    let &(step, span) = steps.get(steps.partition_point(|(_, span)| span.end <= time))?;
    if span.start > time {
        return None;
    }
    view.links.steps.all[step].number
}
