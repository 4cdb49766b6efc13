//! When the host did what a warm run without a profiler would not do.

use crate::link::Links;
use crate::names::Tag;
use crate::trace::{FastIndexMap, GpuKind, Intervals, LaunchId, NameId, Span, Trace};
use rustc_hash::FxHashSet;

/// A warm call of the driver takes microseconds.
const SLOW_CALL_NS: i64 = 500_000;
/// The profiler gets its first buffer inside the first call that it records, within this time.
const FIRST_BUFFER_NS: i64 = 5_000_000;

pub(crate) struct Stalls {
    /// Loading, compiling and tuning code, and setting up the driver and libraries.
    pub cold: Intervals,
    /// It never meets `cold`.
    pub profiler: Intervals,
}

impl Stalls {
    pub(crate) fn new(trace: &Trace, links: &Links) -> Self {
        let launches = &trace.events.launches;
        let mut cold = compilation(trace);
        let mut profiler = Vec::new();
        let [loads, is_back_pressure] =
            [Tag::LoadingOverhead, Tag::BackPressure].map(|tag| tag.among(trace));
        for record in trace
            .events
            .overheads
            .iter()
            .filter(|record| !is_back_pressure[record.name])
        {
            if loads[record.name] {
                &mut cold
            } else {
                &mut profiler
            }
            .push(record.span);
        }
        let recorded = Intervals::union(profiler.clone());
        let is_slow =
            |span: Span| span.length() > SLOW_CALL_NS && recorded.within(span) < span.length() / 2;
        let mut slow = launches
            .ids()
            .select(|id| is_slow(launches.get(id).span).then_some(id));
        let first_call = launches.ids().iter().next();
        if let Some(&call) = slow.first().filter(|&&id| Some(id) == first_call)
            && launches.get(call).span.length() < FIRST_BUFFER_NS
        {
            profiler.push(launches.get(slow.remove(0)).span);
        }
        let mut calls = set_up_calls(trace, links, &slow);
        if !cold.is_empty() || !calls.is_empty() {
            calls.extend(first_allocations(trace, links));
        }
        cold.extend(
            calls
                .into_iter()
                .map(|call| with_its_operator(trace, links, call)),
        );
        let profiler = Intervals::union(profiler);
        let cold = Intervals::union(cold)
            .iter()
            .flat_map(|span| profiler.gaps_in(span))
            .collect();
        Self {
            cold: Intervals::union(cold),
            profiler,
        }
    }
}

fn compilation(trace: &Trace) -> Vec<Span> {
    let stages = trace.time_in(&Tag::Compilation.among(trace));
    let frames = trace.time_in_frames(&Tag::CompilerFrame.among(trace));
    // Such a frame is short when it finds its kernel compiled.
    stages
        .iter()
        .chain(frames.iter().filter(|span| span.length() > SLOW_CALL_NS))
        .collect()
}

/// Of the `slow` calls, those that are slow only once.
fn set_up_calls(trace: &Trace, links: &Links, slow: &[LaunchId]) -> Vec<LaunchId> {
    if slow.is_empty() {
        return Vec::new();
    }
    let firsts = first_launches(trace, links);
    let is_set_up = |&id: &LaunchId| {
        let name = trace.name(trace.events.launches.get(id).name);
        // Libraries start with a cudaFree. The allocator's own, as in empty_cache(), is in no operator.
        let starts_library = Tag::DriverRelease.fits(name) && links.launches.get(id).op.is_some();
        let is_first_launch = Tag::KernelLaunch.fits(name) && firsts.contains(&id);
        is_first_launch
            || Tag::CodeLoading.fits(name)
            || Tag::SetUpCall.fits(name)
            || (starts_library && !is_in_later_step(trace, links, id))
    };
    slow.iter().copied().filter(is_set_up).collect()
}

/// The first launch of each kernel.
fn first_launches(trace: &Trace, links: &Links) -> FxHashSet<LaunchId> {
    let mut firsts: FastIndexMap<NameId, LaunchId> = FastIndexMap::default();
    for (event, link) in trace.events.gpu.iter().zip(links.gpu.iter()) {
        if let Some(launch) = link.launch.filter(|_| event.kind == GpuKind::Kernel) {
            firsts
                .entry(event.name)
                .and_modify(|first| *first = launch.min(*first))
                .or_insert(launch);
        }
    }
    firsts.into_values().collect()
}

fn is_in_later_step(trace: &Trace, links: &Links, call: LaunchId) -> bool {
    links
        .steps
        .all
        .get(1)
        .is_some_and(|second| trace.events.launches.get(call).span.start >= second.span.start)
}

/// The caching allocator fills its pool in the first step.
fn first_allocations(trace: &Trace, links: &Links) -> Vec<LaunchId> {
    let launches = &trace.events.launches;
    let allocates = Tag::DriverAllocation.among(trace);
    launches.ids().select(|id| {
        (allocates[launches.get(id).name] && !is_in_later_step(trace, links, id)).then_some(id)
    })
}

/// An operator that spends much of its time in such a call spends the rest on loading its library.
fn with_its_operator(trace: &Trace, links: &Links, call: LaunchId) -> Span {
    let own = trace.events.launches.get(call).span;
    let around = links.launches.get(call).op.map(|op| trace.op(op).span);
    around
        .filter(|around| own.length() > around.length() / 10)
        .map_or(own, |around| around.hull(own))
}
