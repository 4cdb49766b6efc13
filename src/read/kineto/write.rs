//! Writes a trace that came from another format as Kineto's JSON, which reads back as the same trace.
//!
//! It writes only what such a trace can hold: no Python frames, and no allocations.

use super::decode::WAIT_NAMES;
use super::rewrite::timestamp;
use crate::read::nvtx::NvtxName;
use crate::trace::{
    CommArgs, DeviceProperties, GpuEvent, GpuKind, Label, Lookup, Op, OpKind, Span, ThreadId,
    Trace, Wait,
};
use serde_json::{Value, json};
use std::io::{self, Write};

/// The member that says where a converted trace came from.
pub(super) const SOURCE_KEY: &str = "rooftrace_source";

pub(crate) fn write(trace: &Trace, out: &mut dyn Write) -> io::Result<()> {
    let mut head = metadata(trace).to_string();
    head.pop();
    // With this event first, every other can follow a comma.
    write!(
        out,
        "{head}, \"traceEvents\": [\n  {}",
        json!({"ph": "M", "name": "process_sort_index", "pid": 0, "tid": 0, "args": {"sort_index": 0}})
    )?;

    let events = &trace.events;
    let mut writer = EventWriter { trace, out };
    let producers = Lookup::new(events.producers.clone());
    for op in events.ops.iter() {
        writer.op(op, &producers)?;
    }
    for launch in events.launches.iter() {
        let args = json!({"correlation": number(launch.correlation)});
        writer.event(
            "cuda_runtime",
            trace.name(launch.name),
            launch.thread,
            launch.span,
            args,
        )?;
    }
    for event in events.gpu.iter() {
        writer.gpu_event(event)?;
    }
    for wait in events.waits.iter() {
        writer.wait(wait)?;
    }
    for overhead in events.overheads.iter() {
        writer.event(
            "overhead",
            trace.name(overhead.name),
            overhead.thread,
            overhead.span,
            json!({}),
        )?;
    }
    writer.flows()?;
    out.write_all(b"\n]}\n")
}

fn metadata(trace: &Trace) -> Value {
    let metadata = &trace.metadata;
    let mut groups = Vec::new();
    for group in &metadata.groups {
        let ranks = group
            .ranks
            .as_ref()
            .map(|ranks| Vec::from_iter(ranks.iter()));
        groups.push(json!({"pg_name": group.name, "pg_size": group.size, "ranks": ranks}));
    }
    json!({
        "schemaVersion": 1,
        "deviceProperties": Vec::from_iter(metadata.devices.iter().map(device)),
        "baseTimeNanoseconds": metadata.base_time_ns,
        "distributedInfo": {"rank": metadata.rank, "world_size": metadata.world_size, "pg_config": groups},
        SOURCE_KEY: {"profiler": "nsight", "is_other_program": metadata.is_other_program,
                     "assumed_dtypes": metadata.assumed_dtypes_of_export},
    })
}

fn device(device: &DeviceProperties) -> Value {
    json!({
        "id": device.id,
        "name": device.name,
        "totalGlobalMem": device.memory_bytes,
        "computeMajor": device.version.map(|(major, _)| major),
        "computeMinor": device.version.map(|(_, minor)| minor),
        "numSms": device.sm_count,
        "warpSize": device.warp_size,
        "maxThreadsPerMultiprocessor": device.sm_threads,
        "regsPerMultiprocessor": device.sm_registers,
        "sharedMemPerMultiprocessor": device.sm_shared_memory_bytes,
    })
}

fn number(label: Option<Label>) -> Option<i64> {
    label?.as_number()
}

struct EventWriter<'a> {
    trace: &'a Trace,
    out: &'a mut dyn Write,
}

