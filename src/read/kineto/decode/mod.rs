//! Makes records of parsed events. This code runs for every event of a trace.
//!
//! This file decides whether an event is analysed, and which table it goes in. `ops`, `gpu` and
//! `memory` read the `args` of each kind of event. `repeats` spares most events all of that.
//! **Before you read another number of an event, see that `repeats/pattern.rs` has no slot for it.**
//! A repeat would keep the first event's value.

mod category;
mod comm_args;
mod event;
mod gpu;
mod graph_mark;
mod inputs;
mod memory;
mod ops;
mod repeats;

pub(super) use comm_args::whole_list;
pub(super) use gpu::WAIT_NAMES;
pub(super) use repeats::Repeats;

use super::json::{Text, Value};
use super::records::{Edge, LateArgs, RecordIndex, Records, Seen};
use super::rewrite::PART_MARK;
use crate::names::{Tag, is_ascend_process, is_xla_process, rank_in};
use crate::read::symbols::SymbolCache;
use crate::trace::{Comm, Dtype, Frame, NameId, OpKind, Overhead, Span, ThreadId};
use category::{Category, category};
use event::{Event, Phase};
use rustc_hash::FxHashMap;

/// An operator has a tensor with more dimensions than the limit.
pub(super) struct TooManyDims;

/// One thread's decoder, with its caches.
pub(super) struct Decoder<'a> {
    symbols: SymbolCache<'a>,
    /// The dtype that the user gave for tensors without one.
    given_dtype: Option<Dtype>,
    /// A reused buffer for the bytes that identify an operator's inputs.
    fingerprint: Vec<u8>,
    /// What each operator's name says about its kind.
    kinds_by_name: FxHashMap<NameId, OpKind>,
    /// What each annotation of a graph's kernel says, by its JSON text.
    marks_by_text: FxHashMap<String, graph_mark::Mark>,
}

impl<'a> Decoder<'a> {
    pub fn new(symbols: SymbolCache<'a>, given_dtype: Option<Dtype>) -> Self {
        Self {
            symbols,
            given_dtype,
            fingerprint: Vec::new(),
            kinds_by_name: FxHashMap::default(),
            marks_by_text: FxHashMap::default(),
        }
    }

    /// Decodes an array of events, and adds their records to `out`.
    pub fn decode_into(
        &mut self,
        events: Value,
        text: Text,
        out: &mut Records,
    ) -> Result<(), TooManyDims> {
        for json in events.items() {
            out.seen.events += 1;
            let event = Event::new(json, text);
            match event.phase {
                Phase::Complete | Phase::Instant => self.single_event(&event, out)?,
                Phase::Begin => self.begin(&event, out)?,
                Phase::End => self.end(&event, out)?,
                Phase::Metadata => self.metadata(&event, &mut out.seen),
                Phase::Other => {}
            }
        }
        Ok(())
    }

    /// Decodes an event that needs no other to give its span.
    fn single_event(&mut self, event: &Event, out: &mut Records) -> Result<(), TooManyDims> {
        let category = analysed_category(event, &mut out.seen);
        if category == Category::Other {
            return Ok(());
        }
        if let Some(span) = span(event, &mut out.seen) {
            self.add_record(category, event, span, out)?;
        }
        Ok(())
    }

    fn begin(&mut self, event: &Event, out: &mut Records) -> Result<(), TooManyDims> {
        let category = analysed_category(event, &mut out.seen);
        let Some(span) = span(event, &mut out.seen) else {
            return Ok(());
        };
        let record = self.add_record(category, event, span, out)?;
        out.edges.push(Edge {
            name: self.edge_name(event),
            thread: self.thread(event),
            time: span.start,
            begins: true,
            record,
            late_args: None,
        });
        Ok(())
    }

    fn end(&mut self, event: &Event, out: &mut Records) -> Result<(), TooManyDims> {
        let Some(span) = span(event, &mut out.seen) else {
            return Ok(());
        };
        out.edges.push(Edge {
            name: self.edge_name(event),
            late_args: self.late_args(event, span)?,
            thread: self.thread(event),
            time: span.start,
            begins: false,
            record: None,
        });
        Ok(())
    }

    fn edge_name(&mut self, event: &Event) -> Option<NameId> {
        if event.name.is_empty() {
            return None;
        }
        Some(self.symbols.name(event.name))
    }

    /// What an end event's `args` can add to its begin. It is not yet known what that begin is, so
    /// the `args` are read both as an operator's and as a launch's.
    fn late_args(&mut self, event: &Event, span: Span) -> Result<Option<LateArgs>, TooManyDims> {
        if event.args.members().next().is_none() {
            return Ok(None);
        }
        let op = self.op(OpKind::Operator, event, span, &mut Records::default())?;
        Ok(Some(LateArgs {
            signature: op.signature,
            sequence: op.sequence,
            external: op.external,
            correlation: self.launch(event, span).correlation,
        }))
    }

