//! AMD's libraries, where they differ from NVIDIA's: HIP, Tensile and MIOpen.

use super::Library;
use super::Pattern::*;
use super::Tag::*;

pub(super) const NAMES: Library = &[
    (Transfer, HasLetters(&["hosttodevice", "devicetohost"])),
    (MatmulKernel, HasLetters(&["cijk_"])),
    (Tf32Kernel, HasLetters(&["xf32", "_s_mx_"])),
    (LayoutKernel, HeadHasLetters(&["transpose", "subtensorop"])),
    (FastConvolutionKernel, HasLetters(&["sp3asm"])),
];

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn real_names() {
        crate::names::check(&[
            ("hipMemcpyWithStream", &[SyncCall], &[]),
            ("hipExtModuleLaunchKernel", &[KernelLaunch], &[CodeLoading]),
            ("hipGraphLaunch", &[GraphLaunch], &[KernelLaunch]),
            ("CopyHostToDevice", &[Transfer], &[]),
            ("CopyDeviceToDevice", &[], &[Transfer]),
            (
                "Cijk_Alik_Bljk_BBS_BH_Bias_HAS_SAV_UserArgs_MT256x224x64_MI16x16x1",
                &[MatmulKernel],
                &[Tf32Kernel],
            ),
            (
                "batched_transpose_32x32_half",
                &[LayoutKernel],
                &[MatmulKernel],
            ),
            ("SubTensorOpWithScalar1d", &[LayoutKernel], &[]),
            (
                "miopenSp3AsmConv_v30_3_1_gfx9_fp32_f2x3_stride1",
                &[FastConvolutionKernel],
                &[],
            ),
        ]);
    }
}
