//! Finds when operators computed on the CPU.
//!
//! Without a GPU, that is the ledger's work. Beside a GPU, it is the operators that last long and
//! call nothing of the GPU's, such as those of an optimizer that keeps its state on the CPU.

use super::profiler::count_in;
use super::threads::HostThreads;
use crate::cost::is_free;
use crate::names::Tag;
use crate::run::View;
use crate::trace::{Intervals, Span, Trace};
use std::sync::Arc;

/// Dispatching an operator takes less than this, so a longer one that launches nothing computes.
const MIN_COMPUTING_NS: i64 = 30_000;
/// An operator that computes nothing, and calls no other, takes less than this.
const MAX_DISPATCH_NS: i64 = 5_000;

pub(super) fn time_computing(view: &View) -> Arc<Intervals> {
    if !view.on_gpu() && view.times_measure_real_work() {
        return Arc::clone(&view.processor(view.main_processor()).compute);
    }
    Arc::clone(&view.host.cpu_compute)
}

/// When the driving threads' operators computed, in a run whose work is on a GPU.
pub(super) fn beside_gpu(trace: &Trace, threads: &HostThreads) -> Intervals {
    let may_compute = trace.by_name(|name| Tag::Aten.fits(name) && !is_free(name));
    let spans = trace.events.operators.select(|id| {
        if trace.op(id).span.length() < MIN_COMPUTING_NS {
            return None;
        }
        let op = trace.op(id);
        let computes = may_compute[op.name]
            && threads.drives(op.thread)
            && !has_api_call(trace, op.span)
            && !only_dispatches(trace, op.span);
        computes.then_some(op.span)
    });
    Intervals::union(spans)
}

/// Whether the span is long only because it holds so many operators, as when one makes many views.
fn only_dispatches(trace: &Trace, span: Span) -> bool {
    let operators = count_in(trace.events.operators, span, |id| trace.op(id).span.start);
    span.length() < operators as i64 * MAX_DISPATCH_NS
}

/// Whether any call of the GPU's runtime or driver, other than a mere query, starts in the span.
pub(super) fn has_api_call(trace: &Trace, span: Span) -> bool {
    /// A watchdog's queries come singly, so a span with more calls than this has others too.
    const MAX_EXAMINED_CALLS: usize = 64;

    let calls = &trace.events.launches;
    let (_, since) = calls
        .ids()
        .partition(|id| calls.get(id).span.start < span.start);
    since
        .iter()
        .take(MAX_EXAMINED_CALLS)
        .map(|id| calls.get(id))
        .take_while(|call| call.span.start < span.end)
        .any(|call| !Tag::QueryCall.fits(trace.name(call.name)))
}
