//! PyTorch's own operators, its autograd engine, and their kernels.

use super::Library;
use super::Pattern::*;
use super::Tag::*;
use crate::trace::Dtype;

pub(super) const NAMES: Library = &[
    (Aten, Starts(&[NAMESPACE])),
    (
        PyTorchKernel,
        Has(&["at::native::", "at::cuda::", "c10::", "pytorch_"]),
    ),
    (PyTorchKernel, Tagged(InductorKernel)),
    (OperatorName, Has(&["::"])),
    (
        OperatorName,
        Is(&["detach", "detach_", "TorchDynamo Cache Lookup"]),
    ),
    (OperatorName, Tagged(CollectiveRecord)),
    (OperatorName, Tagged(CompiledCode)),
    (EngineNode, Starts(&[ENGINE])),
    (
        BackwardFunction,
        All(&[
            Has(&["Backward"]),
            Not(&Tagged(Aten)),
            // These run in the forward pass, and only set a hook for the backward pass.
            Not(&All(&[
                Has(&["BackwardFunction", "BackwardHook"]),
                Not(&Ends(&["Backward"])),
            ])),
        ]),
    ),
    (BuiltInNode, Tagged(EngineNode)),
    (BuiltInNode, Test(is_numbered_node)),
    // A `CppNode` is an `autograd::Function` of a C++ extension, and does that extension's work.
    (
        AutogradPlumbing,
        All(&[
            Starts(&["torch::autograd::"]),
            Not(&Starts(&["torch::autograd::CppNode"])),
        ]),
    ),
    (AutogradPlumbing, Is(&["CheckpointFunction"])),
    // DTensor's conversions only wrap other operators.
    (
        AutogradPlumbing,
        Starts(&[
            "Redistribute",
            "NestedRedistribute",
            "_FromTorchTensor",
            "_ToTorchTensor",
        ]),
    ),
    (
        PythonOperator,
        Not(&Has(&[
            "::",
            "(",
            "record_param_comms",
            "nccl:",
            "gloo:",
            "triton_",
            "detach",
        ])),
    ),
    (PythonSubclass, Is(&["PythonSubclass"])),
    (PythonDispatchMode, Is(&["PythonDispatchMode"])),
    (InBackwardPass, Tagged(EngineNode)),
    (InBackwardPass, Tagged(BackwardFunction)),
    (SaysBackward, Has(&["backward"])),
    (TokenLookup, Is(&["aten::embedding"])),
    (TokenLookupBackward, Is(&["aten::embedding_backward"])),
    (Linear, Is(&["aten::linear"])),
    (
        LibraryOp,
        All(&[
            Has(&["::"]),
            Not(&Tagged(EngineNode)),
            Not(&Starts(&["torch::autograd::"])),
        ]),
    ),
    (MetaReference, Starts(&["prims::"])),
    (MetaAllocation, Is(&["aten::new_empty"])),
    (Allocation, Is(&["aten::empty", "aten::empty_strided"])),
    (Detach, Is(&["aten::detach"])),
    (AccumulateGrad, Is(&["torch::autograd::AccumulateGrad"])),
    (FusedOptimizer, Has(&["_fused_"])),
    (OverLists, Starts(&["aten::_foreach_"])),
    (Softmax, Has(&["softmax"])),
    (BatchedMatmul, Is(&["aten::bmm", "aten::baddbmm"])),
    (
        TokenLoss,
        Has(&["log_softmax", "cross_entropy", "LogSoftMax"]),
    ),
    (BatchNorm, Has(&["batch_norm"])),
    (TransposedConvolution, Has(&["conv_transpose"])),
    (
        ScalarRead,
        Is(&[
            "aten::item",
            "aten::_local_scalar_dense",
            "aten::is_nonzero",
            "aten::equal",
            "aten::allclose",
        ]),
    ),
    (
        DataDependentSize,
        Starts(&[
            "aten::nonzero",
            "aten::masked_select",
            "aten::unique",
            "aten::_unique",
            "aten::bincount",
        ]),
    ),
    (
        PlainCopy,
        Is(&["aten::to", "aten::_to_copy", "aten::copy_"]),
    ),
    (
        Fill,
        Is(&["aten::fill_", "aten::zero_", "aten::_foreach_zero_"]),
    ),
    (
        EmbeddingBag,
        Has(&["embedding_bag", "split_embedding", "SplitLookupFunction"]),
    ),
    (NanCheck, Is(&["aten::isnan"])),
    (
        LibraryConvolution,
        Starts(&[
            "aten::cudnn_convolution",
            "aten::miopen_convolution",
            "aten::convolution_backward",
        ]),
    ),
    (
        FallbackConvolution,
        Starts(&["aten::slow_conv", "aten::_slow_conv", "aten::thnn_conv"]),
    ),
    (
        MathAttention,
        Is(&["aten::_scaled_dot_product_attention_math"]),
    ),
    (
        DenseEmbeddingBackward,
        Is(&["aten::embedding_dense_backward"]),
    ),
    (IndexBackwardKernel, Has(&["indexing_backward_kernel"])),
    (StridedView, Is(&["aten::as_strided"])),
    (Reshape, Is(&["aten::reshape"])),
    (TopK, Ends(&["topk", "TopK", "Topk"])),
    // oneDNN's own layout.
    (TakesOpaqueLayout, Has(&["mkldnn", "conv"])),
    (
        SortKernel,
        HasLetters(&[
            "radixsort",
            "radix_sort",
            "sort_postprocess",
            "segmented_sort",
        ]),
    ),
    (ScatterKernel, Has(&["_scatter_gather_elementwise"])),
    // Inductor also names a forward kernel after the backward operators that it saves results for.
    (
        BackwardKernel,
        All(&[
            HasLetters(&["bwd", "backward", "bprop", "fmha_cutlassb"]),
            Not(&Tagged(Generated)),
        ]),
    ),
    (ElementwiseKernel, HasLetters(&["elementwise_kernel"])),
];

