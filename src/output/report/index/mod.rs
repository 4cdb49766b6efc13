//! The page that sums up an archive: its jobs, their changes, their trends, and the operators of them all.
//!
//! An archive's tables can be far larger than memory, so [`Index`] takes them row by row and keeps
//! only what the page will show.

mod jobs;
mod operators;
mod traces;
mod trends;

use super::page;
use super::section::Figure;
use crate::analysis::summary::archive::TraceRow;
use crate::analysis::summary::job_row::JobRow;
use crate::error::Result;
use crate::output::document::Table;
use crate::units::{counted, joined};
use jobs::Jobs;
use operators::Operators;
use serde::Serialize;
use serde_json::Value;
use std::collections::BTreeMap;
use traces::{Links, MAX_ROWS, Traces};
use trends::Trends;

pub(crate) struct Index {
    files: usize,
    analysed_files: usize,
    files_by_status: BTreeMap<&'static str, usize>,
    jobs: Jobs,
    traces: Traces,
    trends: Trends,
    operators: Operators,
}

/// `assets/index.html` reads these fields by name.
#[derive(Serialize)]
struct Page<'a> {
    name: &'static str,
    facts: [String; 1],
    changes: Table,
    /// One for each row of `changes`.
    change_reports: Vec<Option<&'a str>>,
    jobs: Table,
    /// One for each row of `jobs`.
    job_links: Vec<&'a Links>,
    traces: Table,
    /// One for each row of `traces`.
    trace_links: Vec<&'a Links>,
    operators: Table,
    unread: Table,
    figures: Vec<Figure>,
}

impl Index {
    /// `expected_traces` is the number of analysed traces that will be added.
    pub fn new(expected_traces: usize) -> Self {
        Self {
            files: 0,
            analysed_files: 0,
            files_by_status: BTreeMap::new(),
            jobs: Jobs::default(),
            traces: Traces::default(),
            trends: Trends::new(expected_traces),
            operators: Operators::default(),
        }
    }

    /// Takes a row of the `traces` table.
    pub fn add_trace(&mut self, row: &TraceRow) {
        self.files += 1;
        *self.files_by_status.entry(row.status.name()).or_default() += 1;
        if row.span_us.is_none() {
            self.traces.add_unread(row);
            return;
        }
        self.trends.add(self.analysed_files, row);
        self.traces.add_analysed(row);
        self.analysed_files += 1;
    }

    /// Takes a row of the `jobs` table, with its rows of the `findings` table.
    pub fn add_job(
        &mut self,
        name: &str,
        row: &JobRow,
        findings: &[Value],
        annotated: Option<String>,
    ) {
        self.jobs.add(name, row, findings, annotated);
    }

    /// Takes a row of the `ops` table. It must belong to the trace that was added last.
    pub fn add_operator(&mut self, row: &Value) {
        self.operators.add(self.files, row);
    }

    pub fn into_page(self) -> Result<String> {
        let statuses_differ = self.files_by_status.len() > 1;
        let page = Page {
            name: "Trace archive",
            facts: [self.headline()],
            traces: self.traces.analysed_table(statuses_differ),
            changes: self.jobs.changes_table(),
            change_reports: self.jobs.reports_of_changes(),
            jobs: self.jobs.table(),
            job_links: self.jobs.links(),
            trace_links: self.traces.links(),
            operators: self.operators.table(),
            unread: self.traces.unread_table(),
            figures: self.trends.figures(),
        };
        page::render("index.html", &page)
    }

    /// Such as `3 jobs in 12 files: 1 failed, 11 ok`.
    fn headline(&self) -> String {
        let statuses = self
            .files_by_status
            .iter()
            .map(|(status, count)| format!("{count} {status}"));
        let files = counted(self.files, "file");
        let mut headline = format!(
            "{} in {files}: {}",
            counted(self.jobs.count, "job"),
            joined(statuses, ", ")
        );
        let unread_files = self.files - self.analysed_files;
        if self.analysed_files > MAX_ROWS || unread_files > MAX_ROWS {
            headline += &format!(
                ". Tables here stop at {MAX_ROWS} rows; jobs.csv and traces.csv have all."
            );
        }
        headline
    }
}
