//! Warns when a run was recorded before it was warm, and says what its warm part looks like.
//!
//! Cold time is time in which the device waits while the host loads or compiles code, or while a
//! process group connects in its first collectives. A warm run repeats none of it, so a large share
//! of it distorts every figure. The warning then points to the last steps, if they are warm:
//!
//! ```text
//! step          1      2      3      4
//! span (ms)   600    200    100    100    1,000 in all
//! cold (ms)   500    100      0      0      600 in all, or 60%: warn, and describe steps 3-4
//! ```

use crate::control::Control;
use crate::diagnostic::{Code, Diagnostic};
use crate::link::{Pace, StepId};
use crate::names::Tag;
use crate::run::{HostCause, Processor, View};
use crate::trace::{Intervals, Span};
use crate::units::{duration, micros, percent};
use std::ops::RangeInclusive;

/// From this share of the span on, a cold start distorts the figures.
const MIN_COLD_SHARE: f64 = 0.1;
/// A step is warm if less than this share of it is cold.
const MAX_COLD_SHARE_OF_WARM_STEP: f64 = MIN_COLD_SHARE / 5.0;
/// The time after a cold start stands for a warm run only if it holds more than this percentage of
/// the computing.
const MIN_WARM_COMPUTE_PERCENT: i64 = 25;

/// Warns if `torch.compile` compiled anything during the recording.
pub(super) fn compilation(view: &View) -> Option<Diagnostic> {
    let compiling = view.trace.time_in(&Tag::Compilation.among(&view.trace));
    let selected = compiling
        .iter()
        .filter(|span| view.is_selected_on_host(span.start));
    let time = selected.map(Span::length).reduce(i64::saturating_add)?;
    let message = format!(
        "torch.compile spent {} compiling during the recording, which counts as idle; warm up \
         first",
        duration(micros(time))
    );
    Some(Diagnostic::warning(Code::Compiling, 1, message))
}

/// Warns if much of the busiest device's time is cold.
pub(super) fn cold_start(view: &View) -> Option<Diagnostic> {
    if !view.times_measure_real_work() {
        return None;
    }
    let processor = view.processor(view.busiest()?);
    let whole_run = processor.window?;
    let cold = ColdTime::new(view, processor);
    let cold_share = cold.share_of(whole_run);
    if cold_share < MIN_COLD_SHARE {
        return None;
    }

    let warm_part = cold
        .describe_warm_steps()
        .or_else(|| cold.describe_time_after(whole_run));
    let warm_part = warm_part
        .as_deref()
        .unwrap_or("no part of the recording is warm, so run a few steps before it");
    let message = format!(
        "the run waited {} ({}) for loading, compiling or setting up, which a warm run does not \
         repeat; {warm_part}",
        duration(micros(cold.within(whole_run))),
        percent(cold_share)
    );
    Some(Diagnostic::warning(Code::ColdStart, 1, message))
}

/// Warns if a whole process was recorded, and no steps tell its set-up from its main work.
pub(super) fn whole_process(view: &View) -> Option<Diagnostic> {
    if view.links.steps.all.len() > 1
        || view.part().is_some()
        || !Tag::ProcessStart.occurs_in(&view.trace)
    {
        return None;
    }
    let message = format!(
        "the whole process was recorded and no steps repeat in it, so the figures include its set-up; put a range \
         named `step` around each step, or select a range with {}",
        Control::Range
    );
    Some(Diagnostic::warning(Code::WholeProcess, 1, message))
}

/// A cold start that distorts a run, and is followed by warm steps.
pub(crate) struct ColdStart {
    /// The cold time, in nanoseconds.
    pub time: i64,
    pub warm_steps: RangeInclusive<u64>,
    /// Whether all steps are warm, so that only the set-up before them is cold.
    pub is_only_set_up: bool,
}

impl ColdStart {
    pub fn of(view: &View) -> Option<Self> {
        cold_start(view)?;
        let processor = view.processor(view.busiest()?);
        let cold = ColdTime::new(view, processor);
        Some(Self {
            time: cold.within(processor.window?),
            warm_steps: cold.numbers_of(cold.warm_steps())?,
            is_only_set_up: cold.warm_steps().len() == processor.steps.len(),
        })
    }
}

/// Measures the cold time of one device.
struct ColdTime<'a> {
    view: &'a View,
    processor: &'a Processor,
    /// The times at which a group's start-up collective ran with no compute beside it.
    connecting: Intervals,
}

impl<'a> ColdTime<'a> {
    fn new(view: &'a View, processor: &'a Processor) -> Self {
        let exposed_start_up = view
            .collectives()
            .iter()
            .filter(|call| call.pace == Pace::StartUp)
            .flat_map(|call| processor.compute.gaps_in(call.span));
        Self {
            view,
            processor,
            connecting: Intervals::union(exposed_start_up.collect()),
        }
    }

    /// The cold time in `window`, in nanoseconds.
    fn within(&self, window: Span) -> i64 {
        let idle_for_host = self
            .processor
            .idle_in(self.view.host.time_in(HostCause::ColdStart), window);
        idle_for_host + self.connecting.within(window)
    }

    fn share_of(&self, window: Span) -> f64 {
        self.within(window) as f64 / self.processor.span_of(window).max(1) as f64
    }

    fn is_warm(&self, step: Span) -> bool {
        step.length() > 0 && self.share_of(step) < MAX_COLD_SHARE_OF_WARM_STEP
    }

    /// The steps after the last cold one.
    fn warm_steps(&self) -> &[(StepId, Span)] {
        let steps = &self.processor.steps;
        match steps.iter().rposition(|&(_, span)| !self.is_warm(span)) {
            Some(last_cold) => &steps[last_cold + 1..],
            None => steps,
        }
    }

    /// The numbers by which the user could choose these steps, if there are any.
    fn numbers_of(&self, steps: &[(StepId, Span)]) -> Option<RangeInclusive<u64>> {
        let number_of = |&(step, _): &(StepId, Span)| self.view.links.steps.all[step].number;
        Some(number_of(steps.first()?)?..=number_of(steps.last()?)?)
    }

    fn describe_warm_steps(&self) -> Option<String> {
        let warm_steps = self.warm_steps();
        let (first_number, last_number) = self.numbers_of(warm_steps)?.into_inner();
        let numbers = if first_number == last_number {
            first_number.to_string()
        } else {
            format!("{first_number}-{last_number}")
        };

        let window = warm_steps
            .iter()
            .map(|&(_, span)| span)
            .reduce(Span::hull)?;
        let mean_step_us = micros(self.processor.span_of(window)) / warm_steps.len() as f64;
        Some(format!(
            "a warm step takes {}: see {} {numbers}",
            duration(mean_step_us),
            Control::Steps
        ))
    }

    /// Describes the time after the last sign of a cold start, if it holds enough of the work.
    fn describe_time_after(&self, whole_run: Span) -> Option<String> {
        let last_sign = self
            .view
            .host
            .time_in(HostCause::ColdStart)
            .parts_in(whole_run)
            .last()?;
        let rest = Span {
            start: last_sign.end,
            end: whole_run.end,
        };
        let compute = &self.processor.compute;
        let too_little = compute.within(whole_run) / (100 / MIN_WARM_COMPUTE_PERCENT);
        if compute.within(rest) <= too_little {
            return None;
        }
        Some(format!(
            "the {} after it are {} idle",
            duration(micros(self.processor.span_of(rest))),
            percent(self.idle_share(rest))
        ))
    }

    fn idle_share(&self, window: Span) -> f64 {
        let timeline = self.processor.timeline_of(window);
        timeline.idle_us / timeline.span_us
    }
}
