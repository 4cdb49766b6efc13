//! Finds the rows of the operator table that run far below their roof.
//!
//! A row holds the calls of one operator with the same inputs. Its floor is its time at the roof:
//! the least in which the device could do its FLOPs and move its bytes. A row that takes 100 µs and
//! has a floor of 40 µs is at 40% of its roof, and so is slow. With a floor of 75 µs it is not.

use crate::analysis::ops::{rows_by_shape, shape_key};
use crate::analysis::{Bound, OpRow};
use crate::cost::Family;
use crate::device::Unit;
use crate::run::{Call, CallId, View};
use crate::trace::{FastIndexMap, Marks};

/// The best kernels reach about this share of a datasheet peak, so nothing is to be had above it.
pub(crate) const NEAR_ROOF: f64 = 0.7;
/// Rows with a smaller share of all time are passed over: it would take fifty of them with one
/// title to make a finding that is shown.
const MIN_ROW_SHARE: f64 = 5e-5;
/// Tensor Cores load the rows of a matrix in pieces of this many bytes.
const ALIGNMENT_BYTES: u64 = 16;

/// A row of the operator table that is far below its roof.
pub(crate) struct SlowRow {
    /// Its position among the slow rows, of which the longest is the first.
    pub number: usize,
    /// The operator with its shapes, as the user sees it.
    pub title: String,
    /// The operator's name alone.
    pub name: String,
    pub family: Family,
    /// How many calls the table counts for the row.
    pub count: u64,
    /// The calls, in the order of their launch. There is at least one.
    pub calls: Vec<CallId>,
    /// The longest call. It has a cost, and stands for the others.
    pub longest: Call,
    pub time_us: f64,
    pub floor_us: f64,
    /// What a good library kernel would take.
    pub attainable_us: f64,
    pub is_memory_bound: bool,
    /// Set if badly aligned matrices are the likely reason why the row is slow.
    pub misalignment: Option<Misalignment>,
}

/// Matrices whose rows do not start at the addresses that Tensor Cores want.
pub(crate) struct Misalignment {
    /// The lengths of those rows in elements, in ascending order.
    pub lengths: Vec<u64>,
    /// What the lengths should be multiples of.
    pub multiple: u64,
}

/// The slow rows among the unclaimed calls of the busiest device, longest first.
pub(super) fn slow_rows(view: &View, claimed: &Marks<CallId>) -> Vec<SlowRow> {
    if view.device().is_none() {
        return Vec::new();
    }
    let processor = view.main_processor();
    let is_wanted = |id: CallId, call: &Call| call.processor == processor && !claimed.has(id);
    let mut calls_by_shape = view.fold_calls(|calls: &mut FastIndexMap<_, Vec<_>>, id, call| {
        if is_wanted(id, call) {
            calls.entry(shape_key(view, call)).or_default().push(id);
        }
    });

    let mut slow = Vec::new();
    for row in rows_by_shape(view, is_wanted) {
        let is_large_enough = row.time_fraction > Some(MIN_ROW_SHARE);
        if !is_large_enough {
            break;
        }
        if let Some(mut slow_row) = judge(view, &row)
            && let Some(calls) = calls_by_shape.swap_remove(&shape_key(view, &slow_row.longest))
        {
            slow_row.number = slow.len();
            slow_row.calls = calls;
            slow.push(slow_row);
        }
    }
    slow
}

/// The row, still without its number and calls, if it has a roof and is far below it.
fn judge(view: &View, row: &OpRow) -> Option<SlowRow> {
    let is_slow = row.roof_fraction? < NEAR_ROOF;
    if !is_slow {
        return None;
    }
    let longest = row.group.longest(view)?;
    let cost = view.cost(&longest)?;
    let element_bytes = cost.dtype.size()?;
    let is_on_tensor_cores =
        view.on_gpu() && !matches!(longest.unit, Unit::Fp32Vector | Unit::Fp64Vector);
    let misalignment = if is_on_tensor_cores {
        Misalignment::of(&cost.leading_dims, element_bytes)
    } else {
        None
    };
    Some(SlowRow {
        number: 0,
        title: row.title().into_owned(),
        name: row.name.clone(),
        family: row.group.family(),
        count: row.calls,
        calls: Vec::new(),
        longest,
        time_us: row.time_us,
        floor_us: row.floor_us?,
        attainable_us: row.attainable_us?,
        is_memory_bound: row.bound == Some(Bound::Memory.name()),
        misalignment,
    })
}

impl Misalignment {
    /// `None` if all the `row_lengths` are aligned, or too short for alignment to matter.
    fn of(row_lengths: &[u64], element_bytes: u64) -> Option<Self> {
        let multiple = ALIGNMENT_BYTES / element_bytes.min(ALIGNMENT_BYTES);
        let mut lengths: Vec<u64> = row_lengths
            .iter()
            .copied()
            .filter(|&length| length > multiple && !length.is_multiple_of(multiple))
            .collect();
        if lengths.is_empty() {
            return None;
        }
        lengths.sort_unstable();
        lengths.dedup();
        Some(Self { lengths, multiple })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn rows_of_two_byte_elements_need_multiples_of_eight() {
        let found = Misalignment::of(&[50257, 1024, 50257, 3], 2).unwrap();
        assert_eq!(found.lengths, [50257]);
        assert_eq!(found.multiple, 8);
        assert!(Misalignment::of(&[1024, 1004], 4).is_none());
    }
}
