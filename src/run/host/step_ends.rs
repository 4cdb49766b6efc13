//! When the host's work of each step ended.
//!
//! A step can go on long after its last kernel, as when its optimizer runs on the CPU. A marked step
//! lasts on the host until its marker ends. The last marker is the exception: it stays open while
//! the profiler stops, which can take seconds. So the last step ends with its last event, and so
//! does a step that has no marker. Waiting for the GPU is no work of the host.

use super::profiler::control_frames;
use super::threads::HostThreads;
use crate::link::{Links, StepId};
use crate::names::Tag;
use crate::run::View;
use crate::trace::{Id, IdVec, Ids, Intervals, NameId, Span, ThreadId, Trace};

/// Only this many of a step's last events in each table are looked at. The event that ends last is
/// among them, or encloses them and ends hardly later.
const MAX_LAST_EVENTS: usize = 256;

/// For each step, when the host's work in it ended, or `None` if it has no events.
pub(crate) fn ends_of_steps(trace: &Trace, links: &Links) -> IdVec<StepId, Option<i64>> {
    let finder = EndFinder {
        trace,
        threads: HostThreads::new(trace),
        is_sync: Tag::SyncCall.among(trace),
        profiler: Intervals::union(control_frames(trace)),
    };
    let steps = &links.steps;
    let mut ends = IdVec::default();
    for (id, step) in steps.all.entries() {
        let is_last = id.index() + 1 == steps.all.len();
        if steps.is_profilers(id) && !is_last {
            ends.push(Some(step.span.end));
        } else {
            ends.push(finder.last_work_in(step.span));
        }
    }
    ends
}

struct EndFinder<'a> {
    trace: &'a Trace,
    threads: HostThreads,
    is_sync: IdVec<NameId, bool>,
    /// When the profiler started, stepped or stopped.
    profiler: Intervals,
}

impl EndFinder<'_> {
    /// The end of the last operator, API call, frame or range in the step.
    fn last_work_in(&self, step: Span) -> Option<i64> {
        let events = &self.trace.events;
        let ends = [
            self.last_end(events.operators, step, |id| {
                let op = events.ops.get(id);
                (op.span, Some(op.thread))
            }),
            self.last_end(events.launches.ids(), step, |id| {
                let call = events.launches.get(id);
                (call.span, (!self.is_sync[call.name]).then_some(call.thread))
            }),
            self.last_end(events.frames.ids(), step, |id| {
                let frame = events.frames.get(id);
                (frame.span, Some(frame.thread))
            }),
        ];
        let last_end = ends.into_iter().flatten().max();
        let end_of_range = self.last_end(events.annotations, step, |id| {
            let range = events.ops.get(id);
            // A range around other events that ends with the marker was only ended by the profiler.
            let was_left_open = range.span.end == step.end && Some(range.span.start) < last_end;
            let name = self.trace.name(range.name);
            let is_marker = Tag::StepMarker.fits(name) || Tag::EngineIteration.fits(name);
            let is_work = !was_left_open && !is_marker;
            (range.span, is_work.then_some(range.thread))
        });
        last_end.max(end_of_range)
    }

    /// The last end among a table's rows in the step. `row` gives no thread for a row that is no
    /// work.
    fn last_end<I: Id>(
        &self,
        ids: Ids<I>,
        step: Span,
        row: impl Fn(I) -> (Span, Option<ThreadId>),
    ) -> Option<i64> {
        let (begun, _) = ids.partition(|id| row(id).0.start <= step.end);
        let in_step = begun
            .iter()
            .rev()
            .map(row)
            .take_while(|(span, _)| span.start >= step.start);
        in_step
            .filter(|&(span, thread)| {
                // A frame that reaches into the profiler's stop was only ended by it.
                let last_moment = span.end.saturating_sub(1).max(span.start);
                thread.is_some_and(|thread| self.threads.drives(thread))
                    && span.end <= step.end
                    && !self.profiler.has(last_moment)
            })
            .take(MAX_LAST_EVENTS)
            .map(|(span, _)| span.end)
            .max()
    }
}

impl View {
    /// The host's time in the selected steps or, without a selection, in the whole run.
    pub fn host_window(&self) -> Span {
        if let Some(part) = self.part() {
            return part.surroundings.host_window();
        }
        let processor = self.processor(self.main_processor());
        let on_device = processor.window.unwrap_or_default();
        let (Some(&(first, _)), Some(&(last, _))) =
            (processor.steps.first(), processor.steps.last())
        else {
            return on_device;
        };
        // The host runs ahead of the GPU, so its time in a step begins and ends earlier.
        let first_start = self.links.steps.all[first]
            .span
            .start
            .max(self.first_host_event());
        let start = first_start.min(on_device.start);
        if self.selection.steps.is_none() {
            return Span {
                start,
                end: on_device.end,
            };
        }
        let end = self.ledger.host_ends[last].unwrap_or(on_device.end);
        Span {
            start,
            end: end.max(start),
        }
    }

    /// When the first operator, range or API call began, or `i64::MAX` without any.
    pub fn first_host_event(&self) -> i64 {
        let events = &self.trace.events;
        let first_ops = [events.operators, events.annotations].map(|ids| ids.iter().next());
        let op_starts = first_ops
            .into_iter()
            .flatten()
            .map(|id| events.ops.get(id).span.start);
        let first_call = events.launches.iter().next().map(|call| call.span.start);
        op_starts.chain(first_call).fold(i64::MAX, i64::min)
    }
}
