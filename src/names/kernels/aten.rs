//! PyTorch's own kernels. A few loops run most operators, and take the operator as a template
//! argument.

use super::Pattern::{
    *, {self},
};
use super::Role::*;
use super::signature::{head, identifiers};
use super::{Library, dtypes};
use crate::names::Family::*;
use crate::trace::Dtype;

pub(super) const LIBRARY: Library = Library {
    classes: &[
        (
            Optimizer,
            None,
            HeadHasLetters(&["multi_tensor_apply", "lpnorm_cleanup"]),
        ),
        (
            Norm,
            None,
            All(&[
                LOOP,
                HasLetters(&["batch_norm", "groupnorm", "layernorm", "layer_norm"]),
            ]),
        ),
        (
            Reduction,
            Some(Loss),
            All(&[
                LOOP,
                Has(&["mse_", "smooth_l1", "huber_", "cross_entropy", "kl_div"]),
            ]),
        ),
        (
            Elementwise,
            Some(Quantisation),
            All(&[LOOP, Has(&["quantize", "fake_quant", "hfp8"])]),
        ),
        (
            DataMovement,
            None,
            All(&[
                LOOP,
                Has(&[
                    "copy_kernel",
                    "copy_device_to_device",
                    "FillFunctor",
                    "flip_kernel",
                ]),
            ]),
        ),
        (
            DataMovement,
            None,
            All(&[
                LOOP,
                HeadHasWords(&["index", "scatter gather", "distribution"]),
            ]),
        ),
        (Elementwise, None, LOOP),
        (
            Norm,
            None,
            HeadHasLetters(&[
                "rowwisemoments",
                "fusedparams",
                "internalgradients",
                "gammabeta",
            ]),
        ),
        (
            Norm,
            None,
            HeadHasLetters(&["cucomputegradinput", "gradoutputcoeff"]),
        ),
        (
            Recurrent,
            Some(Helper),
            HeadHasWords(&["lstm cell", "gru cell"]),
        ),
        (Convolution, None, HeadHasLetters(&["conv_depthwise"])),
        (
            Convolution,
            Some(Helper),
            HeadHasLetters(&["im2col_kernel", "col2im_kernel", "vol2col", "vol2im"]),
        ),
        (Reduction, Some(Loss), HeadHasLetters(&["nllcriterion"])),
        (
            Elementwise,
            None,
            HeadHasLetters(&["transform_bias_rescale_qkv", "triu_tril"]),
        ),
        (
            DataMovement,
            Some(Embedding),
            HeadHasLetters(&["compute_grad_weight", "sum_and_scatter", "krn_partial"]),
        ),
        (
            Reduction,
            None,
            HeadHasLetters(&[
                "fill_index_and_segment",
                "fill_reverse_indices",
                "write_indices",
            ]),
        ),
        (
            Reduction,
            None,
            HeadHasLetters(&["btopk::", "searchsorted", "grid_sampler"]),
        ),
        (DataMovement, None, HeadHasLetters(&["local_scalar_dense"])),
        // `repeat_interleave`.
        (DataMovement, None, HeadHasLetters(&["compute_cuda_kernel"])),
    ],
    dtypes: &[
        (LOOP, functor_dtype),
        (
            HeadHasLetters(&["native::reduce_kernel", "catarray"]),
            functor_dtype,
        ),
    ],
    matrix_units: &[(false, HeadHasLetters(&["conv_depthwise"]))],
};

const LOOP: Pattern = All(&[
    HeadHasLetters(&["elementwise_kernel", "elementwise_grid_stride"]),
    Has(&["<"]),
]);

/// A functor's first argument is its element, so there an integer counts too.
fn functor_dtype(subject: &str) -> Option<Dtype> {
    let typed = ["Functor", "ReduceOp<", "CatArrayBatchedCopy"]
        .iter()
        .find_map(|word| subject.find(word));
    let first = typed.and_then(|at| subject[at..].split(['<', ',', '>']).nth(1));
    first
        .and_then(Dtype::from_name)
        .or_else(|| dtypes::in_arguments(&without_settings(subject)))
}

/// A lambda is named after the function around it, whose parameters are settings such as a `double`
/// epsilon.
fn without_settings(subject: &str) -> String {
    let mut kept = String::new();
    let mut depth = 0_usize;
    for letter in subject.chars() {
        match letter {
            '(' if depth > 0 || !kept.ends_with("lambda") => depth += 1,
            ')' if depth > 0 => depth -= 1,
            _ if depth == 0 => kept.push(letter),
            _ => {}
        }
    }
    kept
}

