//! The page of a `diff`.

use super::section::{Figure, Section};
use super::{page, trust};
use crate::analysis::diff::Diff;
use crate::api::Analysis;
use crate::control::Control;
use crate::disk::{OutputFile, ending};
use crate::error::{Error, Result};
use crate::output::chart::{self, LINKED_ROWS, Series};
use crate::output::document::Document;
use crate::output::views;
use serde::Serialize;
use std::path::{Path, PathBuf};

/// The chart of operators has two bars for each, and room for this many.
const MAX_CHARTED_OPERATORS: usize = 8;

/// Those fields of a report that a comparison has too. Both fill the same template.
#[derive(Serialize)]
struct Page {
    name: String,
    facts: [String; 2],
    verdict: Vec<String>,
    warnings: Vec<String>,
    sections: Vec<Section>,
}

/// `traces` are those of the two sides that were opened from traces, not from saved summaries.
pub(crate) fn diff_page(diff: &Diff, traces: &[&Analysis]) -> Result<String> {
    let mut sections = vec![step_section(diff), operators_section(diff)];
    if let [base, new] = traces {
        sections.push(roofline_section(diff, base, new));
    }
    let diagnostics = Document::default().table(trust::diagnostics_table(&diff.diagnostics));
    sections.push(Section::new("trust", trust::TITLE).showing(None, diagnostics));
    sections.retain(|section| !section.parts.is_empty());

    let page = Page {
        name: format!("{} → {}", diff.base.name, diff.new.name),
        facts: views::diff::sides(diff),
        verdict: verdict(diff),
        warnings: trust::warnings(&diff.diagnostics),
        sections,
    };
    page::render("report.html", &page)
}

fn verdict(diff: &Diff) -> Vec<String> {
    let mut lines = views::diff::headline(diff);
    for rule in &diff.rules {
        let outcome = if rule.tripped { "fails" } else { "passes" };
        lines.push(format!(
            "The rule {} {outcome}: {}.",
            rule.rule,
            rule.evidence()
        ));
    }
    lines
}

fn step_section(diff: &Diff) -> Section {
    let figure = Figure::if_drawn("waterfall", |style| chart::waterfall(diff, style));
    let document = Document::default()
        .table(views::diff::headline_table(diff))
        .table(views::diff::structure_table(&diff.structure))
        .lines(views::diff::notes_on_noise(diff));
    Section::new("steps", "The step").showing(figure, document)
}

fn operators_section(diff: &Diff) -> Section {
    let section = Section::new("changes", "The largest changes");
    if diff.rows.is_empty() {
        return section;
    }
    let bars = 2 * diff.rows.len().min(MAX_CHARTED_OPERATORS);
    let figure = Figure::new("operators", |style| {
        chart::operators_of_diff(diff, &style.for_rows(bars))
    });
    let document = Document::default()
        .table(views::diff::operator_table(diff, LINKED_ROWS))
        .lines(views::diff::notes_on_rows(diff, LINKED_ROWS));
    section.showing(Some(figure), document)
}

/// Both runs on one roofline, if each has FLOPs and bytes.
fn roofline_section(diff: &Diff, base: &Analysis, new: &Analysis) -> Section {
    let section = Section::new("overlay", "Roofline");
    let base_summary = base.summary();
    let new_summary = new.summary();
    let series = [
        Series {
            name: &diff.base.name,
            summary: &base_summary,
            rows: base.by_shape(),
        },
        Series {
            name: &diff.new.name,
            summary: &new_summary,
            rows: new.by_shape(),
        },
    ];
    if !series.iter().all(Series::has_rates) {
        return section;
    }
    let figure = Figure::new("roofline", |style| {
        chart::roofline(&series, &style.for_roofline())
    });
    section.showing(Some(figure), Document::default())
}

/// Claims the file for a comparison's page, which may replace none of the `inputs`.
pub(crate) fn create_diff_page(path: &Path, inputs: &[PathBuf]) -> Result<OutputFile> {
    if ending(path) != "html" {
        return Err(Error::usage(format!(
            "{}: a page's name ends in .html; for data, use {}",
            path.display(),
            Control::Json
        )));
    }
    OutputFile::create(path, inputs)
}
