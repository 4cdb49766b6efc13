//! Cuts the host's time into slices that each have one cause and one place.
//!
//! The sweep goes through the frames, operators, ranges and API calls in order of time, and keeps
//! those that are open. Events that can change neither cause nor place are passed over: PyTorch's
//! own frames, and the operators inside an ATen operator. The account's special causes are then
//! laid over the result.

use super::open_events::{Doing, OpenCall, OpenFrame, OpenOnThread, OpenOperator, OpenRange};
use super::{HostCause, SPECIAL_CAUSES, cpu_compute};
use crate::link::{OnThread, Spans};
use crate::names::Tag;
use crate::parallel::{Merge, merged};
use crate::run::View;
use crate::trace::{
    Frame, FrameId, Id, IdVec, Ids, Intervals, Launch, LaunchId, NameId, Op, OpId, Packed, Span,
};
use std::sync::Arc;

/// One thread sweeps the time of this many rows of the longest table.
const ROWS_PER_PIECE: usize = if cfg!(test) { 4 } else { 16_384 };

/// A span of the host's time with one cause and one place.
#[derive(Clone, Copy)]
pub(crate) struct Slice {
    pub span: Span,
    pub doing: Doing,
    /// The index of the watched span in which the slice lies, if it lies in one.
    pub watched: Option<usize>,
}

/// What a name means for the sweep.
#[derive(Clone, Copy)]
struct NameFacts {
    is_user_frame: bool,
    is_module_frame: bool,
    is_compile_runtime: bool,
    is_aten: bool,
    is_loader: bool,
    is_step_marker: bool,
    launches_work: bool,
    /// The cause of the time inside an operator of this name.
    cause_as_operator: HostCause,
}

impl NameFacts {
    /// Programs that compile nothing still pass through some of the compiler's wrappers.
    fn of(name: &str, runs_compiled_code: bool) -> Self {
        let is_compile_runtime = runs_compiled_code && Tag::CompileRuntime.fits(name);
        let cause_as_operator = if Tag::BuiltInNode.fits(name) || Tag::AccumulateGrad.fits(name) {
            HostCause::Autograd
        } else if is_compile_runtime {
            HostCause::CompileRuntime
        } else if Tag::PythonOperator.fits(name) {
            HostCause::Python
        } else {
            HostCause::Dispatch
        };
        Self {
            is_user_frame: Tag::UserFrame.fits(name),
            is_module_frame: Tag::ModuleFrame.fits(name),
            is_compile_runtime,
            is_aten: Tag::Aten.fits(name),
            is_loader: Tag::DataLoading.fits(name),
            is_step_marker: Tag::StepMarker.fits(name),
            launches_work: Tag::WorkCall.fits(name),
            cause_as_operator,
        }
    }
}

/// Works out the slices of any part of a run.
pub(crate) struct HostSweep<'a> {
    view: &'a View,
    names: IdVec<NameId, NameFacts>,
    frames: Spans<'a, FrameId, Frame>,
    operators: Spans<'a, OpId, Op>,
    ranges: Spans<'a, OpId, Op>,
    calls: Spans<'a, LaunchId, Launch>,
    computing: Arc<Intervals>,
}

impl<'a> HostSweep<'a> {
    pub fn new(view: &'a View) -> Self {
        let trace = &view.trace;
        let events = &trace.events;
        let runs_compiled_code = Tag::CompiledCode.occurs_in(trace);
        Self {
            view,
            names: trace.by_name(|name| NameFacts::of(name, runs_compiled_code)),
            frames: Spans::new(&events.frames, events.frames.ids()),
            operators: Spans::new(&events.ops, events.operators),
            ranges: Spans::new(&events.ops, events.annotations),
            calls: Spans::new(&events.launches, events.launches.ids()),
            computing: cpu_compute::time_computing(view),
        }
    }

    /// Calls `add` for each selected slice of the `window`, on all threads. Slices are also cut at the edges
    /// of the `watched` spans, which must be in order and must not overlap.
    pub fn fold<Sum: Merge + Default + Send>(
        &self,
        window: Span,
        watched: &[Span],
        add: impl Fn(&mut Sum, Slice) + Sync,
    ) -> Sum {
        let pieces = self.pieces_of(window);
        let Some(part) = self.view.part() else {
            return self.fold_pieces(&pieces, watched, add);
        };
        self.fold_pieces(&pieces, watched, |sum, slice| {
            for span in part.host_time.parts_in(slice.span) {
                add(sum, Slice { span, ..slice });
            }
        })
    }

