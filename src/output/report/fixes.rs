//! The entries of the page's list of fixes.

use crate::analysis::{Finding, RowFinder, Summary};
use crate::output::views::Per;
use crate::output::views::headlines::steps_shown;
use crate::output::views::plan::{Outcome, Row, describes_step};
use crate::units::ratio;
use serde::Serialize;
use std::collections::BTreeSet;

const PLACE_WIDTH: usize = 140;

/// One change as the page shows it. Its times are those of one step, if the steps are alike.
#[derive(Serialize)]
pub(super) struct Fix {
    /// The number that `explain` takes.
    number: usize,
    /// The change or, without one, what is slow.
    title: String,
    advice: String,
    evidence: String,
    /// What the outcome is, such as `likely step`.
    caption: &'static str,
    outcome: String,
    /// The share of the recorded time that is likely to remain, in percent, for the bar under the
    /// times. It is `None` without a prediction.
    remaining_percent: Option<f64>,
    /// The rows of the operator table that the fix is about.
    rows: BTreeSet<usize>,
}

impl Fix {
    /// `merged` is what [`as_one_finding`] gives for the row.
    pub fn new(row: &Row, merged: &Finding, summary: &Summary, finder: &RowFinder) -> Self {
        let per = Per::of(summary);
        let steps = steps_shown(summary) as f64;
        let lead = row.lead();
        let place = row.place(PLACE_WIDTH);

        let mut caption = "not predicted";
        let mut remaining_percent = None;
        if let Outcome::Planned { after_us, .. } = row.outcome {
            caption = if describes_step(summary) {
                "likely step"
            } else {
                "likely run"
            };
            let share = ratio(after_us * steps, summary.span_before_plan_us).unwrap_or(1.0);
            remaining_percent = Some((1000.0 * share).round() / 10.0);
        }
        Self {
            number: lead.number,
            title: lead.change.clone().unwrap_or_else(|| place.clone()),
            advice: lead.advice.clone(),
            evidence: format!(
                "{place} · takes {} {} · {}",
                per.duration(row.now_us()),
                per.in_words(),
                lead.note
            ),
            caption,
            outcome: row.outcome.in_words(),
            remaining_percent,
            rows: finder.rows_of(merged),
        }
    }
}

/// The row's first finding with the calls of all its findings, which the page selects together.
pub(super) fn as_one_finding(row: &Row) -> Finding {
    let mut merged = row.lead().clone();
    for other in &row.findings[1..] {
        merged.remedy.calls.extend(&other.remedy.calls);
    }
    merged
}
