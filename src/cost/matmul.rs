//! Matmuls. A multiply-add is two FLOPs, so `[M, K] @ [K, N]` takes 2·M·N·K. Adding a bias or
//! another addend is not counted as FLOPs, but reading it is counted as traffic.

use super::Family::Matmul;
use super::rule::{Work, weight_and_bias};
use super::shapes::{LIST_SHAPES, broadcast, consistent, times};
use super::{Assumption, Cost, Count, Inputs, Needs, Rule, Unmodeled};
use crate::trace::{Dtype, Tensor};

pub(super) const RULES: &[Rule] = &[
    Rule::new(Matmul, "mm bmm matmul linalg_matmul mv dot vdot", |op| {
        multiply(op, None)
    }),
    Rule::new(Matmul, "addmm", |op| accumulated(op, false)).with_weights(bias_and_matrix),
    Rule::new(Matmul, "baddbmm addmv _addmm_activation", |op| {
        accumulated(op, false)
    }),
    Rule::new(Matmul, "addbmm", |op| accumulated(op, true)),
    Rule::new(
        Matmul,
        "linear mkldnn_linear mkldnn::_linear_pointwise",
        |op| linear(op, op.tensor("weight")?),
    )
    .with_weights(weight_and_bias),
    Rule::new(Matmul, "_weight_int8pack_mm", |op| {
        linear(op, op.tensor("mat2")?)
    }),
    Rule::new(Matmul, "_int_mm", |op| multiply(op, Some(Dtype::I32))),
    Rule::new(
        Matmul,
        "_scaled_mm _scaled_mm_v2 _C::cutlass_scaled_mm sgl_kernel::fp8_scaled_mm sgl_kernel::int8_scaled_mm \
         sgl_kernel::fp8_blockwise_scaled_mm",
        |op| Ok(multiply(op, None)?.reads(scale_and_bias_bytes(op)?)),
    ),
    Rule::new(
        Matmul,
        "_grouped_mm _scaled_grouped_mm _scaled_grouped_mm_v2",
        grouped,
    ),
    Rule::new(Matmul, "_foreach_mm", over_lists).needing(Needs::Neighbours),
    Rule::without_formula(
        "_native_multi_head_attention _transformer_encoder_layer_fwd",
        Work::Inside,
    )
    .with_weights(layer_weights),
];

/// The parameters of an `addmm` that is a linear layer on a 2-D input, as compiled code and GPT-2's
/// `Conv1D` call it. A 1-D addend is the sign of such a layer.
fn bias_and_matrix(op: &Inputs) -> Count {
    match op.operands() {
        Ok([bias, _, matrix]) if bias.dims.len() == 1 => bias.dense_bytes() + matrix.dense_bytes(),
        _ => Count::ZERO,
    }
}

/// The parameters of a fused attention or encoder layer: all but its activations and mask.
fn layer_weights(op: &Inputs) -> Count {
    op.input_bytes_but(&["src", "query", "key", "value", "mask"])
        .unwrap_or_default()
}

/// The sizes of `[batch..., m, k] @ [batch..., k, n]`.
struct MatmulShape {
    batch: Count,
    m: u64,
    k: u64,
    n: u64,
}

impl MatmulShape {
    /// Follows `torch.matmul`: a vector on the left is a row, and one on the right a column.
    fn of(a: &[u64], b: &[u64]) -> Result<Self, Unmodeled> {
        let (a_batch, m, k) = match a {
            [] => return Err(Unmodeled::InconsistentShapes),
            [k] => (&[][..], 1, *k),
            [batch @ .., m, k] => (batch, *m, *k),
        };
        let (b_batch, b_rows, n) = match b {
            [] => return Err(Unmodeled::InconsistentShapes),
            [k] => (&[][..], *k, 1),
            [batch @ .., k, n] => (batch, *k, *n),
        };
        consistent(k == b_rows)?;
        Ok(Self {
            batch: Count::of(&broadcast(a_batch, b_batch)?),
            m,
            k,
            n,
        })
    }

    fn outputs(&self) -> Count {
        self.batch * self.m * self.n
    }

