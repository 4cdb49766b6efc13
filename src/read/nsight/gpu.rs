//! Reads what ran on the GPUs: kernels, copies, memsets, and replays of graphs that are one row each.

use super::Reader;
use super::database::Value;
use crate::names::{Tag, kernel_facts};
use crate::read::problem::Problem;
use crate::trace::{Comm, Dtype, Geometry, GpuEvent, GpuKind, Label, NameId};
use rustc_hash::FxHashMap;

/// The values that every table of GPU events begins with.
type Place<'a> = [Value<'a>; 7];

/// What a kernel's name says, as far as reading needs it.
#[derive(Clone, Copy)]
struct KernelName {
    id: NameId,
    dtype: Option<Dtype>,
    is_from_nccl: bool,
    is_from_pytorch: bool,
}

impl Reader<'_> {
    pub(super) fn read_gpu_events(&mut self) -> Result<(), Problem> {
        self.read_kernels()?;
        self.read_other_events("CUPTI_ACTIVITY_KIND_MEMCPY", GpuKind::Copy)?;
        self.read_other_events("CUPTI_ACTIVITY_KIND_MEMSET", GpuKind::Memset)?;
        self.read_other_events("CUPTI_ACTIVITY_KIND_GRAPH_TRACE", GpuKind::Graph)
    }

    /// Reads a table of copies, memsets or graph replays. The columns that it lacks are null.
    fn read_other_events(&mut self, table: &'static str, kind: GpuKind) -> Result<(), Problem> {
        let columns = [
            "start",
            "end",
            "globalPid",
            "deviceId",
            "streamId",
            "correlationId",
            "graphNodeId",
            "bytes",
            "copyKind",
            "srcKind",
            "dstKind",
            "graphId",
        ];
        self.database.for_each_row(table, columns, |row| {
            let [place @ .., bytes, copy_kind, from, to, graph] = row;
            let name = match kind {
                GpuKind::Copy => format!(
                    "Memcpy {} ({} -> {})",
                    direction(copy_kind),
                    memory(from),
                    memory(to)
                ),
                GpuKind::Graph => {
                    format!("CUDA graph {}", graph.number::<i64>().unwrap_or_default())
                }
                _ => "Memset (Device)".to_owned(),
            };
            let name = self.symbols.name(&name);
            let Some((process_id, mut event)) = self.gpu_event(kind, name, place) else {
                return Ok(());
            };
            event.bytes = bytes.number::<u64>().and_then(std::num::NonZeroU64::new);
            self.add_gpu_event(process_id, event)
        })
    }

    fn read_kernels(&mut self) -> Result<(), Problem> {
        let columns = [
            "start",
            "end",
            "globalPid",
            "deviceId",
            "streamId",
            "correlationId",
            "graphNodeId",
            "demangledName",
            "gridX",
            "gridY",
            "gridZ",
            "blockX",
            "blockY",
            "blockZ",
            "registersPerThread",
            "staticSharedMemory",
            "dynamicSharedMemory",
        ];
        let mut known_names: FxHashMap<Option<i64>, KernelName> = FxHashMap::default();
        self.database
            .for_each_row("CUPTI_ACTIVITY_KIND_KERNEL", columns, |row| {
                let [
                    place @ ..,
                    name_id,
                    grid_x,
                    grid_y,
                    grid_z,
                    block_x,
                    block_y,
                    block_z,
                    registers,
                    fixed,
                    dynamic,
                ] = row;
                let name = match known_names.get(&name_id.number()) {
                    Some(&name) => name,
                    None => {
                        let name = self.kernel_name(name_id)?;
                        known_names.insert(name_id.number(), name);
                        name
                    }
                };
                let Some((process_id, mut kernel)) =
                    self.gpu_event(GpuKind::Kernel, name.id, place)
                else {
                    return Ok(());
                };
                kernel.geometry = Some(
                    self.symbols.geometry(Geometry {
                        grid: extent([grid_x, grid_y, grid_z]),
                        block: extent([block_x, block_y, block_z]),
                        registers_per_thread: registers.number(),
                        shared_memory_bytes: fixed
                            .number::<u32>()
                            .and_then(|fixed| fixed.checked_add(dynamic.number()?)),
                    }),
                );

                let process = self.processes.get(process_id)?;
                process.uses_pytorch |= name.is_from_pytorch;
                if let Some(correlation) = kernel.correlation.and_then(Label::as_number) {
                    process.kernel_dtypes.note_kernel(
                        correlation,
                        kernel.span.length(),
                        name.dtype,
                    );
                    if name.is_from_nccl
                        && let Some(args) = process.collectives.launched_by(correlation)
                    {
                        kernel.comm.args = Some(self.symbols.comm(args));
                        kernel.comm.sequence = process
                            .collectives
                            .sequence_of(correlation)
                            .map(Label::number);
                    }
                }
                self.add_gpu_event(process_id, kernel)
            })
    }

    fn kernel_name(&mut self, id: Value) -> Result<KernelName, Problem> {
        let text = without_casts(&self.names.text(id)?);
        Ok(KernelName {
            id: self.symbols.name(&text),
            dtype: kernel_facts(&text).dtype,
            is_from_nccl: Tag::NcclKernel.fits(&text),
            is_from_pytorch: Tag::PyTorchKernel.fits(&text),
        })
    }

    /// The event and its process, or `None` if it has no usable time.
    fn gpu_event(&mut self, kind: GpuKind, name: NameId, place: Place) -> Option<(i64, GpuEvent)> {
        let [start, end, process, device, stream, correlation, graph_node] = place;
        let span = self.processes.span(start, end)?;
        let device: i32 = device.number().unwrap_or(0);
        let stream: i64 = stream.number().unwrap_or(0);
        let graph_node = graph_node.number::<i64>().filter(|&id| id != 0);
        let event = GpuEvent {
            span,
            correlation: correlation
                .number()
                .filter(|&id| id != 0)
                .map(Label::number),
            external: None,
            bytes: None,
            name,
            comm: Comm::default(),
            graph_node: graph_node.map_or(0, |id| GpuEvent::graph_node_of_id(id as u64)),
            mark: None,
            is_marked_backward: false,
            device,
            thread: self.thread(device.into(), stream),
            stream: Some(Label::number(stream)),
            geometry: None,
            kind,
        };
        Some((process.process_and_thread().0, event))
    }

    fn add_gpu_event(&mut self, process_id: i64, event: GpuEvent) -> Result<(), Problem> {
        let process = self.processes.for_event(process_id, event.span)?;
        if let Some(stream) = event.stream.and_then(Label::as_number) {
            process.devices_of_streams.insert(stream, event.device);
        }
        process.events.gpu.push(event);
        Ok(())
    }
}

