//! The host's time, as one chain. Python runs one thread at a time, and the main thread waits while autograd's works.

use super::{Activity, Ended, Nodes};
use crate::names::Tag;
use crate::run::{Processor, View};
use crate::trace::{Intervals, Span, WorkId};

pub(super) struct Host<'a> {
    view: &'a View,
    left_out: &'a Intervals,
    window: Span,
    pub loading: &'a Intervals,
    allocating: Intervals,
    pub last: Ended,
    /// When that ended, in the trace's own time.
    pub now: i64,
}

impl<'a> Host<'a> {
    pub fn new(nodes: &mut Nodes, view: &'a View, processor: &'a Processor, window: Span) -> Self {
        Self {
            view,
            left_out: &processor.holes.left_out,
            window,
            loading: &view.phases.data,
            allocating: view
                .trace
                .time_in_calls(&Tag::DriverAllocation.among(&view.trace), 0),
            last: nodes.add(Activity::Junction, None, 0, 0, []),
            now: window.start,
        }
    }

    pub fn clock(&self, time: i64) -> i64 {
        clock(self.left_out, self.window, time)
    }

    /// The host works until `time`, towards launching `work`.
    pub fn work_until(&mut self, nodes: &mut Nodes, time: i64, work: Option<WorkId>) {
        let span = Span {
            start: self.now,
            end: time.max(self.now),
        };
        let stalls = &self.view.stalls;
        let end = self.clock(span.end);
        let parts = [
            (Activity::ColdStart, stalls.cold.within(span)),
            (Activity::Profiler, stalls.profiler.within(span)),
            (Activity::DataLoading, self.loading.within(span)),
            (Activity::Allocation, self.allocating.within(span)),
            (Activity::Host, i64::MAX),
        ];
        for (activity, time) in parts {
            if let own @ 1.. = time.min(end - self.last.time) {
                self.last = nodes.add(activity, work, self.last.time, own, [(self.last, 0)]);
            }
        }
        self.now = span.end;
    }

    /// The host is in `call` until all of `awaited` have ended. What remains of the call is its own time.
    pub fn wait(&mut self, nodes: &mut Nodes, call: Span, awaited: &[Ended]) {
        self.work_until(nodes, call.start, None);
        let returned = self.now.max(call.end);
        let end = self.clock(returned);
        let resumed = awaited
            .iter()
            .map(|ended| ended.time)
            .fold(self.last.time, i64::max)
            .min(end);
        // A first cudaFree waits for the device too, and then sets a library up.
        let rest = Span {
            start: returned - (end - resumed),
            end: returned,
        };
        let stalled = self.view.stalls.cold.within(rest) + self.view.stalls.profiler.within(rest);
        let sources = [self.last]
            .into_iter()
            .chain(awaited.iter().copied())
            .map(|source| (source, 0));
        (self.last, self.now) = (
            nodes.add(
                Activity::Sync,
                None,
                resumed,
                rest.length() - stalled,
                sources,
            ),
            rest.start,
        );
        self.work_until(nodes, returned, None);
    }
}

/// Since the start of the run, without the time that spans leave out.
pub(super) fn clock(left_out: &Intervals, window: Span, time: i64) -> i64 {
    let elapsed = Span {
        end: time.max(window.start),
        ..window
    };
    elapsed.length() - left_out.within(elapsed)
}
