//! The GPU is idle inside the launch of a CUDA graph.
//!
//! A graph's launch takes microseconds for most graphs. It takes far longer the first time, while the
//! graph is uploaded, and for a graph of thousands of kernels under the profiler.

use crate::advice::change::Change;
use crate::advice::evidence::{Evidence, GapCause};
use crate::advice::rule::{Effect, Highlight, Manual, Rule, Shown};
use crate::advice::waste::Waste;
use crate::run::Chore;
use crate::run::dependencies::Activity;

pub(super) const RULE: Rule = Rule {
    find,
    shown: Shown::IfNotable,
    effects: &[Effect::Removes(Activity::Chore(Chore::SlowGraphLaunch))],
    highlight: Highlight::Gaps(GapCause::Chore(Chore::SlowGraphLaunch)),
    manual: Manual {
        title: "The launch of a CUDA graph is slow",
        looks_for: "Idle time during graph launches of 1 ms or more.",
        floor: "0.",
        change: "Time the step without the profiler, which slows the launch of a large graph.",
    },
};

fn find(evidence: &Evidence) -> Vec<Waste> {
    let Some(gaps) = evidence.gaps.get(&GapCause::Chore(Chore::SlowGraphLaunch)) else {
        return Vec::new();
    };
    let change = Change::uncertain(
        "Time it without the profiler",
        "The profiler slows the launch of a large graph, so first time the step \
         without it. If the launch is still slow, launch each graph once before it \
         is needed, or give it fewer kernels.",
    );
    vec![Waste::of_gaps(
        evidence,
        gaps,
        "a slow launch of a graph (cudaGraphLaunch)",
        change,
    )]
}
