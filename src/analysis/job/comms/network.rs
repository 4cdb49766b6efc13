//! Is the network slow? Transfer against waiting, and against what is attainable at each size.

use super::CommRow;
use crate::names::Purpose;
use crate::run::job::{Job, JointCall};
use crate::trace::{FastIndexMap, Intervals};
use crate::units::{duration, joined, median, percent, ranges, ratio};
use serde::Serialize;

/// Under this share of the attainable rate, something is wrong.
const SLOW: f64 = 0.4;
/// Ranks whose transfers take this much longer than others' of the same size have a slower link.
const SLOWER_LINK: f64 = 2.0;

/// What the collectives of a step say about the network. A group's start-up calls are left out.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Network {
    /// The answer, in a sentence.
    pub message: String,
    /// In each step. With one rank, it includes waiting.
    pub transfer_us: f64,
    /// In each step, for the mean rank; `None` with one rank.
    pub waiting_us: Option<f64>,
    /// The attainable time of the transfers, over their time.
    pub attainable_fraction: Option<f64>,
    /// The share of the time in which a stage of a pipeline only sends, receives or waits for that.
    pub bubble_fraction: Option<f64>,
    /// Those with calls.
    pub process_groups: Vec<ProcessGroupUse>,
    #[serde(skip)]
    pub(crate) slow_link: Option<String>,
}

/// What a process group is for.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct ProcessGroupUse {
    /// Its name in the trace.
    pub group: Option<String>,
    /// `data`, `sharded`, `tensor`, `pipeline` or `expert`.
    pub purpose: &'static str,
    /// By its collectives, since its description does not tell.
    pub inferred: bool,
}

impl Network {
    /// It makes the calls' rows one at a time, since a summary has no other use for them.
    pub(crate) fn of(job: &Job) -> Option<Self> {
        let is_in_step =
            |joint: &&JointCall| joint.calls(&job.ranks).any(|(_, call)| call.step.is_some());
        let mut steady: Vec<&JointCall> = job
            .calls
            .iter()
            .filter(|joint| joint.is_steady(&job.ranks))
            .collect();
        if steady.iter().any(is_in_step) {
            steady.retain(is_in_step);
        }
        // A call that the other ranks did not record includes its waiting.
        let is_matched = job.calls.iter().any(|joint| joint.members.len() > 1);
        steady.retain(|joint| !is_matched || joint.members.len() > 1);
        let matched = if is_matched { &steady[..] } else { &[] };
        let steps = job.ranks.first().filter(|_| !steady.is_empty())?.steps as f64;
        let mut transfer_us = 0.0;
        let mut attainable = 0.0;
        let mut with_roof = 0.0;
        for row in steady.iter().map(|joint| CommRow::of(joint, &job.ranks)) {
            transfer_us +=
                row.transfer_us * (row.ranks_seen as f64 / job.ranks.len() as f64 / steps);
            attainable += row.attainable_us.unwrap_or(0.0);
            with_roof += row.attainable_us.map_or(0.0, |_| row.transfer_us);
        }
        let purposes: FastIndexMap<_, _> =
            job.ranks.iter().flat_map(|rank| &rank.purposes).collect();
        let process_groups =
            purposes
                .into_iter()
                .map(|(name, &(purpose, inferred))| ProcessGroupUse {
                    group: name.as_deref().map(str::to_owned),
                    purpose: purpose.name(),
                    inferred,
                });
        let mut network = Self {
            message: String::new(),
            transfer_us,
            waiting_us: is_matched.then(|| waiting_us(job, matched) / steps),
            attainable_fraction: ratio(attainable, with_roof),
            bubble_fraction: None,
            process_groups: process_groups.collect(),
            slow_link: slow_link(job, matched),
        };
        network.bubble_fraction = network
            .process_groups
            .iter()
            .any(|it| it.purpose == Purpose::Pipeline)
            .then(|| bubble(job));
        network.message = network.in_words();
        Some(network)
    }

    pub(crate) fn is_slow(&self) -> bool {
        self.attainable_fraction
            .is_some_and(|fraction| fraction < SLOW)
    }

