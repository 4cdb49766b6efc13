//! The median layer of a typical step, kernel by kernel.

use super::{Group, OpRow, row};
use crate::analysis::StepRow;
use crate::analysis::steps::kinds::{letter, step_kinds};
use crate::run::{Pass, Piece, View};
use crate::trace::{FastIndexMap, WorkId};
use std::ops::Range;

/// A pass of the median step of the commonest kind.
pub(crate) struct Layers(Pass);

impl Layers {
    /// `steps` are those of the view.
    pub fn of(view: &View, steps: &[StepRow]) -> Option<Self> {
        let processor = view.busiest()?;
        let mut rows: Vec<&StepRow> = steps
            .iter()
            .filter(|row| row.gpu == view.processor(processor).gpu)
            .collect();
        let commonest = step_kinds(rows.iter().copied()).into_iter().next()?.kind;
        rows.retain(|row| row.kind == commonest);
        rows.sort_by(|a, b| a.timeline.compute_us.total_cmp(&b.timeline.compute_us));
        let step = Some(rows[rows.len() / 2].id);
        let passes = view.pass_finder().passes(processor, |own| own == step);
        passes
            .into_iter()
            .rev()
            .max_by_key(|pass| pass.layers.len())
            .map(Self)
    }

    pub fn count(&self) -> Option<u64> {
        self.0.is_one_stack().then_some(self.0.layers.len() as u64)
    }

    /// One layer of each kind, each in the order of its work.
    pub fn rows(&self, view: &View) -> Vec<OpRow> {
        let pass = &self.0;
        let time = |units: &Range<usize>| {
            pass.work_in(units.clone())
                .map(|id| view.work(id).span.length())
                .sum::<i64>()
        };
        let mut kinds: FastIndexMap<Vec<_>, Vec<Range<usize>>> = FastIndexMap::default();
        for layer in &pass.layers {
            // A window shows in the cost, where it does not in the kernel's name.
            let cost = |unit| {
                view.work(pass.work_of(unit)[0])
                    .call
                    .map(|call| view.price(view.call(call).price).same_as)
            };
            let marks = layer
                .units
                .clone()
                .filter_map(|unit| match pass.units[unit].piece {
                    Piece::Attention => Some((pass.units[unit].name, cost(unit))),
                    Piece::Product | Piece::Experts => Some((pass.units[unit].name, None)),
                    _ => None,
                });
            kinds
                .entry(marks.collect())
                .or_default()
                .push(layer.units.clone());
        }
        let rows_of_kind = |(index, mut layers): (usize, Vec<Range<usize>>)| {
            layers.sort_by_cached_key(time);
            let median = layers[(layers.len() - 1) / 2].clone();
            let count = layers.len() as u64;
            let total = time(&median);
            let mut work: Vec<WorkId> = pass.work_in(median).collect();
            work.dedup_by_key(|&mut id| (view.on_gpu().then_some(id), view.work(id).call));
            let in_layer = move |id| OpRow {
                layer_kind: Some(letter(index)),
                layer_count: Some(count),
                ..work_row(view, id, total)
            };
            work.into_iter().map(in_layer)
        };
        kinds
            .into_values()
            .enumerate()
            .flat_map(rows_of_kind)
            .collect()
    }
}

/// For a GPU event or, on a CPU, its whole call.
fn work_row(view: &View, id: WorkId, total: i64) -> OpRow {
    let trace = &view.trace;
    let work = view.work(id);
    let mut group = Group::default();
    let call = work.call.map(|call| view.call(call));
    let price = call
        .map(|call| view.price(call.price))
        .filter(|price| !price.is_kernel);
    let label = price.map(|price| price.label(trace));
    if !view.on_gpu() {
        work.call
            .zip(call)
            .inspect(|(id, call)| group.add(view, *id, call));
        let name = price.map_or("collective", |price| trace.name(price.name));
        return OpRow {
            label,
            ..row(view, name.to_owned(), work.processor, group, total)
        };
    }
    let kernel = trace.events.gpu.get(id);
    group.add_event(view, id);
    let label = label.filter(|_| call.is_some_and(|call| call.kernel == Some(kernel.name)));
    let own = OpRow {
        label: label.or_else(|| Some(view.kernel_title(kernel.name).to_owned())),
        part: view.fit.parts.first(id).map(|part| part.name()),
        ..row(
            view,
            trace.name(kernel.name).to_owned(),
            work.processor,
            group,
            total,
        )
    };
    let own = own.with_kernel(
        view,
        work.processor,
        view.facts_of_kernel(kernel.name),
        kernel.geometry,
    );
    if call.is_some() {
        own
    } else {
        OpRow {
            family: work.bucket.name(),
            unmodeled_us: 0.0,
            ..own
        }
    }
}
