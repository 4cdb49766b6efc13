//! Finds first calls that are far slower than later ones, without any other sign of a cold start.
//!
//! The first `aten::mm` may take 72 ms while cuBLAS loads, and all later ones 20 µs. Nothing in the
//! trace says why, but the later calls show that it happens only once.
//!
//! ```text
//! step          1             2      3      4
//! aten::mm      72 ms         20 µs  20 µs  20 µs     cold: the later steps are quick
//! aten::conv2d  15 ms         15 ms  15 ms  15 ms     not cold: the later steps repeat it
//! aten::copy_   9 ms, large   1 µs, small             unknown: on a CPU, other shapes prove nothing
//! ```

use super::threads::HostThreads;
use crate::link::{Links, StepId, Steps};
use crate::names::Tag;
use crate::run::Ledger;
use crate::trace::{FastIndexMap, Id, Ids, Intervals, NameId, SignatureId, Span, Trace};
use rustc_hash::FxHashSet;

/// A shorter stall is not worth calling a cold start.
const MIN_STALL_NS: i64 = 1_000_000;
/// A cold call takes at least this many times as long as most later calls.
const MIN_SLOWDOWN: i64 = 10;
/// A cold call takes at least this many times as long as any call in the later half of the steps.
const MIN_RATIO_TO_LATE_CALLS: i64 = 4;
/// Outside the first step, only so many of the first calls can be cold.
const MAX_COLD_CALLS: usize = 4;
/// At least this many later calls must be there to compare with.
const MIN_LATER_CALLS: usize = 2;
/// Only this many later calls are compared with.
const MAX_LATER_CALLS: usize = 64;
/// A stall takes at least this long for each operator inside it. Otherwise the call is long because
/// it does much, as a prefill does among decodes.
const MIN_STALL_PER_OPERATOR_NS: i64 = 200_000;

/// One call of an operator or of a Python function.
#[derive(Clone, Copy)]
struct Occurrence {
    name: NameId,
    signature: SignatureId,
    span: Span,
    is_operator: bool,
}

pub(super) fn slow_first_calls(
    trace: &Trace,
    links: &Links,
    ledger: &Ledger,
    threads: &HostThreads,
    waiting: &Intervals,
) -> Vec<Span> {
    let finder = Finder {
        trace,
        steps: &links.steps,
        on_gpu: ledger.on_gpu,
        waiting,
    };
    let mut stalls = finder.stalls_among(trace.events.operators, |id| {
        let op = trace.op(id);
        threads.drives(op.thread).then_some(Occurrence {
            name: op.name,
            signature: op.signature,
            span: op.span,
            is_operator: true,
        })
    });
    // One function does many different things, so only whole steps make its calls comparable.
    if links.steps.all.len() > 1 {
        let frames = &trace.events.frames;
        stalls.extend(finder.stalls_among(frames.ids(), |id| {
            let frame = frames.get(id);
            threads.drives(frame.thread).then_some(Occurrence {
                name: frame.name,
                signature: SignatureId::EMPTY,
                span: frame.span,
                is_operator: false,
            })
        }));
    }
    stalls
}

struct Finder<'a> {
    trace: &'a Trace,
    steps: &'a Steps,
    on_gpu: bool,
    waiting: &'a Intervals,
}

