//! What a report says, in order, for both its page and its Markdown.

use super::fixes::{Fix, fix};
use super::section::{Figure, Section, depth_within};
use super::zoomable::Zoomable;
use super::{sections, trust};
use crate::analysis::job::comms::Comms;
use crate::analysis::ops::explain::explain;
use crate::analysis::{RowFinder, Summary};
use crate::api::Analysis;
use crate::diagnostic::Severity;
use crate::output::chart::{
    LINKED_ROWS, Series, Style, {self},
};
use crate::output::document::{Block, Document};
use crate::output::text::markdown;
use crate::output::views::summary::first_findings;
use crate::output::views::{
    summary as first_screen, {self},
};
use serde::Serialize;

const MARKDOWN_ROWS: usize = 25;
const MOST_OTHER_NAMES: usize = 10_000;

#[derive(Serialize)]
struct OperatorDetails {
    family: &'static str,
    /// What a search finds it by, besides its cells.
    words: String,
    /// The same, where a search finds nothing else.
    other_names: Vec<String>,
    lines: Vec<(&'static str, String)>,
}

#[derive(Serialize)]
pub(super) struct Report<'a> {
    name: &'a str,
    facts: Vec<String>,
    verdict: Vec<String>,
    warnings: usize,
    fixes: Vec<Fix>,
    after_fixes: Vec<String>,
    sections: Vec<Section>,
    /// One for each row of the operator table.
    details: Vec<OperatorDetails>,
    /// As JSON.
    timeline: Option<String>,
    timeline_headline: Option<String>,
    /// Every report has their files, whether or not its page has a use for them.
    #[serde(skip)]
    unshown: Vec<Figure>,
    #[serde(skip)]
    summary: &'a Summary,
}

fn verdict(summary: &Summary) -> Vec<String> {
    let own = summary.verdict.sentences().map(str::to_owned);
    own.chain(views::serving::kind_lines(summary))
        .chain(views::job::job_lines(summary))
        .collect()
}

fn facts(summary: &Summary) -> Vec<String> {
    let shown = summary.rank.filter(|_| summary.ranks.len() > 1);
    let shown =
        shown.map(|rank| format!("Operators, modules and memory are those of rank {rank}."));
    let headlines = [
        first_screen::device_headline(summary),
        first_screen::headline(summary, first_screen::steps_shown(summary)),
    ];
    headlines
        .into_iter()
        .chain(shown)
        .chain(first_screen::coverage_lines(summary, 1).into_iter().take(1))
        .collect()
}

