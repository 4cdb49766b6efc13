//! Reductions, scans, sorts, softmax and losses.

use super::elementwise::{Gives, map};
use super::{Cost, Count, Family::Reduction, Inputs, Rule, Unmodeled};
use crate::trace::{Arg, Dtype};

pub(super) const RULES: &[Rule] = &[
    Rule::new(Reduction, "sum nansum mean nanmean prod amax amin logsumexp var std count_nonzero", |op| {
        reduce(op, 1, Keeps::Values(1))
    }),
    Rule::new(Reduction, "var_mean std_mean aminmax", |op| reduce(op, 1, Keeps::Values(2))),
    Rule::new(Reduction, "linalg_vector_norm norm", |op| reduce(op, 2, Keeps::Values(1))),
    Rule::new(Reduction, "all any", |op| reduce(op, 1, Keeps::Truth)),
    Rule::new(Reduction, "argmax argmin", |op| reduce(op, 1, Keeps::Index)),
    Rule::new(Reduction, "max min median nanmedian", extreme),
    Rule::new(Reduction, "cumsum cumprod logcumsumexp", scan),
    Rule::new(Reduction, "sort", |op| select(op, op.tensor(0)?.numel())),
    Rule::new(Reduction, "topk", top),
    Rule::new(Reduction, "equal nonzero masked_select", search),
    Rule::new(Reduction, "_softmax _log_softmax softmax log_softmax _safe_softmax _masked_softmax", softmax),
    Rule::new(Reduction, "_softmax_backward_data _log_softmax_backward_data", softmax_backward),
    Rule::new(Reduction, "nll_loss_forward nll_loss2d_forward", picked_loss),
    Rule::new(Reduction, "nll_loss_backward nll_loss2d_backward", picked_loss_backward),
    Rule::new(Reduction, "mse_loss smooth_l1_loss huber_loss soft_margin_loss", |op| pairwise_loss(op, 2)),
    Rule::new(Reduction, "binary_cross_entropy", |op| pairwise_loss(op, 3)),
    Rule::new(
        Reduction,
        "mse_loss_backward smooth_l1_loss_backward huber_loss_backward soft_margin_loss_backward \
         binary_cross_entropy_backward",
        |op| map(op, 3, Gives::Same),
    ),
];

#[derive(Clone, Copy)]
enum Keeps {
    Values(u64),
    Truth,
    Index,
    ValueAndIndex,
}

/// The elements left after reducing the dims in `slot`; `None` when they were not recorded.
pub(super) fn remaining(op: &Inputs, slot: usize) -> Result<Option<Count>, Unmodeled> {
    let x = op.tensor(0)?;
    // `sum(x, dtype)` and `var(x, unbiased)` have an integer in the same place.
    let names_one_dim = op.signature.args.len() > slot + 1 && op.signature.tensor(slot + 1).is_none();
    let dims = match op.signature.args.get(slot) {
        Some(Arg::Unrecorded) => return Ok(None),
        Some(Arg::IntList(dims)) if !dims.is_empty() => dims.clone(),
        Some(Arg::Int(dim)) if names_one_dim => vec![*dim],
        _ => return Ok(Some(1.into())),
    };
    let reduced: Vec<usize> = dims.iter().map(|&dim| x.axis(dim)).collect::<Result<_, _>>()?;
    Ok(Some(
        x.dims
            .iter()
            .enumerate()
            .filter(|(axis, _)| !reduced.contains(axis))
            .map(|(_, &dim)| Count::from(dim))
            .product(),
    ))
}

fn reduce(op: &Inputs, dims: usize, keeps: Keeps) -> Result<Cost, Unmodeled> {
    let (x, outputs) = (op.tensor(0)?, remaining(op, dims)?);
    let widens = x.dtype.is_integral() && ["sum", "prod", "nonzero"].iter().any(|word| op.name.ends_with(word));
    let takes_dtype =
        ["sum", "mean", "prod", "norm"].iter().any(|word| op.name.ends_with(word)) && !op.name.contains("_mean");
    let asked = op.dtype_argument(dims + 2).filter(|_| takes_dtype);
    let value = asked.unwrap_or(if widens { Dtype::I64 } else { x.dtype }).bytes(1.into());
    let per_output = match keeps {
        Keeps::Values(count) => value * count,
        Keeps::Truth => 1.into(),
        Keeps::Index => 8.into(),
        Keeps::ValueAndIndex => value + 8,
    };
    Ok(Cost::new("1 per input element", x.dtype)
        .flops(x.numel())
        .reads(x.stored_bytes())
        .writes(per_output * outputs.unwrap_or(1.into()))
        .assuming_if(outputs.is_none(), "the reduced dims are not recorded; the output is taken as one element"))
}

fn extreme(op: &Inputs) -> Result<Cost, Unmodeled> {
    match op.signature.args.get(1) {
        Some(Arg::Tensor(_)) => map(op, 2, Gives::Same),
        Some(_) => reduce(op, 1, Keeps::ValueAndIndex),
        None => reduce(op, 1, Keeps::Values(1)),
    }
}

