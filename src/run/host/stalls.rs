//! Finds when the host did what a warm run without a profiler would not do.
//!
//! Such time must not be blamed on the user's code. Compilation has ranges of its own, and the
//! profiler records some of its overhead. The rest shows as calls of the driver that are slow, and
//! of a kind that is slow only once.
//!
//! For example, the first launch of a kernel takes 30 ms, inside an `aten::mm` of 80 ms. The launch
//! loaded the kernel's code. It is over a tenth of its operator, so the operator is taken to be
//! loading its library too, and all 80 ms are a cold start. A later launch of that kernel is never
//! a cold start, however slow it is.

use crate::link::Links;
use crate::names::Tag;
use crate::trace::{FastIndexMap, GpuKind, Intervals, LaunchId, NameId, Span, Trace};
use rustc_hash::FxHashSet;

/// A call that takes longer than this is slow. A warm call of the driver takes microseconds.
const MIN_SLOW_CALL_NS: i64 = 500_000;
/// The profiler gets its first buffer inside the first call that it records, within this time.
const MAX_FIRST_BUFFER_NS: i64 = 5_000_000;
/// An operator that is less than this many times as long as a cold call inside it is cold as a
/// whole.
const MAX_COLD_OPERATOR_RATIO: i64 = 10;

/// When the host was stalled, by cause. The two causes never overlap.
pub(crate) struct Stalls {
    /// Loading, compiling and tuning code, and setting up the driver and libraries.
    pub cold: Intervals,
    /// The profiler's own work.
    pub profiler: Intervals,
}

impl Stalls {
    pub(crate) fn new(trace: &Trace, links: &Links) -> Self {
        let mut cold = compilation(trace);
        let mut profiler = Vec::new();

        // The profiler's `overhead` records are its own work, unless they say otherwise.
        let is_loading = Tag::LoadingOverhead.among(trace);
        let is_full_queue = Tag::BackPressure.among(trace);
        for record in trace.events.overheads.iter() {
            if is_full_queue[record.name] {
                continue;
            }
            if is_loading[record.name] {
                cold.push(record.span);
            } else {
                profiler.push(record.span);
            }
        }

        let mut slow_calls = slow_calls(trace, &Intervals::union(profiler.clone()));
        if let Some(&call) = slow_calls.first()
            && gets_first_buffer(trace, call)
        {
            profiler.push(trace.events.launches.get(call).span);
            slow_calls.remove(0);
        }

        let mut cold_calls = set_up_calls(trace, links, &slow_calls);
        // A warm run may allocate too, so allocations only count beside another sign of a cold
        // start.
        if !cold.is_empty() || !cold_calls.is_empty() {
            cold_calls.extend(first_step_allocations(trace, links));
        }
        for call in cold_calls {
            cold.push(cold_span_around(trace, links, call));
        }

        // Time that is both cold and the profiler's goes to the profiler.
        let profiler = Intervals::union(profiler);
        let only_cold = Intervals::union(cold)
            .iter()
            .flat_map(|span| profiler.gaps_in(span))
            .collect();
        Self {
            cold: Intervals::union(only_cold),
            profiler,
        }
    }
}

/// When code was compiled or tuned, by the compiler's ranges and its Python frames.
fn compilation(trace: &Trace) -> Vec<Span> {
    let ranges = trace.time_in(&Tag::Compilation.among(trace));
    let frames = trace.time_in_frames(&Tag::CompilerFrame.among(trace));
    // A compiler's frame is short when it finds its kernel already compiled.
    let slow_frames = frames
        .iter()
        .filter(|span| span.length() > MIN_SLOW_CALL_NS);
    ranges.iter().chain(slow_frames).collect()
}

/// The slow calls of the runtime and the driver, in order. A call is left out if the profiler's
/// recorded overhead explains half of it or more.
fn slow_calls(trace: &Trace, profiler: &Intervals) -> Vec<LaunchId> {
    let launches = &trace.events.launches;
    launches.ids().select(|id| {
        let span = launches.get(id).span;
        let is_slow = span.length() > MIN_SLOW_CALL_NS && profiler.within(span) < span.length() / 2;
        is_slow.then_some(id)
    })
}

/// Whether a slow call is slow because the profiler got its first buffer in it.
fn gets_first_buffer(trace: &Trace, call: LaunchId) -> bool {
    let launches = &trace.events.launches;
    let is_first_call = launches.ids().iter().next() == Some(call);
    is_first_call && launches.get(call).span.length() < MAX_FIRST_BUFFER_NS
}

/// Picks those of the `slow_calls` that are slow only once, because they set something up.
fn set_up_calls(trace: &Trace, links: &Links, slow_calls: &[LaunchId]) -> Vec<LaunchId> {
    if slow_calls.is_empty() {
        return Vec::new();
    }
    let first_launches = first_launch_of_each_kernel(trace, links);
    let mut calls = Vec::new();
    for &id in slow_calls {
        let name = trace.name(trace.events.launches.get(id).name);
        let is_first_launch = Tag::KernelLaunch.fits(name) && first_launches.contains(&id);
        // Libraries start with a cudaFree. The allocator's own cudaFree, as in `empty_cache()`, is
        // in no operator.
        let starts_library = Tag::DriverRelease.fits(name)
            && links.launches.get(id).op.is_some()
            && is_before_second_step(trace, links, id);
        if is_first_launch
            || starts_library
            || Tag::CodeLoading.fits(name)
            || Tag::SetUpCall.fits(name)
        {
            calls.push(id);
        }
    }
    calls
}

fn first_launch_of_each_kernel(trace: &Trace, links: &Links) -> FxHashSet<LaunchId> {
    let mut first_by_kernel: FastIndexMap<NameId, LaunchId> = FastIndexMap::default();
    for (event, link) in trace.events.gpu.iter().zip(links.gpu.iter()) {
        if event.kind == GpuKind::Kernel
            && let Some(launch) = link.launch
        {
            let first = first_by_kernel.entry(event.name).or_insert(launch);
            *first = launch.min(*first);
        }
    }
    first_by_kernel.into_values().collect()
}

/// The driver's allocations in the first step, in which the caching allocator fills its pool.
fn first_step_allocations(trace: &Trace, links: &Links) -> Vec<LaunchId> {
    let launches = &trace.events.launches;
    let is_allocation = Tag::DriverAllocation.among(trace);
    launches.ids().select(|id| {
        let is_wanted =
            is_allocation[launches.get(id).name] && is_before_second_step(trace, links, id);
        is_wanted.then_some(id)
    })
}

/// Whether the call starts before the second step. Every call does in a trace without one.
fn is_before_second_step(trace: &Trace, links: &Links, call: LaunchId) -> bool {
    match links.steps.all.get(1) {
        Some(second) => trace.events.launches.get(call).span.start < second.span.start,
        None => true,
    }
}

/// The time that a cold call makes cold. An operator that spends much of its time in such a call
/// spends the rest on loading its library, so that operator is included.
fn cold_span_around(trace: &Trace, links: &Links, call: LaunchId) -> Span {
    let call_span = trace.events.launches.get(call).span;
    let Some(op) = links.launches.get(call).op else {
        return call_span;
    };
    let op_span = trace.op(op).span;
    if call_span.length() > op_span.length() / MAX_COLD_OPERATOR_RATIO {
        op_span.hull(call_span)
    } else {
        call_span
    }
}
