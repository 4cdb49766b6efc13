//! The kernels that torch.compile generates. Their inputs are the launch arguments: input and
//! output buffers, unmarked, and then the sizes of the iteration space.
//!
//! Inductor's own counts are used where the trace has them. Otherwise the FLOPs are unknown, and
//! each buffer is taken to move once, but by no more elements than the kernel iterates over. A
//! pointwise kernel with the arguments `f32[1000] f32[10] 10` thus moves 2·10·4 bytes. A template
//! is a matmul or attention kernel that Inductor fills in; a matmul's cost follows from its
//! buffers.

use super::{Assumption, Cost, Count, Family, Inputs, Rule, Unmodeled, matmul};
use crate::names::Tag;
use crate::trace::{Arg, Dtype, Tensor};

/// The rule for a generated kernel, or `None` for any other name.
pub(super) fn rule(name: &str) -> Option<Rule> {
    if !Tag::Generated.fits(name) {
        return None;
    }
    let family = if Tag::AttentionTemplate.fits(name) {
        Family::Attention
    } else if Tag::Template.fits(name) {
        Family::Matmul
    } else {
        Family::Compiled
    };
    Some(Rule::new(family, "", kernel))
}

fn kernel(op: &Inputs) -> Result<Cost, Unmodeled> {
    let buffers: Vec<&Tensor> = op.event.signature.tensors().collect();
    if buffers.iter().any(|buffer| buffer.dtype == Dtype::Unknown) {
        return Err(Unmodeled::UnknownDtype);
    }
    // The largest buffer of floats, if there is one, stands for the dtype of the arithmetic.
    let dtype = buffers
        .iter()
        .max_by_key(|buffer| (!buffer.dtype.is_integral(), buffer.stored_bytes()))
        .map_or(Dtype::Fp32, |largest| largest.dtype);
    let recorded = op.event.signature.triton.clone().unwrap_or_default();
    let is_template = Tag::Template.fits(op.event.name);
    if is_template && recorded.flops.is_none() {
        return matmul_template(op, &buffers);
    }

    let mut cost = match recorded.bytes {
        Some(bytes) => Cost::new("Inductor's own counts", dtype).reads(bytes.into()),
        None => Cost::new(
            "FLOPs unknown; each tensor argument moves once, up to xnumel·rnumel elements",
            dtype,
        )
        .reads(moved_bytes(op, &buffers, is_template)?)
        .assuming(Assumption::ArgumentsMoveOnce),
    };
    cost.flops = recorded.flops.map(Count::from);
    if is_template {
        cost.matmul_flops = cost.flops.unwrap_or_default();
        cost.dtype = operand_dtype(op, &buffers).unwrap_or(dtype);
    }
    Ok(cost.assuming_if(
        Tag::AttentionTemplate.fits(op.event.name),
        Assumption::NoBlockMask,
    ))
}

/// The traffic of moving each buffer once. Templates and kernels over lists move whole buffers;
/// other kernels move at most one element of each buffer per point of their iteration space.
fn moved_bytes(op: &Inputs, buffers: &[&Tensor], is_template: bool) -> Result<Count, Unmodeled> {
    if is_template || Tag::GeneratedOverLists.fits(op.event.name) {
        return Ok(buffers.iter().map(|buffer| buffer.stored_bytes()).sum());
    }
    let points = iteration_space(op, buffers)?;
    let moved = buffers
        .iter()
        .map(|buffer| buffer.stored_bytes().min(buffer.dtype.bytes(points)));
    Ok(moved.sum())
}

/// The dtype of a template's operands. A matmul runs at their precision, whatever it writes.
fn operand_dtype(op: &Inputs, buffers: &[&Tensor]) -> Option<Dtype> {
    if let Ok(cost) = matmul_template(op, buffers) {
        return Some(cost.dtype);
    }
    // In a template that is no plain matmul, the first two matrices stand for the operands.
    let (_output, inputs) = buffers.split_last()?;
    let matrices = inputs.iter().filter(|buffer| buffer.dims.len() > 1);
    matrices.take(2).map(|matrix| matrix.dtype).max()
}

