//! Matmuls with packed weights, and torchao's conversions to formats with a scale for each block.

use super::matmul::projection;
use super::rule::Formula;
use super::{Assumption, Cost, Count, Family, Inputs, Needs, Nesting, Rule, Unmodeled};
use crate::trace::Dtype;

/// A rule for an operator whose weights are not recorded, so their shape comes from its children.
const fn with_hidden_weights(names: &'static str, formula: Formula) -> Rule {
    Rule::new(Family::Matmul, names, formula).needing(Needs::Children)
}

pub(super) const RULES: &[Rule] = &[
    Rule::new(
        Family::Matmul,
        "_weight_int4pack_mm _weight_int4pack_mm_for_cpu _weight_int4pack_mm_with_scales_and_zeros \
         quantized::int4mm_packed_weight_cpu",
        int4,
    ),
    // These matmuls stand for the operators inside them that clear the result or sum its parts.
    Rule::new(
        Family::Matmul,
        "_C::gptq_marlin_gemm _C::marlin_gemm _C::gptq_gemm _C::awq_gemm",
        by_scales,
    )
    .nested(Nesting::Everything),
    Rule::new(Family::Matmul, "_C::cutlass_scaled_fp4_mm", fp4),
    with_hidden_weights(
        "quantized::linear quantized::linear_relu quantized::linear_dynamic quantized::linear_relu_dynamic",
        |op| prepacked(op, Dtype::I8, Dtype::I8),
    ),
    with_hidden_weights(
        "quantized::linear_dynamic_fp16 quantized::linear_relu_dynamic_fp16",
        |op| prepacked(op, Dtype::Fp16, Dtype::Fp32),
    ),
    Rule::new(
        Family::Elementwise,
        "torchao::triton_to_mxfp8_dim0 torchao::triton_to_mxfp8_dim1",
        to_blocks,
    ),
    Rule::new(
        Family::DataMovement,
        "torchao::triton_mx_block_rearrange_per_group_3d torchao::mx_block_rearrange_2d_M_groups",
        rearrange_scales,
    ),
];

/// A matmul with `outputs` columns whose weights are widened inside the kernel, so that the
/// arithmetic has the dtype of the activations.
fn unpacking(op: &Inputs, outputs: u64) -> Result<Cost, Unmodeled> {
    let x = op.input()?;
    let cost = projection(x, outputs, x.dtype)?.reads(op.input_bytes_but(&["self", "workspace"])?);
    Ok(cost.writes(
        x.dtype
            .max(Dtype::Fp16)
            .bytes(x.numel() / x.length(-1)? * outputs),
    ))
}

/// Each back end tiles the weights in its own way, but all hold two weights in a byte.
fn int4(op: &Inputs) -> Result<Cost, Unmodeled> {
    let outputs = op.tensor("mat2")?.dense_bytes() * 2 / op.input()?.length(-1)?;
    unpacking(op, outputs.get().ok_or(Unmodeled::Overflow)?)
}

/// The result's width comes from the scales, which have a column for each output however many bits
/// a weight has.
fn by_scales(op: &Inputs) -> Result<Cost, Unmodeled> {
    unpacking(op, op.tensor("scales")?.length(-1)?)
}

/// Both operands are recorded as bytes that hold two values: `[m, k/2]` and `[n, k/2]`.
fn fp4(op: &Inputs) -> Result<Cost, Unmodeled> {
    let x = op.input()?;
    let out = op.tensor("out")?;
    let flops = x.numel() * 2 * op.tensor("mat2")?.length(0)? * 2;
    Ok(Cost::new("2·M·N·K", Dtype::Fp4x2)
        .all_matmul_flops(flops)
        .reads(op.input_bytes()?)
        .writes(out.dense_bytes()))
}

/// A linear layer whose weights are in an object that is not recorded. It allocates its result
/// through an operator, and the result's width gives the shape of the weights.
fn prepacked(op: &Inputs, stored: Dtype, arithmetic: Dtype) -> Result<Cost, Unmodeled> {
    let x = op.input()?;
    let (&width, rows) = x.dims.split_last().ok_or(Unmodeled::InconsistentShapes)?;
    let mut allocations = op
        .context
        .related
        .iter()
        .rev()
        .filter_map(|child| child.signature.ints(0));
    let outputs = allocations
        .find_map(|sizes| result_width(sizes, rows))
        .ok_or(Unmodeled::NotRecorded("the shape of its packed weights"))?;
    Ok(projection(x, outputs, arithmetic)?
        .reads(stored.bytes(Count::from(width) * outputs))
        .writes(x.dtype.bytes(Count::of(rows) * outputs))
        .assuming(Assumption::WeightsFromResult))
}

