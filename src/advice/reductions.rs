//! Sums of gradients that a later backward pass of the same update makes again.

use crate::link::{Collective, Description};
use crate::names::{CollectiveKind, Purpose};
use crate::run::{Phase, Purposes, View};
use crate::trace::FastIndexMap;
use std::sync::Arc;

/// Of the last pass's bytes. A pass that sums less holds its gradients back, and sums only such as a norm's statistics.
const ABOUT_AS_MUCH: f64 = 0.75;

pub(super) struct Reductions<'a> {
    view: &'a View,
    purposes: &'a Purposes,
    /// When each backward pass, and each optimizer's step, begins.
    passes: Vec<i64>,
    updates: Vec<i64>,
    /// By the update, and the kind and size of call.
    last_passes: FastIndexMap<(usize, Arc<Description>), usize>,
    /// By the group, and then the pass.
    bytes: FastIndexMap<Option<Arc<str>>, FastIndexMap<usize, f64>>,
}

fn begun_by(starts: &[i64], call: &Collective) -> usize {
    starts.partition_point(|&start| start <= call.launched)
}

impl<'a> Reductions<'a> {
    pub fn new(view: &'a View, purposes: &'a Purposes) -> Self {
        let [passes, updates] = [&view.phases.backward, &view.phases.optimizer]
            .map(|all| all.iter().map(|span| span.start).collect());
        let (last_passes, bytes) = Default::default();
        let mut all = Self {
            view,
            purposes,
            passes,
            updates,
            last_passes,
            bytes,
        };
        // An update's last pass may lie outside the chosen steps.
        for call in view.with_all_steps().collectives() {
            let Some((update, pass)) = all.update_and_pass(call) else {
                continue;
            };
            let last = all
                .last_passes
                .entry((update, Arc::clone(&call.what)))
                .or_default();
            *last = pass.max(*last);
            // Where sizes are unknown, calls are counted.
            *all.bytes
                .entry(call.what.group_name.clone())
                .or_default()
                .entry(pass)
                .or_default() += call.what.bytes().unwrap_or(1) as f64;
        }
        all
    }

    /// `None` unless it may sum gradients.
    fn update_and_pass(&self, call: &Collective) -> Option<(usize, usize)> {
        let reduces = matches!(
            call.what.kind,
            CollectiveKind::AllReduce | CollectiveKind::ReduceScatter
        ) && matches!(
            self.purposes.get(&call.what.group_name),
            Some((Purpose::Data | Purpose::Sharded, _))
        ) && self.view.phases.at(call.launched) == Phase::Backward;
        (reduces && !self.updates.is_empty())
            .then(|| (begun_by(&self.updates, call), begun_by(&self.passes, call)))
    }

    pub fn is_repeated(&self, call: &Collective) -> bool {
        self.update_and_pass(call).is_some_and(|(update, pass)| {
            let last = self.last_passes[&(update, Arc::clone(&call.what))];
            let bytes = &self.bytes[&call.what.group_name];
            // The recording may stop before the last pass, and then the largest stands for it.
            let in_full = || match update < self.updates.len() {
                true => bytes[&last],
                false => bytes.values().copied().fold(0.0, f64::max),
            };
            pass < last && bytes[&pass] >= ABOUT_AS_MUCH * in_full()
        })
    }
}