impl EventWriter<'_> {
    fn event(
        &mut self,
        category: &str,
        name: &str,
        thread: ThreadId,
        span: Span,
        mut args: Value,
    ) -> io::Result<()> {
        if let Some(members) = args.as_object_mut() {
            members.retain(|_, value| !value.is_null());
        }
        write!(
            self.out,
            ",\n  {{\"ph\": \"X\", \"cat\": \"{category}\", \"name\": {}, {}, \"dur\": {}, \"args\": {args}}}",
            Value::from(name),
            self.place(thread, span.start),
            timestamp(span.length()),
        )
    }

    fn place(&self, thread: ThreadId, time: i64) -> String {
        let (process, thread) = self.trace.symbols.threads[thread];
        let [process, thread] = [process, thread].map(|label| label.as_number().unwrap_or(0));
        format!(
            "\"pid\": {process}, \"tid\": {thread}, \"ts\": {}",
            timestamp(time)
        )
    }

    /// An operator keeps its plain name for the viewer, and has its whole NVTX name among its args.
    fn op(&mut self, op: Op, producers: &Lookup<Label, Label>) -> io::Result<()> {
        let name = self.trace.name(op.name);
        if op.kind == OpKind::Annotation {
            return self.event("user_annotation", name, op.thread, op.span, json!({}));
        }
        let signature = &self.trace.symbols.signatures[op.signature];
        let producers = op.external.into_iter().flat_map(|id| producers.all(id));
        let mut args = json!({"NVTX name": NvtxName::spell(name, op, signature, producers)});
        if !signature.dtype_assumed
            && let Some(tensor) = signature.tensors().next()
        {
            let key = if signature.is_dtype_of_kernel {
                "Kernel dtype"
            } else {
                "Given dtype"
            };
            args[key] = json!(tensor.dtype.name());
        }
        self.event("cpu_op", name, op.thread, op.span, args)
    }

    fn gpu_event(&mut self, event: GpuEvent) -> io::Result<()> {
        let symbols = &self.trace.symbols;
        let geometry = event
            .geometry
            .map(|id| symbols.geometries[id])
            .unwrap_or_default();
        let mut args = json!({
            "device": event.device,
            "stream": number(event.stream),
            "correlation": number(event.correlation),
            "grid": geometry.grid,
            "block": geometry.block,
            "registers per thread": geometry.registers_per_thread,
            "shared memory": geometry.shared_memory_bytes,
            "bytes": event.bytes,
            "graph node id": event.graph_node_id(),
        });
        if let Some(id) = event.comm.args {
            let CommArgs {
                name,
                message_bytes,
                group_name,
                group_size,
                peer_in_group,
                ..
            } = &*symbols.comms[id];
            args["Collective name"] = json!(name);
            args["Message bytes"] = json!(message_bytes);
            args["Process Group Name"] = json!(group_name.as_deref());
            args["Group size"] = json!(group_size);
            args["Rank"] = json!(peer_in_group);
            args["Seq"] = json!(number(event.comm.sequence));
        }
        let category = match event.kind {
            GpuKind::Kernel => "kernel",
            GpuKind::Copy => "gpu_memcpy",
            GpuKind::Memset => "gpu_memset",
            GpuKind::Graph => "gpu_graph",
        };
        self.event(
            category,
            self.trace.name(event.name),
            event.thread,
            event.span,
            args,
        )
    }

    fn wait(&mut self, wait: Wait) -> io::Result<()> {
        let known = WAIT_NAMES.iter().find(|&&(_, kind)| kind == wait.kind);
        let name = known.map_or("Unknown Sync", |&(name, _)| name);
        let args = json!({
            "device": wait.device,
            "stream": number(wait.stream),
            "correlation": number(wait.correlation),
            "wait_on_stream": number(wait.event_stream),
            "wait_on_cuda_event_record_corr_id": number(wait.event_correlation),
        });
        self.event("cuda_sync", name, wait.thread, wait.span, args)
    }

    /// The arrows that a viewer draws from each launch to its first GPU event.
    fn flows(&mut self) -> io::Result<()> {
        let events = &self.trace.events;
        let work = Lookup::new(
            events
                .gpu
                .ids()
                .select(|id| Some((events.gpu.get(id).correlation?, id))),
        );
        for launch in events.launches.iter() {
            let Some(id) = launch
                .correlation
                .and_then(|correlation| work.first(correlation))
            else {
                continue;
            };
            let event = events.gpu.get(id);
            for (phase, thread, time) in [
                ("s", launch.thread, launch.span.start),
                ("f", event.thread, event.span.start),
            ] {
                write!(
                    self.out,
                    ",\n  {{\"ph\": \"{phase}\", \"cat\": \"ac2g\", \"name\": \"ac2g\", \"id\": {}, {}, \"bp\": \"e\"}}",
                    json!(number(launch.correlation)),
                    self.place(thread, time),
                )?;
            }
        }
        Ok(())
    }
}
