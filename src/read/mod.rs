//! Bytes to [`Trace`]: open, cut into chunks, parse on worker threads, repair.
//! Every era's spelling ends in this folder.

mod kineto;
mod nvtx;
mod problem;
mod source;
mod spool;
mod symbols;

pub(crate) use kineto::anchor::{Anchor, AnchorKind};
pub(crate) use kineto::json::boundary::event_ranges;
pub(crate) use kineto::json::number::nanoseconds;
pub(crate) use kineto::layout::Layout;
pub(crate) use kineto::rewrite::outline::{is_python_frame, outline, text_label};
pub(crate) use kineto::rewrite::reread::{RawChunk, Rereader};
pub(crate) use source::{Progress, Source, decompress};

use crate::error::Result;
use crate::parallel::{lock, ordered_map};
use crate::trace::{Dtype, Symbols, Trace};
use kineto::assemble::Assembler;
use kineto::chunks::Chunks;
use kineto::parser::Parser;
use problem::Problem;
use std::sync::Mutex;

/// The largest event, and the most metadata on either side of the events.
const MAX_EVENT_BYTES: usize = 64_000_000;
/// The most values in one event. A fused optimizer step over 10,000 tensors has about 200,000.
const MAX_EVENT_VALUES: usize = 4_000_000;
/// The most values in the metadata on either side of the events. The recorder stores four for each module.
const MAX_METADATA_VALUES: usize = 1_000_000;
/// Events that are not analysed take no memory, so only this ends a stream of them. It is about two billion events.
const MAX_TRACE_BYTES: u64 = 500_000_000_000;
/// The GPUs and process groups that one trace lists. Each is searched for, so the lists must stay short.
const MAX_LISTED: usize = 4096;
/// Far beyond any cluster, and small enough to multiply a tensor's size by.
const MAX_WORLD_SIZE: u64 = 1 << 24;
const MAX_DEPTH: usize = 128;
const MAX_TENSOR_RANK: usize = 64;

#[derive(Clone)]
pub(crate) struct ReadOptions {
    pub chunk_bytes: usize,
    /// Refuse what would need repair, or is cut off.
    pub strict: bool,
    /// For tensors whose trace records none.
    pub dtype: Option<Dtype>,
    pub progress: Option<Progress>,
}

impl Default for ReadOptions {
    fn default() -> Self {
        // A chunk, its copy and its tape fit one core's L2 cache.
        Self {
            chunk_bytes: 128 << 10,
            strict: false,
            dtype: None,
            progress: None,
        }
    }
}

/// Pass 1. The layout lets [`Rereader`] find the same chunks again.
pub(crate) fn read(source: &Source, options: &ReadOptions) -> Result<(Trace, Layout)> {
    read_stream(source, options).map_err(|problem| problem.into_error(source.name()))
}

fn read_stream(
    source: &Source,
    options: &ReadOptions,
) -> std::result::Result<(Trace, Layout), Problem> {
    let mut chunks = Chunks::new(source.open(options.progress.clone())?, options.chunk_bytes);
    let head = chunks.head()?;
    let symbols = Mutex::new(Symbols::default());
    let new_parser = || Parser::new(&symbols, options.dtype);
    let mut assembler = Assembler::new(head, new_parser(), options.strict)?;
    ordered_map(
        || chunks.next(),
        new_parser,
        |parser, chunk| chunk.map(|chunk| (parser.parse(&chunk), chunk)),
        |parsed| parsed.and_then(|(outcome, chunk)| assembler.accept(chunk, outcome)),
    )?;
    let (mut trace, layout) = assembler.finish(chunks.was_cut_off())?;
    trace.symbols = std::mem::take(&mut lock(&symbols));
    Ok((trace, layout))
}
