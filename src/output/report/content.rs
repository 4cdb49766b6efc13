//! What a report says, in order, for both its page and its Markdown.

use super::fixes::{Fix, as_one_finding};
use super::operator_details::{OperatorDetails, operator_details};
use super::section::{Figure, Section};
use super::zoomable::Zoomable;
use super::{sections, trust};
use crate::analysis::job::comms::Comms;
use crate::analysis::ops::explain::explain;
use crate::analysis::{RowFinder, Summary};
use crate::api::Analysis;
use crate::diagnostic::selection_lines;
use crate::output::chart::{LINKED_ROWS, Series};
use crate::output::views::headlines::{device_headline, headline, steps_shown};
use crate::output::views::{self, Per, plan};
use serde::Serialize;

/// The templates in `assets/` read these fields by name.
#[derive(Serialize)]
pub(super) struct Report<'a> {
    pub name: &'a str,
    /// The lines under the title.
    pub facts: Vec<String>,
    pub verdict: Vec<String>,
    /// The warnings that the last section lists.
    pub warnings: Vec<String>,
    fixes: Vec<Fix>,
    after_fixes: Vec<String>,
    pub sections: Vec<Section>,
    /// One for each row of the operator table.
    details: Vec<OperatorDetails>,
    /// The timeline as JSON, for the page's script.
    timeline: Option<String>,
    /// Figures whose files every report has, although this page has no use for them.
    #[serde(skip)]
    unshown_figures: Vec<Figure>,
}

impl<'a> Report<'a> {
    /// After a cold start, the report describes the warm steps, as the first screen does.
    pub fn new(
        name: &'a str,
        whole_run: &Analysis,
        whole_summary: &Summary,
        whole_comms: &Comms,
    ) -> Self {
        let warm_run = whole_summary.warm.as_ref().and_then(|warm| {
            let analysis = whole_run.with_steps(warm.steps.clone()).ok()?;
            Some((analysis.comms(), analysis, warm))
        });
        let (analysis, summary, comms) = match &warm_run {
            Some((comms, analysis, warm)) => (analysis, &warm.summary, comms),
            None => (whole_run, whole_summary, whole_comms),
        };
        let mut facts = facts(summary, whole_summary);
        if let Some((.., warm)) = &warm_run {
            facts.push(warm.cold_start_line.clone());
        }
        let diagnostics = trust::diagnostics(whole_summary, whole_comms);

        let per = Per::of(summary);
        let series = Series {
            name,
            summary,
            rows: analysis.by_shape(),
        };
        let table_rows = &series.rows[..series.rows.len().min(LINKED_ROWS)];
        let finder = RowFinder::new(&analysis.view, table_rows);
        let explanations = explain(&analysis.view, table_rows.to_vec());
        let plan_rows = plan::rows(summary);
        let findings: &Vec<_> = &plan_rows.iter().map(as_one_finding).collect();
        let lanes = analysis.lanes(None);
        let steps = whole_run.steps();

        let mut sections = Vec::new();
        let mut unshown_figures = Vec::new();
        if let Some(lanes) = &lanes {
            sections.push(sections::timeline(name, lanes));
        }
        sections.push(sections::host(analysis, summary));
        sections.push(sections::communication(&series, comms));
        sections.push(sections::work(analysis, &series));
        if summary.top_ops.iter().any(|row| row.time_us > 0.0) {
            sections.push(sections::roofline(&series));
        } else {
            unshown_figures.push(sections::roofline_figure(&series));
        }
        sections.push(sections::operators(&series));
        sections.push(sections::modules(analysis, per));
        if steps.is_empty() {
            unshown_figures.push(sections::steps_figure(&series, &steps));
        } else {
            sections.push(sections::steps(whole_run, &series, &steps));
        }
        sections.push(sections::memory_use(whole_run, name));
        sections.push(trust::section(summary, &diagnostics, &explanations));
        sections.retain(|section| !section.parts.is_empty());

        Self {
            name,
            facts,
            verdict: verdict(summary),
            warnings: trust::warnings(diagnostics),
            fixes: plan_rows
                .iter()
                .zip(findings)
                .map(|(row, merged)| Fix::new(row, merged, summary, &finder))
                .collect(),
            after_fixes: plan::closing_lines(summary),
            sections,
            details: operator_details(&explanations, &finder, findings, per),
            timeline: lanes
                .as_ref()
                .map(|lanes| Zoomable::new(analysis, lanes, findings, &finder).to_json()),
            unshown_figures,
        }
    }

    /// Every figure that gets a file of its own.
    pub fn figures(&self) -> impl Iterator<Item = &Figure> {
        self.sections
            .iter()
            .flat_map(|section| &section.parts)
            .flat_map(|part| &part.figures)
            .chain(&self.unshown_figures)
    }
}

fn facts(summary: &Summary, whole_summary: &Summary) -> Vec<String> {
    let mut facts = selection_lines(&whole_summary.diagnostics);
    facts.push(device_headline(summary));
    facts.push(headline(summary, steps_shown(summary)));
    if let Some(rank) = summary.rank
        && summary.ranks.len() > 1
    {
        facts.push(format!(
            "Operators, modules and memory are those of rank {rank}."
        ));
    }
    if let Some(coverage) = views::summary::coverage_line(summary) {
        facts.push(coverage);
    }
    facts
}

fn verdict(summary: &Summary) -> Vec<String> {
    let mut lines = summary.verdict.lines();
    lines.extend(views::serving::kind_lines(summary));
    lines.extend(views::job::job_lines(summary));
    lines
}
