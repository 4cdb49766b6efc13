//! Joins parsed batches, in order, into one trace.

use super::MAX_EVENT_BYTES;
use super::batches::Batch;
use super::envelope::Side;
use super::event::{Edge, Record, Records, Seen};
use super::parser::{Outcome, Parsed, Parser};
use super::problem::Problem;
use super::repair::{Damage, without_padding};
use super::replay::{BatchLayout, Layout};
use crate::diagnostic::Diagnostic;
use crate::trace::{Events, MAX_RECORDS, Metadata, Span, Trace};
use crate::units::counted;
use rustc_hash::FxHashMap;

pub(super) struct Assembler<'a> {
    parser: Parser<'a>,
    strict: bool,
    head: Side,
    head_length: usize,
    tail: Option<Side>,
    /// Batches that were cut at a wrong guess, and their length when last tried.
    unfinished: Option<(Batch, usize)>,
    all: Records,
    damage: Damage,
    batches: Vec<BatchLayout>,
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
            tail: None,
            unfinished: None,
            all: Records::default(),
            batches: Vec::new(),
            length: 0,
        })
    }

    pub fn accept(&mut self, mut batch: Batch, mut outcome: Outcome) -> Result<(), Problem> {
        if let Some((mut joined, tried)) = self.unfinished.take() {
            joined.bytes.append(&mut batch.bytes);
            batch = Batch { is_last: batch.is_last, ..joined };
            let over_limit = batch.bytes.len() > MAX_EVENT_BYTES;
            // Trying again only at half as much again keeps the retries linear.
            if batch.bytes.len() < tried + tried / 2 && !batch.is_last && !over_limit {
                self.unfinished = Some((batch, tried));
                return Ok(());
            }
            if batch.bytes.len() > 2 * MAX_EVENT_BYTES {
                return Err(Problem::TooLarge(batch.offset));
            }
            outcome = self.parser.parse_with(&batch, over_limit);
        }
        match outcome? {
            Some(parsed) => self.append(&batch, parsed),
            None => {
                let tried = batch.bytes.len();
                self.unfinished = Some((batch, tried));
                Ok(())
            }
        }
    }

    fn append(&mut self, batch: &Batch, parsed: Parsed) -> Result<(), Problem> {
        self.length = batch.offset + batch.bytes.len() as u64;
        self.damage.add(parsed.damage);
        if batch.is_last {
            let bytes = parsed.tail_at.map(|at| &without_padding(&batch.bytes)[at..]);
            let offset = batch.offset + parsed.tail_at.unwrap_or(0) as u64;
            let tail = self.tail.insert(Side::tail(bytes, offset, self.head.is_bare_array())?);
            self.damage.add(tail.damage);
        }
        if self.strict
            && let Some(offset) = self.damage.first
        {
            return Err(Problem::Invalid(offset));
        }
        let (all, Records { mut events, edges, seen }) = (&mut self.all.events, parsed.records);
        self.batches.push(BatchLayout {
            length: batch.bytes.len(),
            is_last: batch.is_last,
            opens_events: self.all.seen.events == 0,
            rewrites: parsed.rewrites,
            ops: all.ops.len()..all.ops.len() + events.ops.len(),
            gpu: all.gpu.len()..all.gpu.len() + events.gpu.len(),
        });
        self.all.edges.extend(
            edges.into_iter().map(|edge| Edge { record: edge.record.map(|record| after(all, record)), ..edge }),
        );
        all.ops.append(&mut events.ops);
        all.launches.append(&mut events.launches);
        all.gpu.append(&mut events.gpu);
        all.frames.append(&mut events.frames);
        all.memory.append(&mut events.memory);
        all.producers.append(&mut events.producers);
        self.all.seen.add(seen);
        let longest =
            [all.ops.len(), all.launches.len(), all.gpu.len(), all.frames.len(), all.memory.len()].into_iter().max();
        if longest > Some(MAX_RECORDS) { Err(Problem::TooMuch(batch.offset)) } else { Ok(()) }
    }

    pub fn finish(self, stream_cut_off: bool) -> Result<(Trace, Layout), Problem> {
        let tail = self.tail.ok_or(Problem::CutOffEarly)?;
        let Records { mut events, edges, seen } = self.all;
        let cut_off = stream_cut_off || tail.cut_off;
        match (cut_off, seen.events) {
            (true, 0) => return Err(Problem::CutOffEarly),
            (false, 0) => return Err(Problem::Empty),
            (true, _) if self.strict => return Err(Problem::CutOff(self.length)),
            _ => {}
        }
        let unpaired = pair_edges(edges, &mut events);
        // With this bound, no later sum of durations can overflow.
        let spans = events.ops.iter().map(|op| op.span).chain(events.gpu.iter().map(|event| event.span));
        if spans.map(|span| i128::from(span.length())).sum::<i128>() > i128::from(i64::MAX / 4) {
            return Err(Problem::TooMuch(self.length));
        }
        let mut metadata = Metadata {
            has_python_stacks: seen.python_frames > 0,
            has_foreign_device: seen.foreign > 0,
            ..Metadata::default()
        };
        self.head.read_into(&mut metadata);
        tail.read_into(&mut metadata);

        let mut diagnostics = Vec::new();
        if let Damage { count, first: Some(first) } = self.damage {
            let message = format!(
                "repaired invalid JSON in {}, the first at byte {first}; `annotate` writes a valid copy",
                counted(count, "place")
            );
            diagnostics.push(Diagnostic::warning("repaired", count, message));
        }
        if cut_off {
            let message = format!(
                "the file is cut off at byte {}; its {} are kept, and totals may be too low",
                self.length,
                counted(seen.events, "whole event")
            );
            diagnostics.push(Diagnostic::warning("truncated", 1, message));
        }
        diagnostics.extend(seen.diagnostics(unpaired));
        let layout =
            Layout { head: self.head.text, head_length: self.head_length, tail: tail.text, batches: self.batches };
        Ok((Trace { events, metadata, diagnostics, ..Trace::default() }, layout))
    }
}

