//! Any question that the command takes, with its answer as text, HTML, JSON and a table.

mod table;

pub use table::{Column, Values};

use crate::analysis::diff::Diff;
use crate::analysis::ops::explain::{explain, rows_matching};
use crate::analysis::ops::kernels::KernelRow;
use crate::analysis::predict::path::critical_path;
use crate::analysis::predict::whatif::whatif;
use crate::analysis::{GroupBy, Query};
use crate::api::{Analysis, Scope};
use crate::diagnostic::{Diagnostic, Severity};
use crate::error::{Error, Result};
use crate::output::document::Document;
use crate::output::json::{
    Rows, {self},
};
use crate::output::views;
use crate::table::Columns;
use serde::{Deserialize, Serialize};
use std::fmt;

/// Text and HTML show no more of a table.
const SHOWN_ROWS: usize = 40;

/// Each is the command of the same name.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum Question {
    /// Its table is the findings.
    Summary,
    /// The operator table.
    Ops(GroupBy),
    /// The working behind the rows that match a name, or part of a label.
    Explain(String),
    /// Each GPU event, with its launch, step, phase, operator and costs.
    Kernels,
    /// Each step.
    Steps,
    /// Each phase of each step.
    Phases,
    /// Each collective.
    Comms,
    /// The critical path.
    Path,
    /// The span if each `WHAT=F` took F times as long.
    WhatIf(Vec<String>),
    /// Bytes by module, the peak, and memory over time.
    Memory,
}

/// It needs nothing of its trace, and displays as the command prints it. Its serialised form is for passing it between
/// processes of one release; store [`Answer::json`] instead.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Answer {
    text: String,
    html: String,
    json: String,
    columns: Vec<Column>,
    warnings: Vec<String>,
}

impl Answer {
    fn new<Row: Serialize + Columns + Sync>(
        body: &impl Serialize,
        rows: &[Row],
        document: Document,
        diagnostics: &[Diagnostic],
    ) -> Self {
        let mut columns = table::empty::<Row>();
        table::extend(&mut columns, rows);
        let (warnings, notes): (Vec<_>, Vec<_>) = diagnostics
            .iter()
            .partition(|found| found.severity == Severity::Warning);
        let document = document
            .cut_to(SHOWN_ROWS)
            .lines(notes.iter().map(|note| format!("note: {}", note.message)));
        Self {
            text: document.to_terminal(),
            html: document.to_html(),
            json: json::to_string(body),
            columns,
            warnings: warnings
                .into_iter()
                .map(|found| found.message.clone())
                .collect(),
        }
    }

    fn of_rows<Row: Serialize + Columns + Sync>(
        rows: &[Row],
        document: Document,
        diagnostics: &[Diagnostic],
    ) -> Self {
        Self::new(&Rows { rows, diagnostics }, rows, document, diagnostics)
    }

    /// A fragment, for a notebook.
    pub fn html(&self) -> &str {
        &self.html
    }

    /// The command's JSON document. That of [`Question::Kernels`] leaves its rows to the columns.
    pub fn json(&self) -> &str {
        &self.json
    }

    /// The command's CSV, typed.
    pub fn columns(&self) -> &[Column] {
        &self.columns
    }

    /// Why results are incomplete or doubtful.
    pub fn warnings(&self) -> &[String] {
        &self.warnings
    }
}

impl fmt::Display for Answer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.text.trim_end())
    }
}

fn parsed<T: std::str::FromStr<Err = String>>(texts: &[String]) -> Result<Vec<T>> {
    texts
        .iter()
        .map(|text| {
            text.parse()
                .map_err(|why| Error::usage(format!("'{text}': {why}")))
        })
        .collect()
}

impl Analysis {
    /// Nothing is read again, but the later ranks of a very large job for their kernels.
    pub fn answer(&self, question: &Question) -> Result<Answer> {
        self.ask(|view| {
            Ok(match question {
                Question::Summary => {
                    let summary = self.summary();
                    Answer::new(
                        &summary,
                        &summary.findings,
                        views::summary::document(&summary),
                        &summary.diagnostics,
                    )
                }
                &Question::Ops(by) => {
                    let query = Query {
                        by,
                        ..Query::default()
                    };
                    let found = query.ask(view);
                    let diagnostics: Vec<_> = self
                        .diagnostics(Scope::ShownRank)
                        .into_iter()
                        .chain(query.missing_places(view, &found))
                        .collect();
                    Answer::of_rows(&found.rows, views::ops::document(&found, by), &diagnostics)
                }
                Question::Explain(wanted) => {
                    let rows = explain(view, rows_matching(view, wanted)?);
                    Answer::of_rows(
                        &rows,
                        views::explain::document(&rows[..rows.len().min(3)], rows.len()),
                        &self.diagnostics(Scope::ShownRank),
                    )
                }
                Question::Kernels => self.kernel_table()?,
                Question::Steps => {
                    let rows = self.steps();
                    Answer::of_rows(
                        &rows,
                        views::steps::document(&rows, view.device()),
                        &self.diagnostics(Scope::AllRanks),
                    )
                }
                Question::Phases => {
                    let rows = self.phases();
                    Answer::of_rows(
                        &rows,
                        views::job::phases_document(&rows),
                        &self.diagnostics(Scope::AllRanks),
                    )
                }
                Question::Comms => {
                    let comms = self.comms();
                    Answer::new(
                        &comms,
                        &comms.rows,
                        views::comms::document(&comms),
                        &comms.diagnostics,
                    )
                }
                Question::Path => {
                    let path = critical_path(self.graph(), self.diagnostics(Scope::AllRanks));
                    Answer::new(
                        &path,
                        &path.rows,
                        views::path::document(&path),
                        &path.diagnostics,
                    )
                }
                Question::WhatIf(scales) => {
                    let found = whatif(
                        self.graph(),
                        &parsed(scales)?,
                        &view.origin.name,
                        self.diagnostics(Scope::AllRanks),
                    )?;
                    Answer::new(
                        &found,
                        &[&found],
                        views::path::prediction(&found),
                        &found.diagnostics,
                    )
                }
                Question::Memory => {
                    let memory = self.memory(None)?;
                    Answer::new(
                        &memory,
                        &memory.rows,
                        views::memory::document(&memory),
                        &memory.diagnostics,
                    )
                }
            })
        })
    }

    fn kernel_table(&self) -> Result<Answer> {
        let mut columns = table::empty::<KernelRow>();
        let mut first = None;
        let mut count = 0;
        for rows in self.kernel_rows() {
            let rows = rows?;
            table::extend(&mut columns, &rows);
            count += rows.len();
            first.get_or_insert(rows);
        }
        let document = views::kernels::document(&first.unwrap_or_default(), count);
        Ok(Answer {
            columns,
            ..Answer::of_rows::<KernelRow>(&[], document, &self.diagnostics(Scope::AllRanks))
        })
    }

    /// What changed from this run to the `new` one. The JSON says which `rules`, such as `busy>+5%`, trip. With rules,
    /// it fails if a run is too damaged, or lacks too much, for them to be checked.
    pub fn diff(&self, new: &Self, rules: &[String]) -> Result<Answer> {
        let diff = self.ask(|_| Diff::of(self.side(), new.side(), &parsed(rules)?))?;
        Ok(Answer::new(
            &diff,
            &diff.rows,
            views::diff::document(&diff, 20),
            &diff.diagnostics,
        ))
    }
}
