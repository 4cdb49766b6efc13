//! vLLM, SGLang and LightLLM, which borrow each other's kernels.

use super::Library;
use super::Pattern::*;
use super::Role::*;
use crate::names::Family::*;

pub(super) const LIBRARY: Library = Library {
    classes: &[
        (
            Matmul,
            Some(Experts),
            HeadHasLetters(&[
                "fused_moe_kernel",
                "fused_moe_lora",
                "batched_triton_kernel",
            ]),
        ),
        (
            Matmul,
            Some(Helper),
            HeadHasWords(&["gemm starts", "ggemm starts", "gemm args", "problem sizes"]),
        ),
        (
            Matmul,
            None,
            HeadHasWords(&[
                "lora expand",
                "lora shrink",
                "lora a",
                "lora b",
                "bgmv",
                "sgmv",
            ]),
        ),
        (
            DataMovement,
            Some(KvCache),
            HeadHasWords(&["and cache", "copy blocks", "gather cache", "dequant cache"]),
        ),
        (
            DataMovement,
            Some(KvCache),
            HeadHasWords(&[
                "store kvcache",
                "store kv",
                "copy kv",
                "kv buffer",
                "transfer kv",
            ]),
        ),
        (
            DataMovement,
            Some(KvCache),
            HeadHasWords(&[
                "kv indices",
                "kv index",
                "page indices",
                "page table",
                "block table",
            ]),
        ),
        (
            DataMovement,
            Some(KvCache),
            HeadHasWords(&[
                "block tables",
                "slot mapping",
                "slot mappings",
                "token pool",
            ]),
        ),
        (
            DataMovement,
            Some(KvCache),
            HeadHasWords(&[
                "cache loc",
                "cache locs",
                "alloc extend",
                "alloc decode",
                "hicache",
            ]),
        ),
        (
            DataMovement,
            Some(Routing),
            HeadHasWords(&["ep scatter", "ep gather", "pre reorder", "post reorder"]),
        ),
        (
            DataMovement,
            Some(Routing),
            HeadHasWords(&["src 2 dst", "shuffle input rows", "deepep permute"]),
        ),
        (
            Reduction,
            Some(Routing),
            HeadHasWords(&[
                "expert offsets",
                "expert map",
                "expert num tokens",
                "arg sorts",
            ]),
        ),
        (
            Reduction,
            Some(Routing),
            HeadHasWords(&[
                "align block size",
                "first token offset",
                "seg indptr",
                "masked m",
            ]),
        ),
        (
            Reduction,
            Some(Routing),
            HeadHasWords(&["moe sum", "moe combine", "experts combine"]),
        ),
        (
            DataMovement,
            Some(KvCache),
            HeadHasWords(&[
                "flashmla cache",
                "indexer cache",
                "set mla kv",
                "transfer cache",
            ]),
        ),
        (Norm, None, HeadHasWords(&["norm rope"])),
        (
            Reduction,
            Some(Routing),
            HeadHasWords(&["moe align", "expert tokens", "topk gating", "grouped topk"]),
        ),
        (
            Reduction,
            Some(Routing),
            HeadHasWords(&[
                "moe softmax",
                "moe top k",
                "fused gate",
                "bitmatrix",
                "topk forward",
            ]),
        ),
        (
            Attention,
            Some(Helper),
            HeadHasWords(&["merge attn states", "reduce segments", "num kv splits"]),
        ),
        (
            Attention,
            Some(Helper),
            HeadHasLetters(&["attention_v2_reduce", "fwd_kernel_stage2", "decode_stage2"]),
        ),
        // Triton's attention tutorial gave these their names.
        (
            Attention,
            None,
            Is(&[
                "_fwd_kernel",
                "_bwd_kernel",
                "_fwd_kernel_alibi",
                "_fwd_kernel_unified",
            ]),
        ),
        (
            Attention,
            None,
            HeadHasLetters(&[
                "fwd_kernel_stage1",
                "fwd_grouped_kernel_stage1",
                "flash_decode",
            ]),
        ),
        (
            Reduction,
            Some(Sampling),
            HeadHasWords(&["penalties", "verify tree", "build tree", "token bitmask"]),
        ),
        (
            Elementwise,
            Some(Quantisation),
            HeadHasWords(&[
                "segmented max reduction",
                "cvt fp 16 to fp 4",
                "data to scale",
            ]),
        ),
        (
            DataMovement,
            None,
            HeadHasWords(&[
                "compute position",
                "future token ids",
                "advance step",
                "concat mla",
            ]),
        ),
    ],
    // Here the `s` stands for segmented.
    dtypes: &[(HeadHasLetters(&["sgemm_lora"]), |_| None)],
    ..Library::EMPTY
};

#[cfg(test)]
mod tests {
    #[test]
    fn real_names() {
        super::super::check(
            "
            matmul experts | fused_moe_kernel
            data_movement kv_cache bf16 | void vllm::reshape_and_cache_flash_kernel<__nv_bfloat16, __nv_bfloat16>(int)
            data_movement kv_cache | create_flashinfer_kv_indices_triton
            data_movement kv_cache | _fwd_kernel_destindex_copy_kv
            reduction routing | void vllm::moe::moe_align_block_size_small_batch_expert_kernel<int>(int const*)
            attention | kernel_unified_attention_3d
            attention | _fwd_grouped_kernel_stage1
            attention helper | reduce_segments
            matmul | _sgemm_lora_a_kernel
            norm bf16 | std::enable_if<(((8)>(0))), void>::type vllm::fused_add_rms_norm_kernel<c10::BFloat16, 8>(int)
            elementwise bf16 | _ZN7sgl_hip10activation18act_and_mul_kernelI14__hip_bfloat16TnPFT_RKS3_EXadL_Z4siluIS2_ES3_S5_EEEEvPS3_PS4_i
            ",
        );
    }
}
