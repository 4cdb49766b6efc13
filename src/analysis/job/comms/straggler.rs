//! Decides whether a rank, or a few ranks together, keep the others waiting call after call.
//!
//! Some rank comes last to every collective, so coming last proves nothing. A straggler's delays
//! must *stand out*: its share of all ranks' delays is at least halfway from an even share to all
//! of them. They must also *matter*, against the communication time and against the whole run. Both
//! tests must pass without the delays that could be accidents of starting up.
//!
//! ```text
//! Of 4 ranks, an even share is 25%, so a straggler needs 62.5% of the delays.
//!
//!                  rank 0    rank 1    rank 2    rank 3
//! all delays        2 ms     90 ms      5 ms      3 ms    rank 1 has 90%
//! less longest      1 ms     60 ms      2 ms      1 ms    rank 1 has 94%, so it stands out
//! ```

use super::delays::{Delays, RankDelays};
use crate::run::job::Rank;
use crate::units::{duration, micros, percent, ranges};
use std::cmp::Reverse;

/// From this many matched calls on, each rank's longest delay is left out as a possible accident.
const MIN_CALLS_TO_DOUBT_LONGEST: usize = 4;
/// A straggler's delays reach at least this share of the mean rank's time in collectives.
const MIN_SHARE_OF_COMMUNICATION: f64 = 0.1;
/// A straggler's delays also reach at least this share of its recording.
const MIN_SHARE_OF_RECORDING: f64 = 0.005;
/// A rank is a suspect if its delay is over this share of the largest. Ranks that are slow for one
/// reason are slow by similar amounts.
const MIN_SHARE_OF_LARGEST_DELAY: f64 = 0.5;

/// The ranks that keep the others waiting.
pub(super) struct Stragglers {
    /// Their numbers, the latest first. The list is empty if no rank stands out.
    pub ranks: Vec<u64>,
    /// A sentence or two on why these ranks are named, or why none is.
    pub evidence: String,
}

impl Stragglers {
    fn none(evidence: impl Into<String>) -> Self {
        Self {
            ranks: Vec::new(),
            evidence: evidence.into(),
        }
    }
}

/// Looks for one straggler and, failing that, for several. `delays` is in the order of `ranks`.
pub(super) fn find_stragglers(
    ranks: &[Rank],
    delays: &[RankDelays],
    has_slow_link: bool,
) -> Stragglers {
    let search = Search::new(ranks, delays);
    // Of ranks with equal delays, the first is taken.
    let latest =
        (0..ranks.len()).min_by_key(|&index| Reverse(delays[index].behind_all_others.total));
    let latest = match latest {
        Some(index) if search.matched_ranks > 1 => index,
        _ => return Stragglers::none(why_nothing_is_matched(ranks)),
    };

    if let Some(straggler) = search.late_alone(latest) {
        return straggler;
    }
    // The ranks at the ends of a slow link are slow together, and are no stragglers.
    if !has_slow_link && let Some(stragglers) = search.late_together() {
        return stragglers;
    }
    Stragglers::none(format!(
        "No straggler: no rank stands out call after call. Rank {} holds the others up most: {} \
         over {} matched calls.",
        ranks[latest].number.unwrap_or_default(),
        duration(micros(delays[latest].behind_all_others.total)),
        search.matched_calls
    ))
}

fn why_nothing_is_matched(ranks: &[Rank]) -> &'static str {
    if ranks.iter().all(|rank| rank.calls.is_empty()) {
        "No collectives were recorded."
    } else if ranks.len() == 1 {
        "With one rank, times include waiting for the others, so bandwidths are lower bounds. Pass \
         all ranks to tell the two apart."
    } else {
        "No call could be matched across these ranks, so times include waiting, and bandwidths are \
         lower bounds."
    }
}

/// What the search for stragglers works on. It knows ranks by their index in `ranks`.
struct Search<'a> {
    ranks: &'a [Rank],
    delays: &'a [RankDelays],
    /// The number of ranks that have any matched call.
    matched_ranks: usize,
    /// The number of matched calls to which some rank came last. Sends and receives do not count.
    matched_calls: usize,
}

impl<'a> Search<'a> {
    fn new(ranks: &'a [Rank], delays: &'a [RankDelays]) -> Self {
        Self {
            ranks,
            delays,
            matched_ranks: delays.iter().filter(|rank| rank.matched_calls > 0).count(),
            matched_calls: delays.iter().map(|rank| rank.behind_all_others.calls).sum(),
        }
    }

    /// Names the rank at `index` if its delays behind all the others make it the straggler.
    fn late_alone(&self, index: usize) -> Option<Stragglers> {
        let share = self.share_if_stragglers(&[index], |rank| &rank.behind_all_others)?;
        let delays = &self.delays[index].behind_all_others;
        let number = self.ranks[index].number;
        let evidence = format!(
            "Rank {} is the straggler: it came last to {} of {} matched calls, and all the others \
             waited {} for it alone, {} of all such waiting.",
            number.unwrap_or_default(),
            delays.calls,
            self.matched_calls,
            duration(micros(delays.total)),
            percent(share)
        );
        Some(Stragglers {
            ranks: number.into_iter().collect(),
            evidence,
        })
    }

