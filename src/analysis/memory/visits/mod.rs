//! The forward calls of a model's modules, which are called visits, and what each leaves in memory.
//!
//! A visit is an unbroken run of operators inside one module. Finding visits needs only each
//! operator's module path, so it works whichever way the trace records modules:
//!
//! ```text
//! operator   layer_norm   linear      gelu        add     cross_entropy
//! path       Block/Norm   Block/MLP   Block/MLP   Block   (none)
//! visits     |-- Block ----------------------------------|
//!            |-- Norm ---|-- MLP ----------------|
//! ```
//!
//! A visit lasts until the next operator outside it starts. By then its temporaries have been
//! released, so whatever it allocated and is still alive counts as its activations.

mod builder;
mod weights;

use super::allocations::Allocation;
use crate::link::{AutogradPass, PathId};
use crate::run::View;
use crate::trace::{FrameId, IdVec, Intervals, OpId, Span, ids};

ids!(VisitId);

/// One forward call of a module.
pub(super) struct Visit {
    pub module: PathId,
    /// The Python frame of the call, if recorded. It tells two calls in a row apart.
    frame: Option<FrameId>,
    /// The visit of the module around this one.
    pub parent: Option<VisitId>,
    /// From the start of its first operator to the start of the next operator outside it.
    pub span: Span,
    /// The number of its forward pass, which grows by one after each backward pass.
    pub pass: usize,
    /// The size of the first tensor that it touches, which is taken to be its input.
    pub input_bytes: Option<u64>,
    /// The weights that its operators take, without those of the modules inside it.
    pub own_parameter_bytes: u64,
    /// Whether it, or a module inside it, runs a matmul. A matmul's operands may be parameters
    /// without being marked as weights.
    pub runs_matmul: bool,
    /// The bytes that it allocates and that outlive it. [`Visits::count_activations`] sets this.
    pub left_alive: i64,
}

/// All visits in the chosen steps.
pub(super) struct Visits {
    /// The visits in the order of their starts, each before the visits inside it.
    pub all: IdVec<VisitId, Visit>,
    /// The innermost visit around each forward operator.
    pub innermost: IdVec<OpId, Option<VisitId>>,
    /// The operators that are outside any module, but between two visits of one forward pass. The
    /// list is sorted.
    between_modules: Vec<OpId>,
    /// The time inside FSDP's ranges.
    fsdp_time: Intervals,
}

impl Visits {
    pub fn new(view: &View) -> Self {
        builder::find_visits(view)
    }

    /// Adds each allocation of the forward pass to `left_alive` of every visit that it outlives.
    pub fn count_activations(&mut self, view: &View, allocations: &[Allocation]) {
        for allocation in allocations {
            let Some(op) = allocation.op else {
                continue;
            };
            if view.links.autograd.pass(op) != AutogradPass::Forward || self.is_in_fsdp(view, op) {
                continue;
            }
            let mut next = self.innermost[op];
            while let Some(id) = next {
                let visit = &mut self.all[id];
                if allocation.freed <= visit.span.end {
                    break;
                }
                visit.left_alive += allocation.bytes;
                next = visit.parent;
            }
        }
    }

    /// The visit of the outermost module around a forward operator.
    pub fn outermost_around(&self, op: OpId) -> Option<&Visit> {
        let mut visit = &self.all[self.innermost[op]?];
        while let Some(parent) = visit.parent {
            visit = &self.all[parent];
        }
        Some(visit)
    }

    /// Whether the model's forward pass, or its recomputation, made the allocation. In a trace
    /// without modules, anything that an operator allocates outside the backward pass counts.
    pub fn is_activation(&self, view: &View, allocation: &Allocation) -> bool {
        let Some(op) = allocation.op else {
            return false;
        };
        if self.is_in_fsdp(view, op) {
            return false;
        }
        match view.links.autograd.pass(op) {
            AutogradPass::Forward => self.is_in_model(view, op) || self.is_between_modules(op),
            AutogradPass::Recompute => true,
            AutogradPass::Backward => false,
        }
    }

    /// Whether a forward operator belongs to the model. An operator outside any module, such as a
    /// loss function, does if the backward pass goes through it. Without modules, all do.
    pub fn is_in_model(&self, view: &View, op: OpId) -> bool {
        if self.all.is_empty() || self.innermost[op].is_some() {
            return true;
        }
        let mut innermost_first = view.links.tree.lineage(Some(op));
        innermost_first.any(|outer| view.links.autograd.node(outer).is_some())
    }

    fn is_between_modules(&self, op: OpId) -> bool {
        self.between_modules.binary_search(&op).is_ok()
    }

    /// What FSDP allocates holds gathered weights or gradients, and never an activation.
    fn is_in_fsdp(&self, view: &View, op: OpId) -> bool {
        self.fsdp_time.has(view.trace.op(op).span.start)
    }
}