    /// The FLOPs, and the traffic of reading both operands. The caller adds the result.
    fn cost(&self, a: &Tensor, b: &Tensor) -> Cost {
        // Each element of a packed FP4 tensor holds two values.
        let k = if a.dtype == Dtype::Fp4x2 {
            self.k.saturating_mul(2)
        } else {
            self.k
        };
        let dtype = a.dtype.max(b.dtype);
        let (per_multiply_add, formula) = if dtype.is_complex() {
            (8, "8·B·M·N·K, for complex numbers")
        } else {
            (2, "2·B·M·N·K")
        };
        let batch = match self.batch.get() {
            None | Some(1) => String::new(),
            Some(batch) => format!("{batch}×"),
        };
        let mut cost = Cost::new(formula, dtype)
            .all_matmul_flops(self.outputs() * k * per_multiply_add)
            .reads(a.stored_bytes() + b.stored_bytes());
        cost.depth = Some(k);
        if self.m > 1 && self.n > 1 {
            cost.leading_dims = [leading_dim(a), leading_dim(b), self.n];
        }
        cost.labelled(format!("matmul {batch}{}", times(&[self.m, self.n, k])))
    }
}

/// The step between a matrix's rows or, if it is transposed, its columns.
fn leading_dim(matrix: &Tensor) -> u64 {
    match matrix.strides[..] {
        [.., rows, columns] => rows.max(columns).unsigned_abs(),
        _ => matrix.dims.last().copied().unwrap_or(0),
    }
}

/// The cost of `a @ b`, with a result of `out_dtype`.
pub(super) fn matmul_of(a: &Tensor, b: &Tensor, out_dtype: Dtype) -> Result<Cost, Unmodeled> {
    let shape = MatmulShape::of(&a.dims, &b.dims)?;
    Ok(shape.cost(a, b).writes(out_dtype.bytes(shape.outputs())))
}

/// A matmul that turns each row of `x` into `n` values, computed in `dtype`. The caller adds the
/// traffic of the weights and the result.
pub(super) fn projection(x: &Tensor, n: u64, dtype: Dtype) -> Result<Cost, Unmodeled> {
    let k = x.length(-1)?;
    let m = (x.numel() / k).get().ok_or(Unmodeled::Overflow)?;
    let cost = Cost::new("2·M·N·K", dtype)
        .all_matmul_flops(x.numel() * n * 2)
        .reads(x.stored_bytes());
    Ok(Cost {
        depth: Some(k),
        ..cost
    }
    .labelled(format!("matmul {}", times(&[m, n, k]))))
}

/// The result's dtype, if the call sets it through `out_dtype` or an `out=` tensor.
fn asked_dtype(op: &Inputs) -> Option<Dtype> {
    op.dtype("out_dtype").or(op.out().map(|out| out.dtype))
}

/// A matmul of the first two tensors. Some operators always give a result of `fixed_dtype`.
fn multiply(op: &Inputs, fixed_dtype: Option<Dtype>) -> Result<Cost, Unmodeled> {
    let [a, b] = op.operands()?;
    matmul_of(a, b, fixed_dtype.or(asked_dtype(op)).unwrap_or(a.dtype))
}

/// `beta · addend + alpha · a @ b`; `addbmm` also sums over the batch.
fn accumulated(op: &Inputs, sums_batch: bool) -> Result<Cost, Unmodeled> {
    let [addend, a, b] = op.operands()?;
    let shape = MatmulShape::of(&a.dims, &b.dims)?;
    let outputs = if sums_batch {
        Count::from(shape.m) * shape.n
    } else {
        shape.outputs()
    };
    // A bias is too small for an unrecorded beta to matter.
    let is_bias = addend.dims.len() < 2 && op.is_unrecorded("beta");
    let ignores_addend = !is_bias && op.number("beta") == Some(0.0);
    let mut cost = shape.cost(a, b);
    if !ignores_addend {
        cost = cost.reads(addend.stored_bytes());
    }
    Ok(cost
        .writes(asked_dtype(op).unwrap_or(a.dtype).bytes(outputs))
        .in_place(op.is_in_place()))
}

