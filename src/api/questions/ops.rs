//! `ops`: the operator table. Of a job, it describes the shown rank.

use super::arguments::{choice, optional_choice};
use crate::analysis::{self, GroupBy, Matches, OpRow, Query, SortKey};
use crate::api::reply::{Ask, Reply, Request};
use crate::api::{Analysis, Scope};
use crate::diagnostic::Diagnostic;
use crate::error::Result;
use crate::output::document::Document;
use crate::output::views;
use serde::Deserialize;

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct OpsQuestion {
    /// What one row stands for.
    #[serde(deserialize_with = "choice")]
    pub by: GroupBy,
    /// Keeps the rows that mention this text.
    pub filter: Option<String>,
    /// Sorts by this key, in place of the table's own order.
    #[serde(deserialize_with = "optional_choice")]
    pub sort: Option<SortKey>,
    /// Keeps this many levels of the module tree.
    pub depth: Option<usize>,
}

pub(crate) struct OpsReply {
    matches: Matches,
    by: GroupBy,
    diagnostics: Vec<Diagnostic>,
}

impl Ask for OpsQuestion {
    type Reply = OpsReply;

    fn ask(&self, analysis: &Analysis, request: Request) -> Result<OpsReply> {
        let query = Query {
            by: self.by,
            filter: self.filter.clone(),
            sort: self.sort,
            top: request.top,
            depth: self.depth,
        };
        let matches = query.ask(&analysis.view);
        let mut diagnostics = analysis.diagnostics(Scope::ShownRank);
        if let Some(note) = query.missing_places(&analysis.view, &matches) {
            diagnostics.push(note);
        }
        diagnostics.extend(query.nothing_found(&analysis.view, &matches));
        Ok(OpsReply {
            matches,
            by: self.by,
            diagnostics,
        })
    }
}

impl Reply for OpsReply {
    type Row = OpRow;

    fn rows(&self) -> &[OpRow] {
        &self.matches.rows
    }

    fn all_rows(&self) -> usize {
        self.matches.matching_rows
    }

    fn diagnostics(&self) -> &[Diagnostic] {
        &self.diagnostics
    }

    fn document(&self) -> Document {
        views::ops::document(&self.matches, self.by)
    }
}

impl Analysis {
    /// The operator table, longest first; the module tree comes in its own order. Of a job, it is
    /// one rank's.
    pub fn ops(&self, by: GroupBy) -> Vec<OpRow> {
        self.ask(|view| analysis::ops(view, by))
    }
}
