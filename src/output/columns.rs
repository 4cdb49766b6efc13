//! Turns rows into typed columns, for Parquet files and for data frames.
//!
//! Rows arrive as JSON, so a column is always the field of the same name. A [`ColumnBuffer`] holds
//! the values as Parquet wants them, with the nulls apart and each distinct text only once:
//!
//! ```text
//! values      "mm"   null   "add"   "mm"
//! is_known    true   false  true    true
//! indices     0             1       0         distinct: "mm", "add"
//! ```
//!
//! `parquet` writes such buffers as they are. [`TableBuffer::into_columns`] spells them out as the
//! public [`Column`].

use crate::table::{self, ColumnType, cell, cell_text};
use crate::trace::FastIndexMap;
use rayon::prelude::*;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use std::time::UNIX_EPOCH;

/// A row takes far more memory as JSON than in columns, so only this many are JSON at a time.
const MAX_JSON_ROWS: usize = 4096;

/// One column of an [`Answer`](crate::Answer)'s table.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Column {
    /// The name of its field in the JSON.
    pub name: String,
    /// One value for each row.
    pub values: Values,
}

/// The values of a column, where `None` means unknown. There will be no other types, so a match
/// needs no further arm.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Values {
    /// Names and words.
    Text(Vec<Option<String>>),
    /// Counts.
    Int(Vec<Option<i64>>),
    /// Times, rates and shares.
    Float(Vec<Option<f64>>),
    /// Marks.
    Bool(Vec<Option<bool>>),
}

impl Column {
    pub(crate) fn row_count(&self) -> usize {
        match &self.values {
            Values::Text(values) => values.len(),
            Values::Int(values) => values.len(),
            Values::Float(values) => values.len(),
            Values::Bool(values) => values.len(),
        }
    }
}

/// The rows of a table so far, stored column by column.
pub(crate) struct TableBuffer {
    pub(super) columns: Vec<ColumnBuffer>,
}

impl TableBuffer {
    pub fn new(columns: Vec<table::ColumnSchema>) -> Self {
        Self {
            columns: columns.into_iter().map(ColumnBuffer::new).collect(),
        }
    }

    /// Appends rows, in parallel. A value that does not fit its column, such as a count beyond
    /// `i64`, becomes unknown.
    pub fn extend<Row: Serialize + Sync>(&mut self, rows: &[Row]) {
        for chunk in rows.chunks(MAX_JSON_ROWS) {
            // Serialising fails only for a map whose keys are not text, and no row has one.
            let json_rows: Vec<Value> = chunk
                .par_iter()
                .map(|row| serde_json::to_value(row).unwrap_or_default())
                .collect();
            self.columns.par_iter_mut().for_each(|column| {
                for row in &json_rows {
                    column.push(cell(row, &column.name).unwrap_or(&Value::Null));
                }
            });
        }
    }

    pub fn into_columns(self) -> Vec<Column> {
        let buffers = self.columns.into_iter();
        buffers.map(ColumnBuffer::into_column).collect()
    }
}

/// The values of one column so far.
pub(super) struct ColumnBuffer {
    pub name: String,
    /// For each row, whether it has a value.
    pub is_known: Vec<bool>,
    pub known: KnownValues,
}

/// The values of a column, without its nulls.
pub(super) enum KnownValues {
    Text(Texts),
    Int(Vec<i64>),
    /// Milliseconds since 1970.
    Time(Vec<i64>),
    Float(Vec<f64>),
    Bool(Vec<bool>),
}

/// A list of texts. Paths and names repeat from row to row, so each distinct one is kept once.
#[derive(Default)]
pub(super) struct Texts {
    distinct: FastIndexMap<Box<str>, ()>,
    indices: Vec<u32>,
}

impl ColumnBuffer {
    fn new(column: table::ColumnSchema) -> Self {
        let known = match column.kind {
            ColumnType::Text => KnownValues::Text(Texts::default()),
            ColumnType::Int => KnownValues::Int(Vec::new()),
            ColumnType::Time => KnownValues::Time(Vec::new()),
            ColumnType::Float => KnownValues::Float(Vec::new()),
            ColumnType::Bool => KnownValues::Bool(Vec::new()),
        };
        Self {
            name: column.name,
            is_known: Vec::new(),
            known,
        }
    }

