//! Collectives, for one rank or matched across the ranks of a job.

mod network;
mod rows;
mod straggler;

pub use network::{Network, ProcessGroupUse};
pub(crate) use rows::{CommGroup, CommRow};

use crate::diagnostic::{Code, Diagnostic};
use crate::run::job::{Job, Rank};
use crate::units::micros;
use serde::Serialize;

#[derive(Clone, Serialize)]
pub(crate) struct Comms {
    pub world_size: Option<u64>,
    pub straggler: Option<u64>,
    /// Why that rank is named, or none is.
    pub straggler_evidence: String,
    pub link_gb_s: Option<f64>,
    pub ranks: Vec<RankRow>,
    /// By kind, group and size; longest first.
    pub groups: Vec<CommGroup>,
    /// One for each call, in order of time.
    pub rows: Vec<CommRow>,
    pub diagnostics: Vec<Diagnostic>,
    /// `None` without collectives.
    pub network: Option<Network>,
    /// The straggler, and then any ranks that are late with it.
    #[serde(skip)]
    pub late_ranks: Vec<u64>,
}

#[derive(Clone, Serialize)]
pub(crate) struct RankRow {
    pub rank: Option<u64>,
    pub path: String,
    pub calls: usize,
    pub matched_calls: usize,
    pub time_us: f64,
    pub exposed_comm_us: f64,
    /// In matched calls, beyond the shortest rank's duration.
    pub waiting_us: Option<f64>,
    /// How long all the others waited for this rank alone.
    pub held_up_us: Option<f64>,
    /// How far its clock is ahead of the first rank's.
    pub clock_offset_us: Option<f64>,
}

impl Comms {
    /// Its diagnostics are only those about the collectives; the caller adds those about the input.
    pub fn of(job: &Job) -> Self {
        let ranks = &job.ranks;
        let mut diagnostics = Vec::new();
        let rows: Vec<CommRow> = job
            .calls
            .iter()
            .map(|call| CommRow::of(call, ranks))
            .collect();
        let blame = straggler::Blame::of(&job.calls, ranks);
        let network = Network::of(job);
        let has_slow_link = network
            .as_ref()
            .is_some_and(|network| network.slow_link.is_some());
        let (late_ranks, straggler_evidence) = blame.stragglers(ranks, has_slow_link);
        let assumed = rows.iter().filter(|row| row.group_size_assumed).count();
        if assumed > 0 {
            diagnostics.push(Diagnostic::warning(
                Code::GroupSizeAssumed,
                assumed,
                format!("{assumed} calls record no group, so the world size is assumed for their bus bandwidth"),
            ));
        }
        let row = |(index, rank): (usize, &Rank)| {
            let share = &blame.0[index];
            let if_matched = |time: i64| (share.matched_calls > 0).then(|| micros(time));
            RankRow {
                rank: rank.number,
                path: rank.origin.name.clone(),
                calls: rank.calls.len(),
                matched_calls: share.matched_calls,
                time_us: micros(rank.calls.iter().map(|call| call.span.length()).sum()),
                exposed_comm_us: micros(rank.exposed),
                waiting_us: if_matched(share.waiting),
                held_up_us: if_matched(share.alone.total),
                clock_offset_us: job.offsets[index].and_then(if_matched),
            }
        };
        Self {
            world_size: ranks.iter().find_map(|rank| rank.world_size),
            straggler: late_ranks.first().copied(),
            late_ranks,
            straggler_evidence,
            link_gb_s: ranks
                .iter()
                .find_map(|rank| rank.device.as_ref()?.link_gb_s)
                .filter(|_| rows.iter().any(|row| row.link_fraction.is_some())),
            ranks: ranks.iter().enumerate().map(row).collect(),
            groups: CommGroup::of(&rows),
            network,
            rows,
            diagnostics,
        }
    }
}
