//! Factorisations and solvers, by the leading terms of their textbook counts. Their FLOPs do not
//! count as matmul FLOPs. Throughout, n is a matrix's shorter side and m its longer side.

use super::Family::Other;
use super::rule::Formula;
use super::shapes::{broadcast, consistent};
use super::{Assumption, Cost, Count, Inputs, Nesting, Rule, Unmodeled};
use crate::trace::Tensor;

/// Pivots are int32.
const PIVOT_BYTES: u64 = 4;

/// A solver stands for the copies, checks and smaller factorisations inside it.
const fn solver(names: &'static str, formula: Formula) -> Rule {
    Rule::new(Other, names, formula).nested(Nesting::Everything)
}

pub(super) const RULES: &[Rule] = &[
    solver("linalg_cholesky_ex cholesky", |op| square(op, "n³/3", 1)),
    solver("cholesky_inverse", |op| square(op, "2·n³/3", 2)),
    solver("linalg_inv_ex", |op| square(op, "2·n³", 6)),
    solver("linalg_ldl_factor_ex", |op| {
        Ok(square(op, "n³/3", 1)?.writes(Matrices::of(op.input()?)?.pivot_bytes()))
    }),
    solver("linalg_lu_factor_ex _lu_with_info", packed_lu),
    solver("linalg_lu", unpacked_lu),
    solver("_linalg_det", |op| determinant(op, 1)),
    solver("_linalg_slogdet", |op| determinant(op, 2)),
    solver("linalg_solve_triangular", |op| {
        substitute(op, "self", "B", 1)
    }),
    // It also returns a copy of its matrix.
    solver("triangular_solve", |op| {
        Ok(substitute(op, "A", "self", 1)?.writes(op.tensor("A")?.dense_bytes()))
    }),
    solver("cholesky_solve", |op| substitute(op, "input2", "self", 2)),
    solver("linalg_lu_solve linalg_ldl_solve", |op| {
        substitute(op, "LU|LD", "B", 2)
    }),
    solver("_linalg_solve_ex", solve),
    solver("geqrf", reflectors),
    solver("linalg_qr", qr),
    solver("linalg_householder_product", form_q),
    solver("ormqr", apply_q),
    solver("linalg_lstsq", least_squares),
    solver("_linalg_eigh", symmetric_eigen),
    solver("linalg_eig", |op| general_eigen(op, true)),
    solver("_linalg_eigvals", |op| general_eigen(op, false)),
    solver("_linalg_svd", svd),
];

/// A batch of matrices, of shape `[batch..., rows, columns]`.
struct Matrices<'a> {
    tensor: &'a Tensor,
    batch: &'a [u64],
    rows: u64,
    columns: u64,
    /// The shorter side.
    n: u64,
    /// The longer side.
    m: u64,
}

impl<'a> Matrices<'a> {
    fn of(tensor: &'a Tensor) -> Result<Self, Unmodeled> {
        let [ref batch @ .., rows, columns] = tensor.dims[..] else {
            return Err(Unmodeled::InconsistentShapes);
        };
        Ok(Self {
            tensor,
            batch,
            rows,
            columns,
            n: rows.min(columns),
            m: rows.max(columns),
        })
    }

    fn count(&self) -> Count {
        Count::of(self.batch)
    }

    /// n³ for each matrix.
    fn cubes(&self) -> Count {
        self.count() * self.n * self.n * self.n
    }

    /// The FLOPs of an LU factorisation: m·n² − n³/3 for each matrix. Householder QR takes twice as
    /// many.
    fn elimination(&self) -> Count {
        self.count() * self.n * self.n * (Count::from(self.m) * 2 + (self.m - self.n)) / 3
    }

    fn pivot_bytes(&self) -> Count {
        self.count() * self.n * PIVOT_BYTES
    }

    /// The bytes of this many elements for each matrix.
    fn bytes(&self, elements: Count) -> Count {
        self.tensor.dtype.bytes(self.count() * elements)
    }

    /// The bytes of n real eigenvalues or singular values for each matrix.
    fn real_value_bytes(&self) -> Count {
        self.tensor.dtype.real().bytes(self.count() * self.n)
    }

    /// A cost that reads every input. `flops` is the count for real numbers; a complex multiply-add
    /// is four real ones.
    fn cost(&self, op: &Inputs, formula: &'static str, flops: Count) -> Result<Cost, Unmodeled> {
        let dtype = self.tensor.dtype;
        let flops = flops * if dtype.is_complex() { 4 } else { 1 };
        Ok(Cost::new(formula, dtype)
            .flops(flops)
            .reads(op.input_bytes()?))
    }

