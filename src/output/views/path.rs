//! The screens of `path` and `whatif`: what the run waits for, now and after a change.

use super::before_and_after;
use crate::analysis::Limit;
use crate::analysis::predict::path::{Causes, CriticalPath};
use crate::analysis::predict::whatif::Prediction;
use crate::analysis::summary::verdict::OFF_THE_PATH;
use crate::output::document::{Cell, Document, Table, TableBuilder};
use crate::units::{duration, percent, ratio, shortened};

// Each table keeps to the rows that matter, and JSON has the rest.
const MAX_ROWS: usize = 10;
const MIN_SHOWN_SHARE: f64 = 0.01;
/// Steps that take less than this share of the span leave enough outside them to be mentioned.
const MIN_STEPS_SHARE_OF_SPAN: f64 = 0.995;

const NOTE: &str = "Host time goes to the operator that it leads up to. \
                    Launch is latency, and gaps between queued kernels.";

pub(crate) fn document(path: &CriticalPath) -> Document {
    let span = duration(path.span_us);
    let limit = limit_in_words(path.limit);
    let headline = match (path.limit, path.is_of_part) {
        (None, false) => {
            return Document::default()
                .lines(["There is no critical path: the trace times no work."]);
        }
        (None, true) => return Document::default().lines([OFF_THE_PATH]),
        (_, false) => format!("Over {span}, the run waits most for {limit}."),
        (_, true) => {
            format!("The selection has {span} on the critical path, most of it for {limit}.")
        }
    };
    let mut lines = vec![headline];
    if path.limit == Some(Limit::GpuStall.name()) {
        let causes = &path.causes;
        lines.push(format!(
            "Those stalls are {} of the launch time below, and go on during {} of the host's.",
            duration(causes.stall_us),
            duration(causes.host_during_stalls_us)
        ));
    }
    Document::default()
        .lines(lines)
        .table(causes_table("cause", &path.causes))
        .table(path_table(path, "operator"))
        .table(path_table(path, "phase"))
        .table(path_table(path, "rank"))
        .lines([NOTE])
}

pub(crate) fn prediction(prediction: &Prediction) -> Document {
    let has_several_steps = prediction.steps > 1;
    let mut times = before_and_after(prediction.step_us, prediction.predicted_step_us);
    let in_steps_us = prediction.step_us * prediction.steps as f64;
    let has_time_outside_steps = in_steps_us < MIN_STEPS_SHARE_OF_SPAN * prediction.span_us;
    if has_several_steps || has_time_outside_steps {
        times += " a step";
    }
    let change_us = prediction.predicted_step_us - prediction.step_us;
    let change = ratio(change_us, prediction.step_us).unwrap_or(0.0);
    let direction = if change > 0.0 { "longer" } else { "shorter" };
    let limit = limit_in_words(prediction.predicted_limit);
    let verb = if prediction.limit == prediction.predicted_limit {
        "still limits"
    } else {
        "then limits"
    };

    let mut lines = vec![format!(
        "{times}, {} {direction}; {limit} {verb}.",
        percent(change.abs())
    )];
    let spans = before_and_after(prediction.span_us, prediction.predicted_span_us);
    if has_time_outside_steps {
        lines.push(format!(
            "With the time outside the steps, which the limit and the table include: {spans}."
        ));
    } else if has_several_steps {
        lines.push(format!("All {} steps: {spans}.", prediction.steps));
    }
    Document::default()
        .lines(lines)
        .table(causes_table("then waits for", &prediction.causes))
}

/// `limit` is the name of a [`Limit`], as results hold it.
pub(super) fn limit_in_words(limit: Option<&str>) -> &'static str {
    let limit = limit.and_then(|name| name.parse().ok());
    match limit {
        Some(Limit::Gpu) => "the GPU",
        Some(Limit::Host) => "the CPU",
        Some(Limit::DataLoading) => "the data loader",
        Some(Limit::Communication) => "communication",
        Some(Limit::Transfer) => "copying to or from the host",
        Some(Limit::GpuStall) => "a GPU that leaves queued work waiting",
        Some(Limit::WarmUp) => "the cold start",
        None => "nothing",
    }
}

/// The causes that have time on the path, longest first.
fn causes_table(first_title: &str, causes: &Causes) -> Table {
    let mut rows: Vec<_> = causes.each().filter(|&(_, time)| time > 0.0).collect();
    rows.sort_by(|(_, a), (_, b)| b.total_cmp(a));
    let mut table = TableBuilder::new(&rows);
    table.text(first_title, |(cause, _)| cause.name().replace('_', " "));
    table.number("time", |&(_, time_us)| Cell::time(time_us));
    table.number("share", |&(_, time_us)| {
        Cell::percent(ratio(time_us, causes.span_us()))
    });
    table.build()
}

/// The path's time by `grouping`, which is `operator`, `phase` or `rank`.
fn path_table(path: &CriticalPath, grouping: &str) -> Table {
    let rows = path
        .rows
        .iter()
        .filter(|row| row.by == grouping && row.time_fraction >= Some(MIN_SHOWN_SHARE));
    let mut table = TableBuilder::new(rows.take(MAX_ROWS));
    table.text(grouping, |row| shortened(&row.name, 56));
    table.text("cause", |row| row.cause.replace('_', " "));
    table.number("time", |row| Cell::time(row.time_us));
    table.number("share", |row| Cell::percent(row.time_fraction));
    table.build()
}
