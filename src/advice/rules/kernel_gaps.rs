//! The GPU is idle for a moment between kernels that were already queued.
//!
//! The host is not to blame here: the GPU needs a little time to go from one kernel to the next.
//! With kernels of 10 µs and gaps of 4 µs, that is over a quarter of the run, and only fewer
//! kernels help.

use crate::advice::engine_advice;
use crate::advice::evidence::{Evidence, GapCause};
use crate::advice::rule::{Effect, Highlight, Manual, Rule, Shown};
use crate::advice::waste::Waste;

pub(super) const RULE: Rule = Rule {
    find,
    shown: Shown::IfNotable,
    effects: &[Effect::ClosesKernelGaps],
    highlight: Highlight::Gaps(GapCause::Queued),
    manual: Manual {
        title: "Short gaps between kernels that are already queued",
        looks_for: "Gaps of up to 0.1 ms with the next kernel already queued.",
        floor: "0.",
        change: "Run fewer, larger kernels. In vLLM or SGLang, turn on the engine's graphs, and \
                 then its fusions.",
    },
};

fn find(evidence: &Evidence) -> Vec<Waste> {
    let Some(gaps) = evidence.gaps.get(&GapCause::Queued) else {
        return Vec::new();
    };
    let place = "idle between kernels already queued";
    vec![Waste::of_gaps(gaps, place, advice(evidence))]
}

fn advice(evidence: &Evidence) -> &'static str {
    match evidence.engine {
        Some(engine) if !evidence.in_use.replays_graphs => engine_advice::turn_on_graphs(engine),
        Some(engine) => engine_advice::fuse_kernels(engine, evidence.in_use),
        None => "Run fewer, larger kernels: fuse them, or raise the batch size.",
    }
}
