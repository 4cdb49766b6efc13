//! The kernels that torch.compile generates. Their inputs are the launch arguments: input and
//! output buffers, unmarked, and then the sizes of the iteration space.

use super::{Assumption, Cost, Count, Family, Inputs, Rule, Unmodeled, matmul};
use crate::names::Tag;
use crate::trace::{Arg, Dtype, Tensor};

pub(super) fn rule(name: &str) -> Option<Rule> {
    let families = [
        (Tag::AttentionTemplate, Family::Attention),
        (Tag::Template, Family::Matmul),
    ];
    let family = families
        .into_iter()
        .find(|(tag, _)| tag.fits(name))
        .map_or(Family::Compiled, |(_, family)| family);
    Tag::Generated
        .fits(name)
        .then_some(Rule::new(family, "", kernel))
}

fn kernel(op: &Inputs) -> Result<Cost, Unmodeled> {
    let buffers: Vec<&Tensor> = op.event.signature.tensors().collect();
    if buffers.iter().any(|buffer| buffer.dtype == Dtype::Unknown) {
        return Err(Unmodeled::UnknownDtype);
    }
    let dtype = buffers
        .iter()
        .max_by_key(|buffer| (!buffer.dtype.is_integral(), buffer.stored_bytes()))
        .map_or(Dtype::Fp32, |largest| largest.dtype);
    let recorded = op.event.signature.triton.clone().unwrap_or_default();
    let is_template = Tag::Template.fits(op.event.name);
    let mut cost = match recorded.bytes {
        Some(bytes) if !is_template || recorded.flops.is_some() => {
            Cost::new("Inductor's own counts", dtype).reads(bytes.into())
        }
        _ if is_template && recorded.flops.is_none() => return template(op, &buffers),
        _ => {
            let whole_buffers = is_template || Tag::GeneratedOverLists.fits(op.event.name);
            let cap = if whole_buffers {
                None
            } else {
                Some(iteration_space(op, &buffers)?)
            };
            let moved = buffers.iter().map(|buffer| {
                cap.map_or(buffer.stored_bytes(), |cap| {
                    buffer.stored_bytes().min(buffer.dtype.bytes(cap))
                })
            });
            Cost::new(
                "FLOPs unknown; each tensor argument moves once, up to xnumel·rnumel elements",
                dtype,
            )
            .reads(moved.sum())
            .assuming(Assumption::ArgumentsMoveOnce)
        }
    };
    cost.flops = recorded.flops.map(Count::from);
    cost.matmul_flops = cost.flops.filter(|_| is_template).unwrap_or_default();
    if is_template {
        cost.dtype = operand_dtype(op, &buffers).unwrap_or(dtype);
    }
    Ok(cost.assuming_if(
        Tag::AttentionTemplate.fits(op.event.name),
        Assumption::NoBlockMask,
    ))
}

/// A product runs at the precision of its operands, whatever it writes.
fn operand_dtype(op: &Inputs, buffers: &[&Tensor]) -> Option<Dtype> {
    let first_matrices = || {
        let matrices = buffers
            .split_last()?
            .1
            .iter()
            .filter(|buffer| buffer.dims.len() > 1);
        matrices.take(2).map(|matrix| matrix.dtype).max()
    };
    template(op, buffers)
        .ok()
        .map(|product| product.dtype)
        .or_else(first_matrices)
}

/// The trailing integers are the axes' lengths; any before them are dynamic shapes.
fn iteration_space(op: &Inputs, buffers: &[&Tensor]) -> Result<Count, Unmodeled> {
    let trailing = op.event.signature.args.iter().rev().map_while(|arg| {
        if let Arg::Int(size @ 0..) = arg {
            Some(*size as u64)
        } else {
            None
        }
    });
    let sizes: Vec<u64> = trailing.collect();
    let reduces = !Tag::GeneratedPointwise.fits(op.event.name);
    let axes = match op
        .event
        .signature
        .triton
        .as_ref()
        .and_then(|triton| triton.tiled_axes)
    {
        Some((tiled, reduced)) => tiled.max(1) + reduced.max(usize::from(reduces)),
        None if reduces => 2,
        None => {
            let largest = buffers
                .iter()
                .map(|buffer| buffer.numel())
                .max()
                .unwrap_or_default();
            if sizes.len() >= 2 && Count::of(&sizes[..2]) <= largest {
                2
            } else {
                1
            }
        }
    };
    match sizes.len() {
        0 => Err(Unmodeled::NotRecorded("this kernel's iteration space")),
        count => Ok(Count::of(&sizes[..axes.min(count)])),
    }
}

/// A matrix-product template shows as two matrices that fit, and a buffer the size of their product.
fn template(op: &Inputs, buffers: &[&Tensor]) -> Result<Cost, Unmodeled> {
    let unknown = || Unmodeled::NotRecorded("what this template computes");
    let (output, operands) = buffers
        .split_last()
        .filter(|_| Tag::ProductTemplate.fits(op.event.name))
        .ok_or_else(unknown)?;
    let fits = |pair: &[&Tensor]| {
        let cost = matmul::product_of(pair[0], pair[1], output.dtype).ok()?;
        (pair[0].dims.len() > 1 && cost.written == output.dense_bytes()).then_some(cost)
    };
    Ok(operands
        .windows(2)
        .find_map(fits)
        .ok_or_else(unknown)?
        .assuming(Assumption::TemplateIsProduct))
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
