//! The critical path, and a prediction.

use crate::analysis::Limit;
use crate::analysis::predict::path::{Causes, CriticalPath, PathRow};
use crate::analysis::predict::whatif::Prediction;
use crate::output::document::{Cell, Document, Table};
use crate::units::{duration, percent, ratio, shortened};

const MOST_ROWS: usize = 10;

fn limit_in_words(limit: Option<&str>) -> &'static str {
    match Limit::ALL
        .into_iter()
        .find(|known| Some(known.name()) == limit)
    {
        Some(Limit::Gpu) => "the GPU's compute",
        Some(Limit::Host) => "the host",
        Some(Limit::DataLoading) => "the data loader",
        Some(Limit::Communication) => "communication",
        Some(Limit::Transfer) => "copying to or from the host",
        Some(Limit::WarmUp) => "the cold start",
        None => "nothing",
    }
}

/// `42.0 → 33.1 ms`
pub(crate) fn before_and_after(before_us: f64, after_us: f64) -> String {
    let before = duration(before_us);
    let after = duration(after_us);
    let unit = after.rfind(' ').map_or("", |blank| &after[blank..]);
    format!("{} → {after}", before.strip_suffix(unit).unwrap_or(&before))
}

fn causes_table(title: &'static str, causes: &Causes) -> Table {
    let mut each: Vec<_> = causes.each().filter(|&(_, time)| time > 0.0).collect();
    each.sort_by(|a, b| b.1.total_cmp(&a.1));
    let rows = each.into_iter().map(|(cause, time)| {
        [
            Cell::text(cause.name().replace('_', " ")),
            Cell::time(time),
            Cell::percent(ratio(time, causes.span_us())),
        ]
    });
    Table::new(title, rows)
}

pub(crate) fn document(path: &CriticalPath) -> Document {
    if path.limit.is_none() {
        return Document::default().lines(["There is no critical path: the trace times no work."]);
    }
    let table = |by: &str, titles| {
        let row = |row: &PathRow| {
            let cause = Cell::text(row.cause.replace('_', " "));
            [
                Cell::text(shortened(&row.name, 56)),
                cause,
                Cell::time(row.time_us),
                Cell::percent(row.time_fraction),
            ]
        };
        let rows = path
            .rows
            .iter()
            .filter(|row| row.by == by && row.time_fraction >= Some(0.01));
        Table::new(titles, rows.take(MOST_ROWS).map(row))
    };
    let lead = format!(
        "Over {}, the run waits most for {}.",
        duration(path.span_us),
        limit_in_words(path.limit)
    );
    Document::default()
        .lines([lead])
        .table(causes_table("cause|>time|>share", &path.causes))
        .table(table("operator", "operator|cause|>time|>share"))
        .table(table("phase", "phase|cause|>time|>share"))
        .table(table("rank", "rank|cause|>time|>share"))
        .lines([
            "Host time goes to the operator that it leads up to. Launch is latency, and gaps between queued kernels.",
        ])
}

pub(crate) fn prediction(prediction: &Prediction) -> Document {
    let Prediction {
        span_us,
        predicted_span_us,
        steps,
        ..
    } = *prediction;
    let change = ratio(predicted_span_us - span_us, span_us).unwrap_or(0.0);
    let change = format!(
        "{} {}",
        percent(change.abs()),
        if change > 0.0 { "longer" } else { "shorter" }
    );
    let link = if prediction.limit == prediction.predicted_limit {
        "still"
    } else {
        "then"
    };
    let lead = format!(
        "{}{}, {change}; {} {link} limits.",
        before_and_after(prediction.step_us, prediction.predicted_step_us),
        if steps > 1 { " a step" } else { "" },
        limit_in_words(prediction.predicted_limit)
    );
    let whole = (steps > 1).then(|| {
        format!(
            "All {steps} steps: {}.",
            before_and_after(span_us, predicted_span_us)
        )
    });
    Document::default()
        .lines([lead].into_iter().chain(whole))
        .table(causes_table(
            "then waits for|>time|>share",
            &prediction.causes,
        ))
}
