//! `summary` of several runs: a table with a row for each.

use crate::analysis::diff::RunFigures;
use crate::analysis::diff::runs::{ListedRun, RunRow, run_rows};
use crate::api::Analysis;
use crate::api::reply::Reply;
use crate::api::run_names::run_names;
use crate::diagnostic::Diagnostic;
use crate::error::Result;
use crate::output::document::Document;
use crate::output::views;

/// Collects the runs one at a time, so that only one trace need be in memory.
#[derive(Default)]
pub(crate) struct RunList(Vec<ListedRun>);

pub(crate) struct RunsReply {
    rows: Vec<RunRow>,
    diagnostics: Vec<Diagnostic>,
}

impl RunList {
    pub fn add(&mut self, analysis: &Analysis) -> Result<()> {
        let figures: RunFigures = analysis.ask(|_| analysis.side(&[]).map(|side| side.figures))?;
        self.0.push(ListedRun::new(figures, &analysis.summary()));
        Ok(())
    }

    /// `names` has a name for each run, or none.
    pub fn reply(&self, names: &[String]) -> Result<RunsReply> {
        let (mut rows, diagnostics) = run_rows(&self.0)?;
        let runs = Vec::from_iter(rows.iter().map(|row| (&*row.name, &*row.path)));
        let names = run_names(names, &runs)?;
        for (row, name) in rows.iter_mut().zip(names) {
            row.name = name;
        }
        Ok(RunsReply { rows, diagnostics })
    }
}

impl Reply for RunsReply {
    type Row = RunRow;

    fn rows(&self) -> &[RunRow] {
        &self.rows
    }

    fn diagnostics(&self) -> &[Diagnostic] {
        &self.diagnostics
    }

    fn document(&self) -> Document {
        views::runs::document(&self.rows)
    }
}
