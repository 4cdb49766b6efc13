//! Finds the signs of a cold start: compiling, loading code, and setting libraries up.
//!
//! Compilation has ranges of its own. The rest shows as calls of the driver that are slow, and of a
//! kind that is slow only once. For example, the first launch of a kernel takes 30 ms, inside an
//! `aten::mm` of 80 ms. The launch loaded the kernel's code. It is over a tenth of its operator, so
//! the operator is taken to be loading its library too, and all 80 ms are a cold start.
//!
//! A stall that the later steps repeat is no cold start, even in the first step. Warming up would
//! not remove it. In a recording of a whole process, everything before the steps is a cold start.

use crate::link::{Links, Steps};
use crate::names::Tag;
use crate::trace::{FastIndexMap, GpuKind, Id, Intervals, LaunchId, NameId, Span, Trace};
use rustc_hash::FxHashSet;

/// A call that takes longer than this is slow. A warm call of the driver takes microseconds.
const MIN_SLOW_CALL_NS: i64 = 500_000;
/// The profiler gets its first buffer inside the first call that it records, within this time.
const MAX_FIRST_BUFFER_NS: i64 = 5_000_000;
/// An operator that is less than this many times as long as a cold call inside it is cold as a
/// whole.
const MAX_COLD_OPERATOR_RATIO: i64 = 10;
/// A program starts only a few libraries. More slow frees than this are the allocator's.
const MAX_LIBRARY_STARTS: usize = 8;
/// A kind of stall recurs if the later half of the steps has at least this share of its time in the
/// first step.
const MIN_RECURRING_SHARE: f64 = 0.25;

/// The time that the signs explain.
#[derive(Default)]
pub(super) struct Signs {
    pub cold: Vec<Span>,
    /// Compiling and loading that a warm-up would not remove.
    pub recompilation: Vec<Span>,
    /// The first call of all, if it is slow because the profiler got its first buffer in it.
    pub first_buffer: Option<Span>,
}

impl Signs {
    /// `profiler` is the time that the profiler recorded as its own.
    pub fn new(trace: &Trace, links: &Links, profiler: &[Span]) -> Self {
        let mut signs = Self::default();
        signs.add_compilation(trace, &links.steps);
        let is_loading = Tag::LoadingOverhead.among(trace);
        let records = trace.events.overheads.iter();
        signs.cold.extend(
            records
                .filter(|record| is_loading[record.name])
                .map(|record| record.span),
        );

        signs.cold.extend(set_up_of_process(trace, &links.steps));
        signs
            .cold
            .extend(trace.spans_of(&Tag::CommunicatorCreation.among(trace)));

        let mut slow_calls = slow_calls(trace, &Intervals::union(profiler.to_vec()));
        if let Some(&call) = slow_calls.first()
            && gets_first_buffer(trace, call)
        {
            signs.first_buffer = Some(trace.events.launches.get(call).span);
            slow_calls.remove(0);
        }
        signs.add_slow_calls(trace, links, &slow_calls);

        // A warm run may allocate too, so allocations only count beside another sign of a cold
        // start.
        if !signs.cold.is_empty() {
            let allocations = one_off_allocations(trace, links);
            signs.add_cold_calls(trace, links, &allocations);
        }
        signs
    }

    /// Compilation is cold until the end of the first step that runs compiled code.
    fn add_compilation(&mut self, trace: &Trace, steps: &Steps) {
        let compiled_code = trace.time_in(&Tag::CompiledGraph.among(trace));
        let first_compiled_step = compiled_code.hull().and_then(|all| steps.at(all.start));
        let warm_since = first_compiled_step.map_or(i64::MAX, |step| steps.all[step].span.end);
        for span in trace.time_in(&Tag::Compilation.among(trace)).iter() {
            if span.start >= warm_since {
                self.recompilation.push(span);
            } else {
                self.cold.push(span);
            }
        }

        // A compiler's frame is short when it finds its kernel already compiled.
        let frames = trace.time_in_frames(&Tag::CompilerFrame.among(trace));
        let slow_frames = frames
            .iter()
            .filter(|span| span.length() > MIN_SLOW_CALL_NS);
        self.add_compiling_or_loading(steps, slow_frames.collect());
    }

    fn add_compiling_or_loading(&mut self, steps: &Steps, mut spans: Vec<Span>) {
        if recurs(steps, &spans) {
            self.recompilation.append(&mut spans);
        } else {
            self.cold.append(&mut spans);
        }
    }