const NAMESPACE: &str = "aten::";

/// PyTorch numbers its own nodes of autograd, as in `MmBackward0`.
fn is_numbered_node(name: &str) -> bool {
    let without_number = name.trim_end_matches(|letter: char| letter.is_ascii_digit());
    without_number.len() < name.len() && without_number.ends_with("Backward")
}

/// Without the namespace; `None` for any other library's operator.
pub(crate) fn aten_name(operator: &str) -> Option<&str> {
    operator.strip_prefix(NAMESPACE)
}

/// Of a pooling or resampling operator.
pub(crate) fn spatial_axes(operator: &str) -> usize {
    [("1d", 1), ("3d", 3)]
        .iter()
        .find(|(part, _)| operator.contains(part))
        .map_or(2, |&(_, axes)| axes)
}

/// `native_layer_norm` and `layer_norm` do the same thing.
pub(super) fn operation(aten_name: &str) -> &str {
    const BACK_ENDS: [&str; 4] = ["native_", "cudnn_", "miopen_", "mkldnn_"];
    let bare = aten_name.trim_matches('_');
    BACK_ENDS
        .iter()
        .find_map(|prefix| bare.strip_prefix(prefix))
        .unwrap_or(bare)
}

/// How many tensors the size of the parameters an optimizer keeps.
pub(crate) fn optimizer_states(step_range: &str) -> u64 {
    let optimizer = step_range.to_ascii_lowercase();
    if optimizer.contains("adam") {
        2
    } else {
        u64::from(!optimizer.contains("sgd"))
    }
}

/// Its fused operator reads the gradient, and reads and writes the parameter and its states.
pub(crate) fn optimizer_passes(step_range: &str) -> u64 {
    3 + 2 * optimizer_states(step_range)
}

/// The element type in the name of a kernel that works on a list of tensors.
pub(crate) fn list_element_dtype(kernel: &str) -> Option<Dtype> {
    const SPELLINGS: &[(&str, Dtype)] = &[
        ("OpaqueType<1", Dtype::U8),
        ("OpaqueType<2", Dtype::Bf16),
        ("OpaqueType<4", Dtype::Fp32),
        ("OpaqueType<8", Dtype::I64),
        ("BFloat16", Dtype::Bf16),
        ("Half", Dtype::Fp16),
        ("<bool", Dtype::Bool),
        ("<unsigned char", Dtype::U8),
        ("<signed char", Dtype::I8),
        ("<short", Dtype::I16),
        ("Float8", Dtype::Fp8),
        ("complex<float", Dtype::Complex64),
        ("complex<double", Dtype::Complex128),
        ("<float", Dtype::Fp32),
        ("<double", Dtype::Fp64),
        ("<long", Dtype::I64),
        ("<int", Dtype::I32),
    ];
    let found = SPELLINGS
        .iter()
        .filter_map(|&(spelling, dtype)| Some((kernel.find(spelling)?, dtype)));
    found.min().map(|(_, dtype)| dtype)
}

const ENGINE: &str = "autograd::engine::evaluate_function";

/// The name of the node that the autograd engine runs.
pub(crate) fn without_engine(name: &str) -> &str {
    name.strip_prefix(ENGINE)
        .map_or(name, |node| node.trim_start_matches([':', ' ']))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn real_names() {
        crate::names::check(&[
            (
                "aten::_foreach_addcdiv_",
                &[Aten, OverLists],
                &[FusedOptimizer],
            ),
            ("aten::_fused_adamw_", &[FusedOptimizer], &[OverLists]),
            ("aten::cudnn_batch_norm", &[BatchNorm], &[Softmax]),
            (
                "autograd::engine::evaluate_function: MmBackward0",
                &[EngineNode, BackwardFunction],
                &[Aten],
            ),
            (
                "torch::autograd::AccumulateGrad",
                &[AccumulateGrad, AutogradPlumbing],
                &[BackwardFunction],
            ),
            (
                "void at::native::vectorized_elementwise_kernel<4, FillFunctor<float>>(int)",
                &[ElementwiseKernel],
                &[],
            ),
        ]);
    }

    #[test]
    fn the_first_type_in_a_kernel_is_its_elements() {
        let kernel = "void at::native::CatArrayBatchedCopy<c10::BFloat16, unsigned int, 3, 64, 64>(Meta<float>)";
        assert_eq!(list_element_dtype(kernel), Some(Dtype::Bf16));
    }
}
