//! Looks up what the profiler recorded about synchronising calls.
//!
//! With `enable_cuda_sync_events`, a trace has a `cuda_sync` record for each call that waits. The
//! record names the stream or the CUDA event that the call waits for. Without such records, every
//! lookup here finds nothing, and the waits are inferred instead.

use super::streams::{StreamKey, Streams};
use crate::run::View;
use crate::run::dependencies::nodes::NodeEnd;
use crate::trace::{Label, Launch, Lookup, Wait};
use rustc_hash::FxHashMap;

pub(super) struct RecordedWaits<'a> {
    view: &'a View,
    /// The index of each of the trace's waits, by the correlation of the call that waits.
    by_correlation: Lookup<Label, u32>,
    /// When each CUDA event so far was recorded, by the correlation of the call that recorded it.
    event_times: FxHashMap<Label, i64>,
}

impl<'a> RecordedWaits<'a> {
    pub fn new(view: &'a View) -> Self {
        let waits = &view.trace.events.waits;
        let entries = waits
            .ids()
            .select(|id| Some((waits.get(id).correlation?, id)));
        Self {
            view,
            by_correlation: Lookup::new(entries),
            event_times: FxHashMap::default(),
        }
    }

    /// Remembers when `call` recorded its CUDA event, for the waits that name the event later.
    pub fn note_event(&mut self, call: Launch) {
        if self.view.trace.events.waits.is_empty() {
            return;
        }
        if let Some(correlation) = call.correlation {
            self.event_times.insert(correlation, call.span.start);
        }
    }

    /// Whether the trace records waits, and a CUDA event that they could name has been noted.
    pub fn knows_any_event(&self) -> bool {
        !self.event_times.is_empty()
    }

    /// The profiler's record of what `call` waits for.
    pub fn of_call(&self, call: Launch) -> Option<Wait> {
        let index = self.by_correlation.first(call.correlation?)?;
        Some(self.view.trace.events.waits.get(index))
    }

    /// The stream that waits or, if the host waits, the stream that it waits for.
    pub fn stream_of(&self, wait: Wait) -> StreamKey {
        self.stream_on(wait.device, wait.stream)
    }

    /// The work that the awaited CUDA event stands for: the last work that was launched into the
    /// event's stream before the event was recorded.
    pub fn work_before_event(&self, wait: Wait, streams: &Streams) -> Option<NodeEnd> {
        let stream = self.stream_on(wait.device, wait.event_stream);
        streams.last_launched_by(stream, self.time_of_event(wait)?)
    }

    /// When the awaited CUDA event was recorded, in the trace's time.
    pub fn time_of_event(&self, wait: Wait) -> Option<i64> {
        self.event_times.get(&wait.event_correlation?).copied()
    }

    /// A stream of the GPU with this number, or of the main GPU if the trace has no such GPU.
    fn stream_on(&self, gpu: i32, stream: Option<Label>) -> StreamKey {
        let mut processors = self.view.processors().entries();
        let processor = match processors.find(|(_, processor)| processor.gpu == Some(gpu)) {
            Some((id, _)) => id,
            None => self.view.main_processor(),
        };
        StreamKey { processor, stream }
    }
}
