//! The compact model of a trace: interned text, typed ids and integer nanoseconds.
//!
//! A [`Trace`] holds what the file says and no conclusions. Its [`Events`] are packed tables of
//! small records, which name their text and shapes by ids into its [`Symbols`]. A reader fills it
//! through a [`Builder`]. The `store` module explains how to sweep over the tables.

mod builder;
mod dtype;
mod events;
mod intervals;
mod metadata;
mod profiler;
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
pub(crate) use profiler::Profiler;
pub(crate) use rank_list::RankList;
pub(crate) use recording::{RecordedStep, Recording};
pub(crate) use signature::*;
pub(crate) use split::Places;
pub(crate) use store::*;

use crate::diagnostic::Diagnostic;
use std::sync::Arc;

ids!(
    /// The name of an event, or other interned text.
    NameId,
    /// The recorded inputs of an operator.
    SignatureId,
    /// A thread of a process, or a row of a GPU.
    ThreadId,
    /// The description of a collective.
    CommId,
    /// The grid, block and resources of a kernel's launch.
    GeometryId,
    /// An operator or an annotation.
    OpId,
    /// A call of the GPU's runtime or driver.
    LaunchId,
    /// A call of a Python function or module.
    FrameId,
    /// A GPU event or, in a trace without any, a span of one operator's self time.
    WorkId,
);

impl SignatureId {
    /// No inputs were recorded.
    pub const EMPTY: Self = Self(std::num::NonZeroU32::MIN);
}

/// Everything that was read from one process's trace.
#[derive(Default)]
pub(crate) struct Trace {
    pub events: Events,
    pub symbols: Symbols,
    pub metadata: Metadata,
    /// What the reader repaired, assumed or left out.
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
        // The first signature gets the id `SignatureId::EMPTY`.
        signatures.intern(Arc::new(Signature::default()));
        Self {
            names: Interner::default(),
            signatures,
            threads: Interner::default(),
            comms: Interner::default(),
            geometries: Interner::default(),
            ranks: FastIndexMap::default(),
            process_texts: FastIndexMap::default(),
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

    /// The grid with which a kernel was launched, if that was recorded.
    pub fn grid_of(&self, kernel: WorkId) -> Option<[u32; 3]> {
        self.symbols.geometries[self.events.gpu.get(kernel).geometry?].grid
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

    /// The spans of the operators and ranges whose names are marked.
    pub fn spans_of(&self, is_marked: &IdVec<NameId, bool>) -> Vec<Span> {
        marked_spans(&self.events.ops, is_marked, |op| (op.name, op.span))
    }

    /// The time inside the operators and ranges whose names are marked.
    pub fn time_in(&self, is_marked: &IdVec<NameId, bool>) -> Intervals {
        Intervals::union(self.spans_of(is_marked))
    }

    /// The time inside the Python frames whose names are marked.
    pub fn time_in_frames(&self, is_marked: &IdVec<NameId, bool>) -> Intervals {
        Intervals::union(marked_spans(&self.events.frames, is_marked, |frame| {
            (frame.name, frame.span)
        }))
    }

    /// The time inside the calls of the GPU's runtime whose names are marked, and which take at
    /// least `least_time`.
    pub fn time_in_calls(&self, is_marked: &IdVec<NameId, bool>, least_time: i64) -> Intervals {
        let mut spans = marked_spans(&self.events.launches, is_marked, |call| {
            (call.name, call.span)
        });
        spans.retain(|span| span.length() >= least_time);
        Intervals::union(spans)
    }

    /// Whether any operator has recorded inputs.
    pub fn has_shapes(&self) -> bool {
        self.events.has_shapes
    }
}

/// The spans of the rows whose names are marked, in the table's order.
fn marked_spans<I: Id, T: Row>(
    table: &Packed<I, T>,
    is_marked: &IdVec<NameId, bool>,
    name_and_span: impl Fn(T) -> (NameId, Span) + Sync,
) -> Vec<Span> {
    if !is_marked.contains(&true) {
        return Vec::new();
    }
    // The row is read twice, so that an unmarked row has only its name decoded.
    table.ids().select(|id| {
        let (name, _) = name_and_span(table.get(id));
        if !is_marked[name] {
            return None;
        }
        let (_, span) = name_and_span(table.get(id));
        Some(span)
    })
}
