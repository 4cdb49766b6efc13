//! Turns names, threads and signatures into ids, for one worker thread.
//!
//! All workers share one table of symbols behind a lock. Each worker caches the ids that it has
//! looked up, so that it rarely takes that lock.

use crate::parallel::lock;
use crate::trace::{
    CommArgs, CommId, Geometry, GeometryId, Label, NameId, Signature, SignatureId, Symbols,
    ThreadId,
};
use rustc_hash::{FxHashMap, FxHashSet};
use std::sync::{Arc, Mutex};

/// A cache of signatures or geometries is emptied at this size. Dynamic shapes make new ones
/// without end, and every worker would otherwise keep them all.
const MAX_CACHED: usize = 1 << 12;

pub(super) struct SymbolCache<'a> {
    shared: &'a Mutex<Symbols>,
    names: FxHashMap<Arc<str>, NameId>,
    /// Keyed by process and thread.
    threads: FxHashMap<(Label, Label), ThreadId>,
    /// The pairs of a process and a rank that this worker has already reported.
    ranks: FxHashSet<(Label, u64)>,
    geometries: FxHashMap<Geometry, GeometryId>,
    /// Keyed by the fingerprint of the recorded inputs.
    signatures: FxHashMap<Box<[u8]>, SignatureId>,
}

impl<'a> SymbolCache<'a> {
    pub fn new(shared: &'a Mutex<Symbols>) -> Self {
        Self {
            shared,
            names: FxHashMap::default(),
            threads: FxHashMap::default(),
            ranks: FxHashSet::default(),
            geometries: FxHashMap::default(),
            signatures: FxHashMap::default(),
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

    /// The id of a thread that this worker has met before.
    pub fn known_thread(&self, process: Label, thread: Label) -> Option<ThreadId> {
        self.threads.get(&(process, thread)).copied()
    }

    /// The id of a thread that is new to this worker. Another worker may have met it already.
    pub fn add_thread(&mut self, process: Label, thread: Label) -> ThreadId {
        let id = lock(self.shared).threads.intern((process, thread));
        self.threads.insert((process, thread), id);
        id
    }

    /// Notes how the id of a process was spelt, when it is a string.
    pub fn set_process_text(&mut self, process: Label, text: &str) {
        lock(self.shared).process_texts.insert(process, text.into());
    }

    /// Notes the rank of a process in a merged trace. If a process is given several ranks, the
    /// lowest stays, so that the timing of the workers decides nothing.
    pub fn set_rank(&mut self, process: Label, rank: u64) {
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

    /// The id of the signature that a fingerprint stands for. `decode` is called only for a
    /// fingerprint that this worker has not seen, and its failure is passed on as `None`.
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
