//! GPU event to API call to operator. A kernel's own time never decides a link.

use super::spans::Spans;
use crate::names::Tag;
use crate::trace::*;
use rayon::prelude::*;
use std::cell::LazyCell;

/// What an API call lies inside.
#[derive(Clone, Copy)]
pub(crate) struct LaunchLink {
    pub op: Option<OpId>,
    pub annotation: Option<OpId>,
}
row!(LaunchLink { op, annotation });

#[derive(Clone, Copy)]
pub(crate) struct GpuLink {
    pub launch: Option<LaunchId>,
    pub op: Option<OpId>,
    pub before_recording: bool,
    /// A copy that stages a collective is ordinary work.
    pub is_communication: bool,
}
row!(GpuLink {
    launch,
    op,
    before_recording,
    is_communication
});

/// Operators by `External id`. Most traces never need it, so it is built on first use.
type ByExternalId<F> = LazyCell<Lookup<Label, OpId>, F>;

pub(super) fn link(
    trace: &Trace,
    annotations: &Spans<OpId, Op>,
) -> (Packed<LaunchId, LaunchLink>, Packed<WorkId, GpuLink>) {
    let by_id = LazyCell::new(|| {
        Lookup::new(
            trace
                .events
                .operators
                .select(|op| trace.op(op).external.zip(Some(op))),
        )
    });
    let mut launches = by_time(trace, annotations);
    settle_doubts(trace, &mut launches, &by_id);
    let gpu = link_events(trace, &launches, &by_id);
    (launches, gpu)
}

fn by_time(trace: &Trace, annotations: &Spans<OpId, Op>) -> Packed<LaunchId, LaunchLink> {
    let launches = &trace.events.launches;
    let operators = Spans::new(&trace.events.ops, trace.events.operators);
    Packed::from_pieces(&launches.ids().pieces(), |piece| {
        let mut in_ops = operators.cursor();
        let mut in_annotations = annotations.cursor();
        let link = |id| {
            let Launch { thread, span, .. } = launches.get(id);
            LaunchLink {
                op: in_ops.innermost(thread, span),
                annotation: in_annotations.innermost(thread, span),
            }
        };
        piece.iter().map(link).collect()
    })
}

/// The profiler and the driver read different clocks, so a call can stick out of its operator by this much.
const CLOCK_SKEW_NS: i64 = 20_000;

/// Time decides; the id settles only a call at or over an edge, or on a thread without operators.
fn settle_doubts(
    trace: &Trace,
    links: &mut Packed<LaunchId, LaunchLink>,
    by_id: &ByExternalId<impl FnOnce() -> Lookup<Label, OpId>>,
) {
    let has_ops = Marks::new(trace.symbols.threads.len());
    trace
        .events
        .operators
        .par_iter()
        .for_each(|op| has_ops.set(trace.op(op).thread));
    let label_if_doubtful = |launch: Launch, link: LaunchLink| {
        let is_of =
            |op: Option<OpId>| op.is_some_and(|op| trace.op(op).external == launch.external);
        // For two years the id was a copy of the correlation, which can name an unrelated operator.
        launch.external.filter(|_| {
            launch.external != launch.correlation && !is_of(link.op) && !is_of(link.annotation)
        })
    };
    let launches = &trace.events.launches;
    if !launches
        .ids()
        .any(|id| label_if_doubtful(launches.get(id), links.get(id)).is_some())
    {
        return;
    }
    let by_id: &Lookup<Label, OpId> = by_id;
    links.update(|id, link| {
        let launch = launches.get(id);
        let is_at_edge =
            |op: Op| op.span.start >= launch.span.start || op.span.end <= launch.span.end;
        let fits = |op: Op| {
            if !has_ops.has(launch.thread) {
                return op.span.contains(launch.span);
            }
            let is_near =
                op.thread == launch.thread && op.span.overlap(launch.span) > -CLOCK_SKEW_NS;
            is_near
                && (is_at_edge(op) || link.op.is_none_or(|by_time| is_at_edge(trace.op(by_time))))
        };
        let named = label_if_doubtful(launch, link).and_then(|label| by_id.last(label));
        LaunchLink {
            op: named.filter(|&op| fits(trace.op(op))).or(link.op),
            ..link
        }
    });
}

