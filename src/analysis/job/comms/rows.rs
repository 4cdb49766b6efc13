//! Bandwidth, waiting and overlap of each collective call, and of calls that are alike.

use crate::names::CollectiveKind;
use crate::run::job::{JointCall, Rank};
use crate::table::table_row;
use crate::trace::{Dtype, FastIndexMap, RankList};
use crate::units::{micros, ratio};
use serde::Serialize;
use std::collections::BTreeSet;

table_row! {
    #[derive(Clone, Debug, Serialize)]
    pub(crate) struct CommRow {
        pub kind: &'static str,
        pub group: Option<String>,
        pub group_size: Option<u64>,
        pub group_size_assumed: bool,
        pub dtype: Option<&'static str>,
        pub bytes: Option<u64>,
        pub in_elements: Option<u64>,
        pub out_elements: Option<u64>,
        pub peer: Option<u64>,
        pub step: Option<u64>,
        pub ranks_seen: usize,
        /// The mean over the ranks.
        pub time_us: f64,
        /// The shortest rank's duration. With one rank it includes waiting.
        pub transfer_us: f64,
        pub waiting_us: Option<f64>,
        pub hidden_us: f64,
        pub algorithm_gb_s: Option<f64>,
        pub bus_gb_s: Option<f64>,
        pub link_fraction: Option<f64>,
        /// The last to arrive.
        pub last_rank: Option<u64>,
        /// What the transfer takes with a good library, within one node.
        pub attainable_us: Option<f64>,
    }
}

impl CommRow {
    pub(super) fn of(joint: &JointCall, ranks: &[Rank]) -> Self {
        let calls = joint.calls(ranks);
        let first_rank = joint.members[0].0 as usize;
        let first = &ranks[joint.members[0].0 as usize].calls[joint.members[0].1 as usize];
        // A send and its receive make one row, told from the sender's side.
        let (rank, what) = calls
            .clone()
            .find(|(_, call)| call.what.kind == CollectiveKind::Send)
            .map_or((first_rank, &first.what), |(rank, call)| (rank, &call.what));
        let seen = joint.members.len();
        let mean = |sum: i64| micros(sum) / seen as f64;
        let (shortest, last) = calls
            .clone()
            .map(|(rank, call)| (call.span.length(), rank))
            .min()
            .unwrap_or_default();
        let time_us = mean(calls.clone().map(|(_, call)| call.span.length()).sum());
        let bytes = calls
            .clone()
            .filter_map(|(_, call)| call.what.bytes())
            .max();

        let mut group = what.group_name.as_deref();
        let mut group_size = what.group_size;
        let mut group_size_assumed = what.group_size_assumed;
        if group_size_assumed {
            // The ranks that took part show the group, provided that the others could be seen not to.
            let subgroup = (seen > 1 && ranks.len() > seen).then(|| {
                let members: BTreeSet<u64> = calls
                    .clone()
                    .filter_map(|(rank, _)| ranks[rank].number)
                    .collect();
                let is_these = |listed: &RankList| {
                    listed.iter().take(seen + 1).collect::<BTreeSet<_>>() == members
                };
                ranks[rank]
                    .groups
                    .iter()
                    .find(|known| known.ranks.as_ref().is_some_and(is_these))
            });
            (group, group_size, group_size_assumed) = match subgroup.flatten() {
                Some(known) => (Some(known.name.as_str()), known.size, false),
                None => (group, group_size, group_size != Some(seen as u64)),
            };
        }
        let algorithm_gb_s = bytes
            .filter(|&bytes| bytes > 0)
            .and_then(|bytes| ratio(bytes as f64, shortest as f64));
        let bus_gb_s = algorithm_gb_s
            .zip(what.kind.bus_factor(group_size))
            .map(|(rate, factor)| rate * factor);
        let link = ranks[rank]
            .device
            .as_ref()
            .filter(|_| what.on_gpu)
            .and_then(|device| {
                device.link_peak_gb_s(if what.kind.is_pairwise() {
                    Some(2)
                } else {
                    group_size
                })
            });
        Self {
            kind: what.kind.name(),
            group: group.map(str::to_owned),
            group_size,
            group_size_assumed,
            dtype: what.dtype.map(Dtype::name),
            bytes,
            in_elements: what.in_elements,
            out_elements: what.out_elements,
            peer: what.peer,
            step: first.step,
            ranks_seen: seen,
            time_us,
            transfer_us: micros(shortest),
            waiting_us: (seen > 1).then(|| time_us - micros(shortest)),
            hidden_us: mean(calls.map(|(_, call)| call.hidden).sum()),
            algorithm_gb_s,
            bus_gb_s,
            link_fraction: bus_gb_s.zip(link).map(|(rate, peak)| rate / peak),
            attainable_us: ranks[rank]
                .device
                .as_ref()
                .and_then(|device| device.attainable_collective(what))
                .map(|time| time / 1e3),
            last_rank: ranks[last]
                .number
                .filter(|_| seen > 1 && what.kind.is_synchronising()),
        }
    }
}

