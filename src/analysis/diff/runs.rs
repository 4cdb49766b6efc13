//! Any number of runs side by side, with a row for each.

use super::figures::RunFigures;
use super::workload::Overlap;
use super::{diagnostics, soundness};
use crate::analysis::Summary;
use crate::diagnostic::Diagnostic;
use crate::error::Result;
use crate::table::table_row;
use crate::units::ratio;
use serde::Serialize;

table_row! {
    /// One run's mean warm step. A job's figures are those of its mean rank.
    #[derive(Serialize)]
    pub(crate) struct RunRow {
        pub name: String,
        pub path: String,
        pub device: Option<String>,
        pub ranks: usize,
        pub steps: u64,
        pub span_us: Option<f64>,
        /// The span divided by that of the first run.
        pub time_ratio: Option<f64>,
        pub busy_us: Option<f64>,
        pub exposed_comm_us: Option<f64>,
        pub idle_us: Option<f64>,
        pub mfu: Option<f64>,
        /// Whether the true MFU may be higher.
        pub is_lower_bound: bool,
        /// Whether the true MFU may be lower.
        pub is_upper_bound: bool,
        pub tokens_per_s: Option<f64>,
        pub peak_memory_bytes: Option<u64>,
        /// The verdict's limit.
        pub limit: Option<&'static str>,
        /// The first change of the plan.
        pub change: Option<String>,
    }
}

/// What the table needs of one run. It does not hold the trace.
pub(crate) struct ListedRun {
    figures: RunFigures,
    limit: Option<&'static str>,
    change: Option<String>,
}

impl ListedRun {
    pub fn new(figures: RunFigures, summary: &Summary) -> Self {
        Self {
            figures,
            limit: summary.described().verdict.limit,
            change: summary.plan.first().map(|entry| entry.change.clone()),
        }
    }
}

/// The rows in the order of the runs, and the diagnostics of all of them.
pub(crate) fn run_rows(runs: &[ListedRun]) -> Result<(Vec<RunRow>, Vec<Diagnostic>)> {
    let figures: Vec<&RunFigures> = runs.iter().map(|run| &run.figures).collect();
    for pair in figures.windows(2) {
        soundness::check_selections(pair[0], pair[1])?;
    }
    let overlap = Overlap::of(&figures);

    let mut rows: Vec<RunRow> = Vec::new();
    for run in runs {
        let metrics = run.figures.metrics(overlap.workload());
        let first_span_us = rows.first().map_or(metrics.span_us, |first| first.span_us);
        rows.push(RunRow {
            name: metrics.name,
            path: metrics.input,
            device: metrics.device,
            ranks: metrics.ranks,
            steps: metrics.steps,
            span_us: metrics.span_us,
            time_ratio: metrics
                .span_us
                .zip(first_span_us)
                .and_then(|(span, first)| ratio(span, first)),
            busy_us: metrics.busy_us,
            exposed_comm_us: metrics.exposed_comm_us,
            idle_us: metrics.idle_us,
            mfu: metrics.mfu,
            is_lower_bound: metrics.is_lower_bound,
            is_upper_bound: metrics.is_upper_bound,
            tokens_per_s: metrics.tokens_per_s,
            peak_memory_bytes: metrics.peak_memory_bytes,
            limit: run.limit,
            change: run.change.clone(),
        });
    }
    Ok((rows, diagnostics(&figures, &overlap)))
}
