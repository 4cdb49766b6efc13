//! Reductions, scans, sorts, softmax and losses.

use super::Family::Reduction;
use super::elementwise::{Gives, map};
use super::shapes::INDEX_BYTES;
use super::{Assumption, Cost, Count, Inputs, Rule, Unmodeled};
use crate::trace::{Dtype, Tensor};

pub(super) const RULES: &[Rule] = &[
    Rule::new(Reduction, "sum nansum prod", |op| reduce(op, Keeps::Total)),
    Rule::new(
        Reduction,
        "mean nanmean amax amin logsumexp var std linalg_vector_norm norm",
        |op| reduce(op, Keeps::Values(1)),
    ),
    Rule::new(Reduction, "var_mean std_mean aminmax", |op| {
        reduce(op, Keeps::Values(2))
    }),
    Rule::new(Reduction, "all any", |op| reduce(op, Keeps::Truth)),
    Rule::new(Reduction, "argmax argmin count_nonzero", |op| {
        reduce(op, Keeps::Index)
    }),
    Rule::new(Reduction, "max min median nanmedian", extreme),
    Rule::new(Reduction, "cumsum cumprod logcumsumexp", scan),
    Rule::new(Reduction, "sort", |op| select(op, op.input()?.numel())),
    Rule::new(Reduction, "cummax cummin", |op| {
        select(op, op.input()?.numel())
    }),
    Rule::new(Reduction, "kthvalue mode", |op| {
        reduce(op, Keeps::ValueAndIndex)
    }),
    Rule::new(Reduction, "topk", top),
    Rule::new(Reduction, "equal", search),
    Rule::new(Reduction, "nonzero masked_select", |op| {
        Ok(search(op)?.assuming(Assumption::ResultLeftOut))
    }),
    Rule::new(
        Reduction,
        "_softmax _log_softmax softmax log_softmax _safe_softmax _masked_softmax",
        softmax,
    ),
    Rule::new(
        Reduction,
        "_softmax_backward_data _log_softmax_backward_data",
        softmax_backward,
    ),
    Rule::new(
        Reduction,
        "nll_loss_forward nll_loss2d_forward",
        picked_loss,
    ),
    Rule::new(
        Reduction,
        "nll_loss_backward nll_loss2d_backward",
        picked_loss_backward,
    ),
    Rule::new(
        Reduction,
        "mse_loss smooth_l1_loss huber_loss soft_margin_loss binary_cross_entropy",
        pairwise_loss,
    ),
    Rule::new(
        Reduction,
        "mse_loss_backward smooth_l1_loss_backward huber_loss_backward soft_margin_loss_backward \
         binary_cross_entropy_backward",
        |op| map(op, Gives::Same),
    ),
];

/// What a reduction writes for each output position.
#[derive(Clone, Copy)]
enum Keeps {
    /// This many values, such as 2 for a variance and a mean.
    Values(u64),
    /// One value, for which integers widen to 64 bits.
    Total,
    /// One bool.
    Truth,
    Index,
    ValueAndIndex,
}

fn one_pass(x: &Tensor) -> Cost {
    Cost::per_element("1 per input element", x, 1).reads(x.stored_bytes())
}

/// The elements left after reducing; `None` when the dims were not recorded.
pub(super) fn remaining(op: &Inputs) -> Result<Option<Count>, Unmodeled> {
    let x = op.input()?;
    let dims = match op.int("dim") {
        Some(dim) => vec![dim],
        None => op.ints("dim").unwrap_or_default().to_vec(),
    };
    if op.is_unrecorded("dim") {
        return Ok(None);
    }
    if dims.is_empty() {
        // Without dims, the whole tensor is reduced.
        return Ok(Some(1.into()));
    }
    let reduced: Vec<usize> = dims
        .iter()
        .map(|&dim| x.axis(dim))
        .collect::<Result<_, _>>()?;
    let kept = x
        .dims
        .iter()
        .enumerate()
        .filter(|(axis, _)| !reduced.contains(axis));
    Ok(Some(kept.map(|(_, &dim)| Count::from(dim)).product()))
}

/// The dtype of a sum or product. Integers widen to 64 bits, unless the call gives a dtype.
fn total_dtype(op: &Inputs, x: &Tensor) -> Dtype {
    op.dtype("dtype").unwrap_or(if x.dtype.is_integral() {
        Dtype::I64
    } else {
        x.dtype
    })
}

fn reduce(op: &Inputs, keeps: Keeps) -> Result<Cost, Unmodeled> {
    let x = op.input()?;
    let outputs = remaining(op)?;
    let value = op.dtype("dtype").unwrap_or(x.dtype).bytes(1.into());
    let per_output = match keeps {
        Keeps::Values(count) => value * count,
        Keeps::Total => total_dtype(op, x).bytes(1.into()),
        Keeps::Truth => 1.into(),
        Keeps::Index => INDEX_BYTES.into(),
        Keeps::ValueAndIndex => value + INDEX_BYTES,
    };
    let cost = one_pass(x).writes(per_output * outputs.unwrap_or(1.into()));
    Ok(cost.assuming_if(outputs.is_none(), Assumption::ReducesToOne))
}

