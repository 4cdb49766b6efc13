//! `explain`: the formula, inputs, assumptions and roof behind rows of the operator table.

use crate::analysis::ops::explain::{Explanation, explain, rows_matching};
use crate::api::reply::{Ask, Audience, Reply};
use crate::api::{Analysis, Scope};
use crate::diagnostic::Diagnostic;
use crate::error::Result;
use crate::output::document::Document;
use crate::output::views;
use serde::Deserialize;

/// An explanation takes about ten lines, so by default people see only this many.
const DEFAULT_SHOWN_ROWS: usize = 3;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct ExplainQuestion {
    /// A row's number, an operator's name, or part of a name or shape.
    pub operator: String,
    /// Explains this many of the matching rows.
    pub top: Option<usize>,
}

pub(crate) struct ExplainReply {
    explanations: Vec<Explanation>,
    /// How many explanations the document may show.
    shown_rows: usize,
    /// How many rows matched, whether they were explained or not.
    matching_rows: usize,
    diagnostics: Vec<Diagnostic>,
}

impl Ask for ExplainQuestion {
    type Reply = ExplainReply;

    fn ask(&self, analysis: &Analysis, audience: Audience) -> Result<ExplainReply> {
        let mut rows = rows_matching(&analysis.view, &self.operator)?;
        let matching_rows = rows.len();
        let shown_rows = self.top.unwrap_or(DEFAULT_SHOWN_ROWS);
        let needs_all_rows = self.top.is_none() && audience == Audience::Programs;
        if !needs_all_rows {
            rows.truncate(shown_rows);
        }
        Ok(ExplainReply {
            explanations: explain(&analysis.view, rows),
            shown_rows,
            matching_rows,
            diagnostics: analysis.diagnostics(Scope::ShownRank),
        })
    }
}

impl Reply for ExplainReply {
    type Row = Explanation;

    fn rows(&self) -> &[Explanation] {
        &self.explanations
    }

    fn diagnostics(&self) -> &[Diagnostic] {
        &self.diagnostics
    }

    fn document(&self) -> Document {
        let shown_rows = self.shown_rows.min(self.explanations.len());
        views::explain::document(&self.explanations[..shown_rows], self.matching_rows)
    }
}
