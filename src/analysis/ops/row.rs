//! One row of the operator table, and how it is made from a group of calls.

use super::above_roof::{AboveRoof, why_above_roof};
use super::group::Group;
use super::launch::LaunchGeometry;
use super::tally::Tally;
use crate::analysis::Bound;
use crate::device::{Device, Unit};
use crate::names::{KernelFacts, NamePattern, Role, aten_name};
use crate::run::{Bucket, Phase, ProcessorId, View};
use crate::table::table_row;
use crate::trace::{Dtype, GeometryId};
use crate::units::{micros, ratio};
use serde::Serialize;
use std::borrow::Cow;
use std::cmp::Ordering;

table_row! {
    /// One row of the operator table: the sums over a group of calls on one device.
    ///
    /// [`GroupBy`](crate::GroupBy) decides which calls share a row. `None` always means unknown or
    /// not applicable, and never zero.
    #[derive(Clone, Debug, Serialize)]
    #[non_exhaustive]
    pub struct OpRow {
        /// The name of the operator, family, kernel, module path, class, source line or phase.
        pub name: String,
        /// What the row computes, such as `matmul 8×64×32`, in words that are the same for every
        /// back end. For a kernel, it is a short name. Rows by shape, kernel or layer have it.
        pub label: Option<String>,
        /// The shapes of the input tensors. Only rows by shape have them.
        pub shapes: Option<String>,
        /// The family that takes the most of the row's time, such as `matmul` or `norm`.
        pub family: &'static str,
        /// The dtype of the arithmetic in the row's longest call.
        pub dtype: Option<&'static str>,
        /// The GPU's number in the trace, or `None` for work on the CPU.
        pub gpu: Option<i32>,
        /// The number of calls. On a GPU, rows by kernel, layer or phase count GPU events instead.
        pub calls: u64,
        /// The summed time of the calls, in microseconds.
        pub time_us: f64,
        /// The row's share of the whole table's time, from 0 to 1. For a row by layer, it is the
        /// share of that layer's time.
        pub time_fraction: Option<f64>,
        /// The part of `time_us` outside the backward pass, the optimizer's step and the data
        /// loader, in microseconds.
        pub forward_us: f64,
        /// The part of `time_us` in the backward pass, recomputation included, in microseconds.
        pub backward_us: f64,
        /// The part of `time_us` whose FLOPs and bytes are unknown, in microseconds. The rates
        /// leave it out.
        pub unmodeled_us: f64,
        /// The number of floating-point operations. A multiply-add counts as two.
        pub flops: Option<u64>,
        /// The part of `flops` in matmuls, including those of convolutions, attention and recurrent
        /// layers.
        pub matmul_flops: Option<u64>,
        /// The number of multiply-adds in those matmuls, which is half of `matmul_flops`.
        pub macs: Option<u64>,
        /// The bytes that the work reads and writes, whether memory or a cache supplies them.
        pub bytes: Option<u64>,
        /// The arithmetic intensity, in FLOPs for each byte of memory traffic.
        pub flop_per_byte: Option<f64>,
        /// The achieved rate of arithmetic, in TFLOP/s.
        pub tflop_s: Option<f64>,
        /// The achieved rate of memory traffic, in GB/s.
        pub gb_s: Option<f64>,
        /// The time at the roof, in microseconds: the least that the device's peak rate of
        /// arithmetic and its memory bandwidth allow for these calls.
        pub floor_us: Option<f64>,
        /// `floor_us` divided by the measured time of the calls that have a roof. It is 1 at the
        /// roof, and is never clamped: `above_roof` explains a higher value.
        pub roof_fraction: Option<f64>,
        /// The limit that sets the roof for most of the row's time: `compute` or `memory`.
        pub bound: Option<&'static str>,
        /// Whether the bytes of the row's largest call fit in the device's last-level cache.
        pub fits_cache: Option<bool>,
        /// Why the row is faster than its roof: `cache`, `algorithm`, `assumption` or
        /// `unexplained`. It is `None` for a row at or below its roof.
        pub above_roof: Option<&'static str>,
        /// Whether any of the row's figures rests on an assumption.
        pub inferred: bool,
        /// Why the row has unmodeled time. The reason is that of its longest unmodeled call.
        pub reason: Option<String>,
        /// What the longest kernel does within its family, such as `experts` or `sampling`. Rows by
        /// shape, kernel or layer have it.
        pub role: Option<&'static str>,
        /// Whether the longest kernel uses Tensor Cores (on AMD, Matrix Cores), judging by its
        /// name. Rows by shape, kernel or layer have it.
        pub uses_matrix_units: Option<bool>,
        /// A lower bound of the memory traffic during the unmodeled time, in bytes. It is inferred
        /// from the kernels' grids or the recorded inputs.
        pub least_bytes: Option<u64>,
        /// `least_bytes` divided by the unmodeled time, in GB/s.
        pub least_gb_s: Option<f64>,
        /// How the longest kernel was launched. Rows by shape, kernel or layer have it.
        #[serde(flatten)]
        pub geometry: LaunchGeometry,
        /// The time that good library kernels take for the calls that have a roof, in microseconds.
        /// It is an estimate, and can exceed the measured time.
        pub attainable_us: Option<f64>,
        /// The part of a transformer that the row computes, such as `qkv`, according to the model's
        /// configuration. Rows by shape or layer have it.
        pub part: Option<&'static str>,
        /// A letter for the kind of the row's layer. Layers of one kind run the same matmul and
        /// attention kernels. Only rows by layer have it.
        pub layer_kind: Option<String>,
        /// The number of layers of the kind `layer_kind`. Only rows by layer have it.
        pub layer_count: Option<u64>,
        /// The host's time in the phase without its waits, in microseconds. Only rows by phase have
        /// it. It is the sum of [`PhaseRow::host_us`](crate::PhaseRow::host_us) over the steps.
        pub host_us: Option<f64>,
        /// The device's idle time while the host is in the phase, in microseconds, summed over the
        /// steps. Only rows by phase have it.
        pub idle_us: Option<f64>,
        /// The time of the collectives launched in the phase, in microseconds, summed over the
        /// steps. Only rows by phase have it.
        pub communication_us: Option<f64>,
        /// The part of `time_us` in the optimizer's step, in microseconds.
        pub optimizer_us: f64,
        /// Where the figures behind `attainable_us` come from, unless they were fitted to this
        /// device.
        #[serde(skip)]
        pub(crate) attainable_caveat: Option<String>,
        /// The calls that the row was made from.
        #[serde(skip)]
        pub(crate) group: Group,
        /// The arithmetic unit that ran the longest call.
        #[serde(skip)]
        pub(crate) unit: Option<Unit>,
        /// The row's path in the module tree, outermost first. It is empty in other tables.
        #[serde(skip)]
        pub(crate) modules: Vec<String>,
        /// How many rows of the whole table this row stands for: 1, unless small rows were merged.
        #[serde(skip)]
        pub(crate) stands_for: usize,
    }
}

