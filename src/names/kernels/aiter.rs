//! AITER's assembly and HIP kernels, and the matmuls for few rows that it shares with vLLM.

use super::Pattern::*;
use super::Role::*;
use super::{Library, dtypes};
use crate::names::Family::*;
use crate::trace::Dtype;

pub(super) const LIBRARY: Library = Library {
    classes: &[
        (Matmul, Some(Experts), HeadHasWords(&["fmoe"])),
        (
            Matmul,
            None,
            HeadHasLetters(&["wvsplitk", "wv_splitk", "llgemm"]),
        ),
        (
            Reduction,
            Some(Routing),
            HeadHasLetters(&["topksoftmax", "moesorting", "moe_sorting"]),
        ),
        (
            Attention,
            Some(Helper),
            HeadHasWords(&["mla reduce", "ll 4 mi reduce"]),
        ),
        (
            Attention,
            None,
            Starts(&["aiter::pa_", "pa_", "_pa_", "aiter::mla_"]),
        ),
        (
            Elementwise,
            Some(Rotary),
            HeadHasLetters(&["kn_entry_1c", "kn_entry_2c"]),
        ),
        (
            Elementwise,
            None,
            HeadHasWords(&[
                "operator bcast",
                "operator contiguous",
                "operator element",
                "unary operator",
            ]),
        ),
    ],
    dtypes: &[(
        HeadHasLetters(&["fmoe", "f4gemm", "i8gemm", "fp8gemm"]),
        operand_dtype,
    )],
    matrix_units: &[
        (true, HeadHasWords(&["fmoe"])),
        (
            true,
            Starts(&[
                "aiter::fmha_",
                "aiter::mla_",
                "aiter::pa_",
                "aiter::f4gemm",
                "aiter::I8gemm",
                "aiter::bf16gemm",
            ]),
        ),
    ],
};

/// The output's type comes first: `fmoe_bf16_blockscaleFp8_g1u1`.
fn operand_dtype(subject: &str) -> Option<Dtype> {
    if subject.contains("I8gemm") {
        return Some(Dtype::I8);
    }
    dtypes::all_in_function(subject).into_iter().min()
}

#[cfg(test)]
mod tests {
    #[test]
    fn real_names() {
        super::super::check(
            "
            matmul experts fp8 matrix | aiter::fmoe_bf16_blockscaleFp8_g1u1_vs_silu_1tg_ps_32x256
            attention bf16 matrix | _ZN5aiter41mla_dec_stage1_bf16_a16w16_subQ128_mqa128E
            reduction routing | _ZN5aiter19topksoftmax_4x256x8E
            norm bf16 | _ZN5aiter24add_rmsnorm_quant_kernelIDF16bDF16bLi64ELi8ELb0ELb0ELb1ELi1EEEvPT0_PT_PfS4_S4_S4_diiiiiiib
            matmul bf16 | void wvSplitK_hf_sml_<__hip_bfloat16, 64, 2, 16, 8, 2, 1>(int)
            attention fp16 matrix | void paged_attention_ll4mi_QKV_mfma16_kernel<_Float16, _Float16, 16, 128>(int)
            ",
        );
    }
}
