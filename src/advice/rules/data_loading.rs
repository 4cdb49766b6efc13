//! The device is idle while the host waits for the next batch.
//!
//! Only loading that the device feels is counted. If the loader takes 800 µs, and the GPU still has
//! earlier work for the first 500 µs of them, the finding has 300 µs.

use crate::advice::evidence::{Evidence, GapCause};
use crate::advice::rule::{Effect, Highlight, Manual, Rule, Shown};
use crate::advice::waste::Waste;
use crate::run::dependencies::Activity;

pub(super) const RULE: Rule = Rule {
    find,
    shown: Shown::IfNotable,
    effects: &[Effect::Removes(Activity::DataLoading)],
    highlight: Highlight::Gaps(GapCause::DataLoading),
    manual: Manual {
        title: "The device waits for the data loader",
        looks_for: "Idle time during the data loader's range.",
        floor: "0.",
        change: "Load in worker processes. If the loader has some already, make each sample \
                 cheaper to read and decode.",
    },
};

fn find(evidence: &Evidence) -> Vec<Waste> {
    let Some(gaps) = evidence.gaps.get(&GapCause::DataLoading) else {
        return Vec::new();
    };
    let place = "idle, waiting for the data loader";
    vec![Waste::of_gaps(gaps, place, advice(evidence))]
}

fn advice(evidence: &Evidence) -> &'static str {
    if evidence.in_use.loads_in_workers {
        "The loader's processes fall behind: make each sample cheaper to read and decode, or move \
         that to the GPU."
    } else {
        "Load in worker processes (num_workers, prefetch_factor, pin_memory), or make decoding \
         cheaper."
    }
}
