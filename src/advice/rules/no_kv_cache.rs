//! A model generates without a KV cache, and so runs all earlier tokens again for each new one.
//!
//! The token lookups show it. With a cache, each takes one token for each sequence.
//!
//! ```text
//! without a cache   1×100   1×101   1×102   1×103
//! with a cache      1×100   1×1     1×1     1×1
//! ```

use crate::advice::change::Change;
use crate::advice::evidence::Evidence;
use crate::advice::rule::{Effect, Highlight, Manual, Rule, Shown};
use crate::advice::waste::Waste;
use crate::names::Tag;
use crate::run::View;
use crate::trace::{Intervals, Span};

/// Fewer passes may have growing lengths by chance.
const MIN_PASSES: usize = 4;

pub(super) const RULE: Rule = Rule {
    find,
    shown: Shown::IfNotable,
    effects: &[Effect::SpeedsUpCalls],
    highlight: Highlight::Calls,
    manual: Manual {
        title: "Generation runs without a KV cache",
        looks_for: "Four or more token lookups in a row whose sequences are each one token \
             longer than the last, without a backward pass. It counts the calls from \
             the second lookup on, and needs shapes.",
        floor: "Their time divided by the length of the sequence. Reading the weights \
             takes longer than that, so the gain is not predicted.",
        change: "Keep the keys and values of earlier tokens, as with `use_cache=True`.",
    },
};

/// One call of a token embedding.
struct Lookup {
    start: i64,
    /// The number of tokens in each sequence.
    length: u64,
}

fn find(evidence: &Evidence) -> Vec<Waste> {
    let view = evidence.view;
    if view.phases.backward.hull().is_some() {
        return Vec::new();
    }
    let lookups = lookups(view);
    let mut spans = Vec::new();
    let mut shortest = u64::MAX;
    let mut position = 0;
    for series in lookups.chunk_by(|before, after| before.length + 1 == after.length) {
        position += series.len();
        if series.len() >= MIN_PASSES {
            let end = lookups
                .get(position)
                .map_or(view.host_window().end, |next| next.start);
            spans.push(Span {
                start: series[1].start,
                end,
            });
            shortest = shortest.min(series[1].length);
        }
    }
    let calls = evidence.unclaimed_calls_during(&Intervals::union(spans));
    let change = Change::uncertain(
        "Use a KV cache",
        "Each pass runs the whole sequence again. Keep the keys and values of \
         earlier tokens, and pass only the new one; in transformers, that is \
         use_cache=True.",
    )
    .with_code(&["tokens = model.generate(prompt, use_cache=True)"]);
    vec![Waste::of_calls(
        evidence,
        calls,
        1.0 / shortest as f64,
        "generation without a KV cache",
        change,
    )]
}

/// The lookups in order. A pass that looks its positions up too counts once.
fn lookups(view: &View) -> Vec<Lookup> {
    let trace = &view.trace;
    let is_lookup = Tag::TokenLookup.among(trace);
    if !is_lookup.contains(&true) {
        return Vec::new();
    }
    let mut lookups = trace.events.operators.select(|id| {
        if !is_lookup[trace.op(id).name] {
            return None;
        }
        // The second input holds the indices.
        let length = *trace.op_signature(id).tensor(1)?.dims.last()?;
        Some(Lookup {
            start: trace.op(id).span.start,
            length: length.min(u64::MAX - 1),
        })
    });
    lookups.dedup_by_key(|lookup| lookup.length);
    lookups
}
