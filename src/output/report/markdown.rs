//! A report as Markdown. The part before the details is short enough to paste into a pull request.

use super::content::Report;
use super::section::{Figure, levels_that_fit};
use crate::analysis::Summary;
use crate::output::document::{Block, Document, Table};
use crate::output::text::markdown;
use crate::output::views::plan;

/// Markdown can neither fold nor search a table, so the rest is left to the page.
const MAX_ROWS: usize = 25;
const MAX_OPENING_WARNINGS: usize = 3;
const PLACE_WIDTH: usize = 100;

pub(super) fn of_report(report: &Report, summary: &Summary) -> String {
    let mut document = Document::default()
        .lines(&report.facts)
        .lines(&report.verdict)
        .followed_by(fixes(summary))
        .lines(warnings(report))
        .heading("Details")
        .lines(["The rest of this file needs the pictures in its folder."]);
    for section in &report.sections {
        document = document.heading(section.title);
        for part in &section.parts {
            for figure in &part.figures {
                document = document.block(picture(figure));
            }
            for block in part.document.blocks.iter().cloned() {
                document = match block {
                    Block::Table(table) => document.followed_by(shortened_table(table)),
                    other => document.block(other),
                };
            }
        }
    }
    format!("# {}\n\n{}", markdown(report.name), document.to_markdown())
}

fn warnings(report: &Report) -> Vec<String> {
    let first_warnings = report.warnings.iter().take(MAX_OPENING_WARNINGS);
    let mut lines: Vec<String> = first_warnings
        .map(|message| format!("Warning: {message}."))
        .collect();
    if report.warnings.len() > lines.len() {
        lines.push(format!(
            "There are {} warnings in all.",
            report.warnings.len()
        ));
    }
    lines
}

fn fixes(summary: &Summary) -> Document {
    let plan = plan::document(summary, PLACE_WIDTH);
    if plan.blocks.is_empty() {
        return plan;
    }
    Document::default()
        .heading("What to fix first")
        .followed_by(plan)
}

fn picture(figure: &Figure) -> Block {
    Block::Picture {
        file: format!("{}.png", figure.name),
        description: figure.chart.title.clone(),
    }
}

/// The table's first rows or, of a tree, its outermost levels.
fn shortened_table(mut table: Table) -> Document {
    let all_rows = table.rows.len();
    let levels = levels_that_fit(table.rows.iter().map(|row| row[0].indent), MAX_ROWS);
    table.rows.retain(|row| row[0].indent < levels);
    table.rows.truncate(MAX_ROWS);
    let kept_rows = table.rows.len();

    let document = Document::default().table(table);
    if kept_rows == all_rows {
        return document;
    }
    document.lines([format!(
        "{kept_rows} of {all_rows} rows; report.html has the rest."
    )])
}
