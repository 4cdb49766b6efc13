//! How events relate: nesting, kernel to launch to operator, backward to forward, modules,
//! steps, collectives and graph replays. Nothing here knows a formula.

mod autograd;
mod collectives;
mod communication;
mod graphs;
mod launches;
mod nesting;
mod stacks;
mod steps;

pub(crate) use autograd::{Autograd, Phase};
pub(crate) use collectives::{Collective, collectives};
pub(crate) use communication::{CollectiveKind, communication_kernels, is_communication_op};
pub(crate) use graphs::{CapturedLaunch, captures, is_sync_call, replays};
pub(crate) use launches::GpuLink;
pub(crate) use stacks::{PathId, Stacks, module_class};
pub(crate) use steps::{StepId, Steps};

use crate::trace::{IdVec, LaunchId, OpId, OpKind, Trace};
pub(crate) use nesting::Cursor;

pub(crate) struct Links {
    /// Operators by start time, parents before their children.
    pub order: Vec<OpId>,
    /// Annotations likewise. They nest among themselves, apart from operators.
    pub annotations: Vec<OpId>,
    pub parent: IdVec<OpId, Option<OpId>>,
    first_child: IdVec<OpId, Option<OpId>>,
    /// Outermost operators of one thread count as siblings.
    next_sibling: IdVec<OpId, Option<OpId>>,
    /// The innermost annotation around each operator.
    pub annotation: IdVec<OpId, Option<OpId>>,
    /// API calls by start time.
    pub launch_order: Vec<LaunchId>,
    pub launch_op: IdVec<LaunchId, Option<OpId>>,
    pub launch_annotation: IdVec<LaunchId, Option<OpId>>,
    /// One for each GPU event.
    pub gpu: Vec<GpuLink>,
    pub autograd: Autograd,
    pub stacks: Stacks,
    pub steps: Steps,
}

impl Links {
    /// The trace gains the names of frames that only a `Call stack` spells out.
    pub fn new(trace: &mut Trace) -> Self {
        stacks::intern_recorded_frames(trace);
        let trace = &*trace;
        let ((order, annotations), frames) = rayon::join(
            || {
                nesting::ops_in_time(trace)
                    .into_iter()
                    .partition::<Vec<_>, _>(|&op| trace.op(op).kind != OpKind::Annotation)
            },
            || stacks::FrameTree::new(trace),
        );
        let place = |op: OpId| (trace.op(op).thread, trace.op(op).span);
        let mut parent = IdVec::filled(None, trace.events.ops.len());
        nesting::nest(&order, place, &mut parent);
        nesting::nest(&annotations, place, &mut parent);
        let (launches, (annotation, autograd, stacks, (first_child, next_sibling))) = rayon::join(
            || launches::link(trace, &order, &annotations),
            || {
                let mut annotation = IdVec::filled(None, parent.len());
                let mut cursor = Cursor::new(&annotations, place);
                order.iter().for_each(|&op| annotation[op] = cursor.innermost(place(op)));
                let autograd = Autograd::new(trace, &order, &parent);
                let stacks = Stacks::new(
                    trace,
                    frames,
                    &stacks::Ops {
                        order: &order,
                        annotations: &annotations,
                        parent: &parent,
                        annotation: &annotation,
                        autograd: &autograd,
                    },
                );
                (annotation, autograd, stacks, nesting::families(trace, &order, &parent))
            },
        );
        Self {
            steps: Steps::new(trace, &annotations),
            order,
            annotations,
            parent,
            first_child,
            next_sibling,
            annotation,
            launch_order: launches.order,
            launch_op: launches.op,
            launch_annotation: launches.annotation,
            gpu: launches.gpu,
            autograd,
            stacks,
        }
    }

    pub fn children(&self, op: OpId) -> impl Iterator<Item = OpId> {
        std::iter::successors(self.first_child[op], |&child| self.next_sibling[child])
    }

    pub fn later_siblings(&self, op: OpId) -> impl Iterator<Item = OpId> {
        std::iter::successors(self.next_sibling[op], |&sibling| self.next_sibling[sibling])
    }

    /// `op` and what encloses it, innermost first. Bounded, so that absurd nesting stays linear.
    pub fn lineage(&self, op: Option<OpId>) -> impl Iterator<Item = OpId> {
        std::iter::successors(op, |&inner| self.parent[inner]).take(32)
    }
}
