//! Is the network slow, or do the ranks only wait for each other?
//!
//! A collective's time is transfer and waiting, and only the transfer is the network's doing. The
//! transfers are compared with the time that a good library attains at each size, since small
//! messages never reach a link's peak. For example, if a step's collectives take 50 ms, of which
//! 10 ms is transfer, and 8 ms is attainable, the network runs at 80% and is not slow.

use super::rows::CommRow;
use super::slow_link::describe_slow_link;
use crate::device::Device;
use crate::names::Purpose;
use crate::run::job::{Job, JointCall, Rank};
use crate::trace::{FastIndexMap, Intervals, Span};
use crate::units::{duration, joined, percent, ratio};
use serde::Serialize;

/// Under this share of the attainable rate, something is wrong with the network.
const MIN_HEALTHY_SHARE: f64 = 0.4;
/// At or above this share, the message says that the rate is attained, and omits the percentage.
const MIN_FULL_RATE_SHARE: f64 = 0.95;
/// Usual servers hold at most this many GPUs.
const MAX_GPUS_IN_NODE: u64 = 8;

/// What the collectives of a step say about the network. The slow first calls in which a process
/// group starts up are left out.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Network {
    /// Whether the network is slow, and the evidence, in a few sentences.
    pub message: String,
    /// The time for which the mean rank transfers data in each step, in microseconds. It
    /// includes any waiting for ranks whose traces are missing.
    pub transfer_us: f64,
    /// The time for which the mean rank waits for other ranks in each step, in microseconds. It is
    /// `None` unless calls were matched across ranks.
    pub waiting_us: Option<f64>,
    /// The rate of the transfers, as a fraction of what a good library attains within one node. It
    /// is `None` if no link rate is known.
    pub attainable_fraction: Option<f64>,
    /// The fraction of the time in which the mean stage of a pipeline only sends, receives or
    /// waits to do so. It is `None` without a pipeline.
    pub bubble_fraction: Option<f64>,
    /// The process groups that have calls, and whose purpose is known.
    pub process_groups: Vec<ProcessGroupUse>,
    /// A sentence on a set of ranks whose transfers are much slower than others', if there is one.
    #[serde(skip)]
    pub(crate) slow_link: Option<String>,
    /// Names the ranks whose traces are missing, if they may have taken part in the judged calls.
    /// A wait for one of them looks just like a slow transfer.
    #[serde(skip)]
    pub(crate) missing_ranks: Option<String>,
    /// Whether the groups are too large for one node, while the rate is that within one node.
    #[serde(skip)]
    spans_nodes: bool,
}

/// What a process group is for.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct ProcessGroupUse {
    /// The group's name in the trace.
    pub group: Option<String>,
    /// The kind of parallelism that the group serves: `data`, `sharded`, `tensor`, `pipeline` or
    /// `expert`.
    pub purpose: &'static str,
    /// Whether the purpose was inferred from the group's collectives, because its description does
    /// not tell.
    pub inferred: bool,
}

impl Network {
    /// Judges the network of a job. Returns `None` if it has no collectives to judge by.
    pub(crate) fn of(job: &Job) -> Option<Self> {
        let has_matched_calls = job.calls.iter().any(|joint| joint.members.len() > 1);
        let calls = typical_calls(job, has_matched_calls);
        if calls.is_empty() {
            return None;
        }
        // Ranks can record different numbers of steps, and the figures are the mean rank's.
        let all_steps: usize = job.ranks.iter().map(|rank| rank.steps).sum();
        let steps = all_steps as f64 / job.ranks.len() as f64;
        let transfers = Transfers::of(job, &calls, steps);

        let mut network = Self {
            message: String::new(),
            transfer_us: transfers.per_step_us,
            waiting_us: None,
            attainable_fraction: ratio(transfers.attainable_us, transfers.comparable_us),
            bubble_fraction: None,
            process_groups: process_groups(job),
            slow_link: None,
            missing_ranks: None,
            spans_nodes: calls.iter().any(|joint| spans_nodes(joint, &job.ranks)),
        };
        if !calls.iter().all(|joint| joint.is_complete(&job.ranks)) {
            network.missing_ranks = job.missing_ranks.clone();
        }
        if has_matched_calls {
            network.waiting_us = Some(mean_waiting_us(job, &calls) / steps);
            network.slow_link = describe_slow_link(job, &calls);
        }
        if network.has_pipeline() {
            let shares: f64 = job.ranks.iter().filter_map(pipeline_bubble_share).sum();
            network.bubble_fraction = Some(shares / job.ranks.len() as f64);
        }
        network.message = network.in_words();
        Some(network)
    }

