//! Places the critical path on the timeline.
//!
//! The path comes from the dependency graph, from its end backwards. Work has recorded times, but
//! the host's nodes have only durations. So they are counted back from the work that follows them.
//! If a kernel runs from 100 to 130 µs after a gap of 5 µs, and the host's node before it takes
//! 20 µs, that node is drawn from 75 to 95 µs.

use super::PlacedRank;
use super::block::relative_to;
use super::tracks::Track;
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
    let mut placed_ranks = vec![None; graph.ranks.len()];
    for &(view, shift) in ranks {
        if let Some(index) = graph.index_of(view) {
            placed_ranks[index] = Some((view, shift));
        }
    }

    let mut spans = Vec::new();
    // The time to which the walk back along the path has come.
    let mut reached: Option<i64> = None;
    for segment in graph.as_recorded().path() {
        let Some((view, shift)) = placed_ranks[segment.rank] else {
            // The path passes through a rank that is not drawn.
            let time = (segment.own_time + segment.gap).round() as i64;
            reached = reached.map(|reached| reached.saturating_sub(time));
            continue;
        };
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

/// When the last work of a rank's busiest device ends, on the shown rank's clock.
fn end_of_run(view: &View, shift: i64) -> Option<i64> {
    let window = view.processor(view.main_processor()).window?;
    Some(window.end.saturating_add(shift))
}
