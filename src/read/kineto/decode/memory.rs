//! Decodes the `[memory]` events of `profile_memory=True`, one for each allocation and each free.

use super::Decoder;
use super::event::Event;
use crate::read::kineto::json::Value;
use crate::trace::MemoryEvent;
use std::num::NonZeroU64;

/// No one allocation is this large, and sums of smaller ones cannot overflow in practice.
const MAX_ALLOCATION_BYTES: i128 = 1 << 42;

/// PyTorch's `Device Type` for the CPU.
const CPU_DEVICE_TYPE: i128 = 0;
/// The [`MemoryEvent::device`] of host memory.
const HOST_DEVICE: i32 = -1;

impl Decoder<'_> {
    pub(super) fn memory_event(&mut self, event: &Event, time: i64) -> MemoryEvent {
        let mut memory = MemoryEvent {
            time,
            bytes: 0,
            address: None,
            total_allocated: None,
            total_reserved: None,
            thread: self.thread(event),
            device: 0,
        };
        let mut is_on_host = false;
        for (key, value) in event.args.members() {
            match key {
                "Bytes" => memory.bytes = allocation_bytes(value),
                "Addr" => memory.address = event.text.label(key, value),
                "Total Allocated" => memory.total_allocated = total_bytes(value),
                "Total Reserved" => memory.total_reserved = total_bytes(value),
                "Device Type" => is_on_host = value.integer() == Some(CPU_DEVICE_TYPE),
                "Device Id" => memory.device = value.unsigned().unwrap_or(0) as i32,
                _ => {}
            }
        }
        if is_on_host {
            memory.device = HOST_DEVICE;
        }
        memory
    }
}

/// The size of an allocation, which is negative for a free. A size that cannot be real counts as 0.
fn allocation_bytes(value: Value) -> i64 {
    match value.integer() {
        Some(bytes) if (-MAX_ALLOCATION_BYTES..MAX_ALLOCATION_BYTES).contains(&bytes) => {
            bytes as i64
        }
        _ => 0,
    }
}

fn total_bytes(value: Value) -> Option<NonZeroU64> {
    NonZeroU64::new(value.unsigned()?)
}