    fn in_words(&self) -> String {
        let rate = self.attainable_fraction.map(|share| match share < 0.95 {
            true => format!(", at {} of the rate attainable in one node", percent(share)),
            false => ", at the rate attainable in one node".to_owned(),
        });
        let transfer = duration(self.transfer_us);
        let rate = rate.unwrap_or_default();
        let lead = match (self.waiting_us, self.attainable_fraction) {
            (None, _) if self.is_slow() => "The network is slow, or another rank is late",
            _ if self.is_slow() => "The network is slow",
            (_, Some(_)) => "The network is not slow",
            (Some(waiting), None) if waiting > self.transfer_us => {
                "The ranks wait more than they transfer"
            }
            (_, None) => "No link rate is known to judge the network by",
        };
        let figures = match self.waiting_us {
            Some(waiting) => format!(
                "a step transfers for {transfer}{rate}, and waits for {}",
                duration(waiting)
            ),
            None => format!("a step's collectives take {transfer} with any waiting{rate}"),
        };
        let bubble = self
            .bubble_fraction
            .map(|share| format!("The pipeline's bubble is {} of the time.", percent(share)));
        joined(
            [
                Some(format!("{lead}: {figures}.")),
                self.slow_link.clone(),
                bubble,
            ]
            .into_iter()
            .flatten(),
            " ",
        )
    }
}

/// Of the mean rank. Waits that overlap count once.
fn waiting_us(job: &Job, matched: &[&JointCall]) -> f64 {
    let mut waits = vec![Vec::new(); job.ranks.len()];
    for (rank, span) in matched.iter().flat_map(|joint| joint.waits(&job.ranks)) {
        waits[rank].push(span);
    }
    let all: i64 = waits
        .into_iter()
        .map(|spans| Intervals::union(spans).length())
        .sum();
    all as f64 / 1e3 / job.ranks.len() as f64
}

fn bubble(job: &Job) -> f64 {
    let shares = job.ranks.iter().filter_map(|rank| {
        let calls = rank
            .calls
            .iter()
            .filter(|call| call.what.kind.is_pairwise());
        let during: i64 = Intervals::union(calls.clone().map(|call| call.span).collect()).length();
        let (hidden, all) = calls.fold((0, 0), |(hidden, all), call| {
            (hidden + call.hidden, all + call.span.length())
        });
        ratio(
            during as f64 * (1.0 - ratio(hidden as f64, all as f64)?),
            rank.window.length() as f64,
        )
    });
    shares.sum::<f64>() / job.ranks.len() as f64
}

/// Within one collective all ranks are equally slow, so only other ranks' calls of the same size can show it.
fn slow_link(job: &Job, matched: &[&JointCall]) -> Option<String> {
    let mut sizes: FastIndexMap<_, FastIndexMap<Vec<u64>, Vec<f64>>> = FastIndexMap::default();
    let rows = matched
        .iter()
        .map(|joint| (joint, CommRow::of(joint, &job.ranks)));
    for (joint, row) in rows.filter(|(_, row)| row.bytes.is_some()) {
        let mut members: Vec<u64> = joint
            .calls(&job.ranks)
            .filter_map(|(rank, _)| job.ranks[rank].number)
            .collect();
        members.sort_unstable();
        sizes
            .entry((row.kind, row.bytes, row.group_size, row.ranks_seen))
            .or_default()
            .entry(members)
            .or_default()
            .push(row.transfer_us);
    }
    let excess = |teams: FastIndexMap<Vec<u64>, Vec<f64>>| {
        let typical = |(team, times): (Vec<u64>, Vec<f64>)| {
            Some((times.len() as f64, team))
                .filter(|(count, _)| *count >= 3.0)
                .zip(median(times))
        };
        let mut teams: Vec<_> = teams.into_iter().filter_map(typical).collect();
        teams.sort_by(|a, b| a.1.total_cmp(&b.1));
        let ((count, team), slowest) = teams.pop()?;
        let usual = median(teams.into_iter().map(|(_, time)| time).collect())?;
        (slowest > SLOWER_LINK * usual && usual > 0.0).then_some((
            count * (slowest - usual),
            team,
            slowest / usual,
        ))
    };
    let (lost_us, team, factor) = sizes
        .into_values()
        .filter_map(excess)
        .max_by(|a, b| a.0.total_cmp(&b.0))?;
    (lost_us * 1e3 > 0.01 * job.ranks[0].window.length() as f64).then(|| {
        format!("The link between ranks {} is slow: their transfers take {factor:.1} times as long as others' of that size.", ranges(&team))
    })
}
