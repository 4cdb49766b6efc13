//! The GPU finishes its kernels faster than the host launches them.
//!
//! If the host needs 20 µs for each launch, and each kernel takes 5 µs, the GPU idles for 15 µs
//! before every kernel. The advice depends on what the run already uses, since a program that
//! replays CUDA graphs cannot be told to use them.

use crate::advice::engine_advice;
use crate::advice::evidence::{Evidence, GapCause, InUse};
use crate::advice::rule::{Effect, Highlight, Manual, Rule, Shown};
use crate::advice::waste::Waste;
use crate::run::Engine;

pub(super) const RULE: Rule = Rule {
    find,
    shown: Shown::IfNotable,
    effects: &[Effect::RemovesLaunchOverhead],
    highlight: Highlight::Gaps(GapCause::Launching),
    manual: Manual {
        title: "The GPU waits for the next launch",
        looks_for: "Gaps of up to 1 ms in which the next kernel had not been launched yet, and \
                    which follow no sync.",
        floor: "0.",
        change: "Launch less often: use CUDA graphs, fuse kernels, or raise the batch size. In \
                 vLLM or SGLang, turn the engine's graphs on, or let them cover more.",
    },
};

fn find(evidence: &Evidence) -> Vec<Waste> {
    let Some(gaps) = evidence.gaps.get(&GapCause::Launching) else {
        return Vec::new();
    };
    let advice = match evidence.engine {
        Some(engine) => advice_for_engine(engine, evidence.in_use),
        None => advice_for_pytorch(evidence.in_use),
    };
    let place = "idle, waiting for the next launch";
    vec![Waste::of_gaps(gaps, place, advice)]
}

fn advice_for_pytorch(in_use: InUse) -> &'static str {
    if in_use.replays_graphs {
        "Graphs are replayed already, so shorten the host's work between them, or raise the batch \
         size."
    } else if in_use.compiles {
        "Launch less often: CUDA graphs (mode=\"reduce-overhead\"), or a larger batch."
    } else {
        "Launch less often: CUDA graphs (torch.compile with mode=\"reduce-overhead\"), fusion, or \
         a larger batch."
    }
}

fn advice_for_engine(engine: Engine, in_use: InUse) -> &'static str {
    if !in_use.replays_graphs {
        return engine_advice::turn_on_graphs(engine);
    }
    if !in_use.attention_outside_graphs {
        return engine_advice::overlap_scheduling(engine);
    }
    match engine {
        Engine::Vllm => {
            "Attention runs outside the graphs: try --compilation-config \
             '{\"cudagraph_mode\": \"FULL_AND_PIECEWISE\"}'."
        }
        Engine::Sglang => {
            "Some passes run outside the graphs: raise --cuda-graph-max-bs-decode or -prefill."
        }
    }
}
