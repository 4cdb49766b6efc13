//! What a first screen says about a host that limits its run: the main causes, the longest places,
//! and how much of that time is the profiler's own.

use super::HostGroupBy;
use super::table::{
    HostRow, HostTime, TimeByCause, idle_spans, named_rows, sort_rows, time_by_name,
};
use crate::parallel::Merge;
use crate::run::View;
use crate::run::host::{HostCause, ProfilerShare};
use crate::trace::{FastIndexMap, NameId};
use crate::units::{duration, grouped, joined, micros, percent, shortened};

/// The first screen has room for this many places.
const MAX_PLACES: usize = 6;
/// A place with a smaller share of the time is not listed.
const MIN_SHARE_OF_PLACE: f64 = 0.001;
/// The verdict names at most this many causes.
const MAX_NAMED_CAUSES: usize = 3;
/// A cause with a smaller share is not named.
const MIN_NAMED_SHARE: f64 = 0.05;
/// A kernel is named if more than this share of the idle time comes just before it.
const MIN_SHARE_BEFORE_KERNEL: f64 = 0.5;
/// The GPU counts as the limit once it computes for this share of a step.
const MIN_BUSY_SHARE_OF_LIMIT: f64 = 0.9;
/// A smaller share of the profiler's in the span is not worth a line.
const MIN_MENTIONED_PROFILER_SHARE: f64 = 0.05;
const MAX_SHARE_IF_UNEXPLAINED: f64 = 0.8;
/// No step that we measured took over four times as long under the profiler.
const MAX_PROFILER_SHARE: f64 = 0.75;
const MAX_NAME_LENGTH: usize = 70;

/// The outline of one rank's host. Its shares are of the time for which the GPU waited or, on a CPU,
/// of the time outside the operators' computing.
#[derive(Clone, Debug)]
pub(crate) struct HostOutline {
    /// The rank, in a job.
    pub rank: Option<u64>,
    /// The longest places.
    pub places: Vec<HostRow>,
    /// The time that the shares refer to, in microseconds.
    pub total_us: f64,
    by_cause: TimeByCause,
    /// The kernel that ends most of the idle time, and its share.
    next_kernel: Option<(String, f64)>,
    /// What to record with to see the functions, if they were not recorded.
    missing_setting: Option<&'static str>,
}

impl HostOutline {
    /// `None` if the host has no time to explain.
    pub fn of(view: &View, rank: Option<u64>) -> Option<Self> {
        let mut times = time_by_name(view, &idle_spans(view), |doing| doing.place);
        let mut total = HostTime::default();
        for time in times.values_mut() {
            if !view.on_gpu() {
                time.idle = time.all;
                time.idle[HostCause::Waiting as usize] = 0;
                time.idle[HostCause::CpuCompute as usize] = 0;
            }
            total.merge(time.clone());
        }
        let total_us = micros(total.idle.iter().sum());
        if total_us == 0.0 {
            return None;
        }
        times.retain(|_, time| micros(time.idle.iter().sum()) >= MIN_SHARE_OF_PLACE * total_us);
        let mut places = named_rows(view, HostGroupBy::Place, times);
        sort_rows(&mut places);
        places.truncate(MAX_PLACES);
        Some(Self {
            rank,
            places,
            total_us,
            by_cause: total.idle,
            next_kernel: main_next_kernel(view),
            missing_setting: view
                .trace
                .events
                .frames
                .is_empty()
                .then(|| view.trace.metadata.setting_for_places()),
        })
    }

    /// Such as `Python 53%, dispatch 29%, launches 15%`.
    pub fn causes_in_words(&self) -> String {
        let mut causes = HostCause::ALL;
        causes.sort_by_key(|&cause| -self.by_cause[cause as usize]);
        let shares =
            causes.map(|cause| (cause, micros(self.by_cause[cause as usize]) / self.total_us));
        let named = shares
            .iter()
            .take(MAX_NAMED_CAUSES)
            .filter(|&&(_, share)| share >= MIN_NAMED_SHARE);
        joined(
            named.map(|&(cause, share)| format!("{} {}", cause.in_words(), percent(share))),
            ", ",
        )
    }

