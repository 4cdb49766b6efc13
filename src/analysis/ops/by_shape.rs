//! The operator table by shape: one row for each operator and set of input shapes.
//!
//! With dynamic shapes, nearly every call has a row of its own, and a row is much larger than a
//! call. So a long table is never held whole: [`rows_by_shape`] makes its rows one at a time, and
//! [`condensed_by_shape`] merges its small rows.

use super::group::{Group, group_calls};
use super::row::{OpRow, row};
use crate::cost::Part;
use crate::device::Unit;
use crate::names::Tag;
use crate::parallel::Merge;
use crate::run::{Call, CallId, PriceId, ProcessorId, View};
use crate::trace::{FastIndexMap, NameId};
use rayon::prelude::*;
use rustc_hash::FxHashMap;
use std::cmp::Reverse;
use std::ops::Range;

/// A run has a price for each distinct operator and arguments, so their number foretells the length
/// of the table. Beyond this many prices, the rows are made one at a time to save memory.
const MAX_PRICES_FOR_WHOLE_TABLE: usize = 8192;
/// A condensed table keeps this many of the longest rows as they are.
const MAX_UNMERGED_ROWS: usize = 2000;
/// Small rows merge only if their rates are in one bin. Eight bins for each doubling make a bin
/// about 9% wide, which is a few pixels of a roofline chart.
const RATE_BINS_PER_DOUBLING: f64 = 8.0;

/// What the calls of one row have in common, apart from their processor.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct ShapeKey {
    /// One id for all prices that differ only in arguments that leave the cost alone.
    price: PriceId,
    /// The arithmetic unit that ran the calls, which sets their roof.
    unit: Unit,
    /// The longest kernel, where calls with equal inputs do different work. `None` elsewhere.
    kernel: Option<NameId>,
}

pub(crate) fn shape_key(view: &View, call: &Call) -> ShapeKey {
    let price = view.price(call.price);
    ShapeKey {
        price: price.same_as,
        unit: call.unit,
        kernel: if price.varies_by_kernel {
            call.kernel
        } else {
            None
        },
    }
}

/// Identifies a row: each processor has its own row for a shape.
type RowKey = (ProcessorId, ShapeKey);

fn row_key(view: &View, id: CallId) -> RowKey {
    let call = view.call(id);
    (call.processor, shape_key(view, &call))
}

/// Tells which of some rows by shape holds a call.
pub(super) struct RowIndex(FxHashMap<RowKey, usize>);

impl RowIndex {
    pub fn new(view: &View, rows: &[OpRow]) -> Self {
        let mut indices = FxHashMap::default();
        for (index, row) in rows.iter().enumerate() {
            if let Some(call) = row.group.longest(view) {
                indices.insert((call.processor, shape_key(view, &call)), index);
            }
        }
        Self(indices)
    }

    /// The index of the call's row, or `None` if its row is not among the indexed rows.
    pub fn row_of(&self, view: &View, call: &Call) -> Option<usize> {
        self.0
            .get(&(call.processor, shape_key(view, call)))
            .copied()
    }
}

/// The rows of the wanted calls, longest first.
pub(crate) fn rows_by_shape<'a>(
    view: &'a View,
    is_wanted: impl Fn(CallId, &Call) -> bool + Sync,
) -> Box<dyn Iterator<Item = OpRow> + 'a> {
    if view.prices().len() > MAX_PRICES_FOR_WHOLE_TABLE {
        let wanted_calls = view
            .call_ids()
            .select(|id| is_wanted(id, &view.call(id)).then_some(id));
        return Box::new(rows_one_at_a_time(view, wanted_calls));
    }
    let groups = group_calls(view, |id, call| {
        is_wanted(id, call).then(|| shape_key(view, call))
    });
    let mut rows: Vec<OpRow> = groups
        .into_iter()
        .map(|(key, group)| shape_row(view, key, group))
        .collect();
    rows.sort_by(OpRow::table_order);
    Box::new(rows.into_iter())
}

/// A row that has not been made yet. It holds just enough to put the rows in order.
struct PendingRow {
    time: i64,
    first_call: CallId,
    /// Where the row's calls are in the sorted list of calls.
    calls: Range<usize>,
}

