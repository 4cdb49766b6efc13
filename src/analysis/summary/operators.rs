//! What the summary takes from the operator table by shape.

use crate::analysis::ops::{Group, ops, row};
use crate::analysis::{GroupBy, OpRow};
use crate::device::Unit;
use crate::parallel::Merge;
use crate::run::{ProcessorId, View};
use crate::trace::Dtype;
use crate::trace::FastIndexMap;
use std::collections::BTreeMap;

/// Each of the summary's lists of operators has at most this many rows.
const MAX_ROWS: usize = 10;

/// Returns the first rows of the table, which are the longest. If the table is empty, as in a run
/// that only communicates or copies, the longest kernels stand in.
pub(super) fn longest(view: &View, by_shape: &[OpRow]) -> Vec<OpRow> {
    if by_shape.is_empty() {
        let by_kernel = ops(view, GroupBy::Kernel);
        return by_kernel.into_iter().take(MAX_ROWS).collect();
    }
    by_shape.iter().take(MAX_ROWS).cloned().collect()
}

/// Returns the operators with the most time whose cost is unknown, each with all of its shapes in
/// one row.
pub(super) fn most_unmodeled(view: &View, by_shape: &[OpRow]) -> Vec<OpRow> {
    let mut groups_by_name: FastIndexMap<(ProcessorId, &str), Group> = FastIndexMap::default();
    for shape_row in by_shape {
        // A row's calls all run on one processor, so any of them tells which.
        if let Some(call) = shape_row.group.longest(view) {
            groups_by_name
                .entry((call.processor, &shape_row.name))
                .or_default()
                .merge(shape_row.group.clone());
        }
    }

    let total_time = view.call_time();
    let mut rows = Vec::new();
    for ((processor, name), group) in groups_by_name {
        let label = kernel_label(view, &group);
        let name_row = row(view, name.to_owned(), processor, group, total_time);
        if name_row.unmodeled_us > 0.0 {
            rows.push(OpRow { label, ..name_row });
        }
        // A row is large, and a trace can have very many names.
        if rows.len() > 2 * MAX_ROWS {
            keep_most_unmodeled(&mut rows);
        }
    }
    keep_most_unmodeled(&mut rows);
    rows
}

fn keep_most_unmodeled(rows: &mut Vec<OpRow>) {
    rows.sort_by(|a, b| {
        b.unmodeled_us
            .total_cmp(&a.unmodeled_us)
            .then_with(|| a.table_order(b))
    });
    rows.truncate(MAX_ROWS);
}

/// Returns a short title if the group is of a kernel without an operator, whose full name is
/// often too long to show.
fn kernel_label(view: &View, group: &Group) -> Option<String> {
    let price = view.price(group.longest(view)?.price);
    if !price.is_kernel {
        return None;
    }
    Some(view.kernel_title(price.name).to_owned())
}

/// Returns the arithmetic unit on which the matmuls spend most time. It is `None` if there are no
/// matmuls, or if the unit of any of them is unknown.
pub(super) fn main_matmul_unit(view: &View, by_shape: &[OpRow]) -> Option<Unit> {
    let mut time_by_unit: BTreeMap<Unit, i64> = BTreeMap::new();
    for row in by_shape {
        if row.matmul_flops.is_some_and(|flops| flops > 0) {
            let unit = row.unit?;
            *time_by_unit.entry(unit).or_default() += row.group.tally.time;
        } else if let Some(unit) = unit_by_kernel_name(view, row) {
            *time_by_unit.entry(unit).or_default() += row.group.tally.time;
        }
    }
    let (unit, _) = time_by_unit.into_iter().max_by_key(|&(_, time)| time)?;
    Some(unit)
}

/// The unit of a matmul without shapes, if its kernel's name shows its dtype.
fn unit_by_kernel_name(view: &View, row: &OpRow) -> Option<Unit> {
    let facts = view.kernel_facts(&row.group.longest(view)?)?;
    if !facts.family.is_matmul_like() {
        return None;
    }
    match facts.dtype? {
        Dtype::Fp32 if facts.uses_matrix_units == Some(true) => Some(Unit::Tf32),
        Dtype::Fp32 => Some(Unit::Fp32Vector),
        Dtype::Fp16 => Some(Unit::Fp16),
        Dtype::Bf16 => Some(Unit::Bf16),
        Dtype::Fp8 => Some(Unit::Fp8),
        Dtype::Fp64 => Some(Unit::Fp64Vector),
        _ => None,
    }
}
