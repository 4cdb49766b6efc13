//! The steps and GPU of a run that a question is about.

mod tables;

use super::{Bucket, Call, CallId, Ledger, ProcessorId, Run, Work};
use crate::control::Control;
use crate::error::{Error, Result};
use crate::link::{AutogradPass, Collective, PathId, StepId};
use crate::names::module_class;
use crate::parallel::Merge;
use crate::trace::{Id, IdVec, Ids, Op, Packed};
use crate::units::joined;
use rayon::prelude::*;
use std::collections::BTreeSet;
use std::ops::{Deref, RangeInclusive};
use std::sync::Arc;

/// The default is everything.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Selection {
    pub steps: Option<RangeInclusive<u64>>,
    pub gpu: Option<i32>,
    /// Of a job, the rank whose operators are shown.
    pub rank: Option<u64>,
}

impl Selection {
    pub fn has_step(&self, number: Option<u64>) -> bool {
        self.steps
            .as_ref()
            .is_none_or(|chosen| number.is_some_and(|number| chosen.contains(&number)))
    }
}

#[derive(Clone)]
pub(crate) struct View {
    run: Arc<Run>,
    pub selection: Selection,
    /// It has only the chosen calls, and all other work is excluded, though that still keeps a device busy.
    pub(super) ledger: Arc<Ledger>,
}

impl Deref for View {
    type Target = Run;

    fn deref(&self) -> &Run {
        &self.run
    }
}

impl View {
    pub fn new(run: Arc<Run>, mut selection: Selection) -> Result<Self> {
        if selection.steps.is_none() {
            selection.steps = whole_steps(&run);
        }
        let ledger = match selection {
            Selection {
                steps: None,
                gpu: None,
                ..
            } => Arc::clone(&run.whole),
            _ => Arc::new(
                narrowed(&run, &selection)
                    .map_err(|problem| Error::input(&run.origin.name, problem))?,
            ),
        };
        Ok(Self {
            run,
            selection,
            ledger,
        })
    }

    /// Whether it leaves out a step that the recorder could not finish, and nothing else.
    pub fn leaves_out_unfinished_step(&self) -> bool {
        self.selection.steps.is_some() && self.selection.steps == whole_steps(&self.run)
    }

    pub fn with_all_steps(&self) -> Self {
        let whole = || {
            Self::new(
                Arc::clone(&self.run),
                Selection {
                    steps: None,
                    ..self.selection.clone()
                },
            )
            .ok()
        };
        self.selection
            .steps
            .as_ref()
            .and_then(|_| whole())
            .unwrap_or_else(|| self.clone())
    }

    pub fn is_of_same_run(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.run, &other.run)
    }

    /// The one that the headline figures describe.
    pub fn main_processor(&self) -> ProcessorId {
        self.ledger.busiest().unwrap_or(ProcessorId::from_index(0))
    }

    pub fn phase(&self, call: &Call) -> AutogradPass {
        call.op
            .map_or(AutogradPass::Forward, |op| self.links.autograd.phase(op))
    }

    pub fn module_of(&self, call: &Call) -> Option<PathId> {
        self.links.stacks.module(call.op?)
    }

    pub fn class_of(&self, module: PathId) -> &str {
        let name = self.links.stacks.paths.last_name(&self.trace, module);
        self.trace
            .metadata
            .recording
            .modules
            .get(name)
            .map_or_else(|| module_class(name), |recorded| &recorded.class)
    }

    pub fn has_modules(&self) -> bool {
        self.ledger
            .calls
            .any(|call| self.module_of(&call).is_some())
    }

    pub fn has_sources(&self) -> bool {
        self.ledger.calls.any(|call| {
            call.op
                .is_some_and(|op| self.links.stacks.source(op).is_some())
        })
    }

    /// For a time on the host.
    pub fn is_in_chosen_steps(&self, time: i64) -> bool {
        self.selection.steps.is_none() || self.selection.has_step(self.links.steps.number_at(time))
    }

    /// Sums over the calls, on all threads.
    pub fn fold_calls<Sum: Merge + Default + Send>(
        &self,
        add: impl Fn(&mut Sum, CallId, &Call) + Sync,
    ) -> Sum {
        self.ledger
            .calls
            .ids()
            .fold(|sum, id| add(sum, id, &self.ledger.calls.get(id)))
    }

    pub fn first_operator(&self) -> Option<Op> {
        self.trace
            .events
            .operators
            .iter()
            .next()
            .map(|op| self.trace.op(op))
    }

    /// When the first recorded work began, in nanoseconds since 1970.
    pub fn recorded_at(&self) -> Option<i64> {
        let first_op = self.first_operator().map(|op| op.span);
        self.trace.metadata.wall_time(
            self.ledger.processors[self.main_processor()]
                .window
                .or(first_op)?
                .start,
        )
    }
}

