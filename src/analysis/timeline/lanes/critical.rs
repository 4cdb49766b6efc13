//! Where on a timeline the critical path runs.

use super::blocks::Track;
use super::{PlacedRank, inside};
use crate::analysis::predict::path::Cause;
use crate::run::View;
use crate::run::dependencies::{Graph, Segment};
use crate::trace::Span;

pub(super) struct Stretch {
    pub rank: Option<u64>,
    pub track: Track,
    pub span: Span,
}

/// The host's nodes hold no times, so they are counted back from the work that follows them.
pub(super) fn critical_stretches(
    graph: &Graph,
    ranks: &[PlacedRank],
    window: Span,
) -> Vec<Stretch> {
    let shift = |view: &View| {
        ranks
            .iter()
            .find(|(own, _)| own.trace.metadata.rank == view.trace.metadata.rank)
    };
    let shifts: Vec<i64> = graph
        .ranks
        .iter()
        .map(|rank| shift(&rank.view).map_or(0, |&(_, shift)| shift))
        .collect();
    let mut stretches = Vec::new();
    let mut now = None;
    for Segment {
        rank,
        node,
        own,
        gap,
    } in graph.as_recorded().path()
    {
        let view = &graph.ranks[rank].view;
        let work = node.work.filter(|_| node.activity.is_work());
        let work_end = work.map(|id| view.work(id).span.end.saturating_add(shifts[rank]));
        let run_end = || {
            Some(
                view.processor(view.main_processor())
                    .window?
                    .end
                    .saturating_add(shifts[rank]),
            )
        };
        let Some(end) = work_end.or(now).or_else(run_end) else {
            continue;
        };
        let start = end.saturating_sub(own.round() as i64);
        now = Some(start.saturating_sub(gap.round() as i64));
        let track = match work {
            Some(id) => Track::of(view, id),
            None if Cause::of(node.activity) == Cause::Communication => Track::Communicating,
            None => Track::Host,
        };
        let stretch = |span| Stretch {
            rank: view.trace.metadata.rank,
            track,
            span,
        };
        stretches.extend(inside(Span { start, end }, window).map(stretch));
    }
    stretches.reverse();
    stretches
}
