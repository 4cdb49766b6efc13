//! The backward pass of `tensor[indices]` is slow.
//!
//! Its kernel adds up the gradients of equal indices one after another. With many duplicates, nearly
//! all of the GPU waits for a few threads. `index_select` adds them atomically instead.

use crate::advice::change::Change;
use crate::advice::evidence::Evidence;
use crate::advice::rule::{Effect, Highlight, Manual, Rule, Shown};
use crate::advice::waste::Waste;
use crate::names::Tag;

/// A shorter call has too few duplicates to matter.
const MIN_SLOW_CALL_NS: i64 = 100_000;

pub(super) const RULE: Rule = Rule {
    find,
    shown: Shown::IfNotable,
    effects: &[Effect::SpeedsUpCalls],
    highlight: Highlight::Calls,
    manual: Manual {
        title: "The backward pass of indexing is slow",
        looks_for: "Calls of over 100 µs that run `indexing_backward_kernel`.",
        floor: "0.",
        change: "Use `index_select` or `embedding` in the forward pass.",
    },
};

fn find(evidence: &Evidence) -> Vec<Waste> {
    let mut calls = evidence.unclaimed_calls_with_kernel(Tag::IndexBackwardKernel);
    calls.retain(|&call| evidence.view.call(call).time > MIN_SLOW_CALL_NS);
    let change = Change::uncertain(
        "Index with index_select",
        "This kernel adds duplicate indices one after another. In the forward \
         pass, replace tensor[indices] with torch.index_select or F.embedding.",
    )
    .with_code(&[
        "- rows = table[indices]",
        "+ rows = table.index_select(0, indices.flatten()).unflatten(0, \
             indices.shape)",
    ]);
    vec![Waste::of_calls(
        evidence,
        calls,
        0.0,
        "the backward pass of tensor[indices]",
        change,
    )]
}
