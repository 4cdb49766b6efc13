//! Typed Parquet tables, written a row group at a time so that memory stays flat.

use super::columns::{ColumnBuffer, KnownValues, TableBuffer};
use crate::table::{self, ColumnType};
use parquet::basic::Compression;
use parquet::data_type::{BoolType, ByteArray, ByteArrayType, DataType, DoubleType, Int64Type};
use parquet::file::properties::WriterProperties;
use parquet::file::writer::{SerializedColumnWriter, SerializedFileWriter};
use parquet::schema::parser::parse_message_type;
use serde_json::Value;
use std::io::{Error, Result, Write};
use std::sync::Arc;

/// This many rows are held in memory, and then written as one row group.
const ROWS_PER_GROUP: usize = 8192;

/// A Parquet file that is being written. It has at least one column.
pub(crate) struct ParquetTable<W: Write + Send> {
    writer: SerializedFileWriter<W>,
    columns: Vec<table::ColumnSchema>,
    /// The rows of the row group that is yet to be written.
    pending: TableBuffer,
}

impl<W: Write + Send> ParquetTable<W> {
    pub fn new(out: W, columns: Vec<table::ColumnSchema>) -> Result<Self> {
        let fields: String = columns.iter().map(schema_field).collect();
        let schema = parse_message_type(&format!("message rooftrace {{ {fields} }}"))?;
        let properties = WriterProperties::builder()
            .set_compression(Compression::SNAPPY)
            .build();
        Ok(Self {
            writer: SerializedFileWriter::new(out, Arc::new(schema), Arc::new(properties))?,
            pending: TableBuffer::new(columns.clone()),
            columns,
        })
    }

    /// Appends one row. Each column takes its value from the first of `parts` that has a field of
    /// its name, so a row can be joined with the fields of its trace.
    pub fn push(&mut self, parts: &[&Value]) -> Result<()> {
        for column in &mut self.pending.columns {
            let value = parts
                .iter()
                .find_map(|part| table::cell(part, &column.name))
                .unwrap_or(&Value::Null);
            let is_stored = column.push(value);
            if !is_stored && !value.is_null() {
                let problem = format!("the column {} cannot hold {value}", column.name);
                return Err(Error::other(problem));
            }
        }
        if self.pending_rows() >= ROWS_PER_GROUP {
            self.write_row_group()?;
        }
        Ok(())
    }

    /// Writes the last rows and the footer, and hands back the output.
    pub fn finish(mut self) -> Result<W> {
        if self.pending_rows() > 0 {
            self.write_row_group()?;
        }
        Ok(self.writer.into_inner()?)
    }

    fn pending_rows(&self) -> usize {
        self.pending.columns[0].is_known.len()
    }

    fn write_row_group(&mut self) -> Result<()> {
        let rows = std::mem::replace(&mut self.pending, TableBuffer::new(self.columns.clone()));
        let mut group = self.writer.next_row_group()?;
        for column in rows.columns {
            let Some(out) = group.next_column()? else {
                break;
            };
            write_column(column, out)?;
        }
        group.close()?;
        Ok(())
    }
}

/// Declares a column in Parquet's schema language. Any value may be unknown, so all are optional.
fn schema_field(column: &table::ColumnSchema) -> String {
    let name = &column.name;
    match column.kind {
        ColumnType::Text => format!("OPTIONAL BYTE_ARRAY {name} (STRING);"),
        ColumnType::Int => format!("OPTIONAL INT64 {name};"),
        ColumnType::Time => format!("OPTIONAL INT64 {name} (TIMESTAMP(MILLIS,true));"),
        ColumnType::Float => format!("OPTIONAL DOUBLE {name};"),
        ColumnType::Bool => format!("OPTIONAL BOOLEAN {name};"),
    }
}

fn write_column(column: ColumnBuffer, out: SerializedColumnWriter) -> Result<()> {
    let is_known = &column.is_known;
    match column.known {
        KnownValues::Text(texts) => {
            let texts: Vec<ByteArray> = texts.into_each(|text| ByteArray::from(text)).collect();
            write_values::<ByteArrayType>(out, &texts, is_known)
        }
        KnownValues::Int(numbers) | KnownValues::Time(numbers) => {
            write_values::<Int64Type>(out, &numbers, is_known)
        }
        KnownValues::Float(numbers) => write_values::<DoubleType>(out, &numbers, is_known),
        KnownValues::Bool(marks) => write_values::<BoolType>(out, &marks, is_known),
    }
}

fn write_values<T: DataType>(
    mut out: SerializedColumnWriter,
    values: &[T::T],
    is_known: &[bool],
) -> Result<()> {
    // Parquet marks a row that has a value with a definition level of 1, and a null with 0.
    let levels: Vec<i16> = is_known.iter().copied().map(i16::from).collect();
    out.typed::<T>().write_batch(values, Some(&levels), None)?;
    Ok(out.close()?)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_value_of_another_type_is_an_error_and_never_null() {
        let columns = vec![table::ColumnSchema {
            name: "calls".to_owned(),
            kind: ColumnType::Int,
        }];
        let mut table = ParquetTable::new(Vec::new(), columns).unwrap();
        assert!(table.push(&[&serde_json::json!({"calls": null})]).is_ok());
        assert!(
            table
                .push(&[&serde_json::json!({"calls": "many"})])
                .is_err()
        );
    }
}