    /// Like [`fold`](Self::fold), but only for the slices inside the `watched` spans.
    pub fn fold_watched<Sum: Merge + Default + Send>(
        &self,
        watched: &[Span],
        add: impl Fn(&mut Sum, usize, Slice) + Sync,
    ) -> Sum {
        let (Some(first), Some(last)) = (watched.first(), watched.last()) else {
            return Sum::default();
        };
        let mut pieces = Vec::new();
        for piece in self.pieces_of(first.hull(*last)) {
            let inside = &watched[indices_meeting(watched, piece)];
            if let (Some(first), Some(last)) = (inside.first(), inside.last()) {
                pieces.push(first.hull(*last).clipped(piece));
            }
        }
        self.fold_pieces(&pieces, watched, |sum, slice| {
            if let Some(index) = slice.watched {
                add(sum, index, slice);
            }
        })
    }

    fn fold_pieces<Sum: Merge + Default + Send>(
        &self,
        pieces: &[Span],
        watched: &[Span],
        add: impl Fn(&mut Sum, Slice) + Sync,
    ) -> Sum {
        merged(pieces, &|piece: Span| {
            let mut sum = Sum::default();
            let mut overlay = Overlay::new(self, piece, watched);
            self.sweep(piece, |span, doing| {
                overlay.cut(span, doing, &mut |slice| add(&mut sum, slice))
            });
            sum
        })
    }

    /// Cuts a window into pieces with about equally many events.
    fn pieces_of(&self, window: Span) -> Vec<Span> {
        let events = &self.view.trace.events;
        let mut edges = vec![window.start, window.end];
        edges.extend(piece_starts(&events.frames, events.frames.ids()));
        edges.extend(piece_starts(&events.ops, events.operators));
        if events.operators.len() == 0 {
            edges.extend(piece_starts(&events.launches, events.launches.ids()));
        }
        edges.retain(|time| (window.start..=window.end).contains(time));
        edges.sort_unstable();
        edges.dedup();
        edges
            .windows(2)
            .map(|pair| Span {
                start: pair[0],
                end: pair[1],
            })
            .collect()
    }

    /// Calls `add` for each span of the piece in which the same events are open.
    fn sweep(&self, piece: Span, mut add: impl FnMut(Span, Doing)) {
        let thread_count = self.view.host.threads.count().max(1);
        let mut threads: Vec<OpenOnThread> =
            (0..thread_count).map(|_| OpenOnThread::default()).collect();
        let mut frames = self
            .frames
            .rows_meeting(piece)
            .filter(|&id| self.matters_as_frame(id))
            .peekable();
        let mut operators = self
            .operators
            .rows_meeting(piece)
            .filter(|&id| self.matters_as_operator(id))
            .peekable();
        let mut ranges = self.ranges.rows_meeting(piece).peekable();
        let mut calls = self
            .calls
            .rows_meeting(piece)
            .filter(|&id| self.matters_as_call(id))
            .peekable();

        let events = &self.view.trace.events;
        let mut next_starts = [i64::MIN; 4];
        let mut now = piece.start;
        while now < piece.end {
            if next_starts[0] <= now {
                next_starts[0] = enter_until(now, &events.frames, &mut frames, |id| {
                    self.enter_frame(id, &mut threads)
                });
            }
            if next_starts[1] <= now {
                next_starts[1] = enter_until(now, &events.ops, &mut operators, |id| {
                    self.enter_operator(id, &mut threads)
                });
            }
            if next_starts[2] <= now {
                next_starts[2] = enter_until(now, &events.ops, &mut ranges, |id| {
                    self.enter_range(id, &mut threads)
                });
            }
            if next_starts[3] <= now {
                next_starts[3] = enter_until(now, &events.launches, &mut calls, |id| {
                    self.enter_call(id, &mut threads)
                });
            }
            let mut next_change = next_starts.into_iter().fold(piece.end, i64::min);
            for thread in &mut threads {
                next_change = next_change.min(thread.close_until(now));
            }
            add(
                Span {
                    start: now,
                    end: next_change,
                },
                Doing::on(&threads),
            );
            now = next_change;
        }
    }

