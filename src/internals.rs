//! Single stages of the analysis, for the benchmarks and the fuzzer. Nothing here is supported.

use crate::api::Options;
use crate::error::Result;
use crate::link::Links;
use crate::output::annotate::{self, Compression};
use crate::output::chart::{self, Series, Style};
use crate::read::{self, Source};
use crate::run::{Ledger, Phases};
use crate::trace::Trace;
use crate::{Analysis, GroupBy};
use std::sync::Arc;

/// What messages call a trace that is given as bytes.
const SOURCE_NAME: &str = "memory";

/// A trace as the reader leaves it.
pub struct Read(Trace);

/// A trace and its links.
pub struct Linked(Trace, Links);

/// Parses a trace.
pub fn read(bytes: &Arc<[u8]>, options: &Options) -> Result<Read> {
    let source = Source::from_bytes(SOURCE_NAME, Arc::clone(bytes));
    let (mut traces, _layout) = options
        .pool
        .install(|| read::read(&source, &options.read))?;
    Ok(Read(traces.remove(0)))
}

/// Links kernels to their launches, operators and steps.
pub fn link(Read(mut trace): Read) -> Linked {
    let links = Links::new(&mut trace);
    Linked(trace, links)
}

/// Costs each call, and returns the number of calls.
pub fn cost(Linked(trace, links): &mut Linked, options: &Options) -> usize {
    let phases = Phases::new(trace, links);
    let ledger = Ledger::new(
        trace,
        links,
        &phases,
        &options.settings,
        &Default::default(),
    );
    ledger.calls.len()
}

/// Reads, links and costs a trace. A small `chunk_bytes` lets a short input cross the boundaries
/// between the reader's chunks.
pub fn analyse(bytes: &[u8], chunk_bytes: usize, options: &Options) -> Result<Analysis> {
    let mut options = options.clone();
    options.read.chunk_bytes = chunk_bytes;
    Analysis::read(Source::from_bytes(SOURCE_NAME, bytes), &options)
}

/// Writes the annotated trace to memory.
pub fn annotate(analysis: &Analysis, as_gzip: bool) -> Result<Vec<u8>> {
    let compression = if as_gzip {
        Compression::Gzip
    } else {
        Compression::None
    };
    annotate::to_bytes(analysis, compression)
}

/// Draws the roofline chart, as SVG.
pub fn roofline(analysis: &Analysis) -> String {
    let summary = analysis.summary();
    let rows = analysis.ops(GroupBy::Shape);
    let series = Series {
        name: SOURCE_NAME,
        summary: &summary,
        rows: &rows,
    };
    chart::roofline(&[series], &Style::default()).svg
}
