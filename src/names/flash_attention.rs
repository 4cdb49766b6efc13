//! FlashAttention, and the fused attention kernels modelled on it.

use super::Library;
use super::Pattern::*;
use super::Tag::*;

pub(super) const NAMES: Library = &[
    (AttentionKernel, HeadHasWords(&["flash", "fmha"])),
    (
        MatmulKernel,
        HasLetters(&["fmha", "flash_fwd", "flash_bwd"]),
    ),
    (SlidingWindowKernel, Has(&["Sliding"])),
];

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn real_names() {
        crate::names::check(&[
            (
                "void pytorch_flash::flash_fwd_kernel<Flash_fwd_kernel_traits<64, 128>>(Params)",
                &[AttentionKernel, MatmulKernel],
                &[],
            ),
            (
                "fmhaSm100Kernel_QkvE4m3OBfloat16H64PagedKvSlidingOrChunkedCausalP16",
                &[SlidingWindowKernel],
                &[],
            ),
            (
                "fmhaSm100Kernel_QkvE4m3OBfloat16H64PagedKvCausalP16",
                &[AttentionKernel],
                &[SlidingWindowKernel],
            ),
        ]);
    }
}
