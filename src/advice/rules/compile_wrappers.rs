//! Each call of a compiled region costs more on the CPU than its few kernels take.
//!
//! A call checks its guards and goes through several wrappers, which takes 50 to 200 µs. CUDA graphs
//! do not help, since each call would still be made. Only larger regions do.

use crate::advice::change::Change;
use crate::advice::evidence::{Evidence, GapCause};
use crate::advice::rule::{Effect, Highlight, Manual, Rule, Shown};
use crate::advice::waste::Waste;
use crate::names::Tag;
use crate::run::HostCause;

/// A region is small if a call of it launches at most this many kernels.
const MAX_KERNELS_IN_REGION: u64 = 4;
/// Fewer calls of compiled regions show no pattern.
const MIN_CALLS: usize = 8;

pub(super) const RULE: Rule = Rule {
    find,
    shown: Shown::IfNotable,
    effects: &[Effect::RemovesShortHostWork],
    highlight: Highlight::Gaps(GapCause::Launching),
    manual: Manual {
        title: "Guards and wrappers outweigh small compiled regions",
        looks_for: "Short gaps before launches, if the CPU spends most of them in the guards \
             and wrappers of compiled code, and a call of a region launches at most \
             four kernels on average.",
        floor: "0.",
        change: "Compile a larger part of the model, or remove the graph breaks that cut it up.",
    },
};

fn find(evidence: &Evidence) -> Vec<Waste> {
    let view = evidence.view;
    if !view.on_gpu() || !evidence.in_use.compiles {
        return Vec::new();
    }
    let regions = view.trace.time_in(&Tag::CompiledGraph.among(&view.trace));
    let region_calls = regions.iter().count();
    let kernels: u64 = view
        .work_ids()
        .sum(|id| regions.has(view.work(id).launched).then_some(1));
    if region_calls < MIN_CALLS || kernels > MAX_KERNELS_IN_REGION * region_calls as u64 {
        return Vec::new();
    }
    let whereabouts = evidence
        .gaps
        .get(&GapCause::Launching)
        .and_then(|gaps| evidence.whereabouts(gaps));
    if !whereabouts.is_some_and(|found| found.is_mostly(HostCause::CompileRuntime)) {
        return Vec::new();
    }
    let Some(gaps) = evidence.explain_launch_gaps() else {
        return Vec::new();
    };
    let change = Change::uncertain(
        "Compile larger regions",
        "Each compiled call launches only a few kernels, and pays for its guards \
         and wrappers again. Compile the function around these calls; \
         TORCH_LOGS=graph_breaks shows what cuts it up.",
    )
    .with_code(&["model = torch.compile(model, fullgraph=True)"]);
    vec![Waste::of_gaps_in_place(
        evidence,
        gaps,
        "guards and wrappers of small compiled regions",
        change,
    )]
}
