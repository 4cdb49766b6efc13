//! Any number of runs side by side, with a row for each.

use super::figures::RunFigures;
use super::workload::Overlap;
use super::{devices_warning, diagnostics, soundness};
use crate::analysis::Summary;
use crate::diagnostic::{Code, Diagnostic, Severity};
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
        /// Whether the run has no warm steps, so that its times include a cold start.
        pub is_cold: bool,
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
        let cold_start = run.figures.diagnostic(&[Code::ColdStart]);
        rows.push(RunRow {
            is_cold: cold_start.is_some_and(|found| found.severity == Severity::Warning),
            name: metrics.name,
            path: metrics.input,
            device: metrics.device,
            ranks: metrics.ranks,
            steps: metrics.steps,
            span_us: metrics.span_us,
            time_ratio: metrics
                .span_us
                .zip(first_span_us)
                .filter(|_| !matches!(overlap, Overlap::Nothing))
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
    let mut diagnostics = diagnostics(&figures, &overlap);
    diagnostics.extend(
        figures
            .iter()
            .find_map(|run| devices_warning(figures[0], run)),
    );
    Ok((rows, diagnostics))
}
