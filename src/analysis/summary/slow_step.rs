//! Finds a step that takes far longer than the others, so that no one takes its time for steady work.

use crate::analysis::StepRow;
use crate::units::median;

/// A step distorts the mean if it is an outlier, and takes this many times as long as the median.
const MIN_RATIO_TO_MEDIAN: f64 = 1.5;

/// The longest step of a run, and the median of its kind. Times are in microseconds.
#[derive(Clone, Copy, Debug)]
pub(crate) struct SlowStep {
    pub number: u64,
    pub span_us: f64,
    pub median_us: f64,
}

impl SlowStep {
    /// The `steps` are those of one device.
    pub fn among<'a>(steps: impl Iterator<Item = &'a StepRow> + Clone) -> Option<Self> {
        let outliers = steps.clone().filter(|step| step.is_outlier);
        let longest = outliers.max_by(|a, b| a.timeline.span_us.total_cmp(&b.timeline.span_us))?;
        let of_same_kind = steps.filter(|step| step.kind == longest.kind);
        let median_us = median(of_same_kind.map(|step| step.timeline.span_us).collect())?;
        if longest.timeline.span_us < MIN_RATIO_TO_MEDIAN * median_us {
            return None;
        }
        Some(Self {
            number: longest.step?,
            span_us: longest.timeline.span_us,
            median_us,
        })
    }
}
