//! Who waits for whom. Ranks leave a collective together, so the one with the shortest duration
//! arrived last. Only durations are compared, so clock offsets cannot mislead.

use crate::run::job::{JointCall, Rank};
use crate::trace::Intervals;
use crate::units::{duration, micros, percent, ranges};

#[derive(Clone, Default)]
pub(super) struct RankBlame {
    pub matched_calls: usize,
    pub waiting: i64,
    /// Over the last but one, in the calls in which it came last.
    pub alone: Leads,
    /// Over the median rank, which shows ranks that are late together.
    over_median: Leads,
}

/// By how much a rank came later than others.
#[derive(Clone, Default)]
pub(super) struct Leads {
    calls: usize,
    pub total: i64,
    longest: i64,
    in_start_up: i64,
    last_arrival: Option<i64>,
}

impl Leads {
    fn add(&mut self, lead: i64, arrival: i64, is_steady: bool) {
        // Of calls that are under way together, the later adds only the time since the earlier.
        let lead = self
            .last_arrival
            .replace(arrival)
            .map_or(lead, |last| lead.min((arrival - last).max(0)));
        self.calls += 1;
        self.total += lead;
        self.longest = self.longest.max(lead);
        self.in_start_up += if is_steady { 0 } else { lead };
    }
}

pub(super) struct Blame(pub Vec<RankBlame>);

impl Blame {
    pub fn of(calls: &[JointCall], ranks: &[Rank]) -> Self {
        let mut blame = vec![RankBlame::default(); ranks.len()];
        let mut waits = vec![Vec::new(); ranks.len()];
        for joint in calls.iter().filter(|joint| joint.members.len() > 1) {
            let mut durations: Vec<(i64, usize, i64)> = joint
                .calls(ranks)
                .map(|(rank, call)| (call.span.length(), rank, call.span.start))
                .collect();
            durations.sort_unstable();
            let (shortest, last, arrival) = durations[0];
            for (rank, span) in joint.waits(ranks) {
                waits[rank].push(span);
                blame[rank].matched_calls += 1;
            }
            if joint
                .calls(ranks)
                .all(|(_, call)| !call.what.kind.is_pairwise())
            {
                let is_steady = joint.is_steady(ranks);
                let middle = durations.len() / 2;
                blame[last]
                    .alone
                    .add(durations[1].0 - shortest, arrival, is_steady);
                for &(own, rank, arrival) in &durations[..middle] {
                    blame[rank]
                        .over_median
                        .add(durations[middle].0 - own, arrival, is_steady);
                }
            }
        }
        // Several calls of one rank can wait at the same time.
        blame
            .iter_mut()
            .zip(waits)
            .for_each(|(rank, waits)| rank.waiting = Intervals::union(waits).length());
        Self(blame)
    }

    /// The ranks that stand out, the latest first, and the evidence either way. The ranks of a slow link are late
    /// together, and are no stragglers.
    pub fn stragglers(&self, ranks: &[Rank], has_slow_link: bool) -> (Vec<u64>, String) {
        let latest = self
            .0
            .iter()
            .enumerate()
            .rev()
            .max_by_key(|(_, rank)| rank.alone.total);
        let Some((index, worst)) = latest.filter(|_| self.matched_ranks() > 1) else {
            let why = match ranks {
                _ if ranks.iter().all(|rank| rank.calls.is_empty()) => {
                    "No collectives were recorded."
                }
                [_] => {
                    "With one rank, times include waiting for the others, so bandwidths are lower bounds. Pass all \
                     ranks to tell the two apart."
                }
                _ => {
                    "No call could be matched across these ranks, so times include waiting, and bandwidths are \
                     lower bounds."
                }
            };
            return (Vec::new(), why.to_owned());
        };
        let name = ranks[index].number.unwrap_or_default();
        let calls = self.matched_calls();
        let held = duration(micros(worst.alone.total));
        if let Some(share) = self.share_if_outstanding(&[index], ranks, |rank| &rank.alone) {
            let evidence = format!(
                "Rank {name} is the straggler: it came last to {} of {calls} matched calls, and all the others \
                 waited {held} for it alone, {} of all such waiting.",
                worst.alone.calls,
                percent(share)
            );
            return (Vec::from_iter(ranks[index].number), evidence);
        }
        self.late_together(ranks).filter(|_| !has_slow_link).unwrap_or_else(|| {
            let evidence = format!(
                "No straggler: no rank stands out call after call. Rank {name} holds the others up most: \
                 {held} over {calls} matched calls."
            );
            (Vec::new(), evidence)
        })
    }

