//! `zero_grad` fills each gradient with zeros, where it could drop it.
//!
//! That takes one kernel for each parameter. The next backward pass then also adds to each gradient,
//! where it could have just stored it; that time is not counted.

use crate::advice::change::Change;
use crate::advice::evidence::Evidence;
use crate::advice::rule::{Effect, Highlight, Manual, Rule, Shown};
use crate::advice::waste::Waste;
use crate::run::Chore;
use crate::run::dependencies::Activity;

pub(super) const RULE: Rule = Rule {
    find,
    shown: Shown::IfNotable,
    effects: &[
        Effect::SpeedsUpCalls,
        Effect::Removes(Activity::Chore(Chore::ZeroGrad)),
    ],
    highlight: Highlight::Calls,
    manual: Manual {
        title: "`zero_grad` fills the gradients",
        looks_for: "The calls inside an optimizer's `zero_grad`, and the idle time during it.",
        floor: "0.",
        change: "Pass `set_to_none=True`, which is the default since PyTorch 2.0.",
    },
};

fn find(evidence: &Evidence) -> Vec<Waste> {
    let calls = evidence.unclaimed_calls_during(evidence.view.host.time_of_chore(Chore::ZeroGrad));
    let change = Change::new(
        "Set the gradients to None",
        "Call optimizer.zero_grad(set_to_none=True).",
    )
    .with_code(&["optimizer.zero_grad(set_to_none=True)"]);
    let waste = Waste::of_calls(
        evidence,
        calls,
        0.0,
        "zero_grad fills each gradient with zeros",
        change,
    );
    vec![waste.with_idle_time_of(evidence, Chore::ZeroGrad)]
}
