//! The index's tables of files: those that were analysed, and those that could not be.

use crate::analysis::summary::archive::TraceRow;
use crate::output::document::{Cell, Table, TableBuilder};
use crate::output::views::utilisation;
use crate::units::shortened;
use serde::Serialize;

/// Each table keeps this many rows, so that the page stays quick to open.
pub(super) const MAX_ROWS: usize = 1000;

/// Paths from the index to a trace's own files.
#[derive(Serialize)]
pub(super) struct Links {
    pub report: Option<String>,
    pub trace: Option<String>,
}

struct AnalysedTrace {
    path: String,
    device: String,
    status: &'static str,
    step_us: Option<f64>,
    mfu: Cell,
    links: Links,
}

impl AnalysedTrace {
    fn new(row: &TraceRow) -> Self {
        Self {
            path: short_path(row),
            device: text(&row.key.device, 80),
            status: row.status.name(),
            step_us: row.step_us,
            mfu: mfu_cell(row),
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
    analysed: Vec<AnalysedTrace>,
    unread: Vec<UnreadFile>,
}

impl Traces {
    pub fn add_analysed(&mut self, row: &TraceRow) {
        if self.analysed.len() < MAX_ROWS {
            self.analysed.push(AnalysedTrace::new(row));
        }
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
    let is_lower_bound = row.has_lower_bound_of_mfu();
    let is_upper_bound = row.is_upper_bound == Some(true);
    Cell::number(row.mfu, |mfu| {
        utilisation(mfu, is_lower_bound, is_upper_bound)
    })
}

fn text(field: &Option<String>, width: usize) -> String {
    shortened(field.as_deref().unwrap_or(""), width)
}
