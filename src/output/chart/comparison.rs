//! Before and after: the steps and operators of several runs, side by side.

use super::bars::{Bar, LEAST_BARS, STEP_PARTS, draw, step_parts};
use super::canvas::Canvas;
use super::theme::Colour;
use super::{Chart, Series, Style};
use crate::analysis::StepRow;
use crate::analysis::diff::metrics::{Change, Metrics};
use crate::analysis::diff::{Diff, DiffRow};
use crate::output::views::op_labels::row_title;
use crate::units::{counted, duration, joined, ratio};
use indexmap::IndexMap;
use rustc_hash::FxHashSet;

const DIFF_NAMES: [&str; 2] = ["base", "new"];

/// `8.00 ms, -20%`
fn with_change(time_us: f64, first_us: Option<f64>) -> String {
    let change = first_us.and_then(|first| ratio(time_us - first, first));
    duration(time_us) + &change.map_or(String::new(), |change| format!(", {:+.1}%", change * 100.0))
}

fn mean_parts(steps: &[&StepRow]) -> [f64; 4] {
    std::array::from_fn(|part| {
        steps
            .iter()
            .map(|row| step_parts(row.timeline)[part])
            .sum::<f64>()
            / steps.len() as f64
    })
}

fn step_bars(runs: impl IntoIterator<Item = (String, [f64; 4])>) -> impl Iterator<Item = Bar<4>> {
    let mut first = None;
    runs.into_iter().map(move |(name, parts)| {
        let note = with_change(parts.iter().sum(), first);
        first.get_or_insert(parts.iter().sum());
        Bar {
            name,
            parts,
            note,
            colour: None,
        }
    })
}

fn arrows<'a>(names: impl IntoIterator<Item = &'a str>) -> String {
    joined(names, " → ")
}

/// Each run's mean step; an engine's kinds of iteration stay apart.
pub(super) fn steps_of_runs(runs: &[(&Series, &[StepRow])], style: &Style) -> Chart {
    let mut kinds: IndexMap<&str, Vec<Vec<&StepRow>>> = IndexMap::new();
    for (run, (_, steps)) in runs.iter().enumerate() {
        for row in *steps {
            let kind = row.requests.map_or("step", |_| &row.kind);
            kinds
                .entry(kind)
                .or_insert_with(|| vec![Vec::new(); runs.len()])[run]
                .push(row);
        }
    }
    let of_kind = |(kind, steps): (&&str, &Vec<Vec<&StepRow>>)| {
        let present = runs
            .iter()
            .zip(steps)
            .filter(|(_, steps)| !steps.is_empty());
        let means = present.map(|((series, _), steps)| {
            // A job has a row for each rank.
            let count = steps
                .iter()
                .map(|row| row.step)
                .collect::<FxHashSet<_>>()
                .len();
            (
                format!("{}, {}", series.name, counted(count, kind)),
                mean_parts(steps),
            )
        });
        step_bars(means).collect::<Vec<_>>()
    };
    let canvas = Canvas::new(
        style,
        "The mean step",
        &arrows(runs.iter().map(|(series, _)| series.name)),
    );
    draw(
        canvas,
        STEP_PARTS,
        &kinds.iter().flat_map(of_kind).collect::<Vec<_>>(),
        "Changes are from the first run.",
    )
}

/// `None` where a side does not say how its step divides.
pub(crate) fn steps_of_diff(diff: &Diff, style: &Style) -> Option<Chart> {
    let parts = |run: &Metrics| match run.each_step.is_empty() {
        true => Some([
            run.busy_us? - run.exposed_comm_us?,
            run.exposed_comm_us?,
            0.0,
            run.idle_us?,
        ]),
        false => Some(mean_parts(&Vec::from_iter(&run.each_step))),
    };
    let bars = step_bars(
        DIFF_NAMES
            .map(str::to_owned)
            .into_iter()
            .zip([parts(&diff.base)?, parts(&diff.new)?]),
    );
    let is_saved = diff.base.each_step.is_empty() || diff.new.each_step.is_empty();
    let caption = if is_saved {
        "For a saved summary, copies count as compute."
    } else {
        "Like steps are compared."
    };
    let canvas = Canvas::new(
        style,
        "The mean step",
        &arrows([&*diff.base.path, &diff.new.path]),
    );
    Some(draw(canvas, STEP_PARTS, &bars.collect::<Vec<_>>(), caption))
}

/// Each operator has a time for each run in which it ran. Those that changed most are shown.
fn operators(
    names: &[&str],
    mut rows: Vec<(String, Vec<Option<f64>>)>,
    subtitle: &str,
    style: &Style,
) -> Chart {
    let spread = |times: &[Option<f64>]| {
        let times = || times.iter().map(|time| time.unwrap_or(0.0));
        (
            times().fold(0.0, f64::max) - times().fold(f64::MAX, f64::min),
            times().sum::<f64>(),
        )
    };
    rows.sort_by(|a, b| {
        spread(&b.1)
            .partial_cmp(&spread(&a.1))
            .unwrap_or(std::cmp::Ordering::Equal)
    });
    rows.truncate(style.labels.max(2 * LEAST_BARS / 3));
    let bars = rows.iter().flat_map(|(label, times)| {
        times.iter().enumerate().map(move |(run, &time)| Bar {
            name: if run == 0 {
                label.clone()
            } else {
                String::new()
            },
            parts: [time.unwrap_or(0.0)],
            note: time.map_or("none".to_owned(), |time| {
                with_change(time, times[0].filter(|_| run > 0))
            }),
            colour: Some(Colour::of_series(run)),
        })
    });
    let mut canvas = Canvas::new(style, "The operators that changed most", subtitle);
    canvas.legend(&Vec::from_iter(
        names
            .iter()
            .enumerate()
            .map(|(run, name)| ((*name).to_owned(), Colour::of_series(run))),
    ));
    draw(
        canvas,
        [("", Colour::of_series(0))],
        &bars.collect::<Vec<_>>(),
        "Time in a step. Changes are from the first run.",
    )
}

pub(super) fn operators_of_runs(all: &[Series], style: &Style) -> Chart {
    let mut rows: IndexMap<String, Vec<Option<f64>>> = IndexMap::new();
    for (run, series) in all.iter().enumerate() {
        for row in series.rows.iter().filter(|row| row.stands_for == 1) {
            let times = rows
                .entry(row_title(row))
                .or_insert_with(|| vec![None; all.len()]);
            *times[run].get_or_insert(0.0) += row.time_us / series.steps();
        }
    }
    let names: Vec<&str> = all.iter().map(|series| series.name).collect();
    operators(
        &names,
        rows.into_iter().collect(),
        &arrows(names.iter().copied()),
        style,
    )
}

pub(crate) fn operators_of_diff(diff: &Diff, style: &Style) -> Chart {
    let label = |row: &DiffRow| {
        row.label.clone()
            + if row.change == Change::Noise {
                " (noise)"
            } else {
                ""
            }
    };
    let rows = diff
        .rows
        .iter()
        .map(|row| (label(row), vec![row.base_us, row.new_us]))
        .collect();
    operators(
        &DIFF_NAMES,
        rows,
        &arrows([&*diff.base.path, &diff.new.path]),
        style,
    )
}
