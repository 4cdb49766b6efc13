//! CUDA and HIP graphs: the launches that a capture recorded, and the kernels of each replay.

use super::Links;
use super::launches::launches_with_work;
use crate::names::Tag;
use crate::trace::{GpuKind, LaunchId, Lookup, NameId, OpId, Trace, WorkId};
use rayon::prelude::*;
use rustc_hash::FxHashSet;

pub(crate) struct CapturedLaunch {
    pub launch: LaunchId,
    /// Only AMD records it.
    pub kernel: Option<NameId>,
    pub op: Option<OpId>,
    /// `None` for a launch that ran nothing.
    pub event: Option<WorkId>,
}

/// The kernel launches of each capture, in order. Captured launches run nothing, so those
/// without a GPU event are the captured ones, also where the capture's own calls are missing.
pub(crate) fn captures(trace: &Trace, links: &Links) -> Vec<Vec<CapturedLaunch>> {
    let launches = &trace.events.launches;
    let ran = launches_with_work(trace, &links.gpu);
    let [launches_kernel, begins, ends] =
        [Tag::KernelLaunch, Tag::CaptureBegin, Tag::CaptureEnd].map(|tag| tag.among(trace));
    let mut graphs = vec![Vec::new()];
    let mut is_bounded = false;
    for id in launches.ids().iter() {
        let launch = launches.get(id);
        if begins[launch.name] || ends[launch.name] {
            is_bounded = begins[launch.name];
            graphs.push(Vec::new());
        } else if launches_kernel[launch.name]
            && let Some(graph) = graphs.last_mut()
        {
            if !ran.has(id) {
                let op = links.launches.get(id).op;
                graph.push(CapturedLaunch {
                    launch: id,
                    kernel: launch.kernel,
                    op,
                    event: None,
                });
            } else if !is_bounded && !graph.is_empty() {
                graphs.push(Vec::new());
            }
        }
    }
    graphs.retain(|graph| !graph.is_empty());
    graphs
}

/// Where no call marks a capture, only a replay tells its launches from those whose kernels were lost. In order.
pub(super) fn replayed_launches(trace: &Trace, links: &Links) -> Vec<LaunchId> {
    let kernels = |(_, events): (LaunchId, Vec<WorkId>)| {
        let events = events.into_iter().map(|id| trace.events.gpu.get(id));
        events
            .filter(|event| event.kind == GpuKind::Kernel)
            .map(|event| Some(event.name))
            .collect()
    };
    let graphs: FxHashSet<Vec<Option<NameId>>> =
        replays(trace, links).into_iter().map(kernels).collect();
    let is_replayed = |capture: &Vec<CapturedLaunch>| {
        let names: Vec<Option<NameId>> = capture.iter().map(|launch| launch.kernel).collect();
        let fits = |graph: &Vec<Option<NameId>>| {
            graph.len() == names.len()
                || names
                    .windows(graph.len().max(1))
                    .any(|part| part == &graph[..])
        };
        // Graphs that were captured one right after the other look like one.
        graphs.iter().any(fits) || graphs.iter().map(Vec::len).sum::<usize>() == names.len()
    };
    captures(trace, links)
        .into_iter()
        .filter(is_replayed)
        .flatten()
        .map(|captured| captured.launch)
        .collect()
}

/// The kernels that ran outside any graph, in the order of their launch.
pub(crate) fn eager_launches(trace: &Trace, links: &Links) -> Vec<CapturedLaunch> {
    let in_graph = Tag::GraphLaunch.among(trace);
    let mut launched =
        links.gpu.ids().select(|id| {
            let call = links.gpu.get(id).launch?;
            let launch = trace.events.launches.get(call);
            (trace.events.gpu.get(id).kind == GpuKind::Kernel && !in_graph[launch.name])
                .then_some((launch.span.start, id, call))
        });
    launched.par_sort_unstable();
    let captured = |(_, id, launch)| CapturedLaunch {
        launch,
        kernel: Some(trace.events.gpu.get(id).name),
        op: links.gpu.get(id).op,
        event: Some(id),
    };
    launched.into_par_iter().map(captured).collect()
}

/// For each graph launch, its GPU events: kernels first, in the order of their graph's nodes.
pub(crate) fn replays(trace: &Trace, links: &Links) -> Vec<(LaunchId, Vec<WorkId>)> {
    let in_graph = Tag::GraphLaunch.among(trace);
    if !in_graph.contains(&true) {
        return Vec::new();
    }
    let launches_graph = |&launch: &LaunchId| in_graph[trace.events.launches.get(launch).name];
    let replayed = links.gpu.ids().select(|id| {
        links
            .gpu
            .get(id)
            .launch
            .filter(launches_graph)
            .zip(Some(id))
    });
    let replay = |entries: &[(LaunchId, WorkId)]| {
        let mut events: Vec<WorkId> = entries.iter().map(|&(_, id)| id).collect();
        events.sort_by_cached_key(|&id| {
            let event = trace.events.gpu.get(id);
            (
                event.kind != GpuKind::Kernel,
                event.graph_node,
                event.span.start,
            )
        });
        (entries[0].0, events)
    };
    Lookup::new(replayed).groups().map(replay).collect()
}
