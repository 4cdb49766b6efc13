//! Finds which span of time lies inside which, on each thread.
//!
//! The method is a sweep: go through the spans in order of their starts, and keep for each thread a
//! stack of the spans that are still open. The top of the stack is the innermost one.
//!
//! To run on many cores, a sweep must be able to begin in the middle of a table, and so must learn
//! which spans are open there. [`Spans`] answers that without reading all earlier rows. It cuts the
//! table into sections, and notes for each section the few spans that outlast it:
//!
//! ```text
//! section 0               section 1               section 2
//! |- main ---------------------------------------------------------------|
//!     |- load -|  |- a -|     |- b -|  |- c -|        |- d -|
//! ```
//!
//! A sweep that begins at `d` skips section 1, where everything has ended, and takes only `main`
//! from section 0.

use crate::trace::{Frame, Id, Ids, Launch, Op, Packed, Row, Span, ThreadId};
use rayon::prelude::*;

/// Older formats round times to whole microseconds, so an edge can be off by this much.
const ROUNDING_NS: i64 = 1000;

/// The number of rows in a section. Unit tests cut even their small tables into many sections.
const SECTION_LENGTH: usize = if cfg!(test) { 2 } else { 512 };

/// A cursor looks at no more than this many of a thread's open spans, from the innermost outwards,
/// so that absurdly deep nesting still takes linear time.
const MAX_SEARCH_DEPTH: usize = 64;

/// An event that takes a span of time on one thread of the host.
pub(crate) trait OnThread: Row {
    fn thread(self) -> ThreadId;
    fn span(self) -> Span;
}

impl OnThread for Op {
    #[inline(always)]
    fn thread(self) -> ThreadId {
        self.thread
    }

    #[inline(always)]
    fn span(self) -> Span {
        self.span
    }
}

impl OnThread for Frame {
    #[inline(always)]
    fn thread(self) -> ThreadId {
        self.thread
    }

    #[inline(always)]
    fn span(self) -> Span {
        self.span
    }
}

impl OnThread for Launch {
    #[inline(always)]
    fn thread(self) -> ThreadId {
        self.thread
    }

    #[inline(always)]
    fn span(self) -> Span {
        self.span
    }
}

/// A span that a sweep has entered.
#[derive(Clone, Copy)]
struct OpenSpan<I> {
    id: I,
    end: i64,
}

/// The state of a sweep: for each thread, a stack of its open spans, outermost first.
struct OpenSpans<I>(Vec<Vec<OpenSpan<I>>>);

impl<I> OpenSpans<I> {
    fn new() -> Self {
        Self(Vec::new())
    }

    fn stack(&mut self, thread: ThreadId) -> &mut Vec<OpenSpan<I>> {
        if self.0.len() <= thread.index() {
            self.0.resize_with(thread.index() + 1, Vec::new);
        }
        &mut self.0[thread.index()]
    }

    /// A thread's stack, after the spans that ended before `time` have been taken off its top.
    fn stack_at(&mut self, thread: ThreadId, time: i64) -> &mut Vec<OpenSpan<I>> {
        let stack = self.stack(thread);
        while stack.last().is_some_and(|top| top.end < time) {
            stack.pop();
        }
        stack
    }
}

/// The parent of each of `ids`, which must be in order of their starts.
pub(super) fn parents<I: Id, T: OnThread>(
    table: &Packed<I, T>,
    ids: impl Iterator<Item = I>,
) -> impl Iterator<Item = Option<I>> {
    let mut open = OpenSpans::new();
    ids.map(move |id| {
        let row = table.get(id);
        let span = row.span();
        let stack = open.stack(row.thread());
        while stack.last().is_some_and(|top| comes_after(span, top.end)) {
            stack.pop();
        }
        let parent = stack.last().copied();
        // A span that outlives its parent is an asynchronous range, and is no parent itself.
        if parent.is_none_or(|parent| span.end <= parent.end + ROUNDING_NS) {
            stack.push(OpenSpan { id, end: span.end });
        }
        parent.map(|parent| parent.id)
    })
}

