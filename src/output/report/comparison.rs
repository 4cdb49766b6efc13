//! The page of a `diff`.

use super::section::{Figure, Section};
use super::{page, trust};
use crate::analysis::diff::Diff;
use crate::api::{Analysis, short_name};
use crate::diagnostic::Severity;
use crate::error::Result;
use crate::output::chart::{
    LINKED_ROWS, Series, {self},
};
use crate::output::document::Document;
use crate::output::views::diff as view;
use serde::Serialize;

#[derive(Serialize)]
struct Page {
    name: String,
    facts: [String; 2],
    verdict: Vec<String>,
    warnings: usize,
    sections: Vec<Section>,
}

/// Both runs on one roofline, if each has rates.
fn overlay(base: &Analysis, new: &Analysis) -> Option<Figure> {
    let runs =
        [("base", base), ("new", new)].map(|(name, run)| (name, run.summary(), run.by_shape()));
    let series = runs.each_ref().map(|(name, summary, rows)| Series {
        name,
        summary,
        rows,
    });
    let have_rates = series.iter().all(Series::has_rates);
    have_rates.then(|| {
        Figure::new("roofline", |style| {
            chart::roofline(&series, &style.for_roofline())
        })
    })
}

/// `traces` are the sides that are no saved summaries.
pub(crate) fn diff_page(diff: &Diff, traces: &[&Analysis]) -> Result<String> {
    let steps = Figure::if_drawn("steps", |style| {
        chart::steps_of_diff(diff, &style.for_rows(2))
    });
    let bars = 2 * diff.rows.len().min(8);
    let operators = (bars > 0).then(|| {
        Figure::new("operators", |style| {
            chart::operators_of_diff(diff, &style.for_rows(bars))
        })
    });
    let more = (diff.rows.len() > LINKED_ROWS).then(|| {
        format!(
            "The {LINKED_ROWS} largest changes of {} rows.",
            diff.rows.len()
        )
    });
    let headline = Document::default()
        .table(view::headline_table(diff))
        .table(view::structure_table(&diff.structure));
    let roofline = if let [base, new] = traces {
        overlay(base, new)
    } else {
        None
    };
    let mut sections = vec![
        Section::new("steps", "The step")
            .showing(steps, headline.lines(view::notes_on_noise(diff))),
        Section::new("changes", "Operators").showing(
            operators,
            Document::default()
                .table(view::operator_table(diff, LINKED_ROWS))
                .lines(more),
        ),
        Section::new("overlay", "Roofline").showing(roofline, Document::default()),
        Section::new("trust", "How far to trust it").showing(
            None,
            Document::default().table(trust::diagnostics_table(&diff.diagnostics)),
        ),
    ];
    sections.retain(|section| !section.parts.is_empty());
    let rules = diff.rules.iter().map(|rule| {
        format!(
            "{} {}.",
            rule.rule,
            if rule.tripped { "fails" } else { "holds" }
        )
    });
    let content = Page {
        name: format!(
            "{} → {}",
            short_name(&diff.base.path),
            short_name(&diff.new.path)
        ),
        facts: view::sides(diff),
        verdict: view::verdict(diff)
            .into_iter()
            .chain(rules.map(|rule| format!("The rule {rule}")))
            .collect(),
        warnings: diff
            .diagnostics
            .iter()
            .filter(|found| found.severity == Severity::Warning)
            .count(),
        sections,
    };
    page::render("report.html", &content)
}
