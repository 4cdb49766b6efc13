//! Reads allocations from the `[memory]` events that `profile_memory=True` records.
//!
//! Each event allocates or releases some bytes at an address. A release ends the latest allocation
//! with its address and size. A release that matches none frees a tensor from before the recording:
//!
//! ```text
//! time   event           allocation
//! 10     +512 at 0xA0    512 bytes, from 10 to 30
//! 20     -256 at 0xB0    256 bytes, from before the recording to 20
//! 30     -512 at 0xA0
//! 40     +128 at 0xA0    128 bytes, from 40 on
//! ```

use super::allocations::{Allocation, BEFORE_RECORDING, NEVER};
use crate::link::Spans;
use crate::run::View;
use crate::trace::{Label, MemoryEvent, OpId, Span};
use rustc_hash::FxHashMap;

/// What one device's memory events say.
pub(super) struct RecordedMemory {
    pub allocations: Vec<Allocation>,
    /// `None` if the events do not carry the allocator's own total.
    pub allocator_peak: Option<AllocatorPeak>,
}

/// The highest total that the allocator reported, and the operator that first reached it.
#[derive(Clone, Copy)]
pub(super) struct AllocatorPeak {
    pub bytes: u64,
    pub op: Option<OpId>,
}

/// Memory events number the GPUs from 0, and the host as -1.
pub(super) fn is_gpu(device: i32) -> bool {
    device >= 0
}

/// The device whose memory is reported: a GPU if the run uses one, and otherwise the host. Returns
/// `None` if the trace has no memory events for that kind of device.
pub(super) fn recorded_device(view: &View) -> Option<i32> {
    let events = &view.trace.events.memory;
    let uses_gpu = view.on_gpu() || events.any(|event| is_gpu(event.device));
    let busiest_gpu = view.processor(view.main_processor()).gpu;
    let mut first_device = None;
    for event in events.iter() {
        if is_gpu(event.device) != uses_gpu {
            continue;
        }
        if Some(event.device) == busiest_gpu {
            return busiest_gpu;
        }
        first_device.get_or_insert(event.device);
    }
    // The busiest GPU's number may be missing: AMD gives one GPU different numbers in its kernels
    // and in its allocations.
    first_device
}

/// The device's memory events in the chosen steps.
pub(super) fn events_on(view: &View, device: i32) -> impl Iterator<Item = MemoryEvent> {
    let events = view.trace.events.memory.iter();
    events.filter(move |event| event.device == device && view.is_selected_on_host(event.time))
}

/// The peak in bytes by the allocator's own totals, without the work of matching allocations.
pub(crate) fn recorded_peak(view: &View) -> Option<u64> {
    events_on(view, recorded_device(view)?)
        .filter_map(|event| event.total_allocated)
        .max()
        .map(u64::from)
}

/// Matches the device's allocations with their releases.
pub(super) fn recorded_memory(view: &View, device: i32) -> RecordedMemory {
    let operators = Spans::new(&view.trace.events.ops, view.trace.events.operators);
    let mut cursor = operators.cursor();
    let mut matcher = Matcher::default();
    let mut allocator_peak: Option<AllocatorPeak> = None;
    for event in events_on(view, device) {
        let op = cursor.innermost(event.thread, Span::at(event.time));
        if event.bytes > 0 {
            matcher.allocate(&event, op);
        } else {
            matcher.release(&event);
        }
        if let Some(total) = event.total_allocated
            && allocator_peak.is_none_or(|peak| total.get() > peak.bytes)
        {
            let bytes = total.get();
            allocator_peak = Some(AllocatorPeak { bytes, op });
        }
    }
    RecordedMemory {
        allocations: matcher.allocations,
        allocator_peak,
    }
}

/// Turns events, given in order of time, into allocations.
#[derive(Default)]
struct Matcher {
    allocations: Vec<Allocation>,
    /// The indices of the allocations that are not yet released, by address and size. Old traces
    /// give no address, so one key can have many, and a release then frees the latest.
    alive: FxHashMap<(Option<Label>, i64), Vec<usize>>,
}

impl Matcher {
    fn allocate(&mut self, event: &MemoryEvent, op: Option<OpId>) {
        let alive = self.alive.entry((event.address, event.bytes)).or_default();
        alive.push(self.allocations.len());
        self.allocations.push(Allocation {
            bytes: event.bytes,
            made: event.time,
            freed: NEVER,
            op,
        });
    }

    fn release(&mut self, event: &MemoryEvent) {
        let bytes = -event.bytes;
        match self.take_latest_alive(event.address, bytes) {
            Some(index) => self.allocations[index].freed = event.time,
            None => self.allocations.push(Allocation {
                bytes,
                made: BEFORE_RECORDING,
                freed: event.time,
                op: None,
            }),
        }
    }

    fn take_latest_alive(&mut self, address: Option<Label>, bytes: i64) -> Option<usize> {
        let key = (address, bytes);
        let alive = self.alive.get_mut(&key)?;
        let latest = alive.pop();
        // Without this, the map would grow with every address that was ever used.
        if alive.is_empty() {
            self.alive.remove(&key);
        }
        latest
    }
}
