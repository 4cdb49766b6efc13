//! `torch.compile` compiles again, after the program has already run compiled code.
//!
//! Compilation looks like a cold start, but warming up does not remove it if a guard keeps failing.
//! Suppose that step 1 runs a compiled graph, and the GPU then idles for 8 ms in step 2 while the
//! compiler works. If those 8 ms are over a quarter of the run's cold idle time, this rule reports
//! all of that time, and `cold_start` reports none of it.

use crate::advice::evidence::{Evidence, GapCause, Gaps};
use crate::advice::rule::{Effect, Highlight, Manual, Rule, Shown};
use crate::advice::waste::Waste;
use crate::run::dependencies::Activity;
use crate::units::micros;

/// Cold idle time counts as recompilation when more than this share of it is compilation after the
/// first step that ran a compiled graph.
const MIN_SHARE_OF_COLD_TIME: f64 = 0.25;

pub(super) const RULE: Rule = Rule {
    find,
    shown: Shown::IfNotable,
    effects: &[Effect::Removes(Activity::ColdStart)],
    highlight: Highlight::Gaps(GapCause::ColdStart),
    manual: Manual {
        title: "`torch.compile` compiles again",
        looks_for: "The idle time of a cold start, if over a quarter of it is compilation in \
                    steps after one that ran a compiled graph. This finding then takes the place \
                    of [`cold_start`](#cold_start).",
        floor: "0.",
        change: "Find the guard that failed with `TORCH_LOGS=recompiles`, and mark changing \
                 sizes as dynamic, or pad them.",
    },
};

fn find(evidence: &Evidence) -> Vec<Waste> {
    let Some(gaps) = evidence.gaps.get(&GapCause::ColdStart) else {
        return Vec::new();
    };
    if !is_due_to_recompilation(evidence, gaps) {
        return Vec::new();
    }
    let advice = "TORCH_LOGS=recompiles names the guard that failed; mark changing sizes with \
                  torch._dynamo.mark_dynamic, or pad them.";
    vec![Waste::of_gaps(gaps, "idle, compiling again", advice)]
}

/// Whether the cold idle time is this rule's to report.
pub(super) fn is_due_to_recompilation(evidence: &Evidence, cold: &Gaps) -> bool {
    match evidence.idle_in_late_compilation() {
        Some(time) => micros(time) > MIN_SHARE_OF_COLD_TIME * micros(cold.time),
        None => false,
    }
}
