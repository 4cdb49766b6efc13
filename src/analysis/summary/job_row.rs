//! One job as a row of the `jobs` table, and its findings as rows of the `findings` table.

use super::archive::{Timestamp, TraceRow};
use crate::analysis::steps::mean_step::MeanStep;
use crate::analysis::{Finding, Summary};
use crate::diagnostic::Code;
use crate::table::table_row;
use crate::units::ratio;
use serde::{Deserialize, Serialize};

/// Without a plan, a change is named only if it may save this share of the span.
const MIN_NAMED_SHARE: f64 = 0.02;

table_row! {
    /// The warm steps of one job. A trace that stands alone is a job of one rank.
    #[derive(Clone, Default, Serialize, Deserialize)]
    #[serde(default)]
    pub(crate) struct JobRow {
        /// The path of the job's lowest rank, as in the other tables.
        pub job: String,
        /// How many ranks were read.
        pub ranks: usize,
        pub world_size: Option<u64>,
        pub device: Option<String>,
        pub recorded_at: Option<Timestamp>,
        pub timed_on: Option<String>,
        pub steps: Option<u64>,
        /// The span of the mean rank's mean step.
        pub step_us: Option<f64>,
        /// Whether the job has no warm steps, so that `step_us` includes a cold start.
        pub is_cold: Option<bool>,
        pub mfu: Option<f64>,
        pub is_lower_bound: Option<bool>,
        pub is_upper_bound: Option<bool>,
        pub tokens_per_s: Option<f64>,
        pub limit: Option<String>,
        /// The rank that holds the others up.
        pub straggler: Option<u64>,
        /// The first change of the plan or, without a plan, of the findings.
        pub first_change: Option<String>,
        /// The share of the time that the whole plan is predicted to save.
        pub plan_saves_fraction: Option<f64>,
        /// That time, summed over the recorded warm steps and over the ranks.
        pub plan_saves_us: Option<f64>,
        /// The path of the job's report inside the output folder, if one was written.
        pub report: Option<String>,
    }
}

table_row! {
    /// One finding of a job.
    #[derive(Serialize)]
    pub(crate) struct FindingRow {
        /// The number that `explain` takes.
        pub number: usize,
        #[serde(flatten)]
        pub finding: Finding,
        /// What the change gains in the plan, summed over the recorded warm steps and over the ranks.
        /// Of the findings that one change resolves, only the first has it.
        pub plan_saves_us: Option<f64>,
    }
}

impl JobRow {
    /// What the row of a job's lowest rank says of the job. Of several ranks, that is little.
    pub fn of_leader(trace: &TraceRow, ranks: usize) -> Self {
        let identity = Self {
            job: trace.key.path.clone(),
            ranks,
            world_size: trace.world_size,
            device: trace.key.device.clone(),
            recorded_at: trace.key.recorded_at.clone(),
            timed_on: trace.timed_on.clone(),
            ..Self::default()
        };
        if ranks > 1 {
            return identity;
        }
        Self {
            steps: trace.steps.map(|steps| steps as u64),
            step_us: trace.step_us,
            mfu: trace.mfu,
            is_lower_bound: trace.mfu.map(|_| trace.has_lower_bound_of_mfu()),
            is_upper_bound: trace.is_upper_bound,
            limit: trace.limit.clone(),
            report: trace.report.clone(),
            ..identity
        }
    }

    /// `trace` is the row that was made from the same summary.
    pub fn of(trace: &TraceRow, summary: &Summary) -> Self {
        let warm = summary.described();
        let mut mean_steps: Vec<Option<MeanStep>> = warm
            .ranks
            .iter()
            .map(|rank| rank.per_step.as_ref().map(MeanStep::from))
            .collect();
        if mean_steps.is_empty() {
            mean_steps.push(warm.per_step.as_ref().map(MeanStep::from));
        }
        // A comparison also leaves out slow first steps, and the two must agree.
        if let Some(compared) = &summary.warm_steps {
            mean_steps = compared.mean_steps();
        }
        let step = MeanStep::of_job(&mean_steps, warm.replicas);
        let ranks = mean_steps.len();

        let planned = warm.plan.first().map(|entry| entry.change.clone());
        // A change that is predicted, and yet not in the plan, gains too little.
        let is_large = |finding: &&Finding| {
            !finding.is_predicted && finding.best_case_us() >= MIN_NAMED_SHARE * warm.span_us()
        };
        let mut large_findings = warm.findings.iter().filter(is_large);
        let saves_us = warm
            .plan
            .last()
            .map(|entry| warm.span_before_plan_us - entry.predicted_span_us);
        Self {
            steps: Some(step.steps),
            step_us: step.span_us,
            is_cold: Some(
                summary.warm.is_none()
                    && summary
                        .diagnostics
                        .iter()
                        .any(|found| found.code == Code::ColdStart),
            ),
            mfu: step.mfu,
            is_lower_bound: step.mfu.map(|_| step.is_lower_bound),
            is_upper_bound: step.mfu.map(|_| step.is_upper_bound),
            tokens_per_s: step.tokens_per_s,
            limit: warm.verdict.limit.map(str::to_owned),
            straggler: warm.straggler.as_ref().and_then(|straggler| straggler.rank),
            first_change: planned
                .or_else(|| large_findings.find_map(|finding| finding.change.clone())),
            plan_saves_fraction: saves_us
                .and_then(|saves_us| ratio(saves_us, warm.span_before_plan_us)),
            plan_saves_us: saves_us.map(|saves_us| saves_us * ranks as f64),
            report: trace.report.clone(),
            ..Self::of_leader(trace, ranks)
        }
    }
}

pub(crate) fn finding_rows(summary: &Summary) -> Vec<FindingRow> {
    let mut rows = Vec::new();
    for finding in &summary.findings {
        rows.push(FindingRow {
            number: finding.number,
            finding: finding.clone(),
            plan_saves_us: None,
        });
    }
    let ranks = summary.ranks.len().max(1) as f64;
    let mut before_us = summary.described().span_before_plan_us;
    for entry in &summary.plan {
        if let Some(row) = rows
            .iter_mut()
            .find(|row| entry.findings.first() == Some(&row.number))
        {
            row.plan_saves_us = Some((before_us - entry.predicted_span_us) * ranks);
        }
        before_us = entry.predicted_span_us;
    }
    rows
}
