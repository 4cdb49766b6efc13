//! The plan as the first screen and a report show it: one row for each change, and the advice under
//! them.
//!
//! A change whose gain cannot be predicted is no part of the plan. It still gets a row, with its
//! bound, in the place that its size earns it.

use super::before_and_after;
use super::headlines::steps_shown;
use super::path::limit_in_words;
use crate::analysis::{Finding, FindingKind, Summary};
use crate::output::document::{Cell, Document, TableBuilder};
use crate::units::{counted, duration, percent, shortened};

/// The first screen has room for this many changes.
const MAX_ROWS: usize = 5;
/// A change outside the plan is shown if its bound is at least this share of the span.
const MIN_SHOWN_SHARE: f64 = 0.02;
/// A start of the plan that differs by more than this share from the recorded time is explained.
const MIN_EXPLAINED_SHARE: f64 = 0.02;
/// A gain of over this many times a row's time is explained.
const MIN_EXPLAINED_GAIN: f64 = 1.1;
/// Time that belongs to the recording is shown from this share of the span on.
const MIN_SHOWN_SHARE_OF_RECORDING: f64 = 0.1;
/// The characters that the first screen gives to what is slow.
pub(super) const PLACE_WIDTH: usize = 80;

/// One change, with all the findings that it resolves.
pub(crate) struct Row<'a> {
    /// The findings, of which the first is the largest. There is at least one.
    pub findings: Vec<&'a Finding>,
    pub outcome: Outcome,
}

/// What a change gains. The times are those of one step, or of the run if its steps are unlike.
#[derive(Clone, Copy)]
pub(crate) enum Outcome {
    /// The time with the earlier changes of the plan, and with this one too.
    Planned {
        before_us: f64,
        after_us: f64,
    },
    AtMost {
        saves_us: f64,
    },
    /// The time belongs to the recording.
    NotInWarmRun,
}

impl Outcome {
    pub fn in_words(self) -> String {
        match self {
            Self::Planned {
                before_us,
                after_us,
            } => before_and_after(before_us, after_us),
            Self::AtMost { saves_us } => format!("saves at most {}", duration(saves_us)),
            Self::NotInWarmRun => "only in this recording".to_owned(),
        }
    }
}

impl<'a> Row<'a> {
    /// The finding that stands for the row.
    pub fn lead(&self) -> &'a Finding {
        self.findings[0]
    }

    pub fn now_us(&self) -> f64 {
        self.findings.iter().map(|finding| finding.now_us).sum()
    }

    /// What to type, and what the row's prediction leaves out.
    pub fn advice(&self) -> String {
        let lead = self.lead();
        match self.findings.iter().find(|finding| !finding.is_predicted) {
            Some(other) if lead.is_predicted => format!(
                "{} It may gain more than is predicted, since it also speeds up {}.",
                lead.advice, other.place
            ),
            _ => lead.advice.clone(),
        }
    }

    /// What is slow and where, in at most about `width` characters.
    pub fn place(&self, width: usize) -> String {
        let lead = self.lead();
        let mut place = lead.place.clone();
        if let Some(source) = &lead.source {
            let file_and_line = source.rsplit('/').next().unwrap_or(source);
            if !place.contains(file_and_line) {
                place += &format!(" ({file_and_line})");
            }
        }
        match self.findings.len() - 1 {
            0 => shortened(&place, width),
            others => format!(
                "{}, and {}",
                shortened(&place, width),
                counted(others, "other finding")
            ),
        }
    }
}

/// The rows for a summary's findings. After a cold start, the plan's times are those of the warm
/// steps, and only findings of those steps get a row.
pub(crate) fn rows(summary: &Summary) -> Vec<Row<'_>> {
    let described = summary.described();
    let steps = steps_shown(described) as f64;
    let numbered = |number: usize| {
        summary
            .findings
            .iter()
            .find(|finding| finding.number == number)
    };

    // Each row comes with the gain by which it is placed.
    let mut rows: Vec<(f64, Row)> = Vec::new();
    let mut before_us = described.span_before_plan_us;
    let mut step_before_us = described.step_before_plan_us.unwrap_or_default();
    for entry in &described.plan {
        // A part may lie in only some of the steps that the plan describes.
        let outcome = if described.selection.is_some() {
            Outcome::Planned {
                before_us: step_before_us,
                after_us: entry.predicted_step_us,
            }
        } else {
            Outcome::Planned {
                before_us: before_us / steps,
                after_us: entry.predicted_span_us / steps,
            }
        };
        step_before_us = entry.predicted_step_us;
        let findings: Vec<&Finding> = entry
            .findings
            .iter()
            .filter_map(|&number| numbered(number))
            .collect();
        if !findings.is_empty() {
            rows.push((
                before_us - entry.predicted_span_us,
                Row { findings, outcome },
            ));
        }
        before_us = entry.predicted_span_us;
    }

    for group in groups_outside_plan(described) {
        let worth_us: f64 = group.iter().map(|finding| finding.worth_in_plan_us()).sum();
        let bound_us: f64 = group.iter().map(|finding| finding.saves_us).sum();
        let simulated_us: f64 = group.iter().map(|finding| finding.best_case_us()).sum();
        let findings: Vec<&Finding> = group
            .iter()
            .filter_map(|finding| numbered(finding.number))
            .collect();
        // One change is one row, even if only a part of its gain can be predicted.
        let change = &group[0].change;
        if change.is_some()
            && let Some((_, row)) = rows
                .iter_mut()
                .find(|(_, row)| row.lead().change == *change)
        {
            row.findings.extend(findings);
            continue;
        }
        if findings.is_empty() || simulated_us < MIN_SHOWN_SHARE * described.span_us() {
            continue;
        }
        let outcome = if group[0].is_about_recording() {
            if simulated_us < MIN_SHOWN_SHARE_OF_RECORDING * described.span_us() {
                continue;
            }
            Outcome::NotInWarmRun
        } else {
            Outcome::AtMost {
                saves_us: bound_us / steps,
            }
        };
        let position = rows.iter().position(|&(gain_us, _)| gain_us < worth_us);
        rows.insert(
            position.unwrap_or(rows.len()),
            (worth_us, Row { findings, outcome }),
        );
    }
    rows.into_iter()
        .take(MAX_ROWS)
        .map(|(_, row)| row)
        .collect()
}

