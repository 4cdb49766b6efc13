//! `torch.compile` compiles again, after the program has already run compiled code.
//!
//! Compilation looks like a cold start, but warming up does not remove it if a guard keeps failing.
//! The host's account tells the two apart.

use crate::advice::change::Change;
use crate::advice::evidence::{Evidence, GapCause};
use crate::advice::rule::{Effect, Highlight, Manual, Rule, Shown};
use crate::advice::waste::Waste;
use crate::run::dependencies::Activity;

pub(super) const RULE: Rule = Rule {
    find,
    shown: Shown::IfNotable,
    effects: &[Effect::Removes(Activity::Recompilation)],
    highlight: Highlight::Gaps(GapCause::Recompilation),
    manual: Manual {
        title: "`torch.compile` compiles again",
        looks_for: "Idle time during compilation in the steps after one that ran a compiled graph, \
                    and while kernels are compiled or loaded in step after step.",
        floor: "0.",
        change: "Find the guard that failed with `TORCH_LOGS=recompiles`, and mark changing \
                 sizes as dynamic, or pad them.",
    },
};

fn find(evidence: &Evidence) -> Vec<Waste> {
    let Some(gaps) = evidence.gaps.get(&GapCause::Recompilation) else {
        return Vec::new();
    };
    let change = Change::new(
        "Stop recompiling",
        "TORCH_LOGS=recompiles names the guard that failed. Mark changing sizes \
         with torch._dynamo.mark_dynamic, or pad them.",
    )
    .with_code(&["torch._dynamo.mark_dynamic(batch, 1)  # The dimension that changes."]);
    vec![Waste::of_gaps_in_place(
        evidence,
        gaps,
        "compiling again",
        change,
    )]
}