/// Makes each row only when it is asked for. The longest comes first, and rows of equal time come
/// in the order of their first calls.
fn rows_one_at_a_time(view: &View, mut calls: Vec<CallId>) -> impl Iterator<Item = OpRow> {
    // The sort is stable, so each row's calls end up together and in the order of their launch.
    calls.par_sort_by_cached_key(|&id| row_key(view, id));

    let mut pending_rows = Vec::new();
    let mut start = 0;
    for row_calls in calls.chunk_by(|&a, &b| row_key(view, a) == row_key(view, b)) {
        let end = start + row_calls.len();
        pending_rows.push(PendingRow {
            time: row_calls.iter().map(|&id| view.call(id).time).sum(),
            first_call: row_calls[0],
            calls: start..end,
        });
        start = end;
    }
    pending_rows.sort_unstable_by_key(|pending| (Reverse(pending.time), pending.first_call));

    pending_rows.into_iter().map(move |pending| {
        let mut group = Group::default();
        for &id in &calls[pending.calls] {
            group.add_call(view, id, &view.call(id));
        }
        shape_row(view, row_key(view, pending.first_call), group)
    })
}

/// Makes the row of one group. Its name, label, shapes and kernel are those of the longest call.
fn shape_row(view: &View, (processor, key): RowKey, group: Group) -> OpRow {
    let trace = &view.trace;
    let longest_call = group.longest(view);
    let price = view.price(longest_call.map_or(key.price, |call| call.price));

    let mut label = if price.is_kernel {
        view.kernel_title(price.name).to_owned()
    } else {
        price.label(trace)
    };
    // Attention with and without a window has the same inputs, so the labels would read alike.
    if let Some(kernel) = key.kernel
        && Tag::SlidingWindowKernel.fits(trace.name(kernel))
    {
        label.push_str(", sliding window");
    }

    let name = trace.name(price.name).to_owned();
    let mut row = row(view, name, processor, group, view.call_time());
    row.label = Some(label);
    row.part = price.part.map(Part::name);
    let shapes = trace.symbols.signatures[price.signature].shapes();
    if !shapes.is_empty() {
        row.shapes = Some(shapes);
    }
    if let Some(call) = longest_call {
        row.describe_kernel(view, processor, view.kernel_facts(&call), call.geometry);
    }
    row
}

/// Small rows with one key differ in their shapes, but lie on nearly one spot of a roofline chart.
#[derive(PartialEq, Eq, Hash)]
struct MergeKey {
    processor: ProcessorId,
    operator: NameId,
    unit: Option<Unit>,
    bound: Option<&'static str>,
    above_roof: Option<&'static str>,
    intensity_bin: Option<i32>,
    bandwidth_bin: Option<i32>,
}

/// The small rows that have one [`MergeKey`].
#[derive(Default)]
struct MergedRows {
    group: Group,
    row_count: usize,
}

/// The table by shape at a bounded length: the longest rows as they are, and then the small rows,
/// merged where they are alike in all but their shapes. Every call is still in exactly one row.
pub(crate) fn condensed_by_shape(view: &View) -> Vec<OpRow> {
    let mut whole_table = rows_by_shape(view, |_, _| true);
    let mut rows: Vec<OpRow> = whole_table.by_ref().take(MAX_UNMERGED_ROWS).collect();

    let mut merged_by_key: FastIndexMap<MergeKey, MergedRows> = FastIndexMap::default();
    for small_row in whole_table {
        let Some(call) = small_row.group.longest(view) else {
            continue;
        };
        let key = MergeKey {
            processor: call.processor,
            operator: view.price(call.price).name,
            unit: small_row.unit,
            bound: small_row.bound,
            above_roof: small_row.above_roof,
            intensity_bin: small_row.flop_per_byte.map(rate_bin),
            bandwidth_bin: small_row.gb_s.map(rate_bin),
        };
        let merged = merged_by_key.entry(key).or_default();
        merged.group.merge(small_row.group);
        merged.row_count += 1;
    }

    for (key, merged) in merged_by_key {
        let name = view.trace.name(key.operator).to_owned();
        let mut row = row(view, name, key.processor, merged.group, view.call_time());
        row.above_roof = key.above_roof;
        row.stands_for = merged.row_count;
        rows.push(row);
    }
    rows
}

/// The bin of a rate, on a logarithmic scale.
fn rate_bin(rate: f64) -> i32 {
    (rate.log2() * RATE_BINS_PER_DOUBLING) as i32
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn rates_share_a_bin_only_within_nine_percent() {
        // 1024 is 2^10, so a bin begins there and ends at 1024 × 2^(1/8), which is 1116.7.
        assert_eq!(rate_bin(1025.0), rate_bin(1116.0));
        assert_ne!(rate_bin(1025.0), rate_bin(1117.0));
    }
}
