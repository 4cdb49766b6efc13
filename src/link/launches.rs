//! GPU event to API call to operator. A kernel's own time never decides a link.

use super::nesting::Cursor;
use crate::trace::{GpuEvent, Id, IdVec, Label, Launch, LaunchId, OpId, Trace};
use rayon::prelude::*;
use rustc_hash::FxHashMap;
use std::sync::OnceLock;

#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct GpuLink {
    pub launch: Option<LaunchId>,
    pub op: Option<OpId>,
    pub before_recording: bool,
}

pub(super) struct LaunchLinks {
    pub order: Vec<LaunchId>,
    pub op: IdVec<LaunchId, Option<OpId>>,
    pub annotation: IdVec<LaunchId, Option<OpId>>,
    pub gpu: Vec<GpuLink>,
}

/// Looks operators up by `External id`. Most traces never need it, so it is built on first use.
struct ByExternalId<'a> {
    trace: &'a Trace,
    order: &'a [OpId],
    index: OnceLock<FxHashMap<Label, OpId>>,
}

impl ByExternalId<'_> {
    fn get(&self, id: Option<Label>) -> Option<OpId> {
        let id = id?;
        let build = || self.order.iter().filter_map(|&op| Some((self.trace.op(op).external?, op))).collect();
        self.index.get_or_init(build).get(&id).copied()
    }

    /// Time decides; the id settles only a tie at an edge, or a call on a thread without operators.
    fn settle(&self, launch: &Launch, by_time: Option<OpId>, thread_has_ops: bool) -> Option<OpId> {
        let is_tie = |op: OpId| {
            let op = self.trace.op(op);
            op.external != launch.external && (op.span.start == launch.span.start || op.span.end == launch.span.end)
        };
        // For two years the id was a copy of the correlation, which can name an unrelated operator.
        let is_copy = launch.external == launch.correlation;
        if is_copy || (thread_has_ops && !by_time.is_some_and(is_tie)) {
            return by_time;
        }
        let fits = |&op: &OpId| {
            let op = self.trace.op(op);
            op.span.contains(launch.span) && (!thread_has_ops || op.thread == launch.thread)
        };
        self.get(launch.external).filter(fits).or(by_time)
    }
}

pub(super) fn link(trace: &Trace, ops: &[OpId], annotations: &[OpId]) -> LaunchLinks {
    let launches = &trace.events.launches;
    let mut order: Vec<LaunchId> = (0..launches.len()).map(LaunchId::from_index).collect();
    order.par_sort_by_key(|id| (launches[id.index()].span.start, launches[id.index()].correlation));
    let mut has_ops = IdVec::filled(false, trace.symbols.threads.values().len());
    ops.iter().for_each(|&op| has_ops[trace.op(op).thread] = true);

    let by_id = ByExternalId { trace, order: ops, index: OnceLock::new() };
    let place = |op: OpId| (trace.op(op).thread, trace.op(op).span);
    let (mut in_ops, mut in_annotations) = (Cursor::new(ops, place), Cursor::new(annotations, place));
    let (mut op, mut annotation) = (IdVec::filled(None, order.len()), IdVec::filled(None, order.len()));
    let mut by_correlation = FxHashMap::with_capacity_and_hasher(order.len(), Default::default());
    for &id in &order {
        let launch = &launches[id.index()];
        op[id] = by_id.settle(launch, in_ops.innermost((launch.thread, launch.span)), has_ops[launch.thread]);
        annotation[id] = in_annotations.innermost((launch.thread, launch.span));
        if let Some(correlation) = launch.correlation {
            by_correlation.entry(correlation).or_insert(id);
        }
    }

    let first_recorded = by_correlation.keys().min().copied();
    let link_event = |event: &GpuEvent| match event.correlation.and_then(|id| by_correlation.get(&id)) {
        Some(&launch) => GpuLink { launch: Some(launch), op: op[launch], before_recording: false },
        None if event.correlation.is_some_and(|id| id.as_number().is_some() && Some(id) < first_recorded) => {
            GpuLink { before_recording: true, ..GpuLink::default() }
        }
        None => {
            let began_in_time = |&op: &OpId| trace.op(op).span.start <= event.span.end;
            let id = event.external.filter(|_| event.external != event.correlation);
            GpuLink { op: by_id.get(id).filter(began_in_time), ..GpuLink::default() }
        }
    };
    let gpu = trace.events.gpu.par_iter().with_min_len(4096).map(link_event).collect();
    LaunchLinks { order, op, annotation, gpu }
}
