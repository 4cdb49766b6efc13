//! `steps --by phase`: each step divided into data, forward, backward, optimizer and the user's own
//! ranges, on every rank of a job.

use crate::analysis::{self, PhaseRow};
use crate::api::reply::{Ask, Reply, Request};
use crate::api::{Analysis, Scope};
use crate::diagnostic::Diagnostic;
use crate::error::Result;
use crate::output::document::Document;
use crate::output::views;
use serde::Deserialize;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct PhasesQuestion {}

pub(crate) struct PhasesReply {
    rows: Vec<PhaseRow>,
    diagnostics: Vec<Diagnostic>,
}

impl Ask for PhasesQuestion {
    type Reply = PhasesReply;

    fn ask(&self, analysis: &Analysis, _: Request) -> Result<PhasesReply> {
        Ok(PhasesReply {
            rows: analysis.phases(),
            diagnostics: analysis.diagnostics(Scope::AllRanks),
        })
    }
}

impl Reply for PhasesReply {
    type Row = PhaseRow;

    fn rows(&self) -> &[PhaseRow] {
        &self.rows
    }

    fn diagnostics(&self) -> &[Diagnostic] {
        &self.diagnostics
    }

    fn document(&self) -> Document {
        views::steps::phases_document(&self.rows)
    }
}

impl Analysis {
    /// One row for each phase and range of each step, and each rank.
    pub fn phases(&self) -> Vec<PhaseRow> {
        match &self.ranks {
            Some(ranks) => ranks.phases(),
            None => self.ask(analysis::phases),
        }
    }
}
