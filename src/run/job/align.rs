//! The offset between two clocks. The two sides of one collective end together, so the true offset
//! is the difference of ends that the most pairs of like calls agree on.

use crate::units::median;

const SAMPLE: usize = 64;
const MAX_PAIRS: usize = 500_000;
/// Synchronised clocks are rarely this far apart, while steps, which repeat, usually are.
const UNLIKELY_OFFSET_NS: i64 = 50_000_000;

#[derive(Clone, Copy)]
pub(super) struct End {
    pub time: i64,
    pub step: Option<u64>,
    pub sequence: Option<u64>,
}

/// Each item is one of a rank's calls, and the calls like it that it could be. `tolerance` is
/// how far apart two true ends may lie.
pub(super) fn clock_offset(
    mut calls: Vec<(End, impl ExactSizeIterator<Item = End> + Clone)>,
    tolerance: i64,
) -> Option<i64> {
    // Calls that repeat faster than the tolerance would blur into each other.
    let gaps = calls.iter().take(SAMPLE).flat_map(|(_, like)| {
        like.clone()
            .zip(like.clone().skip(1))
            .take(SAMPLE)
            .map(|(one, next)| (next.time - one.time) as f64)
    });
    let tolerance = median(gaps.collect())
        .map_or(tolerance, |gap| tolerance.min(gap as i64 / 4))
        .max(1000);
    calls.sort_by_key(|(_, like)| like.len());
    let mut votes: Vec<(i64, f64)> = Vec::new();
    for (own, like) in calls {
        if votes.len() > MAX_PAIRS {
            break;
        }
        let differ = |a: Option<u64>, b: Option<u64>| a.zip(b).is_some_and(|(a, b)| a != b);
        let possible = like.filter(|other| !differ(own.sequence, other.sequence));
        votes.extend(possible.map(|other| {
            (
                own.time.saturating_sub(other.time),
                if differ(own.step, other.step) {
                    0.5
                } else {
                    1.0
                },
            )
        }));
    }
    votes.sort_by_key(|&(offset, _)| offset);
    let mut best = 0..0;
    let mut best_score = 0.0;
    let mut end = 0;
    let mut weight = 0.0;
    for start in 0..votes.len() {
        while end < votes.len() && votes[end].0.saturating_sub(votes[start].0) <= tolerance {
            weight += votes[end].1;
            end += 1;
        }
        let offset = votes[(start + end) / 2].0.saturating_abs();
        // Of offsets with equal support, the smaller wins.
        let score = weight
            * if offset > UNLIKELY_OFFSET_NS {
                0.5
            } else {
                1.0
            }
            - 1e-3 * (offset as f64).ln_1p();
        if score > best_score {
            (best, best_score) = (start..end, score);
        }
        weight -= votes[start].1;
    }
    // One pair agrees with any offset at all.
    (best.len() >= 2).then(|| votes[(best.start + best.end) / 2].0)
}
