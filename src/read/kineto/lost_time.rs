//! Places host events whose timestamp was lost and written as 0.
//!
//! Time decides which event is inside which, so such events cannot stay at 0. An operator and its
//! launches share an external id, and so whichever has kept its time can place the other:
//!
//! ```text
//! aten::mm           External id 7    ts 0         moves to the span of its launches
//! cudaLaunchKernel   External id 7    ts 9e8
//!
//! aten::add          External id 8    ts 9.1e8
//! cudaLaunchKernel   External id 8    ts 0         moves to the start of its operator
//! ```

use crate::trace::{Events, FastIndexMap, Label, Launch, Lookup, OpKind, Span};
use rayon::prelude::*;
use rustc_hash::FxHashSet;

/// In a trace that really starts at 0, the next host event follows well within this time.
const MAX_PAUSE_AFTER_ZERO_NS: i64 = 60_000_000_000;

/// Moves the operators and launches whose time was lost, and returns how many there were.
pub(super) fn place_lost_events(events: &mut Events) -> usize {
    let Events { ops, launches, .. } = &*events;
    let lost_ops = ops
        .ids()
        .select(|id| is_lost(ops.get(id).span).then_some(id));
    let lost_launches = launches
        .ids()
        .select(|id| is_lost(launches.get(id).span).then_some(id));
    let lost_count = lost_ops.len() + lost_launches.len();
    if lost_count == 0 {
        return 0;
    }
    let trace_start = match first_start_after_zero(events) {
        Some(start) if start > MAX_PAUSE_AFTER_ZERO_NS => start,
        _ => return 0,
    };

    // Only the few ids that lost events have are looked up, so the tables below stay small.
    let op_ids = lost_ops.iter().filter_map(|&id| ops.get(id).external);
    let launch_ids = lost_launches.iter().flat_map(|&id| {
        let launch = launches.get(id);
        [launch.external, launch.correlation]
    });
    let wanted_ids: FxHashSet<Label> = launch_ids.flatten().chain(op_ids).collect();

    place_launches(events, &wanted_ids, trace_start);
    place_ops(events, &wanted_ids, trace_start);
    lost_count
}

fn is_lost(span: Span) -> bool {
    span.start == 0
}

/// The earliest start of an operator or launch, among those whose time is not 0.
fn first_start_after_zero(events: &Events) -> Option<i64> {
    let Events { ops, launches, .. } = events;
    let op_spans = ops.ids().par_iter().map(|id| ops.get(id).span);
    let launch_spans = launches.ids().par_iter().map(|id| launches.get(id).span);
    op_spans
        .chain(launch_spans)
        .filter(|&span| !is_lost(span))
        .map(|span| span.start)
        .min()
}

/// The external id of a launch's operator. An external id that merely repeats the launch's own
/// correlation id names no operator.
fn operator_id(launch: Launch) -> Option<Label> {
    if launch.external == launch.correlation {
        return None;
    }
    launch.external
}

/// Moves each lost launch to the start of its operator, or else of its kernel, or else of the
/// trace.
fn place_launches(events: &mut Events, wanted_ids: &FxHashSet<Label>, trace_start: i64) {
    let Events {
        ops, launches, gpu, ..
    } = events;
    let timed_ops = Lookup::new(ops.ids().select(|id| {
        let op = ops.get(id);
        let external = op.external?;
        (wanted_ids.contains(&external) && !is_lost(op.span)).then_some((external, id))
    }));
    let kernels = Lookup::new(gpu.ids().select(|id| {
        let correlation = gpu.get(id).correlation?;
        wanted_ids
            .contains(&correlation)
            .then_some((correlation, id))
    }));
    launches.update(|_, mut launch| {
        if !is_lost(launch.span) {
            return launch;
        }
        if let Some(op) = operator_id(launch).and_then(|id| timed_ops.last(id)) {
            let op = ops.get(op);
            launch.span = Span::at(op.span.start);
            launch.thread = op.thread;
        } else if let Some(kernel) = launch.correlation.and_then(|id| kernels.last(id)) {
            // The kernel may have lost its time too.
            launch.span = Span::at(gpu.get(kernel).span.start.max(trace_start));
        } else {
            launch.span = Span::at(trace_start);
        }
        launch
    });
}

/// Gives each lost operator the span of its launches, which must have been placed by now.
fn place_ops(events: &mut Events, wanted_ids: &FxHashSet<Label>, trace_start: i64) {
    let Events { ops, launches, .. } = events;
    let spans_of_launches = launches
        .ids()
        .fold(|spans: &mut FastIndexMap<Label, Span>, id| {
            let launch = launches.get(id);
            if let Some(op) = operator_id(launch)
                && wanted_ids.contains(&op)
            {
                let span = spans.entry(op).or_insert(launch.span);
                *span = span.hull(launch.span);
            }
        });
    ops.update(|_, mut op| {
        if !is_lost(op.span) {
            return op;
        }
        match op.external.and_then(|id| spans_of_launches.get(&id)) {
            Some(&span) => op.span = span,
            // As a range of no length before all others, the operator is in no tree and has no
            // cost.
            None => {
                op.span = Span::at(trace_start - 1);
                op.kind = OpKind::Annotation;
            }
        }
        op
    });
}
