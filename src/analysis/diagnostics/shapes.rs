//! Diagnostics about where costs come from: shapes that are missing, shapes that were taken from
//! another trace or a CUDA graph's capture, and the user's own formulas.

use crate::control::Control;
use crate::diagnostic::{Code, Diagnostic};
use crate::run::View;
use crate::units::{counted, joined};
use rustc_hash::FxHashSet;

/// Says why a trace has no shapes of its own, and how to get them.
pub(super) fn missing_shapes(view: &View) -> Option<Diagnostic> {
    if let Some((with_shapes, without_shapes)) = view.shape_search().from_other_trace {
        return Some(shapes_from_other_trace(with_shapes, without_shapes));
    }
    // A model's configuration stands in for shapes.
    if view.fit.model_name.is_some() {
        return None;
    }

    let operators = view.trace.events.operators.len();
    let metadata = &view.trace.metadata;
    if metadata.is_other_program {
        let message = format!(
            "the program does not seem to use PyTorch, so its FLOPs and bytes are unknown; give its kernels' own with {}",
            Control::Formulas
        );
        return Some(Diagnostic::warning(Code::NoOperators, 1, message));
    }
    if operators == 0 {
        let settings = metadata.setting_for_operators();
        let message = not_recorded_message(view, "operators", settings);
        return Some(Diagnostic::warning(Code::NoOperators, 1, message));
    }
    if !view.trace.has_shapes() {
        let message = not_recorded_message(view, "shapes", metadata.setting_for_shapes());
        return Some(Diagnostic::warning(Code::NoShapes, operators, message));
    }
    None
}

/// Advises the profiler settings that would record what is `missing`. For a serving engine, it
/// advises a model's configuration instead, which needs no new recording.
fn not_recorded_message(view: &View, missing: &str, profiler_settings: &str) -> String {
    let remedy = if could_use_model(view) {
        format!("{} CONFIG.json", Control::Model)
    } else {
        profiler_settings.to_owned()
    };
    format!(
        "no {missing} were recorded; with {remedy} you would also get FLOPs, bytes, MFU and roofs"
    )
}

/// Whether the trace is a serving engine's, and no configuration has been tried on it yet.
fn could_use_model(view: &View) -> bool {
    view.iterations.engine.is_some() && view.fit.diagnostics.is_empty()
}

/// Says how many kernels took their shapes from another trace. If most kernels did not, the other
/// trace is probably of a different run, and the note becomes a warning.
fn shapes_from_other_trace(with_shapes: usize, without_shapes: usize) -> Diagnostic {
    let message = format!(
        "{with_shapes} of {} have shapes inferred from another trace",
        counted(with_shapes + without_shapes, "kernel")
    );
    if with_shapes >= without_shapes {
        return Diagnostic::note(Code::ShapesBorrowed, with_shapes, message);
    }
    let message =
        format!("only {message}; record that with the same model, batch size and versions");
    Diagnostic::warning(Code::CaptureMismatch, without_shapes, message)
}

/// Counts the CUDA graph replays by whether a capture gave them shapes, and if not, why.
pub(super) fn graph_replays(view: &View) -> [Diagnostic; 4] {
    const MISMATCHED: &str = "no capture has the same kernels, so no shapes; capture the same \
                              model, batch size and versions";
    const AMBIGUOUS: &str = "captures of different shapes have the same kernels, so no shapes; \
                             pass only the one that was replayed";
    const MATCHED: &str = "shapes are inferred from the captured operators";
    let no_capture = if could_use_model(view) {
        format!(
            "no shapes; give the model's config.json with {}",
            Control::Model
        )
    } else {
        format!(
            "no shapes; profile the capture, or one eager step, with {} and pass it with {}",
            view.trace.metadata.setting_for_shapes(),
            Control::ShapesFrom
        )
    };

    let replays = view.shape_search();
    let matched_message = replay_message(replays.matched, MATCHED);
    [
        replay_warning(Code::NoCapture, replays.without_capture, &no_capture),
        replay_warning(Code::CaptureMismatch, replays.mismatched, MISMATCHED),
        replay_warning(Code::CaptureAmbiguous, replays.ambiguous, AMBIGUOUS),
        Diagnostic::note(Code::CaptureMatched, replays.matched, matched_message),
    ]
}

/// Counts the replays that were recorded without their kernels.
pub(super) fn opaque_graphs(view: &View) -> Diagnostic {
    let text = "their kernels were not recorded, so they count as GPU work of an unknown kind; record with \
                nsys profile --cuda-graph-trace=node";
    replay_warning(Code::OpaqueGraphs, view.shape_search().opaque, text)
}

fn replay_warning(code: Code, replays: usize, text: &str) -> Diagnostic {
    Diagnostic::warning(code, replays, replay_message(replays, text))
}

fn replay_message(replays: usize, text: &str) -> String {
    format!("{}: {text}", counted(replays, "graph replay"))
}

/// Counts the user's formulas that cost nothing in the trace, as when a name is misspelt.
pub(super) fn unused_formulas(view: &View) -> Diagnostic {
    let mut operators = FxHashSet::default();
    let mut kernels = FxHashSet::default();
    if !view.costs.user.is_empty() {
        for price in view.prices().iter() {
            let name = view.trace.name(price.name);
            if price.is_kernel {
                kernels.insert(name);
            } else {
                operators.insert(name);
            }
        }
    }
    let unused = view.costs.user.unused(operators, kernels);
    let message = format!(
        "the formula for {} matches no counted operator, and no kernel that lacks a cost; see {}",
        joined(&unused, ", "),
        Control::OpsByName
    );
    Diagnostic::warning(Code::UnusedFormula, unused.len(), message)
}