    /// Appends `value` if it is of the column's type, and a null if not. Returns which it was: true
    /// for the value.
    pub fn push(&mut self, value: &Value) -> bool {
        let is_known = match &mut self.known {
            KnownValues::Text(texts) => texts.push(value),
            KnownValues::Int(numbers) => push_if_some(numbers, value.as_i64()),
            KnownValues::Time(times) => push_if_some(times, milliseconds_since_1970(value)),
            KnownValues::Float(numbers) => push_if_some(numbers, value.as_f64()),
            KnownValues::Bool(marks) => push_if_some(marks, value.as_bool()),
        };
        self.is_known.push(is_known);
        is_known
    }

    fn into_column(self) -> Column {
        let is_known = &self.is_known;
        let values = match self.known {
            KnownValues::Text(texts) => {
                Values::Text(with_nulls(is_known, texts.into_each(str::to_owned)))
            }
            KnownValues::Int(numbers) | KnownValues::Time(numbers) => {
                Values::Int(with_nulls(is_known, numbers))
            }
            KnownValues::Float(numbers) => Values::Float(with_nulls(is_known, numbers)),
            KnownValues::Bool(marks) => Values::Bool(with_nulls(is_known, marks)),
        };
        Column {
            name: self.name,
            values,
        }
    }
}

impl Texts {
    /// Appends a text, or a list or object as the text that a CSV has for it. Returns false for any
    /// other value.
    fn push(&mut self, value: &Value) -> bool {
        match value {
            Value::String(text) => self.push_text(text),
            Value::Array(_) | Value::Object(_) => self.push_text(&cell_text(value)),
            _ => return false,
        }
        true
    }

    fn push_text(&mut self, text: &str) {
        let index = match self.distinct.get_index_of(text) {
            Some(index) => index,
            None => self.distinct.insert_full(text.into(), ()).0,
        };
        self.indices.push(index as u32);
    }

    /// The texts in their order. Each distinct one is converted once, and then cloned.
    pub fn into_each<T: Clone>(self, convert: impl Fn(&str) -> T) -> impl Iterator<Item = T> {
        let distinct: Vec<T> = self.distinct.keys().map(|text| convert(text)).collect();
        let indices = self.indices.into_iter();
        indices.map(move |index| distinct[index as usize].clone())
    }
}

fn push_if_some<T>(values: &mut Vec<T>, value: Option<T>) -> bool {
    let Some(value) = value else {
        return false;
    };
    values.push(value);
    true
}

/// Reads a time such as `2026-01-31T12:00:00Z`, and gives `None` for anything else.
fn milliseconds_since_1970(value: &Value) -> Option<i64> {
    let time = humantime::parse_rfc3339(value.as_str()?).ok()?;
    Some(time.duration_since(UNIX_EPOCH).ok()?.as_millis() as i64)
}

/// Puts the nulls back between the known values.
fn with_nulls<T>(is_known: &[bool], known: impl IntoIterator<Item = T>) -> Vec<Option<T>> {
    let mut known = known.into_iter();
    is_known
        .iter()
        .map(|&is_known| if is_known { known.next() } else { None })
        .collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use serde_json::json;

    fn column_of(kind: ColumnType, values: &[Value]) -> Values {
        let name = "field".to_owned();
        let mut buffer = ColumnBuffer::new(table::ColumnSchema { name, kind });
        for value in values {
            buffer.push(value);
        }
        buffer.into_column().values
    }

    #[test]
    fn repeated_texts_lists_and_nulls_keep_their_rows() {
        let values = [json!("mm"), json!(null), json!(["a", "b"]), json!("mm")];
        let Values::Text(texts) = column_of(ColumnType::Text, &values) else {
            panic!("the column changed its type");
        };
        let texts: Vec<Option<&str>> = texts.iter().map(Option::as_deref).collect();
        assert_eq!(texts, [Some("mm"), None, Some("a; b"), Some("mm")]);
    }

    #[test]
    fn a_count_beyond_i64_is_unknown() {
        let column = column_of(ColumnType::Int, &[json!(u64::MAX), json!(7)]);
        assert!(matches!(column, Values::Int(counts) if counts == [None, Some(7)]));
    }

    #[test]
    fn a_time_counts_milliseconds_from_1970() {
        let time = json!("1970-01-01T00:01:02Z");
        assert_eq!(milliseconds_since_1970(&time), Some(62_000));
    }
}
