//! FlashAttention 2 to 4, FlashMLA, and PyTorch's flash and memory-efficient back ends.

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
            Some(Helper),
            All(&[
                FLASH,
                HeadHasLetters(&["combine", "preprocess", "postprocess", "metadata"]),
            ]),
        ),
        (
            Attention,
            Some(Helper),
            All(&[
                FLASH,
                HeadHasWords(&["dot do o", "convert dq", "convert dkv", "clear"]),
            ]),
        ),
        (
            Attention,
            Some(Helper),
            HeadHasLetters(&[
                "prepare_varlen_num_blocks",
                "get_mla_metadata",
                "flashmla_sched",
            ]),
        ),
        (Attention, None, FLASH),
        (
            Attention,
            None,
            HeadHasLetters(&[
                "fmha_cutlass",
                "attention_kernel_batched",
                "attention_kernel_backward",
            ]),
        ),
        // AOTriton, which PyTorch uses on ROCm.
        (
            Attention,
            Some(Helper),
            Starts(&["bwd_preprocess", "bwd_postprocess"]),
        ),
        (
            Attention,
            None,
            Starts(&["bwd_kernel_dk_dv", "bwd_kernel_dq", "bwd_kernel_fuse"]),
        ),
    ],
    matrix_units: &[
        (
            false,
            All(&[HeadHasLetters(&["fmha_cutlass"]), HeadHasWords(&["sm 50"])]),
        ),
        // Before Ampere, Tensor Cores take no fp32.
        (
            false,
            All(&[
                HeadHasLetters(&["fmha_cutlass"]),
                Has(&["_f32_"]),
                HeadHasWords(&["sm 70", "sm 75"]),
            ]),
        ),
        (true, HeadHasLetters(&["fmha_cutlass"])),
        (true, FLASH),
    ],
    ..Library::EMPTY
};

/// `flash` alone also names a cache's layout.
const FLASH: Pattern = HeadHasLetters(&[
    "flash_fwd",
    "flash_bwd",
    "flashattnfwd",
    "flashattnbwd",
    "flashattention",
]);

#[cfg(test)]
mod tests {
    #[test]
    fn real_names() {
        super::super::check(
            "
            attention bf16 matrix | void pytorch_flash::flash_fwd_kernel<Flash_fwd_kernel_traits<64, 128, 128, 4, cutlass::bfloat16_t> >(P)
            attention helper fp16 | void flash::flash_fwd_splitkv_combine_kernel<Flash_fwd_kernel_traits<128, cutlass::half_t> >(P)
            attention helper bf16 | void cutlass::device_kernel<flash::FlashAttnBwdPreprocess<cute::C<64>, cutlass::bfloat16_t, float> >(P)
            attention fp32 matrix | fmha_cutlassF_f32_aligned_64x64_rf_sm80(Params)
            attention fp32 vector | fmha_cutlassF_f32_aligned_64x64_rf_sm75(Params)
            attention | attn_fwd
            attention | bwd_kernel_dk_dv
            ",
        );
    }
}
