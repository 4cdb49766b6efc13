//! FlashInfer.

use super::Library;
use super::Pattern::*;
use super::Role::*;
use crate::names::Family::*;

pub(super) const LIBRARY: Library = Library {
    classes: &[
        (DataMovement, Some(KvCache), HeadHasWords(&["append paged"])),
        (
            Attention,
            Some(Helper),
            HeadHasWords(&["merge state", "merge states"]),
        ),
        (
            Attention,
            None,
            HeadHasWords(&["prefill with", "decode with", "pod with"]),
        ),
        // Only its template arguments name what this kernel runs.
        (
            Attention,
            None,
            All(&[
                HeadHasLetters(&["persistentkerneltemplate"]),
                Has(&["Attention"]),
            ]),
        ),
        (
            Reduction,
            Some(Sampling),
            HeadHasWords(&["from prob", "from logits", "renorm prob", "mask logits"]),
        ),
    ],
    matrix_units: &[(true, HeadHasWords(&["prefill with", "batch mla"]))],
    ..Library::EMPTY
};

#[cfg(test)]
mod tests {
    #[test]
    fn real_names() {
        super::super::check(
            "
            attention bf16 matrix | void flashinfer::BatchPrefillWithPagedKVCacheKernel<flashinfer::KernelTraits<16u, __nv_bfloat16> >(P)
            attention fp16 | void flashinfer::BatchDecodeWithPagedKVCacheKernel<2u, flashinfer::BatchDecodeParams<__half> >(P)
            attention bf16 | void flashinfer::PersistentKernelTemplate<flashinfer::BlockBatchPagedAttentionPersistent<flashinfer::KernelTraits<__nv_bfloat16> > >(P)
            attention helper fp16 | void flashinfer::PersistentVariableLengthMergeStatesKernel<8u, __half>(__half*)
            elementwise rotary bf16 | void flashinfer::BatchQKApplyRotaryPosIdsCosSinCacheKernel<false, 128u, __nv_bfloat16, int>(int)
            norm bf16 | void flashinfer::norm::FusedAddRMSNormKernel<8u, __nv_bfloat16>(__nv_bfloat16*)
            reduction sampling fp32 | void flashinfer::sampling::TopKTopPSamplingFromProbKernel<1024u, float, int>(float*)
            ",
        );
    }
}
