//! Finds shapes for an optimizer's operators, whose lists of tensors are too long to be recorded.
//!
//! The profiler records no shapes for a list of over 30 tensors, and an optimizer passes all the
//! model's parameters in one list. But the backward pass before it ran one `AccumulateGrad` for
//! each parameter, and those operators do have shapes:
//!
//! ```text
//! AccumulateGrad [768, 768]  ┐
//! AccumulateGrad [768]       ├─ the gradients of one backward pass
//! ...                        ┘
//! aten::_fused_adam_ []      parameter group 0: its cost covers all these gradients
//! aten::_fused_adam_ []      parameter group 1: is merged into the call of group 0
//! ```
//!
//! The trace does not say which parameter is in which group, so the calls of a fused optimizer are
//! merged into one. A `_foreach_*` operator that runs twice in a step may have covered every
//! parameter twice, or half of them each time. It gets no gradients, and stays unmodeled.

use super::ownership::Ownership;
use crate::cost::Needs;
use crate::link::{AutogradPass, Links, forests_between};
use crate::names::Tag;
use crate::trace::{Id, Ids, NameId, OpId, OpKind, Trace};
use rustc_hash::FxHashMap;
use std::ops::RangeInclusive;
use std::sync::Arc;

/// The optimizer's operators that take their shapes from gradients.
#[derive(Default)]
pub(super) struct OptimizerCalls {
    /// For each operator without shapes that covers every parameter, the gradients before it.
    gradients: FxHashMap<OpId, Arc<[OpId]>>,
    /// A fused optimizer runs once for each parameter group. This maps each of those calls to the
    /// one that stands for all of them.
    representatives: FxHashMap<OpId, OpId>,
    /// For each series of merged calls, the operator indices from its first call to its last.
    merged_ranges: Vec<RangeInclusive<usize>>,
}

impl OptimizerCalls {
    pub fn new(trace: &Trace, links: &Links, ownership: &Ownership) -> Self {
        let mut optimizer = Self::default();
        for update in find_updates(trace, links, ownership) {
            if update.gradients.is_empty() {
                continue;
            }
            let gradients: Arc<[OpId]> = update.gradients.into();
            for (name, calls) in update.calls_by_name {
                let covers_each_parameter_once =
                    calls.len() == 1 || Tag::FusedOptimizer.fits(trace.name(name));
                if covers_each_parameter_once {
                    optimizer.add_calls(trace, &calls, &gradients);
                }
            }
        }
        optimizer
    }

    /// Adds calls that together cover each of the gradients once.
    fn add_calls(&mut self, trace: &Trace, calls: &[OpId], gradients: &Arc<[OpId]>) {
        let Some(&representative) = calls.iter().find(|&&call| lacks_shapes(trace, call)) else {
            return;
        };
        self.gradients.insert(representative, Arc::clone(gradients));
        if let [first, .., last] = calls {
            for &call in calls {
                self.representatives.insert(call, representative);
            }
            self.merged_ranges.push(first.index()..=last.index());
        }
    }

    /// The `AccumulateGrad` operators whose shapes stand in for those of `op`, if it needs any.
    pub fn gradients_of(&self, op: OpId) -> Option<&[OpId]> {
        self.gradients.get(&op).map(Arc::as_ref)
    }

    /// The operator whose call `op` is merged into. For nearly all operators, that is `op` itself.
    pub fn representative(&self, op: OpId) -> OpId {
        self.representatives.get(&op).copied().unwrap_or(op)
    }

    /// Joins neighbouring forests of the operator tree wherever a series of merged calls crosses
    /// from one to the next. The thread that takes a forest then sees each call whole.
    pub fn join_forests_across_merged_calls(&self, forests: &[Ids<OpId>]) -> Vec<Ids<OpId>> {
        // `None` marks a boundary that has been removed.
        let mut starts: Vec<Option<usize>> =
            forests.iter().map(|forest| Some(forest.start)).collect();
        for range in &self.merged_ranges {
            let after_first = forests.partition_point(|forest| forest.start <= *range.start());
            let after_last = forests.partition_point(|forest| forest.start <= *range.end());
            starts[after_first..after_last].fill(None);
        }
        let end = forests.last().map_or(0, |last| last.end);
        forests_between(starts.into_iter().flatten().collect(), end)
    }
}