/// Sums over the calls of one kind, group and size.
#[derive(Clone, Debug, Serialize)]
pub(crate) struct CommGroup {
    pub kind: &'static str,
    pub group: Option<String>,
    pub group_size: Option<u64>,
    pub group_size_assumed: bool,
    pub bytes: Option<u64>,
    pub calls: usize,
    pub time_us: f64,
    pub transfer_us: f64,
    pub waiting_us: Option<f64>,
    pub hidden_fraction: Option<f64>,
    pub bus_gb_s: Option<f64>,
    pub link_fraction: Option<f64>,
}

impl CommGroup {
    pub(super) fn of(rows: &[CommRow]) -> Vec<Self> {
        let mut alike: FastIndexMap<_, Vec<&CommRow>> = FastIndexMap::default();
        rows.iter().for_each(|row| {
            alike
                .entry((row.kind, &row.group, row.group_size, row.bytes))
                .or_default()
                .push(row)
        });
        let group = |((kind, group, group_size, bytes), rows): (
            (_, &Option<String>, _, _),
            Vec<&CommRow>,
        )| {
            let sum = |part: fn(&CommRow) -> f64| rows.iter().map(|row| part(row)).sum::<f64>();
            // Weighting by time gives total bytes over total time. A call seen on one rank alone
            // includes its waiting, so it is used only when there is no better.
            let best_seen = rows
                .iter()
                .map(|row| row.ranks_seen.min(2))
                .max()
                .unwrap_or(0);
            let rate = |part: fn(&CommRow) -> Option<f64>| {
                let known = rows
                    .iter()
                    .filter(|row| row.ranks_seen >= best_seen)
                    .filter_map(|row| Some((part(row)? * row.transfer_us, row.transfer_us)));
                let (work, time) =
                    known.fold((0.0, 0.0), |sum, one| (sum.0 + one.0, sum.1 + one.1));
                ratio(work, time)
            };
            Self {
                kind,
                group: group.clone(),
                group_size,
                group_size_assumed: rows.iter().any(|row| row.group_size_assumed),
                bytes,
                calls: rows.len(),
                time_us: sum(|row| row.time_us),
                transfer_us: sum(|row| row.transfer_us),
                waiting_us: rows
                    .iter()
                    .filter_map(|row| row.waiting_us)
                    .reduce(|a, b| a + b),
                hidden_fraction: ratio(sum(|row| row.hidden_us), sum(|row| row.time_us)),
                bus_gb_s: rate(|row| row.bus_gb_s),
                link_fraction: rate(|row| row.link_fraction),
            }
        };
        let mut groups: Vec<Self> = alike.into_iter().map(group).collect();
        groups.sort_by(|a, b| b.time_us.total_cmp(&a.time_us));
        groups
    }
}
