//! One row of the operator table.

use super::above_roof::{AboveRoof, why_above_roof};
use super::group::Group;
use crate::analysis::{Bound, LaunchGeometry};
use crate::device::{Device, Unit};
use crate::names::{KernelFacts, Role};
use crate::run::{ProcessorId, View};
use crate::table::table_row;
use crate::trace::{Dtype, GeometryId};
use crate::units::{micros, ratio};
use serde::Serialize;
use std::borrow::Cow;
use std::cmp::Ordering;

table_row! {
    /// Sums over a group of calls. `None` means unknown, never zero.
    #[derive(Clone, Debug, Serialize)]
    #[non_exhaustive]
    pub struct OpRow {
        /// The operator, family, kernel, module path or source line.
        pub name: String,
        /// What is computed, in words that no back end changes; for rows by shape. For a kernel, a short name.
        pub label: Option<String>,
        /// The input tensors; for rows by shape.
        pub shapes: Option<String>,
        /// The family that takes most of the row's time.
        pub family: &'static str,
        /// The dtype of the arithmetic in the longest call.
        pub dtype: Option<&'static str>,
        /// The GPU's number in the trace.
        pub gpu: Option<i32>,
        /// The number of calls.
        pub calls: u64,
        /// Summed over the calls.
        pub time_us: f64,
        /// Of the time of all rows.
        pub time_fraction: Option<f64>,
        /// Outside the backward pass.
        pub forward_us: f64,
        /// In the backward pass, recomputation included.
        pub backward_us: f64,
        /// The part of the time that has no cost, and so no rate.
        pub unmodeled_us: f64,
        /// A multiply-add counts as two.
        pub flops: Option<u64>,
        /// The FLOPs of matrix, convolution, attention and recurrent products.
        pub matmul_flops: Option<u64>,
        /// The multiply-adds of those products.
        pub macs: Option<u64>,
        /// The least memory traffic that the work needs.
        pub bytes: Option<u64>,
        /// Arithmetic intensity.
        pub flop_per_byte: Option<f64>,
        /// Achieved rate of arithmetic.
        pub tflop_s: Option<f64>,
        /// Achieved rate of traffic.
        pub gb_s: Option<f64>,
        /// The time at the roof.
        pub floor_us: Option<f64>,
        /// The floor over the measured time; never clamped.
        pub roof_fraction: Option<f64>,
        /// `compute` or `memory`.
        pub bound: Option<&'static str>,
        /// Whether one call's bytes fit the last-level cache.
        pub fits_cache: Option<bool>,
        /// Why a row is above the roof: `cache`, `algorithm`, `assumption` or `unexplained`.
        pub above_roof: Option<&'static str>,
        /// Whether a number rests on an assumption.
        pub inferred: bool,
        /// Why time is unmodeled.
        pub reason: Option<String>,
        /// What the main kernel is for within its family, such as `experts` or `sampling`; for rows by shape or kernel.
        pub role: Option<&'static str>,
        /// Whether the main kernel's products run on matrix units, by its name; for rows by shape or kernel.
        pub uses_matrix_units: Option<bool>,
        /// A lower bound of the traffic in the unmodeled time, inferred from grids or recorded inputs.
        pub least_bytes: Option<u64>,
        /// The rate of that traffic.
        pub least_gb_s: Option<f64>,
        /// Of the longest kernel; for rows by shape or kernel.
        #[serde(flatten)]
        pub geometry: LaunchGeometry,
        /// What good library kernels take for the calls that have a roof; an estimate, which can exceed their time.
        pub attainable_us: Option<f64>,
        /// Which part of a transformer it is, such as `qkv`, by the model's configuration; for rows by shape or layer.
        pub part: Option<&'static str>,
        /// A letter for layers that run the same products and attention; for rows by layer.
        pub layer_kind: Option<String>,
        /// How many layers are of that kind.
        pub layer_count: Option<u64>,
        /// For rows by phase, as in [`PhaseRow`](crate::PhaseRow), summed over the steps.
        pub host_us: Option<f64>,
        /// The same.
        pub idle_us: Option<f64>,
        /// The same.
        pub communication_us: Option<f64>,
        #[serde(skip)]
        pub(crate) attainable_caveat: Option<String>,
        #[serde(skip)]
        pub(crate) group: Group,
        /// That of the longest call.
        #[serde(skip)]
        pub(crate) unit: Option<Unit>,
        /// In the module tree, outermost first.
        #[serde(skip)]
        pub(crate) modules: Vec<String>,
        /// How many rows of the whole table.
        #[serde(skip)]
        pub(crate) stands_for: usize,
    }
}

