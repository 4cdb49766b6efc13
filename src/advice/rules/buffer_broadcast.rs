//! DDP broadcasts the model's buffers before each forward pass.
//!
//! That is DDP's default for a model with buffers, such as the running statistics of a batch norm.
//! Four steps with an exposed broadcast of 500 µs each give a finding of 2 ms.

use crate::advice::change::Change;
use crate::advice::evidence::{CollectiveCause, Evidence, Framework};
use crate::advice::rule::{Effect, Highlight, Manual, Rule, Shown};
use crate::advice::waste::Waste;
use crate::run::Chore;
use crate::run::dependencies::Activity;

pub(super) const RULE: Rule = Rule {
    find,
    // A broadcast also makes the ranks meet, which its own time does not show.
    shown: Shown::IfAnySaving,
    effects: &[
        Effect::RemovesCollectives(CollectiveCause::BufferBroadcast),
        Effect::Removes(Activity::Chore(Chore::BufferBroadcast)),
    ],
    highlight: Highlight::Collectives,
    manual: Manual {
        title: "DDP broadcasts buffers before each forward pass",
        looks_for: "Exposed broadcasts inside DDP's range, if each forward pass has one; and \
             idle time while DDP packs and unpacks the buffers.",
        floor: "0.",
        change: "Pass `broadcast_buffers=False`, unless the ranks must share running statistics.",
    },
};

fn find(evidence: &Evidence) -> Vec<Waste> {
    let exposed = &evidence.collectives[&CollectiveCause::BufferBroadcast];
    let change = Change::new(
        "Stop broadcasting buffers",
        "Pass broadcast_buffers=False to DistributedDataParallel, unless the ranks \
         must share running statistics.",
    )
    .with_code(&["model = DistributedDataParallel(model, broadcast_buffers=False)"])
    .or_set(
        evidence.in_use,
        Framework::Trainer,
        "ddp_broadcast_buffers=False",
    )
    .or_set(
        evidence.in_use,
        Framework::Lightning,
        "strategy=DDPStrategy(broadcast_buffers=False)",
    );
    let waste = Waste::of_collectives(
        exposed,
        "DDP broadcasts its buffers before each forward pass",
        change,
    );
    vec![waste.with_idle_time_of(evidence, Chore::BufferBroadcast)]
}
