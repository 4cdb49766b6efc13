//! Rows as CSV. The columns are the JSON fields of the same names.

use super::text::spreadsheet;
use crate::table::{Column, Columns, cell};
use serde::Serialize;
use serde_json::Value;
use std::borrow::Borrow;
use std::io::{
    Write, {self},
};

pub(crate) struct CsvTable<W: Write> {
    writer: ::csv::Writer<W>,
    columns: Vec<Column>,
}

impl<W: Write> CsvTable<W> {
    pub fn new(out: W, columns: Vec<Column>) -> io::Result<Self> {
        let mut writer = ::csv::Writer::from_writer(out);
        writer.write_record(columns.iter().map(|column| &column.name))?;
        Ok(Self { writer, columns })
    }

    pub fn push(&mut self, row: &Value) -> io::Result<()> {
        let text = |column: &Column| cell(row, &column.name).map(field).unwrap_or_default();
        Ok(self.writer.write_record(self.columns.iter().map(text))?)
    }

    pub fn finish(self) -> io::Result<W> {
        self.writer
            .into_inner()
            .map_err(::csv::IntoInnerError::into_error)
    }
}

pub(crate) fn csv<T: Serialize + Columns>(rows: &[T]) -> String {
    csv_of::<T>(rows)
}

pub(crate) fn csv_of<T: Serialize + Columns>(
    rows: impl IntoIterator<Item = impl Borrow<T>>,
) -> String {
    let write = || {
        let mut table = CsvTable::new(Vec::new(), T::columns())?;
        rows.into_iter()
            .try_for_each(|row| table.push(&serde_json::to_value(row.borrow())?))?;
        table.finish()
    };
    // Writing records of one length to memory cannot fail.
    String::from_utf8(write().unwrap_or_default()).unwrap_or_default()
}

fn field(value: &Value) -> String {
    if value.is_number() {
        value.to_string()
    } else {
        spreadsheet(&text_of(value))
    }
}

pub(crate) fn text_of(value: &Value) -> String {
    match value {
        Value::Null => String::new(),
        Value::String(text) => text.clone(),
        Value::Array(items) => crate::units::joined(items.iter().map(text_of), "; "),
        other => other.to_string(),
    }
}
