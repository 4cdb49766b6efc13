//! Shows how a row of the operator table was calculated: its inputs, its formula, the device's
//! peaks and the kernels that ran. This is what `rooftrace explain` prints.

use super::by_shape::{RowIndex, rows_by_shape};
use super::row::OpRow;
use crate::control::Control;
use crate::cost::Cost;
use crate::error::{Error, Result};
use crate::names::aten_name;
use crate::parallel::Merge;
use crate::run::{Call, View};
use crate::table::{no_column, table_row};
use crate::trace::{FastIndexMap, Label, Lookup, NameId, OpId, Trace};
use crate::units::{joined, micros};
use serde::Serialize;
use std::cmp::Reverse;

table_row! {
    /// A row by shape, with the calculation behind it. The row's longest call stands for all.
    #[derive(Serialize)]
    pub(crate) struct Explanation {
        #[serde(flatten)]
        pub row: OpRow,
        /// Every argument of the call. `_` stands for `None`, and `?` for one that is not recorded.
        pub inputs: String,
        /// The formula of the cost, in words. `None` if the call has no cost.
        pub formula: Option<String>,
        /// What the formula had to assume because the trace does not record it.
        pub assumptions: Vec<String>,
        /// The figures of a single call. `None` if the call has no cost.
        pub per_call: Option<PerCall>,
        /// The operators that made the call's inputs. Only NVTX names record them.
        pub producers: Vec<String>,
        /// The kernels of all of the row's calls, longest first.
        pub kernels: Vec<KernelTime>,
    }
}
no_column!(PerCall, Vec<KernelTime>);

/// One call's work, and the time that this work needs at the device's peaks.
#[derive(Serialize)]
pub(crate) struct PerCall {
    /// The mean time of the row's calls, in microseconds.
    pub time_us: f64,
    pub flops: Option<u64>,
    /// The bytes that the call reads and writes.
    pub bytes: u64,
    /// The arithmetic unit that ran the call, whose peak is `peak_tflop_s`.
    pub unit: &'static str,
    pub peak_tflop_s: Option<f64>,
    /// The device's memory bandwidth.
    pub memory_gb_s: Option<f64>,
    /// The time that the FLOPs take at the peak, in microseconds.
    pub compute_floor_us: Option<f64>,
    /// The time that the bytes take at the full bandwidth, in microseconds.
    pub memory_floor_us: Option<f64>,
}

/// How often one kernel ran for a row's calls, and for how long in all.
#[derive(Serialize)]
pub(crate) struct KernelTime {
    pub name: String,
    pub calls: u64,
    pub time_us: f64,
}

/// The rows by shape that the user means by `wanted`, which is a row's number in `ops` (from 1), an
/// operator's name, or part of a name, label or shape. It is an error if no row matches.
pub(crate) fn rows_matching(view: &View, wanted: &str) -> Result<Vec<OpRow>> {
    let table: Vec<OpRow> = rows_by_shape(view, |_, _| true).collect();
    let suggestion = match table.first() {
        Some(longest_row) => format!(", such as '{}'", longest_row.name),
        None => String::new(),
    };
    let rows = match wanted.parse::<usize>() {
        Ok(0) => Vec::new(),
        Ok(number) => table.into_iter().skip(number - 1).take(1).collect(),
        Err(_) => rows_matching_text(table, wanted),
    };
    if rows.is_empty() {
        let problem = format!(
            "no counted operator matches '{wanted}'; give a name from {}{suggestion}",
            Control::Ops
        );
        return Err(Error::input(&view.origin.name, problem));
    }
    Ok(rows)
}

/// A whole name wins over part of one, so that `mm` finds `aten::mm` and not `aten::addmm` too.
fn rows_matching_text(mut rows: Vec<OpRow>, text: &str) -> Vec<OpRow> {
    if rows.iter().any(|row| has_name(row, text)) {
        rows.retain(|row| has_name(row, text));
    } else {
        rows.retain(|row| row.mentions(text));
    }
    rows
}

/// The name may leave out `aten::`.
fn has_name(row: &OpRow, name: &str) -> bool {
    row.name == name || aten_name(&row.name) == Some(name)
}

/// Explains each of `rows`, which must come from the table by shape.
pub(crate) fn explain(view: &View, rows: Vec<OpRow>) -> Vec<Explanation> {
    let kernels = kernels_of_rows(view, &rows);
    let producers = Producers::new(&view.trace);
    rows.into_iter()
        .zip(kernels)
        .filter_map(|(row, kernels)| explain_row(view, row, kernels, &producers))
        .collect()
}