    /// A sentence that names the longest place, and any one kernel that most of the waiting is for.
    pub fn place_in_words(&self) -> Option<String> {
        let longest = self.places.first()?;
        let subject = part_in_words(longest.idle_us / self.total_us);
        let mut sentence = if longest.is_without_place() {
            let hint = match self.missing_setting {
                Some(setting) => format!("; {setting} would name the function"),
                None => String::new(),
            };
            format!("{subject} is outside any operator{hint}.")
        } else {
            let place = shortened(&longest.title, MAX_NAME_LENGTH);
            format!("{subject} is in {place}.")
        };
        if let Some((kernel, share)) = &self.next_kernel {
            let kernel = shortened(kernel, MAX_NAME_LENGTH);
            sentence += &format!(
                " {} of the waiting comes just before {kernel}.",
                percent(*share)
            );
        }
        Some(sentence)
    }
}

/// The subject of a sentence about the largest part of the lost time, which has this `share` of it.
fn part_in_words(share: f64) -> String {
    if share > 0.995 {
        "All of this time".to_owned()
    } else if share > 0.5 {
        format!("Most of this time ({})", percent(share))
    } else {
        format!("The largest part of this time ({})", percent(share))
    }
}

/// The kernel just before which the GPU waits most, if that happens several times and is most of the
/// waiting.
fn main_next_kernel(view: &View) -> Option<(String, f64)> {
    if !view.on_gpu() {
        return None;
    }
    type Sums = FastIndexMap<Option<NameId>, (i64, u64)>;
    let sums = view.fold_gaps(|sums: &mut Sums, gap| {
        let time = gap.waiting_for_host().length();
        if time > 0 {
            let kernel = gap.next.map(|id| view.trace.events.gpu.get(id).name);
            sums.entry(kernel).or_default().merge((time, 1));
        }
    });
    let total: i64 = sums.values().map(|&(time, _)| time).sum();
    let (kernel, &(time, count)) = sums.iter().max_by_key(|&(_, &(time, _))| time)?;
    let share = time as f64 / total as f64;
    let all_gaps: u64 = sums.values().map(|&(_, count)| count).sum();
    // If most gaps end at that kernel anyway, it explains nothing.
    let stands_out = share > MIN_SHARE_BEFORE_KERNEL && count > 1 && 2 * count < all_gaps;
    stands_out.then_some((view.kernel_title((*kernel)?).to_owned(), share))
}

/// A sentence on how much of a host-bound run is the profiler, and on whether the host would be the
/// limit without it. `span_us` and `compute_us` are those of all selected steps.
pub(crate) fn profiler_in_words(view: &View, span_us: f64, compute_us: f64) -> Option<String> {
    let share = ProfilerShare::of(view);
    let steps = share.step_count as f64;
    let is_host_bound_at = |real_span_us: f64| compute_us < MIN_BUSY_SHARE_OF_LIMIT * real_span_us;

    if let Some(step_ns) = share.unprofiled_step {
        let real_span_us = step_ns / 1e3 * steps;
        if real_span_us > (1.0 - MIN_MENTIONED_PROFILER_SHARE) * span_us {
            return None;
        }
        // A small difference that the events do not explain is noise.
        if share.measured_in_step().is_none() && real_span_us > MAX_SHARE_IF_UNEXPLAINED * span_us {
            return None;
        }
        let outcome = match (view.on_gpu(), is_host_bound_at(real_span_us)) {
            _ if share.measured_in_step().is_none() => {
                "; the recorded steps are slower than profiling alone explains"
            }
            (false, _) => "",
            (true, true) => ", and the GPU still waits for the CPU",
            (true, false) => ", and then the GPU is the limit",
        };
        let step = duration(step_ns / 1e3);
        return Some(format!(
            "Without the profiler a step takes {step}, as timed in the warm-up{outcome}."
        ));
    }

    let least = (share.estimate.start() / 1e3 / span_us).min(MAX_PROFILER_SHARE / 2.0);
    let most = (share.estimate.end() / 1e3 / span_us).min(MAX_PROFILER_SHARE);
    if most < MIN_MENTIONED_PROFILER_SHARE {
        return None;
    }
    let outcome = if !view.on_gpu() {
        ""
    } else if is_host_bound_at((1.0 - most) * span_us) {
        "; the GPU would wait without it too"
    } else if is_host_bound_at((1.0 - least) * span_us) {
        "; without it, the GPU may be the limit"
    } else {
        "; without it, the GPU is probably the limit"
    };
    Some(format!(
        "Profiling {} events takes an estimated {} to {} of the time{outcome}.",
        grouped(share.events as f64),
        percent(least),
        percent(most)
    ))
}
