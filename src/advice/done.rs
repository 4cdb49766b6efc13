//! What a run already does, and so must not be advised.

use crate::names::{Family, Tag};
use crate::run::View;

#[derive(Clone, Copy)]
pub(super) struct Done {
    pub compiles: bool,
    pub replays_graphs: bool,
    /// Some attention runs outside any graph.
    pub launches_attention: bool,
    pub loads_in_workers: bool,
}

impl Done {
    pub fn of(view: &View) -> Self {
        let has = |tag: Tag| view.trace.symbols.names.values().any(|name| tag.fits(name));
        Self {
            compiles: has(Tag::CompiledGraph) || has(Tag::InductorKernel),
            replays_graphs: view.replays().any(),
            launches_attention: view.iterations.engine.is_some()
                && view
                    .has_call(|call| !call.is_replayed && view.family(&call) == Family::Attention),
            loads_in_workers: has(Tag::LoaderWithWorkers),
        }
    }
}
