//! Elementwise operators, activations, their gradients and dropout.

use super::Family::Elementwise;
use super::rule::{Work, weight_and_bias};
use super::shapes::broadcast_elements;
use super::{Cost, Count, Inputs, Rule, Unmodeled};
use crate::trace::{Arg, Dtype, Tensor};

pub(super) const RULES: &[Rule] = &[
    Rule::new(
        Elementwise,
        "neg sign sgn floor ceil round trunc frac square nan_to_num bitwise_not conj_physical tril triu relu \
         relu6 leaky_relu elu selu celu gelu silu mish hardtanh hardsigmoid hardswish hardshrink softshrink \
         softplus threshold log_sigmoid_forward",
        |op| map(op, Gives::Same),
    ),
    Rule::new(
        Elementwise,
        "exp exp2 expm1 log log2 log10 log1p sqrt rsqrt reciprocal sin cos tan asin acos atan sinh cosh tanh asinh \
         acosh atanh sigmoid logit erf erfc erfinv lgamma digamma sinc",
        |op| map(op, Gives::Float),
    ),
    Rule::new(Elementwise, "abs angle", |op| map(op, Gives::Real)),
    Rule::new(Elementwise, SPECIAL_FUNCTIONS, |op| map(op, Gives::Float)),
    Rule::new(
        Elementwise,
        "isnan isinf isposinf isneginf isfinite signbit logical_not",
        |op| map(op, Gives::Bool),
    ),
    Rule::new(
        Elementwise,
        "add sub rsub pow remainder fmod floor_divide maximum minimum fmax fmin clamp_min clamp_max copysign \
         bitwise_and bitwise_or bitwise_xor bitwise_left_shift bitwise_right_shift __lshift__ __rshift__ \
         _prelu_kernel masked_fill _masked_scale threshold_backward gelu_backward silu_backward mish_backward \
         sigmoid_backward tanh_backward leaky_relu_backward hardtanh_backward hardsigmoid_backward \
         hardswish_backward hardshrink_backward softshrink_backward softplus_backward logit_backward \
         log_sigmoid_backward native_dropout_backward elu_backward where _s_where clamp _transform_bias_rescale_qkv",
        |op| map(op, Gives::Same),
    ),
    Rule::new(
        Elementwise,
        "div true_divide atan2 hypot xlogy logaddexp logaddexp2",
        |op| map(op, Gives::Float),
    ),
    Rule::new(
        Elementwise,
        "eq ne lt le gt ge logical_and logical_or logical_xor",
        |op| map(op, Gives::Bool),
    ),
    Rule::new(Elementwise, "mul", |op| map(op, Gives::Same)).with_weights(scale_of_norm),
    Rule::new(Elementwise, "addcmul addcdiv lerp", |op| {
        Ok(several_per_element(
            map(op, Gives::Same)?,
            3,
            "3 per output element",
        ))
    }),
    Rule::new(Elementwise, "_prelu_kernel_backward", |op| {
        Ok(map(op, Gives::Same)?.writes(op.input()?.dense_bytes()))
    }),
    Rule::new(Elementwise, "heaviside nextafter", |op| {
        map(op, Gives::Same)
    }),
    Rule::new(Elementwise, "linalg_cross", |op| {
        Ok(several_per_element(
            map(op, Gives::Same)?,
            3,
            "3 per output element",
        ))
    }),
    Rule::new(Elementwise, "frexp", |op| {
        Ok(map(op, Gives::Same)?.writes(Dtype::I32.bytes(op.input()?.numel())))
    }),
    Rule::new(Elementwise, "addr", outer_product),
    Rule::new(Elementwise, "complex polar", |op| map(op, Gives::Complex)),
    Rule::new(Elementwise, "native_dropout _fused_dropout", |op| {
        Ok(map(op, Gives::Same)?.writes(op.input()?.numel()))
    }),
    Rule::new(Elementwise, "glu", |op| gated(op.input()?)),
    Rule::without_formula("prelu", Work::Inside).with_weights(weight_and_bias),
];

