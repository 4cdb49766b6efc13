//! What the names of a trace's kernels say, where no operator says more.

use crate::names::{Family, KernelFacts, kernel_facts, kernel_titles};
use crate::run::{Call, Ledger};
use crate::trace::{Id, IdVec, Marks, NameId, Trace};
use rayon::prelude::*;
use rustc_hash::FxHashMap;
use std::sync::OnceLock;

#[derive(Default)]
pub(crate) struct Kernels {
    /// `None` for the names of other events.
    facts: IdVec<NameId, Option<KernelFacts>>,
    titles: OnceLock<FxHashMap<NameId, String>>,
}

impl Kernels {
    pub(crate) fn new(trace: &Trace) -> Self {
        let gpu = &trace.events.gpu;
        let names = trace.symbols.names.ids();
        let is_kernel = Marks::new(names.len());
        gpu.ids()
            .par_iter()
            .for_each(|id| is_kernel.set(gpu.get(id).name));
        let facts: Vec<_> = names
            .par_iter()
            .map(|name| is_kernel.has(name).then(|| kernel_facts(trace.name(name))))
            .collect();
        Self {
            facts: facts.into_iter().collect(),
            titles: OnceLock::new(),
        }
    }

    pub fn facts(&self, kernel: NameId) -> Option<KernelFacts> {
        *self.facts.get(kernel.index())?
    }

    /// Short, and yet different from those of the trace's other kernels.
    pub fn title<'a>(&'a self, trace: &'a Trace, kernel: NameId) -> &'a str {
        let titles = self.titles.get_or_init(|| {
            let mut ids: Vec<NameId> = self
                .facts
                .entries()
                .filter_map(|(id, facts)| facts.map(|_| id))
                .collect();
            ids.sort_unstable_by_key(|&id| trace.name(id));
            let names: Vec<&str> = ids.iter().map(|&id| trace.name(id)).collect();
            ids.into_iter().zip(kernel_titles(&names)).collect()
        });
        titles
            .get(&kernel)
            .map_or(trace.name(kernel), String::as_str)
    }
}

impl Ledger {
    pub fn kernel_facts(&self, call: &Call) -> Option<KernelFacts> {
        self.kernels.facts(call.kernel?)
    }

    /// No formula knows its operator, so only its kernels say what it does.
    pub fn is_opaque(&self, call: &Call) -> bool {
        let price = &self.prices[call.price];
        price.family == Family::Other && price.cost.is_err()
    }

    /// That of a call's part in `kernel`.
    pub fn family_in(&self, call: &Call, kernel: Option<NameId>) -> Family {
        let by_name = kernel
            .filter(|_| self.is_opaque(call))
            .and_then(|kernel| self.kernels.facts(kernel));
        by_name.map_or(self.prices[call.price].family, |facts| facts.family)
    }

    pub fn family(&self, call: &Call) -> Family {
        self.family_in(call, call.kernel)
    }
}
