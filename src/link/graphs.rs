//! CUDA and HIP graphs: the launches that a capture recorded, and the kernels of each replay.
//!
//! While a graph is captured, operators make their launch calls as usual, but no kernel runs.
//! Later, one call replays the whole graph, and its kernels run without any operator.
//!
//! ```text
//!         capture                             replay
//! host    aten::mm          aten::relu        cudaGraphLaunch
//!         cudaLaunchKernel  cudaLaunchKernel
//! GPU     (nothing)         (nothing)         gemm  relu
//! ```
//!
//! A replay's kernels are ordered by their nodes in the graph or, without those, by time.
//!
//! This module lists both sides in order, so that `run::shapes` can match them and give the
//! replayed kernels their operators and shapes.

use super::Links;
use super::launches::launches_with_work;
use crate::names::Tag;
use crate::trace::{GpuKind, LaunchId, Lookup, NameId, OpId, Trace, WorkId};
use rayon::prelude::*;
use rustc_hash::FxHashSet;

/// The launch of one kernel, in a capture or in eager mode.
pub(crate) struct CapturedLaunch {
    pub launch: LaunchId,
    /// The kernel's name. For a launch that ran nothing, only AMD's traces record it.
    pub kernel: Option<NameId>,
    /// The operator that made the launch call.
    pub op: Option<OpId>,
    /// The kernel that ran, or `None` for a launch that ran nothing.
    pub event: Option<WorkId>,
}

/// The kernel launches of each capture, in order.
///
/// Captured launches run nothing, so every launch without a GPU event is taken to be captured. This
/// works also where the calls that begin and end a capture were not recorded.
pub(crate) fn captures(trace: &Trace, links: &Links) -> Vec<Vec<CapturedLaunch>> {
    let launches = &trace.events.launches;
    let with_work = launches_with_work(trace, &links.gpu);
    let is_kernel_launch = Tag::KernelLaunch.among(trace);
    let begins_capture = Tag::CaptureBegin.among(trace);
    let ends_capture = Tag::CaptureEnd.among(trace);

    let mut captures = Vec::new();
    let mut current = Vec::new();
    let mut is_in_marked_capture = false;
    for id in launches.ids().iter() {
        let call = launches.get(id);
        if begins_capture[call.name] || ends_capture[call.name] {
            is_in_marked_capture = begins_capture[call.name];
            finish_capture(&mut current, &mut captures);
            continue;
        }
        if !is_kernel_launch[call.name] {
            continue;
        }
        if !with_work.has(id) {
            current.push(CapturedLaunch {
                launch: id,
                kernel: call.kernel,
                op: links.launches.get(id).op,
                event: None,
            });
        } else if !is_in_marked_capture {
            // Without marks, a kernel that really runs is the only sign that a capture is over.
            finish_capture(&mut current, &mut captures);
        }
    }
    finish_capture(&mut current, &mut captures);
    captures
}

/// Moves the launches of `current`, if there are any, into a capture of their own.
fn finish_capture(current: &mut Vec<CapturedLaunch>, captures: &mut Vec<Vec<CapturedLaunch>>) {
    if !current.is_empty() {
        captures.push(std::mem::take(current));
    }
}

/// The launch calls of the captures that fit a replayed graph, in order.
///
/// Where no call marks a capture, its launches look just like launches whose kernels the profiler
/// lost. Only a matching replay tells the two apart.
pub(super) fn replayed_launches(trace: &Trace, links: &Links) -> Vec<LaunchId> {
    let replayed_graphs: FxHashSet<Vec<NameId>> = replays(trace, links)
        .iter()
        .map(|(_, events)| kernel_names(trace, events))
        .collect();
    captures(trace, links)
        .into_iter()
        .filter(|capture| is_replayed(capture, &replayed_graphs))
        .flatten()
        .map(|captured| captured.launch)
        .collect()
}

fn kernel_names(trace: &Trace, events: &[WorkId]) -> Vec<NameId> {
    events
        .iter()
        .map(|&id| trace.events.gpu.get(id))
        .filter(|event| event.kind == GpuKind::Kernel)
        .map(|kernel| kernel.name)
        .collect()
}

/// Whether a capture fits the replayed graphs, each of which is given by the names of its kernels.
fn is_replayed(capture: &[CapturedLaunch], graphs: &FxHashSet<Vec<NameId>>) -> bool {
    let fits_one_graph = graphs
        .iter()
        .any(|graph| graph.len() == capture.len() || names_graph(capture, graph));
    // Graphs that were captured one right after the other look like one capture.
    fits_one_graph || graphs.iter().map(Vec::len).sum::<usize>() == capture.len()
}

/// Whether consecutive launches of a capture name exactly the kernels of a graph.
fn names_graph(capture: &[CapturedLaunch], graph: &[NameId]) -> bool {
    if graph.is_empty() {
        return false;
    }
    capture.windows(graph.len()).any(|launches| {
        let mut pairs = launches.iter().zip(graph);
        pairs.all(|(launch, &name)| launch.kernel == Some(name))
    })
}

/// The kernels that ran outside any graph, in the order of their launch.
pub(crate) fn eager_launches(trace: &Trace, links: &Links) -> Vec<CapturedLaunch> {
    /// The fields are in the order in which they decide the sort.
    #[derive(PartialEq, Eq, PartialOrd, Ord)]
    struct EagerKernel {
        launched: i64,
        event: WorkId,
        launch: LaunchId,
    }

    let is_graph_launch = Tag::GraphLaunch.among(trace);
    let mut kernels = links.gpu.ids().select(|event| {
        let launch = links.gpu.get(event).launch?;
        let call = trace.events.launches.get(launch);
        if trace.events.gpu.get(event).kind != GpuKind::Kernel || is_graph_launch[call.name] {
            return None;
        }
        Some(EagerKernel {
            launched: call.span.start,
            event,
            launch,
        })
    });
    kernels.par_sort_unstable();
    kernels
        .into_par_iter()
        .map(|kernel| CapturedLaunch {
            launch: kernel.launch,
            kernel: Some(trace.events.gpu.get(kernel.event).name),
            op: links.gpu.get(kernel.event).op,
            event: Some(kernel.event),
        })
        .collect()
}

/// Each launch of a graph, with the GPU events that it ran. The kernels come first, in the order of
/// their nodes in the graph, and then the copies and memsets.
pub(crate) fn replays(trace: &Trace, links: &Links) -> Vec<(LaunchId, Vec<WorkId>)> {
    let is_graph_launch = Tag::GraphLaunch.among(trace);
    if !is_graph_launch.contains(&true) {
        return Vec::new();
    }
    let replayed_events = links.gpu.ids().select(|event| {
        let launch = links.gpu.get(event).launch?;
        let name = trace.events.launches.get(launch).name;
        is_graph_launch[name].then_some((launch, event))
    });
    Lookup::new(replayed_events)
        .groups()
        .map(|entries| {
            let (launch, _) = entries[0];
            let mut events: Vec<WorkId> = entries.iter().map(|&(_, event)| event).collect();
            sort_in_graph_order(trace, &mut events);
            (launch, events)
        })
        .collect()
}

fn sort_in_graph_order(trace: &Trace, events: &mut [WorkId]) {
    events.sort_by_cached_key(|&id| {
        let event = trace.events.gpu.get(id);
        let is_copy_or_memset = event.kind != GpuKind::Kernel;
        // Where the node was not recorded, it is 0 for all events, and their starts decide.
        (is_copy_or_memset, event.graph_node, event.span.start)
    });
}
