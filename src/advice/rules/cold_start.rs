//! Time that only the first steps take: loading, compiling, tuning and connecting the ranks.
//!
//! A first launch that takes 9 ms, while the driver loads its kernel, leaves the GPU idle for those
//! 9 ms. Later steps do not repeat this, so the advice is about the recording, not the program.
//! The account in `run/host/` decides which of the host's time is cold.

use crate::advice::common_changes;
use crate::advice::evidence::{CollectiveCause, Evidence, GapCause, Gaps};
use crate::advice::rule::{Effect, Highlight, Manual, Rule, Shown};
use crate::advice::waste::Waste;
use crate::names::Tag;
use crate::run::View;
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
        let change = common_changes::warm_up(evidence);
        found.push(Waste::of_gaps_in_place(
            evidence,
            gaps,
            what_starts(evidence.view, gaps),
            change,
        ));
    }
    found.push(Waste::of_collectives(
        &evidence.collectives[&CollectiveCause::StartUp],
        "the first collectives, which connect the ranks",
        common_changes::warm_up(evidence),
    ));
    found
}

/// Names the allocator if its calls fill most of the longest gap.
fn what_starts(view: &View, gaps: &Gaps) -> &'static str {
    let allocating = view
        .trace
        .time_in_calls(&Tag::DriverAllocation.among(&view.trace), 0);
    if 2 * allocating.within(gaps.longest.span) > gaps.longest.span.length() {
        "cold start of the allocator"
    } else {
        "cold start"
    }
}