/// Makes the row of a group, with the fields that every table has. The caller fills in those of its
/// own table. `total_time` is what `time_fraction` is a share of, in nanoseconds.
pub(crate) fn row(
    view: &View,
    name: String,
    processor: ProcessorId,
    group: Group,
    total_time: i64,
) -> OpRow {
    let tally = &group.tally;
    let longest_call = group.longest(view);
    let longest_cost = longest_call.and_then(|call| view.cost(&call));
    let above_roof = longest_call.and_then(|call| why_above_roof(view, tally, &call));
    // An unknown device only leaves some fields unknown. The diagnostics say why it is unknown.
    let device = view.processor(processor).device.as_ref().ok();
    // If operators only launch work that was not recorded, their times say nothing about its speed.
    let has_rates = view.times_measure_real_work();
    OpRow {
        name,
        family: group.family().name(),
        dtype: longest_cost.map(|cost| cost.dtype.name()),
        gpu: view.processor(processor).gpu,
        calls: tally.calls,
        time_us: micros(tally.time),
        time_fraction: ratio(tally.time as f64, total_time as f64),
        forward_us: micros(group.time_in(Phase::Forward)),
        backward_us: micros(group.time_in(Phase::Backward)),
        optimizer_us: micros(group.time_in(Phase::Optimizer)),
        unmodeled_us: micros(tally.time - tally.modeled_time),
        flops: tally.flops(),
        matmul_flops: tally.matmul_flops(),
        macs: tally.matmul_flops().map(|flops| flops / 2),
        bytes: tally.bytes(),
        flop_per_byte: tally.flop_per_byte(),
        tflop_s: if has_rates { tally.tflop_s() } else { None },
        gb_s: if has_rates { tally.gb_s() } else { None },
        floor_us: tally.floor.map(|floor| floor / 1e3),
        roof_fraction: tally.roof_fraction(),
        bound: tally.bound().map(Bound::name),
        fits_cache: device.and_then(|device| fits_cache(device, tally)),
        above_roof: above_roof.map(AboveRoof::name),
        inferred: tally.is_inferred || tally.least_bytes().is_some(),
        reason: unmodeled_reason(view, &group),
        least_bytes: tally.least_bytes(),
        least_gb_s: tally.least_gb_s(),
        attainable_us: tally.attainable.map(|time| time / 1e3),
        attainable_caveat: device.and_then(Device::attainable_caveat),
        unit: longest_call.map(|call| call.unit),
        group,
        stands_for: 1,

        // Only some tables have the remaining fields.
        label: None,
        shapes: None,
        role: None,
        uses_matrix_units: None,
        geometry: LaunchGeometry::default(),
        part: None,
        layer_kind: None,
        layer_count: None,
        host_us: None,
        idle_us: None,
        communication_us: None,
        modules: Vec::new(),
    }
}

