//! Finds what each operator and GPU event of a file stands for: a call, a collective, or neither.
//!
//! A view lists calls and collectives with their events. The rewriter goes the other way, from an
//! event to its annotation, so this file builds the reverse tables once.

use super::fields::{Annotation, CallPart, Content};
use crate::api::File;
use crate::read::kineto::rewrite::Annotations;
use crate::run::dependencies::Graph;
use crate::run::{Bucket, CallId, PriceId, View};
use crate::trace::{Id, IdVec, Ids, Marks, OpId, Packed, Subject, WorkId, ids};
use rayon::prelude::*;
use serde::Serialize;

ids!(CollectiveId);

/// The annotations of all runs in one file.
pub(super) struct FileAnnotations<'a> {
    file: &'a File,
    /// One for each run, or `None` for a run that lacks what is selected.
    runs: Vec<Option<RunAnnotations<'a>>>,
}

impl<'a> FileAnnotations<'a> {
    pub fn new(file: &'a File, views: &'a [Option<View>], graph: &Graph) -> Self {
        let runs = views
            .iter()
            .map(|view| view.as_ref().map(|view| RunAnnotations::new(view, graph)))
            .collect();
        Self { file, runs }
    }
}

impl Annotations for FileAnnotations<'_> {
    fn of(&self, event: Subject) -> Option<impl Serialize> {
        let (run, event_in_run) = self.file.place(event);
        self.runs[run].as_ref()?.of(event_in_run)
    }
}

/// The annotations of one rank.
struct RunAnnotations<'a> {
    view: &'a View,
    call_of_op: Packed<OpId, Option<CallId>>,
    collective_of_op: Packed<OpId, Option<CollectiveId>>,
    collective_of_gpu_event: Packed<WorkId, Option<CollectiveId>>,
    /// The input shapes as text, written once for all calls that share a price.
    shapes: IdVec<PriceId, String>,
    critical_path: PathMarks,
}

impl<'a> RunAnnotations<'a> {
    fn new(view: &'a View, graph: &Graph) -> Self {
        let trace = &view.trace;
        let op_count = trace.events.ops.len();
        let gpu_event_count = trace.events.gpu.len();

        let ops_of_calls = view
            .call_ids()
            .par_iter()
            .filter_map(|call| Some((op_to_annotate(view, call)?, call)));
        let ops_of_collectives =
            collective_events(view).filter_map(|(event, id)| Some((event.op()?, id)));
        let gpu_events_of_collectives =
            collective_events(view).filter_map(|(event, id)| Some((event.gpu()?, id)));
        let shapes = view
            .prices()
            .iter()
            .map(|price| trace.symbols.signatures[price.signature].shapes())
            .collect();
        Self {
            view,
            critical_path: PathMarks::new(view, graph),
            call_of_op: Packed::scattered(op_count, ops_of_calls, |id| id),
            collective_of_op: Packed::scattered(op_count, ops_of_collectives, |id| id),
            collective_of_gpu_event: Packed::scattered(
                gpu_event_count,
                gpu_events_of_collectives,
                |id| id,
            ),
            shapes,
        }
    }

    fn of(&self, event: Subject) -> Option<Annotation<'_>> {
        match event {
            Subject::Op(op) => self.of_op(op),
            Subject::Gpu(event) => self.of_gpu_event(event),
        }
    }

    /// `None` for an operator that is not counted, such as one that only wraps another.
    fn of_op(&self, op: OpId) -> Option<Annotation<'_>> {
        let call = self.call_of_op.get(op);
        let content = match self.collective_of_op.get(op) {
            Some(collective) => self.collective(collective),
            None => self.call_part(call?, None),
        };
        Some(Annotation {
            content,
            is_on_path: call.is_some_and(|call| self.critical_path.host_calls.has(call)),
        })
    }

    /// `None` for a GPU event outside the selection.
    fn of_gpu_event(&self, event: WorkId) -> Option<Annotation<'_>> {
        let content = match self.collective_of_gpu_event.get(event) {
            Some(collective) => self.collective(collective),
            None => self.work(event)?,
        };
        Some(Annotation {
            content,
            is_on_path: self.critical_path.gpu_events.has(event),
        })
    }

    fn work(&self, event: WorkId) -> Option<Content<'_>> {
        let work = self.view.work(event);
        if work.bucket == Bucket::Excluded {
            return None;
        }
        if let Some(call) = work.call {
            return Some(self.call_part(call, Some(event)));
        }
        Some(Content::WithoutCall {
            bucket: work.bucket,
            bytes: self.view.trace.events.gpu.get(event).bytes.map(u64::from),
            time: work.span.length(),
        })
    }

    fn collective(&self, id: CollectiveId) -> Content<'_> {
        Content::Collective(&self.view.collectives()[id.index()])
    }

    fn call_part(&self, id: CallId, gpu_event: Option<WorkId>) -> Content<'_> {
        let call = self.view.call(id);
        Content::Call(CallPart {
            view: self.view,
            shapes: &self.shapes[call.price],
            call,
            gpu_event,
        })
    }
}

/// The operator that shows a call's cost, if the call has one of its own.
fn op_to_annotate(view: &View, id: CallId) -> Option<OpId> {
    let call = view.call(id);
    // The operator that launches a CUDA graph is not one of the calls inside the graph.
    if call.is_replayed {
        return None;
    }
    let op = call.op?;
    // A copy that is costed by its own size is not the cost of the operator around it.
    if view.trace.op(op).name != view.price(call.price).name {
        return None;
    }
    Some(op)
}

/// Each operator and GPU event of a collective, with that collective.
fn collective_events(view: &View) -> impl ParallelIterator<Item = (Subject, CollectiveId)> {
    let collectives = view.collectives();
    Ids::below(collectives.len())
        .par_iter()
        .flat_map_iter(move |id: CollectiveId| {
            let events = &collectives[id.index()].events;
            events.iter().map(move |&event| (event, id))
        })
}

/// The part of the critical path that runs through one rank.
struct PathMarks {
    gpu_events: Marks<WorkId>,
    /// The calls whose time on the host is on the path.
    host_calls: Marks<CallId>,
}

impl PathMarks {
    fn new(view: &View, graph: &Graph) -> Self {
        let rank_in_graph = graph.index_of(view);
        let gpu_events = Marks::new(view.work_ids().len());
        let host_calls = Marks::new(view.call_count());
        for segment in graph.as_recorded().path() {
            if Some(segment.rank) != rank_in_graph {
                continue;
            }
            let node = segment.node;
            let Some(work) = node.work else {
                continue;
            };
            if node.activity.is_work() {
                gpu_events.set(work);
            }
            // Without a GPU, the work itself runs on the host.
            let is_on_host = node.activity.is_python_or_dispatch() || !view.on_gpu();
            if is_on_host && let Some(call) = view.work(work).call {
                host_calls.set(call);
            }
        }
        Self {
            gpu_events,
            host_calls,
        }
    }
}
