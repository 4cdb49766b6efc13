//! What the first screen and a report say about the ranks of a job.

use super::headlines::has_diagnostic;
use crate::analysis::{PhaseRow, RankSummary, Summary};
use crate::diagnostic::Code;
use crate::output::document::{Cell, Table, TableBuilder};
use crate::run::Phase;
use crate::units::{duration, median, ratio};

/// With one rank's trace alone, the network gets a line only above this share of exposed
/// communication in the span.
const MIN_NOTABLE_COMMUNICATION_SHARE: f64 = 0.02;

/// Says who the straggler is, and whether the network is slow.
pub(crate) fn job_lines(summary: &Summary) -> Vec<String> {
    let are_ranks_matched = summary
        .network
        .as_ref()
        .is_some_and(|network| network.waiting_us.is_some());

    let mut lines = Vec::new();
    if let Some(straggler) = &summary.straggler
        && straggler.rank.is_some()
    {
        lines.push(straggler.message.clone());
    } else if are_ranks_matched {
        lines.push("No one rank is a steady straggler.".to_owned());
    }

    let timeline = &summary.timeline;
    let is_notable = timeline.exposed_comm_us > MIN_NOTABLE_COMMUNICATION_SHARE * timeline.span_us;
    if let Some(network) = &summary.network
        && (are_ranks_matched || is_notable)
    {
        lines.push(network.message.clone());
    }
    lines
}

/// One row of the table of ranks. It stands for one rank, or for the median of several.
struct RankRow<'a> {
    name: String,
    ranks: Vec<&'a RankSummary>,
}

/// Each rank's mean step by phase. A job with more than `max_ranks` ranks gets only two rows: the
/// rank that is shown in full, and the median of the others. A single trace gets no rows.
pub(crate) fn ranks_table(summary: &Summary, max_ranks: usize) -> Table {
    let on_gpu = !summary.gpus.is_empty();
    let first_title = if on_gpu {
        "CPU / GPU time in a step"
    } else {
        "time in a step"
    };
    let rows = rank_rows(summary, max_ranks);
    let mut table = TableBuilder::new(&rows);
    table.text(first_title, |row| row.name.as_str());
    for phase in Phase::ALL {
        table.number(phase.name(), |row| phase_cell(&row.ranks, phase, on_gpu));
    }
    table.number("CPU ahead by", |row| {
        Cell::time(median_over(&row.ranks, mean_lead_us))
    });
    table.build().compact()
}

fn rank_rows(summary: &Summary, max_ranks: usize) -> Vec<RankRow<'_>> {
    // Only operators tell the phases apart.
    if summary.ranks.len() < 2 || has_diagnostic(summary, Code::NoOperators) {
        return Vec::new();
    }
    let mut rows = Vec::new();
    let mut others = Vec::new();
    for rank in &summary.ranks {
        if summary.ranks.len() <= max_ranks || rank.rank == summary.rank {
            rows.push(RankRow {
                name: format!("rank {}", rank.rank.unwrap_or_default()),
                ranks: vec![rank],
            });
        } else {
            others.push(rank);
        }
    }
    if !others.is_empty() {
        rows.push(RankRow {
            name: format!("median of the other {}", others.len()),
            ranks: others,
        });
    }
    rows
}

/// The host's time in the phase and, on a GPU, the GPU's time after a slash.
fn phase_cell(ranks: &[&RankSummary], phase: Phase, on_gpu: bool) -> Cell {
    if ranks.iter().all(|rank| phase_row(rank, phase).is_none()) {
        return Cell::time(None);
    }
    // A rank without a row for the phase spends no time in it.
    let median_of = |time_of: fn(&PhaseRow) -> f64| {
        median_over(ranks, |rank| {
            Some(phase_row(rank, phase).map_or(0.0, time_of))
        })
    };
    let host_us = median_of(|row| row.host_us);
    let gpu_us = median_of(|row| row.time_us);
    match (host_us, gpu_us) {
        (Some(host_us), Some(gpu_us)) if on_gpu => {
            Cell::text(format!("{} / {}", duration(host_us), duration(gpu_us))).sorted_by(host_us)
        }
        _ => Cell::time(host_us),
    }
}

fn phase_row(rank: &RankSummary, phase: Phase) -> Option<&PhaseRow> {
    rank.phases.iter().find(|row| *row.phase == *phase.name())
}

/// How far the host runs ahead of the GPU, as a mean over the launches of all phases.
fn mean_lead_us(rank: &RankSummary) -> Option<f64> {
    let mut total_lead_us = 0.0;
    let mut launches = 0.0;
    for row in &rank.phases {
        // Ranges overlap the phases, so their launches have been counted already.
        if let Some(lead_us) = row.lead_us
            && !row.is_range
        {
            total_lead_us += lead_us * row.launches;
            launches += row.launches;
        }
    }
    ratio(total_lead_us, launches)
}

/// The median of a figure over those ranks that have it.
fn median_over(
    ranks: &[&RankSummary],
    figure_of: impl Fn(&RankSummary) -> Option<f64>,
) -> Option<f64> {
    median(ranks.iter().filter_map(|rank| figure_of(rank)).collect())
}
