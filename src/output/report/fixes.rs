//! The list of fixes, and what each one leads to.

use crate::analysis::{Finding, RowFinder, Summary};
use crate::output::views::summary::{calls_in_a_step, likely, steps_fill_run, steps_shown};
use crate::units::{duration, ratio, shortened};
use serde::Serialize;
use std::collections::BTreeSet;

/// Its times are those of a step, where steps are alike.
#[derive(Serialize)]
pub(super) struct Fix {
    place: String,
    advice: String,
    evidence: String,
    /// `step` or `run`.
    of: &'static str,
    before_and_after: String,
    /// In percent of the time before.
    after: f64,
    /// Places in the operator table.
    rows: BTreeSet<usize>,
}

pub(super) fn fix(finding: &Finding, summary: &Summary, finder: &RowFinder) -> Fix {
    let span_us = summary.span_us();
    let steps = steps_shown(summary);
    let time = |name: &str, time_us: f64| {
        (time_us > 0.0).then(|| format!("{name} {}", duration(time_us / steps as f64)))
    };
    let facts = [
        Some(format!("{} ×", calls_in_a_step(finding.calls, steps).text)),
        time("now", finding.now_us),
        time("floor", finding.floor_us),
        time("saves at most", finding.saves_us),
        Some(finding.note.clone()),
    ];
    let is_of_step = steps > 1 || (summary.step_numbers.len() == 1 && steps_fill_run(summary));
    Fix {
        place: shortened(&finding.place, 140),
        advice: finding.advice.clone(),
        evidence: crate::units::joined(facts.into_iter().flatten(), " · "),
        of: if is_of_step { "step" } else { "run" },
        before_and_after: likely(finding, span_us, steps),
        after: (1000.0
            * (1.0
                - ratio(finding.likely_saves_us, span_us)
                    .unwrap_or(0.0)
                    .min(1.0)))
        .round()
            / 10.0,
        rows: finder.rows_of(finding),
    }
}