/// Nsight writes a template's numbers as `<(int)4, (bool)1>`, and PyTorch's profiler as `<4, true>`.
/// The second spelling is the one that our tables of kernels know.
fn without_casts(name: &str) -> String {
    let mut name = name.replace("(bool)0", "false").replace("(bool)1", "true");
    for before in ["<", ", "] {
        for cast in ["(int)", "(unsigned int)", "(long)", "(unsigned long)"] {
            name = name.replace(&format!("{before}{cast}"), before);
        }
    }
    name.replace("<unnamed>", "(anonymous namespace)")
}

fn extent([x, y, z]: [Value; 3]) -> Option<[u32; 3]> {
    Some([x.number()?, y.number()?, z.number()?])
}

/// A `copyKind` as PyTorch's profiler spells it. The last three are migrations of unified memory.
fn direction(kind: Value) -> &'static str {
    const DIRECTIONS: [&str; 14] = [
        "Unknown", "HtoD", "DtoH", "HtoA", "AtoH", "AtoA", "AtoD", "DtoA", "DtoD", "HtoH", "PtoP",
        "HtoD", "DtoH", "PtoP",
    ];
    kind.number::<usize>()
        .and_then(|index| DIRECTIONS.get(index))
        .unwrap_or(&"Unknown")
}

fn memory(kind: Value) -> &'static str {
    const MEMORIES: [&str; 5] = ["Pageable", "Pinned", "Device", "Array", "Managed"];
    kind.number::<usize>()
        .and_then(|index| MEMORIES.get(index))
        .unwrap_or(&"Unknown")
}
