//! Transformer Engine, and the kernels of Apex and Megatron before it.

use super::Library;
use super::Pattern::*;
use super::Role::*;
use crate::names::Family::*;

pub(super) const LIBRARY: Library = Library {
    classes: &[
        (
            Norm,
            None,
            HeadHasWords(&["ln fwd", "ln bwd", "ln parallel residual", "normalization"]),
        ),
        (
            Attention,
            Some(Helper),
            HeadHasLetters(&["transformer_engine::fused_attn", "context_parallel::thd_"]),
        ),
        (
            Elementwise,
            Some(Quantisation),
            HeadHasWords(&["cast transpose", "cast fp 8", "cast mxfp 8", "amax"]),
        ),
        (
            Elementwise,
            Some(Quantisation),
            HeadHasWords(&[
                "delayed scaling",
                "swizzle row scaling",
                "swizzle col scaling",
            ]),
        ),
        (
            DataMovement,
            Some(Routing),
            HeadHasWords(&[
                "moe permute",
                "unpermute",
                "row id map",
                "sort chunks",
                "chunk sort",
            ]),
        ),
        (Reduction, None, HeadHasWords(&["dbias"])),
    ],
    ..Library::EMPTY
};

#[cfg(test)]
mod tests {
    #[test]
    fn real_names() {
        super::super::check(
            "
            norm bf16 | void transformer_engine::normalization::ln_fwd_tuned_kernel<Kernel_traits<__nv_bfloat16, __nv_bfloat16> >(P)
            norm fp32 | void cuComputeGradInput<float, float, float>(float const*)
            reduction fp32 | void transformer_engine::detail::reduce_dbias_kernel<4, float, __nv_bfloat16>(__nv_bfloat16*)
            data_movement routing | _row_id_map_pass_1_kernel
            reduction loss | cross_entropy_forward_kernel
            ",
        );
    }
}
