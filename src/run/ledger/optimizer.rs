//! An optimizer's operators record no shapes for long lists. The gradients before them do.

use super::ownership::Ownership;
use crate::cost::Needs;
use crate::link::{AutogradPass, Links, stretches_between};
use crate::names::Tag;
use crate::trace::{Id, Ids, NameId, OpId, OpKind, Trace};
use rustc_hash::FxHashMap;
use std::ops::RangeInclusive;
use std::sync::Arc;

/// The operators over lists that follow one backward pass.
#[derive(Default)]
struct Step {
    gradients: Vec<OpId>,
    calls: FxHashMap<NameId, Vec<OpId>>,
}

#[derive(Default)]
pub(crate) struct OptimizerCalls {
    /// For a shapeless list operator that covers every parameter, the gradients before it.
    pub gradients: FxHashMap<OpId, Arc<[OpId]>>,
    /// A fused optimizer runs once for each parameter group; the first call stands for all.
    pub merged: FxHashMap<OpId, OpId>,
    /// From the first to the last of each such series of calls.
    groups: Vec<RangeInclusive<usize>>,
}

impl OptimizerCalls {
    pub fn new(trace: &Trace, links: &Links, ownership: &Ownership) -> Self {
        let mut found = Self::default();
        for step in steps(trace, links, ownership)
            .into_iter()
            .filter(|step| !step.gradients.is_empty())
        {
            let gradients: Arc<[OpId]> = step.gradients.into();
            let is_shapeless = |&&call: &&OpId| {
                trace
                    .op_signature(call)
                    .tensor_list(0)
                    .is_some_and(<[_]>::is_empty)
            };
            for (name, calls) in step.calls {
                let is_fused = Tag::FusedOptimizer.fits(trace.name(name));
                let Some(&first) = calls
                    .iter()
                    .find(is_shapeless)
                    .filter(|_| is_fused || calls.len() == 1)
                else {
                    continue;
                };
                found.gradients.insert(first, Arc::clone(&gradients));
                if calls.len() > 1 {
                    found.merged.extend(calls.iter().map(|&call| (call, first)));
                    found
                        .groups
                        .push(calls[0].index()..=calls[calls.len() - 1].index());
                }
            }
        }
        found
    }

    /// Joins the stretches that share merged calls.
    pub fn keeping_groups_whole(&self, stretches: &[Ids<OpId>]) -> Vec<Ids<OpId>> {
        let mut starts: Vec<Option<usize>> = stretches
            .iter()
            .map(|stretch| Some(stretch.start))
            .collect();
        let after = |index: &usize| stretches.partition_point(|stretch| stretch.start <= *index);
        self.groups
            .iter()
            .for_each(|group| starts[after(group.start())..after(group.end())].fill(None));
        stretches_between(
            starts.into_iter().flatten().collect(),
            stretches.last().map_or(0, |last| last.end),
        )
    }
}

fn steps(trace: &Trace, links: &Links, ownership: &Ownership) -> Vec<Step> {
    let updates = |id: OpId| {
        let mut ranges = links.tree.lineage(links.tree.annotation(id));
        links.autograd.phase(id) == AutogradPass::Forward
            && (Tag::FusedOptimizer.fits(trace.op_name(id))
                || ranges.any(|range| Tag::OptimizerStep.fits(trace.op_name(range))))
    };
    let calls = ownership.counted(trace, |rule| rule.needs == Needs::Gradients, updates);
    if calls.is_empty() {
        return Vec::new();
    }
    let accumulates = Tag::AccumulateGrad.among(trace);
    let is_root_node = |id: OpId| {
        trace.op(id).kind == OpKind::BackwardNode
            && trace.op(id).sequence.is_some()
            && links.tree.parent(id).is_none()
    };
    let in_backward = trace
        .events
        .operators
        .select(|id| (accumulates[trace.op(id).name] || is_root_node(id)).then_some(id));
    let mut steps = Vec::new();
    let mut step = Step::default();
    let mut last_sequence = None;
    let mut in_backward = in_backward.into_iter().peekable();
    for call in calls {
        while let Some(id) = in_backward.next_if(|&id| id < call) {
            let op = trace.op(id);
            // A backward pass visits its nodes in falling order, so a rise starts another.
            if is_root_node(id) && std::mem::replace(&mut last_sequence, op.sequence) < op.sequence
            {
                steps.extend(Some(std::mem::take(&mut step)).filter(|step| !step.calls.is_empty()));
            }
            step.gradients.extend(accumulates[op.name].then_some(id));
        }
        step.calls
            .entry(trace.op(call).name)
            .or_default()
            .push(call);
    }
    steps.push(step);
    steps
}