/// The last of an allocation's `sizes`, if the others are the input's `rows`.
fn result_width(sizes: &[i64], rows: &[u64]) -> Option<u64> {
    let (&last, leading) = sizes.split_last()?;
    let leading = leading.iter().map(|&size| size as u64);
    if !leading.eq(rows.iter().copied()) {
        return None;
    }
    u64::try_from(last).ok()
}

/// A conversion to MXFP8 writes a byte for each element, and a byte for each block's scale.
fn to_blocks(op: &Inputs) -> Result<Cost, Unmodeled> {
    const DEFAULT_BLOCK: u64 = 32;
    let x = op.input()?;
    let block = op.size("inner_block_size").unwrap_or(DEFAULT_BLOCK);
    Ok(Cost::per_element("1 per element", x, 1)
        .reads(x.stored_bytes())
        .writes(x.numel() + x.numel() / block))
}

fn rearrange_scales(op: &Inputs) -> Result<Cost, Unmodeled> {
    let scales = op.input()?;
    let cost = Cost::new("0 FLOPs; each scale is read and written once", scales.dtype);
    Ok(cost.reads(op.input_bytes()?).writes(scales.dense_bytes()))
}

#[cfg(test)]
mod tests {
    use crate::cost::testing::{check, cost};
    use crate::trace::Dtype;

    #[test]
    fn packed_weights_count_at_their_stored_size() {
        // 2 rows, 128 inputs and 8 outputs, in one group.
        let flops = 2 * 2 * 128 * 8;
        let moved = 512 + 512 + 32;
        check(&[
            (
                "_weight_int4pack_mm",
                "bf16[2,128] int32[1,1,32,4] 128 bf16[1,8,2]",
                flops,
                moved + 32,
            ),
            (
                "_weight_int4pack_mm_for_cpu",
                "bf16[2,128] uint8[8,64] 128 bf16[1,8,2]",
                flops,
                moved + 32,
            ),
            (
                "_C::awq_gemm",
                "fp16[2,128] int32[128,1] fp16[1,8] int32[1,1] 8",
                flops,
                moved + 20,
            ),
            (
                "_C::gptq_gemm",
                "fp16[2,128] int32[16,8] int32[1,1] fp16[1,8] int32[0] 1 4",
                flops,
                moved + 20,
            ),
            (
                "_C::gptq_marlin_gemm",
                "fp16[2,128] _ int32[8,16] _ fp16[1,8] _ _ _ _ int32[99] 7 2 8 128 1 0 1 0",
                flops,
                moved + 16,
            ),
            (
                "_C::gptq_marlin_gemm",
                "fp16[2,128] int32[8,16] fp16[1,8] int32[0] int32[0] int32[0] int32[99] 7 2 8 128 1 0 0 1 0",
                flops,
                moved + 16,
            ),
            (
                "_C::cutlass_scaled_fp4_mm",
                "bf16[2,8] uint8[2,64] uint8[8,64] fp8[16] fp8[64] f32[]",
                flops,
                756,
            ),
            (
                "sgl_kernel::fp8_scaled_mm",
                "fp8[2,128] fp8[128,8] f32[2] f32[8] 15 _",
                flops,
                1280 + 40 + 32,
            ),
            (
                "torchao::triton_to_mxfp8_dim0",
                "bf16[2,64] 32 _",
                128,
                256 + 128 + 4,
            ),
            (
                "torchao::mx_block_rearrange_2d_M_groups",
                "fp8[8,4] int32[2] 4",
                0,
                64 + 8,
            ),
        ]);
    }

    #[test]
    fn a_prepacked_layer_takes_its_width_from_its_result() {
        let children = [
            ("aten::empty", "[3,5,24] 6 0 _ _ _"),
            ("aten::empty_like", "f32[3,5,24] 3 0 _ _ 0"),
        ];
        let found = cost("quantized::linear_dynamic", "f32[3,5,16] _ 1", &children).unwrap();
        assert_eq!(
            (found.matmul_flop_count(), found.byte_count()),
            (2 * 15 * 16 * 24, 15 * 40 * 4 + 16 * 24)
        );
        assert_eq!((found.dtype, found.assumptions.len()), (Dtype::I8, 1));
        assert!(cost("quantized::linear_dynamic", "f32[3,5,16] _ 1", &[]).is_err());
    }
}
