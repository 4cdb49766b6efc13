//! Tells what a recorded allocation holds: weights, gradients, activations and so on.
//!
//! A trace does not name tensors. So a tensor's kind follows from the phase that made it, and from
//! how long it lived. The first line that fits decides:
//!
//! ```text
//! made                            freed                      kind
//! before the recording                                       other
//! in the backward pass            after that pass            gradients
//! in a collective, or by FSDP                                communication buffers
//! in the optimizer's step         after that step            optimizer state
//! before the first matmul         never                      weights
//! by the loader or forward pass                              activations
//! by recomputation                                           activations
//! anywhere else                                              other, such as a temporary
//! ```

use super::allocations::{Allocation, BEFORE_RECORDING, NEVER};
use crate::link::AutogradPass;
use crate::names::Tag;
use crate::run::{Phase, View};
use crate::trace::{Intervals, Span};

/// A time after the end of any trace, yet small enough for a span up to it to have a length.
const FAR_FUTURE: i64 = i64::MAX / 2;

/// What an allocation holds.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum MemoryKind {
    Weights,
    Gradients,
    OptimizerState,
    Activations,
    Communication,
    Other,
}

/// Applies the rules at the top of this file to the allocations of one view.
pub(super) struct KindClassifier<'a> {
    view: &'a View,
    /// The time inside communication operators and FSDP's ranges.
    communicating: Intervals,
    /// When the first matmul began. A model is built before it is used.
    first_matmul: i64,
}

impl<'a> KindClassifier<'a> {
    pub fn new(view: &'a View) -> Self {
        let communicates = view
            .trace
            .by_name(|name| Tag::CommunicationOp.fits(name) || Tag::ShardingRange.fits(name));
        Self {
            view,
            communicating: view.trace.time_in(&communicates),
            // Without a matmul, nothing counts as weights.
            first_matmul: first_matmul_start(view).unwrap_or(BEFORE_RECORDING),
        }
    }

    pub fn kind_of(&self, allocation: &Allocation) -> MemoryKind {
        let view = self.view;
        let made = allocation.made;
        if made == BEFORE_RECORDING {
            return MemoryKind::Other;
        }
        let phase = view.phase_at(allocation.op, made);
        if phase == Phase::Backward && outlives_phase(allocation, &view.phases.backward) {
            return MemoryKind::Gradients;
        }
        if self.communicating.has(made) {
            return MemoryKind::Communication;
        }
        if phase == Phase::Optimizer && outlives_phase(allocation, &view.phases.optimizer) {
            return MemoryKind::OptimizerState;
        }
        if phase == Phase::Forward && made < self.first_matmul && allocation.freed == NEVER {
            return MemoryKind::Weights;
        }
        if phase == Phase::Forward || phase == Phase::Data || self.is_recomputed(allocation) {
            return MemoryKind::Activations;
        }
        MemoryKind::Other
    }

    fn is_recomputed(&self, allocation: &Allocation) -> bool {
        allocation
            .op
            .is_some_and(|op| self.view.links.autograd.pass(op) == AutogradPass::Recompute)
    }
}

/// When the outermost operator around the first matmul began. That operator may allocate its output
/// before the matmul inside it starts.
fn first_matmul_start(view: &View) -> Option<i64> {
    let matmul = view
        .calls()
        .filter(|call| view.family(call).is_matmul_like())
        .find_map(|call| call.op)?;
    let outermost = view.links.tree.lineage(Some(matmul)).last()?;
    Some(view.trace.op(outermost).span.start)
}

/// Whether the allocation is still alive when the phase that made it ends. `phase_times` has one
/// interval for each time that the phase ran.
fn outlives_phase(allocation: &Allocation, phase_times: &Intervals) -> bool {
    let from_then_on = Span {
        start: allocation.made,
        end: FAR_FUTURE,
    };
    match phase_times.parts_in(from_then_on).next() {
        Some(rest_of_phase) => allocation.freed > rest_of_phase.end,
        None => true,
    }
}
