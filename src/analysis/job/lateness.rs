//! Why a rank is late: its mean step against the others', phase by phase.

use super::comms::Comms;
use crate::analysis::{PhaseRow, RankSummary};
use crate::run::Phase;
use crate::units::{duration, joined, median, percent, ranges};
use crate::vocabulary::vocabulary;
use serde::Serialize;

/// Work that differs by less is the same.
const SAME_WORK: f64 = 1.05;
/// Of a step: a host that needs this much of it would set the pace next.
const NEARLY_ALL: f64 = 0.8;

vocabulary! {
    pub(crate) enum LateCause {
        Data = "data",
        Host = "host",
        SlowerKernels = "slower_kernels",
        MoreWork = "more_work",
        Link = "link",
        Unknown = "unknown",
    }
}

/// The rank that the others wait for.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Straggler {
    /// `None` for a link, which has two ends.
    pub rank: Option<u64>,
    /// `data`, `host`, `slower_kernels`, `more_work`, `link` or `unknown`.
    pub cause: &'static str,
    /// The one in which it loses most.
    pub phase: Option<String>,
    /// In that phase and each step, beyond the median of the other ranks.
    pub extra_us: Option<f64>,
    /// The cause and its evidence, in a sentence or two.
    pub message: String,
}

struct Comparison<'a> {
    late: &'a RankSummary,
    /// Those that are not late.
    others: Vec<&'a RankSummary>,
    also_late: Vec<u64>,
    on_gpu: bool,
}

type Measure<'a> = &'a dyn Fn(&PhaseRow) -> f64;

pub(crate) fn straggler(ranks: &[RankSummary], comms: &Comms, on_gpu: bool) -> Option<Straggler> {
    let Some(late) = ranks
        .iter()
        .find(|rank| comms.straggler.is_some() && rank.rank == comms.straggler)
    else {
        let message = comms.network.as_ref()?.slow_link.clone()?;
        return Some(Straggler {
            rank: None,
            cause: LateCause::Link.name(),
            phase: None,
            extra_us: None,
            message,
        });
    };
    let others = ranks.iter().filter(|rank| {
        rank.rank
            .is_none_or(|number| !comms.late_ranks.contains(&number))
    });
    let mut also_late = comms.late_ranks[1..].to_vec();
    also_late.sort_unstable();
    Some(
        Comparison {
            late,
            others: others.collect(),
            also_late,
            on_gpu,
        }
        .explain(),
    )
}

