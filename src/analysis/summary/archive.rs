//! One trace as a row of the `traces` table, which `batch` writes for a whole archive of traces.

use crate::analysis::Summary;
use crate::diagnostic::{Code, Severity};
use crate::run::View;
use crate::table::{column_type, table_row};
use crate::units::joined;
use crate::vocabulary::vocabulary;
use serde::{Deserialize, Serialize};
use std::time::{Duration, UNIX_EPOCH};

vocabulary! {
    /// How the reading of a file went.
    #[derive(Default)]
    pub(crate) enum Status {
        #[default]
        Ok = "ok",
        /// The file was malformed, and was analysed after repairs.
        Repaired = "repaired",
        /// The file ends early, and the part that is there was analysed.
        Truncated = "truncated",
        /// The file is no trace.
        Skipped = "skipped",
        /// The file could not be analysed.
        Failed = "failed",
    }
}
column_type!(Text: Status);

/// A time in UTC, to the second, as RFC 3339 spells it.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Timestamp(String);
column_type!(Time: Timestamp);

impl Timestamp {
    fn from_nanos_since_1970(nanos: i64) -> Self {
        let time = UNIX_EPOCH + Duration::from_nanos(nanos as u64);
        Self(humantime::format_rfc3339_seconds(time).to_string())
    }

    /// Reads the time back. Only a stored row that was edited can hold text that is no such time,
    /// and its time then counts as unknown.
    pub fn since_1970(&self) -> Option<Duration> {
        let time = humantime::parse_rfc3339(&self.0).ok()?;
        time.duration_since(UNIX_EPOCH).ok()
    }
}

table_row! {
    /// The columns that say which trace a row is of. Each of an archive's tables starts with them.
    #[derive(Default, Serialize, Deserialize)]
    pub(crate) struct TraceKey {
        pub path: String,
        /// The path of the lowest rank of the trace's job. It is filled in once all rows are known.
        pub job: Option<String>,
        pub rank: Option<u64>,
        /// The id of the busiest device.
        pub device: Option<String>,
        /// When the first recorded work began.
        pub recorded_at: Option<Timestamp>,
    }
}

table_row! {
    /// The headline figures of one trace. Columns without a comment are the [`Summary`]'s fields
    /// of the same names. A trace that was not analysed has only its path, status and reason.
    #[derive(Default, Serialize, Deserialize)]
    pub(crate) struct TraceRow {
        #[serde(flatten)]
        pub key: TraceKey,
        /// How the reading of the file went.
        pub status: Status,
        /// Why the status is not `ok`.
        pub reason: Option<String>,
        pub world_size: Option<u64>,
        pub timed_on: Option<String>,
        pub steps: Option<usize>,
        /// The span of the mean step.
        pub step_us: Option<f64>,
        pub span_us: Option<f64>,
        pub busy_us: Option<f64>,
        pub idle_us: Option<f64>,
        pub exposed_comm_us: Option<f64>,
        pub kernels: Option<u64>,
        pub gpu_time_us: Option<f64>,
        pub flops: Option<u64>,
        pub matmul_flops: Option<u64>,
        pub mfu: Option<f64>,
        pub modeled_fraction: Option<f64>,
        pub bound: Option<String>,
        /// Where the finding with the largest likely saving is.
        pub top_finding: Option<String>,
        /// The most that all findings together could save, over the whole trace.
        pub recoverable_us: Option<f64>,
        /// The codes of the warnings, separated by spaces.
        pub warnings: Option<String>,
        /// The path of the trace's report inside the output folder, if one was written.
        pub report: Option<String>,
        /// The path of the annotated trace inside the output folder, if one was written.
        pub annotated: Option<String>,
        /// Whether `mfu` is a lower bound. It is `None` without an MFU.
        pub is_lower_bound: Option<bool>,
        pub limit: Option<String>,
        /// Whether `mfu` is an upper bound. It is `None` without an MFU.
        pub is_upper_bound: Option<bool>,
    }
}

/// An MFU is a lower bound if less than this share of operator time is modeled.
const MIN_MODELED_SHARE_FOR_EXACT_MFU: f64 = 0.95;

