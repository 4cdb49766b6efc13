//! Which span lies inside which, per thread, in sweeps that can begin at any time.

use crate::trace::{Frame, Id, Ids, Op, Packed, Row, Span, ThreadId};
use rayon::prelude::*;

/// Older formats round to whole microseconds, so edges can be off by this much.
const ROUNDING_NS: i64 = 1000;

/// A sweep begins at a multiple of this many spans.
const SECTION_LENGTH: usize = if cfg!(test) { 2 } else { 512 };

pub(crate) trait OnThread: Row {
    fn place(self) -> (ThreadId, Span);
}

impl OnThread for Op {
    #[inline(always)]
    fn place(self) -> (ThreadId, Span) {
        (self.thread, self.span)
    }
}

impl OnThread for Frame {
    #[inline(always)]
    fn place(self) -> (ThreadId, Span) {
        (self.thread, self.span)
    }
}

/// For each thread, the spans that have begun, and their ends.
struct Open<I>(Vec<Vec<(I, i64)>>);

impl<I> Open<I> {
    fn on(&mut self, thread: ThreadId) -> &mut Vec<(I, i64)> {
        if self.0.len() <= thread.index() {
            self.0.resize_with(thread.index() + 1, Vec::new);
        }
        &mut self.0[thread.index()]
    }
}

/// The parent of each of `ids`, which are in order of time.
pub(super) fn parents<I: Id, T: OnThread>(
    table: &Packed<I, T>,
    ids: impl Iterator<Item = I>,
) -> impl Iterator<Item = Option<I>> {
    let mut open = Open(Vec::new());
    ids.map(move |id| {
        let (thread, span) = table.get(id).place();
        let stack = open.on(thread);
        let is_over = |end: i64| {
            span.end > end
                && (end <= span.start
                    || (end - span.start <= ROUNDING_NS && span.end - end > end - span.start))
        };
        while stack.pop_if(|&mut (_, end)| is_over(end)).is_some() {}
        let parent = stack.last().copied();
        // What outlives its parent is an asynchronous range, and no parent itself.
        if parent.is_none_or(|(_, end)| span.end <= end + ROUNDING_NS) {
            stack.push((id, span.end));
        }
        parent.map(|(outer, _)| outer)
    })
}

struct Section<I> {
    /// Those of its spans that are still open when its last begins.
    survivors: Vec<I>,
    reach: i64,
    /// The nearest earlier section that reaches further.
    outlasted_by: Option<usize>,
}

/// Rows of a table that are in order of time, indexed by what is open when.
pub(crate) struct Spans<'a, I, T> {
    table: &'a Packed<I, T>,
    ids: Ids<I>,
    sections: Vec<Section<I>>,
}

impl<'a, I: Id, T: OnThread> Spans<'a, I, T> {
    pub fn new(table: &'a Packed<I, T>, ids: Ids<I>) -> Self {
        let span = |id: I| table.get(id).place().1;
        let section = |ids: Ids<I>| {
            let last_start = span(I::from_index(ids.end - 1)).start;
            let survivors: Vec<I> = ids
                .iter()
                .filter(|&id| span(id).end >= last_start)
                .collect();
            let reach = survivors
                .iter()
                .map(|&id| span(id).end)
                .max()
                .unwrap_or(last_start);
            Section {
                survivors,
                reach,
                outlasted_by: None,
            }
        };
        let mut sections: Vec<Section<I>> = ids
            .split(SECTION_LENGTH)
            .into_par_iter()
            .map(section)
            .collect();
        for index in 1..sections.len() {
            let mut earlier =
                std::iter::successors(Some(index - 1), |&earlier| sections[earlier].outlasted_by);
            sections[index].outlasted_by =
                earlier.find(|&earlier| sections[earlier].reach > sections[index].reach);
        }
        Self {
            table,
            ids,
            sections,
        }
    }

    /// What a sweep must meet, in order, to get to the span `first`, if it cares only for `time` and later.
    fn leading_to(&self, first: usize, time: i64) -> Vec<I> {
        let own = (first - self.ids.start) / SECTION_LENGTH;
        let mut open: Vec<I> = Ids::new(self.ids.start + own * SECTION_LENGTH..first)
            .iter()
            .rev()
            .collect();
        let mut next = own.checked_sub(1);
        while let Some(index) = next {
            let section = &self.sections[index];
            if section.reach < time {
                next = section.outlasted_by;
            } else {
                open.extend(
                    section
                        .survivors
                        .iter()
                        .rev()
                        .filter(|&&id| self.table.get(id).place().1.end >= time),
                );
                next = index.checked_sub(1);
            }
        }
        open.reverse();
        open
    }

