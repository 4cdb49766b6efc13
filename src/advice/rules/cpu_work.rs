//! The GPU is idle while operators compute on the CPU.
//!
//! A tensor that was created without a device, such as a mask or a table of positions, stays on the
//! CPU, and so does everything that is computed from it.

use crate::advice::change::Change;
use crate::advice::evidence::{Evidence, GapCause};
use crate::advice::rule::{Effect, Highlight, Manual, Rule, Shown};
use crate::advice::waste::Waste;
use crate::run::Chore;
use crate::run::dependencies::Activity;

pub(super) const RULE: Rule = Rule {
    find,
    shown: Shown::IfNotable,
    effects: &[Effect::Removes(Activity::Chore(Chore::CpuCompute))],
    highlight: Highlight::Gaps(GapCause::Chore(Chore::CpuCompute)),
    manual: Manual {
        title: "Operators compute on the CPU",
        looks_for: "Idle time during operators of 30 µs or more that call nothing of the \
             GPU's, outside the data loader and the optimizer.",
        floor: "0.",
        change: "Create those tensors on the GPU, or compute them once.",
    },
};

fn find(evidence: &Evidence) -> Vec<Waste> {
    let Some(gaps) = evidence.gaps.get(&GapCause::Chore(Chore::CpuCompute)) else {
        return Vec::new();
    };
    let change = Change::uncertain(
        "Do that work on the GPU",
        "These operators run on CPU tensors. Create them with device=\"cuda\", or \
         compute them once, outside the step.",
    )
    .with_code(&[
        "- mask = make_mask(length).to(\"cuda\")",
        "+ mask = make_mask(length, device=\"cuda\")",
    ]);
    vec![Waste::of_gaps_in_place(
        evidence,
        gaps,
        "tensor work on the CPU",
        change,
    )]
}
