//! The Chrome JSON that Kineto, PyTorch's profiler, writes. Every spelling that it has had since
//! 2021 ends in this folder, and so does every byte offset.
//!
//! ```text
//! {"deviceProperties": [...], "traceEvents": [     the head
//!   {"ph": "X", ...}, {"ph": "X", ...}             a chunk of events
//!   , {"ph": "X", ...}, {"ph": "X", ...}           another chunk
//! ], "traceName": "..."}                           the tail
//! ```
//!
//! The **first pass**, [`read`], makes the trace:
//!
//! 1. `chunks` cuts the stream where one event seems to end and the next to begin.
//! 2. `parser` parses each chunk on a worker thread, and `decode` makes records of its events. An
//!    event that repeats an earlier one, but for its times and ids, is only compared with it. A
//!    chunk that is not valid JSON goes through `repair` first, so that a clean file pays nothing
//!    for the tolerance. `strip` removes earlier annotations.
//! 3. `assemble` adds the records to the trace in the order of the file, and has `envelope` read
//!    the head and the tail. At the end, `edges` and `lost_time` settle what needs the whole file.
//!
//! The **second pass**, [`rewrite`], writes the trace again with annotations. It finds the chunks
//! and events by the [`ByteLayout`] that the first pass kept.

mod anchor;
mod assemble;
mod chunks;
mod decode;
mod edges;
mod envelope;
mod json;
mod layout;
mod lost_time;
mod parser;
mod records;
mod repair;
pub(crate) mod rewrite;
mod strip;
#[cfg(test)]
mod tests;
mod write;

pub(crate) use layout::ByteLayout;
pub(crate) use write::write;

use super::ReadOptions;
use super::input::Input;
use super::limits::MAX_EVENT_BYTES;
use super::problem::Problem;
use crate::parallel::{lock, ordered_map};
use crate::trace::{Symbols, Trace};
use assemble::Assembler;
use chunks::Chunks;
use parser::Parser;
use repair::OpenEnd;
use std::sync::Mutex;

/// The first pass, over an input that starts as JSON does.
pub(super) fn read(input: Input, options: &ReadOptions) -> Result<(Trace, ByteLayout), Problem> {
    let mut chunks = Chunks::new(input);
    let head = chunks.head()?;
    let symbols = Mutex::new(Symbols::default());
    let new_parser = || Parser::new(&symbols, options.dtype);
    let mut assembler = Assembler::new(&head, new_parser(), options.strict)?;
    ordered_map(
        || chunks.next(),
        new_parser,
        |parser, chunk| {
            let chunk = chunk?;
            let outcome = parser.parse(&chunk, OpenEnd::AskForMore);
            Ok((chunk, outcome))
        },
        |parsed: Result<_, Problem>| {
            let (chunk, outcome) = parsed?;
            assembler.accept(chunk, outcome)
        },
    )?;
    let (mut trace, layout) = assembler.finish(chunks.was_cut_off())?;
    trace.symbols = std::mem::take(&mut lock(&symbols));
    Ok((trace, layout))
}

/// Refuses the start of a stream if it holds only metadata, or an event without end. Cutting the
/// text into chunks is enough to show either, so nothing is parsed.
pub(super) fn check_has_events(input: Input) -> Result<(), Problem> {
    let mut chunks = Chunks::new(input);
    match chunks.head() {
        Ok(_) => {}
        // The input is only a part of the stream, so compressed data is expected to end early.
        Err(_) if chunks.was_cut_off() => return Ok(()),
        Err(problem) => return Err(problem),
    }
    for chunk in chunks {
        if chunk?.offset > MAX_EVENT_BYTES as u64 {
            break;
        }
    }
    Ok(())
}