    /// Adds those of the `slow_calls` that load code or set something up.
    fn add_slow_calls(&mut self, trace: &Trace, links: &Links, slow_calls: &[LaunchId]) {
        let mut by_name: FastIndexMap<NameId, Vec<LaunchId>> = FastIndexMap::default();
        for &id in slow_calls {
            by_name
                .entry(trace.events.launches.get(id).name)
                .or_default()
                .push(id);
        }
        for (name, mut calls) in by_name {
            let name = trace.name(name);
            if Tag::CodeLoading.fits(name) {
                let spans = calls
                    .iter()
                    .map(|&call| cold_span_around(trace, links, call));
                self.add_compiling_or_loading(&links.steps, spans.collect());
                continue;
            }
            if Tag::KernelLaunch.fits(name) {
                // Each kernel is loaded only once, whichever step first needs it.
                let first_launches = first_launch_of_each_kernel(trace, links);
                calls.retain(|call| first_launches.contains(call));
            } else if recurs(&links.steps, &spans_of(trace, &calls)) {
                continue;
            } else if Tag::DriverRelease.fits(name) {
                calls = library_starts(trace, links, calls);
            } else if !Tag::SetUpCall.fits(name) {
                continue;
            }
            self.add_cold_calls(trace, links, &calls);
        }
    }

    fn add_cold_calls(&mut self, trace: &Trace, links: &Links, calls: &[LaunchId]) {
        self.cold.extend(
            calls
                .iter()
                .map(|&call| cold_span_around(trace, links, call)),
        );
    }
}

/// In a recording of a whole process, the time before its steps. A first step that has no known start
/// cannot be told from the set-up, and so belongs to it.
fn set_up_of_process(trace: &Trace, steps: &Steps) -> Option<Span> {
    let first_call = trace
        .time_in_calls(&Tag::ProcessStart.among(trace), 0)
        .hull()?;
    let mut starts = steps.all.iter().map(|step| step.span.start);
    let end = starts.find(|&start| start > first_call.start)?;
    Some(Span {
        start: first_call.start,
        end,
    })
}

/// Whether the later half of the steps repeats the stalls of the first step. Stalls in one step
/// alone do not recur.
fn recurs(steps: &Steps, stalls: &[Span]) -> bool {
    let mut time_by_step: FastIndexMap<usize, i64> = FastIndexMap::default();
    for stall in stalls {
        if let Some(step) = steps.at(stall.start) {
            let time = time_by_step.entry(step.index()).or_default();
            *time = time.saturating_add(stall.length());
        }
    }
    let in_first_step = time_by_step.get(&0).copied().unwrap_or(0);
    let later_half = time_by_step
        .iter()
        .filter(|&(&step, _)| step >= steps.first_of_later_half());
    let in_later_half: f64 = later_half.map(|(_, &time)| time as f64).sum();
    time_by_step.len() > 1 && in_later_half > MIN_RECURRING_SHARE * in_first_step as f64
}

fn spans_of(trace: &Trace, calls: &[LaunchId]) -> Vec<Span> {
    calls
        .iter()
        .map(|&call| trace.events.launches.get(call).span)
        .collect()
}

/// Libraries start with a `cudaFree`, inside their first operator. The allocator's own, as in
/// `empty_cache()`, is in no operator.
fn library_starts(trace: &Trace, links: &Links, mut slow_frees: Vec<LaunchId>) -> Vec<LaunchId> {
    slow_frees.retain(|&call| {
        links.launches.get(call).op.is_some() && is_before_second_step(trace, links, call)
    });
    if slow_frees.len() > MAX_LIBRARY_STARTS {
        return Vec::new();
    }
    slow_frees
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

/// The driver's allocations in the first step, in which the caching allocator fills its pool. There
/// are none if later steps go on allocating, or if the pool is emptied again and again.
fn one_off_allocations(trace: &Trace, links: &Links) -> Vec<LaunchId> {
    let launches = &trace.events.launches;
    let is_allocation = Tag::DriverAllocation.among(trace);
    let mut calls = launches
        .ids()
        .select(|id| is_allocation[launches.get(id).name].then_some(id));
    if recurs(&links.steps, &spans_of(trace, &calls)) {
        return Vec::new();
    }
    // A program that frees its memory after its last launch is ending, not starting.
    let last_launch = links.gpu.iter().filter_map(|link| link.launch).max();
    calls.retain(|&call| {
        is_before_second_step(trace, links, call) && last_launch.is_none_or(|last| call < last)
    });
    let is_free = Tag::DriverRelease.among(trace);
    let slow_frees = calls
        .iter()
        .map(|&id| launches.get(id))
        .filter(|call| is_free[call.name] && call.span.length() > MIN_SLOW_CALL_NS);
    if links.steps.all.len() == 1 && slow_frees.count() > MAX_LIBRARY_STARTS {
        return Vec::new();
    }
    calls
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
