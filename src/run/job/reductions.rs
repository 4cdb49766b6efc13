//! Finds reductions of gradients that a later backward pass of the same update makes again.
//!
//! With gradient accumulation, only the last backward pass before the optimizer's step has to
//! reduce the gradients. A reduction is repeated if a later pass of its update makes one of the
//! same kind and size, and if its own pass reduces about as many bytes as that later pass.
//!
//! ```text
//! backward pass 1      backward pass 2      optimizer
//! all-reduce 100 MB    all-reduce 100 MB                 the first all-reduce is repeated
//! all-reduce 4 kB      4 kB, and 100 MB                  none is: pass 1 holds its gradients back
//! ```

use crate::link::{Collective, Description};
use crate::names::{CollectiveKind, Purpose};
use crate::run::{Phase, Purposes, View};
use crate::trace::{FastIndexMap, Intervals};
use std::sync::Arc;

/// A pass that reduces less than this share of the last pass's bytes holds its gradients back, and
/// reduces only small things such as a norm's statistics.
const MIN_SHARE_OF_LAST_PASS: f64 = 0.75;

/// Where in the run a reduction was launched.
#[derive(Clone, Copy)]
struct Position {
    /// How many steps of the optimizer had begun.
    update: usize,
    /// How many backward passes had begun.
    pass: usize,
}

/// What each backward pass of a run reduces.
pub(super) struct Reductions<'a> {
    view: &'a View,
    purposes: &'a Purposes,
    /// When each backward pass begins.
    pass_starts: Vec<i64>,
    /// When each step of the optimizer begins.
    update_starts: Vec<i64>,
    /// For each update, and each kind and size of reduction, the last pass that makes one.
    last_passes: FastIndexMap<(usize, Arc<Description>), usize>,
    /// For each process group, the bytes that each pass reduces.
    bytes_by_group: FastIndexMap<Option<Arc<str>>, FastIndexMap<usize, f64>>,
}

impl<'a> Reductions<'a> {
    pub fn new(view: &'a View, purposes: &'a Purposes) -> Self {
        let mut reductions = Self {
            view,
            purposes,
            pass_starts: starts(&view.phases.backward),
            update_starts: starts(&view.phases.optimizer),
            last_passes: FastIndexMap::default(),
            bytes_by_group: FastIndexMap::default(),
        };
        // An update's last pass may lie outside the chosen steps.
        for call in view.whole_run().collectives() {
            reductions.add(call);
        }
        reductions
    }

    fn add(&mut self, call: &Collective) {
        let Some(Position { update, pass }) = self.position_of(call) else {
            return;
        };
        let key = (update, Arc::clone(&call.description));
        let last_pass = self.last_passes.entry(key).or_default();
        *last_pass = pass.max(*last_pass);

        // Where sizes are unknown, calls are counted instead of bytes.
        let bytes = call.description.bytes().unwrap_or(1) as f64;
        let group = call.description.group_name.clone();
        let bytes_by_pass = self.bytes_by_group.entry(group).or_default();
        *bytes_by_pass.entry(pass).or_default() += bytes;
    }

    /// `None` unless the collective may reduce gradients, in a run with an optimizer.
    fn position_of(&self, call: &Collective) -> Option<Position> {
        if self.update_starts.is_empty() || !self.may_reduce_gradients(call) {
            return None;
        }
        Some(Position {
            update: count_begun(&self.update_starts, call.launched),
            pass: count_begun(&self.pass_starts, call.launched),
        })
    }

    fn may_reduce_gradients(&self, call: &Collective) -> bool {
        let is_reduction = matches!(
            call.description.kind,
            CollectiveKind::AllReduce | CollectiveKind::ReduceScatter
        );
        let is_among_replicas = matches!(
            self.purposes.get(&call.description.group_name),
            Some((Purpose::Data | Purpose::Sharded, _))
        );
        is_reduction && is_among_replicas && self.view.phases.at(call.launched) == Phase::Backward
    }

    /// Whether a later backward pass of the same update reduces the same gradients again.
    pub fn is_repeated(&self, call: &Collective) -> bool {
        let Some(Position { update, pass }) = self.position_of(call) else {
            return false;
        };
        let last_pass = self.last_passes[&(update, Arc::clone(&call.description))];
        if pass >= last_pass {
            return false;
        }
        let bytes_by_pass = &self.bytes_by_group[&call.description.group_name];
        let bytes_of_last_pass = if update < self.update_starts.len() {
            bytes_by_pass[&last_pass]
        } else {
            // The recording stops before this update, so its last pass may be missing. The largest
            // pass stands in for it.
            bytes_by_pass.values().copied().fold(0.0, f64::max)
        };
        bytes_by_pass[&pass] >= MIN_SHARE_OF_LAST_PASS * bytes_of_last_pass
    }
}

fn starts(intervals: &Intervals) -> Vec<i64> {
    intervals.iter().map(|span| span.start).collect()
}

/// How many of the sorted `starts` are at or before `time`.
fn count_begun(starts: &[i64], time: i64) -> usize {
    starts.partition_point(|&start| start <= time)
}