/// The number of points that a kernel iterates over. The last integer arguments are the lengths of
/// its axes; any integers before them are dynamic shapes.
fn iteration_space(op: &Inputs, buffers: &[&Tensor]) -> Result<Count, Unmodeled> {
    let mut sizes_from_last = Vec::new();
    for arg in op.event.signature.args.iter().rev() {
        let Arg::Int(size @ 0..) = arg else {
            break;
        };
        sizes_from_last.push(*size as u64);
    }
    if sizes_from_last.is_empty() {
        return Err(Unmodeled::NotRecorded("this kernel's iteration space"));
    }
    let axes = axis_count(op, buffers, &sizes_from_last).min(sizes_from_last.len());
    Ok(Count::of(&sizes_from_last[..axes]))
}

/// How many of a kernel's last integer arguments are the lengths of axes.
fn axis_count(op: &Inputs, buffers: &[&Tensor], sizes_from_last: &[u64]) -> usize {
    let reduces = !Tag::GeneratedPointwise.fits(op.event.name);
    if let Some(triton) = &op.event.signature.triton
        && let Some((tiled, reduced)) = triton.tiled_axes
    {
        return tiled.max(1) + reduced.max(usize::from(reduces));
    }
    if reduces {
        // A reduction ends in `xnumel` and `rnumel`.
        return 2;
    }
    // A pointwise kernel is taken to have two axes if its largest buffer has room for both.
    let largest = buffers
        .iter()
        .map(|buffer| buffer.numel())
        .max()
        .unwrap_or_default();
    if sizes_from_last.len() >= 2 && Count::of(&sizes_from_last[..2]) <= largest {
        2
    } else {
        1
    }
}

/// The cost of a matmul template. Its operands are the first two adjacent buffers whose matmul
/// has the size of the last buffer, which is the output.
fn matmul_template(op: &Inputs, buffers: &[&Tensor]) -> Result<Cost, Unmodeled> {
    if Tag::MatmulTemplate.fits(op.event.name)
        && let Some((output, inputs)) = buffers.split_last()
    {
        for pair in inputs.windows(2) {
            if let Ok(cost) = matmul::matmul_of(pair[0], pair[1], output.dtype)
                && pair[0].dims.len() > 1
                && cost.written == output.dense_bytes()
            {
                return Ok(cost.assuming(Assumption::TemplateIsMatmul));
            }
        }
    }
    Err(Unmodeled::NotRecorded("what this template computes"))
}

#[cfg(test)]
mod tests {
    use crate::cost::testing::cost;

    #[test]
    fn buffers_are_capped_at_the_iteration_space() {
        for (name, args, bytes) in [
            (
                "triton_poi_fused_add_0",
                "f32[10,10] f32[10,10] f32[10,10] 100",
                1200,
            ),
            (
                "triton_poi_fused_embedding_0",
                "int64[4] bf16[30000,8] bf16[4,8] 32",
                32 + 64 + 64,
            ),
            (
                "triton_poi_fused_dynamic_0",
                "f32[64,8] f32[64,8] 64 512",
                4096,
            ),
            ("triton_red_fused_sum_0", "f32[4,8] f32[4] 4 8", 128 + 16),
        ] {
            let found = cost(name, args, &[]).unwrap();
            assert_eq!(
                (
                    found.flop_count(),
                    found.byte_count(),
                    found.assumptions.len()
                ),
                (None, bytes, 1),
                "{name}"
            );
        }
    }

    #[test]
    fn a_template_writes_in_the_dtype_of_its_output() {
        let found = cost(
            "triton_tem_fused__scaled_mm_0",
            "fp8[2,3] fp8[3,4] f32[] f32[] bf16[2,4]",
            &[],
        )
        .unwrap();
        assert_eq!(
            (found.matmul_flop_count(), found.byte_count()),
            (48, 6 + 12 + 16)
        );
    }

    #[test]
    fn whole_buffers_are_never_guessed() {
        assert!(cost("triton_poi_fused_0", "bf16[30000,8] bf16[4,8]", &[]).is_err());
        assert!(
            cost(
                "triton_tem_fused_flex_attention_0",
                "bf16[4,8,8] bf16[4,8,8] bf16[4,8,8]",
                &[]
            )
            .is_err()
        );
        assert_eq!(
            cost(
                "triton_tem_fused_addmm_0",
                "f32[4] f32[2,3] f32[3,4] f32[2,4]",
                &[]
            )
            .unwrap()
            .matmul_flop_count(),
            48
        );
    }
}
