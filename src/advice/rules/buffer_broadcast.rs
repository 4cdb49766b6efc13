//! DDP broadcasts the model's buffers before each forward pass.
//!
//! That is DDP's default for a model with buffers, such as the running statistics of a batch norm.
//! Four steps with an exposed broadcast of 500 µs each give a finding of 2 ms.

use crate::advice::evidence::{CollectiveCause, Evidence};
use crate::advice::rule::{Effect, Highlight, Manual, Rule, Shown};
use crate::advice::waste::Waste;

pub(super) const RULE: Rule = Rule {
    find,
    // A broadcast also costs the host time and makes the ranks meet. Its own time shows neither.
    shown: Shown::IfAnySaving,
    effects: &[Effect::RemovesCollectives(CollectiveCause::BufferBroadcast)],
    highlight: Highlight::Collectives,
    manual: Manual {
        title: "DDP broadcasts buffers before each forward pass",
        looks_for: "Exposed broadcasts inside DDP's range, if each forward pass has one.",
        floor: "0.",
        change: "Pass `broadcast_buffers=False`, unless the ranks must share running statistics.",
    },
};

fn find(evidence: &Evidence) -> Vec<Waste> {
    let exposed = &evidence.collectives[&CollectiveCause::BufferBroadcast];
    let place = "buffers broadcast before each forward pass";
    let advice = "Pass broadcast_buffers=False to DistributedDataParallel, unless the ranks must \
                  share running statistics.";
    vec![Waste::of_collectives(exposed, place, advice)]
}
