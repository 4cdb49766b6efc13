//! The findings as the first screen and a report show them: a table, and the advice under it.
//!
//! Where a function takes `steps`, it divides counts and times by that number, so that they
//! describe one step. [`steps_shown`](super::headlines::steps_shown) chooses the number.

use super::before_and_after;
use crate::analysis::{Finding, FindingKind, Summary};
use crate::output::document::{Cell, Table, TableBuilder};
use crate::units::{joined, shortened};
use indexmap::IndexMap;

/// A likely saving below this share of the span is shown as "no gain".
const MIN_VISIBLE_SAVING_SHARE: f64 = 0.005;
/// The first screen has room for this many findings.
const MAX_SHOWN: usize = 5;
/// This many findings are shown even if they gain nothing, because they still say what is slow.
const MIN_SHOWN: usize = 3;
/// The characters that the first screen gives to the place of a finding.
pub(super) const PLACE_WIDTH: usize = 66;

/// The findings that the first screen and a report list. The finding about a small batch shortens
/// no step, so it gets a line of its own instead.
pub(crate) fn first_findings(summary: &Summary) -> &[Finding] {
    let findings = &summary.findings;
    let listable = findings
        .iter()
        .take(MAX_SHOWN)
        .filter(|finding| finding.kind != FindingKind::SmallBatch)
        .count();
    let with_gain = findings
        .iter()
        .filter(|finding| has_visible_gain(finding, summary.span_before_fixes_us()))
        .count();
    &findings[..listable.min(with_gain.max(MIN_SHOWN))]
}

fn has_visible_gain(finding: &Finding, span_us: f64) -> bool {
    finding.likely_saves_us > MIN_VISIBLE_SAVING_SHARE * span_us
}

/// The mean number of calls in a step, with a decimal if the steps differ.
pub(crate) fn calls_in_a_step(calls: u64, steps: usize) -> Cell {
    if calls.is_multiple_of(steps as u64) {
        Cell::count(calls / steps as u64)
    } else {
        Cell::number(calls as f64 / steps as f64, |calls| format!("{calls:.1}"))
    }
}

/// The time before the fix, and the time that is likely after it.
pub(crate) fn likely_outcome(finding: &Finding, span_us: f64, steps: usize) -> String {
    if !has_visible_gain(finding, span_us) {
        return "no gain".to_owned();
    }
    let after_us = span_us - finding.likely_saves_us;
    before_and_after(span_us / steps as f64, after_us / steps as f64)
}

/// One row for each finding. Its place is shortened to `place_width` characters.
pub(crate) fn table(findings: &[Finding], span_us: f64, steps: usize, place_width: usize) -> Table {
    let outcome_title = if steps == 1 {
        "likely run"
    } else {
        "likely step"
    };
    let mut table = TableBuilder::new(findings);
    table.number("#", |finding| Cell::id(Some(finding.number)));
    table.text("where", |finding| shortened(&finding.place, place_width));
    table.number("calls", |finding| calls_in_a_step(finding.calls, steps));
    table.number("now", |finding| time_in_a_step(finding.now_us, steps));
    table.number("saves at most", |finding| {
        time_in_a_step(finding.saves_us, steps)
    });
    table.number(outcome_title, |finding| {
        Cell::text(likely_outcome(finding, span_us, steps))
    });
    table.text("", |finding| finding.note.as_str());
    table.build().compact()
}

/// A time of zero means that the finding has no such figure, so it is shown as unknown.
fn time_in_a_step(time_us: f64, steps: usize) -> Cell {
    let time_us = time_us / steps as f64;
    if time_us > 0.0 {
        Cell::time(time_us)
    } else {
        Cell::time(None)
    }
}

/// The advice, after the numbers of its findings. Findings with the same advice share one line.
pub(crate) fn advice_lines(findings: &[Finding]) -> Vec<String> {
    let mut numbers_by_advice: IndexMap<&str, Vec<usize>> = IndexMap::new();
    for finding in findings {
        let numbers = numbers_by_advice.entry(&finding.advice).or_default();
        numbers.push(finding.number);
    }
    numbers_by_advice
        .iter()
        .map(|(advice, numbers)| format!("{}: {advice}", joined(numbers, ", ")))
        .collect()
}

/// The lines after the advice, about findings that the table cannot do justice to.
pub(crate) fn closing_lines(summary: &Summary, steps: usize) -> Vec<String> {
    let lines = [
        hidden_finding_line(summary, steps),
        small_batch_line(summary),
    ];
    lines.into_iter().flatten().collect()
}

/// One bottleneck can hide another, whose fix then pays only after the first has been fixed.
fn hidden_finding_line(summary: &Summary, steps: usize) -> Option<String> {
    let findings = &summary.findings;
    let hidden = findings
        .iter()
        .find(|finding| finding.pays_with.is_some())?;
    let hiding_place = hidden.pays_with.as_ref()?;
    let hiding = findings
        .iter()
        .find(|finding| &finding.place == hiding_place)?;

    let span_us = summary.span_before_fixes_us();
    let after_both_us = (span_us - hidden.together_saves_us?).max(0.0);
    let together = before_and_after(span_us / steps as f64, after_both_us / steps as f64);
    Some(format!(
        "After {}, \"{}\" pays more; together: {together}.",
        hiding.number,
        shortened(&hidden.place, PLACE_WIDTH)
    ))
}

/// A larger batch gives more tokens but shortens no step, so it never ranks among the first.
fn small_batch_line(summary: &Summary) -> Option<String> {
    let finding = summary
        .findings
        .iter()
        .find(|finding| finding.kind == FindingKind::SmallBatch)?;
    Some(format!(
        "Also, {}; {}. {}",
        finding.place, finding.note, finding.advice
    ))
}
