//! Writes a JSON document to a file or to standard output, indented for people to read.

use super::json::Versioned;
use super::text::JsonForTerminal;
use crate::disk::OutputFile;
use crate::error::Result;
use serde::Serialize;
use std::io::{self, BufWriter, Write};

/// Serde writes a few bytes at a time, which are gathered into writes of this size.
const BUFFER_BYTES: usize = 64 << 10;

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
