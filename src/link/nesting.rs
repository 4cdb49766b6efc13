//! Which span lies inside which, per thread, in one sweep through time.

use crate::trace::{Id, IdVec, OpId, Span, ThreadId, Trace};
use rayon::slice::ParallelSliceMut;
use std::cmp::Reverse;

/// Older formats round to whole microseconds, so edges can be off by this much.
const ROUNDING_NS: i64 = 1000;

pub(super) fn ops_in_time(trace: &Trace) -> Vec<OpId> {
    let mut order: Vec<OpId> = trace.op_ids().collect();
    // External ids rise in the order in which operators began, whatever the order of the file.
    order.par_sort_by_key(|&id| (trace.op(id).span.start, Reverse(trace.op(id).span.end), trace.op(id).external));
    for tied in order.chunk_by_mut(|&a, &b| trace.op(a).span.start == trace.op(b).span.start) {
        // A 0 µs operator may precede a longer one with the same start, without being its child.
        let has_empty = tied.len() > 1 && tied.last().is_some_and(|&id| trace.op(id).span.length() == 0);
        if has_empty && tied.iter().all(|&id| trace.op(id).external.is_some()) {
            tied.sort_by_key(|&id| trace.op(id).external);
        }
    }
    order
}

/// One value for each thread.
struct PerThread<T>(Vec<T>);

impl<T: Default> PerThread<T> {
    fn of(&mut self, thread: ThreadId) -> &mut T {
        if self.0.len() <= thread.index() {
            self.0.resize_with(thread.index() + 1, T::default);
        }
        &mut self.0[thread.index()]
    }
}

/// Fills in the parent of everything in `order`.
pub(super) fn nest<I: Id>(order: &[I], place: impl Fn(I) -> (ThreadId, Span), parent: &mut IdVec<I, Option<I>>) {
    let mut open: PerThread<Vec<(I, i64)>> = PerThread(Vec::new());
    for &id in order {
        let (thread, span) = place(id);
        let stack = open.of(thread);
        let is_over = |end: i64| {
            span.end > end
                && (end <= span.start || (end - span.start <= ROUNDING_NS && span.end - end > end - span.start))
        };
        while stack.pop_if(|&mut (_, end)| is_over(end)).is_some() {}
        parent[id] = stack.last().map(|&(outer, _)| outer);
        // What outlives its parent is an asynchronous range, and no parent itself.
        if stack.last().is_none_or(|&(_, end)| span.end <= end + ROUNDING_NS) {
            stack.push((id, span.end));
        }
    }
}

type OpLinks = IdVec<OpId, Option<OpId>>;

/// Each operator's first child and next sibling.
pub(super) fn families(trace: &Trace, order: &[OpId], parent: &OpLinks) -> (OpLinks, OpLinks) {
    let (mut first_child, mut next_sibling) = (IdVec::filled(None, parent.len()), IdVec::filled(None, parent.len()));
    let mut first_root = PerThread(Vec::new());
    for &op in order.iter().rev() {
        let first: &mut Option<OpId> = match parent[op] {
            Some(parent) => &mut first_child[parent],
            None => first_root.of(trace.op(op).thread),
        };
        next_sibling[op] = first.replace(op);
    }
    (first_child, next_sibling)
}

/// Finds the innermost span around each of a series of others, asked in order of their starts.
pub(crate) struct Cursor<'a, I, Place> {
    ahead: &'a [I],
    place: Place,
    open: PerThread<Vec<(I, i64)>>,
}

impl<'a, I: Id, Place: Fn(I) -> (ThreadId, Span)> Cursor<'a, I, Place> {
    pub fn new(order: &'a [I], place: Place) -> Self {
        Self { ahead: order, place, open: PerThread(Vec::new()) }
    }

    pub fn innermost(&mut self, (thread, span): (ThreadId, Span)) -> Option<I> {
        while let Some((&id, rest)) = self.ahead.split_first() {
            let (thread, next) = (self.place)(id);
            if next.start > span.start {
                break;
            }
            let stack = self.open.of(thread);
            while stack.pop_if(|&mut (_, end)| end < next.start).is_some() {}
            stack.push((id, next.end));
            self.ahead = rest;
        }
        let stack = self.open.of(thread);
        while stack.pop_if(|&mut (_, end)| end < span.start).is_some() {}
        let holds =
            |end: i64| span.end <= end || (span.start < end && span.end - end <= ROUNDING_NS.min(end - span.start));
        stack.iter().rev().take(64).find(|&&(_, end)| holds(end)).map(|&(id, _)| id)
    }
}
