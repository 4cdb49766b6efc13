//! With gradient accumulation, every micro-batch reduces the gradients, although only the last one
//! has to.
//!
//! With four micro-batches for each step of the optimizer, three of the four all-reduces are
//! wasted. `evidence/reductions.rs` decides which reductions are repeated.

use crate::advice::change::Change;
use crate::advice::evidence::{CollectiveCause, Evidence};
use crate::advice::rule::{Effect, Highlight, Manual, Rule, Shown};
use crate::advice::waste::Waste;

pub(super) const RULE: Rule = Rule {
    find,
    shown: Shown::IfNotable,
    effects: &[Effect::RemovesCollectives(
        CollectiveCause::RepeatedReduction,
    )],
    highlight: Highlight::Collectives,
    manual: Manual {
        title: "Gradients are reduced on every micro-batch",
        looks_for: "Exposed all-reduces and reduce-scatters of gradients in all but the last \
                    backward pass before an update. A pass counts only if it reduces at least \
                    three quarters as many bytes as the last.",
        floor: "0.",
        change: "Run all but the last micro-batch under `no_sync()`, or with \
                 `set_requires_gradient_sync(False)` in FSDP2.",
    },
};

fn find(evidence: &Evidence) -> Vec<Waste> {
    let exposed = &evidence.collectives[&CollectiveCause::RepeatedReduction];
    let change = Change::new(
        "Reduce gradients once a step",
        "Run all but a step's last micro-batch under no_sync(). With FSDP2, call \
         set_requires_gradient_sync(False).",
    )
    .with_code(&[
        "with model.no_sync():",
        "    for batch in micro_batches[:-1]:",
        "        model(batch).backward()",
        "model(micro_batches[-1]).backward()",
    ]);
    vec![Waste::of_collectives(
        exposed,
        "gradients reduced on every micro-batch",
        change,
    )]
}
