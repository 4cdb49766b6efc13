//! The GPU is idle while the driver allocates or frees memory.
//!
//! PyTorch's caching allocator calls the driver only when its pool has no block that fits, so a
//! warm run with steady shapes has no such calls. A `cudaMalloc` of 300 µs inside a gap of 320 µs
//! gives this finding 300 µs. The other 20 µs are launch overhead.

use crate::advice::engine_advice;
use crate::advice::evidence::{Evidence, GapCause};
use crate::advice::rule::{Effect, Highlight, Manual, Rule, Shown};
use crate::advice::waste::Waste;
use crate::run::dependencies::Activity;

pub(super) const RULE: Rule = Rule {
    find,
    shown: Shown::IfNotable,
    effects: &[Effect::Removes(Activity::Allocation)],
    highlight: Highlight::Gaps(GapCause::Allocation),
    manual: Manual {
        title: "The GPU waits for the driver's allocator",
        looks_for: "Idle time during the driver's calls that allocate, free or map memory, outside a \
                    cold start.",
        floor: "0.",
        change: "Warm up before recording. If the calls recur, keep shapes steady, avoid \
                 `empty_cache()`, or try `expandable_segments`.",
    },
};

fn find(evidence: &Evidence) -> Vec<Waste> {
    let Some(gaps) = evidence.gaps.get(&GapCause::Allocation) else {
        return Vec::new();
    };
    let place = "idle, while the driver allocates or frees memory";
    vec![Waste::of_gaps(gaps, place, advice(evidence))]
}

fn advice(evidence: &Evidence) -> &'static str {
    match evidence.engine {
        Some(_) => engine_advice::WARM_UP,
        None => {
            "Warm up before profiling. If it recurs, keep shapes steady, avoid empty_cache(), or \
             try expandable_segments."
        }
    }
}
