//! JSON documents. Each is an object whose first field is the version of its schema.

use crate::diagnostic::Diagnostic;
use serde::Serialize;

const SCHEMA_VERSION: u32 = 1;

/// The fields of `body`, after the version.
#[derive(Serialize)]
pub(super) struct Versioned<'a, T> {
    schema_version: u32,
    #[serde(flatten)]
    body: &'a T,
}

impl<'a, T> Versioned<'a, T> {
    pub fn new(body: &'a T) -> Self {
        Self {
            schema_version: SCHEMA_VERSION,
            body,
        }
    }
}

/// The body of a document that is only a table.
#[derive(Serialize)]
pub(crate) struct Rows<'a, T> {
    pub rows: T,
    pub diagnostics: &'a [Diagnostic],
}

/// A document on one line. `body` must serialise as an object.
pub(crate) fn to_string(body: &impl Serialize) -> String {
    // Serialising fails only for a map whose keys are not text, and no result has one.
    serde_json::to_string(&Versioned::new(body)).unwrap_or_default()
}
