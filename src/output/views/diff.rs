//! The screen of `diff`: two runs side by side, first as a whole and then by operator.

#[cfg(feature = "charts")]
use super::before_and_after;
use super::utilisation;
use crate::analysis::diff::metrics::{Change, Metric, Metrics};
use crate::analysis::diff::{Diff, DiffRow, StructureRow};
use crate::control::Control;
use crate::output::document::{Cell, Document, Table, TableBuilder};
use crate::units::{counted, duration, figure, grouped, quantity, ratio, shortened};

/// `top` is the greatest number of operators to show.
pub(crate) fn document(diff: &Diff, top: usize) -> Document {
    let mut notes = Vec::new();
    if diff.rows.len() > top {
        notes.push(format!(
            "The {top} largest changes of {} rows; see {}.",
            diff.rows.len(),
            Control::Top
        ));
    }
    notes.extend(notes_on_noise(diff));
    Document::default()
        .lines(sides(diff))
        .table(headline_table(diff))
        .table(structure_table(&diff.structure))
        .table(operator_table(diff, top))
        .lines(notes)
}

/// One line about the base run, and one about the new run.
pub(crate) fn sides(diff: &Diff) -> [String; 2] {
    [side("Base:", &diff.base), side("New: ", &diff.new)]
}

fn side(label: &str, run: &Metrics) -> String {
    let device = run.device.as_deref().unwrap_or("unknown device");
    let steps = counted(run.steps as usize, "step");
    format!("{label} {} · {device} · {steps}", run.path)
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
    table.text("structure of a step", |row| row.what);
    table.text("phase", |row| row.phase);
    table.number("base", |row| Cell::number(row.base, grouped));
    table.number("new", |row| Cell::number(row.new, grouped));
    table.build()
}

/// Such as `A step is 1.25× faster: 10.0 → 8.00 ms.`
#[cfg(feature = "charts")]
pub(crate) fn verdict(diff: &Diff) -> Option<String> {
    let times = before_and_after(diff.base.span_us?, diff.new.span_us?);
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
    table.text("operator", |row| shortened(&row.label, 56));
    table.number("calls", calls_cell);
    table.number("base", |row| Cell::time(row.base_us));
    table.number("new", |row| Cell::time(row.new_us));
    table.number("difference", |row| {
        Cell::number(row.change_us, signed_duration)
    });
    table.text("change", |row| {
        change_in_words(row.change, row.base_us, row.new_us, OF_SPEED)
    });
    table.build()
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

fn signed_duration(time_us: f64) -> String {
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
