//! Element types as most libraries spell them in a kernel's name.

use super::signature::{head, identifiers};
use crate::trace::Dtype::{self, *};

const SPELLINGS: &[(Dtype, &[&str])] = &[
    (Bf16, &["bf16", "bfloat16", "bfp16"]),
    (Fp16, &["fp16", "f16", "float16", "gemm_half"]),
    (Fp32, &["fp32", "f32", "float32"]),
    (Fp64, &["fp64", "f64", "float64"]),
    (Complex64, &["cf32"]),
    (Complex128, &["cf64"]),
    (Fp8, &["fp8", "float8", "e4m3", "e5m2", "_f8", "f8f8"]),
    (Fp4x2, &["fp4", "e2m1", "xf4", "f4f4"]),
    (I8, &["int8", "_i8", "_s8"]),
];

/// The first type in the function's own name.
pub(super) fn in_function(subject: &str) -> Option<Dtype> {
    all_in_function(subject).into_iter().next()
}

/// A place where a function's name spells a type.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Mention {
    start: usize,
    end: usize,
    dtype: Dtype,
}

/// All types in the function's own name, in their order.
pub(super) fn all_in_function(subject: &str) -> Vec<Dtype> {
    // An unsigned e4m3 is the type of block scales.
    let function = head(subject).to_ascii_lowercase().replace("ue4m3", "");
    let mut mentions = Vec::new();
    for &(dtype, spellings) in SPELLINGS {
        for spelling in spellings {
            for (start, _) in function.match_indices(spelling) {
                let end = start + spelling.len();
                if names_a_type(&function[..start], spelling, &function[end..]) {
                    mentions.push(Mention { start, end, dtype });
                }
            }
        }
    }
    mentions.sort();
    // A spelling inside a longer one is no type of its own, as with the `f16` in `bf16`.
    mentions.dedup_by(|later, earlier| later.end <= earlier.end);
    mentions.iter().map(|mention| mention.dtype).collect()
}

/// Whether a spelling means a type, given the text around it. The `f64` of `off64` only ends
/// another word, whereas `tf32` and `xf32` are kinds of fp32.
fn names_a_type(before: &str, spelling: &str, after: &str) -> bool {
    let ends_another_word = ["f16", "f32", "f64"].contains(&spelling)
        && before.ends_with(|c: char| c.is_ascii_alphabetic() && c != 't' && c != 'x');
    let has_more_digits = after.starts_with(|c: char| c.is_ascii_digit());
    !ends_another_word && !has_more_digits
}

/// The first floating type among the template arguments. Integers there are usually indices.
pub(super) fn in_arguments(subject: &str) -> Option<Dtype> {
    let mut words = identifiers(&subject[head(subject).len()..]);
    while let Some(word) = words.next() {
        match word.trim_start_matches('_').to_ascii_lowercase().as_str() {
            "complex" => return Dtype::from_name(&format!("complex<{}>", words.next()?)),
            // The operands are `signed char`. Their scales and the output follow as floats.
            "signed" => return Some(I8),
            "opaquetype" => return None,
            other => {
                if let Some(dtype) = floating_type(other) {
                    return Some(dtype);
                }
            }
        }
    }
    None
}

/// The dtype of a C++ type, which is given in lower case and without leading underscores.
fn floating_type(name: &str) -> Option<Dtype> {
    const FP8_PREFIXES: [&str; 3] = ["float8_e", "nv_fp8_e", "hip_fp8_e"];
    match name {
        "bfloat16" | "bfloat16_t" | "nv_bfloat16" | "hip_bfloat16" | "bf16" | "bf16_t" => {
            Some(Bf16)
        }
        "half" | "half_t" | "nv_half" | "float16" | "fp16_t" => Some(Fp16),
        "float" | "tfloat32_t" => Some(Fp32),
        "double" => Some(Fp64),
        "float_e2m1_t" | "nv_fp4_e2m1" | "f4x2_pk_t" | "float4_e2m1fn_x2" => Some(Fp4x2),
        "float_e4m3_t" | "float_e5m2_t" | "f8_fnuz_t" | "f8_ocp_t" => Some(Fp8),
        _ if FP8_PREFIXES.iter().any(|prefix| name.starts_with(prefix)) => Some(Fp8),
        _ => None,
    }
}
