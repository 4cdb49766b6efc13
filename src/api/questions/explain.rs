//! `explain`: the formula, inputs, assumptions and roof behind rows of the operator table.

use super::arguments::optional_count;
use crate::analysis::ops::explain::{Explanation, Wanted};
use crate::analysis::ops::given_cost::GivenCost;
use crate::api::reply::{Ask, Audience, Reply, Request};
use crate::api::{Analysis, Scope};
use crate::diagnostic::Diagnostic;
use crate::error::Result;
use crate::output::document::Document;
use crate::output::views;
use serde::Deserialize;

/// An explanation takes about ten lines, so by default people see only this many.
const DEFAULT_SHOWN_ROWS: usize = 3;

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct ExplainQuestion {
    /// A row's number, any name, or part of a name or shape.
    pub operator: String,
    /// The FLOPs of one call, in place of any formula's.
    #[serde(deserialize_with = "optional_count")]
    pub flops: Option<u64>,
    /// The bytes that one call reads and writes, in place of any formula's.
    #[serde(deserialize_with = "optional_count")]
    pub bytes: Option<u64>,
}

pub(crate) struct ExplainReply {
    explanations: Vec<Explanation>,
    /// How many explanations the document may show.
    shown_rows: usize,
    /// How many rows matched, whether they were explained or not.
    matching_rows: usize,
    /// The time of all those rows.
    matching_us: f64,
    diagnostics: Vec<Diagnostic>,
}

impl Ask for ExplainQuestion {
    type Reply = ExplainReply;

    fn ask(&self, analysis: &Analysis, request: Request) -> Result<ExplainReply> {
        let cost = GivenCost {
            flops: self.flops,
            bytes: self.bytes,
            dtype: analysis.options.read.dtype,
        };
        let mut wanted = Wanted::find(&analysis.view, &self.operator, cost)?;
        let matching_rows = wanted.rows.len();
        let matching_us = wanted.rows.iter().map(|row| row.time_us).sum();
        let shown_rows = request.top.unwrap_or(DEFAULT_SHOWN_ROWS);
        let needs_all_rows = request.top.is_none() && request.audience == Audience::Programs;
        if !needs_all_rows {
            wanted.rows.truncate(shown_rows);
        }
        Ok(ExplainReply {
            explanations: wanted.explain(cost),
            shown_rows,
            matching_rows,
            matching_us,
            diagnostics: analysis.diagnostics(Scope::ShownRank),
        })
    }
}

impl Reply for ExplainReply {
    type Row = Explanation;

    fn rows(&self) -> &[Explanation] {
        &self.explanations
    }

    fn all_rows(&self) -> usize {
        self.matching_rows
    }

    fn diagnostics(&self) -> &[Diagnostic] {
        &self.diagnostics
    }

    fn document(&self) -> Document {
        let shown_rows = self.shown_rows.min(self.explanations.len());
        views::explain::document(
            &self.explanations[..shown_rows],
            self.matching_rows,
            self.matching_us,
        )
    }
}
