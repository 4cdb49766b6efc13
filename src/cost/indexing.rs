//! Gathers and scatters. They touch the rows that the indices name, never the whole table.

use super::Family::DataMovement;
use super::rule::{Formula, Work, weight_and_bias};
use super::{Assumption, Cost, Count, Event, Inputs, Needs, Nesting, Rule, Unmodeled};
use crate::names::Tag;
use crate::trace::{Arg, Tensor};

/// An out-of-place scatter begins by copying the table, and stands for that copy too.
const fn scatter_rule(names: &'static str, formula: Formula) -> Rule {
    Rule::new(DataMovement, names, formula).nested(Nesting::Whole)
}

pub(super) const RULES: &[Rule] = &[
    Rule::new(DataMovement, "index_select", index_select),
    Rule::new(DataMovement, "embedding", |op| {
        rows(op.tensor("weight")?, 0, op.tensor("indices")?)
    })
    .with_weights(weight_and_bias),
    Rule::new(DataMovement, "gather take", gather),
    Rule::new(DataMovement, "index _unsafe_index", index).needing(Needs::Children),
    Rule::new(DataMovement, "_index_put_impl", index_put).needing(Needs::Children),
    scatter_rule("scatter", |op| {
        scatter(op, op.tensor("index")?.numel(), op.has("reduce"))
    }),
    scatter_rule("scatter_add scatter_reduce", |op| {
        scatter(op, op.tensor("index")?.numel(), true)
    }),
    scatter_rule("index_copy", |op| {
        scatter(op, op.tensor("source")?.numel(), false)
    }),
    scatter_rule("index_add index_reduce", |op| {
        scatter(op, op.tensor("source")?.numel(), true)
    }),
    scatter_rule("index_fill", index_fill),
    Rule::new(DataMovement, "embedding_dense_backward", embedding_backward),
    Rule::new(
        DataMovement,
        "_embedding_bag _embedding_bag_forward_only",
        embedding_bag,
    ),
    Rule::without_formula("embedding_bag", Work::Inside).with_weights(weight_and_bias),
];

/// The cost of copying `outputs` elements out of a table.
fn gathered(table: &Tensor, outputs: Count, index_bytes: Count) -> Cost {
    let bytes = table.dtype.bytes(outputs);
    Cost::new("0 FLOPs; reads only the elements gathered", table.dtype)
        .reads(bytes.min(table.stored_bytes()) + index_bytes)
        .writes(bytes)
}

/// The cost of gathering one slice along `dim` for each index.
fn rows(table: &Tensor, dim: i64, indices: &Tensor) -> Result<Cost, Unmodeled> {
    Ok(gathered(
        table,
        table.numel() / table.length(dim)? * indices.numel(),
        indices.stored_bytes(),
    ))
}

fn index_select(op: &Inputs) -> Result<Cost, Unmodeled> {
    let dim = op.int("dim");
    Ok(rows(op.input()?, dim.unwrap_or(0), op.tensor("index")?)?
        .assuming_if(dim.is_none(), Assumption::FirstDim))
}

fn gather(op: &Inputs) -> Result<Cost, Unmodeled> {
    let indices = op.tensor("index")?;
    Ok(gathered(
        op.input()?,
        indices.numel(),
        indices.stored_bytes(),
    ))
}

/// The number of elements that `table[indices]` addresses, and the bytes of the indices.
///
/// The indices are not recorded. But PyTorch views the table in the result's shape, just before it
/// reshapes each index, and both steps are recorded as operators inside this one.
fn addressed(op: &Inputs) -> Result<(Count, Count), Unmodeled> {
    let table = op.input()?;
    let children = op.context.related;
    let elements = children
        .iter()
        .rev()
        .find_map(|child| elements_in_view(child, table))
        .ok_or(Unmodeled::NotRecorded("the shapes of its indices"))?;
    let index_bytes = children
        .iter()
        .filter(|child| Tag::Reshape.fits(child.name))
        .filter_map(|child| child.first_tensor())
        .map(Tensor::stored_bytes)
        .sum();
    Ok((elements, index_bytes))
}

/// If this event is a strided view of a tensor as large as `table`, the elements in the view.
fn elements_in_view(event: &Event, table: &Tensor) -> Option<Count> {
    if !Tag::StridedView.fits(event.name) {
        return None;
    }
    let arguments = event.arguments()?;
    if arguments.tensor("self")?.numel() != table.numel() {
        return None;
    }
    let (_, Arg::IntList(sizes)) = arguments.find("size")? else {
        return None;
    };
    Some(sizes.iter().map(|&size| Count::from(size as u64)).product())
}

fn index(op: &Inputs) -> Result<Cost, Unmodeled> {
    let (outputs, index_bytes) = addressed(op)?;
    Ok(gathered(op.input()?, outputs, index_bytes).assuming(Assumption::IndicesFromViews))
}

