//! The call tree of the operators.
//!
//! A trace does not say which operator called which, so time decides: an operator's parent is the
//! innermost operator around it on the same thread. Annotations form a tree of their own, and are
//! never the parents of operators.
//!
//! ```text
//! |------- aten::linear -------|   |- aten::relu -|      two roots, which are siblings
//!   |aten::t|  |- aten::addmm -|                         the children of aten::linear
//! ```
//!
//! Operators are numbered by their start. At a moment when no operator is open on any thread, such
//! as just before `aten::relu`, the list can be cut without parting a child from its parent. A run
//! of operators between two such cuts is called a *forest*, since it holds only whole trees.
//! Sweeps that look at parents give one forest at a time to each worker thread.

use super::spans::{Spans, parents};
use crate::trace::{Id, Ids, Lookup, Op, OpId, Packed, ThreadId, Trace, row};
use rayon::prelude::*;
use rustc_hash::FxHashMap;

/// A walk towards the root stops after this many operators, so that a trace with absurdly deep
/// nesting still takes linear time.
const MAX_LINEAGE_LENGTH: usize = 32;

/// The neighbours of one operator or annotation in its tree.
#[derive(Clone, Copy)]
struct Node {
    parent: Option<OpId>,
    first_child: Option<OpId>,
    /// The roots of one thread count as siblings.
    next_sibling: Option<OpId>,
    /// The innermost annotation around the operator.
    annotation: Option<OpId>,
}
row!(Node {
    parent,
    first_child,
    next_sibling,
    annotation
});

/// The parents, children and siblings of all operators and annotations.
pub(crate) struct Tree {
    nodes: Packed<OpId, Node>,
    /// All operators, in order, cut into forests: runs that hold only whole trees.
    pub forests: Vec<Ids<OpId>>,
}

impl Tree {
    pub(super) fn new(trace: &Trace, annotations: &Spans<OpId, Op>) -> Self {
        let operator_forests = cut_into_forests(trace, trace.events.operators);
        let annotation_forests = cut_into_forests(trace, trace.events.annotations);
        let first_roots = first_roots(trace, &operator_forests);

        // The table of events holds the operators and then the annotations, and so do the nodes.
        let forests = [operator_forests.as_slice(), &annotation_forests].concat();
        let nodes = Packed::from_pieces(&forests, |forest| {
            let mut nodes = nodes_with_parents(trace, annotations, forest);
            link_children(trace, &first_roots, forest, &mut nodes);
            nodes
        });
        Self {
            nodes,
            forests: operator_forests,
        }
    }

    #[inline]
    pub fn parent(&self, op: OpId) -> Option<OpId> {
        self.nodes.get(op).parent
    }

    /// The innermost annotation around an operator.
    pub fn annotation(&self, op: OpId) -> Option<OpId> {
        self.nodes.get(op).annotation
    }

    /// The operators that `op` called directly, in order of time.
    pub fn children(&self, op: OpId) -> impl Iterator<Item = OpId> {
        self.siblings_from(self.nodes.get(op).first_child)
    }

    /// The later children of `op`'s parent or, if `op` is a root, the later roots of its thread.
    pub fn later_siblings(&self, op: OpId) -> impl Iterator<Item = OpId> {
        self.siblings_from(Some(op)).skip(1)
    }

    fn siblings_from(&self, first: Option<OpId>) -> impl Iterator<Item = OpId> {
        std::iter::successors(first, |&sibling| self.nodes.get(sibling).next_sibling)
    }

    /// `op` and its ancestors, innermost first, up to [`MAX_LINEAGE_LENGTH`] in all.
    pub fn lineage(&self, op: Option<OpId>) -> impl Iterator<Item = OpId> {
        std::iter::successors(op, |&inner| self.parent(inner)).take(MAX_LINEAGE_LENGTH)
    }

