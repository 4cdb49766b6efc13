//! Bar charts that set the steps or the operators of several runs side by side.
//!
//! The `_of_runs` functions take any number of traces, and `operators_of_diff` takes the result of
//! `diff`. Changes are always from the first run.

use super::bars::{Bar, draw_bars};
use super::breakdowns::{MIN_BARS, STEP_PARTS, step_parts};
use super::canvas::Canvas;
use super::theme::Colour;
use super::{Chart, Series, Style};
use crate::analysis::StepRow;
use crate::analysis::diff::Diff;
use crate::analysis::diff::metrics::Change;
use crate::output::views::diff::row_label;
use crate::output::views::op_labels::row_title;
use crate::units::{counted, duration, ratio};
use indexmap::IndexMap;
use rustc_hash::FxHashSet;
use std::cmp::Ordering;

/// Each operator has a bar for every run, so fewer operators are shown than for a single run.
const MIN_SHOWN_OPERATORS: usize = 2 * MIN_BARS / 3;

/// One run's mean step.
struct StepBar {
    name: String,
    /// The times of [`STEP_PARTS`].
    parts_us: [f64; 4],
}

/// One operator in all runs.
struct OperatorTimes {
    label: String,
    /// The time per step in each run, or `None` for a run that does not call the operator.
    times_us: Vec<Option<f64>>,
}

impl OperatorTimes {
    /// The gap between the longest and the shortest time, and then the total to break ties.
    fn importance(&self) -> (f64, f64) {
        let times = self.times_us.iter().map(|time| time.unwrap_or(0.0));
        let longest = times.clone().fold(0.0, f64::max);
        let shortest = times.clone().fold(f64::MAX, f64::min);
        (longest - shortest, times.sum())
    }
}

/// Charts each run's mean step. A serving engine gets a group of bars for each kind of iteration.
pub(super) fn steps_of_runs(runs: &[(&Series, &[StepRow])], style: &Style) -> Chart {
    // For each kind of step, there is one list of steps for each run.
    let mut by_kind: IndexMap<&str, Vec<Vec<&StepRow>>> = IndexMap::new();
    for (run, (series, steps)) in runs.iter().enumerate() {
        let first_warm_step = series
            .summary
            .warm_steps
            .as_ref()
            .map(|warm| warm.first_step);
        for step in steps.iter().filter(|step| step.step >= first_warm_step) {
            let kind = step.engine_kind().unwrap_or("step");
            let by_run = by_kind
                .entry(kind)
                .or_insert_with(|| vec![Vec::new(); runs.len()]);
            by_run[run].push(step);
        }
    }

    let mut bars = Vec::new();
    for (kind, by_run) in by_kind {
        let mut means = Vec::new();
        for ((series, _), steps) in runs.iter().zip(by_run) {
            if steps.is_empty() {
                continue;
            }
            // A job has a row for each rank in each step, so rows would overcount the steps.
            let numbers: FxHashSet<_> = steps.iter().map(|step| step.step).collect();
            means.push(StepBar {
                name: format!("{}, {}", series.name, counted(numbers.len(), kind)),
                parts_us: mean_parts(&steps),
            });
        }
        bars.extend(step_bars(means));
    }

    let names: Vec<&str> = runs.iter().map(|(series, _)| series.name).collect();
    let canvas = Canvas::new(style, "The mean warm step", &names.join(" → "));
    draw_bars(canvas, STEP_PARTS, &bars, "Changes are from the first run.")
}

fn mean_parts(steps: &[&StepRow]) -> [f64; 4] {
    std::array::from_fn(|part| {
        let total_us: f64 = steps
            .iter()
            .map(|step| step_parts(step.timeline)[part])
            .sum();
        total_us / steps.len() as f64
    })
}

/// One bar for each run. The notes of the later bars give their change from the first.
fn step_bars(means: Vec<StepBar>) -> Vec<Bar<4>> {
    let mut bars = Vec::new();
    let mut first_us = None;
    for StepBar { name, parts_us } in means {
        let total_us: f64 = parts_us.iter().sum();
        let note = time_with_change(total_us, first_us);
        bars.push(Bar {
            start_us: 0.0,
            name,
            parts_us,
            note,
            colour: None,
        });
        if first_us.is_none() {
            first_us = Some(total_us);
        }
    }
    bars
}

