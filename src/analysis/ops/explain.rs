//! Shows how a row of the operator table was calculated: its inputs, its formula, the device's
//! peaks and the kernels that ran. This is what `rooftrace explain` prints.

use super::by_kernel::rows_by_kernel;
use super::by_shape::{RowIndex, rows_by_shape};
use super::given_cost::GivenCost;
use super::kernel_times::{KernelTime, Spread, kernels_of_rows};
use super::row::OpRow;
use super::search::{calls_named, calls_of};
use crate::control::Control;
use crate::cost::Cost;
use crate::error::{Error, Result};
use crate::names::NamePattern;
use crate::run::{Call, Region, View};
use crate::table::{no_column, table_row};
use crate::trace::{FastIndexMap, Label, Lookup, OpId, Trace};
use crate::units::{joined, micros, ratio};
use rustc_hash::{FxHashMap, FxHashSet};
use serde::Serialize;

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
        /// How the time of a call varies.
        pub spread: Spread,
    }
}
no_column!(PerCall, Vec<KernelTime>, Spread);

/// One call's work, and the time that this work needs at the device's peaks.
#[derive(Serialize)]
pub(crate) struct PerCall {
    /// The mean time of the row's calls, in microseconds.
    pub time_us: f64,
    pub flops: Option<u64>,
    /// The bytes that the call reads and writes.
    pub bytes: Option<u64>,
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

/// The rows that a user asks to have explained, longest first.
pub(crate) struct Wanted {
    /// The view that the rows were made from.
    view: View,
    pub rows: Vec<OpRow>,
    /// Whether they are rows by kernel. Otherwise they are rows by shape.
    are_kernels: bool,
}

impl Wanted {
    /// Finds the rows for `text`, which is a row's number in `ops` (from 1), any name, or part of a
    /// name or shape. It is an error if nothing matches.
    ///
    /// A `cost` that is given is that of one kernel or row, so the text must name exactly one.
    pub fn find(view: &View, text: &str, cost: GivenCost) -> Result<Self> {
        let pattern = NamePattern::new(text);
        let found = match text.trim().parse::<usize>() {
            Ok(number) => Self::numbered(view, number),
            Err(_) if cost.is_given() => Self::for_given_cost(view, &pattern),
            Err(_) => Self::named(view, &pattern),
        };
        let Some(mut found) = found else {
            if view.host_time_named(&pattern).is_some() {
                let problem = format!(
                    "'{text}' takes only the CPU's time, and runs no counted operator; see {}",
                    Control::Host
                );
                return Err(Error::input(&view.origin.name, problem));
            }
            let problem = format!(
                "no counted operator matches '{text}'; give a row's number or a name from {}. The \
                 nearest names are {}",
                Control::Ops,
                pattern.nearest(view.all_names())
            );
            return Err(Error::input(&view.origin.name, problem));
        };
        if cost.is_given() && found.rows.len() > 1 {
            let titles = found.rows.iter().map(|row| row.title().into_owned());
            return Err(Error::usage(format!(
                "'{text}' matches {} rows, which may do different work; give one row's number, or a \
                 name such as {}",
                found.rows.len(),
                pattern.nearest(titles)
            )));
        }
        if !found.are_kernels {
            for row in &mut found.rows {
                row.time_fraction = ratio(row.time_us, micros(view.call_time()));
            }
        }
        Ok(found)
    }

    fn numbered(view: &View, number: usize) -> Option<Self> {
        let row = rows_by_shape(view, |_, _| true).nth(number.checked_sub(1)?)?;
        Self::of_rows(view, vec![row], false)
    }

    /// A whole name wins over part of one, so that `mm` finds `aten::mm` and not `aten::addmm` too.
    fn named(view: &View, pattern: &NamePattern) -> Option<Self> {
        Self::of_calls(calls_of(view, view.operators_named(pattern)))
            .or_else(|| {
                let rows = rows_by_shape(view, |_, _| true).filter(|row| row.mentions(pattern));
                Self::of_rows(view, rows.collect(), false)
            })
            .or_else(|| Self::of_calls(calls_named(view, pattern)))
            // Collectives and copies to or from the host belong to no call.
            .or_else(|| Self::of_kernels(view, view.named(pattern).map(|named| named.region)))
            .or_else(|| Self::of_kernels(view, view.kernels_where(|name| pattern.is_in(name))))
    }

