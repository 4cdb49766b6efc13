//! Measures each phase and range in each step: the work that it launches, the host's time in it,
//! and the device's idle time meanwhile.
//!
//! The host's time leaves out the waits that its account shows, so that it is what the host itself
//! needs.

use super::parts::StepParts;
use super::row::PhaseRow;
use crate::link::{MarkedPhase, StepId};
use crate::parallel::Merge;
use crate::run::{Call, Share, View, Work};
use crate::trace::{FastIndexMap, Span};
use crate::units::{micros, ratio};

/// A range that launches nothing gets a row only with more than this percentage of the step's time
/// on the host.
const MIN_RANGE_HOST_PERCENT: i64 = 1;

/// Returns the rows of the phases and ranges of each step, on the busiest device.
pub(crate) fn phases(view: &View) -> Vec<PhaseRow> {
    StepParts::new(view).rows()
}

impl StepParts<'_> {
    /// Returns, for each step, a row for each phase that has any work or host time, and for each
    /// range that has work or over 1% of the host's time.
    pub fn rows(&self) -> Vec<PhaseRow> {
        let view = self.view;
        let processor = view.processor(view.main_processor());
        let launched_by_part = sum_launches(self);
        let recorded = view.whole_run().host_window();

        let mut rows = Vec::new();
        for &(step, on_device) in &processor.steps {
            // A step has one span on the host and a later one on the device. The span on the host
            // can reach beyond the recorded events, so it is clipped to them.
            let on_host = view.links.steps.all[step].span.clipped(recorded);
            let step_host_time = working_time(view, on_host);
            let step_idle_time = processor.span_of(on_device) - processor.busy.within(on_device);

            for part in 0..self.len() {
                let launched = launched_by_part.get(&(step, part));
                let host_time = self.time_in_part(part, step_host_time, |intervals| {
                    let spans = intervals.parts_in(on_host);
                    spans.map(|span| working_time(view, span)).sum()
                });
                let negligible_time = if self.is_range(part) {
                    on_host.length() / (100 / MIN_RANGE_HOST_PERCENT)
                } else {
                    0
                };
                if launched.is_none() && host_time <= negligible_time {
                    continue;
                }
                let idle_time = self.time_in_part(part, step_idle_time, |intervals| {
                    processor.idle_in(intervals, on_device)
                });
                let launched = launched.copied().unwrap_or_default();
                rows.push(self.row(step, part, &launched, host_time, idle_time));
            }
        }
        rows
    }

    fn row(
        &self,
        step: StepId,
        part: usize,
        launched: &Launched,
        host_time: i64,
        idle_time: i64,
    ) -> PhaseRow {
        let view = self.view;
        let lead_us = if view.on_gpu() {
            ratio(launched.total_lead / 1e3, launched.launches as f64)
        } else {
            None
        };
        PhaseRow {
            rank: view.trace.metadata.rank,
            step: view.links.steps.all[step].number,
            phase: self.name(part),
            is_range: self.is_range(part),
            host_us: micros(host_time),
            time_us: micros(launched.work_time),
            idle_us: micros(idle_time),
            communication_us: micros(launched.communication_time),
            lead_us,
            launches: launched.launches as f64,
            collectives: launched.collectives as f64,
            bytes: launched.bytes.map(f64::round),
            matmul_flops: launched.matmul_flops.map(f64::round),
        }
    }
}

/// For how long the host worked in `span`, on what is selected.
fn working_time(view: &View, span: Span) -> i64 {
    let selected = view.selected_host_time(span);
    selected.map(|piece| view.host.working_time(piece)).sum()
}

/// Sums over what one part of one step launches. Times are in nanoseconds.
#[derive(Clone, Copy, Default)]
struct Launched {
    launches: u64,
    work_time: i64,
    /// The sum of the times from each launch to the start of its work.
    total_lead: f64,
    /// The bytes of the modeled work, or `None` without any such work.
    bytes: Option<f64>,
    matmul_flops: Option<f64>,
    collectives: u64,
    communication_time: i64,
}

impl Merge for Launched {
    fn merge(&mut self, later: Self) {
        self.launches += later.launches;
        self.work_time += later.work_time;
        self.total_lead += later.total_lead;
        self.bytes.merge(later.bytes);
        self.matmul_flops.merge(later.matmul_flops);
        self.collectives += later.collectives;
        self.communication_time += later.communication_time;
    }
}

impl Launched {
    /// The sums of one piece of `work`, which belongs to `call`.
    fn of_work(view: &View, work: &Work, call: &Call) -> Self {
        let work_time = work.span.length();
        let mut launched = Self {
            launches: 1,
            work_time,
            total_lead: (work.span.start - work.launched).max(0) as f64,
            ..Self::default()
        };
        if let Some(cost) = view.cost(call) {
            // A call's cost is divided among its pieces of work by their time.
            let whole = Share::whole(cost);
            let fraction = ratio(work_time as f64, call.time as f64).unwrap_or(0.0);
            launched.bytes = Some(whole.bytes as f64 * fraction);
            launched.matmul_flops = Some(whole.matmul_flops as f64 * fraction);
        }
        launched
    }
}

/// Sums by step and by the index of a part. A part that launches nothing has no entry.
type LaunchedByPart = FastIndexMap<(StepId, usize), Launched>;

/// Adds the busiest device's work, and all collectives, to each part that holds their launch.
fn sum_launches(parts: &StepParts) -> LaunchedByPart {
    let view = parts.view;
    let main_processor = view.main_processor();
    let mut sums = view.work_ids().fold(|sums: &mut LaunchedByPart, id| {
        let work = view.work(id);
        if work.processor == main_processor
            && let Some(step) = work.step
            && let Some(call) = work.call
        {
            let launched = Launched::of_work(view, &work, &view.call(call));
            for part in parts.holding_work(id) {
                sums.entry((step, part)).or_default().merge(launched);
            }
        }
    });

    for collective in view.collectives() {
        let Some(step) = view.links.steps.at(collective.launched) else {
            continue;
        };
        let launched = Launched {
            collectives: 1,
            communication_time: collective.span.length(),
            ..Launched::default()
        };
        let phase = match collective.first_kernel() {
            Some(kernel) if view.links.graph_marks.of(kernel).phase != MarkedPhase::OfLaunch => {
                view.phase_of_work(kernel)
            }
            _ => view.phases.at(collective.launched),
        };
        for part in parts.holding_launch(phase, collective.launched) {
            sums.entry((step, part)).or_default().merge(launched);
        }
    }
    sums
}