/// `x @ weightᵀ + bias`, where no operator inside says what ran.
fn linear(op: &Inputs, weight: &Tensor) -> Result<Cost, Unmodeled> {
    let x = op.input()?;
    let [n, k] = weight.shape()?;
    consistent(x.length(-1)? == k)?;
    let shape = MatmulShape {
        batch: 1.into(),
        m: (x.numel() / k).get().ok_or(Unmodeled::Overflow)?,
        k,
        n,
    };
    let others = op.bytes_of(&["bias", "scales", "other"])?;
    Ok(shape
        .cost(x, weight)
        .reads(others)
        .writes(x.dtype.bytes(shape.outputs())))
}

/// The bytes that a scaled or grouped matmul reads besides its matrices: scales, offsets and bias.
fn scale_and_bias_bytes(op: &Inputs) -> Result<Count, Unmodeled> {
    let tensors = op.input_bytes_but(&["self", "mat2", "scale_result"])?;
    Ok(tensors
        + listed_scale_bytes(op, "scale_a", "recipe_a")
        + listed_scale_bytes(op, "scale_b", "recipe_b"))
}

/// The bytes of a list of scales. A list records no dtype, so each scale's recipe decides: scales
/// for a tensor, a row or a block of 128 are fp32, and scales for other blocks take one byte.
fn listed_scale_bytes(op: &Inputs, scales: &str, recipes: &str) -> Count {
    const PER_TENSOR_OR_ROW: [i64; 2] = [0, 1];
    const PER_BLOCK_OF_128: [i64; 2] = [4, 5];
    let recipes = op.ints(recipes).unwrap_or_default();
    let shapes = op.tensor_list(scales).unwrap_or_default();
    let mut bytes = Count::ZERO;
    for (index, dims) in shapes.iter().enumerate() {
        let is_fp32 = recipes.get(index).is_some_and(|recipe| {
            PER_TENSOR_OR_ROW.contains(recipe) || PER_BLOCK_OF_128.contains(recipe)
        });
        let element_bytes: u64 = if is_fp32 { 4 } else { 1 };
        bytes = bytes + Count::of(dims) * element_bytes;
    }
    bytes
}

/// A grouped matmul. Offsets cut each 2-D operand into groups. Their values are not recorded, so
/// all of the operand is counted.
fn grouped(op: &Inputs) -> Result<Cost, Unmodeled> {
    let [a, b] = op.operands()?;
    let groups = op.optional("offs")?.map_or(1.into(), Tensor::numel);
    let (shape, copies) = match (&a.dims[..], &b.dims[..]) {
        // The groups divide K, and each group writes a whole result.
        ([_, _], [_, _]) => (MatmulShape::of(&a.dims, &b.dims)?, groups),
        // Each row or column of the 2-D operand meets one matrix of the other operand.
        (a @ [_, _], [_, b @ ..]) | ([_, a @ ..], b @ [_, _]) => (MatmulShape::of(a, b)?, 1.into()),
        (a, b) => (MatmulShape::of(a, b)?, 1.into()),
    };
    let dtype = asked_dtype(op).unwrap_or(a.dtype.max(Dtype::Fp16));
    let cost = shape
        .cost(a, b)
        .reads(scale_and_bias_bytes(op)?)
        .writes(dtype.bytes(shape.outputs() * copies));
    Ok(cost.assuming_if(
        a.dims.len() == 2 || b.dims.len() == 2,
        Assumption::AllGroupsInUse,
    ))
}

/// Each matrix of one list times its partner in the other.
fn over_lists(op: &Inputs) -> Result<Cost, Unmodeled> {
    let (left, right) = match (op.tensor_list("self"), op.tensor_list("mat2")) {
        (Some(left), Some(right)) if !left.is_empty() => (left, right),
        _ => return Err(Unmodeled::NotRecorded(LIST_SHAPES)),
    };
    consistent(left.len() == right.len())?;
    let (dtype, is_assumed) = op.list_dtype(left);
    let mut flops = Count::ZERO;
    let mut inputs = Count::ZERO;
    let mut outputs = Count::ZERO;
    for (a, b) in left.iter().zip(right) {
        let shape = MatmulShape::of(a, b)?;
        flops = flops + shape.outputs() * shape.k * 2;
        inputs = inputs + Count::of(a) + Count::of(b);
        outputs = outputs + shape.outputs();
    }
    let cost = Cost::new("2·M·N·K for each pair", dtype).all_matmul_flops(flops);
    Ok(cost
        .reads(dtype.bytes(inputs))
        .writes(dtype.bytes(outputs))
        .assuming_if(is_assumed, Assumption::ListDtype))
}

