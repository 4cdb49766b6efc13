//! `summary`: the verdict and the fixes. Its rows are the findings.

use crate::analysis::{self, Finding, Groundwork, Network, Summary};
use crate::api::reply::{Ask, Audience, Reply};
use crate::api::{Analysis, cached};
use crate::diagnostic::Diagnostic;
use crate::error::Result;
use crate::output::document::Document;
use crate::output::views;
use crate::run::View;
use crate::run::job::Job;
use serde::{Deserialize, Serialize};

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct SummaryQuestion {}

impl Ask for SummaryQuestion {
    type Reply = Summary;

    fn ask(&self, analysis: &Analysis, _: Audience) -> Result<Summary> {
        Ok(analysis.summary())
    }
}

impl Reply for Summary {
    type Row = Finding;

    fn rows(&self) -> &[Finding] {
        &self.findings
    }

    fn diagnostics(&self) -> &[Diagnostic] {
        &self.diagnostics
    }

    fn document(&self) -> Document {
        views::summary::document(self)
    }

    fn json(&self) -> impl Serialize {
        self
    }
}

impl Analysis {
    /// The verdict, the fixes, and how far to trust them.
    pub fn summary(&self) -> Summary {
        let summary = self.ask(|view| self.compute_summary(view));
        // Charts and reports carry these too, and should not have to summarise again for them.
        cached(&self.cache.summary_diagnostics, || {
            summary.diagnostics.clone()
        });
        summary
    }

    fn compute_summary(&self, view: &View) -> Summary {
        let network = match &self.ranks {
            Some(ranks) => ranks.comms.network.clone(),
            None => Network::of(&Job::of_one(view)),
        };
        let (graph, (by_shape, steps)) = rayon::join(
            || self.graph(),
            || (self.by_shape(), self.shown_rank_steps()),
        );
        let groundwork = Groundwork {
            graph,
            by_shape,
            steps,
        };
        let mut summary = analysis::summary(view, network, groundwork);
        if let Some(ranks) = &self.ranks {
            ranks.complete(&mut summary, view);
        }
        if let Some(note) = self.tokens_note() {
            summary.diagnostics.push(note);
        }
        summary
    }
}
