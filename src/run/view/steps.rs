//! The ledger that holds only the selected steps and GPU.

use super::Selection;
use crate::control::Control;
use crate::error::{Error, Result};
use crate::link::{Collective, StepId};
use crate::run::{Bucket, Call, CallId, Ledger, ProcessorId, Run, Work};
use crate::trace::{Id, IdVec, Ids, Packed, WorkId};
use crate::units::joined;
use rayon::prelude::*;
use std::collections::BTreeSet;
use std::ops::RangeInclusive;

/// The message about an unknown step suggests at most this many others.
const MAX_SUGGESTED_STEPS: usize = 20;

/// The steps that the recorder finished, if it had to stop inside a later one that has work.
///
/// The finished steps then stand for the recording. What follows them may be a long evaluation,
/// which would otherwise set the verdict.
pub(super) fn finished_steps(run: &Run) -> Option<RangeInclusive<u64>> {
    let (first, last) = run.trace.metadata.recording.whole_steps?;
    let finished = Selection {
        steps: Some(first..=last),
        ..Selection::default()
    };
    let is_finished = |work: Work| finished.has_step(step_number(run, work.step));
    let all_work = &run.whole.work;
    let has_finished_work = all_work.any(|work| work.bucket.is_timed() && is_finished(work));
    let has_other_work = all_work.any(|work| work.bucket.is_timed() && !is_finished(work));
    if has_finished_work && has_other_work {
        finished.steps
    } else {
        None
    }
}

/// A copy of the run's ledger with only the selected calls, collectives and steps. It fails if the
/// selected steps have no work, or the selected GPU does not exist.
pub(super) fn selected_ledger(run: &Run, selection: &Selection) -> Result<Ledger> {
    let whole = &*run.whole;
    let filter = Filter::new(run, selection);
    if selection.steps.is_some() && !filter.keeps_a_step_with_work() {
        return Err(Error::input(&run.origin.name, no_such_step(run)));
    }
    if !filter.keeps_processor.contains(&true) {
        return Err(Error::input(&run.origin.name, no_such_gpu(run)));
    }

    let kept_calls = filter.kept_calls();
    let work = work_with_exclusions(whole, &kept_calls, |work| {
        filter.keeps(work.step, work.processor)
    });
    let collectives = whole
        .collectives
        .iter()
        .filter(|collective| filter.keeps_collective(collective, &work))
        .cloned()
        .collect();
    let calls = copies_of_calls(whole, &kept_calls);
    let mut ledger = Ledger {
        collectives,
        calls,
        work,
        ..whole.without_work()
    };

    for processor in ledger.processors.iter_mut() {
        processor
            .steps
            .retain(|&(step, _)| filter.keeps_step(Some(step)));
    }
    ledger.measure_timelines();
    if selection.steps.is_some() {
        for (part, whole) in ledger.processors.iter_mut().zip(whole.processors.iter()) {
            part.measure_as_part_of(whole);
        }
    }
    Ok(ledger)
}

/// A copy of the `whole` ledger with only the `kept_calls` and their work.
pub(super) fn ledger_of_calls(whole: &Ledger, kept_calls: &[CallId]) -> Ledger {
    let mut ledger = Ledger {
        calls: copies_of_calls(whole, kept_calls),
        work: work_with_exclusions(whole, kept_calls, |_| false),
        ..whole.without_work()
    };
    ledger.measure_timelines();
    ledger
}

/// The `kept_calls` of the `whole` ledger. A call's new id is its index among them.
fn copies_of_calls(whole: &Ledger, kept_calls: &[CallId]) -> Packed<CallId, Call> {
    Packed::from_fn(kept_calls.len(), |new_id: CallId| {
        whole.calls.get(kept_calls[new_id.index()])
    })
}