    /// How many right-hand sides `b` holds, over the whole batch.
    fn right_hand_sides(&self, b: &Tensor, allows_vectors: bool) -> Result<Count, Unmodeled> {
        let is_vectors = b.dims.len() == 1 || b.dims[..] == self.tensor.dims[..=self.batch.len()];
        if allows_vectors && is_vectors {
            return Ok(self.count());
        }
        let b = Matrices::of(b)?;
        // A system that is solved from the right has its right-hand sides as rows.
        consistent(b.rows == self.rows || b.columns == self.rows)?;
        let per_matrix = if b.rows == self.rows {
            b.columns
        } else {
            b.rows
        };
        Ok(Count::of(&broadcast(self.batch, b.batch)?) * per_matrix)
    }
}

/// An operator on a square matrix that takes `thirds`·n³/3 FLOPs, and gives a matrix like its
/// input.
fn square(op: &Inputs, formula: &'static str, thirds: u64) -> Result<Cost, Unmodeled> {
    let a = Matrices::of(op.input()?)?;
    consistent(a.rows == a.columns)?;
    Ok(a.cost(op, formula, a.cubes() * thirds / 3)?
        .writes(a.tensor.dense_bytes()))
}

const LU: &str = "m·n² − n³/3, where n is the shorter side";

/// An LU factorisation that returns both triangles in one matrix, and the pivots.
fn packed_lu(op: &Inputs) -> Result<Cost, Unmodeled> {
    let a = Matrices::of(op.input()?)?;
    Ok(a.cost(op, LU, a.elimination())?
        .writes(a.tensor.dense_bytes() + a.pivot_bytes()))
}

/// An LU factorisation that returns L, U and the permutation as separate matrices.
fn unpacked_lu(op: &Inputs) -> Result<Cost, Unmodeled> {
    let a = Matrices::of(op.input()?)?;
    let permutation = if op.flag("pivot") == Some(false) {
        Count::ZERO
    } else {
        Count::from(a.rows) * a.rows
    };
    Ok(a.cost(op, LU, a.elimination())?
        .writes(a.bytes((Count::from(a.m) + a.n) * a.n + permutation)))
}

/// A determinant by LU factorisation, with this many `results` for each matrix.
fn determinant(op: &Inputs, results: u64) -> Result<Cost, Unmodeled> {
    let a = Matrices::of(op.input()?)?;
    Ok(a.cost(op, "2·n³/3", a.elimination())?
        .writes(a.bytes(results.into())))
}

/// Solves a system that is already factorised into this many `triangles`. `matrix` and `sides` name
/// the arguments that hold the factors and the right-hand sides.
fn substitute(op: &Inputs, matrix: &str, sides: &str, triangles: u64) -> Result<Cost, Unmodeled> {
    let a = Matrices::of(op.tensor(matrix)?)?;
    let outputs = a.right_hand_sides(op.tensor(sides)?, false)? * a.n;
    let cost = a.cost(
        op,
        "n² for each triangle and right-hand side",
        outputs * a.n * triangles,
    )?;
    Ok(cost.writes(a.tensor.dtype.bytes(outputs)))
}

fn solve(op: &Inputs) -> Result<Cost, Unmodeled> {
    let a = Matrices::of(op.tensor("A")?)?;
    let outputs = a.right_hand_sides(op.tensor("B")?, true)? * a.n;
    let cost = a.cost(
        op,
        "2·n³/3, and 2·n² for each right-hand side",
        a.elimination() + outputs * a.n * 2,
    )?;
    Ok(cost.writes(a.tensor.dtype.bytes(outputs)))
}

/// A QR factorisation that leaves Q as Householder reflectors.
fn reflectors(op: &Inputs) -> Result<Cost, Unmodeled> {
    let a = Matrices::of(op.input()?)?;
    let cost = a.cost(
        op,
        "2·m·n² − 2·n³/3, where n is the shorter side",
        a.elimination() * 2,
    )?;
    Ok(cost.writes(a.tensor.dense_bytes() + a.bytes(a.n.into())))
}