const SPECIAL_FUNCTIONS: &str = "\
    i0 polygamma igamma igammac special_airy_ai special_bessel_j0 special_bessel_j1 special_bessel_y0 \
    special_bessel_y1 special_entr special_erfcx special_i0e special_i1 special_i1e special_log_ndtr special_ndtri \
    special_modified_bessel_i0 special_modified_bessel_i1 special_modified_bessel_k0 special_modified_bessel_k1 \
    special_scaled_modified_bessel_k0 special_scaled_modified_bessel_k1 special_spherical_bessel_j0 \
    special_xlog1py special_zeta special_hermite_polynomial_h special_hermite_polynomial_he \
    special_laguerre_polynomial_l special_legendre_polynomial_p special_chebyshev_polynomial_t \
    special_chebyshev_polynomial_u special_chebyshev_polynomial_v special_chebyshev_polynomial_w \
    special_shifted_chebyshev_polynomial_t special_shifted_chebyshev_polynomial_u \
    special_shifted_chebyshev_polynomial_v special_shifted_chebyshev_polynomial_w";

/// The parameters of a `mul`. A vector that multiplies a larger tensor is taken to be the scale of
/// a norm written by hand.
fn scale_of_norm(op: &Inputs) -> Count {
    match op.operands() {
        Ok([scale, x] | [x, scale]) if scale.dims.len() == 1 && x.dims.len() > 1 => {
            scale.dense_bytes()
        }
        _ => Count::ZERO,
    }
}

/// How the dtype of an operator's result follows from the common dtype of its operands.
#[derive(Clone, Copy)]
pub(super) enum Gives {
    Same,
    /// Integers become floats.
    Float,
    Bool,
    /// Real numbers become complex.
    Complex,
    /// Complex numbers become real.
    Real,
}

impl Gives {
    fn result_dtype(self, common: Dtype) -> Dtype {
        match self {
            Self::Bool => Dtype::Bool,
            Self::Complex => common.promote(Dtype::Complex64),
            Self::Real => common.real(),
            Self::Float if common.is_integral() => Dtype::Fp32,
            Self::Float | Self::Same => common,
        }
    }
}

/// The cost of one FLOP for each output element, with operands that broadcast against each other.
pub(super) fn map(op: &Inputs, gives: Gives) -> Result<Cost, Unmodeled> {
    // The buffer of `log_sigmoid` is empty on a GPU, and the value of `masked_fill` is one number.
    let operands = op.tensors_but(&["buffer", "value"])?;
    let first = operands.first().ok_or(Unmodeled::UnexpectedArguments)?;
    let outputs = broadcast_elements(&operands)?;
    let common = common_dtype(&operands, has_float_scalar(op));
    let result = if op.is_in_place() {
        first.dtype
    } else if let Some(out) = op.out() {
        out.dtype
    } else {
        gives.result_dtype(common)
    };
    let read = operands
        .iter()
        .filter(|operand| !is_python_number(operand, outputs))
        .map(|operand| operand.stored_bytes())
        .sum();
    Ok(Cost::new("1 per output element", common)
        .flops(outputs)
        .reads(read)
        .writes(result.bytes(outputs))
        .in_place(op.is_in_place()))
}

/// A Python number is recorded as a 0-dim tensor, but reaches the kernel by value and is not read.
fn is_python_number(operand: &Tensor, outputs: Count) -> bool {
    operand.dims.is_empty()
        && outputs != 1.into()
        && matches!(operand.dtype, Dtype::I64 | Dtype::Fp64)
}

/// Whether an operand was passed as a float rather than as a tensor.
fn has_float_scalar(op: &Inputs) -> bool {
    ["self", "other", "exponent", "min", "max"]
        .into_iter()
        .any(|name| matches!(op.arguments.find(name), Some((_, Arg::Float(_)))))
}

