//! A worker's view of the shared interners, with caches so that it rarely takes the lock.

use crate::parallel::lock;
use crate::trace::{CommArgs, CommId, Label, NameId, Signature, SignatureId, Symbols, ThreadId};
use rustc_hash::FxHashMap;
use std::sync::{Arc, Mutex};

/// Dynamic shapes make new signatures without end, and every worker would keep them all.
const MAX_CACHED_SIGNATURES: usize = 1 << 14;

pub(super) struct SymbolCache<'a> {
    shared: &'a Mutex<Symbols>,
    names: FxHashMap<Arc<str>, NameId>,
    threads: FxHashMap<(Label, Label), ThreadId>,
    signatures: FxHashMap<Box<[u8]>, SignatureId>,
}

impl<'a> SymbolCache<'a> {
    pub fn new(shared: &'a Mutex<Symbols>) -> Self {
        Self { shared, names: FxHashMap::default(), threads: FxHashMap::default(), signatures: FxHashMap::default() }
    }

    pub fn name(&mut self, name: &str) -> NameId {
        if let Some(&id) = self.names.get(name) {
            return id;
        }
        let names = &mut lock(self.shared).names;
        let id = names.intern(name.into());
        self.names.insert(Arc::clone(&names[id]), id);
        id
    }

    pub fn thread(&mut self, labels: (Label, Label)) -> ThreadId {
        *self.threads.entry(labels).or_insert_with(|| lock(self.shared).threads.intern(labels))
    }

    pub fn comm(&mut self, args: CommArgs) -> CommId {
        lock(self.shared).comms.intern(Arc::new(args))
    }

    /// Calls `decode` only for a fingerprint that this worker has not seen.
    pub fn signature(&mut self, fingerprint: &[u8], decode: impl FnOnce() -> Option<Signature>) -> Option<SignatureId> {
        if let Some(&id) = self.signatures.get(fingerprint) {
            return Some(id);
        }
        let signature = Arc::new(decode()?);
        let id = lock(self.shared).signatures.intern(signature);
        if self.signatures.len() >= MAX_CACHED_SIGNATURES {
            self.signatures.clear();
        }
        self.signatures.insert(fingerprint.into(), id);
        Some(id)
    }
}
