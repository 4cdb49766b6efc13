//! The screen of `diff`: two runs side by side, first as a whole and then by operator.

use super::before_and_after;
use super::utilisation;
use crate::analysis::diff::metrics::{Change, Metric, Metrics};
use crate::analysis::diff::{Diff, DiffGroupBy, DiffRow, StructureRow};
use crate::control::Control;
use crate::output::document::{Cell, Document, Table, TableBuilder};
use crate::units::{counted, duration, figure, grouped, joined, quantity, ratio, shortened};

/// The headline names this many parts of the difference, and the others are "the rest".
const MAX_NAMED_PARTS: usize = 4;
/// A part is named only if its change is at least this share of the largest part's.
const MIN_NAMED_PART_SHARE: f64 = 0.02;

/// `top` is the greatest number of operators to show.
pub(crate) fn document(diff: &Diff, top: usize) -> Document {
    let mut notes = notes_on_rows(diff, top);
    notes.extend(notes_on_noise(diff));
    Document::default()
        .lines(sides(diff))
        .lines(headline(diff))
        .table(headline_table(diff))
        .table(structure_table(&diff.structure))
        .table(operator_table(diff, top))
        .lines(notes)
}

/// What a reader must know of a table of the `top` largest changes.
pub(crate) fn notes_on_rows(diff: &Diff, top: usize) -> Vec<String> {
    let mut notes = Vec::new();
    if diff.rows.len() > top {
        notes.push(format!(
            "The {top} largest changes of {} rows; see {}.",
            diff.rows.len(),
            Control::Top
        ));
    }
    if diff.rows.iter().take(top).any(|row| row.inferred) {
        notes.push(
            "~ One run has only the kernel, and takes its name from the other run.".to_owned(),
        );
    }
    if let Some([base, new]) = diff.ranks_of_rows {
        notes.push(format!(
            "The rows describe rank {base} of the base, and rank {new} of the new run."
        ));
    }
    if diff.by == DiffGroupBy::Module {
        notes.push("A module's row includes the modules inside it.".to_owned());
    }
    notes
}

/// One line about the base run, and one about the new run.
pub(crate) fn sides(diff: &Diff) -> [String; 2] {
    [side("Base:", &diff.base), side("New: ", &diff.new)]
}

fn side(label: &str, run: &Metrics) -> String {
    let device = run.device.as_deref().unwrap_or("unknown device");
    let mut line = format!("{label} {} · {device}", run.name);
    if run.ranks > 1 {
        line += &format!(" · {} ranks", run.ranks);
    }
    match run.first_warm_step {
        Some(first) => format!(
            "{line} · {}, from step {first}",
            counted(run.steps as usize, "warm step")
        ),
        None => format!("{line} · {}", counted(run.steps as usize, "step")),
    }
}

/// How the step changed, and the parts of the difference.
pub(crate) fn headline(diff: &Diff) -> Vec<String> {
    let mut lines = Vec::from_iter(verdict(diff));
    let parts = main_parts(diff, MAX_NAMED_PARTS);
    if !parts.is_empty() {
        let total_us: f64 = parts.iter().map(|(_, change_us)| change_us).sum();
        let phrases = parts
            .iter()
            .map(|(words, change_us)| format!("{words} {}", signed_duration(*change_us)));
        lines.push(format!(
            "The difference of {} is made of: {}.",
            signed_duration(total_us),
            joined(phrases, ", ")
        ));
    }
    lines
}

/// The parts that changed most, with their changes in microseconds, and then the rest together.
pub(crate) fn main_parts(diff: &Diff, most: usize) -> Vec<(&'static str, f64)> {
    let largest_us = diff.parts.first().map_or(0.0, |part| part.change_us.abs());
    let mut named = Vec::new();
    let mut rest_us = 0.0;
    for part in &diff.parts {
        let is_notable = part.change_us.abs() > MIN_NAMED_PART_SHARE * largest_us;
        if is_notable && named.len() < most {
            named.push((part.words, part.change_us));
        } else {
            rest_us += part.change_us;
        }
    }
    // Less than a nanosecond is an error of rounding.
    if rest_us.abs() >= 0.001 {
        named.push(("the rest", rest_us));
    }
    named
}