impl TraceRow {
    /// Batch folders of release 0.1.1 do not store the mark, so it is worked out from the coverage.
    pub fn has_lower_bound_of_mfu(&self) -> bool {
        self.is_lower_bound
            .unwrap_or(self.modeled_fraction < Some(MIN_MODELED_SHARE_FOR_EXACT_MFU))
    }

    /// Makes the row of a file that was not analysed.
    pub fn unread(path: &str, status: Status, reason: String) -> Self {
        let key = TraceKey {
            path: path.to_owned(),
            ..TraceKey::default()
        };
        Self {
            key,
            status,
            reason: Some(reason),
            ..Self::default()
        }
    }

    /// Makes the row of a trace from its summary.
    pub fn of(path: &str, view: &View, summary: &Summary) -> Self {
        let key = TraceKey {
            path: path.to_owned(),
            job: None,
            rank: summary.rank,
            device: summary.device.as_ref().map(|device| device.id.clone()),
            recorded_at: view.recorded_at().map(Timestamp::from_nanos_since_1970),
        };
        let (status, reason) = status_and_reason(summary);
        let mean_step = summary.per_step.as_ref();
        let step_with_mfu = mean_step.filter(|step| step.mfu.is_some());
        let top_finding = summary
            .findings
            .iter()
            .find(|finding| finding.saves_us > 0.0);
        Self {
            key,
            status,
            reason,
            world_size: summary.world_size,
            timed_on: Some(summary.timed_on.to_owned()),
            steps: mean_step.map(|step| step.steps),
            step_us: mean_step.map(|step| step.timeline.span_us),
            span_us: Some(summary.timeline.span_us),
            busy_us: Some(summary.timeline.busy_us),
            idle_us: Some(summary.timeline.idle_us),
            exposed_comm_us: Some(summary.timeline.exposed_comm_us),
            kernels: Some(summary.totals.kernels),
            gpu_time_us: Some(summary.totals.gpu_time_us),
            flops: summary.totals.flops,
            matmul_flops: summary.totals.matmul_flops,
            mfu: mean_step.and_then(|step| step.mfu),
            modeled_fraction: summary.coverage.modeled_fraction,
            bound: Some(summary.verdict.bound.to_owned()),
            top_finding: top_finding.map(|finding| finding.place.clone()),
            recoverable_us: recoverable_us(summary),
            warnings: Some(warning_codes(summary)),
            report: None,
            annotated: None,
            is_lower_bound: step_with_mfu.map(|step| step.is_lower_bound),
            is_upper_bound: step_with_mfu.map(|step| step.is_upper_bound),
            limit: summary.verdict.limit.map(str::to_owned),
        }
    }
}

/// Returns the worst damage that the diagnostics report, with its message.
fn status_and_reason(summary: &Summary) -> (Status, Option<String>) {
    let worst_first = [
        (Code::Truncated, Status::Truncated),
        (Code::Repaired, Status::Repaired),
    ];
    for (code, status) in worst_first {
        if let Some(damage) = summary.diagnostics.iter().find(|found| found.code == code) {
            return (status, Some(damage.message.clone()));
        }
    }
    (Status::Ok, None)
}

fn recoverable_us(summary: &Summary) -> Option<f64> {
    // Without roofs, having no findings does not mean that there is nothing to gain.
    let has_roofs = summary.verdict.perfect_kernels_save_us.is_some();
    let claims_saving = summary
        .findings
        .iter()
        .any(|finding| finding.saves_us > 0.0);
    if !claims_saving && !has_roofs {
        return None;
    }
    // `Iterator::sum` would give -0.0 for no findings.
    let mut total_us = 0.0;
    for finding in &summary.findings {
        total_us += finding.saves_us;
    }
    Some(total_us)
}

fn warning_codes(summary: &Summary) -> String {
    let codes = summary
        .diagnostics
        .iter()
        .filter(|diagnostic| diagnostic.severity == Severity::Warning)
        .map(|warning| warning.code);
    joined(codes, " ")
}
