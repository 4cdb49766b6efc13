//! One trace as a row of an archive's table.

use crate::analysis::Summary;
use crate::diagnostic::{Code, Severity};
use crate::run::View;
use crate::table::{column_type, table_row};
use crate::units::joined;
use crate::vocabulary::vocabulary;
use serde::{Deserialize, Serialize};
use std::time::{Duration, UNIX_EPOCH};

vocabulary! {
    #[derive(Default)]
    pub(crate) enum Status {
        #[default]
        Ok = "ok",
        Repaired = "repaired",
        Truncated = "truncated",
        /// It is no trace.
        Skipped = "skipped",
        Failed = "failed",
    }
}
column_type!(Text: Status);

/// In UTC, as RFC 3339 spells it.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Timestamp(String);
column_type!(Time: Timestamp);

impl Timestamp {
    pub fn since_1970(&self) -> Option<Duration> {
        humantime::parse_rfc3339(&self.0)
            .ok()?
            .duration_since(UNIX_EPOCH)
            .ok()
    }
}

table_row! {
    /// Every row of an archive's tables starts with these.
    #[derive(Default, Serialize, Deserialize)]
    pub(crate) struct TraceKey {
        pub path: String,
        /// The path of its job's lowest rank.
        pub job: Option<String>,
        pub rank: Option<u64>,
        pub device: Option<String>,
        pub recorded_at: Option<Timestamp>,
    }
}

table_row! {
    /// A trace that was not analysed has only its path, status and reason.
    #[derive(Default, Serialize, Deserialize)]
    pub(crate) struct TraceRow {
        #[serde(flatten)]
        pub key: TraceKey,
        pub status: Status,
        pub reason: Option<String>,
        pub world_size: Option<u64>,
        pub timed_on: Option<String>,
        pub steps: Option<usize>,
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
        pub top_finding: Option<String>,
        pub recoverable_us: Option<f64>,
        pub warnings: Option<String>,
        pub report: Option<String>,
        pub annotated: Option<String>,
        /// Of the MFU.
        pub is_lower_bound: Option<bool>,
        pub limit: Option<String>,
    }
}

impl TraceRow {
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

    pub fn of(path: &str, view: &View, summary: &Summary) -> Self {
        let damage = [
            (Code::Truncated, Status::Truncated),
            (Code::Repaired, Status::Repaired),
        ]
        .into_iter()
        .find_map(|(code, status)| {
            Some((
                status,
                summary
                    .diagnostics
                    .iter()
                    .find(|found| found.code == code)?,
            ))
        });
        let warnings = summary
            .diagnostics
            .iter()
            .filter(|found| found.severity == Severity::Warning);
        let recorded_at = view
            .recorded_at()
            .map(|wall| UNIX_EPOCH + Duration::from_nanos(wall as u64));
        let step = summary.per_step.as_ref();
        // Without roofs, no findings does not mean that there is nothing to gain.
        let is_judged =
            !summary.findings.is_empty() || summary.verdict.perfect_kernels_save_us.is_some();
        Self {
            key: TraceKey {
                path: path.to_owned(),
                job: None,
                rank: summary.rank,
                device: summary.device.as_ref().map(|device| device.id.clone()),
                recorded_at: recorded_at
                    .map(|time| Timestamp(humantime::format_rfc3339_seconds(time).to_string())),
            },
            status: damage.map_or(Status::Ok, |(status, _)| status),
            reason: damage.map(|(_, found)| found.message.clone()),
            world_size: summary.world_size,
            timed_on: Some(summary.timed_on.to_owned()),
            steps: step.map(|step| step.steps),
            step_us: step.map(|step| step.timeline.span_us),
            span_us: Some(summary.timeline.span_us),
            busy_us: Some(summary.timeline.busy_us),
            idle_us: Some(summary.timeline.idle_us),
            exposed_comm_us: Some(summary.timeline.exposed_comm_us),
            kernels: Some(summary.totals.kernels),
            gpu_time_us: Some(summary.totals.gpu_time_us),
            flops: summary.totals.flops,
            matmul_flops: summary.totals.matmul_flops,
            mfu: step.and_then(|step| step.mfu),
            modeled_fraction: summary.coverage.modeled_fraction,
            bound: Some(summary.verdict.bound.to_owned()),
            top_finding: summary
                .findings
                .first()
                .map(|finding| finding.place.clone()),
            recoverable_us: is_judged.then(|| {
                summary
                    .findings
                    .iter()
                    .fold(0.0, |sum, finding| sum + finding.saves_us)
            }),
            warnings: Some(joined(warnings.map(|found| found.code), " ")),
            report: None,
            annotated: None,
            limit: summary.verdict.limit.map(str::to_owned),
            is_lower_bound: step
                .filter(|step| step.mfu.is_some())
                .map(|step| step.is_lower_bound),
        }
    }
}
