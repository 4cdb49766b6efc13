//! Matmuls on quantised operands: Marlin, DeepGEMM, GPTQ, GGUF, bitsandbytes and Triton's
//! `matmul_ogs`.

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
            DataMovement,
            Some(Layout),
            HeadHasWords(&["marlin repack", "prepack", "permute cols"]),
        ),
        (
            Elementwise,
            Some(Quantisation),
            HeadHasWords(&["marlin dequant", "reconstruct exllama", "reconstruct gptq"]),
        ),
        (
            Matmul,
            Some(Experts),
            All(&[MARLIN, HeadHasWords(&["moe"])]),
        ),
        (Matmul, None, MARLIN),
        (Attention, Some(Indexer), HeadHasWords(&["mqa logits"])),
        // Activations that prepare DeepGEMM's operands carry its name too.
        (
            Elementwise,
            Some(Quantisation),
            All(&[
                HeadHasWords(&["deep gemm"]),
                HeadHasWords(&["quant", "transpose"]),
            ]),
        ),
        (Matmul, Some(Experts), All(&[DEEP_GEMM, Test(is_grouped)])),
        (
            Matmul,
            Some(Helper),
            Starts(&["_finalize_matmul", "_reduce_grouped"]),
        ),
        (
            Matmul,
            Some(Experts),
            HeadHasLetters(&["matmul_ogs", "moe_vec_q", "moe_q"]),
        ),
        (
            Matmul,
            None,
            HeadHasWords(&["mul mat", "kgemm", "tinygemm"]),
        ),
    ],
    dtypes: &[
        (MARLIN, marlin_dtype),
        (HeadHasLetters(&["matmul_ogs"]), |subject| {
            dtypes::all_in_function(subject).get(1).copied()
        }),
        // Narrow weights are widened before they are multiplied.
        (HeadHasLetters(&["w4a16", "w8a16", "wna16"]), |subject| {
            dtypes::in_arguments(subject).filter(|dtype| matches!(dtype, Dtype::Fp16 | Dtype::Bf16))
        }),
    ],
    matrix_units: &[
        (true, MARLIN),
        (true, DEEP_GEMM),
        (false, HeadHasWords(&["gemm half q half", "mul mat vec"])),
    ],
};

const MARLIN: Pattern = HeadHasWords(&["marlin"]);
const DEEP_GEMM: Pattern = Starts(&["deep_gemm::"]);

/// Types 1 to 3 are the grouped ones.
fn is_grouped(subject: &str) -> bool {
    subject
        .split_once("GemmType)")
        .is_some_and(|(_, rest)| rest.starts_with(['1', '2', '3']))
}

/// The activations' type. Newer versions give vLLM's number for it, whose low bytes count exponent
/// and mantissa bits.
fn marlin_dtype(subject: &str) -> Option<Dtype> {
    let first = identifiers(&subject[head(subject).len()..]).next()?;
    let Ok(id) = first.trim_end_matches('l').parse::<u64>() else {
        return dtypes::in_arguments(subject);
    };
    match id.to_le_bytes() {
        _ if id < 1 << 16 => None,
        [8, 7, ..] => Some(Dtype::Bf16),
        [5, 10, ..] => Some(Dtype::Fp16),
        [4, 3, ..] => Some(Dtype::Fp8),
        [0, 7, ..] => Some(Dtype::I8),
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn real_names() {
        super::super::check(
            "
            matmul experts bf16 matrix | void marlin_moe_wna16::Marlin<1125899906909960l, 562949953487106l, 128, 1, 8>(int4 const*)
            matmul fp16 matrix | void marlin::Marlin<__half, 1125899907892224l, 256, 1, 8, 8>(int4 const*)
            matmul fp8 matrix | void deep_gemm::fp8_gemm_kernel<7168u, 16384u, 64u, true, (deep_gemm::GemmType)0>(__nv_bfloat16*)
            matmul experts fp8 matrix | void deep_gemm::fp8_gemm_kernel<4096u, 7168u, 64u, true, (deep_gemm::GemmType)2>(float*)
            matmul experts bf16 | _matmul_ogs_NNT_bf16xbf16xmxfp4_16x128x256x1_swiglu
            matmul fp16 vector | void vllm::gptq::gemm_half_q_half_gptq_4bit_kernel<true, 1>(__half const*)
            elementwise quantisation fp8 | _silu_mul_fp8_quant_deep_gemm
            ",
        );
    }
}
