//! Matches the operators of two runs, by the best name that both runs have for them.
//!
//! The best name is the operation with its shapes, since two runs may pick different kernels for one
//! matmul. A run may lack the shapes or, inside a CUDA graph, the operators too. It then takes them
//! from the other run, where that has the same kernel with the same grid, as often. What is still
//! unmatched is compared by its operation alone.
//!
//! ```text
//! base run                       new run                  row
//! matmul 8×64×32 in gemm_a       the same, in gemm_b      matmul 8×64×32
//! gelu 8×64 in gelu_kernel       only gelu_kernel         gelu 8×64, inferred
//! two shapes in gemm_c           only gemm_c              gemm_c
//! softmax 8×50257                softmax 8×50304          softmax 8×50257 → softmax 8×50304
//! norm, of 30 lengths            norm, of 28 others       norm
//! ```

use super::rank_steps::{RankSteps, StepSums};
use crate::names::operation;
use crate::run::{PriceId, View};
use crate::trace::{GeometryId, NameId};
use indexmap::IndexSet;
use std::collections::{BTreeMap, BTreeSet};
use std::hash::Hash;
use std::rc::Rc;

/// An operation has rows for up to this many shapes that vary between steps, or that only one run
/// has. More of them share one row.
const MAX_LISTED_SHAPES: usize = 4;
/// Two runs launch a kernel equally often if their counts in a step differ by at most this share.
const MAX_COUNT_DIFFERENCE: f64 = 0.01;

/// The work of one row, in the base run and in the new run.
#[derive(Default)]
pub(super) struct Matched {
    pub sums: [StepSums; 2],
    /// Whether all of its calls have one shape.
    pub is_one_shape: bool,
    /// Whether one run took the row's name from the other.
    pub is_inferred: bool,
}

impl Matched {
    fn of(pieces: &[Piece]) -> Self {
        let mut matched = Self::default();
        for piece in pieces {
            matched.sums[piece.side].add(&piece.sums);
            matched.is_one_shape = piece.name.known == Known::Shapes && piece.name.detail.is_some();
            matched.is_inferred |= piece.is_inferred;
        }
        matched
    }

    fn add(&mut self, more: &Self) {
        for (sums, more) in self.sums.iter_mut().zip(&more.sums) {
            sums.add(more);
        }
        self.is_one_shape = more.is_one_shape;
        self.is_inferred |= more.is_inferred;
    }
}

/// How much a run knows of some work, from least to most.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Known {
    Kernel,
    Operator,
    Shapes,
}

#[derive(Clone, PartialEq)]
struct Name {
    known: Known,
    /// Such as `matmul`, for both `aten::mm` and `aten::addmm`.
    operation: Rc<str>,
    /// The operation with its shapes, or the title of a kernel that has no operator.
    detail: Option<Rc<str>>,
}

/// A kernel, in terms that mean the same in both runs.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct Kernel<'a> {
    name: &'a str,
    grid: Option<[u32; 3]>,
    /// Its short name, which can differ between the runs.
    title: &'a str,
}

/// The work of one run that has one operator, one shape and one kernel.
struct Piece<'a> {
    /// 0 for the base run, and 1 for the new run.
    side: usize,
    name: Name,
    /// A trace without a GPU has none.
    kernel: Option<Rc<Kernel<'a>>>,
    sums: StepSums,
    is_inferred: bool,
}

/// The rows by their labels.
pub(super) fn match_operators(runs: [&RankSteps; 2]) -> BTreeMap<String, Matched> {
    let mut pieces = Vec::new();
    let mut texts = IndexSet::new();
    let mut kernels = IndexSet::new();
    for (side, run) in runs.into_iter().enumerate() {
        let sums = run.sums_by(|call, kernel| (call.price, kernel));
        pieces.reserve_exact(sums.len());
        for ((price, kernel), sums) in sums {
            let mut piece = Piece::new(run.view, side, price, kernel, sums);
            // Where shapes vary, nearly every call is a piece, so the pieces share what they can.
            piece.name.operation = shared(&mut texts, piece.name.operation);
            piece.name.detail = piece.name.detail.map(|text| shared(&mut texts, text));
            piece.kernel = piece.kernel.map(|kernel| shared(&mut kernels, kernel));
            pieces.push(piece);
        }
    }

    drop(texts);

    // Sorting puts the pieces of one kernel next to each other, and later those of one operation.
    pieces.sort_unstable_by_key(|piece| {
        piece
            .kernel
            .as_ref()
            .map(|kernel| (kernel.name, kernel.grid, piece.side))
    });
    for of_kernel in pieces.chunk_by_mut(|a, b| a.kernel_name() == b.kernel_name()) {
        if of_kernel[0].kernel.is_some() {
            share_names(of_kernel, runs);
        }
    }
    pieces.sort_unstable_by(|a, b| {
        (&a.name.operation, &a.name.detail).cmp(&(&b.name.operation, &b.name.detail))
    });
    let mut rows = BTreeMap::new();
    for of_operation in pieces.chunk_by(|a, b| a.name.operation == b.name.operation) {
        add_rows_of_operation(of_operation, runs, &mut rows);
    }
    rows
}

