//! Time that only the first steps take: loading, compiling, tuning and connecting the ranks.
//!
//! A first launch that takes 9 ms, while the driver loads its kernel, leaves the GPU idle for those
//! 9 ms. Later steps do not repeat this, so the advice is about the recording, not the program.
//! The account in `run/host/` decides which of the host's time is cold.

use crate::advice::engine_advice;
use crate::advice::evidence::{CollectiveCause, Evidence, GapCause};
use crate::advice::rule::{Effect, Highlight, Manual, Rule, Shown};
use crate::advice::waste::Waste;
use crate::run::dependencies::Activity;

pub(super) const RULE: Rule = Rule {
    find,
    shown: Shown::IfNotable,
    effects: &[
        Effect::Removes(Activity::ColdStart),
        Effect::RemovesCollectives(CollectiveCause::StartUp),
    ],
    highlight: Highlight::Gaps(GapCause::ColdStart),
    manual: Manual {
        title: "Loading, compiling and connecting in the first steps",
        looks_for: "Idle time during a [cold start](host.md#cold-start). A second finding of \
                    this kind counts the exposed time of [start-up \
                    collectives](jobs.md#the-network), which connect the ranks or wait for one.",
        floor: "0.",
        change: "Run a few steps, or send a few requests, before recording.",
    },
};

fn find(evidence: &Evidence) -> Vec<Waste> {
    let mut found = Vec::new();
    if let Some(gaps) = evidence.gaps.get(&GapCause::ColdStart) {
        let place = "cold start: loading, compiling and setting up";
        found.push(Waste::of_gaps(gaps, place, advice_for_idle_time(evidence)));
    }
    found.push(Waste::of_collectives(
        &evidence.collectives[&CollectiveCause::StartUp],
        "first collectives, which connect or wait for a rank",
        advice_for_collectives(evidence),
    ));
    found
}

fn advice_for_idle_time(evidence: &Evidence) -> &'static str {
    match evidence.engine {
        Some(_) => engine_advice::WARM_UP,
        None => {
            "Warm up: run a few steps before recording, as with schedule(wait=1, warmup=2, \
             active=3)."
        }
    }
}

fn advice_for_collectives(evidence: &Evidence) -> &'static str {
    match evidence.engine {
        Some(_) => engine_advice::WARM_UP,
        None => "Later steps do not repeat this: run a few steps, and a barrier, before recording.",
    }
}