    /// Computes a value for each operator of a forest, in order. `value` is given the operator and
    /// the value of its parent, or `None` for a root.
    pub fn inherit<T: Copy>(
        &self,
        forest: Ids<OpId>,
        mut value: impl FnMut(OpId, Option<T>) -> T,
    ) -> Vec<T> {
        let mut values: Vec<T> = Vec::with_capacity(forest.len());
        for id in forest.iter() {
            let parent_value = self.parent(id).map(|parent| values[forest.offset(parent)]);
            values.push(value(id, parent_value));
        }
        values
    }
}

/// The nodes of one forest, with their parents and annotations but no children or siblings yet.
fn nodes_with_parents(
    trace: &Trace,
    annotations: &Spans<OpId, Op>,
    forest: Ids<OpId>,
) -> Vec<Node> {
    let mut annotation_cursor = annotations.cursor();
    let mut nodes = Vec::with_capacity(forest.len());
    for (id, parent) in forest.iter().zip(parents(&trace.events.ops, forest.iter())) {
        let op = trace.op(id);
        nodes.push(Node {
            parent,
            first_child: None,
            next_sibling: None,
            annotation: annotation_cursor.innermost(op.thread, op.span),
        });
    }
    nodes
}

/// Fills in `first_child` and `next_sibling` for the nodes of one forest.
fn link_children(
    trace: &Trace,
    first_roots: &Lookup<ThreadId, OpId>,
    forest: Ids<OpId>,
    nodes: &mut [Node],
) {
    // The walk goes backwards and puts each node at the front of its siblings, so that every list
    // of siblings ends up in order of time.
    let mut next_roots: FxHashMap<ThreadId, OpId> = FxHashMap::default();
    for id in forest.iter().rev() {
        let next_sibling = match nodes[forest.offset(id)].parent {
            Some(parent) => nodes[forest.offset(parent)].first_child.replace(id),
            None => {
                let thread = trace.op(id).thread;
                let next_in_forest = next_roots.insert(thread, id);
                // A thread's last root in this forest is followed by its first in a later one.
                next_in_forest.or_else(|| first_roots.first_after(thread, id))
            }
        };
        nodes[forest.offset(id)].next_sibling = next_sibling;
    }
}

/// For each thread, its first operator in every forest in which it has one.
fn first_roots(trace: &Trace, forests: &[Ids<OpId>]) -> Lookup<ThreadId, OpId> {
    let roots = forests
        .par_iter()
        .flat_map_iter(|&forest| first_on_each_thread(trace, forest));
    Lookup::new(roots.collect())
}

fn first_on_each_thread(trace: &Trace, forest: Ids<OpId>) -> FxHashMap<ThreadId, OpId> {
    let mut firsts = FxHashMap::default();
    for id in forest.iter() {
        firsts.entry(trace.op(id).thread).or_insert(id);
    }
    firsts
}

/// Cuts operators or annotations into forests. Only the first possible cut in each piece of the
/// table is made, so that a forest is large enough to be worth handing to a worker thread.
fn cut_into_forests(trace: &Trace, ops: Ids<OpId>) -> Vec<Ids<OpId>> {
    let pieces = ops.pieces_with_reach(|id| Some(trace.op(id).span.end));
    let starts = pieces
        .into_par_iter()
        .filter_map(|(piece, latest_end)| first_cut(trace, piece, latest_end))
        .collect();
    forests_between(starts, ops.end)
}

/// The index of the first operator of `piece` that starts after all earlier operators have ended.
/// `latest_end` is the latest end of any operator before the piece.
fn first_cut(trace: &Trace, piece: Ids<OpId>, mut latest_end: i64) -> Option<usize> {
    for id in piece.iter() {
        let span = trace.op(id).span;
        if span.start > latest_end {
            return Some(id.index());
        }
        latest_end = latest_end.max(span.end);
    }
    None
}

/// The forests that begin at the indices `starts`. Each ends where the next begins, and the last
/// at `end`.
pub(crate) fn forests_between(starts: Vec<usize>, end: usize) -> Vec<Ids<OpId>> {
    let mut edges = starts;
    edges.push(end);
    edges
        .windows(2)
        .map(|pair| Ids::new(pair[0]..pair[1]))
        .collect()
}
