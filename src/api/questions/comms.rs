//! `comms`: the collectives of all ranks, with their bandwidth, waiting and the straggler.

use crate::analysis::job::comms::{CommRow, Comms};
use crate::api::reply::{Ask, Reply, Request};
use crate::api::{Analysis, Scope};
use crate::diagnostic::Diagnostic;
use crate::error::Result;
use crate::output::document::Document;
use crate::output::views;
use crate::output::views::Per;
use crate::run::job::Job;
use serde::{Deserialize, Serialize};

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct CommsQuestion {}

impl Ask for CommsQuestion {
    type Reply = Comms;

    fn ask(&self, analysis: &Analysis, _: Request) -> Result<Comms> {
        Ok(analysis.comms())
    }
}

impl Reply for Comms {
    type Row = CommRow;

    fn rows(&self) -> &[CommRow] {
        &self.rows
    }

    fn diagnostics(&self) -> &[Diagnostic] {
        &self.diagnostics
    }

    fn document(&self) -> Document {
        views::comms::document(self, Per::RUN)
    }

    fn json(&self) -> impl Serialize {
        self
    }
}

impl Analysis {
    /// The collectives. The diagnostics about the input come before their own.
    pub(crate) fn comms(&self) -> Comms {
        let mut comms = match &self.ranks {
            Some(ranks) => ranks.comms.clone(),
            None => self.ask(|view| Comms::of(&Job::of_one(view))),
        };
        let mut diagnostics = self.diagnostics_without_costs(Scope::AllRanks);
        diagnostics.append(&mut comms.diagnostics);
        comms.diagnostics = diagnostics;
        comms
    }
}
