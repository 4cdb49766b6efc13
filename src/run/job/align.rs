//! Finds the offset between two clocks, from collectives that both sides recorded.
//!
//! The two sides of one collective end together, but it is not known yet which calls are such a
//! pair. So every pair of alike calls votes for the difference of its ends. True pairs all vote for
//! the same offset, and false pairs scatter.
//!
//! For example, three all-reduces end at 10, 25 and 47 ms on one clock, and at 13, 28 and 50 ms on
//! another. The nine differences are -34, -19, -12, 3, 3, 3, 18, 25 and 40 ms, so the second clock
//! is 3 ms ahead.

use crate::units::median;

/// The spacing of alike calls is measured on this many calls, and on this many gaps for each.
const SPACING_SAMPLE_SIZE: usize = 64;
/// The tolerance is at most the spacing of alike calls, divided by this.
const MIN_TOLERANCES_PER_SPACING: i64 = 4;
/// Votes this close together always agree, however fast the calls repeat.
const MIN_TOLERANCE_NS: i64 = 1000;
/// No further call votes once there are more votes than this, which bounds the time and memory.
const MAX_VOTES: usize = 500_000;
/// A pair from steps with different numbers counts for less than one from the same step.
const OTHER_STEP_WEIGHT: f64 = 0.5;
/// Synchronised clocks are rarely further apart than this, while steps, which repeat, usually are.
const MAX_LIKELY_OFFSET_NS: i64 = 50_000_000;
/// The votes for an offset beyond [`MAX_LIKELY_OFFSET_NS`] count for less.
const UNLIKELY_OFFSET_WEIGHT: f64 = 0.5;
/// Of offsets with equal support, the smaller wins. The penalty for size is far below one vote.
const SIZE_PENALTY: f64 = 1e-3;
/// One pair agrees with any offset at all, so an offset needs this many votes.
const MIN_AGREEING_VOTES: usize = 2;

/// When a call ended, and what else can tell it from the calls that are like it.
#[derive(Clone, Copy)]
pub(super) struct CallEnd {
    pub time: i64,
    pub step: Option<u64>,
    pub sequence: Option<u64>,
}

/// The offset that one pair of calls suggests.
struct Vote {
    offset: i64,
    weight: f64,
}

/// How far a rank's clock is ahead of the other side's, or `None` if no two pairs agree.
///
/// Each item of `calls` is one of the rank's calls, with the other side's calls that are like it,
/// in order of time. `tolerance` is how far apart the two ends of one collective may lie.
pub(super) fn clock_offset(
    mut calls: Vec<(CallEnd, impl ExactSizeIterator<Item = CallEnd> + Clone)>,
    mut tolerance: i64,
) -> Option<i64> {
    // Calls that repeat faster than the tolerance would blur into each other.
    if let Some(spacing) = median_spacing(&calls) {
        tolerance = tolerance.min(spacing as i64 / MIN_TOLERANCES_PER_SPACING);
    }
    tolerance = tolerance.max(MIN_TOLERANCE_NS);

    // The calls with the fewest possible partners cast the fewest false votes, so they go first.
    calls.sort_by_key(|(_, alike)| alike.len());
    let mut votes = Vec::new();
    for (call, alike) in calls {
        if votes.len() > MAX_VOTES {
            break;
        }
        votes.extend(alike.filter_map(|other| vote(call, other)));
    }
    votes.sort_by_key(|vote| vote.offset);

    let winners = best_cluster(&votes, tolerance);
    if winners.len() < MIN_AGREEING_VOTES {
        return None;
    }
    Some(middle_offset(winners))
}

/// Whether both numbers are known, and they are not equal.
pub(super) fn known_to_differ(a: Option<u64>, b: Option<u64>) -> bool {
    a.is_some() && b.is_some() && a != b
}

/// The median time from the end of one of the other side's calls to the end of the next alike call.
fn median_spacing(calls: &[(CallEnd, impl Iterator<Item = CallEnd> + Clone)]) -> Option<f64> {
    let mut gaps = Vec::new();
    for (_, alike) in calls.iter().take(SPACING_SAMPLE_SIZE) {
        let neighbours = alike.clone().zip(alike.clone().skip(1));
        for (earlier, later) in neighbours.take(SPACING_SAMPLE_SIZE) {
            gaps.push((later.time - earlier.time) as f64);
        }
    }
    median(gaps)
}

/// The vote of a pair of calls, or `None` if their sequence numbers rule the pair out.
fn vote(call: CallEnd, other: CallEnd) -> Option<Vote> {
    if known_to_differ(call.sequence, other.sequence) {
        return None;
    }
    let weight = if known_to_differ(call.step, other.step) {
        OTHER_STEP_WEIGHT
    } else {
        1.0
    };
    Some(Vote {
        offset: call.time.saturating_sub(other.time),
        weight,
    })
}

/// Slides a window as wide as `tolerance` over the sorted votes, and returns the best-scoring one.
fn best_cluster(votes: &[Vote], tolerance: i64) -> &[Vote] {
    let mut best: &[Vote] = &[];
    let mut best_score = 0.0;
    let mut end = 0;
    let mut weight = 0.0;
    for (start, first) in votes.iter().enumerate() {
        while end < votes.len() && votes[end].offset.saturating_sub(first.offset) <= tolerance {
            weight += votes[end].weight;
            end += 1;
        }
        let cluster = &votes[start..end];
        let score = score(middle_offset(cluster), weight);
        if score > best_score {
            best = cluster;
            best_score = score;
        }
        weight -= first.weight;
    }
    best
}

fn middle_offset(cluster: &[Vote]) -> i64 {
    cluster[cluster.len() / 2].offset
}

/// How good an offset is, given the total weight of the votes for it.
fn score(offset: i64, mut weight: f64) -> f64 {
    let size = offset.saturating_abs();
    if size > MAX_LIKELY_OFFSET_NS {
        weight *= UNLIKELY_OFFSET_WEIGHT;
    }
    weight - SIZE_PENALTY * (size as f64).ln_1p()
}

#[cfg(test)]
mod tests {
    use super::*;

    const MS: i64 = 1_000_000;

    fn ending_at(ms: &i64) -> CallEnd {
        CallEnd {
            time: ms * MS,
            step: None,
            sequence: None,
        }
    }

    fn offset_between(rank_ends_ms: &[i64], other_ends_ms: &[i64]) -> Option<i64> {
        let calls = rank_ends_ms
            .iter()
            .map(|end| (ending_at(end), other_ends_ms.iter().map(ending_at)));
        clock_offset(calls.collect(), MS / 10)
    }

    #[test]
    fn the_offset_is_the_difference_that_most_pairs_share() {
        assert_eq!(offset_between(&[13, 28, 50], &[10, 25, 47]), Some(3 * MS));
    }

    #[test]
    fn the_smaller_of_two_equally_supported_offsets_wins() {
        // Both 12 and 22 are 2 ms after a call, and also 8 ms before one.
        assert_eq!(offset_between(&[12, 22], &[10, 20, 30]), Some(2 * MS));
    }

    #[test]
    fn a_single_pair_gives_no_offset() {
        assert_eq!(offset_between(&[13], &[10]), None);
    }
}
