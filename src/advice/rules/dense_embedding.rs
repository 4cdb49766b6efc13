//! A huge embedding table gets a gradient for every row, although a step uses few of them.
//!
//! With 10 million rows and 1,000 indices, each step writes 10,000 times as many zeros as gradients.
//! The optimizer then updates every row too; that time is not counted.

use crate::advice::change::Change;
use crate::advice::evidence::Evidence;
use crate::advice::rule::{Effect, Highlight, Manual, Rule, Shown};
use crate::advice::waste::Waste;
use crate::names::{Family, Tag};
use crate::run::View;
use crate::trace::{Intervals, Signature, element_count};
use rustc_hash::FxHashSet;

/// A language model's table has about ten rows for each index, and is better left dense.
const MIN_ROWS_FOR_EACH_INDEX: u64 = 100;

pub(super) const RULE: Rule = Rule {
    find,
    shown: Shown::IfNotable,
    effects: &[Effect::SpeedsUpCalls],
    highlight: Highlight::Calls,
    manual: Manual {
        title: "An embedding table gets dense gradients",
        looks_for: "The calls of `embedding_dense_backward` for a table with at least 100 \
             times as many rows as there are indices. It needs shapes.",
        floor: "0.",
        change: "Pass `sparse=True`, with an optimizer that takes sparse gradients.",
    },
};

fn find(evidence: &Evidence) -> Vec<Waste> {
    let trace = &evidence.view.trace;
    let is_backward = Tag::DenseEmbeddingBackward.among(trace);
    if !is_backward.contains(&true) {
        return Vec::new();
    }
    let matmul_sizes = sizes_in_matmuls(evidence.view);
    let spans = trace.events.operators.select(|id| {
        let is_wasteful =
            is_backward[trace.op(id).name] && uses_few_rows(trace.op_signature(id), &matmul_sizes)?;
        is_wasteful.then(|| trace.op(id).span)
    });
    let calls = evidence.unclaimed_calls_during(&Intervals::union(spans));
    let change = Change::uncertain(
        "Use sparse gradients",
        "A step uses few rows of this table. Pass sparse=True to the embedding, \
         and give it an optimizer that takes sparse gradients, such as SparseAdam \
         or SGD. That also shortens the optimizer's step.",
    )
    .with_code(&[
        "table = nn.Embedding(rows, width, sparse=True)",
        "table_optimizer = torch.optim.SparseAdam(table.parameters())",
    ]);
    vec![Waste::of_calls(
        evidence,
        calls,
        0.0,
        "dense gradients of a large embedding table",
        change,
    )]
}

/// The inputs are the gradient, the indices and the number of rows.
fn uses_few_rows(inputs: &Signature, matmul_sizes: &FxHashSet<u64>) -> Option<bool> {
    let indices = element_count(&inputs.tensor(1)?.dims)?;
    let rows = u64::try_from(inputs.int(2)?).ok()?;
    // A table that is tied to the model's head has all of its rows used there.
    Some(rows / MIN_ROWS_FOR_EACH_INDEX >= indices && !matmul_sizes.contains(&rows))
}

/// Every size of every input of a matmul.
fn sizes_in_matmuls(view: &View) -> FxHashSet<u64> {
    let mut sizes = FxHashSet::default();
    for price in view
        .prices()
        .iter()
        .filter(|price| price.family == Family::Matmul)
    {
        for tensor in view.trace.symbols.signatures[price.signature].tensors() {
            sizes.extend(tensor.dims.iter().copied());
        }
    }
    sizes
}
