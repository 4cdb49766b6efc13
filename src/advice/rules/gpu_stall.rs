//! The GPU again and again runs nothing of ours, although work is queued.
//!
//! A GPU that two processes share gives each a turn of about 2 ms. The trace of one of them then has
//! regular gaps, with its next kernel waiting all the while.

use crate::advice::change::Change;
use crate::advice::evidence::{Evidence, GapCause};
use crate::advice::rule::{Effect, Highlight, Manual, Rule, Shown};
use crate::advice::waste::Waste;

pub(super) const RULE: Rule = Rule {
    find,
    shown: Shown::IfNotable,
    effects: &[Effect::ClosesStreamWaits],
    highlight: Highlight::Gaps(GapCause::Stalled),
    manual: Manual {
        title: "Another process seems to share the GPU",
        looks_for: "Three or more gaps of over 1 ms with work already queued, in a trace that has \
                    lost no records.",
        floor: "0.",
        change: "See with `nvidia-smi` or `amd-smi` what else runs on the GPU, and give each rank \
                 a GPU of its own.",
    },
};

fn find(evidence: &Evidence) -> Vec<Waste> {
    let Some(gaps) = evidence.gaps.get(&GapCause::Stalled) else {
        return Vec::new();
    };
    let place = "GPU idle although kernels are queued; another process may share it";
    let change = Change::new(
        "Stop sharing the GPU",
        "See with nvidia-smi or amd-smi what else runs on this GPU, and give each \
         rank a GPU of its own.",
    );
    vec![Waste::of_queued_gaps(evidence, gaps, place, change)]
}
