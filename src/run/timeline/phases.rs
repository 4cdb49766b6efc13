//! The phases of a training step, by what the host was doing.

use crate::link::{AutogradPass, Links};
use crate::names::Tag;
use crate::run::View;
use crate::trace::{IdVec, Intervals, Marks, NameId, OpId, Span, Trace, WorkId};
use crate::vocabulary::vocabulary;

vocabulary! {
    /// Users know it as a phase. [`Phase`] is autograd's own view of an operator.
    pub(crate) enum Phase {
        Data = "data",
        Forward = "forward",
        Backward = "backward",
        Optimizer = "optimizer",
    }
}

/// On the host, and disjoint. All other time is the forward pass's.
pub(crate) struct Phases {
    pub data: Intervals,
    /// One for each backward pass.
    pub backward: Intervals,
    pub optimizer: Intervals,
    /// The end of a backward pass, which autograd does not know as such.
    reducing: Intervals,
}

impl Phases {
    pub(crate) fn new(trace: &Trace, links: &Links) -> Self {
        let is_reducer = Tag::GradientReducer.among(trace);
        let backward = backward_passes(trace, links, &is_reducer);
        let reducing = trace.time_in(&is_reducer);
        // An optimizer that is given a closure runs the passes inside its step.
        let after_passes = |step: Span| Span {
            start: backward
                .parts_in(step)
                .last()
                .map_or(step.start, |last| last.end),
            ..step
        };
        let optimizer = Intervals::union(
            trace
                .time_in(&Tag::OptimizerStep.among(trace))
                .iter()
                .map(after_passes)
                .collect(),
        );
        let data = loading(trace)
            .into_iter()
            .flat_map(|span| backward.gaps_in(span))
            .flat_map(|span| optimizer.gaps_in(span));
        Self {
            data: Intervals::union(data.collect()),
            backward,
            optimizer,
            reducing,
        }
    }

    /// `None` for the forward pass.
    pub fn time_in(&self, stage: Phase) -> Option<&Intervals> {
        match stage {
            Phase::Data => Some(&self.data),
            Phase::Forward => None,
            Phase::Backward => Some(&self.backward),
            Phase::Optimizer => Some(&self.optimizer),
        }
    }

    pub fn at(&self, time: i64) -> Phase {
        Phase::ALL
            .into_iter()
            .find(|&stage| self.time_in(stage).is_some_and(|it| it.has(time)))
            .unwrap_or(Phase::Forward)
    }
}

/// A loader on a thread of its own holds nothing up.
fn loading(trace: &Trace) -> Vec<Span> {
    let launches = &trace.events.launches;
    let is_loader = Tag::DataLoading.among(trace);
    let ranges: Vec<OpId> = trace
        .events
        .annotations
        .select(|id| is_loader[trace.op(id).name].then_some(id));
    let launches_work = Marks::new(trace.symbols.threads.len());
    if !ranges.is_empty() {
        launches
            .iter()
            .for_each(|call| launches_work.set(call.thread));
    }
    let ranges = ranges.into_iter().map(|id| trace.op(id));
    ranges
        .filter(|range| launches.is_empty() || launches_work.has(range.thread))
        .map(|range| range.span)
        .collect()
}

/// The engine's nodes, with the gaps between them in which no other operator begins; and on to the reducer's end.
fn backward_passes(trace: &Trace, links: &Links, is_reducer: &IdVec<NameId, bool>) -> Intervals {
    let operators = trace.events.operators;
    let is_backward = |id| links.autograd.phase(id) != AutogradPass::Forward;
    let outermost = operators.select(|id| {
        links
            .tree
            .parent(id)
            .is_none()
            .then(|| (is_backward(id), id))
    });
    let mut passes = Vec::<Span>::new();
    let mut is_open = false;
    for (is_backward, id) in outermost {
        let span = trace.op(id).span;
        match passes.last_mut() {
            Some(last) if (is_backward && is_open) || is_reducer[trace.op(id).name] => {
                *last = last.hull(span)
            }
            _ if is_backward => (_, is_open) = (passes.push(span), true),
            // Another thread's operator during a node ends nothing.
            last => is_open &= last.is_some_and(|last| span.start < last.end),
        }
    }
    Intervals::union(passes)
}

impl View {
    /// Of an operator that runs, or launches work, at `time`.
    pub fn stage(&self, op: Option<OpId>, time: i64) -> Phase {
        match (
            op.map(|op| self.links.autograd.phase(op)),
            self.phases.at(time),
        ) {
            (Some(AutogradPass::Backward | AutogradPass::Recompute), _) => Phase::Backward,
            (Some(AutogradPass::Forward), Phase::Backward) if !self.phases.reducing.has(time) => {
                Phase::Forward
            }
            (_, stage) => stage,
        }
    }

    pub fn stage_of(&self, id: WorkId) -> Phase {
        self.stage(
            self.ledger.op_of(&self.links, id),
            self.ledger.work.get(id).launched,
        )
    }
}
