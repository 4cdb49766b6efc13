//! The lane that shows which phase the device is in.
//!
//! The host runs ahead of the device, and may be in the optimizer while the device still computes
//! gradients. This lane follows the device: each piece of work has the phase that launched it, and
//! neighbours of one phase join, across any gap between them.
//!
//! ```text
//! work     [fwd] [fwd]  [bwd][bwd]   [bwd] [opt]
//! phases   [ forward ]  [ backward       ] [opt]
//! ```

use super::block::{Block, BlockKind, relative_to};
use super::tracks::work_in;
use crate::run::{Phase, View};
use crate::trace::Span;

/// The phases of the busiest device during `window`. A single phase tells the user nothing, so it
/// gives no blocks.
pub(super) fn phase_blocks(view: &View, window: Span) -> Vec<Block<'_>> {
    let mut blocks: Vec<Block> = Vec::new();
    for (phase, mut span) in phase_spans(view, window) {
        let kind = BlockKind::Phase(phase);
        if let Some(last) = blocks.last_mut() {
            if last.kind == kind {
                last.span = last.span.hull(span);
                continue;
            }
            // Work on two streams can overlap, but the phases must not.
            span.start = span.start.max(last.span.end);
        }
        if span.length() > 0 {
            blocks.push(Block::new(span, kind, phase.name()));
        }
    }
    if blocks.len() > 1 { blocks } else { Vec::new() }
}

/// Every span in which the phase of the busiest device is known, in the order of their starts.
fn phase_spans(view: &View, window: Span) -> Vec<(Phase, Span)> {
    let main_processor = view.main_processor();
    let mut spans = Vec::new();
    for (id, span) in work_in(view, window) {
        let work = view.work(id);
        if work.processor == main_processor && work.call.is_some() {
            spans.push((view.phase_of_work(id), span));
        }
    }
    // The device is also in the data phase while it is idle and the host is in the loader.
    for loading in view.phases.data.parts_in(window) {
        for idle in view.processor(main_processor).busy.gaps_in(loading) {
            if let Some(span) = relative_to(window, idle) {
                spans.push((Phase::Data, span));
            }
        }
    }
    spans.sort_by_key(|(_, span)| span.start);
    spans
}
