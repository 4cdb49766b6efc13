//! The work and calls of a trace without GPU events, timed by the operators themselves.
//!
//! An operator's *own time* is the part of its span that none of its children covers. Each unbroken
//! span of own time is one piece of work, and is charged to the call of the operator's
//! [owner](super::ownership). The own time of views, allocations and wrappers is the framework's
//! overhead. It is no work, and so it shows as idle time.
//!
//! ```text
//! time in µs     0   2   4   6       40    50      98  100
//! aten::linear   |-------------------------------------|    wrapper: no work
//!   aten::t          |---|                                  view: no work
//!   aten::addmm              |---------------------|        work 6..40 and 50..98
//!     aten::copy_                    |-----|                work 40..50, charged to aten::addmm
//! ```
//!
//! The result is one call, of `aten::addmm`, with three pieces of work that take 92 µs together.

use super::fake_tensors::{FakeTensors, without_impossible_cost};
use super::pricing::Pricer;
use crate::cost::is_free;
use crate::device::Device;
use crate::link::Links;
use crate::names::Tag;
use crate::parallel::{mapped, waves};
use crate::run::{Bucket, Call, CallId, Ledger, Phases, Processor, ProcessorId, Settings, Work};
use crate::trace::{Id, IdVec, Ids, NameId, OpId, OpKind, Packer, Span, WorkId};
use rayon::prelude::*;

/// An operator that calls others and has less own time than this, in nanoseconds, only dispatches.
/// With more, an operator that has no formula may be computing something itself.
const MIN_COMPUTING_OWN_TIME: i64 = 100_000;

const WHY_CPU_IS_UNKNOWN: &str =
    "a trace does not describe its CPU (`python -m rooftrace.measure_peaks cpu.toml` does)";

impl Ledger {
    /// Fills the tables of processors, work, calls and prices from the trace's operators.
    pub(super) fn add_cpu_work(&mut self, pricer: Pricer, phases: &Phases, settings: &Settings) {
        let device = match &settings.device {
            Some(device) => Ok(device.clone()),
            None => Err(WHY_CPU_IS_UNKNOWN.to_owned()),
        };
        let mut cpu = Processor::new(None, device);
        if self.times_measure_real_work && settings.device.as_ref().is_some_and(Device::is_built_in)
        {
            cpu.other_real_device = Some("a CPU".to_owned());
        }
        let processor = self.processors.push(cpu);

        let sweep = OperatorSweep::new(self, &pricer, phases, processor);
        let forests = &pricer.links.tree.forests;
        let forests = pricer.optimizer.join_forests_across_merged_calls(forests);
        let mut calls = Packer::default();
        let mut work = Packer::default();
        // Packing after each wave keeps only a few forests' unpacked rows in memory.
        for wave in waves(&forests) {
            let wave = mapped(wave, &|&forest| sweep.calls_and_work(forest));
            append_wave(wave, &mut calls, &mut work);
        }
        work.extend(&self.communication_work(pricer.links, processor));

        self.calls = calls.finish();
        self.work = work.finish();
        self.prices = pricer.finish().into();
    }

    /// One piece of work for each collective.
    fn communication_work(&self, links: &Links, processor: ProcessorId) -> Vec<Work> {
        self.collectives
            .iter()
            .map(|collective| Work {
                span: collective.span,
                launched: collective.launched,
                call: None,
                step: links.steps.at(collective.launched),
                processor,
                bucket: Bucket::Communication,
            })
            .collect()
    }
}

/// The calls and work that one thread found in one forest of the operator tree.
#[derive(Default)]
struct ForestRows {
    calls: Vec<Call>,
    /// The `CallId`s of this work are indices into `calls`, and not yet those of the ledger.
    work: Vec<Work>,
}

/// Appends the rows of consecutive forests to the ledger's tables, and renumbers their calls.
fn append_wave(
    wave: Vec<ForestRows>,
    all_calls: &mut Packer<CallId, Call>,
    all_work: &mut Packer<WorkId, Work>,
) {
    let mut new_calls = Vec::new();
    let mut new_work = Vec::new();
    let mut first_call_indices = Vec::new();
    let mut call_count = all_calls.len();
    for rows in wave {
        first_call_indices.push(call_count);
        call_count += rows.calls.len();
        new_calls.push(rows.calls);
        new_work.push(rows.work);
    }
    new_work
        .par_iter_mut()
        .zip(first_call_indices)
        .for_each(|(work, first_call_index)| shift_call_ids(work, first_call_index));
    all_calls.extend_all(&new_calls);
    all_work.extend_all(&new_work);
}

