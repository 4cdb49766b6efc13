//! FBGEMM's batched embedding bags, and the operators that prepare and exchange their results.

use super::rule::Formula;
use super::{Assumption, Cost, Count, Family, Inputs, Nesting, Rule, Unmodeled};
use crate::trace::{Dtype, Tensor};

/// Newer versions of FBGEMM pass a call on through several operators; the outermost one counts.
const fn bags(names: &'static str, formula: Formula) -> Rule {
    Rule::new(Family::DataMovement, names, formula).nested(Nesting::Everything)
}

pub(super) const RULES: &[Rule] = &[
    bags(
        "fbgemm::split_embedding_codegen_lookup_function fbgemm::split_embedding_codegen_lookup_function_cpu \
         fbgemm::split_embedding_codegen_lookup_function_pt2",
        lookup,
    ),
    bags(
        "fbgemm::split_embedding_backward_codegen_pt2_wrapper",
        update,
    ),
    Rule::new(
        Family::DataMovement,
        "fbgemm::permute_pooled_embs fbgemm::permute_pooled_embs_auto_grad",
        permute,
    )
    .nested(Nesting::Whole),
    Rule::new(
        Family::Reduction,
        "fbgemm::asynchronous_complete_cumsum",
        offsets_from_lengths,
    ),
    Rule::new(
        Family::Reduction,
        "fbgemm::bounds_check_indices",
        check_bounds,
    ),
    Rule::new(Family::Elementwise, "fbgemm::FloatToHFP8Quantized", |op| {
        convert(op, op.input()?.numel())
    }),
    Rule::new(Family::Elementwise, "fbgemm::HFP8QuantizedToFloat", |op| {
        convert(op, op.input()?.numel() * 4)
    }),
    Rule::new(
        Family::Elementwise,
        "fbgemm::FloatToFP8RowwiseQuantized",
        quantise_rows,
    ),
    Rule::new(
        Family::Elementwise,
        "fbgemm::FP8RowwiseQuantizedToFloat",
        widen_rows,
    ),
];

/// All the tables of one call, which lie end to end.
struct Tables {
    count: Count,
    elements: Count,
    dtype: Dtype,
    is_dtype_assumed: bool,
}

impl Tables {
    fn of(op: &Inputs) -> Result<Self, Unmodeled> {
        let count = op.tensor("D_offsets")?.length(0)?.saturating_sub(1).into();
        if let Some(list) = op.tensor_list("weights") {
            // The largest tensor holds the tables, and the rest of the list is bookkeeping.
            let elements = list.iter().map(|dims| Count::of(dims)).max();
            let elements =
                elements.ok_or(Unmodeled::NotRecorded("the shapes in its tensor list"))?;
            return Ok(Self {
                count,
                elements,
                dtype: Dtype::Fp32,
                is_dtype_assumed: true,
            });
        }
        let weights = op.tensor("dev_weights|host_weights")?;
        let elements = weights.numel() + elements_of(op, "uvm_weights")?;
        Ok(Self {
            count,
            elements,
            dtype: weights.dtype,
            is_dtype_assumed: false,
        })
    }

    /// The sum of the tables' widths. If it is not recorded, it follows from the number of rows,
    /// which a row-wise optimizer reveals by keeping one number for each row.
    fn total_width(&self, op: &Inputs) -> Result<Count, Unmodeled> {
        if let Some(width) = op.size("total_D") {
            return Ok(width.into());
        }
        let rows = elements_of(op, "momentum1_dev")? + elements_of(op, "momentum1_uvm")?;
        if rows == Count::ZERO || rows >= self.elements {
            return Err(Unmodeled::NotRecorded("the widths of its tables"));
        }
        Ok(self.elements * self.count / rows)
    }

    /// The bytes of the gathered elements, but no more than the tables hold.
    fn touched_bytes(&self, gathered: Count) -> Count {
        self.dtype.bytes(gathered.min(self.elements))
    }

    fn cost(&self, op: &Inputs, formula: &'static str, gathered: Count) -> Result<Cost, Unmodeled> {
        Ok(Cost::new(formula, self.dtype)
            .flops(gathered)
            .reads(
                self.touched_bytes(gathered)
                    + op.bytes_of(&["indices", "offsets", "indice_weights"])?,
            )
            .assuming(Assumption::EvenTables)
            .assuming_if(self.is_dtype_assumed, Assumption::ListDtype))
    }
}

/// The elements of a tensor argument, or 0 if it is absent.
fn elements_of(op: &Inputs, name: &str) -> Result<Count, Unmodeled> {
    Ok(op.optional(name)?.map_or(Count::ZERO, Tensor::numel))
}

fn is_pooled(op: &Inputs) -> bool {
    const NO_POOLING: u64 = 2;
    op.size("pooling_mode") != Some(NO_POOLING)
}

