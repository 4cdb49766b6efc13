//! Infers steps from a range that the user has put around each of them.
//!
//! Nothing marks such a range but its name, as in `step`, `iteration 12` or `train_batch_3`. Numbers
//! in a name do not count. The range must repeat, and most kernels must be launched from its first
//! start to its last end. Whatever precedes the first range is set-up, and belongs to no step.

use super::steps::ALL_TIME;
use crate::names::Tag;
use crate::trace::{FastIndexMap, Span, Trace};
use std::cmp::Reverse;

/// A range is a whole step, and not one phase of it, if it holds this percentage of the launches.
const MIN_PERCENT_IN_WHOLE_STEPS: usize = 90;

/// The start of each step and the end of the last, or nothing. `launch_times` must be in order.
pub(super) fn edges_from_ranges(trace: &Trace, launch_times: &[i64]) -> Vec<i64> {
    let launches_in = |span: Span| {
        let before = launch_times.partition_point(|&time| time < span.start);
        launch_times.partition_point(|&time| time <= span.end) - before
    };
    let launches_inside = |spans: &[Span]| spans.iter().copied().map(launches_in).sum::<usize>();

    // Of two ranges around the same launches, the one that repeats less often is the outer one.
    let candidates = repeating_ranges(trace).into_iter().rev();
    let Some(spans) = candidates.max_by_key(|spans| (launches_inside(spans), Reverse(spans.len())))
    else {
        return Vec::new();
    };
    let all = spans[0].hull(spans[spans.len() - 1]);
    let are_whole_steps =
        100 * launches_inside(&spans) >= MIN_PERCENT_IN_WHOLE_STEPS * launches_in(all);
    if !are_whole_steps || 2 * launches_in(all) <= launch_times.len() {
        return Vec::new();
    }
    let mut edges: Vec<i64> = spans.iter().map(|span| span.start).collect();
    edges.push(all.end.saturating_add(1).min(ALL_TIME.end));
    edges
}

/// For each name that may be a step's, its spans in order, if there are several and none overlap.
fn repeating_ranges(trace: &Trace) -> Vec<Vec<Span>> {
    let may_be_step = Tag::UserStep.among(trace);
    let ranges = trace.events.annotations.select(|id| {
        let range = trace.op(id);
        may_be_step[range.name].then_some((range.name, range.span))
    });
    let mut spans_by_name: FastIndexMap<String, Vec<Span>> = FastIndexMap::default();
    for (name, span) in ranges {
        let without_numbers = trace.name(name).replace(|c: char| c.is_ascii_digit(), "");
        spans_by_name.entry(without_numbers).or_default().push(span);
    }
    let mut repeating: Vec<Vec<Span>> = spans_by_name.into_values().collect();
    repeating.retain(|spans| spans.len() > 1 && spans.is_sorted_by(|a, b| a.end <= b.start));
    repeating
}
