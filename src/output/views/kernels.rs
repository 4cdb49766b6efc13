//! The screen of `kernels`: the first rows of a table that is meant for other tools.

use crate::analysis::ops::kernels::KernelRow;
use crate::control::Control;
use crate::names::without_noise;
use crate::output::document::{Cell, Document, TableBuilder};
use crate::units::shortened;

/// The number of rows that the screen shows.
pub(crate) const SHOWN: usize = 40;

/// `rows` are at least the first [`SHOWN`] of `all_rows` rows. Starts count from the first row.
pub(crate) fn document(rows: &[KernelRow], all_rows: usize) -> Document {
    let mut table = TableBuilder::new(rows.iter().take(SHOWN));
    table.text("name", |row| shortened(&without_noise(&row.name), 48));
    table.number("start", |row| Cell::time(row.start_us - rows[0].start_us));
    table.number("time", |row| Cell::time(row.time_us));
    table.number("stream", |row| Cell::count(row.stream));
    table.number("step", |row| Cell::count(row.step));
    table.text("phase", |row| row.phase);
    table.text("operator", |row| {
        let operator = row.label.as_deref().or(row.operator.as_deref());
        shortened(operator.unwrap_or(""), 40)
    });
    table.number("of roof", |row| Cell::percent(row.roof_fraction));
    table.text("notes", |row| if row.inferred { "~" } else { "" });

    let document = Document::default().table(table.build().compact());
    if all_rows <= SHOWN {
        return document;
    }
    document.lines([format!(
        "The first {SHOWN} of {all_rows} rows; {} has all.",
        Control::Csv
    )])
}
