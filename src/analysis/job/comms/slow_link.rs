//! Finds a set of ranks whose transfers are much slower than other ranks' transfers.
//!
//! Within one collective all ranks are equally slow, so only another set of ranks that makes calls
//! of the same kind and size can show a slow link. Here, the link between ranks 4 and 5 is slow:
//!
//! ```text
//! all-reduce of 64 MB between    ranks 0, 1    ranks 2, 3    ranks 4, 5
//! median transfer                  1.0 ms        1.2 ms        4.4 ms = 4 times the usual 1.1 ms
//! ```

use super::rows::CommRow;
use crate::run::job::{Job, JointCall};
use crate::trace::FastIndexMap;
use crate::units::{median, ranges};

/// A set of ranks needs this many calls of one size for their median to be trusted.
const MIN_CALLS: usize = 3;
/// A link is slow if its transfers take more than this many times as long as other ranks'.
const MIN_SLOWDOWN: f64 = 2.0;
/// A slow link is reported only if it loses more than this share of the recording.
const MIN_LOST_SHARE_OF_RECORDING: f64 = 0.01;

/// What calls have in common if their transfers should take equally long.
#[derive(PartialEq, Eq, Hash)]
struct CallSize {
    kind: &'static str,
    bytes: u64,
    group_size: Option<u64>,
    ranks_seen: usize,
}

/// The microseconds of each transfer of one size, by the sorted numbers of the ranks that made it.
type TransfersByRanks = FastIndexMap<Vec<u64>, Vec<f64>>;

/// The transfers of one size between one set of ranks.
struct Link {
    ranks: Vec<u64>,
    calls: usize,
    median_us: f64,
}

struct SlowLink {
    ranks: Vec<u64>,
    /// How many times as long as usual its transfers take.
    slowdown: f64,
    /// The time beyond the usual, over all of its transfers of that size.
    lost_us: f64,
}

/// Returns a sentence on the slow link that loses most time in the `matched` calls, if any does.
pub(super) fn describe_slow_link(job: &Job, matched: &[&JointCall]) -> Option<String> {
    let worst = transfers_by_size(job, matched)
        .into_values()
        .filter_map(slow_link_among)
        .max_by(|a, b| a.lost_us.total_cmp(&b.lost_us))?;
    let recording_ns = job.ranks[0].window.length() as f64;
    if worst.lost_us * 1e3 <= MIN_LOST_SHARE_OF_RECORDING * recording_ns {
        return None;
    }
    Some(format!(
        "The link between ranks {} is slow: their transfers take {:.1} times as long as others' of \
         that size.",
        ranges(&worst.ranks),
        worst.slowdown
    ))
}

fn transfers_by_size(
    job: &Job,
    matched: &[&JointCall],
) -> FastIndexMap<CallSize, TransfersByRanks> {
    let mut by_size: FastIndexMap<CallSize, TransfersByRanks> = FastIndexMap::default();
    for joint in matched {
        // Waiting for a missing rank would pass for a slow link.
        if job.missing_ranks.is_some() && !joint.is_complete(&job.ranks) {
            continue;
        }
        let row = CommRow::of(joint, &job.ranks);
        let Some(bytes) = row.bytes else {
            continue;
        };
        let size = CallSize {
            kind: row.kind,
            bytes,
            group_size: row.group_size,
            ranks_seen: row.ranks_seen,
        };
        let mut members: Vec<u64> = joint
            .calls(&job.ranks)
            .filter_map(|(index, _)| job.ranks[index].number)
            .collect();
        members.sort_unstable();
        let by_ranks = by_size.entry(size).or_default();
        by_ranks.entry(members).or_default().push(row.transfer_us);
    }
    by_size
}

/// Holds the slowest set of ranks against the median of the other sets, for calls of one size.
fn slow_link_among(transfers: TransfersByRanks) -> Option<SlowLink> {
    let mut links = Vec::new();
    for (ranks, times_us) in transfers {
        let calls = times_us.len();
        if calls >= MIN_CALLS
            && let Some(median_us) = median(times_us)
        {
            links.push(Link {
                ranks,
                calls,
                median_us,
            });
        }
    }
    links.sort_by(|a, b| a.median_us.total_cmp(&b.median_us));

    let slowest = links.pop()?;
    let usual_us = median(links.iter().map(|link| link.median_us).collect())?;
    if usual_us <= 0.0 || slowest.median_us <= MIN_SLOWDOWN * usual_us {
        return None;
    }
    Some(SlowLink {
        ranks: slowest.ranks,
        slowdown: slowest.median_us / usual_us,
        lost_us: slowest.calls as f64 * (slowest.median_us - usual_us),
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Judges ranks 4 and 5 beside two other pairs, whose transfers take 10 µs and 12 µs.
    fn judge_third_pair(times_us: &[f64]) -> Option<SlowLink> {
        let mut transfers = TransfersByRanks::default();
        transfers.insert(vec![0, 1], vec![10.0; 3]);
        transfers.insert(vec![2, 3], vec![12.0; 3]);
        transfers.insert(vec![4, 5], times_us.to_vec());
        slow_link_among(transfers)
    }

    #[test]
    fn a_pair_that_takes_four_times_as_long_has_a_slow_link() {
        let link = judge_third_pair(&[44.0; 3]).expect("the link is slow");
        assert_eq!(link.ranks, [4, 5]);
        assert_eq!(link.slowdown, 4.0);
        assert_eq!(link.lost_us, 3.0 * (44.0 - 11.0));
    }

    #[test]
    fn one_slow_transfer_or_too_few_make_no_slow_link() {
        assert!(judge_third_pair(&[11.0, 500.0, 11.0]).is_none());
        assert!(judge_third_pair(&[44.0; 2]).is_none());
    }
}
