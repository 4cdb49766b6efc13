//! Estimates the activations from operators' shapes, for a trace without `[memory]` events.
//!
//! Such a trace does not tell which tensors autograd saves. So every output of the model's forward
//! pass is taken to be kept until the backward pass has gone through its operator. Views and
//! in-place operators add nothing.
//!
//! ```text
//! operator   linear   view   gelu   ...   gelu's backward   linear's backward
//! 4 MB       |--------------------------------------------------------------|
//! 4 MB                       |--------------------------|
//! ```

use super::allocations::{Allocation, MAX_TENSOR_BYTES, NEVER};
use super::visits::Visits;
use crate::cost::{self, Cost, Family};
use crate::link::AutogradPass;
use crate::parallel::Merge;
use crate::run::{Call, View};
use crate::trace::OpId;

/// An estimate is given only if calls with known outputs take this share of the forward time.
/// Below it, too many activations would be missing.
const MIN_SHARE_WITH_KNOWN_OUTPUTS: f64 = 0.9;

/// One allocation for each output of the model's forward pass. Returns `None` if too few of those
/// outputs are known.
pub(super) fn estimated_allocations(view: &View, visits: &Visits) -> Option<Vec<Allocation>> {
    if !knows_most_outputs(view) {
        return None;
    }
    let estimator = Estimator::new(view, visits);
    let calls = view.call_ids();
    Some(calls.select(|id| estimator.output_of(&view.call(id))))
}

/// The time of the calls outside the backward pass, in nanoseconds.
#[derive(Default)]
struct ForwardTime {
    total: i64,
    with_known_outputs: i64,
}

impl Merge for ForwardTime {
    fn merge(&mut self, later: Self) {
        self.total += later.total;
        self.with_known_outputs += later.with_known_outputs;
    }
}

fn knows_most_outputs(view: &View) -> bool {
    let time = view.fold_calls(|time: &mut ForwardTime, _, call| {
        if view.autograd_pass(call) != AutogradPass::Forward {
            return;
        }
        time.total += call.time;
        // A generated kernel has a cost, but does not mark which of its arguments are outputs.
        if view.cost(call).is_some() && view.price(call.price).family != Family::Compiled {
            time.with_known_outputs += call.time;
        }
    });
    view.trace.has_shapes()
        && time.with_known_outputs as f64 >= MIN_SHARE_WITH_KNOWN_OUTPUTS * time.total as f64
}

struct Estimator<'a> {
    view: &'a View,
    visits: &'a Visits,
    /// When each operator of a backward pass starts, in order.
    backward_starts: Vec<i64>,
}

impl<'a> Estimator<'a> {
    fn new(view: &'a View, visits: &'a Visits) -> Self {
        let backward_starts = view.trace.events.operators.select(|op| {
            if view.links.autograd.pass(op) == AutogradPass::Forward {
                None
            } else {
                Some(view.trace.op(op).span.start)
            }
        });
        Self {
            view,
            visits,
            backward_starts,
        }
    }

    /// The tensor that a call of the model's forward pass makes, if it makes a new one.
    fn output_of(&self, call: &Call) -> Option<Allocation> {
        let view = self.view;
        let op = call.op?;
        if view.links.autograd.pass(op) != AutogradPass::Forward {
            return None;
        }
        let cost = view.cost(call)?;
        if !self.makes_new_tensor(op, cost) || !self.visits.is_in_model(view, op) {
            return None;
        }
        Some(Allocation {
            bytes: cost.written.get()?.min(MAX_TENSOR_BYTES) as i64,
            made: view.trace.op(op).span.start,
            // The output is still held at its last use, and is freed just after it.
            freed: self.last_use(call, op).saturating_add(1),
            op: Some(op),
        })
    }

    /// An in-place operator counts too if it fills a tensor that its parent has just made, as
    /// `copy_` does inside `clone`.
    fn makes_new_tensor(&self, op: OpId, cost: &Cost) -> bool {
        if cost.allocates {
            return true;
        }
        let parent = self.view.links.tree.parent(op);
        parent.is_some_and(|parent| cost::fills_new(self.view.trace.op_name(parent)))
    }

    /// Until when the output of a forward operator is taken to be needed.
    fn last_use(&self, call: &Call, op: OpId) -> i64 {
        let trace = &self.view.trace;
        let links = &self.view.links;

        // Best of all, the trace links the operator, or one around it, to its backward node.
        let mut innermost_first = links.tree.lineage(Some(op));
        if let Some(node) = innermost_first.find_map(|outer| links.autograd.node(outer)) {
            return trace.op(node).span.end;
        }

        // Without that link, the output lasts until the backward pass of its step begins.
        let step_end = match call.step {
            Some(step) => links.steps.all[step].span.end,
            None => NEVER,
        };
        let made = trace.op(op).span.start;
        let next = self.backward_starts.partition_point(|&start| start <= made);
        if let Some(&backward_start) = self.backward_starts.get(next)
            && backward_start < step_end
        {
            return backward_start;
        }

        // Without a backward pass, it lasts until the outermost module returns.
        match self.visits.outermost_around(op) {
            Some(visit) => visit.span.end,
            None => step_end,
        }
    }
}