/// The dtype that PyTorch promotes the operands to. Tensors with dims decide it; a scalar or a
/// 0-dim operand can only turn an integer into a float.
fn common_dtype(operands: &[&Tensor], has_float_scalar: bool) -> Dtype {
    let leading = promoted(operands, |operand| !operand.dims.is_empty())
        .or(operands.first().map(|first| first.dtype))
        .unwrap_or(Dtype::Fp32);
    if !leading.is_integral() {
        return leading;
    }
    match promoted(operands, |operand| operand.dims.is_empty()) {
        // A Python float is recorded as fp64, but promotes to the default dtype.
        Some(Dtype::Fp64) => Dtype::Fp32,
        Some(dtype) if !dtype.is_integral() => dtype,
        _ if has_float_scalar => Dtype::Fp32,
        _ => leading,
    }
}

/// The promoted dtype of the operands that `is_wanted` picks, if it picks any.
fn promoted(operands: &[&Tensor], is_wanted: fn(&Tensor) -> bool) -> Option<Dtype> {
    operands
        .iter()
        .filter(|operand| is_wanted(operand))
        .map(|operand| operand.dtype)
        .reduce(Dtype::promote)
}

/// Turns a cost of one FLOP for each element into one of `count` FLOPs.
fn several_per_element(cost: Cost, count: u64, formula: &'static str) -> Cost {
    Cost {
        flops: cost.flops.map(|flops| flops * count),
        formula: formula.into(),
        ..cost
    }
}

fn outer_product(op: &Inputs) -> Result<Cost, Unmodeled> {
    let addend = op.input()?;
    let outputs = op.tensor("vec1")?.numel() * op.tensor("vec2")?.numel();
    let cost = Cost::new("2 per output element", addend.dtype)
        .flops(outputs * 2)
        .reads(op.input_bytes()?);
    Ok(cost
        .writes(addend.dtype.bytes(outputs))
        .in_place(op.is_in_place()))
}

/// A gated activation: one half of the input gates the other, so the output is half as large.
pub(super) fn gated(input: &Tensor) -> Result<Cost, Unmodeled> {
    Ok(Cost::new("2 per output element", input.dtype)
        .flops(input.numel())
        .reads(input.stored_bytes())
        .writes(input.dense_bytes() / 2))
}

#[cfg(test)]
mod tests {
    use crate::cost::testing::{check, cost};

    #[test]
    fn outputs_follow_broadcasting_and_promotion() {
        check(&[
            ("add", "f32[4,1] f32[8] 1", 32, (4 + 8 + 32) * 4),
            ("mul", "bf16[32] f32[32]", 32, 32 * (2 + 4 + 4)),
            ("mul", "bf16[32] f64[]", 32, 32 * 4),
            ("mul", "bf16[4,8] bf16[4,8]/[0,1]", 32, (32 + 8 + 32) * 2),
            ("add_", "bf16[32] f32[32] 1", 32, 32 * (2 + 4 + 2)),
            ("div", "int64[32] int64[]", 32, 32 * (8 + 4)),
            ("special_bessel_j0", "int32[32]", 32, 32 * 8),
            ("polygamma", "2 f32[32]", 32, 32 * 8),
            ("abs", "complex64[32]", 32, 32 * 12),
            ("eq", "int64[32] 1", 32, 32 * 9),
            ("where", "bool[4,1] bf16[4,8] bf16[]", 32, 4 + 64 + 2 + 64),
            ("clamp_min", "f32[32] 0 f32[0]", 32, 256),
            ("native_dropout", "fp16[32] 0.1 1", 32, 32 * 5),
            ("addcmul_", "f32[32] f32[32] f32[32] 1", 96, 4 * 128),
        ]);
    }

    #[test]
    fn in_place_forms_allocate_nothing() {
        assert_eq!(
            ["relu", "relu_"].map(|name| cost(name, "f32[4]", &[]).unwrap().allocates),
            [true, false]
        );
    }
}