/// A ratio of times, such as `1.25× faster` for 0.8.
pub(super) fn ratio_in_words(time_ratio: f64) -> String {
    let change = if time_ratio < 1.0 {
        Change::Faster
    } else {
        Change::Slower
    };
    if (time_ratio - 1.0).abs() < 0.005 {
        return "same".to_owned();
    }
    change_in_words(change, Some(1.0), Some(time_ratio), OF_SPEED)
}

/// The words for a figure that got better, and for one that got worse.
#[derive(Clone, Copy)]
struct Wording {
    better: &'static str,
    worse: &'static str,
}

const OF_SPEED: Wording = Wording {
    better: "faster",
    worse: "slower",
};
const OF_WASTE: Wording = Wording {
    better: "less",
    worse: "more",
};
const OF_THROUGHPUT: Wording = Wording {
    better: "more",
    worse: "fewer",
};

/// Such as `1.25× faster`. The factor is always at least 1, and the word gives the direction.
fn change_in_words(
    change: Change,
    base: Option<f64>,
    new: Option<f64>,
    wording: Wording,
) -> String {
    let factor = match (base, new) {
        (Some(base), Some(new)) => ratio(base.max(new), base.min(new)),
        _ => None,
    };
    match (change, factor) {
        (Change::Faster, Some(factor)) => format!("{factor:.2}× {}", wording.better),
        (Change::Slower, Some(factor)) => format!("{factor:.2}× {}", wording.worse),
        (Change::Faster, None) => "vanished".to_owned(),
        (Change::Slower, None) => "appeared".to_owned(),
        (Change::Noise, _) if base == new => "same".to_owned(),
        _ => change.name().to_owned(),
    }
}

/// How a headline figure changed, if both runs have it.
fn metric_change(diff: &Diff, metric: Metric, wording: Wording) -> Option<String> {
    let change = *diff.changes.get(&metric.field())?;
    let base = diff.base.get(metric);
    let new = diff.new.get(metric);
    Some(change_in_words(change, base, new, wording))
}

/// One row of the table of headline figures.
struct HeadlineRow {
    name: &'static str,
    base: Cell,
    new: Cell,
    change: Cell,
}

pub(crate) fn headline_table(diff: &Diff) -> Table {
    let mut rows = vec![
        time_row(diff, Metric::Span, "span", OF_SPEED),
        time_row(diff, Metric::Busy, "busy", OF_SPEED),
        time_row(diff, Metric::ExposedComm, "exposed communication", OF_WASTE),
        time_row(diff, Metric::Idle, "idle", OF_WASTE),
        mfu_row(&diff.base, &diff.new),
    ];
    // Most traces have no tokens and no peak memory, so these rows appear only where they compare.
    if let Some(change) = metric_change(diff, Metric::TokensPerS, OF_THROUGHPUT) {
        rows.push(HeadlineRow {
            name: "tokens/s",
            base: Cell::number(diff.base.get(Metric::TokensPerS), grouped),
            new: Cell::number(diff.new.get(Metric::TokensPerS), grouped),
            change: Cell::text(change),
        });
    }
    if let Some(change) = metric_change(diff, Metric::PeakMemory, OF_WASTE) {
        rows.push(HeadlineRow {
            name: "peak memory",
            base: peak_memory(&diff.base),
            new: peak_memory(&diff.new),
            change: Cell::text(change),
        });
    }

    let mut table = TableBuilder::new(&rows);
    table.text("per step", |row| row.name);
    table.number("base", |row| row.base.clone());
    table.number("new", |row| row.new.clone());
    table.text("change", |row| row.change.clone());
    table.build()
}

fn time_row(diff: &Diff, metric: Metric, name: &'static str, wording: Wording) -> HeadlineRow {
    let change = metric_change(diff, metric, wording);
    HeadlineRow {
        name,
        base: Cell::time(diff.base.get(metric)),
        new: Cell::time(diff.new.get(metric)),
        change: Cell::text(change.as_deref().unwrap_or("-")),
    }
}

