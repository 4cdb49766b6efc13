//! Distances, searches in sorted tables, histograms and sampling.

use super::Family::Reduction;
use super::shapes::{INDEX_BYTES, broadcast, consistent};
use super::{Assumption, Cost, Count, Inputs, Nesting, Rule, Unmodeled};
use crate::trace::Tensor;

pub(super) const RULES: &[Rule] = &[
    // With many rows, PyTorch finds Euclidean distances through a matmul, which counts instead.
    Rule::new(Reduction, "_cdist_forward", distances),
    Rule::new(Reduction, "_cdist_backward", distances_backward).nested(Nesting::Everything),
    Rule::new(Reduction, "_pdist_forward", distances_within),
    Rule::new(Reduction, "bucketize searchsorted", binary_search),
    Rule::new(Reduction, "histc", histogram).nested(Nesting::Everything),
    Rule::new(Reduction, "bincount", |op| {
        Ok(one_pass(op)?.assuming(Assumption::ResultLeftOut))
    })
    .nested(Nesting::Everything),
    Rule::new(Reduction, "multinomial", sample).nested(Nesting::Everything),
];

const DISTANCE: &str = "3 for each coordinate of each pair";

/// The number of pairs of one row from each tensor, and the length of a row.
fn pairs(first: &Tensor, second: &Tensor) -> Result<(Count, u64), Unmodeled> {
    let [first_batch @ .., first_rows, width] = &first.dims[..] else {
        return Err(Unmodeled::InconsistentShapes);
    };
    let [second_batch @ .., second_rows, second_width] = &second.dims[..] else {
        return Err(Unmodeled::InconsistentShapes);
    };
    consistent(width == second_width)?;
    Ok((
        Count::of(&broadcast(first_batch, second_batch)?) * *first_rows * *second_rows,
        *width,
    ))
}

fn distances(op: &Inputs) -> Result<Cost, Unmodeled> {
    let x = op.tensor("x1")?;
    let (pairs, width) = pairs(x, op.tensor("x2")?)?;
    Ok(Cost::new(DISTANCE, x.dtype)
        .flops(pairs * width * 3)
        .reads(op.input_bytes()?)
        .writes(x.dtype.bytes(pairs)))
}

/// The call gives the gradient of the first tensor only, for each entry of the batch.
fn distances_backward(op: &Inputs) -> Result<Cost, Unmodeled> {
    let x = op.tensor("x1")?;
    let other = op.tensor("x2")?;
    let (pairs, width) = pairs(x, other)?;
    let cost = Cost::new("4 for each coordinate of each pair", x.dtype).flops(pairs * width * 4);
    Ok(cost
        .reads(op.input_bytes()?)
        .writes(x.dtype.bytes(pairs / other.length(-2)? * width)))
}

/// The distances between the rows of one matrix, with each pair counted once.
fn distances_within(op: &Inputs) -> Result<Cost, Unmodeled> {
    let x = op.input()?;
    let [rows, width] = x.shape()?;
    let pairs = Count::from(rows) * rows.saturating_sub(1) / 2;
    Ok(Cost::new(DISTANCE, x.dtype)
        .flops(pairs * width * 3)
        .reads(x.stored_bytes())
        .writes(x.dtype.bytes(pairs)))
}

fn binary_search(op: &Inputs) -> Result<Cost, Unmodeled> {
    let table = op.tensor("boundaries|sorted_sequence")?;
    let values = op.optional("self")?;
    let searches = values.map_or(1.into(), Tensor::numel);
    // A search takes as many steps as the table's length has binary digits.
    let steps = searches * u64::from(u64::BITS - table.length(-1)?.leading_zeros());
    let index_bytes = if op.flag("out_int32") == Some(true) {
        4
    } else {
        INDEX_BYTES
    };
    Ok(Cost::new(
        "1 for each step of each binary search; reads only the entries probed",
        table.dtype,
    )
    .flops(steps)
    .reads(
        op.bytes_of(&["self"])?
            + probed_bytes(table, steps)
            + op.optional("sorter")?
                .map_or(Count::ZERO, |sorter| probed_bytes(sorter, steps)),
    )
    .writes(searches * index_bytes))
}

/// The bytes of one element for each step, but no more than the table holds.
fn probed_bytes(table: &Tensor, steps: Count) -> Count {
    table.dtype.bytes(steps).min(table.stored_bytes())
}

fn one_pass(op: &Inputs) -> Result<Cost, Unmodeled> {
    Ok(Cost::per_element("1 per input element", op.input()?, 1).reads(op.input_bytes()?))
}

fn histogram(op: &Inputs) -> Result<Cost, Unmodeled> {
    const DEFAULT_BINS: u64 = 100;
    Ok(one_pass(op)?.writes(
        op.input()?
            .dtype
            .bytes(op.size("bins").unwrap_or(DEFAULT_BINS).into()),
    ))
}

fn sample(op: &Inputs) -> Result<Cost, Unmodeled> {
    let weights = op.input()?;
    let draws = op.size("num_samples");
    let written = weights.numel() / weights.length(-1)? * draws.unwrap_or(0) * INDEX_BYTES;
    Ok(one_pass(op)?
        .writes(written)
        .assuming_if(draws.is_none(), Assumption::ResultLeftOut))
}

#[cfg(test)]
mod tests {
    use crate::cost::testing::check;

    #[test]
    fn costs_match_arithmetic() {
        check(&[
            (
                "_cdist_forward",
                "f32[2,3,4] f32[5,4] 1.0 _",
                30 * 4 * 3,
                (24 + 20 + 30) * 4,
            ),
            (
                "_cdist_backward",
                "f32[3,5] f32[3,4] f32[5,4] 1.0 f32[3,5]",
                15 * 4 * 4,
                (30 + 32 + 12) * 4,
            ),
            ("_pdist_forward", "f32[5,4] 2.0", 10 * 4 * 3, 30 * 4),
            ("bucketize", "f32[10] f32[7] 0 0", 30, 40 + 28 + 80),
            ("searchsorted", "f32[1000] f32[2] 1 0 _ _", 20, 8 + 80 + 8),
            ("histc", "f32[32] 4 0 0", 32, 36 * 4),
            ("multinomial", "f32[2,100] 3 0 _", 200, 800 + 6 * 8),
        ]);
    }
}
