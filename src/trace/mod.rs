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
pub(crate) use recording::Recording;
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
        Self { names, signatures, threads, comms, geometries, ranks, process_texts }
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
        self.symbols.names.values().map(|name| classify(name)).collect()
    }

    /// The time inside the operators and ranges whose names are marked.
    pub fn time_in(&self, is_marked: &IdVec<NameId, bool>) -> Intervals {
        if !is_marked.contains(&true) {
            return Intervals::default();
        }
        Intervals::union(self.events.ops.ids().select(|op| is_marked[self.op(op).name].then(|| self.op(op).span)))
    }

    /// The same for Python frames.
    pub fn time_in_frames(&self, is_marked: &IdVec<NameId, bool>) -> Intervals {
        let frames = &self.events.frames;
        if !is_marked.contains(&true) {
            return Intervals::default();
        }
        Intervals::union(frames.ids().select(|id| is_marked[frames.get(id).name].then(|| frames.get(id).span)))
    }

    /// The same for calls of the GPU's runtime, of those that take at least so long.
    pub fn time_in_calls(&self, is_marked: &IdVec<NameId, bool>, least_time: i64) -> Intervals {
        let calls = &self.events.launches;
        if !is_marked.contains(&true) {
            return Intervals::default();
        }
        let span = |id| is_marked[calls.get(id).name].then(|| calls.get(id).span);
        Intervals::union(calls.ids().select(|id| span(id).filter(|span| span.length() >= least_time)))
    }

    pub fn has_shapes(&self) -> bool {
        self.events.has_shapes
    }
}
