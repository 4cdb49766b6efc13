//! What a reader of the results must know about how they came about.
//!
//! Each check is a function that returns a warning or a note. This file runs the checks, in the
//! order in which they are shown. A diagnostic with a count of zero concerns nothing and is
//! dropped here, so a check that counts something need not test for zero itself.

pub(crate) mod cold_start;
mod records;
mod roofs;
mod shapes;
pub(crate) mod tokens;

use crate::analysis::OpRow;
use crate::diagnostic::{Code, Diagnostic};
use crate::run::View;
use crate::units::{counted, duration};

/// Returns the diagnostics that need no operator table, for commands that make none.
pub(crate) fn input_diagnostics(view: &View) -> Vec<Diagnostic> {
    let mut found = Vec::from_iter(selected_part(view));
    found.extend(view.trace.diagnostics.iter().cloned());

    let about_the_recording = [
        shapes::missing_shapes(view),
        roofs::missing_roof(view),
        roofs::device_mismatch(view),
        cold_start::compilation(view),
        records::lost_records(view),
        records::missing_launch_calls(view),
        records::gpu_clock_offset(view),
        records::unrecorded_time(view),
        cold_start::cold_start(view),
        cold_start::whole_process(view),
        records::inferred_steps(view),
    ];
    found.extend(about_the_recording.into_iter().flatten());

    // With a model's configuration, the kernels of CUDA graphs need no shapes from a capture.
    if view.fit.model_name.is_none() {
        found.extend(shapes::graph_replays(view));
    }
    found.push(shapes::opaque_graphs(view));
    found.extend(view.fit.diagnostics.iter().cloned());

    found.push(records::unread_recording(view));
    found.push(shapes::unused_formulas(view));
    found.push(records::work_outside_steps(view));
    let about_the_steps = [
        records::lost_kernel_times(view),
        records::unfinished_step(view),
        tokens::padding_note(view),
        tokens::speculation_note(view),
    ];
    found.extend(about_the_steps.into_iter().flatten());

    found.retain(|diagnostic| diagnostic.count > 0);
    found
}

/// Says what is selected, if that is less than whole steps.
fn selected_part(view: &View) -> Option<Diagnostic> {
    let part = view.part()?;
    let noun = if view.on_gpu() { "GPU event" } else { "call" };
    let count = if view.on_gpu() {
        view.timeline_positions().len()
    } else {
        view.call_count()
    };
    let span_us = |view: &View| {
        let timeline = view.processor(view.main_processor()).timeline();
        timeline.unwrap_or_default().span_us
    };
    let message = format!(
        "Selected: {}. It has {}, and takes {} of {} in all, with the idle time that it causes.",
        view.selection.in_words(),
        counted(count, noun),
        duration(span_us(view)),
        duration(span_us(&part.surroundings))
    );
    Some(Diagnostic::note(Code::Selected, 1, message))
}

/// Returns all of a summary's diagnostics, warnings first. `by_shape` is the operator table by
/// shape.
pub(crate) fn summary_diagnostics(view: &View, by_shape: &[OpRow]) -> Vec<Diagnostic> {
    let mut found = input_diagnostics(view);
    found.push(records::work_before_recording(view));
    found.extend(roofs::rows_above_roof(by_shape));
    if let Some(warning) = roofs::missing_peak(view, by_shape) {
        found.push(warning);
    }
    found.retain(|diagnostic| diagnostic.count > 0);
    found.sort_by_key(|diagnostic| diagnostic.severity);
    found
}
