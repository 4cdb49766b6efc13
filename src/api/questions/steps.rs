//! `steps`: time, FLOPs and MFU of each step, on every rank of a job.

use crate::analysis::StepRow;
use crate::api::reply::{Ask, Reply, Request};
use crate::api::{Analysis, Scope};
use crate::device::Device;
use crate::diagnostic::Diagnostic;
use crate::error::Result;
use crate::output::document::Document;
use crate::output::views;
use serde::Deserialize;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct StepsQuestion {}

pub(crate) struct StepsReply {
    rows: Vec<StepRow>,
    /// The device whose peaks MFU is measured against.
    device: Option<Device>,
    diagnostics: Vec<Diagnostic>,
}

impl Ask for StepsQuestion {
    type Reply = StepsReply;

    fn ask(&self, analysis: &Analysis, _: Request) -> Result<StepsReply> {
        Ok(StepsReply {
            rows: analysis.steps(),
            device: analysis.view.device().cloned(),
            diagnostics: analysis.diagnostics(Scope::AllRanks),
        })
    }
}

impl Reply for StepsReply {
    type Row = StepRow;

    fn rows(&self) -> &[StepRow] {
        &self.rows
    }

    fn diagnostics(&self) -> &[Diagnostic] {
        &self.diagnostics
    }

    fn document(&self) -> Document {
        views::steps::document(&self.rows, self.device.as_ref())
    }
}

impl Analysis {
    /// One row for each step that has work, and each GPU of each rank.
    pub fn steps(&self) -> Vec<StepRow> {
        match &self.ranks {
            Some(ranks) => ranks.steps(),
            None => self.shown_rank_steps().to_vec(),
        }
    }
}