/// The FLOPs of forming an m×n part of Q from k reflectors: 4·m·n·k − 2·(m + n)·k² + 4·k³/3. The
/// terms are rearranged, because a `Count` cannot be subtracted.
fn flops_to_form_q(rows: u64, columns: u64, k: u64) -> Result<Count, Unmodeled> {
    consistent(k <= columns && columns <= rows)?;
    let below = Count::from(rows - k);
    let beside = Count::from(columns - k);
    Ok((below * beside * 12 + (below + beside) * k * 6 + Count::from(k) * k * 4) * k / 3)
}

/// The mode is text, which no trace records, so the default of reduced matrices is assumed.
fn qr(op: &Inputs) -> Result<Cost, Unmodeled> {
    let a = Matrices::of(op.input()?)?;
    let flops = a.elimination() * 2 + a.count() * flops_to_form_q(a.rows, a.n, a.n)?;
    let cost = a.cost(op, "2·m·n² − 2·n³/3, and the work of forming Q", flops)?;
    Ok(cost
        .writes(a.bytes((Count::from(a.m) + a.n) * a.n))
        .assuming(Assumption::DefaultOf("mode")))
}

fn form_q(op: &Inputs) -> Result<Cost, Unmodeled> {
    let a = Matrices::of(op.input()?)?;
    let flops = a.count() * flops_to_form_q(a.rows, a.columns, op.tensor("tau")?.length(-1)?)?;
    Ok(a.cost(
        op,
        "4·m·n·k − 2·(m + n)·k² + 4·k³/3, for k reflectors",
        flops,
    )?
    .writes(a.tensor.dense_bytes()))
}

/// The FLOPs of applying k reflectors to one vector of length m: 4·m·k − 2·k².
fn flops_to_reflect(length: u64, k: u64) -> Result<Count, Unmodeled> {
    consistent(k <= length)?;
    Ok((Count::from(length) + (length - k)) * k * 2)
}

fn apply_q(op: &Inputs) -> Result<Cost, Unmodeled> {
    let [a, scales, other] = op.operands()?;
    let a = Matrices::of(a)?;
    let flops = other.numel() / a.rows * flops_to_reflect(a.rows, scales.length(-1)?)?;
    Ok(
        a.cost(op, "4·m·k − 2·k² for each vector, with k reflectors", flops)?
            .writes(other.dense_bytes()),
    )
}

fn least_squares(op: &Inputs) -> Result<Cost, Unmodeled> {
    let [a, b] = op.operands()?;
    let a = Matrices::of(a)?;
    let sides = a.right_hand_sides(b, true)?;
    let flops =
        a.elimination() * 2 + sides * (flops_to_reflect(a.m, a.n)? + Count::from(a.n) * a.n);
    let cost = a.cost(
        op,
        "2·m·n² − 2·n³/3, and 4·m·n − n² for each right-hand side",
        flops,
    )?;
    Ok(cost
        .writes(a.tensor.dtype.bytes(sides * a.columns))
        .assuming(Assumption::SolvedByQr))
}

fn symmetric_eigen(op: &Inputs) -> Result<Cost, Unmodeled> {
    let a = Matrices::of(op.input()?)?;
    let cost = if op.flag("compute_v") == Some(false) {
        a.cost(op, "about 4·n³/3, without vectors", a.cubes() * 4 / 3)?
    } else {
        a.cost(op, "about 9·n³, with vectors", a.cubes() * 9)?
            .writes(a.tensor.dense_bytes())
    };
    Ok(iterative(
        op,
        cost.writes(a.real_value_bytes()),
        "compute_v",
    ))
}

/// The eigenvalues and eigenvectors of a general matrix are complex, even if the matrix is real.
fn general_eigen(op: &Inputs, has_vectors: bool) -> Result<Cost, Unmodeled> {
    let a = Matrices::of(op.input()?)?;
    let values = a.real_value_bytes() * 2;
    let cost = if has_vectors {
        a.cost(op, "about 25·n³, with vectors", a.cubes() * 25)?
            .writes(values * a.n)
    } else {
        a.cost(op, "about 10·n³, without vectors", a.cubes() * 10)?
    };
    Ok(cost.writes(values).assuming(Assumption::TypicalIterations))
}