/// The findings whose change cannot be predicted, or that need none, by their change.
fn groups_outside_plan(summary: &Summary) -> Vec<Vec<&Finding>> {
    let mut groups: Vec<Vec<&Finding>> = Vec::new();
    for finding in &summary.findings {
        if finding.is_predicted && !finding.is_about_recording() {
            continue;
        }
        let is_like = |other: &Finding| match &finding.change {
            Some(_) => other.change == finding.change,
            None => other.advice == finding.advice,
        };
        match groups.iter_mut().find(|group| is_like(group[0])) {
            Some(group) => group.push(finding),
            None => groups.push(vec![finding]),
        }
    }
    groups
}

/// The table of changes, with the advice and the closing lines under it.
pub(crate) fn document(summary: &Summary, place_width: usize) -> Document {
    let summary = summary.described();
    let rows = rows(summary);
    let steps = steps_shown(summary) as f64;
    let outcome_title = if summary.selection.is_some() {
        "whole step, with each change"
    } else if describes_step(summary) {
        "step, with each change"
    } else {
        "run, with each change"
    };

    let mut table = TableBuilder::new(&rows);
    table.number("fix", |row| Cell::id(Some(row.lead().number)));
    table.text("what is slow", |row| row.place(place_width));
    table.number("takes", |row| Cell::time(row.now_us() / steps));
    table.text("change", |row| row.lead().change.as_deref().unwrap_or(""));
    table.number(outcome_title, |row| Cell::text(row.outcome.in_words()));

    let mut lines: Vec<String> = rows
        .iter()
        .map(|row| format!("{}: {}", row.lead().number, row.advice()))
        .collect();
    lines.extend(closing_lines(summary));
    Document::default()
        .table(table.build().compact())
        .lines(lines)
}

/// Whether the times are those of one step.
pub(crate) fn describes_step(summary: &Summary) -> bool {
    let is_single_step =
        summary.step_numbers.len() == 1 && super::headlines::steps_fill_run(summary);
    steps_shown(summary) > 1 || is_single_step
}

/// The lines after the advice: what limits the run in the end, and what has no row.
pub(crate) fn closing_lines(summary: &Summary) -> Vec<String> {
    let summary = summary.described();
    let lines = [
        end_of_plan(summary),
        largest_work_line(summary),
        small_batch_line(summary),
    ];
    lines.into_iter().flatten().collect()
}

fn end_of_plan(summary: &Summary) -> Option<String> {
    let rows = rows(summary);
    let shown = rows
        .iter()
        .filter(|row| matches!(row.outcome, Outcome::Planned { .. }))
        .count();
    let last = summary.plan.get(shown.checked_sub(1)?)?;
    let mut line = format!(
        "After the predicted changes, the limit is {}.",
        limit_in_words(last.predicted_limit)
    );
    if summary.span_before_plan_us < (1.0 - MIN_EXPLAINED_SHARE) * summary.span_us() {
        line += " The times leave out any cold start, and the profiler's own work.";
    }
    let steps = steps_shown(summary) as f64;
    let gains_more_than_it_takes = |row: &Row| match row.outcome {
        Outcome::Planned {
            before_us,
            after_us,
        } => before_us - after_us > MIN_EXPLAINED_GAIN * row.now_us() / steps,
        _ => false,
    };
    if rows.iter().any(gains_more_than_it_takes) {
        line += " A change can gain more than its row takes, since another bottleneck hides some of that time today.";
    }
    Some(line)
}

fn of_kind(summary: &Summary, kind: FindingKind) -> Option<&Finding> {
    summary.findings.iter().find(|finding| finding.kind == kind)
}

fn largest_work_line(summary: &Summary) -> Option<String> {
    let finding = of_kind(summary, FindingKind::LargestWork)?;
    let share = percent((finding.now_us / summary.timeline.span_us).min(1.0));
    Some(format!(
        "The largest piece of work is {}: {share} of the time, {}. {}",
        finding.place, finding.note, finding.advice
    ))
}

/// A larger batch gives more tokens but shortens no step, so it has no row.
fn small_batch_line(summary: &Summary) -> Option<String> {
    let finding = of_kind(summary, FindingKind::SmallBatch)?;
    Some(format!(
        "Also, {}; {}. {}",
        finding.place, finding.note, finding.advice
    ))
}
