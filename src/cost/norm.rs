//! Layer, RMS, group, instance and batch norm.

use super::Family::Norm;
use super::rule::{Formula, weight_and_bias};
use super::{Assumption, Cost, Count, Inputs, Nesting, Rule, Unmodeled};
use crate::trace::Tensor;

/// The batch norms whose arguments say whether they train.
pub(super) const BATCH_NORMS: &str = "batch_norm _batch_norm_impl_index native_batch_norm cudnn_batch_norm \
    miopen_batch_norm _native_batch_norm_legit _native_batch_norm_legit_functional";
pub(super) const TRAINING_BATCH_NORMS: &str =
    "_batch_norm_with_update _batch_norm_with_update_functional";
pub(super) const EVALUATING_BATCH_NORMS: &str =
    "_native_batch_norm_legit_no_training _batch_norm_no_update";

const fn forward_rule(names: &'static str, formula: Formula) -> Rule {
    Rule::new(Norm, names, formula).with_weights(weight_and_bias)
}

pub(super) const RULES: &[Rule] = &[
    forward_rule(
        "layer_norm native_layer_norm rms_norm _fused_rms_norm group_norm native_group_norm",
        |op| forward(op, Some(true)),
    ),
    forward_rule("instance_norm", |op| {
        forward(op, op.flag("use_input_stats"))
    })
    .nested(Nesting::Whole),
    forward_rule(BATCH_NORMS, |op| forward(op, batch_norm_trains(op))),
    forward_rule(TRAINING_BATCH_NORMS, |op| forward(op, Some(true))),
    forward_rule(EVALUATING_BATCH_NORMS, |op| forward(op, Some(false))),
    forward_rule("batch_norm_elemt", |op| forward(op, Some(false))),
    Rule::new(
        Norm,
        "native_layer_norm_backward native_group_norm_backward native_batch_norm_backward batch_norm_backward \
         batch_norm_backward_elemt cudnn_batch_norm_backward miopen_batch_norm_backward",
        |op| backward(op, 2),
    ),
    Rule::new(Norm, "_fused_rms_norm_backward", |op| backward(op, 1)),
    Rule::new(
        Norm,
        "batch_norm_stats batch_norm_backward_reduce",
        statistics,
    ),
];

/// Whether a batch norm computes the batch's statistics, or `None` if that is not recorded. Without
/// running statistics it always does.
pub(super) fn batch_norm_trains(op: &Inputs) -> Option<bool> {
    if op.arguments.tensor("running_mean").is_none() {
        Some(true)
    } else {
        op.flag("training")
    }
}

/// The FLOPs of a norm for each element.
pub(super) fn per_element(computes_statistics: bool, is_affine: bool) -> u64 {
    let normalising = if computes_statistics { 4 } else { 1 };
    normalising + u64::from(is_affine)
}

/// The FLOPs of a norm over `x`. The caller adds the traffic.
pub(super) fn normalised(x: &Tensor, computes_statistics: bool, is_affine: bool) -> Cost {
    let formula = if computes_statistics {
        "4 per element, 5 with affine weights"
    } else {
        "1 per element with running statistics, 2 with affine weights"
    };
    Cost::per_element(formula, x, per_element(computes_statistics, is_affine))
}

fn forward(op: &Inputs, computes_statistics: Option<bool>) -> Result<Cost, Unmodeled> {
    let x = op.tensor("input")?;
    Ok(normalised(
        x,
        computes_statistics.unwrap_or(true),
        op.optional("weight")?.is_some(),
    )
    .reads(op.input_bytes()?)
    .writes(x.dense_bytes())
    .assuming_if(computes_statistics.is_none(), Assumption::Training))
}

/// The backward pass writes the input's gradient, and the gradients of this many `parameters`, each
/// the size of the weight: 2 with a bias, 1 without.
fn backward(op: &Inputs, parameters: u64) -> Result<Cost, Unmodeled> {
    let x = op.tensor("input")?;
    let weight = op.optional("weight")?;
    let computes_statistics = op.flag("train|update") != Some(false);
    Ok(Cost::per_element(
        "twice the forward pass",
        x,
        2 * per_element(computes_statistics, weight.is_some()),
    )
    .reads(op.input_bytes_but(&["reserve", "reserveSpace", "count"])?)
    .writes(x.dense_bytes() + weight.map_or(Count::ZERO, Tensor::dense_bytes) * parameters))
}

/// The first half of a synchronised batch norm, which writes two fp32 sums for each channel.
fn statistics(op: &Inputs) -> Result<Cost, Unmodeled> {
    let x = op.tensor("input")?;
    Ok(Cost::per_element("3 per element", x, 3)
        .reads(op.input_bytes()?)
        .writes(Count::from(x.length(1)?) * 8))
}

#[cfg(test)]
mod tests {
    use crate::cost::testing::check;

    #[test]
    fn norms_count_by_statistics_and_affinity() {
        check(&[
            (
                "native_layer_norm",
                "bf16[4,8] [8] bf16[8] bf16[8] 0.1",
                5 * 32,
                (64 + 16) * 2,
            ),
            ("_fused_rms_norm", "f32[4,8] [8] _ _", 4 * 32, 64 * 4),
            (
                "native_batch_norm",
                "f32[4,8] f32[8] f32[8] f32[8] f32[8] 0 0.1 0.1",
                2 * 32,
                (64 + 32) * 4,
            ),
            (
                "cudnn_batch_norm",
                "f32[4,8] _ _ f32[8] f32[8] 1 0.1 0.1",
                4 * 32,
                (64 + 16) * 4,
            ),
            (
                "native_layer_norm_backward",
                "f32[4,8] f32[4,8] [8] f32[4,1] f32[4,1] f32[8] f32[8] [1,1,1]",
                10 * 32,
                (96 + 8 + 32) * 4,
            ),
        ]);
    }
}
