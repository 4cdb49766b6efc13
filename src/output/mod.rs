//! Renders rows: tables, CSV, JSON, Parquet, charts and pages; and writes the annotated trace.

pub(crate) mod annotate;
pub(crate) mod atomic;
pub(crate) mod chart;
pub(crate) mod columns;
pub(crate) mod document;
pub(crate) mod parquet;
pub(crate) mod report;
pub(crate) mod text;
pub(crate) mod views;

use serde::Serialize;

/// The version of every JSON document.
const SCHEMA_VERSION: u32 = 1;

/// `body` serialises as an object.
pub(crate) fn json(body: &impl Serialize) -> String {
    #[derive(Serialize)]
    struct Versioned<'a, T> {
        schema_version: u32,
        #[serde(flatten)]
        body: &'a T,
    }
    // Rows hold only text, numbers and maps with text keys, which always serialise.
    let text = serde_json::to_string_pretty(&Versioned { schema_version: SCHEMA_VERSION, body }).unwrap_or_default();
    text::json_for_terminal(text) + "\n"
}

/// A document that is only a table.
#[derive(Serialize)]
pub(crate) struct Rows<'a, T> {
    pub rows: &'a [T],
    pub diagnostics: &'a [crate::Diagnostic],
}