/// The forward pass gathers one row for each index, and sums the rows of each bag if it pools.
fn lookup(op: &Inputs) -> Result<Cost, Unmodeled> {
    let tables = Tables::of(op)?;
    let total_width = tables.total_width(op)?;
    let gathered = op.tensor("indices")?.numel() * total_width / tables.count;
    let bags = Count::from(op.tensor("offsets")?.length(0)?.saturating_sub(1));
    let cost = tables.cost(
        op,
        "1 per element pooled; reads only the rows named",
        gathered,
    )?;
    Ok(if is_pooled(op) {
        cost.writes(Dtype::Fp32.bytes(bags * total_width / tables.count))
    } else {
        cost.flops(Count::ZERO).writes(Dtype::Fp32.bytes(gathered))
    })
}

/// The backward pass, which also runs the optimizer. The optimizer's state and arithmetic are left
/// out.
fn update(op: &Inputs) -> Result<Cost, Unmodeled> {
    let tables = Tables::of(op)?;
    let grad = op.tensor("grad_output")?;
    let gathered = op.tensor("indices")?.numel() * grad.length(-1)? / tables.count;
    let cost = tables.cost(
        op,
        "1 per element gathered; reads and writes only the rows named",
        gathered,
    )?;
    Ok(cost
        .reads(grad.stored_bytes())
        .writes(tables.touched_bytes(gathered))
        .in_place(true))
}

fn permute(op: &Inputs) -> Result<Cost, Unmodeled> {
    let x = op.input()?;
    let cost = Cost::new("0 FLOPs; each element is read and written once", x.dtype);
    Ok(cost.reads(x.stored_bytes()).writes(x.dense_bytes()))
}

/// A cumulative sum that writes one more element in each row than it reads.
fn offsets_from_lengths(op: &Inputs) -> Result<Cost, Unmodeled> {
    let x = op.input()?;
    convert(
        op,
        x.dense_bytes() + x.dtype.bytes(x.numel() / x.length(-1)?),
    )
}

fn check_bounds(op: &Inputs) -> Result<Cost, Unmodeled> {
    Ok(Cost::per_element("1 per index", op.tensor("indices")?, 1)
        .reads(op.bytes_of(&["indices", "offsets"])?))
}

/// One pass over the input, which writes this many bytes.
fn convert(op: &Inputs, written: Count) -> Result<Cost, Unmodeled> {
    let x = op.input()?;
    Ok(Cost::per_element("1 per input element", x, 1)
        .reads(x.stored_bytes())
        .writes(written))
}

/// Two floats follow the bytes of each quantised row.
const ROW_TAIL_BYTES: u64 = 8;

fn quantise_rows(op: &Inputs) -> Result<Cost, Unmodeled> {
    let x = op.input()?;
    convert(op, x.numel() + x.numel() / x.length(-1)? * ROW_TAIL_BYTES)
}

fn widen_rows(op: &Inputs) -> Result<Cost, Unmodeled> {
    const FP32: u64 = 0;
    let x = op.input()?;
    let width = x.length(-1)?;
    let element_bytes = if op.size("output_dtype").unwrap_or(FP32) == FP32 {
        4
    } else {
        2
    };
    convert(
        op,
        x.numel() / width * width.saturating_sub(ROW_TAIL_BYTES) * element_bytes,
    )
}

#[cfg(test)]
mod tests {
    use crate::cost::testing::{check, cost};

    const ROWWISE: &str = "fbgemm::split_embedding_codegen_lookup_rowwise_adagrad_function";

    /// Two tables with 1,000 rows of 8 between them, 20 indices and 6 bags.
    fn lookup(total_width: &str, pooling: &str, state: &str) -> String {
        let tables = "f32[0] fp16[8000] fp16[0] fp16[0,0] int32[2] int64[2] int32[3]";
        let bags = format!("{total_width} ? int64[3] ? int64[20] int64[7] {pooling} _ _ int32[0]");
        format!("{tables} {bags} ? ? ? {state} f32[0] int32[2] int64[2] ? ? ? ? ?")
    }

    #[test]
    fn a_lookup_reads_the_rows_named() {
        let read = 160 * 2 + 27 * 8;
        check(&[
            (ROWWISE, &lookup("16", "0", "f32[1000]"), 160, read + 48 * 4),
            (ROWWISE, &lookup("16", "2", "f32[1000]"), 0, read + 160 * 4),
            (ROWWISE, &lookup("?", "?", "f32[1000]"), 160, read + 48 * 4),
            (
                "fbgemm::split_embedding_backward_codegen_sgd_unweighted_pt2_wrapper",
                "f32[3,16] ([8000],[0],[2]) int32[3] 8 0 int64[3] 10 int64[20] int64[7] 0 _",
                160,
                (48 + 2 * 160) * 4 + 27 * 8,
            ),
        ]);
        assert!(cost(ROWWISE, &lookup("?", "?", "f32[8000]"), &[]).is_err());
    }

    #[test]
    fn a_quantised_row_carries_its_scale() {
        check(&[
            (
                "fbgemm::FloatToFP8RowwiseQuantized",
                "f32[2,16] 1",
                32,
                128 + 48,
            ),
            (
                "fbgemm::FP8RowwiseQuantizedToFloat",
                "uint8[2,24] 1",
                48,
                48 + 128,
            ),
            (
                "fbgemm::asynchronous_complete_cumsum",
                "int32[8]",
                8,
                17 * 4,
            ),
        ]);
    }
}
