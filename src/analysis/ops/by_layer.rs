//! The operator table by layer: one typical layer of the model, kernel by kernel.
//!
//! A transformer runs the same few kernels in every layer, so one layer shows in a dozen rows what
//! the whole model does. Layers that run other matmul or attention kernels are of another kind, and
//! each kind shows the layer with the median time:
//!
//! ```text
//! layer       0      1        2      3        4
//! attention   full   window   full   window   full
//! time, µs    130    80       100    85       105
//! ```
//!
//! Here the first kind has three layers and shows layer 4. The second kind has two, and shows the
//! faster one, layer 1.

use super::group::Group;
use super::row::{OpRow, row};
use crate::analysis::StepRow;
use crate::analysis::steps::kinds::{letter, step_kinds};
use crate::link::StepId;
use crate::run::{Call, Pass, Piece, Price, PriceId, ProcessorId, View};
use crate::trace::{FastIndexMap, NameId, WorkId};
use std::ops::Range;

/// The layers of one forward pass through the model, in a typical step.
pub(crate) struct Layers {
    pass: Pass,
}

/// One layer, as a range of its pass's units. A unit is a kernel with its helpers, or all kernels
/// of one matmul.
type LayerUnits = Range<usize>;

/// One matmul or attention of a layer. Layers with equal lists of these are of one kind.
#[derive(PartialEq, Eq, Hash)]
struct MainKernel {
    name: NameId,
    /// For attention, its price. A sliding window shows in the cost even if the name is the same.
    attention_price: Option<PriceId>,
}

impl Layers {
    /// Picks the pass with the most layers in the busiest processor's typical step. `steps` are the
    /// view's steps. Returns `None` if that step has no layers.
    pub fn of(view: &View, steps: &[StepRow]) -> Option<Self> {
        let processor = view.busiest()?;
        let typical_step = typical_step(view, processor, steps)?;
        let passes = view
            .pass_finder()
            .passes(processor, |step| step == Some(typical_step));
        // `max_by_key` takes the last of equals, so the reversal makes the first pass win.
        let pass = passes
            .into_iter()
            .rev()
            .max_by_key(|pass| pass.layers.len())?;
        Some(Self { pass })
    }

    /// The number of the model's layers, if they form one even stack.
    pub fn count(&self) -> Option<u64> {
        if self.pass.is_one_stack() {
            Some(self.pass.layers.len() as u64)
        } else {
            None
        }
    }

    /// The rows of the median layer of each kind, in the order in which its work ran.
    pub fn rows(&self, view: &View) -> Vec<OpRow> {
        let mut kinds: FastIndexMap<Vec<MainKernel>, Vec<LayerUnits>> = FastIndexMap::default();
        for layer in &self.pass.layers {
            let kind = self.main_kernels(view, &layer.units);
            kinds.entry(kind).or_default().push(layer.units.clone());
        }

        let mut rows = Vec::new();
        for (kind_index, mut layers) in kinds.into_values().enumerate() {
            layers.sort_by_cached_key(|layer| self.time_of(view, layer));
            let median_layer = &layers[(layers.len() - 1) / 2];
            for mut row in self.rows_of_layer(view, median_layer) {
                row.layer_kind = Some(letter(kind_index));
                row.layer_count = Some(layers.len() as u64);
                rows.push(row);
            }
        }
        rows
    }

    fn main_kernels(&self, view: &View, layer: &LayerUnits) -> Vec<MainKernel> {
        let mut kernels = Vec::new();
        for index in layer.clone() {
            let unit = &self.pass.units[index];
            let attention_price = match unit.piece {
                Piece::Attention => {
                    let call = view.work(self.pass.work_of(index)[0]).call;
                    call.map(|call| view.price(view.call(call).price).same_as)
                }
                Piece::Matmul | Piece::Experts | Piece::LinearAttention => None,
                _ => continue,
            };
            kernels.push(MainKernel {
                name: unit.name,
                attention_price,
            });
        }
        kernels
    }

    /// The summed time of a layer's work, in nanoseconds.
    fn time_of(&self, view: &View, layer: &LayerUnits) -> i64 {
        let work = self.pass.work_in(layer.clone());
        work.map(|id| view.work(id).span.length()).sum()
    }

    /// One row for each GPU event of the layer or, on a CPU, for each call.
    fn rows_of_layer(&self, view: &View, layer: &LayerUnits) -> Vec<OpRow> {
        let layer_time = self.time_of(view, layer);
        let mut work: Vec<WorkId> = self.pass.work_in(layer.clone()).collect();
        if view.on_gpu() {
            return work
                .into_iter()
                .map(|id| gpu_event_row(view, id, layer_time))
                .collect();
        }
        // On a CPU, one call can be several pieces of work in a row.
        work.dedup_by_key(|&mut id| view.work(id).call);
        work.into_iter()
            .map(|id| cpu_call_row(view, id, layer_time))
            .collect()
    }
}

/// Among a processor's steps of the commonest kind, the step with the median compute time.
fn typical_step(view: &View, processor: ProcessorId, steps: &[StepRow]) -> Option<StepId> {
    let gpu = view.processor(processor).gpu;
    let mut candidates: Vec<&StepRow> = steps.iter().filter(|step| step.gpu == gpu).collect();
    let kinds = step_kinds(candidates.iter().copied());
    let commonest_kind = &kinds.first()?.kind;
    candidates.retain(|step| step.kind == *commonest_kind);
    candidates.sort_by(|a, b| a.timeline.compute_us.total_cmp(&b.timeline.compute_us));
    Some(candidates[candidates.len() / 2].id)
}

fn gpu_event_row(view: &View, id: WorkId, layer_time: i64) -> OpRow {
    let work = view.work(id);
    let kernel = view.trace.events.gpu.get(id);
    let call = work.call.map(|call| view.call(call));

    // Only a call's longest kernel gets the operator's label. Its helpers keep their own titles.
    let label = if let Some(call) = &call
        && call.kernel == Some(kernel.name)
        && let Some(price) = operator_price(view, call)
    {
        price.label(&view.trace)
    } else {
        view.kernel_title(kernel.name).to_owned()
    };

    let mut group = Group::default();
    group.add_event(view, id);
    let name = view.trace.name(kernel.name).to_owned();
    let mut row = row(view, name, work.processor, group, layer_time);
    row.label = Some(label);
    row.part = view.fit.parts.first(id).map(|part| part.name());
    let facts = view.facts_of_kernel(kernel.name);
    row.describe_kernel(view, work.processor, facts, kernel.geometry);
    if call.is_none() {
        row.mark_as_outside_calls(work.bucket);
    }
    row
}

/// The row of the whole call that a piece of CPU work belongs to. Only a collective has no call.
fn cpu_call_row(view: &View, id: WorkId, layer_time: i64) -> OpRow {
    let work = view.work(id);
    let mut group = Group::default();
    let mut price = None;
    if let Some(call_id) = work.call {
        let call = view.call(call_id);
        group.add_call(view, call_id, &call);
        price = operator_price(view, &call);
    }
    let name = price.map_or("collective", |price| view.trace.name(price.name));
    let mut row = row(view, name.to_owned(), work.processor, group, layer_time);
    row.label = price.map(|price| price.label(&view.trace));
    row
}

/// The call's price, unless the call is a bare kernel without an operator.
fn operator_price<'a>(view: &'a View, call: &Call) -> Option<&'a Price> {
    let price = view.price(call.price);
    if price.is_kernel { None } else { Some(price) }
}
