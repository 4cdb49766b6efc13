//! Links each GPU event to the API call that launched it, and each API call to its operator.
//!
//! ```text
//! host   |------------- aten::mm -------------|
//!            |- cudaLaunchKernel -|                       correlation 81
//! GPU                                  |---- gemm ----|   correlation 81
//! ```
//!
//! A kernel and its call share a correlation id. The call belongs to the innermost operator around
//! it on its thread. A kernel may run long after its operator has ended, so the kernel's own time
//! never decides a link.
//!
//! Events also carry an `External id`, which should name their operator. It is not reliable in all
//! versions of the profiler, so it is used only where time or correlation leave a doubt.

use super::spans::Spans;
use crate::names::Tag;
use crate::trace::{
    GpuKind, IdVec, Label, Launch, LaunchId, Lookup, Marks, NameId, Op, OpId, Packed, Span, Trace,
    WorkId, row,
};
use rayon::prelude::*;
use std::cell::OnceCell;

/// The profiler and the driver read different clocks, so a call can lie up to this far outside the
/// operator that made it.
const MAX_CLOCK_SKEW_NS: i64 = 20_000;

/// The innermost operator and the innermost annotation that an API call was made in.
#[derive(Clone, Copy)]
pub(crate) struct LaunchLink {
    pub op: Option<OpId>,
    pub annotation: Option<OpId>,
}
row!(LaunchLink { op, annotation });

/// Where a GPU event came from.
#[derive(Clone, Copy)]
pub(crate) struct GpuLink {
    /// The API call that launched the event.
    pub launch: Option<LaunchId>,
    /// The innermost operator that launched the event.
    pub op: Option<OpId>,
    /// Whether the event was launched before the profiler started: its correlation id is below
    /// that of every recorded call.
    pub before_recording: bool,
    /// Whether the event is a collective's kernel. A copy that stages a collective's data counts as
    /// ordinary work.
    pub is_communication: bool,
}
row!(GpuLink {
    launch,
    op,
    before_recording,
    is_communication
});

/// Links all API calls, and then all GPU events.
pub(super) fn link(
    trace: &Trace,
    annotations: &Spans<OpId, Op>,
) -> (Packed<LaunchId, LaunchLink>, Packed<WorkId, GpuLink>) {
    let external_ids = ExternalIds::default();
    let mut launch_links = link_calls_by_time(trace, annotations);
    correct_calls_by_external_id(trace, &external_ids, &mut launch_links);

    let communication = CommunicationNames::new(trace);
    let mut gpu_links = link_events_by_correlation(trace, &launch_links, &communication);
    pair_uncorrelated_collectives(trace, &launch_links, &mut gpu_links);
    link_orphans_by_external_id(trace, &external_ids, &communication, &mut gpu_links);
    (launch_links, gpu_links)
}

/// The API calls that launched at least one recorded GPU event.
pub(super) fn launches_with_work(
    trace: &Trace,
    gpu_links: &Packed<WorkId, GpuLink>,
) -> Marks<LaunchId> {
    let with_work = Marks::new(trace.events.launches.len());
    gpu_links
        .ids()
        .par_iter()
        .filter_map(|event| gpu_links.get(event).launch)
        .for_each(|launch| with_work.set(launch));
    with_work
}

/// The operators by their `External id`. Most traces never need this index, so it is built on first
/// use.
#[derive(Default)]
struct ExternalIds(OnceCell<Lookup<Label, OpId>>);

impl ExternalIds {
    fn operators(&self, trace: &Trace) -> &Lookup<Label, OpId> {
        self.0.get_or_init(|| {
            let operators = trace.events.operators;
            Lookup::new(operators.select(|op| Some((trace.op(op).external?, op))))
        })
    }
}

/// Gives each API call the innermost operator and annotation around it on its thread.
fn link_calls_by_time(
    trace: &Trace,
    annotations: &Spans<OpId, Op>,
) -> Packed<LaunchId, LaunchLink> {
    let launches = &trace.events.launches;
    let operators = Spans::new(&trace.events.ops, trace.events.operators);
    Packed::from_pieces(&launches.ids().pieces(), |piece| {
        let mut operator_cursor = operators.cursor();
        let mut annotation_cursor = annotations.cursor();
        let mut links = Vec::with_capacity(piece.len());
        for id in piece.iter() {
            let Launch { thread, span, .. } = launches.get(id);
            links.push(LaunchLink {
                op: operator_cursor.innermost(thread, span),
                annotation: annotation_cursor.innermost(thread, span),
            });
        }
        links
    })
}

