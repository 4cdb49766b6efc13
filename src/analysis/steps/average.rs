//! The mean of several steps.
//!
//! Times are plain means. Rates, such as MFU, are weighted by each step's span, so that they equal
//! total work over total time: a step of 10 ms at 60% and one of 30 ms at 20% give 30%, not 40%.

use super::rows::StepRow;
use crate::analysis::Timeline;
use crate::run::View;
use crate::units::ratio;
use serde::Serialize;

/// The mean step of the busiest device.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct StepAverage {
    /// The number of steps that have work, over which the mean is taken.
    pub steps: usize,
    /// The mean of the steps' timelines.
    #[serde(flatten)]
    pub timeline: Timeline,
    /// Model FLOPs utilisation over all the steps together, as a fraction. See [`StepRow::mfu`].
    pub mfu: Option<f64>,
    /// Hardware FLOPs utilisation over all the steps together, as a fraction. See
    /// [`StepRow::hfu`].
    pub hfu: Option<f64>,
    /// Whether the figures of any step are lower bounds. See [`StepRow::is_lower_bound`].
    pub is_lower_bound: bool,
    /// Tokens per second over all the steps together. The summary of a job gives the whole job's
    /// rate, and its list of ranks gives each rank's own.
    pub tokens_per_s: Option<f64>,
    /// Whether the MFU of any step is an upper bound. See [`StepRow::is_upper_bound`].
    pub is_upper_bound: bool,
}

/// Averages those of the `rows` that are on the busiest device. Returns `None` if there are none.
pub(crate) fn step_average(view: &View, rows: &[StepRow]) -> Option<StepAverage> {
    let main_gpu = view.processor(view.busiest()?).gpu;
    let main_rows: Vec<&StepRow> = rows.iter().filter(|row| row.gpu == main_gpu).collect();
    StepAverage::of(&main_rows)
}

impl StepAverage {
    /// Averages the steps of one device. Returns `None` if there are none.
    pub(crate) fn of(rows: &[&StepRow]) -> Option<Self> {
        if rows.is_empty() {
            return None;
        }
        Some(Self {
            steps: rows.len(),
            timeline: Timeline {
                span_us: mean_time(rows, |timeline| timeline.span_us),
                busy_us: mean_time(rows, |timeline| timeline.busy_us),
                compute_us: mean_time(rows, |timeline| timeline.compute_us),
                exposed_comm_us: mean_time(rows, |timeline| timeline.exposed_comm_us),
                exposed_transfer_us: mean_time(rows, |timeline| timeline.exposed_transfer_us),
                idle_us: mean_time(rows, |timeline| timeline.idle_us),
            },
            mfu: overall_rate(rows, |row| row.mfu),
            hfu: overall_rate(rows, |row| row.hfu),
            is_lower_bound: rows.iter().any(|row| row.is_lower_bound),
            is_upper_bound: rows.iter().any(|row| row.is_upper_bound),
            tokens_per_s: overall_rate(rows, |row| row.tokens_per_s),
        })
    }
}

fn mean_time(rows: &[&StepRow], time_us: fn(&Timeline) -> f64) -> f64 {
    let total_us: f64 = rows.iter().map(|row| time_us(&row.timeline)).sum();
    total_us / rows.len() as f64
}

/// Combines a rate of several steps, weighting each step by its span.
///
/// The result is `None` if no step has the rate, or if a step that computed something lacks it.
pub(super) fn overall_rate(rows: &[&StepRow], rate_of: fn(&StepRow) -> Option<f64>) -> Option<f64> {
    if rows.iter().all(|row| rate_of(row).is_none()) {
        return None;
    }
    let mut work = 0.0;
    let mut time_us = 0.0;
    for row in rows {
        let rate = match rate_of(row) {
            Some(rate) => rate,
            // A step that ran no operator, only a copy for instance, adds time and no work.
            None if row.timeline.compute_us == 0.0 => 0.0,
            None => return None,
        };
        work += rate * row.timeline.span_us;
        time_us += row.timeline.span_us;
    }
    ratio(work, time_us)
}
