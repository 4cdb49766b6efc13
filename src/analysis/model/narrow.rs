//! Leaves out the steps and GPUs that were not chosen.

use super::{Bucket, CallId, Model, ProcessorId, Work};
use crate::analysis::Options;
use crate::link::{Links, StepId};
use crate::trace::{Id, IdVec, Ids, Packed};
use crate::units::joined;
use rayon::prelude::*;
use std::collections::BTreeSet;

impl Model {
    pub(super) fn narrow(&mut self, links: &Links, options: &Options) -> Result<(), String> {
        if options.steps.is_none() && options.gpu.is_none() {
            return Ok(());
        }
        let is_chosen_step = |step: Option<StepId>| options.has_step(step.and_then(|step| links.steps.0[step].number));
        if options.steps.is_some() && !self.work.any(|work| work.bucket.is_timed() && is_chosen_step(work.step)) {
            return Err(self.no_such_step(links));
        }
        let is_chosen_gpu: IdVec<ProcessorId, bool> =
            self.processors.iter().map(|processor| options.gpu.is_none() || processor.gpu == options.gpu).collect();
        if !is_chosen_gpu.contains(&true) {
            let numbers = joined(self.processors.iter().filter_map(|processor| processor.gpu), ", ");
            return Err(format!("it has no such GPU; leave out --gpu, or pick from [{numbers}]"));
        }
        let is_chosen = |step, processor| is_chosen_step(step) && is_chosen_gpu[processor];
        let calls = &self.calls;
        let kept = calls.ids().select(|id| is_chosen(calls.get(id).step, calls.get(id).processor).then_some(id));
        let moves = Ids::<CallId>::below(kept.len()).par_iter().map(|new| (kept[new.index()], new));
        let new_ids = Packed::scattered(calls.len(), moves, |new| new);
        self.calls = Packed::from_fn(kept.len(), |new: CallId| calls.get(kept[new.index()]));
        self.work.update(|_, work| {
            let call = work.call.map(|call| new_ids.get(call));
            let stays = call.map_or_else(|| is_chosen(work.step, work.processor), |call| call.is_some());
            Work { call: call.flatten(), bucket: if stays { work.bucket } else { Bucket::Excluded }, ..work }
        });
        self.collectives.retain(|call| match call.first_kernel() {
            Some(kernel) => self.work.get(kernel).bucket.is_timed(),
            None => is_chosen_step(links.steps.at(call.launched)),
        });
        for processor in self.processors.iter_mut() {
            processor.steps.retain(|&(step, _)| is_chosen_step(Some(step)));
        }
        Ok(())
    }

    fn no_such_step(&self, links: &Links) -> String {
        let with_work: BTreeSet<StepId> =
            self.processors.iter().flat_map(|processor| &processor.steps).map(|&(step, _)| step).collect();
        let numbers: Vec<u64> = with_work.into_iter().filter_map(|step| links.steps.0[step].number).take(20).collect();
        match numbers[..] {
            [] => "it has no step markers; leave out --step, or call prof.step() while recording".to_owned(),
            _ => format!("no work was launched in that step; try --step with one of {}", joined(numbers, ", ")),
        }
    }
}
