//! cuDNN, and the CUTLASS kernels inside it.

use super::Library;
use super::Pattern::{
    *, {self},
};
use super::Role::*;
use crate::names::Family::*;

pub(super) const LIBRARY: Library = Library {
    classes: &[
        (
            Attention,
            None,
            All(&[CUDNN, HeadHasWords(&["sdpa", "flash"])]),
        ),
        (
            Attention,
            Some(Helper),
            All(&[CUDNN, HeadHasWords(&["dot do o", "convert dq", "fmha"])]),
        ),
        (Norm, None, HeadHasWords(&["bn fw", "bn bw", "batchnorm"])),
        (
            Norm,
            None,
            All(&[
                CUDNN,
                HeadHasWords(&["norm", "ln", "layernorm", "rmsnorm", "lrn"]),
            ]),
        ),
        (
            Recurrent,
            Some(Helper),
            HeadHasLetters(&[
                "lstm_elementwise",
                "gru_elementwise",
                "rnn_elementwise",
                "elemwisernncell",
            ]),
        ),
        (Recurrent, None, HeadHasWords(&["rnn", "lstm", "gru"])),
        (Reduction, None, HeadHasWords(&["pooling fw", "pooling bw"])),
        (
            Convolution,
            Some(Layout),
            HeadHasWords(&["nchw to", "nhwc to", "add padding", "convert tensor"]),
        ),
        (
            Convolution,
            Some(Layout),
            HeadHasWords(&["tensor transform", "slice c"]),
        ),
        (
            Convolution,
            Some(Helper),
            HeadHasWords(&["compute offsets", "compute b offsets", "compute wgrad"]),
        ),
        (
            Convolution,
            Some(Helper),
            HeadHasWords(&["scale packed tensor", "precompute indices", "reduce wgrad"]),
        ),
        (
            Convolution,
            Some(Helper),
            HeadHasWords(&["im 2 col", "col 2 im", "flip filter", "winograd tiles"]),
        ),
        (
            Convolution,
            Some(Helper),
            HeadHasLetters(&[
                "winogradforward",
                "winogradwgrad",
                "fft1d_",
                "fft2d_",
                "fft3d_",
            ]),
        ),
        (
            Convolution,
            Some(Helper),
            All(&[
                CUDNN,
                HeadHasWords(&["reduce split k", "init device workspace"]),
            ]),
        ),
        // The gradients of linear layers go by these words too.
        (
            Convolution,
            None,
            All(&[HeadHasWords(&["fprop", "dgrad", "wgrad"]), Not(&LINEAR)]),
        ),
        (
            Convolution,
            None,
            HeadHasWords(&[
                "scudnn", "hcudnn", "dcudnn", "icudnn", "convolve", "winograd", "gcgemm",
            ]),
        ),
        (
            Convolution,
            None,
            HeadHasLetters(&[
                "884cudnn",
                "1688cudnn",
                "16816cudnn",
                "8816cudnn",
                "mult_and_sum_complex",
            ]),
        ),
        (Convolution, None, Has(&["::implicit_gemm::"])),
        (
            Convolution,
            None,
            HeadHasWords(&["implicit gemm", "first layer"]),
        ),
        (
            Matmul,
            None,
            All(&[CUDNN, HeadHasWords(&["matmul", "mat mul", "gemm"])]),
        ),
        (
            Reduction,
            Some(Softmax),
            All(&[CUDNN, HeadHasWords(&["softmax"])]),
        ),
        (
            Elementwise,
            None,
            HeadHasWords(&["op generic tensor", "op tensor kernel"]),
        ),
        (
            Convolution,
            None,
            All(&[
                HeadHasLetters(&["cudnn::cnn::", "cask"]),
                Not(&HeadHasWords(&["cublas"])),
            ]),
        ),
    ],
    // Its attention says `f16` for bf16 too.
    dtypes: &[(All(&[CUDNN, HeadHasWords(&["sdpa", "flash"])]), |_| None)],
    matrix_units: &[(
        false,
        HeadHasWords(&[
            "scudnn",
            "hcudnn",
            "dgrad engine",
            "alg 0 engine",
            "alg 1 engine",
        ]),
    )],
};

const CUDNN: Pattern = HeadHasWords(&["cudnn"]);
const LINEAR: Pattern = HeadHasWords(&[
    "moe",
    "grouped gemm",
    "linear",
    "mlp",
    "attn",
    "fmha",
    "norm",
]);

#[cfg(test)]
mod tests {
    #[test]
    fn real_names() {
        super::super::check(
            "
            convolution fp32 vector | cudnn_infer_volta_scudnn_128x64_relu_medium_nn_v1
            convolution fp32 matrix | sm80_xmma_fprop_implicit_gemm_tf32f32_tf32f32_f32_nhwckrsc_nhwc_tilesize64x128x32_stage5
            convolution bf16 matrix | void cutlass__5x_cudnn::Kernel<cutlass_tensorop_bf16_s16816fprop_optimized_bf16_256x64_32x4_nhwc_align8>(P)
            convolution fp32 vector | void cudnn::detail::dgrad_engine<float, 512, 6, 5, 3, 3, 3, false>(int)
            convolution layout fp32 | void cudnn::ops::nchwToNhwcKernel<float, float, float, false, true>(float const*)
            convolution helper | void cask_cudnn::computeWgradSplitKOffsetsKernel(cask_cudnn::ComputeSplitKOffsetsParams)
            convolution matrix | void xmma_cudnn::gemm::kernel<xmma_cudnn::implicit_gemm::fprop_indexed::Kernel_traits<T> >(P)
            norm fp32 | void cudnn::bn_bw_1C11_kernel_new<float, float, float2, 512, true, 1>(float)
            attention matrix | cudnn_generated_fort_native_sdpa_sm80_flash_fprop_wmma_f16_knob_6_128x64x64_4x1x1_cga1x1x1_kernel0_0
            ",
        );
    }
}