impl OpRow {
    pub(super) fn with_kernel(
        self,
        view: &View,
        processor: ProcessorId,
        facts: Option<KernelFacts>,
        geometry: Option<GeometryId>,
    ) -> Self {
        Self {
            dtype: self
                .dtype
                .or(facts.and_then(|facts| facts.dtype).map(Dtype::name)),
            role: facts.and_then(|facts| facts.role).map(Role::name),
            uses_matrix_units: facts.and_then(|facts| facts.uses_matrix_units),
            geometry: LaunchGeometry::of(view, processor, geometry),
            ..self
        }
    }

    pub(crate) fn title(&self) -> Cow<'_, str> {
        let label = self.label.as_deref().unwrap_or(&self.name);
        match self.part.filter(|part| !label.starts_with(part)) {
            Some(part) => format!("{part}: {label}").into(),
            None => label.into(),
        }
    }

    pub(crate) fn mentions(&self, text: &str) -> bool {
        // Sizes are shown as 16×559 and [16,559], and typed as 16x559.
        let typed = |text: &str| text.to_lowercase().replace(['×', ','], "x");
        let text = typed(text);
        [
            Some(&*self.name),
            self.label.as_deref(),
            self.shapes.as_deref(),
            self.part,
        ]
        .into_iter()
        .flatten()
        .any(|field| typed(field).contains(&text))
    }

    /// In the whole table, of which these may be condensed.
    pub(crate) fn count<'a>(rows: impl IntoIterator<Item = &'a Self>) -> usize {
        rows.into_iter().map(|row| row.stands_for).sum()
    }

    pub(crate) fn depth(&self) -> usize {
        self.modules.len().saturating_sub(1)
    }

    pub(crate) fn table_order(&self, other: &Self) -> Ordering {
        let by_name =
            || (&self.name, &self.shapes, self.gpu).cmp(&(&other.name, &other.shapes, other.gpu));
        other.time_us.total_cmp(&self.time_us).then_with(by_name)
    }
}

pub(crate) fn row(
    view: &View,
    name: String,
    processor: ProcessorId,
    group: Group,
    total_time: i64,
) -> OpRow {
    let tally = &group.tally;
    let longest = group.longest(view);
    let device = view.processor(processor).device.as_ref().ok();
    let cache = device.and_then(|device| device.cache_bytes);
    let fits_cache = cache
        .filter(|_| tally.bytes().is_some())
        .map(|cache| tally.largest_call_bytes <= cache);
    let unmodeled = group
        .longest_unmodeled(view)
        .map(|call| view.price(call.price));
    OpRow {
        name,
        label: None,
        shapes: None,
        family: group.family().name(),
        dtype: longest
            .and_then(|call| view.cost(&call))
            .map(|cost| cost.dtype.name()),
        gpu: view.processor(processor).gpu,
        calls: tally.calls,
        time_us: micros(tally.time),
        time_fraction: ratio(tally.time as f64, total_time as f64),
        forward_us: micros(tally.time - group.backward_time),
        backward_us: micros(group.backward_time),
        unmodeled_us: micros(tally.time - tally.modeled_time),
        flops: tally.flops(),
        matmul_flops: tally.matmul_flops(),
        macs: tally.matmul_flops().map(|flops| flops / 2),
        bytes: tally.bytes(),
        flop_per_byte: tally.flop_per_byte(),
        tflop_s: tally.tflop_s().filter(|_| view.times_are_work()),
        gb_s: tally.gb_s().filter(|_| view.times_are_work()),
        floor_us: tally.floor.map(|floor| floor / 1e3),
        roof_fraction: tally.roof_fraction(),
        bound: tally.bound().map(Bound::name),
        fits_cache,
        above_roof: longest
            .and_then(|call| why_above_roof(view, tally, &call))
            .map(AboveRoof::name),
        inferred: tally.is_inferred || tally.least_bytes().is_some(),
        reason: unmodeled
            .and_then(|price| price.cost.as_ref().err())
            .map(ToString::to_string),
        role: None,
        uses_matrix_units: None,
        least_bytes: tally.least_bytes(),
        least_gb_s: tally.least_gb_s(),
        geometry: LaunchGeometry::default(),
        attainable_us: tally.attainable.map(|time| time / 1e3),
        part: None,
        host_us: None,
        idle_us: None,
        communication_us: None,
        layer_kind: None,
        layer_count: None,
        attainable_caveat: device.and_then(Device::attainable_caveat),
        unit: longest.map(|call| call.unit),
        group,
        modules: Vec::new(),
        stands_for: 1,
    }
}