    /// Names several ranks that are about equally slow. Such ranks hide each other's delay behind
    /// all others, so they are judged by their delay behind the median rank.
    fn late_together(&self) -> Option<Stragglers> {
        let totals: Vec<i64> = self
            .delays
            .iter()
            .map(|rank| rank.behind_median.total)
            .collect();
        let largest = totals.iter().copied().max()?;
        let mut suspects: Vec<usize> = (0..totals.len())
            .filter(|&index| totals[index] as f64 > MIN_SHARE_OF_LARGEST_DELAY * largest as f64)
            .collect();
        suspects.sort_by_key(|&index| Reverse(totals[index]));
        // If over half of the ranks are slow, they are the norm, and no stragglers.
        if suspects.len() < 2 || suspects.len() > self.matched_ranks / 2 {
            return None;
        }
        let share = self.share_if_stragglers(&suspects, |rank| &rank.behind_median)?;

        let latest_first: Vec<u64> = suspects
            .iter()
            .filter_map(|&index| self.ranks[index].number)
            .collect();
        let mut ascending = latest_first.clone();
        ascending.sort_unstable();
        let evidence = format!(
            "Ranks {} are the stragglers: over {} matched calls they came up to {} after the \
             median rank, {} of all such delay.",
            ranges(&ascending),
            self.matched_calls,
            duration(micros(largest)),
            percent(share)
        );
        Some(Stragglers {
            ranks: latest_first,
            evidence,
        })
    }

    /// Returns the `suspects`' share of all ranks' delays, if that share stands out and the delays
    /// of each suspect matter. `delays_of` chooses which measure of delay is judged.
    fn share_if_stragglers(
        &self,
        suspects: &[usize],
        delays_of: fn(&RankDelays) -> &Delays,
    ) -> Option<f64> {
        let doubts_longest = self.doubts_longest_delay();
        let mut totals = Vec::new();
        let mut steady_totals = Vec::new();
        for delays in self.delays.iter().map(delays_of) {
            let doubted = if doubts_longest {
                delays.longest.max(delays.in_start_up)
            } else {
                delays.in_start_up
            };
            totals.push(delays.total);
            steady_totals.push(delays.total - doubted);
        }

        let even_share = suspects.len() as f64 / self.matched_ranks as f64;
        let halfway_to_all = (1.0 + even_share) / 2.0;
        let share = share_of(suspects, &totals);
        if share.min(share_of(suspects, &steady_totals)) < halfway_to_all {
            return None;
        }

        let communication_time = self.mean_communication_time();
        for &index in suspects {
            // A doubted delay was waiting for the other ranks, so it comes off their time too.
            let doubted = totals[index] - steady_totals[index];
            let least_that_matters = f64::max(
                MIN_SHARE_OF_COMMUNICATION * (communication_time - doubted as f64),
                MIN_SHARE_OF_RECORDING * self.ranks[index].window.length() as f64,
            );
            if (steady_totals[index] as f64) < least_that_matters {
                return None;
            }
        }
        Some(share)
    }

    /// Whether each rank's longest delay is left out of the judgement.
    ///
    /// Ranks start recording at different moments, so one long wait alone proves nothing. Within
    /// one chosen step, however, a real fault shows only once, and the other steps have already
    /// told whether it is start-up.
    fn doubts_longest_delay(&self) -> bool {
        let is_one_chosen_step = self.ranks.iter().all(|rank| rank.is_one_step_of_many);
        self.matched_calls >= MIN_CALLS_TO_DOUBT_LONGEST && !is_one_chosen_step
    }

    /// The time of all collectives for each matched rank, in nanoseconds.
    fn mean_communication_time(&self) -> f64 {
        let calls = self.ranks.iter().flat_map(|rank| &rank.calls);
        let total: f64 = calls.map(|call| call.span.length() as f64).sum();
        total / self.matched_ranks as f64
    }
}

/// The share of the sum of `times` that lies at the indices `suspects`.
fn share_of(suspects: &[usize], times: &[i64]) -> f64 {
    let suspects_time: i64 = suspects.iter().map(|&index| times[index]).sum();
    let total_time: i64 = times.iter().sum();
    suspects_time as f64 / total_time.max(1) as f64
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The stragglers among four ranks, given each rank's total and longest delay behind all
    /// others.
    fn stragglers_of(totals: [i64; 4], longest: [i64; 4]) -> Vec<u64> {
        let mut ranks = vec![Rank::default(); 4];
        let mut delays = vec![RankDelays::default(); 4];
        for (index, rank) in delays.iter_mut().enumerate() {
            ranks[index].number = Some(index as u64);
            rank.matched_calls = 12;
            rank.behind_all_others.calls = 3;
            rank.behind_all_others.total = totals[index];
            rank.behind_all_others.longest = longest[index];
        }
        find_stragglers(&ranks, &delays, false).ranks
    }

    #[test]
    fn a_rank_that_is_late_again_and_again_is_the_straggler() {
        assert_eq!(stragglers_of([2, 90, 5, 3], [1, 30, 3, 2]), [1]);
    }

    #[test]
    fn one_long_delay_makes_no_straggler() {
        assert!(stragglers_of([2, 90, 5, 3], [1, 89, 3, 2]).is_empty());
    }

    #[test]
    fn a_share_below_halfway_to_all_makes_no_straggler() {
        // Rank 1 has 60% of the delays, and needs 62.5%.
        assert!(stragglers_of([10, 60, 20, 10], [0; 4]).is_empty());
    }
}
