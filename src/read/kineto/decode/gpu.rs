//! Decodes what the GPU's runtime reports: launches on the host, and the kernels, copies, memsets
//! and waits on a GPU's rows.
//!
//! On those rows, an event's process is the number of its GPU, and its thread is its stream. The
//! `args` usually say both again, and then they count.

use super::Decoder;
use super::event::Event;
use crate::names::directed_copy;
use crate::read::kineto::json::Value;
use crate::trace::{
    Comm, Geometry, GpuEvent, GpuKind, Label, Launch, NameId, Span, Wait, WaitKind,
};
use std::num::NonZeroU64;

impl Decoder<'_> {
    pub(super) fn launch(&mut self, event: &Event, span: Span) -> Launch {
        let mut launch = Launch {
            span,
            correlation: None,
            external: None,
            name: self.symbols.name(event.name),
            thread: self.thread(event),
            kernel: None,
        };
        for (key, value) in event.args.members() {
            match key {
                "External id" | "external id" => launch.external = event.nonzero_id(key, value),
                "correlation" | "correlationId" => {
                    launch.correlation = event.nonzero_id(key, value)
                }
                "rank" => self.note_rank(event, value.unsigned()),
                "kernel" => launch.kernel = value.text().map(|kernel| self.symbols.name(kernel)),
                _ => {}
            }
        }
        launch
    }

    pub(super) fn gpu_event(&mut self, kind: GpuKind, event: &Event, span: Span) -> GpuEvent {
        let mut geometry = Geometry::default();
        let mut original_stream = None;
        let mut is_annotated = false;
        let mut work = GpuEvent {
            span,
            correlation: None,
            external: None,
            bytes: None,
            name: self.symbols.name(event.name),
            comm: Comm::default(),
            graph_node: 0,
            mark: None,
            is_marked_backward: false,
            device: device_of_row(event),
            thread: self.thread(event),
            stream: event.label(event.tid),
            geometry: None,
            kind,
        };
        for (key, value) in event.args.members() {
            match key {
                "External id" | "external id" => work.external = event.nonzero_id(key, value),
                "correlation" | "correlationId" => work.correlation = event.nonzero_id(key, value),
                "rank" => self.note_rank(event, value.unsigned()),
                "copy kind" => work.name = self.name_of_copy(event, value).unwrap_or(work.name),
                "device" | "fromDevice" => work.device = device(value).unwrap_or(work.device),
                "stream" => work.stream = id_unless_minus_one(event, key, value).or(work.stream),
                "original_stream" => original_stream = id_unless_minus_one(event, key, value),
                "grid" => geometry.grid = extent(value),
                "block" => geometry.block = extent(value),
                "registers per thread" => geometry.registers_per_thread = count(value),
                "shared memory" => geometry.shared_memory_bytes = count(value),
                "bytes" => work.bytes = value.unsigned().and_then(NonZeroU64::new),
                "graph node id" => {
                    work.graph_node = value.unsigned().map_or(0, GpuEvent::graph_node_of_id);
                }
                "name" | "module_fqn" | "autograd_phase" | "annotation" => is_annotated = true,
                "Collective name" => work.comm = self.comm(event),
                _ => {}
            }
        }
        if is_annotated {
            let mark = self.graph_mark(event.args);
            work.mark = mark.name;
            work.is_marked_backward = mark.is_backward;
        }
        // PyTorch can draw a graph's kernels on made-up streams, and then names the real one too.
        work.stream = original_stream.or(work.stream);
        if geometry != Geometry::default() {
            work.geometry = Some(self.symbols.geometry(geometry));
        }
        work
    }

    /// A name that includes the direction, for a copy that has its direction only in its `args`.
    fn name_of_copy(&mut self, event: &Event, direction: Value) -> Option<NameId> {
        let memories = [
            event.args.text_of("src kind"),
            event.args.text_of("dst kind"),
        ];
        let name = directed_copy(event.name, direction.text()?, memories)?;
        Some(self.symbols.name(&name))
    }

    pub(super) fn wait(&mut self, event: &Event, span: Span) -> Wait {
        let mut wait = Wait {
            span,
            kind: wait_kind(event.name),
            correlation: None,
            device: device_of_row(event),
            thread: self.thread(event),
            stream: None,
            event_stream: None,
            event_correlation: None,
        };
        for (key, value) in event.args.members() {
            match key {
                "cuda_sync_kind" => wait.kind = value.text().map_or(wait.kind, wait_kind),
                "correlation" => wait.correlation = event.text.label(key, value),
                "device" => wait.device = device(value).unwrap_or(wait.device),
                "stream" => wait.stream = id_unless_minus_one(event, key, value),
                "wait_on_stream" => wait.event_stream = id_unless_minus_one(event, key, value),
                "wait_on_cuda_event_record_corr_id" => {
                    wait.event_correlation = id_unless_minus_one(event, key, value)
                }
                _ => {}
            }
        }
        wait
    }
}

/// What Kineto calls each kind of wait.
pub(crate) const WAIT_NAMES: [(&str, WaitKind); 4] = [
    ("Context Sync", WaitKind::HostForDevice),
    ("Stream Sync", WaitKind::HostForStream),
    ("Event Sync", WaitKind::HostForEvent),
    ("Stream Wait Event", WaitKind::StreamForEvent),
];

fn wait_kind(name: &str) -> WaitKind {
    let known = WAIT_NAMES.iter().find(|&&(known, _)| known == name);
    known.map_or(WaitKind::Unknown, |&(_, kind)| kind)
}

/// The number of the GPU on whose rows the event is drawn, or 0 if its process is no such number.
fn device_of_row(event: &Event) -> i32 {
    event.pid.and_then(|pid| device(pid.value)).unwrap_or(0)
}

fn device(value: Value) -> Option<i32> {
    value.integer()?.try_into().ok()
}

fn count(value: Value) -> Option<u32> {
    value.unsigned()?.try_into().ok()
}

/// The x, y and z of a grid or a block. A missing y or z is 1.
fn extent(value: Value) -> Option<[u32; 3]> {
    let mut axes = value.items();
    let x = count(axes.next()?)?;
    let y = axes.next().map_or(Some(1), count)?;
    let z = axes.next().map_or(Some(1), count)?;
    Some([x, y, z])
}

/// The id of a stream, or the correlation id of an event record. For none, the profiler writes -1,
/// either signed or as an unsigned number of 32 bits.
fn id_unless_minus_one(event: &Event, key: &str, value: Value) -> Option<Label> {
    let minus_one = [Label::number(-1), Label::number(u32::MAX.into())];
    let id = event.text.label(key, value);
    id.filter(|id| !minus_one.contains(id))
}
