//! Gathers and scatters. They touch the rows that the indices name, never the whole table.

use super::Family::DataMovement;
use super::rule::{Formula, Work, weight_and_bias};
use super::{Assumption, Cost, Count, Inputs, Needs, Nesting, Rule, Unmodeled};
use crate::names::Tag;
use crate::trace::{Arg, Tensor};

/// It stands for the copy that its form that is not in place begins with.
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

fn gathered(table: &Tensor, outputs: Count, index_bytes: Count) -> Cost {
    let bytes = table.dtype.bytes(outputs);
    Cost::new("0 FLOPs; reads only the elements gathered", table.dtype)
        .reads(bytes.min(table.stored_bytes()) + index_bytes)
        .writes(bytes)
}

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

/// The indices are not recorded, but PyTorch views the table in the result's shape just before
/// it reshapes each index. Gives the elements addressed, and the bytes of the indices.
fn addressed(op: &Inputs) -> Result<(Count, Count), Unmodeled> {
    let table = op.input()?;
    let children = |tag: Tag| {
        op.context
            .related
            .iter()
            .filter(move |child| tag.fits(child.name))
    };
    let views = children(Tag::StridedView).filter_map(|view| view.arguments());
    let mut sizes = views.filter_map(|view| match (view.tensor("self")?, view.find("size")?) {
        (viewed, (_, Arg::IntList(sizes))) if viewed.numel() == table.numel() => Some(sizes),
        _ => None,
    });
    let sizes = sizes
        .next_back()
        .ok_or(Unmodeled::NotRecorded("the shapes of its indices"))?;
    let indices = children(Tag::Reshape).filter_map(|child| child.first_tensor());
    Ok((
        sizes.iter().map(|&size| Count::from(size as u64)).product(),
        indices.map(Tensor::stored_bytes).sum(),
    ))
}

fn index(op: &Inputs) -> Result<Cost, Unmodeled> {
    let (outputs, index_bytes) = addressed(op)?;
    Ok(gathered(op.input()?, outputs, index_bytes).assuming(Assumption::IndicesFromViews))
}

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
    let (elements, index_bytes) = addressed(op).or_else(|unknown| {
        if values.dims.is_empty() {
            Err(unknown)
        } else {
            Ok((values.numel(), Count::ZERO))
        }
    })?;
    Ok(scattered(
        op.input()?,
        elements,
        op.flag("accumulate") == Some(true),
        values.stored_bytes() + index_bytes,
    )
    .assuming(Assumption::IndicesFromViews))
}

/// The form that is not in place reads and writes the whole table.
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

/// The table of zeros that it adds into comes from an operator of its own.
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
    let bags = op.tensor("offsets")?;
    let width = table.length(-1)?;
    let bags = Count::from(
        bags.length(0)?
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
