//! Joins parsed chunks, in order, into one trace.

use crate::control::Control;
use crate::diagnostic::{Code, Diagnostic};
use crate::read::MAX_EVENT_BYTES;
use crate::read::kineto::anchor::Anchor;
use crate::read::kineto::chunks::Chunk;
use crate::read::kineto::edges::pair_edges;
use crate::read::kineto::envelope::Side;
use crate::read::kineto::layout::{ChunkLayout, Layout};
use crate::read::kineto::lost_time::place_lost_events;
use crate::read::kineto::parser::{Outcome, Parsed, Parser};
use crate::read::kineto::records::{Edge, Seen};
use crate::read::kineto::repair::{Damage, without_padding};
use crate::read::problem::Problem;
use crate::trace::{Builder, Events, Ids, Metadata, Packer, Trace, WorkId};
use crate::units::counted;

pub(crate) struct Assembler<'a> {
    parser: Parser<'a>,
    strict: bool,
    head: Side,
    head_length: usize,
    head_checksum: u64,
    tail: Option<Side>,
    /// Chunks that were cut at a wrong guess, and their length when last tried.
    unfinished: Option<(Chunk, usize)>,
    builder: Builder,
    edges: Vec<Edge>,
    seen: Seen,
    damage: Damage,
    chunks: Vec<ChunkLayout>,
    op_anchors: Packer<u32, Anchor>,
    gpu_anchors: Packer<WorkId, Anchor>,
    length: u64,
}

impl<'a> Assembler<'a> {
    pub fn new(head_bytes: Vec<u8>, parser: Parser<'a>, strict: bool) -> Result<Self, Problem> {
        let head = Side::head(&head_bytes)?;
        Ok(Self {
            parser,
            strict,
            damage: head.damage,
            head,
            head_length: head_bytes.len(),
            head_checksum: xxhash_rust::xxh3::xxh3_64(&head_bytes),
            tail: None,
            unfinished: None,
            builder: Builder::default(),
            edges: Vec::new(),
            seen: Seen::default(),
            chunks: Vec::new(),
            op_anchors: Packer::default(),
            gpu_anchors: Packer::default(),
            length: 0,
        })
    }

    pub fn accept(&mut self, mut chunk: Chunk, mut outcome: Outcome) -> Result<(), Problem> {
        if let Some((mut joined, tried)) = self.unfinished.take() {
            joined.bytes.append(&mut chunk.bytes);
            chunk = Chunk {
                is_last: chunk.is_last,
                ..joined
            };
            let over_limit = chunk.bytes.len() > MAX_EVENT_BYTES;
            // Trying again only at half as much again keeps the retries linear.
            if chunk.bytes.len() < tried + tried / 2 && !chunk.is_last && !over_limit {
                self.unfinished = Some((chunk, tried));
                return Ok(());
            }
            if chunk.bytes.len() > 2 * MAX_EVENT_BYTES {
                return Err(Problem::TooLarge(chunk.offset));
            }
            outcome = self.parser.parse_with(&chunk, over_limit);
        }
        match outcome? {
            Some(parsed) => self.append(&chunk, parsed),
            None => {
                let tried = chunk.bytes.len();
                self.unfinished = Some((chunk, tried));
                Ok(())
            }
        }
    }

    fn append(&mut self, chunk: &Chunk, parsed: Parsed) -> Result<(), Problem> {
        self.length = chunk.offset + chunk.bytes.len() as u64;
        self.damage.add(parsed.damage);
        if chunk.is_last {
            let bytes = parsed
                .tail_at
                .map(|at| &without_padding(&chunk.bytes)[at..]);
            let offset = chunk.offset + parsed.tail_at.unwrap_or(0) as u64;
            let tail = self
                .tail
                .insert(Side::tail(bytes, offset, self.head.is_bare_array())?);
            self.damage.add(tail.damage);
        }
        if self.strict
            && let Some(offset) = self.damage.first
        {
            return Err(Problem::Invalid(offset));
        }
        let earlier = self.builder.counts();
        let records = parsed.records;
        self.chunks.push(ChunkLayout {
            length: chunk.bytes.len(),
            checksum: parsed.checksum,
            is_last: chunk.is_last,
            opens_events: self.seen.events == 0,
            rewrites: parsed.rewrites,
            ops: Ids::new(earlier.ops..earlier.ops + records.op_anchors.len()),
            gpu: Ids::new(earlier.gpu..earlier.gpu + records.gpu_anchors.len()),
        });
        self.op_anchors.extend(&records.op_anchors);
        self.gpu_anchors.extend(&records.gpu_anchors);
        let in_file = |edge: Edge| Edge {
            record: edge.record.map(|record| record.after(earlier)),
            ..edge
        };
        self.edges.extend(records.edges.into_iter().map(in_file));
        self.seen.add(records.seen);
        self.builder.add(records.events);
        if self.builder.is_overfull() {
            Err(Problem::TooMuch(chunk.offset))
        } else {
            Ok(())
        }
    }

    pub fn finish(mut self, stream_cut_off: bool) -> Result<(Trace, Layout), Problem> {
        let mut tail = self.tail.ok_or(Problem::CutOffEarly)?;
        let cut_off = stream_cut_off || tail.cut_off;
        match (cut_off, self.seen.events) {
            (true, 0) => return Err(Problem::CutOffEarly),
            (false, 0) => return Err(Problem::Empty),
            (true, _) if self.strict => return Err(Problem::CutOff(self.length)),
            _ => {}
        }
        let mut seen = self.seen;
        let (events, ops_in_file) = self.builder.finish(|events| {
            seen.unpaired = pair_edges(self.edges, events);
            seen.misplaced = place_lost_events(events);
        });
        if seen.xla_processes > 0 && events.operators.len() == 0 && events.gpu.is_empty() {
            return Err(Problem::Xla);
        }
        if could_overflow(&events) {
            return Err(Problem::TooMuch(self.length));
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
        if let Damage {
            count,
            first: Some(first),
        } = self.damage
        {
            let message = format!(
                "repaired invalid JSON in {}, the first at byte {first}; {} writes a valid copy",
                counted(count, "place"),
                Control::Annotate
            );
            diagnostics.push(Diagnostic::warning(Code::Repaired, count, message));
        }
        if cut_off {
            let message = format!(
                "the file is cut off at byte {}; its {} are kept, and totals may be too low",
                self.length,
                counted(seen.events, "whole event")
            );
            diagnostics.push(Diagnostic::warning(Code::Truncated, 1, message));
        }
        diagnostics.extend(seen.diagnostics());
        let layout = Layout {
            head: self.head.text,
            head_length: self.head_length,
            head_checksum: self.head_checksum,
            tail: tail.text,
            chunks: self.chunks,
            ops_in_file,
            op_anchors: self.op_anchors.finish(),
            gpu_anchors: self.gpu_anchors.finish(),
        };
        Ok((
            Trace {
                events,
                metadata,
                diagnostics,
                ..Trace::default()
            },
            layout,
        ))
    }
}

/// Below this bound, no later sum of durations can overflow.
fn could_overflow(events: &Events) -> bool {
    let on_host = events
        .ops
        .ids()
        .sum(|id| Some(events.ops.get(id).span.length() as u128));
    let on_gpu = events
        .gpu
        .ids()
        .sum(|id| Some(events.gpu.get(id).span.length() as u128));
    on_host + on_gpu > i64::MAX as u128 / 4
}
