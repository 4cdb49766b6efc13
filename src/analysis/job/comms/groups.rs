//! Sums over collective calls that are alike, for the table of the `comms` command.

use super::rows::CommRow;
use crate::trace::FastIndexMap;
use crate::units::ratio;
use serde::Serialize;

/// Sums over the calls of one kind, process group and size. The fields are those of [`CommRow`].
#[derive(Clone, Debug, Serialize)]
pub(crate) struct CommGroup {
    pub kind: &'static str,
    pub group: Option<String>,
    pub group_size: Option<u64>,
    /// Whether the group's size is assumed for any of the calls.
    pub group_size_assumed: bool,
    /// The size of each call, not their sum.
    pub bytes: Option<u64>,
    pub calls: usize,
    pub time_us: f64,
    pub transfer_us: f64,
    pub waiting_us: Option<f64>,
    /// The fraction of `time_us` during which compute ran too.
    pub hidden_fraction: Option<f64>,
    pub bus_gb_s: Option<f64>,
    pub link_fraction: Option<f64>,
}

/// What calls have in common if they are alike.
#[derive(PartialEq, Eq, Hash)]
struct Likeness<'a> {
    kind: &'static str,
    group: Option<&'a str>,
    group_size: Option<u64>,
    bytes: Option<u64>,
}

impl CommGroup {
    /// Sums the rows that are alike. The group with the most time comes first.
    pub(super) fn of(rows: &[CommRow]) -> Vec<Self> {
        let mut alike: FastIndexMap<Likeness, Vec<&CommRow>> = FastIndexMap::default();
        for row in rows {
            let likeness = Likeness {
                kind: row.kind,
                group: row.group.as_deref(),
                group_size: row.group_size,
                bytes: row.bytes,
            };
            alike.entry(likeness).or_default().push(row);
        }
        let mut groups: Vec<Self> = alike
            .iter()
            .map(|(likeness, rows)| Self::sum(likeness, rows))
            .collect();
        groups.sort_by(|a, b| b.time_us.total_cmp(&a.time_us));
        groups
    }

    fn sum(likeness: &Likeness, rows: &[&CommRow]) -> Self {
        let time_us = rows.iter().map(|row| row.time_us).sum();
        let hidden_us = rows.iter().map(|row| row.hidden_us).sum();
        let known_waits_us = rows.iter().filter_map(|row| row.waiting_us);
        Self {
            kind: likeness.kind,
            group: likeness.group.map(str::to_owned),
            group_size: likeness.group_size,
            group_size_assumed: rows.iter().any(|row| row.group_size_assumed),
            bytes: likeness.bytes,
            calls: rows.len(),
            time_us,
            transfer_us: rows.iter().map(|row| row.transfer_us).sum(),
            waiting_us: known_waits_us.reduce(|sum, wait| sum + wait),
            hidden_fraction: ratio(hidden_us, time_us),
            bus_gb_s: overall_rate(rows, |row| row.bus_gb_s),
            link_fraction: overall_rate(rows, |row| row.link_fraction),
        }
    }
}

/// Combines a rate of several calls. Weighting each call by the time of its transfer gives total
/// bytes over total time.
fn overall_rate(rows: &[&CommRow], rate_of: fn(&CommRow) -> Option<f64>) -> Option<f64> {
    // A call that was seen on one rank alone includes its waiting, so such calls are used only if
    // there are no better ones.
    let has_matched_calls = rows.iter().any(|row| row.ranks_seen > 1);
    let mut weighted_sum = 0.0;
    let mut transfer_us = 0.0;
    for row in rows {
        if has_matched_calls && row.ranks_seen <= 1 {
            continue;
        }
        if let Some(rate) = rate_of(row) {
            weighted_sum += rate * row.transfer_us;
            transfer_us += row.transfer_us;
        }
    }
    ratio(weighted_sum, transfer_us)
}
