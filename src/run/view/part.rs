//! Narrows some steps to a part of them: a module, a range, a phase, a stream or a time window.
//!
//! A part's *span* is the time in which its work runs, and the idle time that it causes: the GPU
//! waits while the host is in the part, or the part's work is queued and has not started. All other
//! time is left out, as unrecorded time is. So every figure over a span holds for a part too.
//!
//! ```text
//! host   [ attention  ][     mlp      ][ attention ]
//! GPU        [ a ][ a ]       [ m ][ m ]    [ a ]
//! span of mlp          [idle ][ m ][ m ]
//! ```

use super::region::Region;
use super::selection::Selection;
use super::{View, cut_calls};
use crate::control::Control;
use crate::error::{Error, Result};
use crate::names::NamePattern;
use crate::run::timeline::gaps::Gap;
use crate::run::{Ledger, Processor, ProcessorId};
use crate::trace::{Intervals, Marks, Span, WorkId};
use crate::units::{duration, joined, micros};
use std::collections::BTreeSet;
use std::sync::Arc;

/// What a view of a part has beside its ledger.
pub(crate) struct Part {
    /// The same steps and GPU, with all of their work.
    pub surroundings: View,
    /// When the host was in the part.
    pub host_time: Intervals,
}

/// The part that `selection` chooses of its `surroundings`, and the ledger of that part. It fails if
/// a name matches nothing, or if the part has neither work nor idle time.
pub(super) fn select_part(surroundings: View, selection: &Selection) -> Result<(Part, Ledger)> {
    let view = &surroundings;
    let regions =
        regions(view, selection).map_err(|problem| Error::input(&view.origin.name, problem))?;
    let window = selection.time.map(|time| time.shifted(view.run_start()));
    let is_in_regions = |id: WorkId| regions.iter().all(|region| region.work.has(id));

    let kept = Marks::new(view.work_ids().len());
    view.work_ids().for_each(|id| {
        let work = view.work(id);
        let is_in_window =
            window.is_none_or(|window| (window.start..window.end).contains(&work.span.start));
        if work.bucket.is_timed() && is_in_window && is_in_regions(id) {
            kept.set(id);
        }
    });
    let mut host_time = Intervals::union(vec![window.unwrap_or(Span::ALWAYS)]);
    for region in &regions {
        host_time = host_time.intersection(&region.host_time);
    }

    let mut ledger = cut_calls::ledger_of_work(view, &kept);
    for collective in view.collectives() {
        let is_kept = match collective.first_kernel() {
            Some(kernel) => kept.has(kernel),
            None => selection.stream.is_none() && host_time.has(collective.launched),
        };
        if is_kept {
            ledger.collectives.push(collective.clone());
        }
    }
    ledger.measure_timelines();
    for (id, around) in view.processors().entries() {
        let mut spans = idle_time_of_part(view, id, &host_time, &is_in_regions);
        for span in &mut spans {
            *span = span.clipped(window.unwrap_or(Span::ALWAYS));
        }
        spans.retain(|span| span.length() > 0);
        let processor = &mut ledger.processors[id];
        spans.extend(processor.busy.iter());
        leave_out_other_time(processor, around, &Intervals::union(spans));
    }

    if ledger.processors.iter().all(|part| part.window.is_none()) {
        return Err(Error::input(&view.origin.name, nothing_in(view, selection)));
    }
    let part = Part {
        surroundings,
        host_time,
    };
    Ok((part, ledger))
}

/// The region of each name in the selection, or the message about one that matches nothing.
fn regions(view: &View, selection: &Selection) -> std::result::Result<Vec<Region>, String> {
    let mut regions = Vec::new();
    if let Some(text) = &selection.module {
        let pattern = NamePattern::new(text);
        let Some(region) = Region::of_modules(view, &pattern) else {
            let otherwise = &format!(
                "the trace names none, so record with {}",
                view.trace.metadata.setting_for_modules()
            );
            return Err(no_match("module", &pattern, view.module_names(), otherwise));
        };
        regions.push(region);
    }
    if let Some(text) = &selection.range {
        let pattern = NamePattern::new(text);
        let Some(region) = Region::of_ranges(view, &pattern) else {
            let otherwise = "the trace has none, so mark one with torch.profiler.record_function";
            return Err(no_match("range", &pattern, view.range_names(), otherwise));
        };
        regions.push(region);
    }
    if let Some(phase) = selection.phase {
        regions.push(Region::of_phase(view, phase));
    }
    if let Some(stream) = selection.stream {
        let streams: BTreeSet<u64> = view
            .work_ids()
            .iter()
            .filter_map(|id| view.stream_of_work(id))
            .collect();
        if streams.is_empty() {
            return Err("it has no GPU work, and so no streams".to_owned());
        }
        if !streams.contains(&stream) {
            let known = joined(streams, ", ");
            return Err(format!("it has no stream {stream}; pick from [{known}]"));
        }
        regions.push(Region::of_stream(view, stream));
    }
    Ok(regions)
}

fn no_match(noun: &str, pattern: &NamePattern, names: Vec<String>, otherwise: &str) -> String {
    let advice = if names.is_empty() {
        otherwise.to_owned()
    } else {
        format!("the nearest are {}", pattern.nearest(names))
    };
    format!("no {noun} matches '{}'; {advice}", pattern.text())
}

/// The message for a selection whose names all exist, but have nothing in common.
fn nothing_in(view: &View, selection: &Selection) -> String {
    let all_work = view.processor(view.main_processor()).busy.hull();
    let advice = match all_work {
        Some(work) if selection.time.is_some() => {
            let work = work.shifted(-view.run_start());
            let [start, end] = [work.start, work.end].map(|time| duration(micros(time)));
            format!("all of its work lies between {start} and {end}")
        }
        _ => format!(
            "select more, or see the phases and ranges in {}",
            Control::OpsByPhase
        ),
    };
    format!("nothing runs in {}; {advice}", selection.in_words())
}

/// The parts of a processor's gaps that belong to the part.
fn idle_time_of_part(
    view: &View,
    processor: ProcessorId,
    host_time: &Intervals,
    has_work: &(impl Fn(WorkId) -> bool + Sync),
) -> Vec<Span> {
    view.fold_gaps_of(processor, |spans: &mut Vec<Span>, gap: Gap| {
        let for_host = gap.waiting_for_host();
        spans.extend(host_time.parts_in(for_host));
        if gap.next.is_some_and(has_work) {
            spans.push(Span {
                start: for_host.end,
                end: gap.span.end,
            });
        }
    })
}

/// Gives a processor the timeline that it has `around` the part, but only during the part's `span`.
/// So a collective that other work hides is still not exposed.
fn leave_out_other_time(processor: &mut Processor, around: &Processor, span: &Intervals) {
    let has_work = processor.work.len() > 0;
    let Some(window) = around.window else {
        return;
    };
    if !has_work && span.within(window) == 0 {
        processor.window = None;
        processor.steps.clear();
        return;
    }
    let during_part = |time: &Intervals| Arc::new(span.intersection(time));
    processor.window = Some(window);
    processor.steps.retain(|&(_, step)| span.within(step) > 0);
    processor.compute = during_part(&around.compute);
    processor.compute_or_communication = during_part(&around.compute_or_communication);
    processor.busy = during_part(&around.busy);
    let time = &mut processor.unrecorded_time;
    time.unrecorded = Arc::default();
    time.stalled = during_part(&around.unrecorded_time.stalled);
    time.left_out = Arc::new(Intervals::union(span.gaps_in(window).collect()));
}
