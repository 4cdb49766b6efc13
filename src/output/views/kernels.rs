//! The screen of `kernels`: the first rows of a table that is meant for other tools.

use crate::analysis::ops::kernels::KernelRow;
use crate::control::Control;
use crate::names::{without_folder, without_noise};
use crate::output::document::{Cell, Document, TableBuilder};
use crate::units::shortened;

/// The number of rows that the screen shows.
pub(crate) const SHOWN: usize = 40;

/// `rows` are some of `all_rows` rows, and `which` says which, as in `longest`.
pub(crate) fn document(rows: &[KernelRow], all_rows: usize, which: &str) -> Document {
    let mut table = TableBuilder::new(rows);
    table.text("name", |row| shortened(&without_noise(&row.name), 48));
    table.number("start", |row| Cell::time(row.start_in_run_us));
    table.number("time", |row| Cell::time(row.time_us));
    table.number("stream", |row| Cell::count(row.stream));
    table.number("step", |row| Cell::count(row.step));
    table.text("phase", |row| row.phase);
    table.text("operator", |row| {
        let operator = row.label.as_deref().or(row.operator.as_deref());
        shortened(operator.unwrap_or(""), 40)
    });
    table.text("source", |row| {
        without_folder(row.source.as_deref().unwrap_or(""))
    });
    table.number("of roof", |row| Cell::percent(row.roof_fraction));
    table.text("notes", |row| if row.inferred { "~" } else { "" });

    let document = Document::default().table(table.build().compact());
    if all_rows <= rows.len() {
        return document;
    }
    document.lines([format!(
        "The {which} {} of {all_rows} rows; see {}.",
        rows.len(),
        Control::Top
    )])
}
