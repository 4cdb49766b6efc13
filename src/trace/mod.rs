//! The compact model of a trace: interned text, typed ids and integer nanoseconds.

mod dtype;
mod events;
mod ids;
mod metadata;
mod signature;

pub(crate) use dtype::Dtype;
pub(crate) use events::*;
pub(crate) use ids::*;
pub(crate) use metadata::*;
pub(crate) use signature::*;

use crate::diagnostic::Diagnostic;
use std::sync::Arc;

#[derive(Default)]
pub(crate) struct Trace {
    pub events: Events,
    pub symbols: Symbols,
    pub metadata: Metadata,
    pub diagnostics: Vec<Diagnostic>,
}

/// Everything that events refer to by id. Ids depend on thread timing, so never sort by one.
pub(crate) struct Symbols {
    pub names: Interner<NameId, Arc<str>>,
    pub signatures: Interner<SignatureId, Arc<Signature>>,
    /// Process and thread, as labels.
    pub threads: Interner<ThreadId, (Label, Label)>,
    pub comms: Interner<CommId, Arc<CommArgs>>,
}

impl Default for Symbols {
    fn default() -> Self {
        let mut signatures = Interner::default();
        signatures.intern(Arc::new(Signature::default()));
        Self { names: Interner::default(), signatures, threads: Interner::default(), comms: Interner::default() }
    }
}

impl Trace {
    pub fn name(&self, id: NameId) -> &str {
        &self.symbols.names[id]
    }

    pub fn op(&self, id: OpId) -> &Op {
        &self.events.ops[id.index()]
    }

    pub fn op_name(&self, id: OpId) -> &str {
        self.name(self.op(id).name)
    }

    pub fn op_signature(&self, id: OpId) -> &Signature {
        &self.symbols.signatures[self.op(id).signature]
    }

    pub fn op_ids(&self) -> impl DoubleEndedIterator<Item = OpId> + use<> {
        (0..self.events.ops.len()).map(OpId::from_index)
    }

    /// Evaluates `classify` once per distinct name instead of once per event.
    pub fn by_name<T>(&self, classify: impl Fn(&str) -> T) -> IdVec<NameId, T> {
        self.symbols.names.values().map(|name| classify(name)).collect()
    }

    pub fn has_shapes(&self) -> bool {
        self.events.ops.iter().any(|op| op.signature != SignatureId::EMPTY)
    }
}
