//! Matrix products. A multiply-add is two FLOPs, and the addend's own additions are not counted.

use super::inputs::{broadcast, consistent, times};
use super::{Cost, Count, Family::Matmul, Inputs, Rule, Unmodeled};
use crate::trace::{Dtype, Tensor};

pub(super) const RULES: &[Rule] = &[
    Rule::new(Matmul, "mm bmm matmul linalg_matmul mv dot vdot", |op| product(op, 0, None)),
    Rule::new(Matmul, "addmm baddbmm addmv _addmm_activation", |op| accumulated(op, false)),
    Rule::new(Matmul, "addbmm", |op| accumulated(op, true)),
    Rule::new(Matmul, "linear mkldnn_linear mkldnn::_linear_pointwise", linear),
    Rule::new(Matmul, "_int_mm", |op| product(op, 0, Some(Dtype::I32))),
    Rule::new(Matmul, "_scaled_mm", |op| scaled(op, 6, 2..5)),
    Rule::new(Matmul, "_scaled_mm_v2", |op| scaled(op, 9, 8..9)),
    Rule::new(Matmul, "_grouped_mm", |op| grouped(op, 2, 4)),
    Rule::new(Matmul, "_scaled_grouped_mm", |op| grouped(op, 4, 7)),
    Rule::new(Matmul, "_scaled_grouped_mm_v2", |op| grouped(op, 8, 10)),
    Rule::new(Matmul, "_weight_int8pack_mm", linear),
];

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
        Ok(Self { batch: Count::of(&broadcast(a_batch, b_batch)?), m, k, n })
    }

    fn outputs(&self) -> Count {
        self.batch * self.m * self.n
    }

    fn cost(&self, a: &Tensor, b: &Tensor) -> Cost {
        let k = if a.dtype == Dtype::Fp4x2 { self.k.saturating_mul(2) } else { self.k };
        let dtype = a.dtype.max(b.dtype);
        let (per_product, formula) =
            if dtype.is_complex() { (8, "8·B·M·N·K, for complex numbers") } else { (2, "2·B·M·N·K") };
        let batch = self.batch.get().filter(|&batch| batch != 1).map(|batch| format!("{batch}×")).unwrap_or_default();
        let mut cost = Cost::new(formula, dtype)
            .products(self.outputs() * k * per_product)
            .reads(a.stored_bytes() + b.stored_bytes());
        if self.m > 1 && self.n > 1 {
            cost.leading_dims = vec![leading_dim(a), leading_dim(b), self.n];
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

pub(super) fn product(op: &Inputs, first: usize, out_dtype: Option<Dtype>) -> Result<Cost, Unmodeled> {
    let (a, b) = (op.tensor(first)?, op.tensor(first + 1)?);
    let product = Product::of(&a.dims, &b.dims)?;
    let out = op.out(first + 2);
    let dtype = out_dtype.or(op.dtype_argument(first + 2)).or(out.map(|out| out.dtype)).unwrap_or(a.dtype);
    Ok(product.cost(a, b).writes(dtype.bytes(product.outputs())))
}

/// `beta · addend + alpha · a @ b`; `addbmm` also sums over the batch.
fn accumulated(op: &Inputs, sums_batch: bool) -> Result<Cost, Unmodeled> {
    let (addend, a, b) = (op.tensor(0)?, op.tensor(1)?, op.tensor(2)?);
    let product = Product::of(&a.dims, &b.dims)?;
    let outputs = if sums_batch { Count::from(product.m) * product.n } else { product.outputs() };
    let ignores_addend = op.signature.number(3) == Some(0.0);
    let cost = product.cost(a, b).reads(if ignores_addend { Count::ZERO } else { addend.stored_bytes() });
    Ok(cost.writes(op.out(3).unwrap_or(a).dtype.bytes(outputs)).in_place(op.is_in_place()))
}

/// `x @ weightᵀ + bias`, where no operator inside says what ran.
fn linear(op: &Inputs) -> Result<Cost, Unmodeled> {
    let (x, weight) = (op.tensor(0)?, op.tensor(1)?);
    let [n, k] = weight.shape()?;
    consistent(x.length(-1)? == k)?;
    let product = Product { batch: 1.into(), m: (x.numel() / k).get().ok_or(Unmodeled::Overflow)?, k, n };
    Ok(product.cost(x, weight).reads(op.bytes_of([2])?).writes(x.dtype.bytes(product.outputs())))
}

fn scaled(op: &Inputs, out_dtype: usize, scales_and_bias: std::ops::Range<usize>) -> Result<Cost, Unmodeled> {
    let cost = product(
        op,
        0,
        op.dtype_argument(out_dtype).or(op.out(out_dtype).map(|out| out.dtype)).or(Some(op.tensor(0)?.dtype)),
    )?;
    Ok(cost.reads(op.bytes_of(scales_and_bias)?))
}

/// A 2-D operand is cut into groups by offsets; their values are not recorded.
fn grouped(op: &Inputs, offsets: usize, out_dtype: usize) -> Result<Cost, Unmodeled> {
    let (a, b) = (op.tensor(0)?, op.tensor(1)?);
    let groups = op.optional(offsets)?.map_or(1.into(), Tensor::numel);
    let (product, copies) = match (&a.dims[..], &b.dims[..]) {
        ([_, _], [_, _]) => (Product::of(&a.dims, &b.dims)?, groups),
        (a @ [_, _], [_, b @ ..]) | ([_, a @ ..], b @ [_, _]) => (Product::of(a, b)?, 1.into()),
        (a, b) => (Product::of(a, b)?, 1.into()),
    };
    let dtype = op.dtype_argument(out_dtype).unwrap_or(a.dtype.max(Dtype::Fp16));
    let cost = product.cost(a, b).reads(op.bytes_of(2..out_dtype)?).writes(dtype.bytes(product.outputs() * copies));
    Ok(cost.assuming_if(
        a.dims.len() == 2 || b.dims.len() == 2,
        "the offsets are not recorded; every row and group is taken to be in use",
    ))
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
            ("matmul", "f32[5,1,2,3] f32[7,3,4]", 35 * 48, (30 + 84 + 280) * 4),
            ("dot", "f32[9] f32[9]", 18, 19 * 4),
            ("mv", "f32[2,3] f32[3]", 12, 11 * 4),
            ("addbmm", "f32[2,4] f32[5,2,3] f32[5,3,4] 1 1", 240, (8 + 30 + 60 + 8) * 4),
            ("linear", "bf16[5,2,3] bf16[4,3] bf16[4]", 240, (30 + 12 + 4 + 40) * 2),
            ("_int_mm", "int8[2,3] int8[3,4]", 48, 18 + 8 * 4),
            ("_scaled_mm", "fp8[2,16] fp8[16,4] f32[] f32[] _ _ 15 1", 256, 96 + 8 + 8 * 2),
            ("_scaled_mm", "fp4[2,16] fp4[16,4] fp8[2] fp8[4] _ _ 15 0", 512, 96 + 6 + 8 * 2),
            ("_grouped_mm", "bf16[10,3] bf16[2,3,4] int32[2] _ _", 240, (30 + 24 + 40) * 2 + 8),
            ("_grouped_mm", "bf16[2,10] bf16[10,4] int32[3] _ _", 160, (20 + 40 + 24) * 2 + 12),
        ]);
    }

    #[test]
    fn an_addend_is_read_at_its_stored_size() {
        check(&[
            ("addmm", "f32[4] f32[2,3] f32[3,4] 1 1", 48, (4 + 26) * 4),
            ("addmm", "f32[2,4] f32[2,3] f32[3,4] 1 1", 48, (8 + 26) * 4),
            ("addmm", "f32[2,4]/[0,1] f32[2,3] f32[3,4] 1 1", 48, (4 + 26) * 4),
            ("addmm_", "f32[2,4] f32[2,3] f32[3,4] 0 1", 48, 26 * 4),
        ]);
    }

    #[test]
    fn mixed_operands_run_at_the_wider_precision() {
        assert_eq!(cost("_weight_int8pack_mm", "bf16[2,3] int8[4,3] bf16[4]", &[]).unwrap().dtype, Dtype::Bf16);
    }

    #[test]
    fn mismatched_shapes_have_no_cost() {
        assert_eq!(cost("mm", "f32[2,3] f32[5,4]", &[]), Err(Unmodeled::InconsistentShapes));
    }
}
