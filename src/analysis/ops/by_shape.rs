//! The table by shape. Dynamic shapes make a row of nearly every call, so a long table comes one row at a time.

use super::{Group, OpRow, grouped, row};
use crate::cost::Part;
use crate::device::Unit;
use crate::names::Tag;
use crate::parallel::Merge;
use crate::run::{Call, CallId, PriceId, ProcessorId, View};
use crate::trace::{FastIndexMap, NameId};
use rayon::prelude::*;
use std::cmp::Reverse;

/// With more prices, rows are made one at a time from a list of the calls.
const MANY_PRICES: usize = 8192;
/// A condensed table keeps so many rows as they are.
const WHOLE_ROWS: usize = 2000;
/// Rows merge only if their rates agree within about 9%, which is a few pixels of a roofline.
const STEPS_PER_DOUBLING: f64 = 8.0;

/// Equal prices, the unit, and the kernel where that matters.
pub(crate) type ShapeKey = (PriceId, Unit, Option<NameId>);

pub(crate) fn shape_key(view: &View, call: &Call) -> ShapeKey {
    let price = view.price(call.price);
    (
        price.same_as,
        call.unit,
        call.kernel.filter(|_| price.varies_by_kernel),
    )
}

fn shape_row(
    view: &View,
    (processor, (id, _, kernel)): (ProcessorId, ShapeKey),
    group: Group,
) -> OpRow {
    let longest = group.longest(view);
    let price = &view.price(longest.map_or(id, |call| call.price));
    let label = match price.is_kernel {
        true => view.kernel_title(price.name).to_owned(),
        false => price.label(&view.trace),
    };
    let facts = longest.and_then(|call| view.kernel_facts(&call));
    let is_sliding =
        kernel.is_some_and(|kernel| Tag::SlidingWindowKernel.fits(view.trace.name(kernel)));
    OpRow {
        label: Some(label + if is_sliding { ", sliding window" } else { "" }),
        part: price.part.map(Part::name),
        shapes: Some(view.trace.symbols.signatures[price.signature].shapes())
            .filter(|shapes| !shapes.is_empty()),
        ..row(
            view,
            view.trace.name(price.name).to_owned(),
            processor,
            group,
            view.call_time(),
        )
    }
    .with_kernel(
        view,
        processor,
        facts,
        longest.and_then(|call| call.geometry),
    )
}

/// Longest first.
pub(crate) fn rows_by_shape<'a>(
    view: &'a View,
    is_wanted: impl Fn(CallId, &Call) -> bool + Sync,
) -> Box<dyn Iterator<Item = OpRow> + 'a> {
    if view.prices().len() > MANY_PRICES {
        return Box::new(one_at_a_time(
            view,
            view.call_ids()
                .select(|id| is_wanted(id, &view.call(id)).then_some(id)),
        ));
    }
    let groups = grouped(view, |id, call| {
        is_wanted(id, call).then(|| shape_key(view, call))
    });
    let mut rows: Vec<OpRow> = groups
        .into_iter()
        .map(|(key, group)| shape_row(view, key, group))
        .collect();
    rows.sort_by(OpRow::table_order);
    Box::new(rows.into_iter())
}

/// Rows of equal time come in the order of their first calls.
fn one_at_a_time(view: &View, mut ids: Vec<CallId>) -> impl Iterator<Item = OpRow> {
    let key = move |id: CallId| (view.call(id).processor, shape_key(view, &view.call(id)));
    ids.par_sort_by_cached_key(|&id| key(id));
    let mut start = 0;
    let stretch = |same: &[CallId]| {
        start += same.len();
        (
            Reverse(same.iter().map(|&id| view.call(id).time).sum::<i64>()),
            same[0],
            start - same.len()..start,
        )
    };
    let mut stretches: Vec<_> = ids
        .chunk_by(|&a, &b| key(a) == key(b))
        .map(stretch)
        .collect();
    stretches.sort_unstable_by_key(|&(time, first, _)| (time, first));
    stretches.into_iter().map(move |(_, first, places)| {
        let mut group = Group::default();
        ids[places]
            .iter()
            .for_each(|&id| group.add(view, id, &view.call(id)));
        shape_row(view, key(first), group)
    })
}

/// The longest rows, and then the rest merged where they are alike in all but their shapes. It holds each call once.
pub(crate) fn condensed_by_shape(view: &View) -> Vec<OpRow> {
    let mut all = rows_by_shape(view, |_, _| true);
    let mut rows: Vec<OpRow> = all.by_ref().take(WHOLE_ROWS).collect();
    let mut merged: FastIndexMap<_, (Group, usize)> = FastIndexMap::default();
    for (call, small) in all.filter_map(|row| Some((row.group.longest(view)?, row))) {
        let rates = [small.flop_per_byte, small.gb_s]
            .map(|rate| rate.map(|rate| (rate.log2() * STEPS_PER_DOUBLING) as i32));
        let key = (
            call.processor,
            view.price(call.price).name,
            small.unit,
            small.bound,
            small.above_roof,
            rates,
        );
        let (group, count) = merged.entry(key).or_default();
        group.merge(small.group);
        *count += 1;
    }
    rows.extend(merged.into_iter().map(
        |((processor, name, _, _, above_roof, _), (group, stands_for))| OpRow {
            above_roof,
            stands_for,
            ..row(
                view,
                view.trace.name(name).to_owned(),
                processor,
                group,
                view.call_time(),
            )
        },
    ));
    rows
}
