//! Work and calls of a trace without GPU events, timed by the operators themselves.

use super::ownership::Ownership;
use super::pricing::Pricer;
use super::{Bucket, Call, CallId, Model, Processor, Work};
use crate::analysis::Options;
use crate::cost::is_free;
use crate::link::{Links, is_communication_op};
use crate::trace::{IdVec, OpId, OpKind, Span, Trace};

impl Model {
    pub(super) fn add_cpu_work(
        &mut self,
        trace: &Trace,
        links: &Links,
        ownership: &Ownership,
        pricer: &mut Pricer,
        options: &Options,
    ) {
        let device = options
            .device
            .clone()
            .ok_or_else(|| "a trace does not describe its CPU (scripts/measure_peaks.py does)".to_owned());
        let processor = self.processors.push(Processor::new(None, device));
        let no_work = trace.by_name(|name| {
            is_free(name)
                || is_communication_op(name)
                || name.starts_with("torch::autograd::")
                || name == "CheckpointFunction"
        });
        let mut of_op: IdVec<OpId, Option<CallId>> = IdVec::filled(None, trace.events.ops.len());
        // The compiler runs operators on fake tensors, which hold no data.
        let (compiles, mut is_fake) = (trace.by_name(is_compilation), IdVec::filled(false, of_op.len()));
        for &id in &links.order {
            let op = trace.op(id);
            is_fake[id] = compiles[op.name] || links.parent[id].is_some_and(|parent| is_fake[parent]);
            if is_fake[id] {
                continue;
            }
            let own_time = own_spans(trace, links, id);
            // An operator that mostly waits for those inside it is a wrapper, and the rest is dispatch.
            let is_overhead = || {
                let wraps = links.children(id).any(|child| !no_work[trace.op(child).name]);
                let own: i64 = own_time.iter().map(|span| span.length()).sum();
                no_work[op.name]
                    || op.kind == OpKind::BackwardNode
                    || (wraps && (ownership.rules[op.name].is_some() || own < 100_000 || own < op.span.length() / 2))
            };
            let Some(payer) = pricer.owner(id).or_else(|| (!is_overhead()).then_some(id)) else { continue };
            let step = links.steps.at(trace.op(payer).span.start);
            let call = *of_op[payer].get_or_insert_with(|| {
                let price = pricer.of_op(payer, None);
                self.calls.push(Call::new(price, Some(payer), step, processor))
            });
            for span in own_time {
                self.calls[call].time += span.length();
                self.work.push(Work {
                    span,
                    launched: span.start,
                    call: Some(call),
                    step,
                    processor,
                    bucket: Bucket::Unmodeled,
                });
            }
        }
        for call in &self.collectives {
            let step = links.steps.at(call.launched);
            self.work.push(Work {
                span: call.span,
                launched: call.launched,
                call: None,
                step,
                processor,
                bucket: Bucket::Communication,
            });
        }
    }
}

pub(crate) fn is_compilation(name: &str) -> bool {
    name.ends_with("(dynamo_timed)")
}

/// The parts of an operator's span that none of its children covers.
fn own_spans(trace: &Trace, links: &Links, op: OpId) -> Vec<Span> {
    let whole = trace.op(op).span;
    let (mut spans, mut from) = (Vec::new(), whole.start);
    for child in links.children(op).map(|child| trace.op(child).span).chain([Span::at(whole.end)]) {
        let end = child.start.min(whole.end);
        if end > from {
            spans.push(Span { start: from, end });
        }
        from = from.max(child.end);
    }
    spans
}
