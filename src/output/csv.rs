//! Rows as CSV. The columns are the JSON fields of the same names.

use super::text::spreadsheet;
use crate::table::{ColumnSchema, Columns, cell, cell_text};
use serde::Serialize;
use serde_json::Value;
use std::borrow::Borrow;
use std::io::{self, Write};

/// A CSV file that is being written, one row at a time.
pub(crate) struct CsvTable<W: Write> {
    writer: ::csv::Writer<W>,
    columns: Vec<ColumnSchema>,
}

impl<W: Write> CsvTable<W> {
    /// Writes the header.
    pub fn new(out: W, columns: Vec<ColumnSchema>) -> io::Result<Self> {
        let mut writer = ::csv::Writer::from_writer(out);
        writer.write_record(columns.iter().map(|column| &column.name))?;
        Ok(Self { writer, columns })
    }

    /// Writes a row, given as its JSON.
    pub fn push(&mut self, row: &Value) -> io::Result<()> {
        let fields = self.columns.iter().map(|column| field(row, column));
        Ok(self.writer.write_record(fields)?)
    }

    /// Flushes the rows, and hands back the output.
    pub fn finish(self) -> io::Result<W> {
        self.writer
            .into_inner()
            .map_err(::csv::IntoInnerError::into_error)
    }
}

/// The whole CSV of rows of type `T`, which an iterator may make one by one.
pub(crate) fn csv_of<T: Serialize + Columns>(
    rows: impl IntoIterator<Item = impl Borrow<T>>,
) -> String {
    // Writing records of one length to memory cannot fail, and all of their fields are UTF-8.
    let bytes = csv_bytes::<T>(rows).unwrap_or_default();
    String::from_utf8(bytes).unwrap_or_default()
}

fn csv_bytes<T: Serialize + Columns>(
    rows: impl IntoIterator<Item = impl Borrow<T>>,
) -> io::Result<Vec<u8>> {
    let mut table = CsvTable::new(Vec::new(), T::columns())?;
    for row in rows {
        table.push(&serde_json::to_value(row.borrow())?)?;
    }
    table.finish()
}

/// The text of one field. Text from a trace is escaped, so that no spreadsheet runs it as a
/// formula.
fn field(row: &Value, column: &ColumnSchema) -> String {
    match cell(row, &column.name) {
        None => String::new(),
        // The escaping would take a minus sign for the start of a formula.
        Some(number) if number.is_number() => number.to_string(),
        Some(value) => spreadsheet(&cell_text(value)),
    }
}
