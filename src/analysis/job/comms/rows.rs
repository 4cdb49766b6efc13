//! The bandwidth, waiting and overlap of each collective call.
//!
//! Ranks leave a collective together, so the rank with the shortest duration waited for nobody. Its
//! duration is the transfer, and the rest of each rank's time is waiting. Bandwidths follow the
//! definitions of nccl-tests. For an all-reduce of 100 MB that takes 1, 1, 1 and 5 ms on 4 ranks:
//!
//! ```text
//! transfer               1 ms
//! waiting                2 ms - 1 ms = 1 ms, for the mean rank
//! algorithm bandwidth    100 MB / 1 ms = 100 GB/s
//! bus bandwidth          100 GB/s * 2 * (4 - 1) / 4 = 150 GB/s
//! ```

use crate::link::Description;
use crate::names::CollectiveKind;
use crate::run::job::{JointCall, Rank};
use crate::table::table_row;
use crate::trace::{Dtype, ProcessGroup};
use crate::units::{micros, ratio};
use serde::Serialize;
use std::collections::BTreeSet;

table_row! {
    /// One collective, as all the ranks that recorded it saw it.
    #[derive(Clone, Debug, Serialize)]
    pub(crate) struct CommRow {
        pub kind: &'static str,
        /// The name of the process group.
        pub group: Option<String>,
        pub group_size: Option<u64>,
        /// Whether no group was recorded, so that `group_size` is taken to be the world size.
        pub group_size_assumed: bool,
        pub dtype: Option<&'static str>,
        /// The size of the message as nccl-tests defines it, on the rank where it is largest.
        pub bytes: Option<u64>,
        pub in_elements: Option<u64>,
        pub out_elements: Option<u64>,
        /// The rank at the other end of a send or a receive.
        pub peer: Option<u64>,
        pub step: Option<u64>,
        /// The number of ranks on which the call was found.
        pub ranks_seen: usize,
        /// The mean duration over those ranks.
        pub time_us: f64,
        /// The shortest duration on any rank. With one rank, it includes waiting.
        pub transfer_us: f64,
        /// The mean rank's time beyond the transfer, or `None` with one rank.
        pub waiting_us: Option<f64>,
        /// The mean rank's time in the call during which compute ran too.
        pub hidden_us: f64,
        /// `bytes` over the time of the transfer.
        pub algorithm_gb_s: Option<f64>,
        /// The algorithm bandwidth, scaled so that it can be compared with the rate of a link.
        pub bus_gb_s: Option<f64>,
        /// The bus bandwidth as a fraction of the link's peak.
        pub link_fraction: Option<f64>,
        /// The rank that arrived last, for a collective in which all ranks wait for each other.
        pub last_rank: Option<u64>,
        /// What the transfer would take with a good library, within one node.
        pub attainable_us: Option<f64>,
    }
}

impl CommRow {
    pub(super) fn of(joint: &JointCall, ranks: &[Rank]) -> Self {
        let (first_rank, first_call) = joint.members[0];
        let first_rank = &ranks[first_rank as usize];
        let first_call = &first_rank.calls[first_call as usize];
        // One rank's record describes the call. A send and its receive make one row, which is told
        // from the sender's side.
        let sender = joint
            .calls(ranks)
            .find(|(_, call)| call.description.kind == CollectiveKind::Send);
        let (rank, description) = match sender {
            Some((index, call)) => (&ranks[index], &*call.description),
            None => (first_rank, &*first_call.description),
        };

        let ranks_seen = joint.members.len();
        let durations = Durations::of(joint, ranks);
        let time_us = micros(durations.total) / ranks_seen as f64;
        let transfer_us = micros(durations.shortest);
        let mut waiting_us = None;
        let mut last_rank = None;
        if ranks_seen > 1 {
            waiting_us = Some(time_us - transfer_us);
            if description.kind.is_synchronising() {
                last_rank = ranks[durations.shortest_on].number;
            }
        }

        let group = GroupOfCall::of(description, rank, joint, ranks);
        let sizes = joint
            .calls(ranks)
            .filter_map(|(_, call)| call.description.bytes());
        let bytes = sizes.max();
        let rates = Rates::of(bytes, durations.shortest, description, group.size, rank);
        Self {
            kind: description.kind.name(),
            group: group.name.map(str::to_owned),
            group_size: group.size,
            group_size_assumed: group.is_size_assumed,
            dtype: description.dtype.map(Dtype::name),
            bytes,
            in_elements: description.in_elements,
            out_elements: description.out_elements,
            peer: description.peer,
            step: first_call.step,
            ranks_seen,
            time_us,
            transfer_us,
            waiting_us,
            hidden_us: micros(durations.total_hidden) / ranks_seen as f64,
            algorithm_gb_s: rates.algorithm_gb_s,
            bus_gb_s: rates.bus_gb_s,
            link_fraction: rates.link_fraction,
            last_rank,
            attainable_us: attainable_us(description, rank),
        }
    }
}