fn link_events(
    trace: &Trace,
    launch_links: &Packed<LaunchId, LaunchLink>,
    by_id: &ByExternalId<impl FnOnce() -> Lookup<Label, OpId>>,
) -> Packed<WorkId, GpuLink> {
    let Events { launches, gpu, .. } = &trace.events;
    let by_correlation = Lookup::new(
        launches
            .ids()
            .select(|id| launches.get(id).correlation.zip(Some(id))),
    );
    let first_recorded = by_correlation
        .entries()
        .first()
        .map(|&(correlation, _)| correlation);
    let by_kernel = Tag::CommunicationKernel.among(trace);
    let by_op = Tag::BypassOp.among(trace);
    let communicates = |id: WorkId, op: Option<OpId>| {
        let event = gpu.get(id);
        event.kind == GpuKind::Kernel
            && (by_kernel[event.name] || op.is_some_and(|op| by_op[trace.op(op).name]))
    };
    let mut links = Packed::from_fn(gpu.len(), |id| {
        let correlation = gpu.get(id).correlation;
        let launch = correlation.and_then(|label| by_correlation.first(label));
        let op = launch.and_then(|launch| launch_links.get(launch).op);
        let before_recording =
            correlation.and_then(Label::as_number).is_some() && correlation < first_recorded;
        GpuLink {
            launch,
            op,
            before_recording,
            is_communication: communicates(id, op),
        }
    });
    drop(by_correlation);

    pair_uncorrelated(trace, launch_links, &mut links);

    let label_if_orphan = |id: WorkId, link: GpuLink| {
        let is_orphan = link.launch.is_none() && !link.before_recording;
        is_orphan
            .then(|| gpu.get(id))
            .filter(|event| event.external != event.correlation)?
            .external
    };
    if links
        .ids()
        .any(|id| label_if_orphan(id, links.get(id)).is_some())
    {
        let by_id: &Lookup<Label, OpId> = by_id;
        links.update(|id, link| {
            let Some(label) = label_if_orphan(id, link) else {
                return link;
            };
            let op = by_id
                .last(label)
                .filter(|&op| trace.op(op).span.start <= gpu.get(id).span.end);
            GpuLink {
                op,
                is_communication: communicates(id, op),
                ..link
            }
        });
    }
    links
}

/// RCCL's kernels can lack a correlation. Each is then the earliest call's, in a collective, that launched nothing else.
fn pair_uncorrelated(
    trace: &Trace,
    launch_links: &Packed<LaunchId, LaunchLink>,
    links: &mut Packed<WorkId, GpuLink>,
) {
    let Events { launches, gpu, .. } = &trace.events;
    let is_unpaired = |id| links.get(id).is_communication && gpu.get(id).correlation.is_none();
    let mut kernels = gpu
        .ids()
        .select(|id| is_unpaired(id).then(|| (gpu.get(id).span.start, id)));
    if kernels.is_empty() {
        return;
    }
    kernels.sort_unstable();
    let ran = launches_with_work(trace, links);
    let launches_kernel = Tag::KernelLaunch.among(trace);
    let in_collective = |id| {
        launch_links
            .get(id)
            .op
            .is_some_and(|op| Tag::CommunicationOp.fits(trace.op_name(op)))
    };
    let is_spare = |&id: &LaunchId| {
        !ran.has(id) && launches_kernel[launches.get(id).name] && in_collective(id)
    };
    let mut spare = launches.ids().iter().filter(is_spare).peekable();
    let pair = |(start, kernel)| {
        Some((
            kernel,
            spare.next_if(|&id| launches.get(id).span.start <= start)?,
        ))
    };
    let pairs = Lookup::new(kernels.into_iter().filter_map(pair).collect());
    links.update(|id, link| match pairs.first(id) {
        Some(launch) => GpuLink {
            launch: Some(launch),
            op: launch_links.get(launch).op,
            ..link
        },
        None => link,
    });
}

pub(super) fn launches_with_work(
    trace: &Trace,
    links: &Packed<WorkId, GpuLink>,
) -> Marks<LaunchId> {
    let ran = Marks::new(trace.events.launches.len());
    links
        .ids()
        .par_iter()
        .filter_map(|event| links.get(event).launch)
        .for_each(|launch| ran.set(launch));
    ran
}