/// All work of the `whole` ledger. Kept work refers to its call's new id, and the rest is excluded.
/// `keeps_other` decides about the work that has no call.
fn work_with_exclusions(
    whole: &Ledger,
    kept_calls: &[CallId],
    keeps_other: impl Fn(&Work) -> bool + Sync,
) -> Packed<WorkId, Work> {
    let old_and_new_ids = Ids::<CallId>::below(kept_calls.len())
        .par_iter()
        .map(|new_id| (kept_calls[new_id.index()], new_id));
    let new_ids = Packed::scattered(whole.calls.len(), old_and_new_ids, |new_id| new_id);

    Packed::from_fn(whole.work.len(), |id| {
        let mut work = whole.work.get(id);
        // Work goes with its call, so that no call is cut in two.
        let is_kept = match work.call {
            Some(old_id) => {
                work.call = new_ids.get(old_id);
                work.call.is_some()
            }
            None => keeps_other(&work),
        };
        if !is_kept {
            work.bucket = Bucket::Excluded;
        }
        work
    })
}

/// Decides which parts of a run's whole ledger a selection keeps.
struct Filter<'a> {
    run: &'a Run,
    selection: &'a Selection,
    keeps_processor: IdVec<ProcessorId, bool>,
}

impl<'a> Filter<'a> {
    fn new(run: &'a Run, selection: &'a Selection) -> Self {
        let processors = run.whole.processors.iter();
        let keeps_processor = processors
            .map(|processor| selection.gpu.is_none() || processor.gpu == selection.gpu)
            .collect();
        Self {
            run,
            selection,
            keeps_processor,
        }
    }

    fn keeps_step(&self, step: Option<StepId>) -> bool {
        self.selection.has_step(step_number(self.run, step))
    }

    fn keeps(&self, step: Option<StepId>, processor: ProcessorId) -> bool {
        self.keeps_step(step) && self.keeps_processor[processor]
    }

    fn keeps_a_step_with_work(&self) -> bool {
        let all_work = &self.run.whole.work;
        all_work.any(|work| work.bucket.is_timed() && self.keeps_step(work.step))
    }

    /// The ids that the kept calls have in the whole ledger. A call's new id is its index here.
    fn kept_calls(&self) -> Vec<CallId> {
        let calls = &self.run.whole.calls;
        calls.ids().select(|id| {
            let call = calls.get(id);
            self.keeps(call.step, call.processor).then_some(id)
        })
    }

    /// A collective goes with its first kernel or, without one, with the step that launched it.
    fn keeps_collective(&self, collective: &Collective, work: &Packed<WorkId, Work>) -> bool {
        match collective.first_kernel() {
            Some(kernel) => work.get(kernel).bucket.is_timed(),
            None => self.keeps_step(self.run.links.steps.at(collective.launched)),
        }
    }
}

fn step_number(run: &Run, step: Option<StepId>) -> Option<u64> {
    run.links.steps.all[step?].number
}

/// The message for a selected GPU that the run does not have.
fn no_such_gpu(run: &Run) -> String {
    let gpus = run
        .whole
        .processors
        .iter()
        .filter_map(|processor| processor.gpu);
    let numbers = joined(gpus, ", ");
    format!(
        "it has no such GPU; leave out {}, or pick from [{numbers}]",
        Control::Gpu
    )
}

/// The message for selected steps that have no work.
fn no_such_step(run: &Run) -> String {
    let steps_with_work: BTreeSet<StepId> = run
        .whole
        .processors
        .iter()
        .flat_map(|processor| &processor.steps)
        .map(|&(step, _)| step)
        .collect();
    let numbers: Vec<u64> = steps_with_work
        .into_iter()
        .filter_map(|step| run.links.steps.all[step].number)
        .take(MAX_SUGGESTED_STEPS)
        .collect();
    if numbers.is_empty() {
        format!(
            "it has no step markers; leave out {}, or call prof.step() while recording",
            Control::Steps
        )
    } else {
        format!(
            "no work was launched in that step; try {} with one of {}",
            Control::Steps,
            joined(numbers, ", ")
        )
    }
}
