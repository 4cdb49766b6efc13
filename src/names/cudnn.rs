//! cuDNN.

use super::Library;
use super::Pattern::*;
use super::Tag::*;

pub(super) const NAMES: Library = &[
    (
        LayoutKernel,
        HeadHasLetters(&[
            "nchwtonhwc",
            "nhwctonchw",
            "addpadding",
            "converttensor",
            "tensortransform",
        ]),
    ),
    (
        LayoutKernel,
        HeadHasLetters(&["computeoffsets", "scalepackedtensor"]),
    ),
    // An FFT convolution multiplies its spectra with a plain matmul kernel.
    (
        FastConvolutionKernel,
        HasLetters(&["winograd", "fft", "cgemm", "sgemm"]),
    ),
];

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn real_names() {
        crate::names::check(&[
            (
                "void cudnn::ops::nchwToNhwcKernel<float, float, float, false, true>(float const*)",
                &[LayoutKernel],
                &[],
            ),
            (
                "void cask_cudnn::computeOffsetsKernel<false, false>(cask_cudnn::ComputeOffsetsParams)",
                &[LayoutKernel],
                &[],
            ),
            (
                "void cutlass::Kernel<cutlass::conv::Transposed>(Params)",
                &[],
                &[LayoutKernel],
            ),
            (
                "volta_scudnn_winograd_128x128_ldg1_ldg4_relu_tile148t_nt_v1",
                &[FastConvolutionKernel],
                &[LayoutKernel],
            ),
        ]);
    }
}
