//! JSON documents. Each is an object whose first field is the version of its schema.

use super::text::JsonForTerminal;
use crate::diagnostic::Diagnostic;
use crate::disk::OutputFile;
use crate::error::Result;
use serde::Serialize;
use std::io::{self, BufWriter, Write};

const SCHEMA_VERSION: u32 = 1;

/// Serde writes a few bytes at a time, which are gathered into writes of this size.
const BUFFER_BYTES: usize = 64 << 10;

/// The fields of `body`, after the version.
#[derive(Serialize)]
struct Versioned<'a, T> {
    schema_version: u32,
    #[serde(flatten)]
    body: &'a T,
}

impl<'a, T> Versioned<'a, T> {
    fn new(body: &'a T) -> Self {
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

impl OutputFile {
    /// Writes an indented document. `body` must serialise as an object.
    pub fn holding_json(mut self, body: &impl Serialize) -> Result<Self> {
        write_indented(&mut self, body).map_err(|error| self.error(&error))?;
        Ok(self)
    }
}

fn write_indented(file: &mut OutputFile, body: &impl Serialize) -> io::Result<()> {
    let mut out = JsonForTerminal(BufWriter::with_capacity(BUFFER_BYTES, file));
    serde_json::to_writer_pretty(&mut out, &Versioned::new(body))?;
    writeln!(out)?;
    out.flush()
}

/// A document on one line. `body` must serialise as an object.
pub(crate) fn to_string(body: &impl Serialize) -> String {
    // Serialising fails only for a map whose keys are not text, and no result has one.
    serde_json::to_string(&Versioned::new(body)).unwrap_or_default()
}
