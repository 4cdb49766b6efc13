//! Element types as most libraries spell them in a kernel's name.

use super::signature::{head, identifiers};
use crate::trace::Dtype::{
    *, {self},
};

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

pub(super) fn all_in_function(subject: &str) -> Vec<Dtype> {
    // An unsigned e4m3 is the type of block scales.
    let function = head(subject).to_ascii_lowercase().replace("ue4m3", "");
    let mut found = Vec::new();
    for &(dtype, spellings) in SPELLINGS {
        for (start, spelling) in spellings
            .iter()
            .flat_map(|spelling| function.match_indices(spelling))
        {
            let end = start + spelling.len();
            // As in `off64`.
            let ends_word = ["f16", "f32", "f64"].contains(&spelling)
                && function[..start]
                    .ends_with(|c: char| c.is_ascii_alphabetic() && c != 't' && c != 'x');
            if !ends_word && !function[end..].starts_with(|c: char| c.is_ascii_digit()) {
                found.push((start, end, dtype));
            }
        }
    }
    found.sort();
    // `bf16` holds `f16`.
    found.dedup_by(|later, earlier| later.1 <= earlier.1);
    found.into_iter().map(|(_, _, dtype)| dtype).collect()
}

/// The first floating type among the template arguments. Integers there are usually indices.
pub(super) fn in_arguments(subject: &str) -> Option<Dtype> {
    let mut words = identifiers(&subject[head(subject).len()..]);
    while let Some(word) = words.next() {
        return Some(
            match word.trim_start_matches('_').to_ascii_lowercase().as_str() {
                "bfloat16" | "bfloat16_t" | "nv_bfloat16" | "hip_bfloat16" | "bf16" | "bf16_t" => {
                    Bf16
                }
                "half" | "half_t" | "nv_half" | "float16" | "fp16_t" => Fp16,
                "float" | "tfloat32_t" => Fp32,
                "double" => Fp64,
                "float_e2m1_t" | "nv_fp4_e2m1" | "f4x2_pk_t" | "float4_e2m1fn_x2" => Fp4x2,
                "float_e4m3_t" | "float_e5m2_t" | "f8_fnuz_t" | "f8_ocp_t" => Fp8,
                other
                    if ["float8_e", "nv_fp8_e", "hip_fp8_e"]
                        .iter()
                        .any(|start| other.starts_with(start)) =>
                {
                    Fp8
                }
                "complex" => {
                    return words
                        .next()
                        .and_then(|part| Dtype::from_name(&format!("complex<{part}>")));
                }
                // Eight-bit operands, whose scales and output follow as floats.
                "signed" => I8,
                "opaquetype" => return None,
                _ => continue,
            },
        );
    }
    None
}
