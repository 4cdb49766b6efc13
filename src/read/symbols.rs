//! A worker's view of the shared interners, with caches so that it rarely takes the lock.

use crate::parallel::lock;
use crate::trace::{
    CommArgs, CommId, Geometry, GeometryId, Label, NameId, Signature, SignatureId, Symbols,
    ThreadId,
};
use rustc_hash::{FxHashMap, FxHashSet};
use std::sync::{Arc, Mutex};

/// Dynamic shapes make new signatures and grids without end, and every worker would keep them all.
const MAX_CACHED: usize = 1 << 14;

pub(crate) struct SymbolCache<'a> {
    shared: &'a Mutex<Symbols>,
    names: FxHashMap<Arc<str>, NameId>,
    threads: FxHashMap<(Label, Label), ThreadId>,
    ranks: FxHashSet<(Label, u64)>,
    geometries: FxHashMap<Geometry, GeometryId>,
    signatures: FxHashMap<Box<[u8]>, SignatureId>,
}

impl<'a> SymbolCache<'a> {
    pub fn new(shared: &'a Mutex<Symbols>) -> Self {
        let (names, threads, ranks, geometries, signatures) = Default::default();
        Self {
            shared,
            names,
            threads,
            ranks,
            geometries,
            signatures,
        }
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

    /// Also says whether it is new to this worker.
    pub fn thread(&mut self, labels: (Label, Label)) -> (ThreadId, bool) {
        let known = self.threads.len();
        let id = *self
            .threads
            .entry(labels)
            .or_insert_with(|| lock(self.shared).threads.intern(labels));
        (id, self.threads.len() > known)
    }

    pub fn process_text(&mut self, process: Label, text: &str) {
        lock(self.shared).process_texts.insert(process, text.into());
    }

    /// Of several, the lowest stays, so that the timing of threads decides nothing.
    pub fn rank(&mut self, process: Label, rank: u64) {
        if self.ranks.insert((process, rank)) {
            lock(self.shared)
                .ranks
                .entry(process)
                .and_modify(|known| *known = rank.min(*known))
                .or_insert(rank);
        }
    }

    pub fn geometry(&mut self, geometry: Geometry) -> GeometryId {
        if self.geometries.len() >= MAX_CACHED {
            self.geometries.clear();
        }
        *self
            .geometries
            .entry(geometry)
            .or_insert_with(|| lock(self.shared).geometries.intern(geometry))
    }

    pub fn comm(&mut self, args: CommArgs) -> CommId {
        lock(self.shared).comms.intern(Arc::new(args))
    }

    /// Calls `decode` only for a fingerprint that this worker has not seen.
    pub fn signature(
        &mut self,
        fingerprint: &[u8],
        decode: impl FnOnce() -> Option<Signature>,
    ) -> Option<SignatureId> {
        if let Some(&id) = self.signatures.get(fingerprint) {
            return Some(id);
        }
        // A clone has no spare capacity, which would double what dynamic shapes cost.
        let signature = Arc::new(decode()?.clone());
        let id = lock(self.shared).signatures.intern(signature);
        if self.signatures.len() >= MAX_CACHED {
            self.signatures.clear();
        }
        self.signatures.insert(fingerprint.into(), id);
        Some(id)
    }
}