/// Whether `span` follows a span that ends at `earlier_end`, and so is not its child. The two may
/// overlap by a rounding error, as long as most of `span` lies after that end.
#[inline]
fn comes_after(span: Span, earlier_end: i64) -> bool {
    if span.end <= earlier_end {
        return false;
    }
    if span.start >= earlier_end {
        return true;
    }
    let time_inside = earlier_end - span.start;
    let time_outside = span.end - earlier_end;
    time_inside <= ROUNDING_NS && time_outside > time_inside
}

/// Whether `span` lies inside an open span that ends at `outer_end`. It may stick out by a rounding
/// error, as long as at least half of it lies inside.
#[inline]
fn lies_inside(span: Span, outer_end: i64) -> bool {
    if span.end <= outer_end {
        return true;
    }
    if span.start >= outer_end {
        return false;
    }
    let time_inside = outer_end - span.start;
    let time_outside = span.end - outer_end;
    time_outside <= ROUNDING_NS && time_outside <= time_inside
}

/// A summary of [`SECTION_LENGTH`] consecutive rows, for sweeps that begin after them.
struct Section<I> {
    /// The section's spans that are still open when its last span begins.
    survivors: Vec<I>,
    /// The time by which all of the section's spans have ended.
    latest_end: i64,
    /// The index of the nearest earlier section with a later `latest_end`. Once this section has
    /// ended, so have all sections between the two, and a search can jump over them.
    outlasted_by: Option<usize>,
}

impl<I: Id> Section<I> {
    fn new<T: OnThread>(table: &Packed<I, T>, rows: Ids<I>) -> Self {
        let last_start = table.get(I::from_index(rows.end - 1)).span().start;
        let mut survivors = Vec::new();
        let mut latest_end = last_start;
        for id in rows.iter() {
            let end = table.get(id).span().end;
            if end >= last_start {
                survivors.push(id);
                latest_end = latest_end.max(end);
            }
        }
        Self {
            survivors,
            latest_end,
            outlasted_by: None,
        }
    }
}

/// Fills in [`Section::outlasted_by`].
fn link_sections<I>(sections: &mut [Section<I>]) {
    for index in 1..sections.len() {
        let mut candidate = Some(index - 1);
        while let Some(earlier) = candidate
            && sections[earlier].latest_end <= sections[index].latest_end
        {
            candidate = sections[earlier].outlasted_by;
        }
        sections[index].outlasted_by = candidate;
    }
}

/// An index of which spans are open when, over rows of a table that are in order of their starts.
pub(crate) struct Spans<'a, I, T> {
    table: &'a Packed<I, T>,
    ids: Ids<I>,
    sections: Vec<Section<I>>,
}

impl<'a, I: Id, T: OnThread> Spans<'a, I, T> {
    pub fn new(table: &'a Packed<I, T>, ids: Ids<I>) -> Self {
        let mut sections: Vec<Section<I>> = ids
            .split(SECTION_LENGTH)
            .into_par_iter()
            .map(|rows| Section::new(table, rows))
            .collect();
        link_sections(&mut sections);
        Self {
            table,
            ids,
            sections,
        }
    }

    #[inline(always)]
    fn span(&self, id: I) -> Span {
        self.table.get(id).span()
    }

    /// The earlier rows that a sweep must enter, in order, if it is to begin at the row `first` and
    /// cares only about `time` and later. They include every earlier span that is open at `time`.
    fn rows_leading_to(&self, first: usize, time: i64) -> Vec<I> {
        // The list is built backwards. The section of `first` gives all its earlier rows.
        let first_section = (first - self.ids.start) / SECTION_LENGTH;
        let section_start = self.ids.start + first_section * SECTION_LENGTH;
        let mut rows: Vec<I> = Ids::new(section_start..first).iter().rev().collect();

        // Earlier sections give only the spans that are still open.
        let mut next_section = first_section.checked_sub(1);
        while let Some(index) = next_section {
            let section = &self.sections[index];
            if section.latest_end < time {
                next_section = section.outlasted_by;
                continue;
            }
            let survivors = section.survivors.iter().rev();
            rows.extend(survivors.filter(|&&id| self.span(id).end >= time));
            next_section = index.checked_sub(1);
        }
        rows.reverse();
        rows
    }