    /// Whether the transfers are known to be far slower than is attainable.
    pub(crate) fn is_slow(&self) -> bool {
        self.attainable_fraction
            .is_some_and(|fraction| fraction < MIN_HEALTHY_SHARE)
    }

    fn has_pipeline(&self) -> bool {
        let mut groups = self.process_groups.iter();
        groups.any(|group| group.purpose == Purpose::Pipeline)
    }

    fn in_words(&self) -> String {
        let mut sentences = vec![format!("{}: {}.", self.judgement(), self.evidence())];
        if self.is_slow()
            && let Some(missing) = &self.missing_ranks
        {
            sentences.push(format!("Add the traces of {missing} to tell which."));
        }
        if let Some(slow_link) = &self.slow_link {
            sentences.push(slow_link.clone());
        }
        if let Some(share) = self.bubble_fraction {
            let share = percent(share);
            sentences.push(format!("The pipeline's bubble is {share} of the time."));
        }
        joined(sentences, " ")
    }

    fn judgement(&self) -> &'static str {
        let mostly_waits = self
            .waiting_us
            .is_some_and(|waiting_us| waiting_us > self.transfer_us);
        if self.is_slow() && self.waiting_us.is_none() {
            // One rank's trace cannot tell waiting from transfer.
            "Either the network or another rank is slow"
        } else if self.is_slow() && self.missing_ranks.is_some() {
            "Either the network or a missing rank is slow"
        } else if self.is_slow() && self.spans_nodes {
            "The network between nodes is slower than the links within one"
        } else if self.is_slow() {
            "The network is slow"
        } else if self.attainable_fraction.is_some() {
            "The network is not slow"
        } else if mostly_waits {
            "The ranks wait more than they transfer"
        } else {
            "The network cannot be judged without its link rate"
        }
    }

    fn evidence(&self) -> String {
        let transfer = duration(self.transfer_us);
        let at_rate = match self.attainable_fraction {
            Some(share) if share < MIN_FULL_RATE_SHARE => {
                format!(", at {} of the rate attainable in one node", percent(share))
            }
            Some(_) => ", at the rate attainable in one node".to_owned(),
            None => String::new(),
        };
        match self.waiting_us {
            Some(waiting_us) => format!(
                "a step's collectives transfer data for {transfer}{at_rate}, and wait for {}",
                duration(waiting_us)
            ),
            None => {
                format!("collectives run during {transfer} of a step, waiting included{at_rate}")
            }
        }
    }
}

/// Returns the calls that stand for a usual step.
fn typical_calls(job: &Job, has_matched_calls: bool) -> Vec<&JointCall> {
    let mut calls: Vec<&JointCall> = job
        .calls
        .iter()
        .filter(|joint| joint.is_steady(&job.ranks))
        .collect();
    // Calls outside the steps count only if no call is inside one.
    if calls.iter().any(|joint| is_in_step(joint, &job.ranks)) {
        calls.retain(|joint| is_in_step(joint, &job.ranks));
    }
    // A call that the other ranks did not record includes its waiting.
    if has_matched_calls {
        calls.retain(|joint| joint.members.len() > 1);
    }
    calls
}

