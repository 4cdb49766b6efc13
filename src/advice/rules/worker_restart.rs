//! The data loader starts its worker processes again for each epoch.
//!
//! With short epochs, that is a large part of the time. One start alone is no waste, so the rule needs
//! to see workers start or stop at least twice.

use crate::advice::change::Change;
use crate::advice::evidence::{Evidence, Framework, GapCause};
use crate::advice::rule::{Effect, Highlight, Manual, Rule, Shown};
use crate::advice::waste::Waste;
use crate::run::Chore;
use crate::run::dependencies::Activity;

pub(super) const RULE: Rule = Rule {
    find,
    shown: Shown::IfNotable,
    effects: &[Effect::Removes(Activity::Chore(Chore::WorkerRestart))],
    highlight: Highlight::Gaps(GapCause::Chore(Chore::WorkerRestart)),
    manual: Manual {
        title: "The loader's workers restart in each epoch",
        looks_for: "Idle time while the data loader starts or stops its workers, and waits for their first batch, if it does \
             so more than once. It needs Python stacks.",
        floor: "0.",
        change: "Pass `persistent_workers=True`.",
    },
};

fn find(evidence: &Evidence) -> Vec<Waste> {
    let Some(gaps) = evidence.gaps.get(&GapCause::Chore(Chore::WorkerRestart)) else {
        return Vec::new();
    };
    let change = Change::new(
        "Keep the loader's workers",
        "Pass persistent_workers=True to the DataLoader.",
    )
    .with_code(&["loader = DataLoader(dataset, ..., persistent_workers=True)"])
    .or_set(
        evidence.in_use,
        Framework::Trainer,
        "dataloader_persistent_workers=True",
    );
    vec![Waste::of_gaps(
        evidence,
        gaps,
        "the loader restarts its workers",
        change,
    )]
}