impl Finder<'_> {
    /// The cold calls among the rows of one table, which are in order of time.
    fn stalls_among<I: Id>(
        &self,
        ids: Ids<I>,
        call_of: impl Fn(I) -> Option<Occurrence> + Sync,
    ) -> Vec<Span> {
        let long_calls =
            ids.select(|id| call_of(id).filter(|call| call.span.length() >= MIN_STALL_NS));
        let candidates = self.not_repeated_late(long_calls);
        if candidates.is_empty() {
            return Vec::new();
        }
        let names: FxHashSet<NameId> = candidates.iter().map(|call| call.name).collect();
        let mut by_name: FastIndexMap<NameId, Vec<Occurrence>> = FastIndexMap::default();
        let mut by_shapes: FastIndexMap<_, Vec<Occurrence>> = FastIndexMap::default();
        for call in ids.select(|id| call_of(id).filter(|call| names.contains(&call.name))) {
            by_name.entry(call.name).or_default().push(call);
            if call.signature != SignatureId::EMPTY {
                by_shapes
                    .entry((call.name, call.signature))
                    .or_default()
                    .push(call);
            }
        }

        let mut stalls = Vec::new();
        for call in candidates {
            let with_same_shapes = by_shapes.get(&(call.name, call.signature));
            let is_cold = with_same_shapes.is_some_and(|calls| self.is_slow_first(call, calls))
                || (self.size_is_irrelevant(call)
                    && self.is_slow_first(call, &by_name[&call.name]));
            if is_cold {
                stalls.push(call.span);
            }
        }
        stalls
    }

    /// Those of the `long_calls` that stall, and are far longer than any of their name in the later
    /// half of the steps.
    fn not_repeated_late(&self, mut long_calls: Vec<Occurrence>) -> Vec<Occurrence> {
        let mut longest_late: FastIndexMap<NameId, i64> = FastIndexMap::default();
        for &call in &long_calls {
            if self.step_of(call) >= self.steps.first_of_later_half() {
                let longest = longest_late.entry(call.name).or_default();
                *longest = self.working_time(call).max(*longest);
            }
        }
        long_calls.retain(|&call| {
            let time = self.working_time(call);
            let late_time = longest_late.get(&call.name).copied().unwrap_or(0);
            time >= MIN_STALL_NS
                && time / MIN_RATIO_TO_LATE_CALLS >= late_time
                && time / MIN_STALL_PER_OPERATOR_NS >= self.operators_in(call.span) as i64
                && !Tag::BuiltinFrame.fits(self.trace.name(call.name))
        });
        long_calls
    }

    /// Whether `call` is one of the first among `like_calls`, and most of the later ones are quick.
    fn is_slow_first(&self, call: Occurrence, like_calls: &[Occurrence]) -> bool {
        let earlier = like_calls.partition_point(|other| other.span.start < call.span.start);
        let has_steps = self.steps.all.len() > 1;
        let is_in_first_step = has_steps && self.step_of(call) == 0;
        if earlier >= MAX_COLD_CALLS && !is_in_first_step {
            return false;
        }
        // What was quick in an earlier step is not slow because it is new, as with a checkpoint.
        let quick_time = self.working_time(call) / MIN_SLOWDOWN;
        let was_quick_before = has_steps
            && !is_in_first_step
            && like_calls[..earlier].iter().any(|&other| {
                self.step_of(other) < self.step_of(call) && self.working_time(other) <= quick_time
            });
        if was_quick_before {
            return false;
        }
        let not_later = like_calls.partition_point(|other| {
            other.span.start < call.span.end
                || (has_steps && self.step_of(*other) <= self.step_of(call))
        });
        let later = &like_calls[not_later..];
        let compared = &later[..later.len().min(MAX_LATER_CALLS)];
        let quick = compared
            .iter()
            .filter(|&&other| self.working_time(other) <= quick_time)
            .count();
        let needed = if has_steps { 1 } else { MIN_LATER_CALLS };
        quick >= needed && 4 * quick >= 3 * compared.len()
    }

    /// Whether the call's time on the host does not depend on its tensors, because it computes
    /// nothing itself.
    fn size_is_irrelevant(&self, call: Occurrence) -> bool {
        if !call.is_operator && self.operators_in(call.span) == 0 {
            return true;
        }
        self.on_gpu && super::cpu_compute::has_api_call(self.trace, call.span)
    }

    fn step_of(&self, call: Occurrence) -> usize {
        match self.steps.at(call.span.start) {
            Some(step) => step.index(),
            None if call.span.start < self.steps.all[StepId::from_index(0)].span.start => 0,
            None => self.steps.all.len(),
        }
    }

    fn working_time(&self, call: Occurrence) -> i64 {
        call.span.length() - self.waiting.within(call.span)
    }

    /// How many operators start in the span.
    fn operators_in(&self, span: Span) -> usize {
        let trace = self.trace;
        super::profiler::count_in(trace.events.operators, span, |id| trace.op(id).span.start)
    }
}
