//! Opens one side of a `diff`, which is a trace, a job, or a summary that was saved as JSON.
//!
//! A file is first read as a trace, and then as a summary. If it is neither, the error is about
//! what the file was meant to be:
//!
//! ```text
//! {"traceEvents": [{"ph": ...       damaged    the error of reading a trace
//! {"schema_version": 1, "pa         cut off    "the summary is damaged"
//! {"hidden_size": 4096}             other      the error of reading a trace
//! ```

use crate::analysis::diff::{Rule, RunFigures, Side};
use crate::api::{Analysis, Options, short_name};
use crate::error::{Error, ErrorKind, Result};
use crate::limits::{self, MAX_SUMMARY_BYTES, MAX_SUMMARY_VALUES};
use crate::read::Source;
use crate::units;
use std::io::Read;
use std::path::Path;
use std::sync::Arc;

/// Our own JSON documents state their version within this many bytes of their start.
const OPENING_BYTES: u64 = 200;

pub(crate) enum DiffInput {
    Trace(Arc<Analysis>),
    Summary(Box<RunFigures>),
}

impl DiffInput {
    pub fn open(path: &Path, options: &Options) -> Result<Self> {
        if path.is_dir() {
            return Ok(Self::Trace(Arc::new(Analysis::open(path, options)?)));
        }
        let source = Source::from_path(path).rereadable()?;
        match Analysis::read(source.clone(), options) {
            Ok(analysis) => Ok(Self::Trace(Arc::new(analysis))),
            Err(error) => Ok(Self::Summary(Box::new(read_summary(&source, error)?))),
        }
    }

    /// The trace or job, and `None` for a saved summary.
    pub fn analysis(&self) -> Option<&Analysis> {
        match self {
            Self::Trace(analysis) => Some(analysis),
            Self::Summary(_) => None,
        }
    }

    pub fn side(&self, rules: &[Rule]) -> Result<Side<'_>> {
        match self {
            Self::Trace(analysis) => analysis.side(rules),
            Self::Summary(figures) => Ok(Side {
                figures: RunFigures::clone(figures),
                trace: None,
            }),
        }
    }
}

/// Reads as a saved summary a file that failed as a trace, with `trace_error`.
fn read_summary(source: &Source, trace_error: Error) -> Result<RunFigures> {
    if source.stored_size() == Some(0) {
        let problem = "it is empty; save the summary, or export the trace, again";
        return Err(Error::input(source.name(), problem));
    }
    let is_meant_as_summary = opens_like_a_summary(source);
    if trace_error.kind() != ErrorKind::NotATrace && !is_meant_as_summary {
        return Err(trace_error);
    }
    let text = summary_text(source)?;
    match RunFigures::of_saved_summary(short_name(source.name()), source.name(), &text) {
        Ok(figures) => Ok(figures),
        Err(damage) if is_meant_as_summary || RunFigures::is_saved_summary(&text) => Err(damage),
        Err(_) => Err(trace_error),
    }
}

fn opens_like_a_summary(source: &Source) -> bool {
    let mut opening = Vec::new();
    // An error can be ignored, because the caller got the same one when it read the file as a
    // trace.
    let _ = source
        .open(None)
        .and_then(|stream| stream.take(OPENING_BYTES).read_to_end(&mut opening));
    String::from_utf8_lossy(&opening).contains("\"schema_version\"")
}

/// The text of a file, unless it is too large to be a summary.
fn summary_text(source: &Source) -> Result<Vec<u8>> {
    let text = source
        .open(None)
        .and_then(|stream| limits::read_at_most(stream, MAX_SUMMARY_BYTES))
        .map_err(|error| Error::unreadable(source.name(), &error))?;
    let Some(text) = text else {
        return Err(too_large(source, &units::bytes(MAX_SUMMARY_BYTES)));
    };
    if limits::has_more_values(&text, MAX_SUMMARY_VALUES) {
        let limit = format!("{} values", units::grouped(MAX_SUMMARY_VALUES as f64));
        return Err(too_large(source, &limit));
    }
    Ok(text)
}

fn too_large(source: &Source, limit: &str) -> Error {
    let problem = format!(
        "it is no profiler trace, and a saved summary may not have over {limit}; is it the right \
         file?"
    );
    Error::input(source.name(), problem)
}
