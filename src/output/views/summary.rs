//! The first screen: headlines, the verdict, what to fix, the longest operators, and coverage.
//!
//! Where a function takes `steps`, it divides counts and times by that number, so that they
//! describe one step. [`steps_shown`] chooses the number.

use super::headlines::{device_headline, headline, steps_shown};
use super::op_labels::{bandwidth, legend, marks, notes_cell, row_title, with_distinct_titles};
use super::{calls_in_a_step, host, job, layer, plan, serving};
use crate::analysis::{Gpu, OpRow, Summary};
use crate::diagnostic::{Code, Diagnostic};
use crate::output::document::{Cell, Document, Table, TableBuilder};
use crate::units::{duration, joined, percent, ratio, shortened};
use indexmap::IndexMap;

// These limits keep the summary to one screen. A job needs room for its table of ranks.
const MAX_OPERATORS: usize = 6;
const MAX_OPERATORS_OF_JOB: usize = 3;
const MAX_RANKS: usize = 4;
const MAX_UNMODELED_NAME_LENGTH: usize = 60;
const MAX_UNMODELED_OPERATORS: usize = 4;
const MAX_UNMODELED_OPERATORS_FOR_ONE_REASON: usize = 2;

/// An unmodeled operator below this share of all operator time is not worth naming.
const MIN_NAMED_UNMODELED_SHARE: f64 = 0.002;

/// After a cold start, the screen describes the warm steps.
pub(crate) fn document(summary: &Summary) -> Document {
    match &summary.warm {
        Some(warm) => screen(&warm.summary, Some(&warm.cold_start_line)),
        None => screen(summary, None),
    }
}

/// Whether a diagnostic tells the reader of the screen anything. The others are about work that the
/// screen leaves out anyway, or repeat one of its lines. JSON and the report have them all.
pub(crate) fn bears_on_screen(summary: &Summary, diagnostic: &Diagnostic) -> bool {
    const UNREMARKABLE: [Code; 4] = [
        Code::AboveRoofExplained,
        Code::BeforeRecording,
        Code::GpuClockOffset,
        Code::StepsInferred,
    ];

    if diagnostic.code == Code::ColdStart {
        return summary.warm.is_none();
    }
    !UNREMARKABLE.iter().any(|&code| diagnostic.code == code)
}

fn screen(summary: &Summary, cold_start_line: Option<&String>) -> Document {
    let steps = steps_shown(summary);

    let mut headlines = vec![device_headline(summary), headline(summary, steps)];
    headlines.extend(serving::kind_lines(summary));
    headlines.extend(cold_start_line.cloned());
    if let Some(step) = summary.slow_step {
        headlines.push(format!(
            "Step {} stands out: it takes {}, and the median step {}.",
            step.number,
            duration(step.span_us),
            duration(step.median_us)
        ));
    }

    let mut verdict = summary.verdict.lines();
    verdict.extend(job::job_lines(summary));

    // Where the host is the limit, its places say more than the longest operators do. So does one
    // layer, where a model's layers were found.
    let operator_rows: &[OpRow];
    let operator_table;
    if let Some(outline) = &summary.host {
        operator_rows = &[];
        operator_table = host::places_table(
            outline,
            room_for_rows(summary),
            steps,
            !summary.gpus.is_empty(),
        );
    } else if summary.layer_rows.is_empty() {
        operator_rows = longest_operators(summary);
        operator_table = longest_operators_table(summary, operator_rows, steps);
    } else {
        operator_rows = &summary.layer_rows;
        operator_table = layer::table(summary, operator_rows);
    }
    let mut footnotes = Vec::from_iter(legend(operator_rows));
    if let Some(coverage) = coverage_line(summary) {
        footnotes.push(coverage);
        if summary.host.is_none() {
            footnotes.extend(unmodeled_lines(summary, steps));
        }
    }

    Document::default()
        .lines(headlines)
        .lines(verdict)
        .table(job::ranks_table(summary, MAX_RANKS))
        .table(gpus_table(summary, steps))
        .followed_by(plan::document(summary, plan::PLACE_WIDTH))
        .table(operator_table)
        .lines(footnotes)
}