/// Returns `None` if the size of the cache or the bytes of the calls are unknown.
fn fits_cache(device: &Device, tally: &Tally) -> Option<bool> {
    let cache_bytes = device.cache_bytes?;
    if tally.bytes().is_some() {
        Some(tally.largest_call_bytes <= cache_bytes)
    } else {
        None
    }
}

/// Why the longest of the group's unmodeled calls has no cost.
fn unmodeled_reason(view: &View, group: &Group) -> Option<String> {
    let call = group.longest_unmodeled(view)?;
    let reason = view.price(call.price).cost.as_ref().err()?;
    Some(reason.to_string())
}

impl OpRow {
    /// Fills in what the name and the launch of the row's longest kernel say about it.
    pub(super) fn describe_kernel(
        &mut self,
        view: &View,
        processor: ProcessorId,
        facts: Option<KernelFacts>,
        geometry: Option<GeometryId>,
    ) {
        if let Some(facts) = facts {
            // The dtype of the recorded inputs, if any, takes precedence over the one in the name.
            self.dtype = self.dtype.or(facts.dtype.map(Dtype::name));
            self.role = facts.role.map(Role::name);
            self.uses_matrix_units = facts.uses_matrix_units;
        }
        self.geometry = LaunchGeometry::of(view, processor, geometry);
    }

    /// Marks a row whose work is not part of any operator's call, such as a collective or a copy
    /// from the host. Its bucket stands in for a family. No formula is meant to cover it, so it is
    /// not unmodeled.
    pub(super) fn mark_as_outside_calls(&mut self, bucket: Bucket) {
        self.family = bucket.name();
        self.unmodeled_us = 0.0;
    }

    /// What users read as the row's name: its label if it has one, after its part of a transformer,
    /// as in `qkv: matmul 8×64×32`.
    pub(crate) fn title(&self) -> Cow<'_, str> {
        let label = self.label.as_deref().unwrap_or(&self.name);
        match self.part {
            Some(part) if !label.starts_with(part) => format!("{part}: {label}").into(),
            _ => label.into(),
        }
    }

    /// The row's names and its shapes, in which a filter looks.
    pub(crate) fn spellings(&self) -> Vec<String> {
        let mut spellings = vec![self.name.clone()];
        spellings.extend(aten_name(&self.name).map(str::to_owned));
        spellings.extend(self.label.clone());
        if self.part.is_some() {
            spellings.push(self.title().into_owned());
        }
        spellings.extend(self.shapes.clone());
        spellings
    }

    pub(crate) fn mentions(&self, pattern: &NamePattern) -> bool {
        self.spellings().iter().any(|name| pattern.is_in(name))
    }

    /// Clears the figures that come from the row's own formulas, before others replace its costs.
    pub(super) fn forget_what_formulas_gave(&mut self) {
        self.inferred = true;
        self.unmodeled_us = 0.0;
        self.reason = None;
        self.matmul_flops = None;
        self.macs = None;
        self.floor_us = None;
        self.roof_fraction = None;
        self.bound = None;
        self.fits_cache = None;
        self.above_roof = None;
        self.least_bytes = None;
        self.least_gb_s = None;
        self.attainable_us = None;
    }

    /// How many rows of the whole table `rows` stand for, where some may be merged rows.
    pub(crate) fn count_before_merging<'a>(rows: impl IntoIterator<Item = &'a Self>) -> usize {
        rows.into_iter().map(|row| row.stands_for).sum()
    }

    /// The row's level in the module tree. It is 0 for an outermost module, and in other tables.
    pub(crate) fn depth(&self) -> usize {
        self.modules.len().saturating_sub(1)
    }

    /// The usual order of a table: the longest row first, and equal rows by name, shapes and GPU.
    pub(crate) fn table_order(&self, other: &Self) -> Ordering {
        other
            .time_us
            .total_cmp(&self.time_us)
            .then_with(|| self.name.cmp(&other.name))
            .then_with(|| self.shapes.cmp(&other.shapes))
            .then_with(|| self.gpu.cmp(&other.gpu))
    }
}