/// Moves a call to the operator that its `External id` names, in the two cases that time cannot
/// decide: the call lies at or over an operator's edge, or its thread has no operators.
fn correct_calls_by_external_id(
    trace: &Trace,
    external_ids: &ExternalIds,
    links: &mut Packed<LaunchId, LaunchLink>,
) {
    let launches = &trace.events.launches;
    let has_conflict = launches
        .ids()
        .any(|id| conflicting_external_id(trace, launches.get(id), links.get(id)).is_some());
    if !has_conflict {
        return;
    }

    let threads_with_ops = Marks::new(trace.symbols.threads.len());
    let operators = trace.events.operators;
    operators.for_each(|op| threads_with_ops.set(trace.op(op).thread));

    let ops_by_external_id = external_ids.operators(trace);
    links.update(|id, link| {
        let call = launches.get(id);
        let Some(external_id) = conflicting_external_id(trace, call, link) else {
            return link;
        };
        let Some(named_op) = ops_by_external_id.last(external_id) else {
            return link;
        };
        let is_plausible = if threads_with_ops.has(call.thread) {
            clock_skew_explains(trace, call, named_op, link.op)
        } else {
            trace.op(named_op).span.contains(call.span)
        };
        if !is_plausible {
            return link;
        }
        LaunchLink {
            op: Some(named_op),
            ..link
        }
    });
}

/// A call's `External id`, if it names neither the operator nor the annotation that time chose.
#[inline]
fn conflicting_external_id(trace: &Trace, call: Launch, link: LaunchLink) -> Option<Label> {
    // For two years the profiler wrote a copy of the correlation id here. Such a copy can name an
    // unrelated operator.
    if call.external == call.correlation {
        return None;
    }
    let is_named = |op: OpId| trace.op(op).external == call.external;
    if link.op.is_some_and(is_named) || link.annotation.is_some_and(is_named) {
        return None;
    }
    call.external
}

/// Whether `named_op` may have made a call, although time alone chose `op_by_time`. The named
/// operator must be close to the call, and time must not have given a clear answer.
fn clock_skew_explains(
    trace: &Trace,
    call: Launch,
    named_op: OpId,
    op_by_time: Option<OpId>,
) -> bool {
    let named_op = trace.op(named_op);
    // An overlap below zero is the distance between the two spans.
    let is_near =
        named_op.thread == call.thread && named_op.span.overlap(call.span) > -MAX_CLOCK_SKEW_NS;
    if !is_near {
        return false;
    }
    reaches_an_edge(call.span, named_op.span)
        || op_by_time.is_none_or(|op| reaches_an_edge(call.span, trace.op(op).span))
}

/// Whether a call touches or crosses the start or the end of an operator.
fn reaches_an_edge(call: Span, op: Span) -> bool {
    call.start <= op.start || call.end >= op.end
}

/// The names that make a kernel a collective's.
struct CommunicationNames {
    kernels: IdVec<NameId, bool>,
    /// Operators that run a collective without NCCL and do nothing else, so that all their kernels
    /// communicate, whatever the kernels are called.
    operators: IdVec<NameId, bool>,
}

impl CommunicationNames {
    fn new(trace: &Trace) -> Self {
        Self {
            kernels: Tag::CommunicationKernel.among(trace),
            operators: Tag::BypassOp.among(trace),
        }
    }

    /// Whether a GPU event that `op` launched is a collective's kernel.
    #[inline]
    fn is_communication(&self, trace: &Trace, event: WorkId, op: Option<OpId>) -> bool {
        let event = trace.events.gpu.get(event);
        if event.kind != GpuKind::Kernel {
            return false;
        }
        self.kernels[event.name] || op.is_some_and(|op| self.operators[trace.op(op).name])
    }
}