/// Such as `elementwise mul`, for the loops whose own name says nothing.
pub(super) fn title(subject: &str) -> Option<String> {
    let function = head(subject);
    let kind = match function.rsplit("::").next()? {
        "reduce_kernel" if function.contains("native") => "reduce",
        "multi_tensor_apply_kernel" => "foreach",
        "distribution_elementwise_grid_stride_kernel" => "random",
        "_scatter_gather_elementwise_kernel" => return Some("scatter/gather".to_owned()),
        other if other.contains("elementwise_kernel") => "elementwise",
        _ => return None,
    };
    let operation = identifiers(&subject[function.len()..]).find_map(operation);
    Some(operation.map_or_else(
        || kind.to_owned(),
        |operation| format!("{kind} {operation}"),
    ))
}

/// `None` for a namespace, a type, or a wrapper around the operation.
fn operation(word: &str) -> Option<String> {
    const PLUMBING: &str = "at native cuda c10 std detail memory templates binary_internal fbgemm_gpu array const void \
        true false lambda operator unsigned signed complex func_wrapper_t ReduceOp Tensor Scalar Array \
        transformer_engine function_traits result_type";
    const WRAPPERS: &[&str] = &[
        "gpu_kernel",
        "gpu_index_kernel",
        "naryFunctor",
        "OpList",
        "OpScalar",
        "OpFunctor",
        "TensorList",
        "multi_tensor",
        "TensorIterator",
        "distribution_",
        "OpaqueType",
        "OffsetCalculator",
        "LoadWith",
        "StoreWith",
    ];
    const AFFIXES: &[&str] = &[
        "CUDAFunctorOnSelf_",
        "CUDAFunctorOnOther_",
        "CUDAFunctor_",
        "CUDAKernelImpl",
        "KernelImplInternal",
        "MathFunctor",
        "Functor",
        "_functor",
        "Ops",
        "_kernel",
        "_cuda",
        "_impl",
        "_out",
        "launch_",
        "direct_",
        "_and_transform",
    ];
    let is_plumbing = word.starts_with(|c: char| c.is_ascii_digit())
        || PLUMBING.split(' ').any(|plumbing| plumbing == word)
        || WRAPPERS.iter().any(|part| word.contains(part))
        || Dtype::from_name(word).is_some_and(|_| !word.contains("kernel"));
    if is_plumbing {
        return None;
    }
    let bare = AFFIXES
        .iter()
        .fold(word.to_owned(), |word, affix| word.replace(affix, ""));
    let mut operation = String::new();
    for (before, letter) in std::iter::once('_').chain(bare.chars()).zip(bare.chars()) {
        if before.is_ascii_lowercase() && letter.is_ascii_uppercase() {
            operation.push('_');
        }
        operation.push(letter.to_ascii_lowercase());
    }
    Some(operation.trim_matches('_').to_owned()).filter(|operation| !operation.is_empty())
}

#[cfg(test)]
mod tests {
    #[test]
    fn real_names() {
        super::super::check(
            "
            elementwise bf16 | void at::native::vectorized_elementwise_kernel<4, at::native::CUDAFunctor_add<c10::BFloat16> >(int)
            elementwise int64 | void at::native::vectorized_elementwise_kernel<2, at::native::CUDAFunctorOnSelf_add<long> >(int)
            data_movement fp32 | void at::native::vectorized_elementwise_kernel<4, at::native::FillFunctor<float> >(int)
            data_movement bool | void at::native::(anonymous namespace)::CatArrayBatchedCopy<bool, unsigned int, 2, 128, 1>(bool*)
            reduction fp32 | void at::native::reduce_kernel<512, 1, at::native::ReduceOp<float, at::native::MeanOps<float> > >(int)
            reduction softmax fp32 | void (anonymous namespace)::softmax_warp_forward<float, float, float, 7, false>(float*)
            reduction loss fp32 | void at::native::nll_loss_forward_reduce_cuda_kernel_2d<float, float, long>(float*)
            norm fp32 | void at::native::(anonymous namespace)::RowwiseMomentsCUDAKernel<float>(long, float)
            norm bf16 | void at::native::vectorized_layer_norm_kernel<c10::BFloat16, float>(int)
            elementwise fp32 | void at::native::vectorized_elementwise_kernel<4, nan_to_num_kernel_cuda(std::optional<double>)::{lambda(float)#1}>(int)
            optimizer fp32 | void multi_tensor_apply_kernel<TensorListMetadata<4>, AdamFunctor<float>, float>(int)
            ",
        );
    }
}