fn shift_call_ids(work: &mut [Work], offset: usize) {
    for call in work.iter_mut().filter_map(|work| work.call.as_mut()) {
        *call = CallId::from_index(offset + call.index());
    }
}

/// What a name says about its operator.
struct NameFacts {
    /// The operator is a view, an allocation, a collective's call, or plumbing of the framework.
    does_no_work: bool,
    runs_compiled_graph: bool,
    /// The operator is one of PyTorch's own nodes of autograd, which leave all computing to the
    /// operators inside them. A user's `autograd.Function` can compute by any means.
    is_built_in_node: bool,
}

impl NameFacts {
    fn new(name: &str) -> Self {
        Self {
            does_no_work: is_free(name)
                || Tag::CommunicationOp.fits(name)
                || Tag::AutogradPlumbing.fits(name)
                || Tag::PythonSubclass.fits(name)
                || Tag::PythonDispatchMode.fits(name),
            runs_compiled_graph: Tag::CompiledGraph.fits(name),
            is_built_in_node: Tag::BuiltInNode.fits(name),
        }
    }
}

/// A call that the sweep has opened, and that may still gain work.
#[derive(Clone, Copy)]
struct OpenCall {
    id: CallId,
    bucket: Bucket,
}

/// Turns operators into calls and work. Many threads share it, each with a forest of its own.
struct OperatorSweep<'a> {
    ledger: &'a Ledger,
    pricer: &'a Pricer<'a>,
    phases: &'a Phases,
    processor: ProcessorId,
    names: IdVec<NameId, NameFacts>,
    fake_tensors: FakeTensors,
}

impl<'a> OperatorSweep<'a> {
    fn new(
        ledger: &'a Ledger,
        pricer: &'a Pricer<'a>,
        phases: &'a Phases,
        processor: ProcessorId,
    ) -> Self {
        Self {
            ledger,
            pricer,
            phases,
            processor,
            names: pricer.trace.by_name(NameFacts::new),
            fake_tensors: FakeTensors::new(pricer.trace),
        }
    }

    /// Sweeps one forest, which is a range of operators that holds only whole nests.
    fn calls_and_work(&self, forest: Ids<OpId>) -> ForestRows {
        let is_fake = self.fake_tensors.ops_without_work(forest, self.pricer);
        let mut rows = ForestRows::default();
        let mut call_of_op: Vec<Option<OpenCall>> = vec![None; forest.len()];
        let mut own_spans = Vec::new();
        for op in forest.iter() {
            if is_fake[forest.offset(op)] {
                continue;
            }
            let owner = self.pricer.owner(op);
            let real_owner = owner.filter(|&owner| !is_fake[forest.offset(owner)]);
            let Some(payer) = self.find_work(op, real_owner, &mut own_spans) else {
                continue;
            };
            let open_call = *call_of_op[forest.offset(payer)]
                .get_or_insert_with(|| self.open_call(payer, &mut rows.calls));
            let call = &mut rows.calls[open_call.id.index()];
            for &span in &own_spans {
                call.time += span.length();
                rows.work.push(Work {
                    span,
                    launched: span.start,
                    call: Some(open_call.id),
                    step: call.step,
                    processor: self.processor,
                    bucket: open_call.bucket,
                });
            }
        }
        rows
    }

    /// Puts the spans in which `op` itself works into `own_spans`, and returns the operator whose
    /// call pays for them. Returns `None` if the operator's own time is only overhead.
    fn find_work(&self, op: OpId, owner: Option<OpId>, own_spans: &mut Vec<Span>) -> Option<OpId> {
        // Inductor's own kernels are no operators. They show only as the time between the
        // operators of a compiled graph, apart from any time in which the graph is being compiled.
        if self.is_innermost_compiled_graph(op) {
            self.find_own_spans(op, own_spans);
            *own_spans = own_spans
                .iter()
                .flat_map(|&span| self.fake_tensors.compiling.gaps_in(span))
                .collect();
            return Some(owner.unwrap_or(op));
        }
        if owner.is_some() {
            self.find_own_spans(op, own_spans);
            return owner;
        }
        // No formula covers this operator. If it computes, it becomes an unmodeled call.
        if self.facts(op).does_no_work {
            return None;
        }
        self.find_own_spans(op, own_spans);
        if self.is_wrapper(op, own_spans) {
            return None;
        }
        Some(op)
    }

