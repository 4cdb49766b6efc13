//! Host events whose timestamp was lost and written as 0. Time decides nesting, so they cannot stay there.

use crate::trace::{Events, Label, OpKind, Span};
use rustc_hash::FxHashMap;

/// In a trace that really starts at 0, the next event follows well within this.
const LONGEST_PAUSE_NS: i64 = 60_000_000_000;

/// Moves an API call to its operator, and an operator to its API calls. Returns how many there were.
pub(super) fn place_lost_events(events: &mut Events) -> usize {
    let starts = || events.ops.iter().map(|op| op.span.start).chain(events.launches.iter().map(|call| call.span.start));
    let lost = starts().filter(|&start| start == 0).count();
    let first = starts().filter(|&start| start != 0).min().filter(|&first| lost > 0 && first > LONGEST_PAUSE_NS);
    let Some(first) = first else { return 0 };

    let timed_ops = events.ops.iter().filter(|op| op.span.start != 0);
    let ops: FxHashMap<Label, _> =
        timed_ops.filter_map(|op| Some((op.external?, (op.span.start, op.thread)))).collect();
    let kernels: FxHashMap<Label, i64> =
        events.gpu.iter().filter_map(|event| Some((event.correlation?, event.span.start))).collect();
    let mut calls: FxHashMap<Label, Span> = FxHashMap::default();
    for call in &mut events.launches {
        let id = call.external.filter(|_| call.external != call.correlation);
        if call.span.start == 0 {
            let at_kernel = call.correlation.and_then(|id| kernels.get(&id)).map_or(first, |&start| start.max(first));
            let (start, thread) = id.and_then(|id| ops.get(&id)).copied().unwrap_or((at_kernel, call.thread));
            (call.span, call.thread) = (Span::at(start), thread);
        }
        if let Some(id) = id {
            calls.entry(id).and_modify(|span| *span = span.hull(call.span)).or_insert(call.span);
        }
    }
    for op in events.ops.iter_mut().filter(|op| op.span.start == 0) {
        // As a range of no length, an operator is in no tree and has no cost.
        (op.span, op.kind) = op
            .external
            .and_then(|id| calls.get(&id))
            .map_or((Span::at(first - 1), OpKind::Annotation), |&span| (span, op.kind));
    }
    lost
}
