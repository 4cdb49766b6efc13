//! Words that mean the same in any library. A fused kernel is classed by its costliest part, so
//! that comes first.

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
            HeadHasWords(&[
                "attention",
                "attn",
                "fmha",
                "mha",
                "sdpa",
                "flashmla",
                "flashattn",
            ]),
        ),
        (
            Convolution,
            None,
            HeadHasWords(&["conv", "convolution", "depthwise", "dwconv"]),
        ),
        (
            Matmul,
            Some(Experts),
            All(&[
                MATMUL_WORDS,
                HeadHasWords(&["moe", "expert", "experts", "grouped", "group gemm"]),
            ]),
        ),
        (Matmul, Some(Experts), HeadHasWords(&["gmm", "tgmm"])),
        (Matmul, None, MATMUL_WORDS),
        (
            Optimizer,
            None,
            HeadHasWords(&[
                "adam",
                "adamw",
                "sgd",
                "lamb",
                "adagrad",
                "rmsprop",
                "lion",
                "optimizer",
            ]),
        ),
        (
            Norm,
            None,
            HeadHasWords(&[
                "norm",
                "layernorm",
                "rmsnorm",
                "groupnorm",
                "instancenorm",
                "qknorm",
                "rms",
            ]),
        ),
        (
            Elementwise,
            Some(Rotary),
            HeadHasWords(&["rotary", "rope", "mrope"]),
        ),
        (
            Reduction,
            Some(Loss),
            HeadHasWords(&[
                "loss",
                "entropy",
                "xentropy",
                "nll",
                "kldiv",
                "jsd",
                "parallel ce",
            ]),
        ),
        (
            Reduction,
            Some(Sampling),
            HeadHasWords(&[
                "sampling",
                "sample",
                "top p",
                "topp",
                "multinomial",
                "gumbel",
            ]),
        ),
        (
            Reduction,
            Some(Routing),
            HeadHasWords(&["routing", "router", "route"]),
        ),
        (
            Elementwise,
            Some(Quantisation),
            HeadHasWords(&["quant", "quantize", "quantization", "smoothquant", "absmax"]),
        ),
        (
            Elementwise,
            Some(Quantisation),
            HeadHasWords(&["dequant", "dequantize", "to fp 8", "to mxfp", "to nvfp"]),
        ),
        (
            Reduction,
            Some(Softmax),
            HeadHasWords(&["softmax", "soft max", "logsoftmax"]),
        ),
        (
            DataMovement,
            Some(Embedding),
            HeadHasWords(&["embedding", "embeddings"]),
        ),
        (
            DataMovement,
            Some(KvCache),
            HeadHasWords(&["kv cache", "kvcache", "k cache"]),
        ),
        (Attention, None, HeadHasWords(&["mla"])),
        (
            Matmul,
            None,
            All(&[
                HeadHasWords(&["linear", "proj"]),
                Not(&HeadHasWords(&["upsample", "index", "interpolate"])),
            ]),
        ),
        (
            Elementwise,
            None,
            HeadHasWords(&[
                "silu",
                "gelu",
                "relu",
                "swiglu",
                "swigluoai",
                "geglu",
                "glu",
                "swish",
            ]),
        ),
        (
            Elementwise,
            None,
            HeadHasWords(&[
                "activation",
                "act",
                "sigmoid",
                "tanh",
                "softcap",
                "dropout",
                "prelu",
            ]),
        ),
        (
            Reduction,
            None,
            HeadHasWords(&[
                "reduce",
                "reduction",
                "sum",
                "mean",
                "argmax",
                "argmin",
                "topk",
                "top k",
            ]),
        ),
        (
            Reduction,
            None,
            HeadHasWords(&[
                "scan",
                "cumsum",
                "sort",
                "argsort",
                "histogram",
                "nms",
                "roi align",
            ]),
        ),
        (
            Reduction,
            None,
            HeadHasWords(&[
                "pool",
                "pooling",
                "maxpool",
                "avgpool",
                "upsample",
                "interpolate",
                "resize",
            ]),
        ),
        (
            DataMovement,
            None,
            HeadHasWords(&[
                "copy", "memcpy", "memset", "fill", "cat", "concat", "pad", "padding",
            ]),
        ),
        (
            DataMovement,
            None,
            HeadHasWords(&[
                "gather",
                "scatter",
                "index",
                "indexing",
                "permute",
                "transpose",
                "roll",
            ]),
        ),
        (
            DataMovement,
            None,
            HeadHasWords(&[
                "swizzle", "layout", "pack", "unpack", "shuffle", "cast", "convert",
            ]),
        ),
        (
            DataMovement,
            None,
            HeadHasWords(&["arange", "uniform", "randperm", "zero", "zeros"]),
        ),
        (
            Elementwise,
            None,
            HeadHasWords(&[
                "elementwise",
                "pointwise",
                "unary",
                "binary",
                "add",
                "sub",
                "mul",
                "div",
            ]),
        ),
        (
            Elementwise,
            None,
            HeadHasWords(&["bias", "scale", "clamp", "residual", "axpy"]),
        ),
    ],
    matrix_units: &[(
        true,
        HeadHasWords(&["mma", "wmma", "wgmma", "umma", "hmma", "mfma", "tensorcore"]),
    )],
    ..Library::EMPTY
};

const MATMUL_WORDS: Pattern = HeadHasWords(&[
    "gemm",
    "sgemm",
    "hgemm",
    "dgemm",
    "cgemm",
    "zgemm",
    "gcgemm",
    "igemm",
    "bgemm",
    "qgemm",
    "ggemm",
    "mxgemm",
    "gemv",
    "sgemv",
    "hgemv",
    "matmul",
    "mat mul",
    "matvec",
    "mat vec",
    "mm",
    "bmm",
    "addmm",
    "baddbmm",
    "spmm",
    "matrix multiply",
]);

#[cfg(test)]
mod tests {
    #[test]
    fn real_names() {
        super::super::check(
            "
            matmul | _w8a8_block_matmul
            matmul | aten::addmm
            matmul experts | grouped_matmul_kernel
            norm | _rms_norm_fwd_fused
            elementwise rotary | _triton_rope
            elementwise | _silu_mul_fw_kernel
            elementwise quantisation fp8 | to_mxfp8_dim0_kernel
            reduction loss | liger_cross_entropy_kernel
            other | gemma_summary_kernel
            other | normal_converter_europe
            other | XXT_kernel
            ",
        );
    }
}
