//! The entries of the page's list of fixes.

use crate::analysis::{Finding, RowFinder, Summary};
use crate::output::views::findings::{calls_in_a_step, likely_outcome};
use crate::output::views::headlines::{steps_fill_run, steps_shown};
use crate::units::{duration, ratio, shortened};
use serde::Serialize;
use std::collections::BTreeSet;

/// One finding as the page shows it. Its times are those of one step, if the steps are alike.
#[derive(Serialize)]
pub(super) struct Fix {
    place: String,
    advice: String,
    evidence: String,
    /// What the times describe: a `step` or the `run`.
    period: &'static str,
    before_and_after: String,
    /// The time that is likely to remain, in percent, for the bar under the times.
    remaining_percent: f64,
    /// The rows of the operator table that the fix is about.
    rows: BTreeSet<usize>,
}

impl Fix {
    pub fn new(finding: &Finding, summary: &Summary, finder: &RowFinder) -> Self {
        let span_us = summary.span_before_fixes_us();
        let steps = steps_shown(summary);
        let is_single_step = summary.step_numbers.len() == 1 && steps_fill_run(summary);
        let describes_step = steps > 1 || is_single_step;
        let saved_share = ratio(finding.likely_saves_us, span_us).unwrap_or(0.0);
        let remaining_share = 1.0 - saved_share.min(1.0);
        Self {
            place: shortened(&finding.place, 140),
            advice: finding.advice.clone(),
            evidence: evidence(finding, steps),
            period: if describes_step { "step" } else { "run" },
            before_and_after: likely_outcome(finding, span_us, steps),
            remaining_percent: (1000.0 * remaining_share).round() / 10.0,
            rows: finder.rows_of(finding),
        }
    }
}

/// Such as `12 × · now 4.10 ms · floor 1.00 ms · saves at most 3.10 ms`, and the finding's note.
fn evidence(finding: &Finding, steps: usize) -> String {
    let mut parts = vec![format!("{} ×", calls_in_a_step(finding.calls, steps).text)];
    let times = [
        ("now", finding.now_us),
        ("floor", finding.floor_us),
        ("saves at most", finding.saves_us),
    ];
    for (name, time_us) in times {
        if time_us > 0.0 {
            parts.push(format!("{name} {}", duration(time_us / steps as f64)));
        }
    }
    parts.push(finding.note.clone());
    parts.join(" · ")
}
