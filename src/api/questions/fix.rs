//! `explain --fix`: the evidence, the place and the change of one finding.

use crate::analysis::{Finding, Summary};
use crate::api::Analysis;
use crate::api::reply::{Ask, Reply, Request};
use crate::diagnostic::Diagnostic;
use crate::error::{Error, Result};
use crate::output::document::Document;
use crate::output::views;
use crate::table::table_row;
use serde::{Deserialize, Serialize};

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct FixQuestion {
    /// The finding's number, counted from 1.
    pub fix: usize,
}

table_row! {
    /// A finding, with what the summary leaves out.
    #[derive(Serialize)]
    pub(crate) struct FixRow {
        pub fix: u64,
        #[serde(flatten)]
        pub finding: Finding,
        /// The user's functions and the modules around the longest instance, outermost first.
        pub stack: Vec<String>,
        /// The change as a few lines of code.
        pub code: Option<String>,
    }
}

pub(crate) struct FixReply {
    row: [FixRow; 1],
    summary: Summary,
}

impl Ask for FixQuestion {
    type Reply = FixReply;

    fn ask(&self, analysis: &Analysis, _: Request) -> Result<FixReply> {
        let summary = analysis.summary();
        let Some(finding) = summary
            .findings
            .iter()
            .find(|finding| finding.number == self.fix)
        else {
            return Err(Error::usage(match summary.findings.len() {
                0 => format!("there is no fix {}: this run has no findings", self.fix),
                count => format!("there is no fix {}: choose one from 1 to {count}", self.fix),
            }));
        };
        let row = FixRow {
            fix: self.fix as u64,
            stack: finding.location.stack.clone(),
            code: (!finding.code.is_empty()).then(|| finding.code.clone()),
            finding: finding.clone(),
        };
        Ok(FixReply {
            row: [row],
            summary,
        })
    }
}

impl Reply for FixReply {
    type Row = FixRow;

    fn rows(&self) -> &[FixRow] {
        &self.row
    }

    fn diagnostics(&self) -> &[Diagnostic] {
        &self.summary.diagnostics
    }

    fn document(&self) -> Document {
        views::fix::document(&self.row[0].finding, &self.summary)
    }
}