/// Returns `None` for a row without calls.
fn explain_row(
    view: &View,
    row: OpRow,
    kernels: Vec<KernelTime>,
    producers: &Producers,
) -> Option<Explanation> {
    let trace = &view.trace;
    let call = row.group.longest(view)?;
    let signature = &trace.symbols.signatures[view.price(call.price).signature];
    let cost = view.cost(&call);
    Some(Explanation {
        inputs: joined(&signature.args, " "),
        formula: cost.map(|cost| cost.formula.to_string()),
        assumptions: match cost {
            Some(cost) => cost.assumptions.iter().map(ToString::to_string).collect(),
            None => Vec::new(),
        },
        per_call: cost.map(|cost| per_call(view, &row, &call, cost)),
        producers: producers.names_for(trace, &call),
        kernels,
        row,
    })
}

fn per_call(view: &View, row: &OpRow, call: &Call, cost: &Cost) -> PerCall {
    // An unknown device only leaves the peaks unknown. The diagnostics say why it is unknown.
    let device = view.processor(call.processor).device.as_ref().ok();
    let roof = view.roof(call);
    PerCall {
        time_us: row.time_us / row.calls as f64,
        flops: cost.flop_count(),
        bytes: cost.byte_count(),
        unit: call.unit.name(),
        peak_tflop_s: device.and_then(|device| device.peak_tflop_s(call.unit)),
        memory_gb_s: device.map(|device| device.memory_gb_s),
        compute_floor_us: match roof {
            Some(roof) if cost.flops.is_some() => Some(roof.compute / 1e3),
            _ => None,
        },
        memory_floor_us: roof.map(|roof| roof.memory / 1e3),
    }
}

/// The running sums behind a [`KernelTime`].
#[derive(Default)]
struct KernelSums {
    launches: u64,
    time: i64,
}

impl Merge for KernelSums {
    fn merge(&mut self, later: Self) {
        self.launches += later.launches;
        self.time += later.time;
    }
}

/// For each row, the kernels that its calls ran: the longest first, and equal ones by name.
fn kernels_of_rows(view: &View, rows: &[OpRow]) -> Vec<Vec<KernelTime>> {
    let trace = &view.trace;
    let index = RowIndex::new(view, rows);
    let mut sums = trace.events.gpu.ids().fold(
        |sums: &mut FastIndexMap<(usize, NameId), KernelSums>, event| {
            if let Some(call) = view.work(event).call
                && let Some(row) = index.row_of(view, &view.call(call))
            {
                let kernel = trace.events.gpu.get(event);
                let sum = sums.entry((row, kernel.name)).or_default();
                sum.launches += 1;
                sum.time += kernel.span.length();
            }
        },
    );
    sums.sort_by_cached_key(|&(_, kernel), sum| (Reverse(sum.time), trace.name(kernel)));

    let mut kernels: Vec<Vec<KernelTime>> = rows.iter().map(|_| Vec::new()).collect();
    for ((row, kernel), sum) in sums {
        kernels[row].push(KernelTime {
            name: trace.name(kernel).to_owned(),
            calls: sum.launches,
            time_us: micros(sum.time),
        });
    }
    kernels
}

/// Tells which operators made an operator's inputs, in traces that record it.
#[derive(Default)]
struct Producers {
    /// The key is the consumer's external id. The number before each producer is its position in
    /// the trace's list, which keeps the producers in the order of the inputs.
    by_consumer: Lookup<Label, (usize, OpId)>,
}

impl Producers {
    fn new(trace: &Trace) -> Self {
        // Most traces record no producers, and are spared the sweep over all operators.
        if trace.events.producers.is_empty() {
            return Self::default();
        }
        let all_ops = trace.events.ops.ids();
        let ops_by_external_id =
            Lookup::new(all_ops.select(|op| Some((trace.op(op).external?, op))));

        let mut entries = Vec::new();
        for (position, &(consumer, producer)) in trace.events.producers.iter().enumerate() {
            if let Some(producer) = ops_by_external_id.first(producer) {
                entries.push((consumer, (position, producer)));
            }
        }
        Self {
            by_consumer: Lookup::new(entries),
        }
    }

    /// The names of the operators that made the call's inputs.
    fn names_for(&self, trace: &Trace, call: &Call) -> Vec<String> {
        let Some(external_id) = call.op.and_then(|op| trace.op(op).external) else {
            return Vec::new();
        };
        self.by_consumer
            .all(external_id)
            .map(|(_, producer)| trace.op_name(producer).to_owned())
            .collect()
    }
}
