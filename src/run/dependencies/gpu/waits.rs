//! Turns ordering calls into waits: of one stream for another, or of the host for the GPU.
//!
//! The profiler's record of a call, if there is one, says what the call waited for. Otherwise the
//! call's name suggests it, and timing adds the work that ended just before the call returned. For
//! example, an unrecorded `cudaStreamSynchronize` runs from 100 to 900 µs. It is taken to wait for
//! the current stream's last work, and also for a copy on another stream that ends at 890 µs.

use super::Builder;
use super::calls::CallKind;
use super::streams::CLOCK_TOLERANCE_NS;
use crate::run::dependencies::nodes::NodeEnd;
use crate::trace::{Launch, Span, Wait, WaitKind};

/// A blocked call returns within this time of the end of the work that it waits for.
const MAX_WAKE_UP_NS: i64 = 200_000;

impl Builder<'_> {
    /// Handles a call that launches nothing, and yet decides what follows what.
    pub(super) fn add_ordering_call(&mut self, call: Launch) {
        match self.call_kinds[call.name] {
            CallKind::RecordsEvent => self.recorded_waits.note_event(call),
            CallKind::MakesStreamWait => self.add_stream_wait(call),
            _ => self.add_host_wait(call),
        }
    }

    /// Handles a call that makes a stream wait for a CUDA event.
    fn add_stream_wait(&mut self, call: Launch) {
        let record = self.recorded_waits.of_call(call);
        let Some(wait) = record.filter(|wait| wait.event_correlation.is_some()) else {
            // The next launches may show which stream waits, and for what.
            self.streams.unexplained_waits += 1;
            return;
        };
        let waiting = self.recorded_waits.stream_of(wait);
        if wait.event_stream.is_some() {
            if let Some(awaited) = self.recorded_waits.work_before_event(wait, &self.streams) {
                self.streams.make_wait(waiting, awaited);
            }
        } else if let Some(recorded_at) = self.recorded_waits.time_of_event(wait) {
            let candidates = self.streams.work_before_event(recorded_at, Some(waiting));
            self.streams.make_wait_for_one_of(waiting, candidates);
        }
    }

    /// Handles a call that may block the host until some GPU work has ended.
    fn add_host_wait(&mut self, call: Launch) {
        let another_thread_went_on = self.main_threads.next_launch(call.span.start) < call.span.end;
        // The driver's call inside the runtime's call is one that the chain has already passed.
        let is_already_passed = call.span.end <= self.host.now;
        if another_thread_went_on || is_already_passed {
            return;
        }
        let awaited = self.work_awaited_by_host(call);
        if awaited.is_empty() {
            return;
        }
        self.host.work_until(self.nodes, call.span.start, None);
        self.host_before_wait = self.host.last;
        self.host.wait(self.nodes, call.span, &awaited);
    }

    /// The GPU work that had to end before the blocking `call` could return.
    fn work_awaited_by_host(&mut self, call: Launch) -> Vec<NodeEnd> {
        let record = self.recorded_waits.of_call(call);
        let deadline = self.host.clock.at(call.span.end) + CLOCK_TOLERANCE_NS;
        let mut awaited: Vec<NodeEnd> = match record {
            Some(wait) if wait.kind == WaitKind::HostForStream => {
                Vec::from_iter(self.streams.last_of(self.recorded_waits.stream_of(wait)))
            }
            Some(wait) if wait.kind == WaitKind::HostForEvent => {
                Vec::from_iter(self.work_before_awaited_event(wait, deadline))
            }
            _ => match self.call_kinds[call.name] {
                CallKind::Polls => Vec::new(),
                CallKind::WaitsForDevice => self.streams.take_unsynced(deadline),
                _ => Vec::from_iter(self.streams.last_of_current()),
            },
        };
        // The call cannot have waited for work that was still running when it returned.
        awaited.retain(|work| work.time <= deadline);

        let is_guess = record
            .is_none_or(|wait| wait.kind == WaitKind::HostForEvent && wait.event_stream.is_none());
        let is_explained_by_record = !is_guess && !awaited.is_empty();
        if !is_explained_by_record && let Some(work) = self.work_that_unblocked(call.span) {
            awaited.push(work);
        }
        awaited
    }

    /// The work that an event stands for, if the host's wait for it had returned by `deadline`.
    fn work_before_awaited_event(&self, wait: Wait, deadline: i64) -> Option<NodeEnd> {
        if wait.event_stream.is_some() {
            return self.recorded_waits.work_before_event(wait, &self.streams);
        }
        let recorded_at = self.recorded_waits.time_of_event(wait)?;
        let candidates = self.streams.work_before_event(recorded_at, None);
        let mut ends = candidates.into_iter().map(|work| work.end);
        ends.find(|end| end.time <= deadline)
    }

    /// The work whose end let a blocked call return, judged by timing alone: the last work to end
    /// during the call, if the call returned soon afterwards.
    pub(super) fn work_that_unblocked(&self, call: Span) -> Option<NodeEnd> {
        let start = self.host.clock.at(call.start);
        let end = self.host.clock.at(call.end);
        self.streams
            .last_ended_by(end)
            .filter(|work| work.time > start && end - work.time < MAX_WAKE_UP_NS)
    }
}
