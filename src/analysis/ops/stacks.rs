//! Sums time or FLOPs by call stack, for the flame graphs of `rooftrace stacks`.
//!
//! A backward operator has the stack of the forward operator that it belongs to, and then a frame
//! that names its pass. So a module's forward and backward work stand side by side:
//!
//! ```text
//! Model;Linear_0;aten::addmm          2000
//! Model;Linear_0;(backward);aten::mm  4000
//! ```
//!
//! In a recording without operators, the ranges around a kernel's launch are its stack.

use crate::analysis::host::stacks::host_stacks;
use crate::link::{AutogradPass, PathId, Spans};
use crate::names::Tag;
use crate::run::{Call, CallId, View};
use crate::trace::{FastIndexMap, NameId, OpId};
use crate::vocabulary::vocabulary;
use rustc_hash::FxHashMap;
use std::collections::BTreeMap;

vocabulary! {
    /// What sets the width of a stack in the flame graph.
    #[derive(Default)]
    pub(crate) enum StackWeight {
        /// Nanoseconds of the operators' work.
        #[default]
        Time = "time",
        Flops = "flops",
        /// Nanoseconds in which the CPU works, and does not wait.
        Host = "host",
        /// Nanoseconds in which the GPU waits for the CPU.
        Idle = "idle",
    }
}

/// A call's stack as ids, which are cheaper to hash than its names.
#[derive(PartialEq, Eq, Hash)]
struct StackKey {
    pass: AutogradPass,
    /// The frames or modules around the operator.
    path: Option<PathId>,
    /// These are used only in a recording without operators.
    ranges: Ranges,
    operator: NameId,
}

/// The innermost ranges around a launch. Autograd's thread continues the main thread's stack.
#[derive(Clone, Copy, Default, PartialEq, Eq, Hash)]
struct Ranges {
    on_main_thread: Option<OpId>,
    /// The range on the launching thread, if that is another one.
    on_own_thread: Option<OpId>,
}

/// Each distinct stack with its weight, unless that is 0. A stack has its outermost frame first and
/// the operator last. With `modules_only`, the frames that are not modules are left out.
pub(crate) fn stacks(
    view: &View,
    weight: StackWeight,
    modules_only: bool,
) -> BTreeMap<Vec<&str>, u128> {
    if matches!(weight, StackWeight::Host | StackWeight::Idle) {
        return host_stacks(view, weight == StackWeight::Idle, modules_only);
    }
    let mut ranges = FxHashMap::default();
    if view.first_operator().is_none() && !modules_only {
        ranges = ranges_of_calls(view);
    }
    let sums = view.fold_calls(|sums: &mut FastIndexMap<StackKey, u128>, id, call| {
        let key = stack_key(
            view,
            call,
            ranges.get(&id).copied().unwrap_or_default(),
            modules_only,
        );
        *sums.entry(key).or_default() += weight_of(view, call, weight);
    });

    let mut stacks = BTreeMap::new();
    for (key, sum) in sums {
        if sum > 0 {
            // Different keys can spell the same frames, and their weights then add up.
            *stacks.entry(frame_names(view, &key)).or_default() += sum;
        }
    }
    stacks
}

/// The ranges around the launch of each call.
fn ranges_of_calls(view: &View) -> FxHashMap<CallId, Ranges> {
    let events = &view.trace.events;
    let mut launches = view
        .work_ids()
        .select(|id| Some((view.links.gpu.get(id).launch?, view.work(id).call?)));
    // Launch calls are numbered by their starts, which is the order that the cursor needs.
    launches.sort_unstable();

    let all_ranges = Spans::new(&events.ops, events.annotations);
    let main_thread = view.host.main_thread();
    let mut cursor = all_ranges.cursor();
    let mut ranges = FxHashMap::default();
    for (launch, call) in launches {
        let launch = events.launches.get(launch);
        let mut around = Ranges::default();
        if let Some(main_thread) = main_thread
            && view.host.is_driven_by(launch.thread)
        {
            around.on_main_thread = cursor.innermost(main_thread, launch.span);
        }
        if main_thread != Some(launch.thread) {
            around.on_own_thread = cursor.innermost(launch.thread, launch.span);
        }
        ranges.insert(call, around);
    }
    ranges
}

fn stack_key(view: &View, call: &Call, ranges: Ranges, modules_only: bool) -> StackKey {
    let path = match call.op {
        _ if modules_only || call.marked_module.is_some() => view.module_of(call),
        Some(op) => view.links.stacks.path(op),
        None => None,
    };
    StackKey {
        pass: view.autograd_pass(call),
        path,
        ranges,
        operator: view.price(call.price).name,
    }
}

/// A call whose FLOPs are unknown has no weight in a graph of FLOPs.
fn weight_of(view: &View, call: &Call, weight: StackWeight) -> u128 {
    if weight != StackWeight::Flops {
        return call.time as u128;
    }
    let flops = view.cost(call).and_then(|cost| cost.flop_count());
    u128::from(flops.unwrap_or(0))
}

fn frame_names<'a>(view: &'a View, key: &StackKey) -> Vec<&'a str> {
    let innermost_first = [key.ranges.on_own_thread, key.ranges.on_main_thread];
    let mut frames = Vec::new();
    for range in innermost_first
        .into_iter()
        .flat_map(|range| view.links.tree.lineage(range))
    {
        let name = view.trace.op_name(range);
        if !is_numbered_step(name) {
            frames.push(name);
        }
    }
    frames.reverse();
    frames.extend(view.links.stacks.paths.names(&view.trace, key.path));
    match key.pass {
        AutogradPass::Forward => {}
        AutogradPass::Backward => frames.push("(backward)"),
        AutogradPass::Recompute => frames.push("(recompute)"),
    }
    frames.push(view.trace.name(key.operator));
    frames
}

/// Such a range has another name in each step, so it would keep the steps from adding up.
fn is_numbered_step(range: &str) -> bool {
    let has_number = range.contains(|character: char| character.is_ascii_digit());
    Tag::StepMarker.fits(range) || (has_number && Tag::UserStep.fits(range))
}
