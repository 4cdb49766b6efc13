//! The index's tables of files: those that were analysed, and those that could not be.

use crate::analysis::summary::archive::TraceRow;
use crate::output::document::{Cell, Table, TableBuilder};
use crate::output::views::utilisation;
use crate::units::{ratio, shortened};
use serde::Serialize;

/// Each table keeps this many rows, so that the page stays quick to open.
pub(super) const MAX_ROWS: usize = 1000;
/// An MFU is a lower bound if less than this share of operator time is modeled.
const MIN_MODELED_SHARE_FOR_EXACT_MFU: f64 = 0.95;

/// Paths from the index to a trace's own files.
#[derive(Serialize)]
pub(super) struct Links {
    report: Option<String>,
    trace: Option<String>,
}

struct AnalysedTrace {
    path: String,
    device: String,
    status: &'static str,
    step_us: Option<f64>,
    mfu: Cell,
    limit: String,
    /// The share of the span that the trace's fixes could save at most.
    recoverable_share: Option<f64>,
    /// That share of one step or, without steps, of the whole run.
    recoverable_us: Option<f64>,
    first_fix: String,
    links: Links,
}

impl AnalysedTrace {
    fn new(row: &TraceRow, span_us: f64) -> Self {
        let limit = row.limit.as_deref().or(row.bound.as_deref());
        let recoverable_share = row.recoverable_us.and_then(|time| ratio(time, span_us));
        Self {
            path: short_path(row),
            device: text(&row.key.device, 80),
            status: row.status.name(),
            step_us: row.step_us,
            mfu: mfu_cell(row),
            limit: limit.unwrap_or("-").replace('_', " "),
            recoverable_share,
            recoverable_us: recoverable_share.map(|share| share * row.step_us.unwrap_or(span_us)),
            first_fix: text(&row.top_finding, 80),
            links: Links {
                report: row.report.clone(),
                trace: row.annotated.clone(),
            },
        }
    }
}

struct UnreadFile {
    path: String,
    status: &'static str,
    reason: String,
}

#[derive(Default)]
pub(super) struct Traces {
    /// The trace with the most recoverable time comes first.
    analysed: Vec<AnalysedTrace>,
    unread: Vec<UnreadFile>,
}

impl Traces {
    pub fn add_analysed(&mut self, row: &TraceRow, span_us: f64) {
        let trace = AnalysedTrace::new(row, span_us);
        let position = self
            .analysed
            .partition_point(|other| other.recoverable_us >= trace.recoverable_us);
        self.analysed.insert(position, trace);
        self.analysed.truncate(MAX_ROWS);
    }

    pub fn add_unread(&mut self, row: &TraceRow) {
        if self.unread.len() < MAX_ROWS {
            self.unread.push(UnreadFile {
                path: short_path(row),
                status: row.status.name(),
                reason: text(&row.reason, 400),
            });
        }
    }

    pub fn analysed_table(&self, shows_status: bool) -> Table {
        let mut table = TableBuilder::new(&self.analysed);
        table.text("path", |trace| trace.path.as_str());
        table.text("device", |trace| trace.device.as_str());
        if shows_status {
            table.text("status", |trace| trace.status);
        }
        table.number("step", |trace| Cell::time(trace.step_us));
        table.number("MFU", |trace| trace.mfu.clone());
        table.text("bound by", |trace| trace.limit.as_str());
        table.number("recoverable", |trace| Cell::time(trace.recoverable_us));
        table.number("of step", |trace| Cell::percent(trace.recoverable_share));
        table.text("first fix", |trace| trace.first_fix.as_str());
        table.build().compact()
    }

    /// The links for each row of [`Self::analysed_table`].
    pub fn links(&self) -> Vec<&Links> {
        self.analysed.iter().map(|trace| &trace.links).collect()
    }

    pub fn unread_table(&self) -> Table {
        let mut table = TableBuilder::new(&self.unread);
        table.text("path", |file| file.path.as_str());
        table.text("status", |file| file.status);
        table.text("why", |file| file.reason.as_str());
        table.build()
    }
}

pub(super) fn short_path(row: &TraceRow) -> String {
    shortened(&row.key.path, 80)
}

pub(super) fn mfu_cell(row: &TraceRow) -> Cell {
    // Batch folders of release 0.1.1 do not store the mark, so it is worked out from the coverage.
    let is_lower_bound = row
        .is_lower_bound
        .unwrap_or(row.modeled_fraction < Some(MIN_MODELED_SHARE_FOR_EXACT_MFU));
    let is_upper_bound = row.is_upper_bound == Some(true);
    Cell::number(row.mfu, |mfu| {
        utilisation(mfu, is_lower_bound, is_upper_bound)
    })
}

fn text(field: &Option<String>, width: usize) -> String {
    shortened(field.as_deref().unwrap_or(""), width)
}
