//! The GPU is idle while the optimizer's step computes on the CPU.
//!
//! That is what offloading does. It may be needed for the model to fit, which the trace does not show,
//! so the finding has a bound and no prediction.

use crate::advice::change::Change;
use crate::advice::evidence::{Evidence, Framework, GapCause};
use crate::advice::rule::{Effect, Highlight, Manual, Rule, Shown};
use crate::advice::waste::Waste;
use crate::run::Chore;
use crate::run::dependencies::Activity;

pub(super) const RULE: Rule = Rule {
    find,
    shown: Shown::IfNotable,
    effects: &[Effect::Removes(Activity::Chore(Chore::CpuOptimizer))],
    highlight: Highlight::Gaps(GapCause::Chore(Chore::CpuOptimizer)),
    manual: Manual {
        title: "The optimizer runs on the CPU",
        looks_for: "Idle time during an optimizer's step in which operators compute on the \
             CPU for most of the time.",
        floor: "0.",
        change: "Keep the optimizer on the GPU if its state fits. Otherwise use a fused one.",
    },
};

fn find(evidence: &Evidence) -> Vec<Waste> {
    let Some(gaps) = evidence.gaps.get(&GapCause::Chore(Chore::CpuOptimizer)) else {
        return Vec::new();
    };
    let change = Change::uncertain(
        "Move the optimizer to the GPU",
        "Keep the optimizer on the GPU if its state fits, or shard the state over \
         the ranks. If it must stay on the CPU, pass fused=True.",
    )
    .or_set(
        evidence.in_use,
        Framework::DeepSpeed,
        "zero_optimization.offload_optimizer.device to \"none\"",
    );
    vec![Waste::of_gaps(
        evidence,
        gaps,
        "the optimizer computes on the CPU",
        change,
    )]
}
