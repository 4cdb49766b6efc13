//! The screen of `summary` for several runs.

use super::diff::ratio_in_words;
use super::utilisation;
use crate::analysis::diff::runs::RunRow;
use crate::output::document::{Cell, Document, TableBuilder};
use crate::units::{grouped, shortened};

pub(crate) fn document(rows: &[RunRow]) -> Document {
    let mut table = TableBuilder::new(rows);
    table.text("run", |row| shortened(&row.name, 40));
    table.number("step", |row| Cell::time(row.span_us));
    table.text("", |row| if row.is_cold { "cold" } else { "" });
    table.text("against the first", |row| match row.time_ratio {
        Some(ratio) if !std::ptr::eq(row, &rows[0]) => ratio_in_words(ratio),
        _ => String::new(),
    });
    table.number("idle", |row| Cell::time(row.idle_us));
    if rows.iter().any(|row| row.exposed_comm_us > Some(0.0)) {
        table.number("exposed communication", |row| {
            Cell::time(row.exposed_comm_us)
        });
    }
    table.number("MFU", |row| {
        Cell::number(row.mfu, |mfu| {
            utilisation(mfu, row.is_lower_bound, row.is_upper_bound)
        })
    });
    table.number("tokens/s", |row| Cell::number(row.tokens_per_s, grouped));
    table.number("peak memory", |row| {
        Cell::quantity(row.peak_memory_bytes, "B")
    });
    if table.rows_differ_in(|row| &row.device) {
        table.text("device", |row| row.device.as_deref().unwrap_or("unknown"));
    }
    if table.rows_differ_in(|row| row.ranks) {
        table.number("ranks", |row| Cell::count(row.ranks as u64));
    }
    table.text("limit", |row| row.limit.unwrap_or("-").replace('_', " "));
    table.text("first change", |row| {
        shortened(row.change.as_deref().unwrap_or("-"), 50)
    });
    let note = if rows.iter().any(|row| row.is_cold) {
        "Times are those of each run's mean warm step. A cold run has no warm step, so its times include its cold start."
    } else {
        "Times are those of each run's mean warm step."
    };
    Document::default()
        .table(table.build().compact())
        .lines([note])
}
