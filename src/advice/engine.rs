//! Advice in a serving engine's terms, with its options as vLLM 0.35 and SGLang 1.0 spell them.

use super::FindingKind::*;
use super::done::Done;
use super::{Finding, FindingKind};
use crate::names::Family;
use crate::run::{Engine, View};

/// An engine's users do not write its model code.
pub(super) fn advise_for_engine(view: &View, finding: &mut Finding, done: Done) {
    let Some((engine, kind)) = view.iterations.engine.zip(
        FindingKind::ALL
            .into_iter()
            .find(|&kind| finding.kind == kind),
    ) else {
        return;
    };
    let family = finding
        .remedy
        .calls
        .first()
        .map(|&call| view.family(&view.call(call)));
    if let Some([vllm, sglang]) = advice(kind, family, done) {
        finding.advice = if engine == Engine::Vllm { vllm } else { sglang }.to_owned();
    }
}

/// For vLLM and for SGLang.
fn advice(kind: FindingKind, family: Option<Family>, done: Done) -> Option<[&'static str; 2]> {
    Some(match (kind, family) {
        (LaunchOverhead | KernelGaps, _) if !done.replays_graphs => [
            "No graph is replayed: leave out --enforce-eager, or raise --max-cudagraph-capture-size to this batch.",
            "No graph is replayed: leave out --disable-cuda-graph, or raise --cuda-graph-max-bs-decode or -prefill.",
        ],
        (LaunchOverhead, _) if done.launches_attention => [
            r#"Attention runs outside the graphs: try --compilation-config '{"cudagraph_mode": "FULL_AND_PIECEWISE"}'."#,
            "Some passes run outside the graphs: raise --cuda-graph-max-bs-decode or -prefill.",
        ],
        (LaunchOverhead | Synchronisation | HostWork, _) => [
            "Let the host prepare the next iteration during this one (--async-scheduling), and record without stacks.",
            "Let the host prepare the next iteration during this one (no --disable-overlap-schedule), and record without stacks.",
        ],
        (ColdStart | Allocation, _) => {
            ["Send a few requests of the same kind before recording."; 2]
        }
        (SmallKernels | KernelGaps | Fusion, _) => [
            "Turn on the fusions that fit under pass_config in --compilation-config, such as fuse_rope_kvcache or fuse_norm_quant.",
            if done.compiles {
                "Try another --moe-runner-backend, or a larger batch."
            } else {
                "Try --enable-torch-compile."
            },
        ],
        (Sampling, _) => [
            "Sample without a sort: install FlashInfer and keep VLLM_USE_FLASHINFER_SAMPLER=1, or leave out top_p and top_k.",
            "Sample without a sort: --sampling-backend flashinfer, or leave out top_p and top_k.",
        ],
        (StagingCopies, _) => [
            r#"Fuse the all-reduce with its norm: --compilation-config '{"pass_config": {"fuse_allreduce_rms": true}}'."#,
            "Fuse the all-reduce with its norm: --flashinfer-allreduce-fusion-backend auto, or --enable-aiter-allreduce-fusion.",
        ],
        (ExposedCommunication, _) => [
            "Try a smaller --tensor-parallel-size with more replicas, or fuse_allreduce_rms under pass_config.",
            "Try a smaller --tp-size with more replicas, or --enable-symm-mem.",
        ],
        (FixedWork, _) => {
            ["It does not scale with the tokens, as when a whole rotary table is cast in each layer: do that once, on loading.";
                2]
        }
        (SmallBatch, _) => [
            "For more tokens a second, send more requests at once (up to --max-num-seqs), or try --speculative-config.",
            "For more tokens a second, send more requests at once (up to --max-running-requests), or try --speculative-algorithm.",
        ],
        (BelowRoof | Alignment, Some(Family::Attention)) => {
            ["Try another --attention-backend, or --kv-cache-dtype with FP8."; 2]
        }
        (BelowRoof | Alignment, Some(Family::Matmul)) => [
            "Try another --linear-backend or --moe-backend, tune the kernels for this shape, or use --quantization.",
            "Try another --bf16-gemm-backend or --moe-runner-backend, tune the kernels for this shape, or use --quantization.",
        ],
        _ => return None,
    })
}
