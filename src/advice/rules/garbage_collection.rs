//! The device is idle while Python collects garbage.
//!
//! A full collection visits every object of the process, and so takes hundreds of milliseconds in a
//! large program. The profiler records it as `Python GC`, or as a call of `gc.collect`.

use crate::advice::change::Change;
use crate::advice::evidence::{Evidence, GapCause};
use crate::advice::rule::{Effect, Highlight, Manual, Rule, Shown};
use crate::advice::waste::Waste;
use crate::names::Tag;
use crate::run::dependencies::Activity;

pub(super) const RULE: Rule = Rule {
    find,
    shown: Shown::IfNotable,
    effects: &[Effect::Removes(Activity::GarbageCollection)],
    highlight: Highlight::Gaps(GapCause::GarbageCollection),
    manual: Manual {
        title: "The device waits for Python's garbage collector",
        looks_for: "Idle time during a `Python GC` event or a call of `gc.collect`. Both are \
                    recorded only with Python stacks.",
        floor: "0.",
        change: "Take `gc.collect()` out of the step, and call `gc.freeze()` once the model is \
                 built, so that collections skip its objects.",
    },
};

fn find(evidence: &Evidence) -> Vec<Waste> {
    let Some(gaps) = evidence.gaps.get(&GapCause::GarbageCollection) else {
        return Vec::new();
    };
    let change = if Tag::ExplicitCollection.occurs_in(&evidence.view.trace) {
        Change::new("Remove gc.collect()", "Take gc.collect() out of the step.")
            .with_code(&["- gc.collect()"])
    } else {
        Change::new(
            "Freeze the garbage collector",
            "Call gc.freeze() after the first step, so that collections skip the \
             objects that exist by then.",
        )
        .with_code(&["gc.collect()", "gc.freeze()"])
    };
    vec![Waste::of_gaps_in_place(
        evidence,
        gaps,
        "garbage collection",
        change,
    )]
}
