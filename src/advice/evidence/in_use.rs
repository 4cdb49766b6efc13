//! The techniques that a run already uses, and that no rule should advise.

use crate::names::{Family, Tag};
use crate::run::View;

/// The techniques that a run already uses.
#[derive(Clone, Copy)]
pub(crate) struct InUse {
    /// Some code has been through `torch.compile`.
    pub compiles: bool,
    /// Some work is launched by replaying a CUDA graph.
    pub replays_graphs: bool,
    /// A serving engine launches some attention outside any CUDA graph.
    pub attention_outside_graphs: bool,
    /// The data loader has worker processes.
    pub loads_in_workers: bool,
}

impl InUse {
    pub fn of(view: &View) -> Self {
        let attention_outside_graphs = view.iterations.engine.is_some()
            && view.has_call(|call| !call.is_replayed && view.family(&call) == Family::Attention);
        Self {
            compiles: has_name(view, Tag::CompiledGraph) || has_name(view, Tag::InductorKernel),
            replays_graphs: view.shape_search().any(),
            attention_outside_graphs,
            loads_in_workers: has_name(view, Tag::LoaderWithWorkers),
        }
    }
}

fn has_name(view: &View, tag: Tag) -> bool {
    view.trace.symbols.names.values().any(|name| tag.fits(name))
}
