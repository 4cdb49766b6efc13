//! cuBLAS, its nvjet kernels, and CUTLASS.

use super::Pattern::*;
use super::Role::*;
use super::signature::head;
use super::{Library, dtypes};
use crate::names::Family::*;
use crate::trace::Dtype;

pub(super) const LIBRARY: Library = Library {
    classes: &[
        (
            Matmul,
            Some(Helper),
            HeadHasLetters(&[
                "splitkreduce",
                "reducesplitk",
                "splitk_reduce",
                "epilogue::impl::",
            ]),
        ),
        (
            Matmul,
            Some(Helper),
            Starts(&["reduce_1Block_kernel", "scal_kernel", "cublasLt::epilogue"]),
        ),
        (
            Matmul,
            Some(Experts),
            All(&[
                HeadHasWords(&["gemm universal"]),
                Has(&["GroupProblemShape", "MoEProblemShape"]),
            ]),
        ),
        (
            Matmul,
            None,
            Starts(&["nvjet_", "dot_kernel", "gemmk1_", "gemmSN_", "rocblas_dot"]),
        ),
        (
            Matmul,
            None,
            HeadHasWords(&["gemvx", "gemvn", "gemvt", "gemmk", "syrk"]),
        ),
    ],
    dtypes: &[
        (Starts(&["nvjet_"]), nvjet_dtype),
        (HeadHasWords(&["sgemm", "scudnn"]), |subject| {
            named_or(subject, Dtype::Fp32)
        }),
        // With no other type, the operands are the accumulator's fp32, as TF32.
        (HeadHasLetters(&["s1688gemm"]), |subject| {
            named_or(subject, Dtype::Fp32)
        }),
        (
            HeadHasLetters(&["hgemm", "hcudnn", "h884", "h1688", "h16816"]),
            |subject| named_or(subject, Dtype::Fp16),
        ),
        (HeadHasWords(&["dgemm", "d 884 gemm"]), |_| {
            Some(Dtype::Fp64)
        }),
        (HeadHasWords(&["cgemm", "gcgemm", "c 1688 gemm"]), |_| {
            Some(Dtype::Complex64)
        }),
        (HeadHasWords(&["zgemm", "z 884 gemm"]), |_| {
            Some(Dtype::Complex128)
        }),
    ],
    matrix_units: &[
        (false, HeadHasWords(&["simt", "ffma", "dfma"])),
        (
            true,
            HeadHasLetters(&[
                "tensorop",
                "nvjet",
                "xmma",
                "884gemm",
                "884cudnn",
                "1688gemm",
                "1688cudnn",
            ]),
        ),
        (
            true,
            HeadHasLetters(&[
                "16816gemm",
                "16816cudnn",
                "8816gemm",
                "8816cudnn",
                "16832gemm",
                "161616gemm",
            ]),
        ),
        (
            false,
            All(&[
                HeadHasWords(&["sgemm", "cgemm", "gcgemm"]),
                Not(&HeadHasWords(&["lora"])),
            ]),
        ),
        (
            false,
            Starts(&[
                "gemv2",
                "gemvNSP",
                "internal::gemvx",
                "gemmk1_",
                "gemmSN_",
                "dot_kernel",
            ]),
        ),
        (
            true,
            All(&[
                Starts(&["kernel_cutlass_"]),
                HeadHasWords(&["block scaled"]),
            ]),
        ),
        (false, Has(&["MmaSimt", "OpClassSimt"])),
        (
            true,
            Has(&["TensorOp", "GMMA", "Gmma", "Umma", "UMMA", "MMA_Atom"]),
        ),
    ],
};

fn named_or(subject: &str, implied: Dtype) -> Option<Dtype> {
    dtypes::in_function(subject)
        .or_else(|| dtypes::in_arguments(subject))
        .or(Some(implied))
}

/// One letter for each type, the operands' first: `nvjet_sm90_tst`.
fn nvjet_dtype(subject: &str) -> Option<Dtype> {
    let letters = subject
        .split('_')
        .skip(1)
        .find(|part| !part.starts_with("sm"))?;
    Some(match letters.chars().next()? {
        't' => Dtype::Bf16,
        'h' => Dtype::Fp16,
        's' => Dtype::Fp32,
        'd' => Dtype::Fp64,
        'q' | 'r' => Dtype::Fp8,
        'o' => Dtype::Fp4x2,
        _ => return None,
    })
}

/// An xmma kernel's direction, layout and tile.
pub(super) fn title(subject: &str) -> Option<String> {
    let (start, rest) = head(subject).split_once("_tilesize")?;
    let kept =
        |&(index, part): &(usize, &str)| index < 3 || matches!(part, "nn" | "nt" | "tn" | "tt");
    let parts: Vec<&str> = start
        .split('_')
        .enumerate()
        .filter(kept)
        .map(|(_, part)| part)
        .collect();
    Some(format!("{} {}", parts.join("_"), rest.split('_').next()?))
}

#[cfg(test)]
mod tests {
    #[test]
    fn real_names() {
        super::super::check(
            "
            matmul fp32 vector | ampere_sgemm_128x64_tn
            matmul bf16 matrix | ampere_bf16_s16816gemm_bf16_128x64_ldg8_f2f_stages_64x4_tn
            matmul fp32 matrix | void cutlass::Kernel<cutlass_80_tensorop_s1688gemm_256x64_16x4_nn_align4>(Params)
            matmul fp32 vector | void cutlass::Kernel2<cutlass_80_simt_sgemm_128x64_8x5_nt_align1>(Params)
            matmul bf16 matrix | void cutlass::Kernel2<cutlass_75_tensorop_bf16_s1688gemm_bf16_64x64_nn_align1>(Params)
            matmul fp32 matrix | sm90_xmma_gemm_f32f32_tf32f32_f32_tn_n_tilesize128x128x32
            matmul fp32 vector | sm80_xmma_gemm_f32f32_f32f32_f32_nn_n_tilesize64x64x8_stage3_warpsize1x4x1_ffma_aligna4_alignc4
            matmul bf16 matrix | nvjet_sm100_tst_8x64_64x16_1x4_h_bz_TNN
            matmul fp16 matrix | nvjet_hsh_256x128_64x4_1x2_h_bz_coopA_NNT
            matmul fp8 matrix | nvjet_qrtst_128x160_128x5_2x1_v_bz_coopA_algo2_TNT
            matmul fp4 matrix | nvjet_sm100_oohsh_128x256_256x5_2x2_2cta_h_bz_Avec16UE4M3_Bvec16UE4M3_TNT
            matmul fp32 vector | std::enable_if<!(false), void>::type internal::gemvx::kernel<int, int, float, float>(P)
            matmul helper fp32 | void cublasLt::splitKreduce_kernel<32, 16, int, float, float>(P)
            ",
        );
    }
}
