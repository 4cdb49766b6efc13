//! What the names of a trace's kernels say, for calls whose operator says nothing.
//!
//! A replayed CUDA graph has no operators, and a custom operator has no formula. A kernel's name
//! still tells its family: one with `gemm` in its name is a matmul. Names are long and slow to
//! read, so each distinct name is read once and the result is kept here.

use crate::names::{Family, KernelFacts, kernel_facts, kernel_titles};
use crate::run::{Call, Ledger};
use crate::trace::{Id, IdVec, Marks, NameId, Trace};
use rayon::prelude::*;
use rustc_hash::FxHashMap;
use std::sync::OnceLock;

/// The facts and the short title for each name that a GPU event of the trace has.
#[derive(Default)]
pub(crate) struct Kernels {
    /// `None` for the names that no GPU event has.
    facts: IdVec<NameId, Option<KernelFacts>>,
    /// The titles depend on each other, so all are made together when the first is asked for.
    titles: OnceLock<FxHashMap<NameId, String>>,
}

impl Kernels {
    pub(super) fn new(trace: &Trace) -> Self {
        let events = &trace.events.gpu;
        let names = trace.symbols.names.ids();
        let kernel_names = Marks::new(names.len());
        events
            .ids()
            .for_each(|id| kernel_names.set(events.get(id).name));
        let facts: Vec<Option<KernelFacts>> = names
            .par_iter()
            .map(|name| {
                if kernel_names.has(name) {
                    Some(kernel_facts(trace.name(name)))
                } else {
                    None
                }
            })
            .collect();
        Self {
            facts: facts.into_iter().collect(),
            titles: OnceLock::new(),
        }
    }

    /// What a kernel's name says about it. `None` if no GPU event has this name.
    pub fn facts(&self, kernel: NameId) -> Option<KernelFacts> {
        *self.facts.get(kernel.index())?
    }

    /// A short name for the kernel that differs from the titles of the trace's other kernels.
    pub fn title<'a>(&'a self, trace: &'a Trace, kernel: NameId) -> &'a str {
        let titles = self.titles.get_or_init(|| self.make_titles(trace));
        match titles.get(&kernel) {
            Some(title) => title,
            None => trace.name(kernel),
        }
    }

    fn make_titles(&self, trace: &Trace) -> FxHashMap<NameId, String> {
        let mut ids: Vec<NameId> = self
            .facts
            .entries()
            .filter(|(_, facts)| facts.is_some())
            .map(|(id, _)| id)
            .collect();
        // The order of ids depends on the timing of threads, and the titles must not.
        ids.sort_unstable_by_key(|&id| trace.name(id));
        let names: Vec<&str> = ids.iter().map(|&id| trace.name(id)).collect();
        ids.into_iter().zip(kernel_titles(&names)).collect()
    }
}

impl Ledger {
    /// What the name of the call's longest kernel says about it.
    pub fn kernel_facts(&self, call: &Call) -> Option<KernelFacts> {
        self.kernels.facts(call.kernel?)
    }

    /// Whether no formula knows the call's operator, so that only its kernels say what it does.
    pub fn is_opaque(&self, call: &Call) -> bool {
        let price = &self.prices[call.price];
        price.family == Family::Other && price.cost.is_err()
    }

    /// The family of the part of the call that runs in `kernel`. The kernels of an opaque call can
    /// be of different families. Those of any other call all have their operator's family.
    pub fn family_in(&self, call: &Call, kernel: Option<NameId>) -> Family {
        if let Some(kernel) = kernel
            && self.is_opaque(call)
            && let Some(facts) = self.kernels.facts(kernel)
        {
            return facts.family;
        }
        self.prices[call.price].family
    }

    /// The family of the call's operator or, if no formula knows it, of the call's longest kernel.
    pub fn family(&self, call: &Call) -> Family {
        self.family_in(call, call.kernel)
    }
}
