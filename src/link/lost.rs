//! Detects GPU work that ran, or should have, but that the trace does not hold.
//!
//! A profiler whose buffer is full drops records, and the GPU then looks idle when it was not. Two
//! signs give the loss away:
//!
//! ```text
//! operators   add     mm      mm      add     mm   mm   mm
//! API calls   launch  launch  launch  launch
//! GPU         add     gemm    gemm    (1)     (2)  (2)  (2)
//! ```
//!
//! 1. A launch call has no GPU event. The launches of a CUDA graph's capture have none either, but
//!    they are no loss, and are left out.
//! 2. Operators go on after the last API call, although every earlier `mm` launched work. These are
//!    called *silent* operators.

use super::graphs::replayed_launches;
use super::launches::launches_with_work;
use super::{Links, StepId};
use crate::names::Tag;
use crate::parallel::Merge;
use crate::trace::{
    Dtype, FastIndexMap, Id, Ids, LaunchId, Marks, NameId, OpId, SignatureId, Trace,
};
use std::collections::BTreeSet;

/// Fewer silent operators are no sign of a loss, since a few operators at the end of a trace may
/// well run on the CPU.
const MIN_SILENT_OPERATORS: usize = 3;

/// One call that launched work does not show that such calls always do.
const MIN_CALLS_FOR_HABIT: usize = 2;

/// The signs of lost records in one trace.
#[derive(Default)]
pub(crate) struct LostRecords {
    /// The number of launch calls that have no GPU event, and are outside any graph capture.
    pub launches: usize,
    /// The number of operators after the last API call that launched nothing, although such
    /// operators had always launched work before. They show that the profiler's buffer was full.
    pub silent_operators: usize,
    /// The steps in which either sign occurs. `None` stands for the time outside any step.
    pub steps: BTreeSet<Option<StepId>>,
}

impl LostRecords {
    pub fn new(trace: &Trace, links: &Links) -> Self {
        if trace.events.gpu.is_empty() {
            return Self::default();
        }
        let launch_starts = starts_of_lost_launches(trace, links);
        let operator_starts = starts_of_silent_operators(trace, links);
        let starts = launch_starts.iter().chain(&operator_starts);
        Self {
            launches: launch_starts.len(),
            silent_operators: operator_starts.len(),
            steps: starts.map(|&start| links.steps.at(start)).collect(),
        }
    }
}

/// The start of each launch call whose GPU events are lost.
fn starts_of_lost_launches(trace: &Trace, links: &Links) -> Vec<i64> {
    let mut calls = launches_without_work(trace, links);
    if !calls.is_empty() {
        remove_captured(trace, links, &mut calls);
    }
    let launches = &trace.events.launches;
    calls
        .iter()
        .map(|&id| launches.get(id).span.start)
        .collect()
}

/// The launches of kernels and graphs that have no GPU event, in order.
fn launches_without_work(trace: &Trace, links: &Links) -> Vec<LaunchId> {
    let launches = &trace.events.launches;
    let with_work = launches_with_work(trace, &links.gpu);
    let is_kernel_launch = Tag::KernelLaunch.among(trace);
    let is_graph_launch = Tag::GraphLaunch.among(trace);
    launches.ids().select(|id| {
        let name = launches.get(id).name;
        let is_launch = is_kernel_launch[name] || is_graph_launch[name];
        if !is_launch || with_work.has(id) || has_twin_with_work(trace, &with_work, id) {
            return None;
        }
        Some(id)
    })
}

/// Whether the call just before or after `id` overlaps it on its thread, and has GPU work. A call
/// of the runtime and the driver's call inside it are one launch, and only one of them gets the
/// kernel.
fn has_twin_with_work(trace: &Trace, with_work: &Marks<LaunchId>, id: LaunchId) -> bool {
    let launches = &trace.events.launches;
    let call = launches.get(id);
    let nearby = id.index().saturating_sub(1)..launches.len().min(id.index() + 2);
    Ids::new(nearby).iter().any(|neighbour| {
        if neighbour == id || !with_work.has(neighbour) {
            return false;
        }
        let twin = launches.get(neighbour);
        twin.thread == call.thread && twin.span.overlap(call.span) > 0
    })
}

/// Removes the calls that ran nothing because a graph was being captured.
fn remove_captured(trace: &Trace, links: &Links, calls: &mut Vec<LaunchId>) {
    let launches = &trace.events.launches;
    let begins_capture = Tag::CaptureBegin.among(trace);
    let ends_capture = Tag::CaptureEnd.among(trace);
    let is_kernel_launch = Tag::KernelLaunch.among(trace);
    let name_of = |id: LaunchId| launches.get(id).name;
    let marks = launches.ids().select(|id| {
        let is_mark = begins_capture[name_of(id)] || ends_capture[name_of(id)];
        is_mark.then_some(id)
    });
    if marks.is_empty() {
        remove_captured_without_marks(trace, links, calls);
        return;
    }

    calls.retain(|&call| {
        let (earlier, later) = marks.split_at(marks.partition_point(|&mark| mark < call));
        let follows_begin = earlier
            .last()
            .is_some_and(|&mark| begins_capture[name_of(mark)]);
        // Some profilers record the end of a capture, but not its beginning.
        let precedes_end = later
            .first()
            .is_some_and(|&mark| ends_capture[name_of(mark)]);
        let is_captured = follows_begin || (precedes_end && is_kernel_launch[name_of(call)]);
        !is_captured
    });
}

