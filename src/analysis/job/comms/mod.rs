//! The collectives of one rank, or of a job with its calls matched across the ranks.
//!
//! This file puts the answer together. `rows` measures each call, `groups` sums calls that are
//! alike, `delays` measures who waits for whom, and `straggler` decides whether a rank stands out.
//! `network` judges the transfers, and `slow_link` compares them between sets of ranks.

mod delays;
mod groups;
mod network;
mod rows;
mod slow_link;
mod straggler;

pub(crate) use groups::CommGroup;
pub use network::{Network, ProcessGroupUse};
pub(crate) use rows::CommRow;

use crate::diagnostic::{Code, Diagnostic};
use crate::run::job::Job;
use crate::trace::{Intervals, Span};
use crate::units::{counted, micros};
use delays::{RankDelays, measure_delays};
use serde::Serialize;
use straggler::find_stragglers;

/// The answer of the `comms` command.
#[derive(Clone, Serialize)]
pub(crate) struct Comms {
    pub world_size: Option<u64>,
    /// The number of the rank that the others wait for, if one stands out.
    pub straggler: Option<u64>,
    /// A sentence on why that rank is named, or why none is.
    pub straggler_evidence: String,
    /// The peak rate of one device's link, if any call was compared with it.
    pub link_gb_s: Option<f64>,
    pub ranks: Vec<RankRow>,
    /// The calls summed by kind, process group and size. The longest sum comes first.
    pub groups: Vec<CommGroup>,
    /// One row for each call, in order of time.
    pub rows: Vec<CommRow>,
    pub diagnostics: Vec<Diagnostic>,
    /// The judgement of the network, or `None` without collectives.
    pub network: Option<Network>,
    /// The numbers of the straggler, and then of any ranks that are slow with it.
    #[serde(skip)]
    pub stragglers: Vec<u64>,
}

/// The collectives of one rank. The last three fields are `None` if none of its calls is matched.
#[derive(Clone, Serialize)]
pub(crate) struct RankRow {
    pub rank: Option<u64>,
    pub path: String,
    pub calls: usize,
    /// The number of its calls that were also found on another rank.
    pub matched_calls: usize,
    /// The summed durations of its calls.
    pub time_us: f64,
    /// The time in which any of them runs, in microseconds. Where calls overlap, it is less than
    /// `time_us`.
    pub elapsed_us: f64,
    /// The time in which the rank communicated with no compute beside it.
    pub exposed_comm_us: f64,
    /// The time that its matched calls took beyond the duration on the quickest rank.
    pub waiting_us: Option<f64>,
    /// How long all the other ranks waited for this rank alone.
    pub held_up_us: Option<f64>,
    /// How far the rank's clock is ahead of the first rank's.
    pub clock_offset_us: Option<f64>,
}

impl Comms {
    /// Measures the collectives of a job. The diagnostics are only those about the collectives; the
    /// caller adds those about the input.
    pub fn of(job: &Job) -> Self {
        let ranks = &job.ranks;
        let rows: Vec<CommRow> = job
            .calls
            .iter()
            .map(|call| CommRow::of(call, ranks))
            .collect();
        let network = Network::of(job);
        let has_slow_link = network
            .as_ref()
            .is_some_and(|network| network.slow_link.is_some());
        let delays = measure_delays(&job.calls, ranks);
        let mut stragglers = find_stragglers(ranks, &delays, has_slow_link);
        if let Some(missing) = &job.missing_ranks
            && !rows.is_empty()
        {
            stragglers.evidence +=
                &format!(" The input lacks {missing}, and a missing rank may be the slow one.");
        }

        let link_gb_s = if rows.iter().any(|row| row.link_fraction.is_some()) {
            let mut devices = ranks.iter().filter_map(|rank| rank.device.as_ref());
            devices.find_map(|device| device.link_gb_s)
        } else {
            None
        };
        let rank_rows = (0..ranks.len()).map(|index| RankRow::of(job, index, &delays[index]));
        Self {
            world_size: ranks.iter().find_map(|rank| rank.world_size),
            straggler: stragglers.ranks.first().copied(),
            straggler_evidence: stragglers.evidence,
            link_gb_s,
            ranks: rank_rows.collect(),
            groups: CommGroup::of(&rows),
            diagnostics: diagnostics(&rows),
            rows,
            network,
            stragglers: stragglers.ranks,
        }
    }
}

impl RankRow {
    /// Makes the row of the rank at `index` in the job.
    fn of(job: &Job, index: usize, delays: &RankDelays) -> Self {
        let rank = &job.ranks[index];
        let mut row = Self {
            rank: rank.number,
            path: rank.origin.name.clone(),
            calls: rank.calls.len(),
            matched_calls: delays.matched_calls,
            elapsed_us: micros(
                Intervals::union(rank.calls.iter().map(|call| call.span).collect())
                    .iter()
                    .map(Span::length)
                    .sum(),
            ),
            time_us: micros(rank.calls.iter().map(|call| call.span.length()).sum()),
            exposed_comm_us: micros(rank.exposed),
            waiting_us: None,
            held_up_us: None,
            clock_offset_us: None,
        };
        if delays.matched_calls > 0 {
            row.waiting_us = Some(micros(delays.waiting));
            row.held_up_us = Some(micros(delays.behind_all_others.total));
            row.clock_offset_us = job.offsets[index].map(micros);
        }
        row
    }
}

/// Warns of the calls whose group size is only assumed, if there are any.
fn diagnostics(rows: &[CommRow]) -> Vec<Diagnostic> {
    let assumed = rows.iter().filter(|row| row.group_size_assumed).count();
    if assumed == 0 {
        return Vec::new();
    }
    let message = format!(
        "no group is recorded for {}, so bus bandwidths assume the world size",
        counted(assumed, "call")
    );
    let warning = Diagnostic::warning(Code::GroupSizeAssumed, assumed, message);
    vec![warning]
}
