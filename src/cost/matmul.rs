//! Matrix products. A multiply-add is two FLOPs, and the addend's own additions are not counted.

use super::Family::Matmul;
use super::rule::{Work, weight_and_bias};
use super::shapes::{LIST_SHAPES, broadcast, consistent, times};
use super::{Assumption, Cost, Count, Inputs, Needs, Rule, Unmodeled};
use crate::trace::{Dtype, Tensor};

pub(super) const RULES: &[Rule] = &[
    Rule::new(Matmul, "mm bmm matmul linalg_matmul mv dot vdot", |op| {
        product(op, None)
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
    Rule::new(Matmul, "_int_mm", |op| product(op, Some(Dtype::I32))),
    Rule::new(
        Matmul,
        "_scaled_mm _scaled_mm_v2 _C::cutlass_scaled_mm sgl_kernel::fp8_scaled_mm sgl_kernel::int8_scaled_mm \
         sgl_kernel::fp8_blockwise_scaled_mm",
        |op| Ok(product(op, None)?.reads(beside_matrices(op)?)),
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

/// A linear layer on a 2-D input, as compiled code and GPT-2's `Conv1D` call it.
fn bias_and_matrix(op: &Inputs) -> Count {
    match op.operands() {
        Ok([bias, _, matrix]) if bias.dims.len() == 1 => bias.dense_bytes() + matrix.dense_bytes(),
        _ => Count::ZERO,
    }
}

fn layer_weights(op: &Inputs) -> Count {
    op.input_bytes_but(&["src", "query", "key", "value", "mask"])
        .unwrap_or_default()
}

/// `[batch..., m, k] @ [batch..., k, n]`
struct Product {
    batch: Count,
    m: u64,
    k: u64,
    n: u64,
}

impl Product {
    /// As `torch.matmul`: a vector on the left is a row, one on the right a column.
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

    fn cost(&self, a: &Tensor, b: &Tensor) -> Cost {
        let k = if a.dtype == Dtype::Fp4x2 {
            self.k.saturating_mul(2)
        } else {
            self.k
        };
        let dtype = a.dtype.max(b.dtype);
        let (per_product, formula) = if dtype.is_complex() {
            (8, "8·B·M·N·K, for complex numbers")
        } else {
            (2, "2·B·M·N·K")
        };
        let batch = self
            .batch
            .get()
            .filter(|&batch| batch != 1)
            .map(|batch| format!("{batch}×"))
            .unwrap_or_default();
        let mut cost = Cost::new(formula, dtype)
            .products(self.outputs() * k * per_product)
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

pub(super) fn product_of(a: &Tensor, b: &Tensor, out_dtype: Dtype) -> Result<Cost, Unmodeled> {
    let product = Product::of(&a.dims, &b.dims)?;
    Ok(product
        .cost(a, b)
        .writes(out_dtype.bytes(product.outputs())))
}

/// Each row of `x` becomes one of `n` values, in arithmetic of this type. The weights and the result are left to the
/// caller.
pub(super) fn projection(x: &Tensor, n: u64, dtype: Dtype) -> Result<Cost, Unmodeled> {
    let k = x.length(-1)?;
    let m = (x.numel() / k).get().ok_or(Unmodeled::Overflow)?;
    let cost = Cost::new("2·M·N·K", dtype)
        .products(x.numel() * n * 2)
        .reads(x.stored_bytes());
    Ok(Cost {
        depth: Some(k),
        ..cost
    }
    .labelled(format!("matmul {}", times(&[m, n, k]))))
}

fn asked_dtype(op: &Inputs) -> Option<Dtype> {
    op.dtype("out_dtype").or(op.out().map(|out| out.dtype))
}

fn product(op: &Inputs, fixed_dtype: Option<Dtype>) -> Result<Cost, Unmodeled> {
    let [a, b] = op.operands()?;
    product_of(a, b, fixed_dtype.or(asked_dtype(op)).unwrap_or(a.dtype))
}

/// `beta · addend + alpha · a @ b`; `addbmm` also sums over the batch.
fn accumulated(op: &Inputs, sums_batch: bool) -> Result<Cost, Unmodeled> {
    let [addend, a, b] = op.operands()?;
    let product = Product::of(&a.dims, &b.dims)?;
    let outputs = if sums_batch {
        Count::from(product.m) * product.n
    } else {
        product.outputs()
    };
    // A bias is too small for an unrecorded beta to matter.
    let is_bias = addend.dims.len() < 2 && op.is_unrecorded("beta");
    let ignores_addend = !is_bias && op.number("beta") == Some(0.0);
    let cost = product.cost(a, b).reads(if ignores_addend {
        Count::ZERO
    } else {
        addend.stored_bytes()
    });
    Ok(cost
        .writes(asked_dtype(op).unwrap_or(a.dtype).bytes(outputs))
        .in_place(op.is_in_place()))
}

/// `x @ weightᵀ + bias`, where no operator inside says what ran.
fn linear(op: &Inputs, weight: &Tensor) -> Result<Cost, Unmodeled> {
    let (x, [n, k]) = (op.input()?, weight.shape()?);
    consistent(x.length(-1)? == k)?;
    let product = Product {
        batch: 1.into(),
        m: (x.numel() / k).get().ok_or(Unmodeled::Overflow)?,
        k,
        n,
    };
    let others = op.bytes_of(&["bias", "scales", "other"])?;
    Ok(product
        .cost(x, weight)
        .reads(others)
        .writes(x.dtype.bytes(product.outputs())))
}

/// Scales, offsets and a bias. Scales in a list record no dtype: those for blocks take a byte, and single ones four.
fn beside_matrices(op: &Inputs) -> Result<Count, Unmodeled> {
    const PER_TENSOR_OR_ROW: [i64; 2] = [0, 1];
    const PER_BLOCK_OF_128: [i64; 2] = [4, 5];
    let listed = |scales: &str, recipes: &str| {
        let recipes = op.ints(recipes).unwrap_or_default();
        let bytes = |(index, dims): (usize, &Vec<u64>)| {
            let is_fp32 = recipes
                .get(index)
                .is_some_and(|it| PER_TENSOR_OR_ROW.contains(it) || PER_BLOCK_OF_128.contains(it));
            Count::of(dims) * if is_fp32 { 4 } else { 1 }
        };
        op.tensor_list(scales)
            .unwrap_or_default()
            .iter()
            .enumerate()
            .map(bytes)
            .sum::<Count>()
    };
    let tensors = op.input_bytes_but(&["self", "mat2", "scale_result"])?;
    Ok(tensors + listed("scale_a", "recipe_a") + listed("scale_b", "recipe_b"))
}

/// A 2-D operand is cut into groups by offsets; their values are not recorded.
fn grouped(op: &Inputs) -> Result<Cost, Unmodeled> {
    let [a, b] = op.operands()?;
    let groups = op.optional("offs")?.map_or(1.into(), Tensor::numel);
    let (product, copies) = match (&a.dims[..], &b.dims[..]) {
        ([_, _], [_, _]) => (Product::of(&a.dims, &b.dims)?, groups),
        (a @ [_, _], [_, b @ ..]) | ([_, a @ ..], b @ [_, _]) => (Product::of(a, b)?, 1.into()),
        (a, b) => (Product::of(a, b)?, 1.into()),
    };
    let dtype = asked_dtype(op).unwrap_or(a.dtype.max(Dtype::Fp16));
    let cost = product
        .cost(a, b)
        .reads(beside_matrices(op)?)
        .writes(dtype.bytes(product.outputs() * copies));
    Ok(cost.assuming_if(
        a.dims.len() == 2 || b.dims.len() == 2,
        Assumption::AllGroupsInUse,
    ))
}

/// Each matrix of one list times its partner in the other.
fn over_lists(op: &Inputs) -> Result<Cost, Unmodeled> {
    let lists = op
        .tensor_list("self")
        .zip(op.tensor_list("mat2"))
        .filter(|(left, _)| !left.is_empty());
    let (left, right) = lists.ok_or(Unmodeled::NotRecorded(LIST_SHAPES))?;
    consistent(left.len() == right.len())?;
    let (dtype, is_assumed) = op.list_dtype(left);
    let mut flops = Count::ZERO;
    let mut inputs = Count::ZERO;
    let mut outputs = Count::ZERO;
    for (a, b) in left.iter().zip(right) {
        let product = Product::of(a, b)?;
        flops = flops + product.outputs() * product.k * 2;
        inputs = inputs + Count::of(a) + Count::of(b);
        outputs = outputs + product.outputs();
    }
    let cost = Cost::new("2·M·N·K for each pair", dtype).products(flops);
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
