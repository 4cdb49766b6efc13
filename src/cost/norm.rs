//! Layer, RMS, group, instance and batch norm.

use super::{Cost, Count, Family::Norm, Inputs, Nesting, Rule, Unmodeled};
use crate::trace::Tensor;

pub(super) const RULES: &[Rule] = &[
    Rule::new(Norm, "layer_norm native_layer_norm rms_norm _fused_rms_norm group_norm", |op| forward(op, 2, Some(true))),
    Rule::new(Norm, "native_group_norm batch_norm_elemt", |op| forward(op, 1, Some(!op.name.ends_with("elemt")))),
    Rule::new(Norm, "instance_norm", |op| forward(op, 1, op.flag(5))).nested(Nesting::Whole),
    Rule::new(
        Norm,
        "batch_norm _batch_norm_impl_index native_batch_norm cudnn_batch_norm miopen_batch_norm _native_batch_norm_legit
         _native_batch_norm_legit_functional _batch_norm_with_update _batch_norm_with_update_functional
         _native_batch_norm_legit_no_training _batch_norm_no_update",
        |op| forward(op, 1, batch_norm_trains(op)),
    ),
    Rule::new(Norm, "native_layer_norm_backward", |op| backward(op, 1, 5, true)),
    Rule::new(Norm, "_fused_rms_norm_backward native_group_norm_backward batch_norm_backward_elemt", |op| backward(op, 1, 4, true)),
    Rule::new(Norm, "native_batch_norm_backward batch_norm_backward", |op| backward(op, 1, 2, op.flag(7) != Some(false))),
    Rule::new(Norm, "cudnn_batch_norm_backward miopen_batch_norm_backward", |op| backward(op, 0, 2, true)),
    Rule::new(Norm, "batch_norm_stats batch_norm_backward_reduce", statistics),
];

pub(super) fn batch_norm_trains(op: &Inputs) -> Option<bool> {
    match op.name {
        name if name.contains("_no_") => Some(false),
        name if name.contains("with_update") || op.signature.tensor(3).is_none() => Some(true),
        _ => op.flag(5),
    }
}

pub(super) fn per_element(computes_statistics: bool, is_affine: bool) -> u64 {
    (if computes_statistics { 4 } else { 1 }) + u64::from(is_affine)
}

pub(super) fn normalised(x: &Tensor, computes_statistics: bool, is_affine: bool) -> Cost {
    let formula = if computes_statistics {
        "4 per element, 5 with affine weights"
    } else {
        "1 per element with running statistics, 2 with affine weights"
    };
    Cost::new(formula, x.dtype).flops(x.numel() * per_element(computes_statistics, is_affine))
}

fn forward(op: &Inputs, weight: usize, computes_statistics: Option<bool>) -> Result<Cost, Unmodeled> {
    let x = op.tensor(0)?;
    Ok(normalised(x, computes_statistics.unwrap_or(true), op.optional(weight)?.is_some())
        .reads(op.bytes_of(0..5)?)
        .writes(x.dense_bytes())
        .assuming_if(computes_statistics.is_none(), "the training flag is not recorded; training is assumed"))
}

fn backward(op: &Inputs, input: usize, weight: usize, computes_statistics: bool) -> Result<Cost, Unmodeled> {
    let (x, weight) = (op.tensor(input)?, op.optional(weight)?);
    let parameters = if op.name.contains("rms") { 1 } else { 2 };
    Ok(Cost::new("twice the forward pass", x.dtype)
        .flops(x.numel() * per_element(computes_statistics, weight.is_some()) * 2)
        .reads(op.bytes_of(0..7)?)
        .writes(x.dense_bytes() + weight.map_or(Count::ZERO, Tensor::dense_bytes) * parameters))
}

/// The first half of a synchronised batch norm: two sums for each channel.
fn statistics(op: &Inputs) -> Result<Cost, Unmodeled> {
    let x = op.tensor(0)?;
    Ok(Cost::new("3 per element", x.dtype)
        .flops(x.numel() * 3)
        .reads(op.bytes_of(0..5)?)
        .writes(Count::from(x.length(1)?) * 8))
}

#[cfg(test)]
mod tests {
    use crate::cost::testing::check;

    #[test]
    fn norms_count_by_statistics_and_affinity() {
        check(&[
            ("native_layer_norm", "bf16[4,8] [8] bf16[8] bf16[8] 0.1", 5 * 32, (64 + 16) * 2),
            ("_fused_rms_norm", "f32[4,8] [8] _ _", 4 * 32, 64 * 4),
            ("native_batch_norm", "f32[4,8] f32[8] f32[8] f32[8] f32[8] 0 0.1 0.1", 2 * 32, (64 + 32) * 4),
            ("cudnn_batch_norm", "f32[4,8] _ _ f32[8] f32[8] 1 0.1 0.1", 4 * 32, (64 + 16) * 4),
            (
                "native_layer_norm_backward",
                "f32[4,8] f32[4,8] [8] f32[4,1] f32[4,1] f32[8] f32[8] [1,1,1]",
                10 * 32,
                (96 + 8 + 32) * 4,
            ),
        ]);
    }
}
