//! Joins parsed chunks, in the order of the file, into one trace.
//!
//! The cut between two chunks is a guess. A wrong guess shows as a chunk that ends inside an event.
//! Such a chunk is joined with those that follow, and parsed again here.

use super::anchor::Anchor;
use super::chunks::Chunk;
use super::edges::pair_edges;
use super::envelope::Side;
use super::layout::{ByteLayout, ChunkLayout};
use super::lost_time::place_lost_events;
use super::parser::{Outcome, Parsed, Parser};
use super::records::{Edge, Seen};
use super::repair::{Damage, OpenEnd, without_padding};
use crate::control::Control;
use crate::diagnostic::{Code, Diagnostic};
use crate::read::limits::MAX_EVENT_BYTES;
use crate::read::limits::MAX_TOTAL_DURATION_NS;
use crate::read::problem::Problem;
use crate::trace::{Builder, Events, Ids, Metadata, Packer, Trace, WorkId};
use crate::units::counted;
use xxhash_rust::xxh3::xxh3_64;

/// One or more joined chunks that end inside an event.
struct Unfinished {
    chunk: Chunk,
    /// The chunk's length when it was last parsed.
    tried_length: usize,
}

pub(super) struct Assembler<'a> {
    /// Parses joined chunks.
    parser: Parser<'a>,
    strict: bool,
    unfinished: Option<Unfinished>,
    /// The position in the file at which the chunks that have been added end.
    bytes_added: u64,

    head: Side,
    /// Known once the last chunk has been added.
    tail: Option<Side>,
    builder: Builder,
    edges: Vec<Edge>,
    seen: Seen,
    damage: Damage,

    // These fields become the `ByteLayout`.
    head_length: usize,
    head_checksum: u64,
    chunks: Vec<ChunkLayout>,
    op_anchors: Packer<u32, Anchor>,
    gpu_anchors: Packer<WorkId, Anchor>,
}

impl<'a> Assembler<'a> {
    pub fn new(head_bytes: &[u8], parser: Parser<'a>, strict: bool) -> Result<Self, Problem> {
        let head = Side::head(head_bytes)?;
        Ok(Self {
            parser,
            strict,
            unfinished: None,
            bytes_added: 0,
            damage: head.damage,
            head,
            tail: None,
            builder: Builder::default(),
            edges: Vec::new(),
            seen: Seen::default(),
            head_length: head_bytes.len(),
            head_checksum: xxh3_64(head_bytes),
            chunks: Vec::new(),
            op_anchors: Packer::default(),
            gpu_anchors: Packer::default(),
        })
    }

    /// Takes the next chunk of the file, with what a worker made of it.
    pub fn accept(&mut self, chunk: Chunk, outcome: Outcome) -> Result<(), Problem> {
        match self.unfinished.take() {
            // The chunk starts inside an event, so the worker's outcome means nothing.
            Some(unfinished) => self.join(unfinished, chunk),
            None => self.add_or_keep(chunk, outcome?),
        }
    }

    fn join(&mut self, mut unfinished: Unfinished, mut next: Chunk) -> Result<(), Problem> {
        unfinished.chunk.bytes.append(&mut next.bytes);
        unfinished.chunk.is_last = next.is_last;
        let length = unfinished.chunk.bytes.len();
        let is_over_limit = length > MAX_EVENT_BYTES;

        // Parsing again only when the text has grown by half keeps the retries linear.
        let has_grown = length >= unfinished.tried_length + unfinished.tried_length / 2;
        if !has_grown && !next.is_last && !is_over_limit {
            self.unfinished = Some(unfinished);
            return Ok(());
        }

        let chunk = unfinished.chunk;
        if length > 2 * MAX_EVENT_BYTES {
            return Err(Problem::TooLarge(chunk.offset));
        }
        // No event may be this long, so what looks unfinished must be damaged.
        let open_end = if is_over_limit {
            OpenEnd::Mend
        } else {
            OpenEnd::AskForMore
        };
        let parsed = self.parser.parse(&chunk, open_end)?;
        self.add_or_keep(chunk, parsed)
    }

    /// Adds a chunk to the trace or, if it ends inside an event, keeps it to join with the next.
    fn add_or_keep(&mut self, chunk: Chunk, parsed: Option<Parsed>) -> Result<(), Problem> {
        let Some(parsed) = parsed else {
            self.unfinished = Some(Unfinished {
                tried_length: chunk.bytes.len(),
                chunk,
            });
            return Ok(());
        };
        self.bytes_added = chunk.offset + chunk.bytes.len() as u64;
        self.damage.add(parsed.damage);
        if chunk.is_last {
            let tail = self.read_tail(&chunk, parsed.tail_at)?;
            self.damage.add(tail.damage);
            self.tail = Some(tail);
        }
        if self.strict
            && let Some(offset) = self.damage.first
        {
            return Err(Problem::Invalid(offset));
        }
        self.add_records(&chunk, parsed);
        if self.builder.is_overfull() {
            return Err(Problem::TooMuch(chunk.offset));
        }
        Ok(())
    }