/// The first value that was equal to this one.
fn shared<T: Hash + Eq + ?Sized>(known: &mut IndexSet<Rc<T>>, value: Rc<T>) -> Rc<T> {
    let (index, _) = known.insert_full(value);
    Rc::clone(&known[index])
}

impl<'a> Piece<'a> {
    fn new(
        view: &'a View,
        side: usize,
        price: PriceId,
        launched: Option<(NameId, Option<GeometryId>)>,
        sums: StepSums,
    ) -> Self {
        let trace = &view.trace;
        let kernel = launched.map(|(name, geometry)| {
            Rc::new(Kernel {
                name: trace.name(name),
                grid: geometry.and_then(|id| trace.symbols.geometries[id].grid),
                title: view.kernel_title(name),
            })
        });

        let price = view.price(price);
        let name = match launched {
            Some((kernel, _)) if price.is_kernel => {
                let title = view.kernel_title(kernel);
                let operation = match view.facts_of_kernel(kernel) {
                    Some(facts) if facts.family.is_matmul_like() => facts.family.name(),
                    _ => title,
                };
                Name {
                    known: Known::Kernel,
                    operation: operation.into(),
                    detail: Some(title.into()),
                }
            }
            _ => {
                let has_shapes = trace.has_shapes() || price.cost.is_ok();
                Name {
                    known: if has_shapes {
                        Known::Shapes
                    } else {
                        Known::Operator
                    },
                    operation: if price.family.is_matmul_like() {
                        price.family.name().into()
                    } else {
                        operation(trace.name(price.name)).into()
                    },
                    detail: has_shapes.then(|| price.label(trace).into()),
                }
            }
        };
        Self {
            side,
            name,
            kernel,
            sums,
            is_inferred: false,
        }
    }

    fn kernel_name(&self) -> Option<&'a str> {
        self.kernel.as_ref().map(|kernel| kernel.name)
    }
}

/// Gives the pieces of one kernel, in both runs, the best names that they can share.
fn share_names(pieces: &mut [Piece], runs: [&RankSteps; 2]) {
    let title = pieces[0]
        .kernel
        .as_ref()
        .map(|kernel| kernel.title)
        .unwrap_or_default();
    let with_operator = pieces
        .iter()
        .filter(|piece| piece.name.known > Known::Kernel);
    let operations: BTreeSet<&Rc<str>> = with_operator.map(|piece| &piece.name.operation).collect();
    let only_operation = match Vec::from_iter(operations)[..] {
        [only] => Some(only.clone()),
        _ => None,
    };
    // Each trace titles its own kernels, so the two titles of one kernel can differ.
    let mut kernel_name = None;
    for piece in pieces
        .iter_mut()
        .filter(|piece| piece.name.known == Known::Kernel)
    {
        let shared = kernel_name.get_or_insert_with(|| Name {
            known: Known::Kernel,
            operation: only_operation
                .clone()
                .unwrap_or(piece.name.operation.clone()),
            detail: Some(title.into()),
        });
        piece.name = shared.clone();
    }

    let grid_of = |piece: &Piece| piece.kernel.as_ref().and_then(|kernel| kernel.grid);
    for of_grid in pieces.chunk_by_mut(|a, b| grid_of(a) == grid_of(b)) {
        share_name_of_grid(of_grid, runs);
    }
}