/// Some profilers record neither end of a capture. A call then counts as captured if it comes
/// before the first replay, and belongs to a run of calls that fits a replayed graph.
fn remove_captured_without_marks(trace: &Trace, links: &Links, calls: &mut Vec<LaunchId>) {
    let launches = &trace.events.launches;
    let is_graph_launch = Tag::GraphLaunch.among(trace);
    let mut all_calls = launches.ids().iter();
    let Some(first_replay) = all_calls.find(|&id| is_graph_launch[launches.get(id).name]) else {
        return;
    };
    // Matching captures with replays visits every event, so it is done only if it can matter.
    if calls.iter().all(|&call| call >= first_replay) {
        return;
    }
    let replayed = replayed_launches(trace, links);
    calls.retain(|&call| call >= first_replay || replayed.binary_search(&call).is_err());
}

/// The start of each operator after the last API call that would normally have launched work.
fn starts_of_silent_operators(trace: &Trace, links: &Links) -> Vec<i64> {
    let Some(last_call) = trace.events.launches.iter().next_back() else {
        return Vec::new();
    };
    let operators = trace.events.operators;
    let (earlier, later) = operators.partition(|op| trace.op(op).span.start <= last_call.span.end);
    if later.len() < MIN_SILENT_OPERATORS {
        return Vec::new();
    }

    let habits = LaunchHabits::learn(trace, links, earlier);
    let starts = later.select(|op| {
        let is_silent = habits.always_launched(trace, op);
        is_silent.then(|| trace.op(op).span.start)
    });
    if starts.len() < MIN_SILENT_OPERATORS {
        return Vec::new();
    }
    starts
}

/// How often one kind of operator call was made, and how often it launched GPU work.
#[derive(Clone, Copy, Default)]
struct Habit {
    calls: usize,
    calls_with_work: usize,
}

impl Habit {
    fn always_launches(&self) -> bool {
        self.calls >= MIN_CALLS_FOR_HABIT && self.calls_with_work == self.calls
    }
}

impl Merge for Habit {
    fn merge(&mut self, later: Self) {
        self.calls += later.calls;
        self.calls_with_work += later.calls_with_work;
    }
}

/// An operator call without its sizes, which change from batch to batch. The dtype and the number
/// of dimensions still tell most work on the host from work on the GPU.
#[derive(PartialEq, Eq, Hash)]
struct CallOfAnySize {
    name: NameId,
    /// The dtype and the number of dimensions of the first tensor among the inputs.
    first_tensor: Option<(Dtype, usize)>,
}

impl CallOfAnySize {
    fn new(trace: &Trace, name: NameId, signature: SignatureId) -> Self {
        let first_tensor = trace.symbols.signatures[signature].tensors().next();
        Self {
            name,
            first_tensor: first_tensor.map(|tensor| (tensor.dtype, tensor.dims.len())),
        }
    }
}

/// Which kinds of operator call launched GPU work while the profiler was still recording it.
struct LaunchHabits {
    with_same_inputs: FastIndexMap<(NameId, SignatureId), Habit>,
    of_any_size: FastIndexMap<CallOfAnySize, Habit>,
}

impl LaunchHabits {
    fn learn(trace: &Trace, links: &Links, operators: Ids<OpId>) -> Self {
        let with_work = Marks::new(trace.events.operators.len());
        for op in links.gpu.iter().filter_map(|link| link.op) {
            with_work.set(op);
        }
        let with_same_inputs = operators.fold(|habits: &mut FastIndexMap<_, Habit>, id| {
            let op = trace.op(id);
            let habit = habits.entry((op.name, op.signature)).or_default();
            habit.calls += 1;
            habit.calls_with_work += usize::from(with_work.has(id));
        });

        let mut of_any_size: FastIndexMap<CallOfAnySize, Habit> = FastIndexMap::default();
        for (&(name, signature), &habit) in &with_same_inputs {
            let call = CallOfAnySize::new(trace, name, signature);
            of_any_size.entry(call).or_default().merge(habit);
        }
        Self {
            with_same_inputs,
            of_any_size,
        }
    }

    /// Whether earlier calls like this one, with the same inputs or of any size, all launched work.
    fn always_launched(&self, trace: &Trace, op: OpId) -> bool {
        let op = trace.op(op);
        let exact_habit = self.with_same_inputs.get(&(op.name, op.signature));
        if exact_habit.is_some_and(Habit::always_launches) {
            return true;
        }
        let call = CallOfAnySize::new(trace, op.name, op.signature);
        let general_habit = self.of_any_size.get(&call);
        general_habit.is_some_and(Habit::always_launches)
    }
}
