//! Measures compilation that comes after the program has already run compiled code.

use crate::names::Tag;
use crate::run::View;
use crate::trace::Span;

/// The nanoseconds for which the busiest device is idle during compilation, in the steps after the
/// first that ran a compiled graph. `None` if no step ran one.
pub(super) fn idle_in_late_compilation(view: &View) -> Option<i64> {
    let trace = &view.trace;
    let steps = &view.links.steps;
    let compiled_graphs = trace.time_in(&Tag::CompiledGraph.among(trace));
    let first_compiled_step = steps.at(compiled_graphs.hull()?.start)?;

    let processor = view.processor(view.main_processor());
    let window = processor.window?;
    let later_steps = Span {
        start: steps.all[first_compiled_step].span.end,
        end: window.end,
    };
    let compilation = trace.time_in(&Tag::Compilation.among(trace));
    Some(processor.idle_in(&compilation, later_steps.clipped(window)))
}
