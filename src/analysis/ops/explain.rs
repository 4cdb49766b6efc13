//! The working behind a row of the operator table.

use crate::analysis::ops::{ops, shape_key};
use crate::analysis::{GroupBy, OpRow};
use crate::control::Control;
use crate::error::{Error, Result};
use crate::names::aten_name;
use crate::parallel::Merge;
use crate::run::{Call, View};
use crate::table::{no_column, table_row};
use crate::trace::{FastIndexMap, Label, Lookup, NameId, OpId, Trace};
use crate::units::{joined, micros};
use rustc_hash::FxHashMap;
use serde::Serialize;

table_row! {
    #[derive(Serialize)]
    pub(crate) struct Explanation {
        #[serde(flatten)]
        pub row: OpRow,
        /// Every argument of the longest call; `_` is none and `?` not recorded.
        pub inputs: String,
        pub formula: Option<String>,
        pub assumptions: Vec<String>,
        pub per_call: Option<PerCall>,
        /// From NVTX names: the operators that made its inputs.
        pub producers: Vec<String>,
        pub kernels: Vec<KernelTime>,
    }
}
no_column!(PerCall, Vec<KernelTime>);

#[derive(Serialize)]
pub(crate) struct PerCall {
    pub time_us: f64,
    pub flops: Option<u64>,
    pub bytes: u64,
    pub unit: &'static str,
    pub peak_tflop_s: Option<f64>,
    pub memory_gb_s: Option<f64>,
    pub compute_floor_us: Option<f64>,
    pub memory_floor_us: Option<f64>,
}

#[derive(Serialize)]
pub(crate) struct KernelTime {
    pub name: String,
    pub calls: u64,
    pub time_us: f64,
}

/// `wanted` is a row's number in `ops`, an operator's name, or part of a name or label.
pub(crate) fn rows_matching(view: &View, wanted: &str) -> Result<Vec<OpRow>> {
    let mut rows = ops(view, GroupBy::Shape);
    let is_named = |row: &OpRow| row.name == wanted || aten_name(&row.name) == Some(wanted);
    let suggestion = rows
        .first()
        .map_or(String::new(), |row| format!(", such as '{}'", row.name));
    match wanted.parse::<usize>() {
        Ok(number) => {
            rows = rows
                .into_iter()
                .nth(number.wrapping_sub(1))
                .into_iter()
                .collect()
        }
        Err(_) if rows.iter().any(is_named) => rows.retain(is_named),
        Err(_) => rows.retain(|row| row.mentions(wanted)),
    }
    if rows.is_empty() {
        return Err(Error::input(
            &view.origin.name,
            format!(
                "no counted operator matches '{wanted}'; give a name from {}{suggestion}",
                Control::Ops
            ),
        ));
    }
    Ok(rows)
}

/// `rows` are by shape.
pub(crate) fn explain(view: &View, rows: Vec<OpRow>) -> Vec<Explanation> {
    let gpu = &view.trace.events.gpu;
    let key = |call: Call| (call.processor, shape_key(view, &call));
    let row_of: FxHashMap<_, usize> = rows
        .iter()
        .enumerate()
        .filter_map(|(index, row)| Some((key(row.group.longest(view)?), index)))
        .collect();
    let sums = gpu
        .ids()
        .fold(|sums: &mut FastIndexMap<(usize, NameId), (u64, i64)>, id| {
            if let Some(&index) = view
                .work(id)
                .call
                .and_then(|call| row_of.get(&key(view.call(call))))
            {
                sums.entry((index, gpu.get(id).name))
                    .or_default()
                    .merge((1, gpu.get(id).span.length()));
            }
        });
    let mut kernels: Vec<FastIndexMap<NameId, (u64, i64)>> =
        vec![FastIndexMap::default(); rows.len()];
    sums.into_iter()
        .for_each(|((index, name), sum)| _ = kernels[index].insert(name, sum));
    let producers = producers(&view.trace);
    rows.into_iter()
        .zip(kernels)
        .filter_map(|(row, kernels)| explanation(view, row, kernels, &producers))
        .collect()
}

/// By an operator's id, those that made its inputs, in their order.
fn producers(trace: &Trace) -> Lookup<Label, (usize, OpId)> {
    if trace.events.producers.is_empty() {
        return Lookup::default();
    }
    let ops = Lookup::new(
        trace
            .events
            .ops
            .ids()
            .select(|op| trace.op(op).external.zip(Some(op))),
    );
    let pairs = trace.events.producers.iter().enumerate();
    Lookup::new(
        pairs
            .filter_map(|(place, &(consumer, producer))| {
                Some((consumer, (place, ops.first(producer)?)))
            })
            .collect(),
    )
}

fn explanation(
    view: &View,
    row: OpRow,
    mut kernels: FastIndexMap<NameId, (u64, i64)>,
    producers: &Lookup<Label, (usize, OpId)>,
) -> Option<Explanation> {
    let trace = &view.trace;
    let call = &row.group.longest(view)?;
    let cost = view.cost(call);
    let roof = view.roof(call);
    let device = view.processor(call.processor).device.as_ref().ok();
    kernels.sort_by(|&a_name, a, &b_name, b| {
        (b.1, trace.name(a_name)).cmp(&(a.1, trace.name(b_name)))
    });
    let own_id = call.op.and_then(|op| trace.op(op).external);
    let producers = own_id.into_iter().flat_map(|id| producers.all(id));
    Some(Explanation {
        inputs: joined(
            &trace.symbols.signatures[view.price(call.price).signature].args,
            " ",
        ),
        formula: cost.map(|cost| cost.formula.to_string()),
        assumptions: cost
            .iter()
            .flat_map(|cost| &cost.assumptions)
            .map(ToString::to_string)
            .collect(),
        per_call: cost.map(|cost| PerCall {
            time_us: row.time_us / row.calls as f64,
            flops: cost.flop_count(),
            bytes: cost.byte_count(),
            unit: call.unit.name(),
            peak_tflop_s: device.and_then(|device| device.peak_tflop_s(call.unit)),
            memory_gb_s: device.map(|device| device.memory_gb_s),
            compute_floor_us: roof
                .filter(|_| cost.flops.is_some())
                .map(|roof| roof.compute / 1e3),
            memory_floor_us: roof.map(|roof| roof.memory / 1e3),
        }),
        producers: producers
            .map(|(_, op)| trace.op_name(op).to_owned())
            .collect(),
        kernels: kernels
            .iter()
            .map(|(&name, &(calls, time))| KernelTime {
                name: trace.name(name).to_owned(),
                calls,
                time_us: micros(time),
            })
            .collect(),
        row,
    })
}
