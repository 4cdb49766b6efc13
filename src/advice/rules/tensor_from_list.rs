//! `torch.tensor` reads a long Python list, one element at a time.
//!
//! For a list of NumPy arrays, that is about fifty times as slow as stacking them first.

use crate::advice::change::Change;
use crate::advice::evidence::{Evidence, GapCause};
use crate::advice::rule::{Effect, Highlight, Manual, Rule, Shown};
use crate::advice::waste::Waste;
use crate::run::Chore;
use crate::run::dependencies::Activity;

pub(super) const RULE: Rule = Rule {
    find,
    shown: Shown::IfNotable,
    effects: &[Effect::Removes(Activity::Chore(Chore::TensorFromList))],
    highlight: Highlight::Gaps(GapCause::Chore(Chore::TensorFromList)),
    manual: Manual {
        title: "A tensor is built from a Python list",
        looks_for: "Idle time during calls of `torch.tensor` or `torch.as_tensor` that take \
             over 0.5 ms. It needs Python stacks.",
        floor: "0.",
        change: "Build a NumPy array first, or keep the data as tensors.",
    },
};

fn find(evidence: &Evidence) -> Vec<Waste> {
    let Some(gaps) = evidence.gaps.get(&GapCause::Chore(Chore::TensorFromList)) else {
        return Vec::new();
    };
    let change = Change::uncertain(
        "Build the tensor from an array",
        "Stack NumPy arrays with numpy.stack and use torch.from_numpy, or keep the \
         data as tensors from the start.",
    )
    .with_code(&[
        "- batch = torch.tensor(samples)",
        "+ batch = torch.from_numpy(numpy.stack(samples))",
    ]);
    vec![Waste::of_gaps_in_place(
        evidence,
        gaps,
        "torch.tensor() reads a Python list",
        change,
    )]
}
