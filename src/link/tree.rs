//! The tree of operators. Annotations nest among themselves, apart from operators.

use super::spans::{Spans, parents};
use crate::trace::{Id, Ids, Lookup, Op, OpId, Packed, ThreadId, Trace, row};
use rayon::prelude::*;
use rustc_hash::FxHashMap;

#[derive(Clone, Copy, Default)]
struct Node {
    parent: Option<OpId>,
    first_child: Option<OpId>,
    /// Outermost operators of one thread count as siblings.
    next_sibling: Option<OpId>,
    annotation: Option<OpId>,
}
row!(Node {
    parent,
    first_child,
    next_sibling,
    annotation
});

pub(crate) struct Tree {
    nodes: Packed<OpId, Node>,
    /// The operators, cut where none is open. A stretch holds whole trees, so one thread can take it.
    pub stretches: Vec<Ids<OpId>>,
}

impl Tree {
    pub(super) fn new(trace: &Trace, annotations: &Spans<OpId, Op>) -> Self {
        let ops = &trace.events.ops;
        let stretches = stretches(trace, trace.events.operators);
        let firsts_on_threads = |stretch: &Ids<OpId>| {
            let mut firsts: FxHashMap<ThreadId, OpId> = FxHashMap::default();
            stretch
                .iter()
                .for_each(|id| _ = firsts.entry(trace.op(id).thread).or_insert(id));
            firsts
        };
        let firsts = Lookup::new(
            stretches
                .par_iter()
                .flat_map_iter(firsts_on_threads)
                .collect(),
        );
        let nodes = |stretch: Ids<OpId>| {
            let mut cursor = annotations.cursor();
            let node = |(id, parent)| {
                let Op { thread, span, .. } = trace.op(id);
                Node {
                    parent,
                    annotation: cursor.innermost(thread, span),
                    ..Node::default()
                }
            };
            let mut nodes: Vec<Node> = stretch
                .iter()
                .zip(parents(ops, stretch.iter()))
                .map(node)
                .collect();
            let mut next_root: FxHashMap<ThreadId, OpId> = FxHashMap::default();
            for id in stretch.iter().rev() {
                nodes[stretch.offset(id)].next_sibling = match nodes[stretch.offset(id)].parent {
                    Some(parent) => nodes[stretch.offset(parent)].first_child.replace(id),
                    None => {
                        let thread = trace.op(id).thread;
                        next_root
                            .insert(thread, id)
                            .or_else(|| firsts.first_after(thread, id))
                    }
                };
            }
            nodes
        };
        let all = [
            &stretches[..],
            &self::stretches(trace, trace.events.annotations),
        ]
        .concat();
        Self {
            nodes: Packed::from_pieces(&all, nodes),
            stretches,
        }
    }

    #[inline]
    pub fn parent(&self, op: OpId) -> Option<OpId> {
        self.nodes.get(op).parent
    }

    /// The innermost around an operator.
    pub fn annotation(&self, op: OpId) -> Option<OpId> {
        self.nodes.get(op).annotation
    }

    pub fn children(&self, op: OpId) -> impl Iterator<Item = OpId> {
        self.siblings_from(self.nodes.get(op).first_child)
    }

    pub fn later_siblings(&self, op: OpId) -> impl Iterator<Item = OpId> {
        self.siblings_from(Some(op)).skip(1)
    }

    fn siblings_from(&self, first: Option<OpId>) -> impl Iterator<Item = OpId> {
        std::iter::successors(first, |&sibling| self.nodes.get(sibling).next_sibling)
    }

    /// `op` and what encloses it, innermost first. Bounded, so that absurd nesting stays linear.
    pub fn lineage(&self, op: Option<OpId>) -> impl Iterator<Item = OpId> {
        std::iter::successors(op, |&inner| self.parent(inner)).take(32)
    }

    /// A value for each operator of a stretch, from that of its parent.
    pub fn inherit<T: Copy>(
        &self,
        stretch: Ids<OpId>,
        mut value: impl FnMut(OpId, Option<T>) -> T,
    ) -> Vec<T> {
        let mut values: Vec<T> = Vec::with_capacity(stretch.len());
        for id in stretch.iter() {
            values.push(value(
                id,
                self.parent(id).map(|parent| values[stretch.offset(parent)]),
            ));
        }
        values
    }
}

fn stretches(trace: &Trace, ops: Ids<OpId>) -> Vec<Ids<OpId>> {
    let first_cut = |(piece, mut reach): (Ids<OpId>, i64)| {
        piece.iter().map(Id::index).find(|&index| {
            let span = trace.op(OpId::from_index(index)).span;
            let is_cut = span.start > reach;
            reach = reach.max(span.end);
            is_cut
        })
    };
    let pieces = ops.pieces_with_reach(|id| Some(trace.op(id).span.end));
    stretches_between(
        pieces.into_par_iter().filter_map(first_cut).collect(),
        ops.end,
    )
}

pub(crate) fn stretches_between(mut starts: Vec<usize>, end: usize) -> Vec<Ids<OpId>> {
    starts.push(end);
    starts
        .windows(2)
        .map(|pair| Ids::new(pair[0]..pair[1]))
        .collect()
}
