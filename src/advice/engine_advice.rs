//! The changes to vLLM and SGLang that several rules recommend. A rule chooses among them itself, and
//! keeps in its own file the changes that no other rule needs.
//!
//! An engine's users do not write its model code, so their advice names the engine's options, here
//! and in the rules, as vLLM 0.36 and SGLang 1.0 spell them.

use super::change::Change;
use super::common_changes::GRAPH_EFFECTS;
use super::evidence::{Evidence, InUse, SlowRow};
use crate::names::{Family, Role};
use crate::run::Engine;

/// For an engine that replays no CUDA graph at all.
pub(super) fn turn_on_graphs(engine: Engine) -> Change {
    let advice = match engine {
        Engine::Vllm => {
            "No CUDA graph is replayed. Leave out --enforce-eager, or raise \
             max_cudagraph_capture_size in --compilation-config to this batch's tokens."
        }
        Engine::Sglang => {
            "No CUDA graph is replayed. Leave out --disable-decode-cuda-graph and \
             --disable-prefill-cuda-graph, or raise --cuda-graph-max-bs-decode or -prefill."
        }
    };
    Change::new("Turn on CUDA graphs", advice).simulated_as(GRAPH_EFFECTS)
}

/// For a GPU that waits while the host prepares the next iteration. Both engines overlap the two by
/// default, and the trace does not say why this one does not.
pub(super) fn overlap_scheduling(engine: Engine) -> Change {
    let advice = match engine {
        Engine::Vllm => {
            "Let the CPU prepare the next iteration during this one: pass --async-scheduling, which \
             recent versions do by default."
        }
        Engine::Sglang => {
            "Let the CPU prepare the next iteration during this one: leave out \
             --disable-overlap-schedule."
        }
    };
    Change::uncertain("Overlap the scheduler", advice)
}

/// For many small kernels. Which of them an engine's fusions cover depends on the model.
pub(super) fn fuse_kernels(engine: Engine, in_use: InUse) -> Change {
    let advice = match engine {
        Engine::Vllm => {
            "Turn on the fusions that fit your model under pass_config in --compilation-config, such \
             as fuse_norm_quant or, on ROCm, fuse_rope_kvcache."
        }
        Engine::Sglang if in_use.compiles => "Try another --moe-runner-backend, or a larger batch.",
        Engine::Sglang => "Try --enable-torch-compile.",
    };
    Change::uncertain("Turn on the engine's fusions", advice)
}

/// For the experts of a mixture-of-experts model.
pub(super) fn tune_experts(engine: Engine) -> Change {
    let advice = match engine {
        Engine::Vllm => {
            "Try another --moe-backend, or tune the experts' kernel for this GPU with vLLM's \
             benchmark_moe.py and point VLLM_TUNED_CONFIG_FOLDER at the result."
        }
        Engine::Sglang => {
            "Try another --moe-runner-backend, or tune the experts' kernel for this \
             GPU."
        }
    };
    Change::uncertain("Try another MoE back end", advice)
}

/// For a row that is far below its roof. `None` without an engine, and for rows other than
/// attention and matmuls, since the engines offer a choice of kernels only for those.
pub(super) fn try_another_backend(evidence: &Evidence, row: &SlowRow) -> Option<Change> {
    let engine = evidence.engine?;
    let view = evidence.view;
    let family = view.family(&view.call(*row.calls.first()?));
    if family == Family::Attention {
        let advice = "Try another --attention-backend, or --kv-cache-dtype with FP8.";
        return Some(Change::uncertain("Try another attention back end", advice));
    }
    if family != Family::Matmul {
        return None;
    }
    let role = view.kernel_facts(&row.longest).and_then(|facts| facts.role);
    if role == Some(Role::Experts) || row.title.starts_with(Role::Experts.name()) {
        return Some(tune_experts(engine));
    }
    let advice = match engine {
        Engine::Vllm => "Try another --linear-backend, or smaller weights with --quantization.",
        Engine::Sglang => {
            "Try another --bf16-gemm-backend, or smaller weights with --quantization."
        }
    };
    Some(Change::uncertain("Try another matmul back end", advice))
}