/// The cost of writing, or adding, this many elements into a table in place.
fn scattered(table: &Tensor, elements: Count, accumulates: bool, input_bytes: Count) -> Cost {
    let touched = table.dtype.bytes(elements).min(table.dense_bytes());
    Cost::new(
        "1 per element where it accumulates, else 0; touches only the elements addressed",
        table.dtype,
    )
    .flops(elements * u64::from(accumulates))
    .reads(input_bytes + touched * u64::from(accumulates))
    .writes(touched)
    .in_place(true)
}

fn index_put(op: &Inputs) -> Result<Cost, Unmodeled> {
    let values = op.tensor("values")?;
    let (elements, index_bytes) = match addressed(op) {
        Ok(found) => found,
        Err(reason) if values.dims.is_empty() => return Err(reason),
        // Without the views, the values show how many elements are written.
        Err(_) => (values.numel(), Count::ZERO),
    };
    Ok(scattered(
        op.input()?,
        elements,
        op.flag("accumulate") == Some(true),
        values.stored_bytes() + index_bytes,
    )
    .assuming(Assumption::IndicesFromViews))
}

/// An in-place scatter touches only its `elements`. Any other reads and writes the whole table.
fn scatter(op: &Inputs, elements: Count, accumulates: bool) -> Result<Cost, Unmodeled> {
    let table = op.input()?;
    let sources = op
        .bytes_of(&["src|source|value"])?
        .min(table.dtype.bytes(elements));
    let input_bytes = op.bytes_of(&["index"])? + sources;
    if op.is_in_place() {
        return Ok(scattered(table, elements, accumulates, input_bytes));
    }
    let cost = Cost::new(
        "1 per element where it accumulates, else 0; copies the whole table",
        table.dtype,
    );
    let cost = cost.flops(elements * u64::from(accumulates));
    Ok(cost
        .reads(table.stored_bytes() + input_bytes)
        .writes(table.dense_bytes()))
}

fn index_fill(op: &Inputs) -> Result<Cost, Unmodeled> {
    let table = op.input()?;
    let dim = op.int("dim").ok_or(Unmodeled::NotRecorded("its dim"))?;
    scatter(
        op,
        table.numel() / table.length(dim)? * op.tensor("index")?.numel(),
        false,
    )
}

/// The gradient is added into a table of zeros. Clearing that table is a separate operator.
fn embedding_backward(op: &Inputs) -> Result<Cost, Unmodeled> {
    let grad = op.input()?;
    let table = op.size("num_weights").map_or(grad.numel(), |rows| {
        Count::from(rows) * grad.dims.last().copied().unwrap_or(1)
    });
    let cost = Cost::new(
        "1 per gradient element; writes only the rows addressed",
        grad.dtype,
    )
    .flops(grad.numel());
    Ok(cost
        .reads(op.input_bytes()?)
        .writes(grad.dtype.bytes(table.min(grad.numel()))))
}

fn embedding_bag(op: &Inputs) -> Result<Cost, Unmodeled> {
    let table = op.tensor("weight")?;
    let indices = op.tensor("indices")?;
    let offsets = op.tensor("offsets")?;
    let width = table.length(-1)?;
    let bags = Count::from(
        offsets
            .length(0)?
            .saturating_sub(u64::from(op.flag("include_last_offset") == Some(true))),
    );
    let cost = Cost::new("1 per element gathered", table.dtype).flops(indices.numel() * width);
    let gathered = table
        .dtype
        .bytes(indices.numel() * width)
        .min(table.stored_bytes());
    Ok(cost
        .reads(gathered + op.input_bytes_but(&["weight"])?)
        .writes(table.dtype.bytes(bags * width)))
}

#[cfg(test)]
mod tests {
    use crate::cost::testing::{check, cost};

    #[test]
    fn only_the_rows_named_are_charged() {
        check(&[
            ("index_select", "bf16[30000,8] 0 int64[4]", 0, 64 + 32 + 64),
            ("embedding", "f32[2,8] int64[10] -1 0 0", 0, 64 + 80 + 320),
            (
                "gather",
                "bf16[30000,8] 0 int64[4,8]/[1,0] 0",
                0,
                64 + 32 + 64,
            ),
            (
                "scatter_add_",
                "f32[1000] 0 int64[4] f32[4]",
                4,
                32 + 16 * 3,
            ),
            (
                "scatter_add",
                "f32[1000] 0 int64[4] f32[4]",
                4,
                32 + 16 + 8000,
            ),
            (
                "_embedding_bag",
                "f32[1000,8] int64[5] int64[3] 0 0 0 _ 1 -1",
                40,
                160 + 64 + 2 * 32,
            ),
            (
                "embedding_dense_backward",
                "f32[4,8] int64[4] 30000 -1 0",
                32,
                128 + 32 + 128,
            ),
        ]);
    }

    #[test]
    fn index_takes_its_result_from_its_views() {
        let children = [
            ("aten::as_strided", "f32[100,8] [3,8] [0,1] _"),
            ("aten::reshape", "int64[3] [3,1]"),
        ];
        assert_eq!(
            cost("index", "f32[100,8] _", &children)
                .unwrap()
                .byte_count(),
            96 + 24 + 96
        );
        assert!(cost("index", "f32[100,8] _", &[]).is_err());
    }
}
