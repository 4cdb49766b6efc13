//! DDP walks the whole autograd graph after each forward pass, to find unused parameters.
//!
//! Few models have any, and DDP warns when it finds none.

use crate::advice::change::Change;
use crate::advice::evidence::{Evidence, Framework, GapCause};
use crate::advice::rule::{Effect, Highlight, Manual, Rule, Shown};
use crate::advice::waste::Waste;
use crate::run::Chore;
use crate::run::dependencies::Activity;

pub(super) const RULE: Rule = Rule {
    find,
    shown: Shown::IfNotable,
    effects: &[Effect::Removes(Activity::Chore(Chore::UnusedSearch))],
    highlight: Highlight::Gaps(GapCause::Chore(Chore::UnusedSearch)),
    manual: Manual {
        title: "DDP searches for unused parameters",
        looks_for: "Idle time during DDP's `search_unused_parameters`.",
        floor: "0.",
        change: "Pass `find_unused_parameters=False`, if every parameter gets a gradient.",
    },
};

fn find(evidence: &Evidence) -> Vec<Waste> {
    let Some(gaps) = evidence.gaps.get(&GapCause::Chore(Chore::UnusedSearch)) else {
        return Vec::new();
    };
    let change = Change::new(
        "Stop searching for unused parameters",
        "If every parameter gets a gradient in every step, pass \
         find_unused_parameters=False to DistributedDataParallel.",
    )
    .with_code(&["model = DistributedDataParallel(model, find_unused_parameters=False)"])
    .or_set(
        evidence.in_use,
        Framework::Trainer,
        "ddp_find_unused_parameters=False",
    )
    .or_set(
        evidence.in_use,
        Framework::Lightning,
        "strategy=\"ddp_find_unused_parameters_false\"",
    );
    vec![Waste::of_gaps(
        evidence,
        gaps,
        "DDP searches for unused parameters",
        change,
    )]
}
