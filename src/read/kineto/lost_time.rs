//! Host events whose timestamp was lost and written as 0. Time decides nesting, so they cannot stay there.

use crate::trace::{Events, FastIndexMap, Label, Launch, Lookup, Op, OpKind, Span};
use rayon::prelude::*;
use rustc_hash::FxHashSet;

/// In a trace that really starts at 0, the next event follows well within this.
const LONGEST_PAUSE_NS: i64 = 60_000_000_000;

/// Moves an API call to its operator, and an operator to its API calls. Returns how many there were.
pub(crate) fn place_lost_events(events: &mut Events) -> usize {
    let Events {
        ops, launches, gpu, ..
    } = events;
    let lost_ops = ops
        .ids()
        .select(|id| (ops.get(id).span.start == 0).then(|| ops.get(id).external));
    let lost_calls = launches
        .ids()
        .select(|id| (launches.get(id).span.start == 0).then(|| launches.get(id)));
    let lost = lost_ops.len() + lost_calls.len();
    if lost == 0 {
        return 0;
    }
    let op_starts = ops.ids().par_iter().map(|id| ops.get(id).span.start);
    let starts = op_starts.chain(
        launches
            .ids()
            .par_iter()
            .map(|id| launches.get(id).span.start),
    );
    let Some(first) = starts
        .filter(|&start| start != 0)
        .min()
        .filter(|&first| first > LONGEST_PAUSE_NS)
    else {
        return 0;
    };

    let op_of = |call: Launch| call.external.filter(|_| call.external != call.correlation);
    let wanted: FxHashSet<Label> = lost_calls
        .iter()
        .flat_map(|call| [call.external, call.correlation])
        .chain(lost_ops)
        .flatten()
        .collect();
    let if_wanted = |label: Option<Label>| label.filter(|label| wanted.contains(label));
    let timed_op = |id| {
        if_wanted(ops.get(id).external)
            .filter(|_| ops.get(id).span.start != 0)
            .zip(Some(id))
    };
    let timed_ops = Lookup::new(ops.ids().select(timed_op));
    let kernels = Lookup::new(
        gpu.ids()
            .select(|id| if_wanted(gpu.get(id).correlation).zip(Some(id))),
    );
    launches.update(|_, call| {
        if call.span.start != 0 {
            return call;
        }
        let kernel = call.correlation.and_then(|label| kernels.last(label));
        let at_kernel = kernel.map_or(first, |kernel| gpu.get(kernel).span.start.max(first));
        let op = op_of(call)
            .and_then(|label| timed_ops.last(label))
            .map(|op| ops.get(op));
        let (start, thread) = op.map_or((at_kernel, call.thread), |op| (op.span.start, op.thread));
        Launch {
            span: Span::at(start),
            thread,
            ..call
        }
    });
    let calls = launches
        .ids()
        .fold(|calls: &mut FastIndexMap<Label, Span>, id| {
            let call = launches.get(id);
            if let Some(label) = if_wanted(op_of(call)) {
                calls
                    .entry(label)
                    .and_modify(|span| *span = span.hull(call.span))
                    .or_insert(call.span);
            }
        });
    ops.update(
        |_, op| match op.external.and_then(|label| calls.get(&label)) {
            _ if op.span.start != 0 => op,
            Some(&span) => Op { span, ..op },
            // As a range of no length, an operator is in no tree and has no cost.
            None => Op {
                span: Span::at(first - 1),
                kind: OpKind::Annotation,
                ..op
            },
        },
    );
    lost
}
