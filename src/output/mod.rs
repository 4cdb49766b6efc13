//! Renders results, and computes none.
//!
//! - For people, `views` turns a result into a `document`, which renders to a terminal, Markdown or
//!   HTML. `chart` draws pictures, and `report` writes whole pages.
//! - For programs, `json`, `csv`, `parquet` and `columns` write the fields that serde gives a row.
//! - `annotate` writes the trace itself again, with costs on its events.
//! - `text` escapes the names that come from a trace, for each of these forms.

pub(crate) mod annotate;
#[cfg(feature = "charts")]
pub(crate) mod chart;
pub(crate) mod columns;
#[cfg(feature = "charts")]
pub(crate) mod csv;
pub(crate) mod document;
pub(crate) mod json;
#[cfg(feature = "charts")]
mod json_file;
#[cfg(feature = "parquet")]
pub(crate) mod parquet;
#[cfg(feature = "charts")]
pub(crate) mod report;
pub(crate) mod text;
pub(crate) mod views;
