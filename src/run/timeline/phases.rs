//! Divides a training step into phases, by what the host was doing.
//!
//! The loader and the optimizer have ranges of their own. A backward pass is a series of autograd's
//! nodes, together with the gaps between them. The forward phase is all the rest. GPU work belongs
//! to the phase in which it was launched, however much later it runs.
//!
//! ```text
//! host    [ DataLoader ] [ linear ] [ loss ] [ node ] [ node ] [ node ] [ Optimizer.step ]
//! phase   |    data    |       forward       |        backward        | |   optimizer    |
//! ```

use crate::link::{AutogradPass, Links, MarkedPhase};
use crate::names::Tag;
use crate::run::View;
use crate::trace::{IdVec, Intervals, Marks, NameId, OpId, Span, Trace, WorkId, row};
use crate::vocabulary::vocabulary;

vocabulary! {
    /// A part of a training step, as results name it. [`AutogradPass`] is autograd's own, coarser
    /// view of an operator.
    pub(crate) enum Phase {
        Data = "data",
        Forward = "forward",
        Backward = "backward",
        Optimizer = "optimizer",
    }
}
row!(Phase[Data, Forward, Backward, Optimizer]);

/// When the host was in each phase. The phases are disjoint, and all other time is `Forward`.
pub(crate) struct Phases {
    pub data: Intervals,
    /// One interval for each backward pass.
    pub backward: Intervals,
    pub optimizer: Intervals,
    /// When DDP's reducer handed the gradients back. This is the end of a backward pass, although
    /// autograd does not know it as such.
    reducing: Intervals,
}

impl Phases {
    pub(crate) fn new(trace: &Trace, links: &Links) -> Self {
        let is_reducer = Tag::GradientReducer.among(trace);
        let backward = backward_passes(trace, links, &is_reducer);
        let optimizer = optimizer_steps(trace, &backward);
        let data = loader_ranges(trace)
            .into_iter()
            .flat_map(|span| backward.gaps_in(span))
            .flat_map(|span| optimizer.gaps_in(span))
            .collect();
        Self {
            data: Intervals::union(data),
            backward,
            optimizer,
            reducing: trace.time_in(&is_reducer),
        }
    }

    /// When the host was in the phase. It is `None` for the forward phase, which is all the rest.
    pub fn time_in(&self, phase: Phase) -> Option<&Intervals> {
        match phase {
            Phase::Data => Some(&self.data),
            Phase::Forward => None,
            Phase::Backward => Some(&self.backward),
            Phase::Optimizer => Some(&self.optimizer),
        }
    }

    /// The phase that the host was in at `time`.
    pub fn at(&self, time: i64) -> Phase {
        if self.data.has(time) {
            Phase::Data
        } else if self.backward.has(time) {
            Phase::Backward
        } else if self.optimizer.has(time) {
            Phase::Optimizer
        } else {
            Phase::Forward
        }
    }

    /// The phase of an operator that runs, or launches work, at `time`. What autograd knows of the
    /// operator comes first, because threads can be in different phases at once.
    pub fn of_op(&self, links: &Links, op: Option<OpId>, time: i64) -> Phase {
        let Some(op) = op else {
            return self.at(time);
        };
        if links.autograd.pass(op) != AutogradPass::Forward {
            return Phase::Backward;
        }
        // An operator outside autograd's engine is only part of a backward pass if it is the
        // reducer's.
        match self.at(time) {
            Phase::Backward if !self.reducing.has(time) => Phase::Forward,
            host_phase => host_phase,
        }
    }

    /// The phase of a GPU event that was launched at `launched`. A CUDA graph can hold a whole
    /// step, so its annotations come before the phase of its launch.
    pub fn of_gpu_event(&self, links: &Links, event: WorkId, launched: i64) -> Phase {
        match links.graph_marks.of(event).phase {
            MarkedPhase::Backward => Phase::Backward,
            MarkedPhase::Optimizer => Phase::Optimizer,
            MarkedPhase::OfLaunch => self.of_op(links, links.gpu.get(event).op, launched),
        }
    }
}

impl View {
    /// The phase of an operator that runs, or launches work, at `time`.
    pub fn phase_at(&self, op: Option<OpId>, time: i64) -> Phase {
        self.phases.of_op(&self.links, op, time)
    }

    /// The phase in which a piece of work was launched.
    pub fn phase_of_work(&self, id: WorkId) -> Phase {
        let launched = self.work(id).launched;
        if self.on_gpu() {
            return self.phases.of_gpu_event(&self.links, id, launched);
        }
        self.phase_at(self.ledger.op_of(&self.links, id), launched)
    }
}

/// The backward passes. Each consists of autograd's nodes and the gaps between them in which no
/// other operator begins, and reaches on to the end of the reducer's work.
fn backward_passes(trace: &Trace, links: &Links, is_reducer: &IdVec<NameId, bool>) -> Intervals {
    // Without operators, only the names of the user's ranges can tell.
    if trace.events.operators.len() == 0 {
        return trace.time_in(&Tag::UserBackward.among(trace));
    }
    let outermost_ops = trace
        .events
        .operators
        .select(|id| links.tree.parent(id).is_none().then_some(id));

    let mut passes = Vec::<Span>::new();
    // Whether the next of autograd's nodes continues the last pass.
    let mut is_in_pass = false;
    for id in outermost_ops {
        let op = trace.op(id);
        let is_backward = links.autograd.pass(id) != AutogradPass::Forward;
        let continues_pass = (is_backward && is_in_pass) || is_reducer[op.name];
        if continues_pass && let Some(pass) = passes.last_mut() {
            *pass = pass.hull(op.span);
        } else if is_backward {
            passes.push(op.span);
            is_in_pass = true;
        } else {
            // Another thread's operator that begins during a node does not end the pass.
            let begins_during_node = passes.last().is_some_and(|pass| op.span.start < pass.end);
            if !begins_during_node {
                is_in_pass = false;
            }
        }
    }
    Intervals::union(passes)
}

/// The optimizer's steps. An optimizer that is given a closure runs the forward and backward passes
/// inside its step, so only the time after the last backward pass counts.
fn optimizer_steps(trace: &Trace, backward: &Intervals) -> Intervals {
    let mut steps = Vec::new();
    for mut step in trace.time_in(&Tag::OptimizerStep.among(trace)).iter() {
        if let Some(last_pass) = backward.parts_in(step).last() {
            step.start = last_pass.end;
        }
        steps.push(step);
    }
    Intervals::union(steps)
}

/// The data loader's ranges on threads that also call the GPU's runtime. A loader on a thread of
/// its own holds nothing up. In a trace without such calls, all of the loader's ranges count.
fn loader_ranges(trace: &Trace) -> Vec<Span> {
    let is_loader = Tag::DataLoading.among(trace);
    let ranges: Vec<OpId> = trace
        .events
        .annotations
        .select(|id| is_loader[trace.op(id).name].then_some(id));
    if ranges.is_empty() {
        return Vec::new();
    }

    let launches = &trace.events.launches;
    let launching_threads = Marks::new(trace.symbols.threads.len());
    for call in launches.iter() {
        launching_threads.set(call.thread);
    }
    ranges
        .into_iter()
        .map(|id| trace.op(id))
        .filter(|range| launches.is_empty() || launching_threads.has(range.thread))
        .map(|range| range.span)
        .collect()
}
