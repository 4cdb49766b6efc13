//! TensorRT-LLM's kernels, which FlashInfer ships too.

use super::Pattern::{
    *, {self},
};
use super::Role::*;
use super::{Library, dtypes};
use crate::names::Family::*;
use crate::trace::Dtype;

pub(super) const LIBRARY: Library = Library {
    classes: &[
        // These quantise a matmul's operands, and have `gemm` only in their namespace.
        (
            Elementwise,
            Some(Quantisation),
            All(&[
                HeadHasLetters(&["fp8_blockscale_gemm::"]),
                HeadHasLetters(&["::scale_", "::convert_kernel", "::fill_kernel"]),
            ]),
        ),
        (Matmul, Some(Experts), GENERATED_MATMUL),
        // These run only inside the fused experts' operator, as cuDNN's helpers do inside a
        // convolution.
        (
            Matmul,
            Some(Routing),
            HeadHasLetters(&["moe::dev::routing", "expertprefixsum", "buildexpertmaps"]),
        ),
        (
            Matmul,
            Some(Helper),
            HeadHasLetters(&[
                "moe::dev::",
                "finalizemoerouting",
                "expandinputrows",
                "computestrides",
            ]),
        ),
        (
            Matmul,
            Some(Helper),
            HeadHasLetters(&["doactivationkernel", "dogatedactivation"]),
        ),
        (Matmul, Some(Experts), HeadHasLetters(&["moefcgemm"])),
        (
            Elementwise,
            Some(Rotary),
            HeadHasWords(&["apply bias rope"]),
        ),
        (
            Attention,
            None,
            HeadHasWords(&["xqa", "mmha", "kernel mha"]),
        ),
        (
            Reduction,
            Some(Routing),
            HeadHasWords(&[
                "topk with k 2",
                "group idx and topk idx",
                "deepseek v 3 topk",
            ]),
        ),
    ],
    dtypes: &[
        (GENERATED_MATMUL, operand_dtype),
        (All(&[Starts(&["gemm_"]), Has(&["_Fp32_"])]), operand_dtype),
    ],
    matrix_units: &[
        (true, GENERATED_MATMUL),
        (true, Starts(&["fmhaSm", "fmha_v2_"])),
    ],
};

const GENERATED_MATMUL: Pattern = All(&[Starts(&["bmm_"]), Has(&["_Fp32_"])]);

/// The output comes before both operands, of which the wider decides the speed:
/// `bmm_Bfloat16_MxE2m1MxE4m3_Fp32`.
fn operand_dtype(subject: &str) -> Option<Dtype> {
    dtypes::all_in_function(subject.split('_').nth(2)?)
        .into_iter()
        .max()
}

#[cfg(test)]
mod tests {
    #[test]
    fn real_names() {
        super::super::check(
            "
            matmul experts fp8 matrix | bmm_Bfloat16_MxE2m1MxE4m3_Fp32_t128x16x256u2_s3_et128x16_m128x16x32_cga1x1x1
            attention fp8 matrix | fmhaSm100aKernel_QkvE4m3OBfloat16H64PagedKvCausalP16VarSeqQ128Kv128PersistentContext
            matmul routing bf16 | void moe::dev::routing::routingIndicesHistogramKernel<KernelParams<__nv_bfloat16> >(P)
            matmul helper bf16 | void tensorrt_llm::kernels::cutlass_kernels::expandInputRowsKernel<__nv_bfloat16>(int)
            elementwise quantisation bf16 | void tensorrt_llm::kernels::quantize_with_block_size<(Type)2, __nv_bfloat16, 32>(int)
            ",
        );
    }
}