/// `max` and its relatives have three forms: between two tensors, along a dim, and over all
/// elements.
fn extreme(op: &Inputs) -> Result<Cost, Unmodeled> {
    if op.has("other") {
        map(op, Gives::Same)
    } else if op.has("dim") {
        reduce(op, Keeps::ValueAndIndex)
    } else {
        reduce(op, Keeps::Values(1))
    }
}

/// How much a search writes depends on the data, so only what it reads is counted.
fn search(op: &Inputs) -> Result<Cost, Unmodeled> {
    Ok(one_pass(op.input()?).reads(op.input_bytes_but(&["self"])?))
}

fn scan(op: &Inputs) -> Result<Cost, Unmodeled> {
    let x = op.input()?;
    Ok(one_pass(x).writes(total_dtype(op, x).bytes(x.numel())))
}

/// One pass over the input that writes `kept` values, with their indices.
fn select(op: &Inputs, kept: Count) -> Result<Cost, Unmodeled> {
    let x = op.input()?;
    Ok(one_pass(x).writes(x.dtype.bytes(kept) + kept * INDEX_BYTES))
}

fn top(op: &Inputs) -> Result<Cost, Unmodeled> {
    let x = op.input()?;
    let k = op.size("k").ok_or(Unmodeled::NotRecorded("k"))?;
    select(op, x.numel() / x.length(op.int("dim").unwrap_or(-1))? * k)
}

fn softmax(op: &Inputs) -> Result<Cost, Unmodeled> {
    let x = op.input()?;
    let widens = x.dtype == Dtype::Fp16 && op.flag("half_to_float") == Some(true);
    let result = if widens {
        Dtype::Fp32
    } else {
        op.dtype("dtype").unwrap_or(x.dtype)
    };
    let cost = Cost::per_element(
        "5 per element: maximum, difference, exponential, sum and quotient",
        x,
        5,
    );
    Ok(cost
        .reads(op.input_bytes()?)
        .writes(result.bytes(x.numel())))
}

fn softmax_backward(op: &Inputs) -> Result<Cost, Unmodeled> {
    let grad = op.tensor("grad_output")?;
    let cost =
        Cost::per_element("4 per element", grad, 4).reads(op.bytes_of(&["grad_output", "output"])?);
    Ok(cost.writes(
        op.dtype("input_dtype")
            .unwrap_or(grad.dtype)
            .bytes(grad.numel()),
    ))
}

/// How many values a loss writes: one for each term, or a single one if it reduces them.
fn loss_count(op: &Inputs, terms: &Tensor) -> Count {
    const NO_REDUCTION: u64 = 0;
    if op.size("reduction") == Some(NO_REDUCTION) {
        terms.numel()
    } else {
        1.into()
    }
}

/// The negative log-likelihood reads one score for each target, not the whole table.
fn picked_loss(op: &Inputs) -> Result<Cost, Unmodeled> {
    let scores = op.tensor("self")?;
    let targets = op.tensor("target")?;
    Ok(Cost::new("1 per target", scores.dtype)
        .flops(targets.numel())
        .reads(targets.stored_bytes() + scores.dtype.bytes(targets.numel()))
        .writes(scores.dtype.bytes(loss_count(op, targets))))
}

fn picked_loss_backward(op: &Inputs) -> Result<Cost, Unmodeled> {
    let scores = op.tensor("self")?;
    let targets = op.tensor("target")?;
    let cost = Cost::new("1 per target", scores.dtype).flops(targets.numel());
    Ok(cost
        .reads(op.bytes_of(&["grad_output", "target"])?)
        .writes(scores.dtype.bytes(targets.numel())))
}

/// A loss that compares each element of the input with the matching element of the target.
fn pairwise_loss(op: &Inputs) -> Result<Cost, Unmodeled> {
    let x = op.input()?;
    Ok(Cost::per_element("3 per element", x, 3)
        .reads(op.input_bytes()?)
        .writes(x.dtype.bytes(loss_count(op, x))))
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
            ("kthvalue", "f32[4,8] 2 1 0", 32, 128 + 4 * 12),
            ("topk", "f32[4,8] 2 -1 1 1", 32, 128 + 8 * 12),
            ("_softmax", "fp16[4,8] -1 1", 160, 32 * 6),
            (
                "nll_loss_forward",
                "f32[4,1000] int64[4] _ 1 -100",
                4,
                32 + 16 + 4,
            ),
            ("mse_loss", "f32[32] f32[32] 1", 96, 260),
        ]);
    }
}
