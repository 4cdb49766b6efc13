//! The columns of a row type, taken from its fields so that the two cannot drift apart.
//!
//! CSV, Parquet and data frames all need a table's columns before its first row, and also when it
//! has no rows. Wrapping a struct in `table_row!` lists them:
//!
//! ```text
//! table_row! {
//!     #[derive(Serialize)]
//!     struct Row {
//!         name: String,              the column "name", of text
//!         flops: Option<u64>,        the column "flops", of integers
//!         #[serde(flatten)]
//!         timeline: Timeline,        all the columns of Timeline, which is a table_row! too
//!         #[serde(skip)]
//!         group: Group,              no column
//!     }
//! }
//! ```
//!
//! The values come from the row's JSON, through [`cell`].

use crate::units::joined;
use serde_json::Value;

/// The type of a column's values.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum ColumnType {
    Text,
    Int,
    Float,
    Bool,
    /// A moment in time, which the JSON has as RFC 3339 text.
    #[cfg_attr(
        not(feature = "charts"),
        expect(dead_code, reason = "only a batch's rows have times")
    )]
    Time,
}

/// The name and type of a column.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct ColumnSchema {
    /// The name of a field in the row's JSON. A dot leads into a nested object.
    pub name: String,
    pub kind: ColumnType,
}

/// The value of a column in a row's JSON.
pub(crate) fn cell<'a>(row: &'a Value, column: &str) -> Option<&'a Value> {
    column.split('.').try_fold(row, Value::get)
}

/// A cell's value as text. A null is empty, and the items of a list are joined by semicolons.
pub(crate) fn cell_text(value: &Value) -> String {
    match value {
        Value::Null => String::new(),
        Value::String(text) => text.clone(),
        Value::Array(items) => joined(items.iter().map(cell_text), "; "),
        other => other.to_string(),
    }
}

/// A type that has columns in a table: a whole row, or one field of a row.
pub(crate) trait Columns {
    /// Appends the type's columns. `field` is the name of the field that has this type. A row that
    /// is flattened into another ignores that name, and uses those of its own fields.
    fn add_columns(field: &str, columns: &mut Vec<ColumnSchema>);

    /// The columns of a whole row.
    fn columns() -> Vec<ColumnSchema> {
        let mut columns = Vec::new();
        Self::add_columns("", &mut columns);
        columns
    }
}

impl<T: Columns> Columns for Option<T> {
    fn add_columns(field: &str, columns: &mut Vec<ColumnSchema>) {
        T::add_columns(field, columns);
    }
}

impl<T: Columns + ?Sized> Columns for &T {
    fn add_columns(field: &str, columns: &mut Vec<ColumnSchema>) {
        T::add_columns(field, columns);
    }
}

/// Declares that a field of any of these types is one column of the given [`ColumnType`].
macro_rules! column_type {
    ($kind:ident: $($type:ty),+) => {
        $(impl $crate::table::Columns for $type {
            fn add_columns(field: &str, columns: &mut Vec<$crate::table::ColumnSchema>) {
                columns.push($crate::table::ColumnSchema {
                    name: field.to_owned(),
                    kind: $crate::table::ColumnType::$kind,
                });
            }
        })+
    };
}
pub(crate) use column_type;

column_type!(Text: str, String, Vec<String>);
column_type!(Int: i32, u64, usize);
column_type!(Float: f64);
column_type!(Bool: bool);

/// Wraps a struct's definition, and makes a column of each field that serde writes.
macro_rules! table_row {
    ($(#[$outer:meta])* $visibility:vis struct $name:ident {
        $($(#[$($inner:tt)+])* $field_visibility:vis $field:ident: $type:ty,)+
    }) => {
        $(#[$outer])*
        $visibility struct $name {
            $($(#[$($inner)+])* $field_visibility $field: $type,)+
        }

        impl $crate::table::Columns for $name {
            fn add_columns(_: &str, columns: &mut Vec<$crate::table::ColumnSchema>) {
                $($crate::table::table_row!(@field columns, $field, $type, $([$($inner)+])*);)+
            }
        }
    };
    // The `@field` rules look at one field's attributes in turn. A skipped field has no column.
    (@field $columns:ident, $field:ident, $type:ty, [serde(skip)] $($rest:tt)*) => {};
    // A renamed field gives its column the new name.
    (@field $columns:ident, $field:ident, $type:ty, [serde(rename = $name:literal)] $($rest:tt)*) => {
        <$type as $crate::table::Columns>::add_columns($name, $columns)
    };
    // Any other attribute, such as a doc comment, is passed over.
    (@field $columns:ident, $field:ident, $type:ty, $other:tt $($rest:tt)*) => {
        $crate::table::table_row!(@field $columns, $field, $type, $($rest)*)
    };
    // With no attribute left, the column has the field's own name.
    (@field $columns:ident, $field:ident, $type:ty,) => {
        <$type as $crate::table::Columns>::add_columns(stringify!($field), $columns)
    };
}
pub(crate) use table_row;

/// Declares that a field of any of these types is in a row's JSON, but fits no cell of a table.
macro_rules! no_column {
    ($($type:ty),+) => {
        $(impl $crate::table::Columns for $type {
            fn add_columns(_: &str, _: &mut Vec<$crate::table::ColumnSchema>) {}
        })+
    };
}
pub(crate) use no_column;
