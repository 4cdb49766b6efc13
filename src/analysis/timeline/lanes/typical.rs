//! Chooses the step that the timeline shows.
//!
//! It is the step whose span is nearest to the median. Outliers are avoided. So are the first
//! step, which may wait for unrecorded work, and the last, in which the host only waits for the end.
//! Of steps that take 90, 52, 49 and 51 ms, the
//! median is 51.5 ms. The second and the last are equally near, so the second is shown.
//!
//! A serving engine's prefill and decode iterations have no common median, so only its commonest
//! kind of iteration is considered.

use crate::analysis::StepRow;
use crate::trace::FastIndexMap;
use crate::units::median;

pub(super) struct TypicalStep {
    pub step: StepRow,
    /// How many steps it was chosen from.
    pub like_steps: usize,
}

/// The step with this number, which was not chosen from any others.
pub(super) fn numbered_step(steps: Vec<StepRow>, number: u64) -> Option<TypicalStep> {
    let step = steps.into_iter().find(|step| step.step == Some(number))?;
    Some(TypicalStep {
        step,
        like_steps: 1,
    })
}

/// `steps` are in order of time. Returns `None` if there are none.
pub(super) fn typical_step(steps: Vec<StepRow>) -> Option<TypicalStep> {
    let last_step = steps.last()?.id;
    let first_step = steps.first()?.id;
    let candidates = steps_of_commonest_kind(steps)?;
    let like_steps = candidates.len();
    let spans_us = candidates.iter().map(|step| step.timeline.span_us);
    let median_us = median(spans_us.collect())?;

    let step = candidates.into_iter().min_by_key(|step| {
        let is_last = step.id == last_step;
        // Of only two steps, the last is the better one, because the first is likelier to be cold.
        let is_at_bad_end = if like_steps > 2 { is_last } else { !is_last };
        let is_avoided =
            step.is_outlier || is_at_bad_end || (like_steps > 2 && step.id == first_step);
        let distance_us = (step.timeline.span_us - median_us).abs().round() as i64;
        (is_avoided, distance_us)
    })?;
    Some(TypicalStep { step, like_steps })
}

/// Only an engine's iterations, which have requests, are told apart by kind. Of two equally common
/// kinds, the one that keeps the device busy for longer wins.
fn steps_of_commonest_kind(steps: Vec<StepRow>) -> Option<Vec<StepRow>> {
    let mut by_kind: FastIndexMap<Option<String>, Vec<StepRow>> = FastIndexMap::default();
    for step in steps {
        let kind = step.engine_kind().map(str::to_owned);
        by_kind.entry(kind).or_default().push(step);
    }
    by_kind.into_values().max_by(|a, b| {
        let by_count = a.len().cmp(&b.len());
        by_count.then(busy_us(a).total_cmp(&busy_us(b)))
    })
}

fn busy_us(steps: &[StepRow]) -> f64 {
    steps.iter().map(|step| step.timeline.busy_us).sum()
}
