//! Places the critical path on the timeline.
//!
//! The path comes from the dependency graph, from its end backwards. Work has recorded times, but
//! the host's nodes have only durations. So they are counted back from the work that follows them.
//! If a kernel runs from 100 to 130 µs after a gap of 5 µs, and the host's node before it takes
//! 20 µs, that node is drawn from 75 to 95 µs.

use super::block::relative_to;
use super::tracks::Track;
use super::{PlacedRank, is_same_rank};
use crate::analysis::predict::path::Cause;
use crate::run::View;
use crate::run::dependencies::Graph;
use crate::trace::Span;

/// A part of the critical path that lies on one track of one rank.
pub(super) struct CriticalSpan {
    pub rank: Option<u64>,
    pub track: Track,
    /// In nanoseconds from the start of the window.
    pub span: Span,
}

/// The parts of the whole run's critical path that are inside `window`, in order of time. The
/// window is on the shown rank's clock.
pub(super) fn critical_spans(
    graph: &Graph,
    ranks: &[PlacedRank],
    window: Span,
) -> Vec<CriticalSpan> {
    let shifts: Vec<i64> = graph
        .ranks
        .iter()
        .map(|rank| clock_shift(ranks, &rank.view))
        .collect();

    let mut spans = Vec::new();
    // The time to which the walk back along the path has come.
    let mut reached: Option<i64> = None;
    for segment in graph.as_recorded().path() {
        let view = &graph.ranks[segment.rank].view;
        let shift = shifts[segment.rank];
        let activity = segment.node.activity;

        let track;
        let end;
        if let Some(work) = segment.node.work
            && activity.is_work()
        {
            track = Track::of(view, work);
            end = Some(view.work(work).span.end.saturating_add(shift));
        } else {
            track = match Cause::of(activity) {
                Cause::Communication => Track::Communicating,
                _ => Track::Host,
            };
            // If no work follows the node, it ends with its rank's run.
            end = reached.or_else(|| end_of_run(view, shift));
        }
        let Some(end) = end else {
            continue;
        };

        let start = end.saturating_sub(segment.own_time.round() as i64);
        reached = Some(start.saturating_sub(segment.gap.round() as i64));
        if let Some(span) = relative_to(window, Span { start, end }) {
            let rank = view.trace.metadata.rank;
            spans.push(CriticalSpan { rank, track, span });
        }
    }
    spans.reverse();
    spans
}

/// What moves a rank's times onto the shown rank's clock, or 0 if the rank is not among `ranks`.
fn clock_shift(ranks: &[PlacedRank], view: &View) -> i64 {
    let placed = ranks.iter().find(|(other, _)| is_same_rank(view, other));
    placed.map_or(0, |&(_, shift)| shift)
}

/// When the last work of a rank's busiest device ends, on the shown rank's clock.
fn end_of_run(view: &View, shift: i64) -> Option<i64> {
    let window = view.processor(view.main_processor()).window?;
    Some(window.end.saturating_add(shift))
}
