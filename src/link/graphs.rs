//! CUDA and HIP graphs: the launches that a capture recorded, and the kernels of each replay.

use super::Links;
use crate::trace::{FastIndexMap, GpuKind, Id, IdVec, LaunchId, NameId, OpId, Trace};

pub(crate) struct CapturedLaunch {
    /// Only AMD records it.
    pub kernel: Option<NameId>,
    pub op: Option<OpId>,
}

/// Whether an API call makes the host wait for the device.
pub(crate) fn is_sync_call(name: &str) -> bool {
    name.ends_with("Synchronize") || matches!(name, "cudaMemcpy" | "hipMemcpy" | "hipMemcpyWithStream")
}

/// The kernel launches of each capture, in order. Captured launches run nothing, so those
/// without a GPU event are the captured ones, also where the capture's own calls are missing.
pub(crate) fn captures(trace: &Trace, links: &Links) -> Vec<Vec<CapturedLaunch>> {
    let mut ran = IdVec::filled(false, trace.events.launches.len());
    links.gpu.iter().filter_map(|link| link.launch).for_each(|launch| ran[launch] = true);
    let launches_kernel = trace.by_name(|name| name.contains("Launch") && name.contains("Kernel"));
    let bounds_capture =
        trace.by_name(|name| ["BeginCapture", "EndCapture", "GraphInstantiate"].iter().any(|part| name.contains(part)));
    let mut graphs = vec![Vec::new()];
    let mut is_bounded = false;
    for &id in &links.launch_order {
        let launch = &trace.events.launches[id.index()];
        if bounds_capture[launch.name] {
            is_bounded = trace.name(launch.name).contains("BeginCapture");
            graphs.push(Vec::new());
        } else if launches_kernel[launch.name]
            && let Some(graph) = graphs.last_mut()
        {
            match ran[id] {
                false => graph.push(CapturedLaunch { kernel: launch.kernel, op: links.launch_op[id] }),
                true if !is_bounded && !graph.is_empty() => graphs.push(Vec::new()),
                true => {}
            }
        }
    }
    graphs.retain(|graph| !graph.is_empty());
    graphs
}

/// For each graph launch, its GPU events: kernels first, in the order of their graph's nodes.
pub(crate) fn replays(trace: &Trace, links: &Links) -> FastIndexMap<LaunchId, Vec<usize>> {
    let launches_graph = trace.by_name(|name| name.contains("GraphLaunch"));
    let mut replays: FastIndexMap<LaunchId, Vec<usize>> = FastIndexMap::default();
    for (index, link) in links.gpu.iter().enumerate() {
        if let Some(launch) = link.launch.filter(|launch| launches_graph[trace.events.launches[launch.index()].name]) {
            replays.entry(launch).or_default().push(index);
        }
    }
    for events in replays.values_mut() {
        events.sort_by_key(|&index| {
            let event = &trace.events.gpu[index];
            (event.kind != GpuKind::Kernel, event.graph_node, event.span.start)
        });
    }
    replays
}