impl Comparison<'_> {
    fn of_others(&self, phase: &str, measure: Measure) -> Vec<f64> {
        let own = |rank: &&RankSummary| {
            rank.phases
                .iter()
                .find(|row| row.phase == phase)
                .map_or(0.0, measure)
        };
        self.others.iter().map(own).collect()
    }

    fn extra(&self, row: &PhaseRow, measure: Measure) -> f64 {
        measure(row) - median(self.of_others(&row.phase, measure)).unwrap_or(0.0)
    }

    /// The phase, or the range, in which the late rank has most beyond the others.
    fn worst(&self, is_range: bool, measure: Measure) -> Option<(&PhaseRow, f64)> {
        let rows = self
            .late
            .phases
            .iter()
            .filter(|row| row.is_range == is_range);
        rows.map(|row| (row, self.extra(row, measure)))
            .max_by(|a, b| a.1.total_cmp(&b.1))
    }

    fn in_all(&self, measure: Measure) -> f64 {
        self.late
            .phases
            .iter()
            .filter(|row| !row.is_range)
            .map(|row| self.extra(row, measure))
            .sum()
    }

    /// `13.9 ms in backward, against 9.1 ms to 10.2 ms on the others`
    fn evidence(&self, phase: &PhaseRow, extra: f64, measure: Measure) -> String {
        // A range says more than its phase, if it holds most of the difference.
        let range = self
            .worst(true, measure)
            .filter(|&(_, own)| (0.6 * extra..1.5 * extra).contains(&own));
        let row = range.map_or(phase, |(row, _)| row);
        let others = self.of_others(&row.phase, measure);
        format!(
            "{} in {}, against {} on the others",
            duration(measure(row)),
            row.phase,
            spread(&others)
        )
    }

    fn explain(&self) -> Straggler {
        let on_device: Measure = &|row| row.time_us;
        // On a CPU, the host does the computing too.
        let on_host: Measure = &|row| {
            if self.on_gpu {
                row.host_us
            } else {
                row.host_us - row.time_us
            }
        };
        let span_us = |rank: &RankSummary| {
            rank.per_step
                .as_ref()
                .map_or(rank.timeline, |step| step.timeline)
                .span_us
        };
        let step_us = self
            .others
            .iter()
            .map(|rank| span_us(rank))
            .fold(span_us(self.late), f64::max);
        // A slow host matters only where it leaves the device idle.
        let is_host = self
            .in_all(on_host)
            .min(self.in_all(&|row| row.idle_us).max(0.0))
            > self.in_all(on_device);
        let measure = if is_host { on_host } else { on_device };
        let found = self
            .worst(false, measure)
            .filter(|&(_, extra)| extra > 0.005 * step_us);
        let (cause, reason) = match found {
            Some((row, extra)) => {
                let (cause, words) = self.cause_in(row, is_host);
                (
                    cause,
                    format!("{words}: {}", self.evidence(row, extra, measure)),
                )
            }
            None => (LateCause::Unknown, "and no phase shows why".to_owned()),
        };
        let lead = format!(
            "Rank {} is late {reason}.",
            self.late.rank.unwrap_or_default()
        );
        Straggler {
            rank: self.late.rank,
            cause: cause.name(),
            phase: found.map(|(row, _)| row.phase.clone()),
            extra_us: found.map(|(_, extra)| extra),
            message: joined(
                [lead]
                    .into_iter()
                    .chain(self.company())
                    .chain(self.all_hosts(step_us).filter(|_| cause == LateCause::Host)),
                " ",
            ),
        }
    }

    fn company(&self) -> Option<String> {
        match &self.also_late[..] {
            [] => None,
            [one] => Some(format!("Rank {one} is late too.")),
            several => Some(format!("Ranks {} are late too.", ranges(several))),
        }
    }

    fn cause_in(&self, row: &PhaseRow, is_host: bool) -> (LateCause, &'static str) {
        let has_more =
            |measure: Measure| measure(row) > SAME_WORK * (measure(row) - self.extra(row, measure));
        match row {
            _ if is_host && &*row.phase == Phase::Data => (LateCause::Data, "for its data"),
            _ if is_host => (LateCause::Host, "for its host"),
            _ if has_more(&|row| row.bytes.unwrap_or(0.0))
                || has_more(&|row| row.matmul_flops.unwrap_or(0.0))
                || (self.on_gpu && has_more(&|row| row.launches)) =>
            {
                (LateCause::MoreWork, "as it has more work")
            }
            PhaseRow { bytes: Some(_), .. } => {
                (LateCause::SlowerKernels, "as equal shapes run slower on it")
            }
            _ => (
                LateCause::Unknown,
                "as its kernels are slower or, for all that a trace without shapes shows, larger",
            ),
        }
    }

    fn all_hosts(&self, step_us: f64) -> Option<String> {
        let need = |rank: &&RankSummary| {
            rank.phases
                .iter()
                .filter(|row| !row.is_range)
                .map(|row| row.host_us)
                .sum::<f64>()
        };
        let needs: Vec<f64> = self.others.iter().map(need).collect();
        let share = median(needs.clone())? / step_us;
        (self.on_gpu && share > NEARLY_ALL).then(|| {
            format!(
                "Yet every host is nearly too slow: the others need {}, or {} of a step.",
                spread(&needs),
                percent(share)
            )
        })
    }
}

fn spread(times_us: &[f64]) -> String {
    let [least, most] = [f64::min, f64::max]
        .map(|pick| duration(times_us.iter().copied().reduce(pick).unwrap_or(0.0)));
    if least == most {
        most
    } else {
        format!("{least} to {most}")
    }
}