/// Where the recorder had to stop inside a step, the steps that it finished stand for the recording. What follows them
/// may be a long evaluation, which would otherwise set the verdict.
fn whole_steps(run: &Run) -> Option<RangeInclusive<u64>> {
    let (first, last) = run.trace.metadata.recording.whole_steps?;
    let is_whole = |step: StepId| {
        run.links.steps.all[step]
            .number
            .is_some_and(|it| (first..=last).contains(&it))
    };
    let have_work = run
        .whole
        .work
        .any(|work| work.bucket.is_timed() && work.step.is_some_and(is_whole));
    let work_follows = run
        .whole
        .work
        .any(|work| work.bucket.is_timed() && !work.step.is_some_and(is_whole));
    (have_work && work_follows).then_some(first..=last)
}

fn narrowed(run: &Run, selection: &Selection) -> std::result::Result<Ledger, String> {
    let whole = &*run.whole;
    let steps = &run.links.steps;
    let is_chosen_step =
        |step: Option<StepId>| selection.has_step(step.and_then(|step| steps.all[step].number));
    if selection.steps.is_some()
        && !whole
            .work
            .any(|work| work.bucket.is_timed() && is_chosen_step(work.step))
    {
        return Err(no_such_step(run));
    }
    let is_chosen_gpu: IdVec<ProcessorId, bool> = whole
        .processors
        .iter()
        .map(|processor| selection.gpu.is_none() || processor.gpu == selection.gpu)
        .collect();
    if !is_chosen_gpu.contains(&true) {
        let numbers = joined(
            whole
                .processors
                .iter()
                .filter_map(|processor| processor.gpu),
            ", ",
        );
        return Err(format!(
            "it has no such GPU; leave out {}, or pick from [{numbers}]",
            Control::Gpu
        ));
    }
    let is_chosen = |step, processor| is_chosen_step(step) && is_chosen_gpu[processor];

    let calls = &whole.calls;
    let kept = calls
        .ids()
        .select(|id| is_chosen(calls.get(id).step, calls.get(id).processor).then_some(id));
    let moves = Ids::<CallId>::below(kept.len())
        .par_iter()
        .map(|new| (kept[new.index()], new));
    let new_ids = Packed::scattered(calls.len(), moves, |new| new);
    let work = Packed::from_fn(whole.work.len(), |id| {
        let work = whole.work.get(id);
        let call = work.call.map(|call| new_ids.get(call));
        let stays = call.map_or_else(
            || is_chosen(work.step, work.processor),
            |call| call.is_some(),
        );
        Work {
            call: call.flatten(),
            bucket: if stays { work.bucket } else { Bucket::Excluded },
            ..work
        }
    });
    let stays = |call: &&Collective| match call.first_kernel() {
        Some(kernel) => work.get(kernel).bucket.is_timed(),
        None => is_chosen_step(steps.at(call.launched)),
    };
    let mut ledger = Ledger {
        collectives: whole.collectives.iter().filter(stays).cloned().collect(),
        calls: Packed::from_fn(kept.len(), |new: CallId| calls.get(kept[new.index()])),
        work,
        ..whole.without_work()
    };
    for processor in ledger.processors.iter_mut() {
        processor
            .steps
            .retain(|&(step, _)| is_chosen_step(Some(step)));
    }
    ledger.measure_timelines();
    if selection.steps.is_some() {
        ledger
            .processors
            .iter_mut()
            .zip(whole.processors.iter())
            .for_each(|(own, whole)| own.measure_as_part_of(whole));
    }
    Ok(ledger)
}

fn no_such_step(run: &Run) -> String {
    let with_work: BTreeSet<StepId> = run
        .whole
        .processors
        .iter()
        .flat_map(|processor| &processor.steps)
        .map(|&(step, _)| step)
        .collect();
    let numbers: Vec<u64> = with_work
        .into_iter()
        .filter_map(|step| run.links.steps.all[step].number)
        .take(20)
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
