//! A comparison as a comment on a pull request: complete, and under 40 lines of Markdown.

use super::diff::{headline, headline_table, operator_table, sides};
use crate::analysis::diff::Diff;
use crate::diagnostic::Severity;
use crate::output::document::{Document, TableBuilder};
use crate::units::{counted, shortened};

// With these limits the longest comment has 39 lines, counting the line of a selection.
const MAX_RULES: usize = 6;
const MAX_CHANGES: usize = 5;
const MAX_WARNINGS: usize = 3;
const MAX_WARNING_LENGTH: usize = 400;

/// `top` is the greatest number of changes that the user wants to see.
pub(crate) fn comment(diff: &Diff, top: Option<usize>) -> Document {
    let mut opening = headline(diff);
    let mut verdict = if opening.is_empty() {
        "The time of a step is unknown.".to_owned()
    } else {
        opening.remove(0)
    };
    let failed_rules = diff.rules.iter().filter(|rule| rule.tripped).count();
    if failed_rules > 0 {
        verdict = format!("❌ {} failed. {verdict}", counted(failed_rules, "rule"));
    }
    opening.push(sides(diff).join("; ").replace("New:  ", "New: "));
    Document::default()
        .heading(verdict)
        .lines(opening)
        .followed_by(rules(diff))
        .table(headline_table(diff))
        .table(operator_table(diff, top.unwrap_or(MAX_CHANGES)))
        .lines(warnings(diff))
}

/// Each rule with its outcome. Many rules share two rows, one for each outcome.
fn rules(diff: &Diff) -> Document {
    let outcome = |tripped| if tripped { "❌ fail" } else { "✅ pass" };
    let mut rows = Vec::new();
    if diff.rules.len() <= MAX_RULES {
        for rule in &diff.rules {
            rows.push((
                format!("{} ({})", rule.rule, rule.evidence()),
                outcome(rule.tripped),
            ));
        }
    } else {
        for tripped in [true, false] {
            let rules = diff.rules.iter().filter(|rule| rule.tripped == tripped);
            let texts: Vec<&str> = rules.map(|rule| rule.rule.as_str()).collect();
            if !texts.is_empty() {
                rows.push((texts.join(", "), outcome(tripped)));
            }
        }
    }
    let mut table = TableBuilder::new(&rows);
    table.text("outcome", |(_, outcome)| *outcome);
    table.text("fails if", |(rule, _)| rule.as_str());
    Document::default().table(table.build())
}

fn warnings(diff: &Diff) -> Vec<String> {
    // The warnings about the comparison itself come last in the list, and matter most.
    let warnings = diff
        .diagnostics
        .iter()
        .rev()
        .filter(|found| found.severity == Severity::Warning);
    let mut lines: Vec<String> = warnings
        .map(|found| {
            format!(
                "Warning: {}.",
                shortened(&found.message, MAX_WARNING_LENGTH)
            )
        })
        .collect();
    if lines.len() > MAX_WARNINGS {
        let left_out = lines.split_off(MAX_WARNINGS).len();
        lines[MAX_WARNINGS - 1] += &format!(
            " The command printed {}.",
            counted(left_out, "more warning")
        );
    }
    lines
}
