//! Attention is written out as a matmul, a softmax and another matmul.
//!
//! Each operator between the two matmuls reads and writes the whole matrix of scores. A fused
//! kernel still does the matmuls, but never writes the scores out, so the time between them can go.
//!
//! ```text
//! bmm   div   masked_fill   softmax   dropout   bmm
//!       `------------- counted -------------'
//! ```

use crate::advice::change::Change;
use crate::advice::evidence::{Evidence, between_matmuls, prices_with, time_of_calls};
use crate::advice::rule::{Effect, Highlight, Manual, Rule, Shown};
use crate::advice::waste::{Remedy, Waste};
use crate::names::Tag;
use crate::units::micros;

/// Masks, scales, casts and dropout stand between attention's softmax and each of its matmuls. A
/// matmul that is further away than this many calls belongs to something else.
const MAX_CALLS_BETWEEN: usize = 8;

pub(super) const RULE: Rule = Rule {
    find,
    shown: Shown::IfNotable,
    effects: &[Effect::SpeedsUpCalls],
    highlight: Highlight::Calls,
    manual: Manual {
        title: "Attention is written as matmul, softmax, matmul",
        looks_for: "The calls between two batched matmuls, if a softmax is among them.",
        floor: "0.",
        change: "Call `scaled_dot_product_attention`, or `flex_attention` for a mask of your \
                 own.",
    },
};

fn find(evidence: &Evidence) -> Vec<Waste> {
    let view = evidence.view;
    let is_batched_matmul = prices_with(view, Tag::BatchedMatmul);
    let is_loss = prices_with(view, Tag::TokenLoss);

    let mut calls = Vec::new();
    for softmax in evidence.unclaimed_calls(&prices_with(view, Tag::Softmax)) {
        // The log-softmax of a loss is for the rule `logits`.
        if is_loss[view.call(softmax).price] {
            continue;
        }
        if let Some(segment) = between_matmuls(view, softmax, MAX_CALLS_BETWEEN + 1)
            && is_batched_matmul[view.call(segment.matmul_before).price]
            && is_batched_matmul[view.call(segment.matmul_after).price]
        {
            calls.extend(segment.calls);
            // The fused kernel replaces the matmuls too, so no other change to them is advised.
            evidence.claim(vec![segment.matmul_before, segment.matmul_after]);
        }
    }

    let calls = evidence.claim(calls);
    let now_us = micros(time_of_calls(view, &calls));
    let advice = "Call scaled_dot_product_attention, or flex_attention for a mask of your own: \
                  neither writes the scores out.";
    vec![Waste {
        place: "unfused attention (matmul, softmax, matmul)".to_owned(),
        count: calls.len() as u64,
        now_us,
        floor_us: 0.0,
        note: "if fused".to_owned(),
        change: Change::new("Use fused attention", advice).with_code(&[
            "output = F.scaled_dot_product_attention(query, key, value, \
             attn_mask=mask)",
        ]),
        location: None,
        remedy: Remedy::saving(view, calls, now_us),
    }]
}
