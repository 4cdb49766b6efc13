//! Phases by step, and a job's ranks by phase.

use crate::analysis::{PhaseRow, RankSummary, Summary};
use crate::output::document::{Cell, Document, Table};
use crate::run::Phase;
use crate::units::{duration, median, ratio, shortened};

pub(crate) fn phases_document(rows: &[PhaseRow]) -> Document {
    let row = |row: &PhaseRow| {
        [
            Cell::count(row.rank),
            row.step.map_or(Cell::text("all"), Cell::count),
            Cell::text(shortened(&row.phase, 48)).indented(usize::from(row.is_range)),
            Cell::time(row.host_us),
            Cell::time(row.time_us),
            Cell::time(row.idle_us),
            Cell::time(Some(row.communication_us).filter(|_| row.collectives > 0.0)),
            Cell::time(row.lead_us),
        ]
    };
    let table = Table::new(
        ">rank|>step|phase|>host|>computing|>idle|>communication|>host ahead",
        rows.iter().map(row),
    );
    let note = "Host time leaves out waits for the device. Indented rows are ranges, which overlap the phases.";
    Document::default()
        .table(
            table
                .without(rows.iter().all(|row| row.rank == rows[0].rank), &["rank"])
                .compact(),
        )
        .lines([note])
}

/// The median over `ranks` of each one's mean step.
fn rank_row(name: String, ranks: &[&RankSummary], on_gpu: bool) -> [Cell; 6] {
    let typical = |of: &dyn Fn(&RankSummary) -> Option<f64>| {
        median(ranks.iter().filter_map(|rank| of(rank)).collect())
    };
    let [data, forward, backward, optimizer] = Phase::ALL.map(|stage| {
        let part = |of: fn(&PhaseRow) -> f64| {
            typical(&|rank| rank.phases.iter().find(|row| &*row.phase == stage).map(of))
        };
        match (
            part(|row| row.host_us),
            part(|row| row.time_us).filter(|_| on_gpu),
        ) {
            (Some(host), Some(device)) => Cell {
                value: Some(host),
                ..Cell::text(format!("{} / {}", duration(host), duration(device)))
            },
            (host, _) => Cell::time(host),
        }
    });
    let lead = typical(&|rank| {
        let known = rank
            .phases
            .iter()
            .filter(|row| !row.is_range)
            .filter_map(|row| Some((row.lead_us?, row.launches)));
        ratio(
            known.clone().map(|(lead, count)| lead * count).sum(),
            known.map(|(_, count)| count).sum(),
        )
    });
    [
        Cell::text(name),
        data,
        forward,
        backward,
        optimizer,
        Cell::time(lead),
    ]
}

/// Of a job with more than `most` ranks, the one that is shown and the median of the rest.
pub(crate) fn ranks_table(summary: &Summary, most: usize) -> Table {
    let all = summary.ranks.iter().filter(|_| summary.ranks.len() > 1);
    let on_gpu = !summary.gpus.is_empty();
    let (own, rest): (Vec<_>, Vec<_>) =
        all.partition(|rank| summary.ranks.len() <= most || rank.rank == summary.rank);
    let rows = own.iter().map(|&rank| {
        rank_row(
            format!("rank {}", rank.rank.unwrap_or_default()),
            &[rank],
            on_gpu,
        )
    });
    let others = (!rest.is_empty())
        .then(|| rank_row(format!("median of the other {}", rest.len()), &rest, on_gpu));
    let title = if on_gpu {
        "host / GPU time a step"
    } else {
        "time a step"
    };
    Table::new(
        "|>data|>forward|>backward|>optimizer|>host ahead",
        rows.chain(others),
    )
    .titled(title.to_owned())
    .compact()
}

/// Who is late, and whether the network is slow.
pub(crate) fn job_lines(summary: &Summary) -> Vec<String> {
    let late = summary
        .straggler
        .as_ref()
        .filter(|late| late.rank.is_some())
        .map(|late| late.message.clone());
    let is_matched = summary
        .network
        .as_ref()
        .is_some_and(|network| network.waiting_us.is_some());
    let late = late.or_else(|| is_matched.then(|| "No rank is late call after call.".to_owned()));
    let matters = is_matched || summary.timeline.exposed_comm_us > 0.02 * summary.timeline.span_us;
    let network = summary
        .network
        .as_ref()
        .filter(|_| matters)
        .map(|network| network.message.clone());
    late.into_iter().chain(network).collect()
}