/// A batch's own record, as an index into everything read before it.
fn after(all: &Events, record: Record) -> Record {
    match record {
        Record::Op(index) => Record::Op(all.ops.len() + index),
        Record::Launch(index) => Record::Launch(all.launches.len() + index),
        Record::Gpu(index) => Record::Gpu(all.gpu.len() + index),
        Record::Frame(index) => Record::Frame(all.frames.len() + index),
    }
}

/// Ends each `B` record at its `E`, and returns how many have none.
fn pair_edges(mut edges: Vec<Edge>, events: &mut Events) -> usize {
    edges.sort_by_key(|edge| edge.time);
    let mut open: FxHashMap<_, Vec<Option<Record>>> = FxHashMap::default();
    for edge in edges {
        let stack = open.entry(edge.thread).or_default();
        if edge.begins {
            stack.push(edge.record);
        } else if let Some(Some(record)) = stack.pop() {
            let span: &mut Span = match record {
                Record::Op(index) => &mut events.ops[index].span,
                Record::Launch(index) => &mut events.launches[index].span,
                Record::Gpu(index) => &mut events.gpu[index].span,
                Record::Frame(index) => &mut events.frames[index].span,
            };
            span.end = edge.time;
        }
    }
    open.values().flatten().flatten().count()
}

impl Seen {
    fn add(&mut self, other: Self) {
        self.events += other.events;
        self.python_frames += other.python_frames;
        self.foreign += other.foreign;
        self.counters += other.counters;
        self.without_time += other.without_time;
        self.negative_durations += other.negative_durations;
        self.assumed_dtypes += other.assumed_dtypes;
    }

    fn diagnostics(self, unpaired: usize) -> impl Iterator<Item = Diagnostic> {
        let about = |count: usize, text: &str| format!("{}: {text}", counted(count, "event"));
        let warning = |code, count, text| Diagnostic::warning(code, count, about(count, text));
        let note = |code, count, text| Diagnostic::note(code, count, about(count, text));
        [
            warning("no_time", self.without_time, "no usable ts or dur, so left out of the analysis"),
            warning("unpaired_begin", unpaired, "begun but never ended, so taken as 0 µs long"),
            warning("negative_duration", self.negative_durations, "a negative duration, taken as 0 µs"),
            warning(
                "dtype_assumed",
                self.assumed_dtypes,
                "NVTX names carry no dtype, so fp32 is assumed; give the real one with --dtype",
            ),
            note(
                "unknown_accelerator",
                self.foreign,
                "from an accelerator other than an NVIDIA or AMD GPU; kept in the annotated trace, but not analysed",
            ),
            note(
                "counters_only",
                self.counters,
                "hardware counters, which are not analysed; record without them to get kernels",
            ),
        ]
        .into_iter()
        .filter(|diagnostic| diagnostic.count > 0)
    }
}