    /// The cost of a kernel must not be spread over the other kernels of its operator.
    fn for_given_cost(view: &View, pattern: &NamePattern) -> Option<Self> {
        Self::of_kernels(view, view.kernels_where(|name| pattern.is(name)))
            .or_else(|| Self::of_calls(calls_of(view, view.operators_named(pattern))))
            .or_else(|| Self::of_kernels(view, view.kernels_where(|name| pattern.is_in(name))))
            .or_else(|| Self::named(view, pattern))
    }

    fn of_calls(narrowed: Option<View>) -> Option<Self> {
        let narrowed = narrowed?;
        Self::of_rows(
            &narrowed,
            rows_by_shape(&narrowed, |_, _| true).collect(),
            false,
        )
    }

    fn of_kernels(view: &View, region: Option<Region>) -> Option<Self> {
        let work = region?.selected_work(view).into_iter();
        let kernels = work.filter_map(|id| view.kernel_of_work(id));
        let names: FxHashSet<&str> = kernels.map(|name| view.trace.name(name)).collect();
        if names.is_empty() {
            return None;
        }
        let mut rows = rows_by_kernel(view);
        rows.retain(|row| names.contains(row.name.as_str()));
        rows.sort_by(OpRow::table_order);
        Self::of_rows(view, rows, true)
    }

    fn of_rows(view: &View, rows: Vec<OpRow>, are_kernels: bool) -> Option<Self> {
        if rows.is_empty() {
            return None;
        }
        Some(Self {
            view: view.clone(),
            rows,
            are_kernels,
        })
    }

    pub fn explain(self, cost: GivenCost) -> Vec<Explanation> {
        let mut explanations = if self.are_kernels {
            explain_kernels(&self.view, self.rows)
        } else {
            explain(&self.view, self.rows)
        };
        if cost.is_given() {
            for explanation in &mut explanations {
                cost.apply_to(&self.view, explanation);
            }
        }
        explanations
    }
}

/// Explains each of `rows`, which must come from the table by kernel. They have no formula of their
/// own.
fn explain_kernels(view: &View, rows: Vec<OpRow>) -> Vec<Explanation> {
    let keys = rows.iter().map(|row| (row.gpu, row.name.as_str()));
    let indices: FxHashMap<_, usize> = keys.zip(0..).collect();
    let kernels = kernels_of_rows(view, rows.len(), |id| {
        let work = view.work(id);
        let key = (
            view.processor(work.processor).gpu,
            view.trace.name(view.kernel_of_work(id)?),
        );
        indices
            .get(&key)
            .copied()
            .filter(|_| work.bucket.is_timed())
    });
    let mut explanations = Vec::new();
    for (row, kernels) in rows.into_iter().zip(kernels) {
        explanations.push(Explanation {
            row,
            inputs: String::new(),
            formula: None,
            assumptions: Vec::new(),
            per_call: None,
            producers: Vec::new(),
            spread: kernels
                .first()
                .map(|kernel| kernel.spread)
                .unwrap_or_default(),
            kernels,
        });
    }
    explanations
}

/// Explains each of `rows`, which must come from the table by shape.
pub(crate) fn explain(view: &View, rows: Vec<OpRow>) -> Vec<Explanation> {
    let index = RowIndex::new(view, &rows);
    let kernels = kernels_of_rows(view, rows.len(), |id| {
        index.row_of(view, &view.call(view.work(id).call?))
    });
    let mut times = view.fold_calls(|times: &mut FastIndexMap<usize, Vec<i64>>, _, call| {
        if let Some(row) = index.row_of(view, call) {
            times.entry(row).or_default().push(call.time);
        }
    });
    let producers = Producers::new(&view.trace);
    let mut explanations = Vec::new();
    for (position, (row, kernels)) in rows.into_iter().zip(kernels).enumerate() {
        let spread = Spread::of(times.swap_remove(&position).unwrap_or_default());
        explanations.extend(explain_row(view, row, kernels, spread, &producers));
    }
    explanations
}

/// Returns `None` for a row without calls.
fn explain_row(
    view: &View,
    row: OpRow,
    kernels: Vec<KernelTime>,
    spread: Spread,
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
        spread,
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
        bytes: Some(cost.byte_count()),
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