    /// Ranks that are about as late as each other hide each other's lead over the last but one.
    fn late_together(&self, ranks: &[Rank]) -> Option<(Vec<u64>, String)> {
        let total = |index: usize| self.0[index].over_median.total;
        let most = (0..ranks.len()).map(total).max()?;
        let mut late: Vec<usize> = (0..ranks.len())
            .filter(|&index| total(index) * 2 > most)
            .collect();
        late.sort_by_key(|&index| -total(index));
        (2..=self.matched_ranks() / 2)
            .contains(&late.len())
            .then_some(())?;
        let share = self.share_if_outstanding(&late, ranks, |rank| &rank.over_median)?;
        let numbers: Vec<u64> = late
            .iter()
            .filter_map(|&index| ranks[index].number)
            .collect();
        let mut in_order = numbers.clone();
        in_order.sort_unstable();
        let evidence = format!(
            "Ranks {} are the stragglers: over {} matched calls they came up to {} after the median rank, {} of all \
             such delay.",
            ranges(&in_order),
            self.matched_calls(),
            duration(micros(most)),
            percent(share)
        );
        Some((numbers, evidence))
    }

    /// The share of all `leads` that the `late` ranks have, if it stands out and each one's matter.
    fn share_if_outstanding(
        &self,
        late: &[usize],
        ranks: &[Rank],
        leads: fn(&RankBlame) -> &Leads,
    ) -> Option<f64> {
        // Ranks start recording at different moments, so one long wait alone proves nothing. Within one chosen step a
        // fault shows only once, and the other steps tell whether it is start-up.
        let doubts_longest =
            self.matched_calls() >= 4 && !ranks.iter().all(|rank| rank.is_one_step_of_many);
        let doubted = |index: usize| {
            let leads = leads(&self.0[index]);
            if doubts_longest {
                leads.longest.max(leads.in_start_up)
            } else {
                leads.in_start_up
            }
        };
        let total = |index: usize| leads(&self.0[index]).total;
        let steady = |index: usize| total(index) - doubted(index);
        let share = |of: &dyn Fn(usize) -> i64| {
            late.iter().copied().map(of).sum::<i64>() as f64
                / (0..ranks.len()).map(of).sum::<i64>().max(1) as f64
        };
        let matched = self.matched_ranks() as f64;
        let mean_time = ranks
            .iter()
            .flat_map(|rank| &rank.calls)
            .map(|call| call.span.length() as f64)
            .sum::<f64>()
            / matched;
        // Halfway between an even share and all of it.
        let stands_out =
            share(&total).min(share(&steady)) >= (1.0 + late.len() as f64 / matched) / 2.0;
        let matters = |&index: &usize| {
            let least = (0.1 * (mean_time - doubted(index) as f64))
                .max(0.005 * ranks[index].window.length() as f64);
            steady(index) as f64 >= least
        };
        (stands_out && late.iter().all(matters)).then(|| share(&total))
    }

    fn matched_ranks(&self) -> usize {
        self.0.iter().filter(|rank| rank.matched_calls > 0).count()
    }

    fn matched_calls(&self) -> usize {
        self.0.iter().map(|rank| rank.alone.calls).sum()
    }
}
