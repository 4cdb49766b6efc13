//! Each piece of work, joined with its launch, step, phase, operator and costs.

use super::module_path;
use crate::analysis::Tally;
use crate::run::{Bucket, Share, View};
use crate::table::table_row;
use crate::trace::{Ids, WorkId};
use crate::units::micros;
use serde::Serialize;

table_row! {
    /// A GPU event or, in a trace without any, a stretch of one operator's own time.
    #[derive(Serialize)]
    pub(crate) struct KernelRow {
        pub name: String,
        /// These two are on the trace's own clock.
        pub start_us: f64,
        pub launched_at_us: Option<f64>,
        pub time_us: f64,
        pub rank: Option<u64>,
        pub gpu: Option<i32>,
        pub stream: Option<u64>,
        pub step: Option<u64>,
        pub phase: &'static str,
        pub operator: Option<String>,
        pub label: Option<String>,
        pub module: Option<String>,
        pub family: Option<&'static str>,
        pub bucket: &'static str,
        /// Its share of its operator's.
        pub flops: Option<u64>,
        pub matmul_flops: Option<u64>,
        pub bytes: Option<u64>,
        pub floor_us: Option<f64>,
        pub roof_fraction: Option<f64>,
        pub inferred: bool,
    }
}

/// Some at a time, in the order in which each device ran them.
pub(crate) fn kernels(view: View) -> impl Iterator<Item = Vec<KernelRow>> {
    const AT_ONCE: usize = 4096;
    let pieces: Vec<Ids<u32>> = view.timeline_positions().split(AT_ONCE);
    pieces
        .into_iter()
        .map(move |piece| piece.select(|place| Some(row(&view, view.work_at(place)))))
}

fn row(view: &View, id: WorkId) -> KernelRow {
    let trace = &view.trace;
    let work = view.work(id);
    let event = view.on_gpu().then(|| trace.events.gpu.get(id));
    let call = work.call.map(|call| view.call(call));
    let share = call.map(|call| match view.on_gpu() {
        true => view.share(&call, id),
        false => view
            .cost(&call)
            .map(Share::whole)
            .unwrap_or_default()
            .part(work.span.length(), call.time),
    });
    let mut tally = Tally::default();
    tally.add_part(
        view,
        call.as_ref(),
        work.span.length(),
        share.unwrap_or_default(),
    );
    let price = call
        .map(|call| view.price(call.price))
        .filter(|price| !price.is_kernel);
    let link = view.on_gpu().then(|| view.links.gpu.get(id));
    let op = call
        .and_then(|call| call.op)
        .or(link.and_then(|link| link.op));
    let operator = price.map(|price| price.name).filter(|&name| {
        event.is_none_or(|event| event.name != name)
            || op.is_some_and(|op| trace.op(op).name == name)
    });
    let operator = operator
        .or(op.map(|op| trace.op(op).name))
        .map(|name| trace.name(name).to_owned());
    KernelRow {
        name: event
            .map(|event| trace.name(event.name))
            .or(operator.as_deref())
            .unwrap_or(Bucket::Communication.name())
            .to_owned(),
        start_us: micros(work.span.start),
        launched_at_us: link
            .and_then(|link| link.launch)
            .map(|_| micros(work.launched)),
        time_us: micros(work.span.length()),
        rank: trace.metadata.rank,
        gpu: view.processor(work.processor).gpu,
        stream: event.and_then(|event| event.stream?.as_number()?.try_into().ok()),
        step: work.step.and_then(|step| view.links.steps.all[step].number),
        phase: view.stage_of(id).name(),
        operator,
        label: price.map(|price| price.label(trace)),
        module: op
            .and_then(|op| view.links.stacks.module(op))
            .map(|module| module_path(view, Some(module)).join("/")),
        family: call.map(|call| view.family_in(&call, event.map(|event| event.name)).name()),
        bucket: work.bucket.name(),
        flops: tally.flops(),
        matmul_flops: tally.matmul_flops(),
        bytes: tally.bytes(),
        floor_us: tally.floor.map(|floor| floor / 1e3),
        roof_fraction: tally.roof_fraction(),
        inferred: tally.is_inferred,
    }
}
