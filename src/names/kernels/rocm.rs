//! AMD's libraries: Tensile, MIOpen and Composable Kernel.

use super::Pattern::{
    *, {self},
};
use super::Role::*;
use super::{Library, dtypes};
use crate::names::Family::*;
use crate::trace::Dtype;

pub(super) const LIBRARY: Library = Library {
    classes: &[
        (Matmul, None, TILED),
        // Without a tile it scales the output, or adds up a split matmul.
        (Matmul, Some(Helper), TENSILE),
        (Norm, None, HeadHasLetters(&["miopenbatchnorm"])),
        (
            Convolution,
            Some(Layout),
            Starts(&[
                "batched_transpose_",
                "transpose_NCHW",
                "transpose_CNHW",
                "transpose_packed",
            ]),
        ),
        (
            Convolution,
            Some(Helper),
            Starts(&[
                "SubTensorOp",
                "Im2d2Col",
                "Im3d2Col",
                "Col2Im",
                "MIOpenIm2",
                "MIOpenCol2",
            ]),
        ),
        (
            Convolution,
            None,
            Starts(&[
                "igemm_fwd",
                "igemm_bwd",
                "igemm_wrw",
                "MIOpenCvD",
                "MIOpenCvFwd",
                "MIOpenCvBwd",
            ]),
        ),
        (
            Convolution,
            None,
            HeadHasLetters(&[
                "sp3asm",
                "gcnasmconv",
                "naive_conv",
                "grouped_conv",
                "_bwd_weight",
            ]),
        ),
        (
            Convolution,
            None,
            All(&[CK, Has(&["tensor_layout::convolution"])]),
        ),
        (
            Elementwise,
            None,
            Starts(&[
                "Op1dTensor",
                "Op2dTensor",
                "Op3dTensor",
                "Op4dTensor",
                "Op5dTensor",
                "MIOpenActive",
            ]),
        ),
        (
            Attention,
            Some(Helper),
            HeadHasLetters(&["fmhabwdograddoto", "fmhabwdconvertqgrad", "splitkvcombine"]),
        ),
        (
            DataMovement,
            Some(KvCache),
            HeadHasLetters(&["fmhafwdappendkv"]),
        ),
        (
            Attention,
            None,
            HeadHasLetters(&["fmhafwd", "fmhabwd", "fmhabatch"]),
        ),
        (
            Matmul,
            Some(Experts),
            HeadHasLetters(&["fusedmoegemm", "moeflatmm"]),
        ),
        (Matmul, None, HeadHasWords(&["flatmm"])),
    ],
    dtypes: &[(TILED, tensile_dtype), (TENSILE, |_| None), (CK, ck_dtype)],
    matrix_units: &[
        (true, All(&[TILED, Has(&["_MI1", "_MI3", "_MI4"])])),
        // The instruction follows the tile; a name that ends there may have been cut off.
        (false, All(&[TILED, Has(&["_SN_", "_SE_"])])),
        (true, HeadHasWords(&["xdl", "xdlops", "gtcx", "flatmm"])),
        (
            true,
            HeadHasLetters(&[
                "fmhafwd",
                "fmhabwd",
                "fmhabatch",
                "kernel_moe_gemm",
                "kernel_moe_mxgemm",
            ]),
        ),
        (
            false,
            HeadHasLetters(&["sp3asm", "gcnasmconv", "naive_conv", "dlops", "gemm_dl"]),
        ),
    ],
};

const TENSILE: Pattern = HeadHasLetters(&["cijk_"]);
const TILED: Pattern = All(&[TENSILE, Has(&["_MT"])]);
const CK: Pattern = Starts(&["ck::"]);

/// The operands' type follows their index orders: `Cijk_Alik_Bljk_BBS`.
fn tensile_dtype(subject: &str) -> Option<Dtype> {
    use Dtype::*;
    const CODES: &[(&str, Dtype)] = &[
        ("F8", Fp8),
        ("B8", Fp8),
        ("F4", Fp4x2),
        ("I8", I8),
        ("4xi8", I8),
        ("B", Bf16),
        ("H", Fp16),
        ("S", Fp32),
        ("D", Fp64),
        ("C", Complex64),
        ("Z", Complex128),
    ];
    let types = subject.split_once("Cijk_")?.1.split('_').nth(2)?;
    CODES
        .iter()
        .find(|(code, _)| types.starts_with(code))
        .map(|&(_, dtype)| dtype)
}

/// Composable Kernel spells bf16 as `unsigned short`, so the first float may be the accumulator.
fn ck_dtype(subject: &str) -> Option<Dtype> {
    let operands = subject.split("float").next().unwrap_or("");
    if operands.contains("unsigned short") {
        return Some(Dtype::Bf16);
    }
    dtypes::in_arguments(subject)
        .filter(|&dtype| dtype != Dtype::Fp32 || subject.contains("float, float, float"))
}

/// Tensile's index orders and tile, without its hundred other settings.
pub(super) fn title(subject: &str) -> Option<String> {
    let parts = || {
        subject
            .split_once("Cijk_")
            .into_iter()
            .flat_map(|(_, rest)| rest.split('_'))
    };
    let tile = parts().find(|part| part.starts_with("MT"))?;
    Some(format!(
        "Cijk_{} {tile}",
        parts().take(2).collect::<Vec<_>>().join("_")
    ))
}

#[cfg(test)]
mod tests {
    #[test]
    fn real_names() {
        super::super::check(
            "
            matmul bf16 matrix | Cijk_Alik_Bljk_BBS_BH_Bias_HAS_SAV_UserArgs_MT256x224x64_MI16x16x1_SN_LDSB0
            matmul fp32 matrix | Cijk_Ailk_Bjlk_S_B_Bias_HA_S_SAV_UserArgs_MT64x64x64_MI16x16x1_SN_LDSB1
            matmul fp32 vector | Cijk_Ailk_Bljk_SB_MT64x64x8_SN_APM1
            convolution bf16 matrix | igemm_wrw_gtcx2_nhwc_bf16_bx0_ex1_bt256x128x16_wt32x32x8_ws2x1_wr2x2
            convolution fp32 vector | miopenSp3AsmConv_v30_3_1_gfx9_fp32_f2x3_stride1
            convolution layout | batched_transpose_256x4_half
            convolution layout | transpose_CNHW2NCHW_V2_2D_WG_off64
            convolution helper | SubTensorOpWithScalar1d
            matmul experts matrix | void ck::kernel_moe_mxgemm_2lds<ck::GridwiseMoeGemmMX_BPreshuffle<RowMajor> >(P)
            norm | MIOpenBatchNormFwdTrainSpatial
            norm bf16 | _ZN7ck_tile6kentryILi1ENS_12Rmsnorm2dFwdINS_27Rmsnorm2dFwdPipelineOnePassINS_27Rmsnorm2dFwdPipelineProblemIDF16b
            ",
        );
    }
}
