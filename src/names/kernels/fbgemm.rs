//! FBGEMM's embedding tables and jagged tensors, as TorchRec uses them.

use super::Library;
use super::Pattern::*;
use super::Role::*;
use crate::names::Family::*;

pub(super) const LIBRARY: Library = Library {
    classes: &[
        // The backward kernels are named after the optimizer that is fused into them.
        (
            DataMovement,
            Some(Embedding),
            HeadHasWords(&["split embedding", "dense embedding", "embedding codegen"]),
        ),
        (
            DataMovement,
            Some(Embedding),
            HeadHasWords(&["bounds check indices", "linearize index", "pooled embs"]),
        ),
        (
            DataMovement,
            Some(Embedding),
            HeadHasWords(&["lxu cache", "lru cache", "linearize cache"]),
        ),
        (
            Elementwise,
            Some(Quantisation),
            HeadHasLetters(&["rowwise_to_", "float_to_fused", "qparam"]),
        ),
        (
            DataMovement,
            None,
            HeadHasWords(&[
                "recat",
                "offsets range",
                "bucketize sparse features",
                "jagged to dense",
            ]),
        ),
    ],
    ..Library::EMPTY
};

#[cfg(test)]
mod tests {
    #[test]
    fn real_names() {
        super::super::check(
            "
            data_movement embedding fp16 | void split_embedding_backward_codegen_rowwise_adagrad_unweighted_kernel_cta_per_row_1<c10::Half, float>(int)
            data_movement embedding | void bounds_check_indices_kernel<long>(long)
            data_movement | void fbgemm_gpu::permute_2D_lengths_kernel<int>(int)
            elementwise quantisation fp32 | void fbgemm_gpu::_get_FP8_qparam_cuda_kernel<float>(float const*)
            ",
        );
    }
}
