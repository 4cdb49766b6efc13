//! Why the straggler is slow: its mean step against the median of the other ranks', phase by phase.
//!
//! The collectives show which rank is slow (see `comms`). This file first decides whether the rank
//! loses its time on the host or on the device, and then finds the phase that loses most. Extra
//! time on the host counts only as far as the device is idle for longer too:
//!
//! ```text
//!                 data: host    data: idle    forward: kernels
//! other ranks        2 ms          0 ms            40 ms
//! rank 1            32 ms         28 ms            41 ms
//!
//! The host costs min(30, 28) = 28 ms and the kernels cost 1 ms: rank 1 is slow because of its data.
//! ```
//!
//! A rank that loses its time on the device either has more work, or runs equal work more slowly.

use super::comms::Comms;
use super::rank_results::RankSummary;
use crate::analysis::PhaseRow;
use crate::run::Phase;
use crate::units::{duration, joined, median, percent, ranges};
use crate::vocabulary::vocabulary;
use serde::Serialize;
use std::ops::Range;

/// A phase explains the delay only if it loses more than this share of a step.
const MIN_EXTRA_SHARE_OF_STEP: f64 = 0.005;
/// Amounts of work count as equal up to this ratio.
const MAX_RATIO_OF_EQUAL_WORK: f64 = 1.05;
/// One of the user's ranges is named in place of the phase if its extra time, as a multiple of the
/// phase's, lies within these limits. It then holds most of the difference, and not much else.
const RANGE_TO_PHASE_RATIOS: Range<f64> = 0.6..1.5;
/// A host that needs more than this share of a step would be the next to keep its GPU waiting.
const MAX_RELAXED_HOST_SHARE: f64 = 0.8;

vocabulary! {
    /// Why the other ranks have to wait.
    pub(crate) enum StragglerCause {
        /// The rank's data loader takes longer.
        Data = "data",
        /// The rank's CPU takes longer outside the loader.
        Host = "host",
        /// The rank computes for longer on an equal amount of work.
        SlowerKernels = "slower_kernels",
        /// The rank has more FLOPs, bytes or kernels.
        MoreWork = "more_work",
        /// No rank is slow, but transfers between some ranks are slow.
        Link = "link",
        /// No phase shows the cause, or there are no shapes to tell slower from larger.
        Unknown = "unknown",
    }
}

/// The rank, or the link between ranks, that the other ranks wait for.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Straggler {
    /// The number of the slow rank. It is `None` for a slow link, which has two ends.
    pub rank: Option<u64>,
    /// Why the others wait: `data`, `host`, `slower_kernels`, `more_work`, `link` or `unknown`.
    pub cause: &'static str,
    /// The phase in which the rank loses most time, or `None` if no phase stands out.
    pub phase: Option<String>,
    /// How much longer the rank takes in that phase than the median of the other ranks, in
    /// microseconds for each step.
    pub extra_us: Option<f64>,
    /// The cause and its evidence, in a few sentences.
    pub message: String,
}

/// Explains the straggler that `comms` names or, without one, reports a slow link. Of ranks that
/// are slow together, the slowest is explained and the rest are named.
pub(crate) fn straggler(ranks: &[RankSummary], comms: &Comms, on_gpu: bool) -> Option<Straggler> {
    if let Some(number) = comms.straggler
        && let Some(straggler) = ranks.iter().find(|rank| rank.rank == Some(number))
    {
        return Some(Comparison::new(straggler, ranks, &comms.stragglers, on_gpu).explain());
    }
    let slow_link = comms.network.as_ref()?.slow_link.as_ref()?;
    Some(Straggler {
        rank: None,
        cause: StragglerCause::Link.name(),
        phase: None,
        extra_us: None,
        message: slow_link.clone(),
    })
}

/// Reads one figure, such as the host's time, from the row of a phase or range.
type Figure = fn(&PhaseRow) -> f64;

/// Where the straggler loses its time.
#[derive(Clone, Copy, PartialEq)]
enum Side {
    Host,
    Device,
}