/// Gives each GPU event the first API call with its correlation id, and that call's operator.
fn link_events_by_correlation(
    trace: &Trace,
    launch_links: &Packed<LaunchId, LaunchLink>,
    communication: &CommunicationNames,
) -> Packed<WorkId, GpuLink> {
    let launches = &trace.events.launches;
    let correlated_calls = launches
        .ids()
        .select(|id| Some((launches.get(id).correlation?, id)));
    let calls_by_correlation = Lookup::new(correlated_calls);
    let first_recorded = calls_by_correlation
        .entries()
        .first()
        .map(|&(correlation, _)| correlation);

    Packed::from_fn(trace.events.gpu.len(), |id| {
        let correlation = trace.events.gpu.get(id).correlation;
        let launch = correlation.and_then(|label| calls_by_correlation.first(label));
        let op = launch.and_then(|launch| launch_links.get(launch).op);
        // Correlation ids count up with time. Ids that were written as text have no order.
        let is_number = correlation.and_then(Label::as_number).is_some();
        GpuLink {
            launch,
            op,
            before_recording: is_number && correlation < first_recorded,
            is_communication: communication.is_communication(trace, id, op),
        }
    })
}

/// Links the communication kernels that lack a correlation id, as RCCL's can. Each goes to the
/// earliest launch call inside a collective that has launched nothing else.
fn pair_uncorrelated_collectives(
    trace: &Trace,
    launch_links: &Packed<LaunchId, LaunchLink>,
    gpu_links: &mut Packed<WorkId, GpuLink>,
) {
    let gpu = &trace.events.gpu;
    let mut kernels = gpu.ids().select(|id| {
        let is_unpaired = gpu_links.get(id).is_communication && gpu.get(id).correlation.is_none();
        is_unpaired.then(|| (gpu.get(id).span.start, id))
    });
    if kernels.is_empty() {
        return;
    }
    kernels.sort_unstable();

    let launches = &trace.events.launches;
    let with_work = launches_with_work(trace, gpu_links);
    let is_kernel_launch = Tag::KernelLaunch.among(trace);
    let mut spare_calls = launches
        .ids()
        .iter()
        .filter(|&call| !with_work.has(call) && is_kernel_launch[launches.get(call).name])
        .filter(|&call| is_in_collective(trace, launch_links.get(call)))
        .peekable();
    let mut pairs = Vec::new();
    for (kernel_start, kernel) in kernels {
        // A kernel cannot start before the call that launches it.
        let call = spare_calls.next_if(|&call| launches.get(call).span.start <= kernel_start);
        if let Some(call) = call {
            pairs.push((kernel, call));
        }
    }

    let calls_by_kernel = Lookup::new(pairs);
    gpu_links.update(|id, link| match calls_by_kernel.first(id) {
        Some(call) => GpuLink {
            launch: Some(call),
            op: launch_links.get(call).op,
            ..link
        },
        None => link,
    });
}

fn is_in_collective(trace: &Trace, link: LaunchLink) -> bool {
    link.op
        .is_some_and(|op| Tag::CommunicationOp.fits(trace.op_name(op)))
}

/// Gives each orphan, a GPU event whose API call is missing, the operator that its `External id`
/// names.
fn link_orphans_by_external_id(
    trace: &Trace,
    external_ids: &ExternalIds,
    communication: &CommunicationNames,
    links: &mut Packed<WorkId, GpuLink>,
) {
    let has_orphans = links
        .ids()
        .any(|id| orphan_external_id(trace, id, links.get(id)).is_some());
    if !has_orphans {
        return;
    }
    let ops_by_external_id = external_ids.operators(trace);
    links.update(|id, link| {
        let Some(external_id) = orphan_external_id(trace, id, link) else {
            return link;
        };
        // An operator that starts after the event has ended cannot have launched it.
        let event_end = trace.events.gpu.get(id).span.end;
        let op = ops_by_external_id
            .last(external_id)
            .filter(|&op| trace.op(op).span.start <= event_end);
        GpuLink {
            op,
            is_communication: communication.is_communication(trace, id, op),
            ..link
        }
    });
}

/// The `External id` of a GPU event that was launched during the recording, yet has no API call.
#[inline]
fn orphan_external_id(trace: &Trace, event: WorkId, link: GpuLink) -> Option<Label> {
    if link.launch.is_some() || link.before_recording {
        return None;
    }
    let event = trace.events.gpu.get(event);
    // As with API calls, a mere copy of the correlation id names no operator.
    if event.external == event.correlation {
        return None;
    }
    event.external
}
