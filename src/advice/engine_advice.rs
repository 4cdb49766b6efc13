//! Sentences for vLLM and SGLang that several rules give. A rule chooses among them itself, and
//! keeps in its own file the sentences that no other rule needs.
//!
//! An engine's users do not write its model code, so their advice names the engine's options, here
//! and in the rules, as vLLM 0.35 and SGLang 1.0 spell them.

use super::evidence::{Evidence, InUse, SlowRow};
use crate::names::Family;
use crate::run::Engine;

/// For what happens only in the first iterations. It suits both engines.
pub(super) const WARM_UP: &str = "Send a few requests of the same kind before recording.";

/// For an engine that replays no CUDA graph at all.
pub(super) fn turn_on_graphs(engine: Engine) -> &'static str {
    match engine {
        Engine::Vllm => {
            "No graph is replayed: leave out --enforce-eager, or raise \
             --max-cudagraph-capture-size to this batch."
        }
        Engine::Sglang => {
            "No graph is replayed: leave out --disable-cuda-graph, or raise \
             --cuda-graph-max-bs-decode or -prefill."
        }
    }
}

/// For a GPU that waits while the host prepares the next iteration.
pub(super) fn overlap_scheduling(engine: Engine) -> &'static str {
    match engine {
        Engine::Vllm => {
            "Let the host prepare the next iteration during this one (--async-scheduling), and \
             record without stacks."
        }
        Engine::Sglang => {
            "Let the host prepare the next iteration during this one (no \
             --disable-overlap-schedule), and record without stacks."
        }
    }
}

/// For many small kernels.
pub(super) fn fuse_kernels(engine: Engine, in_use: InUse) -> &'static str {
    match engine {
        Engine::Vllm => {
            "Turn on the fusions that fit under pass_config in --compilation-config, such as \
             fuse_rope_kvcache or fuse_norm_quant."
        }
        Engine::Sglang if in_use.compiles => "Try another --moe-runner-backend, or a larger batch.",
        Engine::Sglang => "Try --enable-torch-compile.",
    }
}

/// For a row that is far below its roof. `None` without an engine, and for rows other than
/// attention and matmuls, since the engines offer a choice of kernels only for those.
pub(super) fn try_another_backend(evidence: &Evidence, row: &SlowRow) -> Option<&'static str> {
    let engine = evidence.engine?;
    let view = evidence.view;
    let family = view.family(&view.call(*row.calls.first()?));
    if family == Family::Attention {
        return Some("Try another --attention-backend, or --kv-cache-dtype with FP8.");
    }
    if family != Family::Matmul {
        return None;
    }
    Some(match engine {
        Engine::Vllm => {
            "Try another --linear-backend or --moe-backend, tune the kernels for this shape, or \
             use --quantization."
        }
        Engine::Sglang => {
            "Try another --bf16-gemm-backend or --moe-runner-backend, tune the kernels for this \
             shape, or use --quantization."
        }
    })
}
