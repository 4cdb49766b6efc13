//! Measures who waits for whom in the matched collectives of a job.
//!
//! Ranks leave a collective together, so the rank with the shortest duration arrived last. Only
//! durations are compared, so the offsets between the ranks' clocks cannot mislead.
//!
//! ```text
//! rank 0    [==========]    10 ms
//! rank 1     [=========]     9 ms, the median rank
//! rank 2          [====]     4 ms, 5 ms behind the median rank
//! rank 3           [===]     3 ms, 6 ms behind the median rank, and 1 ms behind all others
//! ```
//!
//! Ranks 2 and 3 hide each other's delay behind all others, which is why both measures are kept.

use crate::run::job::{JointCall, Rank};
use crate::trace::Intervals;

/// How one rank waits, and how it makes others wait.
#[derive(Clone, Default)]
pub(super) struct RankDelays {
    /// The number of its calls that were also found on another rank.
    pub matched_calls: usize,
    /// The nanoseconds for which it waited in those calls.
    pub waiting: i64,
    /// Its delays behind the last rank but one, in the calls to which it came last.
    pub behind_all_others: Delays,
    /// Its delays behind the median rank, which also show ranks that are slow together.
    pub behind_median: Delays,
}

/// Sums over the calls to which a rank came late. Times are in nanoseconds.
#[derive(Clone, Default)]
pub(super) struct Delays {
    pub calls: usize,
    pub total: i64,
    pub longest: i64,
    /// The part of `total` that is in a process group's slow first calls.
    pub in_start_up: i64,
    /// When the rank arrived at the last call that was added, on its own clock.
    last_arrival: Option<i64>,
}

impl Delays {
    /// Adds a call at which the rank arrived at the time `arrival`, late by `delay`.
    fn add(&mut self, mut delay: i64, arrival: i64, is_steady: bool) {
        // Calls that are under way together suffer the same delay, so the later call adds only the
        // time since the earlier one.
        if let Some(last_arrival) = self.last_arrival {
            delay = delay.min((arrival - last_arrival).max(0));
        }
        self.last_arrival = Some(arrival);
        self.calls += 1;
        self.total += delay;
        self.longest = self.longest.max(delay);
        if !is_steady {
            self.in_start_up += delay;
        }
    }
}

/// One rank's part in a call. Sorting puts the shortest duration, and so the last arrival, first.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Arrival {
    duration: i64,
    /// The rank's index in the job.
    rank: usize,
    /// When the rank began the call, on its own clock.
    time: i64,
}

/// Returns the delays of each rank, in the order of `ranks`. The `calls` must be in order of time.
pub(super) fn measure_delays(calls: &[JointCall], ranks: &[Rank]) -> Vec<RankDelays> {
    let mut delays = vec![RankDelays::default(); ranks.len()];
    let mut waits_by_rank = vec![Vec::new(); ranks.len()];
    for joint in calls.iter().filter(|joint| joint.members.len() > 1) {
        for (rank, wait) in joint.waits(ranks) {
            waits_by_rank[rank].push(wait);
            delays[rank].matched_calls += 1;
        }
        // The stages of a pipeline wait for each other's sends by design, so nobody is blamed.
        let is_pairwise = joint
            .calls(ranks)
            .any(|(_, call)| call.description.kind.is_pairwise());
        if !is_pairwise {
            add_late_arrivals(joint, ranks, &mut delays);
        }
    }

    // Several calls of one rank can wait at the same time, which counts once.
    for (rank, waits) in delays.iter_mut().zip(waits_by_rank) {
        rank.waiting = Intervals::union(waits).length();
    }
    delays
}

/// Adds the delays in one call, which at least two ranks recorded.
fn add_late_arrivals(joint: &JointCall, ranks: &[Rank], delays: &mut [RankDelays]) {
    let mut latest_first: Vec<Arrival> = joint
        .calls(ranks)
        .map(|(rank, call)| Arrival {
            duration: call.span.length(),
            rank,
            time: call.span.start,
        })
        .collect();
    latest_first.sort_unstable();
    let is_steady = joint.is_steady(ranks);

    let last = &latest_first[0];
    let delay = latest_first[1].duration - last.duration;
    let behind_all_others = &mut delays[last.rank].behind_all_others;
    behind_all_others.add(delay, last.time, is_steady);

    let middle = latest_first.len() / 2;
    for late in &latest_first[..middle] {
        let delay = latest_first[middle].duration - late.duration;
        let behind_median = &mut delays[late.rank].behind_median;
        behind_median.add(delay, late.time, is_steady);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_delays_of_separate_calls_add_up() {
        let mut delays = Delays::default();
        delays.add(30, 1000, false);
        delays.add(20, 2000, true);
        assert_eq!(delays.total, 50);
        assert_eq!(delays.longest, 30);
        assert_eq!(delays.in_start_up, 30);
    }

    #[test]
    fn calls_that_are_under_way_together_share_one_delay() {
        let mut delays = Delays::default();
        delays.add(30, 1000, true);
        delays.add(30, 1005, true);
        assert_eq!(delays.total, 35);
    }
}
