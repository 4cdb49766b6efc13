//! Work that ran, or should have, and that the trace does not hold.

use super::graphs::replayed_launches;
use super::launches::launches_with_work;
use super::{Links, StepId};
use crate::names::Tag;
use crate::trace::{FastIndexMap, Id, LaunchId, Marks, NameId, SignatureId, Trace};
use std::cell::LazyCell;
use std::collections::BTreeSet;

/// A few operators at the end may well be on the CPU.
const LEAST_SILENT_OPERATORS: usize = 3;

#[derive(Default)]
pub(crate) struct LostRecords {
    /// Outside any capture, and with no GPU event.
    pub launches: usize,
    /// After the last API call, although such operators had always made one: the profiler's buffer was full.
    pub silent_operators: usize,
    /// Those that either touch; `None` stands for the time outside any step.
    pub steps: BTreeSet<Option<StepId>>,
}

impl LostRecords {
    pub fn new(trace: &Trace, links: &Links) -> Self {
        if trace.events.gpu.is_empty() {
            return Self::default();
        }
        let launches = idle_launches(trace, links);
        let operators = silent_operators(trace, links);
        let steps = launches
            .iter()
            .chain(&operators)
            .map(|&time| links.steps.at(time))
            .collect();
        Self {
            launches: launches.len(),
            silent_operators: operators.len(),
            steps,
        }
    }
}

/// When each began.
fn idle_launches(trace: &Trace, links: &Links) -> Vec<i64> {
    let launches = &trace.events.launches;
    let ran = launches_with_work(trace, &links.gpu);
    let [of_kernel, of_graph, begins, ends] = [
        Tag::KernelLaunch,
        Tag::GraphLaunch,
        Tag::CaptureBegin,
        Tag::CaptureEnd,
    ]
    .map(|tag| tag.among(trace));
    let name = |id: LaunchId| launches.get(id).name;
    // The runtime's call and the driver's inside it are one launch.
    let is_twin = |id: LaunchId| {
        let neighbours = [id.index().wrapping_sub(1), id.index() + 1]
            .into_iter()
            .filter(|&index| index < launches.len());
        let own = launches.get(id);
        neighbours.map(LaunchId::from_index).any(|other| {
            ran.has(other)
                && launches.get(other).thread == own.thread
                && launches.get(other).span.overlap(own.span) > 0
        })
    };
    let is_idle = |id| (of_kernel[name(id)] || of_graph[name(id)]) && !ran.has(id) && !is_twin(id);
    let idle = launches.ids().select(|id| is_idle(id).then_some(id));
    if idle.is_empty() {
        return Vec::new();
    }
    let bounds = launches
        .ids()
        .select(|id| (begins[name(id)] || ends[name(id)]).then_some(id));
    let first_replay = launches.ids().iter().find(|&id| of_graph[name(id)]);
    let replayed = LazyCell::new(|| replayed_launches(trace, links));
    let is_captured = |id: LaunchId| {
        let (before, after) = bounds.split_at(bounds.partition_point(|&bound| bound < id));
        match before.last() {
            Some(&bound) if begins[name(bound)] => true,
            // Some profilers record no beginning of a capture, or neither end.
            _ if bounds.is_empty() => {
                first_replay > Some(id) && replayed.binary_search(&id).is_ok()
            }
            _ => after.first().is_some_and(|&bound| ends[name(bound)]) && of_kernel[name(id)],
        }
    };
    idle.into_iter()
        .filter(|&id| !is_captured(id))
        .map(|id| launches.get(id).span.start)
        .collect()
}

/// When each began.
fn silent_operators(trace: &Trace, links: &Links) -> Vec<i64> {
    let launches = &trace.events.launches;
    let Some(last_call) = launches.iter().next_back() else {
        return Vec::new();
    };
    let (earlier, later) = trace
        .events
        .operators
        .partition(|op| trace.op(op).span.start <= last_call.span.end);
    if later.len() < LEAST_SILENT_OPERATORS {
        return Vec::new();
    }
    let kind = |op| (trace.op(op).name, trace.op(op).signature);
    let launched = Marks::new(trace.events.operators.len());
    links
        .gpu
        .iter()
        .filter_map(|link| link.op)
        .for_each(|op| launched.set(op));
    // Sizes change from batch to batch. Rank and dtype still tell most work on the host from that on the GPU.
    let likeness = |(name, signature): (NameId, SignatureId)| {
        (
            name,
            trace.symbols.signatures[signature]
                .tensors()
                .next()
                .map(|first| (first.dtype, first.dims.len())),
        )
    };
    // For each kind of call: how often it was made, and how often it launched work.
    let habits = earlier.fold(
        |habits: &mut FastIndexMap<(NameId, SignatureId), [usize; 2]>, op| {
            let [calls, launching] = habits.entry(kind(op)).or_default();
            *calls += 1;
            *launching += usize::from(launched.has(op));
        },
    );
    let mut of_any_size: FastIndexMap<_, [usize; 2]> = FastIndexMap::default();
    for (&kind, &[calls, launching]) in &habits {
        let sum = of_any_size.entry(likeness(kind)).or_default();
        *sum = [sum[0] + calls, sum[1] + launching];
    }
    let always = |habit: Option<&[usize; 2]>| {
        habit.is_some_and(|&[calls, launching]| calls > 1 && launching == calls)
    };
    let always_launched =
        |op| always(habits.get(&kind(op))) || always(of_any_size.get(&likeness(kind(op))));
    let silent = later.select(|op| always_launched(op).then(|| trace.op(op).span.start));
    if silent.len() < LEAST_SILENT_OPERATORS {
        Vec::new()
    } else {
        silent
    }
}
