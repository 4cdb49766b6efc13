//! The table of `rooftrace kernels`: one row for each piece of work, joined with its launch, step,
//! phase, operator and cost. Nothing is summed, so users can run their own queries on it.

use super::by_module::module_path;
use super::tally::{Tally, share_by_time};
use crate::names::frame_source;
use crate::run::{Bucket, Call, Price, Share, View};
use crate::table::table_row;
use crate::trace::{NameId, OpId, WorkId};
use crate::units::micros;
use serde::Serialize;

/// A trace can have tens of millions of rows, so only this many are in memory at once.
const ROWS_PER_CHUNK: usize = 4096;

table_row! {
    /// One GPU event. In a trace without any, a row is an unbroken part of one operator's own time.
    #[derive(Serialize)]
    pub(crate) struct KernelRow {
        /// The name of the GPU event or, on a CPU, of the operator.
        pub name: String,
        /// When the work began, in microseconds on the trace's own clock.
        pub start_us: f64,
        /// When the host launched the work, on the same clock. `None` without a recorded launch.
        pub launched_at_us: Option<f64>,
        /// How long the work ran, in microseconds.
        pub time_us: f64,
        pub rank: Option<u64>,
        /// The GPU's number in the trace.
        pub gpu: Option<i32>,
        pub stream: Option<u64>,
        /// The number of the step in which the work was launched.
        pub step: Option<u64>,
        /// `data`, `forward`, `backward` or `optimizer`.
        pub phase: &'static str,
        /// The operator that launched the work.
        pub operator: Option<String>,
        /// What the operator computes, such as `matmul 8×64×32`.
        pub label: Option<String>,
        /// The modules around the operator, outermost first and joined by `/`.
        pub module: Option<String>,
        /// The family of the work. `None` for work that is not a call, such as a collective.
        pub family: Option<&'static str>,
        /// The part of the coverage that the work is in, such as `modeled` or `communication`.
        pub bucket: &'static str,
        /// The work's share of its operator's FLOPs.
        pub flops: Option<u64>,
        /// The work's share of its operator's matmul FLOPs.
        pub matmul_flops: Option<u64>,
        /// The work's share of its operator's memory traffic.
        pub bytes: Option<u64>,
        /// The time that these FLOPs and bytes take at the roof, in microseconds.
        pub floor_us: Option<f64>,
        /// `floor_us` divided by `time_us`.
        pub roof_fraction: Option<f64>,
        /// Whether the cost rests on an assumption.
        pub inferred: bool,
        /// The file of the innermost function in the user's code, and the line on which it starts.
        pub source: Option<String>,
        /// When the work began, counted from the start of the run as a time window is.
        pub start_in_run_us: f64,
    }
}

/// The rows in chunks, each made only when it is asked for. The devices come one after another, and
/// each device's work in the order in which it ran.
pub(crate) fn kernels(view: View) -> impl Iterator<Item = Vec<KernelRow>> {
    let run_start = view.run_start();
    let chunks = view.timeline_positions().split(ROWS_PER_CHUNK);
    chunks.into_iter().map(move |chunk| {
        chunk.select(|position| Some(kernel_row(&view, view.work_at(position), run_start)))
    })
}

fn kernel_row(view: &View, id: WorkId, run_start: i64) -> KernelRow {
    let trace = &view.trace;
    let work = view.work(id);
    let call = work.call.map(|call| view.call(call));

    let mut launched_at_us = None;
    if view.on_gpu() && view.links.gpu.get(id).launch.is_some() {
        launched_at_us = Some(micros(work.launched));
    }
    let op = view.operator_of_work(id);
    let kernel = view.kernel_of_work(id);

    let operator_price = call
        .map(|call| view.price(call.price))
        .filter(|price| !price.is_kernel);
    let operator = operator_name(view, operator_price, op, kernel);
    let name = match kernel.or(operator) {
        Some(name) => trace.name(name),
        // On a CPU, only a collective has no operator.
        None => Bucket::Communication.name(),
    };
    let module = view.module_of_work(id);
    let source = op.and_then(|op| view.links.stacks.source(op));
    let tally = tally_of_work(view, id, call.as_ref(), work.span.length());

    KernelRow {
        name: name.to_owned(),
        start_us: micros(work.span.start),
        launched_at_us,
        time_us: micros(work.span.length()),
        rank: trace.metadata.rank,
        gpu: view.processor(work.processor).gpu,
        stream: view.stream_of_work(id),
        step: work.step.and_then(|step| view.links.steps.all[step].number),
        phase: view.phase_of_work(id).name(),
        operator: operator.map(|name| trace.name(name).to_owned()),
        label: operator_price.map(|price| price.label(trace)),
        module: module.map(|module| module_path(view, Some(module)).join("/")),
        family: call.map(|call| view.family_in(&call, kernel).name()),
        bucket: work.bucket.name(),
        flops: tally.flops(),
        matmul_flops: tally.matmul_flops(),
        bytes: tally.bytes(),
        floor_us: tally.floor.map(|floor| floor / 1e3),
        roof_fraction: tally.roof_fraction(),
        inferred: tally.is_inferred,
        start_in_run_us: micros(work.span.start - run_start),
        source: source.and_then(|frame| frame_source(trace.name(frame))),
    }
}

/// The name of the operator that a piece of work was costed as, or else of the recorded operator
/// around its launch. The two differ where shapes came from elsewhere, as in a CUDA graph replay.
fn operator_name(
    view: &View,
    operator_price: Option<&Price>,
    recorded_op: Option<OpId>,
    kernel: Option<NameId>,
) -> Option<NameId> {
    match operator_price {
        // A price that has the kernel's own name tells nothing about the operator.
        Some(price) if Some(price.name) != kernel => Some(price.name),
        _ => recorded_op.map(|op| view.trace.op(op).name),
    }
}

/// A tally of just one piece of work, which ran for `time`, with its share of its call's cost.
fn tally_of_work(view: &View, id: WorkId, call: Option<&Call>, time: i64) -> Tally {
    let share = match call {
        Some(call) if view.on_gpu() => view.share(call, id),
        Some(call) => share_by_time(view, call, time),
        None => Share::default(),
    };
    let mut tally = Tally::default();
    tally.add_part(view, call, time, share);
    tally
}