fn svd(op: &Inputs) -> Result<Cost, Unmodeled> {
    let a = Matrices::of(op.input()?)?;
    let m = Count::from(a.m);
    let n = Count::from(a.n);
    let cost = if op.flag("compute_uv") == Some(false) {
        a.cost(
            op,
            "about 4·m·n² − 4·n³/3, without vectors",
            a.elimination() * 4,
        )?
    } else if op.flag("full_matrices") == Some(true) && a.m > a.n {
        let flops = a.count() * m * m * n * 4 + a.cubes() * 22;
        a.cost(op, "about 4·m²·n + 22·n³, with full matrices", flops)?
            .writes(a.bytes(m * m + n * n))
    } else {
        let flops = a.count() * m * n * n * 6 + a.cubes() * 20;
        a.cost(op, "about 6·m·n² + 20·n³, with vectors", flops)?
            .writes(a.bytes((m + n) * n))
    };
    Ok(iterative(
        op,
        cost.writes(a.real_value_bytes()),
        "compute_uv",
    ))
}

/// Adds the assumptions of an iterative method. `switch` is the argument that asks for vectors.
fn iterative(op: &Inputs, cost: Cost, switch: &'static str) -> Cost {
    cost.assuming(Assumption::TypicalIterations)
        .assuming_if(op.is_unrecorded(switch), Assumption::DefaultOf(switch))
}

#[cfg(test)]
mod tests {
    use crate::cost::Assumption;
    use crate::cost::testing::{check, cost};

    #[test]
    fn factorisations_match_arithmetic() {
        check(&[
            ("linalg_cholesky_ex", "f32[2,6,6] 0 0", 2 * 72, 144 * 4),
            ("linalg_cholesky_ex", "complex64[6,6] 0 0", 4 * 72, 72 * 8),
            ("linalg_inv_ex", "f32[6,6] 0", 432, 72 * 4),
            (
                "linalg_lu_factor_ex",
                "f32[6,3] 1 0",
                54 - 9,
                36 * 4 + 3 * 4,
            ),
            ("linalg_lu", "f32[6,3] 1", 54 - 9, (18 + 36 + 18 + 9) * 4),
            ("_linalg_slogdet", "f32[6,6]", 144, 38 * 4),
            ("geqrf", "f32[6,3]", 108 - 18, 39 * 4),
            ("linalg_qr", "f32[6,3] _", 2 * 90, (18 + 18 + 9) * 4),
            (
                "linalg_householder_product",
                "f32[6,4] f32[3]",
                288 - 180 + 36,
                51 * 4,
            ),
            (
                "ormqr",
                "f32[6,3] f32[3] f32[6,2] 1 0",
                2 * (72 - 18),
                (21 + 24) * 4,
            ),
            ("_linalg_eigh", "f32[6,6] _ 1", 9 * 216, 78 * 4),
            ("_linalg_eigh", "f32[6,6] _ 0", 288, 42 * 4),
            ("linalg_eig", "f32[6,6]", 25 * 216, 36 * 4 + 42 * 8),
            (
                "_linalg_svd",
                "f32[6,3] 0 1 _",
                6 * 54 + 20 * 27,
                (18 + 27 + 3) * 4,
            ),
            (
                "_linalg_svd",
                "f32[3,6] 1 1 _",
                4 * 108 + 22 * 27,
                (18 + 45 + 3) * 4,
            ),
        ]);
    }

    #[test]
    fn solvers_count_each_right_hand_side() {
        check(&[
            (
                "linalg_solve_triangular",
                "f32[6,6] f32[5,6,2] 1 1 0",
                10 * 36,
                (36 + 120) * 4,
            ),
            (
                "linalg_solve_triangular",
                "f32[6,6] f32[2,6] 1 0 0",
                2 * 36,
                (36 + 24) * 4,
            ),
            (
                "cholesky_solve",
                "f32[6,2] f32[6,6] 0",
                4 * 36,
                (36 + 24) * 4,
            ),
            (
                "_linalg_solve_ex",
                "f32[6,6] f32[6,2] 1 0",
                144 + 2 * 72,
                (36 + 24) * 4,
            ),
            (
                "_linalg_solve_ex",
                "f32[2,6,6] f32[2,6] 1 0",
                2 * (144 + 72),
                (72 + 24) * 4,
            ),
            (
                "linalg_lstsq",
                "f32[6,3] f32[6,2] _ _",
                90 + 2 * (72 - 9),
                (18 + 12 + 6) * 4,
            ),
        ]);
    }

    #[test]
    fn an_iteration_is_inferred_and_is_no_product() {
        let found = cost("_linalg_svd", "f32[6,3] 0 1 _", &[]).unwrap();
        assert_eq!(
            (found.matmul_flop_count(), found.assumptions),
            (0, vec![Assumption::TypicalIterations])
        );
    }
}
