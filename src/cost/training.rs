//! The autograd Functions of TransformerEngine and Liger, which launch their kernels without any
//! operator.

use super::matmul::projection;
use super::norm::normalised;
use super::rule::weight_and_bias;
use super::shapes::consistent;
use super::visibility::{Visibility, packed_pairs};
use super::{Assumption, Cost, Count, Family, Inputs, Rule, Unmodeled};
use crate::trace::{Dtype, Tensor};

pub(super) const RULES: &[Rule] = &[
    Rule::new(Family::Matmul, "_Linear _LayerNormLinear", linear).with_weights(layer_weights),
    Rule::new(Family::Matmul, "_LayerNormMLP", mlp).with_weights(layer_weights),
    Rule::new(Family::Attention, "FusedAttnFunc", attention),
    Rule::new(
        Family::Norm,
        "LigerRMSNormFunction LigerLayerNormFunction",
        norm,
    )
    .with_weights(weight_and_bias),
    Rule::new(Family::Norm, "LigerFusedAddRMSNormFunction", add_and_norm)
        .with_weights(weight_and_bias),
    Rule::new(
        Family::Norm,
        "LigerRMSNormFunctionBackward LigerLayerNormFunctionBackward",
        norm_backward,
    ),
    Rule::new(
        Family::Elementwise,
        "LigerSiLUMulFunction LigerGELUMulFunction",
        gate,
    ),
    Rule::new(
        Family::Elementwise,
        "LigerSiLUMulFunctionBackward LigerGELUMulFunctionBackward",
        gate_backward,
    ),
    Rule::new(Family::Elementwise, "FusedRoPEFunc", rotate_one),
    Rule::new(
        Family::Elementwise,
        "LigerRopeFunction LigerRopeFunctionBackward",
        rotate_both,
    ),
    Rule::new(
        Family::Reduction,
        "LigerCrossEntropyFunction",
        cross_entropy,
    ),
];

/// The bytes of a layer's parameters, without the FP8 copies of its weights.
fn layer_weights(op: &Inputs) -> Count {
    op.input_bytes_but(&["input", "weight_fp8", "fc1_weight_fp8", "fc2_weight_fp8"])
        .unwrap_or_default()
}

/// Completes the `cost` of a layer's matmuls with its norm, its weights and a result of this
/// `width`. Traffic is counted at the tensors' recorded dtypes, since an FP8 layer reads them to
/// convert them.
fn layer(op: &Inputs, cost: Cost, width: u64) -> Result<Cost, Unmodeled> {
    let x = op.tensor("input")?;
    let norm_flops = if op.has("ln_weight") {
        x.numel() * 5
    } else {
        Count::ZERO
    };
    let flops = cost.matmul_flops + norm_flops;
    Ok(cost
        .recounted(
            "2·M·N·K for each weight, and 5 per element for a norm",
            flops,
        )
        .reads(layer_weights(op))
        .writes(x.dtype.bytes(x.numel() / x.length(-1)? * width))
        .assuming(Assumption::InputNotGathered)
        .assuming_if(op.flag("fp8").is_none(), Assumption::DefaultOf("fp8")))
}

/// The input times the transpose of this weight.
fn first_matmul(op: &Inputs, weight: &Tensor) -> Result<Cost, Unmodeled> {
    let x = op.tensor("input")?;
    let [outputs, inputs] = weight.shape()?;
    consistent(x.length(-1)? == inputs)?;
    // Under autocast the weight is wider than the arithmetic.
    let dtype = if op.flag("fp8") == Some(true) {
        Dtype::Fp8
    } else {
        x.dtype.min(weight.dtype)
    };
    projection(x, outputs, dtype)
}

fn linear(op: &Inputs) -> Result<Cost, Unmodeled> {
    let weight = op.tensor("weight")?;
    layer(op, first_matmul(op, weight)?, weight.length(0)?)
}

fn mlp(op: &Inputs) -> Result<Cost, Unmodeled> {
    let x = op.tensor("input")?;
    let down = op.tensor("fc2_weight")?;
    let first = first_matmul(op, op.tensor("fc1_weight")?)?;
    let flops = first.matmul_flops + x.numel() / x.length(-1)? * down.numel() * 2;
    layer(
        op,
        Cost {
            label: None,
            ..first.all_matmul_flops(flops)
        },
        down.length(0)?,
    )
}