    /// The rows that are open at the start of `window` or begin inside it, in order.
    pub fn rows_meeting(&self, window: Span) -> impl Iterator<Item = I> {
        let (_, later) = self.ids.partition(|id| self.span(id).start < window.start);
        let (inside, _) = later.partition(|id| self.span(id).start < window.end);
        let mut open = self.rows_leading_to(later.start, window.start);
        open.retain(|&id| self.span(id).end > window.start);
        open.into_iter().chain(inside.iter())
    }

    /// The parent of each row of `piece`. The rows must nest strictly, as Python's frames do.
    pub(super) fn parents_in(&self, piece: Ids<I>) -> Vec<Option<I>> {
        let start_time = self.span(I::from_index(piece.start)).start;
        let lead_in = self.rows_leading_to(piece.start, start_time);
        let rows = lead_in.iter().copied().chain(piece.iter());
        parents(self.table, rows).skip(lead_in.len()).collect()
    }

    /// A new sweep, which begins at the time of the first question that it is asked.
    pub fn cursor(&self) -> Cursor<'_, I, T> {
        Cursor {
            spans: self,
            next: None,
            open: OpenSpans::new(),
        }
    }
}

/// The first row that a cursor has not entered yet.
#[derive(Clone, Copy)]
struct NextRow {
    index: usize,
    /// The row's start, or `i64::MAX` once the table is used up.
    start: i64,
}

/// A sweep that finds the innermost span around each of a series of other spans.
pub(crate) struct Cursor<'a, I, T> {
    spans: &'a Spans<'a, I, T>,
    /// This is `None` until the first question.
    next: Option<NextRow>,
    open: OpenSpans<I>,
}

impl<I: Id, T: OnThread> Cursor<'_, I, T> {
    /// The innermost row around `span` on `thread`. Spans must be asked about in order of their
    /// starts.
    pub fn innermost(&mut self, thread: ThreadId, span: Span) -> Option<I> {
        if self.next.is_none_or(|next| next.start <= span.start) {
            self.advance_to(span.start);
        }
        let stack = self.open.stack_at(thread, span.start);
        let mut candidates = stack.iter().rev().take(MAX_SEARCH_DEPTH);
        let innermost = candidates.find(|outer| lies_inside(span, outer.end))?;
        Some(innermost.id)
    }

    /// Enters all rows that start at or before `time`.
    fn advance_to(&mut self, time: i64) {
        let first = match self.next {
            Some(next) => next.index,
            None => self.begin_at(time),
        };
        let table_end = self.spans.ids.end;
        for index in first..table_end {
            let id = I::from_index(index);
            let start = self.spans.span(id).start;
            if start > time {
                self.next = Some(NextRow { index, start });
                return;
            }
            self.enter(id);
        }
        self.next = Some(NextRow {
            index: table_end,
            start: i64::MAX,
        });
    }

    /// Jumps to `time`, entering the rows that are open then. Returns the index of the first row
    /// that starts later.
    fn begin_at(&mut self, time: i64) -> usize {
        let spans = self.spans;
        let (_, later) = spans.ids.partition(|id| spans.span(id).start <= time);
        for id in spans.rows_leading_to(later.start, time) {
            self.enter(id);
        }
        later.start
    }

    fn enter(&mut self, id: I) {
        let row = self.spans.table.get(id);
        let span = row.span();
        let stack = self.open.stack_at(row.thread(), span.start);
        stack.push(OpenSpan { id, end: span.end });
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::trace::{FrameId, NameId};
    use proptest::prelude::*;
    use std::cmp::Reverse;

    #[test]
    fn a_span_that_overlaps_by_a_rounding_error_is_no_child() {
        let earlier_end = 10_000;
        let mostly_after = Span {
            start: 9_500,
            end: 20_000,
        };
        let mostly_inside = Span {
            start: 5_000,
            end: 10_500,
        };
        assert!(comes_after(mostly_after, earlier_end));
        assert!(!comes_after(mostly_inside, earlier_end));
    }

    /// Frames from a list of moves. A move chooses one of two threads, and whether that thread
    /// calls a function or returns from one.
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
