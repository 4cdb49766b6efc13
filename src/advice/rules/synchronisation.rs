//! The GPU is idle because the host waited for it, and so had nothing queued.
//!
//! The host normally runs ahead of the GPU. After `loss.item()` it has lost that lead, and the GPU
//! idles until the next launch. The wait itself is not counted, since the GPU works during it.
//!
//! ```text
//! host   | item() waits ......| Python | launch |
//! GPU    |####################|                 |####
//!                             `---- counted ----'
//! ```

use crate::advice::engine_advice;
use crate::advice::evidence::{Evidence, GapCause, caller_of, with_example};
use crate::advice::rule::{Effect, Highlight, Manual, Rule, Shown};
use crate::advice::waste::Waste;

pub(super) const RULE: Rule = Rule {
    find,
    shown: Shown::IfNotable,
    effects: &[Effect::DropsSyncs],
    highlight: Highlight::Gaps(GapCause::Sync),
    manual: Manual {
        title: "The GPU runs dry after the host has waited for it",
        looks_for: "Idle time after a call that made the host wait for the GPU, in gaps of up to \
                    1 ms. The finding names the operator that waited before the longest gap.",
        floor: "0.",
        change: "Take `.item()`, `.cpu()` and tests of tensor values out of the step. In vLLM or \
                 SGLang, let the scheduler work during the previous iteration.",
    },
};

fn find(evidence: &Evidence) -> Vec<Waste> {
    let Some(gaps) = evidence.gaps.get(&GapCause::Sync) else {
        return Vec::new();
    };
    let example = match gaps.longest.sync {
        Some(call) => caller_of(evidence.view, call),
        None => "a copy",
    };
    let place = with_example("idle after a sync", "such as", example);
    vec![Waste::of_gaps(gaps, place, advice(evidence))]
}

fn advice(evidence: &Evidence) -> &'static str {
    match evidence.engine {
        Some(engine) => engine_advice::overlap_scheduling(engine),
        None => {
            "Take .item(), .cpu() and tests of tensor values out of the step, so that the host can \
             run ahead."
        }
    }
}