/// A phase or range of the straggler, and by how much one of its figures exceeds the others'.
#[derive(Clone, Copy)]
struct Excess<'a> {
    row: &'a PhaseRow,
    extra_us: f64,
}

/// The straggler, and the ranks against which it is held.
struct Comparison<'a> {
    straggler: &'a RankSummary,
    /// The ranks that are not slow.
    on_time: Vec<&'a RankSummary>,
    /// The numbers of any further slow ranks, in ascending order.
    also_slow: Vec<u64>,
    on_gpu: bool,
}

impl<'a> Comparison<'a> {
    /// `straggler_numbers` starts with the number of the `straggler` itself.
    fn new(
        straggler: &'a RankSummary,
        ranks: &'a [RankSummary],
        straggler_numbers: &[u64],
        on_gpu: bool,
    ) -> Self {
        let on_time = ranks
            .iter()
            .filter(|rank| {
                rank.rank
                    .is_none_or(|rank| !straggler_numbers.contains(&rank))
            })
            .collect();
        let mut also_slow = straggler_numbers[1..].to_vec();
        also_slow.sort_unstable();
        Self {
            straggler,
            on_time,
            also_slow,
            on_gpu,
        }
    }

    fn explain(&self) -> Straggler {
        let step_us = self.longest_step_us();
        let side = self.slow_side();
        let time_us = self.time_on(side);
        let worst_phase = self
            .largest_excess(phases_of(self.straggler), time_us)
            .filter(|excess| excess.extra_us > MIN_EXTRA_SHARE_OF_STEP * step_us);

        let number = self.straggler.rank.unwrap_or_default();
        let mut cause = StragglerCause::Unknown;
        let mut sentences = Vec::new();
        if let Some(phase) = worst_phase {
            cause = self.cause_in(phase.row, side);
            sentences.push(format!(
                "Rank {number} is the straggler: {}.",
                self.evidence(cause, phase, time_us)
            ));
        } else if let Some(evidence) = self.longer_idle_time() {
            sentences.push(format!("Rank {number} is the straggler: {evidence}."));
        } else {
            sentences.push(format!(
                "Rank {number} is the straggler, and no phase shows why."
            ));
        }
        match &self.also_slow[..] {
            [] => {}
            [one] => sentences.push(format!("Rank {one} is slow too.")),
            several => sentences.push(format!("Ranks {} are slow too.", ranges(several))),
        }
        if cause == StragglerCause::Host
            && let Some(caveat) = self.other_hosts_caveat(step_us)
        {
            sentences.push(caveat);
        }

        Straggler {
            rank: self.straggler.rank,
            cause: cause.name(),
            phase: worst_phase.map(|phase| phase.row.phase.clone()),
            extra_us: worst_phase.map(|phase| phase.extra_us),
            message: joined(sentences, " "),
        }
    }

    /// The evidence, if the straggler's GPU is idle for far longer than any other.
    fn longer_idle_time(&self) -> Option<String> {
        let of_straggler = &self.straggler.timeline;
        let of_others = self.on_time.iter().map(|rank| rank.timeline.idle_us);
        let others_us = of_others.reduce(f64::max)?;
        if !self.on_gpu || of_straggler.idle_us - others_us < of_straggler.span_us / 4.0 {
            return None;
        }
        Some(format!(
            "its GPU is idle for {} of the time, and no other for over {}",
            percent(of_straggler.idle_us / of_straggler.span_us),
            percent(others_us / of_straggler.span_us)
        ))
    }

    /// The longest mean step of the ranks that are compared.
    fn longest_step_us(&self) -> f64 {
        let steps_us = self.on_time.iter().map(|rank| mean_step_us(rank));
        steps_us.fold(mean_step_us(self.straggler), f64::max)
    }

    fn slow_side(&self) -> Side {
        let extra_host_us = self.extra_in_step(self.time_on(Side::Host));
        let extra_device_us = self.extra_in_step(self.time_on(Side::Device));
        let extra_idle_us = self.extra_in_step(|row| row.idle_us).max(0.0);
        // A slow host matters only as far as it leaves the device idle.
        if extra_host_us.min(extra_idle_us) > extra_device_us {
            Side::Host
        } else {
            Side::Device
        }
    }