/// TransformerEngine's fused attention. Its layout and mask are text, which no trace records, so
/// every pair is counted, and the number of offsets tells the batch dim from the sequence dim.
fn attention(op: &Inputs) -> Result<Cost, Unmodeled> {
    const EVERY_KEY: Visibility = Visibility {
        left: None,
        right: None,
        bottom_right: false,
    };
    let q = op.tensor("query")?;
    let k = op.tensor("key")?;
    let v = op.tensor("value")?;
    if op.optional("block_table")?.is_some() {
        return Err(Unmodeled::NotRecorded(
            "how much of the paged cache each sequence holds",
        ));
    }
    let offsets = op
        .optional("cu_seqlens_q")?
        .ok_or(Unmodeled::NotRecorded("which dim holds the sequence"))?;
    let sequences = offsets.length(0)?.saturating_sub(1);
    consistent(sequences > 0)?;
    let (pairs, is_exact) = match (&q.dims[..], &k.dims[..]) {
        // Three dims hold packed sequences.
        (&[queries, _, _], &[keys, _, _]) => packed_pairs(
            EVERY_KEY,
            sequences,
            [queries, keys],
            [op.size("max_seqlen_q"), op.size("max_seqlen_k")],
        ),
        // Otherwise the leading dims are the batch and the sequence, in either order.
        ([queries @ .., _, _], [keys @ .., _, _]) if queries.contains(&sequences) => {
            (Count::of(queries) * (Count::of(keys) / sequences), true)
        }
        _ => return Err(Unmodeled::InconsistentShapes),
    };
    let heads = q.length(-2)?;
    let size = q.length(-1)?;
    let value_size = v.length(-1)?;
    Ok(Cost::new("2·B·Hq·pairs·(Dqk + Dv)", q.dtype)
        .all_matmul_flops(pairs * heads * (Count::from(size) + value_size) * 2)
        .reads(op.bytes_of(&["query", "key", "value", "attn_bias"])?)
        .writes(q.dense_bytes() / size * value_size)
        .assuming(Assumption::NotCausal)
        .assuming_if(!is_exact, Assumption::PackedLengths))
}

fn norm(op: &Inputs) -> Result<Cost, Unmodeled> {
    let x = op.input()?;
    Ok(normalised(x, true, op.optional("weight")?.is_some())
        .reads(op.input_bytes()?)
        .writes(x.dense_bytes()))
}

fn add_and_norm(op: &Inputs) -> Result<Cost, Unmodeled> {
    let x = op.input()?;
    Ok(norm(op)?
        .recounted("5 per element, and 1 for the residual", x.numel() * 6)
        .writes(x.dense_bytes()))
}

/// A backward node records only its gradient. It is taken to do `flops` for each element, and to
/// read and to write `others` more tensors of the gradient's size.
fn from_gradient(
    op: &Inputs,
    formula: &'static str,
    flops: u64,
    others: u64,
) -> Result<Cost, Unmodeled> {
    let grad = op.input()?;
    let bytes = grad.dense_bytes() * others;
    let cost = Cost::per_element(formula, grad, flops)
        .reads(grad.stored_bytes() + bytes)
        .writes(bytes);
    Ok(cost.assuming(Assumption::SavedLikeGradient))
}

fn norm_backward(op: &Inputs) -> Result<Cost, Unmodeled> {
    from_gradient(op, "twice the forward pass", 10, 1)
}

fn gate(op: &Inputs) -> Result<Cost, Unmodeled> {
    let x = op.input()?;
    Ok(Cost::per_element("2 per output element", x, 2)
        .reads(op.input_bytes()?)
        .writes(x.dense_bytes()))
}

fn gate_backward(op: &Inputs) -> Result<Cost, Unmodeled> {
    from_gradient(op, "twice the forward pass", 4, 2)
}

/// Rotary embedding of one tensor. The kernel turns as much of each head as there are angles for,
/// and copies the rest.
fn rotate_one(op: &Inputs) -> Result<Cost, Unmodeled> {
    let x = op.input()?;
    let angles = op.tensor("freqs")?;
    let rotated = x.numel() / x.length(-1)? * angles.length(-1)?;
    let cost = Cost::new("3 per rotated element", x.dtype).flops(rotated * 3);
    Ok(cost
        .reads(x.stored_bytes() + angles.stored_bytes().min(angles.dtype.bytes(rotated)))
        .writes(x.dense_bytes()))
}