#[cfg(test)]
mod tests {
    use crate::cost::Unmodeled;
    use crate::cost::testing::{check, cost};
    use crate::trace::Dtype;

    #[test]
    fn products_match_arithmetic() {
        check(&[
            ("mm", "f32[2,3] f32[3,4]", 48, (6 + 12 + 8) * 4),
            ("mm", "bf16[2,3] bf16[3,4] bf16[0]", 48, (6 + 12 + 8) * 2),
            (
                "matmul",
                "f32[5,1,2,3] f32[7,3,4]",
                35 * 48,
                (30 + 84 + 280) * 4,
            ),
            ("dot", "f32[9] f32[9]", 18, 19 * 4),
            ("mv", "f32[2,3] f32[3]", 12, 11 * 4),
            (
                "addbmm",
                "f32[2,4] f32[5,2,3] f32[5,3,4] 1 1",
                240,
                (8 + 30 + 60 + 8) * 4,
            ),
            (
                "linear",
                "bf16[5,2,3] bf16[4,3] bf16[4]",
                240,
                (30 + 12 + 4 + 40) * 2,
            ),
            ("_int_mm", "int8[2,3] int8[3,4]", 48, 18 + 8 * 4),
            (
                "_scaled_mm",
                "fp8[2,16] fp8[16,4] f32[] f32[] _ _ 15 1",
                256,
                96 + 8 + 8 * 2,
            ),
            (
                "_scaled_mm",
                "fp4[2,16] fp4[16,4] fp8[2] fp8[4] _ _ 15 0",
                512,
                96 + 6 + 8 * 2,
            ),
            // Up to PyTorch 2.4.
            (
                "_scaled_mm",
                "fp8[2,16] fp8[16,4] _ 15 f32[] f32[] _ 0",
                256,
                96 + 8 + 8 * 2,
            ),
            (
                "_scaled_mm_v2",
                "fp4[2,16] fp4[16,4] ([4],[]) [2,0] [1,0] ([8],[]) [2,0] [1,0] _ 15 [] 0",
                512,
                96 + 20 + 16,
            ),
            (
                "addmm",
                "f32[4] bf16[2,3] bf16[3,4] 6 1 1",
                48,
                16 + 36 + 8 * 4,
            ),
            (
                "_foreach_mm",
                "([2,3],[1,3]) ([3,4],[3,1])",
                48 + 6,
                (26 + 7) * 4,
            ),
            (
                "_grouped_mm",
                "bf16[10,3] bf16[2,3,4] int32[2] _ _",
                240,
                (30 + 24 + 40) * 2 + 8,
            ),
            (
                "_grouped_mm",
                "bf16[2,10] bf16[10,4] int32[3] _ _",
                160,
                (20 + 40 + 24) * 2 + 12,
            ),
        ]);
    }

    #[test]
    fn an_addend_is_read_at_its_stored_size() {
        check(&[
            ("addmm", "f32[4] f32[2,3] f32[3,4] 1 1", 48, (4 + 26) * 4),
            ("addmm", "f32[2,4] f32[2,3] f32[3,4] 1 1", 48, (8 + 26) * 4),
            (
                "addmm",
                "f32[2,4]/[0,1] f32[2,3] f32[3,4] 1 1",
                48,
                (4 + 26) * 4,
            ),
            ("addmm_", "f32[2,4] f32[2,3] f32[3,4] 0 1", 48, 26 * 4),
        ]);
    }

    #[test]
    fn mixed_operands_run_at_the_wider_precision() {
        assert_eq!(
            cost("_weight_int8pack_mm", "bf16[2,3] int8[4,3] bf16[4]", &[])
                .unwrap()
                .dtype,
            Dtype::Bf16
        );
    }

    #[test]
    fn the_depth_is_the_length_of_the_sums() {
        assert_eq!(
            cost("linear", "bf16[5,2,3] bf16[4,3] bf16[4]", &[])
                .unwrap()
                .depth,
            Some(3)
        );
    }

    #[test]
    fn mismatched_shapes_have_no_cost() {
        assert_eq!(
            cost("mm", "f32[2,3] f32[5,4]", &[]),
            Err(Unmodeled::InconsistentShapes)
        );
    }
}
