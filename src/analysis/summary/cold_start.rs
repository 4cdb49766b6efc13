//! How much of a run is its cold start, and what the rest looks like.

use crate::control::Control;
use crate::diagnostic::{Code, Diagnostic};
use crate::link::Pace;
use crate::run::{Processor, View};
use crate::trace::{Intervals, Span};
use crate::units::{duration, micros, percent};

/// From this share of the span on, a cold start distorts the figures.
const LARGE_SHARE: f64 = 0.1;

pub(crate) fn cold_start(view: &View) -> Option<Diagnostic> {
    let processor = &view.processor(view.busiest()?);
    let start_up = view
        .collectives()
        .iter()
        .filter(|call| call.pace == Pace::StartUp);
    let connecting = Intervals::union(
        start_up
            .flat_map(|call| processor.compute.gaps_in(call.span))
            .collect(),
    );
    let (share, time) = cold_part(view, processor, &connecting, processor.window?);
    (share >= LARGE_SHARE && view.times_are_work()).then(|| {
        let message = format!(
            "{} ({}) went into loading, compiling or setting up, which a warm run does not repeat; {}",
            duration(micros(time)),
            percent(share),
            warm_part(view, processor, &connecting)
                .unwrap_or_else(|| "no part of the recording is warm, so run a few steps before it".to_owned())
        );
        Diagnostic::warning(Code::ColdStart, 1, message)
    })
}

/// As a share of the window, and in nanoseconds. `connecting` is the exposed time of start-up collectives.
fn cold_part(
    view: &View,
    processor: &Processor,
    connecting: &Intervals,
    window: Span,
) -> (f64, i64) {
    let time = processor.idle_in(&view.stalls.cold, window) + connecting.within(window);
    (time as f64 / processor.span_of(window).max(1) as f64, time)
}

/// The last steps or, without any that are warm, the time after the last sign of a cold start.
fn warm_part(view: &View, processor: &Processor, connecting: &Intervals) -> Option<String> {
    let idle = |window: Span| {
        let timeline = processor.timeline_of(window);
        percent(timeline.idle_us / timeline.span_us)
    };
    let is_warm = |span: Span| {
        span.length() > 0 && cold_part(view, processor, connecting, span).0 < LARGE_SHARE / 5.0
    };
    let first_warm = processor
        .steps
        .iter()
        .rposition(|&(_, span)| !is_warm(span))
        .map_or(0, |cold| cold + 1);
    let warm = &processor.steps[first_warm..];
    let whole = processor.window?;
    let number = |step| view.links.steps.all[step].number;
    if let Some((first, last)) = warm.first().zip(warm.last())
        && let Some((from, to)) = number(first.0).zip(number(last.0))
    {
        let window = first.1.hull(last.1);
        let each = duration(micros(processor.span_of(window)) / warm.len() as f64);
        let steps = if from == to {
            from.to_string()
        } else {
            format!("{from}-{to}")
        };
        return Some(format!(
            "a warm step takes {each} and is {} idle: see {} {steps}",
            idle(window),
            Control::Steps
        ));
    }
    let rest = Span {
        start: view.stalls.cold.parts_in(whole).last()?.end,
        ..whole
    };
    let holds_much_work = processor.compute.within(rest) > processor.compute.within(whole) / 4;
    holds_much_work.then(|| {
        format!(
            "the {} after it are {} idle",
            duration(micros(processor.span_of(rest))),
            idle(rest)
        )
    })
}
