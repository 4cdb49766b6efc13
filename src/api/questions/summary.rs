//! `summary`: the verdict and the fixes. Its rows are the findings.

use crate::advice::findings;
use crate::analysis::diagnostics::cold_start::ColdStart;
use crate::analysis::diff::WarmFigures;
use crate::analysis::summary::warm::WarmSteps;
use crate::analysis::{self, Finding, Groundwork, Network, Summary};
use crate::api::reply::{Ask, Reply, Request};
use crate::api::{Analysis, cached};
use crate::diagnostic::Diagnostic;
use crate::error::Result;
use crate::output::document::Document;
use crate::output::views;
use crate::parallel;
use crate::run::View;
use crate::run::job::Job;
use serde::{Deserialize, Serialize};

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct SummaryQuestion {}

impl Ask for SummaryQuestion {
    type Reply = Summary;

    fn ask(&self, analysis: &Analysis, _: Request) -> Result<Summary> {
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

    fn is_for_people(&self, diagnostic: &Diagnostic) -> bool {
        views::summary::bears_on_screen(self, diagnostic)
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
        let mut summary = self.ask(|view| self.compute_summary(view));
        if let Some(warm) = self.warm_steps(&summary) {
            summary.plan = warm.summary.plan.clone();
            summary.step_before_plan_us = warm.summary.step_before_plan_us;
            summary.warm = Some(Box::new(warm));
        }
        summary.warm_steps = self.ask(|view| {
            WarmFigures::of(
                view,
                &self.steps_on_busiest_devices(),
                summary.ranks.len().max(1),
            )
        });
        // Charts and reports carry these too, and should not have to summarise again for them.
        cached(&self.cache.summary_diagnostics, || {
            summary.diagnostics.clone()
        });
        summary
    }

    /// The warm steps, if the run begins with a cold start. `whole` is the summary of the whole run.
    fn warm_steps(&self, whole: &Summary) -> Option<WarmSteps> {
        let cold = self.ask(ColdStart::of)?;
        // If some rank of a job lacks those steps, the whole run is described.
        let warm = self.with_steps(cold.warm_steps.clone()).ok()?;
        Some(WarmSteps::new(
            warm.ask(|view| warm.compute_summary(view)),
            whole,
            &cold,
        ))
    }

    fn compute_summary(&self, view: &View) -> Summary {
        let network = match &self.ranks {
            Some(ranks) => ranks.comms.network.clone(),
            None => Network::of(&Job::of_one(view)),
        };
        let steps = self.shown_rank_steps();
        let findings_with = |graph| findings(view, steps, network.as_ref(), graph);
        // One thread builds the graph. The findings need it only to see what other ranks do.
        let (graph, (by_shape, without_graph)) = parallel::join(
            || self.graph(),
            || {
                (
                    self.by_shape(),
                    self.ranks.is_none().then(|| findings_with(None)),
                )
            },
        );
        let view_of_rank = |number| self.view_of_rank(Some(number)).ok();
        let is_job = graph.ranks.len() > 1;
        let groundwork = Groundwork {
            view_of_rank: if is_job { Some(&view_of_rank) } else { None },
            graph,
            findings: without_graph.unwrap_or_else(|| findings_with(Some(graph))),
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