/// One row for each GPU, or no rows if the process used only one.
pub(crate) fn gpus_table(summary: &Summary, steps: usize) -> Table {
    let has_several = summary.gpus.len() > 1;
    let gpus = if has_several { &summary.gpus[..] } else { &[] };
    let mut table = TableBuilder::new(gpus);
    table.number("GPU", |gpu| Cell::text(gpu.gpu.to_string()));
    table.text("device", |gpu| match &gpu.device {
        Some(device) => device.name.as_str(),
        None => "unknown",
    });
    table.number("span", |gpu| {
        Cell::time(gpu.timeline.span_us / steps as f64)
    });
    table.number("compute", |gpu| share(gpu, gpu.timeline.compute_us));
    table.number("communication", |gpu| {
        share(gpu, gpu.timeline.exposed_comm_us)
    });
    table.number("idle", |gpu| share(gpu, gpu.timeline.idle_us));
    table.build()
}

fn share(gpu: &Gpu, time_us: f64) -> Cell {
    Cell::percent(ratio(time_us, gpu.timeline.span_us))
}

fn room_for_rows(summary: &Summary) -> usize {
    if summary.ranks.len() > 1 {
        MAX_OPERATORS_OF_JOB
    } else {
        MAX_OPERATORS
    }
}

fn longest_operators(summary: &Summary) -> &[OpRow] {
    &summary.top_ops[..summary.top_ops.len().min(room_for_rows(summary))]
}

fn longest_operators_table(summary: &Summary, rows: &[OpRow], steps: usize) -> Table {
    let first_title = match summary.rank {
        Some(rank) if summary.ranks.len() > 1 => format!("longest on rank {rank}"),
        _ => "longest".to_owned(),
    };
    let rows = with_distinct_titles(rows, 56);
    let mut table = TableBuilder::new(&rows);
    table.text(&first_title, |(_, title)| title.as_str());
    table.number("calls", |(row, _)| calls_in_a_step(row.calls, steps));
    table.number("time", |(row, _)| Cell::time(row.time_us / steps as f64));
    table.number("TFLOP/s", |(row, _)| Cell::rate(row.tflop_s));
    table.number("GB/s", |(row, _)| bandwidth(row));
    table.number("of roof", |(row, _)| Cell::percent(row.roof_fraction));
    table.text("", |(row, _)| {
        notes_cell([Some(marks(row)), row.geometry.shortfall()])
    });
    table.build().compact()
}

/// How much of the operators' time has a cost. A trace without any costs gets a warning instead.
pub(crate) fn coverage_line(summary: &Summary) -> Option<String> {
    Some(format!("Coverage: {}.", coverage_in_words(summary)?))
}

/// Such as `97% of operator time is modeled, including 4% that rests on an assumption`.
pub(crate) fn coverage_in_words(summary: &Summary) -> Option<String> {
    let has_costs = summary.totals.bytes.is_some();
    if !has_costs {
        return None;
    }
    let modeled = percent(summary.coverage.modeled_fraction?);
    let mut words = format!("{modeled} of operator time is modeled");
    if let Some(assumed) = summary.coverage.assumed_share() {
        words += &format!(
            ", including {} that rests on an assumption",
            percent(assumed)
        );
    }
    Some(words)
}

/// The longest operators without a cost, in one line for each reason.
fn unmodeled_lines(summary: &Summary, steps: usize) -> Vec<String> {
    let operator_time_us = summary.coverage.modeled_us + summary.coverage.unmodeled_us;
    let worth_naming = summary
        .unmodeled_ops
        .iter()
        .filter(|row| row.unmodeled_us >= MIN_NAMED_UNMODELED_SHARE * operator_time_us);

    let mut names_by_reason: IndexMap<&str, Vec<String>> = IndexMap::new();
    for row in worth_naming.take(MAX_UNMODELED_OPERATORS) {
        let reason = row.reason.as_deref().unwrap_or("");
        let name = shortened(&row_title(row), MAX_UNMODELED_NAME_LENGTH);
        let time = duration(row.unmodeled_us / steps as f64);
        let names = names_by_reason.entry(reason).or_default();
        names.push(format!("{name} ({time})"));
    }

    let mut lines = Vec::new();
    for (reason, names) in names_by_reason {
        let names = names.iter().take(MAX_UNMODELED_OPERATORS_FOR_ONE_REASON);
        lines.push(format!("Unmodeled: {}: {reason}", joined(names, ", ")));
    }
    lines
}
