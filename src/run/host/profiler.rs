//! How much of the host's time is the profiler's own.
//!
//! A small part of it is recorded: the profiler's `overhead` events, and its start and stop. Most
//! of it is spread over every operator and frame, and can only be measured from outside or
//! estimated. rooftrace's recorder measures it, by timing steps that it does not profile.

use crate::names::Tag;
use crate::run::View;
use crate::trace::{Id, Ids, Span, Trace};
use crate::units::median;
use std::ops::RangeInclusive;

/// What recording one operator, frame or API call costs. `docs/host.md` has the measurements.
const NANOSECONDS_PER_EVENT: RangeInclusive<f64> = 500.0..=3000.0;
/// A step that is slower by more than this for each event is slower for another reason too.
const MAX_NANOSECONDS_PER_EVENT: f64 = 10_000.0;

/// The time that the trace itself shows to be the profiler's.
pub(super) fn recorded_time(trace: &Trace) -> Vec<Span> {
    // The profiler's `overhead` records are its own work, unless they say otherwise.
    let is_not_own =
        trace.by_name(|name| Tag::LoadingOverhead.fits(name) || Tag::BackPressure.fits(name));
    let records = trace.events.overheads.iter();
    let own_records = records.filter(|record| !is_not_own[record.name]);
    own_records
        .map(|record| record.span)
        .chain(control_frames(trace))
        .collect()
}

/// The frames in which the profiler starts, stops or goes on to the next step. A frame whose end
/// was not recorded seems to hold the program's operators, and is left out.
pub(super) fn control_frames(trace: &Trace) -> Vec<Span> {
    let frames = trace.time_in_frames(&Tag::ProfilerFrame.among(trace));
    let operators = trace.events.operators;
    let has_operators = |span: Span| count_in(operators, span, |id| trace.op(id).span.start) > 0;
    frames.iter().filter(|&span| !has_operators(span)).collect()
}

/// How many rows of a table in order of time start in the window.
pub(super) fn count_in<I: Id>(ids: Ids<I>, window: Span, start_of: impl Fn(I) -> i64) -> usize {
    let (_, since) = ids.partition(|id| start_of(id) < window.start);
    let (inside, _) = since.partition(|id| start_of(id) < window.end);
    inside.len()
}

/// What profiling adds to the host's time in the selected steps, in nanoseconds.
pub(crate) struct ProfilerShare {
    /// The number of operators, ranges, frames and API calls.
    pub events: usize,
    /// The estimate from the number of events.
    pub estimate: RangeInclusive<f64>,
    /// The time of one step without the profiler, if the recorder measured it.
    pub unprofiled_step: Option<f64>,
    /// The median of the recorded steps, which a stall in one of them does not move.
    pub median_step: Option<f64>,
    /// The number of recorded steps, and at least 1.
    pub step_count: usize,
}

impl ProfilerShare {
    pub fn of(view: &View) -> Self {
        let window = view.host_window();
        let events = &view.trace.events;
        let start_of_op = |id| events.ops.get(id).span.start;
        let count = count_in(events.operators, window, start_of_op)
            + count_in(events.annotations, window, start_of_op)
            + count_in(events.frames.ids(), window, |id| {
                events.frames.get(id).span.start
            })
            + count_in(events.launches.ids(), window, |id| {
                events.launches.get(id).span.start
            });
        let (least, most) = NANOSECONDS_PER_EVENT.into_inner();
        let processor = view.processor(view.main_processor());
        let steps = processor.steps.iter();
        let step_times = steps.map(|&(_, span)| processor.span_of(span) as f64);
        Self {
            median_step: median(step_times.collect()),
            step_count: processor.steps.len().max(1),
            events: count,
            estimate: least * count as f64..=most * count as f64,
            unprofiled_step: view.trace.metadata.recording.unprofiled_step_ns(),
        }
    }

    /// How much longer a typical step takes under the profiler. It is `None` unless the recorder
    /// measured that, and the events can explain it.
    pub fn measured_in_step(&self) -> Option<f64> {
        let added = self.median_step? - self.unprofiled_step?;
        let most = MAX_NANOSECONDS_PER_EVENT * self.events as f64 / self.step_count as f64;
        if added > most {
            return None;
        }
        Some(added.max(0.0))
    }
}
