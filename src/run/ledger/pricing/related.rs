//! Finds the other events that a formula asks for.
//!
//! Some operators do not record all that their cost depends on. `aten::cat` has no dtype for its
//! list of tensors, and vLLM's attention has no sequence lengths. Such an operator's rule says, by
//! its [`Needs`], where in the trace the missing facts can be found. This file fetches those
//! events, and the formula decides what to make of them.

use crate::cost::Needs;
use crate::link::Links;
use crate::names::{RequestBatch, Tag};
use crate::trace::{Arg, Id, Ids, OpId, Trace};

// Each related event becomes part of the operator's case. These limits keep the cases small, and
// keep the search from straying to operators that have nothing to do with this one.
const MAX_CHILDREN: usize = 256;
const MAX_NEIGHBOURS_INSIDE: usize = 4;
const MAX_NEIGHBOURS_BEFORE: usize = 4;
const MAX_NEIGHBOURS_AFTER: usize = 2;
const MAX_CONSUMERS_AFTER: usize = 4;
/// How many levels of a nest, from the operator downwards, are searched for a backward node.
const MAX_LEVELS_TO_BACKWARD_NODE: usize = 8;

/// The events that the formula of `op` needs, in the order in which the formula expects them.
///
/// Gradients are not found here, but by
/// [`OptimizerCalls`](crate::run::ledger::optimizer::OptimizerCalls).
pub(crate) fn related_events(trace: &Trace, links: &Links, op: OpId, needs: Needs) -> Vec<OpId> {
    let tree = &links.tree;
    match needs {
        Needs::Nothing | Needs::Gradients => Vec::new(),
        Needs::Parent => Vec::from_iter(tree.parent(op)),
        Needs::Children => tree.children(op).take(MAX_CHILDREN).collect(),
        Needs::RequestBatch => Vec::from_iter(batch_annotation(trace, links, tree.annotation(op))),
        Needs::Neighbours => neighbours_with_tensors(trace, links, op),
        Needs::Consumers => consumers(trace, links, op),
    }
}

/// The annotation in which a serving engine describes its batch. The search goes outwards from the
/// annotation `innermost`.
pub(crate) fn batch_annotation(
    trace: &Trace,
    links: &Links,
    innermost: Option<OpId>,
) -> Option<OpId> {
    let around = links.tree.lineage(innermost);
    let iterations = around.filter(|&range| Tag::EngineIteration.fits(trace.op_name(range)));
    // Of two ranges around one iteration, the one that has the lengths counts.
    iterations.min_by_key(|&range| {
        let batch = RequestBatch::parse(trace.op_name(range));
        batch.is_none_or(|batch| !batch.has_lengths())
    })
}

/// The operators inside, just before and just after `op` that record a tensor. They probably work
/// in the same dtype as `op`.
fn neighbours_with_tensors(trace: &Trace, links: &Links, op: OpId) -> Vec<OpId> {
    let start = trace.op(op).span.start;
    let (earlier, _) = Ids::below(op.index()).partition(|other| trace.op(other).span.start < start);
    let inside = links.tree.children(op).take(MAX_NEIGHBOURS_INSIDE);
    let before = earlier.iter().rev().take(MAX_NEIGHBOURS_BEFORE);
    let after = links.tree.later_siblings(op).take(MAX_NEIGHBOURS_AFTER);
    inside
        .chain(before)
        .chain(after)
        .filter(|&other| trace.op_signature(other).tensors().next().is_some())
        .collect()
}

/// The operators whose arguments may show the shape of the result of `op`: its parent, its backward
/// node, and the operators that follow it.
///
/// They are needed only in traces that leave out scalars, such as a convolution's stride.
fn consumers(trace: &Trace, links: &Links, op: OpId) -> Vec<OpId> {
    if !trace.op_signature(op).args.contains(&Arg::Unrecorded) {
        return Vec::new();
    }
    // The formula expects a parent in first place, so an operator without one stands in itself.
    let mut consumers = vec![links.tree.parent(op).unwrap_or(op)];
    if let Some(node) = backward_node(trace, links, op) {
        consumers.push(node);
    }
    let outermost = aten_lineage(trace, links, op).last().unwrap_or(op);
    let following = links.tree.later_siblings(outermost);
    consumers.extend(following.take(MAX_CONSUMERS_AFTER));
    consumers
}

/// The autograd node of `op`. Any level of its nest may have made the node, so the operators inside
/// `op` are tried first, and then the ATen operators around it.
fn backward_node(trace: &Trace, links: &Links, op: OpId) -> Option<OpId> {
    let inwards = std::iter::successors(Some(op), |&outer| {
        let mut children = links.tree.children(outer);
        children.find(|&child| trace.op(child).sequence.is_some())
    });
    inwards
        .take(MAX_LEVELS_TO_BACKWARD_NODE)
        .chain(aten_lineage(trace, links, op))
        .find_map(|forward_op| links.autograd.node(forward_op))
}

/// `op` and the operators around it, innermost first, for as long as they are ATen's.
fn aten_lineage(trace: &Trace, links: &Links, op: OpId) -> impl Iterator<Item = OpId> {
    links
        .tree
        .lineage(Some(op))
        .take_while(|&outer| Tag::Aten.fits(trace.op_name(outer)))
}
