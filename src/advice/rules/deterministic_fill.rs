//! Deterministic mode fills every new tensor.
//!
//! `torch.use_deterministic_algorithms(True)` also makes `empty` fill its result, so that reading it by
//! mistake gives the same values each time. A correct program never reads them.

use crate::advice::change::Change;
use crate::advice::evidence::{Evidence, prices_with};
use crate::advice::rule::{Effect, Highlight, Manual, Rule, Shown};
use crate::advice::waste::Waste;
use crate::names::Tag;

pub(super) const RULE: Rule = Rule {
    find,
    shown: Shown::IfNotable,
    effects: &[Effect::SpeedsUpCalls],
    highlight: Highlight::Calls,
    manual: Manual {
        title: "Deterministic mode fills every new tensor",
        looks_for: "Fills that an `empty` operator itself calls.",
        floor: "0.",
        change: "Set `torch.utils.deterministic.fill_uninitialized_memory = False`.",
    },
};

fn find(evidence: &Evidence) -> Vec<Waste> {
    let view = evidence.view;
    let mut calls = evidence.unclaimed_calls(&prices_with(view, Tag::Fill));
    calls.retain(|&call| {
        let parent = view.call(call).op.and_then(|op| view.links.tree.parent(op));
        parent.is_some_and(|op| Tag::Allocation.fits(view.trace.op_name(op)))
    });
    let change = Change::new(
        "Stop filling new tensors",
        "Set torch.utils.deterministic.fill_uninitialized_memory = False. The \
         results stay deterministic.",
    )
    .with_code(&["torch.utils.deterministic.fill_uninitialized_memory = False"]);
    let mut waste = Waste::of_calls(
        evidence,
        calls,
        0.0,
        "deterministic mode fills every new tensor",
        change,
    );
    waste.remedy.on_host = 0.0;
    vec![waste]
}