/// Whether a call has more ranks than a node has GPUs, and is judged by a built-in device's links.
/// A device file can give the rate between nodes.
fn spans_nodes(joint: &JointCall, ranks: &[Rank]) -> bool {
    joint.calls(ranks).next().is_some_and(|(index, call)| {
        call.description.member_count() > Some(MAX_GPUS_IN_NODE)
            && ranks[index]
                .device
                .as_ref()
                .is_some_and(Device::is_built_in)
    })
}

fn is_in_step(joint: &JointCall, ranks: &[Rank]) -> bool {
    joint.calls(ranks).any(|(_, call)| call.step.is_some())
}

/// Sums over the transfers of a job's calls.
#[derive(Default)]
struct Transfers {
    /// The mean rank's time of transfer in one step. Transfers that overlap count once.
    per_step_us: f64,
    /// The total time of the transfers whose attainable time is known.
    comparable_us: f64,
    /// The total attainable time of those transfers.
    attainable_us: f64,
}

impl Transfers {
    fn of(job: &Job, calls: &[&JointCall], steps: f64) -> Self {
        let mut sums = Self::default();
        let mut transfers_by_rank = vec![Vec::new(); job.ranks.len()];
        for joint in calls {
            // The rows are made one at a time, since a summary has no other use for them.
            let row = CommRow::of(joint, &job.ranks);
            for (rank, transfer) in joint.transfers(&job.ranks) {
                transfers_by_rank[rank].push(transfer);
            }
            if let Some(attainable_us) = row.attainable_us {
                sums.comparable_us += row.transfer_us;
                sums.attainable_us += attainable_us;
            }
        }
        sums.per_step_us = mean_time_us(transfers_by_rank) / steps;
        sums
    }
}

/// Lists each process group once. If ranks disagree about its purpose, the last rank decides.
fn process_groups(job: &Job) -> Vec<ProcessGroupUse> {
    let purposes: FastIndexMap<_, _> = job.ranks.iter().flat_map(|rank| &rank.purposes).collect();
    let mut groups = Vec::new();
    for (name, &(purpose, inferred)) in purposes {
        groups.push(ProcessGroupUse {
            group: name.as_deref().map(str::to_owned),
            purpose: purpose.name(),
            inferred,
        });
    }
    groups
}

/// The mean rank's waiting in the `matched` calls. Waits that overlap count once.
fn mean_waiting_us(job: &Job, matched: &[&JointCall]) -> f64 {
    let mut waits_by_rank = vec![Vec::new(); job.ranks.len()];
    for joint in matched {
        for (rank, wait) in joint.waits(&job.ranks) {
            waits_by_rank[rank].push(wait);
        }
    }
    mean_time_us(waits_by_rank)
}

/// The time that the mean rank's spans cover.
fn mean_time_us(spans_by_rank: Vec<Vec<Span>>) -> f64 {
    let rank_count = spans_by_rank.len();
    let total: i64 = spans_by_rank
        .into_iter()
        .map(|spans| Intervals::union(spans).length())
        .sum();
    total as f64 / 1e3 / rank_count as f64
}

/// The share of a rank's recording that it spends in sends and receives, with no compute beside
/// them. Returns `None` for a rank without such calls.
fn pipeline_bubble_share(rank: &Rank) -> Option<f64> {
    let mut spans = Vec::new();
    let mut summed_time = 0;
    let mut summed_hidden_time = 0;
    for call in &rank.calls {
        if call.description.kind.is_pairwise() {
            spans.push(call.span);
            summed_time += call.span.length();
            summed_hidden_time += call.hidden_time;
        }
    }
    // Calls can overlap, so their time is that of their union. Compute is taken to hide the same
    // share of the union as it hides of their sum.
    let time_in_calls = Intervals::union(spans).length() as f64;
    let hidden_share = ratio(summed_hidden_time as f64, summed_time as f64)?;
    let exposed_time = time_in_calls * (1.0 - hidden_share);
    ratio(exposed_time, rank.window.length() as f64)
}