    /// Of all metadata, only our own mark of a part and the names of processes matter. The names
    /// can give away another profiler, or say which rank a process of a merged trace is.
    fn metadata(&mut self, event: &Event, seen: &mut Seen) {
        seen.part_marks += usize::from(event.name == PART_MARK);
        if event.name != "process_name" {
            return;
        }
        let Some(process_name) = event.args.text_of("name") else {
            return;
        };
        seen.xla_processes += usize::from(is_xla_process(process_name));
        seen.foreign += usize::from(is_ascend_process(process_name));
        self.note_rank(event, rank_in(process_name));
    }

    /// Adds the event to the table of its category. Returns its place there, if it has a span that
    /// an end event could close.
    fn add_record(
        &mut self,
        category: Category,
        event: &Event,
        span: Span,
        out: &mut Records,
    ) -> Result<Option<RecordIndex>, TooManyDims> {
        let index = match category {
            Category::Op(kind) => {
                let op = self.op(kind, event, span, out)?;
                out.op_anchors.push(event.anchor());
                RecordIndex::Op(push(&mut out.events.ops, op))
            }
            Category::Launch => {
                let launch = self.launch(event, span);
                RecordIndex::Launch(push(&mut out.events.launches, launch))
            }
            Category::Gpu(kind) => {
                let gpu_event = self.gpu_event(kind, event, span);
                out.gpu_anchors.push(event.anchor());
                RecordIndex::Gpu(push(&mut out.events.gpu, gpu_event))
            }
            Category::Python => {
                let name = self.symbols.name(event.name);
                let thread = self.thread(event);
                RecordIndex::Frame(push(&mut out.events.frames, Frame { span, name, thread }))
            }
            Category::Wait => {
                let wait = self.wait(event, span);
                RecordIndex::Wait(push(&mut out.events.waits, wait))
            }
            Category::Overhead => {
                let name = self.symbols.name(event.name);
                let thread = self.thread(event);
                let overhead = Overhead { span, name, thread };
                RecordIndex::Overhead(push(&mut out.events.overheads, overhead))
            }
            Category::Memory => {
                out.events.memory.push(self.memory_event(event, span.start));
                return Ok(None);
            }
            Category::Foreign | Category::Counters | Category::Other => return Ok(None),
        };
        Ok(Some(index))
    }

    fn thread(&mut self, event: &Event) -> ThreadId {
        let process = event.process();
        let thread = event.thread();
        if let Some(id) = self.symbols.known_thread(process, thread) {
            return id;
        }
        if let Some(text) = event.process_text() {
            self.symbols.set_process_text(process, text);
            self.note_rank(event, rank_in(text));
        }
        self.symbols.add_thread(process, thread)
    }

    /// Notes the rank of the event's process, if one is given. Tools that merge the traces of a job
    /// write the rank into the process's name, into its id, or into the `args` of its events.
    fn note_rank(&mut self, event: &Event, rank: Option<u64>) {
        if let Some(rank) = rank {
            self.symbols.set_rank(event.process(), rank);
        }
    }

    /// What an operator or kernel says about the collective that it belongs to.
    fn comm(&mut self, event: &Event) -> Comm {
        let (args, sequence) = comm_args::decode(event.args);
        Comm {
            args: Some(self.symbols.comm(args)),
            sequence,
        }
    }
}

/// The frame of a built-in function is kept from this length on.
const MIN_KEPT_BUILTIN_NS: i64 = 500_000;

/// The event's category, or [`Category::Other`] if the event is not analysed. Some events are
/// counted in `seen` either way.
fn analysed_category(event: &Event, seen: &mut Seen) -> Category {
    let category = category(event.category, event.name);
    match category {
        Category::Foreign => {
            seen.foreign += 1;
            return Category::Other;
        }
        // An Ascend NPU's kernels have no category, but say which of its cores ran them.
        Category::Other
            if event.category.is_empty() && event.args.text_of("Task Type").is_some() =>
        {
            seen.foreign += 1;
        }
        Category::Counters => {
            seen.counters += 1;
            return Category::Other;
        }
        Category::Python => {
            seen.python_frames += 1;
            // Built-in functions are half of all frames, and say nothing that the operator does
            // not. Only the long ones are kept, since they collect garbage or block a thread.
            if Tag::BuiltinFrame.fits(event.name) && event.duration() < Some(MIN_KEPT_BUILTIN_NS) {
                return Category::Other;
            }
        }
        _ => {}
    }
    if event.phase == Phase::Instant && category != Category::Memory {
        return Category::Other;
    }
    category
}

/// The event's span, which has no length unless the event is a complete one. An event without a
/// usable time gives `None`. That and a negative duration are counted in `seen`.
fn span(event: &Event, seen: &mut Seen) -> Option<Span> {
    let duration = match event.phase {
        Phase::Complete => event.duration(),
        _ => Some(0),
    };
    let (Some(start), Some(duration)) = (event.start(), duration) else {
        seen.without_time += 1;
        return None;
    };
    seen.negative_durations += usize::from(duration < 0);
    Some(Span {
        start,
        end: start + duration.max(0),
    })
}

/// Appends a record, and returns its index.
fn push<T>(records: &mut Vec<T>, record: T) -> usize {
    records.push(record);
    records.len() - 1
}