/// The durations of one call on the ranks that recorded it, in nanoseconds.
struct Durations {
    total: i64,
    /// The part of `total` during which compute ran too.
    total_hidden: i64,
    shortest: i64,
    /// The index of the rank with the shortest duration, which arrived last.
    shortest_on: usize,
}

impl Durations {
    fn of(joint: &JointCall, ranks: &[Rank]) -> Self {
        let (shortest, shortest_on) = joint
            .calls(ranks)
            .map(|(rank, call)| (call.span.length(), rank))
            .min()
            .unwrap_or_default();
        Self {
            total: joint.calls(ranks).map(|(_, call)| call.span.length()).sum(),
            total_hidden: joint.calls(ranks).map(|(_, call)| call.hidden_time).sum(),
            shortest,
            shortest_on,
        }
    }
}

/// The process group in which a call ran.
struct GroupOfCall<'a> {
    name: Option<&'a str>,
    size: Option<u64>,
    is_size_assumed: bool,
}

impl<'a> GroupOfCall<'a> {
    /// Takes the group from the `description` that `rank` recorded. If the description only assumes
    /// a size, the ranks that took part can correct or confirm it.
    fn of(description: &'a Description, rank: &'a Rank, joint: &JointCall, ranks: &[Rank]) -> Self {
        let mut group = Self {
            name: description.group_name.as_deref(),
            size: description.group_size,
            is_size_assumed: false,
        };
        if !description.group_size_assumed {
            return group;
        }
        if let Some(subgroup) = subgroup_of_members(rank, joint, ranks) {
            group.name = Some(subgroup.name.as_str());
            group.size = subgroup.size;
        } else {
            let ranks_seen = joint.members.len() as u64;
            group.is_size_assumed = group.size != Some(ranks_seen);
        }
        group
    }
}

/// Finds the one of `rank`'s process groups that lists exactly the ranks that took part in a call.
fn subgroup_of_members<'a>(
    rank: &'a Rank,
    joint: &JointCall,
    ranks: &[Rank],
) -> Option<&'a ProcessGroup> {
    // The members show the group only if some other ranks could be seen not to take part.
    let ranks_seen = joint.members.len();
    if ranks_seen <= 1 || ranks_seen >= ranks.len() {
        return None;
    }
    let members: BTreeSet<u64> = joint
        .calls(ranks)
        .filter_map(|(index, _)| ranks[index].number)
        .collect();
    for group in &rank.groups {
        let Some(listed) = &group.ranks else {
            continue;
        };
        // A list can be very long, and one rank too many is enough to show that it differs.
        let listed: BTreeSet<u64> = listed.iter().take(ranks_seen + 1).collect();
        if listed == members {
            return Some(group);
        }
    }
    None
}

/// The bandwidths of one call. The fields are those of [`CommRow`], and each needs the one before.
#[derive(Default)]
struct Rates {
    algorithm_gb_s: Option<f64>,
    bus_gb_s: Option<f64>,
    link_fraction: Option<f64>,
}

impl Rates {
    fn of(
        bytes: Option<u64>,
        transfer_ns: i64,
        description: &Description,
        group_size: Option<u64>,
        rank: &Rank,
    ) -> Self {
        let mut rates = Self::default();
        if let Some(bytes) = bytes
            && bytes > 0
        {
            // One byte per nanosecond is one GB/s.
            rates.algorithm_gb_s = ratio(bytes as f64, transfer_ns as f64);
        }
        if let Some(algorithm_gb_s) = rates.algorithm_gb_s
            && let Some(factor) = description.kind.bus_factor(group_size)
        {
            rates.bus_gb_s = Some(algorithm_gb_s * factor);
        }
        if let Some(bus_gb_s) = rates.bus_gb_s
            && let Some(peak_gb_s) = link_peak_gb_s(description, group_size, rank)
        {
            rates.link_fraction = Some(bus_gb_s / peak_gb_s);
        }
        rates
    }
}

/// The peak rate of the GPU links that a call can use. A collective on the CPU uses none.
fn link_peak_gb_s(description: &Description, group_size: Option<u64>, rank: &Rank) -> Option<f64> {
    if !description.on_gpu {
        return None;
    }
    // A send or a receive connects two GPUs, however large its process group is.
    let connected_gpus = if description.kind.is_pairwise() {
        Some(2)
    } else {
        group_size
    };
    rank.device.as_ref()?.link_peak_gb_s(connected_gpus)
}

fn attainable_us(description: &Description, rank: &Rank) -> Option<f64> {
    let attainable_ns = rank.device.as_ref()?.attainable_collective(description)?;
    Some(attainable_ns / 1e3)
}
