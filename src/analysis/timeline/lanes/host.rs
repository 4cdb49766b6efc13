//! The lane that shows what a rank's host does.
//!
//! All threads share the one lane, so it shows only the outline: the outermost operators, the data
//! loader, and calls of the GPU's runtime or driver outside both. A call that waits for the GPU is
//! shown even inside an operator.

use super::block::{Block, BlockKind, relative_to};
use crate::run::{Phase, View};
use crate::trace::{Intervals, Span};

/// The host's blocks during `window`, not sorted by time. `step` is the number of the step that is
/// drawn.
pub(super) fn host_blocks(view: &View, window: Span, step: Option<u64>) -> Vec<Block<'_>> {
    let mut blocks = outermost_operator_blocks(view, window);
    for loading in view.phases.data.parts_in(window) {
        if let Some(span) = relative_to(window, loading) {
            blocks.push(Block::new(
                span,
                BlockKind::Phase(Phase::Data),
                "loading data",
            ));
        }
    }
    let covered = Intervals::union(blocks.iter().map(|block| block.span).collect());
    blocks.extend(runtime_call_blocks(view, window, &covered));
    for block in &mut blocks {
        if block.kind != BlockKind::Waiting
            && is_of_other_step(view, window.start + block.span.start, step)
        {
            block.kind = BlockKind::OtherStep;
        }
    }
    blocks
}

/// Whether the host was in another step than `step` at this time.
pub(super) fn is_of_other_step(view: &View, time: i64, step: Option<u64>) -> bool {
    let number = view.links.steps.number_at(time);
    step.is_some() && number.is_some() && number != step
}

fn outermost_operator_blocks(view: &View, window: Span) -> Vec<Block<'_>> {
    view.trace.events.operators.select(|id| {
        if view.links.tree.parent(id).is_some() {
            return None;
        }
        let op = view.trace.op(id);
        let span = relative_to(window, op.span)?;
        let kind = BlockKind::Phase(view.phase_at(Some(id), op.span.start));
        Some(Block::new(span, kind, view.trace.name(op.name)))
    })
}

/// `covered` is the time that already has blocks, counted from the start of the window.
fn runtime_call_blocks<'a>(view: &'a View, window: Span, covered: &Intervals) -> Vec<Block<'a>> {
    let calls = &view.trace.events.launches;
    calls.ids().select(|id| {
        let call = calls.get(id);
        let span = relative_to(window, call.span)?;
        let kind = if 2 * view.host.working_time(call.span) < call.span.length() {
            BlockKind::Waiting
        } else if covered.has(call.span.start - window.start) {
            return None;
        } else {
            BlockKind::Phase(view.phases.at(call.span.start))
        };
        Some(Block::new(span, kind, view.trace.name(call.name)))
    })
}
