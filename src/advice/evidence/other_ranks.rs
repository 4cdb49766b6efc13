//! Finds what the other ranks of a job make the shown rank wait for.
//!
//! A rank sees another rank's pause only as a long collective. The job's critical path shows the
//! pause itself. So that time is moved from the shown rank's exposed communication to its real cause.
//!
//! ```text
//! rank 0   [ step ][ all-reduce ................ ]     300 ms of exposed communication
//! rank 1   [ step ][ garbage collection ][ all-reduce ]     are 290 ms of garbage collection
//! ```

use super::gaps::{GapCause, Gaps};
use crate::run::View;
use crate::run::dependencies::Graph;
use crate::trace::FastIndexMap;

/// Adds to the shown rank's `gaps` the other ranks' time on the critical path, for each cause that
/// the graph names. It adds at most `exposed_time` in all, and returns how much, in nanoseconds.
pub(super) fn add_waits_for_other_ranks(
    view: &View,
    graph: &Graph,
    gaps: &mut FastIndexMap<GapCause, Gaps>,
    exposed_time: i64,
) -> i64 {
    if graph.ranks.len() < 2 {
        return 0;
    }
    let shown_rank = graph.index_of(view);
    // For each cause: the time on the path, and how often it is another rank's.
    let mut on_path: FastIndexMap<GapCause, (i64, u64)> = FastIndexMap::default();
    for segment in graph.as_recorded().path() {
        if let Some(cause) = GapCause::of_activity(segment.node.activity)
            && !matches!(cause, GapCause::ColdStart | GapCause::Profiler)
        {
            let (time, count) = on_path.entry(cause).or_default();
            *time += segment.own_time as i64;
            *count += u64::from(Some(segment.rank) != shown_rank);
        }
    }

    let mut moved = 0;
    for (cause, (time, count)) in on_path {
        let own_time = gaps.get(&cause).map_or(0, |gaps| gaps.time);
        let added = (time - own_time).min(exposed_time - moved);
        if count > 0 && added > 0 {
            let gaps = gaps.entry(cause).or_default();
            gaps.time += added;
            gaps.time_of_other_ranks = added;
            gaps.count = gaps.count.max(count);
            moved += added;
        }
    }
    moved
}
