//! The compact model of a trace: interned text, typed ids and integer nanoseconds.

mod builder;
mod dtype;
mod events;
mod intervals;
mod metadata;
mod rank_list;
mod recording;
mod signature;
mod split;
mod store;

pub(crate) use builder::{Builder, Counts, NewEvents, OpsAsGiven};
pub(crate) use dtype::Dtype;
pub(crate) use events::*;
pub(crate) use intervals::Intervals;
pub(crate) use metadata::*;
pub(crate) use rank_list::RankList;
pub(crate) use recording::{RecordedStep, Recording};
pub(crate) use signature::*;
pub(crate) use split::Places;
pub(crate) use store::*;

use crate::diagnostic::Diagnostic;
use std::sync::Arc;

ids!(
    NameId,
    SignatureId,
    ThreadId,
    CommId,
    GeometryId,
    OpId,
    LaunchId,
    FrameId,
    /// A GPU event or, in a trace without any, a stretch of one operator's own time.
    WorkId,
);

impl SignatureId {
    /// No inputs were recorded.
    pub const EMPTY: Self = Self(std::num::NonZeroU32::MIN);
}

#[derive(Default)]
pub(crate) struct Trace {
    pub events: Events,
    pub symbols: Symbols,
    pub metadata: Metadata,
    pub diagnostics: Vec<Diagnostic>,
}

/// Everything that events refer to by id. Ids depend on thread timing, so never sort by one.
#[derive(Clone)]
pub(crate) struct Symbols {
    pub names: Interner<NameId, Arc<str>>,
    pub signatures: Interner<SignatureId, Arc<Signature>>,
    /// Process and thread, as labels.
    pub threads: Interner<ThreadId, (Label, Label)>,
    pub comms: Interner<CommId, Arc<CommArgs>>,
    pub geometries: Interner<GeometryId, Geometry>,
    /// For each process, the rank that a tool that merged traces gave it.
    pub ranks: FastIndexMap<Label, u64>,
    /// The ids of processes that were written as text.
    pub process_texts: FastIndexMap<Label, Box<str>>,
}

impl Default for Symbols {
    fn default() -> Self {
        let mut signatures = Interner::default();
        signatures.intern(Arc::new(Signature::default()));
        let (names, threads, comms, geometries, ranks, process_texts) = Default::default();
        Self {
            names,
            signatures,
            threads,
            comms,
            geometries,
            ranks,
            process_texts,
        }
    }
}

impl Trace {
    pub fn name(&self, id: NameId) -> &str {
        &self.symbols.names[id]
    }

    #[inline(always)]
    pub fn op(&self, id: OpId) -> Op {
        self.events.ops.get(id)
    }

    pub fn op_name(&self, id: OpId) -> &str {
        self.name(self.op(id).name)
    }

    pub fn op_signature(&self, id: OpId) -> &Signature {
        &self.symbols.signatures[self.op(id).signature]
    }

    /// Evaluates `classify` once per distinct name instead of once per event.
    pub fn by_name<T>(&self, classify: impl Fn(&str) -> T) -> IdVec<NameId, T> {
        self.symbols
            .names
            .values()
            .map(|name| classify(name))
            .collect()
    }

    /// Of the operators and ranges whose names are marked.
    pub fn spans_of(&self, is_marked: &IdVec<NameId, bool>) -> Vec<Span> {
        marked_spans(&self.events.ops, is_marked, |op| (op.name, op.span))
    }

    /// The time inside those.
    pub fn time_in(&self, is_marked: &IdVec<NameId, bool>) -> Intervals {
        Intervals::union(self.spans_of(is_marked))
    }

    /// The same for Python frames.
    pub fn time_in_frames(&self, is_marked: &IdVec<NameId, bool>) -> Intervals {
        Intervals::union(marked_spans(&self.events.frames, is_marked, |frame| {
            (frame.name, frame.span)
        }))
    }

    /// The same for calls of the GPU's runtime, of those that take at least so long.
    pub fn time_in_calls(&self, is_marked: &IdVec<NameId, bool>, least_time: i64) -> Intervals {
        let mut spans = marked_spans(&self.events.launches, is_marked, |call| {
            (call.name, call.span)
        });
        spans.retain(|span| span.length() >= least_time);
        Intervals::union(spans)
    }

    pub fn has_shapes(&self) -> bool {
        self.events.has_shapes
    }
}

fn marked_spans<I: Id, T: Row>(
    table: &Packed<I, T>,
    is_marked: &IdVec<NameId, bool>,
    name_and_span: impl Fn(T) -> (NameId, Span) + Sync,
) -> Vec<Span> {
    if !is_marked.contains(&true) {
        return Vec::new();
    }
    // Reading the row again for its span lets the others be read for their names alone.
    table.ids().select(|id| {
        is_marked[name_and_span(table.get(id)).0].then(|| name_and_span(table.get(id)).1)
    })
}
