//! Activation checkpointing runs forward work a second time.
//!
//! That buys memory. Whether the memory is needed depends on what is free, so the finding has a bound
//! and no prediction.

use crate::advice::change::Change;
use crate::advice::evidence::{Evidence, Framework};
use crate::advice::rule::{Effect, Highlight, Manual, Rule, Shown};
use crate::advice::waste::Waste;
use crate::link::AutogradPass;

pub(super) const RULE: Rule = Rule {
    find,
    shown: Shown::IfNotable,
    effects: &[Effect::SpeedsUpCalls],
    highlight: Highlight::Calls,
    manual: Manual {
        title: "Checkpointing runs forward work again",
        looks_for: "The calls that are recomputed in the backward pass, and that no earlier \
             rule has claimed.",
        floor: "0.",
        change: "If memory allows, checkpoint fewer layers. `rooftrace memory --checkpoint \
             BUDGET` plans which.",
    },
};

fn find(evidence: &Evidence) -> Vec<Waste> {
    let view = evidence.view;
    let calls =
        evidence.unclaimed_calls_where(|call| view.autograd_pass(call) == AutogradPass::Recompute);
    let change = Change::uncertain(
        "Checkpoint fewer layers",
        "If memory is free, turn activation checkpointing off, or use it only for \
         some layers.",
    )
    .or_set(
        evidence.in_use,
        Framework::Trainer,
        "activation_checkpointing=False",
    );
    vec![Waste::of_calls(
        evidence,
        calls,
        0.0,
        "activation checkpointing runs forward work again",
        change,
    )]
}
