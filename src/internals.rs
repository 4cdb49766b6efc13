//! Single stages, for the benchmarks and the fuzzer. Nothing here is supported.

use crate::api::Options;
use crate::error::Result;
use crate::link::Links;
use crate::output::annotate::{
    Compression, {self},
};
use crate::output::chart::{
    Series, Style, {self},
};
use crate::read::{
    Source, {self},
};
use crate::run::Ledger;
use crate::trace::Trace;
use crate::{Analysis, GroupBy};
use std::sync::Arc;

/// A trace as the reader leaves it.
pub struct Read(Trace);

/// A trace and its links.
pub struct Linked(Trace, Links);

pub fn read(bytes: &Arc<[u8]>, options: &Options) -> Result<Read> {
    let source = Source::from_bytes("memory", Arc::clone(bytes));
    options
        .pool
        .install(|| read::read(&source, &options.read))
        .map(|(trace, _)| Read(trace))
}

pub fn link(Read(mut trace): Read) -> Linked {
    let links = Links::new(&mut trace);
    Linked(trace, links)
}

/// Gives the number of calls.
pub fn cost(Linked(trace, links): &mut Linked, options: &Options) -> usize {
    Ledger::new(trace, links, &options.settings, &Default::default())
        .calls
        .len()
}

pub fn analyse(bytes: &[u8], chunk_bytes: usize, options: &Options) -> Result<Analysis> {
    let mut options = options.clone();
    options.read.chunk_bytes = chunk_bytes;
    Analysis::read(Source::from_bytes("memory", bytes), &options)
}

pub fn annotate(analysis: &Analysis, as_gzip: bool) -> Result<Vec<u8>> {
    annotate::to_bytes(
        analysis,
        if as_gzip {
            Compression::Gzip
        } else {
            Compression::None
        },
    )
}

pub fn roofline(analysis: &Analysis) -> String {
    let summary = analysis.summary();
    let rows = analysis.ops(GroupBy::Shape);
    chart::roofline(
        &[Series {
            name: "memory",
            summary: &summary,
            rows: &rows,
        }],
        &Style::default(),
    )
    .svg
}
