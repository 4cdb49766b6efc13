//! Gathers the events of Gloo's collectives, which run on the host and launch no kernel.
//!
//! A `c10d::*` operator only puts its call into a queue. A worker thread takes the calls in order,
//! and runs each inside a `gloo:*` annotation:
//!
//! ```text
//! main thread     |c10d::allreduce_|  |c10d::broadcast_|
//! worker thread             |----- gloo:all_reduce -----|  |-- gloo:broadcast --|
//! ```
//!
//! No id ties the two events together. So this module keeps a queue of its own, and pairs each
//! annotation with the oldest waiting call of the same kind and size.

use super::CollectiveEvents;
use crate::link::Links;
use crate::names::{CollectiveKind, Tag};
use crate::trace::{Arg, OpId, Span, Trace, element_count};

/// Workers take calls from one queue, so an annotation's call is among the latest few. Older calls
/// that are still unpaired are forgotten.
const MAX_QUEUED_CALLS: usize = 256;

/// A `c10d::*` operator has its buffers among this many leading arguments.
const BUFFER_ARGUMENTS: usize = 2;

/// The events of each collective that Gloo ran, in order of time.
pub(super) fn find_calls(trace: &Trace, links: &Links) -> Vec<CollectiveEvents> {
    let annotations = trace.events.annotations.select(|annotation| {
        let is_from_gloo = Tag::GlooRange.fits(trace.op_name(annotation));
        is_from_gloo.then_some(annotation)
    });
    if annotations.is_empty() {
        return Vec::new();
    }

    let mut future_calls = calls_on_host(trace, links).into_iter().peekable();
    let mut queue: Vec<OpId> = Vec::new();
    let mut collectives = Vec::with_capacity(annotations.len());
    for annotation in annotations {
        let now = trace.op(annotation).span.start;
        while let Some(call) = future_calls.next_if(|&call| trace.op(call).span.start <= now) {
            queue.push(call);
        }
        let forgotten = queue.len().saturating_sub(MAX_QUEUED_CALLS);
        queue.drain(..forgotten);

        let position = queue
            .iter()
            .position(|&call| runs_as(trace, call, annotation));
        let call = position.map(|position| queue.remove(position));
        collectives.push(events_of(trace, call, annotation));
    }
    collectives
}

/// The `c10d::*` operators that start a collective, in order, without those that went to NCCL.
fn calls_on_host(trace: &Trace, links: &Links) -> Vec<OpId> {
    let starts_collective = trace.by_name(|name| {
        Tag::ProcessGroupCall.fits(name) && CollectiveKind::from_name(name).is_some()
    });
    trace.events.operators.select(|op| {
        let is_on_host = starts_collective[trace.op(op).name] && !went_to_nccl(trace, links, op);
        is_on_host.then_some(op)
    })
}

/// In a trace with GPU events, a call with a `record_param_comms` inside it is NCCL's.
fn went_to_nccl(trace: &Trace, links: &Links, call: OpId) -> bool {
    if trace.events.gpu.is_empty() {
        return false;
    }
    let mut children = links.tree.children(call);
    children.any(|child| Tag::CollectiveRecord.fits(trace.op_name(child)))
}

/// Whether a worker's annotation can be the run of a queued call, going by their kinds and sizes.
fn runs_as(trace: &Trace, call: OpId, annotation: OpId) -> bool {
    let call_kind = kind_of(trace, call);
    let annotation_kind = kind_of(trace, annotation);
    // Gloo runs a reduce-scatter as an all-reduce.
    let is_reduce_scatter = call_kind == Some(CollectiveKind::ReduceScatter);
    let kinds_fit = call_kind == annotation_kind
        || (is_reduce_scatter && annotation_kind == Some(CollectiveKind::AllReduce));
    if !kinds_fit {
        return false;
    }

    // Where either event has no shapes, the kind alone must do.
    let Some(buffer) = trace.op_signature(annotation).tensor(0) else {
        return true;
    };
    let args = &trace.op_signature(call).args;
    if args.is_empty() {
        return true;
    }
    args.iter().take(BUFFER_ARGUMENTS).any(|arg| match arg {
        Arg::Tensor(tensor) => element_count(&tensor.dims) == element_count(&buffer.dims),
        Arg::TensorList(list) => {
            list.is_empty() || list.iter().any(|dims| dims[..] == buffer.dims[..])
        }
        // A reduce-scatter's input may be a list of lists, which has no shapes to compare.
        _ => is_reduce_scatter,
    })
}

fn kind_of(trace: &Trace, op: OpId) -> Option<CollectiveKind> {
    CollectiveKind::from_name(trace.op_name(op))
}

/// The events of one collective: a worker's annotation and, if it was found, the call.
fn events_of(trace: &Trace, call: Option<OpId>, annotation: OpId) -> CollectiveEvents {
    let mut span = trace.op(annotation).span;
    let mut launched = span.start;
    let mut ops = Vec::new();
    if let Some(call) = call {
        let call_span = trace.op(call).span;
        launched = call_span.start;
        ops.push(call);
        // A send's annotation stays open until the send is waited for, however much the thread does
        // in between. If other work began meanwhile, the send is taken to end with its call.
        let is_send = kind_of(trace, annotation) == Some(CollectiveKind::Send);
        let after_call = Span {
            start: call_span.end,
            end: span.end,
        };
        if is_send && any_operator_starts_in(trace, after_call) {
            span.end = call_span.end.max(span.start);
        }
    }
    ops.push(annotation);
    CollectiveEvents {
        ops,
        earlier_records: Vec::new(),
        kernels: Vec::new(),
        span,
        launched,
    }
}

/// Whether an operator starts in `window`, not counting the window's end.
fn any_operator_starts_in(trace: &Trace, window: Span) -> bool {
    let operators = trace.events.operators;
    let (_, later) = operators.partition(|op| trace.op(op).span.start < window.start);
    let next = later.iter().next();
    next.is_some_and(|op| trace.op(op).span.start < window.end)
}
