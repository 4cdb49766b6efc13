//! vLLM's operators, kernels and ranges.

use super::Library;
use super::Pattern::*;
use super::Tag::*;

pub(super) const NAMES: Library = &[
    (EngineOp, Starts(&["vllm::"])),
    (BypassNamespace, Starts(&["_C_custom_ar::"])),
    (
        EngineIteration,
        All(&[Starts(&["execute_"]), Has(&["context_", "_cached_"])]),
    ),
    (OfVllm, Has(&["vllm::", "/vllm/"])),
    (OfVllm, Starts(&["execute_new_", "execute_context_"])),
    (
        BlockForEachToken,
        Starts(&["reshape_and_cache_kernel_flash"]),
    ),
    (
        BlockForEachToken,
        Has(&[
            "vllm::reshape_and_cache",
            "vllm::concat_and_cache",
            "vllm::rotary_embedding_kernel",
        ]),
    ),
    (
        CacheWriteKernel,
        HeadHasWords(&[
            "and cache",
            "store kvcache",
            "store kv",
            "copy kv",
            "kv buffer",
            "set mla kv",
        ]),
    ),
    (
        Fp8CacheWrite,
        All(&[Tagged(CacheWriteKernel), Has(&[", unsigned char,"])]),
    ),
    (
        LinearAttentionKernel,
        HeadHasWords(&["delta rule", "gated delta", "gdn", "kda"]),
    ),
    (
        ActivationKernel,
        HasLetters(&["silu", "gelu", "swiglu", "act_and_mul"]),
    ),
    (
        SamplerFrame,
        All(&[
            Has(&["sample/sampler.py(", "layers/sampler.py("]),
            Tagged(ForwardFunction),
        ]),
    ),
];

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn real_names() {
        crate::names::check(&[
            ("vllm::all_reduce", &[EngineOp], &[BypassOp]),
            ("_C_custom_ar::all_reduce", &[BypassOp], &[]),
            (
                "void vllm::cross_device_reduce_1stage<__nv_bfloat16, 2>(vllm::RankData*)",
                &[CommunicationKernel],
                &[],
            ),
            (
                "execute_context_0(0)_generation_5(5)",
                &[EngineIteration, OfVllm],
                &[],
            ),
            ("execute_query", &[], &[EngineIteration]),
            (
                "void vllm::reshape_and_cache_flash_kernel<__nv_bfloat16, unsigned char, (vllm::Fp8KVCacheDataType)1>",
                &[BlockForEachToken, CacheWriteKernel, Fp8CacheWrite],
                &[ActivationKernel],
            ),
        ]);
    }
}