    /// For rows that nest strictly, as Python's frames do.
    pub(super) fn parents_in(&self, piece: Ids<I>) -> Vec<Option<I>> {
        let open = self.leading_to(
            piece.start,
            self.table.get(I::from_index(piece.start)).place().1.start,
        );
        parents(self.table, open.iter().copied().chain(piece.iter()))
            .skip(open.len())
            .collect()
    }

    pub fn cursor(&self) -> Cursor<'_, I, T> {
        Cursor {
            spans: self,
            next: None,
            open: Open(Vec::new()),
        }
    }
}

/// Finds the innermost span around each of a series of others, asked in order of their starts.
pub(crate) struct Cursor<'a, I, T> {
    spans: &'a Spans<'a, I, T>,
    /// The index and the start of the first span not yet met.
    next: Option<(usize, i64)>,
    open: Open<I>,
}

impl<I: Id, T: OnThread> Cursor<'_, I, T> {
    pub fn innermost(&mut self, thread: ThreadId, span: Span) -> Option<I> {
        if self.next.is_none_or(|(_, start)| start <= span.start) {
            self.advance_to(span.start);
        }
        let stack = self.open.on(thread);
        while stack.pop_if(|&mut (_, end)| end < span.start).is_some() {}
        let holds = |end: i64| {
            span.end <= end
                || (span.start < end && span.end - end <= ROUNDING_NS.min(end - span.start))
        };
        stack
            .iter()
            .rev()
            .take(64)
            .find(|&&(_, end)| holds(end))
            .map(|&(id, _)| id)
    }

    fn advance_to(&mut self, time: i64) {
        let Spans { table, ids, .. } = *self.spans;
        let start = |id: I| table.get(id).place().1.start;
        let first = self.next.map(|(next, _)| next).unwrap_or_else(|| {
            let first = ids.partition(|id| start(id) <= time).1.start;
            self.spans
                .leading_to(first, time)
                .into_iter()
                .for_each(|id| self.meet(id));
            first
        });
        self.next = Some((ids.end, i64::MAX));
        for id in Ids::new(first..ids.end).iter() {
            if start(id) > time {
                self.next = Some((id.index(), start(id)));
                break;
            }
            self.meet(id);
        }
    }

    fn meet(&mut self, id: I) {
        let (thread, span) = self.spans.table.get(id).place();
        let stack = self.open.on(thread);
        while stack.pop_if(|&mut (_, end)| end < span.start).is_some() {}
        stack.push((id, span.end));
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::trace::{FrameId, NameId};
    use proptest::prelude::*;
    use std::cmp::Reverse;

    /// Each move calls a function, or returns from one, on one of two threads.
    fn frames(moves: &[(bool, bool)]) -> Vec<Frame> {
        let mut frames = Vec::<Frame>::new();
        let mut stacks = [Vec::new(), Vec::new()];
        for (time, &(thread, calls)) in (0..).step_by(10_000).zip(moves) {
            if calls {
                stacks[usize::from(thread)].push(frames.len());
                let span = Span {
                    start: time,
                    end: 1 << 40,
                };
                frames.push(Frame {
                    span,
                    name: NameId::from_index(0),
                    thread: ThreadId::from_index(thread.into()),
                });
            } else if let Some(index) = stacks[usize::from(thread)].pop() {
                frames[index].span.end = time;
            }
        }
        frames.sort_by_key(|frame| (frame.span.start, Reverse(frame.span.end)));
        frames
    }

    proptest! {
        #![proptest_config(crate::seeded(100))]

        #[test]
        fn a_sweep_from_any_point_agrees_with_a_search(moves in prop::collection::vec(any::<(bool, bool)>(), 0..100)) {
            let frames = frames(&moves);
            let table = Packed::from_fn(frames.len(), |id: FrameId| frames[id.index()]);
            let spans = Spans::new(&table, table.ids());
            let search = |among: &[Frame], thread, span| {
                among.iter().rposition(|frame| frame.thread == thread && frame.span.contains(span)).map(FrameId::from_index)
            };
            for (index, frame) in frames.iter().enumerate() {
                let parent = search(&frames[..index], frame.thread, frame.span);
                prop_assert_eq!(spans.parents_in(Ids::new(index..index + 1)), [parent]);
                let later = Span::at(frame.span.start + 25_000);
                prop_assert_eq!(spans.cursor().innermost(frame.thread, later), search(&frames, frame.thread, later));
            }
        }
    }
}
