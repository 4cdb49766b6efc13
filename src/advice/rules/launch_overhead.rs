//! The GPU finishes its kernels faster than the host launches them.
//!
//! If the host needs 20 µs for each launch, and each kernel takes 5 µs, the GPU idles for 15 µs
//! before every kernel. The advice depends on what the run already uses, since a program that
//! replays CUDA graphs cannot be told to use them.

use crate::advice::change::Change;
use crate::advice::evidence::{Evidence, GapCause, InUse};
use crate::advice::rule::{Effect, Highlight, Manual, Rule, Shown};
use crate::advice::waste::Waste;
use crate::advice::{common_changes, engine_advice};
use crate::run::Engine;

pub(super) const RULE: Rule = Rule {
    find,
    shown: Shown::IfNotable,
    effects: common_changes::GRAPH_EFFECTS,
    highlight: Highlight::Gaps(GapCause::Launching),
    manual: Manual {
        title: "The GPU waits for the next launch",
        looks_for: "Gaps of up to 1 ms in which the next kernel had not been launched yet, and \
                    which follow no sync.",
        floor: "0.",
        change: "Use CUDA graphs. The advice names any sync that a graph could not span. \
             In vLLM or SGLang, turn the engine's graphs on, or let them cover more.",
    },
};

fn find(evidence: &Evidence) -> Vec<Waste> {
    let Some(gaps) = evidence.gaps.get(&GapCause::Launching) else {
        return Vec::new();
    };
    if !evidence.view.on_gpu() || evidence.are_launch_gaps_explained() {
        return Vec::new();
    }
    let change = match evidence.engine {
        Some(engine) => change_for_engine(engine, evidence.in_use),
        None => common_changes::cuda_graphs(evidence),
    };
    vec![Waste::of_gaps_in_place(
        evidence,
        gaps,
        "launch overhead",
        change,
    )]
}

fn change_for_engine(engine: Engine, in_use: InUse) -> Change {
    if !in_use.replays_graphs {
        return engine_advice::turn_on_graphs(engine);
    }
    if !in_use.attention_outside_graphs {
        return engine_advice::overlap_scheduling(engine)
            .simulated_as(&[Effect::RemovesShortHostWork]);
    }
    let advice = match engine {
        Engine::Vllm => {
            "Attention runs outside the graphs. With cudagraph_mode FULL_AND_PIECEWISE \
             in --compilation-config, decodes include it, if the attention back end \
             allows that."
        }
        Engine::Sglang => {
            "Some passes run outside the graphs. Raise --cuda-graph-max-bs-decode or \
             -prefill."
        }
    };
    Change::uncertain("Let the graphs cover more", advice)
        .simulated_as(&[Effect::RemovesShortHostWork])
}