/// Whether the operator's first list of tensors was too long for the profiler to record.
fn lacks_shapes(trace: &Trace, op: OpId) -> bool {
    let list = trace.op_signature(op).tensor_list(0);
    list.is_some_and(|tensors| tensors.is_empty())
}

/// One backward pass, and the optimizer's operators that follow it.
#[derive(Default)]
struct Update {
    /// The `AccumulateGrad` operators of the backward pass.
    gradients: Vec<OpId>,
    calls_by_name: FxHashMap<NameId, Vec<OpId>>,
}

/// Pairs the optimizer's operators with the latest backward pass before them.
fn find_updates(trace: &Trace, links: &Links, ownership: &Ownership) -> Vec<Update> {
    let optimizer_calls = ownership.counted_ops(
        trace,
        |rule| rule.needs == Needs::Gradients,
        |op| is_in_optimizer_step(trace, links, op),
    );
    if optimizer_calls.is_empty() {
        return Vec::new();
    }
    let accumulates_gradient = Tag::AccumulateGrad.among(trace);
    let backward_ops = trace.events.operators.select(|op| {
        let is_wanted =
            accumulates_gradient[trace.op(op).name] || is_outermost_backward_node(trace, links, op);
        is_wanted.then_some(op)
    });

    // Operator ids are in order of time, so the two lists can be walked side by side.
    let mut backward_ops = backward_ops.into_iter().peekable();
    let mut updates = Vec::new();
    let mut update = Update::default();
    let mut previous_sequence = None;
    for call in optimizer_calls {
        while let Some(id) = backward_ops.next_if(|&id| id < call) {
            let op = trace.op(id);
            if is_outermost_backward_node(trace, links, id) {
                // A backward pass visits its nodes by falling sequence number, so a rise starts
                // another pass. A pass that no optimizer followed is dropped. `None` is less than
                // any number, so the first node starts a pass too.
                if op.sequence > previous_sequence {
                    let finished = std::mem::take(&mut update);
                    if !finished.calls_by_name.is_empty() {
                        updates.push(finished);
                    }
                }
                previous_sequence = op.sequence;
            }
            if accumulates_gradient[op.name] {
                update.gradients.push(id);
            }
        }
        let name = trace.op(call).name;
        update.calls_by_name.entry(name).or_default().push(call);
    }
    updates.push(update);
    updates
}

/// Whether an operator over lists updates the parameters after a backward pass has ended.
fn is_in_optimizer_step(trace: &Trace, links: &Links, op: OpId) -> bool {
    // Everything outside a backward pass counts as forward, an optimizer's step included.
    if links.autograd.pass(op) != AutogradPass::Forward {
        return false;
    }
    let mut annotations = links.tree.lineage(links.tree.annotation(op));
    Tag::FusedOptimizer.fits(trace.op_name(op))
        || annotations.any(|annotation| Tag::OptimizerStep.fits(trace.op_name(annotation)))
}

/// Whether the operator is a numbered autograd node that lies inside no other operator.
fn is_outermost_backward_node(trace: &Trace, links: &Links, id: OpId) -> bool {
    let op = trace.op(id);
    op.kind == OpKind::BackwardNode && op.sequence.is_some() && links.tree.parent(id).is_none()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn forests_that_share_merged_calls_are_joined() {
        let optimizer = OptimizerCalls {
            merged_ranges: vec![15..=25],
            ..OptimizerCalls::default()
        };
        let forests = [0..10, 10..20, 20..30, 30..40].map(Ids::new);
        let joined: Vec<_> = optimizer
            .join_forests_across_merged_calls(&forests)
            .iter()
            .map(|forest| forest.start..forest.end)
            .collect();
        assert_eq!(joined, [0..10, 10..30, 30..40]);
    }
}