/// How much these write depends on the data, so only what they read is counted.
fn search(op: &Inputs) -> Result<Cost, Unmodeled> {
    let x = op.tensor(0)?;
    let cost = Cost::new("1 per input element", x.dtype).flops(x.numel()).reads(op.bytes_of(0..2)?);
    Ok(cost.assuming_if(op.name != "aten::equal", "the size of its result is not recorded, and is left out"))
}

fn scan(op: &Inputs) -> Result<Cost, Unmodeled> {
    let x = op.tensor(0)?;
    let dtype = op.dtype_argument(2).unwrap_or(if x.dtype.is_integral() { Dtype::I64 } else { x.dtype });
    Ok(Cost::new("1 per input element", x.dtype)
        .flops(x.numel())
        .reads(x.stored_bytes())
        .writes(dtype.bytes(x.numel())))
}

/// Keeps this many values, with their indices.
fn select(op: &Inputs, kept: Count) -> Result<Cost, Unmodeled> {
    let x = op.tensor(0)?;
    Ok(Cost::new("1 per input element", x.dtype)
        .flops(x.numel())
        .reads(x.stored_bytes())
        .writes(x.dtype.bytes(kept) + kept * 8))
}

fn top(op: &Inputs) -> Result<Cost, Unmodeled> {
    let (x, k) = (op.tensor(0)?, op.size(1).ok_or(Unmodeled::NotRecorded("k"))?);
    select(op, x.numel() / x.length(op.signature.int(2).unwrap_or(-1))? * k)
}

fn softmax(op: &Inputs) -> Result<Cost, Unmodeled> {
    let x = op.tensor(0)?;
    let result = match op.name {
        "aten::_softmax" | "aten::_log_softmax" => op.flag(2).filter(|&to_float| to_float).map(|_| Dtype::Fp32),
        "aten::_masked_softmax" => None,
        _ => op.dtype_argument(2),
    };
    let cost =
        Cost::new("5 per element: maximum, difference, exponential, sum and quotient", x.dtype).flops(x.numel() * 5);
    Ok(cost.reads(op.bytes_of(0..2)?).writes(result.unwrap_or(x.dtype).bytes(x.numel())))
}

fn softmax_backward(op: &Inputs) -> Result<Cost, Unmodeled> {
    let grad = op.tensor(0)?;
    let cost = Cost::new("4 per element", grad.dtype).flops(grad.numel() * 4).reads(op.bytes_of(0..2)?);
    Ok(cost.writes(op.dtype_argument(3).unwrap_or(grad.dtype).bytes(grad.numel())))
}

/// Reads one score for each target, not the whole table.
fn picked_loss(op: &Inputs) -> Result<Cost, Unmodeled> {
    let (scores, targets) = (op.tensor(0)?, op.tensor(1)?);
    let outputs = if op.size(3) == Some(0) { targets.numel() } else { 1.into() };
    let cost = Cost::new("1 per target", scores.dtype).flops(targets.numel());
    Ok(cost.reads(targets.stored_bytes() + scores.dtype.bytes(targets.numel())).writes(scores.dtype.bytes(outputs)))
}

fn picked_loss_backward(op: &Inputs) -> Result<Cost, Unmodeled> {
    let (scores, targets) = (op.tensor(1)?, op.tensor(2)?);
    let cost = Cost::new("1 per target", scores.dtype).flops(targets.numel());
    Ok(cost.reads(op.bytes_of([0, 2])?).writes(scores.dtype.bytes(targets.numel())))
}

fn pairwise_loss(op: &Inputs, reduction: usize) -> Result<Cost, Unmodeled> {
    let x = op.tensor(0)?;
    let outputs = if op.size(reduction) == Some(0) { x.numel() } else { 1.into() };
    Ok(Cost::new("3 per element", x.dtype)
        .flops(x.numel() * 3)
        .reads(op.bytes_of(0..reduction)?)
        .writes(x.dtype.bytes(outputs)))
}

#[cfg(test)]
mod tests {
    use crate::cost::testing::check;

    #[test]
    fn reductions_write_only_what_remains() {
        check(&[
            ("mean", "f32[4,8] [-1] 1 _", 32, (32 + 4) * 4),
            ("sum", "bool[4,8] _", 32, 32 + 8),
            ("sum", "bf16[4,8] [0] 0 6", 32, 64 + 8 * 4),
            ("max", "f32[4,8] 1 0", 32, 128 + 4 * 12),
            ("max", "f32[4,8] f32[8]", 32, (32 + 8 + 32) * 4),
            ("linalg_vector_norm", "f32[2,4,8] 2 [-2,-1] 1 _", 64, 66 * 4),
            ("topk", "f32[4,8] 2 -1 1 1", 32, 128 + 8 * 12),
            ("_softmax", "fp16[4,8] -1 1", 160, 32 * 6),
            ("nll_loss_forward", "f32[4,1000] int64[4] _ 1 -100", 4, 32 + 16 + 4),
            ("mse_loss", "f32[32] f32[32] 1", 96, 260),
        ]);
    }
}