    fn facts(&self, op: OpId) -> &NameFacts {
        &self.names[self.pricer.trace.op(op).name]
    }

    fn is_innermost_compiled_graph(&self, op: OpId) -> bool {
        if !self.facts(op).runs_compiled_graph {
            return false;
        }
        let mut children = self.pricer.links.tree.children(op);
        !children.any(|child| self.facts(child).runs_compiled_graph)
    }

    /// Whether an operator without an owner leaves the work to its children, so that its own time
    /// is only dispatch.
    fn is_wrapper(&self, id: OpId, own_spans: &[Span]) -> bool {
        let op = self.pricer.trace.op(id);
        let own_time: i64 = own_spans.iter().map(|span| span.length()).sum();
        // An operator that has a formula, but no owner, has given way to an operator inside it.
        let gave_way = self.pricer.ownership.rules[op.name].is_some();
        let mostly_waits = own_time < op.span.length() / 2;
        let computes_itself = !gave_way
            && !mostly_waits
            && !self.facts(id).is_built_in_node
            && own_time >= MIN_COMPUTING_OWN_TIME;
        if computes_itself {
            return false;
        }
        // A node of autograd that takes little time itself only routes gradients.
        if op.kind == OpKind::BackwardNode {
            return true;
        }
        let mut children = self.pricer.links.tree.children(id);
        children.any(|child| !self.facts(child).does_no_work)
    }

    fn find_own_spans(&self, op: OpId, own_spans: &mut Vec<Span>) {
        let trace = self.pricer.trace;
        let children = self.pricer.links.tree.children(op);
        let child_spans = children.map(|child| trace.op(child).span);
        find_uncovered_parts(trace.op(op).span, child_spans, own_spans);
    }

    /// Prices the operator, and adds a call without any time for it to `calls`.
    fn open_call(&self, op: OpId, calls: &mut Vec<Call>) -> OpenCall {
        let pricer = self.pricer;
        let mut quote = pricer.quote_op(op, None);
        // An operator that only launches work is fast for another reason than meta tensors.
        if self.ledger.times_measure_real_work {
            quote = without_impossible_cost(quote, op, pricer);
        }
        let start = pricer.trace.op(op).span.start;
        let step = pricer.links.steps.at(start);
        let phase = self.phases.of_op(pricer.links, Some(op), start);
        let id = CallId::from_index(calls.len());
        calls.push(
            self.ledger
                .new_call(quote, Some(op), step, phase, self.processor),
        );
        let bucket = if quote.has_cost() {
            Bucket::Modeled
        } else {
            Bucket::Unmodeled
        };
        OpenCall { id, bucket }
    }
}

/// Replaces the contents of `parts` by the parts of `whole` that none of `children` covers. The
/// children come in the order of their starts.
fn find_uncovered_parts(whole: Span, children: impl Iterator<Item = Span>, parts: &mut Vec<Span>) {
    parts.clear();
    let mut start = whole.start;
    // An empty child at the very end closes the last part.
    for child in children.chain([Span::at(whole.end)]) {
        let end = child.start.min(whole.end);
        if end > start {
            parts.push(Span { start, end });
        }
        start = start.max(child.end);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn span(start: i64, end: i64) -> Span {
        Span { start, end }
    }

    fn uncovered(whole: Span, children: &[Span]) -> Vec<Span> {
        let mut parts = Vec::new();
        find_uncovered_parts(whole, children.iter().copied(), &mut parts);
        parts
    }

    #[test]
    fn own_time_lies_around_the_children() {
        let parts = uncovered(span(6, 98), &[span(40, 50)]);
        assert_eq!(parts, [span(6, 40), span(50, 98)]);
    }

    #[test]
    fn a_child_that_outlasts_its_parent_leaves_no_own_time_after_it() {
        let parts = uncovered(span(0, 10), &[span(0, 3), span(8, 12)]);
        assert_eq!(parts, [span(3, 8)]);
    }
}