/// Charts the operators whose time per step differs most between the runs.
pub(super) fn operators_of_runs(runs: &[Series], style: &Style) -> Chart {
    let mut by_label: IndexMap<String, Vec<Option<f64>>> = IndexMap::new();
    for (run, series) in runs.iter().enumerate() {
        // A row that merges several small rows has no counterpart in another run.
        for row in series.rows.iter().filter(|row| row.stands_for == 1) {
            let times_us = by_label
                .entry(row_title(row))
                .or_insert_with(|| vec![None; runs.len()]);
            *times_us[run].get_or_insert(0.0) += row.time_us / series.step_count();
        }
    }
    let operators = by_label
        .into_iter()
        .map(|(label, times_us)| OperatorTimes { label, times_us })
        .collect();
    let names: Vec<&str> = runs.iter().map(|series| series.name).collect();
    most_changed("The operators that changed most", &names, operators, style)
}

/// Charts the time per step of each kind of work, in each run.
pub(super) fn families_of_runs(runs: &[Series], style: &Style) -> Chart {
    let mut by_kind: IndexMap<&str, Vec<Option<f64>>> = IndexMap::new();
    for (run, series) in runs.iter().enumerate() {
        for share in &series.summary.verdict.work {
            let times_us = by_kind
                .entry(share.words)
                .or_insert_with(|| vec![None; runs.len()]);
            *times_us[run].get_or_insert(0.0) += share.time_us / series.step_count();
        }
    }
    let mut kinds = Vec::new();
    for (words, times_us) in by_kind {
        kinds.push(OperatorTimes {
            label: words.to_owned(),
            times_us,
        });
    }
    let names: Vec<&str> = runs.iter().map(|series| series.name).collect();
    most_changed("The kinds of work that changed most", &names, kinds, style)
}

/// Charts the operators whose time per step changed most from the base run to the new run.
pub(crate) fn operators_of_diff(diff: &Diff, style: &Style) -> Chart {
    let mut operators = Vec::new();
    let has_real_change = diff.rows.iter().any(|row| row.change != Change::Noise);
    for row in &diff.rows {
        if has_real_change && row.change == Change::Noise {
            continue;
        }
        let mut label = row_label(row);
        if row.change == Change::Noise {
            label += " (noise)";
        }
        let times_us = vec![row.base_us, row.new_us];
        operators.push(OperatorTimes { label, times_us });
    }
    most_changed(
        "The largest changes",
        &[&diff.base.name, &diff.new.name],
        operators,
        style,
    )
}

fn most_changed(
    title: &str,
    run_names: &[&str],
    mut operators: Vec<OperatorTimes>,
    style: &Style,
) -> Chart {
    operators.sort_by(|a, b| {
        b.importance()
            .partial_cmp(&a.importance())
            .unwrap_or(Ordering::Equal)
    });
    operators.truncate(style.labels.max(MIN_SHOWN_OPERATORS));
    let bars: Vec<_> = operators.iter().flat_map(operator_bars).collect();

    let mut legend = Vec::new();
    for (run, &name) in run_names.iter().enumerate() {
        legend.push((name.to_owned(), Colour::of_series(run)));
    }
    let mut canvas = Canvas::new(style, title, &run_names.join(" → "));
    canvas.legend(&legend);
    let caption = "Times are per step. Changes are from the first run.";
    draw_bars(canvas, [("", Colour::of_series(0))], &bars, caption)
}

/// One bar for each run. The first bar has the operator's name, and the others have the change.
fn operator_bars(operator: &OperatorTimes) -> Vec<Bar<1>> {
    let mut bars = Vec::new();
    for (run, &time_us) in operator.times_us.iter().enumerate() {
        let note = match time_us {
            None => "none".to_owned(),
            Some(time_us) if run == 0 => duration(time_us),
            Some(time_us) => time_with_change(time_us, operator.times_us[0]),
        };
        bars.push(Bar {
            start_us: 0.0,
            name: if run == 0 {
                operator.label.clone()
            } else {
                String::new()
            },
            parts_us: [time_us.unwrap_or(0.0)],
            note,
            colour: Some(Colour::of_series(run)),
        });
    }
    bars
}

/// A note such as `8.00 ms, -20.0%`. The change is left out if the first run has no time.
fn time_with_change(time_us: f64, first_us: Option<f64>) -> String {
    let mut note = duration(time_us);
    if let Some(first_us) = first_us
        && let Some(change) = ratio(time_us - first_us, first_us)
    {
        note += &format!(", {:+.1}%", change * 100.0);
    }
    note
}
