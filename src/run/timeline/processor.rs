//! A processor is one GPU of a trace or, in a trace without GPU events, the CPU. It holds the
//! device's peaks, and when the device was busy with what. Times are in nanoseconds.

use crate::device::Device;
use crate::link::StepId;
use crate::trace::{Ids, Intervals, Span, ids};
use std::sync::Arc;

ids!(ProcessorId);

/// A last-level cache is a few times as fast as memory, and is taken to be at most this many times.
const MAX_CACHE_SPEEDUP: f64 = 4.0;

/// One GPU, or the CPU, and its timeline.
#[derive(Clone)]
pub(crate) struct Processor {
    /// The GPU's number, or `None` for the CPU.
    pub gpu: Option<i32>,
    /// The device and its peaks, or a message that says why they are not known.
    pub device: Result<Device, String>,
    /// What really ran the work, in words, if the user chose a `device` that is at odds with it.
    pub other_real_device: Option<String>,
    /// The steps that have work here, in order. A step runs from the end of the previous one until
    /// its work has ended both here and on the host. The first runs from the first marker.
    pub steps: Vec<(StepId, Span)>,
    /// The time that counts as neither busy nor idle.
    pub unrecorded_time: UnrecordedTime,
    /// The time that the processor's work and steps cover. It is `None` if none of its work was
    /// recorded or selected.
    pub window: Option<Span>,
    /// The positions of its work in [`crate::run::Ledger::work_in_time`].
    pub work: Ids<u32>,
    /// When work other than collectives and transfers ran.
    pub compute: Arc<Intervals>,
    /// When work other than transfers ran.
    pub compute_or_communication: Arc<Intervals>,
    /// When any work ran.
    pub busy: Arc<Intervals>,
}

/// Time in which a GPU shows none of the run's work, and yet was not idle. No field overlaps
/// the processor's busy time.
#[derive(Clone, Default)]
pub(crate) struct UnrecordedTime {
    /// Work was queued, or the host was blocked on the GPU, and nothing in the trace says why.
    pub unrecorded: Arc<Intervals>,
    /// What spans leave out: the unrecorded time, and the time in which the GPU only ran work that
    /// was launched before the recording.
    pub left_out: Arc<Intervals>,
    /// Gaps like those of `unrecorded` that come again and again. The GPU was stalled, most likely
    /// by another process. This time stays in the span, and counts as idle.
    pub stalled: Arc<Intervals>,
}

impl Processor {
    /// The length of `window` as a span counts it, in nanoseconds: without unrecorded time, and
    /// without the time of work from before the recording.
    pub fn span_of(&self, window: Span) -> i64 {
        window.length() - self.unrecorded_time.left_out.within(window)
    }

    /// A processor whose timeline has not been measured yet.
    pub(crate) fn new(gpu: Option<i32>, device: Result<Device, String>) -> Self {
        Self {
            gpu,
            device,
            other_real_device: None,
            steps: Vec::new(),
            unrecorded_time: UnrecordedTime::default(),
            window: None,
            work: Ids::default(),
            compute: Arc::default(),
            compute_or_communication: Arc::default(),
            busy: Arc::default(),
        }
    }

    /// Gives selected steps the timeline that they have in the `whole` run.
    ///
    /// Their own work alone would give other figures: a step's first copies may start while the
    /// step before still computes, and the next step's work may fill its gaps.
    pub(crate) fn measure_as_part_of(&mut self, whole: &Self) {
        if self.window.is_none() {
            return;
        }
        let step_spans = self.steps.iter().map(|&(_, span)| span);
        if let Some(all_steps) = step_spans.reduce(Span::hull) {
            self.window = Some(all_steps);
        }
        self.compute = Arc::clone(&whole.compute);
        self.compute_or_communication = Arc::clone(&whole.compute_or_communication);
        self.busy = Arc::clone(&whole.busy);
    }

    /// Whether the device could have moved `bytes` in `time`, from its memory or from its cache. An
    /// unknown device could.
    ///
    /// An operator that was given more than it could move, such as a whole KV cache, read only a
    /// part of its inputs.
    pub(crate) fn could_move(&self, bytes: u64, time: i64) -> bool {
        let Ok(device) = &self.device else {
            return true;
        };
        // One GB/s is one byte per nanosecond.
        let from_memory = device.memory_gb_s * time as f64;
        let cache_size = device.cache_bytes.unwrap_or(0) as f64;
        let from_cache = cache_size.min(MAX_CACHE_SPEEDUP * from_memory);
        bytes as f64 <= from_memory.max(from_cache)
    }

    /// How long the processor was idle in the parts of `during` that lie inside `window`. Time that
    /// spans leave out is not idle.
    pub fn idle_in(&self, during: &Intervals, window: Span) -> i64 {
        during
            .parts_in(window)
            .map(|part| {
                part.length() - self.busy.within(part) - self.unrecorded_time.left_out.within(part)
            })
            .sum()
    }
}