    fn read_tail(&self, last_chunk: &Chunk, tail_at: Option<usize>) -> Result<Side, Problem> {
        let form = self.head.form();
        let Some(at) = tail_at else {
            return Ok(Side::missing_tail(form));
        };
        let bytes = &without_padding(&last_chunk.bytes)[at..];
        Side::tail(bytes, last_chunk.offset + at as u64, form)
    }

    fn add_records(&mut self, chunk: &Chunk, parsed: Parsed) {
        let earlier = self.builder.counts();
        let records = parsed.records;
        self.chunks.push(ChunkLayout {
            length: chunk.bytes.len(),
            checksum: parsed.checksum,
            is_last: chunk.is_last,
            opens_events: self.seen.events == 0,
            was_repaired: parsed.was_repaired,
            was_stripped: parsed.was_stripped,
            ops: Ids::new(earlier.ops..earlier.ops + records.op_anchors.len()),
            gpu: Ids::new(earlier.gpu..earlier.gpu + records.gpu_anchors.len()),
        });
        self.op_anchors.extend(&records.op_anchors);
        self.gpu_anchors.extend(&records.gpu_anchors);
        for mut edge in records.edges {
            edge.record = edge.record.map(|record| record.after(earlier));
            self.edges.push(edge);
        }
        self.seen.add(records.seen);
        self.builder.add(records.events);
    }

    /// Makes the trace, which still lacks its symbols. `stream_was_cut_off` says that the
    /// compressed data ended early.
    pub fn finish(mut self, stream_was_cut_off: bool) -> Result<(Trace, ByteLayout), Problem> {
        let mut tail = self.tail.ok_or(Problem::CutOffEarly)?;
        let is_cut_off = stream_was_cut_off || tail.is_cut_off;
        let mut seen = self.seen;
        if seen.events == 0 {
            return Err(if is_cut_off {
                Problem::CutOffEarly
            } else {
                Problem::Empty
            });
        }
        if is_cut_off && self.strict {
            return Err(Problem::CutOff(self.bytes_added));
        }

        let (events, ops_in_file) = self.builder.finish(|events| {
            seen.unpaired = pair_edges(self.edges, events);
            seen.misplaced = place_lost_events(events);
        });
        if seen.xla_processes > 0 && events.operators.len() == 0 && events.gpu.is_empty() {
            return Err(Problem::Xla);
        }
        if total_duration(&events) > MAX_TOTAL_DURATION_NS as u128 {
            return Err(Problem::TooMuch(self.bytes_added));
        }

        let mut metadata = Metadata {
            has_python_stacks: seen.python_frames > 0,
            has_foreign_device: seen.foreign > 0,
            has_untyped_inputs: seen.untyped_inputs > 0,
            ..Metadata::default()
        };
        self.head.move_into(&mut metadata)?;
        tail.move_into(&mut metadata)?;

        let mut diagnostics = Vec::new();
        if let Some(first) = self.damage.first {
            diagnostics.push(repaired_warning(self.damage.count, first));
        }
        if is_cut_off {
            diagnostics.push(truncated_warning(self.bytes_added, seen.events));
        }
        seen.assumed_dtypes = seen.assumed_dtypes.max(metadata.assumed_dtypes_of_export);
        diagnostics.extend(seen.diagnostics());

        let trace = Trace {
            events,
            metadata,
            diagnostics,
            ..Trace::default()
        };
        let layout = ByteLayout {
            head: self.head.text,
            tail: tail.text,
            head_length: self.head_length,
            head_checksum: self.head_checksum,
            chunks: self.chunks,
            ops_in_file,
            op_anchors: self.op_anchors.finish(),
            gpu_anchors: self.gpu_anchors.finish(),
        };
        Ok((trace, layout))
    }
}

/// The durations of all operators and GPU events together, in nanoseconds.
fn total_duration(events: &Events) -> u128 {
    let Events { ops, gpu, .. } = events;
    let on_host = ops.ids().sum(|id| Some(ops.get(id).span.length() as u128));
    let on_gpu = gpu.ids().sum(|id| Some(gpu.get(id).span.length() as u128));
    on_host + on_gpu
}

fn repaired_warning(count: usize, first_offset: u64) -> Diagnostic {
    let message = format!(
        "repaired invalid JSON in {}, the first at byte {first_offset}; {} writes a valid copy",
        counted(count, "place"),
        Control::Annotate
    );
    Diagnostic::warning(Code::Repaired, count, message)
}

fn truncated_warning(length: u64, whole_events: usize) -> Diagnostic {
    let message = format!(
        "the file is cut off at byte {length}; its {} are kept, and totals may be too low",
        counted(whole_events, "whole event")
    );
    Diagnostic::warning(Code::Truncated, 1, message)
}