impl<'a> Report<'a> {
    pub fn new(name: &'a str, analysis: &Analysis, summary: &'a Summary, comms: &Comms) -> Self {
        let all_rows = analysis.by_shape();
        let (rows, series) = (
            &all_rows[..all_rows.len().min(LINKED_ROWS)],
            Series {
                name,
                summary,
                rows: all_rows,
            },
        );
        let findings = first_findings(summary);
        let finder = RowFinder::new(&analysis.view, rows);
        let explanations = explain(&analysis.view, rows.to_vec());
        let lanes = analysis.lanes();
        let steps = analysis.steps();

        let mut unshown = Vec::new();
        let mut shown_if = |is_of_use: bool, figure: Figure| {
            if is_of_use {
                return Some(figure);
            }
            unshown.push(figure);
            None
        };
        let roofline = shown_if(
            summary.top_ops.iter().any(|row| row.time_us > 0.0),
            sections::roofline(&series),
        );
        let steps_figure = shown_if(!steps.is_empty(), sections::steps_figure(&series, &steps));
        let timeline = lanes.as_ref().map(|lanes| {
            Figure::wide(
                "timeline",
                chart::timeline(
                    name,
                    Some(lanes),
                    &Style::default().for_rows(lanes.lanes.len() + 1),
                ),
            )
        });
        let mut all = vec![
            Section::new("timeline", "Timeline").showing(timeline, Document::default()),
            sections::job(&series, comms),
            sections::work(analysis, &series),
            Section::new(
                "roofline",
                if series.has_rates() {
                    "Roofline"
                } else {
                    "Longest work"
                },
            )
            .showing(roofline, Document::default()),
            sections::operators(&series),
            sections::modules(analysis),
            sections::steps(analysis, &series, &steps, steps_figure),
            sections::memory_use(analysis, name),
            Section::new("trust", "How far to trust it")
                .showing(None, trust::document(summary, comms, &explanations)),
        ];
        all.retain(|section| !section.parts.is_empty());

        let details = explanations.iter().map(|one| OperatorDetails {
            family: one.row.family,
            words: crate::units::shortened(
                &format!(
                    "{} {}",
                    one.row.shapes.as_deref().unwrap_or(""),
                    one.row.name
                ),
                300,
            ),
            other_names: Vec::new(),
            lines: views::explain::lines(one),
        });
        let mut details: Vec<_> = details.collect();
        let mut other_names = finder.other_names(findings);
        if other_names.len() > MOST_OTHER_NAMES {
            // Classes are few, and single modules are numbered.
            other_names.retain(|(_, name)| !name.ends_with(|last: char| last.is_ascii_digit()));
        }
        for (row, name) in other_names.into_iter().take(MOST_OTHER_NAMES) {
            details[row].other_names.push(name.to_owned());
        }
        let pair = first_screen::pair_line(summary, first_screen::steps_shown(summary));
        Self {
            name,
            facts: facts(summary),
            verdict: verdict(summary),
            warnings: trust::diagnostics(summary, comms)
                .iter()
                .filter(|found| found.severity == Severity::Warning)
                .count(),
            fixes: findings
                .iter()
                .map(|finding| fix(finding, summary, &finder))
                .collect(),
            after_fixes: pair
                .into_iter()
                .chain(views::serving::batch_line(summary))
                .collect(),
            sections: all,
            details,
            timeline: lanes.as_ref().and_then(|lanes| {
                serde_json::to_string(&Zoomable::new(lanes, findings, &finder)).ok()
            }),
            timeline_headline: lanes.as_ref().map(|lanes| lanes.headline()),
            unshown,
            summary,
        }
    }

    pub fn figures(&self) -> impl Iterator<Item = &Figure> {
        self.sections
            .iter()
            .flat_map(|section| &section.parts)
            .flat_map(|part| &part.figures)
            .chain(&self.unshown)
    }

    pub fn to_markdown(&self) -> String {
        let findings = first_findings(self.summary);
        let steps = first_screen::steps_shown(self.summary);
        let mut document = Document::default()
            .lines(self.facts.clone())
            .lines(self.verdict.clone());
        if !findings.is_empty() {
            document = document
                .heading("What to fix first")
                .table(
                    first_screen::findings_table(findings, self.summary.span_us(), steps, 80)
                        .compact(),
                )
                .lines(
                    first_screen::advice(findings)
                        .into_iter()
                        .chain(self.after_fixes.clone()),
                );
        }
        for section in &self.sections {
            document = document.heading(section.title);
            for part in &section.parts {
                document.0.extend(part.figures.iter().map(picture));
                document = part
                    .document
                    .0
                    .iter()
                    .cloned()
                    .fold(document, with_shortened);
            }
        }
        format!("# {}\n\n{}", markdown(self.name), document.to_markdown())
    }
}

fn picture(figure: &Figure) -> Block {
    let ending = if figure.name == "roofline" {
        "png"
    } else {
        "svg"
    };
    Block::Picture(
        format!("{}.{ending}", figure.name),
        figure.chart.title.clone(),
    )
}

fn with_shortened(document: Document, block: Block) -> Document {
    let Block::Table(mut table) = block else {
        return document.then(Document(vec![block]));
    };
    let all = table.rows.len();
    let depth = depth_within(table.rows.iter().map(|row| row[0].indent), MARKDOWN_ROWS);
    table.rows.retain(|row| row[0].indent < depth);
    table.rows.truncate(MARKDOWN_ROWS);
    let more = (table.rows.len() < all).then(|| {
        format!(
            "{} of {all} rows; report.html has the rest.",
            table.rows.len()
        )
    });
    document.table(table).lines(more)
}
