//! Finds each collective once, with all the events that belong to it.
//!
//! One all-reduce leaves several events in a trace, and none of them tells everything:
//!
//! ```text
//! host   |------------------ c10d::allreduce_ ------------------|   shapes
//!           |-------------- record_param_comms --------------|      sizes, dtype, process group
//!              |------------ nccl:all_reduce -------------|         kind
//!                    |- cudaLaunchKernel -|
//! GPU                                   |-- ncclDevKernel --|       time
//! ```
//!
//! [`gpu`] gathers the events of the collectives that run kernels, and [`gloo`] those of the
//! collectives that run on the host. [`draft`] reads a [`Description`] out of the events. Last,
//! [`start_up`] marks the first calls that are slow because their process group is still starting.

mod description;
mod draft;
mod gloo;
mod gpu;
mod start_up;

pub(crate) use description::Description;

use super::Links;
use crate::parallel::Memo;
use crate::trace::{OpId, Span, Subject, Trace, WorkId};
use description::Splits;
use draft::Draft;
use rayon::prelude::*;
use std::sync::Arc;

/// One call of a collective on this rank.
#[derive(Clone)]
pub(crate) struct Collective {
    /// What the call moved, and among which ranks. Equal calls share one description.
    pub description: Arc<Description>,
    /// How an uneven all-to-all divides its buffers among the ranks.
    pub splits: Option<Box<Splits>>,
    /// The call's number within its process group, if the trace records one.
    pub sequence: Option<u64>,
    /// The time of the call's kernels or, for Gloo, of its annotation on the host.
    pub span: Span,
    /// The time at which the host started the call.
    pub launched: i64,
    pub pace: Pace,
    /// The call's kernels, of which Gloo has none, and then the host events that describe it.
    pub events: Box<[Subject]>,
}

/// Whether a call took the usual time, or was slow because it was among its group's first.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Pace {
    Steady,
    /// The call is one of its group's first, and far slower than the rest.
    SlowFirst,
    /// The call is a slow first one in the first step, and later steps show that it does not recur.
    StartUp,
}

impl Collective {
    /// The call's first kernel, or `None` if the call ran on the host.
    pub fn first_kernel(&self) -> Option<WorkId> {
        self.events.first()?.gpu()
    }

    pub fn kernels(&self) -> impl Iterator<Item = WorkId> {
        self.events.iter().filter_map(|event| event.gpu())
    }
}

/// The events of one collective, before anything has been read out of them.
struct CollectiveEvents {
    /// The operators and annotations around the call, innermost first.
    ops: Vec<OpId>,
    /// The `record_param_comms` operators that describe the call, but ended before its launch.
    earlier_records: Vec<OpId>,
    kernels: Vec<WorkId>,
    span: Span,
    launched: i64,
}

/// All collectives of a trace, in order of time.
pub(crate) fn collectives(trace: &Trace, links: &Links) -> Vec<Collective> {
    let descriptions = Memo::new();
    let describe = |events| describe_call(trace, &descriptions, events);
    let mut calls = gpu::find_calls(trace, links, describe);
    let gloo_calls = gloo::find_calls(trace, links);
    calls.par_extend(gloo_calls.into_par_iter().map(describe));

    calls.par_sort_unstable_by(|a, b| (a.span, &a.events).cmp(&(b.span, &b.events)));
    start_up::mark_slow_first_calls(&mut calls, &links.steps);
    calls
}

/// Makes a collective of its events. `descriptions` lets equal calls share one description.
fn describe_call(
    trace: &Trace,
    descriptions: &Memo<Description, Arc<Description>>,
    events: CollectiveEvents,
) -> Collective {
    let first_kernel = events.kernels.first().map(|&id| trace.events.gpu.get(id));
    let draft = Draft::from_events(trace, first_kernel, &events.ops, &events.earlier_records);
    let has_splits = draft.splits != Splits::default();
    let kernels = events.kernels.into_iter().map(Subject::Gpu);
    let ops = events.ops.into_iter().map(Subject::Op);
    Collective {
        description: descriptions.get(draft.description, |description| {
            Arc::new(description.clone())
        }),
        splits: has_splits.then(|| Box::new(draft.splits)),
        sequence: draft.sequence,
        span: events.span,
        launched: events.launched,
        pace: Pace::Steady,
        events: kernels.chain(ops).collect(),
    }
}
