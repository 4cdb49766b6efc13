//! The GPU is idle because the profiler itself holds the host up.
//!
//! An "Activity Buffer Request" of 2 ms between two launches is an example. There is nothing to
//! fix, but the finding keeps those 2 ms from being blamed on the program.

use crate::advice::change::Change;
use crate::advice::evidence::{Evidence, GapCause};
use crate::advice::rule::{Effect, Highlight, Manual, Rule, Shown};
use crate::advice::waste::Waste;
use crate::run::dependencies::Activity;

pub(super) const RULE: Rule = Rule {
    find,
    shown: Shown::IfNotable,
    effects: &[Effect::Removes(Activity::Profiler)],
    highlight: Highlight::Gaps(GapCause::Profiler),
    manual: Manual {
        title: "The profiler stalls the host",
        looks_for: "Idle time during the profiler's own `overhead` records, or while it gets its \
                    first buffer.",
        floor: "0.",
        change: "None: a run without the profiler does not have this time.",
    },
};

fn find(evidence: &Evidence) -> Vec<Waste> {
    let Some(gaps) = evidence.gaps.get(&GapCause::Profiler) else {
        return Vec::new();
    };
    let change = Change::none(
        "There is nothing to fix: a run without the profiler does not have this \
         time.",
    );
    vec![Waste::of_gaps(
        evidence,
        gaps,
        "the profiler's own work",
        change,
    )]
}
