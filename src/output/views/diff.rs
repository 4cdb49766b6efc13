//! Two runs side by side.

use super::path::before_and_after;
use super::utilisation;
use crate::analysis::diff::metrics::{Change, Metric, Metrics};
use crate::analysis::diff::{Diff, DiffRow, StructureRow};
use crate::control::Control;
use crate::output::document::{Cell, Document, Table};
use crate::units::{counted, duration, figure, grouped, quantity, ratio, shortened};

/// A factor is always at least 1, and the word says which way.
fn in_words(
    change: Change,
    base: Option<f64>,
    new: Option<f64>,
    [less, more]: [&str; 2],
) -> String {
    let factor = base
        .zip(new)
        .and_then(|(base, new)| ratio(base.max(new), base.min(new)));
    match (change, factor) {
        (Change::Faster, Some(factor)) => format!("{factor:.2}× {less}"),
        (Change::Slower, Some(factor)) => format!("{factor:.2}× {more}"),
        (Change::Faster, None) => "vanished".to_owned(),
        (Change::Slower, None) => "appeared".to_owned(),
        (Change::Noise, _) if base == new => "same".to_owned(),
        _ => change.name().to_owned(),
    }
}

pub(crate) fn headline_table(
    Diff {
        base, new, changes, ..
    }: &Diff,
) -> Table {
    let times = [
        (Metric::Span, "span", ["faster", "slower"]),
        (Metric::Busy, "busy", ["faster", "slower"]),
        (
            Metric::ExposedComm,
            "exposed communication",
            ["less", "more"],
        ),
        (Metric::Idle, "idle", ["less", "more"]),
    ];
    let time_rows = times.into_iter().map(|(metric, name, words)| {
        let before = base.get(metric);
        let after = new.get(metric);
        let change = changes.get(&metric.field()).copied();
        let change = change.map_or("-".to_owned(), |change| {
            in_words(change, before, after, words)
        });
        [
            Cell::text(name),
            Cell::time(before),
            Cell::time(after),
            Cell::text(change),
        ]
    });
    let mfu = |run: &Metrics| Cell::number(run.mfu, |mfu| utilisation(mfu, run.is_lower_bound));
    let points = Cell::number(
        base.mfu
            .zip(new.mfu)
            .map(|(base, new)| (new - base) * 100.0),
        |points| format!("{points:+.1} points"),
    );
    let others = [
        (
            Metric::TokensPerS,
            "tokens/s",
            grouped as fn(f64) -> String,
            ["more", "fewer"],
        ),
        (
            Metric::PeakMemory,
            "peak memory",
            |count| quantity(count, "B"),
            ["less", "more"],
        ),
    ];
    let others = others
        .into_iter()
        .filter_map(|(metric, name, spell, words)| {
            let before = base.get(metric);
            let after = new.get(metric);
            let change = in_words(*changes.get(&metric.field())?, before, after, words);
            Some([
                Cell::text(name),
                Cell::number(before, spell),
                Cell::number(after, spell),
                Cell::text(change),
            ])
        });
    Table::new(
        "per step|>base|>new|change",
        time_rows
            .chain([[Cell::text("MFU"), mfu(base), mfu(new), points]])
            .chain(others),
    )
}

pub(crate) fn structure_table(rows: &[StructureRow]) -> Table {
    let count = |count: f64| Cell::number(count, grouped);
    let row = |row: &StructureRow| {
        [
            Cell::text(row.what),
            Cell::text(row.phase),
            count(row.base),
            count(row.new),
        ]
    };
    Table::new("structure of a step|phase|>base|>new", rows.iter().map(row))
}

/// `A step is 1.25× faster: 10.0 → 8.00 ms.`
pub(crate) fn verdict(
    Diff {
        base, new, changes, ..
    }: &Diff,
) -> Option<String> {
    let times = before_and_after(base.span_us?, new.span_us?);
    Some(match *changes.get(&Metric::Span.field())? {
        Change::Noise => format!("A step takes as long as before, within noise: {times}."),
        change => format!(
            "A step is {}: {times}.",
            in_words(change, base.span_us, new.span_us, ["faster", "slower"])
        ),
    })
}

pub(crate) fn sides(diff: &Diff) -> [String; 2] {
    let side = |name: &str, run: &Metrics| {
        format!(
            "{name} {} · {} · {}",
            run.path,
            run.device.as_deref().unwrap_or("unknown device"),
            counted(run.steps as usize, "step")
        )
    };
    [side("Base:", &diff.base), side("New: ", &diff.new)]
}

pub(crate) fn operator_table(diff: &Diff, top: usize) -> Table {
    let calls = |count: f64| {
        if count.fract() == 0.0 {
            count.to_string()
        } else {
            figure(count)
        }
    };
    let row = |row: &DiffRow| {
        let counts = if row.base_calls == row.new_calls {
            calls(row.new_calls)
        } else {
            format!("{} → {}", calls(row.base_calls), calls(row.new_calls))
        };
        let difference = Cell::number(row.change_us, |change| {
            format!(
                "{}{}",
                if change > 0.0 { "+" } else { "" },
                duration(change)
            )
        });
        let change = in_words(row.change, row.base_us, row.new_us, ["faster", "slower"]);
        [
            Cell::text(shortened(&row.label, 56)),
            Cell::text(counts),
            Cell::time(row.base_us),
            Cell::time(row.new_us),
            difference,
            Cell::text(change),
        ]
    };
    Table::new(
        "operator|>calls|>base|>new|>difference|change",
        diff.rows.iter().take(top).map(row),
    )
}

pub(crate) fn notes_on_noise(diff: &Diff) -> impl Iterator<Item = String> {
    let noise = "Noise is a change under 1%, or within the spread of each run's like steps where those overlap.";
    let unknown = (diff.base.steps.max(diff.new.steps) < 2)
        .then_some("With one step each, that spread is unknown; record several.");
    [noise].into_iter().chain(unknown).map(str::to_owned)
}

pub(crate) fn document(diff: &Diff, top: usize) -> Document {
    let more = (diff.rows.len() > top).then(|| {
        format!(
            "The {top} largest changes of {} rows; see {}.",
            diff.rows.len(),
            Control::Top
        )
    });
    Document::default()
        .lines(sides(diff))
        .table(headline_table(diff))
        .table(structure_table(&diff.structure))
        .table(operator_table(diff, top))
        .lines(more.into_iter().chain(notes_on_noise(diff)))
}
