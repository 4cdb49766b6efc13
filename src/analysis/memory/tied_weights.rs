//! Tells whether a model's head shares its weight with the embedding.
//!
//! A trace records the shapes of weights, but not which tensor each is. So a head with exactly the
//! embedding's shape may have a weight of its own, or be *tied*. Training tells the two apart,
//! because autograd accumulates one gradient for each distinct weight:
//!
//! ```text
//! gradients of that shape in each backward pass    the head is
//! 1, and the embedding is trained                  tied, and its weight counts once
//! 2                                                not tied
//! none, as in inference                            perhaps tied, so the total is an upper bound
//! ```

use crate::link::{AutogradPass, PathId};
use crate::names::Tag;
use crate::run::View;
use crate::trace::{OpId, Tensor};
use rustc_hash::{FxHashMap, FxHashSet};

/// A head whose weight has the shape and dtype of an embedding's.
pub(super) struct TiedHead {
    pub module: PathId,
    /// Whether the gradients prove the tie. Otherwise the trace cannot tell.
    pub is_certain: bool,
    /// The size of the weight, without any sharding.
    pub bytes: u64,
}

/// The head that is or may be tied to the embedding, if there is one.
pub(super) fn tied_head(view: &View) -> Option<TiedHead> {
    let embeddings = weights_by_shape(view, Tag::TokenLookup, 0);
    if embeddings.is_empty() {
        return None;
    }
    let linears = weights_by_shape(view, Tag::Linear, 1);
    // An embedding of positions can have the shape of a weight that every layer has. So a head is
    // the only module with its shape.
    let mut candidates = Vec::new();
    for (weight, embedding_modules) in &embeddings {
        if let Some(modules) = linears.get(weight)
            && modules.len() == 1
            && let Some(&module) = modules.iter().next()
            && !embedding_modules.contains(&module)
        {
            candidates.push((*weight, module, embedding_modules.len()));
        }
    }
    let (weight, module, embedding_count) = candidates
        .into_iter()
        .max_by_key(|(weight, ..)| (weight.byte_count(), &weight.dims))?;

    let passes = view.phases.backward.iter().count();
    let gradients = count_ops(view, Tag::AccumulateGrad, |tensor| {
        tensor.dims == weight.dims
    });
    let trains_embedding = count_ops(view, Tag::TokenLookupBackward, |_| true) > 0;
    if passes > 0 && gradients >= passes * (embedding_count + 1) {
        return None;
    }
    Some(TiedHead {
        module,
        is_certain: trains_embedding && passes > 0 && gradients == passes,
        bytes: weight.byte_count()?,
    })
}

fn ops_with(view: &View, tag: Tag) -> Vec<OpId> {
    let trace = &view.trace;
    let is_wanted = tag.among(trace);
    let operators = trace.events.operators;
    operators.select(|id| is_wanted[trace.op(id).name].then_some(id))
}

/// For each weight that forward operators with the `tag` take as their tensor at `position`, the
/// modules in which they do.
fn weights_by_shape(
    view: &View,
    tag: Tag,
    position: usize,
) -> FxHashMap<&Tensor, FxHashSet<PathId>> {
    let mut weights: FxHashMap<&Tensor, FxHashSet<PathId>> = FxHashMap::default();
    for op in ops_with(view, tag) {
        if view.links.autograd.pass(op) == AutogradPass::Forward
            && let Some(module) = view.links.stacks.module(op)
            && let Some(weight) = view.trace.op_signature(op).tensors().nth(position)
        {
            weights.entry(weight).or_default().insert(module);
        }
    }
    weights
}

/// How many operators with the `tag` have a first tensor that is wanted.
fn count_ops(view: &View, tag: Tag, is_wanted: impl Fn(&Tensor) -> bool) -> usize {
    let ops = ops_with(view, tag).into_iter();
    ops.filter_map(|op| view.trace.op_signature(op).tensors().next())
        .filter(|tensor| is_wanted(tensor))
        .count()
}