    #[inline]
    fn matters_as_frame(&self, id: FrameId) -> bool {
        let facts = self.names[self.view.trace.events.frames.get(id).name];
        facts.is_user_frame || facts.is_module_frame || facts.is_compile_runtime
    }

    #[inline]
    fn matters_as_operator(&self, id: OpId) -> bool {
        let is_aten = |op: OpId| self.names[self.view.trace.op(op).name].is_aten;
        !self.view.links.tree.parent(id).is_some_and(is_aten) || !is_aten(id)
    }

    /// A call that launches nothing is part of its operator's dispatch.
    #[inline]
    fn matters_as_call(&self, id: LaunchId) -> bool {
        self.names[self.view.trace.events.launches.get(id).name].launches_work
            || self.view.links.launches.get(id).op.is_none()
    }

    /// The open events on the thread of `event`, after those that ended before it have been removed.
    /// It is `None` for a side thread.
    #[inline]
    fn thread_of<'t>(
        &self,
        event: impl OnThread,
        threads: &'t mut [OpenOnThread],
    ) -> Option<&'t mut OpenOnThread> {
        let thread = &mut threads[self.view.host.threads.position(event.thread())?];
        thread.close_until(event.span().start);
        Some(thread)
    }

    fn enter_frame(&self, id: FrameId, threads: &mut [OpenOnThread]) {
        let frame = self.view.trace.events.frames.get(id);
        let Some(thread) = self.thread_of(frame, threads) else {
            return;
        };
        let facts = self.names[frame.name];
        let outer = thread.frames.top();
        let mut open = OpenFrame {
            id,
            cause: HostCause::Python,
            user_frame: outer.and_then(|outer| outer.user_frame),
            module: outer.and_then(|outer| outer.module),
            module_of_user_frame: outer.and_then(|outer| outer.module_of_user_frame),
        };
        if facts.is_user_frame {
            open.user_frame = Some(frame.name);
            open.module_of_user_frame = open.module;
        } else if facts.is_module_frame {
            open.module = Some(frame.name);
        } else {
            open.cause = HostCause::CompileRuntime;
        }
        thread.frames.push(frame.span, open);
    }

    fn enter_operator(&self, id: OpId, threads: &mut [OpenOnThread]) {
        let op = self.view.trace.op(id);
        let facts = self.names[op.name];
        // Old formats file these ranges among the operators.
        if facts.is_step_marker || facts.is_loader {
            return self.enter_range(id, threads);
        }
        let Some(thread) = self.thread_of(op, threads) else {
            return;
        };
        let open = OpenOperator {
            id,
            cause: facts.cause_as_operator,
            outermost: thread
                .operators
                .top()
                .map_or(op.name, |outer| outer.outermost),
        };
        thread.operators.push(op.span, open);
    }

    fn enter_range(&self, id: OpId, threads: &mut [OpenOnThread]) {
        let range = self.view.trace.op(id);
        let facts = self.names[range.name];
        if facts.is_step_marker {
            return;
        }
        let Some(thread) = self.thread_of(range, threads) else {
            return;
        };
        let outer_loader = thread.ranges.top().and_then(|outer| outer.loader);
        let open = OpenRange {
            name: range.name,
            loader: outer_loader.or(facts.is_loader.then_some(range.name)),
            runs_compiled_code: facts.is_compile_runtime,
        };
        thread.ranges.push(range.span, open);
    }

    fn enter_call(&self, id: LaunchId, threads: &mut [OpenOnThread]) {
        let call = self.view.trace.events.launches.get(id);
        let Some(thread) = self.thread_of(call, threads) else {
            return;
        };
        let cause = if self.names[call.name].launches_work {
            HostCause::Launch
        } else {
            HostCause::Dispatch
        };
        thread.calls.push(
            call.span,
            OpenCall {
                name: call.name,
                cause,
            },
        );
    }
}

