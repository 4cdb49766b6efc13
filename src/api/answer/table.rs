//! Rows as typed columns, for data frames.

use crate::table::{ColumnType, Columns, cell};
use rayon::prelude::*;
use serde::{Deserialize, Serialize};
use serde_json::Value;

/// One column of an [`Answer`](super::Answer)'s table.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Column {
    /// That of its field in the JSON.
    pub name: String,
    /// One for each row.
    pub values: Values,
}

/// `None` means unknown. There will be no other types, so a match needs no further arm.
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

pub(super) fn empty<Row: Columns>() -> Vec<Column> {
    let column = |own: crate::table::Column| {
        let values = match own.kind {
            ColumnType::Text | ColumnType::Time => Values::Text(Vec::new()),
            ColumnType::Int => Values::Int(Vec::new()),
            ColumnType::Float => Values::Float(Vec::new()),
            ColumnType::Bool => Values::Bool(Vec::new()),
        };
        Column {
            name: own.name,
            values,
        }
    };
    Row::columns().into_iter().map(column).collect()
}

pub(super) fn extend<Row: Serialize + Sync>(columns: &mut [Column], rows: &[Row]) {
    let rows: Vec<Value> = rows
        .par_iter()
        .map(|row| serde_json::to_value(row).unwrap_or_default())
        .collect();
    columns.par_iter_mut().for_each(|Column { name, values }| {
        let cells = rows
            .iter()
            .map(|row| cell(row, name).unwrap_or(&Value::Null));
        match values {
            Values::Text(all) => all.extend(
                cells.map(|cell| (!cell.is_null()).then(|| crate::output::csv::text_of(cell))),
            ),
            Values::Int(all) => all.extend(cells.map(Value::as_i64)),
            Values::Float(all) => all.extend(cells.map(Value::as_f64)),
            Values::Bool(all) => all.extend(cells.map(Value::as_bool)),
        }
    });
}