/// If one run knows more of these pieces than the other, either it lends its name, or both go by the
/// poorer name.
fn share_name_of_grid(pieces: &mut [Piece], runs: [&RankSteps; 2]) {
    let least_known = [0, 1].map(|side| {
        let of_side = pieces.iter().filter(|piece| piece.side == side);
        of_side
            .min_by_key(|piece| piece.name.known)
            .map(|piece| piece.name.clone())
    });
    let (rich_side, rich_name, poor_name) = match least_known {
        [Some(base), Some(new)] if base.known > new.known => (0, base, new),
        [Some(base), Some(new)] if base.known < new.known => (1, new, base),
        _ => return,
    };
    let (rich, poor): (Vec<&mut Piece>, Vec<&mut Piece>) =
        pieces.iter_mut().partition(|piece| piece.side == rich_side);

    // A kernel can keep its grid for every shape, so a different count may mean different work.
    let [rich_count, poor_count] = [&rich, &poor].map(|pieces| {
        let events: u32 = pieces.iter().map(|piece| piece.sums.total().events).sum();
        runs[pieces[0].side].per_step(events as f64)
    });
    let can_lend = rich.iter().all(|piece| piece.name == rich_name)
        && poor.iter().all(|piece| piece.name == poor_name)
        && (poor_name.known == Known::Kernel || poor_name.operation == rich_name.operation)
        && (rich_count - poor_count).abs() <= MAX_COUNT_DIFFERENCE * rich_count;

    if can_lend {
        // A call counts once, with its longest kernel, however many helper kernels it has.
        let is_helper = rich.iter().all(|piece| piece.sums.total().calls == 0);
        for piece in poor {
            piece.name = rich_name.clone();
            piece.is_inferred = true;
            if is_helper && poor_name.known == Known::Kernel {
                piece.sums.count_no_calls();
            }
        }
        return;
    }
    for piece in rich.into_iter().chain(poor) {
        if poor_name.known == Known::Kernel {
            piece.name = poor_name.clone();
            piece.sums.count_events_as_calls();
        } else {
            piece.name.detail = None;
        }
    }
}

/// Gives a row to each shape that both runs have, and one row to the rest of the operation.
fn add_rows_of_operation(
    pieces: &[Piece],
    runs: [&RankSteps; 2],
    rows: &mut BTreeMap<String, Matched>,
) {
    let by_detail = pieces
        .chunk_by(|a, b| a.name.detail == b.name.detail)
        .map(|of_detail| (of_detail[0].name.detail.as_deref(), Matched::of(of_detail)));

    // Where lengths vary, the runs share some shapes by chance, and those say nothing.
    let varies = |matched: &Matched| {
        [0, 1]
            .into_iter()
            .any(|side| (1..runs[side].steps.len()).contains(&matched.sums[side].step_count()))
    };
    let lengths_vary = by_detail
        .clone()
        .filter(|(_, matched)| varies(matched))
        .count()
        > MAX_LISTED_SHAPES;

    let mut rest: Vec<(Option<&str>, Matched)> = Vec::new();
    let mut has_shared_rows = false;
    for (detail, matched) in by_detail {
        let is_in_both = matched.sums.iter().all(|sums| sums.step_count() > 0);
        match detail {
            Some(detail) if is_in_both && !(lengths_vary && varies(&matched)) => {
                add_row(rows, detail.to_owned(), matched);
                has_shared_rows = true;
            }
            // So many will share one row, and need not be kept apart.
            _ if rest.len() > MAX_LISTED_SHAPES => rest[0].1.add(&matched),
            _ => rest.push((detail, matched)),
        }
    }

    let [of_base, of_new] = [0, 1].map(|side| {
        let of_side = rest
            .iter()
            .filter(|(_, matched)| matched.sums[side].step_count() > 0);
        Vec::from_iter(of_side.map(|(detail, _)| *detail))
    });
    let is_listed = (of_base.is_empty() || of_new.is_empty()) && rest.len() <= MAX_LISTED_SHAPES;
    let operation = &pieces[0].name.operation;
    let shared_label = match (&of_base[..], &of_new[..]) {
        ([Some(before)], [Some(after)]) => format!("{before} → {after}"),
        _ if has_shared_rows => format!("{operation} (the rest)"),
        _ => operation.to_string(),
    };
    for (detail, mut matched) in rest {
        match detail {
            Some(detail) if is_listed => add_row(rows, detail.to_owned(), matched),
            _ => {
                matched.is_one_shape = false;
                add_row(rows, shared_label.clone(), matched);
            }
        }
    }
}

fn add_row(rows: &mut BTreeMap<String, Matched>, label: String, matched: Matched) {
    rows.entry(label).or_default().add(&matched);
}
