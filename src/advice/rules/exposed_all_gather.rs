//! FSDP gathers a layer's parameters while the device has nothing to compute.
//!
//! With prefetching, the all-gather for one layer runs beside the compute of the layer before. An
//! all-gather of 500 µs with compute beside 200 µs of it gives a finding of 300 µs.

use crate::advice::change::Change;
use crate::advice::evidence::{CollectiveCause, Evidence};
use crate::advice::rule::{Effect, Highlight, Manual, Rule, Shown};
use crate::advice::waste::Waste;

pub(super) const RULE: Rule = Rule {
    find,
    shown: Shown::IfNotable,
    effects: &[Effect::RemovesCollectives(
        CollectiveCause::ParameterAllGather,
    )],
    highlight: Highlight::Collectives,
    manual: Manual {
        title: "FSDP's all-gathers have no compute beside them",
        looks_for: "Exposed all-gathers inside FSDP's ranges, outside the optimizer.",
        floor: "0.",
        change: "Prefetch the parameters, keep them after the forward pass, or raise the batch \
                 size.",
    },
};

fn find(evidence: &Evidence) -> Vec<Waste> {
    let exposed = &evidence.collectives[&CollectiveCause::ParameterAllGather];
    let change = Change::uncertain(
        "Prefetch the parameters",
        "Prefetch them with set_modules_to_forward_prefetch or \
         forward_prefetch=True, keep them with reshard_after_forward=False, or \
         raise the batch size.",
    );
    vec![Waste::of_collectives(
        exposed,
        "FSDP's all-gathers with no compute beside them",
        change,
    )]
}
