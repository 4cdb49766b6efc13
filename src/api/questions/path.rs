//! `path`: what the run waited for, as its critical path through all ranks.

use crate::analysis::predict::path::{CriticalPath, PathRow, critical_path};
use crate::api::reply::{Ask, Reply, Request};
use crate::api::{Analysis, Scope};
use crate::diagnostic::Diagnostic;
use crate::error::Result;
use crate::output::document::Document;
use crate::output::views;
use serde::{Deserialize, Serialize};

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct PathQuestion {}

impl Ask for PathQuestion {
    type Reply = CriticalPath;

    fn ask(&self, analysis: &Analysis, _: Request) -> Result<CriticalPath> {
        let graph = analysis.graph();
        Ok(critical_path(graph, analysis.diagnostics(Scope::AllRanks)))
    }
}

impl Reply for CriticalPath {
    type Row = PathRow;

    fn rows(&self) -> &[PathRow] {
        &self.rows
    }

    fn diagnostics(&self) -> &[Diagnostic] {
        &self.diagnostics
    }

    fn document(&self) -> Document {
        views::path::document(self)
    }

    fn json(&self) -> impl Serialize {
        self
    }
}
