//! Work and calls of a trace without GPU events, timed by the operators themselves.

use super::fake_tensors::{FakeTensors, if_possible};
use super::pricing::Pricer;
use crate::cost::is_free;
use crate::link::{Collective, Links};
use crate::names::Tag;
use crate::parallel::waves;
use crate::run::{Bucket, Call, CallId, Ledger, Processor, ProcessorId, Settings, Work};
use crate::trace::{Id, IdVec, Ids, NameId, OpId, OpKind, Packer, Span, Trace};
use rayon::prelude::*;

/// What a name says about its operator.
struct Nature {
    does_no_work: bool,
    runs_compiled_graph: bool,
}

impl Ledger {
    pub(crate) fn add_cpu_work(&mut self, pricer: Pricer, settings: &Settings) {
        let unknown = || {
            "a trace does not describe its CPU (`python -m rooftrace.measure_peaks cpu.toml` does)"
                .to_owned()
        };
        let processor = self.processors.push(Processor::new(
            None,
            settings.device.clone().ok_or_else(unknown),
        ));
        let natures = pricer.trace.by_name(|name| Nature {
            does_no_work: is_free(name)
                || Tag::CommunicationOp.fits(name)
                || [
                    Tag::AutogradPlumbing,
                    Tag::PythonSubclass,
                    Tag::PythonDispatchMode,
                ]
                .iter()
                .any(|tag| tag.fits(name)),
            runs_compiled_graph: Tag::CompiledGraph.fits(name),
        });
        let fake_tensors = FakeTensors::new(pricer.trace);
        let mut calls = Packer::default();
        let mut work = Packer::default();
        let stretches = pricer
            .optimizer
            .keeping_groups_whole(&pricer.links.tree.stretches);
        for wave in waves(&stretches, |stretch| {
            self.cpu_work_in(stretch, &pricer, &natures, &fake_tensors, processor)
        }) {
            let (new_calls, mut new_work): (Vec<_>, Vec<_>) = wave.into_iter().unzip();
            let earlier = new_calls.iter().scan(calls.len(), |sum, new| {
                Some(std::mem::replace(sum, *sum + new.len()))
            });
            new_work
                .par_iter_mut()
                .zip(earlier.collect::<Vec<usize>>())
                .for_each(|(rows, earlier)| {
                    let ids = rows.iter_mut().filter_map(|work| work.call.as_mut());
                    ids.for_each(|call| *call = CallId::from_index(earlier + call.index()));
                });
            calls.extend_all(&new_calls);
            work.extend_all(&new_work);
        }
        let communication = |&Collective { span, launched, .. }: &Collective| {
            let step = pricer.links.steps.at(launched);
            Work {
                span,
                launched,
                call: None,
                step,
                processor,
                bucket: Bucket::Communication,
            }
        };
        work.extend(
            &self
                .collectives
                .iter()
                .map(communication)
                .collect::<Vec<_>>(),
        );
        (self.calls, self.work, self.prices) =
            (calls.finish(), work.finish(), pricer.finish().into());
    }

    /// The work names its calls by their place within the stretch.
    fn cpu_work_in(
        &self,
        stretch: Ids<OpId>,
        pricer: &Pricer,
        natures: &IdVec<NameId, Nature>,
        fake_tensors: &FakeTensors,
        processor: ProcessorId,
    ) -> (Vec<Call>, Vec<Work>) {
        let Pricer {
            trace,
            links,
            ownership,
            ..
        } = *pricer;
        let mut calls = Vec::<Call>::new();
        let mut work = Vec::new();
        let mut own_time = Vec::new();
        let mut of_op: Vec<Option<(CallId, Bucket)>> = vec![None; stretch.len()];
        let is_fake = fake_tensors.within(stretch, pricer);
        for id in stretch.iter().filter(|&id| !is_fake[stretch.offset(id)]) {
            let op = trace.op(id);
            let owner = pricer
                .owner(id)
                .filter(|&owner| !is_fake[stretch.offset(owner)]);
            // Inductor's own kernels are no operators, and show only as the time between those that are.
            let is_compiled_work = natures[op.name].runs_compiled_graph
                && !links
                    .tree
                    .children(id)
                    .any(|child| natures[trace.op(child).name].runs_compiled_graph);
            if owner.is_none()
                && !is_compiled_work
                && (natures[op.name].does_no_work || op.kind == OpKind::BackwardNode)
            {
                continue;
            }
            find_own_spans(trace, links, id, &mut own_time);
            if is_compiled_work {
                own_time = own_time
                    .iter()
                    .flat_map(|&span| fake_tensors.compiling.gaps_in(span))
                    .collect();
            }
            let own: i64 = own_time.iter().map(|span| span.length()).sum();
            // An operator that mostly waits for those inside it is a wrapper, and the rest is dispatch.
            let is_wrapper = || {
                (ownership.rules[op.name].is_some() || own < 100_000 || own < op.span.length() / 2)
                    && links
                        .tree
                        .children(id)
                        .any(|child| !natures[trace.op(child).name].does_no_work)
            };
            let Some(payer) = owner.or_else(|| (is_compiled_work || !is_wrapper()).then_some(id))
            else {
                continue;
            };
            let (call, bucket) = *of_op[stretch.offset(payer)].get_or_insert_with(|| {
                let quote = pricer.of_op(payer, None);
                let step = links.steps.at(trace.op(payer).span.start);
                let quote = if self.times_are_work {
                    if_possible(quote, payer, pricer)
                } else {
                    quote
                };
                calls.push(self.new_call(quote, Some(payer), step, processor));
                (
                    CallId::from_index(calls.len() - 1),
                    if quote.unit.is_some() {
                        Bucket::Modeled
                    } else {
                        Bucket::Unmodeled
                    },
                )
            });
            calls[call.index()].time += own;
            let step = calls[call.index()].step;
            let call = Some(call);
            work.extend(own_time.drain(..).map(|span| Work {
                span,
                launched: span.start,
                call,
                step,
                processor,
                bucket,
            }));
        }
        (calls, work)
    }
}

/// The parts of an operator's span that none of its children covers.
fn find_own_spans(trace: &Trace, links: &Links, op: OpId, spans: &mut Vec<Span>) {
    let whole = trace.op(op).span;
    let mut from = whole.start;
    spans.clear();
    for child in links
        .tree
        .children(op)
        .map(|child| trace.op(child).span)
        .chain([Span::at(whole.end)])
    {
        let end = child.start.min(whole.end);
        if end > from {
            spans.push(Span { start: from, end });
        }
        from = from.max(child.end);
    }
}
