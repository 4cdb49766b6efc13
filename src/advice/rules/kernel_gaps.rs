//! The GPU is idle for a moment between kernels that were already queued.
//!
//! The host is not to blame here: the GPU needs a little time to go from one kernel to the next.
//! With kernels of 10 µs and gaps of 4 µs, that is over a quarter of the run, and only fewer
//! kernels help.

use crate::advice::change::Change;
use crate::advice::evidence::{Evidence, GapCause};
use crate::advice::rule::{Effect, Highlight, Manual, Rule, Shown};
use crate::advice::waste::Waste;
use crate::advice::{common_changes, engine_advice};

pub(super) const RULE: Rule = Rule {
    find,
    shown: Shown::IfNotable,
    effects: &[Effect::ClosesKernelGaps],
    highlight: Highlight::Gaps(GapCause::Queued),
    manual: Manual {
        title: "Short gaps between kernels that are already queued",
        looks_for: "Gaps of up to 0.1 ms with the next kernel already queued.",
        floor: "0.",
        change: "Use CUDA graphs and, with those, run fewer and larger kernels.",
    },
};

fn find(evidence: &Evidence) -> Vec<Waste> {
    let Some(gaps) = evidence.gaps.get(&GapCause::Queued) else {
        return Vec::new();
    };
    let place = "short gaps between queued kernels";
    vec![Waste::of_queued_gaps(
        evidence,
        gaps,
        place,
        change(evidence),
    )]
}

fn change(evidence: &Evidence) -> Change {
    match (evidence.engine, evidence.in_use.replays_graphs) {
        (Some(engine), false) => engine_advice::turn_on_graphs(engine),
        (Some(engine), true) => engine_advice::fuse_kernels(engine, evidence.in_use),
        (None, false) => common_changes::cuda_graphs(evidence),
        (None, true) => Change::uncertain(
            "Run fewer, larger kernels",
            "Fuse small kernels, or raise the batch size.",
        ),
    }
}
