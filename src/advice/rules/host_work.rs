//! The device is idle while the host does something other than launching.
//!
//! These are the gaps of over 1 ms that have no more specific cause. The finding names the function,
//! operator or range in which the host spends most of them. How much quicker that code can get is
//! unknown, so the finding has a bound and no prediction.
//!
//! A trace without a GPU has no launches. There a second finding counts the short pauses between
//! operators.

use crate::advice::change::Change;
use crate::advice::evidence::{Evidence, GapCause, Gaps, Whereabouts, name_of_work};
use crate::advice::rule::{Effect, Highlight, Manual, Rule, Shown};
use crate::advice::waste::Waste;
use crate::advice::{common_changes, engine_advice};
use crate::run::HostCause;

pub(super) const RULE: Rule = Rule {
    find,
    shown: Shown::IfNotable,
    effects: &[Effect::RemovesLongHostWork],
    highlight: Highlight::Gaps(GapCause::HostWork),
    manual: Manual {
        title: "The device waits while the CPU does other work",
        looks_for: "Gaps of over 1 ms before the next launch. The finding names the function, \
             operator or range that covers most of them. On a CPU, a second finding \
             counts the shorter pauses, which are Python and dispatch between \
             operators.",
        floor: "0.",
        change: "Speed that work up, or move it out of the step. If it is inside a \
             compiled region, use CUDA graphs. In vLLM or SGLang, let the scheduler \
             work during the previous iteration.",
    },
};

fn find(evidence: &Evidence) -> Vec<Waste> {
    let mut found = Vec::new();
    if let Some(gaps) = evidence.gaps.get(&GapCause::HostWork) {
        found.push(in_long_gaps(evidence, gaps));
    }
    if !evidence.view.on_gpu()
        && let Some(gaps) = evidence.gaps.get(&GapCause::Launching)
    {
        found.push(between_cpu_operators(evidence, gaps));
    }
    found
}

fn in_long_gaps(evidence: &Evidence, gaps: &Gaps) -> Waste {
    let view = evidence.view;
    let whereabouts = evidence.whereabouts(gaps);
    let what = if view.on_gpu() {
        "GPU idle while the CPU works"
    } else {
        "long pauses between operators"
    };
    let mut waste = Waste::of_gaps_in_place(
        evidence,
        gaps,
        what,
        change_for_long_gaps(evidence, gaps, whereabouts),
    );
    if view.on_gpu()
        && let Some(next) = gaps.longest.next
    {
        waste.note += &format!("; the longest ends at {}", name_of_work(view, next));
    }
    waste
}

fn change_for_long_gaps(
    evidence: &Evidence,
    gaps: &Gaps,
    whereabouts: Option<&Whereabouts>,
) -> Change {
    let is_in_compiled_code =
        whereabouts.is_some_and(|found| found.is_mostly(HostCause::CompileRuntime));
    if is_in_compiled_code && gaps.count > 1 && evidence.engine.is_none() && evidence.view.on_gpu()
    {
        return common_changes::cuda_graphs(evidence);
    }
    // An engine's scheduler runs no operator for long.
    let is_in_operator = whereabouts.is_some_and(|found| found.is_mostly(HostCause::Dispatch));
    if let Some(engine) = evidence.engine
        && !is_in_operator
    {
        return engine_advice::overlap_scheduling(engine);
    }
    let has_function = whereabouts.is_some_and(|found| found.location.frame.is_some());
    let advice = if has_function {
        "Speed that function up, run it less often, or move it out of the step."
    } else if evidence.view.trace.events.frames.is_empty() {
        &format!(
            "Record with {} to see which function takes this time. Then speed it up, or move it out of the step.",
            evidence.view.trace.metadata.setting_for_places()
        )
    } else {
        "None of your own functions covers this time. Speed that work up, or move \
             it out of the step."
    };
    Change::uncertain("Shorten that CPU work", advice)
}

fn between_cpu_operators(evidence: &Evidence, gaps: &Gaps) -> Waste {
    let advice = if evidence.in_use.compiles {
        "Raise the batch size, or remove graph breaks, which TORCH_LOGS=graph_breaks lists."
    } else {
        "Raise the batch size, replace Python loops with batched operators, or use torch.compile."
    };
    let change = Change::uncertain("Run fewer, larger operators", advice)
        .simulated_as(&[Effect::RemovesShortHostWork]);
    Waste::of_gaps_in_place(
        evidence,
        gaps,
        "Python and dispatch between operators",
        change,
    )
}
