//! Typed Parquet tables, written a row group at a time so that memory stays flat.

use crate::table::{
    ColumnType, {self},
};
use crate::trace::FastIndexMap;
use parquet::basic::Compression;
use parquet::data_type::{BoolType, ByteArray, ByteArrayType, DataType, DoubleType, Int64Type};
use parquet::errors::ParquetError;
use parquet::file::properties::WriterProperties;
use parquet::file::writer::{SerializedColumnWriter, SerializedFileWriter};
use parquet::schema::parser::parse_message_type;
use serde_json::Value;
use std::io::{Result, Write};
use std::sync::Arc;
use std::time::UNIX_EPOCH;

const ROW_GROUP_ROWS: usize = 8192;

enum Values {
    /// Text repeats from row to row, so each distinct one is kept once.
    Text(FastIndexMap<Box<str>, ()>, Vec<u32>),
    Int(Vec<i64>),
    Time(Vec<i64>),
    Float(Vec<f64>),
    Bool(Vec<bool>),
}

struct Column {
    name: String,
    values: Values,
    /// 1 for each row that has a value, 0 for a null.
    levels: Vec<i16>,
}

pub(crate) struct ParquetTable<W: Write + Send> {
    writer: SerializedFileWriter<W>,
    columns: Vec<Column>,
}

impl<W: Write + Send> ParquetTable<W> {
    pub fn new(out: W, columns: Vec<table::Column>) -> Result<Self> {
        let describe = |table::Column { name, kind }| {
            let (field, values) = match kind {
                ColumnType::Int => (format!("INT64 {name}"), Values::Int(Vec::new())),
                ColumnType::Time => (
                    format!("INT64 {name} (TIMESTAMP(MILLIS,true))"),
                    Values::Time(Vec::new()),
                ),
                ColumnType::Float => (format!("DOUBLE {name}"), Values::Float(Vec::new())),
                ColumnType::Bool => (format!("BOOLEAN {name}"), Values::Bool(Vec::new())),
                ColumnType::Text => (
                    format!("BYTE_ARRAY {name} (STRING)"),
                    Values::Text(FastIndexMap::default(), Vec::new()),
                ),
            };
            (
                format!("OPTIONAL {field};"),
                Column {
                    name,
                    values,
                    levels: Vec::new(),
                },
            )
        };
        let (fields, columns): (String, Vec<Column>) = columns.into_iter().map(describe).unzip();
        let schema = Arc::new(parse_message_type(&format!(
            "message rooftrace {{ {fields} }}"
        ))?);
        let properties = Arc::new(
            WriterProperties::builder()
                .set_compression(Compression::SNAPPY)
                .build(),
        );
        Ok(Self {
            writer: SerializedFileWriter::new(out, schema, properties)?,
            columns,
        })
    }

    /// Each column's value comes from the first of `parts` that has its name.
    pub fn push(&mut self, parts: &[&Value]) -> Result<()> {
        for column in &mut self.columns {
            let value = parts
                .iter()
                .find_map(|part| table::cell(part, &column.name))
                .unwrap_or(&Value::Null);
            let millis = |text: &str| {
                Some(
                    humantime::parse_rfc3339(text)
                        .ok()?
                        .duration_since(UNIX_EPOCH)
                        .ok()?
                        .as_millis() as i64,
                )
            };
            let pushed = match &mut column.values {
                Values::Text(distinct, values) => value.as_str().map(|text| {
                    let index = distinct
                        .get_index_of(text)
                        .unwrap_or_else(|| distinct.insert_full(text.into(), ()).0);
                    values.push(index as u32);
                }),
                Values::Int(values) => value.as_i64().map(|number| values.push(number)),
                Values::Time(values) => value
                    .as_str()
                    .and_then(millis)
                    .map(|time| values.push(time)),
                Values::Float(values) => value.as_f64().map(|number| values.push(number)),
                Values::Bool(values) => value.as_bool().map(|truth| values.push(truth)),
            };
            if pushed.is_none() && !value.is_null() {
                return Err(std::io::Error::other(format!(
                    "the column {} cannot hold {value}",
                    column.name
                )));
            }
            column.levels.push(i16::from(pushed.is_some()));
        }
        if self.columns[0].levels.len() >= ROW_GROUP_ROWS {
            self.flush()
        } else {
            Ok(())
        }
    }

    fn flush(&mut self) -> Result<()> {
        fn write<T: DataType>(
            out: &mut SerializedColumnWriter,
            values: &mut Vec<T::T>,
            levels: &[i16],
        ) -> std::result::Result<usize, ParquetError> {
            out.typed::<T>()
                .write_batch(&std::mem::take(values), Some(levels), None)
        }
        let mut group = self.writer.next_row_group()?;
        for column in &mut self.columns {
            let Some(mut out) = group.next_column()? else {
                break;
            };
            let levels = std::mem::take(&mut column.levels);
            match &mut column.values {
                Values::Text(distinct, values) => {
                    let texts: Vec<ByteArray> = distinct
                        .drain(..)
                        .map(|(text, ())| (*text).into())
                        .collect();
                    let mut values = values
                        .drain(..)
                        .map(|index| texts[index as usize].clone())
                        .collect();
                    write::<ByteArrayType>(&mut out, &mut values, &levels)
                }
                Values::Int(values) | Values::Time(values) => {
                    write::<Int64Type>(&mut out, values, &levels)
                }
                Values::Float(values) => write::<DoubleType>(&mut out, values, &levels),
                Values::Bool(values) => write::<BoolType>(&mut out, values, &levels),
            }?;
            out.close()?;
        }
        Ok(group.close().map(drop)?)
    }

    pub fn finish(mut self) -> Result<W> {
        if !self.columns[0].levels.is_empty() {
            self.flush()?;
        }
        Ok(self.writer.into_inner()?)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_value_of_another_type_is_an_error_and_never_null() {
        let columns = vec![table::Column {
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
