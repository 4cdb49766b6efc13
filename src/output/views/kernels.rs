//! The first rows of the table of kernels.

use crate::analysis::ops::kernels::KernelRow;
use crate::control::Control;
use crate::names::without_noise;
use crate::output::document::{Cell, Document, Table};
use crate::units::shortened;

pub(crate) const SHOWN: usize = 40;

pub(crate) fn document(rows: &[KernelRow], all_rows: usize) -> Document {
    let row = |row: &KernelRow| {
        [
            Cell::text(shortened(&without_noise(&row.name), 48)),
            Cell::time(row.start_us - rows[0].start_us),
            Cell::time(row.time_us),
            Cell::count(row.stream),
            Cell::count(row.step),
            Cell::text(row.phase),
            Cell::text(shortened(
                row.label
                    .as_deref()
                    .or(row.operator.as_deref())
                    .unwrap_or(""),
                40,
            )),
            Cell::percent(row.roof_fraction),
            Cell::text(if row.inferred { "~" } else { "" }),
        ]
    };
    let more = (all_rows > SHOWN).then(|| {
        format!(
            "The first {SHOWN} of {all_rows} rows; {} has all.",
            Control::Csv
        )
    });
    let table = Table::new(
        "name|>start|>time|>stream|>step|phase|operator|>of roof|notes",
        rows.iter().take(SHOWN).map(row),
    );
    Document::default().table(table.compact()).lines(more)
}
