//! The GPU is idle while the driver allocates pinned memory.
//!
//! Pinning takes about a millisecond for a few megabytes. PyTorch keeps pinned blocks for reuse, so a
//! warm run allocates them only if its sizes keep changing, or if it keeps the tensors.

use crate::advice::change::Change;
use crate::advice::evidence::{Evidence, GapCause};
use crate::advice::rule::{Effect, Highlight, Manual, Rule, Shown};
use crate::advice::waste::Waste;
use crate::run::Chore;
use crate::run::dependencies::Activity;

pub(super) const RULE: Rule = Rule {
    find,
    shown: Shown::IfNotable,
    effects: &[Effect::Removes(Activity::Chore(Chore::PinnedAllocation))],
    highlight: Highlight::Gaps(GapCause::Chore(Chore::PinnedAllocation)),
    manual: Manual {
        title: "Pinned memory is allocated in the step",
        looks_for: "Idle time during `cudaHostAlloc`, `cudaFreeHost` and their relatives, \
             outside a cold start and the data loader.",
        floor: "0.",
        change: "Allocate the pinned buffers once, and reuse them.",
    },
};

fn find(evidence: &Evidence) -> Vec<Waste> {
    let Some(gaps) = evidence.gaps.get(&GapCause::Chore(Chore::PinnedAllocation)) else {
        return Vec::new();
    };
    let change = Change::new(
        "Reuse the pinned buffers",
        "Allocate each pinned buffer once, at its largest size, and copy into it \
         in every step.",
    )
    .with_code(&[
        "buffer = torch.empty(largest_size, pin_memory=True)  # Before the loop.",
        "buffer[: len(batch)].copy_(batch)",
    ]);
    vec![Waste::of_gaps_in_place(
        evidence,
        gaps,
        "allocating pinned memory",
        change,
    )]
}
