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
use crate::diagnostic::Diagnostic;
use crate::run::View;

/// Returns the diagnostics that need no operator table, for commands that make none.
pub(crate) fn input_diagnostics(view: &View) -> Vec<Diagnostic> {
    let mut found = view.trace.diagnostics.clone();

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
        records::inferred_steps(view),
    ];
    found.extend(about_the_recording.into_iter().flatten());

    // With a model's configuration, the kernels of CUDA graphs need no shapes from a capture.
    if view.fit.model_name.is_none() {
        found.extend(shapes::graph_replays(view));
    }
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