    /// The figure that gives a phase's time on one side, in microseconds.
    fn time_on(&self, side: Side) -> Figure {
        match side {
            Side::Device => |row| row.time_us,
            Side::Host if self.on_gpu => |row| row.host_us,
            // Without a GPU, the host does the computing too, which counts as the device's side.
            Side::Host => |row| row.host_us - row.time_us,
        }
    }

    /// Names the cause, given the phase and the side on which the straggler loses most.
    fn cause_in(&self, phase: &PhaseRow, side: Side) -> StragglerCause {
        match side {
            Side::Host if phase.phase == Phase::Data.name() => StragglerCause::Data,
            Side::Host => StragglerCause::Host,
            Side::Device if self.has_more_work(phase) => StragglerCause::MoreWork,
            Side::Device if phase.bytes.is_some() => StragglerCause::SlowerKernels,
            // Without shapes, a slower kernel looks just like a larger one.
            Side::Device => StragglerCause::Unknown,
        }
    }

    fn has_more_work(&self, phase: &PhaseRow) -> bool {
        self.has_more(phase, |row| row.bytes.unwrap_or(0.0))
            || self.has_more(phase, |row| row.matmul_flops.unwrap_or(0.0))
            || (self.on_gpu && self.has_more(phase, |row| row.launches))
    }

    fn has_more(&self, phase: &PhaseRow, amount: Figure) -> bool {
        let usual_amount = amount(phase) - self.extra(phase, amount);
        amount(phase) > MAX_RATIO_OF_EQUAL_WORK * usual_amount
    }

    /// Sets the straggler's time against the others', as in `its CPU spends 13.9 ms in backward, the
    /// others 9.1 ms to 10.2 ms`.
    fn evidence(&self, cause: StragglerCause, phase: Excess, time_us: Figure) -> String {
        // One of the user's ranges says more than a phase, if it holds the same difference.
        let same_difference = RANGE_TO_PHASE_RATIOS.start * phase.extra_us
            ..RANGE_TO_PHASE_RATIOS.end * phase.extra_us;
        let user_ranges = self.straggler.phases.iter().filter(|row| row.is_range);
        let row = match self.largest_excess(user_ranges, time_us) {
            Some(range) if same_difference.contains(&range.extra_us) => range.row,
            _ => phase.row,
        };
        format!(
            "{} {} in {}, the others {}",
            cause_in_words(cause),
            duration(time_us(row)),
            row.phase,
            spread(&self.figures_of_others(&row.phase, time_us))
        )
    }

    /// Warns if the other ranks' hosts are close to the limit too, since fixing the straggler's
    /// host alone then gains little.
    fn other_hosts_caveat(&self, step_us: f64) -> Option<String> {
        if !self.on_gpu {
            return None;
        }
        let host_times_us: Vec<f64> = self
            .on_time
            .iter()
            .map(|rank| phases_of(rank).map(|row| row.host_us).sum())
            .collect();
        let share_of_step = median(host_times_us.clone())? / step_us;
        if share_of_step > MAX_RELAXED_HOST_SHARE {
            return Some(format!(
                "The other CPUs are busy for {} of a step too, so fixing this rank alone gains little.",
                percent(share_of_step.min(1.0))
            ));
        }
        None
    }

    /// Finds the one of the straggler's `rows` whose time exceeds the others' by most.
    fn largest_excess(
        &self,
        rows: impl Iterator<Item = &'a PhaseRow>,
        time_us: Figure,
    ) -> Option<Excess<'a>> {
        let excesses = rows.map(|row| Excess {
            row,
            extra_us: self.extra(row, time_us),
        });
        excesses.max_by(|a, b| a.extra_us.total_cmp(&b.extra_us))
    }

    /// By how much the straggler exceeds the others in a figure, summed over the phases.
    fn extra_in_step(&self, figure: Figure) -> f64 {
        let phases = phases_of(self.straggler);
        phases.map(|row| self.extra(row, figure)).sum()
    }

    /// By how much a figure in the straggler's `row` exceeds the median of the others.
    fn extra(&self, row: &PhaseRow, figure: Figure) -> f64 {
        let usual = median(self.figures_of_others(&row.phase, figure)).unwrap_or(0.0);
        figure(row) - usual
    }

    /// A figure of the named phase or range, on each rank that is on time. A rank that has no such
    /// row counts as zero.
    fn figures_of_others(&self, name: &str, figure: Figure) -> Vec<f64> {
        let mut figures = Vec::new();
        for rank in &self.on_time {
            let row = rank.phases.iter().find(|row| row.phase == name);
            figures.push(row.map_or(0.0, figure));
        }
        figures
    }
}

