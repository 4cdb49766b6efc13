//! The columns of a row type, taken from its fields so that the two cannot drift apart.

use serde_json::Value;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum ColumnType {
    Text,
    Int,
    Float,
    Bool,
    Time,
}

/// It has the name of a field in the row's JSON; a dot leads into a nested object.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Column {
    pub name: String,
    pub kind: ColumnType,
}

/// The value of a column in a row's JSON.
pub(crate) fn cell<'a>(row: &'a Value, column: &str) -> Option<&'a Value> {
    column.split('.').try_fold(row, Value::get)
}

/// A row, or a field of one.
pub(crate) trait Columns {
    /// `field` names it in the row around it. A row that is flattened into another ignores it.
    fn add_columns(field: &str, columns: &mut Vec<Column>);

    fn columns() -> Vec<Column> {
        let mut columns = Vec::new();
        Self::add_columns("", &mut columns);
        columns
    }
}

impl<T: Columns> Columns for Option<T> {
    fn add_columns(field: &str, columns: &mut Vec<Column>) {
        T::add_columns(field, columns);
    }
}

impl<T: Columns + ?Sized> Columns for &T {
    fn add_columns(field: &str, columns: &mut Vec<Column>) {
        T::add_columns(field, columns);
    }
}

/// Makes each of these types one column.
macro_rules! column_type {
    ($kind:ident: $($type:ty),+) => {
        $(impl $crate::table::Columns for $type {
            fn add_columns(field: &str, columns: &mut Vec<$crate::table::Column>) {
                columns.push($crate::table::Column { name: field.to_owned(), kind: $crate::table::ColumnType::$kind });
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
            fn add_columns(_: &str, columns: &mut Vec<$crate::table::Column>) {
                $($crate::table::table_row!(@field columns, $field, $type, $([$($inner)+])*);)+
            }
        }
    };
    (@field $columns:ident, $field:ident, $type:ty, [serde(skip)] $($rest:tt)*) => {};
    (@field $columns:ident, $field:ident, $type:ty, [serde(rename = $name:literal)] $($rest:tt)*) => {
        <$type as $crate::table::Columns>::add_columns($name, $columns)
    };
    (@field $columns:ident, $field:ident, $type:ty, $other:tt $($rest:tt)*) => {
        $crate::table::table_row!(@field $columns, $field, $type, $($rest)*)
    };
    (@field $columns:ident, $field:ident, $type:ty,) => {
        <$type as $crate::table::Columns>::add_columns(stringify!($field), $columns)
    };
}
pub(crate) use table_row;

/// For types that are in a row's JSON, but fit no cell.
macro_rules! no_column {
    ($($type:ty),+) => {
        $(impl $crate::table::Columns for $type {
            fn add_columns(_: &str, _: &mut Vec<$crate::table::Column>) {}
        })+
    };
}
pub(crate) use no_column;
