//! How far to trust a report: its warnings, its assumptions, and the work that has no cost.

use super::section::Section;
use crate::analysis::Summary;
use crate::analysis::job::comms::Comms;
use crate::analysis::ops::explain::Explanation;
use crate::diagnostic::{Diagnostic, Severity};
use crate::output::document::{Cell, Document, Table, TableBuilder};
use crate::output::views::Per;
use crate::output::views::op_labels::row_title;
use crate::output::views::summary::coverage_in_words;
use crate::units::{ratio, shortened};
use std::collections::BTreeMap;

pub(super) const TITLE: &str = "How far to trust it";

/// `summary` is that of the steps that the page describes.
pub(super) fn section(
    summary: &Summary,
    diagnostics: &[&Diagnostic],
    explanations: &[Explanation],
) -> Section {
    let per = Per::of(summary);
    let mut document = Document::default();
    if let Some(coverage) = coverage_in_words(summary) {
        document = document.lines([format!(
            "{coverage}. Bytes are what each operator reads and writes; caches can make DRAM traffic lower."
        )]);
    }
    document = document
        .table(diagnostics_table(diagnostics.iter().copied()))
        .table(coverage_table(summary, per))
        .table(assumptions_table(explanations, per));
    // Without any cost, every operator is unmodeled for the one reason that a warning gives.
    if summary.totals.bytes.is_some() {
        document = document.table(unmodeled_table(summary, per));
    }
    Section::new("trust", TITLE).showing(None, document.lines([per.note()]))
}

/// The summary's diagnostics, and those that only the collectives give. Warnings come first.
pub(super) fn diagnostics<'a>(summary: &'a Summary, comms: &'a Comms) -> Vec<&'a Diagnostic> {
    let mut diagnostics: Vec<&Diagnostic> = summary.diagnostics.iter().collect();
    if !comms.rows.is_empty() {
        for found in &comms.diagnostics {
            let is_known = summary.diagnostics.iter().any(|d| d.code == found.code);
            if !is_known {
                diagnostics.push(found);
            }
        }
    }
    diagnostics.sort_by_key(|found| found.severity);
    diagnostics
}

pub(super) fn warnings<'a>(diagnostics: impl IntoIterator<Item = &'a Diagnostic>) -> Vec<String> {
    let warnings = diagnostics
        .into_iter()
        .filter(|found| found.severity == Severity::Warning);
    warnings.map(|warning| warning.message.clone()).collect()
}

pub(super) fn diagnostics_table<'a>(
    diagnostics: impl IntoIterator<Item = &'a Diagnostic>,
) -> Table {
    let mut table = TableBuilder::new(diagnostics);
    table.text("kind", |found| {
        format!("{:?}", found.severity).to_lowercase()
    });
    table.text("message", |found| found.message.as_str());
    table.build()
}

/// How the time of all work divides into modeled, unmodeled and the rest.
fn coverage_table(summary: &Summary, per: Per) -> Table {
    let coverage = &summary.coverage;
    let buckets = [
        ("modeled", coverage.modeled_us),
        ("unmodeled", coverage.unmodeled_us),
        (
            "collectives, of which several can run at once",
            coverage.communication_us,
        ),
        ("copies to and from the host", coverage.transfer_us),
        (
            "launched before recording began",
            coverage.before_recording_us,
        ),
    ];
    let total_us: f64 = buckets.iter().map(|(_, time_us)| time_us).sum();
    let first_title = if summary.ranks.len() > 1 {
        "time, over all ranks"
    } else {
        "time"
    };
    let mut table = TableBuilder::new(buckets.iter().filter(|(_, time_us)| *time_us > 0.0));
    table.text(first_title, |&(name, _)| name);
    table.number("sum", |&(_, time_us)| per.time(time_us));
    table.number("share", |&(_, time_us)| {
        Cell::percent(ratio(time_us, total_us))
    });
    table.build()
}

fn assumptions_table(explanations: &[Explanation], per: Per) -> Table {
    let mut time_by_assumption: BTreeMap<&str, f64> = BTreeMap::new();
    for explanation in explanations {
        for assumption in &explanation.assumptions {
            *time_by_assumption.entry(assumption).or_default() += explanation.row.time_us;
        }
    }
    let rows = Vec::from_iter(time_by_assumption);
    let mut table = TableBuilder::new(&rows);
    table.text("assumption", |&(assumption, _)| assumption);
    table.number("time that rests on it", |&(_, time_us)| per.time(time_us));
    table.build()
}

fn unmodeled_table(summary: &Summary, per: Per) -> Table {
    let mut table = TableBuilder::new(&summary.unmodeled_ops);
    table.text("unmodeled", |row| shortened(&row_title(row), 70));
    table.number("time", |row| per.time(row.unmodeled_us));
    table.text("why", |row| row.reason.as_deref().unwrap_or(""));
    table.build()
}
