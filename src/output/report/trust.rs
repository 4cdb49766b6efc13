//! How far to trust a report: its warnings, assumptions, and what has no cost.

use crate::analysis::Summary;
use crate::analysis::job::comms::Comms;
use crate::analysis::ops::explain::Explanation;
use crate::diagnostic::Diagnostic;
use crate::output::document::{Cell, Document, Table};
use crate::output::views::ops::row_title;
use crate::units::{percent, ratio, shortened};
use std::collections::BTreeMap;

/// The trace's, and those that only its collectives give. Warnings come first.
pub(super) fn diagnostics<'a>(summary: &'a Summary, comms: &'a Comms) -> Vec<&'a Diagnostic> {
    let of_job = comms
        .diagnostics
        .iter()
        .filter(|found| summary.diagnostics.iter().all(|own| own.code != found.code));
    let mut all: Vec<_> = summary
        .diagnostics
        .iter()
        .chain(of_job.filter(|_| !comms.rows.is_empty()))
        .collect();
    all.sort_by_key(|found| found.severity);
    all
}

pub(super) fn diagnostics_table<'a>(all: impl IntoIterator<Item = &'a Diagnostic>) -> Table {
    let row = |found: &Diagnostic| {
        [
            Cell::text(format!("{:?}", found.severity).to_lowercase()),
            Cell::text(&found.message),
        ]
    };
    Table::new("kind|message", all.into_iter().map(row))
}

pub(super) fn document(summary: &Summary, comms: &Comms, explanations: &[Explanation]) -> Document {
    let mut assumptions: BTreeMap<&str, f64> = BTreeMap::new();
    for one in explanations {
        one.assumptions
            .iter()
            .for_each(|text| *assumptions.entry(text).or_default() += one.row.time_us);
    }
    let coverage = &summary.coverage;
    let buckets = [
        ("modeled", coverage.modeled_us),
        ("unmodeled", coverage.unmodeled_us),
        ("communication", coverage.communication_us),
        ("copies to and from the host", coverage.transfer_us),
        (
            "launched before recording began",
            coverage.before_recording_us,
        ),
    ];
    let total: f64 = buckets.iter().map(|(_, time)| time).sum();
    let buckets = buckets
        .into_iter()
        .filter(|&(_, time)| time > 0.0)
        .map(|(name, time)| {
            [
                Cell::text(name),
                Cell::time(time),
                Cell::percent(ratio(time, total)),
            ]
        });
    let unmodeled = summary
        .unmodeled_ops
        .iter()
        .filter(|_| summary.totals.bytes.is_some())
        .map(|row| {
            [
                Cell::text(shortened(&row_title(row), 70)),
                Cell::time(row.unmodeled_us),
                Cell::text(row.reason.as_deref().unwrap_or("")),
            ]
        });
    let share = coverage.modeled_fraction.filter(|_| summary.totals.bytes.is_some()).map(|share| {
        let assumed = coverage.assumed_share().map(|share| format!(", and {} rests on an assumption", percent(share)));
        format!(
            "{} of operator time is modeled{}. Bytes are the least traffic that an operator needs, not measured traffic.",
            percent(share),
            assumed.unwrap_or_default()
        )
    });
    Document::default()
        .lines(share)
        .table(diagnostics_table(diagnostics(summary, comms)))
        .table(Table::new(
            if summary.ranks.len() > 1 {
                "time, over all ranks|>sum|>share"
            } else {
                "time|>sum|>share"
            },
            buckets,
        ))
        .table(Table::new(
            "assumption|>time that rests on it",
            assumptions
                .into_iter()
                .map(|(text, time)| [Cell::text(text), Cell::time(time)]),
        ))
        .table(Table::new("unmodeled|>time|why", unmodeled))
}
