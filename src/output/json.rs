//! JSON documents, each with its version.

use super::text::JsonForTerminal;
use crate::diagnostic::Diagnostic;
use crate::disk::OutputFile;
use crate::error::Result;
use serde::Serialize;
use std::io::{
    BufWriter, Write, {self},
};

const SCHEMA_VERSION: u32 = 1;

#[derive(Serialize)]
struct Versioned<'a, T> {
    schema_version: u32,
    #[serde(flatten)]
    body: &'a T,
}

/// A document that is only a table.
#[derive(Serialize)]
pub(crate) struct Rows<'a, T> {
    pub rows: T,
    pub diagnostics: &'a [Diagnostic],
}

impl OutputFile {
    /// `body` serialises as an object.
    pub fn holding_json(mut self, body: &impl Serialize) -> Result<Self> {
        write(&mut self, body).map_err(|error| self.error(&error))?;
        Ok(self)
    }
}

fn write(file: &mut OutputFile, body: &impl Serialize) -> io::Result<()> {
    let mut text = JsonForTerminal(BufWriter::with_capacity(64 << 10, file));
    serde_json::to_writer_pretty(
        &mut text,
        &Versioned {
            schema_version: SCHEMA_VERSION,
            body,
        },
    )?;
    writeln!(text)?;
    text.flush()
}

/// `body` serialises as an object.
pub(crate) fn to_string(body: &impl Serialize) -> String {
    // Our keys are all text, which is the one thing that could fail.
    serde_json::to_string(&Versioned {
        schema_version: SCHEMA_VERSION,
        body,
    })
    .unwrap_or_default()
}