/// The rows of a rank's phases, without those of the user's ranges, which overlap them.
fn phases_of(rank: &RankSummary) -> impl Iterator<Item = &PhaseRow> {
    rank.phases.iter().filter(|row| !row.is_range)
}

/// The span of a rank's mean step or, if it has no steps, of its whole trace.
fn mean_step_us(rank: &RankSummary) -> f64 {
    match &rank.per_step {
        Some(step) => step.timeline.span_us,
        None => rank.timeline.span_us,
    }
}

/// Continues the sentence "Rank 1 is slow ...", for a cause that was found in a phase.
fn cause_in_words(cause: StragglerCause) -> &'static str {
    match cause {
        StragglerCause::Data => "its data loader is slow, and it spends",
        StragglerCause::Host => "its CPU spends",
        StragglerCause::SlowerKernels => "its kernels are slower for the same work, and take",
        StragglerCause::MoreWork => "it has more work, and computes for",
        StragglerCause::Link | StragglerCause::Unknown => "it computes for",
    }
}

/// Writes the shortest and the longest time, as in `9.1 ms to 10.2 ms`, or one if they read alike.
fn spread(times_us: &[f64]) -> String {
    let shortest = duration(times_us.iter().copied().reduce(f64::min).unwrap_or(0.0));
    let longest = duration(times_us.iter().copied().reduce(f64::max).unwrap_or(0.0));
    if shortest == longest {
        longest
    } else {
        format!("{shortest} to {longest}")
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::analysis::Timeline;

    /// A rank whose step of 100 µs is all forward pass. Its kernels take 40 µs and move 1,000
    /// bytes, and its host needs 10 µs, until `change` alters these figures.
    fn rank(number: u64, change: fn(&mut PhaseRow)) -> RankSummary {
        let mut forward = PhaseRow {
            phase: "forward".to_owned(),
            host_us: 10.0,
            time_us: 40.0,
            bytes: Some(1000.0),
            ..PhaseRow::default()
        };
        change(&mut forward);
        RankSummary {
            rank: Some(number),
            path: String::new(),
            timeline: Timeline {
                span_us: 100.0,
                ..Timeline::default()
            },
            per_step: None,
            phases: vec![forward],
            workloads: Vec::new(),
        }
    }

    fn explain_rank_that(change: fn(&mut PhaseRow)) -> Straggler {
        let ranks = [rank(0, |_| {}), rank(1, change), rank(2, |_| {})];
        Comparison::new(&ranks[1], &ranks, &[1], true).explain()
    }

    #[test]
    fn a_slow_host_is_the_cause_if_it_leaves_the_gpu_idle() {
        let straggler = explain_rank_that(|row| {
            row.host_us += 30.0;
            row.idle_us += 28.0;
        });
        assert_eq!(straggler.cause, "host");
        assert_eq!(straggler.extra_us, Some(30.0));
    }

    #[test]
    fn a_slow_host_explains_nothing_while_the_gpu_stays_busy() {
        let straggler = explain_rank_that(|row| row.host_us += 30.0);
        assert_eq!(straggler.cause, "unknown");
        assert_eq!(straggler.phase, None);
    }

    #[test]
    fn bytes_tell_more_work_from_slower_kernels() {
        let slower = explain_rank_that(|row| row.time_us += 20.0);
        assert_eq!(slower.cause, "slower_kernels");

        let larger = explain_rank_that(|row| {
            row.time_us += 20.0;
            row.bytes = Some(1500.0);
        });
        assert_eq!(larger.cause, "more_work");
    }
}