/// Rotary embedding of the queries and the keys together, in place.
fn rotate_both(op: &Inputs) -> Result<Cost, Unmodeled> {
    let [query, key] = op.operands()?;
    let head = query.length(-1)?;
    let table = op.optional("cos")?;
    let width = table.map_or(Ok(head), |table| table.length(-1))?;
    let rotated =
        (query.numel() + key.numel()) / head * op.size("rotary_dim").unwrap_or(width).min(head);
    Ok(Cost::new("3 per rotated element", query.dtype)
        .flops(rotated * 3)
        .reads(query.dtype.bytes(rotated) + op.bytes_of(&["cos", "sin"])?)
        .writes(query.dtype.bytes(rotated))
        .in_place(true)
        .assuming_if(table.is_none(), Assumption::SavedLikeGradient))
}

/// When a gradient is needed, the forward pass writes it over the scores.
fn cross_entropy(op: &Inputs) -> Result<Cost, Unmodeled> {
    let scores = op.input()?;
    let cost = Cost::per_element("5 per element, as a softmax", scores, 5).reads(op.input_bytes()?);
    Ok(cost
        .writes(scores.dense_bytes())
        .in_place(true)
        .assuming(Assumption::Training))
}

#[cfg(test)]
mod tests {
    use crate::cost::testing::{check, cost};
    use crate::trace::Dtype;

    #[test]
    fn each_version_of_a_layer_has_its_own_order() {
        let linear = (6 * 8 + 4 * 8 + 4 + 6 * 4) * 2;
        check(&[
            (
                "_Linear",
                "bf16[4,8] _ bf16[3,2,8] bf16[4] 1 _ 0 0",
                384,
                linear,
            ),
            (
                "_Linear",
                "bf16[4,8] bf16[3,2,8] bf16[4] _ 0 0",
                384,
                linear,
            ),
            ("_Linear", "bf16[4,8] bf16[3,2,8] bf16[4]", 384, linear),
            (
                "_LayerNormLinear",
                "bf16[6,8] bf16[8] _ bf16[4,8] bf16[4] 0.1 _ 0 0",
                384 + 240,
                linear + 16,
            ),
            (
                "_LayerNormMLP",
                "bf16[6,8] bf16[8] _ bf16[32,8] _ bf16[8,16] _ 0.1 _ 0 0",
                2 * 6 * (256 + 128) + 240,
                (48 + 8 + 384 + 48) * 2,
            ),
        ]);
        assert_eq!(
            cost("_Linear", "bf16[4,8] bf16[6,8] _ _ 1 0", &[])
                .unwrap()
                .dtype,
            Dtype::Fp8
        );
    }

    #[test]
    fn attention_finds_the_batch_in_either_place() {
        for qkv in ["bf16[5,2,4,8]", "bf16[2,5,4,8]", "bf16[10,4,8]"] {
            let args = format!("1 5 5 int32[3] int32[3] _ _ _ _ {qkv} {qkv} {qkv} _ 0.1");
            check(&[("FusedAttnFunc", &args, 2 * 2 * 4 * 25 * 16, 4 * 640)]);
        }
    }

    #[test]
    fn fused_kernels_move_what_they_touch() {
        check(&[
            (
                "LigerRMSNormFunction",
                "bf16[4,8] bf16[8] 0.1 0.0 _ 1",
                160,
                128 + 16,
            ),
            ("LigerRMSNormFunctionBackward", "bf16[4,8]", 320, 3 * 64),
            ("LigerSiLUMulFunction", "bf16[4,8] bf16[4,8]", 64, 3 * 64),
            ("LigerSiLUMulFunctionBackward", "bf16[4,8]", 128, 5 * 64),
            (
                "LigerRopeFunction",
                "bf16[1,2,4,8] bf16[1,1,4,8] bf16[1,4,8] bf16[1,4,8] _ 1",
                288,
                2 * 192 + 128,
            ),
            (
                "LigerCrossEntropyFunction",
                "bf16[4,8] int64[4] _ -100",
                160,
                128 + 32,
            ),
        ]);
    }
}
