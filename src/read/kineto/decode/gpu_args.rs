//! What events on a GPU's rows say about streams, launch geometry and waits.

use crate::read::kineto::json::tape::{Text, Value};
use crate::trace::{Label, Span, ThreadId, Wait, WaitKind};

pub(crate) fn device(value: Value) -> Option<i32> {
    value.integer()?.try_into().ok()
}

pub(crate) fn count(value: Value) -> Option<u32> {
    value.unsigned()?.try_into().ok()
}

/// A grid's or block's x, y and z.
pub(crate) fn extent(value: Value) -> Option<[u32; 3]> {
    let mut axes = value.items().map(count);
    Some([
        axes.next()??,
        axes.next().unwrap_or(Some(1))?,
        axes.next().unwrap_or(Some(1))?,
    ])
}

/// A stream or a correlation. The profiler writes -1, signed or not, for none.
pub(crate) fn id(text: Text, key: &str, value: Value) -> Option<Label> {
    let none = [Label::number(-1), Label::number(u32::MAX.into())];
    text.label(key, value).filter(|label| !none.contains(label))
}

fn wait_kind(name: &str) -> WaitKind {
    match name {
        "Context Sync" => WaitKind::HostForDevice,
        "Stream Sync" => WaitKind::HostForStream,
        "Event Sync" => WaitKind::HostForEvent,
        "Stream Wait Event" => WaitKind::StreamForEvent,
        _ => WaitKind::Unknown,
    }
}

pub(crate) fn wait(
    name: &str,
    span: Span,
    row_device: i32,
    thread: ThreadId,
    args: Value,
    text: Text,
) -> Wait {
    let mut wait = Wait {
        span,
        kind: wait_kind(name),
        correlation: None,
        device: row_device,
        thread,
        stream: None,
        event_stream: None,
        event_correlation: None,
    };
    for (key, value) in args.members() {
        match key {
            "cuda_sync_kind" => wait.kind = value.text().map_or(wait.kind, wait_kind),
            "correlation" => wait.correlation = text.label(key, value),
            "device" => wait.device = device(value).unwrap_or(wait.device),
            "stream" => wait.stream = id(text, key, value),
            "wait_on_stream" => wait.event_stream = id(text, key, value),
            "wait_on_cuda_event_record_corr_id" => wait.event_correlation = id(text, key, value),
            _ => {}
        }
    }
    wait
}
