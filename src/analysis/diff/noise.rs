//! Tells a real change between two runs from noise.
//!
//! Steps that do equal work should take equal time, so their differences measure the noise. A
//! change of the mean is noise if it is at most 1%. A larger change is noise if the two runs'
//! steps overlap, and the steps of either run spread at least as wide as the change.
//!
//! ```text
//! base steps      new steps        change of the mean    verdict
//! 95, 100, 105    99, 104, 109     +4                    noise: they overlap, and spread over 10
//! 99, 100, 101    103, 104, 105    +4                    slower: they do not overlap
//! ```

use crate::analysis::StepRow;
use crate::trace::FastIndexMap;
use crate::vocabulary::vocabulary;
use std::hash::Hash;

/// A change of up to this share of the base run's mean is noise, however steady the steps are.
const MAX_NEGLIGIBLE_CHANGE: f64 = 0.01;

/// Among at least this many steps, those that are alone in their kind are measured against each
/// other. Two steps of different kinds always stay apart.
const MIN_STEPS_TO_POOL_KINDS: usize = 3;

vocabulary! {
    /// How a figure or an operator changed from the base run to the new run.
    pub(crate) enum Change {
        Faster = "faster",
        Slower = "slower",
        Noise = "noise",
        /// Only the new run calls the operator.
        Appeared = "appeared",
        /// Only the base run calls the operator.
        Vanished = "vanished",
    }
}

/// A quantity's mean over the steps of a run, and how far single steps stray.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct PerStep {
    pub mean: f64,
    /// The furthest that any step lies below the mean of its peers, as a positive number.
    below: f64,
    /// The furthest that any step lies above the mean of its peers.
    above: f64,
}

impl PerStep {
    /// Measures the spread of `values`, one for each step. Values with equal keys are peers: they
    /// would be equal if there were no noise.
    pub fn of<Key: Hash + Eq>(mean: f64, values: impl Iterator<Item = (Key, f64)>) -> Self {
        let mut groups: FastIndexMap<Key, Vec<f64>> = FastIndexMap::default();
        for (key, value) in values {
            groups.entry(key).or_default().push(value);
        }
        let mut lowest_deviation: f64 = 0.0;
        let mut highest_deviation: f64 = 0.0;
        for peers in groups.values() {
            let peer_mean = peers.iter().sum::<f64>() / peers.len() as f64;
            for value in peers {
                lowest_deviation = lowest_deviation.min(value - peer_mean);
                highest_deviation = highest_deviation.max(value - peer_mean);
            }
        }
        Self {
            mean,
            below: -lowest_deviation,
            above: highest_deviation,
        }
    }

    /// Judges the change from `self` to `new`. The quantity is taken for a time, so a rise is
    /// [`Change::Slower`].
    pub fn change_to(self, new: Self) -> Change {
        let change = new.mean - self.mean;
        let is_negligible = change.abs() <= MAX_NEGLIGIBLE_CHANGE * self.mean;
        let steps_overlap = change <= self.above + new.below && -change <= self.below + new.above;
        let widest_spread = self.spread().max(new.spread());
        if is_negligible || (steps_overlap && change.abs() <= widest_spread) {
            Change::Noise
        } else if change > 0.0 {
            Change::Slower
        } else {
            Change::Faster
        }
    }

    fn spread(self) -> f64 {
        self.above + self.below
    }
}

/// A number shared by the steps that should take equal time.
pub(super) type PeerGroup = usize;

/// What the steps of a [`PeerGroup`] have in common.
#[derive(PartialEq, Eq, Hash)]
struct PeerKey<'a> {
    rank: Option<u64>,
    /// `None` pools the steps that are alone in their kind.
    kind: Option<&'a str>,
    tokens: Option<u64>,
    /// The measure of work for steps whose tokens are unknown.
    matmul_flops: Option<u64>,
}

/// The group of each step. Steps are peers if they have the same rank, kind and amount of work.
pub(super) fn peer_groups(steps: &[StepRow]) -> Vec<PeerGroup> {
    let mut kind_counts: FastIndexMap<_, usize> = FastIndexMap::default();
    for step in steps {
        *kind_counts
            .entry((step.rank, step.kind.as_str()))
            .or_default() += 1;
    }

    let mut groups_by_key: FastIndexMap<PeerKey, PeerGroup> = FastIndexMap::default();
    let mut groups = Vec::with_capacity(steps.len());
    for step in steps {
        // Routing among experts can make each step a kind of its own. Such steps are still each
        // other's only measure of noise.
        let is_alone_in_kind = kind_counts[&(step.rank, step.kind.as_str())] == 1;
        let is_pooled = is_alone_in_kind && steps.len() >= MIN_STEPS_TO_POOL_KINDS;
        let key = PeerKey {
            rank: step.rank,
            kind: if is_pooled {
                None
            } else {
                Some(step.kind.as_str())
            },
            tokens: step.tokens,
            matmul_flops: match step.tokens {
                Some(_) => None,
                None => step.matmul_flops,
            },
        };
        let next_group = groups_by_key.len();
        groups.push(*groups_by_key.entry(key).or_insert(next_group));
    }
    groups
}

#[cfg(test)]
mod tests {
    use super::*;

    fn peers(times: [f64; 3]) -> PerStep {
        let mean = times.iter().sum::<f64>() / 3.0;
        PerStep::of(mean, times.into_iter().map(|time| ((), time)))
    }

    #[test]
    fn a_change_within_the_spread_of_the_steps_is_noise() {
        let base = peers([95.0, 100.0, 105.0]);
        assert_eq!(base.change_to(peers([99.0, 104.0, 109.0])), Change::Noise);
    }

    #[test]
    fn steady_steps_show_a_change_of_over_one_percent() {
        let base = peers([100.0; 3]);
        assert_eq!(base.change_to(peers([100.5; 3])), Change::Noise);
        assert_eq!(base.change_to(peers([102.0; 3])), Change::Slower);
        assert_eq!(base.change_to(peers([98.0; 3])), Change::Faster);
    }

    #[test]
    fn the_gap_between_kinds_of_step_is_not_noise() {
        let times = [("decode", 10.0), ("decode", 12.0), ("prefill", 98.0)];
        assert_eq!(PerStep::of(40.0, times.into_iter()).spread(), 2.0);
    }
}
