//! cuBLAS, its nvjet kernels, and CUTLASS.

use super::Library;
use super::Pattern::*;
use super::Tag::*;

pub(super) const NAMES: Library = &[
    (
        BlasKernel,
        Starts(&[
            "nvjet_",
            "Cijk_",
            "ampere_",
            "sm80_xmma_",
            "sm90_xmma_",
            "void cutlass::Kernel2<cutlass_80_",
        ]),
    ),
    (
        MisalignedKernel,
        All(&[Has(&["tensorop"]), Has(&["_align1>", "_align2>"])]),
    ),
    (MatmulKernel, HasLetters(&["gemm", "nvjet"])),
    (
        Tf32Kernel,
        HasLetters(&["tf32", "tensorop", "s1688", "s16816", "nvjet_ss"]),
    ),
    (
        Tf32Kernel,
        All(&[Starts(&["nvjet_"]), HeadHasWords(&["sss"])]),
    ),
    // From Ampere on, the memory-efficient attention has no fp32 path off the Tensor Cores.
    (
        Tf32Kernel,
        All(&[
            HasLetters(&["fmha_cutlass"]),
            Not(&HasLetters(&["sm50", "sm70", "sm75"])),
        ]),
    ),
];

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn real_names() {
        crate::names::check(&[
            ("ampere_sgemm_128x64_tn", &[MatmulKernel], &[Tf32Kernel]),
            (
                "void cutlass::Kernel<cutlass_80_tensorop_s1688gemm_128x128_32x3_tn_align4>(Params)",
                &[Tf32Kernel],
                &[],
            ),
            (
                "sm90_xmma_gemm_f32f32_tf32f32_f32_tn_n_tilesize128x128x32",
                &[MatmulKernel, Tf32Kernel],
                &[],
            ),
            (
                "nvjet_sm100_sss_128x256_32x4_2x1_2cta_v_bz_TNT",
                &[Tf32Kernel],
                &[],
            ),
            (
                "nvjet_tst_128x256_64x4_2x1_v_bz_coopA_TNT",
                &[MatmulKernel],
                &[Tf32Kernel],
            ),
            (
                "fmha_cutlassF_f32_aligned_64x64_rf_sm80(Params)",
                &[Tf32Kernel],
                &[],
            ),
            (
                "fmha_cutlassF_f32_aligned_64x64_rf_sm75(Params)",
                &[],
                &[Tf32Kernel],
            ),
        ]);
    }
}