fn mfu_row(base: &Metrics, new: &Metrics) -> HeadlineRow {
    let points = match (base.mfu, new.mfu) {
        (Some(base), Some(new)) => Some((new - base) * 100.0),
        _ => None,
    };
    HeadlineRow {
        name: "MFU",
        base: Cell::number(base.mfu, |mfu| {
            utilisation(mfu, base.is_lower_bound, base.is_upper_bound)
        }),
        new: Cell::number(new.mfu, |mfu| {
            utilisation(mfu, new.is_lower_bound, new.is_upper_bound)
        }),
        change: Cell::number(points, |points| format!("{points:+.1} points")),
    }
}

fn peak_memory(run: &Metrics) -> Cell {
    Cell::number(run.get(Metric::PeakMemory), |bytes| quantity(bytes, "B"))
}

pub(crate) fn structure_table(rows: &[StructureRow]) -> Table {
    let mut table = TableBuilder::new(rows);
    table.text("count per step", |row| row.what);
    table.text("phase", |row| row.phase);
    table.number("base", |row| Cell::number(row.base, grouped));
    table.number("new", |row| Cell::number(row.new, grouped));
    table.build()
}

/// Such as `A step is 1.25× faster: 10.0 → 8.00 ms.`
pub(crate) fn verdict(diff: &Diff) -> Option<String> {
    let times = before_and_after(diff.base.span_us?, diff.new.span_us?);
    if !diff.is_same_work {
        return Some(format!(
            "The steps do different work, so their times do not compare: {times}."
        ));
    }
    if *diff.changes.get(&Metric::Span.field())? == Change::Noise {
        return Some(format!(
            "A step takes as long as before, within noise: {times}."
        ));
    }
    let change = metric_change(diff, Metric::Span, OF_SPEED)?;
    Some(format!("A step is {change}: {times}."))
}

/// The `top` operators whose time changed most.
pub(crate) fn operator_table(diff: &Diff, top: usize) -> Table {
    let mut table = TableBuilder::new(diff.rows.iter().take(top));
    table.text(&format!("{}, per step", diff.by.name()), |row| {
        shortened(&row_label(row), 64)
    });
    table.number(
        if diff.by == DiffGroupBy::Phase {
            "work difference"
        } else {
            "difference"
        },
        |row| Cell::number(row.change_us, signed_duration),
    );
    if diff.by == DiffGroupBy::Phase {
        table.number("idle difference", |row| {
            Cell::number(row.idle_change_us, signed_duration)
        });
    }
    table.number("base", |row| Cell::time(row.base_us));
    table.number("new", |row| Cell::time(row.new_us));
    table.number("calls", calls_cell);
    table.text("change", |row| {
        if row.base_us.is_none() && row.new_us.is_none() {
            return "no work".to_owned();
        }
        change_in_words(row.change, row.base_us, row.new_us, OF_SPEED)
    });
    table.build()
}

/// The row's label, with a mark if it is inferred.
pub(crate) fn row_label(row: &DiffRow) -> String {
    if row.inferred {
        format!("~{}", row.label)
    } else {
        row.label.clone()
    }
}

fn calls_cell(row: &DiffRow) -> Cell {
    let base = mean_count(row.base_calls);
    let new = mean_count(row.new_calls);
    if row.base_calls == row.new_calls {
        Cell::text(new)
    } else {
        Cell::text(format!("{base} → {new}"))
    }
}

/// A count for each step, which has a fraction if the steps differ.
fn mean_count(count: f64) -> String {
    if count.fract() == 0.0 {
        count.to_string()
    } else {
        figure(count)
    }
}

pub(crate) fn signed_duration(time_us: f64) -> String {
    let sign = if time_us > 0.0 { "+" } else { "" };
    format!("{sign}{}", duration(time_us))
}

pub(crate) fn notes_on_noise(diff: &Diff) -> Vec<String> {
    let mut notes = vec![
        "Noise is a change under 1%, or within the spread of each run's like steps where those \
         overlap."
            .to_owned(),
    ];
    if diff.base.steps < 2 && diff.new.steps < 2 {
        notes.push("With one step each, that spread is unknown; record several.".to_owned());
    }
    notes
}