/// Enters the rows that have begun by `now`, and returns when the next one begins.
#[inline]
fn enter_until<I: Id, T: OnThread>(
    now: i64,
    table: &Packed<I, T>,
    rows: &mut std::iter::Peekable<impl Iterator<Item = I>>,
    mut enter: impl FnMut(I),
) -> i64 {
    while let Some(&id) = rows.peek() {
        let start = table.get(id).span().start;
        if start > now {
            return start;
        }
        enter(id);
        rows.next();
    }
    i64::MAX
}

fn piece_starts<I: Id, T: OnThread>(
    table: &Packed<I, T>,
    ids: Ids<I>,
) -> impl Iterator<Item = i64> {
    let pieces = ids.split(ROWS_PER_PIECE).into_iter().skip(1);
    pieces.map(|piece| table.get(I::from_index(piece.start)).span().start)
}

/// The indices of those among some ordered `spans` that meet the window.
fn indices_meeting(spans: &[Span], window: Span) -> std::ops::Range<usize> {
    let first = spans.partition_point(|span| span.end <= window.start);
    let end = spans.partition_point(|span| span.start < window.end);
    first..end.max(first)
}

/// Ordered spans with a value each, which are asked about in order of time.
struct Track<T> {
    spans: Vec<(Span, T)>,
    next: usize,
}

impl<T: Copy> Track<T> {
    fn new(spans: impl IntoIterator<Item = (Span, T)>) -> Self {
        let mut spans = Vec::from_iter(spans);
        spans.sort_by_key(|&(span, _)| span);
        Self { spans, next: 0 }
    }

    /// The value at `time`, if a span covers it. `until` is lowered to when that changes.
    #[inline]
    fn at(&mut self, time: i64, until: &mut i64) -> Option<T> {
        while let Some(&(span, value)) = self.spans.get(self.next) {
            if span.start > time {
                *until = span.start.min(*until);
                return None;
            }
            if span.end > time {
                *until = span.end.min(*until);
                return Some(value);
            }
            self.next += 1;
        }
        None
    }
}

/// What the open events alone do not show, for one piece of time.
struct Overlay {
    special: Track<HostCause>,
    computing: Track<()>,
    other_threads: Track<()>,
    backward: Track<()>,
    is_other_program: bool,
    watched: Track<usize>,
}

impl Overlay {
    fn new(sweep: &HostSweep, piece: Span, watched: &[Span]) -> Self {
        let view = sweep.view;
        let track_of =
            |intervals: &Intervals| Track::new(intervals.parts_in(piece).map(|span| (span, ())));
        let special = SPECIAL_CAUSES.into_iter().flat_map(|cause| {
            view.host
                .time_in(cause)
                .parts_in(piece)
                .map(move |span| (span, cause))
        });
        Self {
            special: Track::new(special),
            computing: track_of(&sweep.computing),
            other_threads: track_of(&view.host.other_threads),
            backward: track_of(&view.phases.backward),
            is_other_program: view.trace.metadata.is_other_program,
            watched: Track::new(
                indices_meeting(watched, piece).map(|index| (watched[index], index)),
            ),
        }
    }

    /// Cuts a span in which the same events are open into slices, and gives each its final cause.
    #[inline]
    fn cut(&mut self, span: Span, doing: Doing, add: &mut impl FnMut(Slice)) {
        let mut start = span.start;
        while start < span.end {
            let mut end = span.end;
            let watched = self.watched.at(start, &mut end);
            let cause = self.cause_at(start, &mut end, &doing);
            add(Slice {
                span: Span { start, end },
                doing: Doing { cause, ..doing },
                watched,
            });
            start = end;
        }
    }

    #[inline]
    fn cause_at(&mut self, time: i64, until: &mut i64, doing: &Doing) -> HostCause {
        if let Some(cause) = self.special.at(time, until) {
            return cause;
        }
        if self.computing.at(time, until).is_some() {
            return HostCause::CpuCompute;
        }
        if doing.cause != HostCause::Python {
            return doing.cause;
        }
        if self.other_threads.at(time, until).is_some() {
            HostCause::OtherThread
        } else if doing.operator.is_none() && self.backward.at(time, until).is_some() {
            HostCause::Autograd
        } else if self.is_other_program {
            HostCause::OwnCode
        } else {
            HostCause::Python
        }
    }
}
