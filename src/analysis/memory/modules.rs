//! The bytes of each module's parameters and activations.

use super::visits::Visits;
use crate::analysis::ops::module_path;
use crate::link::PathId;
use crate::names::Tag;
use crate::run::View;
use crate::table::table_row;
use crate::trace::FastIndexMap;
use rustc_hash::FxHashSet;
use serde::Serialize;

table_row! {
    /// A module with those inside it.
    #[derive(Serialize)]
    pub(crate) struct MemoryRow {
        pub name: String,
        /// Of the weights that its operators take; `None` without shapes.
        pub parameter_bytes: Option<u64>,
        /// What its forward pass allocates and leaves alive, in the call that leaves most.
        pub activation_bytes: u64,
        #[serde(skip)]
        pub modules: Vec<String>,
    }
}

impl MemoryRow {
    pub fn depth(&self) -> usize {
        self.modules.len() - 1
    }
}

/// As a tree; and the bytes of all parameters.
pub(super) fn by_module(view: &View, visits: &Visits) -> (Vec<MemoryRow>, Option<u64>) {
    let mut modules: FastIndexMap<PathId, (u64, i64)> = FastIndexMap::default();
    let mut in_pass: FastIndexMap<_, u64> = FastIndexMap::default();
    for visit in visits.all.iter() {
        // Calls of one object reuse its weights; calls that only share a name each have their own.
        let sum = in_pass
            .entry((
                visit.module,
                visit.pass,
                view.links.steps.at(visit.span.start),
            ))
            .or_default();
        *sum = visit.own_parameter_bytes
            + if view
                .links
                .stacks
                .paths
                .is_one_object(&view.trace, visit.module)
            {
                0
            } else {
                *sum
            };
        let (parameters, activations) = modules.entry(visit.module).or_default();
        (*parameters, *activations) = ((*sum).max(*parameters), visit.left_alive.max(*activations));
    }
    let stacks = &view.links.stacks;
    let recorded = &view.trace.metadata.recording.modules;
    for (&module, (own, _)) in modules.iter_mut().filter(|_| !recorded.is_empty()) {
        *own = recorded
            .get(stacks.paths.last_name(&view.trace, module))
            .map_or(0, |it| it.parameter_bytes.min(1 << 48));
    }
    let mut parameters: FastIndexMap<PathId, u64> = FastIndexMap::default();
    for (&module, &(own, _)) in &modules {
        stacks
            .paths
            .lineage(Some(module))
            .for_each(|outer| *parameters.entry(outer).or_default() += own);
    }
    // Generated kernels do not say which of their arguments are weights.
    let is_compiled = Tag::CompiledGraph.among(&view.trace).contains(&true)
        || Tag::Generated.among(&view.trace).contains(&true);
    // Nor does a bare product, as in `x @ self.w`.
    let multiplying: FxHashSet<PathId> = visits
        .all
        .iter()
        .filter(|visit| visit.multiplies)
        .map(|visit| visit.module)
        .collect();
    let if_known = |bytes: u64, multiplies: bool| {
        (!recorded.is_empty()
            || (view.trace.has_shapes() && (bytes > 0 || !(is_compiled || multiplies))))
            .then_some(bytes)
    };
    let row = |(&module, &(_, activations)): (&PathId, &(u64, i64))| {
        let mut position: Vec<usize> = stacks
            .paths
            .lineage(Some(module))
            .filter_map(|outer| modules.get_index_of(&outer))
            .collect();
        position.reverse();
        let parameter_bytes = parameters
            .get(&module)
            .and_then(|&bytes| if_known(bytes, multiplying.contains(&module)));
        let modules = module_path(view, Some(module));
        (
            position,
            MemoryRow {
                name: modules.join("/"),
                parameter_bytes,
                activation_bytes: activations as u64,
                modules,
            },
        )
    };
    let rows: std::collections::BTreeMap<Vec<usize>, MemoryRow> = modules.iter().map(row).collect();
    let parameter_bytes = if_known(
        modules.values().map(|&(own, _)| own).sum(),
        !multiplying.is_empty(),
    )
    .filter(|_| !modules.is_empty());

    // A compiled module shows none of those inside it.
    let parameter_bytes = recorded
        .values()
        .map(|it| it.parameter_bytes.min(1 << 48))
        .reduce(u64::saturating_add)
        .or(parameter_bytes);
    (rows.into_values().collect(), parameter_bytes)
}
